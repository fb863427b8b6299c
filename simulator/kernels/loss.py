"""Losses of a classifier, and their gradients."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import INT32, INT64, SINGLES, UINT8, Array
from ..errors import INNER_NULL, TILING_ERROR, VECTOR_CORE_EXCEPTION, Failure
from ..registry import Kernel, operator
from .binary import require_cast
from .normalization import log_softmax_of
from .numerics import add_up, exp, operand, step

_NONE, _MEAN, _SUM = range(3)


def _check_nll(
    call: Call, self: Tensor, target: Tensor, weight: Tensor, reduction: int, loss: Tensor, total: Tensor
) -> None:
    """`loss` is the forward operator's output, or its gradient."""
    call.require_dtype(weight, {self.dtype})
    call.require_dtype(self, call.native(SINGLES))
    call.require_dtype(target, {INT64, INT32, UINT8})
    call.require(reduction in (_NONE, _MEAN, _SUM), "reduction must be from 0 to 2")
    call.require(self.rank in (1, 2), "self must have one or two dimensions")
    call.require_shape(target, self.shape[:-1])
    call.require_shape(weight, self.shape[-1:])
    if reduction == _NONE and self.rank == 2:
        call.require_shape(loss, target.shape)
    else:
        call.require(loss.rank <= 1 and loss.size == 1, f"{loss.name} must have one element")
    call.require(total.size == 1, f"{total.name} must have one element")


def _counted(call: Call, target: Tensor, ignored: int, classes: int) -> tuple[Array, Array]:
    """The samples that are not ignored, and their classes."""
    labels = call.load(target, INT64).reshape(-1)
    samples = np.flatnonzero(step(call, "counts", np.not_equal)(labels, ignored))
    if ((labels[samples] < 0) | (labels[samples] >= classes)).any():
        raise Failure(VECTOR_CORE_EXCEPTION, "vector core exception: a target is no class")
    return samples, labels[samples]


@operator(
    "aclnnNLLLoss(const aclTensor* self, const aclTensor* target, const aclTensor* weight, int64_t reduction,"
    " int64_t ignoreIndex, aclTensor* out, aclTensor* totalWeightOut)",
    library="nn",
    header="aclnn_nll_loss.h",
)
def nll_loss(
    call: Call,
    self: Tensor,
    target: Tensor,
    weight: Tensor,
    reduction: int,
    ignored: int,
    out: Tensor,
    total_out: Tensor,
) -> Kernel:
    for tensor in (out, total_out):
        require_cast(call, self.dtype, tensor)
    _check_nll(call, self, target, weight, reduction, out, total_out)
    call.require(self.size or not target.size, "samples need classes")

    def kernel() -> None:
        samples, labels = _counted(call, target, ignored, weight.size)
        losses, weights = np.zeros((2, max(target.size, 1)), np.float32)
        weights[samples] = operand(call, weight)[labels]
        losses[samples] = -operand(call, self).reshape(target.size, weight.size)[samples, labels] * weights[samples]
        if reduction == _NONE:
            call.store(out, losses)
            return
        loss, total = add_up(call, losses, [0]), add_up(call, weights, [0])
        call.store(
            out, loss / step(call, "divisor", lambda _call, total: total)(call, total) if reduction == _MEAN else loss
        )
        call.store(total_out, total)

    return kernel if out.size else None


@operator(
    "aclnnNLLLossBackward(const aclTensor* gradOutput, const aclTensor* self, const aclTensor* target,"
    " const aclTensor* weight, int64_t reduction, int64_t ignoreIndex, const aclTensor* totalWeight, aclTensor* out)",
    products=("950", "A3", "A2", "910"),
    library="nn",
    header="aclnn_nll_loss_backward.h",
)
def nll_loss_backward(
    call: Call,
    grad: Tensor,
    self: Tensor,
    target: Tensor,
    weight: Tensor,
    reduction: int,
    ignored: int,
    total: Tensor,
    out: Tensor,
) -> Kernel:
    for tensor in (grad, total):
        call.require_dtype(tensor, {self.dtype})
    require_cast(call, self.dtype, out)
    _check_nll(call, self, target, weight, reduction, grad, total)
    call.require_shape(out, self.shape)

    def kernel() -> None:
        samples, labels = _counted(call, target, ignored, weight.size)
        factors = np.broadcast_to(-operand(call, grad).reshape(-1), target.size)[samples]
        if reduction == _MEAN:
            factors = factors / operand(call, total).reshape(1)
        result = np.zeros((target.size, weight.size), np.float32)
        result[samples, labels] = factors * operand(call, weight)[labels]
        call.store(out, result)

    return kernel if self.size else None


@operator(
    "aclnnSoftmaxCrossEntropyWithLogits(const aclTensor* features, aclTensor* labels, aclTensor* loss,"
    " aclTensor* backprop)",
    library="nn",
)
def cross_entropy(call: Call, features: Tensor, labels: Tensor, loss: Tensor, backprop: Tensor) -> Kernel:
    for tensor in (features, labels):
        call.require_dtype(tensor, call.native(SINGLES))
    for tensor in (loss, backprop):
        call.require_dtype(tensor, {features.dtype})
    call.require_rank(*call.tensors)
    call.require(features.rank == labels.rank == 2, "features and labels must be matrices")
    if not (features.size and labels.size):
        return None
    is_alike = (labels.dtype, labels.shape) == (features.dtype, features.shape)
    call.require(is_alike, "labels must be as features", TILING_ERROR)
    call.require(
        (loss.size, backprop.size) == (features.shape[0], features.size), "the copies need equal sizes", INNER_NULL
    )

    def kernel() -> None:
        logarithms, wanted = log_softmax_of(call, operand(call, features), [1]), operand(call, labels)
        call.store(loss, add_up(call, -wanted * logarithms, [1]))
        call.store(backprop, exp(logarithms) - wanted)

    return kernel
