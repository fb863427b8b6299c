"""Operators that torch_npu calls on the way to others: for strided transfers, and for lists that it does not fuse."""

from __future__ import annotations

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BOOL,
    COMPLEX,
    COMPLEX64,
    FLOAT32,
    FLOAT64,
    FP8,
    WIDE_UNSIGNED,
    DType,
    bits,
    can_cast,
    working,
)
from ..hardware import PRODUCTS
from ..registry import Kernel, operator


@operator("aclnnInplaceCopy(aclTensor* selfRef, const aclTensor* src)", products=PRODUCTS)
def inplace_copy(call: Call, self: Tensor, src: Tensor) -> Kernel:
    for tensor in (self, src):
        call.require_dtype(tensor, BASE | COMPLEX | WIDE_UNSIGNED | FP8 | {BOOL})
    call.require_rank(self, src)
    call.require_shape(self, call.broadcast(self, src))

    def kernel() -> None:
        source = np.broadcast_to(call.load(src, self.dtype), self.shape)
        call.tiled(self, lambda box, part: np.copyto(bits(part), bits(source[box])))

    return kernel if self.size else None


def promote_with_scalar(call: Call, dtype: DType, scalar: Scalar) -> DType:
    """A scalar decides the type only when it is of a higher kind than the tensor."""
    if can_cast(scalar.dtype, dtype):
        return dtype
    if scalar.dtype.kind == "c" and dtype is not FLOAT64:
        return COMPLEX64
    return FLOAT32 if scalar.dtype.kind == "f" else call.promote(dtype, scalar.dtype)


@operator(
    "aclnnAdds(const aclTensor* self, const aclScalar* other, const aclScalar* alpha, aclTensor* out)",
    products=PRODUCTS,
    header="aclnn_add.h",
)
def adds(call: Call, self: Tensor, other: Scalar, alpha: Scalar, out: Tensor) -> Kernel:
    for tensor in (self, out):
        call.require_dtype(tensor, call.native(BASE | COMPLEX | {BOOL}))
    call.require_rank(self)
    call.require_shape(out, self.shape)
    dtype = promote_with_scalar(call, self.dtype, other)
    alpha_fits = can_cast(alpha.dtype, dtype) or (dtype is BOOL and alpha.dtype.kind == "i")
    call.require(alpha_fits, f"alpha cannot be cast to {dtype}")
    call.require(can_cast(dtype, out.dtype), f"a {dtype} result cannot be cast to {out.dtype}")
    addend = other.to(working(dtype)) if alpha.value == 1 else other.to(working(dtype)) * alpha.to(working(dtype))
    return (lambda: call.map(lambda x: x + addend, out, self, dtype=dtype)) if self.size else None


@operator(
    "aclnnInplaceAdds(const aclTensor* selfRef, const aclScalar* other, const aclScalar* alpha)",
    products=PRODUCTS,
    header="aclnn_add.h",
)
def inplace_adds(call: Call, self: Tensor, other: Scalar, alpha: Scalar) -> Kernel:
    return adds(call, self, other, alpha, self)
