"""Indices into a dimension, and class labels: how they are drawn, and what makes given ones invalid."""

import math

import numpy as np
from msgspec import Struct

from .data import Stream
from .dtypes import Array, DType
from .layout import Shape

_IGNORED_ONE_IN = 5


class Indices(Struct, frozen=True):
    """Whole numbers from 0 to `size` - 1. Drawn ones have both ends, and repeats unless they must be unique."""

    size: int
    negative: bool = False  # they may also count from the end, down to -size
    unique: bool = False  # no two name the same place
    ascending: bool = False
    along: int | None = None  # `unique` and `ascending` hold along this dimension, and not through the whole tensor
    ignore: int | None = None  # a further value, which names no place

    def can_fill(self, shape: Shape, distinct: Shape, dtype: DType) -> bool:
        """`distinct` has 1 for each expanded dimension of `shape`."""
        if 0 in shape:
            return True
        if not self.unique:
            return self.size > 0
        count = self._line_length(shape)
        return count == self._line_length(distinct) and count <= self._reach(dtype)

    def drawn(self, shape: Shape, dtype: DType, key: str) -> Array:
        """As int64. They must be able to fill the shape."""
        stream, size, count = Stream(key), self._reach(dtype), math.prod(shape)
        if not count:
            return np.zeros(shape, np.int64)
        length = self._line_length(shape)
        if self.unique:
            lines = _unique_lines(stream, count // length, length, size)
        else:
            lines = _below(stream, count, size).reshape(-1, length)
        flat = lines.reshape(-1)
        has_negatives = self.negative and -self.size >= dtype.limits[0]
        if has_negatives:
            flat[_below(stream, count, 2) == 0] -= self.size
        has_ignored = self.ignore is not None and dtype.limits[0] <= self.ignore <= dtype.limits[1]
        if has_ignored and not self.unique:
            flat[_below(stream, count, _IGNORED_ONE_IN) == 0] = self.ignore
        if not self.unique:
            # The last is the first again, so that a repeat spans the whole tensor.
            ignored = [self.ignore] if has_ignored else []
            negatives = [-self.size, -1] if has_negatives else []
            marks = [size - 1, 0, *ignored, *negatives, size - 1]
            _spread(flat, marks[:count])
        if self.ascending:
            lines.sort()
        return self._from_lines(lines, shape)

    def flaw(self, values: Array) -> str | None:
        """What is wrong with these values, to follow the tensor's name."""
        lowest = -self.size if self.negative else 0
        counts = np.full(values.shape, True) if self.ignore is None else values != self.ignore
        if flaw := range_flaw(values, lowest, self.size - 1, counts):
            return flaw
        if not values.size or not (self.unique or self.ascending):
            return None
        lines, where = self._lines(values.astype(np.int64)), self._where()
        if self.ascending and (np.diff(lines) < 0).any():
            return f"must be in ascending order{where}"
        if self.unique:
            places = np.sort(np.where(self._lines(counts), lines % max(self.size, 1), -1))
            repeated = places[:, 1:][(np.diff(places) == 0) & (places[:, 1:] >= 0)]
            if repeated.size:
                return f"names the place {repeated[0]} twice{where}, and must name each at most once"
        return None

    def _where(self) -> str:
        return "" if self.along is None else f" along dimension {self.along}"

    def _reach(self, dtype: DType) -> int:
        """How many of the places the dtype can name."""
        highest = 2 / dtype.epsilon if dtype.is_inexact else dtype.limits[1]
        return min(self.size, int(highest) + 1)

    def _line_length(self, shape: Shape) -> int:
        return math.prod(shape) if self.along is None or not shape else shape[self.along]

    def _lines(self, values: Array) -> Array:
        if self.along is not None and values.ndim:
            values = np.moveaxis(values, self.along, -1)
            return values.reshape(-1, values.shape[-1])
        return values.reshape(1, -1)

    def _from_lines(self, lines: Array, shape: Shape) -> Array:
        if self.along is None or not shape:
            return lines.reshape(shape)
        others = [extent for dim, extent in enumerate(shape) if dim != self.along % len(shape)]
        return np.moveaxis(lines.reshape(*others, -1), -1, self.along)


def range_flaw(values: Array, lowest: float, highest: float, counts: Array | bool = True) -> str | None:
    """Of the first value that counts and lies outside the bounds."""
    outside = ~((values >= lowest) & (values <= highest)) & counts
    if not outside.any():
        return None
    place = np.unravel_index(outside.argmax(), outside.shape)
    allowed = f"only {lowest} to {highest} are valid" if lowest <= highest else "no value is valid"
    return f"holds {values[place]} at {list(map(int, place))}, and {allowed}"


def _below(stream: Stream, count: int, limit: int | Array) -> Array:
    return (stream.draw(count, 8) >> np.uint64(1)).view(np.int64) % limit


def _spread(values: Array, marks: list[int | None]) -> None:
    """From the first element to the last."""
    gaps = max(len(marks) - 1, 1)
    for number, mark in enumerate(marks):
        values[number * (len(values) - 1) // gaps] = mark


def _unique_lines(stream: Stream, lines: int, length: int, size: int) -> Array:
    """One value from each of `length` stretches of the range, shuffled. That takes no memory for the unused ones."""
    steps = np.arange(length + 1, dtype=np.int64)
    starts = steps * (size // length) + steps * (size % length) // length
    values = starts[:-1] + _below(stream, lines * length, np.tile(np.diff(starts), lines)).reshape(lines, length)
    values[0, 0] = 0
    values[-1, -1] = size - 1
    order = np.argsort(stream.draw(lines * length, 4).reshape(lines, length), kind="stable")
    return np.take_along_axis(values, order, -1)
