"""Arithmetic as a core does it: in the working precision, tile by tile, with approximations of ordinary quality."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import Array, DType, cast, decode, working

#: A vector instruction has this many float32 lanes, and a tile holds this many elements of a row.
LANES = 64
ROW_TILE = 4096


def step(call: Call, name: str, right: Any) -> Any:
    """A named step of a kernel, which a fault may replace."""
    for fault in call.faults:
        right = fault.effect.steps.get(name, right)
    return right


def operand(call: Call, tensor: Tensor, dtype: DType | None = None) -> Array:
    """An input in `dtype`, widened for arithmetic."""
    dtype = dtype or tensor.dtype
    return cast(decode(call.load(tensor, dtype), dtype), working(dtype))


def store_each(call: Call, outputs: Sequence[Tensor | None], results: Sequence[Any]) -> None:
    """An output that is null gets nothing."""
    for out, values in zip(outputs, results, strict=True):
        if out is not None:
            call.store(out, values)


def select(mask: Array, yes: Array, no: Array) -> Array:
    """`np.where` for integers, without the branches that a random mask slows down."""
    all_ones = np.negative(mask.astype(no.dtype))
    return no ^ ((yes ^ no) & all_ones)


def flushed(values: Array) -> Array:
    """The units for division and the transcendental functions have no subnormal float32."""
    if values.dtype != np.float32:
        return values
    small = np.abs(values) < np.finfo(np.float32).tiny
    return np.where(small, values * np.float32(0), values) if small.any() else values


def exp(x: Array) -> Array:
    """A power of two. Rounding its exponent costs more, the larger the operand."""
    return flushed(np.exp2(x * np.float32(np.log2(np.e)))) if x.dtype == np.float32 else np.exp(x)


def add_rows(rows: Array) -> Array:
    """Sum the last axis: each lane adds up its elements of a tile in turn, then the lanes and the tiles are added."""
    length = rows.shape[-1]
    if length <= LANES:
        return np.einsum("...i->...", rows) if rows.dtype.kind in "fc" else rows.sum(-1, rows.dtype)
    tile = min(ROW_TILE, length // LANES * LANES)
    whole = length // tile * tile
    lanes = rows[..., :whole].reshape(*rows.shape[:-1], -1, tile // LANES, LANES).sum(-2, rows.dtype)
    total = np.cumsum(lanes.sum(-1, rows.dtype), -1, rows.dtype)[..., -1]
    return total + add_rows(rows[..., whole:])


def add_up(call: Call, values: Array, axes: Sequence[int]) -> Array:
    """The sum over these axes, which stay with length 1."""
    kept = [axis for axis in range(values.ndim) if axis not in axes]
    rows = values.transpose(*kept, *axes).reshape(*(values.shape[axis] for axis in kept), -1)
    total = np.asarray(step(call, "sum", add_rows)(rows), values.dtype)
    return total.reshape([1 if axis in axes else length for axis, length in enumerate(values.shape)])
