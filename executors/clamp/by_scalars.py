"""Clamps by scalars.

Up to A3, CANN converts the tensor and the bounds to the output's dtype and then compares. The 950 compares in the
promoted dtype, as most of the pages say, and converts afterwards. Either result is right.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import (
    BASE,
    BFLOAT16,
    FLOAT32,
    OLDER,
    Alternative,
    Call,
    Contract,
    DType,
    Rule,
    any_status,
    can_cast,
    define,
    lead_dtype,
)
from .by_tensors import A_BOUND, HIGH, LOW, right_results


def _output_dtype(c: Call) -> DType:
    return c.args.get("out", c.lead).dtype


def _promoted_dtype(c: Call) -> DType:
    inexact_bound = any(bound.dtype.is_inexact for bound in c.members(LOW, HIGH))
    return FLOAT32 if inexact_bound and not c.lead.dtype.is_inexact else c.lead.dtype


def _as_tensors(clamp: Callable[..., torch.Tensor], self: torch.Tensor, *bounds: Any) -> torch.Tensor:
    """How torch treats a scalar that is NaN has changed between its releases."""
    return clamp(self, *(None if bound is None else torch.tensor(bound, dtype=self.dtype) for bound in bounds))


def _by_scalars(clamp: Callable[..., torch.Tensor], *bounds: str) -> Contract:
    goldens = [partial(_as_tensors, golden) for golden in right_results(clamp)]
    return {
        "golden": goldens[0],
        "precision": "exact",
        "dtype": lead_dtype,
        "compute": _output_dtype,
        "converts": dict.fromkeys(bounds, _output_dtype),
        "alternatives": [
            *map(Alternative, goldens[1:]),
            *(Alternative(each, _promoted_dtype, dict.fromkeys(bounds, _promoted_dtype)) for each in goldens),
        ],
        "rules": [
            Rule("rank", status=None),
            Rule("rank 1 or more", lambda c: c.lead.rank == 0, "disputed"),
            Rule("promotion", lambda c: not can_cast(c.lead.dtype, _output_dtype(c)), status=None),
            Rule("promotion", lambda c: not can_cast(_promoted_dtype(c), _output_dtype(c)), "disputed"),
            Rule("bound dtype", lambda c: any(bound.dtype not in BASE for bound in c.members(*bounds)), "disputed"),
            Rule("bfloat16 bound", lambda c: BFLOAT16 in (s.dtype for s in c.members(*bounds)), "disputed", on=OLDER),
        ],
        # The source returns success for an empty tensor before it has checked the conversions.
        "lenient": lambda c: c.lead.size == 0,
    }


define(
    "aclnnClamp(const aclTensor* self, const aclScalar* clipValueMin, const aclScalar* clipValueMax, aclTensor* out)",
    _by_scalars(torch.clamp, LOW, HIGH),
    rules=[A_BOUND, *any_status("output shape")],
    torch_call=lambda self, low, high, out: torch.clamp(self, low, high, out=out),
    optional=(LOW, HIGH),
    mixes={"out": BASE},
    forms={
        "both": lambda shape: {LOW: 1.3, HIGH: 3.7},
        "around-zero": lambda shape: {LOW: -2.7, HIGH: 2.7},
        "crossed": lambda shape: {LOW: 3.7, HIGH: 1.3},
        "no-min": lambda shape: {LOW: None},
        "no-max": lambda shape: {HIGH: None},
    },
)

define(
    "aclnnClampMin(const aclTensor* self, const aclScalar* clipValueMin, aclTensor* out)",
    _by_scalars(torch.clamp_min, LOW),
    rules=any_status("output shape"),
    torch_call=lambda self, low, out: torch.clamp_min(self, low, out=out),
    mixes={"out": BASE},
)

define(
    "aclnnClampMax(const aclTensor* self, const aclScalar* clipValueMax, aclTensor* out)",
    _by_scalars(torch.clamp_max, HIGH),
    torch_call=lambda self, high, out: torch.clamp_max(self, high, out=out),
    mixes={"out": BASE},
)

define(
    "aclnnInplaceClampMax(const aclTensor* selfRef, const aclScalar* clipValueMax)",
    _by_scalars(torch.clamp_max, HIGH),
    torch_call=torch.Tensor.clamp_max_,
)
