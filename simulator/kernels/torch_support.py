"""Operators that torch_npu calls on the way to others, for strided transfers."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, COMPLEX, FP8, WIDE_UNSIGNED, bits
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
