"""Fills."""

import torch

from ..golden.dtypes import BASE, BOOL, COMPLEX, ORDINARY, WIDE_UNSIGNED
from .contract.call import Call
from .contract.operator import Rule, Support, lead_dtype, promoted
from .contract.products import CLASSIC, NEWER, by_generation
from .contract.registry import define


def _complex_with(c: Call) -> bool:
    """The page refuses these pairs, and CANN's promotion table allows them."""
    dtypes = {c.selfRef.dtype, c.value.dtype}
    return bool(dtypes & set(COMPLEX)) and bool(dtypes & {BOOL, *WIDE_UNSIGNED})


define(
    "aclnnInplaceFillScalar(aclTensor* selfRef, const aclScalar* value)",
    golden=lambda self, value: torch.full_like(self, value),
    torch_call=torch.Tensor.fill_,
    precision="moves",
    products=CLASSIC,
    dtypes=[*by_generation((*BASE, *COMPLEX, BOOL)), Support(WIDE_UNSIGNED, on=NEWER, since=(9, 1))],
    overwrites=True,
    mixes={"value": ORDINARY},
    converts={"value": lead_dtype},
    rules=[
        Rule("value promotes", lambda c: promoted(c, "value") is None),
        Rule("complex with bool or unsigned", _complex_with, "disputed"),
    ],
)
