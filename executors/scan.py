"""Running sums along one dimension. The input is cast to `dtype` first."""

from typing import Any

import torch

from . import (
    BASE,
    BFLOAT16,
    COMPLEX,
    FLOATS,
    INT64,
    PRODUCTS,
    TERMS,
    Call,
    Rule,
    Unspecified,
    accumulator,
    always_fits,
    crossed_forms,
    define_along_dim,
    dim_forms,
    sizes,
)

_SUMMABLE = (*BASE, *COMPLEX)
# From this many rows of this length, A2 and A3 multiply by a triangle of ones.
_CUBE_ROWS, _CUBE_LENGTH = 12_800, 512


def _terms_so_far(self: torch.Tensor, dim: int, dtype: Any) -> torch.Tensor:
    """As large as a sum of that many terms with random signs. Their squares might leave the range."""
    size = sizes(self)
    return size.cummax(dim).values * (size > 0).cumsum(dim).sqrt()


def _overflows(c: Call, self: torch.Tensor, dim: int, dtype: Any) -> Any:
    """Some order of adding the terms overflows. Narrow integers wrap, which gives one result in any order."""
    if c.dtype.bits < 32 and not c.dtype.is_inexact:
        return False
    limit = (accumulator(c.dtype) if c.dtype.is_inexact else c.dtype).limits[1]
    return sizes(self).cumsum(dim) > limit * 0.99


def _infinity_meets_zero(c: Call, self: torch.Tensor, dim: int, dtype: Any) -> Any:
    if c.dtype not in FLOATS or c.self.rank < 2 or dim not in (-1, c.self.rank - 1):
        return False
    length = c.self.shape[-1]
    return length >= _CUBE_LENGTH and c.self.size >= _CUBE_ROWS * length and ~self.isfinite().all(-1, True)


define_along_dim(
    "aclnnCumsum(const aclTensor* self, int64_t dim, aclDataType dtype, aclTensor* out)",
    golden=lambda self, dim, dtype: self.cumsum(dim),
    torch_call=lambda self, dim, dtype, out: torch.cumsum(self, dim, dtype=dtype, out=out),
    mixes={"dtype": _SUMMABLE},
    compute=lambda c: c.dtype,
    scale=_terms_so_far,
    unspecified=[Unspecified(_overflows), Unspecified(_infinity_meets_zero, on=("A2", "A3"))],
    flushes=PRODUCTS,
    # The source never looks at the input's dtype.
    lenient=lambda c: c.self.dtype is not c.dtype and (c.self.dtype is BFLOAT16 or c.self.dtype not in _SUMMABLE),
    rules=[Rule("rank"), Rule("lossless input", lambda c: not always_fits(c.self.dtype, c.dtype), "unsettled")],
    shapes=[(_CUBE_ROWS, _CUBE_LENGTH), (_CUBE_ROWS + 3, _CUBE_LENGTH + 9)],
    forms=crossed_forms(dim_forms("dim"), dtype=[lambda own: own if own.is_inexact else INT64, lambda own: own]),
    notable={"self": TERMS},
)
