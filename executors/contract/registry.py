"""The operators that are known: every module beside this package, then the user's own."""

import importlib
import pkgutil
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from ...common.names import operator_key
from ...common.text import suggest
from .operator import Operator
from .rules import rules_of

_SHIPPED = Path(__file__).parents[1]


@dataclass(frozen=True)
class Entry:
    op: Operator
    source: Path  # the module that was being loaded when it was defined
    shipped: bool


_entries: dict[str, Entry] = {}
_loading_shipped = False


def define(declaration: str, **contract: Any) -> Operator:
    """State an operator. A later statement of the same name replaces an earlier one."""
    if not _loading_shipped:
        _load_shipped()
    op = Operator(declaration, **contract)
    _validate(op)
    frame = sys._getframe(1)
    while frame.f_code.co_name != "<module>" and frame.f_back:
        frame = frame.f_back
    source = Path(frame.f_code.co_filename)
    _entries[op.name] = Entry(op, source, _SHIPPED in source.parents)
    return op


def _validate(op: Operator) -> None:
    if not op.tensors:
        raise ValueError(f"{op.name} has no tensor parameter")
    if not op.all_dtypes:
        raise ValueError(f"{op.name} has no dtypes")
    data, lead = (*op.data, *op.usual_data), [op.lead] if op.lead else []
    for name in (*op.outputs, *op.optional, *op.mixes, *op.fixed, *op.converts, *op.lengths, *data, *lead):
        if name not in op.parameters:
            raise ValueError(f'{op.name} has no parameter "{name}".{suggest(name, op.parameters)}')
    rules_of(op)


@cache
def _load_shipped() -> None:
    global _loading_shipped
    _loading_shipped = True
    try:
        for module in pkgutil.walk_packages([str(_SHIPPED)], "opconform.executors."):
            importlib.import_module(module.name)
    finally:
        _loading_shipped = False


def entries() -> dict[str, Entry]:
    _load_shipped()
    return dict(sorted(_entries.items()))


def operators() -> dict[str, Operator]:
    return {name: entry.op for name, entry in entries().items()}


def find_operator(name: str) -> Operator:
    _load_shipped()
    if name in _entries:
        return _entries[name].op
    by_canonical = {operator_key(known): entry.op for known, entry in _entries.items()}
    if operator_key(name) in by_canonical:
        return by_canonical[operator_key(name)]
    hint = suggest(f"aclnn{operator_key(name)}", _entries) or " `opconform list` shows the operators."
    raise ValueError(f'unknown operator "{name}".{hint}')
