"""Patterns of broadcasting, for each operand that one of the operator's forms shows to broadcast."""

import math
from collections.abc import Iterator, Sequence
from functools import cache, partial

from ....executors.contract.operator import Form, Operator
from ....golden.layout import Shape
from ..building import Args
from ..recipe import cheap_forms
from .design import Cell, Group, arguments_on, forms_by_settings, shape_label
from .lengths import shapes_in

# The result's shape, and who has each of its axes: b for both, l for the large operand only, s for the small one only.
# A dot is an axis that the small one lacks altogether. Neighbours differ, or a kernel would merge them.
_PATTERNS = {
    "row": "97x4096:.b 2051x77:lb 66001x3:.b 3x70001:lb 49x8200:.b 521x4099:.b",
    "column": "83x4099:bl 4100x64:bl 66001x5:bl 3x70001:bl 2051x1031:bl",
    "outer": "521x1031:ls 41x33x130:bsl",
    "mask": "2x12x97x97:bllb 2x8x128x128:..bb 3x5x67x131:blbb",
    "rotary": "2x131x8x128:lblb",
    "channel": "4x67x28x28:lbll 3x130x17x19:bbll",
    "middle": "41x33x257:blb 41x257x9:lbl",
    "alternating": """
        5x7x3x9x17:lslsl 7x3x5x4x33:blblb 3x5x2x7x3x16:lblblb 3x2x5x3x2x7x9:blblblb 3x2x5x2x3x4x2x7:lslslsls
        2x3x2x5x3x2x3x17:lblblblb 5x3x4x3x5x3x7x8:blsblsbl
    """,
    "real": "4096x4096:.b 4096x4096:bl 2x32x1024x1024:bllb",
}
_HEAVY = 1_000_000
_PROBE, _SHRUNK = (3, 4, 11), (3, 1, 11)


def groups(op: Operator) -> Iterator[Group]:
    names = _broadcasting(op)
    period = 2 if op.precision in ("moves", "exact") or op.in_place else 1
    for small in names:
        cells = [_cell(op, names, small, shape, pattern) for shape, pattern in _patterns()]
        # The last operand is most often the small one. For the others, the dtypes take turns.
        yield Group("broadcast", cells, period=period if small == names[-1] else 3, heavy=_HEAVY)


def _cell(op: Operator, names: Sequence[str], small: str, shape: Shape, pattern: str) -> Cell:
    label = f"{shape_label(shape)}.{small}-{pattern.replace('.', '_')}"
    arguments = partial(_arguments, op, names, small, shape, pattern)
    return Cell(label, math.prod(shape), shape, forms_by_settings(op), arguments)


@cache
def _patterns() -> list[tuple[Shape, str]]:
    entries = (entry.split(":") for text in _PATTERNS.values() for entry in text.split())
    return [(shapes_in(shape)[0], pattern) for shape, pattern in entries]


def _broadcasting(op: Operator) -> list[str]:
    """An operand that is written has the whole shape."""
    if op.routes or not op.ranks[0] <= len(_PROBE) <= op.ranks[1]:
        return []
    given = [arguments_on(op.forms[label], _PROBE) or {} for label in cheap_forms(op)]
    read_only = (name for name in op.names("tensor") if name not in op.written)
    return [name for name in read_only if any(arguments.get(name) == _SHRUNK for arguments in given)]


def _arguments(op: Operator, names: Sequence[str], small: str, shape: Shape, pattern: str, form: Form) -> Args | None:
    given = arguments_on(form, shape)
    if given is None:
        return None
    axes = list(zip(shape, pattern, strict=True))
    of_small = tuple(1 if owner == "l" else extent for extent, owner in axes if owner != ".")
    of_others = tuple(1 if owner == "s" else extent for extent, owner in axes)
    settings = {name: value for name, value in given.items() if name not in op.written}
    return settings | dict.fromkeys(names, of_others) | {small: of_small}
