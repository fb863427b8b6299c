"""Operators that rescale each row by what they find in it."""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import FLOAT16, FLOAT32, FLOATS, SINGLES, Array, cast
from ..errors import INNER_NULL, TILING_ERROR
from ..registry import MAIN_PRODUCTS, Kernel, operator
from .numerics import add_up, exp, operand, step
from .reduction import checked_axes


@operator(
    "aclnnSoftmax(const aclTensor* self, int64_t dim, aclTensor* out)", products=(*MAIN_PRODUCTS, "310B"), library="nn"
)
def softmax(call: Call, self: Tensor, dim: int, out: Tensor) -> Kernel:
    if not self.size:  # CANN returns here, before any check
        return None
    for tensor in (self, out):
        call.require_dtype(tensor, call.native(FLOATS))
    axes = checked_axes(call, [dim], self.rank)
    call.require_rank(self)
    call.require_shape(out, self.shape)

    def kernel() -> None:
        x = operand(call, self)
        powers = np.asarray(exp(x - step(call, "maximum", np.max)(x, tuple(axes), keepdims=True)))
        result = powers * (x.dtype.type(1) / add_up(call, powers, axes))
        call.store(out, result if out.dtype is self.dtype else call.cast(result, self.dtype))

    return kernel


def _average(call: Call, values: Array, count: int) -> Array:
    """Over the last `count` dimensions. Each term is divided first, as the kernels do against overflow."""
    share = np.float32(1 / math.prod(values.shape[-count:]))
    return add_up(call, values * share, range(values.ndim - count, values.ndim))


def _inverse_root(variance: Array, eps: float) -> Array:
    return np.float32(1) / np.sqrt(variance + np.float32(eps))


def _variance(call: Call, x: Array, mean: Array, count: int) -> Array:
    return _average(call, np.square(x - mean), count)


@operator(
    "aclnnLayerNorm(const aclTensor* input, const aclIntArray* normalizedShape, const aclTensor* weightOptional,"
    " const aclTensor* biasOptional, double eps, aclTensor* out, aclTensor* meanOutOptional,"
    " aclTensor* rstdOutOptional)",
    products=(*MAIN_PRODUCTS, "310B"),
    library="nn",
)
def layer_norm(
    call: Call,
    x: Tensor,
    shape: list[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
    out: Tensor,
    mean_out: Tensor | None,
    rstd_out: Tensor | None,
) -> Kernel:
    for tensor in call.tensors:
        call.require_dtype(tensor, call.native(SINGLES))
    affine, count = [tensor for tensor in (weight, bias) if tensor], len(shape)
    dtypes = {tensor.dtype for tensor in affine}
    call.require(len(dtypes) < 2 and dtypes <= {x.dtype, FLOAT32}, "weight and bias must be alike, and suit the input")
    call.require_rank(*call.tensors)
    call.require(0 < count <= x.rank and list(x.shape[-count:]) == shape, "the input must end in normalizedShape")
    for tensor in affine:
        call.require_shape(tensor, shape)
    call.require_shape(out, x.shape)
    per_row = (*x.shape[:-count], *[1] * count)
    statistics = [tensor for tensor in (mean_out, rstd_out) if tensor]
    if call.product == "950" and call.release >= (9, 1):
        call.require(all(t.shape == per_row or not t.size for t in statistics), "mean and rstd must have a value a row")
    if 0 in per_row:
        return None
    fitting = all(tensor.size == math.prod(per_row) for tensor in statistics)
    call.require(fitting, "the copy to mean or rstd needs equal sizes", INNER_NULL)

    def kernel() -> None:
        mean, rstd = np.zeros(per_row, np.float32), np.full(per_row, np.nan, np.float32)
        if x.size:
            values = operand(call, x)
            kept = step(call, "statistic", lambda _call, statistic: statistic)
            mean = kept(call, _average(call, values, count))
            variance = step(call, "variance", _variance)(call, values, mean, count)
            rstd = kept(call, step(call, "inverse root", _inverse_root)(variance, eps))
            result = (values - mean) * rstd
            if weight:
                result *= operand(call, weight)
            if bias:
                result += operand(call, bias)
            call.store(out, result if out.dtype is x.dtype else call.cast(result, x.dtype))
        for tensor, found in ((mean_out, mean), (rstd_out, rstd)):
            if tensor:
                call.store(tensor, found)

    return kernel


@operator(
    "aclnnRmsNorm(const aclTensor* x, const aclTensor* gamma, double epsilon, const aclTensor* yOut,"
    " const aclTensor* rstdOut)",
    products=("950", "A3", "A2", "310P"),
    library="nn",
)
def rms_norm(call: Call, x: Tensor, gamma: Tensor, epsilon: float, y: Tensor, rstd_out: Tensor) -> Kernel:
    call.require_dtype(x, call.native(SINGLES))
    call.require_dtype(gamma, {x.dtype} if call.product == "310P" else {x.dtype, FLOAT32})
    call.require_dtype(y, {x.dtype})
    call.require_dtype(rstd_out, {FLOAT32})
    call.require_public_format(*call.tensors)
    if not y.size:
        return None
    call.require_rank(x, gamma, status=TILING_ERROR)
    count = gamma.rank
    call.require(count and gamma.size and x.shape[-count:] == gamma.shape, "x must end in gamma's shape", TILING_ERROR)
    fitting = y.shape == x.shape and rstd_out.size == x.size // gamma.size
    call.require(fitting, "the outputs must have a value for each element and each row", TILING_ERROR)

    def kernel() -> None:
        values = operand(call, x)
        rstd = step(call, "inverse root", _inverse_root)(_average(call, np.square(values), count), epsilon)
        plain = values * rstd
        if x.dtype is gamma.dtype is FLOAT16:  # this pair is multiplied as float16
            plain = cast(cast(plain, FLOAT16), FLOAT32)
        call.store(y, plain * operand(call, gamma))
        call.store(rstd_out, rstd)

    return kernel
