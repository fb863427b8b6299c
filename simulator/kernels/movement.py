"""Operators that put a tensor's elements in other places."""

from __future__ import annotations

from collections.abc import Collection
from functools import reduce

import numpy as np

from ..arguments import FORMAT_ND, Tensor, dense_strides
from ..call import Call
from ..dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX64,
    FLOAT8_E4M3FN,
    FLOAT8_E8M0,
    FLOAT16,
    FP8,
    HIFLOAT8,
    INT8,
    INT16,
    INTEGERS,
    NUMBERS,
    SINGLES,
    UINT8,
    UINT16,
    UINT32,
    WIDE_UNSIGNED,
    Array,
    DType,
    can_cast,
)
from ..errors import INNER_NULL
from ..fractals import fractals
from ..hardware import BLOCK
from ..registry import Kernel, operator
from .numerics import step

_ALL_BUT_INFERENCE = ("950", "A3", "A2", "910")
_SMALL_FLOATS = FP8 - {FLOAT8_E8M0}


@operator("aclnnStack(const aclTensorList* tensors?, int64_t dim, aclTensor* out?)")
def stack(call: Call, tensors: list[Tensor], dim: int, out: Tensor) -> Kernel:
    call.require(tensors and out, "an argument is null, or the list is empty", INNER_NULL)
    for tensor in (*tensors, out):
        call.require_dtype(tensor, call.native(NUMBERS | WIDE_UNSIGNED))
    dtype = reduce(call.promote, [member.dtype for member in tensors])
    call.require(can_cast(dtype, out.dtype), f"{dtype} cannot be cast to the dtype of out")
    first = tensors[0]
    call.require_rank(first)
    call.require(-first.rank - 1 <= dim <= first.rank, "dim must be in range")
    for member in tensors:
        call.require_shape(member, first.shape)
    if not first.size:
        return None
    axis = dim % (first.rank + 1)
    call.require_shape(out, (*first.shape[:axis], len(tensors), *first.shape[axis:]))

    def kernel() -> None:
        stacked = step(call, "stack", np.stack)([call.load(member, dtype) for member in tensors], axis)
        call.move(out, stacked if dtype is out.dtype else call.cast(stacked, out.dtype))

    return kernel


def require_one_dtype(call: Call, supported: Collection[DType], source: Tensor, *others: Tensor) -> None:
    call.require_dtype(source, supported)
    for other in others:
        call.require(other.dtype is source.dtype, f"{other.name} must have the dtype of {source.name}")


@operator(
    "aclnnSlice(const aclTensor* self, int64_t dim, int64_t start, int64_t end, int64_t step, aclTensor* out)",
    products=_ALL_BUT_INFERENCE,
)
def slice_(call: Call, self: Tensor, dim: int, start: int, end: int, stride: int, out: Tensor) -> Kernel:
    require_one_dtype(call, call.native(SINGLES | INTEGERS | {BOOL}) - {INT16}, self, out)
    call.require(1 <= self.rank <= 8, "the rank must be 1 to 8")
    call.require(-self.rank <= dim < self.rank, "dim must be in range")
    call.require(stride > 0, "step must be positive")
    axis, length = dim % self.rank, self.shape[dim]
    first, stop = (min(max(limit + length if limit < 0 else limit, 0), length) for limit in (start, end))
    count = (max(stop - first, 0) + stride - 1) // stride
    call.require_shape(out, (*self.shape[:axis], count, *self.shape[axis + 1 :]))
    box = (*[slice(None)] * axis, slice(first, stop, stride))
    return (lambda: call.move(out, call.load(self)[box])) if out.size else None


@operator("aclnnPermute(const aclTensor* self, const aclIntArray* dims, aclTensor* out)", products=_ALL_BUT_INFERENCE)
def permute(call: Call, self: Tensor, dims: list[int], out: Tensor) -> Kernel:
    require_one_dtype(call, call.native(NUMBERS | WIDE_UNSIGNED | _SMALL_FLOATS), self, out)
    call.require(len(dims) == self.rank == out.rank, "dims and out must have the rank of self")
    call.require_rank(self)
    call.require(all(-self.rank <= dim < self.rank for dim in dims), "dims must be in range")
    call.require(len({dim % self.rank for dim in dims}) == self.rank, "dims must not repeat")
    if not self.size:
        call.require(not out.size, "out must be empty as self is", INNER_NULL)
        return None
    call.require_shape(out, [self.shape[dim] for dim in dims])
    return lambda: call.move(out, call.load(self).transpose(dims))


@operator("aclnnRepeat(const aclTensor* self, const aclIntArray* repeats, aclTensor* out)")
def repeat(call: Call, self: Tensor, repeats: list[int], out: Tensor) -> Kernel:
    own = {"950": WIDE_UNSIGNED | _SMALL_FLOATS, "910": WIDE_UNSIGNED - {UINT16}}.get(call.product, WIDE_UNSIGNED)
    require_one_dtype(call, NUMBERS | own, self, out)
    call.require(self.rank <= len(repeats), "there must be a count for each dimension")
    call.require(all(times >= 0 for times in repeats), "a count must not be negative")
    call.require(len(repeats) <= 8, "there must be at most 8 counts")
    if not self.size or not out.size or 0 in repeats:
        return None
    shape = (1,) * (len(repeats) - self.rank) + self.shape
    call.require_shape(out, [length * times for length, times in zip(shape, repeats, strict=True)])
    return lambda: call.move(out, np.tile(call.load(self), repeats))


def rotated(values: Array, shift: int, axis: int) -> Array:
    head, tail = np.split(values, [-shift % values.shape[axis]], axis)
    return np.concatenate([tail, head], axis)


@operator("aclnnRoll(const aclTensor* x, const aclIntArray* shifts, const aclIntArray* dims, aclTensor* out)")
def roll(call: Call, x: Tensor, shifts: list[int], dims: list[int], out: Tensor) -> Kernel:
    supported = call.native(SINGLES | INTEGERS | {UINT32, BOOL})
    if call.release < (9, 1) or BFLOAT16 not in supported:
        supported -= {INT16}
    if call.release > (9, 1) and call.product == "950":
        supported |= {COMPLEX64}
    require_one_dtype(call, supported, x, out)
    call.require_shape(out, x.shape)
    call.require(len(shifts) == (len(dims) or 1), "there must be a shift for each of dims, or one for none")
    call.require_rank(x)
    if not x.size:
        return None
    call.require(all(-x.rank <= dim < x.rank for dim in dims), "dims must be in range")

    def kernel() -> None:
        values = call.load(x) if dims else call.load(x).reshape(-1)
        for shift, axis in zip(shifts, dims or [0], strict=True):
            values = step(call, "rotate", rotated)(values, shift, axis)
        call.move(out, values.reshape(x.shape))

    return kernel


@operator("aclnnTransMatmulWeight(aclTensor* mmWeightRef)", products=("950", "A3", "A2", "310P"))
def trans_matmul_weight(call: Call, weight: Tensor) -> Kernel:
    supported = call.native({FLOAT16, BFLOAT16, INT8})
    if call.release >= (9, 1) and call.product != "310P":
        supported |= {UINT8, HIFLOAT8, FLOAT8_E4M3FN}
    call.require_dtype(weight, supported)
    call.require(weight.format == FORMAT_ND, "the format must be ND")
    call.require_rank(weight)
    if not weight.size:
        return None
    highest_rank = 6
    if weight.dtype is not INT8 and call.product not in ("A2", "A3"):
        highest_rank = 2
    elif weight.dtype is not INT8 and call.release < (9, 0):
        highest_rank = 3
    call.require(2 <= weight.rank <= highest_rank, f"the rank must be 2 to {highest_rank}")

    def kernel() -> None:
        strips = step(call, "fractals", fractals)(call.load(weight), BLOCK // weight.dtype.size)
        call.move(weight.view(strips.shape, dense_strides(strips.shape)), strips)

    return kernel
