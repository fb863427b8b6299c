"""Ready-made `forms`: the ways in which an operator's derived cases vary its other arguments."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from ...golden.layout import Shape
from .free import free, free_choice, free_dim
from .operator import Form

# The pads of one dimension, given its length.
PAD_PAIRS: dict[str, Callable[[int], tuple[int, int]]] = {
    "both": lambda n: (1, 2),
    "zero": lambda n: (0, 0),
    "before": lambda n: (3, 0),
    "after": lambda n: (0, 5),
    "blocks": lambda n: (32, 64),
    "almost-width": lambda n: (n - 1, n - 1),
    "width": lambda n: (n, 0),
    "over-width": lambda n: (1, n + 1),
    "huge-before": lambda n: (70_001, 1),
    "huge-after": lambda n: (2, 7_300),
    "crop": lambda n: (-1, -1),
    "crop-before": lambda n: (-(n // 2), 3),
    "crop-after": lambda n: (2, -1),
    "crop-to-one": lambda n: (-(n // 2), n // 2 + 1 - n),
    "crop-to-none": lambda n: (-(n // 2), n // 2 - n),
    "crop-all-before": lambda n: (-n, 2),
    "crop-all-after": lambda n: (3, -n),
    "crop-too-much": lambda n: (-n - 1, 4),
}
_ON_EVERY_DIMENSION = ("both", "over-width", "crop", "crop-before")
# Around the lengths at which one kernel or another, or torch_npu, splits a list.
_USUAL_LENGTHS = (12, 13, 16, 17, 24, 25, 32, 33, 48, 49, 50, 51, 255, 256, 257)
_LONGEST_FREE_LIST = 256


def _pads(label: str, length: int) -> list[int]:
    """A drawn pad keeps its kind: it crops, stays within the length, or may be anything."""
    return [free(pad, *_pad_bounds(pad, length)) for pad in PAD_PAIRS[label](length)]


def _pad_bounds(usual: int, length: int) -> tuple[int, int | None]:
    if usual < 0:
        return -length, 0
    return (0, length - 1) if usual < length else (0, None)


def padding_forms(name: str, dims: int | None) -> dict[str, Form]:
    """Pads of the last `dims` dimensions, the last one first; None for as many as the pads need."""

    def padded(pairs: Sequence[str], shape: Shape) -> dict[str, Any] | None:
        count = len(pairs) if dims is None else dims
        if count > len(shape):
            return None
        labels = [*pairs, *["zero"] * count][:count]
        return {name: [pad for label, n in zip(labels, shape[::-1], strict=False) for pad in _pads(label, n)]}

    def all_padded(cycle: Sequence[str], shape: Shape) -> dict[str, Any] | None:
        return padded([cycle[dim % len(cycle)] for dim in range(len(shape) if dims is None else dims)], shape)

    forms: dict[str, Form] = {label: partial(padded, [label]) for label in PAD_PAIRS}
    for dim in range(1, dims or 8):
        labels = _ON_EVERY_DIMENSION + (("before", "after", "crop-all-before", "crop-too-much") if dim < 3 else ())
        forms |= {f"{label}.dim{-dim - 1}": partial(padded, ["zero"] * dim + [label]) for label in labels}
    if dims != 1:
        cycles = {"all": ["both", "before", "after"], "all-zero": ["zero"], "all-crop": ["crop"]}
        cycles |= {"all-mixed": ["crop-after", "both", "crop"], "crop-then-pad": ["crop", "both"]}
        forms |= {label: partial(all_padded, cycle) for label, cycle in cycles.items()}
    if dims is None:
        forms["none"] = partial(padded, [])
    return forms


def _freely_repeated(usual: Shape, shape: Shape, label: str) -> Shape:
    """In place of alternating dimensions, a random case repeats any, and may leave out the leading ones."""
    if not label.endswith("-dims"):
        return usual
    kept = free_choice(None, range(1 << len(shape)))
    small = usual if kept is None else tuple(extent if kept >> dim & 1 else 1 for dim, extent in enumerate(shape))
    leading = next((dim for dim, extent in enumerate(small) if extent != 1), len(small))
    return small[free(0, 0, leading) :]


def broadcast_forms(*names: str) -> dict[str, Form]:
    """Each operand in turn is the small one, in each way that broadcasts; then each is the only large one."""
    reductions: dict[str, Callable[[Shape], Shape]] = {
        "rank0": lambda shape: (),
        "one": lambda shape: (1,) * max(len(shape), 1),
        "row": lambda shape: shape[-1:],
        "column": lambda shape: (*shape[:-1], 1),
        "odd-dims": lambda shape: tuple(1 if dim % 2 else extent for dim, extent in enumerate(shape)),
        "even-dims": lambda shape: tuple(extent if dim % 2 else 1 for dim, extent in enumerate(shape)),
    }

    def reduced(changes: dict[str, str], shape: Shape) -> dict[str, Any] | None:
        shapes = {name: _freely_repeated(reductions[label](shape), shape, label) for name, label in changes.items()}
        return shapes if any(small != shape for small in shapes.values()) else None

    forms: dict[str, Form] = {"same": lambda shape: {}}
    for name in names:
        forms |= {f"{name}-{label}": partial(reduced, {name: label}) for label in reductions}
        if len(names) > 2:
            forms[f"{name}-alone"] = partial(reduced, {other: "one" for other in names if other != name})
    forms["outer"] = partial(reduced, {names[0]: "column", names[-1]: "row"})
    forms["interleaved"] = partial(reduced, {names[0]: "even-dims", names[-1]: "odd-dims"})
    return forms


def list_forms(*names: str, limits: Sequence[int] = ()) -> dict[str, Form]:
    """Lists with empty and unequal members, and around each of the `limits` at which the operator splits a list."""

    def listed(members: Callable[[Shape], list[Shape]], shape: Shape) -> dict[str, Any]:
        return dict.fromkeys(names, members(shape))

    def long(length: int, shape: Shape) -> list[Shape]:
        length = free(length, 1, max(length, _LONGEST_FREE_LIST))
        shortest, spread, step = free(1, 0), free(41), free(7)
        members: list[Shape] = [(shortest + index * step % spread,) for index in range(length)]
        members[free(length - 1 if length % 2 else length // 2, 0, length - 1)] = shape
        return members

    members: dict[str, Callable[[Shape], list[Shape]]] = {
        "single": lambda shape: [shape],
        "pair": lambda shape: [shape, shape],
        "unequal": lambda shape: [(free(3),), shape, (), (2, free(33)), (1,)],
        "empty-first": lambda shape: [(0,), shape, (free(5),)],
        "empty-middle": lambda shape: [shape, (2, 0), (0, 3), (free(9),)],
        "empty-last": lambda shape: [(free(7),), shape, (0,)],
    }
    around_limits = {limit + step for limit in limits for step in (-1, 0, 1)}
    for length in sorted(around_limits or _USUAL_LENGTHS):
        members[f"{length}-members"] = partial(long, length)
    return {label: partial(listed, make) for label, make in members.items()}


@dataclass(frozen=True)
class _CrossedForm:
    form: Form
    settings: Mapping[str, Sequence[Any]]
    turn: int

    def __call__(self, shape: Shape) -> dict[str, Any] | None:
        own = self.form(shape)
        if own is None:
            return None
        turns = {name: values[self.turn % len(values)] for name, values in self.settings.items()}
        return {name: free_choice(usual, self.settings[name]) for name, usual in turns.items()} | own


def crossed_forms(forms: Mapping[str, Form], **settings: Sequence[Any]) -> dict[str, Form]:
    """The same forms, which take turns at the values of each further argument. The first form gets the first values."""
    return {label: _CrossedForm(form, settings, turn) for turn, (label, form) in enumerate(forms.items())}


def at_turn(form: Form, turn: int) -> Form:
    """Derivation fixes the turn of a crossed form, so that it keeps its values when another is put before it."""
    return replace(form, turn=turn) if isinstance(form, _CrossedForm) else form


def value_forms(name: str, values: Mapping[str, Any]) -> dict[str, Form]:
    """A scalar with its ordinary value, and then with each of these, by label."""

    def given(value: Any, shape: Shape) -> dict[str, Any]:
        return {name: value}

    return {"plain": lambda shape: {}, **{label: partial(given, value) for label, value in values.items()}}


def dim_forms(name: str) -> dict[str, Form]:
    """One dimension, counted from either end."""
    return {
        "last": lambda shape: {name: -1},
        "first": lambda shape: {name: 0},
        "last-by-number": lambda shape: {name: len(shape) - 1} if shape else None,
        "middle": lambda shape: {name: free_dim(1, len(shape))} if len(shape) > 2 else None,
        "next-to-last": lambda shape: {name: -2} if len(shape) > 1 else None,
    }


def _free_dims(usual: Iterable[int], rank: int) -> Iterable[int]:
    chosen = free_choice(None, range(1, 1 << rank))
    return usual if chosen is None else [dim for dim in range(rank) if chosen >> dim & 1]


def dims_forms(name: str) -> dict[str, Form]:
    """Sets of dimensions: inner, outer, both, alternating, unsorted and all."""
    choices: dict[str, tuple[int, Callable[[int], Iterable[int]]]] = {
        "last": (0, lambda rank: [-1]),
        "first": (0, lambda rank: [0]),
        "all": (1, range),
        "unnamed": (0, lambda rank: []),
        "middle": (3, lambda rank: [free_dim(1, rank)]),
        "last-two": (3, lambda rank: [-2, -1]),
        "outer-and-inner": (3, lambda rank: _free_dims([rank - 1, -rank], rank)),
        "all-but-last": (2, lambda rank: range(rank - 1)),
        "alternating": (4, lambda rank: _free_dims(range(1, rank, 2), rank)),
    }

    def chosen(lowest_rank: int, dims: Callable[[int], Iterable[int]], shape: Shape) -> dict[str, Any] | None:
        return {name: list(dims(len(shape)))} if len(shape) >= lowest_rank else None

    return {label: partial(chosen, *choice) for label, choice in choices.items()}
