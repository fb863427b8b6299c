"""What the kernels of quantised products share: weights in any storage, the cube's sums, and the unit behind it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import FLOAT16, FLOAT32, INT4, INT32, INT64, UINT64, Array, DType, cast, decode
from ...fractals import block_columns, is_transposed, joined, stored_shape, strips_of, strips_shape
from ..numerics import step

ENCODED = (UINT64, INT64)
#: A tile of the cube's result has this many channels, and takes this many terms at a time.
CHANNEL_TILE, DEPTH_TILE = 256, 512


def nibbles(words: Array) -> Array:
    """Each int32 of the last axis as eight values."""
    values = np.empty((*words.shape, 8), np.int8)
    for place in range(8):
        values[..., place] = (words << (28 - 4 * place)) >> 28
    return values.reshape(*words.shape[:-1], -1)


class Factor(NamedTuple):
    """A matrix as the cube meets it: int32 is int4, packed along the axis that lies innermost."""

    tensor: Tensor
    flag: bool = False  # the call's own, that it is transposed
    in_fractals: bool = False

    @property
    def dtype(self) -> DType:
        return INT4 if self.tensor.dtype is INT32 else self.tensor.dtype

    @property
    def is_transposed(self) -> bool:
        return self.flag != is_transposed(self.tensor)

    @property
    def stored(self) -> tuple[int, ...]:
        *outer, inner = stored_shape(self.tensor)
        return (*outer, inner * 8 if self.tensor.dtype is INT32 else inner)

    @property
    def shape(self) -> tuple[int, ...]:
        *batch, outer, inner = self.stored
        return (*batch, inner, outer) if self.is_transposed else self.stored

    @property
    def fills_its_fractals(self) -> bool:
        due = strips_shape(stored_shape(self.tensor), block_columns(self.tensor))
        return math.prod(due) == math.prod(self.tensor.storage_shape)

    def load(self, call: Call) -> Array:
        """In `shape`."""
        tensor, stored = self.tensor, stored_shape(self.tensor)
        if self.in_fractals:
            strips = call.load(strips_of(tensor, stored, block_columns(tensor)))
            values = step(call, "matrix", joined)(strips, *stored[-2:])
        else:
            values = call.load(tensor).swapaxes(-1, -2) if is_transposed(tensor) else call.load(tensor)
        values = step(call, "nibbles", nibbles)(values) if tensor.dtype is INT32 else decode(values, tensor.dtype)
        return values.swapaxes(-1, -2) if self.is_transposed else values


def tiles(length: int, tile: int) -> Iterator[slice]:
    return (slice(first, min(first + tile, length)) for first in range(0, length, tile))


def depth_tiles(depth: int) -> Iterator[slice]:
    return tiles(depth, DEPTH_TILE)


def cube(call: Call, left: Array, right: Array) -> Array:
    """Integers add up in int32, and floats in float32. One tile's integers are too few to be rounded in float32."""
    accumulator = np.int32 if left.dtype.kind == "i" else np.float32
    total = np.zeros((), accumulator)
    for terms in step(call, "depth tiles", depth_tiles)(left.shape[-1]):
        product = left[..., terms].astype(np.float32) @ right[..., terms, :].astype(np.float32)
        total = total + product.astype(accumulator)
    return total


def own_channels(values: Array, channels: slice) -> Array:
    return values[..., channels] if values.shape[-1] > 1 else values


def scales_of(call: Call, values: Array, channels: slice) -> Array:
    """A tile's part of a scale or an offset."""
    return np.asarray(step(call, "scales", own_channels)(values, channels))


def multipliers(scales: Array) -> Array:
    """Of an encoded scale, the unit behind the cube reads bits 13 to 31."""
    if scales.dtype.kind not in "iu":
        return cast(scales, FLOAT32)
    return (scales.astype(np.uint32) >> 13 << 13).view(np.float32)


def requantised(call: Call, sums: Array, scales: Array) -> Array:
    """Rounded to 9 bits, moved by the offset in bits 37 to 45, and stopped at the ends of int8."""
    offsets = scales.astype(np.int64) << 18 >> 55
    scaled = step(call, "rounding", np.rint)(sums.astype(np.float32) * multipliers(scales))
    return np.clip(np.clip(np.nan_to_num(scaled), -256, 255) + offsets, -128, 127).astype(np.int8)


def nibble_sums(call: Call, x: Array, weight: Array, scales: Array) -> Array:
    """Int8 by int4. The halves of `x` are multiplied apart, and each group's product is added on in float16."""
    halves = np.stack([x >> 4, (x & 15) - 8])
    total = np.zeros((), np.float16)
    for terms, own in zip(tiles(len(weight), len(weight) // len(scales)), scales, strict=True):
        product = cube(call, halves[..., terms], weight[terms]).astype(np.float32) * multipliers(own)
        total = total + call.cast(product, FLOAT16)
    high, low = total.astype(np.float32)
    return np.asarray(high * np.float32(16) + low)


def dequantised(call: Call, weight: Array, scale: Array, offset: Array | None, dtype: DType) -> Array:
    """In float16 each step is rounded. bfloat16 is reached through float32."""
    working = np.float16 if dtype is FLOAT16 else np.float32
    values = weight.astype(working)
    if offset is not None:
        values = values + offset.astype(working)
    return call.cast(values * scale.astype(working), dtype)
