"""Clamping from either side or both, by tensors and by scalars."""

from __future__ import annotations

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BASE, BFLOAT16, BOOL, COMPLEX64, FLOAT32, Array, DType, bits, can_cast
from ..errors import INNER_NULL, NULL_ARGUMENT
from ..registry import Kernel, operator
from .numerics import select

_HEADER = "aclnn_clamp.h"


def minimum(a: Array, b: Array) -> Array:
    """The smaller, or NaN if either is. 16-bit floats are compared by their bits, which is many times faster."""
    if a.itemsize != 2 or a.dtype.kind == "i":
        return np.minimum(a, b)
    x, y, infinity = (np.asarray(values, a.dtype, order="C").view(np.int16) for values in (a, b, np.inf))
    magnitude = np.int16(0x7FFF)
    ordered_x, ordered_y = (each ^ (each >> 15 & magnitude) for each in (x, y))
    first = ((ordered_x < ordered_y) | (x & magnitude > infinity)) & (y & magnitude <= infinity)
    return np.asarray(select(first, x, y), np.int16).view(a.dtype)


def _negated(values: Array) -> Array:
    return np.asarray(bits(np.asarray(values)) ^ np.uint16(0x8000)).view(values.dtype)


def maximum(a: Array, b: Array) -> Array:
    if a.itemsize != 2 or a.dtype.kind == "i":
        return np.asarray(np.maximum(a, b))
    return _negated(minimum(_negated(a), _negated(b)))


@operator("aclnnClampMaxTensor(const aclTensor* self, const aclTensor* max, aclTensor* out)", header=_HEADER)
def clamp_max_tensor(call: Call, self: Tensor, bound: Tensor, out: Tensor) -> Kernel:
    supported = call.native(BASE)
    call.require_dtype(self, supported)
    call.require_dtype(bound, supported | {BOOL})
    call.require_dtype(out, supported)
    call.require_rank(self, bound, out)
    if not self.size or not bound.size:  # CANN returns here, before it looks at shapes or promotion
        return None
    call.require_shape(out, call.broadcast(self, bound))
    dtype = call.promote(self.dtype, bound.dtype)
    call.require(can_cast(dtype, out.dtype), f"a {dtype} result cannot be cast to {out.dtype}")
    return lambda: call.map(minimum, out, self, bound, dtype=dtype, widen=False)


@operator("aclnnInplaceClampMaxTensor(aclTensor* selfRef, const aclTensor* max)", header=_HEADER)
def inplace_clamp_max_tensor(call: Call, self: Tensor, bound: Tensor) -> Kernel:
    return clamp_max_tensor(call, self, bound, self)


def _clamped(x: Array, low: Array | None, high: Array | None) -> Array:
    raised = x if low is None else maximum(x, low)
    return raised if high is None else minimum(raised, high)


def _check(call: Call, self: Tensor, low: object, high: object, out: Tensor) -> None:
    call.require(low or high, "one of the bounds must not be null", NULL_ARGUMENT)
    for tensor in (self, out):
        call.require_dtype(tensor, call.native(BASE))
    call.require_rank(*call.tensors)


def _check_promoted(call: Call, dtype: DType, out: Tensor) -> None:
    call.require(can_cast(dtype, out.dtype), f"a {dtype} result cannot be cast to {out.dtype}")
    call.require(dtype in call.native(BASE), f"the promoted dtype, {dtype}, is not supported")


@operator(
    "aclnnClampTensor(const aclTensor* self, const aclTensor* clipValueMin?, const aclTensor* clipValueMax?,"
    " aclTensor* out)",
    header=_HEADER,
)
def clamp_tensor(call: Call, self: Tensor, low: Tensor | None, high: Tensor | None, out: Tensor) -> Kernel:
    _check(call, self, low, high, out)
    operands = [tensor for tensor in (self, low, high) if tensor]
    if not all(tensor.size for tensor in operands):
        return None
    dtype = self.dtype
    for bound in operands[1:]:
        dtype = call.promote(dtype, bound.dtype)
    _check_promoted(call, dtype, out)
    call.require_shape(out, call.broadcast(*operands))
    castable = call.native({BFLOAT16}) or all(tensor.dtype is not BFLOAT16 for tensor in operands)
    call.require(castable, "this chip cannot cast from bfloat16", INNER_NULL)

    def clamp(x: Array, *bounds: Array) -> Array:
        return _clamped(x, bounds[0] if low else None, bounds[-1] if high else None)

    return lambda: call.map(clamp, out, *operands, dtype=dtype, widen=False)


@operator("aclnnClampMinTensor(const aclTensor* self, const aclTensor* clipValueMin, aclTensor* out)", header=_HEADER)
def clamp_min_tensor(call: Call, self: Tensor, low: Tensor, out: Tensor) -> Kernel:
    return clamp_tensor(call, self, low, None, out)


@operator("aclnnInplaceClampMinTensor(aclTensor* selfRef, const aclTensor* clipValueMin)", header=_HEADER)
def inplace_clamp_min_tensor(call: Call, self: Tensor, low: Tensor) -> Kernel:
    return clamp_tensor(call, self, low, None, self)


def _promote_with_bounds(call: Call, dtype: DType, bounds: list[Scalar]) -> DType:
    """A scalar counts only by its kind, and floats as float32."""
    first, last = ({"f": FLOAT32, "c": COMPLEX64}.get(b.dtype.kind, b.dtype) for b in (bounds[0], bounds[-1]))
    scalar = call.promote(first, last) if dtype.kind != "f" or "c" in (first.kind, last.kind) else dtype
    return scalar if scalar.kind == "c" or (scalar.kind == "f" and dtype.kind != "f") else dtype


@operator(
    "aclnnClamp(const aclTensor* self, const aclScalar* clipValueMin?, const aclScalar* clipValueMax?, aclTensor* out)",
    header=_HEADER,
)
def clamp(call: Call, self: Tensor, low: Scalar | None, high: Scalar | None, out: Tensor) -> Kernel:
    _check(call, self, low, high, out)
    call.require_shape(out, self.shape)
    if not self.size:
        return None
    if call.product == "950":
        dtype = _promote_with_bounds(call, self.dtype, [bound for bound in (low, high) if bound])
        _check_promoted(call, dtype, out)
    else:
        dtype = out.dtype
        call.require(can_cast(self.dtype, dtype), f"{self.dtype} cannot be cast to {dtype}")
    call.require_format_kept(self, out)
    lowest, highest = (bound.to(dtype) if bound else None for bound in (low, high))
    return lambda: call.map(lambda x: _clamped(x, lowest, highest), out, self, dtype=dtype, widen=False)


@operator("aclnnClampMin(const aclTensor* self, const aclScalar* clipValueMin, aclTensor* out)", header=_HEADER)
def clamp_min(call: Call, self: Tensor, low: Scalar, out: Tensor) -> Kernel:
    return clamp(call, self, low, None, out)


@operator("aclnnClampMax(const aclTensor* self, const aclScalar* clipValueMax, aclTensor* out)", header=_HEADER)
def clamp_max(call: Call, self: Tensor, high: Scalar, out: Tensor) -> Kernel:
    return clamp(call, self, None, high, out)


@operator("aclnnInplaceClampMax(const aclTensor* selfRef, const aclScalar* clipValueMax)", header=_HEADER)
def inplace_clamp_max(call: Call, self: Tensor, high: Scalar) -> Kernel:
    return clamp(call, self, None, high, self)
