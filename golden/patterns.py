"""Classes of values that aim at a kernel's arithmetic: around a threshold, far from zero, or in one place of each row.

A name says all, so an id or a case file rebuilds the data from it. As in data.py, only IEEE arithmetic is used.
"""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from .dtypes import Array, DType
from .layout import Shape


@dataclass(frozen=True)
class Stretch:
    """The elements of a tensor that are made at once."""

    dtype: DType
    shape: Shape
    start: int
    count: int
    fractions: Callable[[], Array]  # one for each element, in [0, 1), and new ones at each call

    def uniform(self, low: float, high: float) -> Array:
        return low + self.fractions() * (high - low)

    def whole(self, low: Any, high: Any) -> Array:
        """Both bounds are included."""
        return low + (self.fractions() * (high - low + 1)).astype(np.int64)

    def signs(self) -> Array:
        return self.whole(0, 1) * 2 - 1 if self.dtype.limits[0] < 0 else np.ones(self.count, np.int64)

    def places(self) -> list[tuple[Array, int]]:
        """For each dimension that is longer than 1: the elements' indices, and its length."""
        lengths = [length for length in self.shape if length > 1] or [1]
        return list(
            zip(np.unravel_index(np.arange(self.start, self.start + self.count), lengths), lengths, strict=True)
        )


Pattern = Callable[[Stretch], Array]


def _around(point: float, at: Stretch) -> Array:
    """Half lie within four steps of the point, and the rest ever further off, up to a quarter of its size."""
    steps = at.whole(-4, 4)
    if not at.dtype.is_inexact:
        return steps + int(np.clip(point, -(2**62), 2**62))
    if point == 0:
        return np.ldexp(steps * at.uniform(1, 2), at.whole(-30, -6))
    step = max(math.ldexp(at.dtype.epsilon, math.frexp(point)[1] - 1), at.dtype.smallest)
    further = point * np.ldexp(at.uniform(-1, 1), at.whole(-10, -2))
    return point + np.where(at.whole(0, 1), steps * step, further)


def _mean(mean: float, at: Stretch) -> Array:
    """A deviation of about 1, or of one step where steps are wider."""
    step = math.ldexp(at.dtype.epsilon, math.frexp(mean)[1] - 1) if at.dtype.is_inexact else 1
    return mean + at.uniform(-2, 2) * max(step, 1)


def _within(reach: float, at: Stretch) -> Array:
    return at.fractions() * reach * at.signs()


def _spread(at: Stretch) -> Array:
    """Every magnitude is as likely, from below the smallest float16 to beyond the largest int32."""
    if at.dtype.is_inexact:
        lowest, highest = (math.frexp(limit)[1] - 1 for limit in (at.dtype.smallest, at.dtype.limits[1]))
        return np.ldexp(at.uniform(1, 2), at.whole(max(lowest, -27), min(highest, 33))) * at.signs()
    width = min(int(at.dtype.limits[1]).bit_length(), 63)
    bits = at.whole(2**30, 2**31 - 1) << 32 | at.whole(0, 2**32 - 1)
    return (bits >> at.whole(63 - width, 62)) * at.signs()


def _midway(at: Stretch) -> Array:
    """Halfway between two neighbours of bfloat16, float16 or float32, and one step to either side."""
    digits = np.array([8, 11, 24]).take(at.whole(0, 2))
    odd = (at.whole(0, 2**24 - 1) | 2**24) >> (24 - digits) | 1
    if at.dtype.is_inexact:
        return np.ldexp(odd * (1 + at.whole(-1, 1) * at.dtype.epsilon), at.whole(-16, 15) - digits) * at.signs()
    room = np.maximum(min(at.dtype.bits, 63) - 2 - digits, 0)
    return ((odd << at.whole(0, room)) + at.whole(-1, 1)) * at.signs()


def _lossy(at: Stretch) -> Array:
    """Float16, bfloat16 and HF32 all make these smaller, whether they round or cut, so the losses add up."""
    return 1 + at.whole(0, 31) * 2.0**-7 + at.uniform(0.75, 1) * 2.0**-12


def _assorted(at: Stretch) -> Array:
    """So many are special that in two operands each special value meets each other one."""
    low, high = at.dtype.limits
    if not at.dtype.is_inexact:
        ends = np.array([0, 1, -1, 2, low, min(high, 2**63 - 1)])
        return np.choose(at.whole(0, 2), [ends.take(at.whole(0, len(ends) - 1)), at.whole(-9, 9), _spread(at)])
    special = np.array([0.0, -0.0, 1, -1, low, high, math.inf, -math.inf, math.nan])
    kinds = [special.take(at.whole(0, len(special) - 1)), _halves(at), _within(5, at), _spread(at)]
    return np.choose(at.whole(0, len(kinds) - 1), kinds)


def _halves(at: Stretch) -> Array:
    return at.whole(-13, 13) / 2


# The middle and the reach of each band of rows.
_BANDS = np.array([(0, 5), (0, 600), (-150, 4), (0, 0.003), (0, 0), (100, 2), (0, 5)])


def _uneven(at: Stretch) -> Array:
    """Bands of rows differ in size and mean, so one that takes another's statistic shows."""
    width = at.shape[-1] if at.shape else 1
    rows = np.arange(at.start, at.start + at.count) // width
    middle, reach = _BANDS.take(rows * len(_BANDS) // (math.prod(at.shape) // width), axis=0).T
    return middle + reach * at.uniform(-1, 1)


def _ramp(rise: float, at: Stretch) -> Array:
    """Along every dimension, so that a running maximum changes with each tile, or never after the first."""
    places = at.places()
    height = sum(index / length - 0.5 for index, length in places)
    return height * rise + at.uniform(-1, 1)


# Whether an index is in the place. A run leaves a 64th of a row, so that it covers whole tiles of a long one.
_PLACES: dict[str, Callable[[Array, int], Array]] = {
    "first": lambda index, length: index == 0,
    "middle": lambda index, length: index == length // 2,
    "last": lambda index, length: index == length - 1,
    "leading": lambda index, length: index < length - 1 - length // 64,
    "trailing": lambda index, length: index > length // 64,
}
_PLANTED: dict[str, Callable[[DType], float]] = {
    "nan": lambda dtype: math.nan,
    "inf": lambda dtype: math.inf,
    "minus-inf": lambda dtype: -math.inf,
    "lowest": lambda dtype: dtype.limits[0],
    "peak": lambda dtype: 3000,
    "zero": lambda dtype: 0,
}


def _planted(value: str, place: str, at: Stretch) -> Array:
    """The place holds in every dimension at once, so it shows whichever one an operator takes for its rows."""
    if place == "rows":
        is_planted = np.any([index == 0 for index, _ in at.places()], axis=0)
    else:
        is_planted = np.all([_PLACES[place](index, length) for index, length in at.places()], axis=0)
    return np.where(is_planted, _PLANTED[value](at.dtype), _within(5 if at.dtype.is_inexact else 100, at))


_PLAIN: dict[str, Pattern] = {
    "spread": _spread,
    "midway": _midway,
    "lossy": _lossy,
    "halves": _halves,
    "assorted": _assorted,
    "uneven": _uneven,
    "constant": lambda at: np.full(at.count, 3.0),
    "rising": partial(_ramp, 200),
    "falling": partial(_ramp, -200),
}
_PLACED: dict[str, Pattern] = {
    f"{value}-{place}": partial(_planted, value, place) for value in _PLANTED for place in (*_PLACES, "rows")
}
_NUMBERED = {"around": _around, "mean": _mean, "within": _within}

PATTERNS = (*_PLAIN, *_PLACED)
NUMBERED_NAME = rf"^({'|'.join(_NUMBERED)})_(-?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]{{1,2}})?)$"
SHOWN = (*_PLAIN, "around_88.7", "mean_1000", "within_300", "minus-inf-leading", "nan-last")


def numbered(kind: str, number: float) -> str:
    return f"{kind}_{number if isinstance(number, int) else format(number + 0.0, '.8g')}"


def _parts(name: str) -> tuple[str, float] | None:
    found = re.fullmatch(NUMBERED_NAME, name)
    return (found[1], float(found[2])) if found and math.isfinite(float(found[2])) else None


@cache
def pattern_named(name: str) -> Pattern | None:
    if parts := _parts(name):
        return partial(_NUMBERED[parts[0]], parts[1])
    return _PLAIN.get(name) or _PLACED.get(name)


@cache
def suits(name: str, dtype: DType) -> bool:
    """Whether the dtype holds what the name is about. If not, the nearest values that it does hold stand in."""
    if dtype.kind == "bool" or dtype.is_minifloat:
        return False
    if parts := _parts(name):
        kind, number = parts
        smallest = dtype.part.smallest_normal if dtype.is_inexact and kind == "within" else 0
        is_whole_enough = dtype.is_inexact or kind != "within" or abs(number) > 1
        return dtype.limits[0] <= number <= dtype.limits[1] and abs(number) >= smallest and is_whole_enough
    return dtype.is_inexact or not name.startswith(("nan-", "inf-", "lossy"))


def pattern_bits(pattern: Pattern, at: Stretch) -> Array:
    values, (low, high) = pattern(at), at.dtype.limits
    if at.dtype.is_inexact:
        return at.dtype.encode(np.where(np.isinf(values), values, np.clip(values, low, high)))
    if values.dtype.kind == "f":
        # The largest 64-bit integer is not a float.
        values = np.clip(np.rint(np.nan_to_num(values)), -(2.0**63), math.nextafter(2.0**63, 0)).astype(np.int64)
    return at.dtype.encode(np.clip(values, low, min(high, 2**63 - 1)))
