"""Joining tensors, choosing between them, and finding non-zero elements."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FP4,
    FP8,
    INT64,
    NUMBERS,
    UINT8,
    WIDE_UNSIGNED,
    Array,
    bits,
    promote,
)
from ..errors import INNER_NULL, INVALID_ARGUMENT
from ..registry import Kernel, operator
from ..tiling import Box
from .binary import require_cast
from .numerics import operand, step


@operator("aclnnCat(const aclTensorList* tensors, int64_t dim, aclTensor* out)")
def cat(call: Call, tensors: list[Tensor], dim: int, out: Tensor) -> Kernel:
    members = [member for member in tensors if member.shape != (0,)]
    if not members:
        return None
    supported = call.native(BASE | {BOOL, COMPLEX64})
    if call.product == "950":
        supported |= WIDE_UNSIGNED | (FP8 if call.release >= (9, 0) else set())
        supported |= FP4 if call.release >= (9, 1) else set()
    for tensor in (*members, out):
        call.require_dtype(tensor, supported)
    dtype = reduce(call.promote, [member.dtype for member in members])
    call.require(dtype is not COMPLEX128, "the members must not promote to complex128")
    require_cast(call, dtype, out)
    call.require(all(tensor.format == out.format for tensor in members), "all tensors must have the same format")
    call.require_public_format(*members, out)
    first = members[0]
    call.require_rank(first)
    call.require(-first.rank <= dim < first.rank, "dim must be in range")
    axis = dim % first.rank
    rests = {(member.rank, *member.shape[:axis], *member.shape[axis + 1 :]) for member in members}
    call.require(len(rests) == 1, "the members must agree in every other dimension")
    members = [member for member in members if member.size]
    if not members:
        return None
    shape = (*first.shape[:axis], sum(member.shape[axis] for member in members), *first.shape[axis + 1 :])
    call.require(
        out.shape == shape, f"the shape of out must be {list(shape)}", INVALID_ARGUMENT if members[1:] else INNER_NULL
    )
    even = all(math.prod(member.shape[axis:]) % 2 == 0 for member in members)
    call.require(even or dtype not in FP4, "tiling failed: 4-bit floats must fill whole bytes", INNER_NULL)

    def kernel() -> None:
        loaded = [call.load(member, dtype) for member in members]
        loaded = loaded if dtype is out.dtype else [call.cast(values, out.dtype) for values in loaded]

        def fill(box: Box, part: Array) -> None:
            start, wanted = 0, box[axis]
            for values in loaded:
                low, high = max(wanted.start, start), min(wanted.stop, start + values.shape[axis])
                if low < high:
                    source = (*box[:axis], slice(low - start, high - start), *box[axis + 1 :])
                    target = (*[slice(None)] * axis, slice(low - wanted.start, high - wanted.start))
                    bits(part)[target] = bits(values)[source]
                start += values.shape[axis]

        call.tiled(out, fill)

    return kernel


@operator("aclnnSWhere(const aclTensor* condition, const aclTensor* self, const aclTensor* other, aclTensor* out)")
def where(call: Call, condition: Tensor, self: Tensor, other: Tensor, out: Tensor) -> Kernel:
    for tensor in (self, other, out):
        call.require_dtype(tensor, call.native(NUMBERS | WIDE_UNSIGNED))
    call.require_dtype(condition, {BOOL, UINT8})
    call.require_rank(condition, self, other)
    call.require_shape(out, call.broadcast(condition, self, other))
    if not out.size:
        return None
    dtype = promote(self.dtype, other.dtype)
    call.require(dtype, f"there is no cast that joins {self.dtype} and {other.dtype}", INNER_NULL)

    def kernel() -> None:
        chosen = np.broadcast_to(step(call, "truth", lambda mask: mask != 0)(bits(call.load(condition))), out.shape)
        sides = [call.load(side, dtype) for side in (self, other)]
        sides = sides if dtype is out.dtype else [call.cast(side, out.dtype) for side in sides]
        yes, no = (np.broadcast_to(bits(side), out.shape) for side in sides)
        call.tiled(out, lambda box, part: np.copyto(bits(part), np.where(chosen[box], yes[box], no[box])))

    return kernel


@operator("aclnnNonzero(const aclTensor* self, aclTensor* out)", library="nn", resizes_output=True)
def nonzero(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(BASE | {BOOL}) | (WIDE_UNSIGNED if call.product == "950" else set()))
    call.require_dtype(out, {INT64})
    call.require_rank(self, out)
    call.require(call.product == "950" or max(self.shape, default=0) < 2**31, "a dimension must fit int32")

    def kernel() -> None:
        found = np.argwhere(step(call, "truth", lambda values: values != 0)(operand(call, self)))
        call.store(out.resize(found.shape), found)

    return kernel if self.size and out.size else None
