"""Padding of the last one to three dimensions with the tensor's own values: replicated, reflected or wrapped around."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch

from .. import (
    Call,
    Contract,
    Outcome,
    Rule,
    define,
    padding_forms,
)
from .shapes import padded, sides

_PARAMETERS = "(const aclTensor* self, const aclIntArray* padding, aclTensor* out)"
# A circular pad holds a row in half of the on-chip buffer.
_CIRCULAR_ROW_BYTES = 98_176
_LONG_ROW, _MANY_ELEMENTS = 32, 1 << 14
_replication_1d = lru_cache(torch.nn.ReplicationPad1d)  # a module takes longer to make than to run


def any_side(test: Callable[[int, int], bool]) -> Callable[[Call], bool]:
    """Whether `test(length, pad)` holds for the larger pad of some dimension."""
    return lambda c: any(test(n, max(a, b)) for n, a, b in sides(c.self.shape, c.padding))


def after_crop(test: Callable[[int, int], bool]) -> Callable[[Call], bool]:
    """The same for the length that a crop leaves. Kernels that pad first and kernels that crop first differ there."""
    return lambda c: any(
        min(a, b) < 0 and test(n + min(a, b, a + b), max(a, b, 0)) for n, a, b in sides(c.self.shape, c.padding)
    )


def too_long(length: int, pad: int) -> bool:
    return pad >= length


SOMETHING_LEFT = Rule("something left of a crop", after_crop(lambda length, pad: length <= 0), "unsettled")
REPLICABLE = [
    Rule("pad below the length", any_side(too_long), "disputed"),
    Rule("no negative pad", lambda c: min(c.padding) < 0, "disputed"),
    SOMETHING_LEFT,
]
REFLECTABLE = [
    Rule("pad below the length", any_side(too_long)),
    # The pages never speak of crops, and the checks let them through to kernels that are not published.
    Rule("no negative pad", lambda c: min(c.padding) < 0, "outside"),
    Rule("pad below what a crop leaves", after_crop(too_long), "unsettled"),
]


def _padding(mode: str, dims: int, *rules: Rule) -> Contract:
    return {
        "golden": lambda self, padding: torch.nn.functional.pad(self, padding, mode),
        "precision": "moves",
        "ranks": (dims + 1, dims + 2),
        "lengths": {"padding": 2 * dims},
        "shape": lambda c: padded(c.self.shape, c.padding[: 2 * dims]),
        "independent": lambda c: c.self.rank - dims,
        "rules": [
            Rule("same format", lambda c: c.self.format != c.out.format),
            Rule("no empty padded dimension", lambda c: 0 in c.self.shape[-dims:]),
            *rules,
        ],
        "forms": padding_forms("padding", dims),
    }


def _channels(dims: int, outcome: Outcome = "refused") -> Rule:
    return Rule("only the batch empty", lambda c: c.self.shape[-dims - 1] == 0, outcome)


def _out_form(name: str) -> Callable[..., Any]:
    return lambda self, padding, out: getattr(torch.ops.aten, name).out(self, padding, out=out)


def _replicated_ends(self: torch.Tensor, padding: list[int]) -> torch.Tensor:
    """torch's own kernel works out an index for each element, and takes five times as long over long rows."""
    (left, right), rows = padding, self.shape[:-1]
    width = left + self.shape[-1] + right
    if min(padding) < 0 or width < _LONG_ROW or math.prod(rows) * width < _MANY_ELEMENTS:
        return _replication_1d((left, right))(self)
    return torch.cat([self[..., :1].expand(*rows, left), self, self[..., -1:].expand(*rows, right)], -1)


def _forbidden_empty(c: Call) -> bool:
    return 0 in c.self.shape[-2:] or (c.self.rank == 2 and c.out.size == 0)


define(
    f"aclnnReplicationPad1d{_PARAMETERS}",
    golden=_replicated_ends,
    torch_call=_out_form("replication_pad1d"),
    precision="moves",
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

define(
    f"aclnnReplicationPad2d{_PARAMETERS}",
    _padding("replicate", 2, _channels(2), *REPLICABLE),
    torch_call=_out_form("replication_pad2d"),
)

define(
    f"aclnnReplicationPad3d{_PARAMETERS}",
    _padding("replicate", 3, _channels(3, "disputed"), *REPLICABLE),
    # This page alone allows a tensor without channels.
    torch_call=_out_form("replication_pad3d"),
)

for _dims in (1, 2, 3):
    define(
        f"aclnnReflectionPad{_dims}d{_PARAMETERS}",
        _padding("reflect", _dims, _channels(_dims), *REFLECTABLE),
        torch_call=_out_form(f"reflection_pad{_dims}d"),
        # The source compares the unpadded dimensions only after it has returned for an empty tensor.
        lenient=lambda c: 0 in (c.self.size, c.out.size) and c.out.shape != padded(c.self.shape, c.padding),
    )


def _row_bytes(c: Call) -> int:
    return max(c.self.shape[-1], c.out.shape[-1]) * c.self.dtype.itemsize


_WRAPPABLE = [
    *REPLICABLE,
    Rule("wraps once", any_side(lambda length, pad: pad > length), "unsettled"),
    Rule("wraps once after a crop", after_crop(lambda length, pad: pad > length), "unsettled"),
    Rule("row fits the buffer", lambda c: _row_bytes(c) >= _CIRCULAR_ROW_BYTES, "unsettled"),
]
# The page of the 3d form gives 9,088 where the other gives 49,088.
_NARROW_HALVES = Rule("16-bit row", lambda c: c.self.dtype.bits == 16 and c.out.shape[-1] >= 9_088, "disputed")

# torch builds its circular padding from copies, so no torch call reaches these.
for _dims, _rules in ((2, _WRAPPABLE), (3, [*_WRAPPABLE, _NARROW_HALVES])):
    define(
        f"aclnnCircularPad{_dims}d{_PARAMETERS}",
        _padding("circular", _dims, _channels(_dims), *_rules),
    )
