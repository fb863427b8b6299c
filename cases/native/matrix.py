"""One entry of a case file standing for many cases."""

import itertools
import math
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Any

from ...common.text import suggest
from ...golden.dtypes import DType, dtype_named
from ..errors import CaseFileError, shown, within
from ..fields import integer, name_of

MAX_CASES = 250_000
# Numbers, words and list members, over all the cases of a file.
MAX_VALUES = 10_000_000

Axes = dict[str, dict[str, Any]]  # an axis's name -> each value's label -> the value


def read_axes(matrix: Any, supported: Sequence[DType]) -> Axes:
    if not isinstance(matrix, dict):
        raise CaseFileError(f'expected an object such as {{"dtype": ["float16", "int8"]}}, and found {shown(matrix)}')
    axes = {}
    # By name, since tools that sort or shuffle a file's keys must not change its ids.
    for name, values in sorted(matrix.items()):
        with within(f'"{name}"'):
            is_supported = isinstance(values, str) and name_of(values).lower() == "supported"
            axes[name] = _labelled([dtype.name for dtype in supported] if is_supported else values)
    return axes


def _labelled(values: Any) -> dict[str, Any]:
    if not isinstance(values, list | dict) or not values:
        raise CaseFileError(f'expected a list of values, an object of named ones or "supported", not {shown(values)}')
    check_size(len(values), 0)
    if isinstance(values, dict):
        return values
    labelled: dict[str, Any] = {}
    for value in values:
        if (label := _label(value)) in labelled:
            raise CaseFileError(f"{shown(value)} is given twice")
        labelled[label] = value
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
            return dtype_named(name_of(value)).name
        except ValueError:
            return value
    return shown(value)


def count(axes: Axes) -> int:
    return math.prod(map(len, axes.values()))


def values_of_case(axes: Axes, entry: dict[str, Any]) -> float:
    """How many values a case of this entry holds on average, once its matrix and its counts are spelt out."""
    placeholders = {f"${name}": axis for name, axis in axes.items()}
    weights = {name: fmean(_weight(value, {}, {}) for value in axis.values()) for name, axis in placeholders.items()}
    args, expect, later = (_weight(entry.get(key), weights, placeholders) for key in ("args", "expect", "then"))
    # Each further call starts from the arguments of the first.
    return args * (1 + _most_further_calls(entry.get("then"), placeholders)) + expect + later


def _most_further_calls(later: Any, placeholders: Axes) -> int:
    return max((len(calls) for calls in _possible_values(later, placeholders) if isinstance(calls, list)), default=0)


def _possible_values(written: Any, placeholders: Axes) -> list[Any]:
    is_placeholder = isinstance(written, str) and written in placeholders
    return list(placeholders[written].values()) if is_placeholder else [written]


def _weight(value: Any, weights: dict[str, float], placeholders: Axes) -> float:
    """How many values this stands for. `weights` says so of each placeholder."""
    if isinstance(value, list):
        return 1 + sum(_weight(item, weights, placeholders) for item in value)
    if isinstance(value, dict):
        return _mean_count(value, placeholders) * _weight(list(value.values()), weights, placeholders)
    return weights.get(value, 1) if isinstance(value, str) else 1


def _mean_count(member: dict[str, Any], placeholders: Axes) -> float:
    if "count" not in member:
        return 1
    try:
        return max(fmean(integer(one, 0, MAX_VALUES) for one in _possible_values(member["count"], placeholders)), 1)
    except CaseFileError:
        # A count that makes no sense is reported when its case is read.
        return 1


def check_size(cases: int, values: float) -> None:
    if cases > MAX_CASES:
        raise CaseFileError(f"the file expands to more than the limit of {MAX_CASES:,} cases. Split it.")
    if values > MAX_VALUES:
        raise CaseFileError(f"the file's cases hold more than the limit of {MAX_VALUES:,} values in all. Split it.")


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
