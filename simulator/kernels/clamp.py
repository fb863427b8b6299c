"""Clamping from above by a tensor."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, can_cast
from ..registry import Kernel, operator


@operator("aclnnClampMaxTensor(const aclTensor* self, const aclTensor* max, aclTensor* out)", header="aclnn_clamp.h")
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
    return lambda: call.map(np.minimum, out, self, bound, dtype=dtype)


@operator("aclnnInplaceClampMaxTensor(aclTensor* selfRef, const aclTensor* max)", header="aclnn_clamp.h")
def inplace_clamp_max_tensor(call: Call, self: Tensor, bound: Tensor) -> Kernel:
    return clamp_max_tensor(call, self, bound, self)
