"""Operators that put the elements along a dimension in order, and give the indices of the first few or of all.

Ties may fall either way, so properties decide. Here a row is that dimension, moved to the end.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from ...golden.dtypes import INT64, Array
from ...golden.layout import Shape
from ..contract.call import Call
from ..contract.mistakes import ContractError
from ..contract.operator import Operator, Property, Rule, Unspecified
from ..contract.prototype import parse_prototype
from ..contract.registry import define
from ..contract.rules import valid_dim
from ..contract.statement import Contract

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11


def define_ordering(
    declaration: str, *shared: Contract, settings: Mapping[str, Any] | None = None, **own: Unpack[Contract]
) -> Operator:
    """State an operator that takes a tensor first, and ends with the values, if it gives them, and their indices.

    Its other parameters are among `dim`, `k`, `descending` or `largest`, `sorted`, `stable` and `keepdim`. `settings`
    gives those that it lacks, where they are not the last dimension, all of it, ascending, sorted, unstable and kept.
    """
    prototype = parse_prototype(declaration)
    tensors = [parameter.name for parameter in prototype.parameters if parameter.kind == "tensor"]
    if len(tensors) not in (2, 3):
        raise ContractError(f"{prototype.name}: it must take one tensor, and give indices, or values and indices.")
    *values, indices = outputs = tuple(tensors[1:])
    inputs = [parameter.name for parameter in prototype.parameters if parameter.name not in outputs]
    settings = settings or {}

    def order_of(c: Call) -> _Order:
        return _Order(c.lead.shape, {**settings, **c.args})

    def golden(x: torch.Tensor, *others: Any) -> list[torch.Tensor]:
        order = _Order(tuple(x.shape), {**settings, **dict(zip(inputs[1:], others, strict=False))})
        found = order.indices(x)
        return [order.values_at(x, found), found] if values else [found]

    def ask(question: Any, c: Call, x: torch.Tensor, *others: Any) -> torch.Tensor:
        return question(order_of(c), x, others[-1])

    properties = [
        Property("an index is in range", indices, holds=partial(ask, _Order.are_in_range)),
        Property("no index is repeated", indices, holds=partial(ask, _Order.are_distinct)),
        Property("each element has its rank", indices, holds=partial(ask, _Order.have_their_ranks)),
        Property(
            "ties keep their order", indices, holds=partial(ask, _Order.are_stable), when=lambda c: order_of(c).stable
        ),
        *(Property("the indices point at the values", name, due=partial(ask, _Order.values_at)) for name in values),
    ]
    family: Contract = {
        "golden": golden,
        "precision": "exact",
        "outputs": outputs,
        "fixed": {indices: [INT64]},
        "shape": lambda c: [order_of(c).shape] * 2 if values else order_of(c).shape,
        "properties": properties,
        # No page says where NaN belongs.
        "unspecified": [Unspecified(lambda c, x, *others: [order_of(c).rows_with_nan(x)] * len(outputs))],
        "rules": [Rule("dim in range", lambda c: not valid_dim(order_of(c).dim, c.lead.rank))],
    }
    return define(declaration, family, *shared, **own)


class _Order:
    """The order that one call asks for. Its methods take and give tensors in the call's own shapes."""

    def __init__(self, shape: Shape, args: Mapping[str, Any]) -> None:
        self._shape, self._args = shape, args
        self.dim, self.stable = args.get("dim", -1), bool(args.get("stable"))
        self._descending = bool(args.get("descending", args.get("largest")))

    @property
    def _length(self) -> int:
        return (self._shape or (1,))[self.dim]

    @property
    def _count(self) -> int:
        return self._args.get("k", self._length)

    @property
    def _kept_shape(self) -> Shape:
        extents = list(self._shape or (1,))
        extents[self.dim] = self._count
        return tuple(extents)

    @property
    def shape(self) -> Shape:
        """Of the outputs."""
        extents = list(self._kept_shape)
        if not self._shape or not self._args.get("keepdim", True):
            del extents[self.dim]
        return tuple(extents)

    def _rows(self, x: torch.Tensor) -> torch.Tensor:
        return torch.atleast_1d(x).movedim(self.dim, -1)

    def _output_rows(self, output: torch.Tensor) -> torch.Tensor:
        return self._rows(output.reshape(self._kept_shape))

    def _as_output(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.movedim(-1, self.dim).reshape(self.shape)

    def _keys(self, x: torch.Tensor) -> torch.Tensor:
        """Rows in the same order, of a dtype that torch can compare."""
        if x.dtype is torch.uint64:
            return self._rows(x.view(torch.int64) ^ torch.iinfo(torch.int64).min)
        return self._rows(x.to(torch.uint8) if x.dtype is torch.bool else x)

    def _usable(self, indices: torch.Tensor) -> torch.Tensor:
        return self._output_rows(indices).long().clamp(0, self._length - 1)

    def indices(self, x: torch.Tensor) -> torch.Tensor:
        """Of a stable sort."""
        keys = self._keys(x)
        if self._count == 1:
            return self._as_output(keys.argmax(-1, True) if self._descending else keys.argmin(-1, True))
        return self._as_output(torch.from_numpy(self._ascending(keys).argsort(kind="stable")[..., : self._count]))

    def _ascending(self, keys: torch.Tensor) -> Array:
        """Keys that ascend in the order asked for. NumPy sorts a long row several times as fast as torch."""
        if not self._descending:
            return keys.numpy()
        return (-keys if keys.is_floating_point() else ~keys).numpy()

    def values_at(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        rows = self._rows(x.view(torch.int64) if x.dtype is torch.uint64 else x)
        return self._as_output(rows.gather(-1, self._usable(indices)))

    def rows_with_nan(self, x: torch.Tensor) -> torch.Tensor:
        has_nan = self._keys(x).isnan().any(-1, True)
        return self._as_output(has_nan.expand(*has_nan.shape[:-1], self._count))

    def are_in_range(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        return (indices >= 0) & (indices < self._length)

    def are_distinct(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        return self._as_output(first_appearances(self._output_rows(indices)))

    def have_their_ranks(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        keys = self._ascending(self._keys(x))
        chosen, best = np.take_along_axis(keys, self._usable(indices).numpy(), -1), np.sort(keys)[..., : self._count]
        if not self._args.get("sorted", True):
            # Each is held against the best of the rank that it has among the chosen.
            np.put_along_axis(best, chosen.argsort(), best.copy(), -1)
        return self._as_output(torch.from_numpy(chosen == best))

    def are_stable(self, x: torch.Tensor, indices: torch.Tensor) -> torch.Tensor:
        """A sort by bits has -0 below +0, so those two need not count as a tie."""
        places = self._usable(indices)
        chosen = self._keys(x).gather(-1, places)
        earlier, later = chosen[..., :-1], chosen[..., 1:]
        lower, higher = (later, earlier) if self._descending else (earlier, later)
        is_tie = (lower == higher) & ~(lower.signbit() & ~higher.signbit())
        stays = torch.ones_like(places, dtype=torch.bool)
        stays[..., 1:] = ~is_tie | (places[..., :-1] < places[..., 1:])
        return self._as_output(stays)


def first_appearances(indices: torch.Tensor) -> torch.Tensor:
    """A mask of the indices that no earlier one along the last dimension has."""
    is_new = torch.ones_like(indices, dtype=torch.bool)
    if np.diff(np.sort(indices.numpy())).all():
        return is_new  # which is much quicker to see than where the repeats are
    ascending, places = indices.sort(dim=-1, stable=True)
    is_new[..., 1:] = ascending[..., 1:] != ascending[..., :-1]
    return is_new.scatter(-1, places, is_new)
