"""More cases in float16 and bfloat16, which are what models run. The other groups vary a call in the first dtype."""

import itertools
from collections.abc import Iterator

from ...executors.contract.operator import Operator
from ...golden.dtypes import BFLOAT16, FLOAT16, FLOATS, INT32, DType
from .building import build
from .notable import DEEP, MEDIUM, SHORT, case_with, computes, in_every_input, turn_of, works_along_rows
from .recipe import Derived, base_recipe, cheap_forms, first_valid_case, in_turn, read_tensors

_LAYOUTS = ("transposed", "offset", "gaps", "row_gaps")


def _halves(op: Operator) -> list[DType]:
    return [dtype for dtype in (FLOAT16, BFLOAT16) if dtype in op.all_dtypes]


def smoke(op: Operator) -> Iterator[Derived]:
    """In each: rows that end inside a block, another form, a view, and the limits of the dtype."""
    base, forms = base_recipe(op), cheap_forms(op)
    for dtype in _halves(op):
        turn = turn_of(f"{op.name} {dtype}")
        yield from case_with("half", op, dtype, "17x239", {})
        others = [in_turn(forms, turn + later) for later in range(len(forms))]
        yield from case_with("half", op, dtype, base["shape"], {}, others)
        view = {f"layout:{op.tensors[0]}": in_turn(_LAYOUTS, turn)}
        yield from first_valid_case("half", op, [{**base, "dtype": dtype.name, **view}])
        if read_tensors(op):
            yield from case_with("half", op, dtype, base["shape"], {read_tensors(op)[0]: "extremes"})


def each_form(op: Operator) -> Iterator[Derived]:
    """Of an operator that computes, with values of every kind at once."""
    if computes(op) and read_tensors(op):
        yield from _along_rows(op) if works_along_rows(op) else _each_setting(op)


def _along_rows(op: Operator) -> Iterator[Derived]:
    """The two dtypes take turns at uneven rows, and at terms that pile up or special values."""
    first = read_tensors(op)[0]
    for form, dtype in itertools.product(cheap_forms(op), _halves(op)):
        if dtype is in_turn((FLOAT16, BFLOAT16), turn_of(op.name + form)):
            yield from case_with("half", op, dtype, DEEP, {first: "uneven"}, [form])
            continue
        if op.precision == "exact":
            yield from case_with("half", op, dtype, SHORT, {first: "assorted"}, [form])
        else:
            yield from case_with("half", op, dtype, MEDIUM, in_every_input(op, "mean_2"), [form])
        if op.scalars:  # such as the order of a norm, each of which is a kernel of its own
            yield from case_with("half", op, dtype, SHORT, {first: "nan-last"}, [form])


def _each_setting(op: Operator) -> Iterator[Derived]:
    """Forms that differ only in their shapes compute alike, so the first stands for them."""
    base = base_recipe(op)
    forms: dict[str, str] = {}
    for form in cheap_forms(op):
        if call := build(op, {**base, "form": form}):
            settings = [call.members(name)[:1] for name in op.inputs if name not in op.tensors]
            forms.setdefault(str(settings), form)
    for form, dtype in itertools.product(forms.values(), (*FLOATS, INT32)):
        if dtype in op.all_dtypes:
            yield from case_with("half", op, dtype, SHORT, in_every_input(op, "assorted"), [form])
