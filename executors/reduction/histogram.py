"""Histc, which counts the elements in bins of one width. Equal bounds stand for the data's own."""

import math
from typing import Any

import torch

from .. import (
    FLOAT32,
    INT32,
    OLDER,
    PRODUCTS,
    Alternative,
    Call,
    Property,
    Rule,
    Unspecified,
    can_cast,
    define,
    free,
    lead_dtype,
    listed_dtypes,
)

# Of an element's position among the bins: four roundings in float32, and as much again.
_POSITION_ERROR = 2.0**-21
# The source takes bounds that are closer than this for equal.
_NARROWEST = 1e-6


def _bounds(self: torch.Tensor, low: float, high: float) -> tuple[float, float]:
    if low == high and self.numel():
        low, high = self.min().item(), self.max().item()
    return (low - 1, high + 1) if low == high else (low, high)


def _bins(self: torch.Tensor, bins: int, low: float, high: float, error: float = 0) -> torch.Tensor:
    """Of each element within the bounds, if its position errs by this share. One exactly on an edge does not."""
    low, high = map(float, _bounds(self, low, high))
    values = self.double().reshape(-1)
    stretched = (values[(values >= low) & (values <= high)] - low) * bins
    position = stretched / (high - low)
    is_exact = (position == position.floor()) & (stretched.float() == stretched)
    return torch.where(is_exact, position, position * (1 + error)).nan_to_num(0).clamp(0, bins - 1).long()


def _histc(self: torch.Tensor, bins: int, low: float, high: float) -> torch.Tensor:
    return _bins(self, bins, low, high).bincount(minlength=bins)


def _fewest_and_most(self: torch.Tensor, bins: int, low: float, high: float) -> tuple[torch.Tensor, torch.Tensor]:
    lower, upper = (_bins(self, bins, low, high, side * _POSITION_ERROR) for side in (-1, 1))
    is_sure = lower == upper
    return lower[is_sure].bincount(minlength=bins), torch.cat([lower, upper[~is_sure]]).bincount(minlength=bins)


def _counts_its_elements(c: Call, self: torch.Tensor, bins: int, low: float, high: float, out: torch.Tensor) -> Any:
    dtype = getattr(torch, c.out.dtype.name)
    fewest, most = (count.to(dtype).double() for count in _fewest_and_most(self, bins, low, high))
    return (fewest <= out) & (out <= most) & (out.double() % 1 == 0) | (out == fewest)


def _counts_each_once(c: Call, self: torch.Tensor, bins: int, low: float, high: float, out: torch.Tensor) -> Any:
    """It speaks only of the bins that are in doubt, and only if the output holds every count exactly."""
    fewest, most = _fewest_and_most(self, bins, low, high)
    in_doubt = fewest != most
    if most.max() > (1 / c.out.dtype.epsilon if c.out.dtype.is_inexact else c.out.dtype.limits[1]):
        return True
    return ~in_doubt | (out[in_doubt].double().sum() == _histc(self, bins, low, high)[in_doubt].sum())


def _overflows(c: Call, self: torch.Tensor, bins: int, low: float, high: float) -> Any:
    """A count that the output cannot hold, or bounds between which the kernel's own arithmetic leaves its range."""
    low, high = _bounds(self, low, high)
    if self.is_floating_point():
        is_workable = FLOAT32.smallest_normal * 2**24 < high - low < FLOAT32.limits[1] / bins
        is_workable &= torch.tensor(low, dtype=torch.float32) < torch.tensor(high, dtype=torch.float32)
    else:
        is_workable = max(-low, high, (high - low) * bins) <= INT32.limits[1]
    return not is_workable or _fewest_and_most(self, bins, low, high)[1] > c.out.dtype.limits[1]


def _bounds_are_plain(c: Call) -> bool:
    """The source converts them to the input's dtype, and to int32 or float32 to compare them."""
    dtype, bounds = c.self.dtype, (c.min.value, c.max.value)
    if any(isinstance(bound, complex) or not dtype.limits[0] <= bound <= dtype.limits[1] for bound in bounds):
        return False
    if dtype.is_inexact:
        low, high = (dtype.round(float(bound)) for bound in bounds)
        return bounds[0] == bounds[1] or abs(high - low) > 2 * _NARROWEST
    return all(bound == math.floor(bound) and abs(bound) <= INT32.limits[1] for bound in bounds)


def _form(bins: int, low: int, high: int) -> Any:
    return lambda shape: {"bins": free(bins), "min": low, "max": high}


define(
    "aclnnHistc(const aclTensor* self, int64_t bins, const aclScalar* min, const aclScalar* max, aclTensor* out)",
    golden=_histc,
    torch_call=lambda self, bins, low, high, out: torch.histc(self, bins, low, high, out=out),
    precision="exact",
    shape=lambda c: (c.bins,),
    mixes={"out": listed_dtypes("aclnnHistc")},
    converts={"min": lead_dtype, "max": lead_dtype},
    alternatives=[Alternative(converts=dict.fromkeys(("min", "max"), lambda c: FLOAT32))],
    properties=[
        Property("a bin counts its elements, and any on its edges", "out", holds=_counts_its_elements),
        Property("an element on an edge is counted once", "out", holds=_counts_each_once),
    ],
    unspecified=[Unspecified(_overflows)],
    flushes=PRODUCTS,
    deterministic=False,
    rules=[
        Rule(
            "output of the input's kind",
            lambda c: not can_cast(c.out.dtype, c.self.dtype) or not can_cast(c.self.dtype, c.out.dtype),
        ),
        Rule("some bins", lambda c: c.bins <= 0),
        Rule("plain bounds", lambda c: not _bounds_are_plain(c), "unsettled"),
        Rule("bounds in order", lambda c: _bounds_are_plain(c) and c.min.value > c.max.value),
        # There the source does not look for the data's own bounds, as the page says it does.
        Rule("given bounds", lambda c: c.min.value == c.max.value, "unsettled", on=OLDER),
    ],
    forms={
        "tenths": _form(10, 0, 4),
        "both-signs": _form(7, -3, 5),
        "a-bin-a-number": _form(64, 0, 64),
        "experts": _form(8, 0, 7),
        "own-bounds": _form(100, 0, 0),
        "one-bin": _form(1, 1, 3),
        "5121-bins": _form(5121, 0, 100),
        "60001-bins": _form(60_001, 0, 5),
    },
)
