"""TransposeBatchMatMul: a product on the cube for each head, stored with the tokens first."""

from __future__ import annotations

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import FLOAT16, FLOAT32, INT8, INT64, SINGLES, UINT64, Array
from ...registry import Kernel, operator
from ..matmul import USE_FP32_ADD, USE_HF32, hf32_fraction_bits, multiply, to_hf32
from ..numerics import operand, step

_LONGEST = 65535
_PLAIN, _TOKENS_FIRST, _TRANSPOSED = [0, 1, 2], [1, 0, 2], [0, 2, 1]


def in_groups(products: Array, split: int) -> Array:
    heads, tokens, columns = products.shape
    return products.reshape(split, heads // split, tokens, columns).swapaxes(1, 2)


def _check_limits(call: Call, x1: Tensor, x2: Tensor, order1: list[int], order2: list[int], is_plain: bool) -> None:
    """A call `is_plain` without a scale or a split."""
    heads, inner, columns = (x2.shape[axis] for axis in order2)
    if call.product == "950" and call.release >= (9, 0):
        return
    call.require(max(heads, columns) <= _LONGEST, "the batch and N must be less than 65536")
    stride = heads * inner if order1 == _TOKENS_FIRST else inner
    has_own_kernel = call.release >= (9, 1) and order1 == _TOKENS_FIRST and is_plain
    call.require(stride <= _LONGEST or has_own_kernel, "a row of x1 must be shorter than 65536")
    call.require(order2 == _PLAIN or has_own_kernel, "x2 cannot be transposed in this call")
    if call.release < (9, 1):
        unit = 128 if call.release < (9, 0) else 16
        call.require(inner % unit == 0 and columns % unit == 0, f"K and N must be multiples of {unit}")


@operator(
    "aclnnTransposeBatchMatMul(const aclTensor* x1, const aclTensor* x2, const aclTensor* bias?,"
    " const aclTensor* scale?, const aclIntArray* permX1, const aclIntArray* permX2, const aclIntArray* permY,"
    " int8_t cubeMathType, const int32_t batchSplitFactor, aclTensor* out)",
    products=("950", "A3", "A2"),
    library="nn",
)
def transpose_batch_mat_mul(
    call: Call,
    x1: Tensor,
    x2: Tensor,
    bias: Tensor | None,
    scale: Tensor | None,
    order1: list[int],
    order2: list[int],
    order_of_result: list[int],
    mode: int,
    split: int,
    out: Tensor,
) -> Kernel:
    call.require(x1.rank == x2.rank == 3, "both factors must have rank 3")
    call.require(0 <= mode <= USE_FP32_ADD, "cubeMathType is unknown")
    call.require_public_format(x1, x2, out)
    call.require_dtype(x1, {FLOAT16} if scale else SINGLES)
    call.require_dtype(x2, {x1.dtype})
    call.require_dtype(out, SINGLES | {INT8})
    is_known = order1 in (_PLAIN, _TOKENS_FIRST) and order2 in (_PLAIN, _TRANSPOSED)
    call.require(is_known and order_of_result == _TOKENS_FIRST, "an order is not supported")
    heads, tokens, inner = (x1.shape[axis] for axis in order1)
    columns = x2.shape[order2[2]]
    call.require(inner == x2.shape[order2[1]], "the inner sizes must be equal")
    _check_limits(call, x1, x2, order1, order2, is_plain=not scale and split == 1)
    if scale:
        call.require_dtype(scale, {INT64, UINT64})
        call.require(split == 1 and scale.shape == (heads * columns,), "scale must have a value for each column")
    call.require(split > 0 and heads % split == 0, "batchSplitFactor must divide the batch")
    call.require(x1.size and x2.size, "an empty tensor is not supported")
    call.require(not bias, "bias is not supported")
    call.require(heads == x2.shape[0] and out.size == heads * tokens * columns, "the shapes must agree")

    def kernel() -> None:
        left, right = operand(call, x1).transpose(order1), operand(call, x2).transpose(order2)
        if x1.dtype is FLOAT32 and mode == USE_HF32:
            left, right = (to_hf32(factor, hf32_fraction_bits(call)) for factor in (left, right))
        result = step(call, "groups", in_groups)(step(call, "multiply", multiply)(call, left, right), split)
        if scale:  # the low half of each word is a float32
            factors = call.load(scale).astype(np.uint32).view(np.float32).reshape(heads, columns)
            result = np.rint(np.nan_to_num(result * factors)).clip(-128, 127)
        call.store(out, result)

    return kernel
