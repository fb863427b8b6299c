"""The elementwise operators of a transformer that have no contract."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BOOL,
    COMPLEX,
    FLOAT32,
    FLOATS,
    INT8,
    INT32,
    INT64,
    NUMBERS,
    SINGLES,
    WIDE_UNSIGNED,
    Array,
    DType,
    working,
)
from ..registry import Kernel, operator
from .binary import add, mul, require_cast, rounded, with_scalar
from .numerics import exp, flushed, step


def _apply(call: Call, function: Callable[[Array], Array], self: Tensor, out: Tensor, dtype: DType) -> Kernel:
    require_cast(call, dtype, out)
    call.require_rank(self)
    call.require_shape(out, self.shape)
    function = rounded(call, step(call, "function", function), dtype, out)
    return (lambda: call.map(function, out, self, dtype=dtype)) if self.size else None


def _declare_floating(prototype: str, function: Callable[[Array], Array]) -> None:
    """An operator that takes any number, and computes integers as float32."""

    @operator(prototype)
    def plan(call: Call, self: Tensor, out: Tensor) -> Kernel:
        call.require_dtype(self, call.native(NUMBERS))
        call.require_dtype(out, call.native(FLOATS | COMPLEX))
        return _apply(call, function, self, out, self.dtype if self.dtype.kind in "fc" else FLOAT32)


_declare_floating("aclnnCos(const aclTensor* input, aclTensor* out)", np.cos)
_declare_floating("aclnnSin(const aclTensor* self, aclTensor* out)", np.sin)
_declare_floating("aclnnRsqrt(const aclTensor* self, aclTensor* out)", lambda x: 1 / np.sqrt(flushed(x)))
_declare_floating("aclnnReciprocal(const aclTensor* self, aclTensor* out)", lambda x: flushed(1 / flushed(x)))


@operator("aclnnNeg(const aclTensor* self, aclTensor* out)")
def neg(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(FLOATS | COMPLEX | {INT8, INT32, INT64}))
    return _apply(call, np.negative, self, out, self.dtype)


@operator("aclnnSilu(const aclTensor* self, aclTensor* out)", library="nn")
def silu(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(SINGLES))
    call.require_dtype(out, {self.dtype})
    return _apply(call, lambda x: flushed(x / (1 + exp(-x))), self, out, self.dtype)


def _power_dtype(call: Call, tensor: Tensor, scalar: Scalar, out: Tensor) -> DType:
    call.require_dtype(tensor, call.native(NUMBERS))
    dtype = with_scalar(call, tensor.dtype, out.dtype, scalar)
    call.require(dtype is not BOOL, "the base and the exponent cannot both be bool")
    return dtype


@operator(
    "aclnnPowTensorScalar(const aclTensor* self, const aclScalar* exponent, const aclTensor* out)", header="aclnn_pow.h"
)
def pow_tensor_scalar(call: Call, self: Tensor, exponent: Scalar, out: Tensor) -> Kernel:
    dtype = _power_dtype(call, self, exponent, out)
    power = exponent.to(working(dtype))
    call.require(dtype.kind != "i" or power >= 0, "an integer cannot be raised to a negative power")
    return _apply(call, lambda x: x**power, self, out, dtype)


@operator(
    "aclnnPowScalarTensor(const aclScalar* self, const aclTensor* exponent, const aclTensor* out)", header="aclnn_pow.h"
)
def pow_scalar_tensor(call: Call, self: Scalar, exponent: Tensor, out: Tensor) -> Kernel:
    dtype = _power_dtype(call, exponent, self, out)
    base = self.to(working(dtype))

    def integer_power(x: Array) -> Array:
        """A negative power is a fraction, and so 0, but for the bases 1 and -1."""
        return np.where((x >= 0) | (np.abs(base) == 1), base ** np.abs(x), 0)

    return _apply(call, integer_power if dtype.kind == "i" else lambda x: base**x, exponent, out, dtype)


@operator("aclnnGtTensor(const aclTensor* self, const aclTensor* other, aclTensor* out)")
def gt_tensor(call: Call, self: Tensor, other: Tensor, out: Tensor) -> Kernel:
    for tensor in (self, other):
        call.require_dtype(tensor, call.native(BASE | WIDE_UNSIGNED | {BOOL}))
    call.require_dtype(out, call.native(NUMBERS | WIDE_UNSIGNED))
    call.require_rank(self, other)
    dtype = call.promote(self.dtype, other.dtype)
    call.require_shape(out, call.broadcast(self, other))
    return (lambda: call.map(np.greater, out, self, other, dtype=dtype)) if out.size else None


@operator("aclnnInplaceAdd(const aclTensor* selfRef, const aclTensor* other, const aclScalar* alpha)")
def inplace_add(call: Call, self: Tensor, other: Tensor, alpha: Scalar) -> Kernel:
    return add(call, self, other, alpha, self)


@operator("aclnnInplaceMul(aclTensor* selfRef, const aclTensor* other)")
def inplace_mul(call: Call, self: Tensor, other: Tensor) -> Kernel:
    return mul(call, self, other, self)
