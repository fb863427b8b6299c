"""What a random case may choose besides its dtype, shape and form."""

from functools import cache

from ...executors.contract.operator import Operator
from ...golden.data import CLASSES
from ...golden.dtypes import ORDINARY
from ...golden.layout import LAYOUTS
from ..derive.axes import Axes
from ..derive.recipe import read_tensors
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
