"""More cases in float16 and bfloat16, which are what models run. The other groups vary a call in the first dtype."""

import itertools
from collections.abc import Iterator

from ...executors.contract.operator import Operator
from ...golden.dtypes import BFLOAT16, FLOAT16, DType
from .notable import SHORT, case_with, turn_of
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
    """Of an operator that computes. Where it accumulates, a form meets both dtypes, and else one."""
    if op.precision == "moves":
        return
    for form, dtype in itertools.product(cheap_forms(op), _halves(op)):
        if op.precision == "accumulates" or dtype is in_turn((FLOAT16, BFLOAT16), turn_of(op.name + form)):
            yield from case_with("half", op, dtype, SHORT, {}, [form])
