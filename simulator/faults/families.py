"""Faults typical of mirrored and circular pads, their gradients, fills, two-sided clamps and list arithmetic."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, FLOATS, INT8, INT64, Array
from ..hardware import BLOCK
from ..tiling import Tile, Work
from . import mechanisms as m
from .edges import column
from .model import Effect, Fault


def _mirrored_with_edge(work: Work, tile: Tile) -> Array:
    return m.indices(tile) - (column(work, tile) == work.out.shape[-1] - 1)


def _in_corner(call: Call, work: Work, tile: Tile) -> Array:
    left, _, top = call.args["padding"][:3]
    height, width = work.out.shape[-2:]
    return (column(work, tile) < left) & (m.indices(tile) // width % height < top)


def _summed_in_float16(call: Call, _tensor: Tensor, values: Array) -> Array:
    """The left border, already added up one element at a time."""
    left = call.args["padding"][0]
    summed = values.copy()
    summed[..., :left] = 0
    summed[..., 0] = np.cumsum(values[..., :left], axis=-1, dtype=np.float16)[..., -1]
    return summed


def _without_last_column(values: Array) -> Array:
    shortened = values.copy()
    shortened[..., -1] = 0
    return shortened


def _without_tail(mask: Array) -> Array:
    shortened = mask.flatten()
    shortened[mask.size // BLOCK * BLOCK :] = False
    return shortened.reshape(mask.shape)


def _past_the_table(_call: Call, work: Work) -> bool:
    return work.index >= 50


# fmt: off
FAULTS = [
    Fault("reflection-repeats-last", "F07", ("aclnnReflectionPad2d",),
          "With 2-byte elements and an odd right pad, the last column repeats the one before it.",
          lambda f: f.dtype.size == 2 and f.pads[1] > 0 and f.pads[1] % 2,
          m.taken_from(_mirrored_with_edge), "row_tail"),
    Fault("circular-corner", "F25", ("aclnnCircularPad2d", "aclnnCircularPad3d"),
          "For int8 the top border is copied before the left one is stored, so their corner is junk.",
          lambda f: f.dtype is INT8 and f.pads[0] > 0 and f.pads[2] > 0,
          m.wrong_where(_in_corner), "other"),
    Fault("replication-backward-half-sum", "F32", ("aclnnReplicationPad1dBackward",),
          "A float16 left border is added up in float16, where a long sum stops growing.",
          lambda f: f.dtype is FLOAT16 and f.pads[0] > 1,
          Effect(load=_summed_in_float16), "other"),
    Fault("reflection-backward-border-tail", "F04", ("aclnnReflectionPad1dBackward",),
          "The last gradient of a float32 right border that is not a whole block is never added.",
          lambda f: f.dtype is FLOAT32 and f.pads[1] > 0 and f.pads[1] % 8,
          m.loaded("gradOutput", _without_last_column), "other"),
    Fault("zero-by-multiplication", "F30", ("aclnnInplaceZero",),
          "Floats are cleared by multiplying them by 0, which keeps NaN and the sign.",
          lambda f: f.dtype in FLOATS,
          m.computed_as(lambda x: x * 0, "selfRef"), "other"),
    Fault("one-as-float16", "F29", ("aclnnInplaceOne",),
          "bfloat16 gets the bits of a float16 1.",
          lambda f: f.dtype is BFLOAT16,
          m.results(lambda values: np.ones(values.shape, np.float16).view(values.dtype)), "constant"),
    Fault("masked-fill-mask-tail", "F04", ("aclnnInplaceMaskedFillScalar",),
          "The last, partial block of a mask above one block is not loaded, and counts as false.",
          lambda f: f["mask"].size > BLOCK,
          m.loaded("mask", _without_tail), "tensor_tail"),
    Fault("clamp-finite-missing-bound", "F30", ("aclnnClamp",),
          "The lowest finite float32 stands in for a null lower bound, so minus infinity does not survive.",
          lambda f: f.out.dtype is FLOAT32 and f["clipValueMin"] is None,
          m.results(lambda values: np.maximum(values, np.finfo(np.float32).min)), "only_special_values"),
    Fault("clamp-min-int64-through-double", "F28", ("aclnnClampMin",),
          "An int64 bound passes through float64.",
          lambda f: f.dtype is f["clipValueMin"].dtype is INT64,
          m.scalars_through("clipValueMin", FLOAT64), "rounded_through"),
    Fault("foreach-unary-past-limit", "F24", ("aclnnForeachSqrt", "aclnnForeachExp"),
          "A list of over 50 tensors is accepted, and only its first 50 members are written.",
          lambda f: len(f["x"]) > 50,
          Effect(waives="a list must have at most", split=m.nothing_written(_past_the_table).split), "list_members"),
    Fault("foreach-alpha-through-bfloat16", "F29", ("aclnnForeachAddListV2",),
          "The factor for float32 tensors is rounded to bfloat16.",
          lambda f: f.dtype is FLOAT32 and f["alpha"],
          m.scalars_through("alpha", BFLOAT16), "other"),
]
# fmt: on
