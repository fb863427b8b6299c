"""One result for a case of several calls."""

from collections.abc import Sequence

import xxhash
from msgspec import structs

from ...reports.results import UNFAILED, Digests, Finding, Result


def joined(op: str, results: Sequence[Result], planned: int, launches: bool) -> Result:
    """`results` are those of the calls that were tried, of which only the last can have gone wrong.

    The case passes only if every call does. But a call of another operator than the case's own, `op`, is passed over
    where the product lacks it; and under `check`, which has no `launches`, so is a call that has no golden.
    """
    made = [result for result in results if result.verdict != "skip"]
    skipped = [result for result in results if result.verdict == "skip"]
    missed = [result for result in skipped if not _may_be_passed_over(result, op, launches)]
    if made and made[-1].verdict not in UNFAILED:
        speaker = _blamed(made[-1], len(results), planned)
    elif missed or not any(result.op == op for result in made):
        speaker = _left_unchecked(op, missed or skipped, planned)
    elif unjudged := [result for result in made if result.verdict == "unjudged"]:
        speaker = unjudged[0]
    else:
        speaker = made[0]
        speaker.warnings += map(_passed_over, skipped)
    if made:
        _speak_for_all(speaker, made)
        speaker.kept = [
            structs.replace(kept, name=f"call {number}'s {kept.name}")
            for number, result in enumerate(results, 1)
            for kept in result.kept
        ]
    if speaker.verdict == "pass":
        _take_values_of_all(speaker, made)
    return speaker


def _may_be_passed_over(skipped: Result, op: str, launches: bool) -> bool:
    kind = skipped.findings[0].kind
    if kind == "not_supported":
        return skipped.op != op
    return kind == "not_exercised" and not launches


def _blamed(result: Result, number: int, planned: int) -> Result:
    result.step = number
    for finding in result.findings:
        finding.message += f"\nThis was call {number} of {planned} in one process."
    return result


def _left_unchecked(op: str, skipped: Sequence[Result], planned: int) -> Result:
    result = skipped[0]
    result.op = op
    result.findings[0].message += f"\n{len(skipped)} of the {planned} calls were skipped, and no other failed."
    return result


def _passed_over(skipped: Result) -> Finding:
    return Finding("not_exercised", f"a call of {skipped.op} was passed over: {skipped.findings[0].message}")


def _take_values_of_all(speaker: Result, made: Sequence[Result]) -> None:
    """The errors are those of the worst call. The counts are sums, so that a diff sees a call lose its values."""
    measured = [result.metrics for result in made if result.metrics]
    if worst := max(made, key=_share_of_allowance).metrics:
        elements, mismatches = sum(one.elements for one in measured), sum(one.mismatches for one in measured)
        speaker.metrics = structs.replace(worst, elements=elements, mismatches=mismatches)
    speaker.checks = list(dict.fromkeys(kind for result in made for kind in result.checks))
    standards = [result.standard for result in made if result.standard]
    speaker.standard = min(standards, key=lambda standard: standard.passed, default=None)


def _share_of_allowance(result: Result) -> float:
    """Any call with values comes before one with none."""
    if result.metrics is None or not result.metrics.elements:
        return -1.0
    return result.metrics.allowance_used or 0.0


def _speak_for_all(speaker: Result, made: Sequence[Result]) -> None:
    """The inputs' digest is that of the first call, so that it is the same wherever the sequence stops."""
    golden = _combined([result.digests.golden for result in made])
    outputs = _combined([result.digests.outputs for result in made])
    speaker.digests = Digests(made[0].digests.inputs, golden, outputs)
    parts = dict.fromkeys(part for result in made for part in result.times)
    speaker.times = {part: sum(result.times.get(part, 0.0) for result in made) for part in parts}
    speaker.varies = any(result.varies for result in made)
    speaker.overrides = list(dict.fromkeys(reason for result in (speaker, *made) for reason in result.overrides))
    speaker.warnings = _warnings(speaker, made)


def _combined(digests: Sequence[str | None]) -> str | None:
    given = " ".join(filter(None, digests))
    return xxhash.xxh3_128_hexdigest(given.encode()) if given else None


def _warnings(speaker: Result, made: Sequence[Result]) -> list[Finding]:
    """The speaker's own, all that an override excused, and one of each other sort."""
    warnings = list(speaker.warnings)
    seen = {(warning.kind, warning.pattern) for warning in warnings}
    for warning in (warning for result in made if result is not speaker for warning in result.warnings):
        if warning.excused_by or (warning.kind, warning.pattern) not in seen:
            seen.add((warning.kind, warning.pattern))
            warnings.append(warning)
    if any(map(_tells_right_from_trivial, made)):
        return [warning for warning in warnings if warning.kind != "vacuous"]
    return warnings


def _tells_right_from_trivial(result: Result) -> bool:
    has_elements = result.metrics is not None and result.metrics.elements > 0
    return has_elements and all(warning.kind != "vacuous" for warning in result.warnings)
