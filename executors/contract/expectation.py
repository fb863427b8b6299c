"""What a contract expects of one call on one target."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from ...golden.dtypes import DType
from ...golden.targets import NEXT_RELEASE, PRODUCTS, RELEASES, Release, Target, release_text
from .call import Call
from .operator import Operator, Rule
from .overrides import Override, last
from .rules import DTYPE_RULE, rules_of

_SEVERITY = ("values", "disputed", "outside", "unsettled", "refused", "absent")


@dataclass(frozen=True)
class Expectation:
    outcome: Literal["values", "disputed", "outside", "unsettled", "refused", "absent"]
    reason: str = ""
    statuses: frozenset[int] | None = None  # of a refusal; None accepts any
    everywhere: bool = True  # False if another product or release takes the call

    @property
    def launches(self) -> bool:
        """A call that may be invalid is never launched, since its arguments may be out of bounds."""
        return self.outcome in ("values", "disputed", "outside")


VALUES = Expectation("values")


def broken_rules(op: Operator, call: Call) -> list[Rule]:
    """On whatever product or release they hold."""
    broken: list[Rule] = []
    trouble: Exception | None = None
    for rule in rules_of(op):
        try:
            if rule.broken and rule.broken(call):
                broken.append(rule)
                if rule.name == "null":
                    return [rule]
        except Exception as error:
            trouble = error
    # A rule may take the others for granted, such as that a padding has two entries.
    if trouble and not any(rule.outcome in ("refused", "unsettled") for rule in broken):
        raise trouble
    return broken


def is_invalid_everywhere(broken: Sequence[Rule]) -> bool:
    """One rule may hold on some products, and another on the rest."""
    invalid = [rule for rule in broken if rule.outcome in ("refused", "unsettled")]
    lasting = [rule for rule in invalid if rule.since <= RELEASES[0] and rule.until >= NEXT_RELEASE]
    return bool(lasting) and len({product for rule in lasting for product in rule.on}) == len(PRODUCTS)


def expect(op: Operator, call: Call, target: Target, overrides: Sequence[Override] = ()) -> Expectation:
    broken = broken_rules(op, call)
    found = [_expect_on(op, call, broken, *candidate, overrides) for candidate in target.candidates]
    nearest = found[0]
    if all((other.outcome, other.statuses) == (nearest.outcome, nearest.statuses) for other in found):
        return nearest
    # The target is unknown, and the contracts that it may have disagree.
    offered = [other for other in found if other.outcome != "absent"]
    # A product that has the operator only in some releases may refuse it. One that never has it is no likely guess.
    ever = {product for product in PRODUCTS if op.supported(product, NEXT_RELEASE)}
    pairs = zip(target.candidates, found, strict=True)
    found = [other for (product, _), other in pairs if other.outcome != "absent" or product in ever]
    launching = [other for other in offered if other.launches]
    if launching:
        strictest = max(found, key=lambda other: _SEVERITY.index(other.outcome))
        if len(launching) == len(found) and nearest.launches:
            return max(launching, key=lambda other: _SEVERITY.index(other.outcome))
        outside = any(other.outcome == "outside" for other in launching)
        return Expectation("outside" if outside else "disputed", f"varies by product or release: {strictest.reason}")
    if all((other.outcome, other.statuses) == (offered[0].outcome, offered[0].statuses) for other in offered):
        return offered[0]
    settled = all(other.outcome == "refused" for other in offered)
    return replace(offered[0], outcome="refused" if settled else "unsettled", statuses=None)


def _expect_on(
    op: Operator, call: Call, broken: list[Rule], product: str, release: Release, overrides: Sequence[Override]
) -> Expectation:
    supported = op.supported(product, release)
    granted = last(overrides, "supported")
    if not supported and not granted:
        return Expectation("absent", f"{op.name} is not offered on {product} with CANN {release_text(release)}")

    reasons = {rule: f'it breaks the rule "{rule.name}"' for rule in broken if rule.covers(product, release)}
    everywhere = is_invalid_everywhere(broken)
    if granted is not None:
        reasons = {rule: reason for rule, reason in reasons.items() if rule.name != DTYPE_RULE}
        supported = {dtype: disputed for dtype, disputed in supported.items() if dtype is not call.lead.dtype}
        supported |= {call.lead.dtype: False} if granted else {}
        everywhere = is_invalid_everywhere(list(reasons))
    for dtype in _restricted_dtypes(op, call, granted is not None):
        if supported.get(dtype, True):
            rule = next(rule for rule in rules_of(op) if rule.name == DTYPE_RULE)
            rule = replace(rule, outcome="disputed" if dtype in supported else "refused")
            reasons[rule] = f"{op.name} does not take {dtype} on {product} with CANN {release_text(release)}"
    if not reasons:
        return VALUES

    amended = [(_amend(rule, overrides), reason) for rule, reason in reasons.items()]
    rules = [(rule, reason) for rule, reason in amended if rule is not None]
    if not rules:
        return VALUES
    worst, reason = max(rules, key=lambda pair: _SEVERITY.index(pair[0].outcome))
    if worst.outcome != "refused":
        return Expectation(worst.outcome, reason, everywhere=everywhere)
    if worst.name != "null" and op.lenient and op.lenient(call):
        return Expectation("unsettled", reason, everywhere=everywhere)
    # Which of several broken rules is checked first is not part of any contract.
    statuses = {None if rule.outcome == "unsettled" else rule.status for rule, _ in rules}
    exact = None if None in statuses else frozenset(status for status in statuses if status is not None)
    return Expectation("refused", reason, exact, everywhere)


def _restricted_dtypes(op: Operator, call: Call, with_lead: bool) -> set[DType]:
    """The call's dtypes that the operator takes on some products or releases, and so perhaps not on this one."""
    dtypes = call.dtypes(*op.tensors[:1], *(name for name in op.mixes if name not in op.scalars))
    return {dtype for dtype in dtypes if dtype in op.all_dtypes or (with_lead and dtype is call.lead.dtype)}


def _amend(rule: Rule, overrides: Sequence[Override]) -> Rule | None:
    own = [override for override in overrides if override.rule == rule.name]
    outcome, status = last(own, "outcome"), last(own, "status")
    if outcome == "allowed":
        return None
    if status is not None:
        rule = replace(rule, status=None if status == "any" else status, outcome="refused")
    return rule if outcome is None else replace(rule, outcome=outcome)
