"""What a contract expects of one call on one target."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from ...golden.dtypes import DType
from ...golden.targets import NEXT_RELEASE, PRODUCTS, RELEASES, Release, Target, release_text
from .call import Call
from .operator import Operator, Rule
from .overrides import Override, last
from .rules import DTYPE_RULE, NULL_RULE, foreign_dtypes, overlong_lists, rules_of

_MILDEST_FIRST = ("values", "disputed", "outside", "unsettled", "refused", "absent")
_WITHOUT_VALUES = ("refused", "unsettled")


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


class _Breach(NamedTuple):
    rule: Rule
    reason: str


def broken_rules(op: Operator, call: Call) -> list[Rule]:
    """On whatever product or release they hold. A null pointer hides the others, since CANN looks for it first."""
    broken, error = _test(rules_of(op), call, stop_at=NULL_RULE)
    # A rule may take the others for granted, such as that a padding has two entries, or that the mode is judged.
    if error and not any(rule.outcome in _WITHOUT_VALUES for rule in broken) and not op.why_unjudged(call):
        raise error
    return broken


def _test(rules: Iterable[Rule], call: Call, stop_at: str | None = None) -> tuple[list[Rule], Exception | None]:
    """The rules that the call breaks, and what the last test that could not be made raised."""
    broken, last_error = [], None
    for rule in rules:
        try:
            if rule.broken and rule.broken(call):
                if rule.name == stop_at:
                    return [rule], None
                broken.append(rule)
        except Exception as error:
            last_error = error
    return broken, last_error


def is_invalid_everywhere(broken: Iterable[Rule]) -> bool:
    """One rule may hold on some products, and another on the rest."""
    invalid = [rule for rule in broken if rule.outcome in _WITHOUT_VALUES]
    lasting = [rule for rule in invalid if rule.since <= RELEASES[0] and rule.until >= NEXT_RELEASE]
    return {product for rule in lasting for product in rule.on} >= set(PRODUCTS)


def expect(op: Operator, call: Call, target: Target, overrides: Sequence[Override] = ()) -> Expectation:
    broken = _broken_despite_overrides(op, call, overrides) + overlong_lists(op, call)
    if len(target.candidates) == 1:
        return _expect_on(op, call, broken, *target.candidates[0], overrides)
    by_candidate = {
        (product, release): _expect_on(op, call, broken, product, release, overrides)
        for product, release in target.candidates
    }
    found = list(by_candidate.values())
    if _agree(found):
        return found[0]
    # A product that has the operator only in some releases may refuse it. One that never has it is no likely guess.
    likely = [
        expectation
        for (product, _), expectation in by_candidate.items()
        if expectation.outcome != "absent" or op.supported(product, NEXT_RELEASE)
    ]
    return _allowing_for_all(likely, nearest=found[0])


def _broken_despite_overrides(op: Operator, call: Call, overrides: Sequence[Override]) -> list[Rule]:
    """An override lifts what it names, and leaves standing whatever that hid."""
    broken = broken_rules(op, call)
    if broken and broken[0].name == NULL_RULE:
        amended = _amended(broken[0], overrides)
        if amended is None or amended.outcome != "refused":
            broken, _ = _test(rules_of(op), call)
    if last(overrides, "supported") is not None and _has_no_other_foreign_dtype(op, call):
        broken = [rule for rule in broken if rule.name != DTYPE_RULE]
    return broken


def _has_no_other_foreign_dtype(op: Operator, call: Call) -> bool:
    """A dtype that an override adds serves the lead and what mixes with it, but no argument with dtypes of its own."""
    added = _overridden_dtype(op, call) - set(op.all_dtypes)
    return all(dtype in added and name not in op.fixed for name, dtype in foreign_dtypes(op, call))


def _overridden_dtype(op: Operator, call: Call) -> set[DType]:
    """A set of the lead's dtype, which is the one that an override names. It is empty if the lead is null."""
    return set(call.dtypes(op.tensors[0])[:1])


def _agree(expectations: Iterable[Expectation]) -> bool:
    return len({(expectation.outcome, expectation.statuses) for expectation in expectations}) == 1


def _strictest(expectations: Iterable[Expectation]) -> Expectation:
    return max(expectations, key=lambda expectation: _MILDEST_FIRST.index(expectation.outcome))


def _allowing_for_all(possible: list[Expectation], nearest: Expectation) -> Expectation:
    """For an unknown target whose possible contracts disagree."""
    launching = [expectation for expectation in possible if expectation.launches]
    if len(launching) == len(possible) and nearest.launches:
        return _strictest(launching)
    if launching:
        reason = f"varies by product or release: {_strictest(possible).reason}"
        return Expectation("outside" if _strictest(launching).outcome == "outside" else "disputed", reason)
    offered = [expectation for expectation in possible if expectation.outcome != "absent"]
    if _agree(offered):
        return offered[0]
    all_refuse = all(expectation.outcome == "refused" for expectation in offered)
    return replace(offered[0], outcome="refused" if all_refuse else "unsettled", statuses=None)


def _expect_on(
    op: Operator, call: Call, broken: list[Rule], product: str, release: Release, overrides: Sequence[Override]
) -> Expectation:
    if not op.supported(product, release) and not last(overrides, "supported"):
        return Expectation("absent", f"{op.name} is not offered on {product} with CANN {release_text(release)}")
    breaches = [_Breach(rule, f'it breaks the rule "{rule.name}"') for rule in broken if rule.covers(product, release)]
    breaches += _missing_dtypes(op, call, product, release, overrides)
    standing = [
        _Breach(enforced, reason)
        for rule, reason in breaches
        if (enforced := _as_enforced(op, call, rule, overrides)) is not None
    ]
    if not standing:
        return VALUES
    everywhere = is_invalid_everywhere(filter(None, (_amended(rule, overrides) for rule in broken)))
    worst = max(standing, key=lambda breach: _MILDEST_FIRST.index(breach.rule.outcome))
    if worst.rule.outcome != "refused":
        return Expectation(worst.rule.outcome, worst.reason, everywhere=everywhere)
    has_null = any(rule.name == NULL_RULE for rule in broken)
    if not has_null and op.lenient and op.lenient(call):
        return Expectation("unsettled", worst.reason, everywhere=everywhere)
    return Expectation("refused", worst.reason, _statuses([breach.rule for breach in standing]), everywhere)


def _missing_dtypes(
    op: Operator, call: Call, product: str, release: Release, overrides: Sequence[Override]
) -> list[_Breach]:
    """For the call's dtypes that the operator takes somewhere, but not for certain on this product and release."""
    dtypes = call.dtypes(op.tensors[0], *(name for name in op.mixes if name not in op.scalars))
    in_question = [dtype for dtype in dtypes if dtype in op.all_dtypes]
    offered = op.supported(product, release)
    granted = last(overrides, "supported")
    if granted is None and all(offered.get(dtype) is False for dtype in in_question):
        return []
    certain = {dtype for dtype, disputed in offered.items() if not disputed}
    disputed = offered.keys() - certain
    if granted is not None:
        named = _overridden_dtype(op, call)
        in_question += named
        certain = certain | named if granted else certain - named
        disputed -= named
    breaches = []
    for dtype in dict.fromkeys(dtype for dtype in in_question if dtype not in certain):
        rule = next(rule for rule in rules_of(op) if rule.name == DTYPE_RULE)
        reason = f"{op.name} does not take {dtype} on {product} with CANN {release_text(release)}"
        breaches.append(_Breach(replace(rule, outcome="disputed" if dtype in disputed else "refused"), reason))
    return breaches


def _as_enforced(op: Operator, call: Call, rule: Rule, overrides: Sequence[Override]) -> Rule | None:
    """CANN reports success without tiling when every output is empty."""
    amended = _amended(rule, overrides)
    if amended is None or amended.outcome != "refused" or not rule.needs_tiling:
        return amended
    if all(output.size == 0 for output in call.members(*op.written)):
        return replace(amended, outcome="unsettled")
    return amended


def _amended(rule: Rule, overrides: Sequence[Override]) -> Rule | None:
    """None where the last override to name the rule allows the call."""
    allowed = False
    for override in (override for override in overrides if override.rule == rule.name):
        allowed = override.outcome == "allowed"
        if override.status is not None:
            rule = replace(rule, status=None if override.status == "any" else override.status, outcome="refused")
        if override.outcome is not None and override.outcome != "allowed":
            rule = replace(rule, outcome=override.outcome)
    return None if allowed else rule


def _statuses(rules: Sequence[Rule]) -> frozenset[int] | None:
    """Which of several broken rules is checked first is not part of any contract."""
    if any(rule.status is None or rule.outcome == "unsettled" for rule in rules):
        return None
    return frozenset(rule.status for rule in rules if rule.status is not None)
