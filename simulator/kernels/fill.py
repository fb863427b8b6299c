"""Filling a tensor with one value."""

from __future__ import annotations

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, COMPLEX, WIDE_UNSIGNED, bits
from ..registry import Kernel, operator


@operator("aclnnInplaceFillScalar(aclTensor* selfRef, const aclScalar* value)")
def inplace_fill_scalar(call: Call, self: Tensor, value: Scalar) -> Kernel:
    supported = call.native(BASE | COMPLEX | {BOOL})
    if call.product in ("A2", "A3", "950") and call.release >= (9, 1):
        supported |= WIDE_UNSIGNED
    call.require_dtype(self, supported)
    call.promote(self.dtype, value.dtype)
    call.require_rank(self)

    def kernel() -> None:
        filler = bits(value.to(self.dtype))
        call.tiled(self, lambda _box, part: np.copyto(bits(part), filler))

    return kernel if self.size else None
