"""The gradients of replication and reflection padding, summed in the working precision."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, COMPLEX, FLOATS, Array, cast, working
from ..registry import Kernel, operator
from .pad_edges import Side, check_sides, require_only_batch_empty, require_public_format, require_reflectable

#: Adds the border that lay before the last axis to that axis.
Fold = Callable[[Call, Array, Array], None]

_PARAMETERS = "(const aclTensor* gradOutput, const aclTensor* self, const aclIntArray* padding, aclTensor* gradInput)"
_TILE = 64


def _onto_edge(call: Call, inside: Array, border: Array) -> None:
    """Tiles are added atomically, in an order that differs from one launch to the next."""
    sums = np.add.reduceat(border, np.arange(0, border.shape[-1], _TILE), axis=-1)
    for tile in np.roll(np.arange(sums.shape[-1]), call.launches):
        inside[..., 0] += sums[..., tile]


def _onto_mirror(_call: Call, inside: Array, border: Array) -> None:
    inside[..., 1 : 1 + border.shape[-1]] += border[..., ::-1]


def _check(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor, dims: int) -> list[Side]:
    call.require_dtype(self, FLOATS | COMPLEX)
    call.require(out.dtype is self.dtype, "self and gradInput must have the same dtype")
    call.require(out.format == self.format, "self and gradInput must have the same format")
    require_public_format(call, self)
    call.require_shape(out, self.shape)
    return check_sides(call, self, padding, grad, dims)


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
    sides = _check(call, grad, self, padding, out, dims)
    if dims == 2 and self.dtype is BFLOAT16:
        on_vector_cores = min(padding) >= 0 and (not any(padding[2:]) or max(padding) <= 7)
        call.require(on_vector_cores, "with bfloat16, pads must lie between 0 and 7")
    if not grad.size or not self.size:
        require_only_batch_empty(call, self, dims)
        return None
    return _summed(call, grad, sides, out, _onto_edge)


@operator(f"aclnnReplicationPad1dBackward{_PARAMETERS}")
def replication_pad1d_backward(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor) -> Kernel:
    return _replication_backward(call, grad, self, padding, out, 1)


@operator(f"aclnnReplicationPad2dBackward{_PARAMETERS}")
def replication_pad2d_backward(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor) -> Kernel:
    return _replication_backward(call, grad, self, padding, out, 2)


@operator(f"aclnnReflectionPad1dBackward{_PARAMETERS}")
def reflection_pad1d_backward(call: Call, grad: Tensor, self: Tensor, padding: list[int], out: Tensor) -> Kernel:
    sides = _check(call, grad, self, padding, out, 1)
    require_reflectable(call, sides)
    if not grad.size or not self.size:
        call.require(all(self.shape[1:]), "only the first dimension may be empty")
        return None
    return _summed(call, grad, sides, out, _onto_mirror)
