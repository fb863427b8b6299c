"""The gradients of paddings: each element of `self` gets the sum of the gradients of its copies."""

from functools import partial
from typing import Any

import torch

from .. import (
    BFLOAT16,
    FLOAT16,
    OLDER,
    Call,
    Contract,
    Form,
    Named,
    Rule,
    Shape,
    define,
    padding_forms,
)
from .edges import REFLECTABLE, REPLICABLE
from .shapes import padded

_PARAMETERS = "(const aclTensor* gradOutput, const aclTensor* self, const aclIntArray* padding, aclTensor* gradInput)"


def _with_gradient(form: Form, shape: Shape) -> dict[str, Any] | None:
    args = form(shape)
    if args is None:
        return None
    grown = padded(shape, args["padding"])
    return {**args, "gradOutput": grown} if min(grown) >= 0 else None


def _gradient_differs(c: Call, dims: int) -> bool:
    return c.gradOutput.rank != c.self.rank or c.gradOutput.shape[-dims:] != padded(c.self.shape, c.padding)[-dims:]


def _backward(name: str, dims: int, *rules: Rule) -> Contract:
    backward = getattr(torch.ops.aten, f"{name}_pad{dims}d_backward")
    return {
        "golden": backward,
        "torch_call": lambda grad, self, padding, out: backward.grad_input(grad, self, padding, grad_input=out),
        "precision": "accumulates",
        "scale": lambda grad, self, padding: backward(grad.abs(), self.abs(), padding),
        "deterministic": False,
        "flushes": OLDER,
        "ranks": (dims + 1, dims + 2),
        "lengths": {"padding": 2 * dims},
        "shape": lambda c: c.self.shape,
        "independent": lambda c: c.self.rank - dims,
        "rules": [
            Rule("same format", lambda c: not c.gradOutput.format == c.self.format == c.gradInput.format),
            Rule("padded gradient", partial(_gradient_differs, dims=dims)),
            Rule("same batch", lambda c: c.gradOutput.shape[:-dims] != c.self.shape[:-dims], "unsettled"),
            Rule("only the first dimension empty", lambda c: 0 in c.self.shape[1:]),
            Rule("only the batch empty", lambda c: c.self.shape[-dims - 1] == 0, "disputed"),
            Rule("ends in time", lambda c: c.gradOutput.size > 300 << 20, "unsettled"),
            *rules,
        ],
        "forms": {label: partial(_with_gradient, form) for label, form in padding_forms("padding", dims).items()},
        # `self` gives only its shape. Whether a sum of the largest values overflows depends on its order.
        "data": dict.fromkeys(("gradOutput", "self"), Named("ordinary")),
        "notable": {"gradOutput": ["mean_2"]},
    }


def _on_ai_cpu(c: Call) -> bool:
    """CANN sends such pads to a kernel that adds in the tensor's own dtype, and has no bfloat16."""
    return min(c.padding) < 0 or (any(c.padding[2:]) and max(c.padding) > 7)


define(
    f"aclnnReplicationPad1dBackward{_PARAMETERS}",
    _backward(
        "replication",
        1,
        *REPLICABLE,
        Rule("16 bits on the AI CPU", lambda c: c.self.dtype.bits == 16 and _on_ai_cpu(c), "outside"),
    ),
)

define(
    f"aclnnReplicationPad2dBackward{_PARAMETERS}",
    _backward(
        "replication",
        2,
        *REPLICABLE,
        Rule("bfloat16 pad up to 7", lambda c: c.self.dtype is BFLOAT16 and any(c.padding[2:]) and max(c.padding) > 7),
        Rule("bfloat16 row pad up to 7", lambda c: c.self.dtype is BFLOAT16 and max(c.padding) > 7, "disputed"),
        Rule("float16 on the AI CPU", lambda c: c.self.dtype is FLOAT16 and _on_ai_cpu(c), "outside", since=(9, 0)),
    ),
)

define(f"aclnnReflectionPad1dBackward{_PARAMETERS}", _backward("reflection", 1, *REFLECTABLE))
