"""The part of the plugin that runs once: it writes the run directory, and sets the exit code."""

import shlex

import msgspec
import pytest

from ...common.errors import UsageError
from ...common.text import encodable
from ...reports.identity import caveats, differences
from ...reports.known import KnownFailures
from ...reports.results import UNFAILED, Finding, Result, RunInfo
from ...reports.runs import read_results
from ..options import Settings
from .junit import JUnit
from .messages import LOGS_ATTRIBUTE, RESULT_ATTRIBUTE, UPDATE_ATTRIBUTE, VALUES_ATTRIBUTE, Greeting, Update
from .run_directory import RunDirectory, new_folder, now
from .screen import Screen
from .sigterm import SigtermAsCtrlC
from .tally import Tally

_decode_result = msgspec.json.Decoder(Result).decode
_ONLY_DIGESTS = "Of those only digests were kept, so diff can approve them only if not a bit changes."
_DROPPED = {
    "budget": f"The values of some unjudged cases were over --max-kept-bytes. {_ONLY_DIGESTS}",
    "disk": f"The disk had no room for the values of some unjudged cases. {_ONLY_DIGESTS}",
}


class Recorder:
    """It stays idle unless case files are collected, so it is harmless in an unrelated test suite."""

    def __init__(self, config: pytest.Config, settings: Settings) -> None:
        self._config, self._settings, self._only_cases = config, settings, config.option.only_cases
        self._screen, self._junit, self._sigterm = Screen(config), JUnit(config), SigtermAsCtrlC(config)
        for plugin in (self._screen, self._junit, self._sigterm):
            config.pluginmanager.register(plugin)
        self._directory: RunDirectory | None = None
        self._info: RunInfo | None = None
        self._error: str | None = None
        self._tally = Tally()
        self._stale: list[str] = []
        self._files: dict[str, tuple[str, str]] = {}
        self._early_notes: list[str] = []
        self.done: set[str] = set()
        if self._only_cases:
            self._sigterm.arm()
        if settings.resume:
            self._read_earlier_results()

    def _read_earlier_results(self) -> None:
        if self._settings.out is None:
            raise UsageError("--resume needs --out=DIR, the run to go on with.")
        for result in read_results(self._open_directory().path):
            self.done.add(result.id)
            self._tally.add(result)

    def _open_directory(self) -> RunDirectory:
        if self._directory is None:
            here, out = self._config.invocation_params.dir, self._settings.out
            path = here / out if out else new_folder(here / "runs")
            self._directory = RunDirectory(path, self._settings.resume, self._settings.max_kept_bytes)
            self._config.add_cleanup(self._directory.close)
        return self._directory

    def greet(self, greeting: Greeting) -> None:
        self._files |= greeting.files
        try:
            if greeting.error is not None:
                raise UsageError(greeting.error)
            if greeting.info is None:
                return
            if self._info is None:
                self._begin(greeting.info)
            else:
                self._join(self._info, greeting.info)
        except UsageError as error:
            raise self.ending(error) from None

    def _begin(self, info: RunInfo) -> None:
        info.started, info.notes = now(), [*self._early_notes, *info.notes]
        # An empty shard is still a shard. But once a broken file is mended, --out should be free.
        needs_directory = info.planned or (self._settings.out and not info.load_errors)
        if not needs_directory or self._config.option.collectonly:
            self._info, self._directory = info, None
            return
        self._sigterm.arm()
        directory = self._open_directory()
        if directory.earlier is not None:
            self._take_over(info, directory.earlier)
            node_ids = {shown: node_id for node_id, (shown, _) in self._files.items()}
            self._junit.add_earlier(read_results(directory.path), node_ids)
        directory.write_info(info)
        self._info = info
        if info.planned:
            self._screen.begin(info, directory.path, len(self.done))

    def _take_over(self, info: RunInfo, earlier: RunInfo) -> None:
        if causes := differences(earlier, info, same_shard=True):
            raise UsageError(
                f"the run in {self._open_directory().path} cannot be resumed by this one: they differ in {causes[0]}. "
                "Undo the change, or start anew with another --out."
            )
        info.started, info.finished = earlier.started, earlier.finished
        info.libraries, info.prototypes = earlier.libraries, earlier.prototypes
        info.notes = list(dict.fromkeys([*earlier.notes, *info.notes, *caveats(earlier, info, same_shard=True)]))
        info.complete = earlier.complete and len(self.done) == info.planned

    def _join(self, first: RunInfo, other: RunInfo) -> None:
        if causes := differences(first, other, same_shard=True):
            hosts = f"{first.host} and {other.host}"
            raise UsageError(f"the workers on {hosts} cannot share a run: they differ in {causes[0]}.")
        self._update(Update(notes=other.notes))

    def ending(self, error: UsageError) -> pytest.UsageError:
        """What to raise in order to end the run for this reason."""
        self._error = str(error)
        has_begun = self._info is not None and self._directory is not None and self.done
        return pytest.UsageError(f"{error}\n{self._unfinished()}" if has_begun else self._error)

    def _unfinished(self) -> str:
        assert self._info is not None and self._directory is not None
        advice = f"Go on with the same options and --resume {shlex.quote(f'--out={self._directory.path}')}"
        return f"UNFINISHED: {len(self.done):,} of {self._info.planned:,} cases. {advice}"

    def note(self, text: str) -> None:
        if self._info is None:
            self._early_notes.append(encodable(text))
            return
        try:
            self._update(Update(notes=[encodable(text)]))
        except UsageError as error:
            raise self.ending(error) from None

    def is_case(self, node_id: str) -> bool:
        return node_id.partition("::")[0] in self._files

    def give_up(self, node_id: str, report: pytest.TestReport) -> None:
        """Gives the report of a dead worker a result."""
        file, _, case_id = node_id.partition("::")
        finding = Finding("harness", "the worker died in this case, as happens when the machine runs out of memory")
        setattr(report, RESULT_ATTRIBUTE, msgspec.json.encode(Result(case_id, *self._files[file], "error", [finding])))

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # pytest keeps every report, so what has been written is taken off.
        attributes = (RESULT_ATTRIBUTE, UPDATE_ATTRIBUTE, LOGS_ATTRIBUTE, VALUES_ATTRIBUTE)
        line, update, logs, values = (vars(report).pop(name, None) for name in attributes)
        if self._error is not None or self._directory is None:
            return
        result = None if line is None else _decode_result(line)
        if logs:
            has_failed = result is not None and result.verdict not in UNFAILED
            self._directory.logs.keep(logs, result.id if result and has_failed else None)
        try:
            if update is not None:
                self._update(msgspec.json.decode(update, type=Update))
            if result is None or result.id in self.done:
                return
            if result.kept:
                self._keep_values(self._directory, result, values)
                line = msgspec.json.encode(result)
            self._directory.append(line)
        except UsageError as error:
            raise self.ending(error) from None
        self.done.add(result.id)
        self._tally.add(result)
        self._junit.add(report, result)
        self._screen.add(report, result, self._tally)

    def _keep_values(self, directory: RunDirectory, result: Result, files: dict[str, bytes]) -> None:
        """Before the result's line, so that no line names a file that was yet to be written."""
        for kept in result.kept:
            directory.values.keep(kept, files)
            if kept.dropped:
                self._update(Update(notes=[_DROPPED[kept.dropped]]))

    def _update(self, update: Update) -> None:
        info = self._info
        assert info is not None
        notes = list(dict.fromkeys([*info.notes, *update.notes]))
        libraries, prototypes = update.libraries | info.libraries, update.prototypes | info.prototypes
        if (notes, libraries, prototypes) != (info.notes, info.libraries, info.prototypes):
            info.notes, info.libraries, info.prototypes = notes, libraries, prototypes
            if self._directory is not None:
                self._directory.write_info(info)
        if update.error is not None:
            raise UsageError(update.error)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        if self._info is None:
            return
        if self._directory is not None and self._error is None:
            self._finish(self._info, self._directory)
        self._junit.describe(self._info, self._tally)
        if exitstatus != pytest.ExitCode.INTERNAL_ERROR:
            session.exitstatus = self._exit_code(self._info, session)

    def _finish(self, info: RunInfo, directory: RunDirectory) -> None:
        info.complete = len(self.done) == info.planned
        info.finished = (info.finished or now()) if info.complete else None
        try:
            directory.write_info(info)
            if info.complete:
                self._stale = KnownFailures.from_written(info.known_failures).stale(read_results(directory.path), info)
        except UsageError as error:
            self._error, info.complete = str(error), False
            self._screen.say(f"ERROR: {error}", red=True)

    def _exit_code(self, info: RunInfo, session: pytest.Session) -> int:
        if self._error is not None or info.load_errors or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return pytest.ExitCode.USAGE_ERROR
        if self._directory is None or not info.planned:
            return session.exitstatus
        if self._tally.failed or session.testsfailed:
            return pytest.ExitCode.TESTS_FAILED
        python_tests_were_cut_short = session.exitstatus == pytest.ExitCode.INTERRUPTED and not self._only_cases
        if not info.complete or python_tests_were_cut_short:
            return pytest.ExitCode.INTERRUPTED
        return pytest.ExitCode.OK if self._tally.ran else pytest.ExitCode.NO_TESTS_COLLECTED

    def pytest_terminal_summary(self) -> None:
        info, screen = self._info, self._screen
        if info is None or (self._config.option.collectonly and not info.load_errors):
            return
        screen.open_summary(info)
        if not info.planned or self._directory is None:
            return
        screen.summarise(info, self._tally, self._stale)
        if not info.complete:
            screen.say(self._unfinished(), yellow=True)
        screen.say(f"Run directory: {self._directory.path}")
