"""Operators that follow indices, and those that make them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BOOL,
    COMPLEX64,
    FP8,
    HIFLOAT8,
    INT32,
    INT64,
    INTEGERS,
    NUMBERS,
    SINGLES,
    UINT16,
    WIDE_UNSIGNED,
    Array,
    DType,
)
from ..errors import VECTOR_CORE_EXCEPTION, Failure
from ..registry import MAIN_PRODUCTS, Kernel, operator
from .numerics import step
from .reduction import checked_axes

INDEX = frozenset({INT32, INT64})


def checked_axis(call: Call, tensor: Tensor, dim: int) -> tuple[tuple[int, ...], int]:
    """The tensor's shape, in which a scalar has one element, and the axis of it that `dim` names."""
    call.require_rank(tensor)
    shape = tensor.shape or (1,)
    checked_axes(call, [dim], len(shape))
    return shape, dim % len(shape)


def load_indices(call: Call, index: Tensor, length: int, from_end: bool = False) -> Array:
    """Phase 1 cannot see an index, so one that is out of range stops the core that follows it."""
    values = step(call, "indices", np.asarray)(call.load(index).astype(np.int64))
    if from_end:
        values = step(call, "wrap", _wrapped)(values, length)
    outside = values[(values < 0) | (values >= length)]
    if outside.size:
        raise Failure(VECTOR_CORE_EXCEPTION, f"vector core exception: index {outside[0]} is not in [0, {length})")
    return values


def _wrapped(values: Array, length: int) -> Array:
    return np.where(values < 0, values + length, values)


def element_places(chosen: Array, axis: int) -> tuple[Array, ...]:
    """Each index stands for its own position, but along the axis."""
    places: list[Array] = list(np.indices(chosen.shape, sparse=True))
    places[axis] = chosen
    return tuple(places)


def listed_places(call: Call, shape: tuple[int, ...], indices: list[Tensor]) -> tuple[Any, ...]:
    """An empty member leaves its dimension whole."""
    places: list[Any] = []
    for index in indices:
        if not index.size:
            places.append(slice(None))
        elif index.dtype is BOOL:
            places += call.load(index).nonzero()
        else:
            places.append(load_indices(call, index, shape[len(places)], from_end=True))
    return tuple(places)


def require_index_dtypes(call: Call, indices: list[Tensor]) -> None:
    for index in indices:
        if index.size:
            call.require_dtype(index, INDEX | {BOOL})


def with_bfloat16_unless_910(call: Call, dtypes: frozenset[DType]) -> frozenset[DType]:
    """Some checks compare the numbers of SoCs, among which the 310P and the 310B come after A2."""
    return call.native(dtypes) if call.product == "910" else dtypes


def _move(call: Call, source: Tensor, out: Tensor, choose: Callable[[Array], Array]) -> Kernel:
    """Elements are moved as they lie, whatever their type."""

    def kernel() -> None:
        chosen = np.asarray(choose(call.load(source))).reshape(out.shape)
        call.tiled(out, lambda box, part: np.copyto(part, chosen[box]))

    return kernel if source.size and out.size else None


def _take(call: Call, source: Tensor, axis: int, index: Tensor, out: Tensor) -> Kernel:
    shape = source.shape or (1,)
    return _move(call, source, out, lambda x: x.reshape(shape).take(load_indices(call, index, shape[axis]), axis))


@operator(
    "aclnnEmbedding(const aclTensor* weight, const aclTensor* indices, const aclTensor* out)",
    products=(*MAIN_PRODUCTS, "310B"),
    library="nn",
)
def embedding(call: Call, weight: Tensor, indices: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(weight, call.native(NUMBERS))
    call.require_dtype(out, {weight.dtype})
    call.require_dtype(indices, INDEX)
    call.require_rank(weight, indices, out)
    call.require(out.rank and out.shape[:-1] == indices.shape, "out must have the shape of indices, and one more")
    return _take(call, weight, 0, indices, out)


@operator("aclnnIndexSelect(const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out)", library="nn")
def index_select(call: Call, self: Tensor, dim: int, index: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS | WIDE_UNSIGNED))
    call.require_dtype(out, {self.dtype})
    call.require_dtype(index, INDEX)
    call.require_public_format(self, index, out)
    call.require(self.rank or not out.rank, "out must be a scalar, as self is")
    shape, axis = checked_axis(call, self, dim)
    call.require(index.rank <= 1, "the rank of index must be at most 1")
    if self.rank and self.size and index.size:
        call.require_shape(out, (*shape[:axis], index.size, *shape[axis + 1 :]))
    return _take(call, self, axis, index, out)


@operator("aclnnGatherV2(const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out)", library="nn")
def gather_v2(call: Call, self: Tensor, dim: int, index: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(out, {self.dtype})
    call.require_dtype(self, NUMBERS | {UINT16} if call.product == "950" else call.native(NUMBERS))
    call.require_dtype(index, INDEX)
    call.require_rank(index)
    shape, axis = checked_axis(call, self, dim)
    call.require_shape(out, (*shape[:axis], *(index.shape or (1,)), *shape[axis + 1 :]) if self.rank else ())
    return _take(call, self, axis, index, out)


@operator("aclnnGather(const aclTensor* self, const int64_t dim, const aclTensor* index, aclTensor* out)", library="nn")
def gather(call: Call, self: Tensor, dim: int, index: Tensor, out: Tensor) -> Kernel:
    dtypes = call.native(BASE | WIDE_UNSIGNED | {BOOL})
    if call.product == "950" and call.release >= (9, 0):
        dtypes |= FP8 - {HIFLOAT8}
    call.require_dtype(self, dtypes)
    if index.size:
        call.require_dtype(index, INDEX)
    call.require_dtype(out, {self.dtype})
    wanted = index.shape or (1,)
    call.require(len(wanted) == max(self.rank, 1), "self and index must have the same rank")
    call.require_shape(out, index.shape)
    shape, axis = checked_axis(call, self, dim)
    if index.size:
        call.require(shape[axis], "self has nothing to gather along dim")
        fits = all(own <= room for at, (own, room) in enumerate(zip(wanted, shape, strict=True)) if at != axis)
        call.require(fits, "index must not be larger than self")

    def choose(x: Array) -> Array:
        chosen = load_indices(call, index, shape[axis], from_end=True).reshape(wanted)
        return x.reshape(shape)[element_places(chosen, axis)]

    return _move(call, self, out, choose)


@operator(
    "aclnnIndex(const aclTensor* self, const aclTensorList* indices, aclTensor* out)",
    products=(*MAIN_PRODUCTS, "310B"),
    library="nn",
)
def index(call: Call, self: Tensor, indices: list[Tensor], out: Tensor) -> Kernel:
    dtypes = with_bfloat16_unless_910(call, BASE | {BOOL})
    if call.product == "950" and call.release >= (9, 1):
        dtypes |= {COMPLEX64}
    call.require_dtype(out, {self.dtype})
    call.require_dtype(self, dtypes)
    require_index_dtypes(call, indices)
    call.require_public_format(self, out, *indices)
    call.require_rank(self, *indices)
    if self.size and out.size:
        call.require_rank(out)
    return _move(call, self, out, lambda x: x[listed_places(call, self.shape, indices)])


def _check_repeats(call: Call, self: Tensor, repeats: int, out: Tensor) -> None:
    dtypes = SINGLES | INTEGERS | {BOOL}
    call.require_dtype(self, dtypes | WIDE_UNSIGNED if call.product == "950" else call.native(dtypes))
    call.require_dtype(out, {self.dtype})
    call.require(repeats >= 0, "repeats must not be negative")
    call.require_rank(self)


@operator(
    "aclnnRepeatInterleaveInt(const aclTensor* self, int64_t repeats, int64_t outputSize, aclTensor* out)",
    library="nn",
    header="aclnn_repeat_interleave.h",
)
def repeat_interleave_int(call: Call, self: Tensor, repeats: int, size: int, out: Tensor) -> Kernel:
    _check_repeats(call, self, repeats, out)
    if self.size and out.size and repeats != 1:
        call.require_shape(out, (size,))
    return _move(call, self, out, lambda x: x.repeat(repeats))


@operator(
    "aclnnRepeatInterleaveIntWithDim(const aclTensor* self, int64_t repeats, int64_t dim, int64_t outputSize, "
    "aclTensor* out)",
    library="nn",
    header="aclnn_repeat_interleave.h",
)
def repeat_interleave_int_with_dim(call: Call, self: Tensor, repeats: int, dim: int, size: int, out: Tensor) -> Kernel:
    _check_repeats(call, self, repeats, out)
    call.require(self.rank, "a scalar has no dimension to repeat along")
    shape, axis = checked_axis(call, self, dim)
    if self.size and size and repeats != 1:
        call.require_shape(out, (*shape[:axis], size, *shape[axis + 1 :]))
    return _move(call, self, out, lambda x: x.repeat(repeats, axis))
