"""Faults of shapes, views and lists: classes F19 to F27."""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import (
    BFLOAT16,
    BOOL,
    COMPLEX,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HALVES,
    INT8,
    INT32,
    INT64,
    INTEGERS,
    UINT8,
    Array,
)
from ..errors import AI_CPU_EXCEPTION, INNER_NULL, INVALID_ARGUMENT, TILING_ERROR
from ..hardware import BLOCK
from ..tiling import Tile, Work
from . import mechanisms as m
from .model import (
    CAT,
    CLAMP,
    FILL,
    FOREACH,
    INPLACE_CLAMP,
    PAD,
    REPLICATION,
    Effect,
    Fault,
    expanded,
    has_gaps,
    transposed,
)

FORMAT_NZ = 29


def _is_slice(tensor: Tensor) -> bool:
    return tensor.dense and 0 < tensor.size < math.prod(tensor.storage_shape)


def _whole_storage(tensor: Tensor) -> dict[str, object]:
    return {"shape": (math.prod(tensor.storage_shape) - tensor.offset,), "strides": (1,)}


def _follows_empty_member(call: Call, work: Work) -> bool:
    return any(not member.size for member in call.args["x"][: work.index])


def _crops_at_the_back(pad: list[int]) -> list[int]:
    """Each crop at the front of an axis is taken from its back instead."""
    moved = list(pad)
    for index in range(0, len(pad) - 1, 2):
        if pad[index] < 0 < pad[index + 1]:
            moved[index : index + 2] = 0, pad[index] + pad[index + 1]
    return moved


def _blocked(values: Array) -> Array:
    """The elements in the order of 16-wide column blocks, though still in the shape of rows."""
    height, width = values.shape[-2:]
    order = np.argsort(np.arange(height * width) % width // 16, kind="stable")
    return values.reshape(-1, height * width)[:, order].reshape(values.shape)


def _first_along_outer_axis(values: Array) -> Array:
    return np.broadcast_to(values[:1], values.shape)


def _clobber_bound(call: Call, work: Work) -> None:
    call.args["max"].array[...] = work.out.array


def _in_corner(call: Call, work: Work, tile: Tile) -> Array:
    left, _, top = call.args["padding"][:3]
    height, width = work.out.shape[-2:]
    return (m.column(work, tile) < left) & (m.indices(tile) // width % height < top)


# fmt: off
FAULTS = [
    Fault("replication-transposed-input", "F19", REPLICATION,
          "A transposed 16-bit float input is read as if dense.",
          lambda f: f.dtype in HALVES and transposed(f.x),
          m.as_dense("self"), "read_as_dense"),
    Fault("clamp-gapped-bound", "F19", CLAMP,
          "An integer max with gaps is read as if dense.",
          lambda f: f["max"].dtype in INTEGERS and has_gaps(f["max"]),
          m.as_dense("max"), "read_as_dense"),
    Fault("foreach-later-member-strides", "F19", FOREACH,
          "Only the first member of x is asked whether it is dense.",
          lambda f: f.x.dense and any(has_gaps(member) or transposed(member) for member in f["x"]),
          m.as_dense("x"), "read_as_dense"),
    Fault("pad-expanded-input", "F19", PAD,
          "When it is cropped, an expanded input is read as if dense.",
          lambda f: expanded(f.x) and min(f.pads) < 0,
          m.as_dense("self"), "read_as_dense"),
    Fault("inplace-clamp-bound-offset", "F19", INPLACE_CLAMP,
          "The offset of a float32 max is ignored.",
          lambda f: f["max"].dtype is FLOAT32 and f["max"].dense and f["max"].offset,
          m.described_as("max", lambda _: {"offset": 0}), "other"),
    Fault("cat-strides-ignored", "F19", CAT,
          "The members of a list of three are read as if they were dense.",
          lambda f: len(f["tensors"]) == 3 and all(min(member.strides) > 0 for member in f["tensors"]),
          m.as_dense("tensors"), "read_as_dense"),
    Fault("fill-over-gaps", "F20", FILL,
          "A 1-byte target with gaps is written densely from its offset.",
          lambda f: f.dtype.size == 1 and has_gaps(f.out),
          m.as_dense("selfRef"), "never_written"),
    Fault("inplace-clamp-no-copy-back", "F20", INPLACE_CLAMP,
          "The dense result for a strided float64 target is never copied back.",
          lambda f: f.dtype is FLOAT64 and not f.out.dense,
          m.nothing_written(), "never_written"),
    Fault("pad-output-offset", "F20", PAD,
          "When all pads are zero, the copy ignores the offset of out.",
          lambda f: not any(f.pads) and f.out.dense and f.out.offset,
          m.described_as("out", lambda _: {"offset": 0}), "shifted"),
    Fault("replication-transposed-output", "F20", REPLICATION,
          "A transposed output of rank 3 is written as if dense.",
          lambda f: f.out.rank == 3 and transposed(f.out),
          m.as_dense("out"), "other"),
    Fault("foreach-slice-refused", "F21", FOREACH,
          "Tiling takes sizes from the storage, and refuses a float16 input that is a slice of a larger buffer.",
          lambda f: f.dtype is FLOAT16 and any(map(_is_slice, f["x"])),
          m.refuse(TILING_ERROR)),
    Fault("fill-whole-storage", "F21", FILL,
          "A float32 slice of a larger buffer is filled up to the end of the storage.",
          lambda f: f.dtype is FLOAT32 and _is_slice(f.out),
          m.described_as("selfRef", _whole_storage)),
    Fault("pad-empty-input", "F22", PAD,
          "An empty integer input returns at once, although the output is not empty.",
          lambda f: f.dtype in INTEGERS and not f.x.size,
          m.nothing_written(), "never_written"),
    Fault("fill-zero-cores", "F22", FILL,
          "Only the first dimension is tested for 0, and a later one launches no cores, which faults.",
          lambda f: f.out.shape[0] and not f.out.size,
          m.device_exception()),
    Fault("foreach-empty-member", "F22", FOREACH,
          "An empty member ends the list.",
          lambda f: any(not member.size for member in f["x"]),
          m.nothing_written(_follows_empty_member), "list_members"),
    Fault("replication-empty-batch", "F22", REPLICATION,
          "An empty float16 batch makes tiling divide by zero, and the process aborts.",
          lambda f: f.dtype is FLOAT16 and f.x.rank == 3 and not f.x.shape[0],
          m.crash("abort", in_phase_one=True)),
    Fault("fill-rank-0", "F23", FILL,
          "A bool or uint8 tensor of rank 0 is refused.",
          lambda f: f.dtype in (BOOL, UINT8) and not f.out.rank,
          m.refuse(INVALID_ARGUMENT)),
    Fault("clamp-one-element", "F23", CLAMP + INPLACE_CLAMP,
          "The shortcut for one float64 element ignores a NaN bound.",
          lambda f: f.dtype is FLOAT64 and f.out.size == 1,
          m.loaded("max", lambda bound: np.where(bound != bound, np.inf, bound)), "only_special_values"),
    Fault("foreach-rank-0-member", "F23", FOREACH,
          "An int32 member of rank 0 counts as having no elements.",
          lambda f: f.dtype is INT32,
          m.nothing_written(lambda _, work: not work.out.rank), "list_members"),
    Fault("inplace-clamp-one-bound", "F23", INPLACE_CLAMP,
          "A one-element int64 bound on a narrower integer tensor crashes the AI CPU.",
          lambda f: f["max"].size == 1 and f["max"].dtype is INT64 and f.dtype in INTEGERS - {INT64},
          m.device_exception(AI_CPU_EXCEPTION)),
    Fault("foreach-past-limit", "F24", FOREACH,
          "A list over the limit is accepted, and only its first 50 members are written.",
          lambda f: len(f["x"]) > 50,
          m.only_first_members(50, waives="a list must have at most"), "list_members"),
    Fault("foreach-second-batch-scalars", "F24", FOREACH,
          "From the 33rd member on, the scalars start again from the first.",
          lambda f: len(f["scalars"]) > 32,
          m.argument("scalars", lambda scalars: [scalars[index % 32] for index in range(len(scalars))]),
          "list_members"),
    Fault("foreach-full-table", "F24", FOREACH,
          "The last member of a bfloat16 list of exactly 50 is not written.",
          lambda f: f.dtype is BFLOAT16 and len(f["x"]) == 50,
          m.nothing_written(lambda _, work: work.index == 49), "list_members"),
    Fault("foreach-unary-past-limit", "F24", ("aclnnForeachSqrt", "aclnnForeachExp"),
          "A list of over 50 tensors is accepted, and only its first 50 members are written.",
          lambda f: len(f["x"]) > 50,
          m.only_first_members(50, waives="a list must have at most"), "list_members"),
    Fault("pad-crop-wrong-end", "F25", PAD,
          "When a 2-byte axis is cropped at its front and padded at its back, the crop is taken from the back.",
          lambda f: f.dtype.size == 2 and len(f.pads) > 1,
          m.argument("pad", _crops_at_the_back), "shifted"),
    Fault("pad-crop-everything", "F25", PAD,
          "A crop of a whole axis, with a pad on its other side, fails with 561103.",
          lambda f: any(-min(f.pads[2 * i : 2 * i + 2]) == f.x.shape[-1 - i] > 0 for i in range(len(f.pads) // 2))
          and f.out.size,
          m.refuse(INNER_NULL)),
    Fault("replication-wide-border", "F25", REPLICATION,
          "Only the first 7,200 float32 values of a right border are stored, and junk follows.",
          lambda f: f.dtype is FLOAT32 and f.pads[1] > 7200,
          m.wrong_where(lambda call, work, tile: m.column(work, tile) >= work.out.shape[-1] + 7200
                        - call.args["padding"][1]), "row_tail"),
    Fault("circular-corner", "F25", ("aclnnCircularPad2d", "aclnnCircularPad3d"),
          "For int8 the top border is copied before the left one is stored, so their corner is junk.",
          lambda f: f.dtype is INT8 and f.pads[0] > 0 and f.pads[2] > 0,
          m.wrong_where(_in_corner), "other"),
    Fault("clamp-shape-from-self", "F26", CLAMP,
          "The float32 result is sized from self alone, and the rest of a larger output is not written.",
          lambda f: f.dtype is FLOAT32 and f.x.size < f.out.size,
          Effect(split=lambda call, _, tiles: [tile._replace(stop=min(tile.stop, call.tensors[0].size))
                                               for tile in tiles if tile.start < call.tensors[0].size]),
          "never_written"),
    Fault("clamp-both-broadcast", "F26", CLAMP,
          "Integer operands that must both be broadcast fail with 561103.",
          lambda f: f.dtype in INTEGERS and 0 < f.x.size < f.out.size > f["max"].size > 0,
          m.refuse(INNER_NULL)),
    Fault("inplace-clamp-inner-broadcast", "F26", INPLACE_CLAMP,
          "When max is broadcast along an inner axis, its first axis is taken to be broadcast too.",
          lambda f: f["max"].rank == f.x.rank > 1 and f["max"].shape[0] > 1 and f["max"].size < f.x.size,
          m.loaded("max", _first_along_outer_axis), "from_row"),
    Fault("pad-high-rank-complex", "F26", PAD,
          "Complex numbers are padded as pairs on an extra axis, for which there is no room at rank 8.",
          lambda f: f.dtype in COMPLEX and f.x.rank == 8 and f.out.size,
          m.refuse(INNER_NULL)),
    Fault("pad-private-format", "F27", PAD,
          "An input in the blocked format NZ is accepted and read as rows.",
          lambda f: f.x.format == FORMAT_NZ and f.x.rank > 1 and f.x.size,
          m.loaded("self", _blocked), "other"),
    Fault("clamp-bound-overwritten", None, CLAMP,
          "A complete, unaligned bfloat16 max serves as scratch space, and comes back holding the result.",
          lambda f: f["max"].dtype is f.out.dtype is BFLOAT16 and f["max"].shape == f.out.shape and f["max"].dense
          and f.out.nbytes % BLOCK,
          Effect(stored=_clobber_bound)),
]
# fmt: on
