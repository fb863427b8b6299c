"""The cases that follow from an operator's contract.

Their ids depend on neither the product nor the release, and adding to a contract only adds ids: see baseline.py.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from ...executors.contract.call import Call
from ...executors.contract.expectation import broken_rules
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...golden.targets import Target
from ..model import Case, Step
from ..selection import TIERS
from .additions import added_cases
from .baseline import Baseline, StatedRule
from .budget import Extent, shares_of
from .lock import baselines_of
from .recipe import WHOLE, Derived
from .tiers import tier_cases

PREFIX = "derived/"


def derived_cases(
    op: Operator,
    tier: str,
    extent: Extent = 1,
    companions: Sequence[Operator] = (),
    overrides: tuple[Override, ...] = (),
    baselines: Sequence[Baseline] = (),
) -> list[Case]:
    """Those of `tier`. With the budget or a share below 1 as `extent`, ci is thinned and nightly has the rest.

    `baselines` stand in for those of the lock files.
    """
    return list(each_derived_case(op, tier, extent, companions, overrides, baselines))


def each_derived_case(
    op: Operator,
    tier: str,
    extent: Extent,
    companions: Sequence[Operator],
    overrides: tuple[Override, ...],
    baselines: Sequence[Baseline] = (),
) -> Iterator[Case]:
    restored = [(baseline, baseline.restore(op)) for baseline in baselines or baselines_of(op)]
    in_long_run = companions if tier == "nightly" else ()
    restored_companions = [baselines_of(other)[0].restore(other) for other in in_long_run]
    steps = partial(_steps, {contract.name: contract for contract in (*companions, op)})

    def found_in(own_tier: str) -> Iterator[Derived]:
        for baseline, as_it_was in restored:
            shares = WHOLE if own_tier == "smoke" else shares_of(as_it_was, extent)
            yield from tier_cases(as_it_was, own_tier, shares, restored_companions)
            yield from added_cases(op, as_it_was, baseline.added_rules(op), own_tier, shares)

    seen: set[str] = set()
    for own_tier in TIERS[: TIERS.index(tier) + 1]:
        for derived in found_in(own_tier):
            name = PREFIX + derived.name
            if name not in seen:
                seen.add(name)
                yield Case(name, op.name, own_tier, partial(steps, derived), derived.input_bytes, overrides)


def _steps(contracts: dict[str, Operator], derived: Derived, target: Target) -> list[Step]:
    """Calls are chosen by a baseline, and judged by today's contract."""
    steps = []
    for chosen_by, call in derived.calls(target.chip):
        op = contracts[chosen_by.name]
        if chosen_by.aliases:
            op = op.aliased
        status = derived.status
        if status is None and _is_newly_forbidden(op, chosen_by, call):
            status = "per-contract"
        steps.append(Step(op, call, status))
    return steps


def _is_newly_forbidden(op: Operator, chosen_by: Operator, call: Call) -> bool:
    today = _forbidding_rules(op, call)
    return bool(today) and not today <= _forbidding_rules(chosen_by, call)


def _forbidding_rules(op: Operator, call: Call) -> set[StatedRule]:
    return {StatedRule.of(rule) for rule in broken_rules(op, call) if rule.outcome in ("refused", "unsettled")}
