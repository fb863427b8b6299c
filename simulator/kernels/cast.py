"""Copies, and conversion between dtypes."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import (
    FLOAT8_E8M0,
    FP4,
    FP8,
    INT32,
    INTEGERS,
    NUMBERS,
    SINGLES,
    WIDE_UNSIGNED,
    Array,
    DType,
    bits,
    decode,
)
from ..errors import INNER_NULL
from ..hardware import PRODUCTS
from ..registry import Kernel, operator
from .numerics import step


def _convert(call: Call, values: Array, dtype: DType) -> Array:
    """A float stops at the limits of a wide integer, and NaN becomes 0. Narrow integers take int32's low bits."""
    if values.dtype.kind in "biu" or dtype not in INTEGERS | WIDE_UNSIGNED:
        return call.cast(values, dtype)
    if dtype.size < 4:
        return _convert(call, values, INT32).astype(dtype.numpy)
    real = values.real if values.dtype.kind == "c" else values
    if real.dtype != np.float64:
        real = real.astype(np.float32)
    limits = np.iinfo(dtype.numpy)
    low, high = real <= float(limits.min), real >= float(limits.max)
    result = np.where(low | high | np.isnan(real), 0, real).astype(dtype.numpy)
    result[low], result[high] = limits.min, limits.max
    return result


@operator("aclnnCast(const aclTensor* self, const aclDataType dtype, aclTensor* out)", products=PRODUCTS)
def cast(call: Call, self: Tensor, dtype: DType, out: Tensor) -> Kernel:
    minifloats = (FP8 | FP4) - {FLOAT8_E8M0}
    supported = call.native(NUMBERS | WIDE_UNSIGNED) | (minifloats if call.product == "950" else set())
    call.require_dtype(self, supported)
    call.require(dtype in supported, f"the dtype {dtype} is not supported on {call.chip.name}")
    call.require_rank(self)
    call.require_shape(out, self.shape)
    if not self.size:
        return None
    pair = {self.dtype, dtype}
    routed = not pair & minifloats or pair <= minifloats | SINGLES
    call.require(routed, f"there is no cast from {self.dtype} to {dtype}", INNER_NULL)
    call.require_format_kept(self, out)
    call.require(out.dtype is dtype, "the copy to out needs equal dtypes", INNER_NULL)

    def kernel() -> None:
        source, convert = decode(call.load(self), self.dtype), step(call, "convert", _convert)
        call.tiled(out, lambda box, part: np.copyto(bits(part), bits(convert(call, source[box], dtype))))

    return kernel


@operator("aclnnInplaceCopy(aclTensor* selfRef, const aclTensor* src)", products=PRODUCTS)
def inplace_copy(call: Call, self: Tensor, src: Tensor) -> Kernel:
    for tensor in (self, src):
        call.require_dtype(tensor, NUMBERS | WIDE_UNSIGNED | FP8)
    call.require_rank(self, src)
    call.require_shape(self, call.broadcast(self, src))
    if not self.size:
        return None

    def kernel() -> None:
        source = call.load(src)
        if src.dtype is not self.dtype:
            source = step(call, "convert", _convert)(call, decode(source, src.dtype), self.dtype)
        call.move(self, np.broadcast_to(source, self.shape))

    return kernel
