"""The install: its layout, its build, and what adding an operator takes."""

import configparser
import ctypes as c
import importlib.util
import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from sim_harness import T, in_child, zeros

from opconform import simulator
from opconform.simulator import SimulatorError, environment, link_stubs, prototypes, registry

HERE = Path(__file__).parent
PACKAGE = Path(simulator.__file__).parent

NEW_OPERATORS = '''
import numpy as np
from ..registry import operator

@operator("""aclnnEcho(float a, double b, bool c, int8_t d, uint64_t e, char* mode, aclDataType dtype,
    const aclFloatArray* floats, const aclBoolArray* flags, const aclTensor* biasOptional, const aclScalar* low?,
    int64_t f, aclTensor* first, aclTensor* second)""", library="nn")
def echo(call, a, b, c, d, e, mode, dtype, floats, flags, bias, low, f, first, second):
    call.require(mode == "tanh" and bias is None and low is None, "wrong mode")
    return lambda: (call.store(first, [a, b, c, d, float(e), dtype.size, f]), call.store(second, floats + flags))

@operator("aclnnWhereTrue(const aclTensor* self, aclTensor* out)", resizes_output=True)
def where_true(call, self, out):
    def kernel():
        found = np.argwhere(call.load(self))
        call.store(out.resize(found.shape), found)
    return kernel
'''


def test_layout_and_variables(monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/inherited")
    variables = environment("a3", "9.0", ["drift, abort", "drift"])
    root = Path(variables["ASCEND_HOME_PATH"])
    assert variables["LD_LIBRARY_PATH"] == f"{root}/lib64:/inherited"
    assert variables["OPCONFORM_SIM_FAULTS"] == "drift,abort"
    assert Path(variables["ASCEND_OPP_PATH"]).is_dir()
    assert json.loads((root / "opconform-simulator.json").read_text())["soc"] == "Ascend910_9391"
    assert (root / "share/info/runtime/version.info").read_text() == "Version=9.0.0\n"
    platform_file = configparser.ConfigParser()
    platform_file.read(root / f"{platform.machine()}-linux/data/platform_config/Ascend910_9391.ini")
    assert platform_file["version"]["Short_SoC_version"] == "Ascend910_93"
    for library, symbol in [
        ("ascendcl", "aclInit"),
        ("nnopbase", "aclCreateTensor"),
        ("opapi_math", "aclnnConstantPadNd"),
        ("opapi_nn", "aclnnForeachAddScalarList"),
    ]:
        path = root / f"lib64/lib{library}.so"
        assert symbol in link_stubs.symbols(path, defined=True)
        assert path.resolve().is_relative_to(root)


def test_an_unknown_version_is_reported_as_given():
    def versions(cann):
        text, package = c.create_string_buffer(128), c.create_string_buffer(512)
        assert cann.rt.aclsysGetVersionStr(b"runtime", text) == cann.rt.aclsysGetCANNVersion(0, package) == 0
        return text.value, package.value, package.raw[256:259]

    assert in_child(versions, cann="8.3.RC1", start=False) == (b"8.3.RC1", b"8.3.RC1", b"RC1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"soc": "Ascend910B33"}, "Did you mean Ascend910B3"),
        ({"soc": "../x"}, "or a product: A2"),
        ({"cann": "latest"}, "not a CANN version"),
        ({"cann": "9.1/../.."}, "not a CANN version"),
        ({"faults": ["drift,segfalt"]}, "Did you mean segfault"),
    ],
)
def test_bad_choices_are_explained(options, message):
    with pytest.raises(SimulatorError, match=message):
        environment(**options)


def test_hidden_operators_have_no_symbols(monkeypatch):
    monkeypatch.setenv("OPCONFORM_SIM_HIDE", "aclnnForeachAddScalarList")
    library = Path(environment()["ASCEND_HOME_PATH"], "lib64/libopapi_nn.so")
    assert not [name for name in link_stubs.symbols(library, defined=True) if "ForeachAddScalarList" in name]
    monkeypatch.setenv("OPCONFORM_SIM_HIDE", "ForeachAddScalarList")
    with pytest.raises(SimulatorError, match="Did you mean aclnnForeachAddScalarList"):
        environment()


def test_build_problems_are_explained(monkeypatch, tmp_path):
    monkeypatch.setenv("OPCONFORM_SIM_CACHE", str(tmp_path))
    monkeypatch.setenv("CC", "false")
    with pytest.raises(SimulatorError, match="false could not build"):
        environment()
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(SimulatorError, match="needs a C compiler"):
        environment()
    assert not [*tmp_path.glob("cann-*"), *tmp_path.glob("building-*")]
    (tmp_path / "file").touch()
    monkeypatch.setenv("OPCONFORM_SIM_CACHE", str(tmp_path / "file"))
    with pytest.raises(SimulatorError, match="writable folder"):
        environment()


def test_workers_build_at_once_and_a_cpp_program_runs(tmp_path):
    env = os.environ | {"OPCONFORM_SIM_CACHE": str(tmp_path / "缓存 folder"), "CC": "cc -Wall -Wextra -Werror"}
    code = "from opconform import simulator; print(simulator.environment('310P')['ASCEND_HOME_PATH'], end='')"
    workers = [subprocess.Popen([sys.executable, "-c", code], env=env, stdout=subprocess.PIPE) for _ in range(3)]
    (root,) = {os.fsdecode(worker.communicate()[0]) for worker in workers}
    assert [worker.returncode for worker in workers] == [0, 0, 0]
    if not shutil.which("c++"):
        pytest.skip("no C++ compiler")
    script = """. "$1/set_env.sh" && c++ -Wall -Werror "$2" -I"$ASCEND_HOME_PATH/include" -L"$ASCEND_HOME_PATH/lib64" \
        -lascendcl -lnnopbase -lopapi_math -o example && ./example"""
    command = ["sh", "-c", script, "sh", root, HERE / "pad_example.cpp"]
    done = subprocess.run(command, cwd=tmp_path, env={"PATH": os.environ["PATH"]}, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "Ascend310P3 0 0 0 1 2 2 2", "")


def test_a_new_operator_is_one_python_file(tmp_path, monkeypatch):
    copy = shutil.copytree(PACKAGE, tmp_path / "simulator")
    (copy / "kernels/new.py").write_text(NEW_OPERATORS)
    spec = importlib.util.spec_from_file_location("copied_simulator", copy / "__init__.py")
    monkeypatch.setitem(sys.modules, spec.name, package := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(package)

    def check(cann):
        values = c.c_float(1.5), c.c_double(0.1), c.c_bool(True), c.c_int8(-3), c.c_uint64(2**63), b"tanh", 9
        outs = zeros(7, dtype="f8"), zeros(3)
        outcome = cann.call("Echo", *values, [0.5], [True, False], None, None, c.c_int64(-(2**40)), *outs)
        assert outcome.status == 0, outcome.message
        assert [out.values.tolist() for out in outs] == [[1.5, 0.1, 1, -3, 2**63, 8, -(2**40)], [0.5, 1, 0]]
        for flags, expected in [([[0, 1], [1, 0]], [[0, 1], [1, 0]]), ([[0, 0], [0, 1]], [[1, 1]])]:
            assert cann.call("WhereTrue", T(np.bool_(flags)), out := zeros(4, 2, dtype="i8")).status == 0
            assert out.values.tolist() == expected

    shutil.rmtree(Path(in_child(lambda cann: (check(cann), cann.root)[1], package=package)))


def test_prototypes_match_those_of_cann(outside_files):
    known = {}
    for release in ("8.1.RC1", "v9.1.0"):
        (published,) = outside_files(f"prototypes/prototypes-{release}.json")
        known |= json.loads(published.read_text())
    compared = {name: operator for name, operator in registry.load_all().items() if name in known}
    assert len(compared) >= 6
    for name, operator in compared.items():
        theirs = [parameter["c_type"].replace("const", "").replace(" ", "") for parameter in known[name][:-2]]
        assert [parameter.c_type for parameter in operator.parameters] == theirs, name


def test_a_type_that_cannot_be_passed_is_refused():
    with pytest.raises(ValueError, match="long double x"):
        prototypes.parse("aclnnFoo(long double x)")


def test_using_a_built_install_imports_neither_numpy_nor_the_rest_of_opconform():
    environment()
    code = "import sys; from opconform import simulator; simulator.environment(); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "torch", "opconform.golden", "opconform.executors", "opconform.runner"} & set(modules)
