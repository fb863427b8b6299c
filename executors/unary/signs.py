"""Signs and negations, which are exact for real numbers."""

from collections.abc import Callable
from dataclasses import replace

import torch

from .. import (
    BASE,
    BEFORE_THE_950,
    BFLOAT16,
    BOOL,
    COMPLEX,
    COMPLEX64,
    Alternative,
    Call,
    Contract,
    Property,
    Rule,
    Unspecified,
    awkward_complex,
    define_unary,
    listed_dtypes,
)
from .outputs import cast_unchecked

# torch_npu has no other way to do these in place.
_EXACT_IN_PLACE: Contract = {"precision": "exact", "may_alias": {"out": "self"}}
_AWKWARD = Unspecified(lambda c, self: awkward_complex(c.lead.dtype, self))


def _rounded_if_complex(function: Callable[[torch.Tensor], torch.Tensor], output: str) -> Property:
    """The size of a complex number is a root, so it gets the tolerance of its parts' dtype."""

    def is_close(c: Call, self: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
        due = function(self.to(torch.complex128))
        rtol = 2.0**-10 if c.lead.dtype is COMPLEX64 else 2.0**-30
        return torch.isclose(result.to(due.dtype), due, rtol=rtol, atol=0, equal_nan=True)

    return Property("right but for rounding", output, holds=is_close, when=lambda c: c.lead.dtype in COMPLEX)


def _parts_negated(z: torch.Tensor) -> torch.Tensor:
    """torch may subtract a complex number from 0 instead, which gives the other zero."""
    return torch.complex(-z.real, -z.imag)


define_unary(
    "aclnnNeg",
    _EXACT_IN_PLACE,
    cast_unchecked(listed_dtypes("aclnnNeg")),
    aten="neg",
    may_saturate=True,
    alternatives=[
        Alternative(golden, when=lambda c: c.self.dtype in COMPLEX) for golden in (_parts_negated, lambda z: 0 - z)
    ],
)

# The source answers a null pointer with 561103, and the page with 161001.
define_unary("aclnnBitwiseNot", _EXACT_IN_PLACE, aten="bitwise_not", rules=[Rule("null", status=None)])

define_unary(
    "aclnnLogicalNot",
    aten="logical_not",
    precision="exact",
    mixes={"out": (*BASE, BOOL)},
    compute=None,
    dtype=lambda c: BOOL,
    rules=[Rule("rank", outcome="disputed")],
)


def _awkward_even_if_scaled(c: Call, self: torch.Tensor) -> torch.Tensor:
    """From 9.1, the 950 scales the parts of complex64 before it squares them."""
    awkward = awkward_complex(c.lead.dtype, self)
    if c.lead.dtype is not COMPLEX64:
        return awkward
    size = self.to(torch.complex128).abs()
    return awkward & ~((size > 2.0**-100) & (size < 2.0**126))


define_unary(
    "aclnnAbs",
    aten="abs",
    golden=lambda self: self if self.dtype is torch.bool else self.abs(),
    precision="exact",
    dtype=lambda c: c.self.dtype.part,
    may_saturate=True,
    properties=[_rounded_if_complex(torch.abs, "out")],
    unspecified=[
        replace(_AWKWARD, on=BEFORE_THE_950),
        replace(_AWKWARD, until=(9, 0)),
        Unspecified(_awkward_even_if_scaled),
    ],
)

define_unary(
    "aclnnSign(const aclTensor* self, aclTensor* result)",
    aten="sgn",
    precision="exact",
    properties=[_rounded_if_complex(torch.sgn, "result")],
    # The page gives no sign to NaN, and none to the zero that -0 becomes.
    alternatives=[Alternative(lambda self: torch.where((self == 0) | self.isnan(), self, self.sgn()))],
    unspecified=[_AWKWARD],
    lenient=lambda c: c.self.dtype is BFLOAT16 and c.result.dtype is not BFLOAT16,
    rules=[Rule("rank", outcome="disputed"), Rule("rank 1 or more", lambda c: c.self.rank == 0, "disputed")],
)
