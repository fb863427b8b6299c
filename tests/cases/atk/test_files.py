import functools
import json
import math

import numpy as np
import pytest
from atk_suites import HEAD, attr, case, golden, tensor, write_suite
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases.atk.arrays import Arrays
from opconform.cases.atk.inputs import InputReader
from opconform.cases.discovery import find_case_files
from opconform.cases.errors import CaseFileError
from opconform.cases.loader import load_cases
from opconform.cases.model import Settled
from opconform.cases.selection import Selection
from opconform.common.names import operator_key
from opconform.golden.targets import Target
from opconform.golden.tensors import torch
from opconform.runner.atk.messages import TroubleError
from opconform.runner.atk.shim.functions import find_function
from opconform.runner.atk.values import build

PAD = case("ReplicationPad1d", [tensor(shape=[2, 3, 5]), [attr("pad", "int", 2, "attr_tuple")]], api_type="its_own")


def built(written):
    return build(InputReader(Arrays()).inputs([written])[0], "key")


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
        (tensor(values=["None"]), None),
        (tensor(values="None", shape=None), None),
        (attr("a", "fp32", ["None"], "scalar"), None),
        (attr("a", "torch_dtype", "None"), None),
        (attr("a", "string", "None"), "None"),
        ([attr("a", "string", "null", "attrs")], ["null"]),
        ([attr("a", "int", ["None"], "attrs")], None),
        ([attr("a", "int", "default", "attrs")], None),
        (attr("a", "bool", [True, False, True], "attr_tuple"), (True, False, True)),
        ([attr("a", "int", n, "attrs") for n in (1, 2)], [1, 2]),
        ([attr("a", "int", n, "attr_tuple") for n in (1, 2)], (1, 2)),
    ],
)
def test_descriptors_give_these_python_values(written, value):
    assert repr(built(written)) == repr(value)


def test_a_vector_of_integers_may_be_written_out():
    assert built(tensor(dtype="int32", shape=[5], values=[0, 4, 8, 12, 16])).tolist() == [0, 4, 8, 12, 16]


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
        ({"inputs": [tensor(), [attr("pad", "int", [], "attrs")] * 2]}, "the list is empty"),
        ({"default_seed": "x"}, '"default_seed": expected a number'),
        ({"inputs": [tensor()]}, "there are 1 inputs"),
        ({"inputs": [tensor(), tensor("pad")]}, "a tensor of float32 stands where"),
        ({"standard": {"acc": {"single_bm": {"fp16_error": "exit()"}}}}, '"fp16_error": expected a number'),
    ],
)
def test_a_bad_case_is_named_and_costs_only_itself(tmp_path, change, words):
    path = write_suite(tmp_path, [PAD, PAD | change, PAD])
    first, bad, last = load_cases(path, Selection())
    assert bad.fault.startswith(f"{path}: case 1: ") and words in bad.fault
    assert first.steps(Target()) and last.steps(Target())


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ('"name": "x",', 'line 3: the key "name" is given twice'),
        (f'"note": {"[" * 99}{"]" * 99},', "nested"),
        ('"note": None,', "line 3, column 19: None is not JSON"),
        ('"note": [1,', "line 3"),
        ('"note": "open,', "line 3"),
    ],
    ids=range(5),
)
def test_so_does_one_that_is_not_json(tmp_path, typed, words):
    lines = [json.dumps({"id": number} | PAD) + "," for number in (5, 6, 7)]
    lines[1] = lines[1].replace("6, ", f"6, {typed} ", 1)
    path = tmp_path / "atk_typed.json"
    path.write_text("\n".join(["[", *lines, '// {"id": 8}', "]"]))
    first, bad, last = load_cases(path, Selection())
    assert (first.name, first.fault, last.name, last.fault) == ("5", None, "7", None)
    assert bad.fault.startswith(f"{path}: case 6: ") and words in bad.fault


def test_a_case_without_an_id_of_its_own_is_named_by_its_position(tmp_path):
    path = tmp_path / "atk_ids.json"
    path.write_text(json.dumps([PAD | {"id": 4}, PAD | {"id": 4}, PAD, None, PAD | {"id": "x"}]))
    good, *bad = load_cases(path, Selection())
    assert good.name == "4" and [one.name for one in bad] == [f"position-{at}" for at in (2, 3, 4, 5)]
    assert "given twice, first in position 1" in bad[0].fault


def test_no_selection_hides_a_bad_case_that_it_may_want(tmp_path):
    other = case("Neg", [tensor(dtype="fp33")])
    path = write_suite(tmp_path, [PAD | {"aclnn_name": 3}, PAD | {"inputs": 3}, other, PAD, PAD])
    selection = Selection(ops=frozenset({operator_key("aclnnReplicationPad1d")}), smallest=1)
    assert [one.name for one in load_cases(path, selection)] == ["0", "1", "3"]


def test_a_file_with_no_good_case_gets_one_message(tmp_path):
    with pytest.raises(CaseFileError, match=r"json: case 0: input .*\n2 more cases of this file"):
        load_cases(write_suite(tmp_path, [case("Neg", [tensor(dtype="fp33")])] * 3), Selection())


def flips(folder, *arrays):
    """The dims and the warnings of a case for each `range_values`."""
    cases = [case("Flip", [tensor(), [attr("dims", "int", values, "attrs")]], "torch.flip") for values in arrays]
    loaded = load_cases(write_suite(folder, cases), Selection())
    return [(build(one.atk.inputs[1], "key"), [warning.message for warning in one.warnings]) for one in loaded]


@pytest.mark.parametrize("telling", [[0, 1, 3], [3, 0]])
def test_one_descriptor_may_hold_a_whole_array(tmp_path, telling):
    arrays = [[0, 3], [2, 2], telling, [1], []]
    assert flips(tmp_path, *arrays, [[0, 2, 1]]) == [(array, []) for array in [*arrays, [0, 2, 1]]]
    assert flips(tmp_path, [0, 3], telling)[0] == ([0, 3], [])


def test_a_pair_is_otherwise_a_range_with_a_warning(tmp_path):
    (drawn, (warning,)), fractions = flips(tmp_path, [10, 20], [-0.5, 0.5])
    assert len(drawn) == 1 and 10 <= drawn[0] <= 20
    assert warning.startswith('input "dims": one value was drawn from [10, 20]')
    assert fractions == ([0], [])


@pytest.mark.parametrize(
    ("more", "line", "skips"),
    [
        ({"dist_api_type": "own"}, "return x", True),
        ({"name": "torch.distributed.all_reduce"}, "return x", True),
        ({}, "return x + self.task_result.dist_task_info.rank", True),
        ({"dist_api_type": "dist_function"}, "return x  # no self.dist_task_info here", False),
    ],
)
def test_cases_that_need_several_cards_skip(tmp_path, more, line, skips):
    path = write_suite(tmp_path, [case("Demo", [tensor()], api_type="own") | more], golden("own", line))
    (loaded,) = load_cases(path, Selection())
    assert (loaded.obstacle is not None and "several cards" in loaded.obstacle.message) == skips
    assert loaded.fault is None


def test_a_suites_own_standard_takes_any_options(tmp_path):
    path = write_suite(tmp_path, [PAD | {"standard": {"acc": {"mine": {"type": 3, "row_ratio": [1, 2]}}}}])
    assert load_cases(path, Selection())[0].atk.accuracy.name == "mine"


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
    generated = write_suite(tmp_path / "alone/result/AB/json", cases)
    assert serving(generated.rename(generated.with_name("all_AB.json"))) == ["alone/anything.py"]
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
