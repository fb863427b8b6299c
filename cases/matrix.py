"""One entry of a case file standing for many cases."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from ..golden.dtypes import DType, dtype_named
from ..reports.text import suggest
from .document import CaseFileError, shown, within

Axes = dict[str, dict[str, Any]]  # an axis's name -> each value's label -> the value


def read_axes(matrix: Any, supported: Sequence[DType]) -> Axes:
    if not isinstance(matrix, dict):
        raise CaseFileError(f'expected an object such as {{"dtype": ["float16", "int8"]}}, and found {shown(matrix)}')
    axes = {}
    for name, values in matrix.items():
        with within(f'"{name}"'):
            axes[name] = _labelled([dtype.name for dtype in supported] if values == "supported" else values)
    return axes


def _labelled(values: Any) -> dict[str, Any]:
    if not isinstance(values, list | dict) or not values:
        raise CaseFileError(f'expected a list of values, an object of named ones or "supported", not {shown(values)}')
    if isinstance(values, dict):
        return values
    labelled: dict[str, Any] = {}
    for value in values:
        if _label(value) in labelled:
            raise CaseFileError(f"{shown(value)} is given twice")
        labelled[_label(value)] = value
    return labelled


def _label(value: Any) -> str:
    """The same for every spelling of a value, and never its position, so that ids stay when values are added."""
    if isinstance(value, list):
        return "x".join(f"[{_label(v)}]" if isinstance(v, list) else _label(v) for v in value) or "none"
    if isinstance(value, dict):
        return "-".join(_label(value[key]) for key in sorted(value)) or "default"
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**63 and str(value) != "-0.0":
        return str(int(value))
    if isinstance(value, str):
        try:
            return dtype_named(value).name
        except ValueError:
            return value
    return shown(value)


def count(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def expand(axes: Axes, template: Any) -> Iterator[tuple[list[str], Any]]:
    """Each combination's labels, and the template with its values in place."""
    if not axes:
        yield [], _filled(template, {}, set())
        return
    for labels in itertools.product(*axes.values()):
        used: set[str] = set()
        filled = _filled(template, {name: axes[name][label] for name, label in zip(axes, labels, strict=True)}, used)
        for name in axes:
            if name not in used:
                raise CaseFileError(f'the matrix has "{name}", but "${name}" is not used')
        yield list(labels), filled


def _filled(template: Any, values: dict[str, Any], used: set[str]) -> Any:
    if isinstance(template, dict):
        return {key: item if key == "note" else _filled(item, values, used) for key, item in template.items()}
    if isinstance(template, list):
        return [_filled(item, values, used) for item in template]
    if not isinstance(template, str) or not template.startswith("$"):
        return template
    if template[1:] not in values:
        raise CaseFileError(f"{shown(template)} is not in the matrix.{suggest(template, [f'${n}' for n in values])}")
    used.add(template[1:])
    return values[template[1:]]
