"""The gradients of activations."""

import math
from functools import partial
from typing import Any

import torch

from . import (
    BEFORE_THE_950,
    CANCELLATION,
    FLOAT32,
    FLOATS,
    GATES,
    INT32,
    INT64,
    Alternative,
    Call,
    Computed,
    Rule,
    Tensor,
    Unspecified,
    around,
    define_unary_backward,
    lead_dtype,
    promoted,
)

# The source takes a threshold up to this size for 0.
_EPSILON = 2.0**-23


def _gelu_gradient_by_erf(grad: torch.Tensor, self: torch.Tensor) -> torch.Tensor:
    density = torch.exp(-self * self / 2) / math.sqrt(2 * math.pi)
    return grad * (torch.special.ndtr(self) + self * density)


define_unary_backward(
    "aclnnGeluBackward(const aclTensor* gradOutput, const aclTensor* self, const aclTensor* gradInput)",
    golden=partial(torch.ops.aten.gelu_backward, approximate="tanh"),
    torch_call=lambda grad, self, out: torch.ops.aten.gelu_backward(grad, self, approximate="tanh"),
    # The page gives the slope of the erf form, and the kernel that of the tanh form.
    alternatives=[Alternative(_gelu_gradient_by_erf)],
    unspecified=[Unspecified(lambda c, grad, self: self.abs() > 1e12)],  # its cube overflows
    mixes={"self": FLOATS, "gradInput": FLOATS},
    lenient=lambda c: len(set(c.dtypes("gradOutput", "self", "gradInput"))) > 1,  # only the promoted dtype is checked
    rules=[Rule("promoted output", lambda c: c.gradInput.dtype is not promoted(c, "self"), "disputed", until=(8, 5))],
    notable={"self": around(0, -0.75, -5, -10.06, 10.06, 40.3, -256)},
)

define_unary_backward(
    "aclnnSiluBackward",
    aten="silu_backward",
    scale=lambda grad, self: grad * self.clamp(min=1) * CANCELLATION,  # the page subtracts x sigmoid(x) from x
    unspecified=[Unspecified(lambda c, grad, self: self.isinf())],
    # The page both demands one shape and speaks of broadcasting. Only the 950 broadcasts, and mixes dtypes.
    rules=[
        Rule("same shape", lambda c: c.gradOutput.shape != c.self.shape, "disputed"),
        Rule("same dtype", on=BEFORE_THE_950),
        Rule("same dtype", outcome="unsettled", on=("950",)),
        Rule("rank 1 or more", lambda c: c.self.rank == 0, "disputed"),
    ],
    notable={"self": GATES},
)

define_unary_backward(
    "aclnnTanhBackward(const aclTensor* gradOutput, const aclTensor* output, aclTensor* gradInput)",
    aten="tanh_backward",
    usual_data={"output": lambda c: Computed(lambda x: (x / 2).tanh(), Tensor(c.output.dtype, c.output.shape))},
    unspecified=[Unspecified(lambda c, grad, output: output.abs() > 1e19)],  # its square overflows
    notable={"output": around(0, 1, -1)},
)


def _selected(grad: torch.Tensor, self: torch.Tensor, threshold: float) -> torch.Tensor:
    """As in torch, the gradient passes where the input is NaN."""
    return torch.where(self.double() <= threshold, 0, grad)


def _selected_by_the_page(grad: torch.Tensor, self: torch.Tensor, threshold: float) -> torch.Tensor:
    return torch.where(self.double() > threshold, grad, 0)


def _multiplied(grad: torch.Tensor, self: torch.Tensor, threshold: float) -> torch.Tensor:
    """The kernel for a threshold of 0 multiplies by a mask, which turns infinity into NaN and keeps a sign."""
    if abs(threshold) > _EPSILON:
        return _selected(grad, self, threshold)
    return grad * ~(self.double() <= threshold)


def _unsure_of_the_threshold(c: Call, grad: torch.Tensor, self: torch.Tensor, threshold: float) -> Any:
    if threshold == 0:
        return False
    if abs(threshold) <= _EPSILON:
        return self.double().abs() <= abs(threshold)
    # The kernel for other thresholds takes int32 through float32.
    return c.self.dtype is INT32 and (grad.double().abs() > 2**24) | (self.double().abs() > 2**24)


define_unary_backward(
    "aclnnThresholdBackward(const aclTensor* gradOutput, const aclTensor* self, const aclScalar* threshold, "
    "aclTensor* out)",
    golden=_selected,
    # torch_npu has no `out=` form of it.
    torch_call=lambda grad, self, threshold, out: torch.ops.aten.threshold_backward(grad, self, threshold),
    precision="exact",
    tries={"threshold": [0.0, 1.0, -2.0]},
    converts={"threshold": lambda c: FLOAT32},
    alternatives=[
        Alternative(_selected_by_the_page),
        Alternative(_multiplied),
        Alternative(converts={"threshold": lead_dtype}, when=lambda c: c.self.dtype.is_inexact),
    ],
    unspecified=[Unspecified(_unsure_of_the_threshold)],
    rules=[Rule("int64 with threshold 0", lambda c: c.self.dtype is INT64 and c.threshold.value != 0, "disputed")],
)
