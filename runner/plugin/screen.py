"""What a run shows in the terminal: its progress, its failures without their repeats, and its summary."""

import copy
import time
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest

from ...common.text import plural, printable
from ...reports.counts import split_text
from ...reports.results import Result, RunInfo
from ..terminal import subject
from .repeats import Likeness, alike_text, folded_errors, group_failures
from .tally import Tally

_SECONDS_IN_PLACE, _SECONDS_IN_A_LOG = 0.5, 30.0
# How many of each are shown without -v.
_FAILURES_IN_FULL, _FAILURES_IN_BRIEF, _SKIP_REASONS, _ENTRIES = 10, 20, 6, 12


class Screen:
    def __init__(self, config: pytest.Config) -> None:
        self._config, self._only_cases = config, config.option.only_cases
        self._failures: dict[str, Likeness] = {}  # by node id
        self._left_out: list[list[str]] = []  # the groups of failures that are not shown in full
        self._planned = self._resumed = 0
        self._progress_stands = False
        self._started = self._progress_shown = time.monotonic()

    @property
    def _terminal(self) -> Any:
        return self._config.pluginmanager.get_plugin("terminalreporter")

    @property
    def _shows_all(self) -> bool:
        """After -v. `opconform run` starts from pytest's -q."""
        return bool(self._config.option.verbose > (-1 if self._only_cases else 0))

    def say(self, line: str, **markup: bool) -> None:
        if self._terminal is not None:
            self._terminal.write_line(line, **markup)

    def _list(self, lines: Sequence[str], limit: int, **markup: bool) -> None:
        shown = lines if self._shows_all or len(lines) <= limit + 1 else lines[:limit]
        for line in shown:
            self.say(printable(line), **markup)
        if len(shown) < len(lines):
            self.say(f"... and {len(lines) - len(shown):,} more, which -v shows.", **markup)

    def begin(self, info: RunInfo, folder: Path, resumed: int) -> None:
        self._planned, self._resumed = info.planned or 0, resumed
        self._started = self._progress_shown = time.monotonic()
        if self._terminal is not None and self._terminal.isatty:
            self._erase_line()  # pytest's count of what it has collected
        self.say(f"opconform: {plural(self._planned, 'case')}, {subject(info)}", bold=True, yellow=info.simulated)
        self.say(f"Writing to {folder}")

    def add(self, report: pytest.TestReport, result: Result, tally: Tally) -> None:
        if report.failed:
            self._failures[report.nodeid] = Likeness.of(result)
        if self._terminal is not None:
            self._show_progress(self._terminal, tally)

    def _show_progress(self, terminal: Any, tally: Tally) -> None:
        in_place = self._only_cases and terminal.isatty and terminal.verbosity <= 0
        moment, done = time.monotonic(), tally.verdicts.total()
        if moment < self._progress_shown + (_SECONDS_IN_PLACE if in_place else _SECONDS_IN_A_LOG):
            return
        self._progress_shown = moment
        left = (moment - self._started) / (done - self._resumed) * (self._planned - done)
        estimate = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
        line = f"{done:,} of {self._planned:,} cases, {tally.failed:,} failed, about {estimate} left"
        if in_place:
            terminal.rewrite(line, erase=True)
            self._progress_stands = True
        else:
            terminal.write_line(line)
        terminal.flush()

    def pytest_sessionfinish(self) -> None:
        if self._progress_stands:
            self._erase_line()

    def _erase_line(self) -> None:
        self._terminal.rewrite("", erase=True)
        self._terminal.write("\r")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_terminal_summary(self, terminalreporter: Any) -> Generator[None, None, None]:
        """pytest prints what it finds in its list of failures. Its last line, which counts them, comes later."""
        failed = terminalreporter.stats.get("failed")
        if self._shows_all or not self._failures or not failed:
            return (yield)
        groups = group_failures(self._failures, _FAILURES_IN_FULL)
        reports = {report.nodeid: report for report in failed}
        others = [report for report in failed if report.nodeid not in self._failures]
        shown = [self._speaking_for(group, reports[group[0]]) for group in groups[:_FAILURES_IN_FULL]]
        terminalreporter.stats["failed"], self._left_out = [*others, *shown], groups[_FAILURES_IN_FULL:]
        try:
            return (yield)
        finally:
            terminalreporter.stats["failed"] = failed

    def _speaking_for(self, group: Sequence[str], first: pytest.TestReport) -> pytest.TestReport:
        if len(group) == 1:
            return first
        report = copy.copy(first)
        report.longrepr = f"{first.longrepr}\n{alike_text([self._failures[node_id] for node_id in group])}"
        return report

    def open_summary(self, info: RunInfo) -> None:
        if self._left_out:
            self._terminal.section("further failures")
            firsts = [(len(group), self._failures[group[0]]) for group in self._left_out]
            self._list(
                [f"{count:>6,}  {first.id}: {first.headline}" for count, first in firsts], limit=_FAILURES_IN_BRIEF
            )
        self._terminal.section("opconform")
        for error in info.load_errors if self._shows_all else folded_errors(info.load_errors):
            self.say(f"ERROR: {error}", red=True)
        if not info.planned and not info.load_errors:
            self._list([*info.notes, "No case was selected."], _ENTRIES, yellow=True)

    def summarise(self, info: RunInfo, tally: Tally, stale: Sequence[str]) -> None:
        self.say(subject(info), bold=True, yellow=info.simulated)
        for note in info.notes:
            self.say(note, yellow=True)
        self._list(stale, limit=_ENTRIES, yellow=True)
        self.say(str(tally))
        if tally.bases:
            self.say(f"Checked: {split_text(tally.bases)}")
        self._list(tally.excuses(), limit=_ENTRIES, yellow=True)
        if unjudged := tally.unjudged():
            self.say(printable(unjudged), yellow=True)
        self._list(tally.needs_of_backend(), limit=_ENTRIES, yellow=True)
        if skips := tally.skips():
            self.say("Skipped:")
            self._list(skips, _SKIP_REASONS)
        if skips and not tally.ran and not tally.failed:
            self.say(tally.why_nothing_ran(info), yellow=True)
        elif missing := tally.missing_from_simulator(info):
            self.say(missing, yellow=True)
        if tally.failed > 1 and not self._shows_all:
            self.say("Every failure is in results.jsonl, and in the page that `opconform report` makes of it.")
