"""A tensor's elements in a .npy file."""

import math
import tokenize
from pathlib import Path

import numpy as np

from .dtypes import BOOL, INT4, Array, DType
from .layout import Shape


class DataFileError(ValueError):
    """The message names the file."""


def read_bits(path: Path, dtype: DType) -> Array:
    """In the file's shape. The array is mapped, not read, unless its byte order is foreign. Nothing is unpickled."""
    array = _mapped(path)
    native = array.dtype.newbyteorder("=")
    if native not in _accepted(dtype):
        raise DataFileError(f"{path} holds {native}, and a tensor of {dtype} needs {stored_type(dtype)}")
    if dtype is INT4 and native == dtype.numpy:
        if array.min(initial=0) < dtype.limits[0] or array.max(initial=0) > dtype.limits[1]:
            raise DataFileError(f"{path} holds values outside -8 to 7, the range of int4. Give one element a byte.")
        return dtype.encode(array)
    bits = array.astype(native, copy=False).view(dtype.storage)
    if dtype.bits < 8 and bits.max(initial=0) >> dtype.bits:
        raise DataFileError(f"{path} holds {bits.max()}, and {dtype} has {dtype.bits} bits. Give one element a byte.")
    return bits


def read_elements(path: Path, dtype: DType, shape: Shape, distinct: Shape) -> Array:
    """In the shape `distinct`, which has one element for each expanded dimension. The file may be flat."""
    bits = read_bits(path, dtype)
    for fitting in (distinct, shape):
        if bits.size == math.prod(fitting) and (bits.ndim <= 1 or _long(bits.shape) == _long(fitting)):
            return np.asarray(bits.reshape(fitting)[tuple(map(slice, distinct))])
    raise DataFileError(f"{path} has the shape {list(bits.shape)}, and {list(shape)} is needed")


def _long(shape: Shape) -> list[int]:
    return [extent for extent in shape if extent != 1]


def write_bits(path: Path, bits: Array, dtype: DType) -> None:
    np.save(path, bits.view(stored_type(dtype)), allow_pickle=False)


def stored_type(dtype: DType) -> np.dtype:
    """The dtype itself where NumPy has it, else unsigned integers of its bits."""
    return dtype.numpy if dtype.numpy.name == dtype.name else dtype.storage


def _accepted(dtype: DType) -> list[np.dtype]:
    if dtype is INT4:
        return [dtype.numpy, dtype.storage]
    if dtype.numpy.name != dtype.name:
        # NumPy saves the arrays of ml_dtypes as bare bytes.
        return [dtype.storage, np.dtype(f"V{dtype.itemsize}")]
    return [dtype.numpy, dtype.storage] if dtype is BOOL else [dtype.numpy]


def _mapped(path: Path) -> Array:
    try:
        if path.is_file():
            return np.asarray(np.lib.format.open_memmap(path, mode="r"))
    except OSError as error:
        raise DataFileError(f"{path} cannot be read: {error.strerror}") from None
    except (ValueError, TypeError, EOFError, OverflowError, SyntaxError, tokenize.TokenError) as error:
        raise DataFileError(f"{path} is damaged, or is no .npy file of numbers: {error}") from None
    raise DataFileError(f"{path} is missing. Keep a case file together with its data files.")
