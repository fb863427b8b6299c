"""The error of one block of results against its golden, and running totals over many blocks."""

import math
import sys
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..reports.results import Metrics
from .dtypes import Array, DType
from .measuring import binades, passes_for
from .tolerance import Tolerance

# Elements that are compared at a time, so that all the intermediate arrays stay in the cache.
BLOCK = 1 << 15
_TINY_SQUARES = 1e-12
_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)


class Errors:
    """Covers the elements that are finite on both sides; `finite` marks them, and is None when all are.

    This is the suite's hottest code. It works in float32 wherever that holds the errors, and makes the arrays of single
    errors only for those who ask.
    """

    def __init__(self, actual: Array, golden: Array, dtype: DType) -> None:
        self.dtype = dtype
        self.finite: Array | None = None
        self._measure(actual, golden, _FLOAT32 if dtype.bits <= 32 else _FLOAT64)
        if not math.isfinite(self.squares + self.golden_squares) or self.golden_squares < _TINY_SQUARES:
            # Either a value is not finite, or float32 cannot hold the sums.
            finite = np.isfinite(actual) & np.isfinite(golden)
            if not finite.all():
                self.finite, actual, golden = finite, actual[finite], golden[finite]
            self._measure(actual, golden.astype(np.float64), _FLOAT64)

    def _measure(self, actual: Array, golden: Array, working: np.dtype[Any]) -> None:
        self._actual, self.golden, self.count = actual, golden, len(golden)
        self._passes = passes_for(actual.dtype, golden.dtype, working)
        with np.errstate(all="ignore"):
            figures = self._passes.figures(actual, golden, self.dtype.smallest_normal if self.dtype.is_inexact else 1)
        self.squares, self.golden_squares = figures.squares, figures.golden_squares
        self.relative_sum, self.balance_sum = figures.relative_sum, figures.balance_sum
        self.max_abs, self.max_rel, self.mare = figures.max_abs, figures.max_rel, figures.mare
        self.max_balance = figures.max_balance  # the largest error over max(|golden|, 1)
        self.max_ulp = figures.max_in_binades / self.dtype.epsilon if self.dtype.is_inexact else figures.max_abs

    @cached_property
    def signed(self) -> Array:
        return self._passes.signed(self._actual, self.golden)

    @cached_property
    def absolute(self) -> Array:
        return np.asarray(np.abs(self.signed))

    @cached_property
    def magnitude(self) -> Array:
        return self._passes.magnitude(self.golden)

    def binades(self) -> Array:
        return binades(self.magnitude, self.dtype.smallest_normal)

    def allowance(self, scale: Array | None, tolerance: Tolerance) -> Array:
        return self._passes.allowance(self.golden, self._floor(scale), tolerance.rtol, tolerance.step)

    def share_used(self, scale: Array | None, tolerance: Tolerance) -> float:
        """The largest share of its allowance that an element's error takes."""
        if not self.max_abs:
            return 0.0
        if self.finite is None and scale is None and self._usual_floor() == 1 and self.max_balance <= tolerance.rtol:
            # The usual case needs no further pass: beside an allowance of at least `rtol`, a subnormal step is nothing.
            return self.max_balance / (tolerance.rtol + tolerance.step)
        return self._passes.share_used(self._actual, self.golden, self._floor(scale), tolerance.rtol, tolerance.step)

    def _usual_floor(self) -> float:
        return min(1.0, math.sqrt(self.golden_squares / max(self.count, 1)))

    def _floor(self, scale: Array | None) -> Array:
        if scale is None:
            return np.full(self.count, self._usual_floor(), self._passes.working)
        return scale if self.finite is None else scale[self.finite]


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
    if figure == 0:
        return float(figure)
    largest = sys.float_info.max / 2
    return float(f"{largest if math.isnan(figure) else max(-largest, min(figure, largest)):.6g}")
