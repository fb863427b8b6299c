"""Explanations in which right values stand in wrong places."""

import math
from collections.abc import Iterator

import numpy as np

from ....common.text import plural
from ....golden.dtypes import Array
from ....golden.layout import Shape
from .evidence import CHANCE, Claim, Evidence
from .spread import Spread, chunks
from .values import words_of

_PROBES = 48
_MOST_SOURCES = 1 << 16
_MOST_TRIED = 3
_MOST_DISTANCES = 6
# A part of a tensor that is displaced by more than this repeats another part, and is not called shifted.
_NEAR = 64


class Moves:
    def __init__(self, evidence: Evidence, spread: Spread) -> None:
        self.evidence, self.spread = evidence, spread
        self.actual, self.expected = words_of(evidence.actual), words_of(evidence.golden)
        self._sample = self.expected[:: max(spread.size // 4093, 1) | 1]

    def _probes(self, bad: Array, start: int) -> Array:
        """Some bad elements from `start` on, those with the rarest values first."""
        probes = np.flatnonzero(bad[start : start + 64 * _PROBES])[:_PROBES] + start
        return probes[np.argsort(self._commonness(probes), kind="stable")]

    def _commonness(self, probes: Array) -> Array:
        return np.count_nonzero(self._sample == self.actual[probes][:, None], axis=1) / len(self._sample)

    def _distances(self, probes: Array, seeds: int = 1) -> Iterator[tuple[int, int]]:
        """How far before a probe its value is due, for the distances that suit most probes; each with that probe."""
        uncommon = probes[self._commonness(probes) < 0.6]
        spacing = max(len(probes) // seeds, 1)
        for seed in uncommon[::spacing][:seeds].tolist():
            value = self.actual[seed]
            sources = [np.flatnonzero(self.expected[part] == value) + part.start for part in chunks(self.spread.size)]
            distances = seed - np.concatenate(sources)
            distances = distances[np.argsort(np.abs(distances), kind="stable")[:_MOST_SOURCES]]
            suited = np.zeros(len(distances), np.int64)
            for probe in probes[:: 1 + len(distances) // 16384].tolist():
                suited += self.expected.take(probe - distances, mode="clip") == self.actual[probe]
            yield from ((int(distances[i]), seed) for i in np.argsort(-suited, kind="stable")[:_MOST_TRIED])

    def _is_telling(self, matched: Array, choices: int) -> bool:
        """Whether these elements would hardly match by chance, at one of so many distances."""
        _, distinct = np.unique(self.actual[matched].view(f"V{self.actual.itemsize}"), return_index=True)
        if len(distinct) < 2:
            return False
        # A value that is due just once in a small tensor is still one of very many that the dtype has.
        shares = self._commonness(matched[distinct])
        shares = np.where(shares > 1.5 / len(self._sample), shares, 2.0 ** -min(self.evidence.dtype.bits - 2, 16))
        return float(np.prod(shares)) * choices < CHANCE

    def shifted(self) -> Claim | None:
        spread, shape = self.spread, self.evidence.shape
        middle = (spread.first + spread.last) // 2
        probes = self._probes(spread.bad, spread.first if spread.count <= 4 * _PROBES else self._next_bad(middle))
        for distance, seed in dict(self._distances(probes, seeds=2)).items():
            if not distance or spread.first >= abs(distance) > _NEAR:
                continue
            steps = np.subtract(np.unravel_index(seed, shape), np.unravel_index(seed - distance, shape))
            for seen_as, shift in dict.fromkeys([((spread.size,), (distance,)), (shape, tuple(steps.tolist()))]):
                sourceless = self._check_shift(seen_as, shift, probes)
                if sourceless is not None:
                    but = f", but for {sourceless:,} at the edge" if sourceless else ""
                    return Claim("shifted", f"is shifted {_shift_words(shift, spread.columns)}{but}")
        return None

    def _next_bad(self, start: int) -> int:
        return start + int(self.spread.bad[start:].argmax())

    def _probes_bear_out(self, shape: Shape, shift: tuple[int, ...], probes: Array) -> bool:
        """A quick look at a few elements, before all are compared."""
        sources = np.array(np.unravel_index(probes, shape)).T - shift
        inside = ((sources >= 0) & (sources < shape)).all(axis=1)
        due = self.expected[np.ravel_multi_index(tuple(sources[inside].T), shape)]
        if (self.actual[probes[inside]] != due).any():
            return False
        return self._is_telling(probes[inside], 2 * max(map(abs, shift)))

    def _check_shift(self, shape: Shape, shift: tuple[int, ...], probes: Array) -> int | None:
        """None unless every bad element that has a source holds it. Else how many have none."""
        spread = self.spread
        if 2 * math.prod(extent - abs(step) for extent, step in zip(shape, shift, strict=True)) < spread.size:
            return None
        if not self._probes_bear_out(shape, shift, probes):
            return None
        to = tuple(slice(max(step, 0), extent + min(step, 0)) for extent, step in zip(shape, shift, strict=True))
        of = tuple(slice(max(-step, 0), extent - max(step, 0)) for extent, step in zip(shape, shift, strict=True))
        bad, moved = spread.bad.reshape(shape)[to], self.expected.reshape(shape)[of]
        if (bad & (self.actual.reshape(shape)[to] != moved)).any():
            return None
        # Between the first bad element and the last, most of those that the shift would change must be bad.
        changed = np.zeros(shape, bool)
        changed[to] = self.expected.reshape(shape)[to] != moved
        explained = int(np.count_nonzero(bad))
        due_to_change = np.count_nonzero(changed.reshape(-1)[spread.first : spread.last + 1])
        if 4 * explained < 3 * due_to_change or 2 * explained < spread.count:
            return None
        return spread.count - explained

    def repeated(self) -> Claim | None:
        """Each bad element holds what is due earlier, at one of a few distances."""
        spread = self.spread
        found: list[int] = []
        left = spread.bad.copy()
        while left.any():
            start = int(left.argmax())
            probes = self._probes(left, start)
            distance = next((d for d, _ in self._distances(probes) if 0 < d <= start), None)
            if distance is None or len(found) == _MOST_DISTANCES:
                return None
            if not self._is_telling(probes[self.actual[probes] == self.expected[probes - distance]], spread.size):
                return None
            stretch = slice(start, spread.last + 1)
            left[stretch] &= self.actual[stretch] != self.expected[start - distance : spread.last + 1 - distance]
            found.append(distance)
        unit = math.gcd(*found)
        if len(found) == 1:
            how_far = _length_words(unit, spread.columns)
        elif unit > _NEAR:
            how_far = f"a multiple of {plural(unit, 'element')}"
        else:
            how_far = f"{min(found):,} to {max(found):,} elements"
        return Claim("stale", f"holds stale values, each of which belongs {how_far} earlier")


def _length_words(length: int, columns: int) -> str:
    count, noun = (length // columns, "row") if columns > 1 and length % columns == 0 else (length, "element")
    return f"one {noun}" if count == 1 else plural(count, noun)


def _shift_words(shift: tuple[int, ...], columns: int) -> str:
    moved = [(dim, step) for dim, step in enumerate(shift) if step]
    if len(moved) > 1:
        return f"by {list(shift)} along its dimensions"
    dim, step = moved[0]
    direction = "towards the end" if step > 0 else "towards the start"
    if len(shift) == 1:
        return f"by {_length_words(abs(step), columns)} {direction}"
    along = "each row" if dim == len(shift) - 1 else f"dimension {dim}"
    return f"by {_length_words(abs(step), 1)} {direction} of {along}"
