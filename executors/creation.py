"""Operators that read no tensor."""

import math
from typing import Any

import numpy as np
import torch

from . import BASE, BFLOAT16, BOOL, CANCELLATION, FLOAT64, OLDER, PRODUCTS, Call, DType, Form, Rule, any_status, define

_RANGE = ("start", "end", "step")


def _counted_in(c: Call) -> DType:
    return FLOAT64 if c.lead.dtype.is_inexact else c.lead.dtype


def _length(start: Any, end: Any, step: Any) -> int:
    if not all(map(math.isfinite, (start, end, step))) or not step:
        return 0
    if isinstance(step, int):
        return max(-((start - end) // step), 0)
    return max(math.ceil(min((end - start) / step, 2.0**62)), 0)


def _values(c: Call) -> list[Any]:
    number = float if c.lead.dtype.is_inexact or _has_fraction(c) else int
    return [number(scalar.value.real) for scalar in c.members(*_RANGE)]


def _has_fraction(c: Call) -> bool:
    return not all(float(scalar.value.real).is_integer() for scalar in c.members(*_RANGE))


def _distances(start: Any, end: Any, step: Any) -> torch.Tensor:
    dtype = torch.int64 if isinstance(step, int) else torch.float64
    return torch.arange(_length(start, end, step), dtype=dtype) * step


def _misses_the_end(c: Call) -> bool:
    start, end, step = _values(c)
    return step == 0 or (start > end if step > 0 else start < end)


def _length_depends_on_precision(c: Call) -> bool:
    """The page counts the elements in float32, and torch in float64."""
    with np.errstate(all="ignore"):
        return c.lead.dtype.is_inexact and _length(*np.array(_values(c), np.float32)) != _length(*_values(c))


def _from(start: float, step: float, short_by: float = 0) -> Form:
    return lambda shape: {"start": start, "end": start + math.prod(shape) * step - short_by, "step": step}


define(
    "aclnnArange(const aclScalar* start, const aclScalar* end, const aclScalar* step, aclTensor* out)",
    golden=lambda start, end, step: start + _distances(start, end, step),
    torch_call=lambda start, end, step, out: torch.arange(start, end, step, out=out),
    ranks=(1, 1),
    shape=lambda c: (_length(*_values(c)),),
    mixes=dict.fromkeys(_RANGE, (*BASE, BOOL)),
    converts=dict.fromkeys(_RANGE, _counted_in),
    scale=lambda start, end, step: (abs(start) + _distances(start, end, step).double().abs()) * CANCELLATION,
    flushes=PRODUCTS,
    rules=[
        # Up to CANN 9.1 the source gives another status than the page.
        *any_status("null"),
        Rule("rank", outcome="unsettled"),
        Rule("output shape", outcome="unsettled"),
        Rule("value fits", outcome="unsettled"),
        Rule("step leads to the end", _misses_the_end),
        Rule("some elements", lambda c: c.start.value == c.end.value, "disputed"),
        Rule("finite range", lambda c: not all(abs(value) < 2.0**127 for value in _values(c)), "unsettled"),
        Rule("whole numbers", lambda c: not c.lead.dtype.is_inexact and _has_fraction(c), "unsettled"),
        Rule("one length", _length_depends_on_precision, "disputed"),
        Rule("bool scalars", lambda c: BOOL in c.dtypes(*_RANGE), "disputed"),
        Rule("no bfloat16 scalar", lambda c: BFLOAT16 in c.dtypes(*_RANGE), on=OLDER),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
    ],
    forms={
        "positions": _from(0, 1),
        "even": _from(0, 2),
        "short-last-step": _from(5, 3, short_by=2),
        "downward": _from(40, -7),
        "through-zero": _from(-3.3, 0.1, short_by=0.05),
        "fine": _from(1, 2**-10),
        "over-2p24": _from(2**24 + 1, 4),
    },
)
