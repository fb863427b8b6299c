"""How results and runs read in the terminal."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from .. import simulator
from ..common.names import operator_key
from ..common.text import plural, some
from ..reports import rerun
from ..reports.counts import Basis, basis_of, excused_findings
from ..reports.results import CONTRACT_KINDS, MEMORY_KINDS, VALUE_KINDS, VERDICTS, Finding, Result, RunInfo
from .options import Settings

_RETRY_LABELS = {"always": "it failed every time", "sometimes": "it fails only sometimes"}
_CAUSES = {"wrong values": VALUE_KINDS, "memory faults": MEMORY_KINDS, "contract mismatches": CONTRACT_KINDS}
_WORDS_WITH_DIGITS = re.compile(r"\S*\d\S*|\bbool\b")


def rerun_command(settings: Settings, info: RunInfo, file: Path, case_id: str, tier: str | None) -> str:
    """Until its caller has switched to reports/rerun.py."""
    import msgspec

    info = msgspec.structs.replace(info, seed=settings.seed)
    return rerun.rerun_command(info, Result(case_id, str(file), "", "fail", []))


def subject(info: RunInfo) -> str:
    backend = info.backend_info
    if not backend.launches:
        return "goldens only; no operator runs"
    if backend.takes_device:
        return f"torch on {info.device}; this checks goldens and tolerances, not an NPU"
    tested = f"{info.backend} on {info.soc or 'an unknown SoC'}, CANN {info.cann or 'of unknown version'}"
    if not info.simulated:
        return f"{tested} in {info.install}"
    faults = f", faults {', '.join(info.sim_faults)}" if info.sim_faults else ""
    return f"{tested}, SIMULATED on the CPU{faults}; no NPU is tested"


def fault_list(ops: Sequence[str] = ()) -> str:
    """For `--sim-fault list`: all the simulator's faults, or those that can show in these operators."""
    wanted = set(map(operator_key, ops))
    lines: dict[str, list[str]] = {"Faults:": [], "Legal quirks, which must fail no case:": []}
    faults, quirks = lines.values()
    for name, fault in sorted(simulator.catalogue().items()):
        if not wanted or wanted.intersection(map(operator_key, fault.ops)):
            section = quirks if fault.legal else faults
            section += [f"  {name}  ({some(fault.ops, 2)})", f"      {fault.description}"]
    sections = ["\n".join([title, *entries]) for title, entries in lines.items() if entries]
    return "\n\n".join(sections) or f"The simulator has no fault for {', '.join(ops)}."


def headline(finding: Finding) -> str:
    return finding.message.partition("\n")[0]


def failure_text(result: Result) -> str:
    lines = []
    for finding in result.findings:
        first, *details = finding.message.split("\n")
        lines += [f"{finding.kind}: {first}", *(f"    {detail}" for detail in details)]
    lines += [f"case:  {result.id}", f"call:  {result.op}({result.shapes})"]
    if result.after:
        earlier = some(result.after)
        lines.append(f"after: {earlier}. It fails only when that ran before it in one process, as in the rerun")
    if result.standard is not None and result.standard.passed and result.verdict == "fail":
        lines.append(f'note:  its values pass the standard "{result.standard.name}"')
    if result.retry:
        lines.append(f"retry: {_RETRY_LABELS.get(result.retry, f'it fails only on card {result.card}')}")
    if result.rerun:
        lines.append(f"rerun: {result.rerun}")
    return "\n".join(lines)


class Likeness(NamedTuple):
    """As much of a failure as it takes to group it with others."""

    id: str
    op: str
    blamed: str  # the operator, or "" for an error: the same one may meet every operator
    headlines: tuple[str, ...]
    symptoms: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, result: Result) -> "Likeness":
        blamed = "" if result.verdict == "error" else result.op
        headlines = tuple(f"{finding.kind}: {headline(finding)}" for finding in result.findings)
        symptoms = tuple((finding.kind, finding.pattern or _gist(finding, result.op)) for finding in result.findings)
        return cls(result.id, result.op, blamed, headlines, symptoms)

    @property
    def headline(self) -> str:
        return self.headlines[0]


def _gist(finding: Finding, op: str) -> str:
    """The headline's first clause, without what varies from case to case: operators, dtypes and numbers."""
    return _WORDS_WITH_DIGITS.sub("", headline(finding).replace(op, "").partition(": ")[0])


def group_failures(failures: Mapping[str, Likeness], room: int) -> list[list[str]]:
    """Their keys, by what the failures say. Where that gives more than `room` groups, by their symptoms."""

    def grouped(key: Callable[[Likeness], Hashable]) -> list[list[str]]:
        groups = defaultdict(list)
        for name, failure in failures.items():
            groups[failure.blamed, key(failure)].append(name)
        return list(groups.values())

    groups = grouped(lambda failure: failure.headlines)
    if len(groups) <= room:
        return groups
    groups = sorted(grouped(lambda failure: failure.symptoms), key=len, reverse=True)
    # Each operator's largest group comes before any other's second, so that one operator cannot hide the rest.
    seen: Counter[str] = Counter()
    ranks = {}
    for group in groups:
        blamed = failures[group[0]].blamed
        ranks[group[0]] = seen[blamed]
        seen[blamed] += 1
    return sorted(groups, key=lambda group: ranks[group[0]])


def alike_text(group: Sequence[Likeness]) -> str:
    """To follow the text of the group's first failure."""
    are_identical = all(failure.headlines == group[0].headlines for failure in group)
    ops = list(dict.fromkeys(failure.op for failure in group))
    of_ops = f" of {some(ops)}" if len(ops) > 1 else ""
    how = "say the same" if are_identical else "have this symptom"
    return f"count: {len(group):,} cases{of_ops} {how}: this one, {some(failure.id for failure in group[1:])}"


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
        self._causes: Counter[str] = Counter()
        self._skips: dict[str, _Reason] = defaultdict(_Reason)
        self._overrides: dict[str, _Reason] = defaultdict(_Reason)
        self._known: dict[str, _Reason] = defaultdict(_Reason)
        self._unsupported_on_card: set[str] = set()

    def add(self, result: Result) -> None:
        self.verdicts[result.verdict] += 1
        if basis := basis_of(result):
            self.bases[basis] += 1
        for reason, kinds in excuses_of(result).items():
            self._overrides[reason].add(result.op, *sorted(kinds))
        kinds = {finding.kind for finding in result.findings}
        if result.verdict == "fail":
            self._causes.update(name for name, members in _CAUSES.items() if kinds.intersection(members))
        elif result.verdict == "known":
            self._known[result.known or ""].add(result.op, *sorted(kinds))
        elif result.verdict == "skip":
            finding = result.findings[0]
            self._skips[f"{finding.kind} {_gist(finding, result.op)}"].add(result.op, headline(finding))
            if finding.kind == "not_supported" and result.card is not None:
                self._unsupported_on_card.add(result.op)

    @property
    def failed(self) -> int:
        return sum(self.verdicts[verdict] for verdict in ("fail", "crash", "timeout", "error"))

    @property
    def ran(self) -> bool:
        """Whether anything went well. A call that was accepted and not launched has at least met CANN's checks."""
        return bool(self.verdicts["pass"] or self.verdicts["known"] or self.bases["not_launched"])

    def __str__(self) -> str:
        counts = {verdict: f"{self.verdicts[verdict]:,} {verdict}" for verdict in VERDICTS if self.verdicts[verdict]}
        if self._causes:
            causes = ", ".join(f"{name}: {self._causes[name]:,}" for name in _CAUSES if self._causes[name])
            counts["fail"] += f" ({causes})"
        return ", ".join(counts.values()) or "no results"

    def excuses(self) -> list[str]:
        """What would have failed the run, but for an override or a known failure."""
        sentences = []
        for entry, reasons in (("override", self._overrides), ("known failure", self._known)):
            for reason, used in _largest_first(reasons):
                cases = f"{plural(used.cases, 'case')} of {some(sorted(used.ops))}"
                sentences.append(f'The {entry} "{reason}" accepted {cases} with {_faults_text(used.words)}.')
        return sentences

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
        missing = sorted(self._unsupported_on_card - info.libraries.keys())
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
