"""Sums and means over a set of dimensions. The input is cast to `dtype` first, and no dimension means all."""

import math
from typing import Any

import torch

from . import (
    BASE,
    BOOL,
    COMPLEX,
    FLOAT32,
    INT64,
    PRODUCTS,
    Call,
    Contract,
    Rule,
    Shape,
    Unspecified,
    accumulator,
    any_status,
    can_cast,
    crossed_forms,
    define,
    dims_forms,
    norm,
    sizes,
    valid_dim,
)


def _axes(dims: list[int], rank: int) -> list[int]:
    return sorted({dim % rank for dim in dims} or range(rank)) if rank else []


def _reduced(shape: Shape, dims: list[int], keep: bool) -> Shape:
    axes = _axes(dims, len(shape))
    return tuple(1 if dim in axes else extent for dim, extent in enumerate(shape) if keep or dim not in axes)


def _terms(self: torch.Tensor, dims: list[int], keep: bool, dtype: Any) -> torch.Tensor:
    return norm(self, _axes(dims, self.dim()), keep)


def _overflows(c: Call, self: torch.Tensor, dims: list[int], keep: bool, dtype: Any) -> Any:
    """Some order of adding the terms overflows. Narrow integers wrap, which gives one result in any order."""
    if c.dtype.bits < 32 and not c.dtype.is_inexact:
        return False
    limit = (accumulator(c.dtype) if c.dtype.is_inexact else c.dtype).limits[1]
    awkward = self.is_complex() and (~self.isfinite()).sum(dims, keep) > 0
    return (sizes(self).sum(dims, keep) > limit * 0.99) | awkward


def _reduction(dims: str, keep: str) -> Contract:
    return {
        "precision": "accumulates",
        "compute": lambda c: c.dtype,
        "shape": lambda c: _reduced(c.self.shape, c.args[dims], c.args[keep]),
        "unspecified": [Unspecified(_overflows)],
        "flushes": PRODUCTS,
        # The source does not check the output's shape on its shortcuts, and takes [] and [1] for the same.
        "lenient": lambda c: c.self.size == 0 or c.self.rank == 0 or (c.out.size == 1 and c.out.rank < 2),
        "rules": [
            *any_status("rank"),
            Rule("dims in range", lambda c: not all(valid_dim(dim, c.self.rank) for dim in c.args[dims])),
            Rule("distinct dims", lambda c: len({d % max(c.self.rank, 1) for d in c.args[dims]}) < len(c.args[dims])),
            Rule("no empty complex", lambda c: c.self.size == 0 and c.out.dtype in COMPLEX, status=None),
        ],
    }


def _lossy_input(c: Call) -> bool:
    """Values that do not fit `dtype` have no settled conversion."""
    source, target = c.self.dtype, c.dtype
    return not can_cast(source, target) or (source.kind == target.kind == "int" and target.bits < source.bits)


_SUMMABLE = (*BASE, BOOL, *COMPLEX)
_AVERAGEABLE = (*BASE, *COMPLEX)

define(
    "aclnnReduceSum(const aclTensor* self, const aclIntArray* dims, bool keepDims, aclDataType dtype, aclTensor* out)",
    _reduction("dims", "keepDims"),
    rules=[Rule("lossless input", _lossy_input, "unsettled")],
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
    return _terms(self, dims, keep, dtype) / max(math.prod(self.shape[dim] for dim in _axes(dims, self.dim())), 1)


def _mean_call(self: torch.Tensor, dim: list[int], keep: bool, dtype: torch.dtype, out: torch.Tensor) -> torch.Tensor:
    """torch's own kernel does not cast the input to a 16-bit dtype first."""
    return torch.mean(self if self.device.type == "npu" else self.to(dtype), dim, keep, dtype=dtype, out=out)


define(
    "aclnnMean(const aclTensor* self, const aclIntArray* dim, bool keepDim, aclDataType dtype, aclTensor* out)",
    _reduction("dim", "keepDim"),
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
