"""The operators that are known: every module beside this package, then the user's own."""

from __future__ import annotations

import importlib
import inspect
import pkgutil
import traceback
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from ...common.errors import UsageError
from ...common.names import operator_key
from ...common.text import suggest
from . import mistakes
from .aten import aten_golden, aten_torch_call
from .dtype_table import shipped_table
from .operator import Operator
from .prototype import parse_prototype
from .statement import Contract, joined
from .trials import try_out

if TYPE_CHECKING:
    from typing_extensions import Unpack  # in `typing` only from Python 3.11

_SHIPPED = Path(__file__).parents[1]


@dataclass(frozen=True)
class Entry:
    op: Operator
    source: Path  # the module that was being loaded when it was defined
    shipped: bool


_entries: dict[str, Entry] = {}


def define(declaration: str, *shared: Contract, **own: Unpack[Contract]) -> Operator:
    """State an operator: its C prototype, any parts that it shares with others, and its own fields.

    A user's statement replaces an earlier one of the same name. A mistake raises a ValueError that names the field.
    """
    name = parse_prototype(declaration).name
    source = _module_being_loaded()
    shipped = _SHIPPED in source.parents
    with mistakes.inside(name):
        op = _stated(name, declaration, joined(*shared, own))
        mistakes.check(op)
        if not shipped:  # the tests try those out, so that no command has to as it starts
            try_out(op)
    if shipped:
        _refuse_second_statement(op)
    else:
        _load_shipped()
    _entries[op.name] = Entry(op, source, shipped)
    return op


def _stated(name: str, declaration: str, contract: Contract) -> Operator:
    """With the fields that follow from the table of dtypes and from `aten`, where the contract leaves them out."""
    if "dtypes" not in contract:
        contract = joined(shipped_table().get(name, {}), contract)
    aten = contract.get("aten")
    if aten is not None and "golden" not in contract:
        with mistakes.inside("aten"):
            contract = joined(contract, {"golden": aten_golden(aten)})
    mistakes.check_field_names(contract)
    op = Operator(declaration, **contract)
    if aten is not None and "torch_call" not in contract:
        with mistakes.inside("aten"):
            op = replace(op, torch_call=aten_torch_call(aten, op))
    return op


def _module_being_loaded() -> Path:
    """Not the caller's own file, which may be that of a helper that several executors use."""
    frames = [frame for frame, _ in traceback.walk_stack(inspect.currentframe())]
    module = next((frame for frame in frames if frame.f_code.co_name == "<module>"), frames[-1])
    return Path(module.f_code.co_filename)


def _refuse_second_statement(op: Operator) -> None:
    for name, entry in _entries.items():
        if operator_key(name) == operator_key(op.name):
            raise mistakes.ContractError(f"{name} is stated already, in {entry.source}. Remove or rename one of them.")


@cache
def _load_shipped() -> None:
    for module in pkgutil.walk_packages([str(_SHIPPED)], "opconform.executors."):
        before = set(_entries)
        try:
            importlib.import_module(module.name)
        except mistakes.ContractError as error:
            # Python runs a module that failed again, and it must then fail in the same way.
            frames = traceback.extract_tb(error.__traceback__)
            failed = [frame for frame in frames if frame.name == "<module>"][-1]
            for name in _entries.keys() - before:
                if _entries[name].source == Path(failed.filename):
                    del _entries[name]
            raise UsageError(f"{failed.filename}: line {failed.lineno}: {error}") from None


def entries() -> dict[str, Entry]:
    _load_shipped()
    return dict(sorted(_entries.items()))


def operators() -> dict[str, Operator]:
    return {name: entry.op for name, entry in entries().items()}


def is_shipped(op: Operator) -> bool:
    entry = _entries.get(op.name)
    return entry is not None and entry.shipped and op in (entry.op, entry.op.aliased)


def find_operator(name: str) -> Operator:
    _load_shipped()
    if name in _entries:
        return _entries[name].op
    by_canonical = {operator_key(known): entry.op for known, entry in _entries.items()}
    if operator_key(name) in by_canonical:
        return by_canonical[operator_key(name)]
    hint = suggest(f"aclnn{operator_key(name)}", _entries) or " `opconform list` shows the operators."
    raise ValueError(f'unknown operator "{name}".{hint}')
