"""The ways in which a call of any operator can be made plainer. Whether they are valid is asked later."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace as changed

from ...cases.model import Step
from ...executors.contract.call import Scalar, Slot, Tensor
from ...executors.contract.described import Described
from ...golden.data import ORDINARY_DATA, Choice, Given
from ...golden.layout import LAYOUTS, Layout
from .edits import (
    Args,
    Change,
    each,
    editing_argument,
    editing_tensors,
    inputs_of,
    integers_of,
    keeping_members,
    merged,
    setting_integer,
    setting_offset,
    setting_spare,
    without_axis,
)

# Pinned values of a tensor no larger than this are simplified one by one.
_FEW = 8
# More than these are worth replacing by drawn ones.
_MANY = 1 << 16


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
                yield keeping_members(length, [index for index in range(length) if not start <= index < start + run])
            # In a long list, members that are needed only to make up its length are all alike.
            run = run // 2 if 8 * run > length else 0


def _setting_fields(own: Slot, **fields: Any) -> Change:
    """A slot without a position stands for all members of a list."""
    return editing_tensors(lambda slot, t: changed(t, **fields) if own in (slot, (slot[0], None)) else t)


def _lists_then_tensors(step: Step, names: tuple[str, ...]) -> list[tuple[Slot, Tensor]]:
    """Each list as a whole, and then each tensor."""
    whole = [((name, None), member) for name in names for member in step.call.members(name)[:1]]
    return whole + [(slot, tensor) for slot, tensor in step.call.slots(names) if slot[1] is not None]


def _plainer_tensors(step: Step) -> Iterator[Change]:
    yield editing_tensors(lambda slot, tensor: tensor if tensor.in_fractals else changed(tensor, format="ND"))
    yield editing_tensors(lambda slot, tensor: changed(tensor, memory=None))
    yield from (_setting_fields(slot, memory=None) for slot, one in step.call.slots(step.op.tensors) if one.memory)
    for slot, tensor in _lists_then_tensors(step, step.op.tensors):
        if tensor.in_fractals:
            yield _setting_fields(slot, layout="contiguous", format="ND")
            yield _setting_fields(slot, layout="nz")
        else:
            yield _setting_fields(slot, layout="contiguous")
        if isinstance(tensor.layout, Layout):
            yield from (_setting_fields(slot, layout=name) for name in LAYOUTS)
            yield from (setting_offset(slot, 0), setting_spare(slot, 0))
        if slot[0] in step.op.mixes and not isinstance(tensor.data, Given | Choice):
            yield _setting_fields(slot, dtype=step.call.lead.dtype)


def _plainer_scalar(scalar: Scalar) -> Scalar:
    return scalar if scalar.value == 0 else Scalar(scalar.dtype, scalar.dtype.round(1))


def _plainer_arguments(step: Step) -> Iterator[Change]:
    op = step.op
    yield from (editing_argument(name, lambda value: None) for name in op.optional if name in op.inputs)
    for name in op.names("ints"):
        length = len(step.call.args[name] or ())
        yield editing_argument(name, lambda value: each(value, lambda *_: 0))
        yield editing_argument(name, lambda value: value and value[:-2])
        yield from (editing_argument(name, partial(_without, index)) for index in range(length))
    yield from (setting_integer(name, index, value, 0) for (name, index), value in integers_of(step))
    for name in op.scalars:
        yield editing_argument(name, lambda value: each(value, lambda _, scalar: _plainer_scalar(scalar)))
        yield from (editing_argument(name, partial(_plainer_member, slot[1])) for slot, _ in step.call.slots([name]))
    yield from (
        editing_argument(name, lambda value: each(value, lambda *_: False)) for name in op.names("bool", "bools")
    )


def _without(index: int, value: list[Any]) -> list[Any]:
    return value[:index] + value[index + 1 :]


def _plainer_member(own: int | None, value: Any) -> Any:
    return each(value, lambda index, scalar: _plainer_scalar(scalar) if index == own else scalar)


def _fewer_dimensions(step: Step) -> Iterator[Change]:
    tensors = [tensor for _, tensor in inputs_of(step)]
    rank = max((tensor.rank for tensor in tensors), default=0)
    for axis in range(-rank, 0):
        if any(tensor.rank >= -axis and tensor.shape[axis] == 1 for tensor in tensors):
            dropped = partial(_drop_axis, None, axis)
            yield editing_tensors(dropped)
            yield editing_tensors(dropped, partial(_renumbered_axes, rank, rank + axis))
            # Pads come in pairs and start at the last axis. Sizes come singly and start at the first.
            yield editing_tensors(dropped, partial(_without_entries, position=-1 - axis, width=2))
            yield editing_tensors(dropped, partial(_without_entries, position=rank + axis, width=1))
        if any(tensor.rank > -axis and tensor.shape[axis - 1] > 1 for tensor in tensors):
            yield editing_tensors(partial(_merge_axis, axis))
    for slot, tensor in inputs_of(step)[1:]:
        if tensor.shape[:1] == (1,):
            yield editing_tensors(partial(_drop_axis, slot, -tensor.rank))


def _merge_axis(axis: int, slot: Slot, tensor: Tensor) -> Tensor:
    return merged(tensor, axis)


def _drop_axis(only: Slot | None, axis: int, slot: Slot, tensor: Tensor) -> Tensor:
    is_spare = only in (None, slot) and tensor.rank >= -axis and tensor.shape[axis] == 1
    return without_axis(tensor, axis) if is_spare else tensor


def _renumbered_axes(rank: int, gone: int, step: Step) -> Args:
    """Integers that may name axes, as they are once one axis is gone."""

    gone_from_end = gone - rank

    def renumbered(_: int | None, axis: int) -> int:
        if gone < axis < rank:
            return axis - 1
        if -rank <= axis < gone_from_end:
            return axis + 1
        return axis

    args = {}
    for name in step.op.names("int", "ints"):
        value = step.call.args[name]
        if isinstance(value, list):
            value = [axis for axis in value if axis not in (gone, gone_from_end)]
        args[name] = each(value, renumbered)
    return args


def _without_entries(step: Step, position: int, width: int) -> Args:
    """Arrays that hold an entry, or a pair, for each axis."""
    arrays = {name: step.call.args[name] for name in step.op.names("ints") if step.call.args[name]}
    return {name: array[: position * width] + array[(position + 1) * width :] for name, array in arrays.items()}


def _plainer_values(step: Step) -> Iterator[Change]:
    # The contract may restrict an input's values, as for indices, and then they stay.
    for slot, tensor in _lists_then_tensors(
        step, tuple(name for name in step.op.input_tensors if name not in step.op.data)
    ):
        if isinstance(step.op, Described) and not tensor.dtype.is_inexact:
            continue  # these may be indices too
        if not isinstance(tensor.data, Given):
            yield _setting_fields(slot, data=ORDINARY_DATA)
        elif slot in dict(inputs_of(step)):
            if tensor.data.bits.size > _MANY:
                yield _setting_fields(slot, data=ORDINARY_DATA)
            if tensor.data.bits.size != tensor.size:
                continue
            for bits in _plainer_bits(tensor, tensor.data):
                yield editing_tensors(partial(_with_bits, slot, tensor.data, Given(bits)))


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
