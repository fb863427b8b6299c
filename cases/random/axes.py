"""What a random case may choose besides its dtype, shape and form."""

from functools import cache

from ...executors.contract.call import Call
from ...executors.contract.operator import Operator
from ...golden.data import CLASSES, is_class
from ...golden.dtypes import ORDINARY
from ...golden.layout import LAYOUTS
from ..derive.axes import Axes, Choice
from ..derive.notable import value_labels
from ..derive.recipe import id_part, read_tensors
from ..derive.values import LONE_VALUES, VALUES

# Those that only name the dimensions, and that torch_npu sends.
_FORMATS = ["NCL", "NCHW", "NHWC", "NCDHW"]


@cache
def axes_for(op: Operator) -> Axes:
    axes: Axes = {}
    for name in op.parameters:
        dtypes = op.mixes.get(name) or op.fixed.get(name) or (ORDINARY if name in op.scalars else ())
        if dtypes and name != op.tensors[0]:
            axes[f"dtype:{name}"] = [dtype.name for dtype in dtypes]
    for name in op.tensors:
        unwanted = ("contiguous", "expanded", "expanded_last") if name in op.written else ("contiguous",)
        axes[f"layout:{name}"] = [layout for layout in LAYOUTS if layout not in unwanted]
    for name in read_tensors(op):
        classes = [label for label in CLASSES if label != "ordinary"]
        axes[f"data:{name}"] = [*classes, *(f"all-{label}" for label in LONE_VALUES)]
    for name in op.scalars:
        axes[f"data:{name}"] = list(VALUES)
    axes["format"] = _FORMATS
    return axes


def axes_of_kind(op: Operator, call: Call, kind: str) -> Axes:
    """With the classes of values that suit this call, or that its contract names."""
    axes = {axis: labels for axis, labels in axes_for(op).items() if axis.partition(":")[0] == kind}
    if kind == "data":
        for name in op.input_tensors:
            if labels := value_labels(op, call, name):
                axes[f"data:{name}"] = [*axes.get(f"data:{name}", ()), *labels]
    return {axis: labels for axis, labels in axes.items() if _is_given(call, axis)}


def _is_given(call: Call, axis: str) -> bool:
    _, _, argument = axis.partition(":")
    return not argument or call.args[argument] is not None


def choice_named(op: Operator, part: str) -> Choice | None:
    """The reverse of `id_part`."""
    for axis, labels in axes_for(op).items():
        for label in labels:
            if id_part(axis, label) == part:
                return axis, label
    name, _, label = part.partition("-")
    return (f"data:{name}", label) if name in op.input_tensors and is_class(label) else None
