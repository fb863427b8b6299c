"""How far a diff's decision reaches: what was tested, what was not, and what was let through."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import pandas as pd
from msgspec.structs import replace

from ..common.text import plural, some
from . import identity, tables
from .classify import CAUSES
from .counts import count_bases, excused_findings, split_text, was_spared_by_standard
from .diff import NOT_TESTED, SHOWN_CLASSES, Diff
from .families import family_of
from .frames import FAILING
from .known import KnownFailures, Usage
from .outcomes import was_judged
from .results import Result

Families = dict[str, list[tables.Row]]
_QUIET_CLASSES = ("identical", NOT_TESTED)


@dataclass
class Gap:
    """Cases that the new run did not judge, for one reason."""

    when: str  # such as "skipped in both runs"
    kind: str
    message: str  # that of the first case
    by_operator: Counter[str] = field(default_factory=Counter)

    @property
    def cases(self) -> int:
        return self.by_operator.total()

    @property
    def label(self) -> str:
        return f"{self.when}: {self.kind}" if self.kind else self.when


class Scope:
    def __init__(self, diff: Diff) -> None:
        self._diff = diff
        cases = diff.cases
        self.covered = sorted(set(cases.loc[cases["compared"], "op"]))
        self.without_values = sorted(set(self.covered) - set(cases.loc[cases["values_compared"], "op"]))
        self.uncovered = sorted(set(cases["op"]) - set(self.covered))
        self.gaps: list[Gap] = []
        self.gap_labels = [""] * len(diff.pairs)  # by the place of the case in `diff.pairs`
        self._first_gaps: dict[str, Gap] = {}
        self._find_gaps(cases["op"].sort_index().tolist())

        compared = [new for old, new in diff.pairs if new and was_judged(old) and was_judged(new)]
        self.bases = count_bases(compared)
        self.failing = sum(result.verdict in FAILING for result in compared)
        self._unjudged = Counter(
            diff.values.were_compared(place)
            for place, (old, new) in enumerate(diff.pairs)
            if new and new.verdict == "unjudged" and was_judged(old)
        )
        self.workload = diff.values.workload()
        in_force = KnownFailures.from_written(diff.new.info.known_failures)
        usages = [*in_force.usage(diff.new.results), *diff.values.usage()]
        self.known: list[Usage] = [usage for usage in usages if usage.described]

    def _find_gaps(self, ops: list[str]) -> None:
        gaps: dict[str, Gap] = {}
        for place, (old, new) in enumerate(self._diff.pairs):
            if not was_judged(new):
                own = _gap_of(old, new)
                gaps.setdefault(own.label, own).by_operator[ops[place]] += 1
                self.gap_labels[place] = own.label
                self._first_gaps.setdefault(ops[place], own)
        self.gaps = sorted(gaps.values(), key=lambda gap: -gap.cases)

    def why_uncovered(self, op: str) -> str:
        gap = self._first_gaps.get(op)
        if gap is None:
            return "only the new run judged it"
        return f"{gap.when}: {gap.message}" if gap.message else gap.when

    def basis(self) -> str:
        """What the cases that ran in both runs came to in the new one."""
        others = {
            "compared between the installs": self._unjudged[True],
            "with no golden and no values compared": self._unjudged[False],
            "failing": self.failing,
        }
        parts = [split_text(self.bases), *(f"{count:,} {words}" for words, count in others.items() if count)]
        return ", ".join(filter(None, parts)) or "none"

    def accepted(self) -> list[str]:
        """The faults of the new run that an entry, an override or a standard keeps from failing it."""
        results = self._diff.new.results
        shipped_labels = {usage.entry.label for usage in self.known if usage.entry.shipped}
        between = self._diff.values.results.values()
        known = list({result.id: result for result in (*results, *between) if result.verdict == "known"}.values())
        by_whom = {
            "your own known-failure entries": [result for result in known if result.known not in shipped_labels],
            "your own overrides": [result for result in results if was_judged(result) and excused_findings(result)],
            "your own standard or comparator": list(filter(was_spared_by_standard, results)),
            "shipped entries, as defects of CANN": [result for result in known if result.known in shipped_labels],
        }
        return [
            f"Accepted by {whom}: the faults of {plural(len(cases), 'case')} in {some(_operators_of(cases))}."
            for whom, cases in by_whom.items()
            if cases
        ]

    def removable_known(self) -> list[str]:
        """The known failures that pass in the new run, whether or not their entries reach its release."""
        diff = self._diff
        old, new = diff.old.info.known_failures, diff.new.info.known_failures
        entries = KnownFailures.from_written(old + [entry for entry in new if entry not in old])
        usages = [
            usage for usage in entries.usage(diff.new.results, diff.new.info) if not usage.entry.accepts_divergence
        ]
        found = [text for usage in (*usages, *diff.values.usage()) if (text := usage.fixed())]
        recorded = {entry.label for entry in entries.entries}
        unrecorded = Counter(
            was.known or was.id
            for was, now in diff.pairs
            if was and now and (was.verdict, now.verdict) == ("known", "pass") and was.known not in recorded
        )
        return found + [f'"{reason}": {plural(count, "case")} passed.' for reason, count in unrecorded.most_common()]

    def warnings(self) -> list[str]:
        return [*self._unlike_runs(), *self._not_judged(), *self._let_through(), *self._notes()]

    def _unlike_runs(self) -> list[str]:
        old, new, found = self._diff.old.info, self._diff.new.info, []
        for what, was, now in (("SoC", old.soc, new.soc), ("back end", old.backend, new.backend)):
            if was != now:
                found.append(f"The {what} differs ({was} and {now}), so a change need not come from CANN.")
        if old.backend_info != new.backend_info and (dropped := self._checks_of_the_old_run_alone()):
            found.append(f"The new run's back end did not check for: {', '.join(dropped)}.".replace("_", " "))
        # Known failures are scoped by release, and what can be quoted is in the table of environments.
        unlike = identity.differences(replace(old, known_failures=[]), replace(new, known_failures=[]))
        judging = [str(difference) for difference in unlike if not difference.aspect.quotable]
        if old.standard != new.standard:
            judging.insert(0, f"the standard ({old.standard} against {new.standard})")
        if judging:
            found.append(f"The runs differ in more than the install: {'; '.join(judging)}.")
        if differing := int(self._diff.cases["inputs_differ"].sum()):
            found.append(f"The inputs differ in {plural(differing, 'case')}, whose outputs cannot be compared.")
        return found

    def _checks_of_the_old_run_alone(self) -> list[str]:
        old, new = ({kind for case in run.results for kind in case.checks} for run in (self._diff.old, self._diff.new))
        return sorted(old - new)

    def _not_judged(self) -> list[str]:
        found = self._diff.values.warnings()
        if self.uncovered:
            found.append(f"No case ran in both runs for {some(self.uncovered, 8)}.")
        if self.without_values:
            found.append(f"No values were compared in both runs for {some(self.without_values, 8)}.")
        if errors := int(self._diff.cases["new_verdict"].eq("error").sum()):
            found.append(f"The new run could not judge {plural(errors, 'case')}: the case or the harness had an error.")
        return found

    def _let_through(self) -> list[str]:
        cases, found = self._diff.cases, []
        openings = {"newly_failing": "Newly failing but not blamed on the upgrade", "fixed": "Passing but not mended"}
        for name, opening in openings.items():
            causes = cases.loc[cases["class"].eq(name) & cases["cause"].ne("") & ~cases["blocks"], "cause"]
            for cause, count in causes.value_counts().items():
                found.append(f"{opening}: {plural(count, 'case')}, as {CAUSES[str(cause)]}.")
        if waived := int((cases["blocks_by_default"] & ~cases["blocks"]).sum()):
            found.append(f"--fail-on lets through {plural(waived, 'case')} that would block by default.")
        return found

    def _notes(self) -> list[str]:
        found = []
        for side, info in (("Old", self._diff.old.info), ("New", self._diff.new.info)):
            if info.shard and info.shard[1] > 1:
                found.append("{} run: it is only shard {}/{}.".format(side, *info.shard))
            found += [f"{side} run: {note}" for note in info.notes]
        return found

    def families(self) -> tuple[Families, Families]:
        """Each operator's counts, by family: first those that want a look, the blocked leading, and then the rest."""
        cases = self._diff.cases
        table = pd.crosstab(cases["op"], cases["shown"]).reindex(columns=SHOWN_CLASSES, fill_value=0)
        table["blocks"] = cases.groupby("op")["blocks"].sum()
        doubtful = {*self.uncovered, *self.without_values, *cases.loc[cases["new_verdict"].eq("error"), "op"]}
        changed: Families = defaultdict(list)
        healthy: Families = defaultdict(list)
        for row in tables.records(table.sort_values("blocks", ascending=False, kind="stable").reset_index()):
            moved = row["blocks"] or any(row[name] for name in SHOWN_CLASSES if name not in _QUIET_CLASSES)
            families = changed if moved or row["op"] in doubtful else healthy
            families[family_of(row["op"])].append(row)
        return dict(changed), dict(sorted(healthy.items()))


def _gap_of(old: Result | None, new: Result | None) -> Gap:
    if new is None:
        return Gap("absent from the new run", kind="", message="")
    state = "skipped" if new.verdict == "skip" else "an error"
    runs = "both runs" if old and old.verdict == new.verdict and not was_judged(old) else "the new run"
    if not new.findings:
        return Gap(f"{state} in {runs}", kind="", message="")
    first = new.findings[0]
    return Gap(f"{state} in {runs}", first.kind.replace("_", " "), first.message.partition("\n")[0])


def _operators_of(results: list[Result]) -> list[str]:
    return sorted({result.op for result in results})
