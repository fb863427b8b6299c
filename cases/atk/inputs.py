"""ATK's input descriptors: their dtypes and `range_values`."""

import math
from typing import Any

from ...executors.contract.call import Scalar, Tensor
from ...golden.conversion import readings
from ...golden.data import Choice, Data, Normal, Uniform, sample
from ...golden.dtypes import BOOL, DType, Number, dtype_named
from ..arguments import check_tensor, read_shape
from ..document import CaseFileError, list_of, real, required, shown, text_of


def read_dtype(descriptor: dict[str, Any]) -> DType:
    name = text_of(required(descriptor, "dtype"))
    return dtype_named({"int": "int64", "attr_bool": "bool"}.get(name, name.removesuffix("_t")))


def read_tensor(descriptor: dict[str, Any]) -> Tensor | None:
    dtype, values = read_dtype(descriptor), required(descriptor, "range_values")
    if values in ("default", ["default"]):
        return None
    if values in ("null", ["null"]):
        return Tensor(dtype, (0,))
    tensor = Tensor(dtype, read_shape(required(descriptor, "shape")), _data(values, dtype, upper_included=False))
    check_tensor(tensor)
    return tensor


def read_scalar(descriptor: dict[str, Any], key: str) -> Scalar:
    dtype = read_dtype(descriptor)
    return Scalar(dtype, sample(_data(required(descriptor, "range_values"), dtype, upper_included=True), dtype, key))


def _data(values: Any, dtype: DType, upper_included: bool) -> Data:
    if isinstance(values, dict):
        mean, deviation = (sorted(map(real, list_of(required(values, key)))) for key in ("mean", "std"))
        if not mean or not deviation or not all(map(math.isfinite, mean + deviation)):
            raise CaseFileError(f"expected finite ranges for the mean and the deviation, and found {shown(values)}")
        return Normal((mean[0], mean[-1]), (deviation[0], deviation[-1]))
    numbers = [real(value) for value in (values if isinstance(values, list) else [values])]
    if not numbers:
        raise CaseFileError('"range_values" is empty')
    if len(numbers) != 2 or numbers[0] == numbers[1] or any(map(math.isnan, numbers)):
        return Choice(tuple(_clamped(value, dtype) for value in numbers))
    low, high = sorted(numbers)
    if dtype is BOOL:
        return Uniform(0, 1)
    return Uniform(low, high if dtype.is_inexact or upper_included or math.isinf(high) else math.ceil(high) - 1)


def _clamped(value: float, dtype: DType) -> Number:
    if dtype.is_inexact and not math.isfinite(value):
        return dtype.round(value)
    low, high = dtype.limits
    if dtype is BOOL and math.isfinite(value):
        return bool(value)
    inside = 0 if math.isnan(value) else max(low, min(value, high))
    return readings(float(inside) if dtype.is_inexact else inside, dtype)[0]
