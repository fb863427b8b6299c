"""Says where the bad elements lie, and what those positions are to blocks, tiles and cores."""

import math
from typing import NamedTuple

import numpy as np

from ....common.text import plural
from ....golden.dtypes import DType
from ....golden.targets import BLOCK_BYTES, REPEAT_BYTES, Chip
from .evidence import CHANCE
from .spread import Spread

# A vector instruction counts its repeats in eight bits.
_MOST_REPEATS = 255
_SHORT_TAIL_BYTES = 4096
_FEWEST_WAYS = 20


class Place(NamedTuple):
    """With a `subject`, exactly those elements are bad. A `phrase` follows the verb, and holds every bad element."""

    pattern: str
    subject: str = ""
    phrase: str = ""
    note: str = ""
    single: bool = False


def _end(which: str, count: int) -> str:
    return f"the {which} element" if count == 1 else f"the {which} {count:,} elements"


def _power(position: int, least: int) -> str:
    return f"2^{position.bit_length() - 1}" if position >= least and position.bit_count() == 1 else ""


def _start_of_last(unit: int, size: int) -> int:
    """Where the last block or repeat begins, be it whole or partial."""
    return (size - 1) // unit * unit


class Places:
    def __init__(self, spread: Spread, dtype: DType, chip: Chip) -> None:
        self.spread, self.chip = spread, chip
        self.block, self.repeat = (8 * size // dtype.bits for size in (BLOCK_BYTES, REPEAT_BYTES))
        # How a kernel splits its work cannot be seen from outside, so only the plainest split is tried.
        self.share = -(-spread.size // (chip.cores * self.block)) * self.block
        self.tiles = {
            f"{_MOST_REPEATS} repeats": _MOST_REPEATS * self.repeat,
            **{
                f"a tile of {part} on-chip buffer": chip.buffer_bytes * 8 // (dtype.bits * divisor)
                for divisor, part in ((1, "the whole"), (2, "half the"), (4, "a quarter of the"))
            },
        }

    def find(self) -> Place | None:
        spread = self.spread
        if spread.count == spread.size:
            whole = {1: "its only element", 2: "both elements"}.get(spread.size, f"all {spread.size:,} elements")
            return Place("other", whole, single=spread.size == 1)
        place = self._columns() or self._to_the_end() or self._runs()
        # In a tiny tensor the words are true, and still no sign of a pattern.
        if place and spread.size < _FEWEST_WAYS and math.comb(spread.size, spread.count) < _FEWEST_WAYS:
            return place._replace(pattern="other")
        return place

    def _is_telling(self, region: int) -> bool:
        """Whether it says anything that all bad elements lie among so many."""
        spread = self.spread
        return spread.count == region or (region / spread.size) ** spread.count < CHANCE

    def _columns(self) -> Place | None:
        spread = self.spread
        left, right = spread.column_span
        width = right + 1 - left
        region = width * spread.rows
        is_in_one_row = spread.first // spread.columns == spread.last // spread.columns
        if width == spread.columns or is_in_one_row or 4 * spread.count < region or not self._is_telling(region):
            return None
        if right == spread.columns - 1:
            pattern, part, note = "row_tail", _end("last", width), self._tail_note(left, spread.columns, "row")
        elif left == 0:
            pattern, part, note = "other", _end("first", width), self._length(width)
        else:
            part = f"element {left:,}" if width == 1 else f"elements {left:,} to {right:,}"
            pattern, note = "other", self._length(width)
        if spread.count == region:
            return Place(pattern, f"{part} of each row", note=note, single=width == 1)
        # Where a row's end is wrong by the margin of a few elements, the fault is more likely about the data.
        if 8 * width > 7 * spread.columns:
            return None
        return Place(pattern, phrase=f"only within {part} of a row", note=note)

    def _to_the_end(self) -> Place | None:
        """Some elements of a faulty stretch may be right by chance, so it may have gaps."""
        spread = self.spread
        start, gap = spread.first, spread.widest_gap
        length = spread.size - start
        row, column = divmod(start, spread.columns)
        in_last_block = start >= _start_of_last(self.block, spread.size)
        in_last_repeat = row > 1 and start >= _start_of_last(self.repeat, spread.size) > 0
        stands_out = start > 2 * gap and (2 * gap < length or in_last_block) and self._is_telling(length)
        starts_with_a_row = row > 0 and spread.columns > 1 and column <= gap and (gap < spread.columns or stands_out)
        rows_stand_out = starts_with_a_row and self._is_telling(spread.size - row * spread.columns)
        if not start or not (stands_out or rows_stand_out):
            return None
        power = _power(row, 256)
        if starts_with_a_row and (power or not in_last_repeat):
            return Place("from_row", phrase=f"from row {row:,} on", note=f"that is row {power}" if power else "")
        note = self._tail_note(start, spread.size, "tensor")
        is_short = length <= self.share or length <= min(start, _SHORT_TAIL_BYTES // BLOCK_BYTES * self.block)
        if _power(start, 1 << 15) or not is_short:
            return Place("from_element", phrase=f"from element {start:,} on", note=note)
        if spread.count == length:
            return Place("tensor_tail", _end("last", length), note=note, single=length == 1)
        return Place("tensor_tail", phrase=f"only within {_end('last', length)}", note=note)

    def _runs(self) -> Place | None:
        spread = self.spread
        span = spread.last + 1 - spread.first
        if spread.count == span:
            return self._one_run(span)
        if regular := self._regular_runs():
            return regular
        if 4 * span <= spread.size and (span / spread.size) ** (spread.count - 1) < CHANCE:
            phrase = f"only within elements {spread.first:,} to {spread.last:,}"
            return Place("other", phrase=phrase, note=self._position(spread.first))
        return None

    def _one_run(self, length: int) -> Place:
        first, last = self.spread.first, self.spread.last
        if first == 0:
            return Place("other", _end("first", length), note=self._length(length), single=length == 1)
        which = f"element {first:,}" if length == 1 else f"elements {first:,} to {last:,}"
        note = ", ".join(filter(None, (self._length(length), self._position(first))))
        return Place("other", which, note=note, single=length == 1)

    def _regular_runs(self) -> Place | None:
        runs = self.spread.runs
        if runs is None or len(runs) < 3:
            return None
        lengths, periods = runs[:, 1] - runs[:, 0], np.diff(runs[:, 0])
        # The last core's share is usually shorter, and its run with it.
        is_last_alike = lengths[-1] == lengths[0] and periods[-1] == periods[0]
        regular = len(runs) if is_last_alike else len(runs) - 1
        if regular < 3 or (periods[:-1] != periods[0]).any() or (lengths[:-1] != lengths[0]).any():
            return None
        phrase = f"in {regular:,} runs of {plural(int(lengths[0]), 'element')}, one every {periods[0]:,}"
        phrase += f" from element {self.spread.first:,} on"
        if not is_last_alike:
            phrase += ", and in one more"
        return Place("other", phrase=phrase, note=self._period(int(periods[0])))

    def _tail_note(self, start: int, size: int, of: str) -> str:
        for unit, name in ((self.block, f"{BLOCK_BYTES}-byte block"), (self.repeat, f"{REPEAT_BYTES}-byte repeat")):
            if start == _start_of_last(unit, size):
                return f"the {of}'s last, partial {name}" if size % unit else f"the {of}'s last {name}"
        return self._position(start, in_tensor=of == "tensor")

    def _position(self, start: int, in_tensor: bool = True) -> str:
        if not start:
            return ""
        if power := _power(start, 1 << 15):
            return f"starting at element {power}"
        if in_tensor and self.share > self.repeat:
            core, within = divmod(start, self.share)
            if not within:
                return f"starting where core {core} does, if {self.chip.cores} cores share the work evenly"
            for name, length in self.tiles.items():
                if core and within == length:
                    return f"starting {name} into core {core}, if {self.chip.cores} cores share the work evenly"
        for name, length in self.tiles.items():
            if start == length:
                return f"starting after {name}"
        for unit, name in ((self.repeat, f"{REPEAT_BYTES}-byte repeat"), (self.block, f"{BLOCK_BYTES}-byte block")):
            if start % unit == 0:
                return f"starting with {name} {start // unit:,}"
        return ""

    def _length(self, length: int) -> str:
        for name, size in self.tiles.items():
            if length == size:
                return f"as long as {name}"
        blocks, rest = divmod(length, self.block)
        return "" if rest else f"as long as {plural(blocks, 'block')} of {BLOCK_BYTES} bytes"

    def _period(self, period: int) -> str:
        if period == self.share and period > self.block:
            return f"one for each core, if {self.chip.cores} cores share the work evenly"
        if period == self.spread.columns:
            return "a row apart"
        length = self._length(period)
        return f"a period {length}" if length else ""
