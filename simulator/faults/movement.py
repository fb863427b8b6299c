"""Faults of the operators that create, copy and rearrange data."""

from __future__ import annotations

import numpy as np

from ..dtypes import INT8, INT64, Array
from ..fractals import fractals
from ..kernels.movement import rotated
from . import mechanisms as m
from .model import Fault, has_gaps


def _counted_in_float32(first: Array, stride: Array, count: int) -> Array:
    return (np.float32(first) + np.arange(count, dtype=np.float32) * np.float32(stride)).astype(np.int64)


def _last_part_first(members: list[Array], axis: int) -> Array:
    return np.stack(members[32:] + members[:32], axis)


def _in_half_blocks(weight: Array, width: int) -> Array:
    """The same storage, filled as if an element had two bytes."""
    strips = fractals(weight, width)
    halves = strips.reshape(*strips.shape[:-1], 2, width // 2)
    return halves.swapaxes(-2, -3).reshape(strips.shape)


def _as_int32(number: int) -> int:
    return (number + 2**31) % 2**32 - 2**31


# fmt: off
FAULTS = [
    Fault("copy-gaps-closed", "F20", ("aclnnInplaceCopy",),
          "The distance between the rows of a destination with gaps is computed wrongly, and they are written densely.",
          lambda f: has_gaps(f["selfRef"]), m.as_dense("selfRef"), "never_written"),
    Fault("arange-int64-in-float32", "F32", ("aclnnArange",),
          "int64 is counted in float32, which skips numbers above 2^24.",
          lambda f: f.dtype is INT64, m.step("progression", _counted_in_float32), "rounded_through"),
    Fault("stack-parts-swapped", "F24", ("aclnnStack",),
          "Of more than 32 members, the first 32 are joined behind the rest.",
          lambda f: len(f["tensors"]) > 32, m.step("stack", _last_part_first), "other"),
    Fault("roll-shift-in-32-bits", "F12", ("aclnnRoll",),
          "A shift is cut to 32 bits before it is reduced to the dimension.",
          lambda _: True, m.step("rotate", lambda x, shift, axis: rotated(x, _as_int32(shift), axis)), "other"),
    Fault("triangle-diagonal-in-32-bits", "F12", ("aclnnTril", "aclnnTriu", "aclnnInplaceTriu"),
          "The diagonal is cut to 32 bits.",
          lambda _: True, m.argument("diagonal", _as_int32), "other"),
    Fault("weight-int8-half-blocks", "F27", ("aclnnTransMatmulWeight",),
          "int8 is cut into fractals of 16 columns, as float16 is, and not of 32.",
          lambda f: f.dtype is INT8, m.step("fractals", _in_half_blocks), "other"),
    Fault("solve-ignores-unit", "F25", ("aclnnTriangularSolve",),
          "The diagonal of A is used although unitriangular is set.",
          lambda _: True, m.argument("unitriangular", lambda _unit: False), "other"),
]
# fmt: on
