"""What became of one case between two runs, and whether the upgrade is to blame."""

from collections.abc import Iterable
from typing import NamedTuple

from .frames import FAILING, category_of
from .results import PROCESS_KINDS, VALUE_KINDS, Result

# From the gravest down, which is the order of every list.
CLASSES = (
    "newly_failing",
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
    "varies": "the operator already varied between launches in the old run",
    "inputs": "the inputs differ between the runs",
    "golden": "the golden changed; inputs, status and outputs did not",
    "tolerance": "the tolerance changed; inputs, status and outputs did not",
    "contract": "the contract changed; inputs, status and outputs did not",
}


class Change(NamedTuple):
    name: str  # one of CLASSES
    gates: tuple[str, ...] = ()  # the values of --fail-on under which it blocks
    cause: str | None = None  # one of CAUSES


def _kinds(result: Result) -> set[str]:
    return {finding.kind for finding in result.findings} or {result.verdict}


def _varied(result: Result) -> bool:
    return result.varies or any(finding.kind == "not_deterministic" for finding in result.findings)


def _differ(old: object, new: object) -> bool:
    return old is not None and new is not None and old != new


def inputs_differ(old: Result, new: Result) -> bool:
    return _differ(old.digests.inputs, new.digests.inputs)


def was_refused(result: Result) -> bool | None:
    """None if that is unknown. A refusal has no status when torch raised, or CANN would not create an argument."""
    if result.status is not None:
        return result.status != 0
    if result.digests.outputs:
        return False
    if result.verdict == "pass":
        return True if result.expected in ("refusal", "disputed") else None
    return True if _kinds(result) == {"status"} and result.expected == "values" else None


def _now_refused(old: Result, new: Result) -> bool:
    return was_refused(old) is False and was_refused(new) is True


class Classifier:
    def __init__(self, old_results: Iterable[Result]) -> None:
        varying = [result for result in old_results if _varied(result)]
        self._varying_ops = {result.op for result in varying}
        self._racy_cells = {(result.op, result.dtype) for result in varying if result.verdict in FAILING}
        self._racy_ops = {op for op, _ in self._racy_cells}

    def classify(self, old: Result | None, new: Result | None) -> Change:
        passed = old is not None and old.verdict == "pass"
        if new is None:
            return Change("missing", ("missing",) if passed else ())
        if old is None:
            # No baseline shows that this failure is an old one.
            return Change("new", ("new", "newly_failing") if new.verdict in ("fail", *PROCESS_KINDS) else ("new",))
        if new.verdict in ("skip", "error"):
            if old.verdict != new.verdict:
                return Change("missing", ("missing",) if passed else ())
            return _only("status_changed") if _differ(old.status, new.status) else Change("identical")
        if new.verdict in FAILING:
            return self._failing(old, new)
        if old.verdict in FAILING:
            # Refusing a call that had to be refused is a fix. Refusing one that gave wrong values takes it away.
            if _now_refused(old, new) and _kinds(old) != {"status"}:
                return Change("status_changed", ("status_changed", "refused"))
            return Change("fixed", cause=_changed_judge(old, new, old))
        return self._passing(old, new) if passed else _only("new")

    def _failing(self, old: Result, new: Result) -> Change:
        if old.verdict in FAILING and not _fails_in_another_way(old, new):
            return _only("still_failing")
        cause = _changed_judge(old, new, new) or ("varies" if self._is_old_race(new) else None)
        if cause:
            return Change("newly_failing", cause=cause)
        return Change("newly_failing", ("newly_failing", "refused") if _now_refused(old, new) else ("newly_failing",))

    def _is_old_race(self, new: Result) -> bool:
        """Rounding that varied within the allowance does not excuse wrong values, and no race excuses a crash."""
        if _kinds(new) == {"not_deterministic"}:
            return new.op in self._varying_ops
        racy = new.op in self._racy_ops if _varied(new) else (new.op, new.dtype) in self._racy_cells
        return racy and _kinds(new) <= set(VALUE_KINDS)

    def _passing(self, old: Result, new: Result) -> Change:
        if _differ(old.status, new.status) or _differ(was_refused(old), was_refused(new)):
            return Change(
                "status_changed", ("status_changed", "refused") if _now_refused(old, new) else ("status_changed",)
            )
        if old.digests.outputs == new.digests.outputs and (new.digests.outputs or old.metrics == new.metrics):
            return Change("identical")
        if inputs_differ(old, new):
            return Change("changed", cause="inputs")
        name = "less_accurate" if _is_less_accurate(old, new) else "changed"
        return Change(name, cause="varies") if new.op in self._varying_ops else _only(name)


def _only(name: str) -> Change:
    return Change(name, (name,))


def _fails_in_another_way(old: Result, new: Result) -> bool:
    was, now = _kinds(old), _kinds(new)
    if old.verdict == "known":
        if now - was or _differ(old.status, new.status):
            return True
        # An entry that has merely run out of its CANN range leaves the same failure as before.
        symptoms = [{finding.pattern for finding in result.findings} for result in (old, new)]
        return new.verdict != "known" and not symptoms[1] <= symptoms[0]
    if old.verdict in PROCESS_KINDS:  # a crash hid whatever else was wrong
        return bool((now - was) & set(PROCESS_KINDS))
    return bool(set(map(category_of, now)) - set(map(category_of, was)))


def _changed_judge(old: Result, new: Result, failing: Result) -> str | None:
    """What changed the verdict, if the operator did the very same in both runs."""
    same_call = old.digests.inputs is not None and (old.digests.inputs, old.status) == (new.digests.inputs, new.status)
    same_outcome = old.digests.outputs == new.digests.outputs and (new.digests.outputs is not None or bool(new.status))
    # The digest of the outputs does not cover guard bands, inputs or the second launch.
    if not (same_call and same_outcome and _kinds(failing) <= {"values", "status"}) or failing.varies:
        return None
    if _kinds(failing) == {"status"}:
        return "contract"
    if _differ(old.digests.golden, new.digests.golden):
        return "golden"
    return "contract" if _differ(old.expected, new.expected) else "tolerance"


def _is_less_accurate(old: Result, new: Result) -> bool:
    was, now = (result.metrics.allowance_used if result.metrics else None for result in (old, new))
    if was is None or now is None:
        return False
    return any(now >= factor * was and now - was >= step for factor, step in LESS_ACCURATE)
