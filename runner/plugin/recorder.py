"""The part of the plugin that runs once: it writes the run directory, shows progress and sets the exit code."""

import shlex
import time
from typing import Any

import msgspec
import pytest

from ...reports.identity import differences
from ...reports.known import KnownFailures
from ...reports.results import Finding, Result, RunInfo
from ...reports.runs import RunError, read_results
from ..options import Settings
from ..terminal import Tally, subject
from .messages import RESULT_ATTRIBUTE, UPDATE_ATTRIBUTE, Greeting, Update, encoded
from .run_directory import RunDirectory, new_folder, now

_PROGRESS_SECONDS = {True: 0.5, False: 30.0}  # in a terminal, and in a log
_decode_result = msgspec.json.Decoder(Result).decode


class Recorder:
    """It stays idle unless case files are collected, so it is harmless in an unrelated test suite."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config, self._settings, self._owns_terminal = config, settings, config.option.only_cases
        self._directory: RunDirectory | None = None
        self._info: RunInfo | None = None
        self._error: str | None = None
        self._tally = Tally()
        self._stale: list[str] = []
        self._files: dict[str, tuple[str, str]] = {}
        self._early_notes: list[str] = []
        self._started = self._shown = time.monotonic()
        self.done: set[str] = set()
        if settings.resume:
            self._resume()
        self._resumed = len(self.done)

    def _resume(self) -> None:
        if self._settings.out is None:
            raise pytest.UsageError("--resume needs --out=DIR, the run to go on with.")
        try:
            self._directory = RunDirectory(self._config.invocation_params.dir / self._settings.out, resume=True)
            self._config.add_cleanup(self._directory.close)
            for result in read_results(self._directory.path):
                self.done.add(result.id)
                self._tally.add(result)
        except RunError as error:
            raise pytest.UsageError(str(error)) from None

    def greet(self, greeting: Greeting) -> None:
        self._files |= greeting.files
        try:
            if greeting.error is not None:
                raise RunError(greeting.error)
            if greeting.info is not None and self._info is None:
                self._begin(greeting.info)
            elif greeting.info is not None and self._info is not None:
                self._join(self._info, greeting.info)
        except RunError as error:
            raise self._ending(error) from None

    def _join(self, first: RunInfo, other: RunInfo) -> None:
        for cause in differences(first, other, same_shard=True):
            raise RunError(f"the workers on {first.host} and {other.host} cannot share a run: they differ in {cause}.")
        self._update(Update(notes=other.notes))

    def _ending(self, error: RunError) -> pytest.UsageError:
        self._error = str(error)
        begun = self._info is not None and self._directory is not None and self.done
        return pytest.UsageError(f"{error}\n{self._unfinished()}" if begun else self._error)

    def _unfinished(self) -> str:
        assert self._info is not None and self._directory is not None
        advice = f"Go on with the same options and --resume {shlex.quote(f'--out={self._directory.path}')}"
        return f"UNFINISHED: {len(self.done):,} of {self._info.planned:,} cases. {advice}"

    def _begin(self, info: RunInfo) -> None:
        info.started, info.notes = now(), [*self._early_notes, *info.notes]
        # An empty shard is still a shard. But once a broken file is mended, --out should be free.
        wanted = info.planned or (self._settings.out and not info.load_errors)
        if wanted and not self._config.option.collectonly:
            here, out = self._config.invocation_params.dir, self._settings.out
            if self._directory is None:
                self._directory = RunDirectory(here / out if out else new_folder(here / "runs"), resume=False)
                self._config.add_cleanup(self._directory.close)
            if (earlier := self._directory.earlier) is not None:
                for cause in differences(earlier, info, same_shard=True):
                    raise RunError(f"the run in {self._directory.path} cannot be resumed: they differ in {cause}.")
                info.started, info.finished = earlier.started, earlier.finished
                info.libraries, info.prototypes = earlier.libraries, earlier.prototypes
                info.notes = list(dict.fromkeys([*earlier.notes, *info.notes]))
                info.complete = earlier.complete and len(self.done) == info.planned
            self._directory.write_info(info)
        else:
            self._directory = None
        self._info = info
        self._started = self._shown = time.monotonic()
        if info.planned and self._directory is not None:
            self._say(f"opconform: {info.planned:,} cases, {subject(info)}", bold=True, yellow=info.simulated)
            self._say(f"Writing to {self._directory.path}")

    def note(self, text: str) -> None:
        if self._info is None:
            self._early_notes.append(text)
            return
        try:
            self._update(Update(notes=[text]))
        except RunError as error:
            raise self._ending(error) from None

    def is_case(self, node_id: str) -> bool:
        return node_id.partition("::")[0] in self._files

    def give_up(self, node_id: str, report: pytest.TestReport) -> None:
        """Gives the report of a dead worker a result."""
        file, _, case_id = node_id.partition("::")
        finding = Finding("harness", "the worker died in this case, as happens when the machine runs out of memory")
        setattr(report, RESULT_ATTRIBUTE, encoded(Result(case_id, *self._files[file], "error", [finding])))

    def _say(self, line: str, **markup: bool) -> None:
        if (terminal := self._config.pluginmanager.get_plugin("terminalreporter")) is not None:
            terminal.write_line(line, **markup)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # pytest keeps every report, so what has been written is taken off.
        line, update = (report.__dict__.pop(name, None) for name in (RESULT_ATTRIBUTE, UPDATE_ATTRIBUTE))
        if self._error is not None or self._directory is None:
            return
        try:
            if update is not None:
                self._update(msgspec.json.decode(update, type=Update))
            if line is not None and (result := _decode_result(line)).id not in self.done:
                self._directory.append(line)
                self.done.add(result.id)
                self._tally.add(result)
                self._show_progress()
        except RunError as error:
            raise self._ending(error) from None

    def _update(self, update: Update) -> None:
        assert self._info is not None
        notes = list(dict.fromkeys([*self._info.notes, *update.notes]))
        libraries = update.libraries | self._info.libraries
        prototypes = update.prototypes | self._info.prototypes
        if (notes, libraries, prototypes) != (self._info.notes, self._info.libraries, self._info.prototypes):
            self._info.notes, self._info.libraries, self._info.prototypes = notes, libraries, prototypes
            if self._directory is not None:
                self._directory.write_info(self._info)
        if update.error is not None:
            raise RunError(update.error)

    def _show_progress(self) -> None:
        terminal = self._config.pluginmanager.get_plugin("terminalreporter")
        in_place = self._owns_terminal and terminal is not None and bool(terminal.isatty) and terminal.verbosity <= 0
        moment = time.monotonic()
        if terminal is None or self._info is None or moment < self._shown + _PROGRESS_SECONDS[in_place]:
            return
        self._shown, planned = moment, self._info.planned or 0
        left = (moment - self._started) / (len(self.done) - self._resumed) * (planned - len(self.done))
        estimate = f"{left:.0f} s" if left < 120 else f"{left / 60:.0f} min"
        line = f"{len(self.done):,} of {planned:,} cases, {self._tally.failed:,} failed, about {estimate} left"
        if in_place:
            terminal.rewrite(line, erase=True)
        else:
            terminal.write_line(line)
        terminal.flush()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        info, directory = self._info, self._directory
        if info is not None and directory is not None and self._error is None:
            info.complete = len(self.done) == info.planned
            info.finished = (info.finished or now()) if info.complete else None
            try:
                directory.write_info(info)
                if info.known_failures and info.complete:
                    self._stale = KnownFailures.from_written(info.known_failures).stale(read_results(directory.path))
            except RunError as error:
                self._error, info.complete = str(error), False
                self._say(f"ERROR: {error}", red=True)
        if info is not None and exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            session.exitstatus = self._exit_code(info, session)

    def _exit_code(self, info: RunInfo, session: pytest.Session) -> int:
        if self._error is not None or info.load_errors or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return pytest.ExitCode.USAGE_ERROR
        if self._directory is None or not info.planned:
            return session.exitstatus
        if self._tally.failed or session.testsfailed:
            return pytest.ExitCode.TESTS_FAILED
        # Python tests may have been cut short, too.
        if not info.complete or (session.exitstatus == pytest.ExitCode.INTERRUPTED and not self._owns_terminal):
            return pytest.ExitCode.INTERRUPTED
        ran = self._tally.verdicts["pass"] + self._tally.verdicts["known"]
        return pytest.ExitCode.OK if ran else pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        info = self._info
        if info is None or (self._config.option.collectonly and not info.load_errors):
            return
        terminalreporter.section("opconform")
        for error in info.load_errors:
            terminalreporter.line(f"ERROR: {error}", red=True)
        if not info.planned:
            if not info.load_errors:
                terminalreporter.line("No case was selected.", yellow=True)
            return
        if self._directory is None:
            return
        terminalreporter.line(subject(info), bold=True, yellow=info.simulated)
        for note in (*info.notes, *self._stale):
            terminalreporter.line(note, yellow=True)
        terminalreporter.line(str(self._tally))
        if self._tally.verdicts.keys() == {"skip"}:
            terminalreporter.line("Every case was skipped, so nothing was tested.", yellow=True)
        if not info.complete:
            terminalreporter.line(self._unfinished(), yellow=True)
        terminalreporter.line(f"Run directory: {self._directory.path}")
