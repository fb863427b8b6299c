"""Copies, and conversion between dtypes: to nearest for floats, and toward zero for integers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from . import (
    BFLOAT16,
    BOOL,
    COMPLEX,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOATS,
    FP4,
    FP8,
    INT32,
    INT64,
    OLDER,
    ORDINARY,
    Call,
    DType,
    Rule,
    Unspecified,
    any_status,
    around,
    broadcast_forms,
    define,
    listed_dtypes,
)

_HIFLOAT8 = FP8[0]
_E8M0 = FP8[3]
_MINIFLOATS = (*FP8[:3], *FP4)


def _convertible(self: torch.Tensor, dtype: Any) -> torch.Tensor:
    """Every golden is converted to its output's dtype, so only what C leaves open is settled here."""
    target = dtype if isinstance(dtype, torch.dtype) else getattr(torch, dtype.name, torch.uint8)
    if self.is_complex() and not target.is_complex and target is not torch.bool:
        self = self.real
    to_integer = not (target.is_floating_point or target.is_complex or target is torch.bool)
    return self.nan_to_num(0) if to_integer and self.is_floating_point() else self


def _out_of_range(source: DType, target: DType, self: torch.Tensor) -> Any:
    values = (self.real if self.is_complex() else self).double()
    if target is BOOL:
        return source.is_inexact and (self != 0) & ~(values.abs() >= source.part.smallest_normal)
    if target.is_minifloat:
        return ~(values.abs() <= target.limits[1])
    if target.kind == "int" and source.is_inexact:
        return (values < target.limits[0]) | (values >= float(target.limits[1] + 1)) | values.isinf()
    return False


def _beyond_int32(source: DType, target: DType, self: torch.Tensor) -> Any:
    return {source, target} == {FLOAT32, INT64} and self.double().abs() >= 2**31 - 128


def _no_minifloat_route(source: DType, target: DType) -> bool:
    """The page gives no rounding rule for HiFloat8, and no packing rule for 4-bit floats."""
    pair = {source, target}
    known = bool(pair & set(FLOATS)) and not pair & set(FP4) and target is not _HIFLOAT8
    return bool(pair & set(_MINIFLOATS)) and not known


def _no_complex_route(source: DType, target: DType) -> bool:
    return COMPLEX64 in (source, target) and not {source, target} & {FLOAT32, BFLOAT16}


def _torch_call(self: torch.Tensor, dtype: torch.dtype, out: torch.Tensor) -> torch.Tensor:
    """On an NPU, `to` is a copy, which reaches another operator. Elsewhere it has no rule for NaN as an integer."""
    if self.device.type == "npu":
        return torch.ops.npu.npu_dtype_cast(self, dtype)
    return _convertible(self, dtype).to(dtype)


define(
    "aclnnCast(const aclTensor* self, const aclDataType dtype, aclTensor* out)",
    golden=_convertible,
    torch_call=_torch_call,
    precision="exact",
    mixes={"dtype": (*ORDINARY, *_MINIFLOATS)},
    dtype=lambda c: c.dtype,
    unspecified=[
        Unspecified(lambda c, self, _: _out_of_range(c.self.dtype, c.dtype, self)),
        Unspecified(lambda c, self, _: _beyond_int32(c.self.dtype, c.dtype, self), on=("310P",)),
    ],
    flushes=OLDER,
    may_saturate=True,
    rules=[
        *any_status("rank"),
        Rule("same dtype", outcome="unsettled"),
        Rule("contiguous input", lambda c: c.self.dtype in (BOOL, *COMPLEX) and not c.self.is_contiguous, "disputed"),
        Rule("minifloat route", lambda c: _no_minifloat_route(c.self.dtype, c.dtype), "unsettled"),
        Rule("complex route", lambda c: _no_complex_route(c.self.dtype, c.dtype), "disputed", on=("950",)),
    ],
    forms={
        "narrower": lambda shape: {"dtype": lambda own: FLOAT32 if own in (FLOAT16, *_MINIFLOATS) else FLOAT16},
        **{f"to-{to}": lambda shape, to=to: {"dtype": to} for to in (FLOAT32, BFLOAT16, INT32, INT64, BOOL)},
    },
    notable={"self": around(65520, 2.0**-24, 2.0**31, 0.5)},
)


def _if_converted(test: Callable[..., Any]) -> Callable[..., Any]:
    """A test of the two dtypes, and perhaps of `src`, that a copy within one dtype never meets."""

    def of_copy(c: Call, *operands: torch.Tensor) -> Any:
        return c.src.dtype is not c.selfRef.dtype and test(c.src.dtype, c.selfRef.dtype, *operands[1:])

    return of_copy


def _nan_as_integer(source: DType, target: DType, src: torch.Tensor) -> Any:
    return target.kind == "int" and (src.real if src.is_complex() else src).isnan()


def _subnormal(source: DType, target: DType, src: torch.Tensor) -> Any:
    smallest = max((dtype.part.smallest_normal for dtype in (source, target) if dtype.is_inexact), default=0)
    parts = torch.view_as_real(src) if src.is_complex() else src[..., None]
    return ((parts != 0) & (parts.double().abs() < smallest)).any(-1)


def _no_route(source: DType, target: DType) -> bool:
    """The page lists the conversions of 8-bit floats, and none of E8M0."""
    is_listed = source is FLOAT32 or target not in FP8
    return _no_minifloat_route(source, target) or _E8M0 in (source, target) or not is_listed


define(
    "aclnnInplaceCopy(aclTensor* selfRef, const aclTensor* src)",
    golden=lambda self, src: _convertible(src, self.dtype).expand(self.shape),
    torch_call=torch.Tensor.copy_,
    precision="moves",
    lead="src",
    overwrites=True,
    mixes={"selfRef": listed_dtypes("aclnnInplaceCopy")},
    shape=lambda c: np.broadcast_shapes(c.selfRef.shape, c.src.shape),
    independent=lambda c: c.selfRef.rank,
    unspecified=[
        Unspecified(_if_converted(_out_of_range)),
        Unspecified(_if_converted(_nan_as_integer)),
        Unspecified(_if_converted(_beyond_int32), on=("310P",)),
        Unspecified(_if_converted(_subnormal), on=(*OLDER, "310B")),
    ],
    may_saturate=True,
    rules=[
        Rule("rank 1 or more", lambda c: c.selfRef.rank == 0 or c.src.rank == 0, "disputed"),
        Rule("contiguous complex", lambda c: c.selfRef.dtype in COMPLEX and not c.selfRef.is_contiguous, "disputed"),
        Rule("minifloat route", _if_converted(_no_route), "unsettled"),
        Rule("complex route", _if_converted(_no_complex_route), "disputed", on=("950",)),
    ],
    forms={label: form for label, form in broadcast_forms("src").items() if label not in ("outer", "interleaved")},
)
