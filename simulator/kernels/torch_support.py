"""Operators that torch_npu calls on the way to others: for strided transfers, and for lists that it does not fuse."""

from __future__ import annotations

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, COMPLEX, FLOAT32, FP8, NUMBERS, WIDE_UNSIGNED, DType, bits, working
from ..hardware import PRODUCTS
from ..registry import Kernel, operator
from .binary import adds, require_cast, with_scalar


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


@operator(
    "aclnnInplaceAdds(const aclTensor* selfRef, const aclScalar* other, const aclScalar* alpha)",
    products=PRODUCTS,
    header="aclnn_add.h",
)
def inplace_adds(call: Call, self: Tensor, other: Scalar, alpha: Scalar) -> Kernel:
    return adds(call, self, other, alpha, self)


def _by_scalar(call: Call, function: np.ufunc, dtype: DType, self: Tensor, other: Scalar, out: Tensor) -> Kernel:
    for tensor in (self, out):
        call.require_dtype(tensor, call.native(NUMBERS))
    require_cast(call, dtype, out)
    call.require_rank(self)
    call.require_shape(out, self.shape)
    value = other.to(working(dtype))
    return (lambda: call.map(lambda x: function(x, value), out, self, dtype=dtype)) if self.size else None


# torch_npu uses aclnnMul and aclnnDiv only in an install that has these too.
@operator("aclnnMuls(const aclTensor* self, const aclScalar* other, aclTensor* out)", header="aclnn_mul.h")
def muls(call: Call, self: Tensor, other: Scalar, out: Tensor) -> Kernel:
    return _by_scalar(call, np.multiply, with_scalar(call, self.dtype, out.dtype, other), self, other, out)


@operator(
    "aclnnDivs(const aclTensor* self, const aclScalar* other, aclTensor* out)", products=PRODUCTS, header="aclnn_div.h"
)
def divs(call: Call, self: Tensor, other: Scalar, out: Tensor) -> Kernel:
    dtype = with_scalar(call, self.dtype, out.dtype, other)
    return _by_scalar(call, np.divide, dtype if dtype.kind in "fc" else FLOAT32, self, other, out)
