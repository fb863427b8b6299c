"""Turns case files into pytest's items. This runs in each worker."""

import fnmatch
import glob
import os
from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import pytest

from ...cases import ids
from ...cases.discovery import CaseFiles, find_case_files, has_case_name
from ...common.errors import UsageError
from ...common.names import operator_key
from ...common.random_ids import is_random
from ...common.text import encodable
from ...reports.runs import failed_random_ids
from .equipment import Equipment
from .loading import Loader, Progress

# These bring torch, which is loaded only once there is a case file.
if TYPE_CHECKING:
    from ...cases.model import Case


class Argument(NamedTuple):
    """A path on the command line, with what follows it in a node id such as `pad.json::pad/small`."""

    word: str
    path: Path
    case_id: str


def arguments_of(config: pytest.Config) -> list[Argument]:
    found = []
    for word in config.args:
        path, _, case_id = word.partition("::")
        found.append(Argument(word, Path(os.path.normpath(config.invocation_params.dir / path)), case_id))
    return found


class CaseItem(pytest.Item):
    def __init__(self, *, case: "Case", file_id: str, **node: Any) -> None:
        super().__init__(**node)
        self.case = case
        self.extra_keyword_matches.add(case.op)
        self.location = (file_id, 0, self.name)

    def runtest(self) -> None:
        raise NotImplementedError("the plugin runs cases itself, without fixtures")

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.name


class CaseFile(pytest.File):
    def __init__(self, *, collector: "Collector", **node: Any) -> None:
        super().__init__(**node)
        self._collector = collector

    def collect(self) -> Iterator[CaseItem]:
        file_id = self.nodeid
        for case_id, case in self._collector.cases_of(self.path):
            yield CaseItem.from_parent(self, name=case_id, case=case, file_id=file_id, nodeid=f"{file_id}::{case_id}")


class Collector:
    def __init__(self, config: pytest.Config, equipment: Equipment, progress: Progress) -> None:
        self._config, self._equipment, self._settings = config, equipment, equipment.settings
        self._progress = progress
        self._only_cases: bool = config.option.only_cases  # Python tests are not collected
        self.arguments = arguments_of(config)
        self._named = [argument.path for argument in self.arguments]
        self._taken_over = [argument for argument in self.arguments if self._takes_over(argument.path)]
        config.args = [argument.word for argument in self.arguments if argument not in self._taken_over]
        self.finished = False
        self.fatal: str | None = None  # why no file can be loaded
        self.load_errors: list[str] = []
        self.has_case_files = False
        self.ops_seen: set[str] = set()
        self.ids_seen: set[str] = set()

    def _takes_over(self, path: Path) -> bool:
        """pytest would read every folder above a path, and takes a "[" in one for a test's parameters."""
        if self._only_cases:
            return True
        if "[" not in str(path) or not os.path.exists(path):  # noqa: PTH110  (never raises)
            return False
        has_python_tests = any(any(path.rglob(pattern)) for pattern in self._config.getini("python_files"))
        return not has_python_tests and (path.is_dir() or has_case_name(path))

    @cached_property
    def files(self) -> CaseFiles:
        here, option = self._config.invocation_params.dir, self._config.option
        patterns = [glob.escape(os.path.normpath(here / path)) for path in option.ignore or ()]
        patterns += [os.path.normpath(Path(glob.escape(str(here)), pattern)) for pattern in option.ignore_glob or ()]

        def not_ignored(by_path: dict[Path, str]) -> dict[Path, str]:
            return {path: text for path, text in by_path.items() if not _matches(path, patterns)}

        found = find_case_files(self._named)
        return CaseFiles(not_ignored(found.prefixes), not_ignored(found.problems))

    @cached_property
    def loader(self) -> Loader:
        return Loader(self._equipment, self.files.prefixes, self._named, self._rechecked(), self._progress)

    def _rechecked(self) -> list[str]:
        """The random cases that are wanted whatever is drawn: those that failed before, or are named as `file::id`."""
        here = self._config.invocation_params.dir
        failed = [case_id for run in self._settings.recheck for case_id in failed_random_ids(here / run)]
        return failed + [argument.case_id for argument in self.arguments if is_random(argument.case_id)]

    @cached_property
    def _folders(self) -> set[Path]:
        return {folder for file in self.files.prefixes for folder in file.parents}

    @pytest.hookimpl(wrapper=True)
    def pytest_collection(self) -> Generator[None, Any, Any]:
        if self._only_cases:
            # Cases have no fixtures, and sorting them by their fixtures would take a tenth of the time.
            self._config.pluginmanager.unregister(name="funcmanage")
        try:
            return (yield)
        finally:
            if "loader" in vars(self):
                self.loader.close()

    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        # Folders such as build/ are passed over by default, and may well hold cases.
        usually = any(fnmatch.fnmatch(collection_path.name, name) for name in self._config.getini("norecursedirs"))
        return False if usually and collection_path in self._folders else None

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> CaseFile | None:
        return self._node_for(file_path, parent) if file_path in self.files.prefixes else None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, pytest.CollectReport]:
        report = yield
        if isinstance(collector, pytest.Session):
            report.result += self._files_taken_over(collector)
        return report

    def _files_taken_over(self, session: pytest.Session) -> list[CaseFile]:
        nodes: dict[Path, CaseFile] = {}
        for argument in self._taken_over:
            for file in self.files.prefixes:
                if file not in nodes and file.is_relative_to(argument.path):
                    nodes[file] = self._node_for(file, session)
                    # -k knows the folders of pytest's own files too.
                    nodes[file].extra_keyword_matches.update(file.relative_to(argument.path.parent).parts[:-1])
        return list(nodes.values())

    def _node_for(self, file: Path, parent: pytest.Collector) -> CaseFile:
        # All workers must give a file the same node id, wherever their host keeps it.
        name = self.files.prefixes[file] + file.suffix
        if not self._only_cases and self._config.rootpath in file.parents:
            name = encodable(file.relative_to(self._config.rootpath))
        return CaseFile.from_parent(parent, path=file, nodeid=name.replace("::", ":"), collector=self)

    def cases_of(self, path: Path) -> list[tuple[str, "Case"]]:
        """Those that are wanted, each with its id."""
        cases = self._load(path)
        self.ops_seen.update(map(operator_key, {case.op for case in cases}))
        prefix = self.files.prefixes[path]
        named = {case.name: ids.case_id(prefix, case.name) for case in cases}
        if self._settings.case:
            named = self._asked_for(path, set(named))
        self.ids_seen.update(named.values())
        return [(named[case.name], case) for case in cases if case.name in named]

    def _load(self, path: Path) -> list["Case"]:
        if self.fatal is not None:
            return []
        try:
            if self._only_cases:
                # CANN can then load while torch does.
                self._equipment.start_cards()
            loaded = self.loader.load(path)
        except UsageError as error:
            self.fatal = encodable(error)
            return []
        if loaded.error is not None:
            self.load_errors.append(loaded.error)
        if loaded.cases is not None:
            self.has_case_files = True
        return loaded.cases or []

    def _asked_for(self, path: Path, names: set[str]) -> dict[str, str]:
        """An id from a larger run may name folders that the files of this one do not need."""
        prefix, is_alone = self.files.prefixes[path], len(self.files.prefixes) == 1
        found = ids.asked_for(self._settings.case, path, prefix, names, alone=is_alone)
        parts = path.with_suffix("").parts
        with_folders = tuple(ids.case_id("/".join(parts[start:]), "") for start in range(len(parts) - 1))
        longer = [case_id for case_id in self._unclaimed_ids if case_id.startswith(with_folders)]
        return ids.asked_for(longer, path, prefix, names, alone=True) | found

    @cached_property
    def _unclaimed_ids(self) -> list[str]:
        starts = tuple(ids.case_id(prefix, "") for prefix in self.files.prefixes.values())
        return [case_id for case_id in self._settings.case if not case_id.startswith(starts)]

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        self._keep_node_ids(items)
        yield
        self.load_errors += self.files.problems.values()
        self._drop_repeats(items)
        if self._settings.case:
            # A failure may show only after certain other cases.
            order = {case_id: position for position, case_id in enumerate(self._settings.case)}
            items.sort(key=lambda item: order.get(item.name, -1))
        self.finished = True

    def _keep_node_ids(self, items: list[pytest.Item]) -> None:
        """Of a file that is named only as `file::id`, just those cases stay."""
        wanted = {(argument.path, argument.case_id) for argument in self._taken_over if argument.case_id}
        if not wanted or self.fatal is not None:
            return
        for path, case_id in wanted - {(item.path, item.name) for item in items}:
            self.load_errors.append(encodable(f'{path}: no case that is selected has the id "{case_id}".'))
        whole = [argument.path for argument in self.arguments if not argument.case_id]
        narrowed = {path for path, _ in wanted if not any(map(path.is_relative_to, whole))}
        items[:] = [item for item in items if item.path not in narrowed or (item.path, item.name) in wanted]

    def _drop_repeats(self, items: list[pytest.Item]) -> None:
        """A file may have been named twice, and two files may give one id."""
        first: dict[str, CaseItem] = {}
        for item in items:
            if not isinstance(item, CaseItem):
                continue
            other = first.setdefault(item.name, item)
            if other is not item and other.path != item.path:
                message = f'{item.path}: the id "{item.name}" is in {other.path} too. Rename one.'
                self.load_errors.append(encodable(message))
        items[:] = [item for item in items if not isinstance(item, CaseItem) or first[item.name] is item]


def _matches(path: Path, patterns: list[str]) -> bool:
    """Whether it, or a folder above it, does."""
    return any(fnmatch.fnmatch(str(part), pattern) for pattern in patterns for part in (path, *path.parents))
