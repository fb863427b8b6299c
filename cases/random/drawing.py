"""Draws one valid call from a contract: first its sizes, and then its layouts, values and mixes of dtypes."""

import math
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import count

from ...executors.contract.call import Call
from ...executors.contract.expectation import broken_rules, is_invalid_everywhere
from ...executors.contract.modes import why_unjudged
from ...executors.contract.operator import Operator
from ...executors.contract.rules import overlong_lists
from ...golden.dtypes import BFLOAT16, FLOAT16, FLOAT32, ORDINARY, DType
from ...golden.targets import REFERENCE_CHIP, Target
from ..derive.axes import Axes
from ..derive.building import Recipe, shape_of
from ..derive.recipe import base_recipe
from .axes import axes_of_kind
from .chance import Chance
from .drawn import Drawn, call_with
from .sizes import LONGEST_SHORT_AXIS, Sizes

# Of 100 cases, where an operator has all of these and others too. The others share the rest.
_MAIN_DTYPES = {FLOAT16: 26, BFLOAT16: 26, FLOAT32: 16}
_ORDINARY_TO_RARE = 4
_COMMON_LABELS = {"transposed", *(dtype.name for dtype in _MAIN_DTYPES)}
_USUAL = Target()
# How many cases in 100 vary an axis of this kind at all. Kernels have their fastest paths for plain calls.
_VARYING = {"dtype": 30, "layout": 45, "data": 55, "format": 4}
_IN_PLACE_PERCENT, _USUAL_FORM_PERCENT, _USUAL_NUMBER_PERCENT, _DISPUTED_PERCENT = 15, 20, 25, 30
_LONGER_AXIS_PERCENT = 60
# A form and a dtype get this many shapes, so that those which are hard to suit are not rare.
_SHAPES_TRIED, _VARIATIONS_TRIED, _FORMS_TRIED = 12, 4, 40
# A call may cost this many times the room of its case, and this much more. A cost counts elements.
_GROWTH, _ALLOWANCE = 4, 50_000
_COST_OF_A_TENSOR, _PRODUCTS_AN_ELEMENT = 500, 64


def draw(op: Operator, seed: int, number: int) -> tuple[Drawn, Call]:
    """It depends on neither the target nor the other cases of the run."""
    chance = Chance(f"{op.name}/{seed}/{number}")
    takes_disputed = chance.percent(_DISPUTED_PERCENT)
    for tried in count():
        dtype = chance.weighted(_dtype_weights(op))
        drawing = _Drawing(op, chance, Sizes(chance, dtype.itemsize), takes_disputed or tried >= _FORMS_TRIED // 4)
        found = drawing.plain(dtype) if tried < _FORMS_TRIED else _base_call(op)
        if found is not None:
            return drawing.varied(*found)
    raise AssertionError("count() does not end")


@cache
def _dtype_weights(op: Operator) -> dict[DType, int]:
    others = {
        dtype: _ORDINARY_TO_RARE if dtype in ORDINARY else 1 for dtype in op.all_dtypes if dtype not in _MAIN_DTYPES
    }
    total, left = sum(others.values()) or 1, 100 - sum(_MAIN_DTYPES.values())
    # A lone integer type is not to outweigh float32.
    total = max(total, 4 * _ORDINARY_TO_RARE)
    main = {dtype: share * total for dtype, share in _MAIN_DTYPES.items() if dtype in op.all_dtypes}
    return main | {dtype: weight * left for dtype, weight in others.items()}


def _weight_of(label: str) -> int:
    """A tensor that holds one value throughout hides most faults, and some dtypes and layouts are much more in use."""
    if label.startswith("all-") or label == "zeros":
        return 1
    return 18 if label in _COMMON_LABELS else 6


def _base_call(op: Operator) -> tuple[Drawn, Call]:
    """For a contract whose rules leave hardly any shape. Raises ValueError if they leave none."""
    recipe = base_recipe(op)
    drawn = Drawn({"dtype": recipe["dtype"], "form": recipe["form"]}, shape_of(op, recipe, REFERENCE_CHIP))
    call = drawn.call(op)
    assert call is not None
    return drawn, call


@dataclass
class _FreeNumbers:
    """Draws what a form leaves free, and keeps it for the case's name."""

    chance: Chance
    sizes: Sizes
    are_usual: bool
    numbers: list[int | None] = field(default_factory=list)

    def number(self, usual: int, low: int, high: int | None) -> int | None:
        suits = low <= usual and (high is None or usual <= high)
        stays = self.are_usual or (suits and self.chance.percent(_USUAL_NUMBER_PERCENT))
        self.numbers.append(None if stays else self.sizes.number(low, high))
        return self.numbers[-1]

    def position(self, count: int) -> int | None:
        stays = self.are_usual or self.chance.percent(2 * _USUAL_NUMBER_PERCENT)
        self.numbers.append(None if stays else self.chance.between(0, count - 1))
        return self.numbers[-1]


@dataclass(frozen=True)
class _Drawing:
    op: Operator
    chance: Chance
    sizes: Sizes
    takes_disputed: bool  # a call that the usual product may refuse tests little

    def plain(self, dtype: DType) -> tuple[Drawn, Call] | None:
        chance, elements = self.chance, self.sizes.room
        recipe = {"dtype": dtype.name, "form": chance.one_of(list(self.op.forms))}
        in_place = bool(self.op.may_alias) and chance.percent(_IN_PLACE_PERCENT)
        op, are_usual = self.op.aliased if in_place else self.op, chance.percent(_USUAL_FORM_PERCENT)
        for _ in range(_SHAPES_TRIED):
            shape, free = self.sizes.shape(op.ranks, elements), _FreeNumbers(chance, self.sizes, are_usual)
            call = call_with(op, recipe, shape, free)
            if call is None:
                continue
            if not self._fits(op, call):
                elements = max(elements * 3 // 4, 1)
            elif _works_along_a_short_axis(call) and chance.percent(_LONGER_AXIS_PERCENT):
                continue
            elif self._is_wanted(op, call):
                return Drawn(recipe, shape, tuple(free.numbers), in_place), call
        return None

    def varied(self, drawn: Drawn, call: Call) -> tuple[Drawn, Call]:
        """Each kind is added apart, so that one which the contract seldom takes does not crowd out the others."""
        op = drawn.operator(self.op)
        for kind, share in _VARYING.items():
            if not self.chance.percent(share) or not (axes := axes_of_kind(op, call, kind)):
                continue
            for _ in range(_VARIATIONS_TRIED):
                other = replace(drawn, recipe=drawn.recipe | self._choices(axes))
                its_call = other.call(self.op)
                if its_call is None or its_call.args == call.args:
                    continue
                # A scalar may decide the size of the output.
                if self._fits(op, its_call) and self._is_wanted(op, its_call):
                    drawn, call = other, its_call
                    break
        return drawn, call

    def _choices(self, axes: Axes) -> Recipe:
        """On one of the axes, on some, or the same on all that have it."""
        chance = self.chance
        first = chance.one_of(list(axes))
        label = self._label(axes[first])
        way = chance.weighted({"one": 2, "some": 2, "same": 1})
        if way == "same":
            return {axis: label for axis in axes if label in axes[axis]}
        others = [axis for axis in axes if way == "some" and chance.percent(50)]
        return {axis: self._label(axes[axis]) for axis in others} | {first: label}

    def _label(self, labels: list[str]) -> str:
        return self.chance.weighted({label: _weight_of(label) for label in labels})

    def _fits(self, op: Operator, call: Call) -> bool:
        return cost(op, call) <= _GROWTH * self.sizes.room + _ALLOWANCE

    def _is_wanted(self, op: Operator, call: Call) -> bool:
        broken = broken_rules(op, call)
        if is_invalid_everywhere(broken) or overlong_lists(op, call) or why_unjudged(op.modes, call):
            return False
        if any(rule.outcome == "outside" for rule in broken):
            return False
        return self.takes_disputed or not any(rule.covers(_USUAL.product, _USUAL.release) for rule in broken)


def _works_along_a_short_axis(call: Call) -> bool:
    """Although it has long ones. Most of a kernel's paths are told apart by the length along `dim`."""
    dim, shape = call.args.get("dim"), call.lead.shape
    return isinstance(dim, int) and -len(shape) <= dim < len(shape) and shape[dim] <= LONGEST_SHORT_AXIS < max(shape)


def cost(op: Operator, call: Call) -> int:
    """In elements. Three shapes that differ may be those of a product, whose work is the root of their sizes'."""
    tensors = call.members(*op.tensors)
    elements = sum(tensor.size + _COST_OF_A_TENSOR for tensor in tensors)
    largest = sorted(map(math.prod, {tensor.shape for tensor in tensors}))[-3:]
    if op.precision != "accumulates" or op.per_member or len(largest) < 3:
        return elements
    return elements + math.isqrt(math.prod(largest)) // _PRODUCTS_AN_ELEMENT
