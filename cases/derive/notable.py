"""Values that matter to arithmetic: those that suit any operator of a kind, and those that its contract names.

No budget thins these. Each case follows from its own class of values alone, so naming another only adds ids.
"""

from collections.abc import Iterator, Sequence

import xxhash

from ...executors.contract.call import Call
from ...executors.contract.notable import around, notable_in
from ...executors.contract.operator import Operator
from ...golden.dtypes import FLOAT32, FLOATS, INT32, INT64, DType
from ...golden.patterns import suits
from .building import Recipe, build
from .recipe import MAIN_DTYPES, Derived, base_recipe, cheap_forms, first_valid_case, in_turn, read_tensors
from .shapes import ROW_LENGTHS

SHORT, MEDIUM, LONG, TALL, DEEP = ROW_LENGTHS

# These go to every input at once. A small result is judged closely only among others of its size.
_SMALL = ("within_0.003", "within_1e-09")
_LARGE = ("within_300", "within_1000000")
# These go to the first input of an operator that works along rows.
_IN_ROWS = ("mean_1000", "nan-first", "nan-last", "inf-middle", "minus-inf-leading", "zero-leading")
# Integers that are all one number to the next narrower float.
_CLOSE_INTEGERS = {INT32: "around_1e+09", INT64: "around_1e+18"}
# Enough for each formula of most operators, and each mode of the cube unit.
_LOSSY_FORMS = 4


def value_labels(op: Operator, call: Call, name: str) -> list[str]:
    """The classes of values, beyond the usual ones, that are worth giving to this input of this call."""
    labels = list(_own_labels(op, call, name))
    if computes(op) and name in read_tensors(op):
        labels += ["spread", "midway", "lossy", "halves", "assorted", *_SMALL, *_LARGE]
        labels += [*_IN_ROWS, "uneven", "rising", "falling"] if works_along_rows(op) else []
    return [label for label in dict.fromkeys(labels) if all(suits(label, dtype) for dtype in call.dtypes(name))]


def cases(op: Operator) -> Iterator[Derived]:
    if read_tensors(op):
        yield from _wide_integers(op)
        if computes(op):
            yield from _rows(op) if works_along_rows(op) else _elements(op)
            yield from _lossy(op)
    yield from named(op)


def computes(op: Operator) -> bool:
    return op.precision != "moves" and op.random is None


def works_along_rows(op: Operator) -> bool:
    return op.precision == "accumulates" or (op.precision == "exact" and op.shape is not None)


def in_every_input(op: Operator, label: str) -> Recipe:
    return dict.fromkeys(read_tensors(op), label)


def _wide_integers(op: Operator) -> Iterator[Derived]:
    for dtype in _among(op, (INT32, INT64)):
        yield from case_with("values", op, dtype, SHORT, in_every_input(op, "spread"))
        if op.precision == "exact" and (works_along_rows(op) or len(read_tensors(op)) > 1):
            yield from case_with("values", op, dtype, SHORT, in_every_input(op, _CLOSE_INTEGERS[dtype]))


def _elements(op: Operator) -> Iterator[Derived]:
    if op.precision == "exact":
        return
    # A function of one tensor meets most of the values that a 16-bit float has.
    shape = LONG if len(read_tensors(op)) == 1 and not op.scalars else MEDIUM
    for dtype in _among(op, FLOATS):
        yield from case_with("values", op, dtype, shape, in_every_input(op, "spread"))
        for label in _SMALL[: 1 if op.scale else 2]:  # with a scale of its own, 0 would mostly do for the smallest
            yield from case_with("values", op, dtype, SHORT, in_every_input(op, label))


def _rows(op: Operator) -> Iterator[Derived]:
    sizes = (*_SMALL, *_LARGE) if op.precision == "accumulates" else ("spread",)
    for dtype in _among(op, FLOATS):
        for label in (*sizes, *_IN_ROWS):
            data = in_every_input(op, label) if label in sizes else {read_tensors(op)[0]: label}
            # The three floats share out the lengths, in another way for each class.
            shape = in_turn((SHORT, MEDIUM, LONG), turn_of(label) + FLOATS.index(dtype))
            yield from case_with("values", op, dtype, shape, data)


def _lossy(op: Operator) -> Iterator[Derived]:
    """Where a step at a lower precision shows best."""
    if FLOAT32 in op.all_dtypes and op.precision != "exact":
        for form in cheap_forms(op)[: _LOSSY_FORMS if works_along_rows(op) else 1]:
            yield from case_with("values", op, FLOAT32, SHORT, in_every_input(op, "lossy"), [form])


def named(op: Operator, only_by_call: bool = False) -> Iterator[Derived]:
    """Those that the contract names. With `only_by_call`, those that depend on the other arguments."""
    for name in op.input_tensors:
        by_call = callable(op.notable.get(name)) or _meets_scalars(op, name)
        if not by_call and (only_by_call or name not in op.notable):
            continue
        for dtype in _among(op, (*FLOATS, INT32) if by_call else FLOATS) or op.all_dtypes[:MAIN_DTYPES]:
            for label, form in _labels_and_forms(op, name, dtype, by_call).items():
                yield from _in_each_shape(op, dtype, {name: label}, form, by_call)


def _labels_and_forms(op: Operator, name: str, dtype: DType, by_call: bool) -> dict[str, str]:
    """Each class with the first form that asks for it."""
    base = base_recipe(op)
    found: dict[str, str] = {}
    for form in cheap_forms(op) if by_call else [base["form"]]:
        call = build(op, {**base, "dtype": dtype.name if by_call else base["dtype"], "form": form})
        for label in _own_labels(op, call, name) if call else ():
            found.setdefault(label, form)
    return found


def _in_each_shape(op: Operator, dtype: DType, data: Recipe, form: str, by_call: bool) -> Iterator[Derived]:
    yield from case_with("values", op, dtype, SHORT, data, [form] if by_call else [])
    if not works_along_rows(op) or by_call:
        return
    for shape in (MEDIUM, LONG):
        yield from case_with("values", op, dtype, shape, data)
    if "first" in op.forms:
        yield from case_with("values", op, dtype, TALL, data, ["first"])


def _meets_scalars(op: Operator, name: str) -> bool:
    """As in a comparison or a clamp, whose result changes at each scalar."""
    return op.precision == "exact" and bool(op.scalars) and name in read_tensors(op)[-1:]


def _own_labels(op: Operator, call: Call, name: str) -> Sequence[str]:
    labels = notable_in(op, call, name)
    if not _meets_scalars(op, name):
        return labels
    return [*labels, *around(*(float(scalar.value.real) for scalar in call.members(*op.scalars)))]


def _among(op: Operator, dtypes: Sequence[DType]) -> list[DType]:
    return [dtype for dtype in dtypes if dtype in op.all_dtypes]


def _length_in_turn(label: str, dtype: DType) -> str:
    """The three floats share out the lengths, in another way for each class."""
    return in_turn((SHORT, MEDIUM, DEEP), turn_of(label) + FLOATS.index(dtype))


def _dtype_of(op: Operator, name: str, lead: DType) -> DType:
    own = op.fixed.get(name, [lead])
    return lead if lead in own else own[0]


def turn_of(text: str) -> int:
    """A turn that no edit to the contract moves."""
    return xxhash.xxh32_intdigest(text.encode())


def case_with(
    group: str,
    op: Operator,
    dtype: DType,
    shape: str,
    data: Recipe,
    forms: Sequence[str] = (),
    dtypes: Recipe | None = None,
) -> Iterator[Derived]:
    """`data` and `dtypes` have labels by argument. Without `forms`, the base form is tried first.

    An operator that does not take the shape gets its base shape.
    """
    dtypes = dtypes or {}
    if not all(name in dtypes or suits(label, _dtype_of(op, name, dtype)) for name, label in data.items()):
        return
    base = base_recipe(op)
    choices = {f"dtype:{name}": label for name, label in dtypes.items()}
    choices |= {f"data:{name}": label for name, label in data.items()}
    # A form may be for one dtype alone. No other form would mend a pair of dtypes that is not taken.
    forms = forms or list(dict.fromkeys([base["form"], *(() if dtypes else cheap_forms(op))]))
    recipes = (
        {"dtype": dtype.name, "shape": own_shape, "form": form, **choices}
        for form in forms
        for own_shape in (shape, base["shape"])
    )
    yield from first_valid_case(group, op, recipes)
