"""SwiGlu and GeluV2, which work in float32 whatever they store."""

from __future__ import annotations

import math

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import SINGLES, Array
from ...errors import TILING_ERROR
from ...hardware import BLOCK
from ...registry import Kernel, operator
from ...tiling import Box
from ..numerics import exp, flushed, step

# Abramowitz and Stegun's formula 7.1.26, which is within 1.5e-7 of erfc.
_ERFC_STEP = np.float32(0.3275911)
_ERFC_TERMS = np.array([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], np.float32)


def halves(rows: Array) -> tuple[Array, Array]:
    return rows[:, : rows.shape[1] // 2], rows[:, rows.shape[1] // 2 :]


@operator(
    "aclnnSwiGlu(const aclTensor* x, int64_t dim, const aclTensor* out)",
    products=("950", "A3", "A2", "310P"),
    library="nn",
)
def swi_glu(call: Call, x: Tensor, dim: int, out: Tensor) -> Kernel:
    call.require_dtype(x, call.native(SINGLES))
    call.require_dtype(out, {x.dtype})
    call.require_public_format(x, out)
    if not out.size:
        return None
    call.require(-x.rank <= dim < x.rank, "dim must be a dimension of x", TILING_ERROR)
    width = math.prod(x.shape[dim:])
    call.require(width % 2 == 0, "the split dimension must be even", TILING_ERROR)
    is_aligned = width // 2 * x.dtype.size % (2 * BLOCK) == 0
    call.require(is_aligned or call.product != "310P", "each half must be a multiple of 64 bytes", TILING_ERROR)

    def kernel() -> None:
        rows = call.load(x).reshape(-1, width)
        gates, values = (half.reshape(out.shape) for half in step(call, "halves", halves)(rows))

        def fill(box: Box, part: Array) -> None:
            gate = gates[box].astype(np.float32)
            part[...] = call.cast(flushed(1 / (1 + exp(-gate))) * gate * values[box].astype(np.float32), out.dtype)

        call.tiled(out, fill)

    return kernel


def gelu_by_tanh(x: Array) -> Array:
    return flushed(x / (1 + exp(x * (1 + np.float32(0.044715) * x * x) * np.float32(-1.5957691))))


def gelu_by_erf(x: Array) -> Array:
    distance = np.abs(x) * np.float32(0.5**0.5)
    tail = np.polyval(_ERFC_TERMS, 1 / (1 + _ERFC_STEP * distance)) * exp(-distance * distance) / 2
    return flushed(x * np.where(x < 0, tail, 1 - tail))


@operator("aclnnGeluV2(const aclTensor* x, int64_t approximate, aclTensor* y)", library="nn")
def gelu_v2(call: Call, x: Tensor, approximate: int, y: Tensor) -> Kernel:
    call.require_dtype(y, {x.dtype})
    call.require_dtype(x, call.native(SINGLES))
    call.require_shape(y, x.shape)
    formula = step(call, "function", gelu_by_tanh if approximate == 1 else gelu_by_erf)
    return (lambda: call.map(formula, y, x)) if x.size else None
