"""Faults and quirks of the quantised products."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32, Array, DType, cast
from ..errors import INVALID_ARGUMENT
from ..fractals import is_transposed
from ..kernels.fused.dequantising import DEPTH_TILE, dequantised, multipliers, nibbles, own_channels, tiles
from ..kernels.fused.weight_quant import group_of_each_row
from . import mechanisms as m
from .formats import at_unpadded_pitch
from .model import Effect, Fault

V5, NZ, WEIGHT_QUANT = ("aclnnQuantMatmulV5",), ("aclnnQuantMatmulWeightNz",), ("aclnnWeightQuantBatchMatmulV2",)


def last_from_neighbour(values: Array, channels: slice) -> Array:
    own = own_channels(values, channels).copy()
    if channels.start and own.shape[-1] > 1:
        own[..., -1] = own[..., -2]
    return own


def _whole_tiles(depth: int) -> Iterator[slice]:
    return tiles(depth - depth % DEPTH_TILE or depth, DEPTH_TILE)


def _high_half_first(words: Array) -> Array:
    values = nibbles(words)
    return values.reshape(*values.shape[:-1], -1, 2)[..., ::-1].reshape(values.shape)


def _one_row_late(depth: int, group: int) -> Array:
    return np.concatenate([[0], group_of_each_row(depth, group)[:-1]])


def _through_bfloat16(call: Call, weight: Array, scale: Array, offset: Array | None, dtype: DType) -> Array:
    return cast(dequantised(call, weight, scale, offset, BFLOAT16), dtype)


def _rounded_twice(call: Call, weight: Array, scale: Array, offset: Array | None, dtype: DType) -> Array:
    moved = weight if offset is None else cast(weight + offset.astype(np.float32), dtype)
    return dequantised(call, moved, scale, None, dtype)


# fmt: off
FAULTS = [
    Fault("quant-scale-from-neighbour", "F07", V5 + NZ + WEIGHT_QUANT,
          "Behind the first 256 channels, the last one of each tile has its neighbour's scale.",
          lambda f: f.out.shape[-1] > 257, m.step("scales", last_from_neighbour), "other"),
    Fault("quant-last-terms-dropped", "F04", V5 + NZ + WEIGHT_QUANT,
          "Of more than 512 terms, those behind the last whole tile are left out.",
          lambda f: f.x.shape[-1] > DEPTH_TILE, m.step("depth tiles", _whole_tiles), "other"),
    Fault("quant-token-scale-as-dense", "F19", V5 + NZ,
          "The strides of x1Scale are ignored.",
          lambda f: not f["x1Scale"].dense, m.as_dense("x1Scale"), "read_as_dense"),
    Fault("quant-strided-scale-refused", "F19", V5,
          "An x2Scale that is not contiguous is refused.",
          lambda f: not f["x2Scale"].dense, m.refuse(INVALID_ARGUMENT)),
    Fault("quant-nz-unpadded-pitch", "F21", NZ,
          "The rows that fill up the weight's last fractals are not skipped.",
          lambda f: f["x2"].dtype is INT8, m.step("matrix", at_unpadded_pitch), "other"),
    Fault("quant-nibbles-swapped", "F21", V5 + WEIGHT_QUANT,
          "With a weight that is packed along its columns, each byte gives its high int4 first.",
          lambda f: f.call.tensors[1].dtype is INT32 and not is_transposed(f.call.tensors[1]),
          m.step("nibbles", _high_half_first), "other"),
    Fault("quant-scale-through-float16", "F29", V5 + NZ,
          "A float32 scale passes through float16, in which a small one is subnormal.",
          lambda f: f["x2Scale"].dtype is FLOAT32,
          m.step("multipliers", lambda scales: multipliers(scales.astype(np.float16))), "other"),
    Fault("quant-result-truncated", "F32", V5 + NZ + WEIGHT_QUANT,
          "An int8 result is cut towards zero, and not rounded.",
          lambda f: f.out.dtype is INT8, m.step("rounding", np.trunc), "other"),
    Fault("quant-float16-scale-accepted", "F35", V5 + NZ,
          "A float16 x2Scale is accepted.",
          lambda f: f["x2Scale"].dtype is FLOAT16, Effect(waives="the dtype of x2Scale")),
    Fault("weight-quant-group-one-late", "F05", WEIGHT_QUANT,
          "With a transposed weight, the first row of each group has the scale of the group before.",
          lambda f: is_transposed(f["weight"]), m.step("groups", _one_row_late), "other"),
    Fault("weight-quant-through-bfloat16", "F29", WEIGHT_QUANT,
          "Weights for a float16 x are dequantised to bfloat16 first.",
          lambda f: f.dtype is FLOAT16, m.step("weights", _through_bfloat16), "other"),

    Fault("quant-scale-19-bits", None, V5 + NZ,
          "One float32 scale for the whole tensor is encoded, and loses 13 bits.",
          lambda f: f["x2Scale"].size == 1 and f["x2Scale"].dtype is FLOAT32 and not f["x1Scale"]
          and (not f["bias"] or f["bias"].dtype is INT32),
          m.step("multipliers", lambda scales: multipliers(scales.view(np.uint32))), legal=True),
    Fault("weight-quant-rounds-twice", None, WEIGHT_QUANT,
          "A weight is rounded to bfloat16 after its offset is added, and again after it is scaled.",
          lambda f: f.dtype is BFLOAT16, m.step("weights", _rounded_twice), legal=True),
]
# fmt: on
