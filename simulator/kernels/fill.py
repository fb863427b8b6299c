"""Filling with a scalar, zeros, ones or the value of a tensor, and where a mask says so."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    COMPLEX,
    FLOAT8_E8M0,
    FLOAT32,
    FP4,
    FP8,
    HALVES,
    INT8,
    INT32,
    INT64,
    NUMBERS,
    UINT16,
    WIDE_UNSIGNED,
    Array,
    bits,
    cast,
    decode,
)
from ..errors import INNER_NULL
from ..registry import Kernel, operator
from ..tiling import Box
from .numerics import select


def _filling(call: Call, self: Tensor, value: Callable[[], Array]) -> Kernel:
    def kernel() -> None:
        filler = bits(value())
        call.tiled(self, lambda _box, part: np.copyto(bits(part), filler))

    return kernel if self.size else None


@operator("aclnnInplaceFillScalar(aclTensor* selfRef, const aclScalar* value)")
def inplace_fill_scalar(call: Call, self: Tensor, value: Scalar) -> Kernel:
    supported = call.native(NUMBERS)
    if call.product in ("A2", "A3", "950") and call.release >= (9, 1):
        supported |= WIDE_UNSIGNED
    call.require_dtype(self, supported)
    call.promote(self.dtype, value.dtype)
    call.require_rank(self)
    return _filling(call, self, lambda: value.to(self.dtype))


@operator("aclnnInplaceFillTensor(aclTensor* selfRef, const aclTensor* value)")
def inplace_fill_tensor(call: Call, self: Tensor, value: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS))
    call.require_rank(self)
    call.require(value.shape in ((), (1,)), "value must have one element, and rank 0 or 1")
    castable = value.dtype is not BFLOAT16 or call.native({BFLOAT16})
    call.require(castable or not self.size, "this chip cannot cast from bfloat16", INNER_NULL)
    return _filling(call, self, lambda: cast(decode(call.load(value), value.dtype), self.dtype).reshape(()))


@operator("aclnnInplaceZero(aclTensor* selfRef)")
def inplace_zero(call: Call, self: Tensor) -> Kernel:
    minifloats = FP8 - {FLOAT8_E8M0} | FP4 if call.product == "950" else set()
    call.require_dtype(self, BASE | COMPLEX | {BOOL, UINT16} | minifloats)
    return _filling(call, self, lambda: np.zeros((), self.dtype.numpy))


@operator("aclnnInplaceOne(const aclTensor* selfRef)", header="aclnn_ones.h")
def inplace_one(call: Call, self: Tensor) -> Kernel:
    call.require_dtype(self, call.native(BASE | {BOOL}))
    call.require_rank(self)
    return _filling(call, self, lambda: cast(1, self.dtype))


@operator("aclnnInplaceMaskedFillScalar(aclTensor* selfRef, const aclTensor* mask, const aclScalar* value)")
def inplace_masked_fill_scalar(call: Call, self: Tensor, mask: Tensor, value: Scalar) -> Kernel:
    call.require_dtype(self, call.native(HALVES | {FLOAT32, INT8, INT32, INT64, BOOL}))
    call.require_dtype(mask, {BOOL})
    call.require_rank(self, mask)
    call.require_shape(self, call.broadcast(self, mask))

    def kernel() -> None:
        kept, filler = bits(call.load(self)), bits(value.to(self.dtype))
        chosen = np.broadcast_to(call.load(mask), self.shape)

        def fill(box: Box, part: Array) -> None:
            bits(part)[...] = select(chosen[box], filler, kept[box])

        call.tiled(self, fill)

    return kernel if self.size else None
