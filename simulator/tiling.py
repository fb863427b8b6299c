"""How an output is split among cores, into tiles of whole 32-byte blocks."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .arguments import Tensor
from .dtypes import Array, bits
from .hardware import BLOCK, Chip

#: A rectangular part of a tensor: one slice for each dimension, and an Ellipsis that keeps rank 0 an array.
Box = tuple
#: Computes a box of the output into the given array, which has the box's shape.
Fill = Callable[[Box, Array], object]

#: A core is started for each this many bytes, until all are busy.
CORE_MINIMUM = 2048
#: While no fault watches the tiles, neighbours are computed together, in runs that stay in the CPU's cache.
_RUN_ELEMENTS = 1 << 17


class Tile(NamedTuple):
    """Output elements `start` to `stop` in row-major order: the `turn`-th tile of its core."""

    core: int
    turn: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.start


def boxes(shape: Sequence[int], start: int, stop: int) -> Iterator[Box]:
    """The boxes that make up a row-major range, in order. There are at most two for each dimension."""
    while start < stop:
        inner = math.prod(shape)
        box, size = [], 0
        for length in shape:
            inner //= length
            index = start // inner % length
            if size:
                box.append(slice(0, length))
            elif start % inner == 0 and stop - start >= inner:
                count = min(length - index, (stop - start) // inner)
                box.append(slice(index, index + count))
                size = count * inner
            else:
                box.append(slice(index, index + 1))
        yield (*box, ...)
        start += size or 1


def _runs(shape: Sequence[int]) -> Iterator[Box]:
    axis, inner = len(shape), 1
    while axis and inner * shape[axis - 1] <= _RUN_ELEMENTS:
        axis -= 1
        inner *= shape[axis]
    whole = [slice(0, length) for length in shape[axis:]]
    if not axis:
        yield (*whole, ...)
        return
    step, length = _RUN_ELEMENTS // inner, shape[axis - 1]
    for outer in itertools.product(*map(range, shape[: axis - 1])):
        rows = [slice(index, index + 1) for index in outer]
        for first in range(0, length, step):
            yield (*rows, slice(first, min(first + step, length)), *whole, ...)


class Work:
    """The computing and storing of one output tensor."""

    def __init__(self, chip: Chip, out: Tensor, fill: Fill, index: int) -> None:
        self.chip, self.out, self.fill = chip, out, fill
        self.index = index  # among the outputs of this launch, such as the members of a list
        self.size = out.size
        self.block = BLOCK // out.dtype.size  # in elements, as is the next
        self.tile = chip.buffer_bytes // 2 // out.dtype.size

    @property
    def share(self) -> int:
        """The elements of each core but the last."""
        cores = min(self.chip.cores, -(-self.out.nbytes // CORE_MINIMUM))
        return -(-self.size // (cores * self.block)) * self.block

    @property
    def cores(self) -> int:
        return -(-self.size // self.share)

    def tiles(self) -> list[Tile]:
        share = self.share
        return [
            Tile(core, turn, start, min(start + self.tile, first + share, self.size))
            for core, first in enumerate(range(0, self.size, share))
            for turn, start in enumerate(range(first, min(first + share, self.size), self.tile))
        ]

    def run(self) -> None:
        """Compute everything straight into the output, which gives the same bits as going tile by tile."""
        array = self.out.array
        if any(stride == 0 and length > 1 for stride, length in zip(array.strides, array.shape, strict=True)):
            # CANN works on a dense copy. In place, a later run would otherwise read what an earlier one has stored.
            self.store(0, self.compute(0, self.size))
            return
        for box in _runs(self.out.shape):
            self.fill(box, array[box])

    def compute(self, start: int, stop: int) -> Array:
        """The right values of a range, not yet stored."""
        values = np.empty(stop - start, self.out.dtype.numpy)
        for box, part in self._parts(start, values):
            self.fill(box, part)
        return values

    def store(self, start: int, values: Array) -> None:
        for box, part in self._parts(start, values):
            bits(self.out.array)[box] = bits(part)

    def stored(self, start: int, stop: int) -> Array:
        """What a range of the output holds now."""
        values = np.empty(stop - start, self.out.dtype.numpy)
        for box, part in self._parts(start, values):
            part[...] = self.out.array[box]
        return values

    def _parts(self, start: int, values: Array) -> Iterator[tuple[Box, Array]]:
        done = 0
        for box in boxes(self.out.shape, start, start + len(values)):
            shape = [part.stop - part.start for part in box[:-1]]
            yield box, values[done : done + math.prod(shape)].reshape(shape)
            done += math.prod(shape)
