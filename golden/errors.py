"""The error of one block of results against its golden, and running totals over many blocks."""

import math
import sys
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from ..reports.results import Metrics
from .dtypes import Array, DType
from .tensors import torch

# Elements that are compared at a time, so that all the intermediate arrays stay in the cache.
BLOCK = 1 << 15
# Part of CANN's definition of relative error.
_MERE_GUARD = 1e-7
_TINY_SQUARES = 1e-12
_EXPONENT_BITS = {4: np.uint32(0xFF << 23), 8: np.uint64(0x7FF << 52)}


class Errors:
    """Covers the elements that are finite on both sides; `finite` marks them, and is None when all are.

    This is the suite's hottest code. It works in float32 wherever that holds the errors, makes as few passes as it can,
    and uses whichever of NumPy and torch has a vector loop for each.
    """

    def __init__(self, actual: Array, golden: Array, dtype: DType) -> None:
        self.dtype = dtype
        self.finite: Array | None = None
        self._subtract(actual, golden, np.float32 if dtype.bits <= 32 else np.float64)
        if not math.isfinite(self.squares + self.golden_squares) or self.golden_squares < _TINY_SQUARES:
            # Either a value is not finite, or float32 cannot hold the sums.
            finite = np.isfinite(actual) & np.isfinite(golden)
            if not finite.all():
                self.finite, actual, golden = finite, actual[finite], golden[finite]
            self._subtract(actual, golden.astype(np.float64), np.float64)
        self.count = len(self.golden)
        self.absolute = np.abs(self.signed)
        self.max_abs = largest(self.absolute)
        self.relative_sum = self.mare = self.max_rel = self.max_ulp = self.balance_sum = 0.0
        self.max_balance = 0.0  # the largest error over max(|golden|, 1)
        if self.max_abs:
            self._measure()

    def _subtract(self, actual: Array, golden: Array, working: type) -> None:
        self.golden = golden
        self.signed: Array = (actual - golden).astype(working, copy=False)
        self.magnitude = np.abs(golden.astype(working, copy=False))
        self.squares, self.golden_squares = _sum_of_squares(self.signed), _sum_of_squares(self.magnitude)

    def _measure(self) -> None:
        work = self.magnitude + _MERE_GUARD
        np.divide(self.absolute, work, out=work)
        self.relative_sum, self.mare = _sum(work), largest(work)

        np.divide(self.signed, at_least(self.magnitude, 1.0, work), out=work)
        self.balance_sum, self.max_balance = _sum(work), max(largest(work), -float(work[work.argmin()]))

        self.max_rel = largest(np.divide(self.absolute, self.magnitude, out=work))
        if not math.isfinite(self.max_rel):
            self.max_rel = float(work.max(initial=0, where=self.magnitude > 0))

        self.max_ulp = self.max_abs
        if self.dtype.is_inexact:
            self.max_ulp = largest(np.divide(self.absolute, self.binades(work), out=work)) / self.dtype.epsilon

    def binades(self, out: Array | None = None) -> Array:
        """The power of two at or below each golden value; times the dtype's epsilon it is one ULP there."""
        floored = at_least(self.magnitude, self.dtype.smallest_normal, out)
        bits = floored.view(f"u{floored.itemsize}")
        bits &= _EXPONENT_BITS[floored.itemsize]
        return floored


def largest(values: Array) -> float:
    return float(values[values.argmax()]) if len(values) else 0.0


def at_least(values: Array, floor: float, out: Array | None = None) -> Array:
    """`maximum` has no vector loop for a scalar."""
    fits = len(values) <= BLOCK
    return np.maximum(values, _filled(floor, values.dtype)[: len(values)] if fits else floor, out=out)


@cache
def _filled(value: float, dtype: np.dtype[Any]) -> Array:
    return np.full(BLOCK, value, dtype)


def _sum(values: Array) -> float:
    return float(np.einsum("i->", values))


def _sum_of_squares(values: Array) -> float:
    # NumPy's `dot` would start BLAS threads, which fight the other workers and make the sum depend on their number.
    tensor = torch.from_numpy(values)
    return torch.dot(tensor, tensor).item()


@dataclass
class Totals:
    elements: int = 0
    mismatches: int = 0
    measured: int = 0
    max_abs: float = 0.0
    max_rel: float = 0.0
    max_ulp: float = 0.0
    mare: float = 0.0
    relative_sum: float = 0.0
    balance_sum: float = 0.0
    squares: float = 0.0
    allowance_used: float | None = None

    def add(self, errors: Errors) -> None:
        self.measured += errors.count
        self.max_abs = max(self.max_abs, errors.max_abs)
        self.max_rel = max(self.max_rel, errors.max_rel)
        self.max_ulp = max(self.max_ulp, errors.max_ulp)
        self.mare = max(self.mare, errors.mare)
        self.relative_sum += errors.relative_sum
        self.balance_sum += errors.balance_sum
        self.squares += errors.squares

    def metrics(self) -> Metrics:
        count = max(self.measured, 1)
        return Metrics(
            elements=self.elements,
            mismatches=self.mismatches,
            max_abs=_short(self.max_abs),
            max_rel=_short(self.max_rel),
            max_ulp=_short(self.max_ulp),
            mere=_short(self.relative_sum / count),
            mare=_short(self.mare),
            rmse=_short(math.sqrt(self.squares / count)),
            bias=_short(self.balance_sum / count),
            allowance_used=None if self.allowance_used is None else _short(self.allowance_used),
        )


def _short(figure: float) -> float:
    """Six digits say enough, and JSON has no infinity."""
    largest = sys.float_info.max / 2
    return float(f"{largest if math.isnan(figure) else max(-largest, min(figure, largest)):.6g}")
