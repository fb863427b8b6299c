"""The matrix product on the cube unit, which adds float32 partial products along the inner dimension."""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, SINGLES, Array
from ..errors import INNER_NULL
from ..registry import Kernel, operator
from .numerics import operand, step

KEEP_DTYPE, ALLOW_LOWER, USE_FP16, USE_HF32, USE_FP32_ADD = range(5)
INNER_TILE = 256


def to_hf32(values: Array) -> Array:
    """Round to ten bits of fraction, keeping the exponent of float32."""
    raw = np.array(values).view(np.uint32)
    return np.where(np.isfinite(values), ((raw + np.uint32(0x1000)) & np.uint32(0xFFFFE000)).view(np.float32), values)


def partial_products(left: Array, right: Array) -> list[tuple[Array, Array]]:
    tile = max(INNER_TILE, left.shape[-1] // 64)
    return [(left[..., at : at + tile], right[..., at : at + tile, :]) for at in range(0, left.shape[-1], tile)]


def multiply(_call: Call, left: Array, right: Array) -> Array:
    (first, second), *rest = partial_products(left, right)
    total = first @ second
    for first, second in rest:
        total += first @ second
    return total


@operator(
    "aclnnMatmul(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)", library="nn"
)
def matmul(call: Call, self: Tensor, mat2: Tensor, out: Tensor, mode: int) -> Kernel:
    for tensor in (self, mat2, out):
        call.require_dtype(tensor, call.native(SINGLES))
    call.require_public_format(self, mat2, out)
    dtype, has_float32 = call.promote(self.dtype, mat2.dtype), call.product in ("A2", "A3", "950")
    call.require(KEEP_DTYPE <= mode <= USE_FP32_ADD, "cubeMathType is unknown")
    call.require(has_float32 or dtype is FLOAT16 or mode in (ALLOW_LOWER, USE_FP16), "the cube has no float32")
    call.require(all(1 <= tensor.rank <= 6 for tensor in (self, mat2)), "a rank must be 1 to 6")
    call.require(self.shape[-1] == mat2.shape[max(mat2.rank - 2, 0)], "the inner sizes must be equal")
    try:
        batch = np.broadcast_shapes(self.shape[:-2], mat2.shape[:-2])
    except ValueError:
        call.require(False, "the batch dimensions must broadcast")
    if not self.size or not mat2.size:
        return (lambda: call.store(out, np.float32(0))) if out.size else None
    rows, columns = math.prod(self.shape[-2:-1]), mat2.shape[-1] if mat2.rank > 1 else 1
    call.require(out.size == math.prod(batch) * rows * columns, "the result cannot be reshaped to out", INNER_NULL)
    if self.rank == mat2.rank == 1:  # a dot product runs on the vector unit
        mode = KEEP_DTYPE
    elif dtype is not BFLOAT16 and (mode == USE_FP16 or not has_float32):
        dtype = FLOAT16

    def kernel() -> None:
        left, right = np.atleast_2d(operand(call, self, dtype)), operand(call, mat2, dtype)
        if dtype is FLOAT32 and mode in (ALLOW_LOWER, USE_HF32):
            left, right = to_hf32(left), to_hf32(right)
        total = step(call, "multiply", multiply)(call, left, right if mat2.rank > 1 else right[:, None])
        keeps_float32 = out.dtype is FLOAT32 and mode != USE_FP16 and call.product != "950"
        call.store(out, total if keeps_float32 or out.dtype is dtype else call.cast(total, dtype))

    return kernel


@operator("aclnnMm(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)", library="nn")
def mm(call: Call, self: Tensor, mat2: Tensor, out: Tensor, mode: int) -> Kernel:
    call.require(self.rank == mat2.rank == 2, "both operands must have rank 2")
    call.require_shape(out, (self.shape[0], mat2.shape[1]))
    return matmul(call, self, mat2, out, mode)


@operator(
    "aclnnBatchMatMul(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)",
    library="nn",
    header="aclnn_batch_matmul.h",
)
def batch_mat_mul(call: Call, self: Tensor, mat2: Tensor, out: Tensor, mode: int) -> Kernel:
    call.require(self.rank == mat2.rank == out.rank == 3, "every tensor must have rank 3")
    call.require_shape(out, (out.shape[0], self.shape[1], mat2.shape[2]))
    return matmul(call, self, mat2, out, mode)
