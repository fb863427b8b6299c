"""Operators that follow indices, and those that make them."""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, FLOATS, INT32, INT64, NUMBERS, WIDE_UNSIGNED, Array
from ..errors import VECTOR_CORE_EXCEPTION, Failure
from ..registry import Kernel, operator
from .numerics import operand
from .reduction import checked_axes


def _checked_axis(call: Call, tensor: Tensor, dim: int) -> tuple[tuple[int, ...], int]:
    """The tensor's shape, in which a scalar has one element, and the axis of it that `dim` names."""
    call.require_rank(tensor)
    shape = tensor.shape or (1,)
    (axis,) = checked_axes(call, [dim], len(shape))
    return shape, axis


def _load_indices(call: Call, index: Tensor, length: int) -> Array:
    """Phase 1 cannot see an index, so one that is out of range stops the core that follows it."""
    values = call.load(index).reshape(-1)
    outside = values[(values < 0) | (values >= length)]
    if outside.size:
        raise Failure(VECTOR_CORE_EXCEPTION, f"vector core exception: index {outside[0]} is not in [0, {length})")
    return values


def _gather(call: Call, source: Tensor, dim: int, index: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(index, {INT32, INT64})
    call.require_dtype(out, {source.dtype})
    call.require_rank(index, out)
    shape, axis = _checked_axis(call, source, dim)
    count = math.prod(shape[:axis]) * index.size * math.prod(shape[axis + 1 :])
    call.require(out.size == count, f"out must have {count} elements")

    def kernel() -> None:
        call.store(out, call.load(source).reshape(shape).take(_load_indices(call, index, shape[axis]), axis))

    return kernel if out.size else None


@operator("aclnnEmbedding(const aclTensor* weight, const aclTensor* indices, const aclTensor* out)", library="nn")
def embedding(call: Call, weight: Tensor, indices: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(weight, call.native(NUMBERS))
    return _gather(call, weight, 0, indices, out)


@operator("aclnnIndexSelect(const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out)", library="nn")
def index_select(call: Call, self: Tensor, dim: int, index: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS | WIDE_UNSIGNED))
    call.require(index.rank <= 1, "the rank of index must be at most 1")
    return _gather(call, self, dim, index, out)


@operator(
    "aclnnInplaceIndexCopy(aclTensor* selfRef, int64_t dim, const aclTensor* index, const aclTensor* source)",
    library="nn",
)
def inplace_index_copy(call: Call, self: Tensor, dim: int, index: Tensor, source: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS))
    call.require_dtype(source, {self.dtype})
    call.require_dtype(index, {INT32, INT64})
    call.require(index.rank <= 1, "the rank of index must be at most 1")
    shape, axis = _checked_axis(call, self, dim)
    slices = (*shape[:axis], index.size, *shape[axis + 1 :])
    call.require((source.shape or (1,)) == slices, f"the shape of source must be {list(slices)}")

    def kernel() -> None:
        result = call.load(self).reshape(shape).copy()
        chosen = _load_indices(call, index, shape[axis])
        result.swapaxes(0, axis)[chosen] = call.load(source).reshape(slices).swapaxes(0, axis)
        call.store(self, result)

    return kernel if source.size else None


@operator("aclnnArgMax(const aclTensor* self, int64_t dim, bool keepdim, aclTensor* out)", header="aclnn_argmax.h")
def arg_max(call: Call, self: Tensor, dim: int, keep: bool, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(BASE))
    call.require_dtype(out, {INT32, INT64})
    shape, axis = _checked_axis(call, self, dim)
    if not self.size:
        return None
    call.require(out.size == self.size // shape[axis], "out must have an element for each row of self")
    return lambda: call.store(out, operand(call, self).reshape(shape).argmax(axis, keepdims=keep))


@operator("aclnnArange(const aclScalar* start, const aclScalar* end, const aclScalar* step, aclTensor* out)")
def arange(call: Call, start: Scalar, end: Scalar, step: Scalar, out: Tensor) -> Kernel:
    call.require_dtype(out, call.native(FLOATS | {INT32, INT64}))
    scalars = (start, end, step)
    call.require(all(each.dtype in call.native(BASE | {BOOL}) for each in scalars), "a scalar's dtype is not supported")
    first, stop, stride = (each.value.item() for each in scalars)
    call.require(stride and (stop - first) * stride >= 0, "step must lead from start to end")
    count = -((first - stop) // stride)
    call.require(out.size >= count or math.isclose(out.size, (stop - first) / stride), "out is too small for the range")
    return (lambda: call.store(out, first + np.arange(out.size) * stride)) if out.size else None
