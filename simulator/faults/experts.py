"""Faults and quirks of the grouped products, and of the routing before and behind them."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, INT8, INT32, Array, cast
from ..errors import INVALID_ARGUMENT
from ..fractals import is_transposed, joined
from ..kernels.fused.dequantising import cube, multipliers
from ..kernels.fused.experts import ROW_TILE, SORT_TILE, largest_of_rows, merged
from ..kernels.fused.grouped_matmul import corrected_nibble_sums, group_of_terms, of_expert, spans
from . import mechanisms as m
from .model import Effect, Fault
from .quantised_products import last_from_neighbour

V5, NZ = ("aclnnGroupedMatmulV5",), ("aclnnGroupedMatmulWeightNz",)
ROUTING, UNPERMUTE = ("aclnnMoeInitRoutingV3",), ("aclnnMoeTokenUnpermute",)


def _last_boundary_late(groups: Array, list_type: int) -> Iterator[tuple[int, slice]]:
    found = list(spans(groups, list_type))
    if len(found) > 1 and found[-1][1].stop - found[-1][1].start > 1:
        (one, before), (last, behind) = found[-2:]
        found[-2:] = (one, slice(before.start, before.stop + 1)), (last, slice(behind.start + 1, behind.stop))
    return iter(found)


def _counted_without_empty_ones(groups: Array, list_type: int) -> Iterator[tuple[int, slice]]:
    return enumerate(rows for _, rows in spans(groups, list_type))


def _last_from_expert_before(experts: Array, expert: int) -> Array:
    return of_expert(experts, min(expert, len(experts) - 2))


def _all_from_the_first(strips: Array, rows: int, columns: int) -> Array:
    """Of each expert's last strip."""
    strips = strips.copy()
    strips[:, -1] = strips[0, -1]
    return joined(strips, rows, columns)


def _one_term_late(depth: int, groups: int) -> Array:
    return np.concatenate([[0], group_of_terms(depth, groups)[:-1]])


def _widened(call: Call, x: Array, weight: Array, scales: Array, correction: Array) -> Array:
    if len(np.atleast_2d(scales)) > 1:
        return corrected_nibble_sums(call, x, weight, scales, correction)
    cuts = call.args["out"][0].dtype is BFLOAT16
    return cube(call, x, weight).astype(np.float32) * m.cut(multipliers(scales), 16 if cuts else 13)


def _later_runs_first(runs: list[Array]) -> Array:
    keys = np.concatenate(runs[::-1])
    return keys[np.argsort(keys >> 32, kind="stable")] if len(runs) > 1 else merged(runs)


def _empty_like_the_one_before(ends: Array) -> Array:
    counts = np.diff(ends)
    return np.where(counts == 0, np.roll(counts, 1), counts)


# fmt: off
FAULTS = [
    Fault("grouped-boundary-off-by-one", "F09", V5 + NZ,
          "The first row of the last group goes to the expert before.",
          lambda f: f["groupListType"] == 0, m.step("spans", _last_boundary_late), "other"),
    Fault("grouped-empty-expert-not-counted", "F22", V5 + NZ,
          "Behind an expert with no rows, each group gets the weights of an earlier one.",
          lambda f: f["groupListType"] == 1, m.step("spans", _counted_without_empty_ones), "other"),
    Fault("grouped-scale-from-neighbouring-expert", "F07", V5 + NZ,
          "The last expert has the scales of the one before.",
          lambda f: f.dtype is INT8, m.step("expert's scale", _last_from_expert_before), "other"),
    Fault("grouped-scale-from-neighbouring-channel", "F07", V5 + NZ,
          "Behind the first 256 channels, the last one of each tile has its neighbour's scale.",
          lambda f: f.dtype is INT8 and not f["biasOptional"], m.step("scales", last_from_neighbour), "other"),
    Fault("grouped-token-scales-from-the-start", "F07", V5 + NZ,
          "Each group reads the scales of its tokens from the start of the tensor.",
          lambda f: f["groupListType"] == 0,
          m.step("tokens", lambda scales, rows: scales[: rows.stop - rows.start]), "other"),
    Fault("grouped-token-scale-as-dense", "F19", V5 + NZ,
          "The strides of perTokenScaleOptional are ignored.",
          lambda f: not f["perTokenScaleOptional"][0].dense, m.as_dense("perTokenScaleOptional"), "read_as_dense"),
    Fault("grouped-strided-x-refused", "F19", V5 + NZ,
          "An x that is not contiguous is refused.",
          lambda f: not f.x.dense, m.refuse(INVALID_ARGUMENT)),
    Fault("grouped-nz-last-strip", "F07", NZ,
          "With transposed weights, every expert reads the last strip of fractals from the first.",
          lambda f: f["weight"][0].rank == 3 and is_transposed(f["weight"][0]),
          m.step("matrix", _all_from_the_first), "other"),
    Fault("grouped-int4-group-one-late", "F05", V5,
          "The first term of each group of int4 has the scale of the group before.",
          lambda f: f["weight"][0].dtype is INT32, m.step("groups", _one_term_late), "other"),
    Fault("grouped-float16-scale-accepted", "F35", V5 + NZ,
          "A float16 scaleOptional is accepted.",
          lambda f: f["scaleOptional"][0].dtype is FLOAT16, Effect(waives="the dtype of scaleOptional")),

    Fault("routing-merge-not-stable", "F09", ROUTING,
          "Where several cores sort, an expert's tokens from a later core come first.",
          lambda f: f["expertIdx"].size > SORT_TILE, m.step("merge", _later_runs_first), "other"),
    Fault("routing-range-loses-first", "F07", ROUTING,
          "A range that does not start at 0 loses its first expert.",
          lambda f: f["activeExpertRangeOptional"][0],
          m.step("range", lambda experts, first, stop: (experts > first) & (experts < stop)), "other"),
    Fault("routing-no-row-is-zero", "F16", ROUTING,
          "A choice outside the range gets the index 0, and not -1.",
          lambda f: f["rowIdxType"] == 0, m.step("no row", lambda: 0), "other"),
    Fault("routing-empty-expert-keeps-count", "F22", ROUTING,
          "An expert with no tokens gets the count of the one before.",
          lambda f: f["expertTokensNumType"] == 1, m.step("counts", _empty_like_the_one_before), "other"),
    Fault("routing-smooth-scale-of-other-expert", "F07", ROUTING,
          "The smoothing scales are counted from expert 0, and not from the start of the range.",
          lambda f: f["quantMode"] == 1, m.step("expert", lambda experts, first: experts), "other"),
    Fault("routing-largest-of-first-tile", "F05", ROUTING,
          "The scale of a row of over 8,192 elements comes from the first 8,192.",
          lambda f: f.x.shape[1] > ROW_TILE,
          m.step("largest", lambda values: largest_of_rows(values[:, :ROW_TILE])), "other"),
    Fault("routing-rounds-through-bfloat16", "F29", ROUTING,
          "A quotient is rounded to bfloat16 on its way to int8.",
          lambda f: f.dtype is BFLOAT16,
          m.step("rounding", lambda values: np.rint(cast(values, BFLOAT16).astype(np.float32))), "other"),
    Fault("routing-experts-as-dense", "F19", ROUTING,
          "The strides of expertIdx are ignored.",
          lambda f: is_transposed(f["expertIdx"]), m.as_dense("expertIdx"), "read_as_dense"),

    Fault("unpermute-reads-unused-rows", "F30", UNPERMUTE,
          "A row whose probability is 0 is multiplied all the same, so its NaN reaches the sum.",
          lambda f: f["probsOptional"], m.step("weighted", np.multiply), "other"),
    Fault("unpermute-adds-in-bfloat16", "F29", UNPERMUTE,
          "The sum of bfloat16 rows is rounded to bfloat16 after each.",
          lambda f: f.dtype is BFLOAT16,
          m.step("add", lambda total, term: cast(total + term, BFLOAT16).astype(np.float32)), "other"),
    Fault("unpermute-tail-from-the-start", "F07", UNPERMUTE,
          "The part of a row behind its first 8,192 elements is read from its start.",
          lambda f: f.x.shape[1] > ROW_TILE, m.step("columns", lambda own: slice(own.stop - own.start)), "other"),
    Fault("unpermute-probs-as-dense", "F19", UNPERMUTE,
          "The strides of probsOptional are ignored.",
          lambda f: is_transposed(f["probsOptional"]), m.as_dense("probsOptional"), "read_as_dense"),

    Fault("grouped-int4-widened", None, V5 + NZ,
          "With one group of terms, int4 weights are widened to int8, and the scale is cut to the output's dtype.",
          lambda f: f.dtype is INT8, m.step("nibble sums", _widened), legal=True),
    Fault("routing-scale-by-reciprocal", None, ROUTING,
          "The largest element of a row is multiplied by 1/127, and not divided by 127.",
          lambda f: f["quantMode"] == 1, m.step("scale", lambda largest: largest * np.float32(1 / 127)), legal=True),
]
# fmt: on
