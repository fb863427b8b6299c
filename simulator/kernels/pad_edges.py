"""Padding of the last dimensions by replication, reflection and wrapping around."""

from __future__ import annotations

from collections.abc import Callable, Collection

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BASE, BFLOAT16, BOOL, COMPLEX, FLOAT16, FLOAT32, FP8, INT8, INT32, WIDE_UNSIGNED, Array, bits
from ..errors import INNER_NULL
from ..registry import MAIN_PRODUCTS, Kernel, operator
from ..tiling import Box

#: The length of an axis, and its pads before and after.
Side = tuple[int, int, int]
#: From positions on an axis, which may lie outside it, to those whose values they take.
Origin = Callable[[Array, Side], Array]

_PARAMETERS = "(const aclTensor* self, const aclIntArray* padding, aclTensor* out)"
# NC1HWC0, FRACTAL_Z, NC1HWC0_C04, FRACTAL_NZ, NDC1HWC0 and FRACTAL_Z_3D.
_PRIVATE_FORMATS = (3, 4, 12, 29, 32, 33)


def _replicated(positions: Array, side: Side) -> Array:
    return positions.clip(0, side[0] - 1)


def _reflected(positions: Array, side: Side) -> Array:
    return side[0] - 1 - np.abs(side[0] - 1 - np.abs(positions))


def _wrapped(positions: Array, side: Side) -> Array:
    """Around what a crop leaves."""
    length, before, after = side
    first, stop = max(-before, 0), length + min(after, 0)
    return first + (positions - first) % (stop - first)


def check_sides(call: Call, self: Tensor, padding: list[int], other: Tensor, dims: int) -> list[Side]:
    """The rules of ranks and lengths. Returns the padded axes, the outermost first."""
    call.require(other.dtype is self.dtype, f"self and {other.name} must have the same dtype")
    call.require(other.format == self.format, f"self and {other.name} must have the same format")
    call.require(self.rank in (dims + 1, dims + 2), f"self must have rank {dims + 1} or {dims + 2}")
    call.require(other.rank == self.rank, f"self and {other.name} must have the same rank")
    call.require(len(padding) == 2 * dims, f"padding must have {2 * dims} entries")
    sides = list(zip(self.shape[::-1], padding[::2], padding[1::2], strict=False))[::-1]
    call.require(other.shape[-dims:] == tuple(map(sum, sides)), f"{other.name} must have the padded lengths")
    return sides


def require_reflectable(call: Call, sides: list[Side]) -> None:
    call.require(all(max(pads) < length for length, *pads in sides), "a pad must be smaller than its dimension")


def require_public_format(call: Call, self: Tensor) -> None:
    call.require(self.format not in _PRIVATE_FORMATS, "a private format is not supported")


def require_only_batch_empty(call: Call, self: Tensor, dims: int) -> None:
    call.require(self.rank == dims + 2 and all(self.shape[1:]), "only the batch dimension may be empty")


def _gather(call: Call, self: Tensor, sides: list[Side], out: Tensor, origin: Origin) -> Kernel:
    dims = len(sides)
    if not self.size or not out.size:
        require_only_batch_empty(call, self, dims)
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


def replication_pad(call: Call, self: Tensor, padding: list[int], out: Tensor, dims: int) -> Kernel:
    call.require_dtype(self, BASE | COMPLEX | (WIDE_UNSIGNED | FP8 | {BOOL} if _has_all_widths(call) else set()))
    sides = check_sides(call, self, padding, out, dims)
    call.require_shape(out, (*self.shape[:-dims], *out.shape[-dims:]))
    return _gather(call, self, sides, out, _replicated)


def reflection_pad(call: Call, self: Tensor, padding: list[int], out: Tensor, dims: int) -> Kernel:
    supported = call.native(BASE | {BOOL}) | (COMPLEX if call.product in ("A2", "A3", "950") else set())
    call.require_dtype(self, supported | (WIDE_UNSIGNED | FP8 if _has_all_widths(call) else set()))
    sides = check_sides(call, self, padding, out, dims)
    require_reflectable(call, sides)
    return _gather(call, self, sides, out, _reflected)


def circular_pad(call: Call, self: Tensor, padding: list[int], out: Tensor, dims: int) -> Kernel:
    call.require_dtype(self, {FLOAT32, FLOAT16, BFLOAT16, INT8, INT32})
    require_public_format(call, self)
    sides = check_sides(call, self, padding, out, dims)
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
