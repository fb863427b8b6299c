"""The family of matrix products, as a user states an operator with it."""

import pytest
import torch

from opconform.executors import FLOAT16, FLOAT32, FLOAT64, FLOATS, Support, Tensor, define_matrix_product
from opconform.executors.contract.call import Scalar
from opconform.executors.contract.expectation import expect
from opconform.golden.targets import Target

pytestmark = pytest.mark.usefixtures("own_registry")

PLAIN = "aclnnOwn(const aclTensor* x, const aclTensor* weight, aclTensor* out, int8_t cubeMathType)"
BIASED = (
    "aclnnOwn(const aclTensor* self, const aclTensor* batch1, const aclTensor* batch2, const aclScalar* beta,"
    " const aclScalar* alpha, aclTensor* out, int8_t cubeMathType)"
)


def own(declaration, **fields):
    return define_matrix_product(declaration, dtypes=[Support(FLOATS)], **fields)


def test_the_factors_are_found_by_their_place():
    op = own(PLAIN, status=161002)

    def call(inner):
        return op.call({"x": Tensor(FLOAT16, (4, 2, 3)), "weight": Tensor(FLOAT16, (inner, 5)), "cubeMathType": 0})

    assert call(3).out.shape == (4, 2, 5)
    assert expect(op, call(3), Target()).outcome == "values"
    assert expect(op, call(4), Target()).statuses == {161002}


@pytest.mark.parametrize(
    ("rows", "bias", "outcome"),
    [(2, (5,), "values"), (2, (4, 2, 1), "values"), (2, (3, 5), "refused"), (1, (3, 5), "unsettled")],
)
def test_a_bias_must_broadcast_to_the_product(rows, bias, outcome):
    op, one = own(BIASED), Scalar(FLOAT64, 1.0)
    shapes = {"self": bias, "batch1": (4, rows, 3), "batch2": (4, 3, 5)}
    tensors = {name: Tensor(FLOAT32, shape) for name, shape in shapes.items()}
    call = op.call({**tensors, "beta": one, "alpha": one, "cubeMathType": 0})
    assert expect(op, call, Target()).outcome == outcome


def test_a_bias_times_zero_is_not_read():
    factor = torch.tensor([[3.0]])
    assert own(BIASED).golden(torch.tensor([torch.nan]), factor, factor, 0.0, 2.0, 0).item() == 18


def test_a_prototype_of_another_kind_is_refused():
    with pytest.raises(ValueError, match="aclnnOwn: a matrix product takes two factors"):
        own("aclnnOwn(const aclTensor* x, const aclTensor* y, aclTensor* out)")
