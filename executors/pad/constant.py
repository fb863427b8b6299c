"""Padding with a constant."""

import torch

from .. import (
    BFLOAT16_VALUE,
    FP4,
    FP6,
    FP8,
    TENSOR_DTYPES,
    Call,
    Rule,
    define,
    lead_dtype,
    padding_forms,
    promoted,
)
from .shapes import padded, sides


def _empties_with_positive_pad(c: Call) -> bool:
    return max(c.pad, default=0) > 0 and any(sum(side) == 0 for side in sides(c.self.shape, c.pad))


def _has_bits_set(c: Call) -> bool:
    return c.self.dtype in FP8 and c.value.dtype.encode([c.value.value]).view("u1").any()


def _splits_fp4_byte(c: Call) -> bool:
    return c.self.dtype in FP4 and any(count % 2 for count in (*(c.self.shape[-1:] or [1]), *c.pad[:2]))


def _pads_fp8_value(c: Call) -> bool:
    return _has_bits_set(c) and c.self.size > 0 and max(c.pad, default=0) > 0


define(
    "aclnnConstantPadNd(const aclTensor* self, const aclIntArray* pad, const aclScalar* value, aclTensor* out)",
    golden=torch.constant_pad_nd,
    torch_call=lambda self, pad, value, out: torch.constant_pad_nd(self, pad, value),
    precision="moves",
    mixes={"value": TENSOR_DTYPES + FP6},
    converts={"value": lead_dtype},
    shape=lambda c: padded(c.self.shape, c.pad),
    independent=lambda c: c.self.rank - len(c.pad) // 2,
    rules=[
        Rule("a pair a dimension", lambda c: len(c.pad) % 2 or len(c.pad) > 2 * c.self.rank),
        Rule("crop within the size", lambda c: any(n + min(a, b, a + b) < 0 for n, a, b in sides(c.self.shape, c.pad))),
        Rule("no empty padded dimension", _empties_with_positive_pad),
        Rule("no empty output", lambda c: c.out.size == 0 and max(c.pad, default=0) > 0, "disputed"),
        Rule("same format", lambda c: c.self.format not in ("ND", c.out.format)),
        BFLOAT16_VALUE,
        Rule("value promotes", lambda c: promoted(c, "value") is None, "disputed"),
        # The constructor of scalars refuses these types before 9.1.
        Rule("minifloat value", lambda c: c.value.dtype.is_minifloat, "disputed", until=(9, 0)),
        Rule("no minifloat crop", lambda c: c.self.dtype.is_minifloat and min(c.pad, default=0) < 0),
        Rule("zero FP8 value", _pads_fp8_value, since=(9, 0), until=(9, 0)),
        Rule("unused FP8 value", _has_bits_set, "disputed", since=(9, 0), until=(9, 0)),
        Rule("even FP4", _splits_fp4_byte, "unsettled"),
    ],
    forms=padding_forms("pad", None),
)
