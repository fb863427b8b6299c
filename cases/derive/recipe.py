"""A derived call, named by its choice on each axis and built for a chip only when it is wanted."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import TypeVar

from ...executors.contract.call import Call
from ...executors.contract.expectation import broken_rules, is_invalid_everywhere
from ...executors.contract.operator import Operator
from ...golden.dtypes import ORDINARY, DType
from ...golden.targets import REFERENCE_CHIP, Chip
from ..model import Status, input_bytes
from .building import Args, Recipe, build

T = TypeVar("T")

# A contract lists its most used dtypes first.
MAIN_DTYPES = 3
_MANY_TENSORS = 20
# Steps of the golden ratio spread evenly, and fall in with no period of the items.
_GOLDEN_STEP = 0.6180339887498949
_BASE_SHAPES = ("3x4x11", "6x7", "rank4", "rank5", "41", "rank6", "2", "1")


@dataclass(frozen=True)
class Shares:
    """How much of its cases the ci tier keeps. The nightly tier has them all."""

    general: float = 1
    values: float = 1  # of the pairs of a class of values and a dtype that is not a main one


WHOLE = Shares()


@dataclass(frozen=True, slots=True)
class Derived:
    name: str
    calls: Callable[[Chip], Sequence[tuple[Operator, Call]]]
    input_bytes: int
    status: Status = None


def fixed(name: str, calls: Sequence[tuple[Operator, Call]], status: Status = None) -> Derived:
    """Calls that are the same on every chip."""
    return Derived(name, lambda chip: calls, input_bytes(*calls[0]), status)


def derive(group: str, op: Operator, recipe: Recipe, call: Call, status: Status = None) -> Derived:
    """`call` is the recipe's on the reference chip, and also serves a chip on whose sizes the recipe does not work."""

    name = "/".join([group, *itertools.starmap(id_part, recipe.items())])
    return Derived(name, partial(_calls_on, op, recipe, call), input_bytes(op, call), status)


def _calls_on(op: Operator, recipe: Recipe, call: Call, chip: Chip) -> list[tuple[Operator, Call]]:
    own = None if chip == REFERENCE_CHIP else build(op, recipe, chip)
    if own is not None and is_valid(op, own) == is_valid(op, call):
        return [(op, own)]
    return [(op, call)]


@cache
def id_part(axis: str, label: str) -> str:
    _, _, argument = axis.partition(":")
    return f"{argument}-{label}" if argument else label


def in_turn(options: Sequence[T], turn: int) -> T:
    """The options take turns, round and round."""
    return options[turn % len(options)]


def thinned(items: Iterable[T], share: float) -> Iterator[T]:
    """About this share of the items. A larger share keeps all that a smaller one does."""
    return (item for position, item in enumerate(items) if position * _GOLDEN_STEP % 1 < share)


def first_valid(op: Operator, recipes: Iterable[Recipe]) -> tuple[Recipe, Call] | None:
    """The first that some product and release must compute."""
    for recipe in recipes:
        call = build(op, recipe)
        if call is not None and is_valid(op, call):
            return recipe, call
    return None


def first_valid_case(group: str, op: Operator, recipes: Iterable[Recipe]) -> Iterator[Derived]:
    """One case, or none if no recipe is valid."""
    found = first_valid(op, recipes)
    if found is not None:
        yield derive(group, op, *found)


def is_valid(op: Operator, call: Call) -> bool:
    broken = broken_rules(op, call)
    if not broken:
        return True
    return not is_invalid_everywhere(broken) and all(rule.name != "racing output" for rule in broken)


def inputs_of(op: Operator, call: Call) -> Args:
    """What a call follows from. With no input tensor, that includes the dtype of the output."""
    inputs = {name: call.args[name] for name in op.inputs}
    if not op.input_tensors:
        inputs[op.tensors[0]] = {"dtype": call.lead.dtype}
    return inputs


def read_tensors(op: Operator) -> list[str]:
    """The inputs whose values matter and may be anything."""
    inputs = [name for name in op.input_tensors if name in op.judged_tensors]
    return [name for name in inputs if name not in op.data and not (op.overwrites and name in op.in_place)]


def ordinary_dtypes(op: Operator) -> list[DType]:
    """All of its dtypes, if it has only rare ones."""
    return [dtype for dtype in op.all_dtypes if dtype in ORDINARY] or list(op.all_dtypes)


def cheap_forms(op: Operator) -> list[str]:
    costly = costly_forms(op)
    return [form for form in op.forms if form not in costly]


@cache
def costly_forms(op: Operator) -> frozenset[str]:
    """Those with long lists, one call of which takes as long as a dozen others."""
    calls = {form: build(op, {**base_recipe(op), "form": form}) for form in op.forms}
    return frozenset(form for form, call in calls.items() if call and len(call.members(*op.tensors)) > _MANY_TENSORS)


def base_recipe(op: Operator) -> Recipe:
    """An ordinary call, in which no two dimensions are alike, that other calls are variations of."""
    recipe = find_base_recipe(op)
    if recipe is None:
        raise no_cases(op)
    return recipe


def no_cases(op: Operator) -> ValueError:
    return ValueError(f"no case can be derived for {op.name}: {_why_no_cases(op)}")


def _why_no_cases(op: Operator) -> str:
    """Raises what `shape` does, if nothing else is amiss."""
    for recipe in _base_recipes(op):
        call = build(op, recipe)
        if call is None:
            continue
        if missing := [name for name, value in call.args.items() if value is None and name not in op.optional]:
            return f'`forms` gives "{missing[0]}" no value'
        broken = [rule.name for rule in broken_rules(op, call)]
        if broken == ["output shape"]:
            op.output_shapes(call)
        return f'each of its `forms` breaks one of its `rules`, as {op.name}({call}) breaks "{broken[0]}"'
    return "none of its `forms` suits an ordinary shape"


def _base_recipes(op: Operator) -> list[Recipe]:
    dtype = op.all_dtypes[0].name
    return [{"dtype": dtype, "shape": shape, "form": form} for shape in _BASE_SHAPES for form in op.forms]


@cache
def find_base_recipe(op: Operator) -> Recipe | None:
    """One that breaks no rule at all, or else one that is valid somewhere."""
    recipes = _base_recipes(op)
    for recipe in recipes:
        call = build(op, recipe)
        if call is not None and not broken_rules(op, call):
            return recipe
    found = first_valid(op, recipes)
    return found[0] if found else None
