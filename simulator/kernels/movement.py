"""Operators that put a tensor's elements in other places."""

from __future__ import annotations

from functools import reduce

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import NUMBERS, WIDE_UNSIGNED, can_cast
from ..errors import INNER_NULL
from ..registry import Kernel, operator
from .numerics import step


@operator("aclnnStack(const aclTensorList* tensors?, int64_t dim, aclTensor* out?)")
def stack(call: Call, tensors: list[Tensor], dim: int, out: Tensor) -> Kernel:
    call.require(tensors and out, "an argument is null, or the list is empty", INNER_NULL)
    for tensor in (*tensors, out):
        call.require_dtype(tensor, call.native(NUMBERS | WIDE_UNSIGNED))
    dtype = reduce(call.promote, [member.dtype for member in tensors])
    call.require(can_cast(dtype, out.dtype), f"{dtype} cannot be cast to the dtype of out")
    first = tensors[0]
    call.require_rank(first)
    call.require(-first.rank - 1 <= dim <= first.rank, "dim must be in range")
    for member in tensors:
        call.require_shape(member, first.shape)
    if not first.size:
        return None
    axis = dim % (first.rank + 1)
    call.require_shape(out, (*first.shape[:axis], len(tensors), *first.shape[axis:]))

    def kernel() -> None:
        stacked = step(call, "stack", np.stack)([call.load(member, dtype) for member in tensors], axis)
        call.move(out, stacked if dtype is out.dtype else call.cast(stacked, out.dtype))

    return kernel
