"""`opconform new`, and the loading of a user's own executors."""

import json
from pathlib import Path

import pytest

from opconform.cases.loader import load_cases
from opconform.common.errors import UsageError
from opconform.executors.contract.registry import entries, find_operator
from opconform.runner.cli import main
from opconform.runner.options import Settings
from opconform.runner.project import executor_files, load_project

pytestmark = pytest.mark.usefixtures("own_registry")

REPLACEMENT = """
from opconform.executors import FLOAT32, Support, define
from own_golden import golden
define("aclnnInplaceOne(aclTensor* selfRef)", golden=golden, dtypes=[Support([FLOAT32])], precision="moves")
"""


@pytest.fixture
def new(tmp_path, monkeypatch):
    """Starts an operator in the test's folder: an installed one, or one with these parameters."""
    monkeypatch.chdir(tmp_path)

    def start(name, parameters=None):
        if parameters is None:
            return main(["new", name, "--simulate"])
        header = f"aclnnStatus {name}GetWorkspaceSize({parameters}, uint64_t* size, aclOpExecutor** executor);"
        Path("own.h").write_text(header)
        return main(["new", name, "--header=own.h"])

    return start


def loaded(root, name):
    settings = Settings(root, tier="smoke")
    load_project(settings)
    assert load_cases(root / f"cases/{name}.json", settings.selection())
    return find_operator(name)


@pytest.mark.parametrize(
    ("name", "parameters", "written", "optional"),
    [
        ("aclnnGenerated", "const aclTensor* x, const aclTensor* yOut, const aclTensor* zOut", ("yOut", "zOut"), ()),
        ("aclnnNoConst", "aclTensor* a, aclTensor* b, aclTensor* c", ("c",), ()),
        ("aclnnInplaceOwn", "aclTensor* self, double lambda", ("selfRef",), ()),
        ("aclnnState", "aclTensor* meanRef, const aclTensor* x, aclTensor* y", ("meanRef", "y"), ()),
        ("aclnnLate", "const aclTensor* aOptional, const aclTensor* b, aclTensor* y", ("y",), ("aOptional",)),
        ("aclnnMixed", "const aclTensor* x, aclTensor* y, aclTensorList* parts", ("y", "parts"), ()),
        ("aclnnLists", "const aclTensorList* x, const aclScalarList* s, const aclTensorList* out", ("out",), ()),
        (
            "aclnnEveryKind",
            "const aclTensor* x, const aclScalar* s, const aclIntArray* i, const aclFloatArray* f, const aclBoolArray*"
            " b, char* mode, aclDataType dtype, bool keep, float eps, int8_t from, aclTensor* out",
            ("out",),
            (),
        ),
    ],
)
def test_what_is_written_loads(new, tmp_path, name, parameters, written, optional):
    assert new(name, parameters) == 0
    op = loaded(tmp_path, name)
    assert (op.written, op.optional) == (written, optional)


@pytest.mark.parametrize(
    ("name", "parameters", "start"),
    [
        ("aclnnGate", "const aclTensor* x, double slope, const aclScalar* cap, aclTensor* y", "define_unary("),
        (
            "aclnnGateGrad",
            "const aclTensor* dy, const aclTensor* x, float slope, aclTensor* dx",
            "define_unary_backward(",
        ),
        ("aclnnAlong", "const aclTensor* x, int64_t dim, aclTensor* y", "define("),
        ("aclnnScalarFirst", "const aclScalar* base, const aclTensor* x, aclTensor* y", "define("),
        ("aclnnInplaceGate", "aclTensor* self, const aclTensor* other", "define("),
    ],
)
def test_a_family_is_used_where_one_fits(new, tmp_path, name, parameters, start):
    assert new(name, parameters) == 0
    (executor,) = tmp_path.glob("executors/*.py")
    assert start in executor.read_text().splitlines()
    assert loaded(tmp_path, name).name == name


def test_real_prototypes_load(new, tmp_path, outside_files):
    (published,) = outside_files("prototypes/prototypes-v9.1.0.json")
    for name, parameters in list(json.loads(published.read_text()).items())[::37]:
        (tmp_path / name).mkdir()
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path / name)
            assert new(name, ", ".join(f"{p['c_type']} {p['name']}" for p in parameters[:-2])) == 0
        assert loaded(tmp_path / name, name).name == name


def test_no_values_pass_without_a_golden(new, tmp_path, run_cases, capsys):
    assert new("ReplicationPad2d") == 0
    assert "replaces the executor" in capsys.readouterr().out
    assert new("aclnnInplaceOne") == 0
    results = run_cases(tmp_path / "cases/aclnnInplaceOne.json", tier="smoke")
    assert results["known-answer"].verdict == "error"
    assert "has not been written yet" in results["known-answer"].findings[0].message
    assert not any(result.metrics and result.metrics.elements for result in results.values())


@pytest.mark.parametrize("existing", ["executors/aclnn_inplace_one.py", "cases/aclnnInplaceOne.json"])
@pytest.mark.parametrize("dangling", [False, True])
def test_nothing_is_overwritten(new, tmp_path, capsys, existing, dangling):
    path = tmp_path / existing
    path.parent.mkdir()
    path.symlink_to("elsewhere") if dangling else path.write_text("mine")
    assert new("aclnnInplaceOne") == 4
    assert f"{path} exists already" in capsys.readouterr().err
    assert set(tmp_path.rglob("*")) == {path.parent, path}
    assert dangling or path.read_text() == "mine"


def test_nothing_is_left_when_one_file_cannot_be_written(new, tmp_path, capsys):
    (tmp_path / "cases").write_text("a file")
    assert new("aclnnInplaceOne") == 4
    assert "cannot be written" in capsys.readouterr().err
    assert not list(tmp_path.rglob("*.py"))


@pytest.mark.parametrize(
    ("name", "parameters", "cause"),
    [
        ("aclnnNowhere", None, "ASCEND_CUSTOM_OPP_PATH"),
        ("aclnnOdd", "const aclTensor* x, Widget* w", "no usable declaration"),
        ("aclnnBare", "int64_t count", "no tensor parameter"),
    ],
)
def test_an_unusable_operator_is_explained(new, tmp_path, capsys, name, parameters, cause):
    assert new(name, parameters) == 4
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "executors").exists()


def test_a_plugin_replaces_a_shipped_executor(tmp_path, run_cases, case_file):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/one.py").write_text(REPLACEMENT, encoding="utf-8-sig")
    (tmp_path / "own/own_golden.py").write_text("def golden(x):\n    return x * 0 + 2\n")
    cases = case_file("aclnnInplaceOne", [{"id": "a", "args": {"selfRef": {"dtype": "float32", "shape": [3]}}}])
    assert run_cases(cases)["a"].verdict == "pass"
    assert run_cases(cases, plugin=(str(tmp_path / "own"),))["a"].verdict == "fail"
    assert entries()["aclnnInplaceOne"].source == tmp_path / "own/one.py"


def test_only_executors_are_run(tmp_path):
    others = ["executors/.#a.py", "executors/test_a.py", "more/.venv/b.py", "more/conftest.py", "more/c.py/readme"]
    for name in ["executors/a.py", "more/deep/b.py", *others]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("import opconform\n")
    (tmp_path / "executors/script.py").write_text("raise SystemExit\n")
    found = executor_files(Settings(tmp_path, plugin=(str(tmp_path / "more"),)))
    assert found == (tmp_path / "executors/a.py", tmp_path / "more/deep/b.py")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "cannot be read"),
        ("import opconform\ndef (", "SyntaxError.*line 2"),
        (
            "from opconform.executors import *\n"
            "define('aclnnA(aclTensor* xRef)', golden=abs, dtypes=[Support(FLOATS)], optional=['x_ref'])",
            'line 2: .*aclnnA: optional: "x_ref" is no parameter',
        ),
    ],
)
def test_a_broken_executor_names_its_file(tmp_path, text, cause):
    path = tmp_path / "executors/own.py"
    path.parent.mkdir()
    path.symlink_to("gone") if text is None else path.write_text(text)
    with pytest.raises(UsageError, match=f"own.py: .*{cause}"):
        load_project(Settings(tmp_path))
