"""Clamping from above by a tensor."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, Array, can_cast
from ..registry import Kernel, operator


def minimum(a: Array, b: Array) -> Array:
    """The smaller, or NaN if either is. 16-bit floats are compared by their bits, which is many times faster."""
    if a.itemsize != 2 or a.dtype.kind == "i":
        return np.minimum(a, b)
    x, y, infinity = (np.asarray(values, a.dtype, order="C").view(np.int16) for values in (a, b, np.inf))
    magnitude = np.int16(0x7FFF)
    ordered_x, ordered_y = (each ^ (each >> 15 & magnitude) for each in (x, y))
    first = ((ordered_x < ordered_y) | (x & magnitude > infinity)) & (y & magnitude <= infinity)
    return np.asarray(y ^ (x ^ y) * first, np.int16).view(a.dtype)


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
    return lambda: call.map(minimum, out, self, bound, dtype=dtype, widen=False)


@operator("aclnnInplaceClampMaxTensor(aclTensor* selfRef, const aclTensor* max)", header="aclnn_clamp.h")
def inplace_clamp_max_tensor(call: Call, self: Tensor, bound: Tensor) -> Kernel:
    return clamp_max_tensor(call, self, bound, self)
