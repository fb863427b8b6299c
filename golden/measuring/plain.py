"""What is measured of a block, in NumPy. passes.c does the same steps in the same order, and gives the same bits."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import Array

# A sum has this many running parts, which take the elements in turn. That fixes its order and lets it use vectors.
LANES = 256
# Part of CANN's definition of relative error.
MERE_GUARD = 1e-7
_EXPONENT_BITS = {4: np.uint32(0xFF << 23), 8: np.uint64(0x7FF << 52)}


class Figures(NamedTuple):
    """They mean something only if every element is finite. If one is not, nor is the sum of the first two."""

    squares: float
    golden_squares: float
    relative_sum: float
    balance_sum: float  # of the errors over max(|golden|, 1)
    max_abs: float
    mare: float
    max_balance: float
    max_rel: float
    max_in_binades: float


class Passes:
    """Errors are rounded to the dtype `working`, and measured in it."""

    def __init__(self, working: np.dtype[Any]) -> None:
        self.working = working

    def signed(self, actual: Array, golden: Array) -> Array:
        return np.asarray(actual - golden, self.working)

    def magnitude(self, golden: Array) -> Array:
        return np.asarray(np.abs(golden.astype(self.working, copy=False)))

    def figures(self, actual: Array, golden: Array, smallest_normal: float) -> Figures:
        signed, magnitude = self.signed(actual, golden), self.magnitude(golden)
        absolute = np.abs(signed)
        relative = absolute / (magnitude + MERE_GUARD)
        balance = signed / _at_least(magnitude, 1.0)
        unguarded = absolute / magnitude
        unguarded[magnitude == 0] = 0
        return Figures(
            squares=_sum(signed * signed),
            golden_squares=_sum(magnitude * magnitude),
            relative_sum=_sum(relative),
            balance_sum=_sum(balance),
            max_abs=_largest(absolute),
            mare=_largest(relative),
            max_balance=_largest(np.abs(balance)),
            max_rel=_largest(unguarded),
            max_in_binades=_largest(absolute / binades(magnitude, smallest_normal)),
        )

    def allowance(self, golden: Array, floor: Array, rtol: float, step: float) -> Array:
        allowance = np.maximum(self.magnitude(golden), floor)
        allowance *= rtol
        allowance += step
        return np.asarray(allowance)

    def share_used(self, actual: Array, golden: Array, floor: Array, rtol: float, step: float) -> float:
        """The largest share of its allowance that an element's error takes."""
        shares = np.abs(self.signed(actual, golden)) / self.allowance(golden, floor, rtol, step)
        return float(np.fmax.reduce(shares, initial=0))


def binades(magnitude: Array, smallest_normal: float) -> Array:
    """The power of two at or below each value; times the dtype's epsilon it is one ULP there."""
    floored = _at_least(magnitude, smallest_normal)
    bits = floored.view(f"u{floored.itemsize}")
    bits &= _EXPONENT_BITS[floored.itemsize]
    return floored


def _largest(values: Array) -> float:
    return float(values[values.argmax()]) if len(values) else 0.0


def _at_least(values: Array, floor: float) -> Array:
    """`maximum` has no vector loop for a scalar."""
    room = 1 << len(values).bit_length()
    return np.asarray(np.maximum(values, _filled(room, floor, values.dtype)[: len(values)]))


@cache
def _filled(length: int, value: float, dtype: np.dtype[Any]) -> Array:
    return np.full(length, value, dtype)


def _sum(values: Array) -> float:
    whole = len(values) - len(values) % LANES
    lanes = values[:whole].reshape(-1, LANES).sum(axis=0)
    lanes[: len(values) - whole] += values[whole:]
    # Unlike `sum`, this adds from left to right.
    return float(lanes.cumsum(dtype=np.float64)[-1])
