"""Activations."""

import math
from typing import Any

import torch
from torch.nn import functional

from .. import (
    BASE,
    BEFORE_THE_950,
    BOOL,
    CANCELLATION,
    FLOAT32,
    FLOAT64,
    FLOATS,
    GATES,
    INT32,
    Alternative,
    Call,
    Contract,
    Rule,
    Unspecified,
    around,
    define_unary,
    lead_dtype,
    listed_dtypes,
)
from .outputs import cast_unchecked

# x times a gate gives NaN for minus infinity, and its limit is 0.
_GATED: Contract = {"unspecified": [Unspecified(lambda c, self: self == -math.inf)]}
# The pages stop at rank 8, and the source does not.
_ANY_RANK = Rule("rank", outcome="disputed")
# The largest exponent whose power float32 holds.
_LARGEST_EXPONENT = 88


def _factors(*names: str) -> Contract:
    """Scalars that a kernel gets as float32. With extreme ones, the order of its steps decides the result."""

    def is_extreme(value: Any) -> bool:
        return value != 0 and not 2.0**-32 <= abs(value) <= 2.0**32

    return {
        "converts": dict.fromkeys(names, lambda c: FLOAT32),
        "rules": [Rule("moderate factors", lambda c: any(is_extreme(s.value) for s in c.members(*names)), "outside")],
    }


def _cast_to_float(*names: str) -> Rule:
    """The source asks whether the scalars can be cast to a float, which is certain only for these dtypes."""
    return Rule("castable scalars", lambda c: not set(c.dtypes(*names)) <= {*BASE, BOOL}, "disputed")


def _ramp_scale(self: torch.Tensor) -> torch.Tensor:
    """x / 6 + 1 / 2 cancels near -3, and kernels compute it in the tensor's own dtype."""
    return torch.where(self.abs() <= 3, 0.5, 0.0)


def _elu_scale(self: torch.Tensor, alpha: float, scale: float, input_scale: float) -> torch.Tensor:
    """exp(x) - 1 cancels near 0. The product of the factors may be beyond float32."""
    return torch.tensor(alpha * scale * CANCELLATION, dtype=torch.float64).where(self <= 0, 0)


def _hardsigmoid(self: torch.Tensor) -> torch.Tensor:
    return functional.hardsigmoid(self) if self.is_floating_point() else (self >= 3).to(self.dtype)


def _at_the_threshold(product: torch.Tensor, threshold: float) -> torch.Tensor:
    """Where rounding a product to float32 may put it on either side."""
    return (product != threshold) & torch.isclose(product, torch.full_like(product, threshold), rtol=2.0**-22, atol=0)


def _softplus_points(c: Call) -> tuple[str, ...]:
    """Where it becomes the identity, where its exponential overflows, and where that is lost beside 1."""
    beta = c.beta.value.real or 1
    return around(*(point / beta for point in (c.threshold.value.real, 11.09, 88.7, -16.6)))


def _beyond_float32(c: Call, self: torch.Tensor, threshold: float, value: float) -> Any:
    """The page of aclnnThreshold warns that int32 is exact only where float32 is."""
    if c.self.dtype is not INT32:
        return False
    return (self.double().abs() > 2**24) | ((self <= threshold) & (abs(value) > 2**24))


define_unary(
    "aclnnGelu",
    _GATED,
    golden=lambda self: functional.gelu(self, approximate="tanh"),
    torch_call=lambda self, out: torch.ops.aten.gelu.out(self, approximate="tanh", out=out),
    scale=lambda self: self * CANCELLATION,
    # The exponential overflows float32 at 10.06. The cube overflows float16 at 40.3, and the square at 256.
    notable={"self": around(0, -3, -5, -10.06, 10.06, 40.3, -256)},
)

define_unary(
    "aclnnSilu",
    _GATED,
    aten="silu",
    scale=lambda self: self.clamp(min=-2 * _LARGEST_EXPONENT) * CANCELLATION,
    may_alias={"out": "self"},
    rules=[_ANY_RANK],
    notable={"self": GATES},
)

define_unary(
    "aclnnRelu(const aclTensor* self, const aclTensor* out)",
    aten="relu",
    precision="exact",
    alternatives=[Alternative(lambda self: self.masked_fill(self <= 0, 0))],  # torch keeps -0, and the page gives 0
    in_place=True,
    notable={"self": around(0)},
)

define_unary(
    "aclnnHardsigmoid",
    aten="hardsigmoid",
    golden=_hardsigmoid,
    scale=_ramp_scale,
    # The page does not say which way an integer result is rounded.
    alternatives=[Alternative(lambda self: (self > -3).to(self.dtype), when=lambda c: c.self.dtype is INT32)],
    notable={"self": around(-3, 3)},
)

define_unary(
    "aclnnHardswish(const aclTensor* self, const aclTensor* out)",
    _GATED,
    aten="hardswish",
    golden=lambda self: self * functional.hardsigmoid(self),  # torch's own overflows at 6 x
    mixes={"out": FLOATS},
    scale=lambda self: self * _ramp_scale(self),
    rules=[_ANY_RANK],
    notable={"self": around(-3, 0, 3, 65504 / 6)},
)

define_unary(
    "aclnnLeakyRelu(const aclTensor* self, const aclScalar* negativeSlope, aclTensor* out)",
    cast_unchecked((*FLOATS, FLOAT64)),
    _factors("negativeSlope"),
    aten="leaky_relu",
    tries={"negativeSlope": [0.01, 0.2, 3.0, -0.5]},
    alternatives=[Alternative(converts={"negativeSlope": lead_dtype})],
    notable={"self": around(0, -30_000)},
)

define_unary(
    "aclnnElu(const aclTensor* self, const aclScalar* alpha, const aclScalar* scale, const aclScalar* inputScale, "
    "aclTensor* out)",
    cast_unchecked((*FLOATS, FLOAT64)),
    _factors("alpha", "scale", "inputScale"),
    aten="elu",
    forms={
        "celu": lambda shape: {"alpha": 2.0, "scale": 1.0, "inputScale": 0.5},
        "elu": lambda shape: {"alpha": 1.0, "scale": 1.0, "inputScale": 1.0},
        "selu": lambda shape: {"alpha": 1.6732632, "scale": 1.050701, "inputScale": 1.0},
    },
    scale=_elu_scale,
    unspecified=[Unspecified(lambda c, self, alpha, scale, rate: (self < 0) & (self * rate > _LARGEST_EXPONENT))],
    rules=[_cast_to_float("alpha", "scale", "inputScale")],
    # A series stands in for exp(x) - 1 within 0.1. The branch that is not taken overflows at 11.09 or 88.7.
    notable={"self": around(0, -0.1, -17, -88.7, 11.09, 88.7)},
)

define_unary(
    "aclnnSoftplus(const aclTensor* self, const aclScalar* beta, const aclScalar* threshold, aclTensor* out)",
    cast_unchecked(FLOATS),
    _factors("beta"),
    aten="softplus",
    tries={"beta": [1.0, 2.5, -0.5], "threshold": [20.0, 1.0]},
    converts=dict.fromkeys(("beta", "threshold"), lambda c: FLOAT32),
    scale=lambda self, beta, threshold: CANCELLATION / beta if beta else 0.0,
    unspecified=[
        Unspecified(lambda c, self, beta, limit: (self * beta > _LARGEST_EXPONENT) & ~(self * beta > limit)),
        Unspecified(lambda c, self, beta, limit: _at_the_threshold(self.double() * beta, limit)),
    ],
    rules=[Rule("nonzero beta", lambda c: c.beta.value == 0, "outside"), _cast_to_float("beta", "threshold")],
    notable={"self": _softplus_points},
)

define_unary(
    "aclnnThreshold(const aclTensor* self, const aclScalar* threshold, const aclScalar* value, aclTensor* out)",
    cast_unchecked(listed_dtypes("aclnnThreshold")),
    aten="threshold",
    precision="exact",
    tries={"threshold": [1.0, 0.0], "value": [7.0, 0.0]},
    converts=dict.fromkeys(("threshold", "value"), lead_dtype),
    alternatives=[
        # torch keeps NaN, and the page's formula replaces it.
        Alternative(lambda self, threshold, value: self.masked_fill(~(self > threshold), value)),
        # The page promotes the tensor with the scalars, and the source converts them to its dtype.
        Alternative(
            compute=lambda c: FLOAT32,
            converts=dict.fromkeys(("threshold", "value"), lambda c: FLOAT32),
            when=lambda c: any(dtype.is_inexact for dtype in c.dtypes("threshold", "value")),
        ),
    ],
    unspecified=[Unspecified(_beyond_float32)],
    rules=[Rule("promotion", on=BEFORE_THE_950), Rule("promotion", outcome="unsettled", on=("950",))],
    in_place=True,
)
