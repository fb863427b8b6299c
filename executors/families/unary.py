"""Functions of one tensor, element by element, and their backward operators."""

from __future__ import annotations

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from ...common.names import PRODUCTS
from ...common.text import suggest
from ...golden.dtypes import FLOAT32, DType
from ...golden.tensors import torch
from ..contract.call import Call
from ..contract.forms import broadcast_forms, crossed_forms
from ..contract.leeway import CANCELLATION, awkward_complex
from ..contract.mistakes import ContractError
from ..contract.operator import Form, Operator, Unspecified, lead_dtype, promoted
from ..contract.prototype import Prototype, parse_prototype
from ..contract.registry import define
from ..contract.statement import Contract, joined
from ..contract.twins import define_in_place

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11

Settings = Mapping[str, Sequence[Any]]

_EXACT = ("moves", "exact")
# A slope that is computed from numbers near 1 may come out as 0, or with the other sign, below this.
_FLAT = 2.0**-16


def define_unary(
    declaration: str, *shared: Contract, tries: Settings | None = None, in_place: bool = False, **own: Unpack[Contract]
) -> Operator:
    """State a function of one tensor. `declaration` is its prototype, or its name if it takes `self` and `out`.

    `tries` has values for the other arguments, and each combination is a form. `in_place` states aclnnInplaceX too.
    """
    declaration = _completed(declaration, "self", "out")
    prototype = parse_prototype(declaration)
    source, output = _tensor_names(prototype, 2)
    stated = joined(*shared, own)
    family: Contract = {"flushes": PRODUCTS, "forms": _each_combination(_checked(prototype, tries))}
    if output in stated.get("mixes", {}):
        gives_fractions = all(dtype.is_inexact for dtype in stated["mixes"][output])
        family["compute"] = _floating if gives_fractions else lead_dtype
    if stated.get("precision") not in _EXACT:
        stated["unspecified"] = [*stated.get("unspecified", ()), Unspecified(_awkward)]
    op = define(declaration, family, stated)
    if in_place:
        define_in_place(op, _for_the_twin(stated), ref=f"{source}Ref")
    return op


def define_unary_backward(
    declaration: str, *shared: Contract, tries: Settings | None = None, **own: Unpack[Contract]
) -> Operator:
    """State a gradient times the slope of a function, which follows from its input or its result.

    `declaration` is the prototype, or the name if it takes `gradOutput`, `self` and `gradInput`. The forms broadcast
    the two inputs, and take turns at the values in `tries`.
    """
    declaration = _completed(declaration, "gradOutput", "self", "gradInput")
    prototype = parse_prototype(declaration)
    gradient, forward, _ = _tensor_names(prototype, 3)
    stated = joined(*shared, own)
    forms = crossed_forms(broadcast_forms(gradient, forward), **_checked(prototype, tries))
    family: Contract = {"flushes": PRODUCTS, "forms": forms}
    if forward in stated.get("mixes", {}):
        family["compute"] = lambda c: promoted(c, forward)

    def infinity_on_the_flat(c: Call, grad: torch.Tensor, *others: Any) -> torch.Tensor:
        slope = op.golden(torch.ones_like(grad), *others)
        return grad.isinf() & (slope.abs() < _FLAT)

    if stated.get("precision") not in _EXACT:
        family["scale"] = lambda grad, *others: grad * CANCELLATION
        stated["unspecified"] = [*stated.get("unspecified", ()), Unspecified(infinity_on_the_flat)]
    op = define(declaration, family, stated)
    return op


def _for_the_twin(stated: Contract) -> Contract:
    """A twin that has no row in the table of dtypes takes the original's. A torch call reaches only the original."""
    twin = Contract()
    if "dtypes" in stated:
        twin["dtypes"] = stated["dtypes"]
    if "products" in stated:
        twin["products"] = stated["products"]
    if "torch_call" in stated:
        twin["torch_call"] = None
    return twin


def _completed(declaration: str, *usual: str) -> str:
    """A bare name gets the usual tensors, of which the last is the output."""
    if "(" in declaration:
        return declaration
    inputs = "".join(f"const aclTensor* {name}, " for name in usual[:-1])
    return f"{declaration}({inputs}aclTensor* {usual[-1]})"


def _tensor_names(prototype: Prototype, count: int) -> list[str]:
    names = [parameter.name for parameter in prototype.parameters if parameter.kind in ("tensor", "tensors")]
    leading = [parameter.kind for parameter in prototype.parameters[: count - 1]]
    if len(names) != count or set(leading) != {"tensor"}:
        raise ContractError(
            f"{prototype.name}: this family has {count} tensors, and its input tensors come first. Use `define`."
        )
    return names


def _checked(prototype: Prototype, tries: Settings | None) -> Settings:
    if tries is None:
        return {}
    if not isinstance(tries, Mapping):
        raise ContractError(f"{prototype.name}: tries: {tries!r} is not a dict.")
    names = [parameter.name for parameter in prototype.parameters]
    for name, values in tries.items():
        if name not in names:
            raise ContractError(f'{prototype.name}: tries: "{name}" is no parameter.{suggest(name, names)}')
        if not isinstance(values, list | tuple) or not values:
            raise ContractError(f'{prototype.name}: tries: "{name}" needs a list of values, and has {values!r}.')
    return tries


def _each_combination(tries: Settings) -> dict[str, Form]:
    """A form is named by its values, so that its cases keep their ids when another value is added."""

    def form_of(arguments: dict[str, Any]) -> Form:
        return lambda shape: dict(arguments)

    forms = {}
    for values in itertools.product(*tries.values()):
        arguments = dict(zip(tries, values, strict=True))
        label = "_".join(f"{name}_{value}" for name, value in arguments.items())
        forms[re.sub(r"[^\w.-]+", "_", label) or "plain"] = form_of(arguments)
    return forms


def _floating(c: Call) -> DType:
    return c.lead.dtype if c.lead.dtype.is_inexact else FLOAT32


def _awkward(c: Call, operand: torch.Tensor, *others: Any) -> Any:
    return awkward_complex(c.lead.dtype, operand)
