"""What one result shows of its operator, whatever verdict an entry or an override gave it."""

from .counts import basis_of, excused_findings, was_not_launched
from .frames import FAILING, TESTED
from .results import PROCESS_KINDS, Finding, Result


def was_judged(result: Result | None) -> bool:
    """Whether the operator was called and its answer held against the contract, or kept for `diff`."""
    return result is not None and (result.verdict in TESTED or was_not_launched(result))


def faults_of(result: Result) -> list[Finding]:
    """What was wrong with the operator, excused or not."""
    if result.verdict in FAILING:
        return (result.findings or [Finding(result.verdict, "")]) + excused_findings(result)
    return excused_findings(result) if was_judged(result) else []


def kinds_of(result: Result) -> set[str]:
    return {fault.kind for fault in faults_of(result)}


def varied(result: Result) -> bool:
    return result.varies or "not_deterministic" in kinds_of(result)


def was_refused(result: Result) -> bool | None:
    """None if that is unknown. A refusal has no status when torch raised, or CANN would not create an argument."""
    if result.status is not None:
        return result.status != 0
    if result.digests.outputs or was_not_launched(result):
        return False
    if result.verdict == "pass":
        return True if result.expected in ("refusal", "disputed") else None
    return True if kinds_of(result) == {"status"} and result.expected == "values" else None


def had_values_compared(result: Result | None) -> bool:
    """Vacuous cases count, since an operator that writes zeros has no others."""
    if result is None or not was_judged(result):
        return False
    if result.metrics is None:
        # The format lets a line hold no more than its verdict, and that is taken at its word.
        return basis_of(result) == "golden" and not was_refused(result)
    is_ignored = bool(result.checks) and "values" not in result.checks
    return result.metrics.elements > 0 and not is_ignored


def lacks_golden(result: Result) -> bool:
    """It was launched, and its values were left to `diff`, whatever else it was found to do wrong."""
    return result.verdict == "unjudged" or bool(result.kept)


def tested_its_operator(result: Result) -> bool:
    """A refusal that was due says nothing of what the operator computes."""
    failed_when_due = result.verdict in FAILING and result.expected == "values"
    has_values = had_values_compared(result) or lacks_golden(result)
    return has_values or failed_when_due or not kinds_of(result).isdisjoint(PROCESS_KINDS)


def differ(old: object, new: object) -> bool:
    """What one run did not record is no difference."""
    return old is not None and new is not None and old != new


def inputs_differ(old: Result, new: Result) -> bool:
    return differ(old.digests.inputs, new.digests.inputs)


def gave_same_bits(old: Result, new: Result) -> bool:
    """Of the first launch's outputs. Guard bands, inputs, shapes and the second launch are in no digest."""
    return new.digests.outputs is not None and old.digests.outputs == new.digests.outputs
