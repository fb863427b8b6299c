"""A derived call, named by its choice on each axis and built for a chip only when it is wanted."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar

from ...executors.contract.call import Call, Scalar, Tensor
from ...executors.contract.expectation import broken_rules, is_invalid_everywhere
from ...executors.contract.operator import Operator
from ...golden.conversion import fits
from ...golden.data import ORDINARY_DATA, Choice, Data, Named
from ...golden.dtypes import BOOL, ORDINARY, DType, dtype_named
from ...golden.layout import Shape
from ...golden.targets import REFERENCE_CHIP, Chip
from ..model import Status, input_bytes
from .shapes import SIZERS
from .values import VALUES, value_for

# An axis -> the label chosen on it. The axes are "dtype", "shape", "form", "rows", "sized" and "format", and
# "layout:NAME", "data:NAME" and "dtype:NAME" for an argument. What is left out is plain.
Recipe = dict[str, str]
T = TypeVar("T")

# A form may make a call this much larger than its shape.
_GROWTH, _GROWTH_ALLOWANCE = 2.5, 250_000
_MANY_TENSORS = 20
_BASE_SHAPES = ("3x4x11", "6x7", "rank4", "rank5", "41", "rank6", "2", "1")
_ROWS = {"3-rows": (3,), "2x2-rows": (2, 2)}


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

    def calls(chip: Chip) -> list[tuple[Operator, Call]]:
        own = None if chip == REFERENCE_CHIP else build(op, recipe, chip)
        if own is not None and is_valid(op, own) == is_valid(op, call):
            return [(op, own)]
        return [(op, call)]

    parts = [id_part(axis, label) for axis, label in recipe.items()]
    return Derived("/".join([group, *parts]), calls, input_bytes(op, call), status)


def id_part(axis: str, label: str) -> str:
    _, _, argument = axis.partition(":")
    return f"{argument}-{label}" if argument else label


def in_turn(options: Sequence[T], turn: int) -> T:
    """The options take turns, round and round."""
    return options[turn % len(options)]


def thinned(items: Iterable[T], share: float) -> Iterator[T]:
    """Steps of the golden ratio spread evenly, and fall in with no period of the items."""
    return (item for position, item in enumerate(items) if position * 0.6180339887498949 % 1 < share)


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
    return not is_invalid_everywhere(broken) and all(rule.name != "racing output" for rule in broken)


def read_tensors(op: Operator) -> list[str]:
    """The inputs whose values matter and may be anything."""
    return [name for name in op.input_tensors if name not in op.data and not (op.overwrites and name in op.in_place)]


def ordinary_dtypes(op: Operator) -> list[DType]:
    """All of its dtypes, if it has only rare ones."""
    return [dtype for dtype in op.all_dtypes if dtype in ORDINARY] or list(op.all_dtypes)


def cheap_forms(op: Operator) -> list[str]:
    return [form for form in op.forms if form not in costly_forms(op)]


@cache
def costly_forms(op: Operator) -> frozenset[str]:
    """Those with long lists, one call of which takes as long as a dozen others."""
    calls = {form: build(op, {**base_recipe(op), "form": form}) for form in op.forms}
    return frozenset(form for form, call in calls.items() if call and len(call.members(*op.tensors)) > _MANY_TENSORS)


def base_recipe(op: Operator) -> Recipe:
    """An ordinary call, in which no two dimensions are alike, that other calls are variations of."""
    recipe = find_base_recipe(op)
    if recipe is None:
        raise ValueError(f"no case can be derived for {op.name}: each of its forms breaks one of its rules")
    return recipe


@cache
def find_base_recipe(op: Operator) -> Recipe | None:
    """One that breaks no rule at all, or else one that is valid somewhere."""
    dtype = op.all_dtypes[0].name
    recipes = [{"dtype": dtype, "shape": shape, "form": form} for shape in _BASE_SHAPES for form in op.forms]
    for recipe in recipes:
        call = build(op, recipe)
        if call is not None and not broken_rules(op, call):
            return recipe
    found = first_valid(op, recipes)
    return found[0] if found else None


def build(op: Operator, recipe: Recipe, chip: Chip = REFERENCE_CHIP) -> Call | None:
    """None where the choices do not go together."""
    dtype = _dtype(recipe["dtype"])
    shape = (*_ROWS.get(recipe.get("rows", ""), ()), *SIZERS[recipe["shape"]](chip, dtype.itemsize))
    if recipe["shape"] != "rank0":
        shape = (1,) * (op.ranks[0] - len(shape)) + shape
    call = _call(op, recipe, dtype, shape)
    if call is not None and "sized" in recipe:
        call = _with_output_as_wide(op, recipe, dtype, shape, call)
    if call is None:
        return None
    tensors = call.members(*op.tensors)
    if max((t.size for t in tensors), default=0) > _GROWTH * math.prod(shape) + _GROWTH_ALLOWANCE:
        return None
    for axis, label in recipe.items():
        if axis.startswith("layout:") and label != "flat":
            own = call.members(axis[7:])
            if all(t.placement.is_dense(t.shape) for t in own) or any(t.dtype.bits == 4 for t in own):
                return None
    return call


def _with_output_as_wide(op: Operator, recipe: Recipe, dtype: DType, shape: Shape, call: Call) -> Call | None:
    """Change the input so that it is the output whose rows end on the boundary."""
    output = next(iter(call.members(op.written[0])), None)
    if not shape or output is None or op.shape is None or not output.rank:
        return None
    width = 2 * shape[-1] - output.shape[-1]
    resized = _call(op, recipe, dtype, (*shape[:-1], width)) if 0 < width != shape[-1] else None
    return resized if resized and resized.members(op.written[0])[0].shape[-1:] == shape[-1:] else None


@cache
def _dtype(name: str) -> DType:
    return dtype_named(name)


def _call(op: Operator, recipe: Recipe, dtype: DType, shape: Shape) -> Call | None:
    try:
        form = op.forms[recipe["form"]](shape)
    except IndexError:
        return None  # the form needs more dimensions
    if form is None:
        return None
    args = {name: value for name, value in form.items() if name not in op.tensors or value is None}
    for name in op.names("dtype"):
        chosen = _dtype(recipe[f"dtype:{name}"]) if f"dtype:{name}" in recipe else form.get(name, dtype)
        args[name] = chosen(dtype) if callable(chosen) else chosen
    members = form.get(op.tensors[0], [shape])
    for name in op.tensors:
        if name in args:
            continue
        fields = _tensor_fields(op, name, recipe, dtype)
        if fields is None:
            return None
        if name in op.pure_outputs:
            args[name] = fields | ({"shape": form[name]} if name in form else {})
        elif op.parameters[name].kind == "tensors":
            shapes: Any = form.get(name, members)
            args[name] = [Tensor(shape=tuple(member), **fields) for member in shapes]
        else:
            args[name] = Tensor(shape=tuple(form.get(name, shape)), **fields)
    for name in op.scalars:
        if args.get(name, 0) is None:
            continue
        scalar = _scalar(op, name, recipe, dtype, args.get(name))
        if scalar is None:
            return None
        is_list = op.parameters[name].kind == "scalars"
        args[name] = [_varied(scalar, index) for index in range(len(members))] if is_list else scalar
    return op.call(args)


def _tensor_fields(op: Operator, name: str, recipe: Recipe, lead: DType) -> dict[str, Any] | None:
    fields: dict[str, Any] = {
        "layout": recipe.get(f"layout:{name}", "contiguous"),
        "format": recipe.get("format", "ND"),
    }
    allowed = op.fixed.get(name) or op.mixes.get(name) or (lead,)
    if f"dtype:{name}" in recipe:
        fields["dtype"] = _dtype(recipe[f"dtype:{name}"])
    elif name not in op.pure_outputs:
        fields["dtype"] = lead if lead in allowed or name in op.mixes else allowed[0]
    if name not in op.pure_outputs:
        usual = op.data.get(name) or op.usual_data.get(name, ORDINARY_DATA)
        fields["data"] = _data(recipe.get(f"data:{name}"), fields["dtype"], usual)
        if fields["data"] is None:
            return None
    return fields


def _data(label: str | None, dtype: DType, usual: Data) -> Data | None:
    if label is None:
        return usual
    if not label.startswith("all-"):
        return None if label in ("nonfinite", "tiny") and not dtype.is_inexact else Named(label)
    value = value_for(label[4:], dtype, dtype)
    return None if value is None else Choice((value,))


def _scalar(op: Operator, name: str, recipe: Recipe, lead: DType, given: Any) -> Scalar | None:
    label = recipe.get(f"data:{name}", "ordinary")
    wanted = VALUES[label](lead) if given is None or f"data:{name}" in recipe else given
    if wanted is None:
        return None
    usual = op.fixed[name][0] if name in op.fixed else op.scalar_dtype(lead, wanted)
    dtype = _dtype(recipe[f"dtype:{name}"]) if f"dtype:{name}" in recipe else usual
    if wanted is given:
        wanted = wanted if dtype.is_inexact else int(wanted)
        return Scalar(dtype, dtype.round(wanted)) if fits(wanted, dtype) else None
    value = value_for(label, lead, dtype)
    return None if value is None else Scalar(dtype, value)


def _varied(scalar: Scalar, index: int) -> Scalar:
    """Members of a list get different scalars, so that one taken for another shows. Every other one stays special."""
    if index == 0 or scalar.dtype is BOOL or (index % 2 == 0 and not 1 < abs(scalar.value) < 8):
        return scalar
    return _member_scalar(scalar.dtype, index * 37 % 101 + 1)


@cache
def _member_scalar(dtype: DType, number: int) -> Scalar:
    return Scalar(dtype, dtype.round(number * 0.37 if dtype.is_inexact else number))
