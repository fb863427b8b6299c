"""MoeInitRoutingV3 and MoeTokenUnpermute, after ops-transformer's moe_init_routing_v3 and moe_token_unpermute."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import BFLOAT16, FLOAT16, FLOAT32, INT8, INT32, INT64, Array
from ...errors import TILING_ERROR
from ...registry import Kernel, operator
from ..numerics import step
from .dequantising import tiles

_FLOATS = (FLOAT16, BFLOAT16, FLOAT32)
#: One core sorts this many choices, and holds this many elements of a row.
SORT_TILE, ROW_TILE = 6144, 8192
_ROWS_AT_ONCE = 256


def first_rows(tensor: Tensor, rows: int) -> Tensor:
    return tensor.view((rows, *tensor.shape[1:]), tensor.strides)


def merged(runs: list[Array]) -> Array:
    """Each key is an expert and then a place, so equal experts keep their order."""
    return np.sort(np.concatenate(runs), kind="stable")


def in_range(experts: Array, first: int, stop: int) -> Array:
    return (experts >= first) & (experts < stop)


def largest_of_rows(values: Array) -> Array:
    return np.asarray(np.max([np.abs(values[:, part]).max(1) for part in tiles(values.shape[1], ROW_TILE)], 0))


def own_expert(experts: Array, first: int) -> Array:
    return experts - first


def _half_away(values: Array) -> Array:
    return np.asarray(np.trunc(values + np.copysign(0.5, values, dtype=np.float64)))


@dataclass
class _Routing:
    call: Call
    x: Tensor
    chosen: Tensor
    scale: Tensor | None
    offset: Tensor | None
    limit: int
    capacity: int
    experts: int
    pads: int
    count_type: int
    has_counts: bool
    quant_mode: int
    active: list[int] | None
    index_type: int
    expanded: Tensor
    indices: Tensor
    counts: Tensor
    scales: Tensor

    def __post_init__(self) -> None:
        self.range = self.active or [0, self.experts]

    def _require(self, holds: object, rule: str) -> None:
        self.call.require(holds, rule, TILING_ERROR)

    def check(self) -> None:
        call, x, chosen = self.call, self.x, self.chosen
        call.require_dtype(x, (*_FLOATS, INT8) if self.quant_mode == -1 else _FLOATS)
        call.require_dtype(self.expanded, (x.dtype if self.quant_mode == -1 else INT8,))
        others = (chosen, self.indices, self.counts, self.scales, self.scale, self.offset)
        for tensor, dtype in zip(others, (INT32, INT32, INT64, FLOAT32, FLOAT32, FLOAT32), strict=True):
            if tensor:
                call.require_dtype(tensor, (dtype,))
        call.require_public_format(*call.tensors)
        self._require(x.rank == chosen.rank == 2 and x.shape[0] == chosen.shape[0], "each token must have its experts")
        self._check_settings()
        active = self.range[1] - self.range[0]
        rows = (self.experts, self.capacity) if self.pads else (min(self.limit, chosen.size),)
        if not self.pads and self.limit <= 0:
            rows = (chosen.size,)
        self._require(self.expanded.shape == (*rows, x.shape[1]), "expandedXOut has the wrong shape")
        self._require(self.indices.shape == (chosen.size,), "expandedRowIdxOut has the wrong shape")
        of_counts = (self.experts, 2) if self.count_type == 2 else (active,)
        self._require(not self.has_counts or self.counts.shape == of_counts, "the counts have the wrong shape")
        of_scale: list[tuple[int, ...]] = [(x.shape[0],) if self.quant_mode == -1 else (1,)]
        if self.quant_mode == 1:
            of_scale = [(active, x.shape[1]), (1, x.shape[1])]
        self._require(not self.scale or self.scale.shape in of_scale, "scaleOptional has the wrong shape")
        self._require(self.quant_mode or (self.scale and self.offset), "a static quantisation needs scale and offset")

    def _check_settings(self) -> None:
        self._require(len(self.range) == 2, "the range must have two entries")
        self._require(0 <= self.range[0] < self.range[1] <= self.experts, "the range must lie within the experts")
        self._require(self.range[1] <= (5120 if self.count_type == 2 else 10240), "there are too many experts")
        self._require(self.limit >= -1 and self.quant_mode in (-1, 0, 1), "activeNum or quantMode is not supported")
        self._require(self.index_type in (0, 1) and self.pads in (0, 1), "rowIdxType or dropPadMode is not supported")
        self._require(self.count_type in (0, 1, 2), "expertTokensNumType is not supported")
        if self.call.product == "950":
            self._require(self.has_counts and self.limit in (-1, 0, self.chosen.size), "all rows must be counted")

    def run(self) -> None:
        call, (first, stop) = self.call, self.range
        chosen = call.load(self.chosen).reshape(-1).astype(np.int64)
        keys = chosen << 32 | np.arange(chosen.size)
        is_active = step(call, "range", in_range)(chosen, first, stop)
        runs = [np.sort(keys[part][is_active[part]]) for part in tiles(chosen.size, SORT_TILE)]
        ordered = step(call, "merge", merged)(runs or [keys])
        experts, places = ordered >> 32, ordered & 0xFFFFFFFF
        if self.has_counts:
            self._store_counts(np.searchsorted(experts, np.arange(first, stop), side="right"))
        if self.pads:
            self._store_padded(experts, places)
            return
        self._store_indices(places, np.arange(len(places)))
        rows = min(len(places), self.expanded.shape[0])
        values, scales = self._rows(experts[:rows], places[:rows])
        call.move(first_rows(self.expanded, rows), values)
        if scales is not None:
            call.move(first_rows(self.scales, rows), scales)

    def _store_counts(self, ends: Array) -> None:
        counts = step(self.call, "counts", np.diff)(np.concatenate([[0], ends]))
        if self.count_type != 2:
            self.call.store(self.counts, counts if self.count_type else np.cumsum(counts))
            return
        pairs = [(self.range[0] + expert, count) for expert, count in enumerate(counts) if count]
        pairs = [*pairs, (0, 0)][: self.experts]
        self.call.store(first_rows(self.counts, len(pairs)), pairs)

    def _store_indices(self, places: Array, rows: Array) -> None:
        if self.index_type == 1:
            self.call.store(first_rows(self.indices, len(places)), places)
            return
        indices = np.full(self.chosen.size, step(self.call, "no row", lambda: -1)())
        indices[places] = rows
        self.call.store(self.indices, indices)

    def _store_padded(self, experts: Array, places: Array) -> None:
        turns = np.arange(len(experts)) - np.searchsorted(experts, experts)
        experts, places, turns = (own[turns < self.capacity] for own in (experts, places, turns))
        self._store_indices(places, experts * self.capacity + turns)
        for out, own in zip((self.expanded, self.scales), self._rows(experts, places), strict=True):
            if own is not None:
                padded = np.zeros((self.experts, self.capacity, *own.shape[1:]), own.dtype)
                padded[experts, turns] = own
                self.call.store(out, padded)

    def _rows(self, experts: Array, places: Array) -> tuple[Array, Array | None]:
        call, tokens = self.call, places // max(self.chosen.shape[1], 1)
        x, scale = call.load(self.x), call.load(self.scale) if self.scale else None
        if self.quant_mode == -1:
            return x[tokens], None if scale is None else scale[tokens]
        result, scales = np.empty((len(tokens), x.shape[1]), np.int8), np.empty(len(tokens), np.float32)
        for part in tiles(len(tokens), _ROWS_AT_ONCE):
            values = x[tokens[part]].astype(np.float32)
            if self.offset and self.quant_mode == 0:
                values = values * scale + call.load(self.offset)
            else:
                if scale is not None:
                    values *= scale[step(call, "expert", own_expert)(experts[part], self.range[0]) % len(scale)]
                largest = step(call, "largest", largest_of_rows)(values)
                scales[part] = step(call, "scale", lambda largest: largest / np.float32(127))(largest)
                values /= scales[part, None]
            result[part] = np.nan_to_num(self._rounded(values)).clip(-128, 127)
        return result, scales if self.quant_mode else None

    def _rounded(self, values: Array) -> Array:
        if self.call.product == "950":
            values = values.astype(np.float16)
        return np.asarray(step(self.call, "rounding", np.rint if self.call.product == "950" else _half_away)(values))


@operator(
    "aclnnMoeInitRoutingV3(const aclTensor* x, const aclTensor* expertIdx, const aclTensor* scaleOptional?, "
    "const aclTensor* offsetOptional?, int64_t activeNum, int64_t expertCapacity, int64_t expertNum, "
    "int64_t dropPadMode, int64_t expertTokensNumType, bool expertTokensNumFlag, int64_t quantMode, "
    "const aclIntArray* activeExpertRangeOptional?, int64_t rowIdxType, const aclTensor* expandedXOut, "
    "const aclTensor* expandedRowIdxOut, const aclTensor* expertTokensCountOrCumsumOut, "
    "const aclTensor* expandedScaleOut)",
    products=("950", "A3", "A2"),
    library="nn",
)
def init_routing(call: Call, *arguments: object) -> Kernel:
    routing = _Routing(call, *call.args.values())
    routing.check()
    return routing.run


def weighted(rows: Array, probs: Array) -> Array:
    """A row whose probability is 0 is not read."""
    return np.where(probs == 0, np.float32(0), rows * probs)


@operator(
    "aclnnMoeTokenUnpermute(const aclTensor* permutedTokens, const aclTensor* sortedIndices, "
    "const aclTensor* probsOptional?, bool paddedMode, const aclIntArray* restoreShapeOptional?, aclTensor* out)",
    products=("950", "A3", "A2", "310P"),
    library="nn",
)
def unpermute(
    call: Call, tokens: Tensor, indices: Tensor, probs: Tensor | None, pads: bool, restored: object, out: Tensor
) -> Kernel:
    for tensor in filter(None, (tokens, probs)):
        call.require_dtype(tensor, call.native(_FLOATS))
    call.require_dtype(indices, (INT32,))
    call.require_dtype(out, (tokens.dtype,))
    call.require_public_format(*call.tensors)
    call.require(not pads or call.product != "950", "paddedMode is not supported")
    choices = probs.shape if probs else (indices.size, 1)
    is_whole = tokens.rank == len(choices) == 2 and indices.shape == (choices[0] * choices[1],)
    call.require(is_whole and out.shape == (choices[0], tokens.shape[1]), "the shapes do not match", TILING_ERROR)

    def kernel() -> None:
        rows, places = call.load(tokens), call.load(indices).reshape(choices)
        factors = call.load(probs).astype(np.float32) if probs else np.ones(choices, np.float32)
        multiply = step(call, "weighted", np.multiply if call.product == "950" else weighted)
        result = np.empty(out.shape, out.dtype.numpy)
        for part in tiles(choices[0], _ROWS_AT_ONCE):
            for columns in tiles(out.shape[1], ROW_TILE):
                total, source = np.float32(0), step(call, "columns", lambda own: own)(columns)
                for choice in range(choices[1]):
                    term = multiply(rows[places[part, choice], source].astype(np.float32), factors[part, choice, None])
                    total = step(call, "add", np.add)(total, term)
                result[part, columns] = call.cast(total, out.dtype)
        call.move(out, result)

    return kernel if out.size else None
