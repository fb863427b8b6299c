"""Holds the values that one run kept of a case against those that another kept."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import ml_dtypes
import numpy as np
from msgspec import Struct

from ..common.text import plural, some
from .kept import MOST_FOR_A_CASE, KeptError, Store, bytes_needed
from .results import DIVERGED, ErrorMap, Finding, KeptOutput, Result
from .rounding import Array, Rounding, own_rounding, slabs, widened

# The symptoms, the gravest first, each with its words.
PATTERNS = {
    "shape": "another shape",
    "never_written": "elements no longer written",
    "nonfinite": "NaN or infinity differs",
    "many_elements": "elements differ",
    "one_element": "one element differs",
}
Hindrance = Literal["inputs", "budget", "disk", "too_large", "file"]
# A third launch strays further than the second did about as often as not, but seldom twice as far.
_VARIATION_FACTOR = 2
# From this many varying elements on, others may vary next time, if they lie within some usual gaps of one.
_SCATTERED, _USUAL_GAPS = 8, 16
_MAP_ROWS, _MAP_COLUMNS = 12, 32


class Difference(Struct, omit_defaults=True):
    """One way in which one output diverged. `index`, `old` and `new` are those of the element that is furthest off."""

    output: str
    pattern: str
    message: str
    elements: int | None = None
    index: tuple[int, ...] | None = None
    old: str | None = None  # as text, since JSON has neither NaN nor complex numbers
    new: str | None = None
    error: float | None = None
    map: ErrorMap | None = None

    @property
    def finding(self) -> Finding:
        return Finding(DIVERGED, self.message, self.pattern, self.map, self.elements)


class Obstacle(NamedTuple):
    """Why values that may differ cannot be judged."""

    kind: Hindrance
    message: str


@dataclass
class Comparison:
    """The case diverged if there are `differences`. With neither those nor an obstacle, the values agree."""

    is_identical: bool = False  # in both launches
    differences: list[Difference] = field(default_factory=list)
    obstacle: Obstacle | None = None


class Values(NamedTuple):
    """Matrices of an output's rows."""

    first: Array
    second: Array | None
    unwritten: Array


def compare_kept(old: Result, new: Result, old_store: Store, new_store: Store) -> Comparison | None:
    """None unless both kept values."""
    if not old.kept or not new.kept:
        return None
    if [_call_of(kept) for kept in old.kept] != [_call_of(kept) for kept in new.kept]:
        return Comparison(obstacle=Obstacle("inputs", "the two runs gave it different inputs"))
    comparison = Comparison(is_identical=True)
    for was, now in zip(old.kept, new.kept, strict=True):
        if _outcome_of(was) != _outcome_of(now):
            comparison.is_identical = False
            with np.errstate(all="ignore"):
                _compare_output(comparison, was, now, old_store, new_store)
    if comparison.obstacle and max(bytes_needed([old]), bytes_needed([new])) > MOST_FOR_A_CASE:
        limit = f"{MOST_FOR_A_CASE >> 20:,} MiB"
        comparison.obstacle = Obstacle("too_large", f"{comparison.obstacle.message}. One case may keep only {limit}")
    comparison.differences.sort(key=lambda difference: list(PATTERNS).index(difference.pattern))
    return comparison


def read_output(store: Store, kept: KeptOutput) -> Values:
    """Raises KeptError."""
    size, columns = math.prod(kept.shape), kept.shape[-1] if kept.shape else 1
    is_bfloat16 = kept.dtype == "bfloat16" or kept.dtype.startswith(("float8_", "float6_", "float4_", "hifloat8"))

    def matrix(flat: Array) -> Array:
        return flat.reshape(size // max(columns, 1), columns)

    try:
        dtype = np.dtype(ml_dtypes.bfloat16 if is_bfloat16 else kept.dtype)
        first = matrix(np.frombuffer(store.read(kept.first), dtype))
        second = matrix(np.frombuffer(store.read(kept.second), dtype)) if kept.second else None
        if kept.unwritten is None:
            return Values(first, second, np.zeros(first.shape, bool))
        unwritten = np.unpackbits(np.frombuffer(store.read(kept.unwritten), np.uint8), count=size)
        return Values(first, second, matrix(unwritten.view(bool)))
    except (TypeError, ValueError):
        raise KeptError(f"the file {kept.first} does not hold {kept.dtype}{list(kept.shape)}") from None


def _call_of(kept: KeptOutput) -> tuple[object, ...]:
    return kept.name, kept.dtype, kept.inputs


def _outcome_of(kept: KeptOutput) -> tuple[object, ...]:
    return kept.first, kept.second, kept.unwritten, kept.shape, kept.reported_shape


def _compare_output(found: Comparison, old: KeptOutput, new: KeptOutput, old_store: Store, new_store: Store) -> None:
    if (old.shape, old.reported_shape) != (new.shape, new.reported_shape):
        was, now = (list(kept.shape if kept.reported_shape is None else kept.reported_shape) for kept in (old, new))
        found.differences.append(Difference(new.name, "shape", f"{new.name} has the shape {now}, and had {was}"))
        return
    if (old.first, old.unwritten) == (new.first, new.unwritten) and new.second is None:
        return  # it has only ceased to vary
    obstacle = _why_dropped(old, "old") or _why_dropped(new, "new")
    if obstacle is None:
        try:
            pair = _Pair(old, read_output(old_store, old), read_output(new_store, new))
        except KeptError as error:
            obstacle = Obstacle("file", str(error))
        else:
            found.differences += pair.differences()
            return
    message = f"{new.name} {_where_digests_differ(old, new)}, and {obstacle.message}"
    found.obstacle = found.obstacle or Obstacle(obstacle.kind, message)


def _why_dropped(kept: KeptOutput, side: str) -> Obstacle | None:
    if kept.dropped is None:
        return None
    if kept.dropped == "disk":
        return Obstacle("disk", f"the {side} run found no room on the disk for its values")
    return Obstacle("budget", f"its values were over the {side} run's --max-kept-bytes")


def _where_digests_differ(old: KeptOutput, new: KeptOutput) -> str:
    before, after = old.blocks.split(), new.blocks.split()
    changed = [number for number, (was, now) in enumerate(zip(before, after, strict=False)) if was != now]
    if not changed:
        return "is not the same in both runs"
    length, longer = divmod(math.prod(new.shape), len(after))
    starts = [number * length + min(number, longer) for number in range(len(after) + 1)]
    spans = (f"{starts[number]:,} to {starts[number + 1] - 1:,}" for number in changed)
    return f"has other bits in {len(changed)} of {plural(len(after), 'block')} (elements {some(spans, 2)})"


class _Pair:
    """One output in both runs. Each launch of the new run is held against the old run's first."""

    def __init__(self, kept: KeptOutput, old: Values, new: Values) -> None:
        self._kept, self._old, self._new = kept, old, new
        self._unwritten = old.unwritten | new.unwritten

    def differences(self) -> Iterator[Difference]:
        lost = self._new.unwritten & ~self._old.unwritten
        if lost.any():
            index = self._index(int(lost.argmax()))
            message = f"{self._count(lost)} no longer written, the first at {list(index)}"
            yield Difference(self._kept.name, "never_written", message, int(lost.sum()), index, map=_map_of(lost))
        found = list(self._of_launch(self._new.first, ""))
        if not found and self._new.second is not None:
            found = list(self._of_launch(self._new.second, ", in the second launch"))
        yield from found

    def _of_launch(self, new: Array, remark: str) -> Iterator[Difference]:
        old, allowance = self._old.first, self._kept.allowance
        excused = self._within_variation(new)
        if allowance is None:
            wrong = (old != new) & ~self._unwritten & ~excused
            how = "different"
        else:
            is_special = ~(np.isfinite(old) & np.isfinite(new))
            special = self._beyond_own_rounding(new) & is_special & ~excused if is_special.any() else is_special
            if special.any():
                yield self._difference("nonfinite", special, new, f"NaN or infinite in another way{remark}")
            wrong = Rounding(old, new, is_special | self._unwritten, allowance).unexplained(excused)
            how = "further off than rounding explains"
        if wrong.any():
            pattern = "one_element" if np.count_nonzero(wrong) == 1 else "many_elements"
            yield self._difference(pattern, wrong, new, f"{how}{remark}")

    def _beyond_own_rounding(self, other: Array) -> Array:
        """Where `other` is not the old run's first launch, but for an element's own rounding."""
        old, allowance = self._old.first, self._kept.allowance
        if allowance is None:
            return (old != other) & ~self._unwritten
        beyond = np.empty(old.shape, bool)
        for place in slabs(*old.shape):
            was, now = widened(old[place]), widened(other[place])
            error = np.abs(now - was)
            is_near = np.isfinite(error) & (error <= own_rounding(allowance, np.minimum(np.abs(was), np.abs(now))))
            beyond[place] = ~(is_near | _are_same(was, now))
        return beyond & ~self._unwritten

    def _within_variation(self, new: Array) -> Array:
        """The elements that are off no further than the old run's two launches were, and where they were."""
        first, second = self._old.first, self._old.second
        excused = np.zeros(first.shape, bool)
        if second is None or not len(varied := np.flatnonzero(self._beyond_own_rounding(second))):
            return excused
        variation = _distance(first.flat[varied], second.flat[varied])
        room = _VARIATION_FACTOR * variation.max(where=np.isfinite(variation), initial=0)
        off = np.flatnonzero(self._beyond_own_rounding(new))
        reach = _USUAL_GAPS * np.median(np.diff(varied)) if len(varied) >= _SCATTERED else 0
        is_nearby = np.searchsorted(varied, off + reach, "right") > np.searchsorted(varied, off - reach, "left")
        is_close = _distance(first.flat[off], new.flat[off]) <= room
        excused.flat[off] = (is_nearby & is_close) | _are_same(second.flat[off], new.flat[off])
        return excused

    def _difference(self, pattern: str, wrong: Array, new: Array, how: str) -> Difference:
        error, position = self._furthest(wrong, new)
        index = self._index(position)
        was, now = (_number_text(side.flat[position]) for side in (self._old.first, new))
        message = f"{self._count(wrong)} {how}: {self._kept.name}{list(index)} was {was} and is {now}"
        size = error if math.isfinite(error) else None
        if size is not None:
            message += f", off by {size:.3g}"
        return Difference(self._kept.name, pattern, message, int(wrong.sum()), index, was, now, size, _map_of(wrong))

    def _furthest(self, wrong: Array, new: Array) -> tuple[float, int]:
        """Its error, and its position in row-major order."""
        columns, worst = wrong.shape[1], (-1.0, 0)
        for place in slabs(*wrong.shape):
            if wrong[place].any():
                errors = np.where(wrong[place], _distance(self._old.first[place], new[place]), -1)
                row, column = np.unravel_index(errors.argmax(), errors.shape)
                if errors[row, column] > worst[0]:
                    worst = float(errors[row, column]), int((place[0].start + row) * columns + place[1].start + column)
        return worst

    def _index(self, position: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(position, self._kept.shape)))

    def _count(self, mask: Array) -> str:
        count = np.count_nonzero(mask)
        return f"{count:,} of {plural(mask.size, 'element')} of {self._kept.name} {'is' if count == 1 else 'are'}"


def _are_same(one: Array, other: Array) -> Array:
    """Any NaN is the same as any other."""
    if one.dtype.kind == "c":
        return _are_same(one.real, other.real) & _are_same(one.imag, other.imag)
    return (one == other) | (np.isnan(one) & np.isnan(other))


def _distance(one: Array, other: Array) -> Array:
    """Infinite where either is not finite. Integers are subtracted first, as float64 cannot tell large ones apart."""
    if one.dtype.kind in "iub":
        return (np.maximum(one, other).astype(np.uint64) - np.minimum(one, other).astype(np.uint64)).astype(np.float64)
    return np.nan_to_num(np.abs(widened(other) - widened(one)), nan=np.inf, posinf=np.inf)


def _number_text(value: np.generic) -> str:
    return f"{float(value):.4g}" if value.dtype == ml_dtypes.bfloat16 else str(value)


def _map_of(wrong: Array) -> ErrorMap:
    rows, columns = wrong.shape
    cells = [
        "".join(str(math.ceil(9 * cell.mean()) or ".") for cell in np.array_split(band, min(columns, _MAP_COLUMNS), 1))
        for band in np.array_split(wrong, min(rows, _MAP_ROWS))
    ]
    return ErrorMap(rows, columns, cells)
