"""Sums, products, quotients and comparisons of two operands."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    HALVES,
    INT32,
    NUMBERS,
    WIDE_UNSIGNED,
    Array,
    DType,
    can_cast,
    cast,
    working,
)
from ..errors import INNER_NULL
from ..hardware import PRODUCTS
from ..registry import MAIN_PRODUCTS, Kernel, operator
from .numerics import flushed, step


def require_cast(call: Call, dtype: DType, out: Tensor) -> None:
    call.require(can_cast(dtype, out.dtype), f"a {dtype} result cannot be cast to {out.dtype}")


def require_cast_kernel(call: Call, out: Tensor) -> None:
    """Where validation does not look at the output's dtype, the cast that follows finds no kernel."""
    call.require(out.dtype is not BFLOAT16 or call.native({BFLOAT16}), "there is no cast to bfloat16", INNER_NULL)


def rounded(call: Call, function: Callable[..., Array], dtype: DType, out: Tensor) -> Callable[..., Array]:
    """A kernel stores its own dtype, and a second kernel casts that to the output's."""
    return function if out.dtype is dtype else lambda *operands: call.cast(function(*operands), dtype)


def _common(call: Call, self: Tensor, other: Tensor, out: Tensor) -> DType:
    call.require_dtype(self, call.native(NUMBERS))
    call.require_dtype(other, call.native(NUMBERS))
    dtype = call.promote(self.dtype, other.dtype)
    call.require_rank(self, other)
    call.require_shape(out, call.broadcast(self, other))
    return dtype


def _scaled_sum(call: Call, dtype: DType, alpha: Scalar, out: Tensor) -> Callable[[Array, Array], Array]:
    """Validates alpha, and chooses among a plain sum, a fused one, and a product that is rounded first."""
    fits = alpha.dtype.kind in "bi" if dtype is BOOL else can_cast(alpha.dtype, dtype)
    call.require(fits, f"alpha cannot be cast to {dtype}")
    require_cast(call, dtype, out)
    single = alpha.to(FLOAT32)
    if not (single > 1 or single < 1) and alpha.dtype.kind != "c":  # as in CANN, NaN passes for 1
        return np.add
    if dtype is INT32 and call.product != "950":
        return lambda x, y: x + (y.astype(np.float32) * single).astype(np.int32)
    if dtype in (FLOAT32, FLOAT16) or (dtype is BFLOAT16 and call.product == "950"):
        return lambda x, y: x + y * single
    factor = cast(alpha.to(dtype), working(dtype))
    return lambda x, y: x + cast(call.cast(y * factor, dtype), working(dtype))


@operator("aclnnAdd(const aclTensor* self, const aclTensor* other, const aclScalar* alpha, aclTensor* out)")
def add(call: Call, self: Tensor, other: Tensor, alpha: Scalar, out: Tensor) -> Kernel:
    dtype = _common(call, self, other, out)
    function = rounded(call, _scaled_sum(call, dtype, alpha, out), dtype, out)
    if not self.size or not other.size:
        return None
    require_cast_kernel(call, out)
    return lambda: call.map(function, out, self, other, dtype=dtype)


def with_scalar(call: Call, self: DType, out: DType, other: Scalar, *more: Scalar) -> DType:
    """The type in which a tensor meets a scalar."""
    if call.product == "950":
        given = {"c": COMPLEX64, "f": FLOAT32}.get(other.dtype.kind, other.dtype)
        dtype = self if self is not BOOL and (can_cast(given, self) or given.kind == "x") else call.promote(self, given)
        lossy = dtype in HALVES and any(cast(s.to(dtype), FLOAT32) != s.to(FLOAT32) for s in (other, *more))
        return FLOAT32 if lossy else dtype
    if "c" in (self.kind, other.dtype.kind):
        return call.promote(self, other.dtype)
    if self.kind == "f":
        return self
    if other.dtype is FLOAT64 and out is FLOAT32:
        return FLOAT32
    return call.promote(self, other.dtype) if other.dtype.kind == "f" or self is BOOL else self


@operator(
    "aclnnAdds(const aclTensor* self, const aclScalar* other, const aclScalar* alpha, aclTensor* out)",
    products=PRODUCTS,
    header="aclnn_add.h",
)
def adds(call: Call, self: Tensor, other: Scalar, alpha: Scalar, out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(NUMBERS))
    dtype = with_scalar(call, self.dtype, out.dtype, other, alpha)
    function = rounded(call, _scaled_sum(call, dtype, alpha, out), dtype, out)
    call.require_rank(self)
    call.require_shape(out, self.shape)
    if not self.size:
        return None
    require_cast_kernel(call, out)
    addend = cast(other.to(dtype), working(dtype))
    return lambda: call.map(lambda x: function(x, addend), out, self, dtype=dtype)


@operator("aclnnMul(const aclTensor* self, const aclTensor* other, aclTensor* out)")
def mul(call: Call, self: Tensor, other: Tensor, out: Tensor) -> Kernel:
    call.require_dtype(out, call.native(NUMBERS))
    dtype = _common(call, self, other, out)
    if call.product != "950":
        require_cast(call, dtype, out)
    function = rounded(call, np.multiply, dtype, out)
    return (lambda: call.map(function, out, self, other, dtype=dtype)) if out.size else None


def _divide(x: Array, y: Array) -> Array:
    if x.dtype.kind == "c":  # the textbook formula, as the page says
        return x * np.conj(y) * (1 / (y.real * y.real + y.imag * y.imag))
    return flushed(flushed(x) / flushed(y))


@operator("aclnnDiv(const aclTensor* self, const aclTensor* other, aclTensor* out)", products=(*MAIN_PRODUCTS, "310B"))
def div(call: Call, self: Tensor, other: Tensor, out: Tensor) -> Kernel:
    common = _common(call, self, other, out)
    call.require_public_format(self, other, out)
    dtype = common if common.kind in "fc" else FLOAT32
    require_cast(call, dtype if call.product == "950" else common, out)
    if not out.size:
        return None
    require_cast_kernel(call, out)
    return lambda: call.map(rounded(call, step(call, "divide", _divide), dtype, out), out, self, other, dtype=dtype)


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
