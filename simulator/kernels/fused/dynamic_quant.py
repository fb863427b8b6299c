"""DynamicQuantV2: a first pass over each row finds its range, and a second multiplies by the inverse of its step."""

from __future__ import annotations

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import FLOAT8_E4M3FN, FLOAT8_E5M2, FLOAT32, HALVES, HIFLOAT8, INT4, INT8, INT32, INT64, Array
from ...errors import INNER_NULL
from ...registry import Kernel, operator
from ..numerics import operand, step

_RANGES = {
    INT8: (-128, 127),
    INT4: (-8, 7),
    INT32: (-8, 7),
    FLOAT8_E4M3FN: (-448, 448),
    FLOAT8_E5M2: (-57344, 57344),
    HIFLOAT8: (-32768, 32768),
}
_OLDER = ("910", "310P")
ROW_TILE = 8192


def largest(rows: Array) -> Array:
    return np.maximum.reduceat(rows, range(0, rows.shape[1], ROW_TILE), axis=1).max(1, keepdims=True)


def experts_of(ends: Array, rows: int) -> Array:
    return (np.arange(rows)[:, None] >= ends[:-1]).sum(1)


def in_float16(rows: Array, factors: Array) -> Array:
    return (rows.astype(np.float16) * factors.astype(np.float16)).astype(np.float32)


def _as_words(steps: Array) -> Array:
    nibbles = steps.astype(np.int64).reshape(len(steps), -1, 8) & 15
    return (nibbles << np.arange(0, 32, 4)).sum(-1).astype(np.uint32).view(np.int32)


def _validate(call: Call, x: Tensor, smooth: Tensor | None, ends: Tensor | None, y: Tensor, *scales: Tensor) -> None:
    call.require_dtype(x, call.native(HALVES))
    call.require_dtype(smooth or x, {x.dtype})
    if smooth and ends:
        call.require_dtype(ends, {INT32, INT64})
    integers = {INT8} if call.product in _OLDER else {INT8, INT4, INT32}
    call.require_dtype(y, _RANGES if call.product == "950" else integers)
    call.require(2 <= x.rank <= 8, "x must have rank 2 to 8")
    *rows, width = x.shape
    if smooth and ends:
        call.require(ends.rank == 1, "groupIndex must have rank 1")
    elif smooth:
        call.require_shape(smooth, [width])
    call.require(width % {INT4: 2, INT32: 8}.get(y.dtype, 1) == 0, "a row must fill whole elements of y")
    call.require_shape(y, [*rows, width // 8 if y.dtype is INT32 else width])
    for tensor in scales:
        call.require_dtype(tensor, {FLOAT32})
        call.require_shape(tensor, rows)


@operator(
    "aclnnDynamicQuantV2(const aclTensor* x, const aclTensor* smoothScalesOptional,"
    " const aclTensor* groupIndexOptional, int64_t dstType, const aclTensor* yOut, const aclTensor* scaleOut,"
    " const aclTensor* offsetOut?)",
    library="nn",
)
def dynamic_quant_v2(
    call: Call,
    x: Tensor,
    smooth: Tensor | None,
    ends: Tensor | None,
    _dst_type: int,
    y: Tensor,
    scale: Tensor,
    offset: Tensor | None,
) -> Kernel:
    _validate(call, x, smooth, ends, y, *filter(None, (scale, offset)))
    if not x.size:
        return None
    if ends:
        call.require(ends.dtype is INT32, "there is a kernel only for a groupIndex of int32", INNER_NULL)
        fits = smooth and smooth.shape == (ends.size, x.shape[-1]) and 0 < ends.size <= 1024
        call.require(fits, "smoothScales must have a row for each of up to 1024 experts", INNER_NULL)
    lowest, highest = map(np.float32, _RANGES[y.dtype])
    find_largest = step(call, "largest", largest)
    multiply = step(call, "multiply", in_float16 if call.product in _OLDER else np.multiply)

    def kernel() -> None:
        rows = operand(call, x).reshape(-1, x.shape[-1])
        if smooth and call.product not in _OLDER:
            factors = operand(call, smooth)
            rows *= factors[step(call, "experts", experts_of)(call.load(ends), len(rows))] if ends else factors
        if offset:
            most = find_largest(rows)
            sizes = np.maximum((most + find_largest(-rows)) / (highest - lowest), np.float32(1e-12))
            shifts = highest - most / sizes
            steps = multiply(rows, 1 / sizes) + shifts
            call.store(offset, shifts)
        else:
            inverses = highest / find_largest(np.abs(rows))
            steps, sizes = multiply(rows, inverses), 1 / inverses
        if lowest != -highest:
            steps = step(call, "round", np.rint)(np.nan_to_num(steps))
        steps = steps.clip(lowest, highest)
        if y.dtype is INT4:
            call.move(y, steps.astype(np.int8).reshape(y.shape))
        else:
            call.store(y, _as_words(steps) if y.dtype is INT32 else steps)
        call.store(scale, sizes)

    return kernel
