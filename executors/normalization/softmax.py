"""Softmax and its logarithm along one dimension, and their gradients."""

from collections.abc import Callable
from typing import Any

import torch

from .. import (
    FLOAT32,
    FLOAT64,
    FLOATS,
    LOGITS,
    PRODUCTS,
    TERMS,
    Alternative,
    Call,
    Computed,
    Contract,
    Tensor,
    Unspecified,
    any_status,
    define_along_dim,
    lead_dtype,
    root_mean_square,
    sizes,
    sum_overflows,
    sum_size,
    unchecked_output,
)


def _torch_call(name: str, *further: Any) -> Callable[..., torch.Tensor]:
    """torch's own kernels ignore the strides of an output that they are given."""
    function = getattr(torch.ops.aten, name)

    def torch_call(*arguments: Any) -> torch.Tensor:
        *inputs, out = arguments
        inputs += further or [inputs[0].dtype]
        if out.device.type != "npu":
            return function(*inputs)
        return function.out(*inputs, **{function.out._schema.arguments[-1].name: out})

    return torch_call


def _lone_and_not_finite(c: Call, self: torch.Tensor, dim: int) -> Any:
    """A kernel may know what a row of one element gives."""
    return (not self.dim() or self.shape[dim] == 1) and ~self.isfinite()


_FORWARD: Contract = {
    "mixes": {"out": (*FLOATS, FLOAT64)},
    "unspecified": [Unspecified(_lone_and_not_finite)],
    "rules": any_status("output shape"),
    "notable": {"self": LOGITS},
}

define_along_dim(
    "aclnnSoftmax(const aclTensor* self, int64_t dim, aclTensor* out)",
    _FORWARD,
    golden=torch.softmax,
    torch_call=_torch_call("_softmax", False),
    compute=lead_dtype,
    scale=lambda self, dim: root_mean_square(self.softmax(dim), [dim]),
    lenient=lambda c: c.self.size == 0,
)

define_along_dim(
    "aclnnLogSoftmax(const aclTensor* self, int64_t dim, aclTensor* out)",
    _FORWARD,
    golden=torch.log_softmax,
    torch_call=_torch_call("_log_softmax", False),
    dtype=lead_dtype,
    # The source casts the input to the output's dtype first, of which the page says nothing.
    compute=lambda c: c.out.dtype,
    alternatives=[Alternative(compute=lead_dtype)],
    # An absolute error in a logarithm is a relative one in its probability.
    scale=lambda self, dim: 1.0,
)


def _backward(forward: Callable[..., torch.Tensor]) -> Contract:
    return {
        "mixes": {"out": FLOATS},
        "compute": lead_dtype,
        "flushes": PRODUCTS,
        "data": {"output": lambda c: Computed(lambda x: forward(x, c.dim), Tensor(FLOAT32, c.output.shape))},
        "lenient": lambda c: c.gradOutput.size == 0 or c.output.size == 0 or unchecked_output(c, FLOATS),
        "rules": any_status("same dtype"),
        "notable": {"gradOutput": TERMS},
    }


def _softmax_gradient_overflows(c: Call, grad: torch.Tensor, output: torch.Tensor, dim: int) -> torch.Tensor:
    """A kernel may multiply by the output before it subtracts, or after."""
    reach = (sizes(grad) + sizes(grad.double() * output).sum(dim, True)) * sizes(output).clamp(min=1)
    return (reach > FLOAT32.limits[1] / 2) | output.isinf()


define_along_dim(
    "aclnnSoftmaxBackward(const aclTensor* gradOutput, const aclTensor* output, int64_t dim, aclTensor* out)",
    _backward(torch.softmax),
    golden=lambda grad, output, dim: (grad - (grad * output).sum(dim, True)) * output,
    torch_call=_torch_call("_softmax_backward_data"),
    scale=lambda grad, output, dim: sizes(output) * (sizes(grad) + sum_size(grad * output, [dim])),
    unspecified=[Unspecified(_softmax_gradient_overflows)],
)


def _log_softmax_gradient_overflows(c: Call, grad: torch.Tensor, output: torch.Tensor, dim: int) -> torch.Tensor:
    probability = output.double().exp()
    return sum_overflows(grad, [dim]) | (probability * sizes(grad).sum(dim, True).clamp(min=1) > FLOAT32.limits[1] / 2)


define_along_dim(
    "aclnnLogSoftmaxBackward(const aclTensor* gradOutput, const aclTensor* output, int64_t dim, aclTensor* out)",
    _backward(torch.log_softmax),
    golden=lambda grad, output, dim: grad - output.exp() * grad.sum(dim, True),
    torch_call=_torch_call("_log_softmax_backward_data"),
    scale=lambda grad, output, dim: sizes(grad) + sizes(output.exp()) * sum_size(grad, [dim]),
    unspecified=[Unspecified(_log_softmax_gradient_overflows)],
)
