"""The numbers that an ATK input's `range_values` stands for."""

import math
import re
from typing import Any

from ...golden.conversion import readings
from ...golden.data import Choice, Data, Normal, Uniform
from ...golden.dtypes import BOOL, DType, Number
from ..errors import CaseFileError, shown
from ..fields import as_list, real

_INTERVAL = re.compile(r"\s*([\[(])([^,]+),([^,]+)([\])])\s*")
_USUAL_NORMAL = {"mean": [-100, 100], "std": [1, 25]}  # ATK's defaults


def unwrapped(values: Any) -> Any:
    return values[0] if isinstance(values, list) and len(values) == 1 else values


def read_range(values: Any, dtype: DType, upper_included: bool) -> Data:
    if isinstance(values, dict):
        return _normal(values)
    only = unwrapped(values)
    if isinstance(only, str) and (interval := _INTERVAL.fullmatch(only)):
        return _interval(interval, dtype)
    numbers = [real(value) for value in as_list(values)]
    if not numbers:
        raise CaseFileError("the list is empty")
    if len(numbers) != 2 or numbers[0] == numbers[1] or any(map(math.isnan, numbers)):
        return Choice(tuple(_clamped(value, dtype) for value in numbers))
    low, high = sorted(numbers)
    if dtype is BOOL:
        return Uniform(0, 1)
    if dtype.is_inexact or upper_included or math.isinf(high):
        return Uniform(low, high)
    return Uniform(low, math.ceil(high) - 1)


def _normal(values: dict[str, Any]) -> Normal:
    if values.get("name", "nd") != "nd":
        raise CaseFileError(f'unknown distribution {shown(values["name"])}. The normal one is "nd".')
    ranges = (values.get(key, default) for key, default in _USUAL_NORMAL.items())
    mean, deviation = (sorted(map(real, as_list(one))) for one in ranges)
    if not mean or not deviation or not all(map(math.isfinite, mean + deviation)):
        raise CaseFileError(f"expected finite ranges for the mean and the deviation, and found {shown(values)}")
    return Normal((mean[0], mean[-1]), (deviation[0], deviation[-1]))


def _interval(found: re.Match[str], dtype: DType) -> Uniform:
    """An open end moves inward by a step of the dtype, so that rounding cannot reach it."""
    low, high = real(found[2]), real(found[3])
    if not low <= high:
        raise CaseFileError(f"the interval {shown(found[0])} is empty")

    def step(bound: float, is_open: bool) -> float:
        if not is_open or math.isinf(bound):
            return 0
        return max(abs(bound) * dtype.part.epsilon, dtype.part.smallest_normal) if dtype.is_inexact else 1

    low, high = low + step(low, found[1] == "("), high - step(high, found[4] == ")")
    return Uniform(low, max(low, high))


def _clamped(value: float, dtype: DType) -> Number:
    if dtype.is_inexact and not math.isfinite(value):
        return dtype.round(value)
    low, high = dtype.limits
    if dtype is BOOL and math.isfinite(value):
        return bool(value)
    inside = 0 if math.isnan(value) else max(low, min(value, high))
    return readings(float(inside) if dtype.is_inexact else inside, dtype)[0]
