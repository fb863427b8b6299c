"""FusedInferAttentionScore V3 and V4. Their entry points are generated, so tiling makes nearly every check."""

from __future__ import annotations

import numpy as np

from ....arguments import Tensor
from ....call import Call
from ....dtypes import BOOL, FLOAT32, HALVES, INT8, INT32, SINGLES, UINT8, Array
from ....errors import TILING_ERROR, VECTOR_CORE_EXCEPTION, Failure
from ....registry import Kernel, operator
from ...numerics import operand, step
from .tiles import FAR, SIDE, Heads, attend, visible_in

_LAYOUTS = ["BSH", "BSND", "BNSD", "TND", "BNSD_BSND", "BSH_NBSD", "BSND_NBSD", "BNSD_NBSD", "TND_NTD", "NTD_TND"]
_PROTOTYPE = """aclnnFusedInferAttentionScoreV{version}(const aclTensor* query, const aclTensorList* key,
    const aclTensorList* value, const aclTensor* pseShiftOptional, const aclTensor* attenMaskOptional,
    const aclIntArray* actualSeqLengthsOptional, const aclIntArray* actualSeqLengthsKvOptional,
    const aclTensor* deqScale1Optional, const aclTensor* quantScale1Optional, const aclTensor* deqScale2Optional,
    const aclTensor* quantScale2Optional, const aclTensor* quantOffset2Optional,
    const aclTensor* antiquantScaleOptional, const aclTensor* antiquantOffsetOptional,
    const aclTensor* blockTableOptional, const aclTensor* queryPaddingSizeOptional,
    const aclTensor* kvPaddingSizeOptional, const aclTensor* keyAntiquantScaleOptional,
    const aclTensor* keyAntiquantOffsetOptional, const aclTensor* valueAntiquantScaleOptional,
    const aclTensor* valueAntiquantOffsetOptional, const aclTensor* keySharedPrefixOptional,
    const aclTensor* valueSharedPrefixOptional, const aclIntArray* actualSharedPrefixLenOptional,
    const aclTensor* queryRopeOptional, const aclTensor* keyRopeOptional,
    const aclTensor* keyRopeAntiquantScaleOptional, {tensors} int64_t numHeads, double scaleValue, int64_t preTokens,
    int64_t nextTokens, char* inputLayout, int64_t numKeyValueHeads, int64_t sparseMode, int64_t innerPrecise,
    int64_t blockSize, int64_t antiquantMode, bool softmaxLseFlag, int64_t keyAntiquantMode,
    int64_t valueAntiquantMode, {modes} const aclTensor* attentionOut, const aclTensor* softmaxLse?)"""
#: The tensors that the simulator has a kernel for.
_KNOWN = (
    "query", "key", "value", "pseShiftOptional", "attenMaskOptional", "blockTableOptional", "queryRopeOptional",
    "keyRopeOptional", "learnableSinkOptional", "keyAntiquantScaleOptional", "valueAntiquantScaleOptional",
    "attentionOut", "softmaxLse",
)  # fmt: skip


def _token_major(values: Array, layout: str, heads: int) -> Array:
    """Batch by tokens by heads by width."""
    match layout:
        case "BSH":
            return values.reshape(*values.shape[:2], heads, values.shape[2] // heads)
        case "BNSD":
            return values.swapaxes(1, 2)
        case "TND":
            return values[None]
        case "NTD":
            return values.swapaxes(0, 1)[None]
        case "NBSD":
            return values.transpose(1, 2, 0, 3)
        case "NZ":
            return values.transpose(0, 3, 1, 2, 4).reshape(len(values), values.shape[3], values.shape[1], -1)
    return values


class _Problem:
    def __init__(self, call: Call) -> None:
        self.call, self.args, args = call, call.args, call.args
        self.query, self.table, self.mask = args["query"], args["blockTableOptional"], args["attenMaskOptional"]
        self.heads, self.shared_heads = args["numHeads"], args["numKeyValueHeads"] or args["numHeads"]
        unknown = [tensor.name for tensor in call.tensors if tensor.name.partition("[")[0] not in _KNOWN]
        self.tile(not unknown, f"the simulator has no kernel for {', '.join(unknown)}")
        self.tile(len(args["key"]) == len(args["value"]) == 1, "the simulator has no kernel for several caches")
        self.key, self.value = args["key"][0], args["value"][0]
        self.tile(args["inputLayout"] in _LAYOUTS, "the layout is unknown")
        self.layout, _, out_layout = args["inputLayout"].partition("_")
        self.out_layout, self.is_packed = out_layout or self.layout, "T" in self.layout
        self.cache_layout = {3: "BSH", 4: "BNSD", 5: "NZ"}.get(self.key.rank, "") if self.table else self.layout
        self.tile(self.heads > 0 and self.shared_heads > 0 and self.heads % self.shared_heads == 0, "the heads")
        self.queries = self.sizes(self.query, self.layout, self.heads)
        self.keys = self.sizes(self.key, self.cache_layout, self.shared_heads)
        self.values = self.sizes(self.value, self.cache_layout, self.shared_heads)
        self.is_decode = not self.is_packed and self.queries[1] == 1

    def tile(self, holds: object, rule: str) -> None:
        self.call.require(holds, rule, TILING_ERROR)

    def sizes(self, tensor: Tensor, layout: str, heads: int) -> tuple[int, ...]:
        self.tile(tensor.rank == (5 if layout == "NZ" else len(layout)) and tensor.size, f"the rank of {tensor.name}")
        self.tile(layout != "BSH" or tensor.shape[2] % heads == 0, f"{tensor.name} must hold whole heads")
        if layout == "NZ":
            blocks, own_heads, strips, tokens, strip = tensor.shape
            self.tile(strip * tensor.dtype.size == 32, "a strip is one block wide")
            found: tuple[int, ...] = (blocks, tokens, own_heads, strips * strip)
        else:
            found = _token_major(np.broadcast_to(False, tensor.shape), layout, heads).shape
        self.tile(found[2] == heads, f"{tensor.name} must have {heads} heads")
        return found

    def check_operands(self) -> None:
        args, dtype = self.args, self.query.dtype
        scales = args["keyAntiquantScaleOptional"], args["valueAntiquantScaleOptional"]
        self.tile(dtype in HALVES and args["attentionOut"].dtype is dtype, "these dtypes have no kernel")
        self.tile(self.key.dtype is self.value.dtype is (INT8 if any(scales) else dtype), "the dtype of the cache")
        for scale, sizes in zip(scales, (self.keys, self.values), strict=True) if any(scales) else ():
            self.tile(scale and scale.size == sizes[2] * sizes[3], "the simulator has scales only by channel")
        self.tile(self.keys[:3] == self.values[:3] and self.keys[3] == self.queries[3], "the shape of the cache")
        self.tile(self.table or self.keys[0] == self.queries[0], "the batch of the cache")
        self.tile(self.call.release != (9, 1) or (self.key.dense and self.value.dense), "the cache must be contiguous")
        self.tile(0 <= args["innerPrecise"] <= 3, "innerPrecise is unknown")
        outs = self.sizes(args["attentionOut"], self.out_layout, self.heads)
        self.tile(outs == (*self.queries[:3], self.values[3]), "the shape of attentionOut")
        if args["softmaxLseFlag"]:
            lse, (batch, rows, heads, _) = args["softmaxLse"], self.queries
            due = (rows, heads, 1) if self.is_packed else (batch, heads, rows, 1)
            self.tile(lse and lse.dtype is FLOAT32 and lse.shape == due, "the shape and dtype of softmaxLse")
        ropes = args["queryRopeOptional"], args["keyRopeOptional"]
        if any(ropes):
            self.tile(all(rope and rope.dtype is dtype for rope in ropes), "both ropes must be as the query")
            self.tile(self.sizes(ropes[0], self.layout, self.heads) == (*self.queries[:3], 64), "queryRope's shape")
            self.tile(self.sizes(ropes[1], self.cache_layout, self.shared_heads) == (*self.keys[:3], 64), "keyRope's")
        if sinks := args.get("learnableSinkOptional"):
            self.tile(sinks.shape == (self.heads,) and sinks.dtype in SINGLES, "there is one sink for each head")

    def check_lengths(self) -> None:
        """Finds each sequence's first token and length, among the queries and the keys."""
        of_queries, of_keys = self.args["actualSeqLengthsOptional"], self.args["actualSeqLengthsKvOptional"]
        self.tile(not self.is_packed or (of_queries and len(of_queries) == len(of_keys or ())), "TND needs lengths")
        self.batch = len(of_queries) if self.is_packed else self.queries[0]
        self.room = self.keys[1]
        if self.table:
            self.tile(of_keys and self.args["blockSize"] == self.keys[1], "pages need lengths, and their size")
            self.tile(self.table.dtype is INT32 and self.table.shape[:-1] == (self.batch,), "the block table")
            self.room *= self.table.shape[1]
        self.query_spans = self._spans(None if self.is_decode else of_queries, self.is_packed, self.queries[1])
        self.key_spans = self._spans(of_keys, self.is_packed and not self.table, self.room)
        self.tile(not self.is_packed or of_queries[-1] == self.queries[1], "T must be the last of the query's lengths")

    def _spans(self, given: list[int] | None, are_ends: bool, room: int) -> list[tuple[int, int]]:
        given = given or [room]
        self.tile(len(given) == 1 or len(given) >= self.batch, "there must be one length, or one for each sequence")
        ends = np.resize(given, self.batch).tolist()
        starts = [0, *ends[:-1]] if are_ends else [0] * self.batch
        self.tile(all(0 <= start <= end <= room for start, end in zip(starts, ends, strict=True)), "a length's range")
        return list(zip(starts, ends, strict=True))

    def check_masks(self) -> None:
        args, mask, bias, mode = self.args, self.mask, self.args["pseShiftOptional"], self.args["sparseMode"]
        self.tile(0 <= mode <= 4 and (mask or mode == 0 or self.is_decode), "sparseMode is unknown, or needs a mask")
        if bias:
            fits = bias.rank == 4 and bias.shape[0] in (1, self.batch) and bias.shape[1] == self.heads
            spans = fits and bias.shape[2] >= self.queries[1] and bias.shape[3] >= self.room
            self.tile(spans and bias.dtype is self.query.dtype and not self.is_packed, "pseShift does not suit")
        if not mask:
            return
        self.tile(mask.dtype in (BOOL, INT8, UINT8) and 2 <= mask.rank <= 4, "the dtype and rank of the mask")
        self.tile(mode not in (0, 4) or args["preTokens"] + args["nextTokens"] >= 0, "the band is empty")
        if mode >= 2:
            self.tile(mask.size == SIDE * SIDE and mask.shape[-2:] == (SIDE, SIDE), "a compressed mask is 2048 by 2048")
            return
        batch, rows, keys = self._by_sequence(np.broadcast_to(False, mask.shape)).shape
        spans = batch in (1, self.batch) and rows >= self.queries[1] and keys >= self.room
        self.tile(spans and not self.is_packed and (mask.rank < 4 or mask.shape[1] == 1), "the shape of the mask")

    def _by_sequence(self, mask: Array) -> Array:
        if mask.ndim == 2:
            return mask[:, None] if self.is_decode and self.args["sparseMode"] < 2 else mask[None]
        return mask[:, 0] if mask.ndim == 4 else mask

    def _cached(self, tensor: Tensor, index: int, scale: Tensor | None = None) -> Array:
        """One sequence's keys or values, heads first."""
        cache, (start, end) = self.call.load(tensor), self.key_spans[index]
        if self.table:
            end = step(self.call, "paged length", int)(end)
            pages = self.call.load(self.table)[index, : -(-end // self.keys[1])]
            if ((pages < 0) | (pages >= len(cache))).any():
                raise Failure(VECTOR_CORE_EXCEPTION, "vector core exception: a page is outside the cache")
            cache = cache[pages] if len(pages) else cache[:1]
        cache = _token_major(cache, self.cache_layout, self.shared_heads)
        tokens = cache.reshape(-1, *cache.shape[2:]) if self.table else cache[0 if self.is_packed else index]
        values = tokens[start:end].astype(np.float32)
        if scale:
            values *= operand(self.call, scale).reshape(values.shape[1:])
        return np.asarray(values.swapaxes(0, 1))

    def _rows(self, whole: Array, layout: str, index: int) -> Array:
        """A view of one sequence's rows, heads first."""
        tokens = _token_major(whole, layout, self.heads)[0 if self.is_packed else index]
        return np.asarray(tokens[slice(*self.query_spans[index])].swapaxes(0, 1))

    def _sequence(self, index: int) -> Heads:
        call, args = self.call, self.args
        query = self._rows(call.load(self.query), self.layout, index).astype(np.float32)
        key = self._cached(self.key, index, args["keyAntiquantScaleOptional"])
        if args["queryRopeOptional"]:
            rope = self._rows(call.load(args["queryRopeOptional"]), self.layout, index).astype(np.float32)
            query = np.concatenate([query, rope], -1)
            key = np.concatenate([key, self._cached(args["keyRopeOptional"], index)], -1)
        mask = None
        if self.mask:
            masks = self._by_sequence(call.load(self.mask))
            mask = masks[index % len(masks)][None]
        behind, ahead = (FAR, FAR) if self.is_decode else (args["preTokens"], args["nextTokens"])
        visible = visible_in(call, args["sparseMode"], behind, ahead, query.shape[1], key.shape[1], mask)
        value = self._cached(self.value, index, args["valueAntiquantScaleOptional"])
        heads = Heads(call, self.query.dtype, query, key, value, args["scaleValue"], visible)
        if bias := args["pseShiftOptional"]:
            heads.added = call.load(bias)[index % bias.shape[0]].astype(np.float32)
        if sinks := args.get("learnableSinkOptional"):
            heads.sinks = operand(call, sinks)
        return heads

    def run(self) -> None:
        """Padding gets zeros, and an LSE of infinity."""
        args = self.args
        out = np.zeros(args["attentionOut"].shape, np.float32)
        lse = np.full(args["softmaxLse"].shape if args["softmaxLseFlag"] else (), np.inf, np.float32)
        for index in range(self.batch):
            result, peak, total = attend(self._sequence(index), args["innerPrecise"] >= 2 or args["sparseMode"] >= 2)
            self._rows(out, self.out_layout, index)[...] = result
            if args["softmaxLseFlag"]:
                logarithm = step(self.call, "logarithm", np.log)(total)
                self._rows(lse, "TND" if self.is_packed else "BNSD", index)[...] = peak + logarithm
        self.call.store(args["attentionOut"], out)
        if args["softmaxLseFlag"]:
            self.call.store(args["softmaxLse"], lse)


def _plan(call: Call, query: Tensor, *_: object) -> Kernel:
    if not query.size and not call.args["attentionOut"].size:
        return None
    problem = _Problem(call)
    problem.check_operands()
    problem.check_lengths()
    problem.check_masks()
    return problem.run


_OF_V4 = "const aclTensor* dequantScaleQueryOptional, const aclTensor* learnableSinkOptional,"
for _own in (
    {"version": 3, "tensors": "", "modes": ""},
    {"version": 4, "tensors": _OF_V4, "modes": "int64_t queryQuantMode,"},
):
    operator(" ".join(_PROTOTYPE.format(**_own).split()), products=("A3", "A2"), library="nn")(_plan)
