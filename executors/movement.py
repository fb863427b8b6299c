"""Operators that put a tensor's elements in other places."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import torch

from . import (
    BLOCK_BYTES,
    INT8,
    ORDINARY,
    WIDE_UNSIGNED,
    Call,
    Form,
    Rule,
    Shape,
    Unspecified,
    any_status,
    define,
    free,
    free_choice,
    free_dim,
    promote,
    valid_dim,
)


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
    members = count if count < 3 else free(count, 1, 16 * count)
    return {"tensors": [shape] * members, "dim": free_dim(dim, len(shape) + 1)}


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


def _sliced_shape(c: Call) -> Shape:
    shape = list(c.self.shape)
    shape[c.dim] = len(range(shape[c.dim])[c.start : c.end : c.step])
    return tuple(shape)


# From the length of a dimension to start, end and step.
_SLICES: dict[str, Callable[[int], tuple[int, int, int]]] = {
    "inside": lambda n: (n // 4, n - n // 5, 1),
    "whole": lambda n: (0, 2**63 - 1, 1),
    "odd": lambda n: (1, n, 2),
    "from-the-end": lambda n: (-n // 2, -1, 1),
    "past-both-ends": lambda n: (-n - 5, n + 5, 3),
    "last": lambda n: (-1, n, n + 7),
    "crossed": lambda n: (n // 2 + 1, n // 2, 1),
}


def _slice_of(label: str, dim: int, shape: Shape) -> dict[str, Any]:
    dim = free_dim(dim, len(shape))
    length = shape[dim]
    start, end, step = _SLICES[label](length)
    if label in ("inside", "odd"):
        start = free(start, 0, length)
        end, step = free(end, start, length), free(step, 1, 40 if label == "odd" else 1)
    return {"dim": dim, "start": start, "end": end, "step": step}


define(
    "aclnnSlice(const aclTensor* self, int64_t dim, int64_t start, int64_t end, int64_t step, aclTensor* out)",
    golden=torch.ops.aten.slice.Tensor,
    precision="moves",
    ranks=(1, 8),
    shape=_sliced_shape,
    independent=lambda c: c.dim % c.self.rank,
    rules=[
        Rule("dim in range", lambda c: not valid_dim(c.dim, c.self.rank)),
        Rule("positive step", lambda c: c.step <= 0),
    ],
    forms={f"{label}.dim{dim}": partial(_slice_of, label, dim) for label in _SLICES for dim in (-1, 0)}
    | {"odd.dim1": partial(_slice_of, "odd", 1)},
)

_ORDERS: dict[str, Callable[[list[int]], list[int]]] = {
    "last-two": lambda dims: dims[:-2] + dims[-2:][::-1],
    "same": lambda dims: dims,
    "reversed": lambda dims: dims[::-1],
    "heads": lambda dims: [*dims[:-3], dims[-2], dims[-3], dims[-1]],
    "channels-last": lambda dims: [dims[0], *dims[2:], dims[1]],
    "last-first": lambda dims: [dim - 1 for dim in dims],
}


def _in_order(order: Callable[[list[int]], list[int]]) -> Form:
    def form(shape: Shape) -> dict[str, Any]:
        dims = order(list(range(len(shape))))
        for place in range(len(dims) - 1):
            other = free_choice(place, range(place, len(dims)))
            dims[place], dims[other] = dims[other], dims[place]
        return {"dims": dims}

    return form


def _repeats_a_dim(c: Call) -> bool:
    return len({dim % max(c.self.rank, 1) for dim in c.dims}) < len(c.dims)


define(
    "aclnnPermute(const aclTensor* self, const aclIntArray* dims, aclTensor* out)",
    golden=torch.permute,
    precision="moves",
    shape=lambda c: tuple(c.self.shape[dim] for dim in c.dims[: c.self.rank]),
    lenient=lambda c: c.self.size == 0,
    rules=[
        *any_status("output shape"),
        Rule("dims in range", lambda c: not all(valid_dim(dim, c.self.rank) for dim in c.dims)),
        Rule("each dim once", lambda c: len(c.dims) != c.self.rank or _repeats_a_dim(c), status=None),
        Rule("rank 1 or more", lambda c: c.self.rank == 0, "disputed"),
    ],
    forms={label: _in_order(order) for label, order in _ORDERS.items()},
)


def _repeated_shape(c: Call) -> Shape:
    shape = (1,) * (len(c.repeats) - c.self.rank) + c.self.shape
    return tuple(extent * times for extent, times in zip(shape, c.repeats, strict=True))


def _repeats_many_dims(c: Call) -> bool:
    """The page says that these are refused, which the source leaves to the kernel."""
    return sum(times != 1 for times in c.repeats[1:]) > 3


def _repeating(*last: int, first: tuple[int, ...] = (), added: tuple[int, ...] = ()) -> Form:
    def form(shape: Shape) -> dict[str, Any]:
        repeats = [*added, *first, *[1] * (len(shape) - len(first) - len(last)), *last]
        return {"repeats": [free(times) if times > 1 else times for times in repeats]}

    return form


define(
    "aclnnRepeat(const aclTensor* self, const aclIntArray* repeats, aclTensor* out)",
    aten="repeat",
    precision="moves",
    shape=_repeated_shape,
    lenient=lambda c: c.self.size == 0 or c.out.size == 0 or 0 in c.repeats,
    rules=[
        *any_status("output shape"),
        Rule("a count for each dim", lambda c: not c.self.rank <= len(c.repeats) <= 8),
        Rule("no negative count", lambda c: min(c.repeats, default=0) < 0),
        Rule("at most four dims", _repeats_many_dims, "disputed"),
    ],
    forms={
        "last": _repeating(2),
        "first": _repeating(first=(2,)),
        "once": _repeating(),
        "rows": _repeating(3, 1),
        "both-ends": _repeating(3, first=(2,)),
        "new-dim": _repeating(added=(2,)),
        "many-times": _repeating(259),
        "never": _repeating(0),
        "five-dims": _repeating(2, 2, 3, 2, 2),
    },
)


def _free_shift(usual: int, extents: Shape) -> int:
    return free(usual, -2 * math.prod(extents), 2 * math.prod(extents))


def _dim_out_of_range(c: Call) -> bool:
    return not all(-c.x.rank <= dim < c.x.rank for dim in c.dims)


define(
    "aclnnRoll(const aclTensor* x, const aclIntArray* shifts, const aclIntArray* dims, aclTensor* out)",
    aten="roll",
    precision="moves",
    independent=lambda c: min((dim % c.x.rank for dim in c.dims), default=0),
    lenient=lambda c: c.x.size == 0,
    rules=[
        Rule("a shift for each dim", lambda c: len(c.shifts) != max(len(c.dims), 1)),
        Rule("dims in range", _dim_out_of_range),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
    ],
    forms={
        "last": lambda shape: {"shifts": [_free_shift(3, shape[-1:])], "dims": [-1]},
        "first-backward": lambda shape: {"shifts": [_free_shift(-1, shape)], "dims": [free_dim(0, len(shape))]},
        "flat": lambda shape: {"shifts": [_free_shift(5, shape)], "dims": []},
        "windows": lambda shape: {
            "shifts": [_free_shift(-2, shape[-2:-1]), _free_shift(-3, shape[-1:])],
            "dims": [-2, -1],
        },
        "same-dim-twice": lambda shape: {"shifts": [1, 2], "dims": [-1, len(shape) - 1]},
        "both-dims": lambda shape: {"shifts": [1, 2], "dims": [0, 1]},
        "full-turn": lambda shape: {"shifts": [shape[-1]], "dims": [-1]},
        "many-turns": lambda shape: {"shifts": [-(2**32) - 5], "dims": [-1]},
    },
)

_FRACTAL_ROWS = 16


def _nz_shape(shape: Shape, itemsize: int) -> Shape:
    """FRACTAL_NZ cuts a matrix into fractals of 16 rows of one block, and stores them column by column."""
    *batch, rows, columns = shape
    width = BLOCK_BYTES // itemsize
    return (*batch, -(-columns // width), -(-rows // _FRACTAL_ROWS), _FRACTAL_ROWS, width)


def _as_fractals(weight: torch.Tensor, itemsize: int) -> torch.Tensor:
    *batch, across, down, height, width = _nz_shape(weight.shape, itemsize)
    padded = weight.new_zeros(*batch, down * height, across * width)
    padded[..., : weight.shape[-2], : weight.shape[-1]] = weight
    return padded.reshape(*batch, down, height, across, width).movedim(-2, -4)


def _weight(*batch: int) -> Form:
    """A matrix of about the size under test, to which fractals add little."""

    def form(shape: Shape) -> dict[str, Any]:
        size = math.prod(shape) // math.prod(batch)
        columns = shape[-1] if size < 20_000 else 2 * math.isqrt(size)
        return {"mmWeightRef": (*batch, size // max(columns, 1), columns)}

    return form


def _stored_itemsize(weight: torch.Tensor) -> int:
    """A golden gets 16-bit floats as float32, or as their bits."""
    return min(weight.element_size(), 2)


define(
    "aclnnTransMatmulWeight(aclTensor* mmWeightRef)",
    golden=lambda weight: _as_fractals(weight, _stored_itemsize(weight)),
    precision="moves",
    ranks=(2, 6),
    reformats=True,
    shape=lambda c: _nz_shape(c.lead.shape, c.lead.dtype.itemsize),
    # No page says what fills the fractals at the edges.
    unspecified=[Unspecified(lambda c, weight: ~_as_fractals(torch.ones_like(weight).bool(), c.lead.dtype.itemsize))],
    lenient=lambda c: c.lead.size == 0,
    rules=[
        Rule("format"),
        Rule("not empty", lambda c: c.lead.size == 0, "disputed"),
        Rule("contiguous weight", lambda c: not c.lead.is_contiguous, "disputed"),
        # The page gives 2 to 6 dimensions for every dtype, and the source only for int8.
        Rule("one matrix", lambda c: c.lead.rank > 2 and c.lead.dtype is not INT8, "disputed", on=("950", "310P")),
        Rule("one batch dim", lambda c: c.lead.rank > 3 and c.lead.dtype is not INT8, "disputed", until=(8, 5)),
    ],
    forms={
        "matrix": _weight(),
        "experts": _weight(3),
        "whole-fractals": lambda shape: {"mmWeightRef": (48, 96)} if math.prod(shape) < 200 else None,
        "as-it-is": lambda shape: {} if math.prod(shape[:-2]) < 100 and math.prod(shape) < 20_000 else None,
    },
)
