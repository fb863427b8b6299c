"""The ways in which a call of any operator can be made smaller or simpler. Whether they are valid is asked later."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace as changed

from ...cases.model import Step
from ...executors.contract.call import Scalar, Slot, Tensor
from ...golden.data import ORDINARY_DATA, Choice, Given
from ...golden.layout import LAYOUTS, Layout
from .edits import Args, TensorEdit, cut, each, edited, merged, without_axis

Change = Callable[[Step], Step]
# Pinned values of a tensor no larger than this are simplified one by one.
_FEW = 8


class Knob(NamedTuple):
    """A number to bring down towards 1. `turn` gives the change that sets it."""

    value: int
    turn: Callable[[int], Change]


def _tensors(edit: TensorEdit, args: Callable[[Step], Args] = lambda step: {}) -> Change:
    return lambda step: edited(step, args(step), edit)


def _argument(name: str, change: Callable[[Any], Any]) -> Change:
    return lambda step: edited(step, {name: change(step.call.args[name])})


def _inputs(step: Step) -> list[tuple[Slot, Tensor]]:
    return list(step.call.slots(step.op.input_tensors))


def _integers(step: Step) -> list[tuple[str, int | None, int]]:
    return [(name, index, value) for (name, index), value in step.call.slots(step.op.names("int", "ints"))]


def knobs(step: Step) -> Iterator[tuple[Any, Knob]]:
    """Each with a name that stays the same while the call shrinks. Those that gain most come first."""
    inputs = _inputs(step)
    lists = step.op.names("tensors")
    if length := max((len(step.call.args[name] or ()) for name in lists), default=0):
        yield "length", Knob(length, lambda count: _keep_members(length, range(count)))
    if lists and inputs:
        yield "cap", Knob(max(max(tensor.shape, default=1) for _, tensor in inputs), _capped)
    # Operands that broadcast line up from their last dimension.
    axes = {(slot[1], axis, t.shape[axis]): slot for slot, t in inputs for axis in range(-t.rank, 0)}
    pinned = any(isinstance(tensor.data, Given) for _, tensor in inputs)
    for (member, axis, extent), slot in sorted(axes.items(), key=lambda item: (item[0][0] or 0, item[0][1])):
        for from_end in (False, True) if pinned else (False,):
            # Other operators tie an extent to another axis, or to an integer argument.
            for reach in ("axis", "tensors", "integers", "alone"):
                turn = partial(_resized, slot, axis, extent, reach, from_end)
                yield (member, slot[0], axis, reach, from_end), Knob(extent, turn)
    for name, index, value in _integers(step):
        yield (name, index), Knob(abs(value), partial(_set_integer, name, index, value))
    for slot, tensor in step.call.slots(step.op.tensors):
        if isinstance(tensor.layout, Layout) and tensor.size:
            yield (slot, "offset"), Knob(tensor.layout.offset, partial(_set_offset, slot))
            spare = tensor.layout.size - 1 - tensor.layout.span(tensor.shape)[1]
            yield (slot, "spare"), Knob(spare, partial(_set_spare, slot))


def _keep_members(length: int, kept: Any) -> Change:
    def change(step: Step) -> Step:
        names = [name for name in step.op.names("tensors", "scalars") if len(step.call.args[name] or ()) == length]
        return edited(step, {name: [step.call.args[name][index] for index in kept] for name in names})

    return change


def _capped(most: int) -> Change:
    def edit(slot: Slot, tensor: Tensor) -> Tensor:
        for axis, extent in enumerate(tensor.shape):
            tensor = cut(tensor, axis, most) if extent > most else tensor
        return tensor

    return _tensors(edit)


def _resized(own: Slot, axis: int, old: int, reach: str, from_end: bool, new: int) -> Change:
    def edit(slot: Slot, tensor: Tensor) -> Tensor:
        if slot != own if reach == "alone" else None not in (slot[1], own[1]) and slot[1] != own[1]:
            return tensor
        for dim in range(-tensor.rank, 0):
            if tensor.shape[dim] == old and (dim == axis or (reach in ("tensors", "integers") and slot != own)):
                tensor = cut(tensor, dim, new, from_end)
        return tensor

    def integers(step: Step) -> Args:
        names = step.op.names("int", "ints") if reach == "integers" else ()
        return {name: each(step.call.args[name], lambda _, value: new if value == old else value) for name in names}

    return _tensors(edit, integers)


def _set_integer(name: str, index: int | None, old: int, size: int) -> Change:
    new = -size if old < 0 else size
    return _argument(name, lambda value: each(value, lambda at, own: new if (at, own) == (index, old) else own))


def _relaid(own: Slot, change: Callable[[Layout, Tensor], Layout]) -> Change:
    def edit(slot: Slot, tensor: Tensor) -> Tensor:
        is_own = slot == own and isinstance(tensor.layout, Layout)
        return changed(tensor, layout=change(tensor.placement, tensor)) if is_own else tensor

    return _tensors(edit)


def _set_offset(slot: Slot, offset: int) -> Change:
    return _relaid(slot, lambda old, _: Layout(old.strides, offset, (old.size - old.offset + offset,)))


def _set_spare(slot: Slot, spare: int) -> Change:
    return _relaid(slot, lambda old, tensor: changed(old, storage=(old.span(tensor.shape)[1] + 1 + spare,)))


def simplifications(step: Step) -> Iterator[Change]:
    yield from _fewer_members(step)
    yield from _plainer_tensors(step)
    yield from _plainer_arguments(step)
    yield from _fewer_dimensions(step)
    yield from _plainer_values(step)


def _fewer_members(step: Step) -> Iterator[Change]:
    for length in {len(step.call.args[name] or ()) for name in step.op.names("tensors")}:
        run = length // 2
        while run:
            for start in range(0, length, run):
                yield _keep_members(length, [index for index in range(length) if not start <= index < start + run])
            # In a long list, members that are needed only to make up its length are all alike.
            run = run // 2 if 8 * run > length else 0


def _set_fields(own: Slot, **fields: Any) -> Change:
    """A slot without a position stands for all members of a list."""
    return _tensors(lambda slot, t: changed(t, **fields) if own in (slot, (slot[0], None)) else t)


def _targets(step: Step, names: tuple[str, ...]) -> list[tuple[Slot, Tensor]]:
    """Each list as a whole, and then each tensor."""
    whole = [((name, None), member) for name in names for member in step.call.members(name)[:1]]
    return whole + [(slot, tensor) for slot, tensor in step.call.slots(names) if slot[1] is not None]


def _plainer_tensors(step: Step) -> Iterator[Change]:
    yield _tensors(lambda slot, tensor: changed(tensor, format="ND"))
    for slot, tensor in _targets(step, step.op.tensors):
        yield _set_fields(slot, layout="contiguous")
        if isinstance(tensor.layout, Layout):
            yield from (_set_fields(slot, layout=name) for name in LAYOUTS)
            yield from (_set_offset(slot, 0), _set_spare(slot, 0))
        if slot[0] in step.op.mixes and not isinstance(tensor.data, Given | Choice):
            yield _set_fields(slot, dtype=step.call.lead.dtype)


def _plainer_scalar(scalar: Scalar) -> Scalar:
    return scalar if scalar.value == 0 else Scalar(scalar.dtype, scalar.dtype.round(1))


def _plainer_arguments(step: Step) -> Iterator[Change]:
    op = step.op
    yield from (_argument(name, lambda value: None) for name in op.optional if name in op.inputs)
    for name in op.names("ints"):
        length = len(step.call.args[name] or ())
        yield _argument(name, lambda value: each(value, lambda *_: 0))
        yield _argument(name, lambda value: value and value[:-2])
        yield from (_argument(name, partial(_without, index)) for index in range(length))
    yield from (_set_integer(name, index, value, 0) for name, index, value in _integers(step))
    for name in op.scalars:
        yield _argument(name, lambda value: each(value, lambda _, scalar: _plainer_scalar(scalar)))
        yield from (_argument(name, partial(_plainer_member, slot[1])) for slot, _ in step.call.slots([name]))
    yield from (_argument(name, lambda value: each(value, lambda *_: False)) for name in op.names("bool", "bools"))


def _without(index: int, value: list[Any]) -> list[Any]:
    return value[:index] + value[index + 1 :]


def _plainer_member(own: int | None, value: Any) -> Any:
    return each(value, lambda index, scalar: _plainer_scalar(scalar) if index == own else scalar)


def _fewer_dimensions(step: Step) -> Iterator[Change]:
    tensors = [tensor for _, tensor in _inputs(step)]
    rank = max((tensor.rank for tensor in tensors), default=0)
    for axis in range(-rank, 0):
        if any(tensor.rank >= -axis and tensor.shape[axis] == 1 for tensor in tensors):
            dropped = partial(_drop_axis, None, axis)
            yield _tensors(dropped)
            yield _tensors(dropped, partial(_renumbered_axes, rank, rank + axis))
            yield _tensors(dropped, partial(_without_entries, -1 - axis, 2))
            yield _tensors(dropped, partial(_without_entries, rank + axis, 1))
        if any(tensor.rank > -axis and tensor.shape[axis - 1] > 1 for tensor in tensors):
            yield _tensors(lambda slot, tensor, axis=axis: merged(tensor, axis))  # type: ignore[misc]
    for slot, tensor in _inputs(step)[1:]:
        if tensor.shape[:1] == (1,):
            yield _tensors(partial(_drop_axis, slot, -tensor.rank))


def _drop_axis(only: Slot | None, axis: int, slot: Slot, tensor: Tensor) -> Tensor:
    is_spare = only in (None, slot) and tensor.rank >= -axis and tensor.shape[axis] == 1
    return without_axis(tensor, axis) if is_spare else tensor


def _renumbered_axes(rank: int, gone: int, step: Step) -> Args:
    """Integers that may name axes, as they are once one axis is gone."""

    def renumbered(_: int | None, value: int) -> int:
        return value - (gone < value < rank) + (-rank <= value < gone - rank)

    args = {name: step.call.args[name] for name in step.op.names("int", "ints")}
    args = {
        n: [v for v in own if v not in (gone, gone - rank)] if isinstance(own, list) else own for n, own in args.items()
    }
    return {name: each(value, renumbered) for name, value in args.items()}


def _without_entries(position: int, width: int, step: Step) -> Args:
    """Arrays that hold an entry, or a pair, for each axis."""
    arrays = {name: step.call.args[name] for name in step.op.names("ints") if step.call.args[name]}
    return {name: array[: position * width] + array[(position + 1) * width :] for name, array in arrays.items()}


def _plainer_values(step: Step) -> Iterator[Change]:
    # The contract may restrict an input's values, as for indices, and then they stay.
    for slot, tensor in _targets(step, tuple(name for name in step.op.input_tensors if name not in step.op.data)):
        if not isinstance(tensor.data, Given):
            yield _set_fields(slot, data=ORDINARY_DATA)
        elif slot in dict(_inputs(step)):
            for bits in _plainer_bits(tensor, tensor.data):
                yield _tensors(partial(_with_bits, slot, tensor.data, Given(bits)))


def _with_bits(own: Slot, old: Given, new: Given, slot: Slot, tensor: Tensor) -> Tensor:
    return changed(tensor, data=new) if slot == own and tensor.data is old else tensor


def _plainer_bits(tensor: Tensor, data: Given) -> Iterator[Any]:
    """Each value becomes its position, counted from 1, or else a whole number."""
    dtype = tensor.dtype
    counting = dtype.encode(np.arange(tensor.size) % 100 + 1)
    yield counting
    if tensor.size <= _FEW:
        yield from (np.where(np.arange(tensor.size) == index, counting, data.bits) for index in range(tensor.size))
    if dtype.kind == "float" and not dtype.is_minifloat:
        values = dtype.decode(data.bits)
        yield np.where(np.isfinite(values), dtype.encode(np.round(values)), data.bits)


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
