"""Operators that put a tensor's elements in other places."""

from functools import partial, reduce
from typing import Any

from . import ORDINARY, WIDE_UNSIGNED, Call, Rule, Shape, any_status, define, promote, valid_dim


def _stacked_shape(c: Call) -> Shape:
    at = range(c.lead.rank + 1)[c.dim]
    return (*c.lead.shape[:at], len(c.tensors), *c.lead.shape[at:])


def _stacked_dtype(c: Call) -> Any:
    dtypes: list[Any] = c.dtypes("tensors")
    return reduce(lambda first, second: first and promote(first, second), dtypes)


def _converts_wide_unsigned(c: Call) -> bool:
    dtypes = set(c.dtypes("tensors", "out"))
    return len(dtypes) > 1 and not dtypes.isdisjoint(WIDE_UNSIGNED)


def _stack_of(count: int, dim: int, shape: Shape) -> dict[str, Any]:
    return {"tensors": [shape] * count, "dim": dim}


define(
    "aclnnStack(const aclTensorList* tensors, int64_t dim, aclTensor* out)",
    aten="stack",
    precision="moves",
    ranks=(0, 7),
    mixes={"out": ORDINARY},
    compute=_stacked_dtype,
    shape=_stacked_shape,
    lenient=lambda c: c.lead.size == 0,
    rules=[
        *any_status("output shape"),
        Rule("null", status=561103),
        Rule("rank", outcome="unsettled"),
        Rule("rank 1 or more", lambda c: c.lead.rank == 0, "disputed"),
        Rule("dim in range", lambda c: not valid_dim(c.dim, c.lead.rank + 1)),
        Rule("wide unsigned stays", _converts_wide_unsigned, "unsettled"),
        Rule("equal shapes", lambda c: len({member.shape for member in c.tensors}) > 1, status=None),
    ],
    forms={
        **{f"{count}-members.dim{dim}": partial(_stack_of, count, dim) for count in (2, 1, 3) for dim in (0, -1, 1)},
        # The source stacks 32 members at a time, and joins the parts.
        **{f"{count}-members.dim{dim}": partial(_stack_of, count, dim) for count, dim in ((32, 0), (33, -1), (65, 0))},
    },
)
