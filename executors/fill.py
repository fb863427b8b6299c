"""Fills."""

import torch

from . import (
    BFLOAT16_VALUE,
    BOOL,
    COMPLEX,
    FLOAT32,
    FLOAT64,
    FLOATS,
    FP4,
    INT8,
    INT32,
    INT64,
    ORDINARY,
    WIDE_UNSIGNED,
    Call,
    DType,
    Number,
    Rule,
    any_status,
    broadcast_forms,
    can_cast,
    define,
    lead_dtype,
    promote,
    promoted,
    usual_scalar_dtype,
)


def _complex_with(c: Call) -> bool:
    """The page refuses these pairs, and CANN's promotion table allows them."""
    dtypes = {c.selfRef.dtype, c.value.dtype}
    return bool(dtypes & set(COMPLEX)) and bool(dtypes & {BOOL, *WIDE_UNSIGNED})


define(
    "aclnnInplaceFillScalar(aclTensor* selfRef, const aclScalar* value)",
    golden=lambda self, value: torch.full_like(self, value),
    torch_call=torch.Tensor.fill_,
    precision="moves",
    overwrites=True,
    mixes={"value": ORDINARY},
    converts={"value": lead_dtype},
    rules=[
        Rule("value promotes", lambda c: promoted(c, "value") is None),
        Rule("complex with bool or unsigned", _complex_with, "disputed"),
        BFLOAT16_VALUE,
    ],
)


def _value_does_not_convert(c: Call) -> bool:
    return promote(c.value.dtype, c.selfRef.dtype) is None or not can_cast(c.value.dtype, c.selfRef.dtype)


def _narrows_integer(c: Call) -> bool:
    """No page says whether a value that does not fit wraps or saturates."""
    return c.selfRef.dtype.kind == c.value.dtype.kind == "int" and promoted(c, "value") is not c.selfRef.dtype


define(
    "aclnnInplaceFillTensor(aclTensor* selfRef, const aclTensor* value)",
    golden=lambda self, value: value.reshape(()).expand(self.shape),
    torch_call=torch.Tensor.fill_,
    precision="moves",
    overwrites=True,
    shape=lambda c: c.selfRef.shape,
    independent=lambda c: c.selfRef.rank,
    mixes={"value": ORDINARY},
    compute=lead_dtype,
    rules=[
        Rule("one value", lambda c: c.value.shape not in ((), (1,))),
        Rule("promotion", _value_does_not_convert, "unsettled"),
        Rule("no narrower integer", _narrows_integer, "outside"),
    ],
    # The source never looks at the value's dtype.
    lenient=lambda c: c.value.dtype is not c.selfRef.dtype,
    forms={"value-rank0": lambda shape: {"value": ()}, "value-one": lambda shape: {"value": (1,)}},
)


def _splits_fp4_byte(c: Call) -> bool:
    return c.selfRef.dtype in FP4 and bool((c.selfRef.shape or (1,))[-1] % 2)


define(
    "aclnnInplaceZero(aclTensor* selfRef)",
    golden=torch.zeros_like,
    torch_call=torch.Tensor.zero_,
    precision="moves",
    overwrites=True,
    rules=[Rule("rank", outcome="unsettled"), Rule("even FP4", _splits_fp4_byte, "unsettled")],
)

define(
    "aclnnInplaceOne(const aclTensor* selfRef)",
    golden=torch.ones_like,
    torch_call=lambda self: torch.ones(self.shape, out=self),
    precision="moves",
    overwrites=True,
    rules=[Rule("rank", status=None)],
)

_MASKED = (*FLOATS, INT8, INT32, INT64, BOOL)


def _without_double(tensor: DType, value: Number) -> DType:
    usual = usual_scalar_dtype(tensor, value)
    return FLOAT32 if usual is FLOAT64 else usual


define(
    "aclnnInplaceMaskedFillScalar(aclTensor* selfRef, const aclTensor* mask, const aclScalar* value)",
    golden=torch.masked_fill,
    torch_call=torch.Tensor.masked_fill_,
    precision="moves",
    fixed={"mask": [BOOL]},
    converts={"value": lead_dtype},
    scalar_dtype=_without_double,
    rules=[
        *any_status("rank", "output shape"),
        # The source converts any value, and torch_npu sends doubles.
        Rule("value dtype", lambda c: c.value.dtype not in _MASKED or _value_does_not_convert(c), "disputed"),
        BFLOAT16_VALUE,
    ],
    forms=broadcast_forms("selfRef", "mask"),
)
