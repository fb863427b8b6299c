"""Elementary functions. Integers are computed as float32, and the result is cast to the output."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch

from .. import (
    BASE,
    BOOL,
    CANCELLATION,
    COMPLEX,
    EXPONENTS,
    FLOAT64,
    FLOATS,
    GATES,
    Alternative,
    Call,
    Contract,
    DType,
    Rule,
    Uniform,
    Unspecified,
    around,
    define_unary,
    unchecked_output,
)
from .outputs import INEXACT

_UNCHECKED: Contract = {"lenient": lambda c: unchecked_output(c, (*BASE, BOOL, *COMPLEX))}
# Negative values give NaN, which would leave the products that saturate with no case at all.
_POSITIVE: Contract = {"usual_data": {"self": Uniform(0.05, 9)}}
# The source lets a complex result go to a real output.
_ANY_CAST = Rule("promotion", outcome="unsettled")

# Roots and logarithms take the exponent apart, and scale subnormal numbers first.
_OVER_ALL_EXPONENTS: Contract = {"notable": {"self": around(0, 1, 2.0**-14, 65504, 1e-30, 1e30)}}
# Zeros of the sine and the cosine, and ever larger angles to reduce.
_ANGLES = around(0, math.pi / 2, math.pi, -100 * math.pi, 30_000, 1e6)


def _function(aten: str, awkward: Callable[..., Any], outputs: Sequence[DType] = INEXACT) -> Contract:
    """`awkward` marks the complex operands on which libraries differ, beyond the very large and small."""
    return {"aten": aten, "mixes": {"out": outputs}, "unspecified": [_if_complex(awkward)]}


def _if_complex(awkward: Callable[..., Any]) -> Unspecified:
    return Unspecified(lambda c, z: z.is_complex() and awkward(z))


def _far_out(z: torch.Tensor) -> torch.Tensor:
    """The exponential of the real part may overflow, and the angle be too large to reduce."""
    return z.abs() > 80


def _on_the_cut(z: torch.Tensor) -> torch.Tensor:
    return (z.imag == 0) & (z.real <= 0)


def _wave(aten: str) -> Contract:
    """The pages promise no precision for a large angle. Reducing one errs by a few steps of 1."""
    return {
        "aten": aten,
        "mixes": {"out": INEXACT},
        "scale": lambda angle: angle.abs().clamp(max=1) * CANCELLATION,
        "unspecified": [
            _if_complex(_far_out),
            Unspecified(_angle_beyond(1e7)),
            Unspecified(_angle_beyond(65504), on=("310P", "310B")),
        ],
        "rules": [_ANY_CAST],
    }


def _angle_beyond(limit: float) -> Callable[[Call, torch.Tensor], Any]:
    return lambda c, angle: c.lead.dtype is not FLOAT64 and angle.abs() > limit


define_unary("aclnnExp", _function("exp", _far_out), _UNCHECKED, in_place=True, notable={"self": EXPONENTS})
define_unary("aclnnSqrt", _function("sqrt", _on_the_cut), _POSITIVE, _OVER_ALL_EXPONENTS, _UNCHECKED)
define_unary(
    "aclnnTanh",
    _function("tanh", _far_out, FLOATS),
    scale=lambda self: CANCELLATION,
    # A polynomial serves below 0.6, and 1 beyond 9.01. exp(2 x) overflows float16 at 5.55, and float32 at 44.4.
    notable={"self": around(0, 0.6, -0.6, 5.55, 9.0109138, -9.0109138, 44.4, -44.4)},
)
define_unary(
    "aclnnReciprocal",
    _function("reciprocal", lambda z: z == 0),
    rules=[_ANY_CAST],
    notable={"self": around(0, 1 / 65504, 2.0**14, -65504, 1e-30, 1e30)},
)
define_unary("aclnnSin", _wave("sin"), _UNCHECKED, in_place=True, notable={"self": _ANGLES})
define_unary(
    "aclnnCos(const aclTensor* input, aclTensor* out)", _wave("cos"), in_place=True, notable={"input": _ANGLES}
)

define_unary(
    "aclnnLog",
    _function("log", _on_the_cut),
    _POSITIVE,
    _OVER_ALL_EXPONENTS,
    scale=lambda self: CANCELLATION,
    rules=[
        Rule("rank 1 or more", lambda c: c.self.rank == 0, "disputed"),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
        # The page warns that such a call may time out.
        Rule(
            "no long run of short rows", lambda c: c.self.size > 1e6 and math.prod(c.self.shape[-2:]) < 16, "unsettled"
        ),
    ],
)

define_unary(
    "aclnnSigmoid",
    _function("sigmoid", lambda z: _far_out(z) | (z.sigmoid().abs() > 16)),
    _UNCHECKED,
    scale=lambda self: CANCELLATION,
    rules=[Rule("rank", status=None), _ANY_CAST],
    notable={"self": GATES},
)

define_unary(
    "aclnnRsqrt",
    _POSITIVE,
    _OVER_ALL_EXPONENTS,
    _UNCHECKED,
    aten="rsqrt",
    mixes={"out": INEXACT},
    # The source converts integers to the output's dtype, and not to float32.
    alternatives=[Alternative(compute=lambda c: c.out.dtype, when=lambda c: not c.self.dtype.is_inexact)],
    unspecified=[
        _if_complex(_on_the_cut),
        Unspecified(lambda c, x: c.out.dtype in COMPLEX and not c.self.dtype.is_inexact and x <= 0),
    ],
    rules=[_ANY_CAST],
)
