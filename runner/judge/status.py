"""Judges how a call ended: accepted, refused, or neither."""

from dataclasses import dataclass

from ...cases.model import Settled
from ...executors.contract.expectation import Expectation
from ...reports.results import Finding
from ..device import statuses
from ..device.protocol import REFUSED_DIRECTLY, Reply

# More than any card has, so the size is garbage and not a lack of memory.
_LARGEST_WORKSPACE = 1 << 40
_KIND_OF_STAGE = {
    "missing": "not_supported",
    "not_exercised": "not_exercised",
    "out_of_memory": "out_of_memory",
    "harness": "harness",
    "killed": "harness",
    "died": "crash",
    "device_fault": "crash",
    "timeout": "timeout",
}


@dataclass(frozen=True)
class _DemandedRefusal(Expectation):
    words: str | None = None


def demanded_refusal(words: str | None, status: int | None = None) -> Expectation:
    """One that the case asks for, whatever the contract says."""
    return _DemandedRefusal("refused", "the case says so", None if status is None else frozenset([status]), words=words)


def check_stage(reply: Reply) -> None:
    """Raises `Settled` unless the call was accepted or refused in good order."""
    if reply.stage == "died" and REFUSED_DIRECTLY in reply.message:
        raise Settled("not_exercised", f"torch_npu did not survive a call that CANN refuses: {reply.message}")
    if reply.stage == "refused" and reply.status in statuses.BROKEN_INSTALL:
        raise Settled("harness", f"the install is incomplete: {reply.message}")
    if reply.stage == "out_of_memory" and (reply.workspace or 0) > _LARGEST_WORKSPACE:
        raise Settled("status", f"phase 1 asked for a workspace of {reply.workspace:,} bytes", "absurd_workspace")
    if reply.stage not in ("done", "refused"):
        kind = "timeout" if reply.status in statuses.TIMEOUTS else _KIND_OF_STAGE[reply.stage]
        raise Settled(kind, reply.message, reply.stage if kind == "crash" else None)


def judge_status(reply: Reply, expected: Expectation) -> tuple[list[Finding], list[Finding]]:
    """The findings and the warnings, for a call that `check_stage` lets through."""
    if reply.stage == "done":
        return _of_acceptance(expected), []
    findings = _of_refusal(reply, expected)
    if not isinstance(expected, _DemandedRefusal) or not expected.words or expected.words in reply.message:
        return findings, []
    other_words = Finding("status", f'the refusal was to say "{expected.words}", but {reply.message}', "other_message")
    install_has_words = "\n" in reply.message
    if install_has_words:
        return [*findings, other_words], []
    return findings, [other_words]


def _of_acceptance(expected: Expectation) -> list[Finding]:
    if expected.outcome == "refused":
        message = f"the call was accepted, expected {_wanted(expected)}: {expected.reason}. It was not launched."
        return [Finding("status", message, "wrongly_accepted")]
    if expected.outcome == "unsettled":
        message = f"the call was accepted and not launched, since it has no right values: {expected.reason}"
        return [Finding("not_launched", message)]
    return []


def _of_refusal(reply: Reply, expected: Expectation) -> list[Finding]:
    if reply.launched:
        return [Finding("status", f"the same call was refused the second time: {reply.message}", "refused_again")]
    if expected.outcome == "values":
        return [Finding("status", f"a valid call was refused: {reply.message}", "wrongly_refused")]
    if reply.status is None:
        return []  # older releases of torch_npu do not give the number
    if expected.outcome == "refused" and expected.statuses and reply.status not in expected.statuses:
        message = f"expected {_wanted(expected)}, as {expected.reason}, but {reply.message}"
        return [Finding("status", message, "other_status")]
    if not statuses.is_refusal(reply.status) and reply.status not in (expected.statuses or ()):
        return [Finding("status", f"this is no clean refusal: {reply.message}", "other_status")]
    return []


def _wanted(expected: Expectation) -> str:
    return " or ".join(map(statuses.describe, sorted(expected.statuses or ()))) or "a refusal"
