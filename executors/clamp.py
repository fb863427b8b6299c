"""Clamps. The operands are broadcast and promoted, whatever their rank, and the result is cast to the output."""

from typing import Any

import torch

from ..golden.conversion import promote_with_scalar
from ..golden.dtypes import BASE, BOOL
from .contract.forms import broadcast_forms
from .contract.operator import Alternative, Rule, promoted
from .contract.products import CLASSIC, NEWER, by_generation
from .contract.registry import define


def _other_zero(self: torch.Tensor, bound: torch.Tensor) -> torch.Tensor:
    """Where +0 meets -0, either is right."""
    result = torch.clamp_max(self, bound)
    return torch.where((self == bound) & (self.signbit() != bound.signbit()), -result, result)


_CLAMP_MAX: dict[str, Any] = {
    "golden": torch.clamp_max,
    "precision": "exact",
    "products": CLASSIC,
    "dtypes": by_generation(BASE),
    "compute": lambda c: promoted(c, "max"),
    "rules": [Rule("rank 1 or more", lambda c: c.lead.rank == 0 or c.max.rank == 0, "disputed")],
    # The source returns success for an empty operand before it has checked everything.
    "lenient": lambda c: c.lead.size == 0 or c.max.size == 0,
}

define(
    "aclnnClampMaxTensor(const aclTensor* self, const aclTensor* max, aclTensor* out)",
    **_CLAMP_MAX,
    torch_call=lambda self, max, out: torch.clamp_max(self, max, out=out),
    mixes={"max": (*BASE, BOOL), "out": BASE},
    alternatives=[Alternative(_other_zero)],
    forms=broadcast_forms("self", "max"),
)

define(
    "aclnnInplaceClampMaxTensor(aclTensor* selfRef, const aclTensor* max)",
    **_CLAMP_MAX,
    torch_call=torch.Tensor.clamp_max_,
    mixes={"max": (*BASE, BOOL)},
    alternatives=[
        Alternative(_other_zero),
        # For these products the page cites the promotion of a tensor with a scalar.
        *(
            Alternative(golden, lambda c: promote_with_scalar(c.lead.dtype, c.max.dtype), on=NEWER)
            for golden in (None, _other_zero)
        ),
    ],
    forms=broadcast_forms("selfRef", "max"),
)
