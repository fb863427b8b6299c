"""Operators that write where indices say."""

import math
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import torch

from .. import (
    BASE,
    BEFORE_THE_950,
    BFLOAT16,
    BOOL,
    FLOATS,
    INT64,
    PRODUCTS,
    Alternative,
    Call,
    Contract,
    Form,
    Indices,
    Lookup,
    Rule,
    Shape,
    Tensor,
    Unspecified,
    Writes,
    define,
    free,
    indexed_along,
    lead_dtype,
    scattering,
)
from .gather import (
    COUNTS,
    elementwise_index,
    exceeds,
    halved,
    has_foreign_index,
    has_mask,
    indexed_by_list,
    replaced,
    selected_shape,
    where_of,
)

_REPLACE, _ADD, _MULTIPLY = range(3)


def _elements_written(
    self: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor, reduce: int = _ADD
) -> Writes:
    index, src = torch.atleast_1d(index, src)
    where = list(torch.meshgrid(*map(torch.arange, index.shape), indexing="ij"))
    where[dim] = index.long()
    return Writes(self, where, src[tuple(map(slice, index.shape))], multiplies=reduce == _MULTIPLY)


def _scattered(self: torch.Tensor, dim: int, index: torch.Tensor, src: torch.Tensor, reduce: int = _ADD) -> Any:
    if reduce == _REPLACE:
        return self.scatter(dim, index.long(), src)
    return self.scatter_reduce(dim, index.long(), src, "sum" if reduce == _ADD else "prod")


def _scatter_out(self: Any, dim: int, index: Any, src: Any, reduce: int, out: Any) -> Any:
    if reduce == _REPLACE:
        return torch.scatter(self, dim, index, src, out=out)
    return torch.scatter(self, dim, index, src, reduce="add" if reduce == _ADD else "multiply", out=out)


def _with_src(label: str, settings: dict[str, int], shape: Shape, axis: int) -> dict[str, Any]:
    if label == "corner":
        return {"index": halved(shape), "src": shape, **settings}
    index = elementwise_index(label, shape, axis)["index"]
    return {"index": index, "src": index, **settings}


def _skips_checks(c: Call) -> bool:
    """An empty index does, and from 9.0 so does a fast path for bool and for dimensions other than the last."""
    return c.index.size == 0 or c.self.dtype is BOOL or c.dim not in (-1, c.self.rank - 1)


_ELEMENTWISE: Contract = {
    "shape": lambda c: c.self.shape,
    "may_alias": {"out": "self"},
    "lenient": _skips_checks,
    "rules": [
        Rule("equal ranks", lambda c: len({max(one.rank, 1) for one in (c.self, c.index, c.src)}) > 1),
        Rule("all scalars or none", lambda c: len({one.rank for one in (c.self, c.index, c.src)}) > 1, "unsettled"),
        Rule("index within self", lambda c: exceeds(c, c.self.shape, but_for_dim=True)),
        Rule("index within src", lambda c: exceeds(c, c.src.shape, but_for_dim=False)),
    ],
}
_SCATTERS = {label: partial(_with_src, label, {"reduce": _REPLACE}) for label in (*COUNTS, "corner")}
_SCATTERS["add"] = partial(_with_src, "as-many", {"reduce": _ADD})
_SCATTERS["multiply"] = partial(_with_src, "as-many", {"reduce": _MULTIPLY})

define(
    "aclnnScatter(const aclTensor* self, int64_t dim, const aclTensor* index, const aclTensor* src, int64_t reduce, "
    "aclTensor* out)",
    indexed_along(_SCATTERS),
    scattering("out", _elements_written, replaces=lambda c: c.reduce == _REPLACE),
    _ELEMENTWISE,
    golden=_scattered,
    torch_call=_scatter_out,
    rules=[Rule("a listed reduction", lambda c: c.reduce not in (_REPLACE, _ADD, _MULTIPLY), "unsettled")],
    notable={"src": ["mean_2"]},
)
define(
    "aclnnScatterAdd(const aclTensor* self, int64_t dim, const aclTensor* index, const aclTensor* src, aclTensor* out)",
    indexed_along({label: partial(_with_src, label, {}) for label in (*COUNTS, "corner")}),
    scattering("out", _elements_written),
    _ELEMENTWISE,
    golden=_scattered,
    torch_call=lambda self, dim, index, src, out: self.scatter_add(dim, index, src),
    rules=[Rule("contiguous src and out", lambda c: not (c.src.is_contiguous and c.out.is_contiguous), "disputed")],
    notable={"src": ["mean_2"]},
)


def _slices_written(self: torch.Tensor, dim: int, index: torch.Tensor, source: torch.Tensor, alpha: Any = 1) -> Writes:
    colons = [None] * (dim % max(self.dim(), 1))
    return Writes(self, [*colons, index.long().flatten()], torch.atleast_1d(source), alpha)


def _with_source(label: str, settings: dict[str, Any], shape: Shape, axis: int) -> dict[str, Any]:
    count = COUNTS[label](shape[axis])
    return {"index": (count,), "source": replaced(shape, axis, count), **settings}


def _source_misfits(c: Call) -> bool:
    return c.lead.rank > 0 and (c.source.shape or (1,)) != replaced(c.lead.shape, c.dim, c.index.size)


_SLICEWISE: Contract = {
    "shape": lambda c: c.lead.shape,
    "rules": [
        Rule("index is a vector", lambda c: c.index.rank > 1),
        Rule("a slice for each index", _source_misfits),
        Rule("scalars go together", lambda c: c.lead.rank == 0 and (c.source.rank or c.index.size != 1), "unsettled"),
    ],
}

define(
    "aclnnInplaceIndexCopy(aclTensor* selfRef, int64_t dim, const aclTensor* index, const aclTensor* source)",
    indexed_along({label: partial(_with_source, label, {}) for label in COUNTS}),
    scattering("selfRef", _slices_written, replaces=lambda c: True, adds=False),
    _SLICEWISE,
    aten="index_copy",
    golden=lambda self, dim, index, source: self.index_copy(dim, index.long(), source),
)

_ADDITIONS = {label: partial(_with_source, label, {"alpha": 1}) for label in COUNTS}
define(
    "aclnnIndexAdd(const aclTensor* self, const int64_t dim, const aclTensor* index, const aclTensor* source, "
    "const aclScalar* alpha, aclTensor* out)",
    indexed_along({**_ADDITIONS, "scaled": partial(_with_source, "as-many", {})}),
    scattering("out", _slices_written),
    _SLICEWISE,
    golden=lambda self, dim, index, source, alpha: self.index_add(dim, index, source * alpha),
    # The form with out= copies self there first, even for a call that CANN then refuses.
    torch_call=lambda self, dim, index, source, alpha, out: self.index_add(dim, index, source, alpha=alpha),
    may_alias={"out": "self"},
    converts={"alpha": lead_dtype},
    # For 16-bit floats, some paths keep alpha in float32.
    alternatives=[Alternative(converts={}, when=lambda c: c.self.dtype in FLOATS and c.alpha.dtype.kind != "complex")],
    rules=[
        Rule("a scalar's dim is 0", lambda c: c.self.rank == 0 and c.dim == -1, "disputed"),
        Rule("real alpha", lambda c: c.alpha.dtype.kind == "complex", "unsettled"),
        # The source then returns at once, and leaves a separate output unwritten.
        Rule("something to add", lambda c: c.self.size and not c.source.size and c.out is not c.self, "outside"),
    ],
    notable={"source": ["mean_2"]},
)


def _put_shape(c: Call) -> Shape:
    """How many places a mask selects is not known, so the values must serve any number."""
    return (1, *c.selfRef.shape[c.indices[0].rank :]) if has_mask(c) else selected_shape(c)


def _values_misfit(c: Call) -> bool:
    try:
        return np.broadcast_shapes(c.values.shape, _put_shape(c)) != _put_shape(c)
    except ValueError:
        return True


def _is_odd_mask(c: Call) -> bool:
    mask, *others = c.indices
    return has_mask(c) and (bool(others) or mask.rank == 0 or mask.shape != c.selfRef.shape[: mask.rank])


def _with_values(form: Form, values: str, accumulate: bool, shape: Shape) -> dict[str, Any] | None:
    indices = (form(shape) or {})["indices"]
    call = Call({"indices": [Tensor(INT64, one) for one in indices]}, Tensor(INT64, shape))
    whole = selected_shape(call)
    own = {"whole": whole, "row": whole[-1:], "scalar": ()}[values]
    return {"indices": indices, "values": own, "accumulate": accumulate, "unsafe": accumulate}


def _put_forms(forms: Mapping[str, Form]) -> dict[str, Form]:
    choices = [(label, "whole") for label in forms] + [("rows", "row"), ("pairs", "scalar"), ("outer", "scalar")]
    return {
        f"{label}.{values}.{verb}": partial(_with_values, forms[label], values, verb == "add")
        for verb in ("put", "add")
        for label, values in choices
    }


def _put(self: Any, indices: list[Any], values: Any, accumulate: bool, unsafe: bool) -> Any:
    return torch.ops.aten._index_put_impl_(self, where_of(indices), values, accumulate, unsafe)


_BY_LIST = indexed_by_list("aclnnIndexPutImpl")
define(
    "aclnnIndexPutImpl(aclTensor* selfRef, const aclTensorList* indices, const aclTensor* values, "
    "const bool accumulate, const bool unsafe)",
    _BY_LIST,
    scattering(
        "selfRef",
        lambda self, indices, values, *flags: Writes(self, where_of(indices), values),
        replaces=lambda c: not c.accumulate,
    ),
    golden=lambda self, *others: _put(self.clone(), *others),
    torch_call=_put,
    shape=lambda c: c.selfRef.shape,
    forms=_put_forms(_BY_LIST["forms"]),
    rules=[
        Rule("index dtype", has_foreign_index, since=(9, 1), tightened=True),
        Rule("index dtype", has_foreign_index, "unsettled", until=(9, 0)),
        Rule("rank", lambda c: c.selfRef.rank > 8),
        Rule("other ranks", lambda c: any(one.rank > 8 for one in (c.values, *c.indices)), "unsettled"),
        Rule("an index a dimension", lambda c: len(c.indices) > c.selfRef.rank),
        Rule("values broadcast", _values_misfit, "unsettled"),
        Rule("a mask stands alone and fits", _is_odd_mask, "unsettled"),
    ],
    notable={"values": ["mean_2"]},
)


def _filled(self: torch.Tensor, dim: int, index: list[int], value: Any) -> torch.Tensor:
    return self.index_fill(dim, torch.tensor(index, dtype=torch.int64), value)


def _blended(self: torch.Tensor, dim: int, index: list[int], value: Any) -> torch.Tensor:
    """Before the 950's kernel of 9.1, it is done with two tensors of factors and terms."""
    return self * _filled(torch.ones_like(self), dim, index, 0) + _filled(torch.zeros_like(self), dim, index, value)


def _beyond_float32(c: Call, self: torch.Tensor, dim: int, index: list[int], value: Any) -> Any:
    """Those tensors are made in float32."""
    is_rounded = c.selfRef.dtype.kind == "int" and abs(value) > 2**24
    return _filled(torch.zeros(self.shape, dtype=torch.bool), dim, index, is_rounded)


def _fill_outside(c: Call) -> bool:
    extent = (c.selfRef.shape or (1,))[c.dim]
    return any(not -extent <= place < extent for place in c.index)


def _spread(length: int) -> list[int]:
    return list(range(free(0, 0, length - 1), length, length // free(100, 1, 5000) + free(2, 1, 3)))


_BLENDING: list[dict[str, Any]] = [{"on": BEFORE_THE_950}, {"until": (9, 0)}]
define(
    "aclnnInplaceIndexFillTensor(aclTensor* selfRef, int64_t dim, const aclIntArray* index, const aclScalar* value)",
    indexed_along(
        {
            "ends": lambda shape, axis: {"index": [shape[axis] - 1, 0]},
            "negative": lambda shape, axis: {"index": [-1, -shape[axis], shape[axis] // 2, -1]},
            "spread": lambda shape, axis: {"index": _spread(shape[axis])},
        },
        index=None,
    ),
    golden=_filled,
    torch_call=lambda self, dim, index, value: self.index_fill_(
        dim, torch.tensor(index, device=self.device).long(), value
    ),
    precision="exact",
    shape=lambda c: c.selfRef.shape,
    converts={"value": lead_dtype},
    flushes=PRODUCTS,
    alternatives=[Alternative(_blended, **scope) for scope in _BLENDING],
    unspecified=[Unspecified(_beyond_float32, **scope) for scope in _BLENDING],
    lenient=lambda c: c.selfRef.size == 0,
    rules=[Rule("index in range", _fill_outside), Rule("real value", lambda c: c.value.dtype.kind == "complex")],
)


def _padding(index: int) -> int:
    """A negative number, for none, arrives as a large unsigned one."""
    return index if 0 <= index < 2**63 else -1


def _rows_summed(grad: Any, indices: Any, rows: int, padding: int, by_frequency: bool, *out: Any) -> Any:
    whole = indices if indices.dtype in (torch.int32, torch.int64) else indices.long()
    return torch.ops.aten.embedding_dense_backward(grad, whole, rows, _padding(padding), by_frequency)


def _rows_written(grad: torch.Tensor, indices: torch.Tensor, rows: int, padding: int, by_frequency: bool) -> Writes:
    places, width = indices.long().flatten(), grad.shape[-1]
    terms = grad.reshape(len(places), width) * (places != _padding(padding))[:, None]
    if by_frequency:
        terms = terms / places.bincount()[places, None]
    return Writes(grad.new_zeros(rows, width), [places], terms)


def _summing_rows() -> Contract:
    """The kernel divides by the frequency last, so it is the undivided sum that may overflow."""
    undivided = scattering("out", lambda grad, indices, rows, pad, _: _rows_written(grad, indices, rows, pad, False))
    return scattering("out", _rows_written) | {"unspecified": undivided["unspecified"]}


def _into_table(share: float, padding: int, by_frequency: bool, shape: Shape) -> dict[str, Any]:
    """The table has this `share` of the gradient's number of rows."""
    grad = (1,) * (2 - len(shape)) + shape
    rows = free(int(math.prod(grad[:-1]) * share) + 1)
    padding = padding if padding < 0 else free(padding, 0, rows - 1)
    settings = {"numWeights": rows, "paddingIdx": min(padding, rows - 1) % 2**64, "scaleGradByFreq": by_frequency}
    return {"grad": grad, "indices": grad[:-1], **settings}


def _rows_into_a_table(form: Form, sizes: Lookup) -> dict[str, Any] | None:
    is_matrix = len(sizes.table) == 2 and sizes.axis == 0
    return (form(sizes.selected) or {}) | {"numWeights": sizes.table[0]} if is_matrix else None


define(
    "aclnnEmbeddingDenseBackward(const aclTensor* grad, const aclTensor* indices, uint64_t numWeights, "
    "uint64_t paddingIdx, bool scaleGradByFreq, const aclTensor* out)",
    _summing_rows(),
    golden=_rows_summed,
    torch_call=_rows_summed,
    # The lowest rank is left at 0, so that no case passes a scalar `grad`: the source's check of that never ends.
    fixed={"indices": (INT64, *(dtype for dtype in BASE if dtype not in (INT64, BFLOAT16)), BOOL)},
    mixes={"out": FLOATS},
    through=lead_dtype,
    data={"indices": lambda c: Indices(c.numWeights)},
    shape=lambda c: (c.numWeights, c.grad.shape[-1]),
    rules=[
        Rule("an index a row", lambda c: c.grad.shape[-1] and c.indices.size != math.prod(c.grad.shape[:-1])),
        Rule(
            "as listed", lambda c: c.grad.rank < 2 or not c.indices.rank or c.out.dtype is not c.grad.dtype, "disputed"
        ),
        Rule("padding within the table", lambda c: _padding(c.paddingIdx) >= c.numWeights, "disputed"),
        Rule("no scaling on the 910", lambda c: c.scaleGradByFreq, "disputed", on=("910",)),
    ],
    routes={Lookup: _rows_into_a_table},
    forms={
        "plain": partial(_into_table, 1, -1, False),
        "sparse": partial(_into_table, 2, -1, False),
        "crowded": partial(_into_table, 0.125, -1, False),
        "padded": partial(_into_table, 0.5, 0, False),
        "by-frequency": partial(_into_table, 0.5, -1, True),
        "padded-by-frequency": partial(_into_table, 1, 2, True),
    },
    notable={"grad": ["mean_2"]},
)
