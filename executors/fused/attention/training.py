"""What FlashAttentionScore and its gradient share: their arguments' meaning, their modes, rules and forms."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from ... import BOOL, PRODUCTS, UINT8, Call, Contract, Form, Mode, Rule, Shape, free, free_choice
from .blocks import Sequence
from .forward import Attention
from .layouts import Extents, as_bnsd, extents_of, shape_in
from .masks import (
    ALL_EXPLICIT,
    COMPRESSED,
    EXPLICIT,
    SPARSE_MODES,
    TRIANGLE,
    UNLIMITED,
    WINDOW,
    band_of,
    is_triangle,
)
from .sizes import sizes_under_test

LAYOUTS = ("BNSD", "BSND", "BSH", "SBH")
# Each statistic of a row fills a block of 32 bytes.
LANES = 8
_ZEROES_BLIND_ROWS = 2
_LAST_SPARSE_MODE = 6


class Training(NamedTuple):
    """The arguments that both have. Its tensors are a call's or a golden's."""

    query: Any
    key: Any
    value: Any
    bias: Any
    mask: Any
    scale: float
    before: int
    after: int
    heads: int
    layout: str
    inner_precise: int
    sparse_mode: int

    @classmethod
    def of(cls, a: Any) -> "Training":
        given = vars(a)
        key, bias = (a.key, a.realShiftOptional) if "key" in given else (a.keyIn, a.pseShiftOptional)
        settings = (a.scaleValue, a.preTokens, a.nextTokens, a.headNum, a.inputLayout, a.innerPrecise, a.sparseMode)
        return cls(a.query, key, a.value, bias, a.attenMaskOptional, *settings)

    @property
    def queries(self) -> Extents:
        return extents_of(self.query.shape, self.layout, self.heads)

    @property
    def keys(self) -> Extents:
        return extents_of(self.key.shape, self.layout, self.key.shape[-1] // self.queries.width)

    @property
    def values(self) -> Extents:
        return extents_of(self.value.shape, self.layout, self.keys.heads)

    @property
    def outs(self) -> Extents:
        return self.queries._replace(width=self.values.width)

    @property
    def statistics(self) -> Shape:
        return (*self.queries[:3], LANES)

    @property
    def scores(self) -> Shape:
        return (*self.queries[:3], self.keys.tokens)

    @property
    def is_compressed(self) -> bool:
        return self.mask is not None and self.sparse_mode in COMPRESSED

    def is_understood(self) -> bool:
        return not self.is_compressed or is_triangle(self.mask)

    def sequences(self) -> list[Sequence]:
        query = as_bnsd(self.query, self.layout, self.heads)
        key, value = (as_bnsd(shared, self.layout, self.keys.heads) for shared in (self.key, self.value))
        batch, _, rows, keys = self.scores
        found = [Sequence(query[index], key[index], value[index], self.scale, index) for index in range(batch)]
        for sequence in found:
            if self.mask is not None:
                sequence.band = band_of(self.sparse_mode, self.before, self.after, rows, keys)
            if self.mask is not None and not self.is_compressed:
                sequence.mask = self.mask.expand(batch, -1 if self.mask.dim() == 4 else 1, -1, -1)[sequence.batch]
            if self.bias is not None:
                # Here the bias is added before the scores are scaled.
                sequence.bias, sequence.bias_scale = self.bias.expand(self.scores)[sequence.batch], self.scale
        return found

    def attention(self) -> Attention:
        zeroes = self.inner_precise == _ZEROES_BLIND_ROWS
        return Attention(self.sequences(), self.layout, self.outs, self.query, self.is_understood, zeroes)

    def widened(self) -> "Training":
        """For torch's own kernels on the CPU, which are to take no rounded step."""
        floats = {name: getattr(self, name) for name in ("query", "key", "value", "bias")}
        return self._replace(**{name: own.float() for name, own in floats.items() if own is not None})

    def for_torch_npu(self) -> dict[str, Any]:
        return {
            "head_num": self.heads,
            "input_layout": self.layout,
            "pse": self.bias,
            "atten_mask": self.mask,
            "pre_tockens": self.before,
            "next_tockens": self.after,
            "inner_precise": self.inner_precise,
            "sparse_mode": self.sparse_mode,
        }


def in_lanes(statistic: torch.Tensor) -> torch.Tensor:
    return statistic.expand(*statistic.shape[:-1], LANES)


def _asking(test: Callable[[Training], Any]) -> Callable[[Call], Any]:
    return lambda c: test(Training.of(c))


def _has_other_rank(t: Training) -> bool:
    return {t.query.rank, t.key.rank, t.value.rank} != {len(t.layout)}


def _has_unlike_keys(t: Training) -> bool:
    whole_heads = shape_in(t.layout, t.keys) == t.key.shape and shape_in(t.layout, t.values) == t.value.shape
    return not whole_heads or t.keys[:3] != t.values[:3] or t.keys.batch != t.queries.batch


def _has_unfit_mask(t: Training) -> bool:
    if t.mask is None or t.sparse_mode not in SPARSE_MODES:
        return False
    batch, heads, *matrix = t.scores
    shapes = [(*outer, *matrix) for outer in ((), (1, 1), (batch, 1), (batch, heads))]
    return t.mask.shape not in ([TRIANGLE] if t.is_compressed else shapes)


def _has_short_bias(t: Training) -> bool:
    """Of a long sequence, it may hold only the last 1,024 rows."""
    return t.bias is not None and t.bias.shape[2] == 1024 < t.queries.tokens


def _has_unfit_bias(t: Training) -> bool:
    batch, heads, rows, keys = t.scores
    shapes = (t.scores, (1, heads, rows, keys), (batch, heads, 1, keys))
    return t.bias is not None and t.bias.shape not in shapes and not _has_short_bias(t)


def _has_long_oblong_bias(t: Training) -> bool:
    """The pages want it square, and the source only where it is compressed."""
    return t.bias is not None and t.bias.shape[2] > 1024 and t.queries.tokens != t.keys.tokens


def _has_window(t: Training) -> bool:
    return t.mask is not None and t.sparse_mode in (EXPLICIT, WINDOW)


def _has_empty_window(t: Training) -> bool:
    if not _has_window(t):
        return False
    band = band_of(t.sparse_mode, t.before, t.after, *t.scores[2:])
    return band.low > band.high or band.low >= t.keys.tokens or band.high <= -t.queries.tokens


def _is_empty(c: Call) -> bool:
    return any(tensor.size == 0 for tensor in Training.of(c)[:3])


# Only what the entry points check is sure to be refused: they pad and transpose before tiling sees a shape.
_RULES = [
    Rule("dtype", status=None),
    Rule("rank", outcome="unsettled"),
    Rule("no empty operand", _is_empty, "unsettled"),
    Rule("some heads", lambda c: c.headNum <= 0),
    Rule("a layout of its rank", _asking(lambda t: t.layout not in LAYOUTS or _has_other_rank(t)), "unsettled"),
    Rule("headNum heads", _asking(lambda t: shape_in(t.layout, t.queries._replace(heads=t.heads)) != t.query.shape),
         "unsettled"),
    Rule("a head of keys", _asking(lambda t: "H" in t.layout and t.key.shape[-1] < t.queries.width), "unsettled"),
    Rule("keys of the query's width", _asking(lambda t: t.keys.width != t.queries.width), status=None),
    Rule("values no wider than keys", _asking(lambda t: t.values.width > t.keys.width), status=None),
    Rule("a value for each key", _asking(_has_unlike_keys), "unsettled"),
    Rule("whole groups of heads", _asking(lambda t: t.queries.heads % t.keys.heads), "unsettled"),
    Rule("heads of at most 512", _asking(lambda t: t.queries.width > 512), "disputed"),
    Rule("at most 256 heads", lambda c: c.headNum > 256, "disputed"),
    Rule("mask shape", _asking(_has_unfit_mask), "unsettled"),
    Rule("bias shape", _asking(_has_unfit_bias), "unsettled"),
    Rule("a long bias is square", _asking(_has_long_oblong_bias), "disputed"),
    Rule("a key in the window", _asking(_has_empty_window), "unsettled"),
    Rule("window around the diagonal", _asking(lambda t: _has_window(t) and min(t.before, t.after) < 0), "disputed"),
    Rule("keepProb is a chance", lambda c: not 0 < c.keepProb <= 1, "unsettled"),
    Rule("known sparseMode", lambda c: not 0 <= c.sparseMode <= _LAST_SPARSE_MODE, "unsettled"),
    Rule("known innerPrecise", lambda c: c.innerPrecise not in (0, 1, 2), "unsettled"),
]  # fmt: skip


def _form(names: tuple[str, str], variant: dict[str, Any], shape: Shape) -> dict[str, Any] | None:
    key, bias = names
    group, shared_heads = free(variant.get("group", 1), 1, 8), free(variant.get("shared_heads", 2), 1, 3)
    heads, width = group * shared_heads, free(variant.get("width", 32), 1, 256)
    sizes = sizes_under_test(shape, heads, width)
    if sizes is None:
        return None
    batch, rows, keys = sizes
    layout = free_choice(variant["layout"], LAYOUTS)
    outer = {"shared": (), "by batch": (batch, 1), "by head": (batch, heads)}
    return {
        "query": shape_in(layout, Extents(batch, heads, rows, width)),
        key: shape_in(layout, Extents(batch, shared_heads, keys, width)),
        "value": shape_in(layout, Extents(batch, shared_heads, keys, min(variant.get("value_width", width), width))),
        bias: (batch, heads, rows, keys) if variant.get("bias") else None,
        "attenMaskOptional": (*outer[variant["mask"]], rows, keys) if "mask" in variant else None,
        **dict.fromkeys(("dropMaskOptional", "paddingMaskOptional", "prefixOptional")),
        "scaleValue": width**-0.5,
        "keepProb": 1.0,
        "preTokens": free(variant["before"], 0, keys) if "before" in variant else UNLIMITED,
        "nextTokens": variant.get("after", UNLIMITED),
        "headNum": heads,
        "inputLayout": layout,
        "innerPrecise": variant.get("innerPrecise", 0),
        "sparseMode": variant.get("sparseMode", EXPLICIT),
    }


# The triangle is too large for a derived case, so the case files have the modes that need it.
_VARIANTS: dict[str, dict[str, Any]] = {
    "BNSD": {"layout": "BNSD", "group": 2, "shared_heads": 1},
    "BNSD-grouped-masked": {"layout": "BNSD", "group": 3, "mask": "by batch", "innerPrecise": _ZEROES_BLIND_ROWS},
    "BSND-grouped-causal": {"layout": "BSND", "group": 2, "width": 64, "mask": "shared", "after": 0},
    "BSH-one-key-head": {"layout": "BSH", "group": 4, "shared_heads": 1, "mask": "by head", "sparseMode": ALL_EXPLICIT},
    "SBH-window": {"layout": "SBH", "width": 40, "mask": "shared", "before": 5, "after": 2},
    "BNSD-bias-narrow-values": {"layout": "BNSD", "width": 48, "value_width": 32, "bias": True},
}


def training(key: str, bias: str, completed: Callable[[dict[str, Any]], dict[str, Any]]) -> Contract:
    """`completed` gives a form its further arguments."""

    def form(variant: dict[str, Any], shape: Shape) -> dict[str, Any] | None:
        shared = _form((key, bias), variant, shape)
        return None if shared is None else shared | completed(shared)

    forms: dict[str, Form] = {label: partial(form, variant) for label, variant in _VARIANTS.items()}
    return {
        "precision": "accumulates",
        "ranks": (3, 4),
        "modes": [
            Mode("sparseMode", SPARSE_MODES),
            Mode("keepProb", (1,)),
            Mode("dropMaskOptional"),
            Mode("paddingMaskOptional"),
            Mode("bias of the last 1,024 rows only", of=_asking(_has_short_bias)),
        ],
        "rules": _RULES,
        "lenient": _is_empty,
        "flushes": PRODUCTS,
        "forms": forms,
    }


MASKS = {"attenMaskOptional": (BOOL, UINT8), "dropMaskOptional": (UINT8,)}
