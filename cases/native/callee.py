"""The operator that a case calls: its contract, or only its prototype and which of the arguments are written."""

from typing import Any

from ...common.names import operator_key
from ...common.text import suggest
from ...executors.contract.described import described, guess_written, tensor_parameters
from ...executors.contract.operator import Operator
from ...executors.contract.prototype import Prototype, parse_prototype
from ...executors.contract.registry import find_operator
from ..errors import CaseFileError, shown, within
from ..fields import as_list, list_of, name_of, table
from ..selection import Selection
from .keys import DATA_KEYS

Callee = Operator | Prototype


def find_callee(name: str, selection: Selection) -> Callee:
    """The contract, or else what the installed headers declare. Raises ValueError, which says where it looked."""
    try:
        return find_operator(name)
    except ValueError as error:
        if selection.headers is None:
            raise
        prototype = selection.headers(name)
        if prototype is None:
            raise CaseFileError(selection.headers.lacks(name)) from error
    return _with_distinct_names(prototype)


def stated_prototype(text: str, op: str) -> Prototype:
    prototype = parse_prototype(text)
    if operator_key(prototype.name) != operator_key(op):
        raise CaseFileError(f'it is that of {prototype.name}, and "op" is {shown(op)}')
    return _with_distinct_names(prototype)


def _with_distinct_names(prototype: Prototype) -> Prototype:
    if len({parameter.name for parameter in prototype.parameters}) < len(prototype.parameters):
        raise CaseFileError("two of its parameters have the same name")
    return prototype


def operator_of_call(callee: Callee, args: Any, writes: Any) -> tuple[Operator, Any]:
    """Also gives the arguments, less those that only name another."""
    if isinstance(callee, Prototype):
        return _described_call(callee, args, writes)
    if writes is not None and set(_written_names(callee.prototype, writes)) - callee.scratch.keys() != set(
        callee.written
    ):
        raise CaseFileError(f'"writes": by its contract, {callee.name} writes {", ".join(callee.written)}')
    may_alias = callee.may_alias
    if may_alias and isinstance(args, dict) and all(args.get(out) == source for out, source in may_alias.items()):
        return callee.aliased, {name: value for name, value in args.items() if name not in may_alias}
    return callee, args


def _described_call(prototype: Prototype, args: Any, writes: Any) -> tuple[Operator, Any]:
    with within('"args"'):
        args = table(args, [parameter.name for parameter in prototype.parameters], '{"self": ...}')
    aliases = _aliases(prototype, args)
    if writes is None:
        written, read_too = guess_written(prototype, [name for name in args if _has_data(args[name])])
    else:
        written, read_too = _written_names(prototype, writes), []
    # A tensor that is passed twice is known by the name under which the case describes it.
    read_too += [source for name, source in aliases.items() if not (name in written and source in written)]
    own = list(dict.fromkeys(aliases.get(name, name) for name in written))
    updated = [name for name in own if name in read_too or _has_data(args.get(name))]
    op = described(prototype, own, updated, aliases)
    return op, {name: value for name, value in args.items() if name not in aliases}


def _written_names(prototype: Prototype, writes: Any) -> list[str]:
    """In the prototype's order."""
    tensors = [parameter.name for parameter in tensor_parameters(prototype)]
    with within('"writes"'):
        names = [name_of(name) for name in list_of(writes)]
        for name in names:
            if name not in tensors:
                hint = suggest(name, tensors) or f" Those are {', '.join(tensors)}."
                raise CaseFileError(f"{shown(name)} is none of the operator's tensors.{hint}")
    return [name for name in tensors if name in names]


def _aliases(prototype: Prototype, args: dict[str, Any]) -> dict[str, str]:
    """Each tensor argument that is given as the name of another, with that name."""
    kinds = {parameter.name: parameter.kind for parameter in tensor_parameters(prototype)}
    aliases = {name: args[name] for name in kinds if isinstance(args.get(name), str)}
    for name, source in aliases.items():
        described_alike = [
            other for other, kind in kinds.items() if kind == kinds[name] and isinstance(args.get(other), dict | list)
        ]
        if source not in described_alike:
            hint = suggest(source, described_alike)
            raise CaseFileError(
                f'"{name}": {shown(source)} names no argument of its kind that the case describes.{hint}'
            )
    return aliases


def _has_data(written: Any) -> bool:
    return any(isinstance(member, dict) and member.keys() & DATA_KEYS.keys() for member in as_list(written))
