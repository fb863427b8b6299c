"""Sums, products and quotients. The operands are broadcast and promoted, and the result is cast to the output."""

from collections.abc import Callable
from typing import Any

import torch

from . import (
    BASE,
    BEFORE_THE_950,
    BOOL,
    COMPLEX,
    COMPLEX64,
    COMPLEX128,
    FLOAT32,
    FLOAT64,
    INT64,
    OLDER,
    PRODUCTS,
    Alternative,
    Call,
    Contract,
    DType,
    Number,
    Rule,
    Unspecified,
    any_status,
    awkward_complex,
    broadcast_forms,
    can_cast,
    crossed_forms,
    define,
    promote_with_scalar,
    promoted,
    unchecked_output,
    usual_scalar_dtype,
)

NUMBERS = (*BASE, BOOL, *COMPLEX)
Compute = Callable[[Call], Any]


def _common(c: Call) -> Any:
    return promoted(c, "other")


def _awkward(compute: Compute) -> Unspecified:
    return Unspecified(lambda c, *operands: awkward_complex(compute(c), *operands))


def _scaled(self: torch.Tensor, other: Any, alpha: Number) -> torch.Tensor:
    other = torch.as_tensor(other, dtype=self.dtype)
    return other if alpha == 1 else other * torch.as_tensor(alpha, dtype=self.dtype)


def _add(self: torch.Tensor, other: Any, alpha: Number) -> torch.Tensor:
    return self + _scaled(self, other, alpha)


def _rounded_addend(self: torch.Tensor, other: Any, alpha: Number) -> Any:
    """A product or a scalar may be rounded before it is added, so the error scales with it."""
    return None if alpha == 1 and isinstance(other, torch.Tensor) else _scaled(self, other, alpha) * 1.0


def _lost_addend(compute: Compute) -> Unspecified:
    """CANN takes a NaN alpha for 1, may form the product in the narrow dtype, and takes integers through float32."""

    def where(c: Call, self: torch.Tensor, other: Any, alpha: Number) -> Any:
        alpha = alpha if compute(c).is_inexact else c.alpha.value
        if alpha == 1 and (isinstance(other, torch.Tensor) or compute(c).is_inexact):
            return False
        addend = torch.as_tensor(other, dtype=torch.complex128).abs() * abs(alpha)
        if compute(c).is_inexact:
            return ~(addend < compute(c).limits[1])
        return addend + (0 if alpha == 1 else self.double().abs()) > 2**24

    return Unspecified(where)


def _alpha_misfits(c: Call, compute: Compute) -> bool:
    return not can_cast(c.alpha.dtype, INT64 if compute(c) is BOOL else compute(c))


def _whole_alpha(tensor: DType, value: Number) -> DType:
    return INT64 if value == 1 and not isinstance(value, bool) else usual_scalar_dtype(tensor, value)


def _working(compute: Compute) -> Compute:
    return lambda c: FLOAT32 if compute(c).kind == "float" and compute(c).bits < 32 else compute(c)


def _sum(compute: Compute, *scalars: str) -> Contract:
    """What aclnnAdd and aclnnAdds share."""

    def foreign(c: Call) -> bool:
        return any(dtype not in NUMBERS for dtype in c.dtypes(*scalars))

    return {
        "golden": _add,
        "torch_call": lambda self, other, alpha, out: torch.add(self, other, alpha=alpha, out=out),
        "compute": compute,
        "converts": dict.fromkeys(scalars, compute),
        "scalar_dtype": _whole_alpha,
        "scale": _rounded_addend,
        "unspecified": [_lost_addend(compute), _awkward(compute)],
        "flushes": OLDER,
        "may_saturate": True,
        "lenient": lambda c: foreign(c) or unchecked_output(c, NUMBERS),
        "rules": [
            Rule("alpha casts", lambda c: _alpha_misfits(c, compute)),
            Rule("scalar dtype", foreign, "unsettled"),
        ],
    }


define(
    "aclnnAdd(const aclTensor* self, const aclTensor* other, const aclScalar* alpha, aclTensor* out)",
    _sum(_common, "alpha"),
    mixes={"other": NUMBERS, "out": NUMBERS},
    alternatives=[Alternative(converts={"alpha": _working(_common)})],
    forms=crossed_forms(broadcast_forms("self", "other"), alpha=[1, 2.5, 1, -1, 1]),
)


def _with_scalar(c: Call) -> Any:
    """The narrower of what the 950 and the other products compute in."""
    narrow = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}.get(c.other.dtype, c.other.dtype)
    return promote_with_scalar(c.self.dtype, narrow)


define(
    "aclnnAdds(const aclTensor* self, const aclScalar* other, const aclScalar* alpha, aclTensor* out)",
    _sum(_with_scalar, "other", "alpha"),
    mixes={"out": NUMBERS},
    alternatives=[
        Alternative(converts={"other": _with_scalar, "alpha": _working(_with_scalar)}),
        # The 950 keeps a scalar in float32, and the page promotes it in full on the other products.
        *(
            Alternative(compute=wider, converts={"other": wider, "alpha": wider})
            for wider in (_working(_with_scalar), lambda c: _common(c) or _with_scalar(c))
        ),
    ],
    forms={"plain": lambda shape: {"alpha": 1}, "scaled": lambda shape: {"alpha": -3}},
)

define(
    "aclnnMul(const aclTensor* self, const aclTensor* other, aclTensor* out)",
    aten="mul.Tensor",
    mixes={"other": NUMBERS, "out": NUMBERS},
    compute=_common,
    unspecified=[_awkward(_common)],
    flushes=OLDER,
    may_saturate=True,
    rules=[
        *any_status("rank", "output shape"),
        Rule("promotion", on=BEFORE_THE_950),
        Rule("promotion", outcome="unsettled", on=("950",)),
        Rule("common dtype", lambda c: _common(c) is None),
    ],
    forms=broadcast_forms("self", "other"),
)


def _quotient(c: Call) -> Any:
    common = _common(c)
    return common if common is None or common.is_inexact else FLOAT32


define(
    "aclnnDiv(const aclTensor* self, const aclTensor* other, aclTensor* out)",
    aten="div.Tensor",
    mixes={"other": NUMBERS, "out": NUMBERS},
    compute=_quotient,
    unspecified=[_awkward(_quotient), Unspecified(lambda c, self, other: (other == 0) & other.is_complex())],
    flushes=PRODUCTS,
    lenient=lambda c: unchecked_output(c, NUMBERS),
    rules=[
        *any_status("output shape"),
        Rule("promotion", lambda c: _common(c) is None or not can_cast(_common(c), c.out.dtype)),
        Rule("integer quotient", lambda c: not c.out.dtype.is_inexact, "unsettled"),
    ],
    forms=broadcast_forms("self", "other"),
)
