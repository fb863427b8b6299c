"""What became of one case between two runs, and whether the upgrade is to blame."""

from typing import NamedTuple

from .counts import was_not_launched
from .divergence import PATTERNS, Comparison
from .frames import FAILING
from .known import FAILED
from .outcomes import (
    differ,
    faults_of,
    gave_same_bits,
    had_values_compared,
    inputs_differ,
    kinds_of,
    lacks_golden,
    varied,
    was_judged,
    was_refused,
)
from .results import Result, RunInfo
from .worsening import Yardsticks, how_failure_grew, is_about_bits, is_newly_warned

# From the gravest down, which is the order of every list.
CLASSES = (
    "newly_failing",
    "diverged",
    "missing",
    "status_changed",
    "less_accurate",
    "changed",
    "still_failing",
    "fixed",
    "new",
    "identical",
)
# Pairs of a factor and a step in the share of the allowance, either of which makes a case `less_accurate`. A factor
# alone would flag noise near zero, and a step alone noise near the limit. The second pair is for float32, where a good
# kernel uses so little of its allowance that it can lose three digits and stay under the first.
LESS_ACCURATE = ((2, 0.1), (10, 0.01))

# Why a change is not the upgrade's doing.
CAUSES = {
    "varies": "the case already varied between launches in the old run",
    "inputs": "the inputs differ between the runs",
    "golden": "the golden changed; inputs, status and outputs did not",
    "tolerance": "the tolerance changed; inputs, status and outputs did not",
    "contract": "the contract changed; inputs, status and outputs did not",
    "override": "an override accepts the fault, which is no worse than before",
}
_NOT_JUDGED = {
    "inputs": "no golden, and other inputs than before",
    "budget": "other bits, and the values were over the budget",
    "disk": "other bits, and the disk had no room for the values",
    "too_large": "other bits, and the values are too large to keep",
    "file": "other bits, and the kept values are missing or damaged",
}
# Values that cannot be judged may have diverged.
_IN_DOUBT = ("missing", "diverged")
# The findings that follow from the status alone. A refusal's words, say, can change under the same status.
_STATUS_PATTERNS = (None, "wrongly_accepted", "wrongly_refused", "other_status")


class Change(NamedTuple):
    name: str  # one of CLASSES
    gates: tuple[str, ...] = ()  # the values of --fail-on under which it blocks
    cause: str | None = None  # one of CAUSES
    worse: str | None = None  # what got worse, where the verdicts do not tell


class Classifier:
    def __init__(self, old: RunInfo, new: RunInfo) -> None:
        self._yardsticks = Yardsticks(old, new)

    def classify(
        self, old: Result | None, new: Result | None, values: Comparison | None = None, is_accepted: bool = False
    ) -> Change:
        """`values` compares what the runs kept. `is_accepted` says that a known failure describes how that diverged."""
        change = self._by_verdicts(old, new)
        if old is None or new is None or not was_judged(old) or not lacks_golden(new):
            return change
        by_values = _by_kept_values(values, is_accepted) if values else _with_nothing_to_compare(old, new)
        if by_values is None:
            return change
        if "newly_failing" in change.gates:
            return change._replace(gates=(*change.gates, *by_values.gates))
        other_gates = [gate for gate in change.gates if gate != "changed"]
        return by_values._replace(gates=(*by_values.gates, *other_gates))

    def _by_verdicts(self, old: Result | None, new: Result | None) -> Change:
        if new is None or not was_judged(new):
            return _not_judged_now(old, new)
        if old is None:
            # No baseline shows that this failure is an old one.
            return Change("new", ("new", "newly_failing") if new.verdict in FAILED else ("new",))
        if not was_judged(old):
            return _gated("newly_failing") if faults_of(new) else _gated("new")

        change = _between_judged(old, new)
        if "newly_failing" in change.gates or "refused" in change.gates:
            return change
        # A sequence has the status of its first call, and may have values from the later ones.
        if was_refused(new) and not had_values_compared(old):
            return change
        if old.verdict == "pass" and new.verdict == "unjudged" and _repeats(old, new):
            return change  # the old run's golden has vouched for these very bits
        if lost := self._yardsticks.what_was_lost(old, new):
            return Change("missing", ("missing", *change.gates), worse=lost)
        return change


def _gated(name: str) -> Change:
    return Change(name, (name,))


def _by_kept_values(values: Comparison, is_accepted: bool) -> Change | None:
    if values.differences:
        return Change("diverged", () if is_accepted else ("diverged",), worse=PATTERNS[values.differences[0].pattern])
    if values.obstacle:
        return Change("missing", _IN_DOUBT, worse=_NOT_JUDGED[values.obstacle.kind])
    return None


def _with_nothing_to_compare(old: Result, new: Result) -> Change | None:
    """The new run has no golden for the case, and one of the two kept no values."""
    if old.digests.outputs is None or (_repeats(old, new) and "values" not in kinds_of(old)):
        return None
    worse = "no longer held to a golden" if old.metrics else "no values were kept to compare"
    return Change("missing", _IN_DOUBT, worse=worse)


def _repeats(old: Result, new: Result) -> bool:
    return gave_same_bits(old, new) and not inputs_differ(old, new) and not varied(new)


def _not_judged_now(old: Result | None, new: Result | None) -> Change:
    if was_judged(old):
        return _gated("missing")
    if old is None:
        return _gated("new")
    if new is None or old.verdict != new.verdict:
        return Change("missing")
    return _gated("status_changed") if differ(old.status, new.status) else Change("identical")


def _between_judged(old: Result, new: Result) -> Change:
    if faults_of(new):
        return _with_faults(old, new)
    if not faults_of(old):
        return _without_faults(old, new)
    # Refusing a call that had to be refused is a fix. Refusing one that gave wrong values takes it away.
    if _is_now_refused(old, new) and kinds_of(old) != {"status"}:
        return Change("status_changed", ("status_changed", "refused"))
    if was_not_launched(new) and old.expected == "values":
        return Change("missing", ("missing",), worse="no longer launched")
    return Change("fixed", cause=_changed_judge(old, new, failing=old))


def _with_faults(old: Result, new: Result) -> Change:
    worse = None
    if faults_of(old):
        worse = how_failure_grew(old, new)
        if not worse:
            return _with_old_faults(old, new)
    if cause := _changed_judge(old, new, failing=new):
        return Change("newly_failing", cause=cause)
    if varied(old) and kinds_of(new) == {"not_deterministic"} and not faults_of(old):
        return Change("newly_failing", cause="varies")
    gates = ("newly_failing", "refused") if _is_now_refused(old, new) else ("newly_failing",)
    return Change("newly_failing", gates, worse=worse)


def _with_old_faults(old: Result, new: Result) -> Change:
    if old.verdict in FAILING and new.verdict in FAILING:
        # Its failure does not excuse what would block if it passed.
        return Change("still_failing", ("still_failing", *_without_faults(old, new).gates))
    if old.verdict in FAILING:
        return Change("fixed", ("still_failing",), cause=_changed_judge(old, new, failing=old) or "override")
    if new.verdict in FAILING:  # the override is gone
        cause = _changed_judge(old, new, failing=new)
        return Change("newly_failing", cause=cause) if cause else _gated("still_failing")
    return _without_faults(old, new)


def _without_faults(old: Result, new: Result) -> Change:
    if _is_now_refused(old, new):
        return Change("status_changed", ("status_changed", "refused"))
    if differ(old.status, new.status) or differ(was_refused(old), was_refused(new)):
        return _gated("status_changed")
    if old.digests.outputs == new.digests.outputs and (new.digests.outputs or old.metrics == new.metrics):
        return _with_same_bits(old, new)
    if inputs_differ(old, new):
        return Change("changed", cause="inputs")
    if _is_less_accurate(old, new):
        return _gated("less_accurate")
    return Change("changed", cause="varies") if varied(old) else _gated("changed")


def _with_same_bits(old: Result, new: Result) -> Change:
    if varied(new) and not varied(old):
        return Change("changed", ("changed",), worse="its launches now differ")
    if "out_of_bounds" in old.checks and is_newly_warned(old, new, "out_of_bounds"):
        return Change("changed", ("changed",), worse="it now writes past a tensor's last block, within the slack")
    return Change("identical")


def _is_now_refused(old: Result, new: Result) -> bool:
    return was_refused(old) is False and was_refused(new) is True


def _changed_judge(old: Result, new: Result, failing: Result) -> str | None:
    """What changed the verdict, if the operator did the very same in both runs."""
    same_call = old.digests.inputs is not None and (old.digests.inputs, old.status) == (new.digests.inputs, new.status)
    if not same_call or varied(failing):
        return None
    faults = faults_of(failing)
    if all(fault.kind == "status" and fault.pattern in _STATUS_PATTERNS for fault in faults):
        if old.step != new.step and (failing.step or 1) > 1:
            return None  # the status of the run that passed is that of the sequence's first call
        same_answer = new.status is not None or gave_same_bits(old, new)
        return "contract" if same_answer and not differ(old.digests.outputs, new.digests.outputs) else None
    if not gave_same_bits(old, new) or not all(fault.kind == "values" and is_about_bits(fault) for fault in faults):
        return None
    if differ(old.digests.golden, new.digests.golden):
        return "golden"
    has_other_contract = differ(old.expected, new.expected) or lacks_golden(old) != lacks_golden(new)
    return "contract" if has_other_contract else "tolerance"


def _is_less_accurate(old: Result, new: Result) -> bool:
    was, now = (result.metrics.allowance_used if result.metrics else None for result in (old, new))
    if was is None or now is None:
        return False
    return is_markedly_more(was, now)


def is_markedly_more(was: float, now: float) -> bool:
    """Of two shares of an allowance."""
    return any(now >= factor * was and now - was >= step for factor, step in LESS_ACCURATE)
