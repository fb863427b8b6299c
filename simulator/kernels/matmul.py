"""Matrix products on the cube unit, which adds float32 partial products along the inner dimension."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, SINGLES, Array, DType
from ..errors import INNER_NULL
from ..registry import Kernel, operator
from .numerics import operand, step

KEEP_DTYPE, ALLOW_LOWER, USE_FP16, USE_HF32, USE_FP32_ADD = range(5)
INNER_TILE = 256
_WITH_FLOAT32 = ("A2", "A3", "950")


def to_hf32(values: Array, fraction_bits: int = 10) -> Array:
    """Round the fraction, with ties away from zero, and keep the exponent of float32."""
    raw, dropped = np.array(values).view(np.uint32), np.uint32(23 - fraction_bits)
    rounded = (raw + np.uint32(1 << (dropped - 1))) >> dropped << dropped
    return np.where(np.isfinite(values), rounded.view(np.float32), values)


def hf32_fraction_bits(call: Call) -> int:
    """As in the goldens of ops-nn's convolutions. A3 has the cube of A2."""
    return 10 if call.product == "950" else 11


def partial_products(left: Array, right: Array) -> list[tuple[Array, Array]]:
    tile = max(INNER_TILE, left.shape[-1] // 64)
    return [(left[..., at : at + tile], right[..., at : at + tile, :]) for at in range(0, left.shape[-1], tile)]


def multiply(_call: Call, left: Array, right: Array) -> Array:
    (first, second), *rest = partial_products(left, right)
    total = first @ second
    for first, second in rest:
        total += first @ second
    return total


def _require_cube_dtypes(call: Call, left: Tensor, right: Tensor, mode: int, *others: Tensor) -> None:
    for tensor in (left, right, *others):
        call.require_dtype(tensor, call.native(SINGLES))
    call.require_public_format(left, right, *others)
    call.require(KEEP_DTYPE <= mode <= USE_FP32_ADD, "cubeMathType is unknown")
    is_half = left.dtype is right.dtype is FLOAT16
    call.require(call.product in _WITH_FLOAT32 or is_half or mode in (ALLOW_LOWER, USE_FP16), "the cube has no float32")


def _product(call: Call, left: Tensor, right: Tensor, mode: int, out: Tensor) -> Callable[[], tuple[Array, DType]]:
    """Gives the float32 sums, and the dtype in which the cube stores them."""
    dtype = call.promote(left.dtype, right.dtype)
    if left.rank == right.rank == 1:  # a dot product runs on the vector unit
        mode = KEEP_DTYPE
    elif dtype is not BFLOAT16 and (mode == USE_FP16 or call.product not in _WITH_FLOAT32):
        dtype = FLOAT16
    keeps_float32 = out.dtype is FLOAT32 and mode != USE_FP16 and call.product != "950"

    def compute() -> tuple[Array, DType]:
        rows, columns = np.atleast_2d(operand(call, left, dtype)), operand(call, right, dtype)
        if dtype is FLOAT32 and mode in (ALLOW_LOWER, USE_HF32):
            rows, columns = (to_hf32(factor, hf32_fraction_bits(call)) for factor in (rows, columns))
        total = step(call, "multiply", multiply)(call, rows, columns if right.rank > 1 else columns[:, None])
        return total, FLOAT32 if keeps_float32 else dtype

    return compute


def _multiplying(call: Call, left: Tensor, right: Tensor, mode: int, out: Tensor) -> Kernel:
    if not left.size or not right.size:
        return (lambda: call.store(out, np.float32(0))) if out.size else None
    product = _product(call, left, right, mode, out)

    def kernel() -> None:
        total, stored_in = product()
        call.store(out, total if stored_in in (FLOAT32, out.dtype) else call.cast(total, stored_in))

    return kernel


@operator(
    "aclnnMatmul(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)", library="nn"
)
def matmul(call: Call, self: Tensor, mat2: Tensor, out: Tensor, mode: int) -> Kernel:
    _require_cube_dtypes(call, self, mat2, mode, out)
    call.require(all(1 <= tensor.rank <= 6 for tensor in (self, mat2)), "a rank must be 1 to 6")
    call.require(self.shape[-1] == mat2.shape[max(mat2.rank - 2, 0)], "the inner sizes must be equal")
    try:
        batch = np.broadcast_shapes(self.shape[:-2], mat2.shape[:-2])
    except ValueError:
        call.require(False, "the batch dimensions must broadcast")
    if self.size and mat2.size:
        rows, columns = math.prod(self.shape[-2:-1]), mat2.shape[-1] if mat2.rank > 1 else 1
        call.require(out.size == math.prod(batch) * rows * columns, "the result cannot be reshaped to out", INNER_NULL)
    return _multiplying(call, self, mat2, mode, out)


def _require_matrices(call: Call, left: Tensor, right: Tensor) -> None:
    call.require(left.rank == right.rank == 2, "both factors must have rank 2")
    call.require(left.shape[1] == right.shape[0], "the inner sizes must be equal")


@operator("aclnnMm(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)", library="nn")
def mm(call: Call, self: Tensor, mat2: Tensor, out: Tensor, mode: int) -> Kernel:
    _require_cube_dtypes(call, self, mat2, mode, out)
    _require_matrices(call, self, mat2)
    call.require_shape(out, (self.shape[0], mat2.shape[1]))
    return _multiplying(call, self, mat2, mode, out)


@operator(
    "aclnnBatchMatMul(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)",
    library="nn",
    header="aclnn_batch_matmul.h",
)
def batch_mat_mul(call: Call, self: Tensor, mat2: Tensor, out: Tensor, mode: int) -> Kernel:
    _require_cube_dtypes(call, self, mat2, mode, out)
    call.require(self.rank == mat2.rank == out.rank == 3, "every tensor must have rank 3")
    call.require(self.shape[2] == mat2.shape[1], "the inner sizes must be equal")
    batches = {self.shape[0], mat2.shape[0]}
    call.require(len(batches - {1}) <= 1, "the batch dimensions must broadcast")
    call.require_shape(out, (max(batches), self.shape[1], mat2.shape[2]))
    return _multiplying(call, self, mat2, mode, out) if self.shape[0] else None


@operator("aclnnMv(const aclTensor* self, const aclTensor* vec, aclTensor* out, int8_t cubeMathType)", library="nn")
def mv(call: Call, self: Tensor, vec: Tensor, out: Tensor, mode: int) -> Kernel:
    call.require(out.dtype is vec.dtype and (self.dtype is vec.dtype or not self.size), "the dtypes must be equal")
    call.require(call.release >= (9, 0) or self.dtype is not BFLOAT16, "bfloat16 is not supported")
    _require_cube_dtypes(call, self, vec, mode, out)
    call.require(self.rank == 2, "self must have rank 2")
    call.require_shape(vec, self.shape[1:])
    call.require_shape(out, self.shape[:1])
    return _multiplying(call, self, vec, mode, out)


@operator(
    "aclnnAddmm(const aclTensor* self, const aclTensor* mat1, const aclTensor* mat2, const aclScalar* beta,"
    " const aclScalar* alpha, aclTensor* out, int8_t cubeMathType)",
    library="nn",
)
def addmm(
    call: Call, self: Tensor, mat1: Tensor, mat2: Tensor, beta: Scalar, alpha: Scalar, out: Tensor, mode: int
) -> Kernel:
    _require_cube_dtypes(call, mat1, mat2, mode, self, out)
    _require_matrices(call, mat1, mat2)
    shape = (mat1.shape[0], mat2.shape[1])
    call.require(self.rank <= 2 and self.storage_shape, "self must have rank 1 or 2")
    pairs = zip(self.shape[::-1], shape[::-1], strict=False)
    call.require(all(own == due or 1 in (own, due) for own, due in pairs), "self must broadcast with the product")
    call.require(out.shape == shape if all(shape) else not out.size, f"the shape of out must be {list(shape)}")
    if mode == USE_FP32_ADD:
        is_offered = call.product == "950" or (call.product in _WITH_FLOAT32 and self.shape == shape)
        call.require(is_offered, "cubeMathType 4 is not supported for this call")
    if not self.size or not out.size:
        return None
    call.require(call.broadcast(self, out) == shape, "the sum cannot be copied to out", INNER_NULL)
    product = _product(call, mat1, mat2, mode, out)
    bias_factor, product_factor = beta.to(FLOAT32), alpha.to(FLOAT32)
    is_fused = self.rank == 1 and bias_factor == product_factor == 1

    def stored(values: Array, dtype: DType) -> Array:
        return call.cast(values, dtype).astype(np.float32)

    def kernel() -> None:
        bias = stored(operand(call, self) * bias_factor, self.dtype)
        if not mat1.size or _is_zero(product_factor):
            call.store(out, bias)
            return
        total, stored_in = product()
        if not is_fused:
            total = stored(total, stored_in) * product_factor
        call.store(out, total if _is_zero(bias_factor) else total + bias)

    return kernel


def _is_zero(coefficient: Array) -> bool:
    return bool(abs(coefficient) <= np.finfo(np.float32).eps)
