"""The part of the plugin that runs in each worker: it turns case files into pytest items, and runs them."""

import fnmatch
import glob
import itertools
import os
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pytest
import xxhash

from ...cases.discovery import id_prefixes, is_json, json_files
from ...cases.document import CaseFileError
from ...common.errors import unexpected
from ...common.names import operator_key
from ...common.text import suggest
from ...reports.results import Result, RunInfo
from ...reports.runs import RunError
from ..device.protocol import NodeError
from ..node.card import Cards, cards_for
from ..node.choose import Node, choose_node
from ..options import NO_BACKEND, Settings
from ..terminal import failure_text, rerun_command
from .messages import RESULT_ATTRIBUTE, UPDATE_ATTRIBUTE, Assignment, Greeting, Update, encoded

# These bring torch, which is loaded only once there is a case file.
if TYPE_CHECKING:
    from ...cases.model import Case
    from ..pipeline.worker import Worker
    from ..project import Project


class CaseItem(pytest.Item):
    def __init__(self, *, case: "Case", **node: Any) -> None:
        super().__init__(**node)
        self.case = case
        self.extra_keyword_matches.add(case.op)
        self.location = (self.nodeid.partition("::")[0], 0, self.name)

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


class CaseFolder(pytest.Directory):
    """Only what leads to case files. pytest's own would read every folder above them, and import packages."""

    def __init__(self, *, children: dict[Path, list[Path]], **node: Any) -> None:
        super().__init__(**node)
        self._children = children

    def collect(self) -> Iterator[pytest.Collector]:
        for path in self._children[self.path]:
            if path in self._children:
                yield CaseFolder.from_parent(self, path=path, children=self._children)
            else:
                yield from self.ihook.pytest_collect_file(file_path=path, parent=self)


def named_paths(config: pytest.Config) -> list[Path]:
    return [Path(os.path.normpath(config.invocation_params.dir / word.split("::")[0])) for word in config.args]


class Collector:
    def __init__(
        self, config: pytest.Config, settings: Settings, assignment: Assignment, greet: Callable[[Greeting], None]
    ) -> None:
        self._config, self._settings, self._greet = config, settings, greet
        self._only_cases: bool = config.option.only_cases  # Python tests are not collected
        self._number, self._done = assignment.number, set(assignment.done)
        self._workers = getattr(config, "workerinput", {}).get("workercount", 1)
        self._deadline = time.monotonic() + assignment.seconds_left
        self._stopped = self._collected = False
        self._load_errors: list[str] = []
        self._fatal: str | None = None
        self._has_case_files = False
        self._ops_seen: set[str] = set()
        self._cards: Cards | None = None
        self._worker: Worker | None = None
        self._told = (0, 0, 0)

    @cached_property
    def _named(self) -> list[Path]:
        return named_paths(self._config)

    @cached_property
    def _prefixes(self) -> dict[Path, str]:
        here, option = self._config.invocation_params.dir, self._config.option
        ignored = [glob.escape(os.path.normpath(here / path)) for path in option.ignore or ()]
        ignored += [os.path.normpath(here / pattern) for pattern in option.ignore_glob or ()]
        return {
            file: prefix
            for file, prefix in id_prefixes(json_files(self._named)).items()
            if not any(fnmatch.fnmatch(str(path), pattern) for pattern in ignored for path in (file, *file.parents))
        }

    @cached_property
    def _children(self) -> dict[Path, list[Path]]:
        """Of each folder that leads to a case file."""
        children: dict[Path, set[Path]] = {path: set() for path in self._named if path.is_dir()}
        for file in (*self._prefixes, *children):
            for child, folder in itertools.pairwise((file, *file.parents)):
                children.setdefault(folder, set()).add(child)
        return {folder: sorted(paths) for folder, paths in children.items()}

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        # Folders such as build/ are passed over by default, and may well hold cases.
        usually = any(fnmatch.fnmatch(collection_path.name, name) for name in self._config.getini("norecursedirs"))
        return False if usually and collection_path in self._children else None

    @pytest.hookimpl(tryfirst=True)
    def pytest_collect_directory(self, path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if self._only_cases and path in self._children:
            return CaseFolder.from_parent(parent, path=path, children=self._children)
        return None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if not is_json(file_path) or file_path not in self._prefixes:
            return None
        # All workers must give a file the same node id, wherever their host keeps it.
        usual = not self._only_cases and self._config.rootpath in file_path.parents
        name = file_path.relative_to(self._config.rootpath) if usual else self._prefixes[file_path] + file_path.suffix
        node_id = str(name).replace("::", ":").encode(errors="replace").decode()
        return CaseFile.from_parent(parent, path=file_path, nodeid=node_id, collector=self)

    @cached_property
    def _node(self) -> Node:
        return choose_node(self._settings)

    @cached_property
    def _project(self) -> "Project":
        from ..project import load_project

        return load_project(self._settings)

    def _start_device(self) -> Cards:
        if self._cards is None:
            self._cards = cards_for(self._settings, self._node, self._number)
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
            from ...cases.loader import load_cases

            _ = self._project
        except (NodeError, CaseFileError, RunError) as error:
            self._fatal = str(error)
            return []
        prefix = self._prefixes[path]
        try:
            cases = load_cases(path, settings.selection(), named=path in self._named)
        except Exception as error:
            # A user's executor may raise anything, and the other files must still run.
            self._load_errors.append(str(error) if isinstance(error, CaseFileError) else f"{path}: {unexpected(error)}")
            return []
        self._has_case_files = self._has_case_files or cases is not None
        self._ops_seen.update(operator_key(case.op) for case in cases or ())
        found = [(f"{prefix}/{case.name}", case) for case in cases or ()]
        if not settings.case:
            return found
        # An id names folders too where file names repeat in a run, but a rerun names one file.
        by_id, wanted = dict(found), {}
        for case_id in settings.case:
            parts = case_id.split("/")
            endings = ("/".join(parts[start:]) for start in range(len(parts) if len(self._prefixes) == 1 else 1))
            if (own := next((ending for ending in endings if ending in by_id), None)) is not None:
                wanted[own] = case_id
        return [(wanted[own], case) for own, case in found if own in wanted]

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        yield
        # A file may have been named twice, and two files may give one id.
        first: dict[str, CaseItem] = {}
        for item in items:
            if isinstance(item, CaseItem) and (other := first.setdefault(item.name, item)).path != item.path:
                self._load_errors.append(f'{item.path}: the id "{item.name}" is in {other.path} too. Rename one.')
        items[:] = [item for item in items if not isinstance(item, CaseItem) or first[item.name] is item]
        self._collected = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """After -k, --lf and the like have had their say."""
        if not self._collected:
            # pytest calls this after Ctrl-C too. A run begun with part of its cases could not be resumed.
            session.items.clear()
            self._greet(Greeting())
            return
        items, (part, parts) = session.items, self._settings.shard or (1, 1)
        hashes = {item: xxhash.xxh3_64_intdigest(item.name.encode()) for item in items if isinstance(item, CaseItem)}
        planned = {item for item, number in hashes.items() if number % parts == part - 1}
        # Those who have picked only Python tests need no CANN.
        has_part = self._only_cases or self._load_errors or hashes or (self._has_case_files and not items)
        greeting = Greeting(error=self._fatal)
        if self._fatal is None and has_part:
            try:
                info = self._start_worker(hashes)
                info.selection, info.planned = f"{len(hashes)}-{sum(hashes.values()) % 2**64:016x}", len(planned)
                last = {item.location[0]: item for item in hashes}
                files = {file: (self._shown_path(item.path), item.case.op) for file, item in last.items()}
                greeting = Greeting(info, files=files)
            except (NodeError, CaseFileError, RunError) as error:
                greeting = Greeting(error=str(error))
        items[:] = [item for item in items if item not in hashes or (item in planned and item.name not in self._done)]
        self._greet(msgspec.json.decode(encoded(greeting), type=Greeting))

    def _start_worker(self, items: Iterable[CaseItem]) -> RunInfo:
        from ...executors.contract.registry import find_operator
        from ...golden.standards.cann import OURS, STANDARDS
        from ..pipeline.worker import Worker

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
        info.load_errors = self._load_errors
        info.notes += self._worker.notes()
        own = {override for item in items for override in item.case.overrides}
        info.overrides += sorted(map(msgspec.to_builtins, own), key=repr)
        return info

    def stop(self) -> None:
        """May be called from any thread."""
        self._stopped = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
        """Cases need no fixtures, and pytest's own three phases would take longer than a small case."""
        if not isinstance(item, CaseItem):
            return None
        if nextitem is not None and not isinstance(nextitem, CaseItem):
            # The Python test before the cases left their folder set up, and the next may lie in another.
            item.session._setupstate.teardown_exact(nextitem)
        if self._worker is None or self._stopped:
            item.session.shouldstop = "the run was stopped"
            return True
        hook, start, update = self._config.hook, time.time(), Update()
        hook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        try:
            report = self._report(item, self._run(item, self._worker))
        except NodeError as error:
            update.error = str(error)
            report = pytest.TestReport(
                item.nodeid, item.location, {}, "skipped", (item.location[0], 0, "the node cannot be used"), "call"
            )
            item.session.shouldstop = "the node cannot be used"
        report.start, report.stop = start, time.time()
        info = self._worker.info
        update.libraries, update.prototypes, update.notes = info.libraries, info.prototypes, self._worker.notes()
        learnt = (len(update.libraries), len(update.prototypes), len(update.notes))
        if update.error or learnt != self._told:
            setattr(report, UPDATE_ATTRIBUTE, encoded(update))
            self._told = learnt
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
            report.outcome, report.longrepr = "skipped", (item.location[0], 0, reason)
            if result.verdict == "known":
                report.wasxfail = reason
        elif result.verdict != "pass":
            report.outcome, report.longrepr = "failed", failure_text(result).encode(errors="replace").decode()
        setattr(report, RESULT_ATTRIBUTE, encoded(result))
        return report

    def pytest_sessionfinish(self) -> None:
        if self._worker is not None:
            self._worker.close()
        if self._cards is not None:
            self._cards.close()
