"""Each tensor with two outer axes swapped, and elementwise operators on views with two large axes."""

import math
from collections.abc import Iterator, Sequence
from functools import partial

from ....executors.contract.operator import Operator
from ..building import Recipe
from ..recipe import cheap_forms, in_turn
from .design import Group, Operands, Turn, forms_by_settings, on_shape, view_in_turn
from .lengths import is_pointwise, shapes_in

_SMALL, _HEADS = (2, 3, 5, 17), (2, 12, 67, 64)
_LARGE_VIEWS = "83x4099 2100x200 66001x3 3x5x16400"


def groups(op: Operator) -> Iterator[Group]:
    forms = forms_by_settings(op) if is_pointwise(op) else cheap_forms(op)
    rank = min(len(_SMALL), op.ranks[1])
    if rank >= 3:
        small, heads = (on_shape(shape[-rank:], math.prod(shape), forms, op) for shape in (_SMALL, _HEADS))
        for name in op.tensors:
            yield Group("swapped", [small], period=3, layouts=partial(_swapped, [name]), may_alias=False)
        yield Group("swapped", [heads], layouts=partial(_swapped, op.input_tensors or op.tensors))
    if is_pointwise(op):
        cells = [on_shape(shape, math.prod(shape), forms, op) for shape in shapes_in(_LARGE_VIEWS)]
        yield Group("views", cells, period=2, layouts=_one_view)


def _swapped(names: Sequence[str], op: Operator, operands: Operands, turn: Turn) -> Recipe:
    return {f"layout:{name}": "swapped" for name in names}


def _one_view(op: Operator, operands: Operands, turn: Turn) -> Recipe:
    return {f"layout:{in_turn(op.tensors, turn.chance)}": view_in_turn(turn.chance >> 8, turn.rank)}
