"""The comparison family: the operands are promoted and compared exactly, and the truth is cast to the output."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from ...golden.conversion import promote_with_scalar
from ...golden.data import Choice
from ...golden.dtypes import BOOL, FLOAT32, ORDINARY, WIDE_UNSIGNED, DType
from ...golden.tensors import torch
from ..contract.call import Call
from ..contract.forms import broadcast_forms, value_forms
from ..contract.mistakes import ContractError
from ..contract.operator import Alternative, Operator, Rule, promoted
from ..contract.products import BEFORE_THE_950, OLDER, unchecked_output
from ..contract.registry import define
from ..contract.statement import Contract, joined
from .binary import Compute, Signature, dtypes_of, promoted_with_scalar, scalar_rules, subnormal_scalar

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11

_RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
# Elements must often tie, with each other and with the usual scalars, or < could pass for <=.
_FEW_VALUES = Choice((0, 1, 2.7, 7, 9))


def define_comparison(name: str, aten: str, /, *shared: Contract, **own: Unpack[Contract]) -> Operator:
    """State an operator that compares `self` with `other`, as an ATen operator such as "lt.Scalar" does."""
    signature, stated = Signature.of(name, aten), joined(*shared, own)
    if signature.function not in _RELATIONS:
        raise ContractError(f'{name}: aten: "{aten}" is no comparison. Those are: {", ".join(_RELATIONS)}.')
    dtypes = dtypes_of(name, stated)

    def has_rare_output(c: Call) -> bool:
        """The pages list these for every product, and most sources take them only on the 950."""
        return c.out.dtype in WIDE_UNSIGNED or (c.out.dtype.kind == "complex" and c.out.dtype not in dtypes)

    def is_unchecked(c: Call) -> bool:
        own_leniency = stated.get("lenient")
        if own_leniency is not None and own_leniency(c):
            return True
        return has_rare_output(c) or unchecked_output(c, ORDINARY) or _mixes_wide_unsigned(c)

    family: Contract = {
        "aten": aten,
        "golden": partial(_compare, getattr(operator, signature.function)),
        "precision": "exact",
        "dtype": lambda c: BOOL,
        "flushes": OLDER,
        "usual_data": dict.fromkeys(signature.tensors, _FEW_VALUES),
        "rules": [
            Rule("rare output", has_rare_output, "disputed"),
            Rule("wide unsigned operand", _mixes_wide_unsigned, "disputed"),
        ],
    }
    operands = _with_tensor(dtypes) if signature.scalar is None else _with_scalar(dtypes)
    return define(signature.declaration(name), family, operands, stated, lenient=is_unchecked)


def _compare(relation: Callable[[Any, Any], Any], *operands: Any) -> torch.Tensor:
    if operands[0].dtype is torch.uint64:
        # torch cannot order these, and NumPy can.
        return torch.as_tensor(relation(*(x.numpy() if isinstance(x, torch.Tensor) else x for x in operands)))
    return relation(*operands)


def _mixes_wide_unsigned(c: Call) -> bool:
    dtypes = {c.self.dtype, c.other.dtype}
    return len(dtypes) > 1 and not dtypes.isdisjoint(WIDE_UNSIGNED)


def _cast_to(common: Compute) -> Compute:
    """The wide unsigned meet only their like, and a cast would hand them to the golden as signed integers."""
    return lambda c: None if common(c) in WIDE_UNSIGNED else common(c)


def _in_full(c: Call) -> DType | None:
    return promoted(c, "other")


def _with_tensor(dtypes: tuple[DType, ...]) -> Contract:
    def rank0_as_scalar(c: Call) -> DType | None:
        ranked, unranked = (c.self, c.other) if c.self.rank else (c.other, c.self)
        return promote_with_scalar(ranked.dtype, unranked.dtype)

    def has_one_of_rank0(c: Call) -> bool:
        return (c.self.rank == 0) != (c.other.rank == 0)

    return {
        "mixes": {"other": dtypes, "out": ORDINARY},
        "compute": _cast_to(_in_full),
        "alternatives": [
            Alternative(compute=_cast_to(rank0_as_scalar), when=has_one_of_rank0, on=("950",), since=(9, 1))
        ],
        "rules": [Rule("promotion", lambda c: _in_full(c) is None)],
        "forms": broadcast_forms("self", "other"),
    }


def _with_scalar(dtypes: tuple[DType, ...]) -> Contract:
    """The 950 compares as torch does. Elsewhere the pages promote the scalar in full, and the sources do either."""

    def as_torch(c: Call) -> Any:
        common = promoted_with_scalar(c, "other")
        is_made_float = common is not None and common.kind == "float" and not c.self.dtype.is_inexact
        return FLOAT32 if is_made_float else common

    def in_full(c: Call) -> Any:
        return _in_full(c) or as_torch(c)

    return {
        "mixes": {"out": ORDINARY},
        "compute": _cast_to(as_torch),
        "converts": {"other": as_torch},
        "alternatives": [Alternative(compute=_cast_to(in_full), converts={"other": in_full}, on=BEFORE_THE_950)],
        "unspecified": [subnormal_scalar("other", as_torch, OLDER)],
        "rules": [Rule("promotion", lambda c: as_torch(c) is None, "unsettled"), *scalar_rules(["other"], dtypes)],
        "forms": value_forms("other", {"zero": 0, "one": 1}),
    }
