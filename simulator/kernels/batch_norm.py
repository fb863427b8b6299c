"""Batch normalisation. Only the 950 saves the inverse of the deviation, and the others save the variance."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import FLOAT32, SINGLES, Array
from ..errors import NULL_ARGUMENT
from ..registry import Kernel, operator
from .numerics import add_up, operand, step, store_each
from .windows import NCDHW, NDHWC, NHWC

MaybeTensor = Tensor | None
# From so many channels, A2 and A3 have a kernel that takes the mean off before it squares.
_MANY_CHANNELS = 64


class _Channels:
    """Where they lie in an input."""

    def __init__(self, call: Call, x: Tensor) -> None:
        call.require(2 <= x.rank <= 8, "the rank must be 2 to 8")
        axis = x.rank - 1 if call.product == "950" and x.format in (NHWC, NDHWC) else 1
        self._call, self.count, self.length = call, x.shape[axis], x.size // x.shape[axis]
        self._others = [other for other in range(x.rank) if other != axis]
        self._shape = [self.count if other == axis else 1 for other in range(x.rank)]

    def require(self, *tensors: MaybeTensor) -> None:
        for tensor in filter(None, tensors):
            self._call.require_shape(tensor, (self.count,))

    def load(self, tensor: MaybeTensor, absent: float) -> Array:
        values = np.full(self.count, absent, np.float32) if tensor is None else operand(self._call, tensor)
        return values.reshape(self._shape)

    def sum(self, values: Array) -> Array:
        return add_up(self._call, values, self._others)

    def mean(self, values: Array) -> Array:
        return self.sum(values) * np.float32(1 / self.length)


def _require_alike(call: Call, x: Tensor, *others: MaybeTensor) -> None:
    for other in filter(None, others):
        call.require(other.format == x.format, f"{other.name} must have the format of {x.name}")
        call.require_shape(other, x.shape)
    call.require_public_format(x)


def inverse_root(variance: Array, eps: float) -> Array:
    return 1 / np.sqrt(variance + np.float32(eps))


def unbiased(variance: Array, length: int) -> Array:
    return variance * (np.float32(length) / np.float32(length - 1))


@operator(
    "aclnnBatchNorm(const aclTensor* input, const aclTensor* weight?, const aclTensor* bias?, aclTensor* runningMean?,"
    " aclTensor* runningVar?, bool training, double momentum, double eps, aclTensor* output, aclTensor* saveMean?,"
    " aclTensor* saveInvstd?)",
    library="nn",
)
def batch_norm(
    call: Call,
    x: Tensor,
    weight: MaybeTensor,
    bias: MaybeTensor,
    running_mean: MaybeTensor,
    running_var: MaybeTensor,
    training: bool,
    momentum: float,
    eps: float,
    out: Tensor,
    *saved: MaybeTensor,
) -> Kernel:
    call.require(all(saved) or not training, "saveMean and saveInvstd must not be null", NULL_ARGUMENT)
    if not x.size:
        return lambda: store_each(call, saved, (np.float32(0), np.float32(np.nan)))
    for tensor in call.tensors:
        if training or tensor not in saved:
            call.require_dtype(tensor, call.native(SINGLES))
    _require_alike(call, x, out)
    volumes = (NCDHW, NDHWC) if call.product == "950" else (NCDHW,)
    call.require(x.rank != 5 or x.format in volumes, "the format of five dimensions is not supported")
    channels = _Channels(call, x)
    channels.require(weight, bias, running_mean, running_var, *(saved if training else ()))
    is_centred = call.product == "950" or (call.product in ("A2", "A3") and channels.count >= _MANY_CHANNELS)

    def kernel() -> None:
        values = operand(call, x)
        mean, variance = old_mean, old_variance = channels.load(running_mean, 0), channels.load(running_var, 1)
        if training:
            mean = channels.mean(values)
            variance = channels.mean(np.square(values - mean)) if is_centred else channels.mean(values**2) - mean**2
        rstd = step(call, "inverse root", inverse_root)(variance, eps)
        factor = channels.load(weight, 1) * rstd
        call.store(out, values * factor + (channels.load(bias, 0) - mean * factor))
        if not training:
            return
        sample_variance = step(call, "unbiased", unbiased)(variance, channels.length)
        for tensor, old, new in ((running_mean, old_mean, mean), (running_var, old_variance, sample_variance)):
            if tensor:
                call.store(tensor, old * np.float32(1 - momentum) + new * np.float32(momentum))
        saves_inverse = step(call, "saves inverse", lambda: call.product == "950")()
        store_each(call, saved, (mean, rstd if saves_inverse else variance))

    return kernel


@operator(
    "aclnnBatchNormBackward(const aclTensor* gradOut, const aclTensor* input, const aclTensor* weight?,"
    " const aclTensor* runningMean?, const aclTensor* runningVar?, const aclTensor* saveMean?,"
    " const aclTensor* saveInvstd?, bool training, double eps, const aclBoolArray* outputMask, aclTensor* gradInput?,"
    " aclTensor* gradWeight?, aclTensor* gradBias?)",
    library="nn",
)
def batch_norm_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    weight: MaybeTensor,
    running_mean: MaybeTensor,
    running_var: MaybeTensor,
    saved_mean: MaybeTensor,
    saved: MaybeTensor,
    training: bool,
    eps: float,
    mask: list[bool],
    *outs: MaybeTensor,
) -> Kernel:
    if not x.size or not grad.size:
        return None
    call.require(len(mask) >= 3, "outputMask must have three entries", NULL_ARGUMENT)
    call.require(all(out for out, flag in zip(outs, mask, strict=False) if flag), "an output is null", NULL_ARGUMENT)
    of_input, of_weight, of_bias = (out if flag else None for out, flag in zip(outs, mask, strict=False))
    per_channel = (weight, running_mean, running_var, saved_mean, saved)
    for tensor in filter(None, (grad, x, of_input, of_weight, of_bias, *per_channel)):
        call.require_dtype(tensor, call.native(SINGLES))
    call.require(x.dtype is grad.dtype, "input must have the dtype of gradOut")
    if call.product == "950":
        for tensor in filter(None, per_channel):
            call.require_dtype(tensor, (grad.dtype, FLOAT32))
    _require_alike(call, grad, x, of_input)
    channels = _Channels(call, x)
    channels.require(weight, running_mean, running_var, of_weight, of_bias, *((saved_mean, saved) if training else ()))

    def kernel() -> None:
        mean = channels.load(saved_mean if training else running_mean, 0)
        rstd = channels.load(saved if training else running_var, 1)
        if not (training and call.product == "950"):
            rstd = step(call, "inverse root", inverse_root)(rstd, eps)
        slopes, normalised = operand(call, grad), (operand(call, x) - mean) * rstd
        weight_sums, bias_sums = channels.sum(slopes * normalised), channels.sum(slopes)
        if training:
            slopes = slopes - (normalised * weight_sums + bias_sums) * np.float32(1 / channels.length)
        results = (slopes * (channels.load(weight, 1) * rstd), weight_sums, bias_sums)
        store_each(call, (of_input, of_weight, of_bias), results)

    return kernel
