"""Faults of the fused activations, norms, rotations, quantisers and caches, and what hardware may do otherwise."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, INT8, Array
from ..errors import INNER_ERROR
from ..hardware import BLOCK
from ..kernels.fused import dynamic_quant, gated, rotary
from ..kernels.matmul import INNER_TILE, multiply
from ..kernels.numerics import add_rows
from ..tiling import Tile, Work
from . import mechanisms as m
from .model import Effect, Facts, Fault, has_gaps

SWI_GLU, GELU, ADD_RMS_NORM = ("aclnnSwiGlu",), ("aclnnGeluV2",), ("aclnnAddRmsNorm",)
ROTARY = ("aclnnRotaryPositionEmbedding", "aclnnRotaryPositionEmbeddingV2")
QUANT, MX_QUANT, PRODUCT = ("aclnnDynamicQuantV2",), ("aclnnDynamicMxQuantV2",), ("aclnnTransposeBatchMatMul",)
SCATTER, GATHER = ("aclnnScatterPaKvCache",), ("aclnnGatherPaKvCache",)
_HEADS_IN_THE_BUFFER, _LONGEST_WHOLE_ROW = 64, 12288


def _second_half_from_a_block(rows: Array) -> tuple[Array, Array]:
    half, unit = rows.shape[1] // 2, BLOCK // rows.itemsize
    start = half // unit * unit
    return rows[:, :half], rows[:, start : start + half]


def _partners_at_padded_half(size: int, mode: int) -> tuple[Array, Array, Array]:
    places, others, signs = rotary.partners(size, mode)
    padding = -(size // 2) % 16
    return places, np.where(others >= size // 2, np.minimum(others + padding, size - 1), others), signs


def _late_heads(_call: Call, work: Work, tile: Tile) -> Array:
    heads, size = work.out.shape[-2:]
    return m.indices(tile) // size % heads >= _HEADS_IN_THE_BUFFER


def _has_shared_angles(f: Facts) -> bool:
    return bool(f["cos"].shape[-2] == 1)


def _in_float16(first: Array, second: Array) -> Array:
    return (first * second).astype(np.float16).astype(np.float32)


def _whole_inner_tiles(call: Call, left: Array, right: Array) -> Array:
    inner = left.shape[-1] // INNER_TILE * INNER_TILE
    return multiply(call, left[..., :inner], right[..., :inner, :])


def _padded_with_the_last(codes: Array) -> Array:
    return np.pad(codes, ((0, 0), (0, codes.shape[1] % 2), (0, 0)), "edge")


def _refuse_views(call: Call) -> None:
    if call.release <= (9, 1) and not all(tensor.dense for tensor in call.tensors):
        call.launch_status = INNER_ERROR


def _indices_as_dense(name: str, within: Callable[[Call], int]) -> Effect:
    """What lies in the gaps is brought into range, so that the values are wrong and nothing faults."""

    def load(call: Call, tensor: Tensor, values: Array) -> Array:
        if tensor is not call.args[name]:
            return values
        return tensor.view([tensor.size], [1]).array.reshape(tensor.shape) % within(call)

    return Effect(load=load)


# fmt: off
FAULTS = [
    Fault("swiglu-value-from-a-block", "F04", SWI_GLU,
          "The second half of a row is read from the start of the block in which it begins.",
          lambda f: f.x.shape[-1] > 64, m.step("halves", _second_half_from_a_block), "other"),
    Fault("swiglu-halves-swapped", "F26", SWI_GLU,
          "Along any dimension but the last, the second half is taken for the gate.",
          lambda f: f["dim"] % f.x.rank < f.x.rank - 1, m.step("halves", lambda rows: gated.halves(rows)[::-1]),
          "other"),
    Fault("gelu-v2-always-tanh", "F32", GELU,
          "For float16, the exact form is computed as the approximation.",
          lambda f: f.dtype is FLOAT16, m.step("function", gated.gelu_by_tanh), "other"),
    Fault("add-rms-norm-first-part", "F04", ADD_RMS_NORM,
          "Of a row that does not fit the buffer, only the squares of the first part are added.",
          lambda _: True, m.step("sum", lambda rows: add_rows(rows[..., :_LONGEST_WHOLE_ROW])), "other"),
    Fault("add-rms-norm-residual-as-dense", "F19", ADD_RMS_NORM,
          "An x2 with gaps is read as if it had none.",
          lambda f: has_gaps(f["x2"]), m.as_dense("x2"), "read_as_dense"),
    Fault("rotary-many-heads", "F04", ROTARY,
          "Where the heads of a position do not fit the buffer, the later ones are not rotated but zeroed.",
          _has_shared_angles, m.wrong_where(_late_heads, np.zeros_like), "other"),
    Fault("rotary-unaligned-half", "F04", ROTARY,
          "Where half a head is not whole blocks, its partners are looked for behind the padding.",
          lambda f: f["mode"] == rotary.HALF and f.x.shape[-1] > 64, m.step("partners", _partners_at_padded_half),
          "other"),
    Fault("rotary-angles-as-dense", "F19", ROTARY,
          "Cosines that are a slice of a wider table are read as if they were dense.",
          lambda f: has_gaps(f["cos"]), m.as_dense("cos"), "read_as_dense"),
    Fault("quant-truncates", "F29", QUANT,
          "With smoothing, results are cut towards zero and not rounded.",
          lambda f: f["smoothScalesOptional"], m.step("round", np.trunc), "other"),
    Fault("quant-in-float16", "F32", QUANT,
          "The factor and the product are rounded to float16, which moves a few results by one step.",
          lambda f: f.dtype is FLOAT16 and f["yOut"].dtype is INT8, m.step("multiply", dynamic_quant.in_float16),
          "other"),
    Fault("quant-first-tile", "F04", QUANT,
          "The range of a row that does not fit the buffer is that of its first tile.",
          lambda _: True, m.step("largest", lambda rows: rows[:, : dynamic_quant.ROW_TILE].max(1, keepdims=True)),
          "other"),
    Fault("quant-expert-one-late", "F28", QUANT,
          "The first row of each expert is smoothed by the expert before it.",
          lambda _: True, m.step("experts", lambda ends, rows: dynamic_quant.experts_of(ends + 1, rows)), "other"),
    Fault("mx-ties-to-even", "F29", MX_QUANT,
          'With "round", a tie goes to the even neighbour.',
          lambda f: f["roundModeOptional"] == "round", m.step("round", np.rint), "other", soc="950"),
    Fault("mx-not-clipped", "F29", MX_QUANT,
          "A bfloat16 element beyond the largest step is converted as it is, and becomes NaN or infinite.",
          lambda f: f.dtype is BFLOAT16, m.step("clip", lambda values, _low, _high: values), "other", soc="950"),
    Fault("mx-padding-repeats", "F04", MX_QUANT,
          "Behind an odd number of blocks, the last power stands in the place of the padding.",
          lambda _: True, m.step("pad", _padded_with_the_last), "other", soc="950"),
    Fault("transposed-product-inner-tail", "F04", PRODUCT,
          "What follows the last whole tile of the inner dimension is left out.",
          lambda f: f.x.shape[2] > INNER_TILE, m.step("multiply", _whole_inner_tiles), "other"),
    Fault("transposed-product-unsplit", "F26", PRODUCT,
          "batchSplitFactor does not reach the kernel.",
          lambda _: True, m.step("groups", lambda products, _split: products.swapaxes(0, 1)), "other"),
    Fault("scatter-cache-padding-written", "F28", SCATTER,
          "A token whose slot is -1 is written to the first slot.",
          lambda _: True, m.loaded("slotMapping", lambda slots: slots.clip(min=0)), "other"),
    Fault("scatter-cache-last-core", "F04", SCATTER,
          "The last core writes nothing if it has fewer tokens than the others.",
          lambda _: True, m.step("cores", lambda first, count, share: range(first, count // share * share, share)),
          "other"),
    Fault("scatter-cache-slots-as-dense", "F19", SCATTER,
          "Slots with gaps are read as if they had none.",
          lambda f: has_gaps(f["slotMapping"]),
          _indices_as_dense("slotMapping", lambda call: call.args["key"].shape[0]), "other"),
    Fault("gather-cache-no-offset", "F26", GATHER,
          "The offsets do not reach the kernel where the lengths are cumulative.",
          lambda f: f["isSeqLensCumsum"], m.argument("seqOffsetOptional", lambda _: None), "other"),
    Fault("gather-cache-whole-blocks", "F04", GATHER,
          "The last block of a sequence is left out unless it is full.",
          lambda f: f.x.shape[1] > 16, m.step("blocks", math.floor), "never_written"),
    Fault("gather-cache-table-as-dense", "F19", GATHER,
          "A table that is a slice of a wider one is read as if it were dense.",
          lambda f: has_gaps(f["blockTables"]),
          _indices_as_dense("blockTables", lambda call: call.args["keyCache"].shape[0]), "other"),
    Fault("add-rms-norm-unrounded", None, ADD_RMS_NORM,
          "The sum is normalised as it is in float32, and not as it is stored.",
          lambda _: True, m.step("round", lambda values, _dtype: values), legal=True),
    Fault("rotary-products-in-float16", None, ROTARY,
          "Each product of float16 is rounded before the two are added.",
          lambda f: f.dtype is FLOAT16, m.step("multiply", _in_float16), legal=True),
    Fault("quant-divides", None, QUANT,
          "A row is divided by its step, and not multiplied by the inverse.",
          lambda f: f.product not in ("910", "310P"), m.step("multiply", lambda rows, factors: rows / (1 / factors)),
          legal=True),
    Fault("cache-refuses-views", None, (*SCATTER, *GATHER),
          "Up to CANN 9.1, phase 2 refuses a tensor that is not contiguous.",
          lambda _: True, Effect(planned=_refuse_views), legal=True),
]
# fmt: on
