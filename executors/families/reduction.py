"""Operators that work along dimensions which the call names: reductions, and those that keep the shape."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from ...golden.layout import Shape
from ...golden.targets import PRODUCTS
from ..contract.forms import crossed_forms, dim_forms, dims_forms
from ..contract.mistakes import ContractError
from ..contract.operator import Operator, Rule
from ..contract.prototype import parse_prototype
from ..contract.registry import define
from ..contract.rules import any_status, valid_dim
from ..contract.statement import Contract, joined

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11


def reduced_axes(dims: Sequence[int], rank: int) -> list[int]:
    """Sorted, and counted from the first. No dimension means all."""
    return sorted({dim % rank for dim in dims} or range(rank)) if rank else []


def define_reduction(declaration: str, *shared: Contract, **own: Unpack[Contract]) -> Operator:
    """State a reduction of the first tensor over the prototype's array of dimensions. Its bool keeps them."""
    dims, keep = _only(declaration, "ints", "const aclIntArray*"), _only(declaration, "bool", "bool")
    out = parse_prototype(declaration).parameters[-1].name
    family: Contract = {
        "precision": "accumulates",
        "shape": lambda c: _reduced(c.lead.shape, c.args[dims], c.args[keep]),
        "flushes": PRODUCTS,
        # The source does not check the output's shape on its shortcuts, and takes [] and [1] for the same.
        "lenient": lambda c: c.lead.size == 0 or c.lead.rank == 0 or c.args[out].shape in ((), (1,)),
        "rules": [
            *any_status("rank"),
            Rule("dims in range", lambda c: not all(valid_dim(dim, c.lead.rank) for dim in c.args[dims])),
            Rule("distinct dims", lambda c: len({d % max(c.lead.rank, 1) for d in c.args[dims]}) < len(c.args[dims])),
        ],
        "forms": crossed_forms(dims_forms(dims), **{keep: [False, True]}),
    }
    return _define(declaration, family, joined(*shared, own))


def define_along_dim(declaration: str, *shared: Contract, **own: Unpack[Contract]) -> Operator:
    """State an operator that works on each line along the prototype's one integer, and whose tensors have one shape."""
    dim = _only(declaration, "int", "int64_t")
    tensors = [parameter.name for parameter in parse_prototype(declaration).parameters if parameter.kind == "tensor"]
    family: Contract = {
        "precision": "accumulates",
        "independent": lambda c: c.args[dim] % max(c.lead.rank, 1),
        "rules": [
            *any_status("rank"),
            Rule("output shape", lambda c: len({tensor.shape for tensor in c.members(*tensors)}) > 1),
            Rule("dim in range", lambda c: not valid_dim(c.args[dim], c.lead.rank)),
        ],
        "forms": dim_forms(dim),
    }
    return _define(declaration, family, joined(*shared, own))


def _define(declaration: str, family: Contract, own: Contract) -> Operator:
    """An operator's rule takes the place of the family's of that name, and may leave its test out."""
    rules = {rule.name: rule for rule in family["rules"]}
    for rule in own.get("rules", ()):
        keeps_test = rule.broken is None and rule.name in rules
        rules[rule.name] = replace(rule, broken=rules[rule.name].broken) if keeps_test else rule
    return define(declaration, family | own | {"rules": list(rules.values())})


def _only(declaration: str, kind: str, c_type: str) -> str:
    prototype = parse_prototype(declaration)
    names = [parameter.name for parameter in prototype.parameters if parameter.kind == kind]
    if len(names) != 1:
        raise ContractError(f"{prototype.name}: this family needs one {c_type} parameter, and it has {len(names)}.")
    return names[0]


def _reduced(shape: Shape, dims: list[int], keep: bool) -> Shape:
    axes = reduced_axes(dims, len(shape))
    return tuple(1 if dim in axes else extent for dim, extent in enumerate(shape) if keep or dim not in axes)
