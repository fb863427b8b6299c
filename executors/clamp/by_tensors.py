"""Clamps by tensors. The operands are broadcast and promoted, whatever their rank, and cast to the output."""

from collections.abc import Callable, Sequence
from functools import partial

import torch

from .. import (
    BASE,
    BFLOAT16,
    BOOL,
    NEWER,
    NULL_POINTER,
    Alternative,
    Call,
    Contract,
    DType,
    Rule,
    any_status,
    broadcast_forms,
    define,
    promote_with_scalar,
    promoted,
)

LOW, HIGH = "clipValueMin", "clipValueMax"
A_BOUND = Rule("a bound", lambda c: not c.members(LOW, HIGH), status=NULL_POINTER)
_BOUND_DTYPES = (*BASE, BOOL)


def _other_zero(clamp: Callable[..., torch.Tensor], self: torch.Tensor, *bounds: torch.Tensor | None) -> torch.Tensor:
    """Where +0 meets -0, either is right."""
    result = clamp(self, *bounds)
    tied = torch.zeros_like(result, dtype=torch.bool)
    for operand in (each for each in (self, *bounds) if each is not None):
        tied |= (operand == result) & (operand.signbit() != result.signbit())
    return torch.where(tied, -result, result)


def _low_wins(self: torch.Tensor, low: torch.Tensor | None, high: torch.Tensor | None) -> torch.Tensor:
    """The formula of CANN's page. Where the bounds cross it gives the lower one, and torch the upper."""
    capped = self if high is None else torch.minimum(self, high)
    return capped if low is None else torch.maximum(capped, low)


def right_results(clamp: Callable[..., torch.Tensor]) -> list[Callable[..., torch.Tensor]]:
    """torch's golden, and then the others that are as right."""
    orders: list[Callable[..., torch.Tensor]] = [clamp, _low_wins] if clamp is torch.clamp else [clamp]
    return [*orders, *(partial(_other_zero, order) for order in orders)]


def _by_tensors(clamp: Callable[..., torch.Tensor], first: str, *bounds: str) -> Contract:
    alternatives = [Alternative(golden) for golden in right_results(clamp)[1:]]
    mixes: dict[str, Sequence[DType]] = dict.fromkeys(bounds, _BOUND_DTYPES)
    if first == "self":
        mixes["out"] = BASE
    else:
        # For these products the page cites the promotion of a tensor with a scalar.
        alternatives += [
            Alternative(golden, lambda c: promote_with_scalar(c.lead.dtype, c.args[bounds[0]].dtype), on=NEWER)
            for golden in right_results(clamp)
        ]
    return {
        "golden": clamp,
        "precision": "exact",
        "mixes": mixes,
        "compute": lambda c: promoted(c, *bounds),
        "rules": [Rule("rank 1 or more", lambda c: any(t.rank == 0 for t in c.members(first, *bounds)), "disputed")],
        # The source returns success for an empty operand before it has checked everything.
        "lenient": lambda c: any(tensor.size == 0 for tensor in c.members(first, *bounds)),
        "alternatives": alternatives,
        "forms": broadcast_forms(first, *bounds),
    }


define(
    "aclnnClampMaxTensor(const aclTensor* self, const aclTensor* max, aclTensor* out)",
    _by_tensors(torch.clamp_max, "self", "max"),
    torch_call=lambda self, max, out: torch.clamp_max(self, max, out=out),
)

define(
    "aclnnInplaceClampMaxTensor(aclTensor* selfRef, const aclTensor* max)",
    _by_tensors(torch.clamp_max, "selfRef", "max"),
    torch_call=torch.Tensor.clamp_max_,
)


def _skips_checks(c: Call) -> bool:
    """The source checks the promoted dtype only, so an older chip may take a bfloat16 bound."""
    bounds = c.members(LOW, HIGH)
    other_dtypes = {bound.dtype for bound in bounds} - {c.lead.dtype}
    return any(tensor.size == 0 for tensor in (c.lead, *bounds)) or BFLOAT16 in other_dtypes


define(
    "aclnnClampMinTensor(const aclTensor* self, const aclTensor* clipValueMin, aclTensor* out)",
    _by_tensors(torch.clamp_min, "self", LOW),
    torch_call=lambda self, low, out: torch.clamp_min(self, low, out=out),
    rules=any_status("rank", "output shape"),
    lenient=_skips_checks,
)

define(
    "aclnnInplaceClampMinTensor(aclTensor* selfRef, const aclTensor* clipValueMin)",
    _by_tensors(torch.clamp_min, "selfRef", LOW),
    torch_call=torch.Tensor.clamp_min_,
    lenient=_skips_checks,
)

define(
    "aclnnClampTensor(const aclTensor* self, const aclTensor* clipValueMin, const aclTensor* clipValueMax,"
    " aclTensor* out)",
    _by_tensors(torch.clamp, "self", LOW, HIGH),
    torch_call=lambda self, low, high, out: torch.clamp(self, low, high, out=out),
    optional=(LOW, HIGH),
    rules=[A_BOUND, Rule("rank", status=None)],
    lenient=_skips_checks,
    forms={
        **broadcast_forms("self", LOW, HIGH),
        "no-min": lambda shape: {LOW: None},
        "no-max": lambda shape: {HIGH: None},
    },
)
