"""The numbers by which a call of any operator can be made smaller. Whether it stays valid is asked later."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import NamedTuple

from ...cases.model import Step
from ...executors.contract.call import Slot, Tensor
from ...executors.contract.described import Described
from ...golden.data import Given
from ...golden.layout import Layout
from .edits import (
    Args,
    Change,
    cut,
    each,
    editing_tensors,
    inputs_of,
    integers_of,
    keeping_members,
    setting_integer,
    setting_offset,
    setting_spare,
)


class Knob(NamedTuple):
    """A number to bring down towards 1. `turn` gives the change that sets it."""

    name: Hashable  # stays the same while the call shrinks
    value: int
    turn: Callable[[int], Change]


class _Reach(Enum):
    """What changes along with an extent, where it is equal to it. Operators tie extents together in all these ways."""

    SAME_AXIS = auto()  # of the other tensors
    ANY_AXIS = auto()  # of the other tensors
    ANY_AXIS_AND_INTEGERS = auto()
    NOTHING = auto()


@dataclass(frozen=True)
class _Extent:
    slot: Slot
    axis: int  # from the end, where operands that broadcast line up
    length: int
    reach: _Reach
    keeps_end: bool  # of pinned values, and not their start

    def resized(self, new: int) -> Change:
        return editing_tensors(partial(self._cut, new), partial(self._integers, new))

    def _cut(self, new: int, slot: Slot, tensor: Tensor) -> Tensor:
        for axis in range(-tensor.rank, 0):
            if tensor.shape[axis] == self.length and self._reaches(slot, axis):
                tensor = cut(tensor, axis, new, self.keeps_end)
        return tensor

    def _reaches(self, slot: Slot, axis: int) -> bool:
        if slot == self.slot:
            return axis == self.axis
        member, own_member = slot[1], self.slot[1]
        is_other_member = member is not None and own_member is not None and member != own_member
        if is_other_member or self.reach is _Reach.NOTHING:
            return False
        return axis == self.axis or self.reach is not _Reach.SAME_AXIS

    def _integers(self, new: int, step: Step) -> Args:
        if self.reach is not _Reach.ANY_AXIS_AND_INTEGERS:
            return {}
        return {
            name: each(step.call.args[name], lambda _, value: new if value == self.length else value)
            for name in step.op.names("int", "ints")
        }


def knobs(step: Step) -> Iterator[Knob]:
    """Those that gain most come first."""
    yield from _list_knobs(step)
    if isinstance(step.op, Described):
        lengths = {length for _, tensor in inputs_of(step) for length in tensor.shape}
        for place, length in enumerate(sorted(lengths, reverse=True)):
            yield Knob(("everywhere", place), length, partial(_everywhere, length))
    yield from _extent_knobs(step)
    for slot, value in integers_of(step):
        yield Knob(slot, abs(value), partial(setting_integer, *slot, value))
    yield from _storage_knobs(step)


def _list_knobs(step: Step) -> Iterator[Knob]:
    lists, inputs = step.op.names("tensors"), inputs_of(step)
    if length := max((len(step.call.args[name] or ()) for name in lists), default=0):
        yield Knob("length", length, lambda count: keeping_members(length, range(count)))
    if lists and inputs:
        yield Knob("cap", max(max(tensor.shape, default=1) for _, tensor in inputs), _capped)


def _everywhere(old: int, new: int) -> Change:
    """No contract makes the outputs follow, and extents that are equal most likely belong together."""

    def edit(slot: Slot, tensor: Tensor) -> Tensor:
        for axis in [axis for axis, extent in enumerate(tensor.shape) if extent == old]:
            tensor = cut(tensor, axis, new)
        return tensor

    return editing_tensors(edit)


def _capped(most: int) -> Change:
    def edit(slot: Slot, tensor: Tensor) -> Tensor:
        for axis, extent in enumerate(tensor.shape):
            if extent > most:
                tensor = cut(tensor, axis, most)
        return tensor

    return editing_tensors(edit)


def _extent_knobs(step: Step) -> Iterator[Knob]:
    inputs = inputs_of(step)
    is_pinned = any(isinstance(tensor.data, Given) for _, tensor in inputs)
    ends = (False, True) if is_pinned else (False,)
    # Of the operands that share an extent, one stands for all.
    slots = {(slot[1], axis, tensor.shape[axis]): slot for slot, tensor in inputs for axis in range(-tensor.rank, 0)}
    for member, axis, length in sorted(slots, key=lambda key: (key[0] or 0, key[1])):
        slot = slots[member, axis, length]
        for keeps_end in ends:
            for reach in _Reach:
                extent = _Extent(slot, axis, length, reach, keeps_end)
                yield Knob((slot, axis, reach, keeps_end), length, extent.resized)


def _storage_knobs(step: Step) -> Iterator[Knob]:
    for slot, tensor in step.call.slots(step.op.tensors):
        if isinstance(tensor.layout, Layout) and tensor.size:
            yield Knob((slot, "offset"), tensor.layout.offset, partial(setting_offset, slot))
            _, last = tensor.layout.span(tensor.shape)
            yield Knob((slot, "spare"), tensor.layout.size - 1 - last, partial(setting_spare, slot))


def ladder(value: int) -> list[int]:
    """Smaller values to try, the smallest first. Faults often hang on a remainder, so some keep that of `value`."""
    rungs = {1, 2, 3}
    for power in (2**exponent for exponent in range(1, value.bit_length())):
        rungs |= {power, power + 1, value % power, power + value % min(power, 256)}
    divisor, rest = 2, value
    while divisor <= min(math.isqrt(rest), 1 << 12):
        if rest % divisor:
            divisor += 1
        else:
            rest //= divisor
            rungs |= {rest, value // divisor, value // rest}
    return sorted(rung for rung in rungs if 0 < rung < value)
