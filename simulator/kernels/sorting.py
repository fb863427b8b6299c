"""Sorts, and the indices of the largest or smallest elements. Where no order is promised, ties come latest first."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT64,
    UINT16,
    WIDE_UNSIGNED,
    Array,
    DType,
    cast,
    working,
)
from ..registry import Kernel, operator
from .numerics import step

_SORTABLE = BASE - {FLOAT64}


def _checked_axis(call: Call, self: Tensor, dim: int) -> tuple[tuple[int, ...], int]:
    """The shape, in which a scalar has one element, and the axis of it that `dim` names."""
    shape = self.shape or (1,)
    call.require(-len(shape) <= dim < len(shape), "dim is out of range")
    return shape, dim % len(shape)


def _with_unsigned(call: Call, dtypes: frozenset[DType]) -> frozenset[DType]:
    return dtypes | WIDE_UNSIGNED if call.product == "950" else dtypes


def _require_result_shape(call: Call, out: Tensor, shape: tuple[int, ...]) -> None:
    if out.size != 1 or np.prod(shape) != 1:
        call.require_shape(out, shape)


def _keys(call: Call, rows: Array, dtype: DType) -> Array:
    return step(call, "keys", lambda keys: keys)(cast(rows, working(dtype)))


def arrange(keys: Array, descending: bool, stable: bool) -> Array:
    """The places of each row's elements in order."""
    last = keys.shape[-1] - 1
    if descending == stable:
        order = last - np.argsort(keys[..., ::-1], kind="stable")
    else:
        order = np.argsort(keys, kind="stable")
    return order[..., ::-1] if descending else order


def _sorter(
    call: Call, self: Tensor, dim: int, count: int | None, descending: bool, stable: bool, *outputs: Tensor
) -> Kernel:
    """`outputs` are the values, if they are wanted, and the indices. The 910 has only float16 to give values in."""
    shape, axis = _checked_axis(call, self, dim)
    *values, indices = outputs
    is_narrowed = bool(values) and call.product == "910" and self.dtype is FLOAT32
    dtype = FLOAT16 if is_narrowed else self.dtype

    def kernel() -> None:
        rows = call.load(self, dtype).reshape(shape).swapaxes(axis, -1)
        order = step(call, "arrange", arrange)(_keys(call, rows, dtype), descending, stable)[..., :count]
        if not call.args.get("sorted", True):
            order = np.sort(order)
        for out in values:
            call.store(out, np.take_along_axis(rows, order, -1).swapaxes(axis, -1))
        call.store(indices, step(call, "indices", lambda places: places)(order).swapaxes(axis, -1))

    return kernel if self.size else None


@operator("aclnnArgMax(const aclTensor* self, int64_t dim, bool keepdim, aclTensor* out)", header="aclnn_argmax.h")
def arg_max(call: Call, self: Tensor, dim: int, keep: bool, out: Tensor) -> Kernel:
    call.require_dtype(self, BASE | {UINT16} if call.product == "950" else call.native(BASE))
    call.require_rank(self, out)
    shape, axis = _checked_axis(call, self, dim)
    if not self.size or not out.size:
        return None
    _require_result_shape(call, out, (*shape[:axis], *([1] if keep else []), *shape[axis + 1 :]))
    return lambda: call.store(out, _keys(call, call.load(self), self.dtype).reshape(shape).argmax(axis))


@operator("aclnnArgsort(const aclTensor* self, int64_t dim, bool descending, aclTensor* out)")
def argsort(call: Call, self: Tensor, dim: int, descending: bool, out: Tensor) -> Kernel:
    shape, axis = _checked_axis(call, self, dim)
    is_lone = self.rank > 0 and shape[axis] == 1
    call.require(call.product == "950" or not (is_lone and self.dtype is BFLOAT16), "bfloat16 needs a longer axis")
    call.require_dtype(self, _with_unsigned(call, call.native(_SORTABLE)))
    call.require_dtype(out, {INT64})
    call.require_public_format(self, out)
    call.require_rank(self, out)
    call.require_shape(out, self.shape)
    return _sorter(call, self, dim, None, descending, False, out)


@operator(
    "aclnnSort(const aclTensor* self, bool stable, int64_t dim, bool descending, aclTensor* valuesOut, "
    "aclTensor* indicesOut)"
)
def sort(call: Call, self: Tensor, stable: bool, dim: int, descending: bool, values: Tensor, indices: Tensor) -> Kernel:
    lacks_bool = call.product == "950" and call.release < (9, 0)
    supported = _with_unsigned(call, _SORTABLE if lacks_bool else _SORTABLE | {BOOL})
    call.require_dtype(self, supported)
    call.require_dtype(values, supported if call.product == "950" else supported | {FLOAT64})
    call.require_dtype(indices, {INT64})
    _checked_axis(call, self, dim)
    for out in (values, indices):
        call.require_shape(out, self.shape)
    return _sorter(call, self, dim, None, descending, stable, values, indices)


@operator(
    "aclnnTopk(const aclTensor* self, int64_t k, int64_t dim, bool largest, bool sorted, aclTensor* valuesOut, "
    "aclTensor* indicesOut)",
    library="nn",
)
def topk(
    call: Call, self: Tensor, k: int, dim: int, largest: bool, _sorted: bool, values: Tensor, indices: Tensor
) -> Kernel:
    shape, axis = _checked_axis(call, self, dim)
    call.require(0 <= k <= shape[axis], "k is out of range")
    call.require_dtype(self, _with_unsigned(call, call.native(BASE)))
    call.require_dtype(values, {self.dtype})
    call.require_dtype(indices, {INT64})
    call.require_rank(self)
    if not (self.size and values.size and indices.size):
        return None
    for out in (values, indices):
        _require_result_shape(call, out, (*shape[:axis], k, *shape[axis + 1 :]))
    return _sorter(call, self, dim, k, largest, False, values, indices)
