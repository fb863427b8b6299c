"""Dtypes, sizes, forms, layouts and values, crossed so that every two choices meet in some case.

Where a function takes a `focus`, it gives only the pairs that this choice is part of.
"""

import itertools
from collections.abc import Iterable, Iterator

from ...executors.contract.operator import Operator
from .axes import BOUNDARY_AXES, BOUNDARY_OF, MAIN_AXES, Axes, Choice, axes_of, completions, medium_axes
from .building import Recipe
from .recipe import MAIN_DTYPES, WHOLE, Derived, Shares, costly_forms, derive, first_valid, first_valid_case, thinned


def crossed(op: Operator, shares: Shares, focus: Choice | None = None, seed: str = "") -> Iterator[Derived]:
    axes = medium_axes(op)
    return cover_pairs("cross", op, axes, _pairs(axes, shares, focus), seed)


def crossed_again(op: Operator, focus: Choice | None = None) -> Iterator[Derived]:
    """The same pairs in other company, and the costly forms with every other choice."""
    for seed in "abc":
        yield from crossed(op, WHOLE, focus, seed)
    if costly_forms(op):
        axes = {**medium_axes(op), "form": sorted(costly_forms(op))}
        yield from cover_pairs("list", op, axes, (pair for pair in _pairs(axes, WHOLE, focus) if "form" in pair))


def long_lists(op: Operator, share: float) -> Iterator[Derived]:
    """The costly forms meet every dtype, plainly and in company."""
    if not costly_forms(op):
        return
    axes = {**medium_axes(op), "form": [form for form in op.forms if form in costly_forms(op)]}
    pairs = list(thinned(product(axes, "dtype", "form"), share))
    for pair in pairs:
        yield from first_valid_case("list", op, [{"dtype": pair["dtype"], "shape": "41", "form": pair["form"]}])
    yield from cover("list", op, axes, pairs)


def in_place(op: Operator, share: float) -> Iterator[Derived]:
    """With the output in the memory of the input, where work that is done twice shows."""
    if op.may_alias:
        axes = {axis: labels for axis, labels in axes_of(op.aliased).items() if axis in (*MAIN_AXES, "rows")}
        yield from cover("in-place", op.aliased, axes, thinned(product(axes, "dtype", "shape"), share))


def cover(group: str, op: Operator, axes: Axes, wanted: Iterable[Recipe]) -> Iterator[Derived]:
    """A valid case for each wanted set of choices that has one."""
    for given in wanted:
        yield from first_valid_case(group, op, completions(op, axes, given))


def cover_pairs(group: str, op: Operator, axes: Axes, pairs: Iterable[Recipe], seed: str = "") -> Iterator[Derived]:
    """As `cover`, but a pair that has met in an earlier case needs none of its own."""
    met: set[tuple[Choice, ...]] = set()
    for pair in pairs:
        # Each of the three sizes around a boundary meets every dtype.
        if pair.keys() != {"dtype", "shape"} and _choices(pair) in met:
            continue
        found = first_valid(op, completions(op, axes, pair, seed))
        if found is not None:
            recipe, call = found
            met.update(itertools.combinations(_choices(recipe), 2))
            yield derive(group, op, recipe, call)


def _choices(recipe: Recipe) -> tuple[Choice, ...]:
    """The sizes around a boundary count as one choice."""
    shape = recipe.get("shape")
    if shape in BOUNDARY_OF:
        recipe = {**recipe, "shape": BOUNDARY_OF[shape]}
    return tuple(recipe.items())


def product(axes: Axes, first: str, second: str, focus: Choice | None = None) -> Iterator[Recipe]:
    """Every label of one axis with every label of another."""
    return ({first: one, second: other} for one, other in _label_pairs(axes, first, second, focus))


def _label_pairs(axes: Axes, first: str, second: str, focus: Choice | None) -> Iterator[tuple[str, str]]:
    pairs = itertools.product(axes[first], axes[second])
    if focus is None:
        return pairs
    return ((one, other) for one, other in pairs if focus in ((first, one), (second, other)))


def _pairs(axes: Axes, shares: Shares, focus: Choice | None) -> Iterator[Recipe]:
    """However small the shares, each main dtype meets every class of values."""
    crossed_axes = [axis for axis in axes if axis not in BOUNDARY_AXES]
    for first, second in itertools.combinations(crossed_axes, 2):
        if first == "dtype" and second.startswith("data:"):
            pairs = list(product(axes, first, second, focus))
            main = axes["dtype"][:MAIN_DTYPES]
            yield from (pair for pair in pairs if pair["dtype"] in main)
            yield from thinned((pair for pair in pairs if pair["dtype"] not in main), shares.values)
        else:
            for one, other in thinned(_label_pairs(axes, first, second, focus), shares.general):
                yield {first: one, second: other}
