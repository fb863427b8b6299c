"""What there is to say about a run, for the page, the spreadsheets, Markdown and the terminal alike."""

from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import pandas as pd

from ..common.text import plural, some
from . import environment, news, tables
from .categories import CATEGORIES
from .counts import split_text
from .frames import TESTED, Run, in_time_order
from .history import History
from .known import FAILED, KnownFailures
from .results import VERDICTS
from .words import symptom_words
from .workload import Workload

# The kind of warning for a call that CANN took, though our contract calls it invalid.
_CONTRACT_NOTE = "contract"


class Report:
    """The latest of the runs, with the others as its history."""

    def __init__(self, directories: Sequence[Path]) -> None:
        *earlier, latest = in_time_order(directories)
        self.history = History()
        for directory in earlier:
            self.history.add(Run.read(directory))
        self.run = run = Run.read(latest)
        self.since, self.losses, self.untried = self.history.add(run)
        self.nights = self.history.nights
        self.has_history = bool(earlier)

        frame = run.frame
        self.precision = precision = self.nights[-1].table
        self.counts: dict[str, int] = {verdict: int(precision[verdict].sum()) for verdict in VERDICTS}
        self.passes = Counter({basis: int(precision[column].sum()) for basis, column in tables.PASS_COLUMNS.items()})
        self.failed = self.nights[-1].failed
        by_category = frame.loc[frame["verdict"].isin(FAILED), "category"].value_counts()
        self.categories = {category: int(by_category.get(category, 0)) for category in CATEGORIES}
        self.operators = int(precision["op"].nunique())
        self.untested = _untested_operators(frame)
        self.cautions = environment.cautions(run) + self.history.mixed()

        self.groups = news.failure_groups(run, self.since, self.nights)
        self.loss_groups = news.loss_groups(run, self.losses, self.nights)
        self.untried_groups = news.untried_groups(self.untried)
        shown = tables.without_false_comfort(precision, precision["mismatches"])
        self.cells = tables.records(shown.assign(failed=tables.failed_count(precision)))
        self.largest_errors = tables.largest_errors(frame, precision)
        self.standards = tables.standard_table(frame)
        self.skips = tables.reason_groups(frame[frame["verdict"] == "skip"])
        self.unjudged = tables.reason_groups(frame[frame["verdict"] == "unjudged"])
        self.workload = Workload.of_run(run.results)
        if self.untested and not self.workload:  # A workload's own lines name them, with their share of it.
            self.cautions.append(f"No case was tested for {some(self.untested, 10)}.")
        warnings = tables.warning_groups(run)
        self.warnings = [group for group in warnings if group["kind"] != _CONTRACT_NOTE]
        self.contract_notes = [group for group in warnings if group["kind"] == _CONTRACT_NOTE]
        self.overrides = tables.override_table(run)
        self.known = KnownFailures.from_written(run.info.known_failures).usage(run.results, run.info)
        self.stale = [text for usage in self.known if (text := usage.stale())]

    @property
    def split(self) -> str:
        """What the passes rest on."""
        return split_text(self.passes)

    def since_text(self, night: int) -> str:
        return news.since_text(night, self.nights)

    def outcome(self) -> tuple[str, str]:
        """A tone (good, warn or bad) and a headline."""
        headline = self._main_result()
        if gaps := self._gaps():
            went_well = self.counts["pass"] and not self.failed and not self.counts["error"]
            headline += (", but " if went_well else ", and ") + " and ".join(gaps)
        return self._tone(), headline if self.run.complete else f"Unfinished: {headline}"

    def _tone(self) -> str:
        has_new_losses = any(group["age"] == news.NEW for group in self.loss_groups)
        if self.failed or self.counts["error"] or self.run.info.load_errors or has_new_losses:
            return "bad"
        is_whole = self.run.complete and not (self.losses or self.untried or self.untested or self.counts["unjudged"])
        return "good" if is_whole and self._has_passes_on_values() else "warn"

    def _has_passes_on_values(self) -> bool:
        return self.run.info.backend_info.launches and self.passes["values"] + self.passes["unspecified"] > 0

    def _main_result(self) -> str:
        counts, ran = self.counts, len(self.run.results) - self.counts["skip"]
        if self.failed:
            text = f"{self.failed:,} of {plural(ran, 'case')} failed"
            new = sum(group["cases"] for group in self.groups if group["label"] == news.NEW)
            return f"{text}, {new:,} of them new" if new else text
        if counts["error"]:
            return f"{counts['error']:,} of {plural(ran, 'case')} could not be judged"
        if not ran:
            return "No case ran"
        if not self.run.info.backend_info.launches:
            return f"{plural(counts['pass'], 'case')} had a golden computed"
        text = self._passes_text()
        return f"{text}, with {plural(counts['known'], 'known failure')}" if counts["known"] else text

    def _passes_text(self) -> str:
        counts = self.counts
        if counts["unjudged"] and not counts["pass"]:
            return f"{plural(counts['unjudged'], 'case')} ran unjudged, for want of a golden"
        text = f"{plural(counts['pass'], 'case')} passed"
        if self.passes["excused"]:
            text += f", {self.passes['excused']:,} of them only by an override"
        elif counts["pass"] and not self._has_passes_on_values():
            text += ", none of them on its values"
        return f"{text}, and {counts['unjudged']:,} ran unjudged" if counts["unjudged"] else text

    def _gaps(self) -> list[str]:
        gaps = []
        if self.losses:
            gaps.append(f"{plural(len(self.losses), 'case')} lost coverage")
        elif self.untested and self.counts["pass"] and not self.failed:
            gaps.append(f"{plural(len(self.untested), 'operator')} went untested")
        if self.untried:
            gaps.append(f"{plural(len(self.untried), 'earlier failure')} went untried")
        if load_errors := self.run.info.load_errors:
            gaps.append(f"{plural(len(load_errors), 'case file')} did not load whole")
        return gaps

    def remarks(self) -> list[str]:
        """Untried failures, unjudged cases, skips, warnings, overrides, standards and known failures, a line each."""
        lines = []
        for group in self.untried_groups:
            cases, night = plural(group["cases"], "case"), self.nights[group["last"]].name
            lines.append(f"Not tried again since {night}: {cases} of {group['op']}, {symptom_words(group['symptom'])}")
        if self.unjudged:
            operators = some(dict.fromkeys(group["op"] for group in self.unjudged))
            lines.append(f"Unjudged, so compare two runs with opconform diff: {operators}")
        if self.skips:
            lines.append(f"Skipped: {tables.totals(self.skips, 'symptom')}")
        lines += [f"Stale known failure {text}" for text in self.stale]
        lines += map(_override_line, self.overrides)
        if self.warnings:
            lines.append(f"Warnings: {_warning_totals(self.warnings)}")
        for note in self.contract_notes:
            first_line = note["message"].partition("\n")[0]
            lines.append(f"On the contract of {note['op']}, in {plural(note['cases'], 'case')}: {first_line}")
        for usage in self.known:
            if usage.entry.shipped:
                lines.append(f"Known defect of CANN in {plural(usage.described, 'case')}: {usage.entry.label}")
        for name, rows in groupby(sorted(self.standards, key=itemgetter("standard")), itemgetter("standard")):
            outcomes = pd.DataFrame(rows).sum(numeric_only=True)
            failing = outcomes["both_fail"] + outcomes["only_it_fails"]
            lines.append(f"Under the standard {name}: {outcomes.sum() - failing:,} pass, {failing:,} fail")
        return lines


def _untested_operators(frame: pd.DataFrame) -> list[str]:
    """Those of which every case was skipped or an error."""
    was_tested = frame["verdict"].isin(TESTED) | frame["basis"].eq("not_launched")
    return sorted(set(frame["op"]) - set(frame.loc[was_tested, "op"]))


def _override_line(row: tables.Row) -> str:
    excused = f", which excused a finding in {row['excused']:,}" if row["excused"] else ""
    return f"Override on {plural(row['cases'], 'case')}{excused}: {row['reason']}"


def _warning_totals(groups: list[tables.Row]) -> str:
    counts: Counter[str] = Counter()
    for group in groups:
        counts[group["kind"]] += group["cases"]
    return ", ".join(f"{count:,} {kind.replace('_', ' ')}" for kind, count in counts.most_common())
