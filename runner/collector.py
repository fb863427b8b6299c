"""The part of the plugin that runs in each worker: it turns case files into pytest items, and runs them."""

import os
import time
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pytest
import xxhash

from ..cases.discovery import id_prefixes, is_json, json_files
from ..cases.document import CaseFileError
from ..reports.known import operator_key
from ..reports.results import Result
from ..reports.runs import RunError
from ..reports.text import suggest
from .cards import Cards, cards_for
from .device.protocol import NodeError
from .messages import RESULT_ATTRIBUTE, UPDATE_ATTRIBUTE, Greeting, Update
from .node import Node, choose_node
from .options import NO_BACKEND, Settings
from .wording import failure_text, rerun_command

# These bring torch, which is loaded only once there is a case file.
if TYPE_CHECKING:
    from ..cases.model import Case
    from .project import Project
    from .worker import Worker


class CaseItem(pytest.Item):
    def __init__(self, *, case: "Case", **node: Any) -> None:
        super().__init__(**node)
        self.case = case
        self.extra_keyword_matches.add(case.op)

    def runtest(self) -> None:
        raise NotImplementedError("the plugin runs cases itself, without fixtures")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseFile(pytest.File):
    def __init__(self, *, collector: "Collector", **node: Any) -> None:
        super().__init__(**node)
        self._collector = collector

    def collect(self) -> Iterator[CaseItem]:
        for case_id, case in self._collector.cases_of(self.path):
            yield CaseItem.from_parent(self, name=case_id, case=case, nodeid=f"{self.nodeid}::{case_id}")


def named_paths(config: pytest.Config) -> list[Path]:
    return [Path(os.path.abspath(config.invocation_params.dir / arg.split("::")[0])) for arg in config.args]  # noqa: PTH100


class Collector:
    """With `only_cases`, Python tests are not collected."""

    def __init__(
        self,
        config: pytest.Config,
        settings: Settings,
        done: set[str],
        greet: Callable[[Greeting], None],
        only_cases: bool,
    ) -> None:
        self._config, self._settings, self._done, self._greet, self._only_cases = (
            config,
            settings,
            done,
            greet,
            only_cases,
        )
        worker_input = getattr(config, "workerinput", {})
        self._workers = worker_input.get("workercount", 1)
        self._index = int(worker_input.get("workerid", "gw0").removeprefix("gw") or 0) if worker_input else 0
        self._deadline = time.monotonic() + (settings.max_duration or float("inf"))
        self._load_errors: list[str] = []
        self._fatal: str | None = None
        self._has_case_files = False
        self._ops_seen: set[str] = set()
        self._cards: Cards | None = None
        self._worker: Worker | None = None
        self._selected = ("", 0)
        self._told = (0, 0)

    @cached_property
    def _named(self) -> list[Path]:
        return named_paths(self._config)

    @cached_property
    def _prefixes(self) -> dict[Path, str]:
        return id_prefixes(json_files(self._named))

    @cached_property
    def _folders(self) -> set[Path]:
        return {folder for file in self._prefixes for folder in file.parents}

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        wanted = collection_path in self._prefixes or collection_path in self._folders
        # Folders such as build/ are passed over by default, and may well hold cases.
        return False if wanted else (self._only_cases or None)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        # A package would be imported, and the user's folders of cases need not be importable.
        return pytest.Dir.from_parent(parent, path=path) if self._only_cases and path in self._folders else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if is_json(file_path) and file_path in self._prefixes:
            return CaseFile.from_parent(parent, path=file_path, collector=self)
        return None

    @cached_property
    def _node(self) -> Node:
        return choose_node(self._settings)

    @cached_property
    def _project(self) -> "Project":
        from .project import load_project

        return load_project(self._settings)

    def _start_device(self) -> Cards:
        if self._cards is None:
            self._cards = cards_for(self._settings, self._node, self._index)
            if self._settings.backend != NO_BACKEND:
                self._cards.start()
        return self._cards

    def cases_of(self, path: Path) -> list[tuple[str, "Case"]]:
        if self._fatal is not None:
            return []
        settings = self._settings
        try:
            if self._only_cases:
                # CANN can then load while torch does.
                self._start_device()
            from ..cases.loader import load_cases

            _ = self._project
        except (NodeError, CaseFileError, RunError) as error:
            self._fatal = str(error)
            return []
        prefix = self._prefixes[path]
        try:
            cases = load_cases(path, settings.selection(), named=path in self._named)
        except CaseFileError as error:
            self._load_errors.append(str(error))
            return []
        self._has_case_files = self._has_case_files or cases is not None
        self._ops_seen.update(operator_key(case.op) for case in cases or ())
        found = [(f"{prefix}/{case.name}", case) for case in cases or ()]
        if not settings.case:
            return found
        # An id names folders too where file names repeat in a run, but a rerun names one file.
        wanted = {case_id[max(f"/{case_id}".find(f"/{prefix}/"), 0) :]: case_id for case_id in settings.case}
        return [(wanted[case_id], case) for case_id, case in found if case_id in wanted]

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        """After -k and the like have had their say."""
        hashes = {item: xxhash.xxh3_64_intdigest(item.name.encode()) for item in items if isinstance(item, CaseItem)}
        part, parts = self._settings.shard or (1, 1)
        planned = {item for item, number in hashes.items() if number % parts == part - 1}
        self._selected = (f"{len(hashes)}-{sum(hashes.values()) % 2**64:016x}", len(planned))
        items[:] = [item for item in items if item not in hashes or (item in planned and item.name not in self._done)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        greeting = Greeting(error=self._fatal)
        if self._fatal is None and (self._has_case_files or self._load_errors or self._only_cases):
            try:
                greeting = self._start_worker(session)
            except (NodeError, CaseFileError, RunError) as error:
                greeting = Greeting(error=str(error))
        self._greet(greeting)

    def _start_worker(self, session: pytest.Session) -> Greeting:
        from ..executors.contract.registry import find_operator
        from ..golden.standards import OURS, STANDARDS
        from .worker import Worker

        if not self._has_case_files and not self._load_errors:
            raise CaseFileError(f"there is no case file in {', '.join(map(str, self._named))}.")
        names = [OURS, *STANDARDS]
        if (standard := self._settings.standard or OURS) not in names:
            raise CaseFileError(
                f'unknown standard "{standard}".{suggest(standard, names)} They are {", ".join(names)}.'
            )
        for name in self._settings.op:
            if operator_key(name) not in self._ops_seen:
                try:
                    find_operator(name)
                except ValueError as error:
                    raise CaseFileError(f"--op: {error}") from None
        self._worker = Worker(self._settings, self._node, self._project, self._start_device(), self._workers)
        info = self._worker.info
        info.selection, info.planned = self._selected
        info.load_errors = self._load_errors
        info.notes += self._worker.notes()
        own = {override for item in session.items if isinstance(item, CaseItem) for override in item.case.overrides}
        info.overrides += sorted(map(msgspec.to_builtins, own), key=repr)
        return Greeting(info)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> bool | None:
        """Cases need no fixtures, and pytest's own three phases would take longer than a small case."""
        if not isinstance(item, CaseItem):
            return None
        if self._worker is None:
            return True
        hook, start, update = self._config.hook, time.time(), Update()
        hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        try:
            report = self._report(item, self._run(item, self._worker))
        except NodeError as error:
            update.error = str(error)
            report = pytest.TestReport(
                item.nodeid, item.location, {}, "skipped", (str(item.path), 0, str(error)), "call"
            )
            item.session.shouldstop = "the node cannot be used"
        report.start, report.stop = start, time.time()
        info = self._worker.info
        update.libraries, update.prototypes, update.notes = info.libraries, info.prototypes, self._worker.notes()
        if update.error or self._told != (len(update.libraries), len(update.notes)):
            setattr(report, UPDATE_ATTRIBUTE, msgspec.json.encode(update))
            self._told = (len(update.libraries), len(update.notes))
        hook.pytest_runtest_logreport(report=report)
        hook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        if time.monotonic() > self._deadline and item is not item.session.items[-1]:
            item.session.shouldstop = "--max-duration is over"
        return True

    def _run(self, item: CaseItem, worker: "Worker") -> Result:
        result = worker.run(item.case, item.name, self._shown_path(item.path))
        if result.verdict not in ("pass", "skip"):
            result.rerun = rerun_command(self._settings, worker.info, item.path, item.name, item.case.tier)
        return result

    def _shown_path(self, path: Path) -> str:
        text, here = str(path), f"{self._config.invocation_params.dir}{os.sep}"
        return text.removeprefix(here).encode(errors="replace").decode()

    @staticmethod
    def _report(item: CaseItem, result: Result) -> pytest.TestReport:
        report = pytest.TestReport(
            item.nodeid, item.location, {}, "passed", None, "call", duration=result.times["total"]
        )
        if result.verdict in ("skip", "known"):
            reason = result.known or result.findings[0].message.split("\n")[0]
            report.outcome, report.longrepr = "skipped", (str(item.path), 0, reason)
            if result.verdict == "known":
                report.wasxfail = reason
        elif result.verdict != "pass":
            report.outcome, report.longrepr = "failed", failure_text(result)
        setattr(report, RESULT_ATTRIBUTE, msgspec.json.encode(result))
        return report

    def pytest_sessionfinish(self) -> None:
        if self._worker is not None:
            self._worker.close()
        if self._cards is not None:
            self._cards.close()
