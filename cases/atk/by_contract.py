"""An ATK case with no executor of its own, served by the contract of its operator. Inputs go by position."""

from typing import Any

from ...executors.contract.call import Scalar, Tensor
from ...executors.contract.operator import Operator
from ...golden.dtypes import DTYPES, DType
from ..model import Settled, Status, Step
from .inputs import UNBUILDABLE, Input
from .model import AtkCase

_SEQUENCES = ("tensors", "scalars", "ints", "floats", "bools")
_BY_CODE = {dtype.code: dtype for dtype in DTYPES}


def _inputs(case: AtkCase) -> list[Input]:
    return [argument for argument in case.arguments if not argument.is_hint]


def misfit(op: Operator, case: AtkCase) -> str | None:
    """Why the case's inputs are not those of the operator."""
    inputs = _inputs(case)
    if len(inputs) != len(op.inputs):
        return f"there are {len(inputs)} inputs, and {op.prototype} takes {len(op.inputs)}"
    for name, argument in zip(op.inputs, inputs, strict=True):
        parameter = op.parameters[name]
        if len(argument.members) != 1 and parameter.kind not in _SEQUENCES:
            return f"a group of {len(argument.members)} stands where {op.name} takes {parameter}"
        for member in argument.members:
            if member.dtype in UNBUILDABLE or (member.options[0] is None and not parameter.is_pointer):
                fits = False
            elif member.options[0] is None:
                fits = True
            elif isinstance(member.dtype, str):
                fits = (member.dtype, parameter.kind) in (("string", "text"), ("torch_dtype", "dtype"))
            else:
                fits = (member.kind == "tensor") == (name in op.tensors) and parameter.kind != "text"
            if not fits:
                return f"a {member.kind} of {member.dtype} stands where {op.name} takes {parameter}"
    return None


def contract_step(op: Operator, case: AtkCase, seed: int) -> Step:
    """For a case that fits."""
    args = {
        name: _argument(op, name, argument, f"{op.name}/{case.id}/{seed}/{name}")
        for name, argument in zip(op.inputs, _inputs(case), strict=True)
    }
    status: Status = None if case.expected_error is None else "refused"
    return Step(op, op.call(args), status, accuracy=case.accuracy, message=case.expected_error)


def _argument(op: Operator, name: str, argument: Input, key: str) -> Any:
    kind = op.parameters[name].kind
    values = [_value(kind, value, name) for value in argument.draw(key)]
    if kind not in _SEQUENCES:
        return values[0]
    if values and all(value is None for value in values):
        return None
    return values * op.lengths.get(name, 1) if len(values) == 1 else values


def _value(kind: str, value: Any, name: str) -> Any:
    if value is None or isinstance(value, Tensor | DType | str) or kind in ("scalar", "scalars"):
        return value
    assert isinstance(value, Scalar)
    try:
        number = value.value.real
        if kind == "dtype":
            return _BY_CODE[int(number)]
        return {"int": int, "float": float, "bool": bool}[kind.removesuffix("s")](number)
    except (KeyError, OverflowError, ValueError):
        raise Settled("case", f"{value.value} is no value for {name}") from None
