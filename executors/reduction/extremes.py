"""All, Any and Max: reductions whose result a single element can decide."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import (
    BOOL,
    CANDIDATES,
    INT64,
    PRODUCTS,
    UINT8,
    Alternative,
    Call,
    Computed,
    Contract,
    Rule,
    Tensor,
    Uniform,
    always_fits,
    any_status,
    define,
    define_reduction,
    listed_dtypes,
    reduced_axes,
)

_ABOVE_ORDINARY = 101


def _with_one_odd(plant: Callable[..., torch.Tensor], self: Tensor, dims: list[int], share: float) -> Computed:
    """Random data would give long lines all the same result. Here this share of them has one element that decides it.

    That is the last in half of them. `plant` gets ordinary values and the mask of those elements.
    """
    axes = reduced_axes(dims, self.rank)
    line = [extent if axis in axes else 1 for axis, extent in enumerate(self.shape)]
    lines = tuple(1 if axis in axes else extent for axis, extent in enumerate(self.shape))
    length = math.prod(line)

    def planted(values: torch.Tensor, draws: torch.Tensor) -> torch.Tensor:
        is_odd = torch.arange(length).reshape(line) == draws.clamp(max=length - 1)
        return plant(values, is_odd & (draws < 2 * length))

    return Computed(planted, Tensor(self.dtype, self.shape), Tensor(INT64, lines, Uniform(0, 2 * length / share - 1)))


def _nonzero_where(values: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
    return values.masked_fill(values == 0, 1).masked_fill(~mask, 0)


def _logical(function: Callable[..., torch.Tensor], plant: Callable[..., torch.Tensor]) -> Contract:
    def torch_call(self: torch.Tensor, dims: list[int], keep: bool, out: torch.Tensor) -> torch.Tensor:
        """torch_npu takes one dimension or all, and torch makes several calls of any other set."""
        if len(dims) == 1:
            return function(self, dims[0], keep, out=out)
        if not keep and len(dims) in (0, self.dim()):
            return function(self, out=out)
        return function(self, dims or None, keep).to(out.dtype)

    return {
        "golden": lambda self, dims, keep: function(self != 0, dims or None, keep),
        "torch_call": torch_call,
        "precision": "exact",
        "fixed": {"out": (BOOL, UINT8)},
        "usual_data": {"self": lambda c: _with_one_odd(plant, c.self, c.dim, share=0.5)},
    }


define_reduction(
    "aclnnAll(const aclTensor* self, const aclIntArray* dim, bool keepdim, aclTensor* out)",
    _logical(torch.all, lambda values, is_odd: _nonzero_where(values, ~is_odd)),
    lenient=None,
    notable={"self": ["zero-last", "within_1e-30", "constant"]},
)

define_reduction(
    "aclnnAny(const aclTensor* self, const aclIntArray* dim, bool keepdim, aclTensor* out)",
    _logical(torch.any, _nonzero_where),
    rules=[
        *any_status("output shape"),
        Rule("distinct dims", outcome="unsettled"),
        Rule("bool output", lambda c: c.out.dtype is UINT8, "disputed"),
    ],
    notable={"self": ["zeros", "within_1e-30", "zero-rows"]},
)


def _with_one_largest(values: torch.Tensor, is_odd: torch.Tensor) -> torch.Tensor:
    return is_odd if values.dtype is torch.bool else values.masked_fill(is_odd, _ABOVE_ORDINARY)


def _max_preferring(zero: float, self: torch.Tensor) -> torch.Tensor:
    """Where +0 meets -0, either is the larger."""
    largest = self.max()
    has_that_zero = ((self == 0) & (self.signbit() == (math.copysign(1, zero) < 0))).any()
    return largest.masked_fill((largest == 0) & has_that_zero, zero)


def _is_float(c: Call) -> Any:
    return c.self.dtype.is_inexact


define(
    "aclnnMax(const aclTensor* self, aclTensor* out)",
    golden=torch.max,
    torch_call=lambda self, out: torch.max(self),
    precision="exact",
    shape=lambda c: (),
    mixes={"out": listed_dtypes("aclnnMax")},
    alternatives=[Alternative(partial(_max_preferring, zero), when=_is_float) for zero in (0.0, -0.0)],
    flushes=PRODUCTS,
    usual_data={"self": lambda c: _with_one_odd(_with_one_largest, c.self, [], share=0.75)},
    lenient=lambda c: c.self.size == 0 or c.out.size == 0,
    rules=[
        *any_status("rank"),
        Rule("output shape", lambda c: c.out.shape not in ((), (1,))),
        Rule("lossless output", lambda c: not always_fits(c.self.dtype, c.out.dtype), "unsettled"),
        Rule("some elements", lambda c: c.self.size == 0, "unsettled"),
    ],
    notable={"self": CANDIDATES},
)
