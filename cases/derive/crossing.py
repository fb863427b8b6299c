"""Dtypes, sizes, forms, layouts and values, crossed so that every two choices meet in some case."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence

from ...executors.contract.operator import Operator
from ...golden.data import CLASSES
from ...golden.dtypes import ORDINARY, DType
from ...golden.layout import LAYOUTS
from . import shapes
from .recipe import Derived, Recipe, base_recipe, derive, first_valid, read_tensors
from .values import VALUES

Axes = dict[str, list[str]]
Choice = tuple[str, str]  # an axis and a label on it

_ATTEMPTS = 6
# Most calls in real use are plain, and kernels have their fastest paths there.
_PLAIN_SHARE = 0.6
# The three sizes around a boundary meet every dtype. On the other axes they count as one choice.
_GROUPS = {label: group for group, labels in shapes.AROUND.items() for label in labels}
_MEDIUM = [*shapes.SMALL, *shapes.ROWS, *_GROUPS]


def axes_of(op: Operator) -> Axes:
    """Beyond the first three, an axis may also be left plain."""
    axes = {"dtype": [dtype.name for dtype in op.all_dtypes], "shape": _MEDIUM, "form": list(op.forms)}
    axes["rows"] = ["3-rows", "2x2-rows"]
    if op.shape is not None:
        axes["sized"] = ["as-output"]
    for name in op.tensors:
        unwanted = ("contiguous", "expanded", "expanded_last") if name in op.written else ("contiguous",)
        axes[f"layout:{name}"] = [layout for layout in LAYOUTS if layout not in unwanted]
    for name in read_tensors(op):
        axes[f"data:{name}"] = [label for label in CLASSES if label != "ordinary"]
    for name in op.scalars:
        axes[f"data:{name}"] = [label for label in VALUES if label not in ("ordinary", "fraction", "too-large")]
    for name, dtypes in op.mixes.items():
        if name in op.tensors:
            axes[f"dtype:{name}"] = [dtype.name for dtype in dtypes]
    return axes


def _completions(op: Operator, axes: Axes, given: Recipe, seed: str) -> Iterator[Recipe]:
    """Ways to choose on the other axes: at random, then ever plainer."""
    chance = random.Random(f"{op.name} {given} {seed}").random  # the one method whose results Python keeps stable
    ordinary = [name for name in axes["dtype"] if any(name == dtype.name for dtype in ORDINARY)] or axes["dtype"]
    for attempt in range(_ATTEMPTS + 2):
        recipe = {}
        for axis, labels in axes.items():
            labels = ordinary if axis == "dtype" else labels
            if axis in given:
                recipe[axis] = given[axis]
            elif axis == "form" and (attempt > _ATTEMPTS or chance() < 0.2):
                recipe[axis] = base_recipe(op)["form"]
            elif axis in ("dtype", "shape", "form") or chance() > _plain_share(axis, attempt):
                recipe[axis] = labels[int(chance() * len(labels))]
        # A single row has no layout to speak of.
        if "rows" in axes and recipe["shape"] in _GROUPS and attempt % 2 and any(":" in axis for axis in given):
            recipe.setdefault("rows", "3-rows")
        if recipe["shape"] not in _GROUPS:
            recipe = {axis: label for axis, label in recipe.items() if axis not in ("rows", "sized")}
        yield {axis: recipe[axis] for axis in axes if axis in recipe}


def _plain_share(axis: str, attempt: int) -> float:
    usual = 0.85 if axis.startswith("dtype:") else _PLAIN_SHARE
    return usual + (1 - usual) * attempt / _ATTEMPTS


def _choices(recipe: Recipe) -> list[Choice]:
    return [(axis, _GROUPS.get(label, label) if axis == "shape" else label) for axis, label in recipe.items()]


def _cover(
    op: Operator, group: str, tier: str, axes: Axes, wanted: Iterable[Recipe], seed: str = "", once: bool = False
) -> Iterator[Derived]:
    """A valid case for each wanted set of choices that has one. With `once`, pairs that have met are passed over."""
    met: set[tuple[Choice, ...]] = set()
    for given in wanted:
        if once and given.keys() != {"dtype", "shape"} and tuple(_choices(given)) in met:
            continue
        found = first_valid(op, _completions(op, axes, given, seed))
        if found is not None:
            met.update(itertools.combinations(_choices(found[0]), 2))
            yield derive(group, tier, op, *found)


def _product(axes: Axes, *names: str) -> Iterator[Recipe]:
    return (dict(zip(names, labels, strict=True)) for labels in itertools.product(*(axes[name] for name in names)))


def _usable(op: Operator, axes: Axes) -> Axes:
    """Without the shapes that the operator never takes, which would only waste attempts."""
    dtype = base_recipe(op)["dtype"]
    usable = [
        shape
        for shape in axes["shape"]
        if first_valid(op, ({"dtype": dtype, "shape": shape, "form": form} for form in op.forms))
    ]
    return {**axes, "shape": usable}


def crossed(op: Operator, tier: str = "ci", seed: str = "") -> Iterator[Derived]:
    axes = _usable(op, axes_of(op))
    paired = [axis for axis in axes if axis not in ("rows", "sized")]
    wanted = itertools.chain.from_iterable(_product(axes, *pair) for pair in itertools.combinations(paired, 2))
    return _cover(op, "cross", tier, axes, wanted, seed, once=True)


def crossed_again(op: Operator) -> Iterator[Derived]:
    """The same pairs in other company, and every large size with every dtype, form and layout."""
    for seed in "abc":
        yield from crossed(op, "nightly", seed)
    axes = _large_axes(op, [*shapes.TILE_A_CORE, *shapes.SEVERAL_TILES])
    wanted = itertools.chain.from_iterable(
        _product(axes, *((axis, "shape") if axis == "dtype" else ("shape", axis))) for axis in axes if axis != "shape"
    )
    yield from _cover(op, "large", "nightly", axes, wanted, once=True)


def _large_axes(op: Operator, sizes: Sequence[str]) -> Axes:
    axes = {axis: labels for axis, labels in axes_of(op).items() if axis not in ("rows", "sized")}
    return _usable(op, {**axes, "shape": list(sizes)})


def _one_of_each_width(op: Operator) -> list[DType]:
    ordinary = [dtype for dtype in op.all_dtypes if dtype in ORDINARY]
    return sorted({dtype.itemsize: dtype for dtype in reversed(ordinary)}.values(), key=lambda dtype: dtype.itemsize)


def _plain(op: Operator, group: str, tier: str, dtype: DType, shape: str) -> Iterator[Derived]:
    """Dense, and with data in which no two stretches are alike."""
    data = {f"data:{name}": "full" for name in read_tensors(op) if op.precision == "moves"}
    forms = (base_recipe(op)["form"], *op.forms)
    found = first_valid(op, ({"dtype": dtype.name, "shape": shape, "form": form, **data} for form in forms))
    if found is not None:
        yield derive(group, tier, op, *found)


def large(op: Operator) -> Iterator[Derived]:
    """Several tiles on every core. These are costly, so every choice meets some large size, not each one."""
    widths = _one_of_each_width(op)
    for dtype in op.all_dtypes:
        yield from _plain(op, "large", "ci", dtype, "tiles")
    for turn, shape in enumerate([*shapes.TILE_A_CORE, *shapes.SEVERAL_TILES]):
        for dtype in {op.all_dtypes[turn % min(3, len(op.all_dtypes))]: 0, widths[turn % len(widths)]: 0}:
            yield from _plain(op, "large", "ci", dtype, shape)
    yield from _plain(op, "large", "ci", widths[0], "over-2p24")

    axes = _large_axes(op, ["tile-a-core+1", "short-rows", "long-rows", "many-batches"])
    seen: set[str] = set()
    for axis in [axis for axis in axes if axis == "form" or axis.startswith("layout:")] if axes["shape"] else []:
        for label in axes[axis]:
            name = label if axis == "form" else f"{axis[7:]}-{label}"
            if name not in seen:
                for derived in _cover(op, "large", "ci", axes, [{axis: label}]):
                    seen.update(derived.name.split("/"))
                    yield derived


def in_place(op: Operator) -> Iterator[Derived]:
    """With the output in the memory of the input, where work that is done twice shows."""
    if op.may_alias:
        axes = {
            axis: labels for axis, labels in axes_of(op.aliased).items() if axis in ("dtype", "shape", "form", "rows")
        }
        yield from _cover(op.aliased, "in-place", "ci", axes, _product(axes, "dtype", "shape"))
        for turn, shape in enumerate([*shapes.TILE_A_CORE, "tiles"]):
            yield from _plain(op.aliased, "in-place", "ci", op.all_dtypes[turn % len(op.all_dtypes)], shape)


def beyond_32_bits(op: Operator) -> Iterator[Derived]:
    for shape in shapes.BEYOND_32_BITS:
        yield from _plain(op, "huge", "nightly", _one_of_each_width(op)[0], shape)
