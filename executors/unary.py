"""Functions of one tensor. Integers are computed as float32, and the result is cast to the output."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from . import (
    BASE,
    BOOL,
    CANCELLATION,
    COMPLEX,
    FLOAT32,
    FLOAT64,
    FLOATS,
    PRODUCTS,
    Call,
    Contract,
    DType,
    Rule,
    Uniform,
    Unspecified,
    awkward_complex,
    define,
    unchecked_output,
)

_INEXACT = (*FLOATS, FLOAT64, *COMPLEX)
_NUMBERS = (*BASE, BOOL, *COMPLEX)
# Negative values give NaN, which would leave the products that saturate with no case at all.
_POSITIVE = {"self": Uniform(0.05, 9)}


def _floating(c: Call) -> DType:
    return c.self.dtype if c.self.dtype.is_inexact else FLOAT32


def _function(aten: str, outputs: Sequence[DType], awkward: Callable[..., Any]) -> Contract:
    """`awkward` marks the complex operands on which libraries differ, beyond the very large and small."""
    return {
        "aten": aten,
        "mixes": {"out": outputs},
        "compute": _floating,
        "flushes": PRODUCTS,
        "unspecified": [Unspecified(lambda c, z: z.is_complex() and awkward_complex(c.self.dtype, z) | awkward(z))],
    }


def _far_out(z: torch.Tensor) -> torch.Tensor:
    """The exponential of the real part may overflow, and the angle be too large to reduce."""
    return z.abs() > 80


def _on_the_cut(z: torch.Tensor) -> torch.Tensor:
    return (z.imag == 0) & (z.real <= 0)


define(
    "aclnnExp(const aclTensor* self, aclTensor* out)",
    _function("exp", _INEXACT, _far_out),
    lenient=lambda c: unchecked_output(c, _NUMBERS),
)

define(
    "aclnnLog(const aclTensor* self, aclTensor* out)",
    _function("log", _INEXACT, _on_the_cut),
    scale=lambda self: CANCELLATION,
    usual_data=_POSITIVE,
    rules=[
        Rule("rank 1 or more", lambda c: c.self.rank == 0, "disputed"),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
        # The page warns that such a call may time out.
        Rule(
            "no long run of short rows", lambda c: c.self.size > 1e6 and math.prod(c.self.shape[-2:]) < 16, "unsettled"
        ),
    ],
)

define(
    "aclnnSqrt(const aclTensor* self, aclTensor* out)",
    _function("sqrt", _INEXACT, _on_the_cut),
    usual_data=_POSITIVE,
    lenient=lambda c: unchecked_output(c, _NUMBERS),
)

define(
    "aclnnTanh(const aclTensor* self, aclTensor* out)",
    _function("tanh", FLOATS, _far_out),
    scale=lambda self: CANCELLATION,
)

define(
    "aclnnSigmoid(const aclTensor* self, aclTensor* out)",
    _function("sigmoid", _INEXACT, lambda z: _far_out(z) | (z.sigmoid().abs() > 16)),
    scale=lambda self: CANCELLATION,
    lenient=lambda c: unchecked_output(c, _NUMBERS),
    rules=[Rule("rank", status=None), Rule("promotion", outcome="unsettled")],
)

define(
    "aclnnGelu(const aclTensor* self, aclTensor* out)",
    golden=lambda self: torch.nn.functional.gelu(self, approximate="tanh"),
    torch_call=lambda self, out: torch.ops.aten.gelu.out(self, approximate="tanh", out=out),
    scale=lambda self: self * CANCELLATION,
    # The formula gives NaN for minus infinity, and its limit is 0.
    unspecified=[Unspecified(lambda c, self: self == -math.inf)],
    flushes=PRODUCTS,
)
