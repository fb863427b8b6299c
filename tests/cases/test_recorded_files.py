"""The keys that recordings use, as the loader reads them and the writer gives them back."""

import json

import ml_dtypes
import numpy as np
import pytest
from header_operators import floats, inside

from opconform.cases.errors import CaseFileError
from opconform.cases.loader import load_cases
from opconform.cases.native.write import case_text
from opconform.cases.selection import Selection
from opconform.cases.suite import load_suite
from opconform.executors.contract.described import guess_written
from opconform.executors.contract.prototype import parse_prototype
from opconform.golden.dtypes import INT4

PROTOTYPE = "aclnnMine(const aclTensor* x, aclTensor* cache, const aclTensor* out)"
NZ = {"format": "FRACTAL_NZ", "layout": {"strides": [2, 1], "storage": [1, 1, 4, 4]}}


@pytest.fixture
def load(case_file, tmp_path):
    np.save(tmp_path / "six.npy", np.zeros((2, 3), np.float32))

    def read(x=None, file=(), **case):
        args = {"x": x or floats(2), "cache": floats(2, fill=1), "out": floats(2)} | case.pop("args", {})
        path = case_file("aclnnMine", [{"id": "one", "args": args, **case}], **{"prototype": PROTOTYPE, **dict(file)})
        return load_cases(path, Selection())

    return read


@pytest.mark.parametrize(
    ("written", "message"),
    [
        ({"x": floats(6, file="gone.npy")}, r'case "one": "x": "file": .*gone.npy is missing'),
        ({"x": floats(6, file="cases.json")}, "is no .npy file"),
        ({"x": floats(3, 2, file="six.npy")}, r"has the shape \[2, 3\], and \[3, 2\] is needed"),
        ({"x": {"dtype": "int32", "file": "six.npy"}}, "holds float32, and a tensor of int32 needs int32"),
        ({"x": floats(6, file="six.npy", fill=1)}, "both give the data"),
        ({"x": floats(2, 2, values=[1, 2, 3, 4], **NZ)}, "storage of a FRACTAL_NZ tensor is given whole"),
        ({"x": {"dtype": "int4", "values": [8]}}, "int4 cannot hold 8"),
        ({"x": floats(2, memory={"at": 4})}, '"name" is missing'),
        ({"x": floats(2, **inside("m", -4))}, '"memory"'),
        ({"x": floats(2, layout={"strides": [-1]})}, "the view reaches from -1"),
        ({"writes": ["cahce"]}, 'Did you mean "cache"'),
        ({"args": {"out": "y"}}, "names no argument"),
        ({"args": {"out": {"shape": [2]}}}, '"dtype" is missing'),
        ({"launches": -1}, '"launches"'),
        ({"expect": {"out": [1, 2]}}, "need a contract"),
        ({"file": {"prototype": "aclnnOther(aclTensor* x)"}}, "it is that of aclnnOther"),
        ({"file": {"prototype": "aclnnMine(void* x)"}}, "cannot be passed"),
        ({"file": {"derive": True}}, '"derive" needs a contract'),
        ({"file": {"left_out": [{"calls": 2}]}}, '"why" is missing'),
    ],
)
def test_a_mistake_is_named(load, written, message):
    with pytest.raises(CaseFileError, match=message):
        load(**written)


def test_launches_and_what_was_left_out_become_cases(load, tmp_path):
    cases = load(launches=7, last=True, file={"left_out": [{"why": "too many", "calls": 2, "launches": 9}]})
    assert [(case.name, case.launches) for case in cases] == [("one", 7), ("left-out/1", 9)]
    assert len(list(load_suite([tmp_path], Selection()))) == 2


def test_data_that_numpy_has_no_type_for_is_read_as_bits(load, tmp_path):
    np.save(tmp_path / "own.npy", np.ones(3, ml_dtypes.bfloat16))
    np.save(tmp_path / "wide.npy", np.array([9], np.int8))
    (case,) = load({"dtype": "bfloat16", "file": "own.npy"})
    assert case.steps(None)[0].call.args["x"].shape == (3,)
    with pytest.raises(CaseFileError, match="outside -8 to 7"):
        load({"dtype": "int4", "file": "wide.npy"})
    assert INT4.decode(INT4.encode(range(-8, 8))).tolist() == list(range(-8, 8))


@pytest.mark.parametrize(
    "written",
    [
        {"writes": ["cache", "out"]},
        {"writes": ["cache"], "args": {"cache": floats(2, data="ordinary")}},
        {"writes": ["out"], "args": {"out": "x"}},
        {"writes": ["cache", "out"], "args": {"cache": floats(2), "out": "cache"}},
        {
            "x": floats(2, normal=[0, 1], range=[-1, 2], **inside("m", 8, [3], 1)),
            "args": {"out": floats(2, **inside("m"))},
        },
        {"x": floats(2, 2, format=50, layout={"strides": [2, 1], "offset": 3, "storage": [4]})},
    ],
)
def test_the_writer_gives_back_the_call(load, tmp_path, written):
    (step,) = load(**written)[0].steps(None)
    (tmp_path / "again.json").write_text(case_text("one", [step]))
    (again,) = load_cases(tmp_path / "again.json", Selection())[0].steps(None)
    assert again.call.args == step.call.args
    assert (again.op.written, again.op.in_place, again.op.aliases) == (
        step.op.written,
        step.op.in_place,
        step.op.aliases,
    )


@pytest.mark.parametrize(
    ("name", "tensors", "written", "read_too"),
    [
        ("Arange", "!out", "out", ""),
        ("RmsNorm", "x gamma yOut rstdOut", "yOut rstdOut", ""),
        ("GeluBackward", "gradOutput self gradInput", "self gradInput", "self"),
        ("BatchNorm", "input !runningMean !output", "runningMean output", "runningMean"),
        ("InplaceHardswish", "self", "self", "self"),
        ("ScatterNdUpdate", "!varRef indices updates", "varRef", "varRef"),
        ("Sort", "x !values indices", "values indices", "indices"),
        ("Loose", "!x y !out", "x out", "x"),
    ],
)
def test_written_tensors_are_guessed_from_the_header(name, tensors, written, read_too):
    declared = [f"aclTensor* {one[1:]}" if one[0] == "!" else f"const aclTensor* {one}" for one in tensors.split()]
    assert guess_written(parse_prototype(f"aclnn{name}({', '.join(declared)})")) == (written.split(), read_too.split())


def test_every_prototype_of_cann_can_be_called(outside_files):
    for path in outside_files("prototypes/*.json"):
        for name, parameters in json.loads(path.read_text()).items():
            declared = ", ".join(f"{one['c_type']} {one['name']}" for one in parameters)
            assert guess_written(parse_prototype(f"{name}({declared})"))[0], name
