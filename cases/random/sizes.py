"""Random sizes: log-uniform, and mostly on or next to a length at which kernels change their way."""

import math
from bisect import bisect_right
from functools import cache

from ...golden.layout import Shape
from ...golden.targets import BLOCK_BYTES, CHIPS, REFERENCE_CHIP, REPEAT_BYTES
from ..derive.shapes import BOUNDARIES
from .chance import Chance

# The elements of the shape under test, as powers of 2, and how many cases in 100 have so many.
_ROOMS = {(0, 7): 10, (7, 13): 17, (13, 17): 25, (17, 20): 39, (20, 22): 8, (22, 23): 1}
_RANKS = {0: 1, 1: 12, 2: 30, 3: 24, 4: 16, 5: 7, 6: 4, 7: 3, 8: 3}
_LONG_AXES = {1: 2, 2: 8, 3: 4, 8: 1}
LONGEST_SHORT_AXIS = 9
_EMPTY_PERCENT, _LONG_ROWS_PERCENT, _ALIGNED_PERCENT = 2, 50, 12
# Heads, hidden sizes, feed-forward sizes and vocabularies of Llama, Qwen, DeepSeek, BERT and GPT-2.
_OF_MODELS = (
    *(12, 14, 28, 40, 80, 96, 192, 576, 768, 896, 1536, 3072, 3584, 5120, 7168),
    *(11_008, 13_824, 14_336, 18_944, 28_672, 30_522, 32_000, 50_257, 128_256, 151_936),
)
_CORES = sorted({chip.cores for chip in CHIPS if chip.cores > 1})
_FEW_NUMBERS = 16


@cache
def _landmarks(width: int) -> list[int]:
    return sorted({at(chip, width) // width for at in BOUNDARIES.values() for chip in CHIPS} | set(_OF_MODELS))


class Sizes:
    """Of one case, whose elements are `width` bytes wide."""

    def __init__(self, chance: Chance, width: int) -> None:
        self._chance, self._width = chance, width
        # Models have every size aligned at once, and kernels have paths for just that.
        self._is_aligned = chance.percent(_ALIGNED_PERCENT)
        fewest, most = chance.weighted(_ROOMS)
        # Wide elements fill the cores' buffers sooner, and cost more.
        self.room = max(chance.log_uniform(1 << fewest, (1 << most) - 1) * 4 // max(width, 4), 1)

    def shape(self, ranks: tuple[int, int], elements: int) -> Shape:
        """Some axes share most of the elements, and the others are short."""
        chance = self._chance
        rank = chance.weighted({rank: _RANKS.get(rank, 1) for rank in range(ranks[0], ranks[1] + 1)})
        axes = chance.shuffled(range(rank))
        if rank and chance.percent(_LONG_ROWS_PERCENT):
            axes = list(dict.fromkeys([axes[0], rank - 1, *axes]))
        count = chance.weighted(_LONG_AXES)
        long, short = axes[:count], axes[count:]
        extents = [1] * rank
        for axis in short:
            extents[axis] = chance.log_uniform(1, min(LONGEST_SHORT_AXIS if len(short) < 2 else 3, elements))
            elements //= extents[axis]
        for done, axis in enumerate(long):
            extents[axis] = self._near_boundary(self._share_of(elements, len(long) - done))
            elements = max(elements // extents[axis], 1)
        if rank and chance.percent(_EMPTY_PERCENT):
            extents[axes[-1]] = 0
        return tuple(extents)

    def _share_of(self, elements: int, axes: int) -> int:
        """For one of so many axes: any share, about an equal one, or just enough to give each core a few."""
        if axes == 1:
            return elements
        way = self._chance.weighted({"any": 3, "equal": 4, "cores": 3})
        if way == "any":
            return self._chance.log_uniform(1, elements)
        if way == "cores":
            return min(self._chance.log_uniform(REFERENCE_CHIP.cores + 1, 3 * REFERENCE_CHIP.cores), elements)
        equal = 1 << (elements.bit_length() // axes)
        return min(self._chance.log_uniform(max(equal // 3, 1), equal * 3), elements)

    def number(self, low: int, high: int | None) -> int:
        chance = self._chance
        if high is None:
            most = self.room if chance.percent(30) else 8 * math.isqrt(self.room)
            return max(self._near_boundary(chance.log_uniform(max(low, 0), max(most, low, 8))), low)
        if high - low < _FEW_NUMBERS:
            return chance.between(low, high)
        if low < 0:
            is_negative = high <= 0 or chance.percent(50)
            return -self.number(max(-high, 0), -low) if is_negative else self.number(0, high)
        way = chance.weighted({"log": 5, "even": 3, "top": 1})
        if way == "top":
            return high - chance.between(0, 2)
        drawn = chance.log_uniform(low, high) if way == "log" else chance.between(low, high)
        return min(max(self._near_boundary(drawn), low), high)

    def _near_boundary(self, length: int) -> int:
        """At least about half of `length`, and at most one more."""
        chance = self._chance
        if self._is_aligned and length >= _FEW_NUMBERS:
            unit = chance.one_of([unit for unit in (16, 64, 128, 256) if unit <= length])
            return length // unit * unit
        kind = chance.weighted({"any": 3, "power": 2, "multiple": 3, "landmark": 2})
        if kind == "any" or length < _FEW_NUMBERS // 2:
            return length
        boundary = 1 << (length.bit_length() - 1)
        if kind == "multiple":
            units = (8, 16, 32, 128, 1024, BLOCK_BYTES // self._width, REPEAT_BYTES // self._width, *_CORES)
            unit = chance.one_of([unit for unit in units if unit <= length])
            boundary = length // unit * unit
        if kind == "landmark":
            marks = _landmarks(self._width)
            near = marks[bisect_right(marks, length // 2) : bisect_right(marks, length)]
            boundary = chance.one_of(near or [boundary])
        return boundary + chance.one_of((-1, 0, 0, 1))
