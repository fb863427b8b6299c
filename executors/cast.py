"""Conversion between dtypes: to nearest for floats, and toward zero for integers."""

from typing import Any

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
    Rule,
    Unspecified,
    any_status,
    define,
)

_HIFLOAT8 = FP8[0]
_MINIFLOATS = (*FP8[:3], *FP4)


def _convertible(self: torch.Tensor, dtype: Any) -> torch.Tensor:
    """Every golden is converted to its output's dtype, so only what C leaves open is settled here."""
    target = dtype if isinstance(dtype, torch.dtype) else getattr(torch, dtype.name, torch.uint8)
    if self.is_complex() and not target.is_complex and target is not torch.bool:
        self = self.real
    to_integer = not (target.is_floating_point or target.is_complex or target is torch.bool)
    return self.nan_to_num(0) if to_integer and self.is_floating_point() else self


def _out_of_range(c: Call, self: torch.Tensor, dtype: Any) -> Any:
    source, target = c.self.dtype, c.dtype
    values = (self.real if self.is_complex() else self).double()
    if target is BOOL:
        return source.is_inexact and (self != 0) & ~(values.abs() >= source.part.smallest_normal)
    if target.is_minifloat:
        return ~(values.abs() <= target.limits[1])
    if target.kind == "int" and source.is_inexact:
        return (values < target.limits[0]) | (values >= float(target.limits[1] + 1)) | values.isinf()
    return False


def _beyond_int32(c: Call, self: torch.Tensor, dtype: Any) -> Any:
    return {c.self.dtype, c.dtype} == {FLOAT32, INT64} and self.double().abs() >= 2**31 - 128


def _no_minifloat_route(c: Call) -> bool:
    """The page gives no rounding rule for HiFloat8, and no packing rule for 4-bit floats."""
    pair = {c.self.dtype, c.dtype}
    known = bool(pair & set(FLOATS)) and not pair & set(FP4) and c.dtype is not _HIFLOAT8
    return bool(pair & set(_MINIFLOATS)) and not known


def _no_complex_route(c: Call) -> bool:
    return COMPLEX64 in (c.self.dtype, c.dtype) and not {c.self.dtype, c.dtype} & {FLOAT32, BFLOAT16}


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
    unspecified=[Unspecified(_out_of_range), Unspecified(_beyond_int32, on=("310P",))],
    flushes=OLDER,
    may_saturate=True,
    rules=[
        *any_status("rank"),
        Rule("same dtype", outcome="unsettled"),
        Rule("contiguous input", lambda c: c.self.dtype in (BOOL, *COMPLEX) and not c.self.is_contiguous, "disputed"),
        Rule("minifloat route", _no_minifloat_route, "unsettled"),
        Rule("complex route", _no_complex_route, "disputed", on=("950",)),
    ],
    forms={
        "narrower": lambda shape: {"dtype": lambda own: FLOAT32 if own in (FLOAT16, *_MINIFLOATS) else FLOAT16},
        **{f"to-{to}": lambda shape, to=to: {"dtype": to} for to in (FLOAT32, BFLOAT16, INT32, INT64, BOOL)},
    },
)
