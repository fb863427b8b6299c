"""What each pass rests on. Wherever passes are counted, they are split in this way."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from .results import FAILURE_KINDS, Finding, Result

Basis = Literal["values", "refusal", "empty", "vacuous", "unspecified", "excused", "not_launched", "golden"]
# In the order in which they are shown, each with the words that follow its count.
BASES: dict[Basis, str] = {
    "values": "with values compared",
    "refusal": "refused as allowed",
    "empty": "with no element",
    "vacuous": "vacuous",
    "unspecified": "with elements left unjudged",
    "excused": "accepted only by an override",
    "not_launched": "accepted and never launched",
    "golden": "with only a golden computed",
}


def excused_findings(result: Result) -> list[Finding]:
    """What would have failed the case, but for an override of the user's."""
    return [warning for warning in result.warnings if warning.excused_by or _was_ignored(warning, result)]


def _was_ignored(warning: Finding, result: Result) -> bool:
    """Release 0.1 named no override, and only struck the kind from the checks."""
    is_unchecked_failure = warning.kind in FAILURE_KINDS and warning.kind not in result.checks
    return is_unchecked_failure and bool(result.overrides) and result.verdict == "pass"


def was_spared_by_standard(result: Result) -> bool:
    """Its values are outside our allowance, and the standard or the comparator that decided let them pass."""
    ours = result.standard
    return result.verdict == "pass" and ours is not None and ours.name == "opconform" and not ours.passed


def was_not_launched(result: Result) -> bool:
    """CANN accepted a call that has no right values. That is a skip, and release 0.1 called it a pass."""
    return any(finding.kind == "not_launched" for finding in (*result.findings, *result.warnings))


def basis_of(result: Result) -> Basis | None:
    """None for anything but a pass, or a call that was accepted and not launched."""
    if was_not_launched(result):
        return "not_launched"
    if result.verdict != "pass":
        return None
    if excused_findings(result):
        return "excused"
    if result.metrics is None:
        return "refusal" if result.checks or result.status else "golden"
    if not result.metrics.elements:
        return "empty"
    warned = {warning.kind for warning in result.warnings}
    if "vacuous" in warned:
        return "vacuous"
    return "unspecified" if warned & {"unspecified", "not_compared"} else "values"


def count_bases(results: Iterable[Result]) -> Counter[Basis]:
    return Counter(basis for result in results if (basis := basis_of(result)))


def split_text(counts: Counter[Basis]) -> str:
    """Such as "4,514 with values compared, 4,526 refused as allowed"."""
    return ", ".join(f"{counts[basis]:,} {words}" for basis, words in BASES.items() if counts[basis])
