"""Dtypes, sizes, forms, layouts and values, crossed so that every two choices meet in some case."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence

from ...executors.contract.operator import Operator
from ...executors.contract.rules import independent_dims
from ...golden.data import CLASSES
from ...golden.dtypes import ORDINARY, DType
from ...golden.layout import LAYOUTS
from ...golden.targets import REFERENCE_CHIP
from . import shapes
from .recipe import Derived, Recipe, base_recipe, costly_forms, derive, first_valid, read_tensors, thinned
from .values import VALUES

Axes = dict[str, list[str]]
Choice = tuple[str, str]  # an axis and a label on it

_ATTEMPTS = 6
_ORDINARY_NAMES = {dtype.name for dtype in ORDINARY}
# Most calls in real use are plain, and kernels have their fastest paths there.
_PLAIN_SHARE = 0.6
# The three sizes around a boundary meet every dtype. On the other axes they count as one choice.
_GROUPS = {label: group for group, labels in shapes.AROUND.items() for label in labels}
_MEDIUM = [*shapes.SMALL, "0x3x5", "2x3x0", *shapes.ROWS, *_GROUPS]


def axes_of(op: Operator) -> Axes:
    """Beyond the first three, an axis may also be left plain."""
    forms = [form for form in op.forms if form not in costly_forms(op)] or list(op.forms)
    axes = {"dtype": [dtype.name for dtype in op.all_dtypes], "shape": _MEDIUM, "form": forms}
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
        if name not in op.scalars:
            axes[f"dtype:{name}"] = [dtype.name for dtype in dtypes]
    return axes


def _completions(op: Operator, axes: Axes, given: Recipe, seed: str) -> Iterator[Recipe]:
    """Ways to choose on the other axes: at random, then ever plainer."""
    chance = random.Random(f"{op.name} {given} {seed}").random  # the one method whose results Python keeps stable
    ordinary = [name for name in axes["dtype"] if name in _ORDINARY_NAMES] or axes["dtype"]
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
    op: Operator, group: str, axes: Axes, wanted: Iterable[Recipe], seed: str = "", once: bool = False
) -> Iterator[Derived]:
    """A valid case for each wanted set of choices that has one. With `once`, pairs that have met are passed over."""
    met: set[tuple[Choice, ...]] = set()
    for given in wanted:
        if once and given.keys() != {"dtype", "shape"} and tuple(_choices(given)) in met:
            continue
        found = first_valid(op, _completions(op, axes, given, seed))
        if found is not None:
            met.update(itertools.combinations(_choices(found[0]), 2))
            yield derive(group, op, *found)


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


def _pairs(axes: Axes, share: float) -> Iterator[Recipe]:
    """However small the share, every dtype meets every class of values."""
    for first, second in itertools.combinations([axis for axis in axes if axis not in ("rows", "sized")], 2):
        essential = first == "dtype" and second.startswith("data:")
        yield from thinned(_product(axes, first, second), 1 if essential else share)


def crossed(op: Operator, share: float, seed: str = "") -> Iterator[Derived]:
    axes = _usable(op, axes_of(op))
    return _cover(op, "cross", axes, _pairs(axes, share), seed, once=True)


def long_lists(op: Operator, share: float) -> Iterator[Derived]:
    """The costly forms meet every dtype here, and the other axes in the nightly tier."""
    axes = {**_usable(op, axes_of(op)), "form": [form for form in op.forms if form in costly_forms(op)]}
    plain = ({"dtype": dtype, "shape": "41", "form": form} for dtype in axes["dtype"] for form in axes["form"])
    for recipe in thinned(plain, share):
        if found := first_valid(op, [recipe]):
            yield derive("list", op, *found)
    if axes["form"]:
        yield from _cover(op, "list", axes, thinned(_product(axes, "dtype", "form"), share))


def crossed_again(op: Operator) -> Iterator[Derived]:
    """The same pairs in other company, and every large size with every dtype, form and layout."""
    for seed in "abc":
        yield from crossed(op, 1, seed)
    if costly_forms(op):
        axes = {**_usable(op, axes_of(op)), "form": sorted(costly_forms(op))}
        yield from _cover(op, "list", axes, (p for p in _pairs(axes, 1) if "form" in p), once=True)
    axes = _large_axes(op, [*shapes.TILE_A_CORE, *shapes.SEVERAL_TILES])
    wanted = itertools.chain.from_iterable(
        _product(axes, *((axis, "shape") if axis == "dtype" else ("shape", axis))) for axis in axes if axis != "shape"
    )
    yield from _cover(op, "large", axes, wanted, once=True)


def _large_axes(op: Operator, sizes: Sequence[str]) -> Axes:
    axes = {axis: labels for axis, labels in axes_of(op).items() if axis not in ("rows", "sized")}
    return _usable(op, {**axes, "shape": list(sizes)})


def _one_of_each_width(op: Operator) -> list[DType]:
    ordinary = [dtype for dtype in op.all_dtypes if dtype in ORDINARY]
    return sorted({dtype.itemsize: dtype for dtype in reversed(ordinary)}.values(), key=lambda dtype: dtype.itemsize)


def _plain(op: Operator, group: str, dtype: DType, shape: str) -> Iterator[Derived]:
    """Dense, and with data in which no two stretches are alike."""
    data = {f"data:{name}": "full" for name in read_tensors(op) if op.precision == "moves"}
    forms = (base_recipe(op)["form"], *op.forms)
    found = first_valid(op, ({"dtype": dtype.name, "shape": shape, "form": form, **data} for form in forms))
    if found is not None:
        yield derive(group, op, *found)


def large(op: Operator, share: float) -> Iterator[Derived]:
    """Several tiles on every core. These are costly, so every choice meets some large size, not each one."""
    widths = _one_of_each_width(op)
    for dtype in (*op.all_dtypes[:3], *thinned(op.all_dtypes[3:], share / 2 if share < 1 else 1)):
        yield from _plain(op, "large", dtype, "tiles")
    sizes = list(enumerate([*shapes.TILE_A_CORE, *shapes.SEVERAL_TILES]))
    for turn, shape in (*sizes[-2:-1], *thinned(sizes, share)):
        for dtype in {op.all_dtypes[turn % min(3, len(op.all_dtypes))]: 0, widths[turn % len(widths)]: 0}:
            yield from _plain(op, "large", dtype, shape)
    if share == 1:
        yield from _plain(op, "large", widths[0], "over-2p24")

    axes = _large_axes(op, ["tile-a-core+1", "short-rows", "long-rows", "many-batches"])
    seen: set[str] = set()
    for axis in [axis for axis in axes if axis == "form" or axis.startswith("layout:")] if axes["shape"] else []:
        for label in thinned(axes[axis], share):
            name = label if axis == "form" else f"{axis[7:]}-{label}"
            if name not in seen:
                for derived in _cover(op, "large", axes, [{axis: label}]):
                    seen.update(derived.name.split("/"))
                    yield derived


def in_place(op: Operator, share: float) -> Iterator[Derived]:
    """With the output in the memory of the input, where work that is done twice shows."""
    if op.may_alias:
        axes = {
            axis: labels for axis, labels in axes_of(op.aliased).items() if axis in ("dtype", "shape", "form", "rows")
        }
        yield from _cover(op.aliased, "in-place", axes, thinned(_product(axes, "dtype", "shape"), share))
        for turn, shape in thinned(enumerate([*shapes.TILE_A_CORE, "tiles"]), share):
            yield from _plain(op.aliased, "in-place", op.all_dtypes[turn % len(op.all_dtypes)], shape)


def beyond_32_bits(op: Operator) -> Iterator[Derived]:
    """Not where the golden would have to widen the whole of such a tensor at once, which few hosts have room for."""
    dtype = _one_of_each_width(op)[0]
    found = [derived for shape in shapes.BEYOND_32_BITS for derived in _plain(op, "huge", dtype, shape)]
    # Broadcasting has index arithmetic of its own.
    for form in (form for form in op.forms if form.endswith("-row")):
        if valid := first_valid(op, [{"dtype": dtype.name, "shape": "over-2p31-rows", "form": form}]):
            found.append(derive("huge", op, *valid))
    for derived in found:
        [(_, call)] = derived.calls(REFERENCE_CHIP)
        if op.precision == "moves" or independent_dims(op, call, call.lead.rank):
            yield derived
