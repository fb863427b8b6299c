"""The cases that follow from an operator's contract. Their ids depend on neither the product nor the release."""

from collections.abc import Sequence

from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ..model import Case
from . import crossing, refusals, sequences, sweeps
from .recipe import Derived


def derived_cases(
    op: Operator, tier: str, companions: Sequence[Operator] = (), overrides: tuple[Override, ...] = ()
) -> list[Case]:
    """At least those of `tier`."""
    found: list[Derived] = [*refusals.every_dtype(op), *refusals.violations(op), *sweeps.plain_forms(op)]
    if tier != "smoke":
        found += [
            *sweeps.small_shapes(op),
            *sweeps.dtype_pairs(op),
            *sweeps.scalar_values(op),
            *sweeps.lone_values(op),
            *sweeps.formats(op),
            *sweeps.shared_outputs(op),
            *sequences.twins(op),
            *crossing.crossed(op),
            *crossing.large(op),
            *crossing.in_place(op),
        ]
    if tier == "nightly":
        found += [*crossing.crossed_again(op), *crossing.beyond_32_bits(op), *sequences.long_run(op, companions)]
    cases: dict[str, Case] = {}
    for derived in found:
        name = f"derived/{derived.name}"
        cases.setdefault(name, Case(name, op.name, derived.tier, derived.steps, derived.input_bytes, overrides))
    return list(cases.values())
