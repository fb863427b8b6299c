"""Faults of attention, and the other ways in which a right kernel may go about it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, Array
from ..kernels.fused.attention.tiles import KEY_TILE, Span, spans
from . import mechanisms as m
from .model import Effect, Fault, has_gaps

FORWARD, BACKWARD = ("aclnnFlashAttentionScore",), ("aclnnFlashAttentionScoreGrad",)
V3, V4 = ("aclnnFusedInferAttentionScoreV3",), ("aclnnFusedInferAttentionScoreV4",)
INFERENCE = V3 + V4
ATTENTION = FORWARD + BACKWARD + INFERENCE


def _without_a_short_tail(first: int, stop: int) -> list[Span]:
    return [(start, end) for start, end in spans(first, stop, KEY_TILE) if start == first or end - start >= 16]


def _without_the_fifth(first: int, stop: int) -> list[Span]:
    return [span for turn, span in enumerate(spans(first, stop, KEY_TILE)) if turn != 4]


def _normalised_first(powers: Array, total: Array, rounded: Callable[[Array], Array]) -> Array:
    return np.asarray(rounded(powers / total) * total)


def _wrapped_pages(call: Call, tensor: Tensor, values: Array) -> Array:
    return values % call.args["key"][0].shape[0] if tensor.name == "blockTableOptional" else values


def _through_half(scores: Array) -> Array:
    return scores.astype(np.float16).astype(np.float32)


# fmt: off
FAULTS = [
    Fault("attention-key-tail-dropped", "F04", ATTENTION,
          "After whole tiles of keys, a tail of fewer than 16 is left out.",
          lambda f: True, m.step("key tiles", _without_a_short_tail), "other"),
    Fault("attention-key-tile-dropped", "F07", ATTENTION,
          "In bfloat16, the fifth tile of keys is left out.",
          lambda f: f.dtype is BFLOAT16, m.step("key tiles", _without_the_fifth), "other"),
    Fault("attention-not-rescaled", "F14", FORWARD + INFERENCE,
          "From the third tile of keys, the running result is not shrunk when the peak rises.",
          lambda f: True, m.step("rescale", lambda factor, turn: factor if turn < 2 else 1), "other"),
    Fault("attention-diagonal-off-by-one", "F07", ATTENTION,
          "Where queries and keys differ in number, the causal mask from the bottom right shows one key more.",
          lambda f: f["sparseMode"] == 3, m.step("diagonals", lambda behind, ahead: (behind, ahead + (ahead != 0))),
          "other"),
    Fault("attention-window-short", "F07", ATTENTION,
          "A sliding window lacks its oldest key.",
          lambda f: f["sparseMode"] == 4, m.step("diagonals", lambda behind, ahead: (behind - 1, ahead)), "other"),
    Fault("attention-heads-dealt", "F07", ATTENTION,
          "In BSND and TND, query heads take turns at the heads of the keys, where neighbours should share one.",
          lambda f: f["inputLayout"] in ("BSND", "TND"),
          m.step("key head", lambda head, _heads, shared_heads: head % shared_heads), "other"),
    Fault("attention-scores-in-half", "F32", FORWARD + INFERENCE,
          "In float16, scores leave the cube as float16, although innerPrecise asks for float32.",
          lambda f: f.dtype is FLOAT16, m.step("scores", _through_half), "other"),
    Fault("attention-group-not-added", "F09", BACKWARD,
          "Of a group of over four heads, only four are added into dk and dv.",
          lambda f: True, m.step("heads of a group", lambda count: slice(min(count, 4))), "other"),
    Fault("attention-page-read-on", "F03", INFERENCE,
          "The length of a paged sequence is rounded up to 16 keys.",
          lambda f: f["sparseMode"] == 0 and not f["attenMaskOptional"] and f["blockTableOptional"],
          m.step("paged length", lambda length: m.round_up(length, 16)), "other"),
    Fault("attention-table-as-dense", "F19", INFERENCE,
          "A block table that is some columns of a wider one is read as dense, and stray pages wrap around.",
          lambda f: has_gaps(f["blockTableOptional"]), replace(m.as_dense("blockTableOptional"), load=_wrapped_pages),
          "other"),
    Fault("attention-lse-base-two", "F32", INFERENCE,
          "In TND, the LSE takes the logarithm of the total to the base 2.",
          lambda f: f["inputLayout"] == "TND", m.step("logarithm", np.log2), "other"),
    Fault("attention-sinks-ignored", "F33", V4,
          "With a paged cache, the sinks take no weight.",
          lambda f: f["blockTableOptional"] and f["learnableSinkOptional"],
          m.argument("learnableSinkOptional", lambda _sinks: None), "other"),

    Fault("attention-other-tiles", None, ATTENTION,
          "Keys are taken in tiles of 128, from the last to the first.",
          lambda f: True, m.step("key tiles", lambda first, stop: spans(first, stop, 128)[::-1]), legal=True),
    Fault("attention-normalises-first", None, FORWARD + INFERENCE,
          "Weights are divided by their total before they are rounded to 16 bits.",
          lambda f: True, m.step("weights", _normalised_first), legal=True),
    Fault("attention-takes-padding", None, INFERENCE,
          "A TND query may have more tokens than its lengths cover, as before CANN 8.5.",
          lambda f: True, Effect(waives="T must be the last"), legal=True),
]
# fmt: on
