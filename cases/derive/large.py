"""Calls that give every core several tiles. They are costly, so a choice meets some large size, and not each one."""

from collections.abc import Iterator

from ...executors.contract.operator import Operator
from ...executors.contract.rules import independent_dims
from ...golden.dtypes import DType
from ...golden.targets import REFERENCE_CHIP
from . import shapes
from .axes import Choice, large_axes
from .crossing import cover, cover_pairs, product
from .recipe import (
    MAIN_DTYPES,
    Derived,
    base_recipe,
    first_valid_case,
    id_part,
    in_turn,
    ordinary_dtypes,
    read_tensors,
    thinned,
)

_SIZES = (*shapes.TILE_A_CORE, *shapes.SEVERAL_TILES)
_SIZES_IN_COMPANY = ("tile-a-core+1", "short-rows", "long-rows", "many-batches")


def each_dtype(op: Operator, share: float) -> Iterator[Derived]:
    main, others = op.all_dtypes[:MAIN_DTYPES], op.all_dtypes[MAIN_DTYPES:]
    for dtype in (*main, *thinned(others, share / 2 if share < 1 else 1)):
        yield from _plain("large", op, dtype, "tiles")


def each_size(op: Operator, share: float) -> Iterator[Derived]:
    """The main dtypes take turns at the sizes, and so do the widths of an element."""
    widths = _one_of_each_width(op)
    for size in ("short-rows", *thinned(_SIZES, share)):
        turn = _SIZES.index(size)
        for dtype in dict.fromkeys((in_turn(op.all_dtypes[:MAIN_DTYPES], turn), in_turn(widths, turn))):
            yield from _plain("large", op, dtype, size)
    if share == 1:
        yield from _plain("large", op, widths[0], "over-2p24")


def each_form_and_layout(op: Operator, share: float) -> Iterator[Derived]:
    axes = large_axes(op, _SIZES_IN_COMPANY)
    if not axes["shape"]:
        return
    seen: set[str] = set()
    for axis in axes:
        if axis != "form" and not axis.startswith("layout:"):
            continue
        for label in thinned(axes[axis], share):
            if id_part(axis, label) not in seen:
                for derived in cover("large", op, axes, [{axis: label}]):
                    seen.update(derived.name.split("/"))
                    yield derived


def one_choice(op: Operator, choice: Choice) -> Iterator[Derived]:
    axes = large_axes(op, _SIZES_IN_COMPANY)
    if axes["shape"]:
        yield from cover("large", op, axes, [dict([choice])])


def in_place(op: Operator, share: float) -> Iterator[Derived]:
    if op.may_alias:
        for turn, size in thinned(enumerate([*shapes.TILE_A_CORE, "tiles"]), share):
            yield from _plain("in-place", op.aliased, in_turn(op.all_dtypes, turn), size)


def crossed(op: Operator, focus: Choice | None = None) -> Iterator[Derived]:
    """Every large size with every other choice."""
    axes = large_axes(op, _SIZES)
    pairs = list(product(axes, "dtype", "shape", focus))
    for axis in axes:
        if axis not in ("dtype", "shape"):
            pairs += product(axes, "shape", axis, focus)
    return cover_pairs("large", op, axes, pairs)


def beyond_32_bits(op: Operator) -> Iterator[Derived]:
    """Not where the golden would have to widen the whole of such a tensor at once, which few hosts have room for."""
    narrowest = _one_of_each_width(op)[0]
    found = [derived for size in shapes.BEYOND_32_BITS for derived in _plain("huge", op, narrowest, size)]
    # Broadcasting has index arithmetic of its own.
    for form in op.forms:
        if form.endswith("-row"):
            found += first_valid_case("huge", op, [{"dtype": narrowest.name, "shape": "over-2p31-rows", "form": form}])
    for derived in found:
        [(_, call)] = derived.calls(REFERENCE_CHIP)
        if op.precision == "moves" or independent_dims(op, call, call.lead.rank):
            yield derived


def _one_of_each_width(op: Operator) -> list[DType]:
    """The narrowest comes first."""
    first_of_width: dict[int, DType] = {}
    for dtype in ordinary_dtypes(op):
        first_of_width.setdefault(dtype.itemsize, dtype)
    return [first_of_width[width] for width in sorted(first_of_width)]


def _plain(group: str, op: Operator, dtype: DType, size: str) -> Iterator[Derived]:
    """Dense, and with data in which no two stretches are alike."""
    data = {f"data:{name}": "full" for name in read_tensors(op) if op.precision == "moves"}
    forms = (base_recipe(op)["form"], *op.forms)
    return first_valid_case(group, op, ({"dtype": dtype.name, "shape": size, "form": form, **data} for form in forms))
