"""DynamicMxQuantV2, which takes each block's power of two from the exponent bits of its largest element."""

from __future__ import annotations

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import FLOAT4_E1M2, FLOAT4_E2M1, FLOAT8_E4M3FN, FLOAT8_E5M2, FLOAT8_E8M0, FLOAT32, SINGLES, Array
from ...errors import TILING_ERROR
from ...registry import Kernel, operator
from ..numerics import operand, step

# The largest value, the fraction's bits, the exponent of the smallest normal value, and the values of scaleAlg.
_FORMATS = {
    FLOAT8_E4M3FN: (448, 3, -6, (0, 1)),
    FLOAT8_E5M2: (57344, 2, -14, (0, 1)),
    FLOAT4_E2M1: (6, 1, 0, (0, 2)),
    FLOAT4_E1M2: (1.75, 2, 0, (0,)),
}
_ROUNDINGS = {
    "rint": np.rint,
    "floor": np.floor,
    "round": lambda values: np.copysign(np.floor(np.abs(values, dtype=np.float64) + 0.5), values),
}
_BIAS, _FRACTION_BITS, _NAN_CODE = 127, 23, 255


def _exponent_field(values: Array) -> Array:
    return np.abs(values, dtype=np.float32).view(np.int32) >> _FRACTION_BITS


def _codes(peaks: Array, limit: float, algorithm: int) -> Array:
    if algorithm == 0:
        codes = np.maximum(_exponent_field(peaks) - _exponent_field(np.array(limit, np.float32)) + _BIAS, 0)
    else:  # rounded up, so that nothing is clipped
        codes = (peaks * np.float32(1 / limit)).view(np.int32) + (1 << _FRACTION_BITS) - 1 >> _FRACTION_BITS
    return np.where(np.isfinite(peaks), codes, _NAN_CODE)


def even_count(codes: Array) -> Array:
    return np.pad(codes, ((0, 0), (0, codes.shape[1] % 2), (0, 0)))


@operator(
    "aclnnDynamicMxQuantV2(const aclTensor* x, int64_t axis, char* roundModeOptional, int64_t dstType,"
    " int64_t blocksize, int64_t scaleAlg, double dstTypeMax, const aclTensor* yOut, const aclTensor* mxscaleOut)",
    products=("950",),
    library="nn",
)
def dynamic_mx_quant_v2(
    call: Call,
    x: Tensor,
    axis: int,
    rounding: str | None,
    dst_type: int,
    block: int,
    algorithm: int,
    own_limit: float,
    y: Tensor,
    scale: Tensor,
) -> Kernel:
    def tile(holds: object, rule: str) -> None:
        call.require(holds, rule, TILING_ERROR)

    call.require_dtype(x, SINGLES)
    call.require_dtype(y, _FORMATS)
    call.require_dtype(scale, {FLOAT8_E8M0})
    if not y.size and not scale.size:
        return None
    limit, fraction_bits, lowest_exponent, algorithms = _FORMATS[y.dtype]
    mode = "rint" if rounding is None else rounding
    tile(mode in (_ROUNDINGS if y.dtype.bits == 4 else ["rint"]), "the rounding is not supported for this dtype")
    tile(dst_type == y.dtype.code, "dstType must be the dtype of y")
    tile(0 < block <= 1024 and block % 32 == 0, "blocksize must be a multiple of 32, up to 1024")
    tile(algorithm in algorithms, "scaleAlg is not supported for this dtype")
    tile(own_limit == 0 or 6 <= own_limit <= 12, "dstTypeMax must be 0, or from 6 to 12")
    tile(1 <= x.rank <= 7 and -x.rank <= axis < x.rank, "x must have rank 1 to 7, and axis must be a dimension of it")
    tile(y.dtype.bits == 8 or x.shape[-1] % 2 == 0, "a row of 4-bit elements must be whole bytes")
    axis %= x.rank
    length, count = x.shape[axis], -(-x.shape[axis] // block)
    tile(x.dtype is not FLOAT32 or block == 32 <= length, "float32 needs a whole block of 32")
    due = (*x.shape[:axis], -(-count // 2), *x.shape[axis + 1 :], 2)
    tile(x.size and y.shape == x.shape and scale.shape == due, "the outputs must have the shapes that x gives them")

    def kernel() -> None:
        lines = operand(call, x).reshape(int(np.prod(x.shape[:axis])), length, -1)
        peaks = np.maximum.reduceat(np.abs(lines), range(0, length, block), axis=1)
        codes = _codes(peaks, own_limit if algorithm == 2 and own_limit else limit, algorithm)
        inverses = np.where((codes == 0) | (codes == _NAN_CODE), 0, np.exp2(_BIAS - codes)).astype(np.float32)
        values = np.nan_to_num(lines * inverses.repeat(block, axis=1)[:, :length])
        units = np.exp2(np.maximum(_exponent_field(values) - _BIAS, lowest_exponent) - fraction_bits, dtype=np.float32)
        rounded = step(call, "round", _ROUNDINGS[mode])(values / units) * units
        call.store(y, step(call, "clip", np.clip)(rounded, -limit, limit))
        pairs = step(call, "pad", even_count)(codes.astype(np.uint8)).reshape(len(codes), -1, 2, codes.shape[2])
        call.move(scale, pairs.swapaxes(2, 3).reshape(scale.shape))

    return kernel
