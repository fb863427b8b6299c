"""Operators that read or write where indices say."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ...common.names import PRODUCTS
from ...golden.dtypes import INT32, INT64
from ...golden.indices import Indices
from ...golden.layout import Shape
from ...golden.tensors import torch
from ..contract.call import Call
from ..contract.forms import dim_forms
from ..contract.leeway import sizes
from ..contract.operator import Form, Property, Rule, Unspecified
from ..contract.routes import Lookup
from ..contract.rules import valid_dim
from ..contract.statement import Contract

# From the shape under test and one of its axes to further arguments, or to None.
AxisForm = Callable[[Shape, int], dict[str, Any] | None]
# The tolerance of a 16-bit float holds this many roundings.
_ROUNDINGS_ALLOWED = 4


def indexed_along(forms: Mapping[str, AxisForm], index: str | None = "index") -> Contract:
    """For an operator whose `index` names places along the dimension `dim` of its lead.

    Each of `forms` gets the shape under test and an axis, and is tried on several. A scalar has the shape (1,) there.
    """

    def on_axis(dim_form: Form, form: AxisForm, shape: Shape) -> dict[str, Any] | None:
        dim = dim_form(shape)
        if dim is None:
            return None
        own = form(shape or (1,), dim["dim"] % max(len(shape), 1))
        return None if own is None else dim | own

    contract: Contract = {
        "rules": [Rule("dim in range", lambda c: not valid_dim(c.dim, c.lead.rank))],
        "forms": {
            f"{label}.{where}": partial(on_axis, dim_form, form)
            for label, form in forms.items()
            for where, dim_form in dim_forms("dim").items()
        },
    }
    if index is not None:
        contract["routes"] = {Lookup: partial(_route, index)}
        contract["fixed"] = {index: (INT64, INT32)}
        contract["data"] = {index: lambda c: Indices((c.lead.shape or (1,))[c.dim])}
    return contract


def _route(index: str, form: Form, sizes: Lookup) -> dict[str, Any] | None:
    """A form with an index for each place gets the shape of what is selected. The lead has that of the table."""
    given = form(sizes.selected)
    if given is None or given["dim"] % len(sizes.table) != sizes.axis:
        return None
    return given if given[index] in (sizes.selected, (sizes.indices,)) else None


class Writes(NamedTuple):
    """`target[where] = factor * values`, or `+=` or `*=`. None in `where` stands for a whole dimension."""

    target: torch.Tensor
    where: Sequence[torch.Tensor | None]
    values: torch.Tensor
    factor: Any = 1
    multiplies: bool = False


def scattering(
    output: str,
    writes: Callable[..., Writes],
    replaces: Callable[[Call], Any] = lambda c: False,
    adds: bool = True,
) -> Contract:
    """The leeway of an operator that may write one place several times. `writes` gets the golden's arguments.

    Where it `replaces`, any writer may win. Else the terms may come in any order. `adds=False` says that it never sums.
    """

    def some_writer_won(c: Call, *arguments: Any) -> torch.Tensor:
        *inputs, out = arguments
        return _holds_a_written_value(writes(*inputs), out)

    def overflows_on_the_way(c: Call, *inputs: Any) -> Any:
        return not replaces(c) and _may_leave_range(c, writes(*inputs))

    contract: Contract = {
        "precision": "moves",
        "deterministic": False,
        "properties": [
            Property("it holds a value written there, or else its own", output, holds=some_writer_won, when=replaces)
        ],
    }
    if not adds:
        return contract
    return contract | {
        "precision": "accumulates",
        "scale": lambda *inputs: _scale(writes(*inputs)),
        "unspecified": [Unspecified(overflows_on_the_way)],
        "flushes": PRODUCTS,
    }


def _summed(writes: Writes, start: torch.Tensor, terms: torch.Tensor) -> torch.Tensor:
    """`start` has the target's shape. A sum of bools is their `or`."""
    return torch.ops.aten.index_put(torch.atleast_1d(start), list(writes.where), terms, True).reshape(start.shape)


def _writers(writes: Writes, dtype: torch.dtype = torch.float64) -> torch.Tensor:
    """How many each place has."""
    return _summed(writes, torch.zeros(writes.target.shape, dtype=dtype), torch.ones((), dtype=dtype))


def _is_same(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    if a.is_complex():
        return _is_same(a.real, b.real) & _is_same(a.imag, b.imag)
    if not a.is_floating_point():
        return a == b
    return ((a == b) & (a.signbit() == b.signbit())) | (a.isnan() & b.isnan())


def _holds_a_written_value(writes: Writes, out: torch.Tensor) -> torch.Tensor:
    won = _is_same(torch.ops.aten.index(torch.atleast_1d(out), list(writes.where)), writes.values)
    has_winner = _summed(writes, torch.zeros(out.shape, dtype=torch.bool), won)
    return has_winner | (~_writers(writes, torch.bool) & _is_same(out, writes.target))


def _total(writes: Writes, measure: Callable[[torch.Tensor], torch.Tensor]) -> torch.Tensor:
    """The sum of a measure of the sizes of each place's terms."""
    terms = sizes(writes.values) * sizes(torch.as_tensor(writes.factor, dtype=torch.complex128))
    return _summed(writes, measure(sizes(writes.target)), measure(terms))


def _scale(writes: Writes) -> torch.Tensor:
    """Atomic operations round to the tensor's dtype each time. That counts in 16 bits, which arrive as float32."""
    scale = _total(writes, torch.log).exp() if writes.multiplies else _total(writes, torch.abs)
    if writes.target.dtype is torch.float32:
        scale *= ((_writers(writes) + 2) / _ROUNDINGS_ALLOWED).clamp(min=1)
    return scale


def _may_leave_range(c: Call, writes: Writes) -> Any:
    """In some order of the terms. Narrow integers may then saturate, since cores compute them as floats."""
    dtype = c.lead.dtype
    if dtype.kind == "bool" or (dtype.kind == "int" and dtype.bits >= 32):
        return False
    if writes.multiplies:
        reach = 1 / dtype.part.smallest_normal if dtype.is_inexact else dtype.limits[1]
        leaves = _total(writes, lambda size: size.log().abs().nan_to_num(posinf=0)).exp() > reach
    else:
        leaves = _total(writes, torch.abs) > dtype.limits[1]
    if dtype.kind == "complex":
        leaves |= _summed(writes, ~writes.target.isfinite(), ~writes.values.isfinite())
    return leaves & _writers(writes, torch.bool)
