"""Sorts, and the indices of the largest or smallest elements."""

from functools import partial
from typing import Any

import torch

from . import (
    BEFORE_THE_950,
    BFLOAT16,
    CANDIDATES,
    FLOAT16,
    FLOAT32,
    INT32,
    INT64,
    Alternative,
    Call,
    Form,
    Rule,
    Shape,
    crossed_forms,
    define_ordering,
    dim_forms,
    free,
    free_dim,
)

# The pages begin at rank 1, and the source takes a scalar too.
_HAS_A_DIMENSION = Rule("a dimension", lambda c: c.self.rank == 0, "disputed")
# The source sorts float32 as float16 there, and gives back those values.
_AS_FLOAT16 = Alternative(compute=lambda c: FLOAT16, when=lambda c: c.self.dtype is FLOAT32, on=("910",))


def _length(c: Call) -> int:
    return (c.self.shape or (1,))[c.dim]


def _is_lone_bfloat16(c: Call) -> bool:
    return c.self.dtype is BFLOAT16 and c.self.rank > 0 and _length(c) == 1


define_ordering(
    "aclnnArgMax(const aclTensor* self, int64_t dim, bool keepdim, aclTensor* out)",
    settings={"k": 1, "largest": True},
    torch_call=lambda self, dim, keepdim, out: torch.argmax(self, dim, keepdim, out=out),
    fixed={"out": [INT64, INT32]},
    rules=[Rule("something to choose from", lambda c: _length(c) == 0, "unsettled")],
    # The source never looks at the output's dtype, and takes any two shapes of one element for the same.
    lenient=lambda c: c.out.dtype not in (INT32, INT64) or c.self.size == 0 or c.out.size < 2,
    forms=crossed_forms(dim_forms("dim"), keepdim=[False, True]),
    notable={"self": CANDIDATES},
)

define_ordering(
    "aclnnArgsort(const aclTensor* self, int64_t dim, bool descending, aclTensor* out)",
    rules=[_HAS_A_DIMENSION, Rule("no lone bfloat16", _is_lone_bfloat16, status=None, on=BEFORE_THE_950)],
    forms=crossed_forms(dim_forms("dim"), descending=[True, False]),
    notable={"self": CANDIDATES},
)

define_ordering(
    "aclnnSort(const aclTensor* self, bool stable, int64_t dim, bool descending, aclTensor* valuesOut, "
    "aclTensor* indicesOut)",
    torch_call=lambda self, stable, dim, descending, *out: torch.sort(
        self, stable=stable, dim=dim, descending=descending, out=out
    ),
    alternatives=[_AS_FLOAT16],
    rules=[
        _HAS_A_DIMENSION,
        Rule("rank", outcome="disputed"),
        # The source casts the values, except on its shortcuts.
        Rule("same dtype", outcome="unsettled"),
        Rule("no lone bfloat16", _is_lone_bfloat16, "disputed", on=BEFORE_THE_950),
    ],
    forms=crossed_forms(dim_forms("dim"), stable=[True, False, False, True], descending=[False, True]),
    notable={"self": CANDIDATES},
)


def _top(dim: int, k: float, shape: Shape) -> dict[str, Any] | None:
    """A `k` below 1 is a share of the row."""
    if not -max(len(shape), 1) <= dim:
        return None
    dim = dim if dim == -1 else free_dim(dim, len(shape))
    length = (shape or (1,))[dim]
    usual = min(int(k), length) if k >= 1 or not length else max(int(k * length), 1)
    return {"dim": dim, "k": usual if k == 1 else free(usual, 1, length)}


# The source has paths of its own below 8, above 2,000, from half a row on, and for a whole one.
_TOP_FORMS: dict[str, Form] = {
    "few": partial(_top, -1, 5),
    "one": partial(_top, -1, 1),
    "fifty": partial(_top, -1, 50),
    "most": partial(_top, -1, 0.6),
    "all": partial(_top, -1, 2**40),
    "first": partial(_top, 0, 2),
    "next-to-last": partial(_top, -2, 0.5),
    "none": lambda shape: {"dim": -1, "k": 0},
    "unsorted": lambda shape: {"dim": -1, "k": min(8, (shape or (1,))[-1]), "sorted": False},
    "all-of-first-unsorted": lambda shape: {"dim": 0, "k": (shape or (1,))[0], "sorted": False},
}

define_ordering(
    "aclnnTopk(const aclTensor* self, int64_t k, int64_t dim, bool largest, bool sorted, aclTensor* valuesOut, "
    "aclTensor* indicesOut)",
    torch_call=lambda self, k, dim, largest, sorted, *out: torch.topk(self, k, dim, largest, sorted, out=out),
    alternatives=[_AS_FLOAT16],
    rules=[
        _HAS_A_DIMENSION,
        Rule("k in range", lambda c: not 0 <= c.k <= _length(c)),
        Rule("a scalar has one element", lambda c: c.self.rank == 0 and c.k == 0, "unsettled"),
        # The page offers only sorted results. The source has both, and models ask for both.
        Rule("sorted", lambda c: not c.sorted, "disputed"),
        Rule("output shape", status=None),
        Rule("rank", status=None),
    ],
    lenient=lambda c: c.self.size == 0 or min(c.valuesOut.size, c.indicesOut.size) < 2,
    forms=crossed_forms(_TOP_FORMS, largest=[True, True, False], sorted=[True]),
    notable={"self": CANDIDATES},
)
