import functools
import json
import math

import numpy as np
import pytest
from atk_suites import HEAD, attr, case, golden, tensor, write_suite
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases.atk.inputs import InputReader
from opconform.cases.discovery import find_case_files
from opconform.cases.errors import CaseFileError
from opconform.cases.loader import load_cases
from opconform.cases.model import Settled
from opconform.cases.selection import Selection
from opconform.golden.targets import Target
from opconform.golden.tensors import torch
from opconform.runner.atk.messages import TroubleError
from opconform.runner.atk.shim.functions import find_function
from opconform.runner.atk.values import build

PAD = case("ReplicationPad1d", [tensor(shape=[2, 3, 5]), [attr("pad", "int", 2, "attr_tuple")]], api_type="its_own")


def built(written):
    return build(InputReader().inputs([written])[0], "key")


@pytest.mark.parametrize(
    ("dtype", "values", "found"),
    [
        ("int32", [0, 3], {0, 1, 2}),
        ("int64", [3, 0], {0, 1, 2}),
        ("int8", [2, 2], {2}),
        ("uint8", [-5, 2], {0, 1}),
        ("bool", [-5, 5], {False, True}),
        ("bool", [True, False], {False, True}),
        ("int16", ["inf"], {32767}),
        ("int16", "nan", {0}),
        ("fp16", "-inf", {-math.inf}),
        ("bf16", 2.5, {2.5}),
        ("int32", [1, 5, 9], {1, 5, 9}),
        ("int32", "(0, 3]", {1, 2, 3}),
        ("hf32", [7], {7}),
        ("int8", {"name": "nd", "mean": [500, 600], "std": [0, 1]}, {127}),
    ],
)
def test_ranges_give_these_values(dtype, values, found):
    assert set(built(tensor(dtype=dtype, shape=[500], values=values)).tolist()) == found


def test_float_ranges_stay_inside():
    assert built(tensor(dtype="fp64", shape=[500], values=["-inf", "inf"])).isfinite().all()
    inside = built(tensor(dtype="bf16", shape=[5000], values="( 0, 1 )")).float()
    assert 0 < inside.min() < 0.01 and 0.99 < inside.max() < 1
    normal = built(tensor(shape=[5000], values={"name": "nd", "mean": [10, 10], "std": [2, 2]}))
    assert (normal.mean().item(), normal.std().item()) == pytest.approx((10, 2), abs=0.1)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (attr("a", "bool", "false"), False),
        (attr("a", "attr_bool", 1), True),
        (attr("a", "int", 2**63 - 1), 2**63 - 1),
        (attr("a", "int8_t", 3.0), 3),
        (attr("a", "double", "1e-6"), 1e-6),
        (attr("a", "float", 0.1), float(np.float32(0.1))),
        (attr("a", "fp16", 0.1, "scalar"), float(np.float16(0.1))),
        (attr("a", "string", ["mean"]), "mean"),
        (attr("a", "torch_dtype", ["bfloat16"]), torch.bfloat16),
        (attr("a", "torch_memory_format", "channels_last"), torch.channels_last),
        (attr("a", "slice", [1, None, 2]), slice(1, None, 2)),
        (attr("a", "int", "default"), None),
        (tensor(values="default"), None),
        ([attr("a", "int", n, "attrs") for n in (1, 2)], [1, 2]),
        ([attr("a", "int", n, "attr_tuple") for n in (1, 2)], (1, 2)),
    ],
)
def test_descriptors_give_these_python_values(written, value):
    assert repr(built(written)) == repr(value)


def test_null_is_an_empty_tensor():
    assert built(tensor(values=["null"])).shape == (0,)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_files_load_as_people_save_them(tmp_path, encoding):
    plain = write_suite(tmp_path, [PAD])
    text = plain.read_text().replace("[2, 3, 5]", "[2.0, 3, 5,]").replace("fp32", "torch.Float32")
    (tmp_path / "all_other.json").write_bytes(f"// 边界用例\n{text}".encode(encoding))
    one, other = (load_cases(path, Selection(), named=False)[0] for path in (plain, tmp_path / "all_other.json"))
    assert str(one.steps(Target())[0].call) == str(other.steps(Target())[0].call)
    assert str(one.steps(Target())[0].call) == "self=float32[2, 3, 5], padding=[2, 2], out=float32[2, 3, 9]"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"aclnn_name": "ReplicationPad1dd"}, 'unknown operator "aclnnReplicationPad1dd". Did you mean'),
        ({"inputs": [tensor(dtype="fp33")]}, 'input "input": unknown dtype "fp33"'),
        ({"inputs": [tensor()]}, "there are 1 inputs"),
        ({"inputs": [tensor(), tensor("pad")]}, "a tensor of float32 stands where"),
        ({"standard": {"acc": {"single_bm": {"fp16_error": "exit()"}}}}, '"fp16_error": expected a number'),
    ],
)
def test_bad_cases_are_named(tmp_path, change, words):
    path = write_suite(tmp_path, [PAD, PAD | change])
    with pytest.raises(CaseFileError) as raised:
        load_cases(path, Selection())
    assert str(raised.value).startswith(f"{path}: case 1: ") and words in str(raised.value)


@pytest.mark.parametrize(
    ("extra", "words"), [('"name": "x"', "given twice"), (f'"note": {"[" * 99}{"]" * 99}', "nested")]
)
def test_a_repeated_key_and_deep_nesting_are_refused(tmp_path, extra, words):
    path = write_suite(tmp_path, [PAD])
    path.write_text(path.read_text().replace('"id": 0', f'"id": 0, {extra}'))
    with pytest.raises(CaseFileError, match=words):
        load_cases(path, Selection())


def test_other_tools_lists_of_inputs_are_passed_over(tmp_path):
    (tmp_path / "ops.json").write_text('[{"op": "Add", "args": 2, "inputs": [{"name": "x", "dtype": "fp16"}]}]')
    assert load_cases(tmp_path / "ops.json", Selection(), named=False) is None


def _places(value):
    if not isinstance(value, list | dict):
        return
    for key in range(len(value)) if isinstance(value, list) else value:
        yield value, key
        yield from _places(value[key])


WORDS = [
    "",
    "default",
    "null",
    "inf",
    "nan",
    "(1, 0)",
    "(inf, inf)",
    "9**99",
    "tensors",
    "string",
    "bool",
    "\ud800",
    "²",
]
ODD = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*WORDS, "slice", "complex64", "1j"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["mean", "std", "acc"]), inner),
    max_leaves=4,
)


@settings(max_examples=400)
@given(st.data())
def test_a_mutated_file_loads_or_is_refused_clearly(tmp_path_factory, data):
    inputs = [tensor(), [attr("pad", "int", [0, 2], "attrs")] * 2, attr("value", "fp32", 1, "scalar")]
    acc = {"single_bm": {"type": "high_precision", "fp16_eb": "2**-8"}}
    document = json.loads(json.dumps([case("ConstantPadNd", inputs, acc=acc, id=0, outputs=None, default_seed=None)]))
    owner, key = data.draw(st.sampled_from(list(_places(document))))
    owner.pop(key) if data.draw(st.integers(0, 5)) == 5 else owner.__setitem__(key, data.draw(ODD))
    path = tmp_path_factory.getbasetemp() / "atk_mutated.json"
    path.write_text(json.dumps(document))
    try:
        for loaded in load_cases(path, Selection()):
            assert loaded.steps(Target())[0].op.name == "aclnnConstantPadNd"
    except CaseFileError as error:
        assert str(error).startswith(f"{path}: ")
    except Settled as settled:
        assert settled.finding.kind in ("case", "not_supported")


def test_which_modules_serve_a_file(tmp_path):
    def serving(path, *plugins):
        found = load_cases(path, Selection(plugins=plugins))[0].atk.modules
        return [module.relative_to(tmp_path).as_posix() for module in found]

    cases, code = [case("Demo", [tensor()], api_type="same")], golden("same", "return x")
    first, second = (write_suite(tmp_path / "flat", cases, code, stem) for stem in ("aclnnA", "aclnnAB"))
    assert (serving(first), serving(second)) == (["flat/executor_aclnnA.py"], ["flat/executor_aclnnAB.py"])
    assert serving(write_suite(tmp_path / "flat", cases, stem="aclnnA_large")) == ["flat/executor_aclnnA.py"]
    with pytest.raises(CaseFileError, match="both register"):
        serving(write_suite(tmp_path / "flat", cases, stem="aclnnC"))

    alone = write_suite(tmp_path / "alone", cases, stem="aclnnAB")
    with pytest.raises(CaseFileError, match="--plugin"):
        serving(alone)
    assert serving(alone, tmp_path / "flat") == ["flat/executor_aclnnAB.py"]
    (tmp_path / "alone/anything.py").write_text(HEAD + code)
    (tmp_path / "alone/generator.py").write_text(HEAD)
    assert serving(alone) == ["alone/anything.py"]
    assert serving(first, tmp_path / "alone/anything.py") == ["flat/executor_aclnnA.py", "alone/anything.py"]


def test_ids_in_a_checkout_do_not_depend_on_what_is_run(tmp_path):
    (tmp_path / ".git").mkdir()
    main, copy = (write_suite(tmp_path / folder / "st", [PAD]) for folder in ("pad", "experimental/pad"))
    whole = find_case_files([tmp_path]).prefixes
    assert whole == {main: "atk_aclnnDemo", copy: "experimental/pad/st/atk_aclnnDemo"}
    assert find_case_files([main]).prefixes | find_case_files([copy]).prefixes == whole


@pytest.mark.parametrize(
    "name", ["torch.abs", "torch.nn.functional.max_pool2d", "torch.ops.aten.add.Tensor", "torch.Tensor.add_", "F.pad"]
)
def test_names_of_operations_are_found(name):
    path = name.replace("F.", "torch.nn.functional.").split(".")[1:]
    assert find_function(name) is functools.reduce(getattr, path, torch)


@pytest.mark.parametrize(
    "name",
    ["os.getcwd", "print", "torch.os.getcwd", "torch.load", "torch.hub.list", "torch.abs(1)", "torch.Tensor.__class__"],
)
def test_no_other_name_is(name):
    with pytest.raises(TroubleError, match="never evaluated"):
        find_function(name)
