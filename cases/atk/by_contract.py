"""An ATK case with no executor of its own, served by the contract of its operator. Inputs go by position."""

from typing import Any

from ...executors.contract.call import Scalar, Tensor
from ...executors.contract.following import unstated_data
from ...executors.contract.operator import Operator
from ...executors.contract.prototype import Parameter
from ...golden.data import FOLLOWING
from ...golden.dtypes import DType
from ..coerce import coerce
from ..errors import CaseFileError, shown
from ..model import Settled, Status, Step
from .inputs import UNBUILDABLE, Descriptor, Input
from .model import AtkCase

_SEQUENCES = ("tensors", "scalars", "ints", "floats", "bools")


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
            if not _fits(member, parameter, is_tensor=name in op.tensors):
                return f"a {member.kind} of {member.dtype} stands where {op.name} takes {parameter}"
    return None


def _fits(member: Descriptor, parameter: Parameter, is_tensor: bool) -> bool:
    if member.dtype in UNBUILDABLE or member.is_made_by_suite:
        return False
    if member.options[0] is None:
        return parameter.is_pointer
    if isinstance(member.dtype, str):
        return (member.dtype, parameter.kind) in (("string", "text"), ("torch_dtype", "dtype"))
    return (member.kind == "tensor") == is_tensor and parameter.kind != "text"


def require_data(op: Operator | None, case: AtkCase) -> None:
    """`op` is the contract that serves the case, if one does."""
    for position, argument in enumerate(_inputs(case)):
        is_served = op is not None and unstated_data(op, op.inputs[position]) == FOLLOWING
        if argument.lacks_data and not is_served:
            label = shown(argument.name) if argument.name else position + 1
            raise CaseFileError(f'input {label}: "range_values" is missing')


def contract_step(op: Operator, case: AtkCase, seed: int) -> Step:
    """For a case that fits."""
    args = {
        name: _argument(op, name, argument, f"{op.name}/{case.id}/{seed}/{name}")
        for name, argument in zip(op.inputs, _inputs(case), strict=True)
    }
    status: Status = None if case.expected_error is None else "refused"
    return Step(op, op.call(args), status, accuracy=case.accuracy, message=case.expected_error)


def _argument(op: Operator, name: str, argument: Input, key: str) -> Any:
    parameter = op.parameters[name]
    values = [_value(parameter, value) for value in argument.draw(key)]
    if parameter.kind not in _SEQUENCES:
        return values[0]
    if values and all(value is None for value in values):
        return None
    # One value stands for every entry of an array of fixed length.
    return values * op.lengths.get(name, 1) if len(values) == 1 else values


def _value(parameter: Parameter, value: Any) -> Any:
    if value is None or isinstance(value, Tensor | DType | str) or parameter.kind in ("scalar", "scalars"):
        return value
    assert isinstance(value, Scalar)
    number = value.value.real
    try:
        # ATK's files often give a float dtype where the prototype has an integer.
        return coerce(parameter, int(number) if parameter.kind in ("int", "ints", "dtype") else number)
    except (OverflowError, ValueError):
        raise Settled("case", f"{value.value} is no value for {parameter.name}") from None
