"""Operators that rescale each row by what they find in it."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import FLOAT16, FLOAT32, FLOATS, SINGLES, Array, cast
from ..errors import INNER_NULL, NULL_ARGUMENT, TILING_ERROR
from ..registry import MAIN_PRODUCTS, Kernel, operator
from .numerics import add_up, exp, operand, step
from .reduction import checked_axes

# NHWC, HWCN and NDHWC.
_CHANNELS_LAST = (1, 16, 27)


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


def log_softmax_of(call: Call, x: Array, axes: list[int]) -> Array:
    shifted = np.asarray(x - step(call, "maximum", np.max)(x, tuple(axes), keepdims=True))
    return shifted - np.log(add_up(call, np.asarray(exp(shifted)), axes))


@operator(
    "aclnnLogSoftmax(const aclTensor* self, int64_t dim, aclTensor* out)", library="nn", header="aclnn_logsoftmax.h"
)
def log_softmax(call: Call, self: Tensor, dim: int, out: Tensor) -> Kernel:
    axes = checked_axes(call, [dim], self.rank)
    for tensor in (self, out):
        call.require_dtype(tensor, call.native(FLOATS))
    call.require_rank(self, out)
    call.require_shape(out, self.shape)
    return (lambda: call.store(out, log_softmax_of(call, operand(call, self, out.dtype), axes))) if self.size else None


def _softmax_backward(
    name: str, header: str, formula: Callable[[Array, Array, Callable[[Array], Array]], Array]
) -> None:
    """`formula` gets the gradient, the forward result, and a function that adds up along the dimension."""

    @operator(
        f"{name}(const aclTensor* gradOutput, const aclTensor* output, int64_t dim, aclTensor* out)",
        library="nn",
        header=header,
    )
    def plan(call: Call, grad: Tensor, output: Tensor, dim: int, out: Tensor) -> Kernel:
        if not (grad.size and output.size):  # CANN returns here, before any check
            return None
        call.require_dtype(grad, call.native(SINGLES))
        call.require_dtype(output, {grad.dtype})
        axes = checked_axes(call, [dim], grad.rank)
        call.require_rank(grad)
        for tensor in (output, out):
            call.require_shape(tensor, grad.shape)

        def kernel() -> None:
            result = formula(
                operand(call, grad), operand(call, output), lambda terms: add_up(call, np.asarray(terms), axes)
            )
            call.store(out, call.cast(result, grad.dtype))

        return kernel


_softmax_backward("aclnnSoftmaxBackward", "aclnn_softmax_backward.h", lambda g, y, total: g * y - total(g * y) * y)
_softmax_backward("aclnnLogSoftmaxBackward", "aclnn_logsoftmax_backward.h", lambda g, y, total: g - total(g) * exp(y))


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


def _require_normalized(call: Call, tensor: Tensor, shape: list[int]) -> None:
    """The source starts at the number of leading dimensions, and so skips as many of the normalised ones."""
    leading = tensor.rank - len(shape)
    call.require(list(tensor.shape[2 * leading :]) == shape[leading:], f"{tensor.name} must end in normalizedShape")


def _check_layer_norm_backward(call: Call, inputs: list[Tensor], shape: list[int], affine: list[Tensor]) -> None:
    grad, x, mean, rstd = inputs
    for tensor in call.tensors:
        call.require_dtype(tensor, SINGLES)
    call.require_dtype(x, {grad.dtype})
    call.require_rank(*call.tensors)
    call.require(0 < len(shape) <= x.rank, "normalizedShape must have from 1 to all of the input's dimensions")
    call.require(all(tensor.rank == len(shape) for tensor in affine), "weight and bias must have its rank")
    for tensor in (x, *affine):
        _require_normalized(call, tensor, shape)
    call.require_shape(grad, x.shape)
    call.require_shape(rstd, mean.shape)
    call.require(mean.size == math.prod(x.shape[: -len(shape)]), "mean must have a value a row")


@operator(
    "aclnnLayerNormBackward(const aclTensor* gradOut, const aclTensor* input, const aclIntArray* normalizedShape,"
    " const aclTensor* mean, const aclTensor* rstd, const aclTensor* weightOptional, const aclTensor* biasOptional,"
    " const aclBoolArray* outputMask, aclTensor* gradInputOut?, aclTensor* gradWeightOut?, aclTensor* gradBiasOut?)",
    library="nn",
)
def layer_norm_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    shape: list[int],
    mean: Tensor,
    rstd: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    mask: list[bool],
    *outputs: Tensor | None,
) -> Kernel:
    call.require(len(mask) == 3, "outputMask must have three entries")
    call.require(
        sum(mask) == sum(on and out is not None for out, on in zip(outputs, mask, strict=True)),
        "an output that the mask asks for is null",
        NULL_ARGUMENT,
    )
    of_input, of_weight, of_bias = (out if on else None for out, on in zip(outputs, mask, strict=True))
    _check_layer_norm_backward(call, [grad, x, mean, rstd], shape, [tensor for tensor in (weight, bias) if tensor])
    if weight:
        call.require_dtype(weight, {x.dtype, FLOAT32})
    if of_input:
        call.require_shape(of_input, x.shape)
    rows, width = mean.size, math.prod(x.shape[-len(shape) :])
    call.require(all(out.size == width for out in (of_weight, of_bias) if out), "a gradient must have a row's size")

    def kernel() -> None:
        g, values = (operand(call, tensor).reshape(rows, width) for tensor in (grad, x))
        centre, factor = (operand(call, tensor).reshape(rows, 1) for tensor in (mean, rstd))
        plain = (values - centre) * factor
        if of_input and rows:
            weighted = g * operand(call, weight).reshape(width) if weight else g
            result = (weighted - (_average(call, weighted, 1) + plain * _average(call, weighted * plain, 1))) * factor
            call.store(of_input, call.cast(result, x.dtype))
        for out, terms in ((of_weight, g * plain), (of_bias, g)):
            if out:
                call.store(out, add_up(call, terms, [0]) if rows else np.float32(0))

    return kernel if width and any(mask) else None


@operator(
    "aclnnGroupNorm(const aclTensor* self, const aclTensor* gamma?, const aclTensor* beta?, int64_t N, int64_t C,"
    " int64_t HxW, int64_t group, double eps, aclTensor* out, aclTensor* meanOut, aclTensor* rstdOut)",
    library="nn",
)
def group_norm(
    call: Call,
    x: Tensor,
    gamma: Tensor | None,
    beta: Tensor | None,
    samples: int,
    channels: int,
    plane: int,
    groups: int,
    eps: float,
    out: Tensor,
    mean_out: Tensor,
    rstd_out: Tensor,
) -> Kernel:
    for tensor in call.tensors:
        call.require_dtype(tensor, call.native(SINGLES) & {x.dtype})
    call.require(groups > 0 and channels % groups == 0 and eps > 0, "group must divide C, and eps be positive")
    call.require(2 <= x.rank <= 8, "self must have from 2 to 8 dimensions")
    call.require((*x.shape[:2], math.prod(x.shape[2:])) == (samples, channels, plane), "self must be N by C by HxW")
    call.require_shape(out, x.shape)
    for tensor in (mean_out, rstd_out):
        call.require_shape(tensor, (samples, groups))
    for tensor in filter(None, (gamma, beta)):
        call.require_shape(tensor, [channels])
    call.require(
        x.format == out.format and x.format not in _CHANNELS_LAST,
        "self and out must have one format, with channels first",
    )
    call.require_public_format(x)

    def kernel() -> None:
        mean, rstd = np.zeros((), np.float32), np.full((), np.nan, np.float32)
        if x.size:
            values = operand(call, x).reshape(samples, groups, -1, plane)
            mean = _average(call, values, 2)
            # In one pass, as the kernel does.
            rstd = step(call, "inverse root", _inverse_root)(_average(call, np.square(values), 2) - mean * mean, eps)
            result = (values - mean) * rstd
            if gamma:
                result *= operand(call, gamma).reshape(groups, -1, 1)
            if beta:
                result += operand(call, beta).reshape(groups, -1, 1)
            call.store(out, result)
        call.store(mean_out, mean)
        call.store(rstd_out, rstd)

    return kernel if samples else None
