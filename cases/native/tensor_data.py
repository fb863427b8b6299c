"""From the keys that give a tensor's data to the description of that data."""

import contextlib
import math
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import structs

from ...executors.contract.call import Tensor
from ...golden.conversion import fits, readings
from ...golden.data import Choice, Data, Given, Named, Normal, Stored, Uniform, encode_exactly, is_class, unknown_class
from ...golden.dtypes import Array, DType, Number
from ...golden.layout import Layout, Shape, layout_named
from ...golden.npy import read_bits, read_elements
from ..errors import CaseFileError, shown, within
from ..fields import integer, list_of, name_of, number, real, text_of
from .keys import DATA_KEYS

# A CANN shape has room for 25 dimensions.
MAX_RANK = 25
MAX_LIST_LENGTH = 10_000


def read_shape(value: Any) -> Shape:
    if len(list_of(value)) > MAX_RANK:
        raise CaseFileError(f"a tensor can have at most {MAX_RANK} dimensions")
    try:
        return tuple(integer(extent, 0) for extent in value)
    except CaseFileError as error:
        raise CaseFileError(f"{error}, in {shown(value)}. Sizes are whole numbers from 0 up.") from None


def read_data(written: dict[str, Any], dtype: DType, folder: Path) -> Data | None:
    """None if no key gives any. "values" keep their shape, until `fitted` has seen it."""
    sources = [key for key in DATA_KEYS if key in written]
    if len(sources) > 1 and sources != ["range", "normal"]:
        raise CaseFileError(f'"{sources[0]}" and "{sources[-1]}" both give the data. Keep one of them.')
    found: list[Any] = []
    for source in sources:
        with within(f'"{source}"'):
            found.append(_data(source, written[source], dtype, folder))
    if len(found) == 2:
        bounds, normal = found
        return structs.replace(normal, bounds=(bounds.low, bounds.high))
    return found[0] if found else None


def _data(source: str, value: Any, dtype: DType, folder: Path) -> Data:
    match source:
        case "values":
            return Given(literal(value, dtype))
        case "file":
            return Stored(folder / text_of(value).replace("\\", "/"))
        case "data":
            return _named(value)
        case "fill":
            return _choice([value], dtype)
        case "choice":
            return _choice(list_of(value), dtype)
        case "normal":
            return _normal(value)
    return read_range(value, dtype)


def _named(value: Any) -> Named:
    if not is_class(name := name_of(value).lower()):
        raise CaseFileError(unknown_class(value))
    return Named(name)


def _choice(values: list[Any], dtype: DType) -> Choice:
    if not 0 < len(values) <= MAX_LIST_LENGTH:
        raise CaseFileError(f"there must be 1 to {MAX_LIST_LENGTH:,} values to choose from")
    return Choice(tuple(held(item, dtype) for item in values))


def _pair(value: Any) -> list[float]:
    pair = [real(item) for item in list_of(value)]
    if len(pair) != 2 or any(math.isnan(item) for item in pair):
        raise CaseFileError(f"expected two numbers, and found {shown(value)}")
    return pair


def _normal(value: Any) -> Normal:
    mean, deviation = _pair(value)
    if not math.isfinite(mean) or not 0 <= deviation < math.inf:
        raise CaseFileError(f"expected a finite mean and deviation, and found {shown(value)}")
    return Normal((mean, mean), (deviation, deviation))


def read_range(value: Any, dtype: DType) -> Uniform:
    low, high = _pair(value)
    if low > high:
        raise CaseFileError(f"the range {shown(value)} runs backwards")
    if not dtype.is_inexact and (high < dtype.limits[0] or low > dtype.limits[1]):
        raise CaseFileError(f"{dtype} holds nothing in the range {shown(value)}")
    return Uniform(low, high)


def shape_of(data: Given | Stored, dtype: DType) -> Shape:
    if isinstance(data, Given):
        return data.bits.shape
    with within('"file"'):
        return read_bits(data.path, dtype).shape


def fitted(tensor: Tensor, by_storage: bool) -> Tensor:
    """With stated data checked against its shape. `by_storage` if the data is that of the whole storage."""
    shape = tensor.placement.room if by_storage else tensor.shape
    layout = layout_named("contiguous", shape) if by_storage else tensor.placement
    place = f"the storage of a {tensor.format} tensor is given whole" if by_storage else None
    with within(place) if place else contextlib.nullcontext():
        if isinstance(tensor.data, Given):
            return structs.replace(tensor, data=_distinct_values(tensor.data.bits, shape, layout))
        if isinstance(tensor.data, Stored):
            with within('"file"'):
                read_elements(tensor.data.path, tensor.dtype, shape, layout.distinct(shape))
    return tensor


def _distinct_values(bits: Array, shape: Shape, layout: Layout) -> Given:
    """One for each element that has a place of its own."""
    distinct, size = layout.distinct(shape), math.prod(shape)
    if bits.size not in (size, math.prod(distinct)):
        raise CaseFileError(f"there are {bits.size} values, and the shape {list(shape)} has {size}")
    bits = bits.reshape(shape if bits.size == size else distinct)
    if layout.contradicts(bits):
        raise CaseFileError('elements of this layout share memory, so they cannot each have their own "values"')
    return Given(np.ravel(bits[tuple(map(slice, distinct))]))


def held(value: Any, dtype: DType) -> Number:
    """The written number, rounded to the dtype. One that the dtype cannot hold is a mistake."""
    found = number(value)
    if not _can_hold(dtype, found):
        raise CaseFileError(f"{dtype} cannot hold {shown(value)}")
    if dtype.kind == "float" and isinstance(found, int):
        found = float(found)
    return readings(found, dtype)[0]


def _can_hold(dtype: DType, value: Number) -> bool:
    if dtype.kind == "bool" and value not in (0, 1):
        return False
    if not isinstance(value, float):
        return fits(value, dtype)
    if dtype.is_inexact:
        # A float type's largest value is usually written with too few digits.
        return fits(value, dtype) or fits(value * (1 - 1e-7), dtype)
    return value.is_integer() and fits(value, dtype)


def literal(value: Any, dtype: DType) -> Array:
    """The bits of nested lists, in their shape."""
    shape, level = [], [value]
    while level and isinstance(level[0], list):
        if any(not isinstance(item, list) or len(item) != len(level[0]) for item in level):
            raise CaseFileError("the lists at one depth differ in length")
        shape.append(len(level[0]))
        level = [child for item in level for child in item]
    bits = encode_exactly([held(item, dtype) for item in level], dtype) if level else np.empty(0, dtype.storage)
    return bits.reshape(read_shape(shape))
