"""Operators that give fewer elements than they read."""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BOOL,
    COMPLEX,
    FLOAT16,
    FLOAT32,
    INT64,
    INTEGERS,
    NUMBERS,
    SINGLES,
    UINT8,
    Array,
    DType,
    can_cast,
    cast,
)
from ..errors import NO_KERNEL
from ..registry import MAIN_PRODUCTS, Kernel, operator
from .binary import require_cast
from .numerics import add_up, flushed, operand, step


def checked_axes(call: Call, dims: list[int], rank: int) -> list[int]:
    count = max(rank, 1)
    call.require(all(-count <= dim < count for dim in dims), "a dimension is out of range")
    call.require(len({dim % count for dim in dims}) == len(dims), "a dimension is named twice")
    return [axis for axis in range(rank) if not dims or axis in dims or axis - rank in dims]


def _reduced_shape(self: Tensor, axes: list[int], keep: bool) -> tuple[int, ...]:
    return tuple(1 if axis in axes else n for axis, n in enumerate(self.shape) if keep or axis not in axes)


def _require_like(call: Call, out: Tensor, shape: tuple[int, ...]) -> None:
    """Here [] and [1] count as the same."""
    if {shape, out.shape} != {(), (1,)}:
        call.require_shape(out, shape)


def _reduce(call: Call, self: Tensor, dims: list[int], keep: bool, dtype: DType, out: Tensor, mean: bool) -> Kernel:
    call.require_rank(self)
    axes = checked_axes(call, dims, self.rank)
    if not self.size:
        call.require(out.dtype not in COMPLEX, "an empty input cannot give a complex result")
        of_no_terms = np.float32(np.nan if mean else 0)
        return (lambda: call.store(out, of_no_terms)) if out.size else None
    _require_like(call, out, _reduced_shape(self, axes, keep))

    def kernel() -> None:
        values = operand(call, self, dtype)
        total = add_up(call, values, axes)
        if mean:
            count = values.size // total.size
            total = total * total.real.dtype.type(1 / count) if dtype.kind in "fc" else total / count
        call.store(out, call.cast(total, dtype))

    return kernel


@operator(
    "aclnnReduceSum(const aclTensor* self, const aclIntArray* dims, bool keepDims, aclDataType dtype, aclTensor* out)"
)
def reduce_sum(call: Call, self: Tensor, dims: list[int], keep: bool, dtype: DType, out: Tensor) -> Kernel:
    for tensor in (self, out):
        call.require_dtype(tensor, call.native(NUMBERS))
    call.require(out.dtype is dtype, "out must have the given dtype")
    return _reduce(call, self, dims, keep, dtype, out, mean=False)


@operator("aclnnMean(const aclTensor* self, const aclIntArray* dim, bool keepDim, aclDataType dtype, aclTensor* out)")
def mean(call: Call, self: Tensor, dims: list[int], keep: bool, dtype: DType, out: Tensor) -> Kernel:
    supported = call.native(BASE | COMPLEX)
    for tensor in (self, out):
        call.require_dtype(tensor, supported)
    call.require(dtype in supported and can_cast(self.dtype, dtype), f"self cannot be cast to {dtype}")
    require_cast(call, dtype, out)
    call.require_rank(out)
    return _reduce(call, self, dims, keep, dtype, out, mean=True)


def _power_norm(call: Call, size: Array, order: float, axes: list[int]) -> Array:
    if math.isinf(order):
        return np.asarray((np.max if order > 0 else np.min)(size, tuple(axes)))
    if order == 0:
        return add_up(call, (size != 0).astype(np.float32), axes)
    if order == 1:
        return add_up(call, size, axes)
    if order == 2:
        return np.sqrt(add_up(call, size * size, axes))
    total = add_up(call, np.asarray(np.exp(np.log(flushed(size)) * np.float32(order))), axes)
    return np.exp(np.log(total) / np.float32(order))


def _norm(call: Call, self: Tensor, order: Scalar, dims: list[int], keep: bool, out: Tensor) -> Kernel:
    if call.product == "950" or call.release < (9, 0):
        for tensor in (self, out):
            call.require_dtype(tensor, call.native(SINGLES))
    call.promote(self.dtype, out.dtype)
    axes = checked_axes(call, dims, self.rank)
    call.require_rank(self, out)
    call.require_shape(out, _reduced_shape(self, axes, keep))
    if not self.size:
        return (lambda: call.store(out, np.float32(0))) if out.size else None
    call.require(call.product != "950" or out.dtype in (self.dtype, FLOAT32), "no kernel narrows", NO_KERNEL)

    def kernel() -> None:
        size = np.asarray(step(call, "magnitude", np.abs)(operand(call, self, FLOAT32)))
        call.store(out, _power_norm(call, size, float(order.to(FLOAT32)), axes))

    return kernel


@operator(
    "aclnnLinalgVectorNorm(const aclTensor* self, const aclScalar* ord, const aclIntArray* dims, bool keepDims,"
    " const aclDataType dtype, aclTensor* out)",
    products=("950", "A3", "A2", "910", "310B"),
    library="nn",
)
def vector_norm(
    call: Call, self: Tensor, order: Scalar, dims: list[int], keep: bool, dtype: DType, out: Tensor
) -> Kernel:
    call.require(out.dtype is dtype, "out must have the given dtype")
    if call.release >= (9, 1):
        call.require(not {self.dtype, dtype} & COMPLEX, "complex numbers are not supported")
    if call.product == "950" or call.release < (9, 0):
        call.require(dtype in (self.dtype, FLOAT32), f"self cannot be converted to {dtype}")
    if call.release < (9, 0):
        call.require(float(order.to(FLOAT32)) in (0, 1, 2, 3, math.inf, -math.inf), "ord is not supported")
    return _norm(call, self, order, dims, keep, out)


operator(
    "aclnnNorm(const aclTensor* self, const aclScalar* pScalar, const aclIntArray* dim, bool keepdim, aclTensor* out)",
    products=(*MAIN_PRODUCTS, "310B"),
    library="nn",
)(_norm)


def _logical(call: Call, function: np.ufunc, self: Tensor, axes: list[int], out: Tensor) -> Kernel:
    call.require_dtype(self, call.native(BASE | {BOOL}))
    call.require_dtype(out, {BOOL, UINT8})
    call.require_rank(self, out)

    def kernel() -> None:
        truths = step(call, "truth", lambda values: values != 0)(operand(call, self))
        call.store(out, function.reduce(truths, tuple(axes)) if self.size else function.identity)

    return kernel if out.size else None


@operator(
    "aclnnAll(const aclTensor* self, const aclIntArray* dim, bool keepdim, aclTensor* out)",
    products=(*MAIN_PRODUCTS, "310B"),
)
def all_(call: Call, self: Tensor, dims: list[int], keep: bool, out: Tensor) -> Kernel:
    call.require_public_format(self)
    axes = checked_axes(call, dims, self.rank)
    call.require_shape(out, _reduced_shape(self, axes, keep))
    return _logical(call, np.logical_and, self, axes, out)


@operator(
    "aclnnAny(const aclTensor* self, const aclIntArray* dim, bool keepdim, aclTensor* out)",
    products=(*MAIN_PRODUCTS, "310B"),
)
def any_(call: Call, self: Tensor, dims: list[int], keep: bool, out: Tensor) -> Kernel:
    # It lets a dimension be named twice.
    named = {axis for dim in dims for axis in checked_axes(call, [dim], self.rank)}
    axes = sorted(named or range(self.rank))
    if self.size:
        _require_like(call, out, _reduced_shape(self, axes, keep))
    return _logical(call, np.logical_or, self, axes, out)


@operator("aclnnMax(const aclTensor* self, aclTensor* out)")
def max_(call: Call, self: Tensor, out: Tensor) -> Kernel:
    for tensor in (self, out):
        call.require_dtype(tensor, call.native(BASE | {BOOL}))
    call.require_rank(self, out)
    if not (self.size and out.size):
        return None
    _require_like(call, out, ())
    return lambda: call.store(out, step(call, "maximum", np.max)(operand(call, self)))


def _count_in_bins(values: Array, bins: int, low: Array, high: Array) -> Array:
    stretched = (values[(values >= low) & (values <= high)] - low) * values.dtype.type(bins)
    index = (stretched / (high - low) if values.dtype.kind == "f" else stretched // (high - low)).astype(np.int64)
    return np.bincount(index.clip(0, bins - 1), minlength=bins)


@operator("aclnnHistc(const aclTensor* self, int64_t bins, const aclScalar* min, const aclScalar* max, aclTensor* out)")
def histc(call: Call, self: Tensor, bins: int, low: Scalar, high: Scalar, out: Tensor) -> Kernel:
    for tensor in (self, out):
        call.require_dtype(tensor, INTEGERS | {FLOAT16, FLOAT32})
    first, last = float(low.to(FLOAT32)), float(high.to(FLOAT32))
    call.require(first == last or math.isfinite(last - first), "min and max must be finite")
    wide = FLOAT32 if self.dtype.kind == "f" else INT64
    call.require(bins > 0 and low.to(wide) <= high.to(wide), "bins must be positive, and min at most max")
    call.require(self.dtype.kind == out.dtype.kind, "self and out must convert to each other")
    call.require_rank(self)
    call.require_shape(out, [bins])
    finds_bounds = call.product in ("A2", "A3", "950") and low.to(wide) == high.to(wide)

    def kernel() -> None:
        values = operand(call, self, wide).reshape(-1)
        start, stop = (cast(bound.to(self.dtype), wide) for bound in (low, high))
        if finds_bounds and self.size:
            start, stop = values.min(), values.max()
        if start == stop:
            start, stop = start - np.ones_like(start), stop + np.ones_like(stop)
        call.store(out, step(call, "count", _count_in_bins)(values, bins, start, stop))

    return kernel
