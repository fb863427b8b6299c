"""Results that are rounded to the few steps of a narrow dtype."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ...golden.dtypes import BOOL, Array, DType
from .call import Call

Rounding = Literal["even", "away", "floor"]
# Moves a tie off its boundary, and no other value that a float32 kernel can tell from one.
_PAST_A_TIE = 1 + 2.0**-40
# Encoding makes many copies in float64.
_ENCODED_AT_ONCE = 1 << 17


@dataclass(frozen=True)
class Quantised:
    """The golden gives each output of at most 8 bits unrounded. It is rounded, stops at the limits, and is exact.

    A kernel's own value may be off by `within * max(|golden|, scale)` before it is rounded. So a result may be the
    neighbouring step only where the golden is that near to the boundary between the two.
    """

    within: float | Callable[[Call], float]
    rounding: Rounding | Callable[[Call], Rounding] = "even"

    def covers(self, output: DType) -> bool:
        return output.bits <= 8 and output is not BOOL

    def bits(self, call: Call, values: Array, dtype: DType) -> Array:
        if len(values) > _ENCODED_AT_ONCE:
            parts = np.split(values, range(_ENCODED_AT_ONCE, len(values), _ENCODED_AT_ONCE))
            return np.concatenate([self.bits(call, part, dtype) for part in parts])
        rounding = self.rounding(call) if callable(self.rounding) else self.rounding
        values = values.astype(np.float64)
        if rounding == "away":
            values = values * _PAST_A_TIE
        values = values.clip(*dtype.limits)
        if dtype.kind == "int":
            return dtype.encode(np.nan_to_num(np.floor(values) if rounding == "floor" else np.rint(values)))
        return dtype.encode(_step_below(values, dtype) if rounding == "floor" else values)

    def extremes(self, call: Call, values: Array, scale: Array | None, dtype: DType) -> Iterator[Array]:
        """The lowest and the highest value that a kernel may have before it rounds."""
        within = self.within(call) if callable(self.within) else self.within
        values = values.astype(np.float64)
        size = np.abs(values) if scale is None else np.fmax(np.abs(values), scale)
        error = within * np.nan_to_num(size, nan=0, posinf=0)
        if dtype.kind == "int":
            error = error.clip(max=1)  # never more than one step
        yield from (values - error, values + error)


def _step_below(values: Array, dtype: DType) -> Array:
    steps = dtype.decode(np.arange(2**dtype.bits, dtype=np.uint8))
    steps = np.unique(steps[np.isfinite(steps)])
    below = steps[np.searchsorted(steps, values, side="right") - 1]
    return np.where(np.isnan(values), values, np.copysign(below, values))


def has_no_code(values: Array, dtype: DType) -> Array:
    """Marks NaN, if the dtype cannot hold it."""
    holds_nan = dtype.is_inexact and np.isnan(dtype.round(np.nan))
    return np.zeros(len(values), bool) if holds_nan else np.isnan(values)
