"""Changes to a call that keep its arguments in step: an output follows its inputs, and data and strides the shape."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from msgspec.structs import replace as changed

from ...cases.model import Step
from ...executors.contract.call import Slot, Tensor
from ...executors.contract.described import Described
from ...executors.contract.operator import Operator
from ...golden.data import Given, Stored
from ...golden.layout import Layout, Shape, strided
from ...golden.npy import read_elements

Args = dict[str, Any]
TensorEdit = Callable[[Slot, Tensor], Tensor]
Change = Callable[[Step], Step]


def each(value: Any, change: Callable[[int | None, Any], Any]) -> Any:
    """Applies a change to an argument, or to each member of a list, but not to a null."""
    if isinstance(value, list):
        return [None if member is None else change(index, member) for index, member in enumerate(value)]
    return None if value is None else change(None, value)


def edited(step: Step, args: Args | None = None, tensors: TensorEdit = lambda slot, tensor: tensor) -> Step:
    """The step with other arguments, and with each tensor changed. Values that were worked out for it are dropped."""
    op, given = step.op, step.call.args | (args or {})

    def changed_argument(name: str) -> Any:
        return each(given[name], lambda index, tensor: tensors((name, index), tensor))

    new = given | {name: changed_argument(name) for name in op.tensors}
    before = op.call({name: step.call.args[name] for name in op.inputs})
    after = op.call({name: new[name] for name in op.inputs})
    for name in op.pure_outputs:
        # An output that the case gave a shape of its own, perhaps a wrong one on purpose, keeps it.
        if _shapes(step.call.args[name]) == _shapes(before.args[name]) and new[name] is not None:
            due = after.args[name]
            if not isinstance(due, list):
                new[name] = _following(new[name], due.shape)
            elif len(due) == len(new[name]):
                new[name] = [_following(member, model.shape) for member, model in zip(new[name], due, strict=True)]
    return replace(step, call=op.call(new), answers={})


def in_memory(step: Step) -> Step:
    """With the values of its .npy files, so that they can be cut. A contract needs views within their storage."""

    def edit(slot: Slot, tensor: Tensor) -> Tensor:
        if isinstance(tensor.data, Stored):
            bits = read_elements(tensor.data.path, tensor.dtype, *_shapes_of_data(tensor, step.op))
            tensor = changed(tensor, data=Given(bits.flatten()))
        layout = tensor.layout
        if isinstance(layout, Layout) and layout.beyond and not isinstance(step.op, Described):
            tensor = changed(tensor, layout=Layout(layout.strides, layout.offset, layout.room))
        return tensor

    return edited(step, tensors=edit)


def _shapes_of_data(tensor: Tensor, op: Operator) -> tuple[Shape, Shape]:
    """Whole, and without what repeats."""
    if tensor.is_blocked and isinstance(op, Described):
        return tensor.placement.room, tensor.placement.room
    return tensor.shape, tensor.placement.distinct(tensor.shape)


def check_values(tensor: Tensor, op: Operator) -> None:
    if isinstance(tensor.data, Given) and tensor.data.bits.size != math.prod(_shapes_of_data(tensor, op)[1]):
        raise ValueError("its values no longer fit")


def _shapes(value: Any) -> Any:
    return each(value, lambda _, tensor: tensor.shape)


def _following(output: Tensor, shape: Shape) -> Tensor:
    if isinstance(output.layout, str):
        return changed(output, shape=shape)
    if len(shape) != output.rank:
        return changed(output, shape=shape, layout="contiguous")
    return changed(output, shape=shape, layout=_refitted(output.layout, output.shape, shape))


def cut(tensor: Tensor, axis: int, extent: int, from_end: bool = False) -> Tensor:
    """Keeps the start of an axis, or its end."""
    shape = tuple(extent if dim == axis % tensor.rank else own for dim, own in enumerate(tensor.shape))
    data = tensor.data
    if isinstance(data, Given):
        distinct = tensor.placement.distinct(tensor.shape)
        start = max(distinct[axis] - extent, 0) if from_end else 0
        kept = (*[slice(None)] * (axis % tensor.rank), slice(start, start + extent))
        data = Given(data.bits.reshape(distinct)[kept].flatten())
    layout = tensor.layout if isinstance(tensor.layout, str) else _refitted(tensor.layout, tensor.shape, shape)
    return changed(tensor, shape=shape, data=data, layout=layout)


def without_axis(tensor: Tensor, axis: int) -> Tensor:
    """The axis has one element."""
    kept = [dim for dim in range(tensor.rank) if dim != axis % tensor.rank]
    layout = tensor.layout
    if isinstance(layout, Layout):
        layout = changed(layout, strides=tuple(layout.strides[dim] for dim in kept))
    return changed(tensor, shape=tuple(tensor.shape[dim] for dim in kept), layout=layout)


def merged(tensor: Tensor, axis: int) -> Tensor:
    """Moves the elements of the axis before this one into it. `axis` counts from the end."""
    if tensor.rank <= -axis or isinstance(tensor.layout, Layout):
        return tensor
    shape = list(tensor.shape)
    shape[axis - 1], shape[axis] = 1, shape[axis - 1] * shape[axis]
    return changed(tensor, shape=tuple(shape))


def _refitted(layout: Layout, old: Shape, new: Shape) -> Layout:
    """Strides for another shape that keep the order of the dimensions, their gaps and their repeats."""
    if old == new:
        return layout
    if 0 in old or 0 in new:
        return strided(new, tuple(map(abs, layout.strides)), layout.offset)
    strides = list(layout.strides)
    moving = [dim for dim, stride in enumerate(strides) if stride]
    # How far the dimensions inside the current one reach, before and after the change.
    old_reach = new_reach = 1
    for dim in sorted(moving, key=lambda dim: (abs(strides[dim]), old[dim] > 1)):
        old_stride = abs(strides[dim])
        repeats, gap = divmod(old_stride, old_reach)
        new_stride = repeats * new_reach + gap
        strides[dim] = int(math.copysign(new_stride, strides[dim]))
        old_reach, new_reach = old_stride * old[dim], new_stride * new[dim]
    first, last = layout.span(old)
    offset = first - Layout(tuple(strides), 0, ()).span(new)[0]
    return strided(new, tuple(strides), offset, spare=layout.size - 1 - last)


def editing_tensors(edit: TensorEdit, args: Callable[[Step], Args] = lambda step: {}) -> Change:
    return lambda step: edited(step, args(step), edit)


def editing_argument(name: str, change: Callable[[Any], Any]) -> Change:
    return lambda step: edited(step, {name: change(step.call.args[name])})


def keeping_members(length: int, kept: Sequence[int]) -> Change:
    """In every list of this length, since lists that go together are equally long."""

    def change(step: Step) -> Step:
        names = [name for name in step.op.names("tensors", "scalars") if len(step.call.args[name] or ()) == length]
        return edited(step, {name: [step.call.args[name][index] for index in kept] for name in names})

    return change


def setting_integer(name: str, index: int | None, old: int, size: int) -> Change:
    """It keeps its sign."""
    new = -size if old < 0 else size
    return editing_argument(name, lambda value: each(value, lambda at, own: new if (at, own) == (index, old) else own))


def setting_offset(slot: Slot, offset: int) -> Change:
    return _editing_layout(slot, lambda old, _: Layout(old.strides, offset, (old.size - old.offset + offset,)))


def setting_spare(slot: Slot, spare: int) -> Change:
    """How many elements of the storage lie behind the view."""
    return _editing_layout(slot, lambda old, tensor: strided(tensor.shape, old.strides, old.offset, spare))


def _editing_layout(own: Slot, change: Callable[[Layout, Tensor], Layout]) -> Change:
    def edit(slot: Slot, tensor: Tensor) -> Tensor:
        is_own = slot == own and isinstance(tensor.layout, Layout)
        return changed(tensor, layout=change(tensor.placement, tensor)) if is_own else tensor

    return editing_tensors(edit)


def inputs_of(step: Step) -> list[tuple[Slot, Tensor]]:
    return list(step.call.slots(step.op.input_tensors))


def integers_of(step: Step) -> list[tuple[Slot, int]]:
    return list(step.call.slots(step.op.names("int", "ints")))
