"""Once the cases are collected: which of them this run is to do, and what its `run.json` says of them."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pytest
import xxhash

from ...cases.discovery import SHIPPED, find_case_files
from ...cases.source import Candidate
from ...cases.sources import sources_for
from ...common.errors import UsageError
from ...common.names import operator_key
from ...common.random_ids import random_name
from ...common.text import encodable, some, suggest
from ...reports.results import RunInfo
from .collecting import CaseItem, Collector
from .equipment import Equipment
from .messages import Greeting

# The options of pytest's own that leave cases out.
_NARROWING = ("keyword", "markexpr", "deselect", "ignore", "ignore_glob")


def shown_path(config: pytest.Config, path: Path) -> str:
    here = config.invocation_params.dir
    return encodable(path.relative_to(here) if path.is_relative_to(here) else path)


def _id_number(item: CaseItem) -> int:
    """It decides the shard."""
    return xxhash.xxh3_64_intdigest(item.name.encode())


def _is_case_file(path: Path) -> bool:
    file = Candidate(path, named=False)
    try:
        return any(source.claims(file) for source in sources_for(path))
    except ValueError:
        return False


class Planner:
    def __init__(
        self, collector: Collector, equipment: Equipment, done: Sequence[str], greet: Callable[[Greeting], None]
    ) -> None:
        self._collector, self._equipment, self._settings = collector, equipment, equipment.settings
        self._done, self._greet = set(done), greet

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """After -k, --lf and the like have had their say."""
        if not self._collector.finished:
            # pytest calls this after Ctrl-C too. A run begun with part of its cases could not be resumed.
            session.items.clear()
            self._greet(Greeting())
            return
        selected = [item for item in session.items if isinstance(item, CaseItem)]
        part, parts = self._settings.shard or (1, 1)
        planned = [item for item in selected if _id_number(item) % parts == part - 1]
        greeting = self._greeting(session, selected, len(planned))
        to_do = {item for item in planned if item.name not in self._done}
        session.items[:] = [item for item in session.items if item in to_do or not isinstance(item, CaseItem)]
        if self._settings.random and not self._settings.case:
            session.items.sort(key=self._turn)
        self._greet(greeting)

    def _turn(self, item: pytest.Item) -> int:
        """Fixed cases go first, then those of earlier seeds. Operators then take turns, in case time runs out.

        The turns grow longer, since a change of operator after a failure costs a new device process.
        """
        name = random_name(item.case.name) if isinstance(item, CaseItem) else None
        if name is None:
            return -2
        return math.isqrt(name.number) if name.seed == self._settings.seed else -1

    def _greeting(self, session: pytest.Session, selected: list[CaseItem], planned: int) -> Greeting:
        collector, config = self._collector, session.config
        # Those who have picked only Python tests need no CANN.
        nothing_was_picked = collector.has_case_files and not session.items
        is_a_run = config.option.only_cases or collector.load_errors or selected or nothing_was_picked
        if collector.fatal is not None or not is_a_run:
            return Greeting(error=collector.fatal)
        try:
            self._check_options()
            worker = self._equipment.start_worker()
            self._describe_cases(worker.info, selected)
        except UsageError as error:
            return Greeting(error=encodable(error))
        info = worker.info
        info.planned = planned
        info.load_errors += collector.load_errors
        info.options |= self._pytest_options(config)
        # Only a known failure's staleness depends on this, so the project is searched only where it has some.
        if info.options["paths"] and self._equipment.load_project().known.entries and self._leaves_files_out():
            info.options["some_files"] = True
        info.notes += map(encodable, [*worker.notes(), *self._ids_not_found(), *collector.loader.other_files.notes()])
        last_of_file = {item.location[0]: item for item in selected}
        files = {node_id: (shown_path(config, item.path), item.case.op) for node_id, item in last_of_file.items()}
        # A copy, as from another process: the worker goes on adding to its own.
        return Greeting(msgspec.convert(msgspec.to_builtins(info), RunInfo), files=files)

    def _check_options(self) -> None:
        from ...executors.contract.registry import find_operator
        from ...golden.standards.cann import OURS, STANDARDS

        collector = self._collector
        if not collector.has_case_files and not collector.load_errors:
            places = ", ".join(str(one.path) for one in collector.arguments)
            raise UsageError("\n".join([f"there is no case file in {places}.", *collector.loader.other_files.notes()]))
        names = [OURS, *STANDARDS]
        if (standard := self._settings.standard or OURS) not in names:
            raise UsageError(f'unknown standard "{standard}".{suggest(standard, names)} They are {", ".join(names)}.')
        self._equipment.load_project()
        for name in self._settings.op:
            if operator_key(name) not in collector.ops_seen:
                try:
                    find_operator(name)
                except ValueError as error:
                    raise UsageError(f"--op: {error}") from None

    def _describe_cases(self, info: RunInfo, selected: list[CaseItem]) -> None:
        """All that were selected, so that every shard says the same."""
        from ...cases.loader import load_error
        from ..pipeline.fingerprints import loaded_code

        info.selection = f"{len(selected)}-{sum(map(_id_number, selected)) % 2**64:016x}"
        own_overrides = {override for item in selected for override in item.case.overrides}
        info.overrides += sorted(map(msgspec.to_builtins, own_overrides), key=repr)
        by_file = defaultdict(list)
        for item in selected:
            by_file[item.path].append(item.case)
        for file, cases in by_file.items():
            info.identity |= loaded_code().of_case_file(file, self._collector.files.prefixes[file], cases)
            if error := load_error(cases):
                info.load_errors.append(error)

    def _pytest_options(self, config: pytest.Config) -> dict[str, Any]:
        """The paths, which rerun commands need, and whatever shows that the run was narrowed."""
        arguments = self._collector.arguments
        options: dict[str, Any] = {"paths": []}
        if any(argument.path != SHIPPED for argument in arguments):
            options["paths"] = list(dict.fromkeys(shown_path(config, argument.path) for argument in arguments))
        for name in _NARROWING:
            if value := getattr(config.option, name):
                options[name] = encodable(value) if isinstance(value, str) else list(map(encodable, value))
        if config.getoption("lf", False) or any(argument.case_id for argument in arguments):
            options.setdefault("deselect", True)
        return options

    def _leaves_files_out(self) -> bool:
        """Whether the project has case files outside the paths that were given."""
        given = {path.resolve() for path in self._collector.files.prefixes}
        others = (path for path in find_case_files([self._settings.root]).prefixes if path.resolve() not in given)
        return any(map(_is_case_file, others))

    def _ids_not_found(self) -> list[str]:
        missing = [f'"{case_id}"' for case_id in self._settings.case if case_id not in self._collector.ids_seen]
        if not missing:
            return []
        return [f"--case: these files have no case {some(missing)} in the {self._settings.tier} tier."]
