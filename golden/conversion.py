"""CANN's type promotion, and the values that a scalar may take when it is converted."""

import math
from functools import cache, lru_cache

import numpy as np

from .dtypes import BFLOAT16, BOOL, COMPLEX128, FLOAT16, FLOAT32, FLOAT64, WIDE_UNSIGNED, Array, DType, Number
from .dtypes import dtype_named as named

_KINDS = ("bool", "int", "float", "complex")


@cache
def promote(first: DType, second: DType) -> DType | None:
    """As `torch.promote_types`, or None where CANN has no common type."""
    if first is second:
        return first
    low, high = sorted((first, second), key=lambda dtype: _KINDS.index(dtype.kind))
    if first.is_minifloat or second.is_minifloat:
        return None
    if high.kind == "complex":
        return COMPLEX128 if low.part is FLOAT64 else high
    if first in WIDE_UNSIGNED or second in WIDE_UNSIGNED:
        return None
    if low.kind != high.kind:
        return high
    if BFLOAT16 in (first, second):
        return FLOAT64 if FLOAT64 in (first, second) else FLOAT32
    return named(np.promote_types(first.name, second.name).name)


def promote_with_scalar(tensor: DType, scalar: DType) -> DType | None:
    """A scalar counts only when it is of a higher kind than the tensor."""
    return promote(tensor, scalar) if _KINDS.index(scalar.kind) > _KINDS.index(tensor.kind) else tensor


def can_cast(source: DType, target: DType) -> bool:
    """Whether a result may be stored in `target`: any width will do, but not a lower kind."""
    return _KINDS.index(source.kind) <= _KINDS.index(target.kind)


def round_to_odd(values: Array) -> Array:
    """Narrow to float32 so that rounding on to a 16-bit type gives what a single rounding would."""
    wide = values.astype(np.longdouble)
    with np.errstate(all="ignore"):
        near = wide.astype(np.float32)
        toward = np.nextafter(near, np.where(wide > near, np.inf, -np.inf).astype(np.float32))
    inexact_and_even = (near != wide) & np.isfinite(near) & (near.view(np.uint32) % 2 == 0)
    return np.where(inexact_and_even, toward, near)


def fits(value: Number, dtype: DType) -> bool:
    """Whether torch, C and CANN agree that `value` converts to `dtype`, and on the result up to rounding."""
    if isinstance(value, complex):
        return dtype.kind == "complex" and fits(value.real, dtype.part) and fits(value.imag, dtype.part)
    if dtype is BOOL:
        return value == 0 or abs(value) >= FLOAT32.epsilon
    if not math.isfinite(value):
        return dtype.is_inexact and (not dtype.is_minifloat or repr(dtype.round(value)) == repr(value))
    low, high = dtype.limits
    return bool(low <= value <= high)


def readings(value: Number, dtype: DType) -> tuple[Number, ...]:
    """Every value that a correct conversion to `dtype` may give, torch's first."""
    return _readings(repr(value), value, dtype)


@lru_cache(maxsize=4096)
def _readings(spelling: str, value: Number, dtype: DType) -> tuple[Number, ...]:
    """`spelling` keeps 0.0 and -0.0 apart in the cache."""
    found: list[Number]
    if dtype.kind == "complex":
        found = [dtype.round(value)]
    elif isinstance(value, complex):
        by_torch = (bool(value),) if dtype is BOOL else readings(value.real, dtype)
        # CANN reads a complex scalar as zero where a real one is wanted.
        found = [*by_torch, *readings(0, dtype)]
    elif dtype is BOOL:
        found = [bool(value)] if fits(value, dtype) else [True, False]
    elif dtype.kind == "int":
        found = _integer_readings(value, dtype)
    else:
        found = _float_readings(value, dtype)
    return tuple({repr(reading): reading for reading in found}.values())


def _integer_readings(value: float, dtype: DType) -> list[Number]:
    low, high = dtype.limits
    if fits(value, dtype):
        return [int(value)]
    whole = 0 if math.isnan(value) else int(max(-(2**128), min(value, 2**128)))
    candidates = [whole, max(low, min(whole, high))]
    if isinstance(value, float):
        # C leaves this undefined: x86 gives the lowest 32- or 64-bit integer, and Arm saturates.
        for width in (31, 63):
            candidates += [-(2**width), max(-(2**width), min(whole, 2**width - 1))]
        candidates.append(0)
    return [(candidate - low) % 2**dtype.bits + low for candidate in candidates]


def _float_readings(value: float, dtype: DType) -> list[Number]:
    found = [dtype.round(value)]
    if dtype in (FLOAT16, BFLOAT16):
        found = [dtype.round(FLOAT32.round(value)), dtype.round(round_to_odd(np.array([value]))[0].item())]
    if dtype.is_minifloat and found[0] != value and math.isfinite(value) and fits(value, dtype):
        # The minifloats differ in how they round, so either neighbour is right.
        every = dtype.decode(np.arange(2**dtype.bits, dtype=np.uint8))
        found += [every[every < value].max().item(), every[every > value].min().item()]
    if not fits(value, dtype):
        low, high = dtype.limits
        found += [high if value > 0 else low, dtype.round(math.copysign(math.inf, value))]
        if dtype.is_minifloat:
            found += [dtype.round(math.nan), dtype.round(0.0), dtype.round(abs(value))]
    return found
