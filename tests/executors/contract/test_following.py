import json

import numpy as np
import pytest

from opconform.cases.loader import load_cases
from opconform.cases.native.write import case_text
from opconform.cases.selection import Selection
from opconform.executors import (
    FLOAT32,
    INT64,
    Computed,
    Indices,
    Rule,
    Support,
    Tensor,
    Uniform,
    define,
    define_in_place,
    valid_dim,
)
from opconform.executors.contract.returned import GoldenError
from opconform.golden.data import FOLLOWING
from opconform.golden.tensors import torch
from opconform.runner.device.arena import Arena
from opconform.runner.staging import Staged

pytestmark = pytest.mark.usefixtures("own_registry")
SELF = {"dtype": "float32", "shape": [3, 4]}


def define_index_select(data=lambda c: Indices(c.self.shape[c.dim]), **fields):
    contract = {
        "aten": "index_select",
        "dtypes": [Support([FLOAT32])],
        "precision": "moves",
        "ranks": (1, 8),
        "fixed": {"index": [INT64]},
        "shape": lambda c: [c.index.size if dim == c.dim % c.self.rank else n for dim, n in enumerate(c.self.shape)],
        "rules": [Rule("dim", lambda c: not valid_dim(c.dim, c.self.rank)), Rule("vector", lambda c: c.index.rank > 1)],
        "forms": {"rows": lambda shape: {"dim": 0, "index": (7,)}},
        "data": {"index": data},
    }
    prototype = "aclnnIndexSelect(const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out)"
    return define(prototype, contract, **fields)


def case(name, dim=0, expect=None, **index):
    args = {"self": SELF, "dim": dim, "index": {"dtype": "int64", **index}}
    return {"id": name, "args": args} | ({"expect": expect} if expect else {})


def written(tmp_path, *cases):
    path = tmp_path / "cases.json"
    path.write_text(json.dumps({"format": 1, "op": "aclnnIndexSelect", "cases": cases}))
    return path


@pytest.mark.parametrize(
    "data", [lambda c: Indices(c.self.shape[c.dim]), lambda c: Uniform(0, c.self.shape[c.dim] - 1)]
)
def test_a_written_case_gets_valid_indices_and_invalid_ones_are_its_own_error(tmp_path, run_cases, data):
    define_index_select(data)
    refused = case("refused", 5, {"status": "per-contract"}, shape=[2])
    cases = (
        case("drawn", 1, shape=[50]),
        refused,
        case("beyond", values=[0, 3]),
        case("range", shape=[99], range=[0, 9]),
    )
    results = run_cases(written(tmp_path, *cases))
    assert [result.verdict for result in results.values()] == ["pass", "pass", "error", "error"]
    [finding] = results["beyond"].findings
    assert finding.kind == "case"
    assert finding.message == "the call was not launched, since index holds 3 at [1], and only 0 to 2 are valid"
    assert "device" not in results["beyond"].times


def test_a_case_that_is_written_back_leaves_its_data_to_the_contract(tmp_path):
    define_index_select()
    [loaded] = load_cases(written(tmp_path, case("drawn", shape=[5])), Selection())
    [again] = json.loads(case_text("shrunk", loaded.steps(None)))["cases"]
    assert again["args"]["index"] == {"dtype": "int64", "shape": [5]}


def test_an_atk_case_may_leave_out_only_the_range_that_the_contract_gives(tmp_path, run_cases):
    define_index_select()
    dim = {"type": "attr", "dtype": "int", "range_values": 1}
    index = {"type": "tensor", "dtype": "int64", "shape": [40]}
    bare = {"type": "tensor", "dtype": "fp32", "shape": [3, 4]}
    selves = [bare | {"range_values": [-5, 5]}, bare]
    heading = {"aclnn_name": "IndexSelect", "name": "torch.index_select"}
    path = tmp_path / "atk.json"
    path.write_text(json.dumps([{"id": n, **heading, "inputs": [one, dim, index]} for n, one in enumerate(selves)]))
    results = run_cases(path)
    assert results["0"].verdict == "pass"
    assert 'input 1: "range_values" is missing' in results["1"].findings[0].message


def define_backward(**data):
    prototype = "aclnnBack(const aclTensor* self, const aclTensor* a, const aclTensor* b, aclTensor* out)"
    return define(prototype, golden=torch.addcmul, dtypes=[Support([FLOAT32])], data=data)


def inputs_of(op, key="key"):
    call = op.call(
        {
            name: Tensor(FLOAT32, (3, 4), FOLLOWING)
            if name in op.data
            else Tensor(FLOAT32, (3, 4), layout="transposed")
            for name in op.inputs
        }
    )
    return [FLOAT32.decode(bits).copy() for bits in Staged(Arena(), op, call, key).inputs.values()]


def test_an_input_is_computed_from_others_also_in_a_twin():
    op = define_backward(a=Computed(lambda b: 2 * b, "b"), b=lambda c: Computed(lambda x: x.softmax(1), "self"))
    for one in (op, define_in_place(op, dtypes=op.dtypes)):
        first, a, b = inputs_of(one)
        np.testing.assert_allclose(b, torch.from_numpy(first).softmax(1), rtol=1e-6)
        assert (a == 2 * b).all()


def test_equal_hidden_tensors_have_the_same_values_which_follow_the_seed():
    hidden = Tensor(FLOAT32, (3, 4))
    op = define_backward(a=Computed(torch.neg, hidden), b=Computed(torch.clone, hidden))
    (_, a, b), (_, other, _) = inputs_of(op), inputs_of(op, "other")
    assert (a == -b).all()
    assert (a != other).all()


@pytest.mark.parametrize(
    ("data", "words"),
    [
        ({"a": Computed(torch.neg, "b"), "b": Computed(torch.neg, "a")}, "an input that is computed from it"),
        ({"a": Computed(torch.sin, "b")}, "sin may round otherwise"),
        ({"a": Computed(torch.sum, "b")}, r"gave a the shape \[\]"),
    ],
)
def test_a_mistake_in_a_computed_input_names_it(data, words):
    with pytest.raises(GoldenError, match=f'^"a" in `data` .*{words}'):
        inputs_of(define_backward(**data))
