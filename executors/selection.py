"""Operators that join tensors, choose between them, or find their non-zero elements."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch

from . import (
    BASE,
    BOOL,
    COMPLEX64,
    COMPLEX128,
    FP4,
    FP8,
    INT64,
    ORDINARY,
    UINT8,
    WIDE_UNSIGNED,
    Call,
    Choice,
    Rule,
    Shape,
    Tensor,
    any_status,
    broadcast_forms,
    define,
    free,
    free_dim,
    promote,
    promoted,
)

_JOINABLE = (*BASE, BOOL, COMPLEX64)


def _joined(c: Call) -> list[Tensor]:
    """As in torch, a member of shape [0] is passed over, whatever the rank of the others."""
    return [member for member in c.tensors if member.shape != (0,)] or c.tensors[:1]


def _joined_shape(c: Call) -> Shape:
    shape = list(_joined(c)[0].shape)
    shape[c.dim] = sum(member.shape[c.dim] for member in _joined(c))
    return tuple(shape)


def _joined_dtype(c: Call) -> Any:
    dtypes: list[Any] = [member.dtype for member in _joined(c)]
    return reduce(lambda first, second: first and promote(first, second), dtypes)


def _other_sizes_differ(c: Call) -> bool:
    others = {(m.rank, *(n for dim, n in enumerate(m.shape) if dim != c.dim % max(m.rank, 1))) for m in _joined(c)}
    return len(others) > 1


def _members(dim: int, lengths: Callable[[int], list[int]], shape: Shape) -> dict[str, Any]:
    dim = free_dim(dim, len(shape))
    at = range(len(shape))[dim]
    return {"dim": dim, "tensors": [(*shape[:at], length, *shape[at + 1 :]) for length in lengths(shape[at])]}


def _many_lengths(last: int) -> list[int]:
    shortest, spread = free(1), free(3)
    return [shortest + index % spread for index in range(free(32, 1, 600))] + [last]


_LENGTHS: dict[str, Callable[[int], list[int]]] = {
    "unequal": lambda n: [n, free(1), free(n // 2 + 2)],
    "pair": lambda n: [n, n],
    "single": lambda n: [n],
    "some-empty": lambda n: [0, n, 0, free(3)],
}

define(
    "aclnnCat(const aclTensorList* tensors, int64_t dim, aclTensor* out)",
    golden=torch.cat,
    torch_call=lambda tensors, dim, out: torch.cat(tensors, dim, out=out),
    precision="moves",
    ranks=(1, 8),
    mixes={"out": (*_JOINABLE, *WIDE_UNSIGNED, *FP8, *FP4)},
    compute=_joined_dtype,
    shape=_joined_shape,
    independent=lambda c: c.dim % _joined(c)[0].rank,
    # The source drops members of shape [0] unchecked, and copies a lone member without looking at the output.
    lenient=lambda c: sum(m.size > 0 for m in c.tensors) < 2 or len(_joined(c)) < len(c.tensors),
    rules=[
        *any_status("rank", "output shape"),
        Rule("dim in range", lambda c: not -_joined(c)[0].rank <= c.dim < _joined(c)[0].rank),
        Rule("other sizes equal", _other_sizes_differ),
        Rule("at most 32 tensors", lambda c: len(c.tensors) > 32, "disputed", until=(8, 5)),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
        Rule("no complex128", lambda c: _joined_dtype(c) is COMPLEX128, status=None),
        Rule(
            "special dtypes stay",
            lambda c: c.out.dtype is not c.lead.dtype and not {c.out.dtype, c.lead.dtype} <= set(_JOINABLE),
            "unsettled",
        ),
        Rule("even FP4", lambda c: c.lead.dtype in FP4 and any(m.shape[-1] % 2 for m in c.tensors), "unsettled"),
    ],
    forms={
        **{f"{name}.dim{dim}": partial(_members, dim, _LENGTHS[name]) for dim in (-1, 0, 1) for name in _LENGTHS},
        "33-members": partial(_members, -1, _many_lengths),
    },
)


def _complex_with_unsigned(c: Call) -> bool:
    """CANN's page on promotion and its table disagree on these pairs."""
    pair = set(c.dtypes("self", "other"))
    return bool(pair & {COMPLEX64, COMPLEX128} and pair & set(WIDE_UNSIGNED))


define(
    "aclnnSWhere(const aclTensor* condition, const aclTensor* self, const aclTensor* other, aclTensor* out)",
    golden=lambda condition, self, other: torch.where(condition != 0, self, other),
    torch_call=lambda condition, self, other, out: torch.where(condition, self, other, out=out),
    precision="moves",
    lead="self",
    fixed={"condition": (BOOL, UINT8)},
    mixes={"other": ORDINARY},
    compute=lambda c: promoted(c, "other"),
    rules=[
        # The source leaves these to the casts that follow its checks.
        Rule("promotion", lambda c: promoted(c, "other") is None and c.out.size > 0, status=None),
        Rule("complex with unsigned", _complex_with_unsigned, "unsettled"),
        Rule("same dtype", lambda c: c.out.dtype is not promoted(c, "other"), "unsettled"),
    ],
    data={"condition": Choice((0, 0, 0, 1, 2, 64))},
    forms=broadcast_forms("self", "condition", "other"),
)

define(
    "aclnnNonzero(const aclTensor* self, aclTensor* out)",
    golden=torch.nonzero,
    torch_call=lambda self, out: torch.nonzero(self),
    precision="exact",
    fixed={"out": (INT64,)},
    shape=lambda c: (c.self.size, c.self.rank),
    roomy=True,
    reshapes=True,
    rules=[
        *any_status("rank"),
        Rule("output shape", lambda c: c.out.shape != (c.self.size, c.self.rank), "unsettled"),
        Rule("rank 1 or more", lambda c: c.self.rank == 0, "unsettled"),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "unsettled"),
        Rule("output under 2 GB", lambda c: c.out.nbytes >= 2e9, "unsettled"),
    ],
    # No subnormal values: a device that flushes them would find other elements.
    data={"self": Choice((0, 0, 0, 1, 2, 100))},
)
