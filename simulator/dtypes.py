"""CANN's data types: their storage, promotion and conversion."""

from __future__ import annotations

import bisect
from functools import cached_property
from typing import Any

import numpy as np

Array = np.ndarray[Any, Any]


class DType:
    """One aclDataType. `kind` is b(ool), i(nteger), f(loat), c(omplex), or x for those that promote with nothing."""

    def __init__(self, name: str, code: int, kind: str, storage: str = "", bits: int = 0) -> None:
        self.name, self.code, self.kind, self._storage = name, code, kind, storage or name
        self.bits = bits or 8 * self.numpy.itemsize
        self.size = -(-self.bits // 8)  # of an element as kernels see it
        BY_CODE[code] = self

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        if hasattr(np, self._storage):
            return np.dtype(self._storage)
        import ml_dtypes  # only when needed, since some releases take a second to load

        return np.dtype(getattr(ml_dtypes, self._storage))

    def __repr__(self) -> str:
        return self.name


BY_CODE: dict[int, DType] = {}

UNDEFINED = DType("undefined", -1, "x", "uint8")
FLOAT32 = DType("float32", 0, "f")
FLOAT16 = DType("float16", 1, "f")
INT8 = DType("int8", 2, "i")
INT32 = DType("int32", 3, "i")
UINT8 = DType("uint8", 4, "i")
INT16 = DType("int16", 6, "i")
UINT16 = DType("uint16", 7, "x")
UINT32 = DType("uint32", 8, "x")
INT64 = DType("int64", 9, "i")
UINT64 = DType("uint64", 10, "x")
FLOAT64 = DType("float64", 11, "f")
BOOL = DType("bool", 12, "b", "bool_")
COMPLEX64 = DType("complex64", 16, "c")
COMPLEX128 = DType("complex128", 17, "c")
BFLOAT16 = DType("bfloat16", 27, "f", bits=16)
INT4 = DType("int4", 29, "x", "uint8", bits=4)
HIFLOAT8 = DType("hifloat8", 34, "x", "uint8")
FLOAT8_E5M2 = DType("float8_e5m2", 35, "x", "float8_e5m2", bits=8)
FLOAT8_E4M3FN = DType("float8_e4m3fn", 36, "x", "float8_e4m3fn", bits=8)
FLOAT8_E8M0 = DType("float8_e8m0", 37, "x", "float8_e8m0fnu", bits=8)
FLOAT6_E3M2 = DType("float6_e3m2", 38, "x", "float6_e3m2fn", bits=8)
FLOAT6_E2M3 = DType("float6_e2m3", 39, "x", "float6_e2m3fn", bits=8)
FLOAT4_E2M1 = DType("float4_e2m1", 40, "x", "float4_e2m1fn", bits=4)
FLOAT4_E1M2 = DType("float4_e1m2", 41, "x", "uint8", bits=4)

HALVES = frozenset({FLOAT16, BFLOAT16})
FLOATS = HALVES | {FLOAT32, FLOAT64}
SINGLES = HALVES | {FLOAT32}  # the floats that a vector core computes with
INTEGERS = frozenset({INT8, UINT8, INT16, INT32, INT64})
BASE = FLOATS | INTEGERS
COMPLEX = frozenset({COMPLEX64, COMPLEX128})
NUMBERS = BASE | COMPLEX | {BOOL}
WIDE_UNSIGNED = frozenset({UINT16, UINT32, UINT64})
FP8 = frozenset({HIFLOAT8, FLOAT8_E5M2, FLOAT8_E4M3FN, FLOAT8_E8M0})
FP4 = frozenset({FLOAT4_E2M1, FLOAT4_E1M2})

_KIND_ORDER = "bifc"
#: Where saturation stops, for the types that vector cores compute in.
_LARGEST = {FLOAT16: 65504.0, BFLOAT16: (2 - 2**-7) * 2.0**127, FLOAT32: (2 - 2**-23) * 2.0**127}


def promote(a: DType, b: DType) -> DType | None:
    """The type in which two operands meet, or None if there is none."""
    if a is b:
        return a
    if "x" in (a.kind, b.kind):
        return None
    low, high = sorted((a, b), key=lambda dtype: (_KIND_ORDER.index(dtype.kind), dtype.size))
    if low.kind == high.kind and low.size == high.size:
        return INT16 if low.kind == "i" else FLOAT32
    return COMPLEX128 if (low, high) == (FLOAT64, COMPLEX64) else high


def can_cast(source: DType, target: DType) -> bool:
    """Whether a result may go to an output: to any width, but not to a lower kind."""
    if "x" in (source.kind, target.kind):
        return source is target
    return _KIND_ORDER.index(source.kind) <= _KIND_ORDER.index(target.kind)


def working(dtype: DType) -> DType:
    """The type in which a core does arithmetic on `dtype`."""
    return FLOAT32 if dtype in HALVES else dtype


def _hifloat8(code: int) -> float:
    sign, body = (-1.0 if code & 0x80 else 1.0), code & 0x7F
    if body == 0:
        return np.nan if code else 0.0
    if body < 8:
        return sign * 2.0 ** (body - 23)
    if body == 0x6F:
        return sign * np.inf
    # A prefix gives the width of the exponent, which is a sign and a magnitude with a hidden leading one.
    width = bisect.bisect_right((16, 32, 64, 96), body)
    fraction_bits = min(3, 5 - width)
    exponent = 0
    if width:
        field, top = (body >> fraction_bits) % 2**width, 2 ** (width - 1)
        exponent = -field if field >= top else top + field
    return sign * 2.0**exponent * (1 + body % 2**fraction_bits / 2**fraction_bits)


#: The value of each code, for the types that NumPy holds as plain bytes.
_TABLES = {
    HIFLOAT8: np.array([_hifloat8(code) for code in range(256)], np.float32),
    FLOAT4_E1M2: np.concatenate([np.arange(8.0) / 4, np.arange(8.0) / -4]).astype(np.float32),
}


def decode(values: Array, dtype: DType) -> Array:
    """Stored elements as numbers that NumPy understands."""
    if dtype is INT4:
        return (values ^ 8).view(np.int8) - np.int8(8)
    return np.asarray(np.take(_TABLES[dtype], values, mode="wrap")) if dtype in _TABLES else values


def _encode(values: Array, dtype: DType) -> Array:
    table = _TABLES[dtype]
    half = len(table) // 2
    codes = np.argsort(table[:half])
    steps = np.minimum(table[codes], 49152)  # where HiFloat8's infinity stands among its values
    middles, magnitudes = (steps[1:] + steps[:-1]) / 2, np.abs(values)
    index = np.searchsorted(middles, magnitudes, side="right")
    if dtype is HIFLOAT8:  # rounds ties away from zero, and has NaN in place of -0
        sign_bit = np.where(np.signbit(values) & (index > 0), half, 0)
        result = np.where(np.isnan(values), half, codes[index] + sign_bit)
    else:
        to_even = np.where(np.isin(magnitudes, middles) & (index % 2 == 1), index - 1, index)
        result = to_even + np.where(np.signbit(values), half, 0)
    return np.asarray(result, np.uint8)


def cast(values: Any, dtype: DType, saturate: bool = False) -> Array:
    """Convert as the device does. Narrow floats are reached through float32."""
    values = np.asarray(values)
    if values.dtype != dtype.numpy or dtype in _TABLES:
        if values.dtype.kind == "c" and dtype.kind not in "cb":
            values = values.real
        if dtype.size <= 2 and dtype.kind in "fx" and dtype is not UINT16:
            values = values.astype(np.float32, copy=False)
        values = _encode(values, dtype) if dtype in _TABLES else values.astype(dtype.numpy)
    if saturate and dtype in _LARGEST:
        finite = np.isfinite(values)
        if not finite.all():
            limit = _LARGEST[dtype]
            values = np.asarray(np.nan_to_num(values.astype(np.float32), posinf=limit, neginf=-limit), dtype.numpy)
    return values


def bits(values: Array) -> Array:
    """The same memory as unsigned integers, which NumPy moves fastest. complex128 stays as it is."""
    return values.view(f"u{values.itemsize}") if values.itemsize <= 8 else values
