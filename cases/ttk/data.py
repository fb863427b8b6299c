"""The data of a TTK case, as a pure function of a key."""

import math
from typing import Any

import numpy as np

from ...golden.data import Stream, Uniform, encode_exactly, generate
from ...golden.dtypes import BOOL, Array, DType
from .model import Operand

# As in TTK, the values that must occur make up about a quarter of the elements.
_ONE_IN = 4
_USUAL_SCALES = (2.0**-3, 2.0**7)


def drawn_storage(operand: Operand, key: str) -> Array:
    """The bits of its whole storage, flat."""
    dtype, (low, high, *others) = operand.tensor.dtype, operand.span
    if dtype.name == "float8_e8m0":
        low, high = _positive(low, high)
    bits = np.empty(operand.tensor.placement.size, dtype.storage)
    if low == high or (math.isnan(low) and math.isnan(high)):
        bits[:] = _encoded([low], dtype)
    else:
        bounds = (0 if math.isnan(bound) else bound for bound in (low, high))
        generate(Uniform(*sorted(bounds)), dtype, key, bits)
    _mix_in(bits, _encoded([low, high, *others], dtype), Stream(f"{key}/marks"))
    return bits


def filled_storage(operand: Operand, value: int) -> Array:
    tensor = operand.tensor
    return np.repeat(_encoded([value], tensor.dtype), tensor.placement.size)


def _positive(low: float, high: float) -> tuple[float, float]:
    """That dtype has only powers of two."""
    low = low if 0 < low < math.inf else _USUAL_SCALES[0]
    return low, high if low <= high < math.inf else max(low, _USUAL_SCALES[1])


def _encoded(values: list[Any], dtype: DType) -> Array:
    if dtype.is_inexact:
        return dtype.encode([float(value) for value in values])
    if dtype is BOOL:
        return dtype.encode([value > 0 for value in values])
    lowest, highest = dtype.limits
    return encode_exactly([0 if math.isnan(one) else int(max(lowest, min(one, highest))) for one in values], dtype)


def _mix_in(bits: Array, marks: Array, stream: Stream) -> None:
    """Where there is room to spare, each mark is sure of a place."""
    picks = stream.draw(len(bits), 2) % np.uint32(_ONE_IN * len(marks))
    np.copyto(bits, marks.take(picks, mode="wrap"), where=picks < len(marks))
    if len(bits) > len(marks):
        stretch = len(bits) // len(marks)
        offsets = stream.draw(len(marks), 8) % np.uint64(stretch)
        bits[np.arange(len(marks)) * stretch + offsets.astype(np.int64)] = marks
