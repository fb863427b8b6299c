"""From findings to a verdict. This is the one place that gives a call a pass."""

from collections.abc import Iterable, Sequence

from msgspec import structs

from ...common.backends import BackendInfo
from ...common.text import some
from ...executors.contract.overrides import Override
from ...reports.results import (
    CONTRACT_KINDS,
    ERROR_KINDS,
    FAILURE_KINDS,
    MEMORY_KINDS,
    SKIP_KINDS,
    UNFAILED,
    UNJUDGED_KINDS,
    VALUE_KINDS,
    Finding,
    Result,
    Verdict,
)
from ..device.protocol import Reply

# The gravest finding gives the verdict, and is listed first. What the operator was seen to do wrong outranks whatever
# else kept the case from being checked.
_GRAVEST_FIRST: tuple[tuple[tuple[str, ...], Verdict], ...] = (
    (("crash",), "crash"),
    (("timeout",), "timeout"),
    (VALUE_KINDS, "fail"),
    (CONTRACT_KINDS, "fail"),
    (MEMORY_KINDS, "fail"),
    (ERROR_KINDS, "error"),
    (SKIP_KINDS, "skip"),
    (UNJUDGED_KINDS, "unjudged"),
)
_RANKS = {kind: rank for rank, (kinds, _) in enumerate(_GRAVEST_FIRST) for kind in kinds}
_VERDICTS = {kind: verdict for kinds, verdict in _GRAVEST_FIRST for kind in kinds}


def verdict_of(findings: Iterable[Finding]) -> Verdict:
    gravest = min((finding.kind for finding in findings), key=_RANKS.__getitem__, default=None)
    return "pass" if gravest is None else _VERDICTS[gravest]


def conclude(result: Result, overrides: Sequence[Override], reply: Reply | None, backend: BackendInfo) -> None:
    """Gives `result` its verdict. `reply` is None if no call was made."""
    _apply_overrides(result, overrides)
    if result.expected == "outside":
        _set_failures_aside(result, overrides)
    if not result.findings and not _has_earned_a_pass(result, reply, backend):
        result.findings = [_why_unchecked(result)]
    result.verdict = verdict_of(result.findings)
    if result.verdict not in UNFAILED:
        # They would keep a known failure from being recognised.
        _demote(result, [finding for finding in result.findings if _VERDICTS[finding.kind] in UNFAILED])
    result.findings.sort(key=lambda finding: _RANKS[finding.kind])


def _has_earned_a_pass(result: Result, reply: Reply | None, backend: BackendInfo) -> bool:
    """The operator ran and its values were compared, or a refusal was allowed and came."""
    if not backend.launches:
        return result.digests.golden is not None
    if reply is None:
        return False
    if reply.stage == "done":
        return bool(reply.launched) and result.metrics is not None
    may_be_refused = backend.needs_cann and result.expected != "values"
    return may_be_refused and reply.stage == "refused" and not reply.launched


def _why_unchecked(result: Result) -> Finding:
    excused = next((warning for warning in result.warnings if warning.excused_by), None)
    if excused is None:
        return Finding("harness", "no values were compared, and no refusal came")
    return Finding("not_exercised", f"an override accepts this, but no values were compared: {excused.message}")


def _apply_overrides(result: Result, overrides: Sequence[Override]) -> None:
    reasons: dict[str, str] = {override.ignore: override.reason for override in overrides if override.ignore}
    ignored = [finding for finding in result.findings if finding.kind in reasons]
    result.findings = [finding for finding in result.findings if finding.kind not in reasons]
    result.warnings += [structs.replace(finding, excused_by=reasons[finding.kind]) for finding in ignored]
    result.checks = [kind for kind in result.checks if kind not in reasons]


def _set_failures_aside(result: Result, overrides: Sequence[Override]) -> None:
    failures = [finding for finding in result.findings if finding.kind in FAILURE_KINDS]
    if failures:
        _demote(result, failures)
        summary = failures[0].message.partition("\n")[0]
        reasons = [f'"{override.reason}"' for override in overrides if override.outcome == "outside"]
        amended = f", with your own override {some(reasons)}," if reasons else ""
        message = f"the contract{amended} promises nothing for this call, and {summary}"
        result.findings.insert(0, Finding("outside_contract", message))


def _demote(result: Result, findings: list[Finding]) -> None:
    result.findings = [finding for finding in result.findings if finding not in findings]
    result.warnings += findings
