from opconform.cases.ttk.model import Plugins, Registered
from opconform.cases.ttk.plugins import PluginFinder


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def test_both_ways_of_registering_are_found_without_running_them(tmp_path):
    assets = tmp_path / "foo/tests/assets"
    spec = write(assets / "spec.py", '__spec__ = {"aclnnFoo": "Foo", "foo": "Kernel"}\nraise SystemExit')
    old = write(assets / "impl/old.py", '__input__ = {"aclnn": {"aclnnFoo": fill}, "e2e": {"aclnnBar": "other"}}')
    write(assets / "_hidden.py", '__spec__ = {"aclnnBar": "Bar"}')
    write(tmp_path / "bar/tests/assets/spec.py", '__spec__ = {"aclnnBar": "Bar"}')
    finder = PluginFinder(tmp_path / "foo/tests/st/arch35/cases.csv", ())
    assert finder.plugins_of("aclnnFoo") == Plugins(spec=Registered(spec, "Foo"), inputs=Registered(old, "fill"))
    assert finder.plugins_of("aclnnBar") == Plugins()


def test_a_named_plugin_outranks_the_one_beside_the_file(tmp_path):
    write(tmp_path / "suite/golden.py", '__golden__ = {"aclnn": {"aclnnFoo": "near"}}')
    named = write(tmp_path / "mine/golden.py", '__golden__ = {"aclnn": {"aclnnFoo": "named"}}')
    file = tmp_path / "suite/cases.csv"
    assert PluginFinder(file, ()).plugins_of("aclnnFoo").golden.name == "near"
    assert PluginFinder(file, [named.parent]).plugins_of("aclnnFoo").golden.name == "named"
