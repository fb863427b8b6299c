"""The error of one block of results against its golden, and running totals over many blocks."""

import math
import sys
from dataclasses import dataclass

import numpy as np

from ..reports.results import Metrics
from .dtypes import Array, DType

# Part of CANN's definition of relative error.
_MERE_GUARD = 1e-7


class Errors:
    """Covers the elements that are finite on both sides; `finite` marks them, and is None when all are."""

    def __init__(self, actual: Array, golden: Array, dtype: DType) -> None:
        self.dtype = dtype
        self.finite: Array | None = None
        self._subtract(actual, golden)
        if not math.isfinite(self.squares + self.golden_squares):
            # Either a value is not finite, or the golden's type cannot hold the sums.
            self.finite = np.isfinite(actual) & np.isfinite(golden)
            self._subtract(actual[self.finite].astype(np.float64), golden[self.finite].astype(np.float64))
        self.count = len(self.golden)
        self.magnitude = np.abs(self.golden)
        self.absolute = np.abs(self.signed)
        self.max_abs = float(self.absolute.max(initial=0))
        self.max_magnitude = float(self.magnitude.max(initial=0))
        self.relative_sum = self.mare = self.max_rel = self.max_ulp = self.balance_sum = 0.0
        if self.max_abs:
            self._measure()

    def _subtract(self, actual: Array, golden: Array) -> None:
        self.golden = golden
        self.signed = actual - golden
        self.squares = _sum_of_squares(self.signed)
        self.golden_squares = _sum_of_squares(golden)

    def _measure(self) -> None:
        work = self.magnitude + _MERE_GUARD
        np.divide(self.absolute, work, out=work)
        self.relative_sum, self.mare = float(work.sum()), float(work.max())

        np.maximum(self.magnitude, 1, out=work)
        self.balance_sum = float(np.divide(self.signed, work, out=work).sum())

        self.max_rel = float(np.divide(self.absolute, self.magnitude, out=work).max())
        if not math.isfinite(self.max_rel):
            self.max_rel = float(work.max(initial=0, where=self.magnitude > 0))

        self.max_ulp = self.max_abs
        if self.dtype.is_inexact:
            binades = np.divide(self.absolute, self.binades(work), out=work)
            self.max_ulp = float(binades.max()) / self.dtype.epsilon

    def binades(self, out: Array | None = None) -> Array:
        """The power of two at or below each golden value; times the dtype's epsilon it is one ULP there."""
        floored = np.maximum(self.magnitude, self.dtype.smallest_normal, out=out)
        bits = floored.view(f"u{floored.itemsize}")
        bits &= np.array(np.inf, floored.dtype).view(bits.dtype)
        return floored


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


def _sum_of_squares(values: Array) -> float:
    # `dot` would start BLAS threads, which fight the other workers and make the sum depend on their number.
    return float(np.einsum("i,i->", values, values))
