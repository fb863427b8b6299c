"""Padding. A pad array holds a (before, after) pair for each dimension, starting from the last."""

import torch

from ...golden.dtypes import BASE, BFLOAT16, BOOL, COMPLEX, FP4, FP6, FP8, ORDINARY, TENSOR_DTYPES, WIDE_UNSIGNED
from ...golden.layout import Shape
from ..contract.call import Call
from ..contract.forms import padding_forms
from ..contract.operator import Rule, Support, lead_dtype, promoted
from ..contract.products import BFLOAT16_VALUE, CLASSIC, OLDER, by_generation
from ..contract.registry import define


def sides(shape: Shape, pads: list[int]) -> list[tuple[int, int, int]]:
    """The length and the two pads of each padded dimension."""
    return list(zip(shape[::-1], pads[::2], pads[1::2], strict=False))


def padded(shape: Shape, pads: list[int]) -> Shape:
    grown = [sum(side) for side in sides(shape, pads)][::-1]
    return (*shape[: len(shape) - len(grown)], *grown)


def _forbidden_empty(c: Call) -> bool:
    return 0 in c.self.shape[-2:] or (c.self.rank == 2 and c.out.size == 0)


define(
    "aclnnReplicationPad1d(const aclTensor* self, const aclIntArray* padding, aclTensor* out)",
    golden=lambda self, padding: torch.nn.ReplicationPad1d(tuple(padding))(self),
    torch_call=lambda self, padding, out: torch.ops.aten.replication_pad1d.out(self, padding, out=out),
    precision="moves",
    products=CLASSIC,
    dtypes=[
        *by_generation(BASE + COMPLEX),
        Support([BFLOAT16], on=OLDER, disputed=True),
        Support([BOOL, *WIDE_UNSIGNED, *FP8], on=("950",), since=(9, 0)),
    ],
    ranks=(2, 3),
    lengths={"padding": 2},
    shape=lambda c: padded(c.self.shape, c.padding[:2]),
    independent=lambda c: c.self.rank - 1,
    rules=[
        Rule("same format", lambda c: c.self.format != c.out.format),
        Rule("only the batch empty", _forbidden_empty),
        Rule("pad below the width", lambda c: max(c.padding) >= c.self.shape[-1], "disputed"),
        Rule("no negative pad", lambda c: min(c.padding) < 0, "disputed"),
    ],
    forms=padding_forms("padding", 1),
)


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
    products=CLASSIC,
    dtypes=[
        *by_generation(ORDINARY),
        Support(FP8, on=("950",), since=(9, 0)),
        Support(FP4, on=("950",), since=(9, 1)),
    ],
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
