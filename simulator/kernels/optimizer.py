"""One step of an optimizer."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import FLOAT32, INT64, SINGLES
from ..errors import NULL_ARGUMENT
from ..registry import Kernel, operator
from . import numerics


@operator(
    "aclnnApplyAdamWV2(aclTensor* varRef, aclTensor* mRef, aclTensor* vRef, aclTensor* maxGradNormOptionalRef?,"
    " const aclTensor* grad, const aclTensor* step, float lr, float beta1, float beta2, float weightDecay, float eps,"
    " bool amsgrad, bool maximize)",
    products=("A2", "A3", "950"),
    library="nn",
)
def apply_adam_w_v2(
    call: Call, var: Tensor, m: Tensor, v: Tensor, largest: Tensor | None, grad: Tensor, step: Tensor, *settings: float
) -> Kernel:
    lr, beta1, beta2, decay, eps, amsgrad, maximize = map(np.float32, settings)
    call.require(largest or not amsgrad, "amsgrad needs maxGradNormOptionalRef", NULL_ARGUMENT)
    tensors = [tensor for tensor in (var, m, v, largest, grad) if tensor]
    for tensor in tensors:
        call.require_dtype(tensor, SINGLES)
    call.require_dtype(step, {FLOAT32, INT64})
    for tensor in tensors:
        call.require_shape(tensor, var.shape)
    call.require(step.size == 1, "step must have one element")

    def kernel() -> None:
        weights, mean, variance, slope = (numerics.operand(call, tensor, FLOAT32) for tensor in (var, m, v, grad))
        number = numerics.operand(call, step, FLOAT32).reshape(()) + np.float32(1)
        first, second = (1 - numerics.exp(number * np.log(beta)) for beta in (beta1, beta2))
        mean = mean + ((-slope if maximize else slope) - mean) * (1 - beta1)
        variance = used = variance * beta2 + slope * slope * (1 - beta2)
        if largest and amsgrad:
            used = np.maximum(numerics.operand(call, largest, FLOAT32), variance)
            call.store(largest, used)
        update = mean / (np.sqrt(used) * (1 / np.sqrt(second)) + eps) * (lr / first)
        call.store(var, weights * (1 - lr * decay) - update)
        call.store(m, mean)
        call.store(v, variance)

    return kernel if var.size else None
