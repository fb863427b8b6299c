"""Operators that read no tensor."""

from __future__ import annotations

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, FLOATS, INT32, INT64, Array, working
from ..errors import INNER_NULL, NULL_ARGUMENT
from ..registry import Kernel, operator
from .numerics import step


def _progression(first: Array, stride: Array, count: int) -> Array:
    return first + np.arange(count).astype(first.dtype) * stride


@operator("aclnnArange(const aclScalar* start?, const aclScalar* end?, const aclScalar* step?, aclTensor* out?)")
def arange(call: Call, start: Scalar, end: Scalar, stride: Scalar, out: Tensor) -> Kernel:
    scalars = (start, end, stride)
    call.require(all((*scalars, out)), "an argument is null", NULL_ARGUMENT if call.release > (9, 1) else INNER_NULL)
    call.require(all(each.dtype in call.native(BASE | {BOOL}) for each in scalars), "a scalar's dtype is not supported")
    call.require_dtype(out, call.native(FLOATS | {INT32, INT64}))
    dtype = working(out.dtype) if out.dtype in FLOATS else INT64
    first, last, by = (each.to(dtype) for each in scalars)
    call.require((by > 0 and not first > last) or (by < 0 and not first < last), "step must lead from start to end")
    if not out.size:
        return None
    return lambda: call.store(out, step(call, "progression", _progression)(first, by, out.size))
