"""The part of the plugin that runs once: it writes the run directory, shows progress and sets the exit code."""

import os
import time
from pathlib import Path
from typing import Any

import msgspec
import pytest

from ..reports.known import KnownFailures
from ..reports.results import Finding, Result, RunInfo
from ..reports.runs import RunError, read_results
from .messages import RESULT_ATTRIBUTE, UPDATE_ATTRIBUTE, WORKER_KEY, Greeting, Update
from .options import Settings
from .run_directory import RunDirectory, difference, new_folder, now
from .wording import Tally, subject

_PROGRESS_SECONDS = {True: 0.5, False: 30.0}  # in a terminal, and in a log
_decode_result = msgspec.json.Decoder(Result).decode


class Recorder:
    """It stays idle unless case files are collected, so it is harmless in an unrelated test suite."""

    def __init__(self, config: pytest.Config, settings: Settings, owns_terminal: bool) -> None:
        self._config, self._settings, self._owns_terminal = config, settings, owns_terminal
        self._directory: RunDirectory | None = None
        self._info: RunInfo | None = None
        self._error: str | None = None
        self._tally = Tally()
        self._stale: list[str] = []
        self._channels: dict[Any, Any] = {}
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
            for result in read_results(self._directory.path):
                self.done.add(result.id)
                self._tally.add(result)
        except RunError as error:
            raise pytest.UsageError(str(error)) from None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        self._channels[node] = node.gateway.newchannel()
        node.workerinput[WORKER_KEY] = {"channel": self._channels[node], "done": list(self.done), "parent": os.getpid()}

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_xdist_node_collection_finished(self, node: Any) -> None:
        self.greet(msgspec.json.decode(self._channels.pop(node).receive(60), type=Greeting))

    def greet(self, greeting: Greeting) -> None:
        try:
            if greeting.error is not None:
                raise RunError(greeting.error)
            if greeting.info is not None and self._info is None:
                self._begin(greeting.info)
            elif greeting.info is not None and self._info is not None:
                if cause := difference(self._info, greeting.info):
                    raise RunError(f"the workers on {self._info.host} and {greeting.info.host} do not agree: {cause}.")
                self._update(Update(notes=greeting.info.notes))
        except RunError as error:
            self._error = str(error)
            raise pytest.UsageError(self._error) from None

    def _begin(self, info: RunInfo) -> None:
        info.started = now()
        if not self._config.option.collectonly and (info.planned or self._settings.out):
            here, out = self._config.invocation_params.dir, self._settings.out
            self._directory = self._directory or RunDirectory(here / out if out else new_folder(here / "runs"), False)
            if (earlier := self._directory.earlier) is not None:
                if cause := difference(earlier, info):
                    raise RunError(f"the run in {self._directory.path} cannot be resumed: {cause}.")
                info.started, info.libraries, info.prototypes = earlier.started, earlier.libraries, earlier.prototypes
                info.notes = list(dict.fromkeys([*earlier.notes, *info.notes]))
            self._directory.write_info(info)
        self._info, self._started = info, time.monotonic()
        if info.planned:
            self._say(f"opconform: {info.planned:,} cases, {subject(info)}", bold=True, yellow=info.simulated)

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
            self._error = str(error)
            raise pytest.UsageError(self._error) from None

    def _update(self, update: Update) -> None:
        assert self._info is not None
        notes = list(dict.fromkeys([*self._info.notes, *update.notes]))
        libraries = update.libraries | self._info.libraries
        if self._directory is not None and (notes, libraries) != (self._info.notes, self._info.libraries):
            self._info.notes, self._info.libraries = notes, libraries
            self._info.prototypes |= update.prototypes
            self._directory.write_info(self._info)
        if update.error is not None:
            raise RunError(update.error)

    @pytest.hookimpl(optionalhook=True)
    def pytest_handlecrashitem(self, crashitem: str, report: pytest.TestReport) -> None:
        """The worker itself died. CANN is not loaded there, so it was not the operator's doing."""
        file, _, case_id = crashitem.partition("::")
        if self._info is not None and Path(file).suffix.lower().startswith(".json"):
            finding = Finding("harness", "the worker died, as happens when the machine runs out of memory")
            setattr(report, RESULT_ATTRIBUTE, msgspec.json.encode(Result(case_id, file, "unknown", "error", [finding])))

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
            info.finished = now() if info.complete else None
            try:
                directory.write_info(info)
                if info.known_failures and info.complete:
                    self._stale = KnownFailures.from_written(info.known_failures).stale(read_results(directory.path))
            except RunError as error:
                self._error, info.complete = str(error), False
                self._say(f"ERROR: {error}", red=True)
        if directory is not None:
            directory.close()
        if info is not None and exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            session.exitstatus = self._exit_code(info, session)

    def _exit_code(self, info: RunInfo, session: pytest.Session) -> int:
        if self._error is not None or info.load_errors or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return pytest.ExitCode.USAGE_ERROR
        if self._directory is None or not info.planned:
            return session.exitstatus
        if self._tally.failed or session.testsfailed:
            return pytest.ExitCode.TESTS_FAILED
        if not info.complete:
            return pytest.ExitCode.INTERRUPTED
        ran = self._tally.verdicts["pass"] + self._tally.verdicts["known"]
        return pytest.ExitCode.OK if ran else pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        info = self._info
        if info is None:
            return
        terminalreporter.section("opconform")
        for error in info.load_errors:
            terminalreporter.line(f"ERROR: {error}", red=True)
        if not info.planned:
            if not info.load_errors:
                terminalreporter.line("No case was selected.", yellow=True)
            return
        terminalreporter.line(subject(info), bold=True, yellow=info.simulated)
        for note in (*info.notes, *self._stale):
            terminalreporter.line(note, yellow=True)
        if self._directory is None:
            return
        terminalreporter.line(str(self._tally))
        if self._tally.verdicts.keys() == {"skip"}:
            terminalreporter.line("Every case was skipped, so nothing was tested.", yellow=True)
        if not info.complete:
            advice = f"Go on with the same options and --resume --out={self._directory.path}"
            terminalreporter.line(f"UNFINISHED: {len(self.done):,} of {info.planned:,} cases. {advice}", yellow=True)
        terminalreporter.line(f"Run directory: {self._directory.path}")
