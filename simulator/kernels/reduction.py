"""Sums and means over a set of dimensions."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BASE, COMPLEX, NUMBERS, DType, can_cast
from ..registry import Kernel, operator
from .binary import require_cast
from .numerics import add_up, operand


def checked_axes(call: Call, dims: list[int], rank: int) -> list[int]:
    count = max(rank, 1)
    call.require(all(-count <= dim < count for dim in dims), "a dimension is out of range")
    call.require(len({dim % count for dim in dims}) == len(dims), "a dimension is named twice")
    return [axis for axis in range(rank) if not dims or axis in dims or axis - rank in dims]


def _reduce(call: Call, self: Tensor, dims: list[int], keep: bool, dtype: DType, out: Tensor, mean: bool) -> Kernel:
    call.require_rank(self)
    axes = checked_axes(call, dims, self.rank)
    if not self.size:
        call.require(out.dtype not in COMPLEX, "an empty input cannot give a complex result")
        of_no_terms = np.float32(np.nan if mean else 0)
        return (lambda: call.store(out, of_no_terms)) if out.size else None
    shape = tuple(1 if axis in axes else n for axis, n in enumerate(self.shape) if keep or axis not in axes)
    if {shape, out.shape} != {(), (1,)}:
        call.require_shape(out, shape)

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
