"""Counts a run's results as they come, and words the counts."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from ...common.text import plural, some
from ...reports.categories import categories_text, gravest_category
from ...reports.counts import Basis, basis_of, excused_findings, was_spared_by_standard
from ...reports.results import CONTRACT_KINDS, MEMORY_KINDS, VALUE_KINDS, VERDICTS, Result, RunInfo
from ..terminal import gist, headline

_CAUSES = {"wrong values": VALUE_KINDS, "memory faults": MEMORY_KINDS, "contract mismatches": CONTRACT_KINDS}
_NO_LIBRARY = "no library of this install has"


def excuses_of(result: Result) -> dict[str, set[str]]:
    """The reason of each override that let something through, with the kinds of finding."""
    excuses = defaultdict(set)
    for finding in excused_findings(result):
        excuses[finding.excused_by or "; ".join(result.overrides)].add(finding.kind)
    return excuses


@dataclass
class _Reason:
    """The cases that share a reason for being skipped or excused."""

    cases: int = 0
    ops: set[str] = field(default_factory=set)
    words: dict[str, None] = field(default_factory=dict)  # in the order met

    def add(self, op: str, *words: str) -> None:
        self.cases += 1
        self.ops.add(op)
        self.words |= dict.fromkeys(words)


def _largest_first(reasons: Mapping[str, _Reason]) -> list[tuple[str, _Reason]]:
    return sorted(reasons.items(), key=lambda item: -item[1].cases)


class Tally:
    def __init__(self) -> None:
        self.verdicts: Counter[str] = Counter()
        self.bases: Counter[Basis] = Counter()
        self._categories: Counter[str] = Counter()
        self._unjudged = _Reason()
        self._skips: dict[str, _Reason] = defaultdict(_Reason)
        self._overrides: dict[str, _Reason] = defaultdict(_Reason)
        self._known: dict[str, _Reason] = defaultdict(_Reason)
        self._other_backend: dict[str, _Reason] = defaultdict(_Reason)
        self._spared = _Reason()
        self._lacking: set[str] = set()

    def add(self, result: Result) -> None:
        self.verdicts[result.verdict] += 1
        if basis := basis_of(result):
            self.bases[basis] += 1
        for reason, kinds in excuses_of(result).items():
            self._overrides[reason].add(result.op, *sorted(kinds))
        if was_spared_by_standard(result):
            self._spared.add(result.op)
        for warning in result.warnings:
            if warning.kind == "backend":
                self._other_backend[warning.message].add(result.op)
        kinds = {finding.kind for finding in result.findings}
        if result.verdict == "fail":
            self._categories[gravest_category(result)] += 1
        elif result.verdict == "unjudged":
            self._unjudged.add(result.op)
        elif result.verdict == "known":
            self._known[result.known or ""].add(result.op, *sorted(kinds))
        elif result.verdict == "skip":
            finding = result.findings[0]
            self._skips[f"{finding.kind} {gist(finding, result.op)}"].add(result.op, headline(finding))
            if finding.message.startswith(_NO_LIBRARY):
                self._lacking.add(result.op)

    @property
    def failed(self) -> int:
        return sum(self.verdicts[verdict] for verdict in ("fail", "crash", "timeout", "error"))

    @property
    def ran(self) -> bool:
        """Whether anything went well. A call that was accepted and not launched has at least met CANN's checks."""
        went_well = sum(self.verdicts[verdict] for verdict in ("pass", "unjudged", "known"))
        return bool(went_well or self.bases["not_launched"])

    def __str__(self) -> str:
        counts = {verdict: f"{self.verdicts[verdict]:,} {verdict}" for verdict in VERDICTS if self.verdicts[verdict]}
        if self._categories:
            counts["fail"] += f" ({categories_text(self._categories)})"
        return ", ".join(counts.values()) or "no results"

    def excuses(self) -> list[str]:
        """What would have failed the run, but for an override, a known failure or the choice of a standard."""
        sentences = []
        for entry, reasons in (("override", self._overrides), ("known failure", self._known)):
            for reason, used in _largest_first(reasons):
                cases = f"{plural(used.cases, 'case')} of {some(sorted(used.ops))}"
                sentences.append(f'The {entry} "{reason}" accepted {cases} with {_faults_text(used.words)}.')
        if self._spared.cases:
            cases = f"{plural(self._spared.cases, 'case')} of {some(sorted(self._spared.ops))}"
            sentences.append(f"Your own standard or comparator accepted {cases} with values outside our allowance.")
        return sentences

    def unjudged(self) -> str | None:
        if not self._unjudged.cases:
            return None
        return (
            f"Unjudged: {plural(self._unjudged.cases, 'case')} of {some(sorted(self._unjudged.ops))} ran with no "
            "golden, which pytest counts as skipped. `opconform diff` compares their values between two runs."
        )

    def needs_of_backend(self) -> list[str]:
        """What cases ask for that this run's back end does not do."""
        return [
            f"{plural(reason.cases, 'case')} of {some(sorted(reason.ops))}: {message}."
            for message, reason in _largest_first(self._other_backend)
        ]

    def skips(self) -> list[str]:
        """A line for each reason."""
        lines = []
        for _, reason in _largest_first(self._skips):
            example, *variants = reason.words
            notes = ["and the like"] if variants else []
            if len(reason.ops) > 1:
                notes.append(f"in {len(reason.ops):,} operators")
            lines.append(f"{reason.cases:>6,}  {example}" + (f" ({', '.join(notes)})" if notes else ""))
        return lines

    def missing_from_simulator(self, info: RunInfo) -> str | None:
        missing = sorted(self._lacking)
        if not info.simulated or not missing:
            return None
        return (
            f"The simulator lacks {some(missing)}. Without an NPU, `opconform check` computes the goldens, "
            "and `--backend torch` compares them with torch's own kernels."
        )

    def why_nothing_ran(self, info: RunInfo) -> str:
        commonest = next(iter(_largest_first(self._skips)[0][1].words))
        why = self.missing_from_simulator(info) or f"Mostly: {commonest.removesuffix('.')}."
        return f"Every case was skipped, so nothing was tested. {why}"


def _faults_text(kinds: Mapping[str, None]) -> str:
    """Such as "wrong values (values, never_written)"."""
    causes = [name for name, members in _CAUSES.items() if kinds.keys() & set(members)]
    listed = ", ".join(kinds)
    return f"{' and '.join(causes)} ({listed})" if causes else f"a {listed}"
