"""The choices that a contract offers, and ways to complete a recipe of which only a few are given."""

import random
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache

from ...executors.contract.operator import Operator
from ...golden.data import CLASSES
from ...golden.dtypes import ORDINARY
from . import shapes
from .building import Recipe
from .recipe import base_recipe, cheap_forms, first_valid, read_tensors
from .values import VALUES

Axes = dict[str, list[str]]
Choice = tuple[str, str]  # an axis and a label on it

# Every recipe has a label on these. Any other axis may be left plain.
MAIN_AXES = ("dtype", "shape", "form")
# These refine a size around a boundary, and go with no other shape.
BOUNDARY_AXES = ("rows", "sized")
# The label of a size around a boundary -> the name of that boundary.
BOUNDARY_OF = {label: boundary for boundary, labels in shapes.AROUND.items() for label in labels}

_MEDIUM_SHAPES = (*shapes.SMALL, "0x3x5", "2x3x0", *shapes.ROWS, *BOUNDARY_OF)
_ORDINARY_NAMES = {dtype.name for dtype in ORDINARY}
# Most calls in real use are plain, and kernels have their fastest paths there.
_PLAIN_SHARE, _UNMIXED_SHARE, _BASE_FORM_SHARE = 0.6, 0.85, 0.2
# This attempt is the first that leaves every axis plain. One more follows it, in the base form.
_PLAIN_ATTEMPT = 6


def axes_of(op: Operator) -> Axes:
    axes = {
        "dtype": [dtype.name for dtype in op.all_dtypes],
        "shape": list(_MEDIUM_SHAPES),
        "form": cheap_forms(op) or list(op.forms),
        "rows": ["3-rows", "2x2-rows"],
    }
    if op.shape is not None:
        axes["sized"] = ["as-output"]
    for name in op.judged_tensors:
        unwanted = ("contiguous", "expanded", "expanded_last") if name in op.written else ("contiguous",)
        axes[f"layout:{name}"] = [layout for layout in shapes.CROSSED_LAYOUTS if layout not in unwanted]
    for name in read_tensors(op):
        axes[f"data:{name}"] = [label for label in CLASSES if label != "ordinary"]
    for name in op.scalars:
        axes[f"data:{name}"] = [label for label in VALUES if label not in ("ordinary", "fraction", "too-large")]
    for name, dtypes in op.mixes.items():
        if name not in op.scalars:
            axes[f"dtype:{name}"] = [dtype.name for dtype in dtypes]
    return axes


def medium_axes(op: Operator) -> Axes:
    return {**axes_of(op), "shape": _taken_shapes(op, _MEDIUM_SHAPES)}


def large_axes(op: Operator, sizes: Sequence[str]) -> Axes:
    axes = {axis: labels for axis, labels in axes_of(op).items() if axis not in BOUNDARY_AXES}
    return {**axes, "shape": _taken_shapes(op, tuple(sizes))}


@cache
def _taken_shapes(op: Operator, labels: tuple[str, ...]) -> list[str]:
    """Shapes that the operator never takes would only waste attempts."""
    dtype = base_recipe(op)["dtype"]

    def is_taken(shape: str) -> bool:
        return first_valid(op, ({"dtype": dtype, "shape": shape, "form": form} for form in op.forms)) is not None

    return [shape for shape in labels if is_taken(shape)]


def completions(op: Operator, axes: Axes, given: Recipe, seed: str = "") -> Iterator[Recipe]:
    """Ways to choose on the other axes: at random, then ever plainer."""
    chance = random.Random(f"{op.name} {given} {seed}").random  # the one method whose results Python keeps stable
    ordinary = [name for name in axes["dtype"] if name in _ORDINARY_NAMES]
    drawn_from = {**axes, "dtype": ordinary or axes["dtype"]}
    varies_an_argument = any(":" in axis for axis in given)
    for attempt in range(_PLAIN_ATTEMPT + 2):
        recipe = _draw(op, drawn_from, given, attempt, chance)
        if recipe["shape"] not in BOUNDARY_OF:
            for axis in BOUNDARY_AXES:
                recipe.pop(axis, None)
        elif varies_an_argument and attempt % 2 == 1:
            recipe.setdefault("rows", "3-rows")  # a single row has no layout to speak of
        # An id lists its labels in the order of the axes.
        yield {axis: recipe[axis] for axis in axes if axis in recipe}


def _draw(op: Operator, axes: Axes, given: Recipe, attempt: int, chance: Callable[[], float]) -> Recipe:
    recipe = {}
    plain_shares = _plain_shares(tuple(axes), attempt)
    for axis, labels in axes.items():
        if axis in given:
            recipe[axis] = given[axis]
        elif axis == "form" and (attempt > _PLAIN_ATTEMPT or chance() < _BASE_FORM_SHARE):
            recipe[axis] = base_recipe(op)["form"]
        elif axis in MAIN_AXES or chance() > plain_shares[axis]:
            recipe[axis] = labels[int(chance() * len(labels))]
    return recipe


@lru_cache(maxsize=256)
def _plain_shares(axes: tuple[str, ...], attempt: int) -> dict[str, float]:
    return {axis: _plain_share(axis, attempt) for axis in axes}


def _plain_share(axis: str, attempt: int) -> float:
    at_first = _UNMIXED_SHARE if axis.startswith("dtype:") else _PLAIN_SHARE
    return at_first + (1 - at_first) * attempt / _PLAIN_ATTEMPT
