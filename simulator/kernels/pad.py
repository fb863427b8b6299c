"""Padding with a constant or with the tensor's own values, and the gradients of the latter."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from ..arguments import FORMAT_ND, Scalar, Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    COMPLEX,
    FLOAT16,
    FLOAT32,
    FLOATS,
    FP4,
    FP8,
    INT8,
    INT32,
    WIDE_UNSIGNED,
    Array,
    DType,
    bits,
    cast,
    working,
)
from ..errors import INNER_NULL
from ..registry import MAIN_PRODUCTS, Kernel, operator
from ..tiling import Box

#: The length of an axis, and its pads before and after.
Side = tuple[int, int, int]
#: From positions on an axis, which may lie outside it, to those whose values they take.
Origin = Callable[[Array, Side], Array]
#: Adds the border that lay before the last axis to that axis.
Fold = Callable[[Call, Array, Array], None]

_PARAMETERS = "(const aclTensor* self, const aclIntArray* padding, aclTensor* out)"
_BACKWARD_PARAMETERS = (
    "(const aclTensor* gradOutput, const aclTensor* self, const aclIntArray* padding, aclTensor* gradInput)"
)
_TILE = 64


def _interior(part: slice, before: int, length: int) -> tuple[slice, slice]:
    """Where the input lies within a slice of a padded axis, and which slice of the input that is."""
    first = min(max(before, part.start), part.stop)
    stop = max(min(before + length, part.stop), first)
    source = max(first - before, 0)
    return slice(first - part.start, stop - part.start), slice(source, source + stop - first)


@operator("aclnnConstantPadNd(const aclTensor* self, const aclIntArray* pad, const aclScalar* value, aclTensor* out)")
def constant_pad_nd(call: Call, self: Tensor, pad: list[int], value: Scalar, out: Tensor) -> Kernel:
    supported = call.native(BASE | COMPLEX | WIDE_UNSIGNED | {BOOL})
    if call.product == "950":
        supported |= (FP8 if call.release >= (9, 0) else set()) | (FP4 if call.release >= (9, 1) else set())
    call.require_dtype(self, supported)
    call.require(out.dtype is self.dtype, "self and out must have the same dtype")
    call.require(self.format in (FORMAT_ND, out.format), "self and out must have the same format")
    call.require_rank(self, out)
    call.require(len(pad) % 2 == 0, "pad must have an even length")
    call.require(len(pad) // 2 <= self.rank, "pad must not have more pairs than self has dimensions")
    given = list(zip(pad[::2], pad[1::2], strict=False))[: self.rank][::-1]
    pairs = [(0, 0)] * (self.rank - len(given)) + given
    shape = [length + sum(pair) for length, pair in zip(self.shape, pairs, strict=True)]
    fits = all(length + min(pair) >= 0 for length, pair in zip(self.shape, pairs, strict=True))
    call.require(fits, "a crop must not be larger than its dimension")
    call.require_shape(out, shape)
    emptied = 0 in shape[self.rank - len(given) :]
    call.require(not emptied or max(pad) <= 0, "a padded dimension must not end up empty while a pad is positive")
    if self.dtype in FP8 | FP4:
        call.require(min(pad, default=0) >= 0, "8-bit and 4-bit floats cannot be cropped")
        call.require(call.release >= (9, 1) or not any(value.raw), "8-bit floats can be padded only with zero bits")
    if not out.size:
        return None
    if self.dtype in FP4 and any(pad):
        even = not any(count % 2 for count in (self.shape[-1], *pairs[-1]))
        call.require(even, "tiling failed: the last axis of 4-bit floats, and its pads, must be even", INNER_NULL)

    def kernel() -> None:
        source, filler = bits(call.load(self)), bits(value.to(self.dtype))

        def fill(box: Box, part: Array) -> None:
            axes = [_interior(box[axis], pairs[axis][0], length) for axis, length in enumerate(self.shape)]
            inside: Box = (*(slices[0] for slices in axes), ...)
            taken: Box = (*(slices[1] for slices in axes), ...)
            target, interior = bits(part), source[taken]
            if interior.size < target.size:
                target[...] = filler
            target[inside] = interior

        call.tiled(out, fill)

    return kernel


def _replicated(positions: Array, side: Side) -> Array:
    return positions.clip(0, side[0] - 1)


def _reflected(positions: Array, side: Side) -> Array:
    return side[0] - 1 - np.abs(side[0] - 1 - np.abs(positions))


def _wrapped(positions: Array, side: Side) -> Array:
    """Around what a crop leaves."""
    length, before, after = side
    first, stop = max(-before, 0), length + min(after, 0)
    return first + (positions - first) % (stop - first)


def _check_sides(call: Call, self: Tensor, padding: list[int], other: Tensor, dims: int) -> list[Side]:
    """The rules of ranks and lengths. Returns the padded axes, the outermost first."""
    call.require(other.dtype is self.dtype, f"self and {other.name} must have the same dtype")
    call.require(other.format == self.format, f"self and {other.name} must have the same format")
    call.require(self.rank in (dims + 1, dims + 2), f"self must have rank {dims + 1} or {dims + 2}")
    call.require(other.rank == self.rank, f"self and {other.name} must have the same rank")
    call.require(len(padding) == 2 * dims, f"padding must have {2 * dims} entries")
    sides = list(zip(self.shape[::-1], padding[::2], padding[1::2], strict=False))[::-1]
    call.require(other.shape[-dims:] == tuple(map(sum, sides)), f"{other.name} must have the padded lengths")
    return sides


def _require_reflectable(call: Call, sides: list[Side]) -> None:
    call.require(all(max(pads) < length for length, *pads in sides), "a pad must be smaller than its dimension")


def _require_only_batch_empty(call: Call, self: Tensor, dims: int) -> None:
    call.require(self.rank == dims + 2 and all(self.shape[1:]), "only the batch dimension may be empty")


def _gather(call: Call, self: Tensor, sides: list[Side], out: Tensor, origin: Origin) -> Kernel:
    dims = len(sides)
    if not self.size or not out.size:
        _require_only_batch_empty(call, self, dims)
        return None
    call.require_shape(out, (*self.shape[:-dims], *out.shape[-dims:]))

    def kernel() -> None:
        source = bits(call.load(self))

        def fill(box: Box, part: Array) -> None:
            values, lookups = source[box[: -dims - 1]], []
            for axis, (length, before, after) in enumerate(sides, self.rank - dims):
                first, stop = box[axis].start - before, box[axis].stop - before
                if first < 0 or stop > length:
                    index = origin(np.arange(first, stop), (length, before, after))
                    first, stop = index.min(), index.max() + 1
                    lookups.append((axis, index - first))
                values = values[(slice(None),) * axis + (slice(first, stop),)]
            for axis, index in lookups:
                values = values.take(index, axis)
            bits(part)[...] = values

        call.tiled(out, fill)

    return kernel


def _has_all_widths(call: Call) -> bool:
    return call.product == "950" and call.release >= (9, 0)


def _replicable(call: Call) -> frozenset[DType]:
    return BASE | COMPLEX | (WIDE_UNSIGNED | FP8 | {BOOL} if _has_all_widths(call) else set())


@operator(f"aclnnReplicationPad1d{_PARAMETERS}")
def replication_pad1d(call: Call, self: Tensor, padding: list[int], out: Tensor) -> Kernel:
    call.require_dtype(self, _replicable(call))
    call.require(out.dtype is self.dtype, "self and out must have the same dtype")
    call.require(out.format == self.format, "self and out must have the same format")
    call.require(self.rank in (2, 3), "self must have rank 2 or 3")
    call.require(len(padding) == 2, "padding must have two entries")
    left, right, width = padding[0], padding[1], self.shape[-1]
    call.require_shape(out, (*self.shape[:-1], width + left + right))
    if not self.size or not out.size:
        call.require(self.rank == 3 and all(self.shape[1:]), "only the batch dimension may be empty")
        return None

    def kernel() -> None:
        source = bits(call.load(self))

        def fill(box: Box, part: Array) -> None:
            rows, target = source[box[:-2]], bits(part)
            inside, columns = _interior(box[-2], left, width)
            target[..., : inside.start] = rows[..., :1]
            target[..., inside] = rows[..., columns]
            target[..., inside.stop :] = rows[..., -1:]

        call.tiled(out, fill)

    return kernel


def replication_pad(call: Call, self: Tensor, padding: list[int], out: Tensor, dims: int) -> Kernel:
    call.require_dtype(self, _replicable(call))
    sides = _check_sides(call, self, padding, out, dims)
    call.require_shape(out, (*self.shape[:-dims], *out.shape[-dims:]))
    return _gather(call, self, sides, out, _replicated)


def reflection_pad(call: Call, self: Tensor, padding: list[int], out: Tensor, dims: int) -> Kernel:
    supported = call.native(BASE | {BOOL}) | (COMPLEX if call.product in ("A2", "A3", "950") else set())
    call.require_dtype(self, supported | (WIDE_UNSIGNED | FP8 if _has_all_widths(call) else set()))
    sides = _check_sides(call, self, padding, out, dims)
    _require_reflectable(call, sides)
    return _gather(call, self, sides, out, _reflected)


def circular_pad(call: Call, self: Tensor, padding: list[int], out: Tensor, dims: int) -> Kernel:
    call.require_dtype(self, {FLOAT32, FLOAT16, BFLOAT16, INT8, INT32})
    call.require_public_format(self)
    sides = _check_sides(call, self, padding, out, dims)
    call.require_shape(out, (*self.shape[:-dims], *out.shape[-dims:]))
    if self.size and out.size:
        fits = self.shape[-1] < call.chip.buffer_bytes // 2 // self.dtype.size
        call.require(fits, "tiling failed: a row must fit half the buffer", INNER_NULL)
        for length, before, after in sides:
            left = length + min(before, 0) + min(after, 0)
            wraps_once = not before or not after or (left > 0 and max(before, after) <= left)
            call.require(wraps_once, "tiling failed: a pad must not be larger than what a crop leaves", INNER_NULL)
    return _gather(call, self, sides, out, _wrapped)


def _declare(name: str, plan: Callable[..., Kernel], dims: int, products: Collection[str] = MAIN_PRODUCTS) -> None:
    declare = operator(
        f"aclnn{name}Pad{dims}d{_PARAMETERS}", products=products, header=f"aclnn_{name.lower()}_pad{dims}d.h"
    )
    declare(lambda call, *args: plan(call, *args, dims))


for _dims in (1, 2, 3):
    _declare("Reflection", reflection_pad, _dims)
for _dims in (2, 3):
    _declare("Replication", replication_pad, _dims)
    _declare("Circular", circular_pad, _dims, ("A2", "A3"))


def _onto_edge(call: Call, inside: Array, border: Array) -> None:
    """Tiles are added atomically, in an order that differs from one launch to the next."""
    sums = np.add.reduceat(border, np.arange(0, border.shape[-1], _TILE), axis=-1)
    for tile in np.roll(np.arange(sums.shape[-1]), call.launches):
        inside[..., 0] += sums[..., tile]


def _onto_mirror(_call: Call, inside: Array, border: Array) -> None:
    inside[..., 1 : 1 + border.shape[-1]] += border[..., ::-1]


def _check_gradient(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor, dims: int) -> list[Side]:
    call.require_dtype(self, FLOATS | COMPLEX)
    call.require(out.dtype is self.dtype, "self and gradInput must have the same dtype")
    call.require(out.format == self.format, "self and gradInput must have the same format")
    call.require_public_format(self)
    call.require_shape(out, self.shape)
    return _check_sides(call, self, padding, grad, dims)


def _summed(call: Call, grad: Tensor, sides: list[Side], out: Tensor, fold: Fold) -> Kernel:
    def kernel() -> None:
        values = cast(call.load(grad), working(grad.dtype))
        for axis, (length, before, after) in enumerate(sides, -len(sides)):
            rows = np.moveaxis(values, axis, -1)
            if min(before, after) < 0:  # what was cropped has no gradient
                rows = np.pad(rows, [(0, 0)] * (rows.ndim - 1) + [(max(-before, 0), max(-after, 0))])
            start = max(before, 0)
            inside = rows[..., start : start + length].copy(order="K")
            if before > 0:
                fold(call, inside, rows[..., :start])
            if after > 0:
                fold(call, inside[..., ::-1], rows[..., : start + length - 1 : -1])
            values = np.moveaxis(inside, -1, axis)
        call.store(out, values)

    return kernel


def _replication_backward(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor, dims: int) -> Kernel:
    sides = _check_gradient(call, grad, self, padding, out, dims)
    if dims == 2 and self.dtype is BFLOAT16:
        on_vector_cores = min(padding) >= 0 and (not any(padding[2:]) or max(padding) <= 7)
        call.require(on_vector_cores, "with bfloat16, pads must lie between 0 and 7")
    if not grad.size or not self.size:
        _require_only_batch_empty(call, self, dims)
        return None
    return _summed(call, grad, sides, out, _onto_edge)


@operator(f"aclnnReplicationPad1dBackward{_BACKWARD_PARAMETERS}")
def replication_pad1d_backward(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor) -> Kernel:
    return _replication_backward(call, grad, self, padding, out, 1)


@operator(f"aclnnReplicationPad2dBackward{_BACKWARD_PARAMETERS}")
def replication_pad2d_backward(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor) -> Kernel:
    return _replication_backward(call, grad, self, padding, out, 2)


@operator(f"aclnnReflectionPad1dBackward{_BACKWARD_PARAMETERS}")
def reflection_pad1d_backward(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor) -> Kernel:
    sides = _check_gradient(call, grad, self, padding, out, 1)
    _require_reflectable(call, sides)
    if not grad.size or not self.size:
        call.require(all(self.shape[1:]), "only the first dimension may be empty")
        return None
    return _summed(call, grad, sides, out, _onto_mirror)
