"""The binary family: the operands are broadcast and promoted, and the result is cast to the output."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...common.names import PRODUCTS
from ...golden.conversion import promote_with_scalar
from ...golden.dtypes import BFLOAT16, COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, FLOATS, DType
from ...golden.tensors import torch
from ..contract import mistakes
from ..contract.aten import find_overload
from ..contract.call import Call
from ..contract.dtype_table import listed_dtypes
from ..contract.forms import broadcast_forms
from ..contract.leeway import awkward_complex
from ..contract.operator import Alternative, Operator, Rule, Unspecified, promoted
from ..contract.products import NEWER, unchecked_output
from ..contract.registry import define
from ..contract.statement import Contract, joined

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11

Compute = Callable[[Call], Any]

_C_TYPES = {"Tensor": "const aclTensor*", "number": "const aclScalar*"}
_NARROWED = {FLOAT64: FLOAT32, COMPLEX128: COMPLEX64}
_BEFORE_A2 = tuple(product for product in PRODUCTS if product not in NEWER)


@dataclass(frozen=True)
class Signature:
    """The arguments of an ATen operator, which CANN takes under the same names."""

    function: str
    c_types: dict[str, str]
    tensors: tuple[str, ...]
    scalar: str | None  # an operand that is a scalar
    factors: tuple[str, ...]  # scalars that scale an operand, such as alpha, and take no part in promotion

    @classmethod
    def of(cls, name: str, aten: str) -> Signature:
        with mistakes.inside(name), mistakes.inside("aten"):
            overload = find_overload(aten)
            kinds = {argument.name: str(argument.type) for argument in overload._schema.arguments}
            if len(kinds) < 2 or not set(kinds.values()) <= _C_TYPES.keys():
                raise mistakes.ContractError(f'"{aten}" must take two or more tensors and scalars, and nothing else.')
        names = list(kinds)
        return cls(
            function=overload.overloadpacket.__name__,
            c_types={own: _C_TYPES[kind] for own, kind in kinds.items()},
            tensors=tuple(own for own in names if kinds[own] == "Tensor"),
            scalar=next((own for own in names[:2] if kinds[own] == "number"), None),
            factors=tuple(own for own in names[2:] if kinds[own] == "number"),
        )

    @property
    def scalars(self) -> tuple[str, ...]:
        return tuple(name for name in self.c_types if name not in self.tensors)

    def declaration(self, name: str) -> str:
        inputs = ", ".join(f"{c_type} {own}" for own, c_type in self.c_types.items())
        return f"{name}({inputs}, aclTensor* out)"

    def torch_call(self, *arguments: Any) -> Any:
        """ATen has no `out=` form of its own for most scalar overloads. torch's function reaches CANN's."""
        given = dict(zip((*self.c_types, "out"), arguments, strict=True))
        by_name = {name: given.pop(name) for name in (*self.factors, "out")}
        return getattr(torch, self.function)(*given.values(), **by_name)


def dtypes_of(name: str, stated: Contract) -> tuple[DType, ...]:
    if "dtypes" not in stated:
        return listed_dtypes(name)
    return tuple(dict.fromkeys(dtype for support in stated["dtypes"] for dtype in support.dtypes))


def promoted_with_scalar(c: Call, name: str) -> DType | None:
    """The narrowest dtype in which any product lets the first tensor meet this scalar."""
    scalar = getattr(c, name).dtype
    return promote_with_scalar(c.lead.dtype, _NARROWED.get(scalar, scalar))


def scalar_rules(names: Sequence[str], dtypes: Sequence[DType]) -> list[Rule]:
    """Some sources check a scalar's dtype as they do a tensor's, and others convert whatever comes."""
    if not names:
        return []
    return [
        Rule("scalar dtype", lambda c: any(dtype not in dtypes for dtype in c.dtypes(*names)), "unsettled"),
        Rule("bfloat16 scalar", lambda c: BFLOAT16 in c.dtypes(*names), "disputed", on=_BEFORE_A2),
    ]


def subnormal_scalar(name: str, compute: Compute, flushes: Sequence[str]) -> Unspecified:
    """A product that takes subnormal elements for zero may do so with a scalar too."""

    def is_subnormal(c: Call, *operands: Any) -> bool:
        dtype = compute(c)
        return dtype in FLOATS and 0 < abs(getattr(c, name).value) < dtype.smallest_normal

    return Unspecified(is_subnormal, on=flushes)


def define_binary(name: str, aten: str, /, *shared: Contract, **own: Unpack[Contract]) -> Operator:
    """State an elementwise operator that takes the tensors and scalars of this ATen operator, and then `out`.

    Further fields replace the family's, except that `rules`, `alternatives` and `unspecified` add to them.
    """
    signature, stated = Signature.of(name, aten), joined(*shared, own)
    dtypes = dtypes_of(name, stated)
    compute: Compute = stated.get("compute") or _usual_compute(signature)
    unspecified = [Unspecified(lambda c, *operands: awkward_complex(compute(c), *operands))]
    family: Contract = {
        "aten": aten,
        "mixes": dict.fromkeys((*signature.tensors[1:], "out"), dtypes),
        "compute": compute,
        "converts": dict.fromkeys(signature.scalars, compute),
        "lenient": lambda c: unchecked_output(c, dtypes),
        "rules": scalar_rules(signature.scalars, dtypes),
    }
    if signature.scalar is None:
        family["forms"] = broadcast_forms(*signature.tensors)
    else:
        family["torch_call"] = signature.torch_call
        unspecified.append(subnormal_scalar(signature.scalar, compute, stated.get("flushes", ())))
    leeway: Contract = {
        "alternatives": [*_wider_scalars(signature, compute), *stated.get("alternatives", ())],
        "unspecified": [*unspecified, *stated.get("unspecified", ())],
    }
    return define(signature.declaration(name), family, stated, leeway)


def _usual_compute(signature: Signature) -> Compute:
    scalar = signature.scalar
    if scalar is None:
        return lambda c: promoted(c, *signature.tensors[1:])
    return lambda c: promoted_with_scalar(c, scalar)


def _wider_scalars(signature: Signature, compute: Compute) -> list[Alternative]:
    """A kernel may keep a scalar in float32 beside 16-bit tensors. Before the 950, pages promote it in full."""
    scalar = signature.scalar

    def single(c: Call) -> Any:
        return FLOAT32 if compute(c) in FLOATS else compute(c)

    def in_full(c: Call) -> Any:
        common = promoted(c, scalar) if scalar else None
        return common if common is not None and common.kind == compute(c).kind else compute(c)

    alternatives = []
    if signature.factors:
        converts = dict.fromkeys(signature.scalars, compute) | dict.fromkeys(signature.factors, single)
        alternatives.append(Alternative(converts=converts))
    if scalar is not None:
        for wider in (single, in_full):
            alternatives.append(Alternative(compute=wider, converts=dict.fromkeys(signature.scalars, wider)))
    return alternatives
