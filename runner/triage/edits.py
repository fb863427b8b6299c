"""Changes to a call that keep its arguments in step: an output follows its inputs, and data and strides the shape."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from msgspec.structs import replace as changed

from ...cases.model import Step
from ...executors.contract.call import Slot, Tensor
from ...golden.data import Given
from ...golden.layout import Layout, Shape, strided

Args = dict[str, Any]
TensorEdit = Callable[[Slot, Tensor], Tensor]


def each(value: Any, change: Callable[[int | None, Any], Any]) -> Any:
    """Applies a change to an argument, or to each member of a list, but not to a null."""
    if isinstance(value, list):
        return [None if member is None else change(index, member) for index, member in enumerate(value)]
    return None if value is None else change(None, value)


def edited(step: Step, args: Args | None = None, tensors: TensorEdit = lambda slot, tensor: tensor) -> Step:
    """The step with other arguments, and with each tensor changed. Values that were worked out for it are dropped."""
    op, given = step.op, step.call.args | (args or {})
    new = given | {
        name: each(given[name], lambda index, tensor, name=name: tensors((name, index), tensor))  # type: ignore[misc]
        for name in op.tensors
    }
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


def _shapes(value: Any) -> Any:
    return each(value, lambda _, tensor: tensor.shape)


def _following(output: Tensor, shape: Shape) -> Tensor:
    if isinstance(output.layout, str) or len(shape) != output.rank:
        return changed(output, shape=shape, layout=output.layout if isinstance(output.layout, str) else "contiguous")
    return changed(output, shape=shape, layout=_refitted(output.layout, output.shape, shape))


def cut(tensor: Tensor, axis: int, extent: int, from_end: bool = False) -> Tensor:
    """Keeps the start of an axis, or its end."""
    shape = tuple(extent if dim == axis % tensor.rank else own for dim, own in enumerate(tensor.shape))
    data = tensor.data
    if isinstance(data, Given):
        start = tensor.shape[axis] - extent if from_end else 0
        kept = (*[slice(None)] * (axis % tensor.rank), slice(start, start + extent))
        data = Given(data.bits.reshape(tensor.shape)[kept].flatten())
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
    strides, old_reach, new_reach = list(layout.strides), 1, 1
    for dim in sorted((d for d, stride in enumerate(strides) if stride), key=lambda d: (abs(strides[d]), old[d] > 1)):
        own = abs(strides[dim])
        stride = own // old_reach * new_reach + own % old_reach
        strides[dim], old_reach, new_reach = int(math.copysign(stride, strides[dim])), own * old[dim], stride * new[dim]
    first, last = layout.span(old)
    offset = first - Layout(tuple(strides), 0, ()).span(new)[0]
    return strided(new, tuple(strides), offset, spare=layout.size - 1 - last)
