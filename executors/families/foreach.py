"""The foreach family: one elementwise function, applied to each member of some lists of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from ...golden.dtypes import FLOAT16, FLOAT32, INT32, DType
from ...golden.tensors import torch
from ..contract import mistakes
from ..contract.call import Call
from ..contract.forms import list_forms
from ..contract.operator import Alternative, Operator, Rule
from ..contract.prototype import Prototype, parse_prototype
from ..contract.registry import define
from ..contract.statement import Contract, joined

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11

# torch_npu splits lists at 24, and kernels stop at 50.
_SPLITS = (24, 50)
_RULES = [
    # Most pages give no limit, and kernels have room for 50 tensors, or 256 after CANN 9.1. No member may be left out.
    Rule("at most 50 tensors", lambda c: len(c.out) > 50, "disputed", until=(9, 1)),
    Rule("contiguous output", lambda c: any(not member.is_contiguous for member in c.out), "outside"),
]


def define_foreach(declaration: str, function: str, *shared: Contract, **own: Unpack[Contract]) -> Operator:
    """State an operator that takes lists of tensors, perhaps a scalar or a list of them, and then the list `out`.

    `function` names both `torch.add` and `torch._foreach_add`. Further fields replace the family's, except that `rules`
    replace only their namesakes, and that each of `alternatives` is also tried with each reading of the scalar.
    """
    prototype, stated = parse_prototype(declaration), joined(*shared, own)
    with mistakes.inside(prototype.name):
        lists, scalars = _arguments(prototype)
        _check_function(function)
    replaced = {rule.name for rule in stated.get("rules", ())}
    family: Contract = {
        "golden": getattr(torch, function),
        "torch_call": _torch_call(function),
        "roomy": True,
        "may_alias": {"out": lists[0]},
        "forms": list_forms(*lists, limits=_SPLITS),
        "rules": [rule for rule in _RULES if rule.name not in replaced],
    }
    if not scalars:
        return define(declaration, family, stated)
    family["converts"] = dict.fromkeys(scalars, _working)
    return define(declaration, family, stated, alternatives=_readings(scalars[0], stated.get("alternatives", ())))


def _arguments(prototype: Prototype) -> tuple[list[str], list[str]]:
    """The lists that are read, and the scalars."""
    kinds = {parameter.name: parameter.kind for parameter in prototype.parameters}
    lists = [name for name, kind in kinds.items() if kind == "tensors" and name != "out"]
    scalars = [name for name, kind in kinds.items() if kind in ("scalar", "scalars")]
    if not lists or len(scalars) > 1 or kinds.get("out") != "tensors" or list(kinds) != [*lists, *scalars, "out"]:
        raise mistakes.ContractError('it must take lists of tensors, at most one scalar or list of them, and "out".')
    return lists, scalars


def _check_function(function: str) -> None:
    if not (hasattr(torch, function) and hasattr(torch, f"_foreach_{function}")):
        raise mistakes.ContractError(f"torch {torch.__version__} lacks torch.{function} or torch._foreach_{function}.")


def _torch_call(function: str) -> Callable[..., Any]:
    """torch_npu's in-place form is the one that passes its input as the output."""

    def torch_call(first: list[torch.Tensor], *rest: Any) -> Any:
        *operands, out = rest
        called = getattr(torch, f"_foreach_{function}_" if out is first else f"_foreach_{function}")
        if function in ("add", "sub") and len(operands) == 2:
            return called(first, operands[0], alpha=operands[1])
        return called(first, *operands)

    return torch_call


def _working(c: Call) -> DType:
    return FLOAT32 if c.lead.dtype.is_inexact else c.lead.dtype


def _rounded(c: Call) -> DType:
    return FLOAT16 if c.lead.dtype is FLOAT16 else _working(c)


def _readings(scalar: str, stated: Sequence[Alternative]) -> list[Alternative]:
    """Kernels work in float32 or int32. They may round a scalar to float16 first, or keep all of a double."""

    def kept(c: Call) -> DType:
        return c.members(scalar)[0].dtype if c.lead.dtype.is_inexact else INT32

    usual = [Alternative(converts={scalar: dtype}) for dtype in (_rounded, kept)]
    return usual + [replace(other, converts={scalar: dtype}) for other in stated for dtype in (_working, _rounded)]
