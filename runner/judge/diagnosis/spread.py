"""Measures how the bad elements of one output are spread, in chunks, so that billions need no more memory."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from ....golden.dtypes import Array
from ....golden.layout import Shape
from ....reports.results import ErrorMap

CHUNK = 1 << 20
_MOST_RUNS = 4096
_MAP_ROWS, _MAP_COLUMNS = 8, 32
# NumPy sums narrow rows slowly, so they are folded into rows about this wide.
_FOLDED = 4096


def chunks(size: int, start: int = 0) -> Iterator[slice]:
    return (slice(at, min(at + CHUNK, size)) for at in range(start, size, CHUNK))


def _first(bad: Array) -> int:
    return next(part.start + int(bad[part].argmax()) for part in chunks(len(bad)) if bad[part].any())


def _last(bad: Array) -> int:
    part = next(part for part in reversed(list(chunks(len(bad)))) if bad[part].any())
    return part.stop - 1 - int(bad[part][::-1].argmax())


def _column_counts(rows: Array) -> Array:
    width = rows.shape[1]
    fold = max(_FOLDED // width, 1)
    whole = len(rows) // fold * fold
    counts = rows[whole:].sum(axis=0, dtype=np.int64)
    if whole:
        folded = rows[:whole].reshape(-1, fold * width).sum(axis=0, dtype=np.uint32)
        counts += folded.reshape(fold, width).sum(axis=0, dtype=np.int64)
    return counts


def _edges(size: int, most: int) -> list[int]:
    parts = min(size, most)
    return [size * part // parts for part in range(parts + 1)]


def _shade(bad: int, area: int) -> str:
    """A cell of the map: ninths of it that are bad, rounded up."""
    return str(-(-9 * bad // area)) if bad else "."


class Spread:
    """`bad` is flat, and holds at least one bad element. Rows are those of the last dimension."""

    def __init__(self, bad: Array, shape: Shape) -> None:
        self.bad, self.size = bad, len(bad)
        self.columns = shape[-1] if shape else 1
        self.rows = self.size // self.columns
        self.grid = bad.reshape(self.rows, self.columns)
        self.count = int(np.count_nonzero(bad))
        self.first, self.last = _first(bad), _last(bad)

    @cached_property
    def _bands(self) -> list[Array]:
        """For each row of the map, the bad elements of each column."""
        return [_column_counts(self.grid[top:bottom]) for top, bottom in pairwise(_edges(self.rows, _MAP_ROWS))]

    @cached_property
    def column_span(self) -> tuple[int, int]:
        """The first and the last column with a bad element."""
        if self.columns > CHUNK:
            rows = [row for row in self.grid if row.any()]
            return min(map(_first, rows)), max(map(_last, rows))
        touched = np.flatnonzero(sum(self._bands))
        return int(touched[0]), int(touched[-1])

    def _changes(self) -> Iterator[Array]:
        """Where each run of bad elements starts, and where it stops."""
        before = False
        for part in chunks(self.last + 1, self.first):
            piece = self.bad[part]
            if piece[0] != before:
                yield np.array([part.start])
            yield np.flatnonzero(piece[1:] != piece[:-1]) + (part.start + 1)
            before = piece[-1]
        yield np.array([self.last + 1])

    @cached_property
    def runs(self) -> Array | None:
        """The start and the stop of each run of bad elements, unless there are thousands."""
        found, count = [], 0
        for changes in self._changes():
            found.append(changes)
            count += len(changes)
            if count > 2 * _MOST_RUNS:
                return None
        return np.concatenate(found).reshape(-1, 2)

    @cached_property
    def widest_gap(self) -> int:
        """The most right elements in a row after the first bad one. In a long stretch this is rounded up."""
        tail = self.bad[self.first :]
        if self.runs is not None:
            return int((np.append(self.runs[1:, 0], self.size) - self.runs[:, 1]).max())
        group = -(-len(tail) // (4 * CHUNK))
        if group > 1:
            group = max(group, 64)
            tail = np.asarray(tail[: len(tail) // group * group].reshape(-1, group).any(axis=1))
        gap = int(np.diff(np.flatnonzero(tail), append=len(tail)).max()) - 1
        return gap if group == 1 else (gap + 2) * group

    def error_map(self) -> ErrorMap:
        across, cells = _edges(self.columns, _MAP_COLUMNS), []
        for band, (top, bottom) in enumerate(pairwise(_edges(self.rows, _MAP_ROWS))):
            if self.columns > CHUNK:
                counts = [np.count_nonzero(self.grid[top:bottom, left:right]) for left, right in pairwise(across)]
            else:
                counts = np.add.reduceat(self._bands[band], across[:-1]).tolist()
            areas = [(bottom - top) * (right - left) for left, right in pairwise(across)]
            cells.append("".join(_shade(int(bad), area) for bad, area in zip(counts, areas, strict=True)))
        return ErrorMap(self.rows, self.columns, cells)
