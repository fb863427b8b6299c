"""Standards that take an output as a whole. Each gets the bits of the result, and of the golden in the same dtype."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..dtypes import Array, DType

# ATK allows a share of a file's cases to fail its test. Each case stands alone here, so chance must seldom fail one.
_SIGNIFICANCE = 1e-6


class Objection(NamedTuple):
    text: str
    wrong: Array | None = None  # the elements to blame, where some can be named


Test = Callable[[DType, Array, Array], Objection | None]


def same_bits(dtype: DType, actual: Array, expected: Array) -> Objection | None:
    return _counted(_unequal(dtype, actual, expected, by_bits=True), "differ")


def same_values(dtype: DType, actual: Array, expected: Array) -> Objection | None:
    return _counted(_unequal(dtype, actual, expected, by_bits=False), "differ")


def within_one(dtype: DType, actual: Array, expected: Array) -> Objection | None:
    found, due = (dtype.decode(side).astype(np.longdouble) for side in (actual, expected))
    return _counted(np.abs(found - due) > 1, "differ by more than 1")


def same_distribution(dtype: DType, actual: Array, expected: Array) -> Objection | None:
    """The two-sample Kolmogorov-Smirnov test."""
    part = dtype.part
    found, due = (np.sort(part.decode(side.view(part.storage)).astype(np.float64)) for side in (actual, expected))
    if np.isnan(found).any() and not np.isnan(due).any():
        return Objection("the result holds NaN, and the golden does not")
    if not len(found):
        return None
    points = np.unique(np.concatenate([found, due]))
    found_share, due_share = (np.searchsorted(sample, points, "right") / len(sample) for sample in (found, due))
    distance = float(np.abs(found_share - due_share).max())
    limit = math.sqrt(-math.log(_SIGNIFICANCE / 2) / len(found))
    if distance <= limit:
        return None
    return Objection(f"the distributions lie {distance:.3g} apart, and chance explains {limit:.3g}")


def _unequal(dtype: DType, actual: Array, expected: Array, by_bits: bool) -> Array:
    """Any NaN equals any other, since no two machines agree on their bits."""
    part = dtype.part
    found, due = actual.view(part.storage), expected.view(part.storage)
    differing = found != due
    if part.is_inexact and differing.any():
        one, other = part.decode(found[differing]), part.decode(due[differing])
        alike = np.isnan(one) & np.isnan(other)
        if not by_bits:
            alike |= one == other
        differing[differing] = ~alike
    return differing.reshape(-1, 2).any(axis=1) if dtype.kind == "complex" else differing


def _counted(wrong: Array, how: str) -> Objection | None:
    count = int(np.count_nonzero(wrong))
    return Objection(f"{count:,} of {len(wrong):,} elements {how}", wrong) if count else None
