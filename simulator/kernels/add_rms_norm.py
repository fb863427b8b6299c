"""AddRmsNorm: the sum of two tensors, stored and then normalised by rows."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import FLOAT32, HALVES, SINGLES, Array, DType, cast
from ..errors import INNER_NULL, NULL_ARGUMENT
from ..registry import Kernel, operator
from .numerics import add_up, operand, step


def _as_stored(values: Array, dtype: DType) -> Array:
    return cast(cast(values, dtype), FLOAT32)


@operator(
    "aclnnAddRmsNorm(const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, double epsilon,"
    " aclTensor* yOut, aclTensor* rstdOut?, aclTensor* xOut?)",
    products=("950", "A3", "A2", "310P"),
    library="nn",
)
def add_rms_norm(
    call: Call, x1: Tensor, x2: Tensor, gamma: Tensor, epsilon: float, y: Tensor, rstd: Tensor | None, x: Tensor | None
) -> Kernel:
    call.require(x or not rstd, "xOut must be given with rstdOut", NULL_ARGUMENT)
    call.require(rstd or call.release >= (9, 0), "rstdOut is null", NULL_ARGUMENT)
    call.require_dtype(x1, call.native(SINGLES if rstd else HALVES))
    for tensor in call.tensors:
        call.require_dtype(tensor, {FLOAT32 if tensor is rstd else x1.dtype})
    call.require_rank(*call.tensors)
    call.require(x1.rank and gamma.rank, "a rank must be at least 1")
    for tensor in (x2, y, x or y):
        call.require_shape(tensor, x1.shape)
    if not x1.size or not gamma.size:
        return None
    due = x1.shape[-gamma.rank :] if rstd else (1, x1.shape[-1])
    call.require(gamma.shape == due, "x1 must end in gamma's shape", INNER_NULL)
    call.require(epsilon >= 0, "epsilon must not be negative", INNER_NULL)
    call.require(not rstd or rstd.size == x1.size // gamma.size, "rstdOut must have a value for each row", INNER_NULL)
    # The 950 keeps everything in float32 until it stores.
    rounded = step(call, "round", _as_stored if call.product != "950" else lambda values, _dtype: values)

    def kernel() -> None:
        total = (operand(call, x1) + operand(call, x2)).reshape(-1, gamma.size)
        rows = rounded(total, x1.dtype)
        mean_square = add_up(call, np.square(rows) * np.float32(1 / gamma.size), [1])
        inverse_root = 1 / np.sqrt(mean_square + np.float32(epsilon))
        call.store(y, rounded(rows * inverse_root, x1.dtype) * operand(call, gamma).reshape(-1))
        if rstd and call.product != "310P":
            call.store(rstd, inverse_root)
        if x:
            call.store(x, total)

    return kernel
