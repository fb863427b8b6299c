"""Operators that read where indices say, or repeat what they read."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch

from .. import (
    BOOL,
    INT32,
    INT64,
    Call,
    Contract,
    Form,
    Indices,
    Lookup,
    Rule,
    Shape,
    Uniform,
    Unspecified,
    define,
    free,
    indexed_along,
    listed_dtypes,
)


def replaced(shape: Shape, dim: int, *extents: int) -> Shape:
    """With these extents in the place of one dimension. A scalar stays one."""
    if not shape:
        return shape
    axis = range(len(shape))[dim]
    return (*shape[:axis], *extents, *shape[axis + 1 :])


# How many indices there are, given how many places.
COUNTS = {
    "as-many": lambda n: n,
    "few": lambda n: free(min(n, 3), 1, n),
    "more": lambda n: free(2 * n + 1),
    "one": lambda n: 1,
}
_MANY = 301  # over 100 for each row of a small table, where kernels keep the table in their buffer


def _vector(label: str, shape: Shape, axis: int) -> dict[str, Any]:
    return {"index": (COUNTS[label](shape[axis]),)}


_VECTORS = {label: partial(_vector, label) for label in COUNTS}

define(
    "aclnnIndexSelect(const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out)",
    indexed_along(
        {**_VECTORS, "scalar": lambda shape, axis: {"index": ()}, "none": lambda shape, axis: {"index": (0,)}}
    ),
    aten="index_select",
    precision="moves",
    shape=lambda c: replaced(c.self.shape, c.dim, c.index.size),
    lenient=lambda c: not (c.self.size and c.index.size),
    rules=[
        Rule("index is a vector", lambda c: c.index.rank > 1),
        Rule("one index for a scalar", lambda c: c.self.rank == 0 and c.index.size != 1, "unsettled"),
    ],
)


def _gathered(self: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
    return self.index_select(dim, index.flatten()).reshape(replaced(self.shape, dim, *(index.shape or (1,))))


define(
    "aclnnGatherV2(const aclTensor* self, int64_t dim, const aclTensor* index, aclTensor* out)",
    indexed_along({**_VECTORS, "matrix": lambda shape, axis: {"index": (free(2), free((shape[axis] + 1) // 2))}}),
    golden=_gathered,
    precision="moves",
    shape=lambda c: replaced(c.self.shape, c.dim, *(c.index.shape or (1,))),
    rules=[
        Rule("self is no scalar", lambda c: c.self.rank == 0, "unsettled"),
        Rule("ranks as listed", lambda c: c.index.rank == 0 or c.out.rank > 8, "disputed"),
    ],
)


def _free_extents(usual: Shape) -> Shape:
    return tuple(extent and free(extent) for extent in usual)


def _looked_up(indices: Shape | None, shape: Shape) -> dict[str, Any]:
    """Leading dimensions become those of the indices."""
    return {"weight": shape[-2:], "indices": shape[:-1] if indices is None else _free_extents(indices)}


def _rows_of_a_table(form: Form, sizes: Lookup) -> dict[str, Any] | None:
    is_matrix = len(sizes.table) == 2 and sizes.axis == 0
    return {"weight": sizes.table, "indices": (sizes.indices,)} if is_matrix else None


define(
    "aclnnEmbedding(const aclTensor* weight, const aclTensor* indices, const aclTensor* out)",
    aten="embedding",
    precision="moves",
    ranks=(2, 8),
    fixed={"indices": (INT64, INT32)},
    data={"indices": lambda c: Indices(c.weight.shape[0])},
    shape=lambda c: (*c.indices.shape, c.weight.shape[-1]),
    rules=[
        Rule("rank", lambda c: max(c.weight.rank, c.indices.rank, c.out.rank) > 8),
        Rule("out begins as indices", lambda c: c.out.rank == 0 or c.out.shape[:-1] != c.indices.shape),
        Rule("output shape", outcome="unsettled"),
        Rule("weight is a matrix", lambda c: c.weight.rank != 2, "unsettled"),
    ],
    routes={Lookup: _rows_of_a_table},
    forms={
        label: partial(_looked_up, indices)
        for label, indices in {"rows": None, "batch": (2, 7), "token": (1, 1), "many": (3, _MANY), "none": (0,)}.items()
    },
)


def exceeds(c: Call, other: Shape, but_for_dim: bool) -> bool:
    """Whether the index is longer than `other` in some dimension."""
    pairs = enumerate(zip(c.index.shape, other, strict=False))
    return any(own > room and not (but_for_dim and c.dim in (axis, axis - len(other))) for axis, (own, room) in pairs)


def elementwise_index(label: str, shape: Shape, axis: int) -> dict[str, Any]:
    return {"index": replaced(shape, axis, COUNTS[label](shape[axis]))}


def halved(shape: Shape) -> Shape:
    return tuple(free((extent + 1) // 2, 1, extent) for extent in shape)


def _gathered_elements(self: torch.Tensor, dim: int, index: torch.Tensor) -> torch.Tensor:
    return self.gather(dim, index.long() % (self.shape or (1,))[dim])


_ELEMENTS = indexed_along(
    {
        **{label: partial(elementwise_index, label) for label in COUNTS},
        "corner": lambda shape, axis: {"index": halved(shape)},
    }
)
define(
    "aclnnGather(const aclTensor* self, const int64_t dim, const aclTensor* index, aclTensor* out)",
    _ELEMENTS,
    aten="gather",
    golden=_gathered_elements,
    precision="moves",
    shape=lambda c: c.index.shape,
    # The page allows negative indices from 9.0 on.
    data={"index": lambda c: Indices((c.self.shape or (1,))[c.dim], negative=True)},
    usual_data=_ELEMENTS["data"],
    unspecified=[Unspecified(lambda c, self, dim, index: index < 0, until=(8, 5))],
    lenient=lambda c: c.index.size == 0,
    rules=[
        Rule("equal ranks", lambda c: max(c.self.rank, 1) != max(c.index.rank, 1)),
        Rule("index within self", lambda c: exceeds(c, c.self.shape, but_for_dim=True)),
        Rule("something to gather", lambda c: c.index.size > 0 and c.self.size == 0),
    ],
)


def _indexed_dims(counts: list[int], are_integers: list[bool]) -> list[int]:
    """A list has a member for each leading dimension, as in x[i, :, j], and an empty one stands for a colon.

    Where all are empty, nothing is selected. The colons are then told by their dtype, which is the indexed tensor's.
    """
    return [dim for dim, is_index in enumerate(counts if any(counts) else are_integers) if is_index]


def where_of(indices: list[torch.Tensor]) -> list[torch.Tensor | None]:
    are_integers = [index.dtype in (torch.int64, torch.int32) for index in indices]
    indexed = _indexed_dims([index.numel() for index in indices], are_integers)
    return [index if dim in indexed else None for dim, index in enumerate(indices)]


def _dims_indexed_in(c: Call) -> list[int]:
    return _indexed_dims([index.size for index in c.indices], [index.dtype in (INT64, INT32) for index in c.indices])


def has_mask(c: Call) -> bool:
    return any(index.size and index.dtype is BOOL for index in c.indices)


def selected_shape(c: Call) -> Shape:
    """Of `lead[indices]`. The indices' own dimensions come first, unless the indexed ones are neighbours."""
    shape = c.lead.shape
    indexed = _dims_indexed_in(c)
    common = np.broadcast_shapes(*(c.indices[dim].shape for dim in indexed))
    if indexed[-1] - indexed[0] < len(indexed):
        return (*shape[: indexed[0]], *common, *shape[indexed[-1] + 1 :])
    return (*common, *(extent for dim, extent in enumerate(shape) if dim not in indexed))


def _index_data(c: Call) -> list[Indices | Uniform]:
    extents = [*c.lead.shape, *[1] * len(c.indices)]
    return [
        Uniform(0, 1) if index.dtype is BOOL else Indices(extent, negative=True)
        for index, extent in zip(c.indices, extents, strict=False)
    ]


_COLON = (0,)
_LISTS = {
    "rows": lambda shape: [shape[:1]],
    "few-rows": lambda shape: [(free(min(shape[0], 3)),)],
    "matrix-of-rows": lambda shape: [(free(2), free((shape[0] + 1) // 2))],
    "one-row": lambda shape: [()],
    "columns": lambda shape: [*[_COLON] * (len(shape) - 1), _free_extents(shape[-1:])],
    "middle": lambda shape: [_COLON, (free(2), free(2))],
    "no-rows": lambda shape: [(0,)],
    "pairs": lambda shape: [(free(shape[0] + 4),)] * 2,
    "outer": lambda shape: [(free(shape[0]), 1), (free(shape[1]),)],
    "apart": lambda shape: [(count := free(5),), _COLON, (count,)],
    "elements": lambda shape: [(free(_MANY),)] * len(shape),
}


def indexed_by_list(name: str) -> Contract:
    listed = listed_dtypes(name)
    return {
        "ranks": (1, 8),
        "fixed": {"indices": (INT64, INT32, BOOL)},
        "data": {"indices": _index_data},
        "forms": {label: partial(_listed_indices, label) for label in _LISTS},
        "routes": {Lookup: _long_listed_indices},
        "rules": [
            Rule("dtype", lambda c: c.lead.dtype not in listed),
            Rule("some index", lambda c: not _dims_indexed_in(c), "unsettled"),
            Rule("one index dtype", lambda c: len({one.dtype for one in c.indices if one.size}) > 1, "unsettled"),
        ],
    }


def _listed_indices(label: str, shape: Shape) -> dict[str, Any]:
    return {"indices": _LISTS[label](shape)}


def _long_listed_indices(form: Form, sizes: Lookup) -> dict[str, Any] | None:
    """The forms whose first index is at the axis, and is as long as the sizes ask."""
    given = form(sizes.selected)
    if given is None or len(given["indices"]) <= sizes.axis:
        return None
    *before, first = given["indices"][: sizes.axis + 1]
    return given if set(before) <= {_COLON} and math.prod(first) >= sizes.indices else None


def has_foreign_index(c: Call) -> bool:
    """torch_npu gives a colon the dtype of the indexed tensor."""
    return any(index.size and index.dtype not in (INT64, INT32, BOOL) for index in c.indices)


def _indexed(self: torch.Tensor, indices: list[torch.Tensor], *out: torch.Tensor) -> Any:
    return torch.ops.aten.index(self, where_of(indices))


define(
    "aclnnIndex(const aclTensor* self, const aclTensorList* indices, aclTensor* out)",
    indexed_by_list("aclnnIndex"),
    golden=_indexed,
    torch_call=_indexed,
    precision="moves",
    shape=selected_shape,
    rules=[
        Rule("index dtype", has_foreign_index),
        Rule("rank", lambda c: any(tensor.rank > 8 for tensor in (c.self, *c.indices))),
        Rule("output shape", outcome="unsettled"),
        Rule("output of rank 8 at most", lambda c: c.out.rank > 8, "unsettled"),
        Rule("an index a dimension", lambda c: len(c.indices) > c.self.rank, "unsettled"),
        # A mask's values decide the output's shape, and one that is too small would be overrun.
        Rule("no mask", has_mask, "unsettled"),
    ],
)

_REPEATS = {"twice": 2, "once": 1, "seven-times": 7, "never": 0}
_REPEATING: Contract = {
    "precision": "moves",
    "rules": [Rule("no negative repeats", lambda c: c.repeats < 0), Rule("output shape", outcome="unsettled")],
}


def _repeated_whole(repeats: int, shape: Shape) -> dict[str, Any]:
    repeats = repeats and free(repeats)
    return {"repeats": repeats, "outputSize": repeats * math.prod(shape)}


def _repeated_along(repeats: int, shape: Shape, axis: int) -> dict[str, Any]:
    repeats = repeats and free(repeats)
    return {"repeats": repeats, "outputSize": repeats * shape[axis]}


define(
    "aclnnRepeatInterleaveInt(const aclTensor* self, int64_t repeats, int64_t outputSize, aclTensor* out)",
    _REPEATING,
    golden=lambda self, repeats, size: self.repeat_interleave(repeats),
    torch_call=lambda self, repeats, size, out: self.repeat_interleave(repeats, output_size=size),
    shape=lambda c: (c.self.size * c.repeats,),
    rules=[Rule("outputSize fits", lambda c: c.outputSize != c.self.size * c.repeats, "unsettled")],
    forms={label: partial(_repeated_whole, repeats) for label, repeats in _REPEATS.items()},
)
define(
    "aclnnRepeatInterleaveIntWithDim(const aclTensor* self, int64_t repeats, int64_t dim, int64_t outputSize, "
    "aclTensor* out)",
    _REPEATING,
    indexed_along({label: partial(_repeated_along, repeats) for label, repeats in _REPEATS.items()}, index=None),
    golden=lambda self, repeats, dim, size: self.repeat_interleave(repeats, dim),
    torch_call=lambda self, repeats, dim, size, out: self.repeat_interleave(repeats, dim, output_size=size),
    ranks=(1, 8),
    shape=lambda c: replaced(c.self.shape, c.dim, c.self.shape[c.dim] * c.repeats),
    rules=[Rule("outputSize fits", lambda c: c.outputSize != c.self.shape[c.dim] * c.repeats, "unsettled")],
)
