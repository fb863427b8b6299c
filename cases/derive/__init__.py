"""The cases that follow from an operator's contract. Their ids depend on neither the product nor the release."""

from collections.abc import Iterator, Sequence

from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ..model import Case
from ..selection import TIERS
from . import crossing, refusals, sequences, sweeps
from .recipe import Derived


def derived_cases(
    op: Operator, tier: str, share: float = 1, companions: Sequence[Operator] = (), overrides: tuple[Override, ...] = ()
) -> list[Case]:
    """Those of `tier`. With a `share` below 1, ci keeps about that much of its cases and nightly has them all."""
    tiers = {"smoke": _smoke(op), "ci": _ci(op, share), "nightly": _nightly(op, share, companions)}
    cases: dict[str, Case] = {}
    for own_tier in TIERS[: TIERS.index(tier) + 1]:
        for derived in tiers[own_tier]:
            name = f"derived/{derived.name}"
            cases.setdefault(name, Case(name, op.name, own_tier, derived.steps, derived.input_bytes, overrides))
    return list(cases.values())


def _smoke(op: Operator) -> Iterator[Derived]:
    """Each part of the contract once."""
    yield from refusals.every_dtype(op)
    yield from refusals.violations(op)
    for group in (sweeps.plain_forms, sweeps.every_form, sweeps.formats, sweeps.shared_outputs):
        yield from group(op)


def _ci(op: Operator, share: float) -> Iterator[Derived]:
    small = (sweeps.small_shapes, sweeps.dtype_pairs, sweeps.scalar_values, sweeps.lone_values, sequences.twins)
    for group in (*small, crossing.long_lists, crossing.crossed, crossing.in_place, crossing.large):
        yield from group(op, share)


def _nightly(op: Operator, share: float, companions: Sequence[Operator]) -> Iterator[Derived]:
    if share < 1:
        yield from _ci(op, 1)
    yield from refusals.violations(op, tightened=True)
    yield from crossing.crossed_again(op)
    yield from sequences.long_run(op, companions)
    yield from crossing.beyond_32_bits(op)
