"""Outer, reduced and inner lengths against each other, with the operator's axis last, first and in the middle.

Kernels hold a row whole up to between 2,000 and 16,384 elements, by operator and dtype, and split it above that. They
batch short rows up to 255 repeats, or to 4,095 blocks of a copy. 83 rows give each of 40 cores a second and a third.
15,363 leaves a tail of 3 behind tiles of 1,024, 5,120 or 7,680.
"""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from ....executors.contract.operator import Operator
from ....golden.layout import Shape
from ..building import Args, build
from ..recipe import base_recipe, cheap_forms
from .design import Cell, Group, arguments_on, main_dtypes, on_shape, shapes_given


def shapes_in(text: str) -> list[Shape]:
    return [tuple(map(int, word.split("x"))) for word in text.split()]


# By where the axis is. Widths and vocabularies of models stand beside lengths that end inside a block.
_TABLES = {
    "last": """
        70001x3 66000x16 12301x33 10500x64 2x12x197x197 4100x128 2051x200 2100x520 4x257x768 521x1025 163x1536
        331x2049 83x3001 2x65x4096 163x4099 97x5120 83x7168 49x8192 83x8200 83x11008 83x12289 49x16400 41x32000
        83x33001 9x50257 41x66001 3x151936 2x300007 1x1100003 4100x1 300x8 1100x257 4100x1031
        16384x512 4096x4096 2048x32000 257x151936
        9x40 17x777 8x1024 3x2051 1x4096 5x6001 7x8200 5x12288 2x20011 1x32768 6x4100 4x5120 3x16384 1x15363
    """,
    "first": """
        2x70001 7x33000 33x8192 130x4099 300x1031 1031x520 2051x128 4100x77 8200x64 16400x33 33001x16 70001x5
        300007x2 4096x1024 4096x4096
    """,
    "middle": """
        83x3x1031 66001x2x3 4100x9x5 97x33x130 41x64x256 3x19x16400 49x300x33 2x520x1031 83x1031x7 5x2051x64
        41x4099x3 3x8200x40 41x16400x2 2x70001x3 2x8x257x128 8x1024x1024
    """,
    "several": """
        83x33x130 4100x3x17 5x4099x33 41x17x1031 3x41x4096 300x257x8 2x3x70001 8x67x28x28 33x5x41x7x9
        3x5x7x3x5x7x3x9 32x256x56x56
    """,
}
# Of a shape in "middle", the forms may pick the second axis or the last but one.
_PROBES = ((6, 10, 64), (10, 64), (2, 6, 10, 64))
_AXIS_NAMES = ("dim", "dims", "axis", "axes")
_SPEND, _TURNS = 500_000, 2
_LIGHT, _MEDIUM, _LARGE = 345_000, 1_000_000, 1_400_000
_MOVING_PERIOD, _HALF_PERIOD = 6, 2


@cache
def is_pointwise(op: Operator) -> bool:
    """Each element of the result follows from those in its place. A list is a row of such tensors."""
    if op.per_member:
        return True
    if op.precision == "accumulates" or _names_an_axis(op):
        return False
    if op.shape is None:
        return True
    call = build(op, base_recipe(op))
    if op.precision != "elementwise" or call is None or not op.input_tensors:
        return False
    return all(one.shape == call.lead.shape or one.size == 1 for one in call.members(*op.tensors))


def _names_an_axis(op: Operator) -> bool:
    return any(name in _AXIS_NAMES for name in op.parameters)


def groups(op: Operator) -> Iterator[Group]:
    for shape in op.shapes:
        forms = forms_by_axis(op).get("last", cheap_forms(op))
        cell = on_shape(tuple(shape), math.prod(shape), forms, op)
        yield Group("stated", [cell], dtypes=main_dtypes(op))
    if op.routes or is_pointwise(op) or not op.input_tensors:
        return
    by_axis = forms_by_axis(op)
    if not by_axis:  # its forms make shapes of their own, so the table's mean little
        yield Group("lengths", _cells(op, "last", cheap_forms(op)), heavy=_LIGHT, heaviest=_MEDIUM)
    for where, forms in by_axis.items():
        cells = _cells(op, where, forms)
        if op.precision == "moves":
            period = _HALF_PERIOD if op.names("tensors") else _MOVING_PERIOD
            yield Group("lengths", cells, period=period, heaviest=_MEDIUM)
        elif op.precision != "accumulates":  # sorts are dear, and the others have few routes
            yield Group("lengths", cells, heavy=_LIGHT, heaviest=_LARGE)
        elif len(forms) > _TURNS:  # more than one axis counted from either end, so they differ in substance
            yield Group("lengths", cells, _SPEND + _SPEND // 2, min(len(forms), 2 * _TURNS))
        else:
            yield Group("lengths", cells, _SPEND, _TURNS)


def _cells(op: Operator, where: str, forms: list[str]) -> list[Cell]:
    shapes = [_within_ranks(op, shape) for shape in _table(where)]
    return [on_shape(shape, math.prod(shape), forms, op) for shape in shapes]


@cache
def _table(where: str) -> list[Shape]:
    return shapes_in(_TABLES[where])


def _within_ranks(op: Operator, shape: Shape) -> Shape:
    spare = len(shape) - max(op.ranks[1], 1)
    return (math.prod(shape[: spare + 1]), *shape[spare + 1 :]) if spare > 0 else shape


@cache
def forms_by_axis(op: Operator) -> dict[str, list[str]]:
    """Without the forms that make another shape of the one they get."""
    probes = [shape for shape in _PROBES if op.ranks[0] <= len(shape) <= op.ranks[1]]
    found = defaultdict(list)
    for label in cheap_forms(op):
        given = ((probe, arguments_on(op.forms[label], probe)) for probe in probes)
        probe, arguments = next((pair for pair in given if pair[1] is not None), ((), None))
        if arguments is not None and probe in shapes_given(op, arguments, op.tensors[0], probe):
            found[_axis_of(op, arguments, probe)].append(label)
    if list(found) == ["several"] and not _names_an_axis(op):
        return {"last": found["several"]}  # its other operands merely have the lead's shape
    return dict(found)


def _axis_of(op: Operator, arguments: Args, probe: Shape) -> str:
    """A form names it, or gives a weight or a list of extents in the shape of the last dimensions."""
    named = next((arguments[name] for name in _AXIS_NAMES if name in arguments), None)
    if named is not None:
        axes = {dim % len(probe) for dim in (named if isinstance(named, list) else [named])}
        if len(axes) != 1:
            return "several"
        return {0: "first", len(probe) - 1: "last"}.get(axes.pop(), "middle")
    shapes = {tuple(arguments[name]) for name in op.names("ints") if arguments.get(name)}
    for name in op.tensors[1:]:
        if name in arguments:
            shapes.update(shapes_given(op, arguments, name, probe))
    return "several" if probe[-1:] not in shapes and shapes & {probe[-2:], probe} else "last"
