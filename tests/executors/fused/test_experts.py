"""The goldens of a mixture of experts against a plain loop, and how little their tolerances let through."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases.model import Settled
from opconform.cases.native.arguments import read_call
from opconform.executors.contract.registry import find_operator
from opconform.golden.standards.policy import Policy
from opconform.golden.targets import Target
from opconform.runner.device.arena import Arena
from opconform.runner.judge.contract_golden import ContractGolden
from opconform.runner.staging import Staged

V5, NZ = "aclnnGroupedMatmulV5", "aclnnGroupedMatmulWeightNz"
ROUTING, UNPERMUTE = "aclnnMoeInitRoutingV3", "aclnnMoeTokenUnpermute"
BY_COUNTS = {"splitItem": 2, "groupType": 0, "groupListType": 1, "actType": 0}
DROPLESS = {"activeNum": -1, "expertCapacity": -1, "dropPadMode": 0, "expertTokensNumFlag": True, "rowIdxType": 0}
COUNTS = [9, 0, 8, 7]


def tensor(dtype, *shape, **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def grouped(x, weight, columns=64, **lists):
    factors = {"x": [tensor(x, 24, 2048)], "weight": [tensor(weight, 4, 2048, columns)]}
    optional = {f"{name}Optional": [one] for name, one in lists.items()}
    return factors | optional | BY_COUNTS | {"groupListOptional": {"dtype": "int64", "values": COUNTS}}


def weight_only(dtype, weight, columns, *groups):
    scale = tensor(dtype, 4, *groups, 64)
    return grouped(dtype, weight, columns, antiquantScale=scale, antiquantOffset=scale)


TOKENS = tensor("float32", 24)
CALLS = {
    "unquantised": grouped("bfloat16", "bfloat16"),
    "a8w8": grouped("int8", "int8", scale=tensor("bfloat16", 4, 64), perTokenScale=TOKENS),
    "a8w4": grouped(
        "int8", "int32", 8, scale=tensor("int64", 4, 8, 64), bias=tensor("float32", 4, 64), perTokenScale=TOKENS
    ),
    "a16w8": weight_only("bfloat16", "int8", 64),
    "a16w4": weight_only("float16", "int32", 8, 16),
}
DYNAMIC = DROPLESS | {"expertNum": 16, "expertTokensNumType": 1, "quantMode": 1, "activeExpertRangeOptional": [0, 16]}
DYNAMIC |= {"x": tensor("float32", 3, 2048), "expertIdx": tensor("int32", 3, 2)}


def golden(name, **arguments):
    op = find_operator(name)
    return op.golden(*(arguments.get(parameter) for parameter in op.inputs), slice(None))


@settings(max_examples=30)
@given(tokens=st.integers(1, 9), top=st.integers(1, 3), first=st.integers(0, 5), list_type=st.integers(0, 1))
def test_a_layer_on_one_card_is_the_sum_over_its_experts(tokens, top, first, list_type):
    torch.manual_seed(tokens * top + first)
    x, weights, probs = torch.randn(tokens, 5), torch.randn(8, 5, 4), torch.rand(tokens, top)
    chosen = torch.rand(tokens, 8).topk(top).indices.int()
    own = range(first, first + 3)
    probs[(chosen < own.start) | (chosen >= own.stop)] = 0
    due = torch.einsum("tk,tekn,te->tn", x, weights[chosen.long()], probs)

    counting = {"expertNum": 8, "expertTokensNumType": list_type, "activeExpertRangeOptional": [own.start, own.stop]}
    rows, places, groups, _ = golden(ROUTING, x=x, expertIdx=chosen, quantMode=-1, **DROPLESS, **counting)
    factors = {"x": [rows], "weight": [weights[own.start : own.stop]]}
    products = golden(V5, **factors, groupListOptional=groups, groupListType=list_type)
    result = golden(UNPERMUTE, permutedTokens=products, sortedIndices=places.abs() % len(rows), probsOptional=probs)
    torch.testing.assert_close(result.float(), due)


def golden_of(name, args, target=None, **changes):
    op = find_operator(name)
    staged = Staged(Arena(), op, read_call(op, args, ""), "")
    staged.inputs = {slot: changes.get(slot[0], np.copy)(bits) for slot, bits in staged.inputs.items()}
    return ContractGolden(staged, target or Target(), Policy())


def wrong_with(name, **changes):
    """Where a perfect kernel on changed inputs misses every golden of the true ones."""
    true = golden_of(V5, CALLS[name])
    [(slot, right)], [(_, changed)] = true.pieces(), golden_of(V5, CALLS[name], **changes).pieces()
    goldens = np.array([right.golden, *right.alternatives()])
    allowance = true.tolerances[slot].rtol * np.fmax(abs(goldens), right.scale)
    assert allowance.mean() < 0.025 * right.golden.std()
    return (abs(changed.golden - goldens) > allowance).all(0).reshape(24, 64)


@pytest.mark.parametrize("name", CALLS)
def test_a_boundary_off_by_one_is_wrong_in_its_row_alone(name):
    is_wrong = wrong_with(name, groupListOptional=lambda bits: np.array([9, 0, 9, 6], bits.dtype))
    assert is_wrong[17].mean() > 0.9
    assert not np.delete(is_wrong, 17, 0).any()


@pytest.mark.parametrize("axis", [0, -1], ids=["expert", "channel"])
@pytest.mark.parametrize("name", list(CALLS)[1:])
def test_a_neighbours_scale_is_wrong_in_most_elements(name, axis):
    changes = dict.fromkeys(("scaleOptional", "antiquantScaleOptional"), lambda bits: np.roll(bits, 1, axis))
    assert wrong_with(name, **changes).mean() > 0.8


@pytest.mark.parametrize(("product", "most"), [("A2", 0.001), ("950", 0.07)])
def test_few_quantised_tokens_may_be_a_step_off(product, most):
    _, piece = next(golden_of(ROUTING, DYNAMIC, Target(product=product)).pieces())
    steps = abs(np.array([other.view(np.int8) for other in piece.alternatives()], int) - piece.golden.view(np.int8))
    assert steps.max() <= 1
    assert steps.any(0).mean() < most


@pytest.mark.parametrize(("name", "args"), [(ROUTING, DYNAMIC), (V5, CALLS["a8w8"])])
def test_a_golden_is_the_same_in_slabs(name, args, monkeypatch):
    """The routing has more counts than rows."""
    whole = list(golden_of(name, args).pieces())
    monkeypatch.setattr("opconform.executors.contract.reference._TASK", 5 * 64)
    parts = list(golden_of(name, args).pieces())
    assert len(parts) > len(whole)
    for slot, piece in whole:
        assert np.array_equal(np.concatenate([part.golden for own, part in parts if own == slot]), piece.golden)


@pytest.mark.parametrize(
    ("list_type", "groups", "words"), [(1, [9, 9, 9, 0], "counts 27 rows, and x has 24"), (0, COUNTS, "ascending")]
)
def test_groups_that_would_leave_x_are_not_launched(list_type, groups, words):
    args = CALLS["unquantised"] | {
        "groupListType": list_type,
        "groupListOptional": {"dtype": "int64", "values": groups},
    }
    with pytest.raises(Settled, match=words):
        golden_of(V5, args)


def test_a_recorded_a8w4_call_has_its_golden_although_it_spoils_x(run_cases, case_file):
    """torch_npu passes empty lists, and the fractals of the int8 that was viewed as int32."""
    op = find_operator(NZ)
    layout = {"strides": [2048 * 8, 8, 1], "storage": [4, 1, 128, 16, 32]}
    args = {name: [] for name in op.parameters} | CALLS["a8w4"] | {"quantGroupSize": 256}
    args |= {"weight": [tensor("int32", 4, 2048, 8, format="FRACTAL_NZ", layout=layout)]}
    args |= {"out": [tensor("bfloat16", 24, 64)]}
    path = case_file(NZ, [{"id": "down", "writes": ["x", "out"], "args": args}], prototype=op.declaration)
    assert run_cases(path)["down"].verdict == "pass"
    assert run_cases(path, sim_fault=("grouped-scale-from-neighbouring-expert",))["down"].verdict == "fail"
