"""Fits the arguments that an executor made to the operator's prototype, and states them as a call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ...cases.model import Settled
from ...executors.contract.call import Call, Scalar, Slot, Tensor
from ...executors.contract.described import Described, described, looks_written
from ...executors.contract.operator import Operator
from ...executors.contract.prototype import Parameter, Prototype
from ...golden.data import Given
from ...golden.dtypes import BOOL, DTYPES, FLOAT64, INT64
from ...golden.layout import FORMATS
from .messages import TensorArgument, Value

_DTYPES = {dtype.code: dtype for dtype in DTYPES}
_FORMATS = {code: name for name, code in FORMATS.items()}
_SCALAR_DTYPES = {bool: BOOL, int: INT64, float: FLOAT64}


@dataclass
class Bound:
    op: Described
    call: Call
    slots: dict[int, Slot]  # where each of the executor's tensors went, by its number


def inferred_prototype(op: str, arguments: Sequence[Value]) -> Prototype:
    """As ATK calls: each argument has the type that the case file or the executor gave it."""
    parameters: dict[str, Parameter] = {}
    for position, (c_type, value) in enumerate(arguments, 1):
        name = _likely_name(value)
        if not name.isidentifier() or name in parameters:
            name = f"{name or 'argument'}{position}"
        parameters[name] = Parameter(name, "aclTensor*" if c_type == "void*" else c_type, const=True)
    return Prototype(op, tuple(parameters.values()))


def _likely_name(value: Any) -> str:
    members = _tensors(value)
    if not members:
        return ""
    is_fresh_output = members[0].bits is None
    return members[0].name or ("out" if is_fresh_output else "")


def bind(prototype: Prototype, arguments: Sequence[Value], contract: Operator | None) -> Bound:
    """Raises `Settled` where they do not fit, since such a call would pass garbage."""
    if len(arguments) != len(prototype.parameters):
        passed = ", ".join(c_type for c_type, _ in arguments)
        due = f"{prototype.name} takes {len(prototype.parameters)}"
        raise Settled("case", f"the case gives {len(arguments)} arguments, and {due}\n({passed})\n{prototype}")
    args: dict[str, Any] = {}
    slots: dict[int, Slot] = {}
    aliases: dict[str, str] = {}
    first_uses: dict[tuple[Any, ...], str] = {}
    written, updated = {}, {}
    for position, (parameter, argument) in enumerate(zip(prototype.parameters, arguments, strict=True)):
        name = parameter.name
        args[name] = _argument(prototype, position, argument)
        members = _tensors(argument.value)
        if members:
            name = first_uses.setdefault((parameter.kind, *(member.number for member in members)), name)
        if name != parameter.name:
            aliases[parameter.name] = name
            del args[parameter.name]
        if members and _is_written(parameter, position, members, contract):
            written[name] = True
            updated[name] = any(member.bits is not None for member in members)
        for index, member in enumerate(_listed(argument.value)):
            # Memory that is passed twice in a way that cannot be shared is read back from where it is written.
            if isinstance(member, TensorArgument) and (member.number not in slots or name in written):
                slots[member.number] = (name, index if parameter.kind == "tensors" else None)
    op = described(prototype, list(written), [name for name in updated if updated[name]], aliases=aliases)
    return Bound(op, op.call(args), slots)


def _argument(prototype: Prototype, position: int, argument: Value) -> Any:
    parameter = prototype.parameters[position]
    try:
        return _fitted(parameter, argument.value)
    except (LookupError, OverflowError, TypeError, ValueError):
        shown = argument.c_type if argument.c_type.startswith("acl") else f"{argument.c_type} {argument.value!r}"
        message = f"argument {position + 1} is {shown}, which cannot be passed as {parameter}\n{prototype}"
        raise Settled("case", message) from None


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _tensors(value: Any) -> list[TensorArgument]:
    return [member for member in _listed(value) if isinstance(member, TensorArgument)]


def _is_written(
    parameter: Parameter, position: int, members: Sequence[TensorArgument], contract: Operator | None
) -> bool:
    """Without a contract, an input is held to be unchanged only where nothing suggests otherwise."""
    if any(member.bits is None or member.is_result for member in members):
        return True
    if contract is not None:
        return contract.prototype.parameters[position].name in contract.written
    return looks_written(parameter) or any(member.may_change for member in members)


def _fitted(parameter: Parameter, value: Any) -> Any:
    kind = parameter.kind
    if value is None:
        return None if parameter.is_pointer else _member(kind, parameter.c_type, 0)
    if kind in ("tensors", "scalars", "ints", "floats", "bools"):
        return [_member(kind[:-1], "int64_t", member) for member in _listed(value)]
    return _member(kind, parameter.c_type, value)


def _member(kind: str, c_type: str, value: Any) -> Any:
    """The header is trusted over the case file, whose dtypes often give the wrong width."""
    if kind == "tensor":
        return value and _tensor(value)
    if kind == "scalar":
        return value if isinstance(value, Scalar | None) else Scalar(_SCALAR_DTYPES[type(value)], value)
    value = value.value if isinstance(value, Scalar) else value
    if not isinstance(value, str if kind == "text" else bool | int | float):
        raise TypeError
    if kind in ("text", "float", "bool"):
        return {"text": str, "float": float, "bool": bool}[kind](value)
    if int(value) != value:
        raise ValueError
    if kind == "dtype":
        return _DTYPES.get(int(value), int(value))
    bits = int(re.sub(r"\D", "", c_type) or 32)
    # The sign is left open, as in C, where -1 is the usual way to write the largest unsigned value.
    end = 2**bits if c_type.startswith("u") else 2 ** (bits - 1)
    if not -(2 ** (bits - 1)) <= value < end:
        raise OverflowError
    return int(value)


def _tensor(argument: Any) -> Tensor:
    if not isinstance(argument, TensorArgument):
        raise TypeError
    if argument.format not in _FORMATS:
        raise Settled("not_supported", f"the executor asks for the format {argument.format}, which is unknown")
    data: dict[str, Any] = {} if argument.bits is None else {"data": Given(argument.bits)}
    layout = argument.layout or "contiguous"
    return Tensor(argument.dtype, argument.shape, layout=layout, format=_FORMATS[argument.format], **data)
