import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.cases.native.arguments import read_call
from opconform.executors.contract.registry import find_operator
from opconform.executors.fused import dequantising as dq
from opconform.golden.standards.policy import Policy
from opconform.golden.targets import Target
from opconform.golden.tensors import torch
from opconform.runner.device.arena import Arena
from opconform.runner.judge.contract_golden import ContractGolden
from opconform.runner.staging import Staged

V5, NZ, WEIGHT_QUANT = "aclnnQuantMatmulV5", "aclnnQuantMatmulWeightNz", "aclnnWeightQuantBatchMatmulV2"
UPRIGHT = {"transposeX1": False, "transposeX2": False, "groupSize": 0}


def tensor(dtype, *shape, **more):
    return {"dtype": dtype, "shape": list(shape), **more}


def product(k=4096, **args):
    return {"x1": tensor("int8", 24, k), "x2": tensor("int8", k, 64), **UPRIGHT, **args}


def weight_quant(dtype, weight, groups=1, **args):
    scale = tensor(dtype, groups, 64)
    sizes = {"x": tensor(dtype, 24, 4096), "weight": tensor(weight, 4096, 64)}
    return {**sizes, "antiquantScale": scale, "antiquantGroupSize": 4096 // groups if groups > 1 else 0, **args}


TOKEN = {"x1Scale": tensor("float32", 24), "x2Scale": tensor("float32", 64)}
A8W4 = {"x2": tensor("int32", 4096, 8), "x1Scale": tensor("float32", 24, 1), "x2Scale": tensor("int64", 16, 64)}
A8W4 |= {"yOffset": tensor("float32", 64), "groupSize": 256}
CALLS = {
    "token": (V5, product(**TOKEN)),
    "static": (V5, product(x2Scale=tensor("int64", 64))),
    "requantised": (V5, product(x2Scale=tensor("int64", 64), x2Offset=tensor("float32", 64))),
    "a8w4": (V5, product(**A8W4)),
    "a16w8": (WEIGHT_QUANT, weight_quant("bfloat16", "int8")),
    "a16w4": (WEIGHT_QUANT, weight_quant("float16", "int4", 32)),
    "a16w8-requantised": (WEIGHT_QUANT, weight_quant("float16", "int8", quantScaleOptional=tensor("int64", 64))),
}


@given(st.lists(st.integers(-8, 7), min_size=16, max_size=16))
def test_int32_carries_its_first_int4_in_the_lowest_bits(values):
    words = [sum((value & 15) << 4 * place for place, value in enumerate(values[at : at + 8])) for at in (0, 8)]
    packed = torch.tensor([words]).to(torch.int32)
    assert dq.unpacked(packed).tolist() == [values]
    assert dq.weight_of_depth(packed.T, 16).T.tolist() == [values]


def test_a_sum_beyond_float32_is_exact():
    left, right = torch.full((1, 70_001), -128, dtype=torch.int8), torch.full((70_001, 1), 127, dtype=torch.int8)
    right[0] = 1
    left[0, 0] = 1
    assert dq.integer_product(left, right).item() == 1 - 128 * 127 * 70_000


def test_an_encoded_scale_has_19_bits_and_a_signed_offset():
    encoded = torch.tensor([1 << 46 | 0x1FE << 37 | 0xBFC01FFF])
    assert (dq.scale_values(encoded).item(), dq.encoded_offsets(encoded).item()) == (-1.5, -2)


def golden_of(name, change=lambda inputs: None):
    """The bits that a perfect kernel would give on changed inputs, and the golden of the true ones."""
    op_name, args = CALLS[name]
    op = find_operator(op_name)
    staged = Staged(Arena(), op, read_call(op, args, ""), "")
    staged.inputs = {slot: bits.copy() for slot, bits in staged.inputs.items()}
    change(staged.inputs)
    golden = ContractGolden(staged, Target(), Policy())
    [((out, _), piece)] = golden.pieces()
    return staged.call.args[out].dtype, golden.tolerances[out, None], piece


@pytest.mark.parametrize("name", CALLS)
def test_a_scale_from_the_neighbouring_channel_is_wrong_in_nearly_every_channel(name):
    def shift(inputs):
        slot = next(slot for slot in inputs if slot[0] in ("x2Scale", "antiquantScale"))
        inputs[slot] = np.roll(inputs[slot], 1, -1)

    _, tolerance, right = golden_of(name)
    _, _, shifted = golden_of(name, shift)
    if tolerance is None:
        is_wrong = np.all([shifted.golden != allowed for allowed in (right.golden, *right.alternatives())], axis=0)
    else:
        is_wrong = abs(shifted.golden - right.golden) > tolerance.rtol * np.fmax(abs(right.golden), right.scale)
    assert is_wrong.reshape(24, 64).any(0).mean() > 0.9


@pytest.mark.parametrize(("name", "most"), [("requantised", 0.002), ("a16w8-requantised", 0.03)])
def test_few_int8_results_may_be_a_step_off(name, most):
    dtype, _, piece = golden_of(name)
    steps = abs(np.array([dtype.decode(other) for other in piece.alternatives()], int) - dtype.decode(piece.golden))
    assert steps.max() <= 1
    assert steps.any(0).mean() < most
    assert len(np.unique(piece.golden)) > 100


@pytest.mark.parametrize(("name", "most"), [("token", 0.02), ("a8w4", 0.025), ("a16w8", 0.025), ("a16w4", 0.005)])
def test_the_allowance_is_a_small_part_of_a_result(name, most):
    _, tolerance, piece = golden_of(name)
    allowance = tolerance.rtol * np.fmax(abs(piece.golden), piece.scale)
    assert allowance.mean() < most * piece.golden.std()


def test_a_call_as_torch_npu_makes_it_has_its_golden(run_cases, case_file):
    """It passes empty offsets, and describes a transposed weight by the fractals of the one that it cast."""
    weight = tensor("int8", 70, 40, format="FRACTAL_NZ", layout={"strides": [1, 70], "storage": [3, 3, 16, 32]})
    empty, scales = tensor("bfloat16", 0), {"x1Scale": tensor("float32", 24), "x2Scale": tensor("bfloat16", 40)}
    nulls = dict.fromkeys(("yScale", "x2Offset", "bias"))
    args = product(70, x2=weight, x1Offset=empty, yOffset=empty, out=tensor("bfloat16", 24, 40), **scales, **nulls)
    path = case_file(NZ, [{"id": "linear", "writes": ["out"], "args": args}], prototype=find_operator(NZ).declaration)
    assert run_cases(path)["linear"].verdict == "pass"
    assert run_cases(path, sim_fault=("quant-nz-unpadded-pitch",))["linear"].verdict == "fail"


@pytest.mark.parametrize("name", ["token", "a8w4", "a16w8"])
def test_a_golden_is_the_same_in_slabs_of_rows(name, monkeypatch):
    whole = golden_of(name)[2]
    monkeypatch.setattr("opconform.executors.contract.reference._SLAB_OF_ROWS", 5 * 64)
    op = find_operator(CALLS[name][0])
    staged = Staged(Arena(), op, read_call(op, CALLS[name][1], ""), "")
    pieces = [piece.golden for _, piece in ContractGolden(staged, Target(), Policy()).pieces()]
    assert len(pieces) == 5
    assert np.allclose(np.concatenate(pieces), whole.golden, atol=1e-3)
