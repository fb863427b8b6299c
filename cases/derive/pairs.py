"""Pairs of dtypes, with values that the narrower of the two would lose. No budget thins these."""

import itertools
from collections.abc import Iterator

from ...executors.contract.operator import Operator
from ...golden.dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT8,
    INT32,
    INT64,
    UINT8,
    DType,
)
from .axes import Choice
from .notable import MEDIUM, SHORT, case_with, in_every_input, works_along_rows
from .recipe import Derived, read_tensors

_FLOAT_PAIRS = tuple(itertools.permutations(FLOATS, 2))
# The lead's dtype and the other: each way in which promotion widens, or changes the kind.
_PAIRS = (
    *_FLOAT_PAIRS,
    (FLOAT32, FLOAT64),
    (INT32, FLOAT32),
    (INT64, FLOAT32),
    (FLOAT16, INT32),
    (BFLOAT16, INT64),
    (INT32, INT64),
    (INT64, INT32),
    (INT8, INT32),
    (UINT8, INT8),
)
_WITH_SCALARS = (*FLOATS, INT32, INT64)


def cases(op: Operator, focus: Choice | None = None) -> Iterator[Derived]:
    """With a `focus`, only those in which that argument has that dtype."""
    for name, dtypes in op.mixes.items():
        if name in op.scalars:
            continue
        for lead, other in itertools.permutations((*BASE, BOOL), 2) if _converts(op) else _PAIRS:
            is_wanted = focus in (None, (f"dtype:{name}", other.name))
            if is_wanted and lead in op.all_dtypes and other in dtypes:
                yield from _pair(op, name, lead, other)
    if focus is None:
        yield from _mixed_precision(op)
        yield from _scalars(op)


def _converts(op: Operator) -> bool:
    """Whether conversion is all that it does, so that each pair has a route of its own."""
    names_its_result = bool(op.names("dtype")) or op.overwrites
    return op.precision in ("moves", "exact") and len(read_tensors(op)) == 1 and names_its_result


def _pair(op: Operator, name: str, lead: DType, other: DType) -> Iterator[Derived]:
    inputs, dtypes = read_tensors(op), {name: other.name}
    if _converts(op):
        loses_digits = other in FLOATS and lead.bits >= 32
        for label in ("spread", "midway") if loses_digits else ("spread",):
            yield from case_with("mixed", op, lead, SHORT, in_every_input(op, label), dtypes=dtypes)
    elif name in inputs:
        yield from case_with("mixed", op, lead, SHORT, in_every_input(op, "spread"), dtypes=dtypes)
        yield from _one_element(op, name, lead, other)
    elif other.limits[1] > lead.limits[1] or (lead, other) == (BFLOAT16, FLOAT16):
        yield from case_with("mixed", op, lead, SHORT, in_every_input(op, "spread"), dtypes=dtypes)
        if works_along_rows(op) and lead in FLOATS:
            yield from case_with("mixed", op, lead, MEDIUM, dict.fromkeys(inputs[:1], "mean_1000"), dtypes=dtypes)


def _one_element(op: Operator, name: str, lead: DType, other: DType) -> Iterator[Derived]:
    """A library may take such an operand for a scalar, and convert it to the dtype of the larger one."""
    first = op.tensors[0]
    if other.bits >= lead.bits:
        tries = [(name, first, "rank0", "near"), (name, first, "one", _beyond_narrower(other))]
        if other is FLOAT32 and lead in FLOATS:
            tries += [(name, first, "one", "near"), (name, first, "rank0", _beyond_narrower(other))]
    else:
        tries = [(first, name, "rank0", "near"), (first, name, "one", _beyond_narrower(lead))]
    for small, large, size, value in tries:
        form = f"{small}-{size}"
        if form in op.forms and first in read_tensors(op):
            data = {large: "near" if value == "near" else "spread", small: f"all-{value}"}
            yield from case_with("mixed", op, lead, SHORT, data, [form], {name: other.name})


def _beyond_narrower(dtype: DType) -> str:
    return "over-2p53" if dtype is INT64 else "over-2p24"


def _mixed_precision(op: Operator) -> Iterator[Derived]:
    """16-bit activations with float32 parameters, which many operators take only all together."""
    others = [name for name, dtypes in op.mixes.items() if FLOAT32 in dtypes and name in op.input_tensors]
    if len(others) < 2:
        return
    data = {name: "within_1000000" for name in others if name in read_tensors(op)}
    for lead, shape in itertools.product((FLOAT16, BFLOAT16), (SHORT, MEDIUM)):
        if lead in op.all_dtypes:
            own_data = data if shape == SHORT and lead is BFLOAT16 else {}
            yield from case_with("mixed", op, lead, shape, own_data, dtypes=dict.fromkeys(others, FLOAT32.name))


def _scalars(op: Operator) -> Iterator[Derived]:
    """One that a 16-bit float rounds, and one that it cannot hold."""
    for name, lead in itertools.product(op.scalars, _WITH_SCALARS):
        if lead not in op.all_dtypes:
            continue
        if lead.is_inexact:
            yield from case_with("mixed", op, lead, SHORT, {**in_every_input(op, "near"), name: "near"})
        if lead is not FLOAT32:
            data = {**in_every_input(op, "spread"), name: _beyond_narrower(lead)}
            yield from case_with("mixed", op, lead, SHORT, data)
