"""Which differences between two installs' floats another order of rounding explains. docs/diverged.md derives it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .results import Allowance

Array = NDArray[Any]
Place = tuple[slice, slice]

_SLAB = 1 << 18
# Rounding errors come in crowds, and the largest of a crowd is less than this many times the next.
_LEAD = 8
# Where this many elements should have shown an error of some size, and none does, chance is ruled out.
_CONVINCING = 16
_LARGEST_SQUARED = 1e150
# Attention masks stand in for minus infinity with this or less, which says nothing of the other elements' scale.
_MASKED = -9984.0
# Even an elementwise function may cancel inside, as GELU does, by a few last places of the float32 that it works in.
_WORKING_ERROR = 2.0**-21


def slabs(rows: int, columns: int) -> Iterator[Place]:
    """Parts of a matrix that are small enough to compute with in float64."""
    height = max(_SLAB // max(columns, 1), 1)
    for top in range(0, rows, height):
        for left in range(0, columns, _SLAB):
            yield slice(top, top + height), slice(left, left + _SLAB)


def widened(values: Array) -> Array:
    return values.astype(np.complex128 if values.dtype.kind == "c" else np.float64)


def own_rounding(allowance: Allowance, magnitude: Array) -> Array:
    """What any element may differ by, whatever the others do."""
    return allowance.own * magnitude + allowance.step


@dataclass
class _Slab:
    """Errors are in units of each element's ceiling. Elements that are not compared have none."""

    error: Array
    is_in_sum: Array  # its error is no more than the sum of the inputs may have
    # These two are in units of the ceiling by the row alone, since a small row may have small errors in a large column.
    own: Array  # what the element's own rounding explains
    last_place: Array  # the least error that shows in it
    counts: Array  # whether it could show one: it is compared, and is not a zero that stayed one
    is_suspect: Array  # its error is beyond its own rounding
    needs_cancellation: Array  # and beyond the ceiling too, were that taken of its own magnitude


@dataclass
class _Crowd:
    """What the other elements show of errors that come near a suspect's."""

    level: float  # an eighth of that error
    counted: int = 0
    due: float = 0.0  # how many would have moved, had each element such an error before its last rounding
    moved: int = 0  # how many did move that far
    peers: int = 0  # those of them that need no cancellation
    witnesses: int = 0  # how many are so small that such an error would make them suspects
    moved_witnesses: int = 0


class Rounding:
    """`old` and `new` are matrices of one output's rows. `skipped` marks the elements that are judged elsewhere."""

    def __init__(self, old: Array, new: Array, skipped: Array, allowance: Allowance) -> None:
        self._old, self._new, self._skipped, self._allowance = old, new, skipped, allowance
        self._places = list(slabs(*old.shape))

    def unexplained(self, excused: Array) -> Array:
        """The mask of the wrong elements. The `excused` ones are not wrong, and speak for no other."""
        self._skipped = self._skipped | excused
        wrong = np.zeros(self._old.shape, bool)
        moved = [place for place in self._places if self._has_suspects(place)]
        worst = worst_cancelled = 0.0
        are_in_sum = True
        for place in moved:
            slab = self._slab(place)
            wrong[place] = slab.is_suspect & ~(slab.error <= 1)
            worst = max(worst, slab.error.max(where=slab.is_suspect, initial=0))
            worst_cancelled = max(worst_cancelled, slab.error.max(where=slab.needs_cancellation, initial=0))
            are_in_sum &= bool(slab.is_in_sum.all(where=slab.needs_cancellation))
        if not moved or wrong.any():
            return wrong

        crowd, cancelled_crowd = _Crowd(worst / _LEAD), _Crowd(worst_cancelled / _LEAD)
        self._count([crowd, cancelled_crowd])
        worst_is_alone = worst > worst_cancelled and crowd.moved == 1 and crowd.due >= _CONVINCING
        cancelled_are_wrong = worst_cancelled > 0 and not self._shows_cancellation(cancelled_crowd, are_in_sum)
        for place in moved:
            slab = self._slab(place)
            if worst_is_alone:
                wrong[place] |= slab.is_suspect & (slab.error >= worst)
            if cancelled_are_wrong:
                wrong[place] |= slab.needs_cancellation & (slab.error >= cancelled_crowd.level)
        return wrong

    def _shows_cancellation(self, crowd: _Crowd, are_in_sum: bool) -> bool:
        """Errors that come from large terms strike large and small results alike."""
        is_all_noise = crowd.moved * _LEAD >= crowd.counted
        if are_in_sum and (crowd.peers or is_all_noise):
            return True
        if not crowd.peers:
            is_tiny = crowd.level * _LEAD * self._allowance.ceiling <= _WORKING_ERROR
            return crowd.due < _CONVINCING and (is_tiny or not self._allowance.elementwise)
        expected = crowd.moved * crowd.witnesses / crowd.counted
        return expected < _CONVINCING or crowd.moved_witnesses * _LEAD >= expected

    def _count(self, crowds: list[_Crowd]) -> None:
        for slab in map(self._slab, self._places):
            for crowd in crowds:
                level = crowd.level
                moved, witnesses = slab.counts & (slab.error >= level), slab.counts & (slab.own < level)
                crowd.counted += int(np.count_nonzero(slab.counts))
                crowd.due += np.minimum(level / slab.last_place, 1).sum(where=slab.counts & ~slab.needs_cancellation)
                crowd.moved += int(np.count_nonzero(moved))
                crowd.peers += int(np.count_nonzero(moved & ~slab.needs_cancellation))
                crowd.witnesses += int(np.count_nonzero(witnesses))
                crowd.moved_witnesses += int(np.count_nonzero(moved & witnesses))

    def _pair(self, place: Place) -> tuple[Array, Array]:
        """Each element's error, and the smaller of its two magnitudes."""
        old, new = (np.where(self._skipped[place], 0, widened(side[place])) for side in (self._old, self._new))
        return np.abs(new - old), np.minimum(np.abs(old), np.abs(new))

    def _has_suspects(self, place: Place) -> bool:
        if self._old[place].tobytes() == self._new[place].tobytes():
            return False
        error, magnitude = self._pair(place)
        return bool((error > own_rounding(self._allowance, magnitude)).any())

    def _slab(self, place: Place) -> _Slab:
        allowance, (error, magnitude) = self._allowance, self._pair(place)
        of_rows, of_columns = self._scales
        by_row = allowance.ceiling * np.maximum(magnitude, of_rows[place[0], None]) + allowance.step
        ceiling = np.maximum(by_row, np.maximum(allowance.ceiling * of_columns[place[1]], allowance.floor))
        own = own_rounding(allowance, magnitude)
        return _Slab(
            error=error / ceiling,
            is_in_sum=error <= allowance.floor,
            own=own / by_row,
            last_place=(allowance.epsilon * magnitude + allowance.step) / by_row,
            counts=(magnitude > 0) | (error > 0),
            is_suspect=error > own,
            needs_cancellation=error > allowance.ceiling * magnitude + allowance.step,
        )

    @cached_property
    def _scales(self) -> list[Array]:
        """The root mean square of what is not zero in each row of the old output, and in each column."""
        squares = [np.zeros(extent) for extent in self._old.shape]
        counts = [np.zeros(extent) for extent in self._old.shape]
        for place in self._places:
            values = widened(self._old[place])
            is_mask = (values.real <= _MASKED) & (values == widened(self._new[place]))
            magnitude = np.where(self._skipped[place] | is_mask, 0, np.abs(values))
            squared = np.square(np.minimum(magnitude, _LARGEST_SQUARED))
            for kept_axis, summed_axis in ((0, 1), (1, 0)):
                squares[kept_axis][place[kept_axis]] += squared.sum(summed_axis)
                counts[kept_axis][place[kept_axis]] += np.count_nonzero(magnitude, summed_axis)
        return [np.sqrt(total / np.maximum(count, 1)) for total, count in zip(squares, counts, strict=True)]
