"""FlashAttentionScore and its gradient. The entry points check little, and a failure of tiling gives 561103."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ....arguments import Tensor
from ....call import Call
from ....dtypes import BOOL, FLOAT32, SINGLES, UINT8, Array
from ....errors import INNER_NULL, NULL_ARGUMENT
from ....registry import Kernel, operator
from ...numerics import operand, store_each
from .tiles import SIDE, Heads, attend, differentiate, visible_in

_PRODUCTS = ("950", "A3", "A2")
#: For each layout, where batch, heads and tokens are once H has been split.
_AXES = {"BNSD": (0, 1, 2), "BSND": (0, 2, 1), "BSH": (0, 2, 1), "SBH": (1, 2, 0)}
_SETTINGS = (
    "const aclIntArray* prefixOptional, double scaleValue, double keepProb, int64_t preTokens, int64_t nextTokens,"
    " int64_t headNum, char* inputLayout, int64_t innerPrecise, int64_t sparseMode"
)
_MASKS = "const aclTensor* dropMaskOptional, const aclTensor* paddingMaskOptional, const aclTensor* attenMaskOptional"


@dataclass
class _Problem:
    call: Call
    query: Tensor
    key: Tensor
    value: Tensor
    bias: Tensor | None

    def __post_init__(self) -> None:
        """What the entry point checks."""
        call, self.layout, self.heads = self.call, self.call.args["inputLayout"], self.call.args["headNum"]
        call.require(self.heads > 0, "headNum must be positive")
        ranks = {self.query.rank, self.key.rank, self.value.rank}
        call.require(
            self.layout in _AXES and ranks == {len(self.layout)}, "the layout must be known and suit the ranks"
        )
        call.require(self.query.size and self.key.size and self.value.size, "no operand may be empty")
        is_merged = len(self.layout) == 3
        self.width = self.query.shape[-1] // (self.heads if is_merged else 1)
        call.require(0 < self.width <= 768, "a head has at most 768 elements")
        self.shared_heads = self.key.shape[-1] // self.width if is_merged else self.key.shape[self.layout.index("N")]
        call.require(self.shared_heads, "the key must have a head")
        self.batch, _, self.rows, _ = self._sizes(self.query, self.heads)
        _, _, self.keys, key_width = self._sizes(self.key, self.shared_heads)
        self.value_width = self._sizes(self.value, self.shared_heads)[3]
        call.require(key_width == self.width >= self.value_width, "keys are as wide as queries, and values no wider")

    def _sizes(self, tensor: Tensor, heads: int) -> tuple[int, ...]:
        shape = tensor.shape if tensor.rank == 4 else (*tensor.shape[:2], heads, tensor.shape[2] // heads)
        return (*(shape[axis] for axis in _AXES[self.layout]), shape[3])

    def shape(self, heads: int, tokens: int, width: int) -> tuple[int, ...]:
        sizes = {"B": self.batch, "N": heads, "S": tokens, "D": width, "H": heads * width}
        return tuple(sizes[letter] for letter in self.layout)

    def tile(self, holds: object, rule: str) -> None:
        self.call.require(holds, rule, INNER_NULL)

    def check_tiling(self) -> None:
        args, mask = self.call.args, self.call.args["attenMaskOptional"]
        self.tile(self.query.dtype in SINGLES, "the dtype has no kernel")
        self.tile(self.query.shape == self.shape(self.heads, self.rows, self.width), "the query has headNum heads")
        self.tile(self.heads % self.shared_heads == 0, "the query's heads must be a multiple of the key's")
        self.tile(self.key.shape == self.shape(self.shared_heads, self.keys, self.width), "the key's shape")
        self.tile(self.value.shape == self.shape(self.shared_heads, self.keys, self.value_width), "the value's shape")
        self.tile(0 < args["keepProb"] <= 1, "keepProb must be in (0, 1]")
        self.tile(0 <= args["sparseMode"] <= 6 and 0 <= args["innerPrecise"] <= 2, "a mode is unknown")
        if self.bias is not None:
            batch, heads, rows, keys = self.bias.shape if self.bias.rank == 4 else (0, 0, 0, 0)
            spans = (heads, keys) == (self.heads, self.keys) and rows in (1, self.rows)
            self.tile(spans and batch in (1, self.batch), "the shape of the bias")
        if (drop := args["dropMaskOptional"]) is not None:
            bits = self.batch * self.heads * self.rows * self.keys
            self.tile(drop.dtype is UINT8 and 8 * drop.size >= bits, "dropout needs a bit for each score")
        if mask is None:
            return
        self.tile(mask.dtype in (BOOL, UINT8), "the mask is bool or uint8")
        self.tile(args["sparseMode"] != 6, "the simulator has no kernel for a compressed prefix")
        if args["sparseMode"] in (2, 3, 4):
            self.tile(mask.shape == (SIDE, SIDE), "a compressed mask is 2048 by 2048")
        else:
            outer = mask.shape[:-2] in ((), (1, 1), (self.batch, 1), (self.batch, self.heads))
            self.tile(outer and mask.shape[-2:] == (self.rows, self.keys), "the shape of the mask")
        if args["sparseMode"] in (0, 4):
            self.tile(args["preTokens"] + args["nextTokens"] >= 0, "the band has no valid block")

    def by_head(self, tensor: Tensor, heads: int) -> Array:
        values = operand(self.call, tensor)
        if tensor.rank == 3:
            values = values.reshape(*tensor.shape[:2], heads, -1)
        return values.transpose(*_AXES[self.layout], 3)

    def laid_out(self, sequences: tuple[Array, ...]) -> Array:
        return np.stack(sequences).transpose(*np.argsort(_AXES[self.layout]), 3)

    def sequences(self) -> Iterator[Heads]:
        call, args = self.call, self.call.args
        query = self.by_head(self.query, self.heads)
        key, value = self.by_head(self.key, self.shared_heads), self.by_head(self.value, self.shared_heads)
        scores = (self.batch, self.heads, self.rows, self.keys)
        masks = added = kept = None
        if args["attenMaskOptional"] is not None:
            masks = call.load(args["attenMaskOptional"])
            masks = masks if masks.ndim == 4 else masks[None, None]
        if self.bias is not None:
            added = np.broadcast_to(operand(call, self.bias) * np.float32(args["scaleValue"]), scores)
        if args["dropMaskOptional"] is not None:
            bits = np.unpackbits(call.load(args["dropMaskOptional"]), count=int(np.prod(scores)), bitorder="little")
            kept = bits.reshape(scores) / np.float32(args["keepProb"])
        for index in range(self.batch):
            mask = None if masks is None else masks[index % len(masks)]
            band = (args["sparseMode"], args["preTokens"], args["nextTokens"])
            visible = visible_in(call, *band, self.rows, self.keys, mask)
            heads = Heads(call, self.query.dtype, query[index], key[index], value[index], args["scaleValue"], visible)
            heads.added, heads.kept = (None if whole is None else whole[index] for whole in (added, kept))
            yield heads


@operator(
    "aclnnFlashAttentionScore(const aclTensor* query, const aclTensor* key, const aclTensor* value,"
    f" const aclTensor* realShiftOptional, {_MASKS}, {_SETTINGS}, const aclTensor* softmaxMaxOut,"
    " const aclTensor* softmaxSumOut, const aclTensor* softmaxOutOut?, const aclTensor* attentionOutOut)",
    products=_PRODUCTS,
    library="nn",
)
def forward(call: Call, query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None, *_: object) -> Kernel:
    args = call.args
    peak, total, out = outputs = [args[name] for name in ("softmaxMaxOut", "softmaxSumOut", "attentionOutOut")]
    if not any(output.size for output in outputs):
        return None
    call.require(all(each.dtype is query.dtype for each in (key, value, bias or query)), "the dtypes must be the same")
    problem = _Problem(call, query, key, value, bias)
    problem.check_tiling()
    statistics = (problem.batch, problem.heads, problem.rows, 8)
    due = [(statistics, FLOAT32)] * 2 + [(problem.shape(problem.heads, problem.rows, problem.value_width), query.dtype)]
    problem.tile([(each.shape, each.dtype) for each in outputs] == due, "a result cannot be copied to its output")

    def kernel() -> None:
        # Tiling sees for itself the rows that a band leaves blind.
        found = [attend(heads, args["innerPrecise"] == 2 or _has_band(heads)) for heads in problem.sequences()]
        outs, peaks, totals = zip(*found, strict=True)
        store_each(call, (out, peak, total), (problem.laid_out(outs), np.stack(peaks), np.stack(totals)))

    return kernel


def _has_band(heads: Heads) -> bool:
    return heads.visible.ahead < 0 or heads.visible.behind < heads.query.shape[1] - heads.key.shape[1]


@operator(
    "aclnnFlashAttentionScoreGrad(const aclTensor* query, const aclTensor* keyIn, const aclTensor* value,"
    f" const aclTensor* dy, const aclTensor* pseShiftOptional, {_MASKS}, const aclTensor* softmaxMaxOptional,"
    " const aclTensor* softmaxSumOptional, const aclTensor* softmaxInOptional, const aclTensor* attentionInOptional,"
    f" {_SETTINGS}, const aclTensor* dqOut, const aclTensor* dkOut, const aclTensor* dvOut, const aclTensor* dpseOut?)",
    products=_PRODUCTS,
    library="nn",
)
def backward(
    call: Call, query: Tensor, key: Tensor, value: Tensor, dy: Tensor, bias: Tensor | None, *_: object
) -> Kernel:
    args = call.args
    out, outputs = args["attentionInOptional"], [args[name] for name in ("dqOut", "dkOut", "dvOut")]
    call.require(out is not None, "attentionInOptional is null", NULL_ARGUMENT)
    if not any(output.size for output in outputs):
        return None
    problem = _Problem(call, query, key, value, bias)
    problem.check_tiling()
    alike = (key, value, dy, out, bias or query, *outputs)
    problem.tile(all(each.dtype is query.dtype for each in alike), "these dtypes have no kernel")
    problem.tile([each.shape for each in outputs] == [query.shape, key.shape, value.shape], "a gradient's shape")
    problem.tile(dy.shape == out.shape == problem.shape(problem.heads, problem.rows, problem.value_width), "dy's shape")
    statistics = [args["softmaxMaxOptional"], args["softmaxSumOptional"]]
    due = ((problem.batch, problem.heads, problem.rows, 8), FLOAT32)
    problem.tile(all(each and (each.shape, each.dtype) == due for each in statistics), "the statistics of the softmax")

    def kernel() -> None:
        rows = [problem.by_head(each, problem.heads) for each in (dy, out)]
        rows += [call.load(each)[..., :1] for each in statistics]
        found = [differentiate(*own) for own in zip(problem.sequences(), *rows, strict=True)]
        store_each(call, outputs, [problem.laid_out(gradients) for gradients in zip(*found, strict=True)])

    return kernel
