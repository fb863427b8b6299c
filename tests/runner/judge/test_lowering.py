"""float32 that was computed at a lower precision fails, unless the call allows it. Other small errors only warn."""

import pytest
import torch
from judging import judgement_of

from opconform.executors.contract.call import Scalar, Tensor
from opconform.executors.contract.registry import find_operator
from opconform.golden.data import Named
from opconform.golden.dtypes import FLOAT32, FLOAT64
from opconform.golden.targets import Target
from opconform.golden.tensors import from_bits, to_bits
from opconform.runner.device.arena import Arena
from opconform.runner.staging import Staged


def outcome(name, shapes, kernel, data="ordinary", product="A2", **others):
    op, arena = find_operator(name), Arena()
    tensors = {n: Tensor(FLOAT32, shape, Named(data)) for n, shape in zip(op.input_tensors, shapes, strict=True)}
    try:
        staged = Staged(arena, op, op.call(tensors | others), name)
        result = kernel(*(from_bits(staged.inputs[n, None], FLOAT32) for n in op.input_tensors))
        staged.storage(("out", None), "first")[:] = to_bits(result.float(), FLOAT32)
        found = judgement_of(staged, Target(product))
    finally:
        arena.close()
    return "fails" if found.metrics.mismatches else " ".join(warning.kind for warning in found.warnings) or "passes"


def hf32(x, rounds=True):
    return ((x.view(torch.int32) + (2048 if rounds else 0)) >> 12 << 12).view(torch.float32)


FACTORS = [(24, 64), (64, 24)]
PRODUCTS = {
    "rounded": lambda x, y: hf32(x) @ hf32(y),
    "cut": lambda x, y: hf32(x, False) @ hf32(y, False),
    "one factor": lambda x, y: x @ hf32(y),
    "in the last rows": lambda x, y: torch.cat([x[:20] @ y, hf32(x[20:]) @ hf32(y)]),
    "stored in float16": lambda x, y: (x @ y).half(),
}


@pytest.mark.parametrize("kernel", PRODUCTS.values(), ids=PRODUCTS)
def test_a_lowered_product_fails_only_where_the_call_keeps_its_dtype(kernel):
    assert outcome("Matmul", FACTORS, kernel, cubeMathType=0) == "fails"
    assert outcome("Matmul", FACTORS, kernel, cubeMathType=1) == "passes"


def test_a_tail_that_passes_through_float16_fails():
    def kernel(x):
        return torch.cat([x[:-40].exp(), x[-40:].exp().half().float()])

    assert outcome("Exp", [(4000,)], kernel) == "fails"


def test_a_step_in_float16_fails_though_the_result_has_all_its_bits():
    assert outcome("Div", [(500,), (500,)], lambda x, y: x * (1 / y).half(), "lossy") == "fails"
    other = Scalar(FLOAT64, 2.7)
    assert outcome("Muls", [(500,)], lambda x: x * torch.tensor(2.7).half().item(), other=other) == "fails"


def test_the_older_products_only_warn():
    assert outcome("Tanh", [(500,)], lambda x: x.tanh().half(), product="310P") == "precision"


def test_an_approximation_that_is_coarse_in_places_only_warns():
    assert outcome("Exp", [(4000,)], lambda x: x.exp() * torch.where(x > 3, 1 + 2.0**-12, 1)) == "precision"


def test_a_long_sum_may_drift():
    def drifting(x):
        return x.sum(1) * (1 + 2.0**-12)

    call = {"dims": [1], "keepDims": False, "dtype": FLOAT32}
    assert outcome("ReduceSum", [(20, 9000)], drifting, "lossy", **call) == "precision"
    assert outcome("ReduceSum", [(20, 90)], drifting, "lossy", **call) == "fails"
