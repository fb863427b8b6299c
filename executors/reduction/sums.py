"""Sums and means over a set of dimensions. The input is cast to `dtype` first, and no dimension means all."""

import math
from typing import Any

import torch

from .. import (
    BASE,
    BOOL,
    COMPLEX,
    FLOAT32,
    INT64,
    TERMS,
    Call,
    Contract,
    Rule,
    Unspecified,
    accumulator,
    always_fits,
    can_cast,
    crossed_forms,
    define_reduction,
    dims_forms,
    norm,
    reduced_axes,
    sizes,
)


def _terms(self: torch.Tensor, dims: list[int], keep: bool, dtype: Any) -> torch.Tensor:
    return norm(self, reduced_axes(dims, self.dim()), keep)


def _overflows(c: Call, self: torch.Tensor, dims: list[int], keep: bool, dtype: Any) -> Any:
    """Some order of adding the terms overflows. Narrow integers wrap, which gives one result in any order."""
    if c.dtype.bits < 32 and not c.dtype.is_inexact:
        return False
    limit = (accumulator(c.dtype) if c.dtype.is_inexact else c.dtype).limits[1]
    awkward = self.is_complex() and (~self.isfinite()).sum(dims, keep) > 0
    return (sizes(self).sum(dims, keep) > limit * 0.99) | awkward


_ADDS_IN_DTYPE: Contract = {
    "compute": lambda c: c.dtype,
    "notable": {"self": TERMS},
    "unspecified": [Unspecified(_overflows)],
    "rules": [Rule("no empty complex", lambda c: c.self.size == 0 and c.out.dtype in COMPLEX, status=None)],
}


_SUMMABLE = (*BASE, BOOL, *COMPLEX)
_AVERAGEABLE = (*BASE, *COMPLEX)

define_reduction(
    "aclnnReduceSum(const aclTensor* self, const aclIntArray* dims, bool keepDims, aclDataType dtype, aclTensor* out)",
    _ADDS_IN_DTYPE,
    rules=[Rule("lossless input", lambda c: not always_fits(c.self.dtype, c.dtype), "unsettled")],
    golden=lambda self, dims, keep, dtype: self.sum(dims, keep),
    torch_call=lambda self, dims, keep, dtype, out: torch.sum(self, dims, keep, dtype=dtype, out=out),
    mixes={"dtype": _SUMMABLE},
    scale=_terms,
    forms=crossed_forms(
        dims_forms("dims"),
        keepDims=[False, True],
        dtype=[lambda own: own if own.is_inexact else INT64, lambda own: own, lambda own: own],
    ),
)


def _mean_term(self: torch.Tensor, dims: list[int], keep: bool, dtype: Any) -> torch.Tensor:
    return _terms(self, dims, keep, dtype) / max(
        math.prod(self.shape[dim] for dim in reduced_axes(dims, self.dim())), 1
    )


def _mean_call(self: torch.Tensor, dim: list[int], keep: bool, dtype: torch.dtype, out: torch.Tensor) -> torch.Tensor:
    """torch's own kernel does not cast the input to a 16-bit dtype first."""
    return torch.mean(self if self.device.type == "npu" else self.to(dtype), dim, keep, dtype=dtype, out=out)


define_reduction(
    "aclnnMean(const aclTensor* self, const aclIntArray* dim, bool keepDim, aclDataType dtype, aclTensor* out)",
    _ADDS_IN_DTYPE,
    rules=[
        Rule("input casts", lambda c: not can_cast(c.self.dtype, c.dtype)),
        # Nothing says how a mean is rounded to an integer.
        Rule("inexact dtype", lambda c: not c.dtype.is_inexact, "unsettled"),
    ],
    golden=lambda self, dim, keep, dtype: self.mean(dim, keep),
    torch_call=_mean_call,
    mixes={"dtype": _AVERAGEABLE, "out": _AVERAGEABLE},
    scale=_mean_term,
    forms=crossed_forms(
        dims_forms("dim"), keepDim=[False, True], dtype=[lambda own: own if own.is_inexact else FLOAT32]
    ),
)
