"""Functions of one tensor. Each is a row: its prototype, its formula, and the checks that its source makes."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    COMPLEX,
    COMPLEX64,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INT16,
    INT32,
    INT64,
    INTEGERS,
    NUMBERS,
    SINGLES,
    WIDE_UNSIGNED,
    Array,
    DType,
    can_cast,
    cast,
    working,
)
from ..errors import INNER_NULL
from ..prototypes import parse
from ..registry import MAIN_PRODUCTS, Kernel, operator
from . import numerics
from .binary import require_cast, require_cast_kernel, rounded
from .numerics import flushed, step

Check = Callable[[Call, Tensor, Tensor], None]

_INEXACT = FLOATS | COMPLEX
_WITH_310B = (*MAIN_PRODUCTS, "310B")
_USUAL = "(const aclTensor* self, aclTensor* out)"
_CONST_OUTPUT = "(const aclTensor* self, const aclTensor* out)"

# The family


def _own(self: Tensor, _out: Tensor) -> DType:
    return self.dtype


def _floating(self: Tensor, _out: Tensor) -> DType:
    return self.dtype if self.dtype.kind in "fc" else FLOAT32


def _floating_as_output(self: Tensor, out: Tensor) -> DType:
    return self.dtype if self.dtype.kind in "fc" else out.dtype


def _apply(
    call: Call, function: Callable[..., Array], self: Tensor, out: Tensor, dtype: DType, *values: Array
) -> Kernel:
    call.require_shape(out, self.shape)
    if not self.size:
        return None
    require_cast_kernel(call, out)
    formula = step(call, "function", function)
    return lambda: call.map(rounded(call, lambda x: formula(x, *values), dtype, out), out, self, dtype=dtype)


def _declare(
    prototype: str,
    function: Callable[..., Array],
    *checks: Check,
    computed_in: Callable[[Tensor, Tensor], DType] = _own,
    scalars_in: Callable[[Tensor], DType] = lambda _self: FLOAT32,
    any_rank: bool = False,
    in_place: bool = False,
    **where: Any,
) -> None:
    """`function` gets the elements and then the scalars. A bare name takes `self` and `out`."""
    prototype = prototype if "(" in prototype else prototype + _USUAL

    @operator(prototype, **where)
    def plan(call: Call, self: Tensor, *others: Any) -> Kernel:
        *scalars, out = others
        for check in checks:
            check(call, self, out)
        if not any_rank:
            call.require_rank(self, out)
        values = [cast(scalar.to(scalars_in(self)), working(scalars_in(self))) for scalar in scalars]
        return _apply(call, function, self, out, computed_in(self, out), *values)

    def plan_in_place(call: Call, self: Tensor, *scalars: Scalar) -> Kernel:
        call.require(computed_in(self, self) is self.dtype, f"the result cannot be stored as {self.dtype}")
        return plan(call, self, *scalars, self)

    if in_place:
        name, (first, *scalars, _) = parse(prototype)
        parameters = [f"aclTensor* {first.name}Ref", *(scalar.declaration for scalar in scalars)]
        operator(f"aclnnInplace{name.removeprefix('aclnn')}({', '.join(parameters)})", **where)(plan_in_place)


# Checks


def _takes(dtypes: Collection[DType]) -> Check:
    return lambda call, self, _out: call.require_dtype(self, call.native(dtypes))


def _takes_anywhere(dtypes: Collection[DType]) -> Check:
    """The source has one list for all products."""
    return lambda call, self, _out: call.require_dtype(self, dtypes)


def _gives(dtypes: Collection[DType]) -> Check:
    return lambda call, _self, out: call.require_dtype(out, call.native(dtypes))


def _gives_anywhere(dtypes: Collection[DType]) -> Check:
    return lambda call, _self, out: call.require_dtype(out, dtypes)


def _casts(call: Call, self: Tensor, out: Tensor) -> None:
    require_cast(call, self.dtype, out)


def _casts_as_float(call: Call, self: Tensor, out: Tensor) -> None:
    require_cast(call, _floating(self, out), out)


def _same_dtype(call: Call, self: Tensor, out: Tensor) -> None:
    call.require(out.dtype is self.dtype, f"{self.name} and {out.name} must have the same dtype")


def _public_format(call: Call, self: Tensor, out: Tensor) -> None:
    call.require_public_format(self, out)


def _same_format(call: Call, self: Tensor, out: Tensor) -> None:
    call.require(self.format == out.format, "self and out must have the same format")


def _real_scalars(call: Call, _self: Tensor, _out: Tensor) -> None:
    for name, value in call.args.items():
        if isinstance(value, Scalar):
            call.require(can_cast(value.dtype, FLOAT32), f"{name} cannot be cast to float32")


def _abs_dtypes(call: Call, self: Tensor, out: Tensor) -> None:
    has_complex = call.product in ("A2", "A3") or (call.product == "950" and call.release >= (9, 0))
    call.require_dtype(self, call.native(BASE | {BOOL}) | ({COMPLEX64} if has_complex else set()))
    call.require_dtype(out, {FLOAT32 if self.dtype is COMPLEX64 else self.dtype})


def _sign_dtypes(call: Call, self: Tensor, out: Tensor) -> None:
    call.require_dtype(self, call.native(_INEXACT | {INT32, INT64, BOOL}))
    if self.dtype is not BFLOAT16:
        _same_dtype(call, self, out)


def _rank_if_strided(call: Call, self: Tensor, out: Tensor) -> None:
    if not (self.dense and out.dense):
        call.require_rank(self, out)


def _casts_from_9_0(call: Call, self: Tensor, out: Tensor) -> None:
    if call.release >= (9, 0):
        _casts(call, self, out)


def _casts_but_on_a_new_950(call: Call, self: Tensor, out: Tensor) -> None:
    if call.product != "950" or call.release < (9, 1):
        _casts(call, self, out)


# Formulas


def _log(x: Array) -> Array:
    return np.log2(flushed(x)) * np.float32(np.log(2)) if x.dtype == np.float32 else np.log(x)


def _tanh(x: Array) -> Array:
    """Exact to a few steps of 1, and so not relatively near 0."""
    power = numerics.exp(np.clip(x, np.float32(-10), np.float32(10)) * np.float32(2))
    return (power - np.float32(1)) / (power + np.float32(1))


def sigmoid(x: Array) -> Array:
    one = x.dtype.type(1)
    return flushed(one / (one + numerics.exp(-x)))


def _gelu(x: Array) -> Array:
    """The tanh form, written as x times a sigmoid."""
    inner = x * (np.float32(1) + np.float32(0.044715) * x * x) * np.float32(-1.5957691)
    return flushed(x / (np.float32(1) + numerics.exp(inner)))


def _sign(x: Array) -> Array:
    if x.dtype.kind == "c":
        return np.where(x == 0, x, x / np.abs(x))
    return np.select([x > 0, x < 0], [np.int8(1), np.int8(-1)], np.int8(0))


def _ramp(x: Array) -> Array:
    return np.clip(x.astype(np.float32) * np.float32(1 / 6) + np.float32(0.5), 0, 1)


def _elu(x: Array, alpha: Array, scale: Array, input_scale: Array) -> Array:
    return np.where(x > 0, x, (numerics.exp(x * input_scale) - 1) * alpha) * scale


def _softplus(x: Array, beta: Array, threshold: Array) -> Array:
    """With a plain logarithm of a sum, as before CANN 9.2, so that results far below 1 are lost."""
    scaled = x * beta
    return np.where(scaled > threshold, x, _log(numerics.exp(scaled) + 1) * (1 / beta))


def _threshold(x: Array, threshold: Array, value: Array) -> Array:
    return np.where(x > threshold, x, value)


def _scalars(*names: str) -> str:
    return f"(const aclTensor* self, {''.join(f'const aclScalar* {name}, ' for name in names)}aclTensor* out)"


# fmt: off
_declare("aclnnExp", numerics.exp, _takes(_INEXACT | {BOOL, INT64}), _casts_as_float,
         computed_in=_floating, in_place=True)
_declare("aclnnLog", _log, _takes(NUMBERS), _gives(_INEXACT), _casts, computed_in=_floating)
_declare("aclnnSqrt", lambda x: np.sqrt(flushed(x)), _takes(NUMBERS), _casts_as_float,
         computed_in=lambda self, out: FLOAT64 if self.dtype is INT64 else _floating(self, out))
_declare("aclnnRsqrt", lambda x: 1 / np.sqrt(flushed(x)), _takes(NUMBERS), _gives_anywhere(_INEXACT),
         computed_in=_floating_as_output, products=_WITH_310B)
_declare("aclnnReciprocal", lambda x: flushed(1 / flushed(x)), _takes(NUMBERS), _gives(_INEXACT), _same_format,
         computed_in=_floating)
_declare("aclnnCos(const aclTensor* input, aclTensor* out)", np.cos, _takes(NUMBERS), _gives(_INEXACT),
         computed_in=_floating, in_place=True, products=_WITH_310B)
_declare("aclnnSin", np.sin, _takes(NUMBERS), _gives_anywhere(_INEXACT),
         computed_in=_floating, in_place=True, products=_WITH_310B)
_declare("aclnnTanh", _tanh, _takes(SINGLES | INTEGERS | {BOOL}), _gives(SINGLES | INTEGERS | {BOOL}),
         _casts_as_float, _public_format, _same_format, computed_in=_floating)

_declare("aclnnNeg", np.negative, _takes(_INEXACT | {INT8, INT32, INT64}), _casts, products=_WITH_310B)
_declare("aclnnAbs", np.abs, _abs_dtypes, _same_format, _public_format)
_declare("aclnnSign(const aclTensor* self, aclTensor* result)", _sign, _sign_dtypes, any_rank=True)
_declare("aclnnLogicalNot", np.logical_not, _takes_anywhere(BASE | {BOOL}), _gives_anywhere(BASE | {BOOL}),
         _rank_if_strided, computed_in=lambda _self, _out: BOOL, any_rank=True)

_declare("aclnnSigmoid", sigmoid, _takes(NUMBERS), _gives_anywhere(_INEXACT),
         computed_in=_floating_as_output, library="nn")
_declare("aclnnGelu", _gelu, _takes(SINGLES), _same_dtype, _public_format, library="nn")
_declare("aclnnSilu", lambda x: flushed(x / (1 + numerics.exp(-x))), _takes(SINGLES), _same_dtype,
         any_rank=True, library="nn")
_declare("aclnnRelu" + _CONST_OUTPUT, lambda x: np.where(x <= 0, x.dtype.type(0), x),
         _takes(SINGLES | INTEGERS - {INT16}), _same_dtype, in_place=True, library="nn")
_declare("aclnnHardsigmoid", _ramp, _takes(SINGLES | {INT32}), _same_dtype, _same_format, library="nn")
_declare("aclnnHardswish" + _CONST_OUTPUT, lambda x: x * _ramp(x), _takes(SINGLES), _gives(SINGLES),
         any_rank=True, library="nn")
_declare("aclnnLeakyRelu" + _scalars("negativeSlope"), lambda x, slope: np.where(x >= 0, x, x * slope),
         _takes(FLOATS), _casts_from_9_0, library="nn")
_declare("aclnnElu" + _scalars("alpha", "scale", "inputScale"), _elu, _takes_anywhere(FLOATS), _real_scalars, _casts,
         library="nn")
_declare("aclnnSoftplus" + _scalars("beta", "threshold"), _softplus, _takes(SINGLES), _real_scalars, _casts,
         library="nn")
_declare("aclnnThreshold" + _scalars("threshold", "value"), _threshold,
         _takes(SINGLES | INTEGERS), _casts_but_on_a_new_950,
         scalars_in=lambda self: self.dtype, in_place=True, library="nn")
# fmt: on


@operator("aclnnBitwiseNot(const aclTensor* self?, aclTensor* out?)")
def bitwise_not(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require(self is not None and out is not None, "a tensor is null", INNER_NULL)
    call.require_dtype(self, INTEGERS | {BOOL} | (WIDE_UNSIGNED if call.product == "950" else set()))
    _same_dtype(call, self, out)
    call.require_public_format(self, out)
    call.require_rank(self, out)
    return _apply(call, np.invert, self, out, self.dtype)
