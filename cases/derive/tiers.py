"""Which groups of cases each tier adds.

A baseline's cases are fixed for good: a new kind of case is a new group here, and never a change to an old one.
"""

from collections.abc import Iterator, Sequence

from ...executors.contract.operator import Operator
from . import crossing, large, refusals, sequences, sweeps
from .recipe import Derived


def tier_cases(op: Operator, tier: str, share: float, companions: Sequence[Operator]) -> Iterator[Derived]:
    if tier == "smoke":
        return _smoke(op)
    if tier == "ci":
        return _ci(op, share)
    return _nightly(op, share, companions)


def _smoke(op: Operator) -> Iterator[Derived]:
    """Each part of the contract once."""
    yield from refusals.every_dtype(op)
    yield from refusals.violations(op)
    yield from sweeps.plain_calls(op)
    yield from sweeps.forms_on_a_matrix(op)
    yield from sweeps.formats(op)
    yield from sweeps.shared_outputs(op)


def _ci(op: Operator, share: float) -> Iterator[Derived]:
    groups = (
        sweeps.tiny_shapes,
        sweeps.dtype_pairs,
        sweeps.scalar_values,
        sweeps.lone_values,
        sequences.twins,
        crossing.long_lists,
        crossing.crossed,
        crossing.in_place,
        large.in_place,
        large.each_dtype,
        large.each_size,
        large.each_form_and_layout,
    )
    for group in groups:
        yield from group(op, share)


def _nightly(op: Operator, share: float, companions: Sequence[Operator]) -> Iterator[Derived]:
    if share < 1:
        yield from _ci(op, 1)
    yield from refusals.violations(op, tightened=True)
    yield from crossing.crossed_again(op)
    yield from large.crossed(op)
    yield from sequences.long_run(op, companions)
    yield from large.beyond_32_bits(op)
