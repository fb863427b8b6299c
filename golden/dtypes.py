"""CANN's data types. On the host, every tensor is held as the bits of its elements."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..common.text import suggest

Array = NDArray[Any]
Number = bool | int | float | complex


@dataclass(frozen=True, eq=False, repr=False)
class DType:
    name: str
    code: int  # aclDataType
    bits: int
    kind: Literal["bool", "int", "float", "complex"]
    aliases: tuple[str, ...] = ()

    def __repr__(self) -> str:
        return self.name

    def __reduce__(self) -> tuple[Any, ...]:
        return dtype_named, (self.name,)

    @cached_property
    def itemsize(self) -> int:
        """Bytes an element on the host, where 4-bit types are not packed."""
        return max(self.bits // 8, 1)

    @cached_property
    def is_minifloat(self) -> bool:
        return self.kind == "float" and self.bits <= 8

    @cached_property
    def is_inexact(self) -> bool:
        return self.kind in ("float", "complex")

    @cached_property
    def storage(self) -> np.dtype[Any]:
        """What the bits are held in. No integer is as wide as complex128, so complex types stand for themselves."""
        return np.dtype(self.name if self.kind == "complex" else f"u{self.itemsize}")

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """The type that `decode` gives: this one where NumPy has it, else one that holds its values."""
        if self.name == "int4":
            return np.dtype("int8")
        return np.dtype("float32" if self.is_minifloat or self.name == "bfloat16" else self.name)

    @cached_property
    def part(self) -> "DType":
        """The type of a complex number's real part, or this type."""
        return dtype_named(f"float{self.bits // 2}") if self.kind == "complex" else self

    @cached_property
    def limits(self) -> tuple[Any, Any]:
        """The lowest and the highest finite value."""
        if self.kind == "bool":
            return 0, 1
        if self.name == "int4":
            return -8, 7
        if self.kind == "int":
            return int(np.iinfo(self.name).min), int(np.iinfo(self.name).max)
        if self.is_minifloat:
            finite = self._table[np.isfinite(self._table)]
            return float(finite.min()), float(finite.max())
        return -float(self._finfo.max), float(self._finfo.max)

    @cached_property
    def epsilon(self) -> float:
        return 2.0**-3 if self.name in _OWN_DECODERS else float(self._finfo.eps)

    @cached_property
    def smallest_normal(self) -> float:
        return self.smallest if self.name in _OWN_DECODERS else float(self._finfo.smallest_normal)

    @cached_property
    def smallest(self) -> float:
        """The smallest positive value, which is one subnormal step."""
        if self.is_minifloat:
            return float(self._table[self._table > 0].min())
        return float(self._finfo.smallest_subnormal)

    @cached_property
    def _finfo(self) -> Any:
        return ml_dtypes.finfo(_ML_NAMES.get(self.name, self.name))

    @cached_property
    def _table(self) -> Array:
        """The value of every code of a minifloat."""
        codes = np.arange(2**self.bits, dtype=np.uint8)
        if self.name in _OWN_DECODERS:
            return np.array([_OWN_DECODERS[self.name](int(code)) for code in codes], np.float32)
        return codes.view(_ML_NAMES.get(self.name, self.name)).astype(np.float32)

    def nbytes(self, elements: int) -> int:
        """Bytes on the device, where 4-bit types lie two to a byte."""
        return (elements + 1) // 2 if self.bits == 4 else elements * self.itemsize

    def decode(self, bits: Array) -> Array:
        if self.is_minifloat:
            return np.asarray(self._table.take(bits, mode="wrap"))
        if self.name == "bfloat16":
            return bits.view(ml_dtypes.bfloat16).astype(np.float32)
        if self.name == "int4":
            return (bits << 4).view(np.int8) >> 4
        return bits if self.kind == "bool" else bits.view(self.numpy)

    def encode(self, values: ArrayLike) -> Array:
        """Convert as C does, rounding to nearest."""
        source = np.asarray(values)
        with np.errstate(all="ignore"):
            if self.is_minifloat:
                return self._nearest_codes(source.astype(np.float64))
            if self.name == "bfloat16":
                return source.astype(np.float32).astype(ml_dtypes.bfloat16).view(self.storage)
            if self.name == "int4":
                return source.astype(np.int8).view(self.storage) & 0xF
            return source.astype(self.numpy, copy=False).view(self.storage)

    def _nearest_codes(self, values: Array) -> Array:
        table = self._table.astype(np.float64)
        finite = np.flatnonzero(np.isfinite(table))
        # In rising order of value, with -0 before +0.
        codes = finite[np.lexsort((~np.signbit(table[finite]), table[finite]))]
        position = np.clip(np.searchsorted(table[codes], values), 1, len(codes) - 1)
        below, above = codes[position - 1], codes[position]
        extra_way_up = (table[above] - values) - (values - table[below])
        rounds_up = (extra_way_up < 0) | ((extra_way_up == 0) & (above % 2 == 0))
        chosen = np.where(rounds_up, above, below)
        # Zeros, infinities and NaN keep their own codes, the lowest where there are several.
        for code in np.flatnonzero(~np.isfinite(table) | (table == 0))[::-1]:
            same = (values == table[code]) & (np.signbit(values) == np.signbit(table[code]))
            chosen = np.where(same | (np.isnan(values) & np.isnan(table[code])), code, chosen)
        return np.asarray(chosen, np.uint8)

    def round(self, value: Number) -> Number:
        """The value that this type holds in place of `value`."""
        held = self.decode(self.encode([value]))[0].item()
        return bool(held) if self.kind == "bool" else held


# The lowest code with each prefix, and the width that the prefix stands for.
_HIFLOAT8_EXPONENT_WIDTHS = {0x60: 4, 0x40: 3, 0x20: 2, 0x10: 1, 0x08: 0}


def _hifloat8(code: int) -> float:
    """A sign, a prefix that gives the exponent's width, the exponent in sign and magnitude, and the fraction."""
    sign, rest = (-1 if code & 0x80 else 1), code & 0x7F
    if rest == 0:
        return math.nan if sign < 0 else 0.0
    if rest == 0x6F:
        return sign * math.inf
    if rest < 0x08:
        return sign * 2.0 ** (rest - 23)
    width = next(width for lowest, width in _HIFLOAT8_EXPONENT_WIDTHS.items() if rest >= lowest)
    fraction_bits = min(3, 5 - width)
    exponent = 0
    if width:
        field, top = (rest >> fraction_bits) % 2**width, 2 ** (width - 1)
        exponent = (top + field % top) * (-1 if field >= top else 1)
    return sign * 2.0**exponent * (1 + rest % 2**fraction_bits / 2**fraction_bits)


def _float4_e1m2(code: int) -> float:
    """A sign, and a number of quarters."""
    magnitude = (code & 0x7) / 4
    return -magnitude if code & 0x8 else magnitude


# The value of a code, for the types that ml_dtypes lacks.
_OWN_DECODERS = {"hifloat8": _hifloat8, "float4_e1m2": _float4_e1m2}
_ML_NAMES = {
    "float8_e8m0": "float8_e8m0fnu",
    "float6_e3m2": "float6_e3m2fn",
    "float6_e2m3": "float6_e2m3fn",
    "float4_e2m1": "float4_e2m1fn",
}

FLOAT32 = DType("float32", 0, 32, "float", ("fp32", "f32", "float", "single"))
FLOAT16 = DType("float16", 1, 16, "float", ("fp16", "f16", "half"))
BFLOAT16 = DType("bfloat16", 27, 16, "float", ("bf16",))
FLOAT64 = DType("float64", 11, 64, "float", ("fp64", "f64", "double"))
INT4 = DType("int4", 29, 4, "int")
INT8 = DType("int8", 2, 8, "int")
UINT8 = DType("uint8", 4, 8, "int")
INT16 = DType("int16", 6, 16, "int", ("short",))
INT32 = DType("int32", 3, 32, "int", ("int",))
INT64 = DType("int64", 9, 64, "int", ("long",))
UINT16 = DType("uint16", 7, 16, "int")
UINT32 = DType("uint32", 8, 32, "int")
UINT64 = DType("uint64", 10, 64, "int")
BOOL = DType("bool", 12, 8, "bool", ("boolean",))
COMPLEX64 = DType("complex64", 16, 64, "complex", ("cfloat",))
COMPLEX128 = DType("complex128", 17, 128, "complex", ("cdouble",))

FLOATS = (FLOAT32, FLOAT16, BFLOAT16)
INTEGERS = (INT8, UINT8, INT16, INT32, INT64)
BASE = (*FLOATS, FLOAT64, *INTEGERS)
COMPLEX = (COMPLEX64, COMPLEX128)
WIDE_UNSIGNED = (UINT16, UINT32, UINT64)
FP8 = (
    DType("hifloat8", 34, 8, "float", ("hif8",)),
    DType("float8_e5m2", 35, 8, "float", ("fp8e5m2",)),
    DType("float8_e4m3fn", 36, 8, "float", ("fp8e4m3", "fp8e4m3fn", "float8e4m3")),
    DType("float8_e8m0", 37, 8, "float", ("fp8e8m0", "float8e8m0fnu")),
)
FP6 = (DType("float6_e3m2", 38, 6, "float", ("fp6e3m2",)), DType("float6_e2m3", 39, 6, "float", ("fp6e2m3",)))
FP4 = (DType("float4_e2m1", 40, 4, "float", ("fp4e2m1",)), DType("float4_e1m2", 41, 4, "float", ("fp4e1m2",)))
ORDINARY = (*BASE, BOOL, *COMPLEX, *WIDE_UNSIGNED)
TENSOR_DTYPES = (*ORDINARY, *FP8, *FP4)
DTYPES = (*TENSOR_DTYPES, *FP6)
# Only quantised operators take int4, and no others are tried with it.
CASE_DTYPES = (*DTYPES, INT4)

DTYPE_BY_CODE = {dtype.code: dtype for dtype in CASE_DTYPES}
_BY_SPELLING = {word.replace("_", ""): dtype for dtype in CASE_DTYPES for word in (dtype.name, *dtype.aliases)}
_PREFIXES = ("torch.", "torch_npu.", "numpy.", "np.", "acl_", "dt_")


def dtype_named(name: str) -> DType:
    """Accepts the spellings of torch, NumPy, CANN and ATK, in any letter case."""
    word = name.strip().lower()
    for prefix in _PREFIXES:
        word = word.removeprefix(prefix)
    try:
        return _BY_SPELLING[word.replace("_", "")]
    except KeyError:
        names = [dtype.name for dtype in CASE_DTYPES]
        hint = suggest(word, [*names, *_BY_SPELLING]) or f" The dtypes are {', '.join(names)}."
        raise ValueError(f'unknown dtype "{name}".{hint}') from None
