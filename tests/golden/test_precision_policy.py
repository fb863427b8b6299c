"""Known defects must fail or warn, and correct results must pass with room to spare. Inputs are uniform on [-5, 5]."""

import pytest
import torch
from judging import judgement_of

from opconform.executors.contract.call import Scalar, Tensor
from opconform.executors.contract.registry import find_operator
from opconform.golden.data import Uniform
from opconform.golden.dtypes import BFLOAT16, FLOAT16, FLOAT32, INT64
from opconform.golden.targets import Target
from opconform.golden.tensors import NATIVE, from_bits, to_bits
from opconform.runner.device.arena import Arena
from opconform.runner.staging import Staged

LENGTH = (65_543,)
gelu = torch.nn.functional.gelu


def judged(name, dtype, shapes, kernel, **others):
    """The share of the allowance that the kernel's result uses, its wrong elements and its warnings."""
    op = find_operator(name)
    tensors = {n: Tensor(dtype, shape, Uniform(-5, 5)) for n, shape in zip(op.input_tensors, shapes, strict=True)}
    arena = Arena()
    try:
        staged = Staged(arena, op, op.call(tensors | others), name)
        result = kernel(*(from_bits(staged.inputs[n, None], dtype) for n in op.input_tensors))
        staged.storage(("out", None), "first")[:] = to_bits(result.to(NATIVE[dtype]), dtype)
        found = judgement_of(staged, Target())
    finally:
        arena.close()
    return found.metrics.allowance_used, found.metrics.mismatches, {warning.kind for warning in found.warnings}


def zeroed(values, start):
    values[start:] = 0
    return values


ONE = {"alpha": Scalar(INT64, 1)}
DEFECTS = {
    "add, last 7 zero": ("Add", FLOAT16, [LENGTH] * 2, lambda x, y: zeroed(x + y, -7), ONE, 400),
    "sigmoid, last 7 zero": ("Sigmoid", BFLOAT16, [LENGTH], lambda x: zeroed(x.sigmoid(), -7), {}, 50),
    "softmax, last row zero": ("Softmax", FLOAT16, [(128, 1024)], lambda x: zeroed(x.softmax(1), -1), {"dim": 1}, 400),
    "softmax, all zero": ("Softmax", FLOAT16, [(16, 32768)], torch.zeros_like, {"dim": 1}, 400),
    "softmax, doubled": ("Softmax", FLOAT16, [(16, 32768)], lambda x: 2 * x.softmax(1), {"dim": 1}, 400),
    "exp, 0.5% high": ("Exp", FLOAT16, [LENGTH], lambda x: x.float().exp() * 1.005, {}, 2.5),
}


@pytest.mark.parametrize("defect", DEFECTS)
def test_a_defect_fails(defect):
    name, dtype, shapes, kernel, others, at_least = DEFECTS[defect]
    used, wrong, _ = judged(name, dtype, shapes, kernel, **others)
    assert wrong and used > at_least


def test_a_small_float32_defect_warns():
    found = judged("Gelu", FLOAT32, [LENGTH], lambda x: gelu(x, approximate="none"))
    assert found == (pytest.approx(0.48, abs=0.02), 0, {"precision"})


def product(x, y):
    return x.float() @ y.float()


FACTORS, KEEP = [(64, 4096), (4096, 64)], {"cubeMathType": 0}
CORRECT = {
    "float32 gelu": ("Gelu", FLOAT32, [LENGTH], lambda x: gelu(x, approximate="tanh"), {}, 0.01),
    "float16 softmax": ("Softmax", FLOAT16, [(64, 4096)], lambda x: x.softmax(1), {"dim": 1}, 0.26),
    "float32 matmul": ("Matmul", FLOAT32, FACTORS, product, KEEP, 0.01),
    "float16 matmul": ("Matmul", FLOAT16, FACTORS, product, KEEP, 0.26),
    "bfloat16 matmul": ("Matmul", BFLOAT16, FACTORS, product, KEEP, 0.26),
}


@pytest.mark.parametrize("result", CORRECT)
def test_a_correct_result_passes(result):
    name, dtype, shapes, kernel, others, at_most = CORRECT[result]
    used, wrong, warnings = judged(name, dtype, shapes, kernel, **others)
    assert (wrong, warnings) == (0, set())
    assert 0 < used < at_most
