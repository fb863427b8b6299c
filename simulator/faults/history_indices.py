"""Faults of sorts, gathers and scatters, each after a fix in the history of CANN's operators.

A comment names the repository and the commit. The patterns are model-labelled, and where a commit does not say what
the wrong values were, they are a model's guess too.
"""

from __future__ import annotations

import math
import random

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BOOL, FLOAT32, FLOAT64, HALVES, INT8, INT16, INT32, INT64, SINGLES, UINT8, Array
from ..errors import NO_KERNEL, VECTOR_CORE_EXCEPTION, Failure
from ..hardware import BLOCK
from ..kernels.sorting import arrange
from ..tiling import Tile, Work
from . import mechanisms as m
from .history_rows import around, on_950, on_a2
from .model import Effect, Facts, Fault
from .sorting import ARGSORT, SORT, TOPK

INDEX_ADD, INDEX_PUT = ("aclnnIndexAdd",), ("aclnnIndexPutImpl",)
_SORTED_WHOLE = 10_000_000  # a longer axis is sorted, and then cut
_BYTES = frozenset({INT8, UINT8})
_ADDED_BY_VECTORS = SINGLES | {INT32, INT16, INT8, BOOL}


def _is_copy(f: Facts) -> bool:
    return not f["sorted"] and f["k"] == f.x.shape[f["dim"]]


def _numbered_along_last_axis(call: Call, work: Work, tile: Tile, values: Array) -> Array:
    return m.indices(tile) % call.args["k"] if work.out.name == "indicesOut" else values


def _merges_in_place(f: Facts) -> bool:
    """An inner axis is merged without a transpose, and its results need more than the one block that they share."""
    outer, length, inner = around(f.x, f["dim"])
    is_transposed = length > 2048 or (inner * f.dtype.size < BLOCK and outer >= 1024)
    merges = f.dtype is FLOAT32 or (f.dtype in HALVES and length <= 1024)
    return inner > 1 and merges and f["k"] > 4 and not is_transposed and not _is_copy(f)


def _second_half_of_neighbour(places: Array) -> Array:
    rows, half = places.reshape(-1, places.shape[-1]).copy(), places.shape[-1] // 2
    rows[:-1, half:] = rows[1:, half:]
    return rows.reshape(places.shape)


def _has_tail_below_k(f: Facts) -> bool:
    length, tile = f.x.shape[f["dim"]], 5120 if f.dtype.size == 8 else 7680
    is_split = f.dtype is not FLOAT64 and length > tile and f["k"] * math.ceil(length / tile) <= tile
    return is_split and 0 < length % tile < f["k"]


def _is_kth(call: Call, work: Work, tile: Tile) -> Array:
    _, k, inner = around(work.out, call.args["dim"])
    return m.indices(tile) // inner % k == k - 1


def _ask_for_workspace(call: Call) -> None:
    call.workspace_size += 512


def _merges_within_core(f: Facts) -> bool:
    length = f.x.shape[f["dim"]]
    return f.dtype is FLOAT32 and length > 4096 and f.x.size // length >= f.chip.cores // 2


def _fault_now_and_then(call: Call) -> None:
    if random.Random(f"{call.launches} {call.tensors[0].size}").random() < 0.25:
        raise Failure(VECTOR_CORE_EXCEPTION, "a core raised an exception")


def _gathers_pairs_of_bytes(f: Facts) -> bool:
    _, length, inner = around(f.x, f.call.args.get("dim", 0))
    count = f.call.tensors[1].size
    return inner * f.dtype.size == 2 and length < 65536 and count >= max(2 * length, 16)


def _gathers_in_several_turns(f: Facts) -> bool:
    _, length, inner = around(f.x, f["dim"])
    indices_per_turn = (f.chip.buffer_bytes - 2048 - 65536 - max(65536, length * f.dtype.size)) // 8
    return f.dtype in SINGLES | {INT32} and inner > 32 and 512 <= indices_per_turn < f["index"].shape[f["dim"]]


def _scatters_many_rows(f: Facts) -> bool:
    reduce, index = f.call.args.get("reduce", 1), f["index"]
    dtypes = {0: SINGLES | _BYTES | {INT32}, 1: SINGLES | {INT32}}.get(reduce, ())
    is_last = f.x.rank > 1 and f["dim"] % f.x.rank == f.x.rank - 1
    is_alike = f.x.shape[1:-1] == index.shape[1:-1] == f["src"].shape[1:-1]
    return f.dtype in dtypes and is_last and is_alike and f.x.shape[-1] < 40000 and math.prod(index.shape[:-1]) >= 48


def _given_indices(call: Call) -> list[Tensor]:
    return [index for index in call.args["indices"] if index.size]


def _puts_through_views(f: Facts) -> bool:
    """The kernel follows strides itself, if some operand has any and none is transposed."""
    indices = _given_indices(f.call)
    views = [tensor for tensor in (f.x, f["values"], *indices) if not tensor.dense]
    is_transposed = any(0 < a < b for view in views for a, b in zip(view.strides, view.strides[1:], strict=False))
    is_widened = f["accumulate"] and f.dtype in HALVES | _BYTES
    has_kernel = f.dtype not in (FLOAT64, INT16) and all(index.dtype is not BOOL for index in indices)
    return bool(views and indices) and f.x.rank <= 4 and has_kernel and not is_transposed and not is_widened


def _copy_from_start_of_storage(call: Call) -> None:
    target = call.args["selfRef"]
    source = target.view(target.shape, target.strides)
    source.offset = 0
    target.array[...] = source.array.copy()


def _not_broadcast(call: Call, tensor: Tensor, values: Array) -> Array:
    """Each index is read as if it had the common shape, with zeros behind its end."""
    indices = _given_indices(call)
    if tensor not in indices:
        return values
    seen = np.zeros(np.broadcast_shapes(*(index.shape for index in indices)), values.dtype)
    seen.flat[: values.size] = values.reshape(-1)
    return seen


def _sorts_indices(f: Facts) -> bool:
    return on_950(f) and f["index"].size >= 5 * f.x.shape[f["dim"]]


def _shares_out_indices(f: Facts) -> bool:
    outer, _, inner = around(f.x, f["dim"])
    if f.dtype in _ADDED_BY_VECTORS and inner * f.dtype.size >= 128:
        return inner * f.dtype.size < 1024 * f.chip.cores and f["index"].size > outer
    return f.dtype in SINGLES | {INT32, INT64} and inner <= 1024


def _slices_of_first_core(call: Call, tensor: Tensor, values: Array) -> Array:
    """A core sorts its indices, and is then right, if one of them makes up a hundredth of its share."""
    if tensor.name != "source":
        return values
    chosen = call.args["index"].array.reshape(-1)
    share, places = math.ceil(chosen.size / call.chip.cores), np.arange(chosen.size)
    for start in range(share, chosen.size, share):
        own = chosen[start : start + share]
        if np.unique(own, return_counts=True)[1].max() < own.size / 100:
            places[start : start + share] -= start
    return values.take(places, call.args["dim"])


def _tile_holds_one_slice(f: Facts) -> bool:
    share = math.ceil(around(f.x, f["dim"])[2] / f.chip.cores)
    needed, room = share * (f.dtype.size + 4) + 768, f.chip.buffer_bytes // 2 - 576
    return f.dtype in _ADDED_BY_VECTORS and room // needed == 1


def _sums_sorted_rows(f: Facts) -> bool:
    rows, width, weights = f["indices"].size, f.x.shape[-1], f["numWeights"]
    is_tall = rows > max(width, 512 if f.dtype is FLOAT32 else 1024)
    is_wide = width > 2048 and (weights > 5 * width or (f["scaleGradByFreq"] and width < 2 * weights))
    return is_tall or is_wide


def _runs_cut_at_late_cores(call: Call, tensor: Tensor, values: Array) -> Array:
    """From core 64 on, the rows that continue the run of an index from the core before are lost."""
    if tensor.name != "grad":
        return values
    chosen = call.args["indices"].array.reshape(-1)
    order, share = np.argsort(chosen, kind="stable"), math.ceil(chosen.size / call.chip.cores)
    rows = values.reshape(chosen.size, -1).copy()
    for start in range(64 * share, chosen.size, share):
        own = order[start : start + share]
        rows[own[chosen[own] == chosen[order[start - 1]]]] = 0
    return rows.reshape(values.shape)


# fmt: off
FAULTS = [
    # ops-nn 545be581c
    Fault("fixed-topk-whole-inner-axis", "F26", TOPK,
          "On the 950, where all of an axis is taken unsorted, the indices count along the last axis whatever dim is.",
          lambda f: on_950(f) and _is_copy(f), Effect(result=_numbered_along_last_axis), "other", soc="950"),
    # ops-math 7a85434a6
    Fault("fixed-topk-inner-merge", "F05", TOPK,
          "On the 950, merging floats along a short inner axis overwrites indices with those of the next column.",
          lambda f: on_950(f) and _merges_in_place(f), m.step("indices", _second_half_of_neighbour), "other",
          soc="950"),
    # ops-math f0fe731bb
    Fault("fixed-topk-short-tail", "F03", TOPK,
          "On the 950, a last tile with fewer than k elements offers leftovers as candidates.",
          lambda f: on_950(f) and _has_tail_below_k(f), m.wrong_where(_is_kth), "other", soc="950"),
    # ops-math 6d22f52ed
    Fault("fixed-topk-huge-smallest", "F32", TOPK,
          "On the 950, an axis of over ten million elements gives the largest where the smallest are asked for.",
          lambda f: on_950(f) and not f["largest"] and f.x.shape[f["dim"]] > _SORTED_WHOLE,
          m.step("arrange", lambda keys, _descending, stable: arrange(keys, True, stable)), "other", soc="950"),
    # ops-math b480d6735
    Fault("fixed-topk-huge-workspace", "F18", TOPK,
          "On the 950, an axis of over ten million elements that ends early in a block overruns the workspace.",
          lambda f: on_950(f) and f.x.shape[f["dim"]] > _SORTED_WHOLE
          and 0 < f.x.shape[f["dim"]] * f.dtype.size % BLOCK <= BLOCK // 2,
          Effect(planned=_ask_for_workspace, after=m.workspace_overrun(BLOCK).after), soc="950"),
    # ops-math 9fa704ee4
    Fault("fixed-sort-merge-rounds", "F14", SORT + ARGSORT,
          "On the 950, a core now and then faults between the rounds that merge many float32 rows of over 4,096.",
          lambda f: on_950(f) and _merges_within_core(f), Effect(before=_fault_now_and_then), soc="950"),
    # ops-nn c4d5efbd1
    Fault("fixed-gather-two-byte-kernel", "F33", ("aclnnGatherV2", "aclnnIndexSelect", "aclnnEmbedding"),
          "On the 950, nothing is written where slices of two bytes are gathered, twice as many as there are.",
          lambda f: on_950(f) and _gathers_pairs_of_bytes(f), m.nothing_written(), "never_written", soc="950"),
    # ops-nn 59b10ad56
    Fault("fixed-gather-buffer-reuse", "F14", ("aclnnGather",),
          "On A2 and A3, where an inner axis has more indices than one turn takes, a block holds an earlier result.",
          lambda f: on_a2(f) and _gathers_in_several_turns(f), m.stale_block(lambda _tile: True), "stale"),
    # ops-nn 031361e9b
    Fault("fixed-scatter-negative-index", "F13", ("aclnnScatter", "aclnnScatterAdd"),
          "On A2 and A3, from 48 rows, a negative index along the last axis is not wrapped, and the core faults.",
          lambda f: on_a2(f) and _scatters_many_rows(f), m.step("wrap", lambda values, _length: values)),
    # ops-nn cfe8d2a9c
    Fault("fixed-index-copy-inner-dtypes", "F33", ("aclnnInplaceIndexCopy",),
          "On the 950, int16 and float64 find no kernel for any dimension but the first.",
          lambda f: on_950(f) and f.dtype in (INT16, FLOAT64) and f["dim"] % f.x.rank and f.x.size and f["index"].size,
          m.refuse(NO_KERNEL), soc="950"),
    # ops-nn 7b19fba11
    Fault("fixed-index-put-view-offset", "F20", INDEX_PUT,
          "On the 950, a strided selfRef with an offset is written in place, and then copied over itself askew.",
          lambda f: on_950(f) and f.x.offset and not f.x.dense and f["values"].size and _puts_through_views(f),
          Effect(after=_copy_from_start_of_storage), "shifted", soc="950"),
    # ops-nn f621651ff
    Fault("fixed-index-put-scalar-broadcast", "F26", INDEX_PUT,
          "On the 950, with a strided operand and a value of rank 0, indices of different shapes are not broadcast.",
          lambda f: on_950(f) and not f["values"].rank and _puts_through_views(f), Effect(load=_not_broadcast),
          "other", soc="950"),
    # ops-nn 8cef5510c
    Fault("fixed-index-add-core-offset", "F07", INDEX_ADD,
          "On the 950, with five indices a slice and few repeats in a core's share, each core adds the first's slices.",
          lambda f: _sorts_indices(f) and _shares_out_indices(f), Effect(load=_slices_of_first_core), "other",
          soc="950"),
    # ops-nn 1532f915a
    Fault("fixed-index-add-one-slice-tile", "F08", INDEX_ADD,
          "On the 950, with five indices a slice, phase 1 divides by zero where a tile holds just one slice's share.",
          lambda f: _sorts_indices(f) and _tile_holds_one_slice(f), m.crash("abort", in_phase_one=True), soc="950"),
    # ops-nn fe8c23873
    Fault("fixed-embedding-gradient-72-cores", "F10", ("aclnnEmbeddingDenseBackward",),
          "On the 950, the sums of an index that several cores share are joined for the first 64 cores only.",
          lambda f: on_950(f) and _sums_sorted_rows(f), Effect(load=_runs_cut_at_late_cores), "other", soc="950"),
]
# fmt: on
