"""Operators that write where indices say."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BASE, BFLOAT16, BOOL, FLOAT32, INT32, INT64, NUMBERS, SINGLES, UINT32, UINT64, Array, cast, working
from ..registry import Kernel, operator
from .indexing import (
    INDEX,
    checked_axis,
    element_places,
    listed_places,
    load_indices,
    require_index_dtypes,
    with_bfloat16_unless_910,
)
from .numerics import operand, step

Places = tuple[Any, ...]
Read = Callable[[Tensor], Array]

# By the value of `reduce`. Any other replaces.
_REDUCTIONS = {1: np.add, 2: np.multiply, 3: np.maximum, 4: np.minimum}


def _combine_in_turn(_call: Call, function: np.ufunc, result: Array, places: Array, terms: Array) -> None:
    function.at(result, places, terms)


def _write_in_turn(_call: Call, result: Array, places: Places, values: Array) -> None:
    result[places] = values


def _combined(call: Call, function: np.ufunc, start: Array, places: Places, terms: Array) -> Array:
    numbers = np.asarray(np.arange(start.size).reshape(start.shape)[places])
    result, flat_terms = start.flatten(), np.broadcast_to(terms, numbers.shape).flatten()
    step(call, "combine", _combine_in_turn)(call, function, result, numbers.flatten(), flat_terms)
    return result


def _scatter(
    call: Call, self: Tensor, out: Tensor, function: np.ufunc | None, writes: Callable[[Read], tuple[Places, Array]]
) -> Kernel:
    """Without a function, elements are replaced. `writes` is given the way to read its values."""
    shape = self.shape or (1,)

    def replace() -> None:
        result = call.load(self).reshape(shape).copy()
        step(call, "write", _write_in_turn)(call, result, *writes(call.load))
        call.tiled(out, lambda box, part: np.copyto(part, result.reshape(out.shape)[box]))

    def combine() -> None:
        assert function is not None
        places, terms = writes(lambda tensor: operand(call, tensor))
        call.store(out, _combined(call, function, operand(call, self).reshape(shape), places, terms))

    if not self.size:
        return None
    return replace if function is None else combine


@operator(
    "aclnnScatter(const aclTensor* self, int64_t dim, const aclTensor* index, const aclTensor* src, int64_t reduce, "
    "aclTensor* out)",
    library="nn",
)
def scatter(call: Call, self: Tensor, dim: int, index: Tensor, src: Tensor, reduce: int, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS))
    call.require_dtype(src, {self.dtype})
    call.require_dtype(out, {self.dtype})
    if not index.size:
        return lambda: call.store(out, call.load(self))
    call.require_dtype(index, INDEX)
    lowest_rank = 1 if call.product == "950" else 0
    ranks = {max(tensor.rank, lowest_rank) for tensor in (self, index, src)}
    call.require(len(ranks) == 1, "self, index and src must have the same rank")
    if out.rank:
        call.require_shape(out, self.shape)
    shape, axis = checked_axis(call, self, dim)
    for at, (own, in_self, in_src) in enumerate(zip(index.shape, self.shape, src.shape, strict=False)):
        call.require(own <= in_src and (at == axis or own <= in_self), "index must not be larger than self or src")

    def writes(read: Read) -> tuple[Places, Array]:
        chosen = np.atleast_1d(load_indices(call, index, shape[axis], from_end=True))
        return element_places(chosen, axis), np.atleast_1d(read(src))[tuple(map(slice, chosen.shape))]

    return _scatter(call, self, out, _REDUCTIONS.get(reduce), writes)


@operator(
    "aclnnScatterAdd(const aclTensor* self, int64_t dim, const aclTensor* index, const aclTensor* src, aclTensor* out)",
    library="nn",
)
def scatter_add(call: Call, self: Tensor, dim: int, index: Tensor, src: Tensor, out: Tensor) -> Kernel:
    return scatter(call, self, dim, index, src, 1, out)


def _checked_slices(call: Call, self: Tensor, dim: int, index: Tensor, source: Tensor) -> Callable[[], Places]:
    call.require_dtype(index, INDEX)
    call.require_dtype(source, {self.dtype})
    call.require_rank(source)
    call.require(index.rank <= 1, "the rank of index must be at most 1")
    shape, axis = checked_axis(call, self, dim)
    slices = (*shape[:axis], index.size, *shape[axis + 1 :])
    call.require((source.shape or (1,)) == slices, f"the shape of source must be {list(slices)}")
    return lambda: (*[slice(None)] * axis, load_indices(call, index, shape[axis]).reshape(-1))


@operator(
    "aclnnInplaceIndexCopy(aclTensor* selfRef, int64_t dim, const aclTensor* index, const aclTensor* source)",
    library="nn",
    header="aclnn_index_copy.h",
)
def inplace_index_copy(call: Call, self: Tensor, dim: int, index: Tensor, source: Tensor) -> Kernel:
    call.require_dtype(self, NUMBERS | {UINT32, UINT64} if call.product == "950" else call.native(NUMBERS))
    places = _checked_slices(call, self, dim, index, source)
    return _scatter(call, self, self, None, lambda read: (places(), read(source))) if index.size else None


@operator(
    "aclnnIndexAdd(const aclTensor* self, const int64_t dim, const aclTensor* index, const aclTensor* source, "
    "const aclScalar* alpha, aclTensor* out)",
    library="nn",
)
def index_add(call: Call, self: Tensor, dim: int, index: Tensor, source: Tensor, alpha: Scalar, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(BASE | {BOOL}))
    call.require_dtype(out, {self.dtype})
    places = _checked_slices(call, self, dim, index, source)
    call.require(self.rank or dim == 0, "a scalar's dim must be 0")
    call.require_shape(out, self.shape)
    is_sorted = call.product in ("A2", "A3") and dim == 0
    wide = working(self.dtype)
    factor = cast(alpha.to(wide if is_sorted or self.dtype is BFLOAT16 else self.dtype), wide)
    return _scatter(call, self, out, np.add, lambda read: (places(), read(source) * factor)) if source.size else None


@operator(
    "aclnnIndexPutImpl(aclTensor* selfRef, const aclTensorList* indices, const aclTensor* values, "
    "const bool accumulate, const bool unsafe)",
    library="nn",
)
def index_put(call: Call, self: Tensor, indices: list[Tensor], values: Tensor, adds: bool, _unsafe: bool) -> Kernel:
    call.require_dtype(self, with_bfloat16_unless_910(call, BASE | {BOOL}))
    if call.release >= (9, 1):
        require_index_dtypes(call, indices)
    call.require_dtype(values, {self.dtype})
    call.require_rank(self)
    call.require(len(indices) <= self.rank, "there must be at most one index for each dimension")
    if call.release >= (9, 1) and any(index.size and index.dtype is BOOL for index in indices):
        _require_masks_fit(call, self, indices)
    if not values.size or not any(index.size for index in indices):
        return None
    function = np.add if adds else None
    return _scatter(call, self, self, function, lambda read: (listed_places(call, self.shape, indices), read(values)))


def _require_masks_fit(call: Call, self: Tensor, indices: list[Tensor]) -> None:
    at = 0
    for index in indices:
        call.require(not index.size or index.shape == self.shape[at : at + index.rank], "a mask must fit selfRef")
        at += index.rank if index.size else 1


@operator(
    "aclnnInplaceIndexFillTensor(aclTensor* selfRef, int64_t dim, const aclIntArray* index, const aclScalar* value)",
    library="nn",
    header="aclnn_index_fill_tensor.h",
)
def inplace_index_fill_tensor(call: Call, self: Tensor, dim: int, index: list[int], value: Scalar) -> Kernel:
    selects = call.product == "950" and call.release >= (9, 1)
    call.require_dtype(self, BASE | {BOOL} if selects else call.native(SINGLES | {INT32, INT64, BOOL}))
    call.require(value.dtype.kind != "c", "value must not be complex")
    if not self.size:
        return None
    shape, axis = checked_axis(call, self, dim)
    call.require(all(-shape[axis] <= place < shape[axis] for place in index), "an index is out of range")
    filling = value.to(self.dtype) if selects else cast(value.to(FLOAT32), self.dtype)
    return _scatter(call, self, self, None, lambda _: ((*[slice(None)] * axis, index), filling)) if index else None


@operator(
    "aclnnEmbeddingDenseBackward(const aclTensor* grad, const aclTensor* indices, uint64_t numWeights, "
    "uint64_t paddingIdx, bool scaleGradByFreq, const aclTensor* out)",
    library="nn",
)
def embedding_dense_backward(
    call: Call, grad: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool, out: Tensor
) -> Kernel:
    call.require_dtype(grad, call.native(SINGLES))
    call.require_dtype(indices, BASE - {BFLOAT16} | {BOOL})
    call.require_dtype(out, call.native(SINGLES))
    call.require_rank(grad, indices, out)
    call.require(grad.rank, "grad must not be a scalar")
    width = grad.shape[-1]
    call.require(not width or math.prod(grad.shape[:-1]) == indices.size, "there must be an index for each row of grad")
    call.require_shape(out, (rows, width))
    call.require_public_format(grad, indices, out)

    def kernel() -> None:
        chosen, terms = load_indices(call, indices, rows).reshape(-1), operand(call, grad).reshape(-1, width)
        counts = chosen != padding
        sums = _combined(call, np.add, np.zeros(out.shape, terms.dtype), (chosen[counts],), terms[counts])
        if by_frequency:
            frequencies = np.bincount(chosen, minlength=rows).clip(min=1).astype(sums.dtype)
            sums = sums.reshape(out.shape) * np.reciprocal(frequencies)[:, None]
        call.store(out, sums)

    return kernel if out.size else None
