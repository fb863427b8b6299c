"""Functions of one tensor."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import (
    BOOL,
    COMPLEX,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INT32,
    INT64,
    INTEGERS,
    NUMBERS,
    SINGLES,
    Array,
    DType,
)
from ..registry import Kernel, operator
from . import numerics
from .binary import require_cast, require_cast_kernel, rounded
from .numerics import flushed, step


def _floating(dtype: DType) -> DType:
    return dtype if dtype.kind in "fc" else FLOAT32


def _apply(call: Call, function: Callable[[Array], Array], self: Tensor, out: Tensor, dtype: DType) -> Kernel:
    call.require_rank(self, out)
    call.require_shape(out, self.shape)
    if not self.size:
        return None
    require_cast_kernel(call, out)
    return lambda: call.map(rounded(call, step(call, "function", function), dtype, out), out, self, dtype=dtype)


@operator("aclnnExp(const aclTensor* self, aclTensor* out)")
def exp(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(FLOATS | COMPLEX | {BOOL, INT64}))
    require_cast(call, _floating(self.dtype), out)
    return _apply(call, numerics.exp, self, out, _floating(self.dtype))


def _log(x: Array) -> Array:
    return np.log2(flushed(x)) * np.float32(np.log(2)) if x.dtype == np.float32 else np.log(x)


@operator("aclnnLog(const aclTensor* self, aclTensor* out)")
def log(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS))
    call.require_dtype(out, call.native(FLOATS | COMPLEX))
    require_cast(call, self.dtype, out)
    return _apply(call, _log, self, out, _floating(self.dtype))


@operator("aclnnSqrt(const aclTensor* self, aclTensor* out)")
def sqrt(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS))
    require_cast(call, _floating(self.dtype), out)
    dtype = FLOAT64 if self.dtype is INT64 else _floating(self.dtype)
    return _apply(call, lambda x: np.sqrt(flushed(x)), self, out, dtype)


def _tanh(x: Array) -> Array:
    """Exact to a few steps of 1, and so not relatively near 0."""
    power = numerics.exp(np.clip(x, np.float32(-10), np.float32(10)) * np.float32(2))
    return (power - np.float32(1)) / (power + np.float32(1))


@operator("aclnnTanh(const aclTensor* self, aclTensor* out)")
def tanh(call: Call, self: Tensor, out: Tensor) -> Kernel:
    for tensor in (self, out):
        call.require_dtype(tensor, call.native(SINGLES | INTEGERS | {BOOL}))
    require_cast(call, _floating(self.dtype), out)
    call.require_public_format(self, out)
    call.require(self.format == out.format, "self and out must have the same format")
    return _apply(call, _tanh, self, out, _floating(self.dtype))


def _sigmoid(x: Array) -> Array:
    one = x.dtype.type(1)
    return flushed(one / (one + numerics.exp(-x)))


@operator("aclnnSigmoid(const aclTensor* self, aclTensor* out)", library="nn")
def sigmoid(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS))
    call.require_dtype(out, FLOATS | COMPLEX)
    return _apply(call, _sigmoid, self, out, self.dtype if self.dtype.kind in "fc" else out.dtype)


def _gelu(x: Array) -> Array:
    """The tanh form, written as x times a sigmoid."""
    inner = x * (np.float32(1) + np.float32(0.044715) * x * x) * np.float32(-1.5957691)
    return flushed(x / (np.float32(1) + numerics.exp(inner)))


@operator("aclnnGelu(const aclTensor* self, aclTensor* out)", library="nn")
def gelu(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(SINGLES))
    call.require(out.dtype is self.dtype, "self and out must have the same dtype")
    call.require_public_format(self, out)
    return _apply(call, _gelu, self, out, self.dtype)


def _declare_floating(prototype: str, function: Callable[[Array], Array]) -> None:
    """An operator that takes any number, and computes integers as float32."""

    @operator(prototype)
    def plan(call: Call, self: Tensor, out: Tensor) -> Kernel:
        call.require_dtype(self, call.native(NUMBERS))
        call.require_dtype(out, call.native(FLOATS | COMPLEX))
        return _apply(call, function, self, out, _floating(self.dtype))


_declare_floating("aclnnCos(const aclTensor* input, aclTensor* out)", np.cos)
_declare_floating("aclnnSin(const aclTensor* self, aclTensor* out)", np.sin)
_declare_floating("aclnnRsqrt(const aclTensor* self, aclTensor* out)", lambda x: 1 / np.sqrt(flushed(x)))
_declare_floating("aclnnReciprocal(const aclTensor* self, aclTensor* out)", lambda x: flushed(1 / flushed(x)))


@operator("aclnnNeg(const aclTensor* self, aclTensor* out)")
def neg(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(FLOATS | COMPLEX | {INT8, INT32, INT64}))
    require_cast(call, self.dtype, out)
    return _apply(call, np.negative, self, out, self.dtype)


@operator("aclnnSilu(const aclTensor* self, aclTensor* out)", library="nn")
def silu(call: Call, self: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(SINGLES))
    call.require_dtype(out, {self.dtype})
    return _apply(call, lambda x: flushed(x / (1 + numerics.exp(-x))), self, out, self.dtype)
