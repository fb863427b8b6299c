"""The values that derived cases give to scalars, and to tensors of one element."""

import math
from collections.abc import Callable
from functools import cache

from ...golden.data import NEAR
from ...golden.dtypes import DType, Number


def _either(inexact: float, whole: int) -> Callable[[DType], Number]:
    return lambda dtype: inexact if dtype.is_inexact else whole


def _only_inexact(value: Callable[[DType], float]) -> Callable[[DType], Number | None]:
    return lambda dtype: value(dtype) if dtype.is_inexact else None


def _near(dtype: DType) -> Number:
    if dtype.is_inexact:
        return min(NEAR, dtype.limits[1] / 2)
    return min(1000, dtype.limits[1] // 2)


def _beyond_float64(dtype: DType) -> int | None:
    if dtype.is_inexact:
        return None
    is_signed = dtype.limits[0] < 0
    return -(2**53) - 1 if is_signed else 2**53 + 1


# For the dtype that the value is meant for; None where it has no such value.
VALUES: dict[str, Callable[[DType], Number | None]] = {
    "ordinary": lambda dtype: {"bool": True, "int": 7, "complex": 2.7 - 1.3j}.get(dtype.kind, 2.7),
    "zero": _either(0.0, 0),
    "negative": _either(-3.7, -3),
    "near": _near,
    "highest": lambda dtype: dtype.limits[1],
    "lowest": lambda dtype: dtype.limits[0],
    "over-2p24": _either(2.0**24 + 1, 2**24 + 1),
    "over-2p53": _beyond_float64,
    "half-step": _only_inexact(lambda dtype: 1 + 1.5 * dtype.part.epsilon),
    "minus-zero": _only_inexact(lambda dtype: -0.0),
    "subnormal": _only_inexact(lambda dtype: 3 * dtype.part.smallest),
    "nan": _only_inexact(lambda dtype: math.nan),
    "inf": _only_inexact(lambda dtype: math.inf),
    "minus-inf": _only_inexact(lambda dtype: -math.inf),
    "fraction": lambda dtype: {"bool": 0.3, "int": 2.9}.get(dtype.kind),
    "too-large": lambda dtype: dtype.limits[1] * 3 + 47 if dtype.bits < 64 else None,
}
LONE_VALUES = ("nan", "inf", "minus-inf", "minus-zero", "subnormal", "highest", "lowest", "over-2p53")


@cache
def value_for(label: str, meant_for: DType, held_in: DType) -> Number | None:
    """As `held_in` holds it, or None if it cannot."""
    value = VALUES[label](meant_for)
    if value is None:
        return None
    if isinstance(value, complex):
        if held_in.kind == "complex":
            return held_in.round(value)
        value = value.real
    if held_in.is_inexact:
        overflows = math.isfinite(value) and abs(value) > held_in.limits[1]
        return None if overflows else held_in.round(float(value))
    if label == "ordinary":
        value = True if held_in.kind == "bool" else int(value)
    if isinstance(value, float) or not held_in.limits[0] <= value <= held_in.limits[1]:
        return None
    return bool(value) if held_in.kind == "bool" else int(value)
