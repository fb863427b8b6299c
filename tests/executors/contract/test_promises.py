"""A promise takes calls out of a disputed rule, on its products and from its release on."""

import pytest

from opconform.executors import FLOAT16, FLOAT32, FLOAT64, Tensor
from opconform.executors.contract.call import Scalar
from opconform.executors.contract.expectation import expect
from opconform.executors.contract.registry import find_operator
from opconform.golden.targets import Target


@pytest.mark.parametrize(
    ("bias", "out", "mode", "product", "release", "outcome"),
    [
        (Tensor(FLOAT16, (2, 5)), FLOAT16, 4, "A2", (9, 1), "values"),
        (Tensor(FLOAT16, (2, 5)), FLOAT16, 4, "950", (9, 1), "values"),
        (Tensor(FLOAT16, (2, 5)), FLOAT16, 4, "A2", (9, 0), "disputed"),
        (Tensor(FLOAT16, (2, 5)), FLOAT16, 4, "910", (9, 1), "unsettled"),
        (Tensor(FLOAT16, (5,)), FLOAT16, 4, "A2", (9, 1), "disputed"),
        (Tensor(FLOAT32, (5,)), FLOAT32, 0, "A2", (9, 1), "values"),
        (Tensor(FLOAT32, (5,)), FLOAT32, 0, "A2", (9, 0), "disputed"),
        (Tensor(FLOAT32, (5,)), FLOAT32, 0, "950", (9, 1), "disputed"),
        (Tensor(FLOAT32, (5,)), FLOAT16, 0, "A2", (9, 1), "disputed"),
    ],
)
def test_addmm_must_add_halves_in_float32_only_where_that_is_promised(bias, out, mode, product, release, outcome):
    op, one = find_operator("aclnnAddmm"), Scalar(FLOAT64, 1.0)
    tensors = {"self": bias, "mat1": Tensor(FLOAT16, (2, 3)), "mat2": Tensor(FLOAT16, (3, 5)), "out": {"dtype": out}}
    call = op.call({**tensors, "beta": one, "alpha": one, "cubeMathType": mode})
    assert expect(op, call, Target(product, release)).outcome == outcome
