"""Which groups of cases each tier adds.

A baseline's cases are fixed for good: a new kind of case is a new group here, and never a change to an old one.
"""

from collections.abc import Iterator, Sequence
from itertools import chain

from ...executors.contract.operator import Operator
from . import crossing, halves, large, notable, pairs, refusals, sequences, sweeps
from .recipe import WHOLE, Derived, Shares
from .sizes import size_cases


def tier_cases(op: Operator, tier: str, shares: Shares, companions: Sequence[Operator]) -> Iterator[Derived]:
    if tier == "smoke":
        return _smoke(op)
    if tier == "ci":
        return chain(_ci(op, shares), size_cases(op, tier))
    return chain(_nightly(op, shares, companions), size_cases(op, tier))


def _smoke(op: Operator) -> Iterator[Derived]:
    """Each part of the contract once."""
    yield from refusals.every_dtype(op)
    yield from refusals.violations(op)
    yield from sweeps.plain_calls(op)
    yield from sweeps.forms_on_a_matrix(op)
    yield from sweeps.formats(op)
    yield from sweeps.shared_outputs(op)
    yield from halves.smoke(op)


def _ci(op: Operator, shares: Shares) -> Iterator[Derived]:
    share = shares.general
    yield from sweeps.tiny_shapes(op, share)
    yield from sweeps.dtype_pairs(op, share)
    yield from sweeps.scalar_values(op, share)
    yield from sweeps.lone_values(op, share)
    yield from sequences.twins(op, share)
    yield from crossing.long_lists(op, share)
    yield from crossing.crossed(op, shares)
    yield from crossing.in_place(op, share)
    yield from large.in_place(op, share)
    yield from large.each_dtype(op, share)
    yield from large.each_size(op, share)
    yield from large.each_form_and_layout(op, share)
    yield from notable.cases(op)
    yield from pairs.cases(op)
    yield from halves.each_form(op)


def _nightly(op: Operator, shares: Shares, companions: Sequence[Operator]) -> Iterator[Derived]:
    if shares != WHOLE:
        yield from _ci(op, WHOLE)
    yield from refusals.violations(op, tightened=True)
    yield from crossing.crossed_again(op)
    yield from large.crossed(op)
    yield from sequences.long_run(op, companions)
    yield from large.beyond_32_bits(op)
