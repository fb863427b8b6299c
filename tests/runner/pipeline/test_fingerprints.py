"""Which edits change a run's identity, and whose cache entries they cost."""

import shutil
import sys

import pytest

from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.common.files import package_folder
from opconform.executors.contract import registry
from opconform.runner.options import Settings
from opconform.runner.pipeline import imports
from opconform.runner.pipeline.fingerprints import Code
from opconform.runner.project import load_project


def executor(op="aclnnMine", before="", body="return x"):
    return f"""import sys
from pathlib import Path
from opconform.executors import FLOAT32, Support, define
HERE = Path(__file__).parent
{before}
def golden(x):
    {body}
define("{op}(const aclTensor* self, aclTensor* out)", golden=golden, dtypes=[Support([FLOAT32])])
"""


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.fixture
def load(own_registry, monkeypatch):
    """Loads a project as a fresh process would."""
    shipped, path = registry.entries(), list(sys.path)

    def forget():
        for name in [name for name in sys.modules if name.startswith("my_")]:
            del sys.modules[name]
        sys.path_importer_cache.clear()
        imports._whole_package.cache_clear()

    def load(root, *plugins):
        forget()
        monkeypatch.setattr(sys, "path", list(path))
        monkeypatch.setattr(registry, "_entries", dict(shipped))
        return Code(load_project(Settings(root, plugin=tuple(str(root / name) for name in plugins))).executors)

    yield load
    forget()


LIB = "sys.path.insert(0, str(HERE.parent / 'lib'))"
# How the executor begins, its golden's body, and the files that it needs. The last of them is edited.
FOLLOWED = {
    "neighbour": ("import my_h", "return x", {"executors/my_h.py": ""}),
    "package": ("import my_p", "return x", {"executors/my_p/__init__.py": ""}),
    "nested": (
        "from my_p import a",
        "return x",
        {"executors/my_p/a/__init__.py": "from ..b.c import *", "executors/my_p/b/c.py": ""},
    ),
    "lazy": ("", "import my_h; return x", {"executors/my_h.py": ""}),
    "lazy in a helper": (
        "import my_h",
        "return x",
        {"executors/my_h.py": "def f():\n    import my_g", "executors/my_g.py": ""},
    ),
    "outside": (f"{LIB}\nimport my_h\nsys.path.pop(0)", "return x", {"lib/my_h.py": ""}),
    "outside and lazy": (LIB, "import my_h; return x", {"lib/my_h.py": ""}),
    "installed": (
        "sys.path.append(str(HERE.parent / 'site-packages'))\nimport my_p",
        "return x",
        {"site-packages/my_p/__init__.py": "", "site-packages/my_p/deep/down.py": ""},
    ),
}
INDIRECT = {
    "path set late": ("", f"{LIB}; import my_h; return x", {"lib/my_h.py": ""}),
    "by name": ("from importlib import import_module as i", "return i('my_h').f(x)", {"executors/my_h.py": ""}),
    "by path": ("import runpy\nrunpy.run_path(str(HERE.parent / 'lib' / 'h.py'))", "return x", {"lib/h.py": ""}),
    "data": ("", "return x + float((HERE / 'offset.txt').read_text())", {"executors/offset.txt": "0"}),
    "computed name": ("import importlib", "return importlib.import_module('my_' + x.a)", {"executors/my_h.py": ""}),
    "computed module": ("", "return __import__(f'my_p.{x.a}').f(x)", {"executors/my_p/a.py": ""}),
    "computed data": ("", "return open(HERE / 'tables' / f'{x.dtype}.txt')", {"executors/tables/half.txt": "0"}),
    "formatted data": ("", "return open(HERE / ('table-%s.txt' % x.dtype))", {"executors/table-half.txt": "0"}),
    "long string": (f"KEY = '{'a' * 300}'", "return open(HERE / 'a.txt')", {"executors/a.txt": "0"}),
    "listed data": ("", "return [open(path) for path in HERE.glob('*.txt')]", {"executors/a.txt": "0"}),
}


@pytest.mark.parametrize("way", [*FOLLOWED, *INDIRECT])
def test_an_edit_to_what_an_executor_uses_costs_only_its_own_entries(load, tmp_path, way):
    before, body, files = (FOLLOWED | INDIRECT)[way]
    here, there = tmp_path / "a/project", tmp_path / "b/c/elsewhere"
    write(here, {"executors/mine.py": executor(before=before, body=body), "executors/other.py": executor("aclnnOther")})
    write(here, files)
    shutil.copytree(here, there)
    first, moved = load(here), load(there)
    assert first.identity == moved.identity
    assert ("unfollowed:aclnnMine" in first.identity) == (way in INDIRECT)
    assert (first.of_operator("aclnnMine") == moved.of_operator("aclnnMine")) == (way in FOLLOWED)

    write(here, {[*files][-1]: "100"})
    edited = load(here)
    assert [key for key in first.identity if first.identity[key] != edited.identity[key]] == ["executor:aclnnMine"]
    assert first.of_operator("aclnnMine") != edited.of_operator("aclnnMine")
    for op in ("aclnnOther", "aclnnAdd"):
        assert first.of_operator(op) == edited.of_operator(op)


def test_what_an_executor_dumps_is_no_part_of_it(load, tmp_path):
    write(tmp_path, {"executors/mine.py": executor(body="open(HERE / f'dump_{x.dtype}.txt', 'w').write(str(x))")})
    before = load(tmp_path).identity
    write(tmp_path, {"executors/dump_half.txt": "1"})
    assert load(tmp_path).identity == before


def test_a_golden_may_import_its_neighbour_when_it_is_called(load, tmp_path):
    write(tmp_path, {"executors/mine.py": executor(body="import my_h; return my_h.N"), "executors/my_h.py": "N = 7"})
    load(tmp_path)
    assert registry.find_operator("aclnnMine").golden(None) == 7


def test_it_counts_which_plugin_was_loaded_last(load, tmp_path):
    write(tmp_path, {"a.py": executor(), "b.py": executor(body="return x + 100")})
    codes = [load(tmp_path, *plugins) for plugins in (["a.py"], ["b.py"], ["a.py", "b.py"], ["b.py", "a.py"])]
    assert len({code.of_operator("aclnnMine") for code in codes}) == len({str(code.identity) for code in codes}) == 4


def test_a_plugin_that_states_no_operator_may_have_changed_any(load, tmp_path):
    write(tmp_path, {"patch.py": "import opconform"})
    plain, patched = load(tmp_path), load(tmp_path, "patch.py")
    assert plain.identity != patched.identity and plain.of_operator("aclnnAdd") != patched.of_operator("aclnnAdd")


def test_an_edit_after_loading_is_not_taken_for_the_code_that_runs(load, tmp_path):
    write(tmp_path, {"executors/mine.py": executor()})
    key, running = load(tmp_path).of_operator("aclnnMine"), load(tmp_path)
    write(tmp_path, {"executors/mine.py": executor(body="return -x")})
    assert running.of_operator("aclnnMine") == key


def test_every_shipped_operator_can_be_cached():
    code = Code(())
    assert [op for op in registry.entries() if code.of_operator(op) != code.of_operator(op)] == []


def missed_after_editing(monkeypatch, file, ops):
    before, digest_of = Code(()), imports._digest_of
    assert file.is_file()
    with monkeypatch.context() as patch:
        patch.setattr(imports, "_digest_of", lambda path: b"edited" if path == file else digest_of(path))
        after = Code(())
    assert before.identity != after.identity
    return [op for op in ops if before.of_operator(op) != after.of_operator(op)]


def test_an_edit_to_a_shipped_executor_spares_the_operators_that_do_not_import_it(monkeypatch):
    ops = ["aclnnConstantPadNd", "aclnnReplicationPad1d", "aclnnAdd", "aclnnInplaceFillScalar"]
    sources = {op: registry.entries()[op].source.resolve() for op in ops}
    assert missed_after_editing(monkeypatch, sources["aclnnAdd"], ops) == ["aclnnAdd"]
    assert missed_after_editing(monkeypatch, sources["aclnnConstantPadNd"].with_name("shapes.py"), ops) == ops[:2]


@pytest.mark.parametrize(
    "folder", ["golden", "golden/standards", "executors/contract", "runner/judge", "runner/pipeline"]
)
def test_an_edit_to_the_judge_costs_every_entry(monkeypatch, folder):
    part, _, below = folder.partition("/")
    file = max((package_folder(part) / below).glob("*.py"))
    assert missed_after_editing(monkeypatch, file, ["aclnnAdd", "aclnnCast"]) == ["aclnnAdd", "aclnnCast"]


def test_a_case_file_counts_by_its_text_however_it_is_saved(tmp_path):
    def digests(text, encoding="utf-8"):
        (tmp_path / "a.json").write_bytes(text.encode(encoding))
        return Code(()).of_case_file(tmp_path / "a.json", "a", [])

    assert digests('{"shape":\n[1]}') == digests('{"shape":\r\n[1]}', "utf-16") != digests('{"shape":\n[2]}')


def test_an_atk_file_counts_with_its_executor_and_what_that_imports(tmp_path):
    case = '{"id": 0, "aclnn_name": "Mine", "api_type": "mine", "inputs": []}'
    files = {"executor_Mine.py": "import atk, my_h\nregister('mine')", "my_h.py": "", "atk_Mine.json": f"[{case}]"}
    seen = set()
    for edit in ({}, {"my_h.py": "1"}, {"executor_Mine.py": files["executor_Mine.py"] + "\n1"}):
        write(tmp_path, files | edit)
        cases = load_cases(tmp_path / "atk_Mine.json", Selection())
        seen.add(Code(()).of_case_file(tmp_path / "atk_Mine.json", "m", cases)["atk-executors:m"])
    assert len(seen) == 3


def test_a_custom_package_counts_by_its_build_and_not_its_place(tmp_path):
    kernel = "op_impl/ai_core/tbe/kernel/leaky.o"
    write(tmp_path, {f"a/{kernel}": "1", f"b/{kernel}": "1", f"c/{kernel}": "2"})
    a, b, c = (Code(()).of_custom_packages([tmp_path / name]) for name in "abc")
    assert a == b != c


def test_a_custom_package_that_is_installed_into_cann_counts_too(cann, describe_run):
    write(cann / "opp/vendors", {"config.ini": "load_priority=mine\n", "mine/op_impl/leaky.o": "1"})
    before = describe_run().identity
    write(cann / "opp/vendors", {"mine/op_impl/leaky.o": "2"})
    assert before["custom-packages"] != describe_run().identity["custom-packages"]
