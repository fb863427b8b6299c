"""Rebuilds a failed case, and the settings that it ran with, from a run directory."""

import argparse
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from ...cases.discovery import SHIPPED
from ...cases.errors import shown
from ...cases.loader import find_cases
from ...cases.model import Case
from ...common.errors import UsageError
from ...common.text import printable, some, suggest
from ...reports.kept import KeptFolder
from ...reports.known import KnownFailures
from ...reports.released import with_paths
from ...reports.results import FAILURE_KINDS, PROCESS_KINDS, Result, RunInfo
from ...reports.runs import read_info, read_results
from ..node.declared import selection_for
from ..options import Settings, find_root
from ..project import Project, load_project
from .baseline import Baseline, as_diverged, load_baseline


@dataclass(frozen=True)
class Failure:
    run: Path
    info: RunInfo
    result: Result
    settings: Settings
    project: Project  # without known failures, which would hide this one
    cases: "RunCases"
    needed: Sequence[Result]  # those that `result.after` names
    preceding: Sequence[Result]  # those that its process may have run before it
    baseline: Baseline | None = None

    @property
    def case(self) -> Case:
        return self.cases.of([self.result])[0]


class RunCases:
    """Loads the cases of a run's results, as they are asked for."""

    def __init__(self, paths: "_RecordedPaths", settings: Settings) -> None:
        self._paths, self._selection = paths, selection_for(settings)
        self._loaded: dict[str, Case] = {}

    def of(self, results: Sequence[Result]) -> list[Case]:
        """Raises UsageError."""
        missing: dict[Path, list[str]] = defaultdict(list)
        for result in results:
            if result.id not in self._loaded:
                missing[self._paths.case_file(result)].append(result.id)
        for file, ids in missing.items():
            self._loaded.update(zip(ids, find_cases(file, ids, self._selection), strict=True))
        return [self._loaded[result.id] for result in results]


def load_failure(run: Path, case_id: str, options: argparse.Namespace) -> Failure:
    """`options` holds those of the command line, which outrank the run's. Raises UsageError."""
    info = read_info(run)
    results = {result.id: result for result in read_results(run)}
    result = _find_result(run, results, case_id)
    preceding = _preceding(results, result)
    baseline = load_baseline(options.against, result.id) if getattr(options, "against", None) else None
    if result.verdict == "unjudged":
        result = _as_diverged(run, result, baseline)
    elif not _is_failure(result):
        why = f": {result.findings[0].message.splitlines()[0]}" if result.findings else "."
        raise UsageError(
            printable(f'the verdict of {result.id} is "{result.verdict}", not a fault of the operator{why}')
        )
    info = with_paths(info, result)
    paths = _RecordedPaths(run, info)
    settings = _settings(info, paths, paths.root(paths.case_file(result)), options)
    project = replace(load_project(settings), known=KnownFailures(with_shipped=False))
    if absent := [earlier for earlier in result.after if earlier not in results]:
        raise UsageError(printable(f"{result.id} fails only after {some(absent)}, of which {run} has no result."))
    needed = [results[earlier] for earlier in result.after]
    cases = RunCases(paths, settings)
    cases.of([*needed, result])  # so that a case that is gone is named before any device is started
    return Failure(run, info, result, settings, project, cases, needed, preceding, baseline)


def _as_diverged(run: Path, result: Result, baseline: Baseline | None) -> Result:
    if baseline is None:
        advice = "If `diff` says that it diverged, name the old run with --against."
        raise UsageError(printable(f'the verdict of {result.id} is "unjudged", and nothing failed. {advice}'))
    differences = baseline.differences(result, KeptFolder(run))
    if not differences:
        raise UsageError(printable(f"{result.id} did not diverge between {baseline.run} and {run}."))
    return as_diverged(result, differences)


def _preceding(results: Mapping[str, Result], failure: Result) -> list[Result]:
    """Workers that share a card cannot be told apart, so with several of them this holds too much."""
    history: list[Result] = []
    for result in takewhile(lambda result: result is not failure, results.values()):
        if result.card != failure.card:
            continue
        ended_process = _is_failure(result) and (result.findings[0].kind in PROCESS_KINDS or result.op != failure.op)
        if ended_process:
            history.clear()
        else:
            history.append(result)
    return history


def _is_failure(result: Result) -> bool:
    return bool(result.findings) and result.findings[0].kind in FAILURE_KINDS


def _find_result(run: Path, results: Mapping[str, Result], case_id: str) -> Result:
    """The end of an id will do, if only one failure has it."""
    if case_id in results:
        return results[case_id]
    failed = [result.id for result in results.values() if _is_failure(result)]
    unjudged = [result.id for result in results.values() if result.verdict == "unjudged"]
    ending = f"/{case_id}"
    alike = [name for name in failed if name.endswith(ending)] or [name for name in unjudged if name.endswith(ending)]
    if len(alike) == 1:
        return results[alike[0]]
    if alike:
        hint = f" It could be {some(alike)}."
    elif failed:
        hint = suggest(case_id, failed[:5000]) or f" Its failures are {some(failed)}."
    else:
        hint = suggest(case_id, unjudged[:5000]) or " Nothing failed in it."
    raise UsageError(printable(f"{run} has no case {shown(case_id)}.{hint}"))


class _RecordedPaths:
    """Finds the files that a run names. A run is often copied from the machine that made it, so they may have moved."""

    def __init__(self, run: Path, info: RunInfo) -> None:
        self._folder = Path(info.folder or "")
        self._folders_here = [Path.cwd(), *run.absolute().parents]

    def find(self, recorded: str) -> Path | None:
        whole = self._folder / recorded
        places = [whole]
        if whole.is_relative_to(self._folder):
            places += [folder / whole.relative_to(self._folder) for folder in self._folders_here]
        if whole.parent.name == SHIPPED.name:
            places.append(SHIPPED / whole.name)
        # Unlike Path.exists, this does not raise for another user's folder.
        return next((place.absolute() for place in places if os.path.exists(place)), None)  # noqa: PTH110

    def case_file(self, result: Result) -> Path:
        if file := self.find(result.file):
            return file
        gone = f"the case file {self._folder / result.file} of {result.id} is gone."
        raise UsageError(printable(f"{gone} Put it back, or at {result.file}."))

    def plugin(self, recorded: str) -> str:
        if path := self.find(recorded):
            return str(path)
        raise UsageError(printable(f"the run's plugin {recorded} is gone. Put it back, or name it with --plugin."))

    def root(self, file: Path) -> Path:
        """Where no project lies around the case file, the run's root was found from its working folder."""
        root = find_root([file])
        if root in file.parents and SHIPPED not in file.parents:
            return root
        folder = self.find(".") or Path.cwd()
        root = find_root([folder])
        return root if folder.is_relative_to(root) else folder


def _settings(info: RunInfo, paths: _RecordedPaths, root: Path, options: argparse.Namespace) -> Settings:
    timeout = info.options.get("timeout")
    settings = Settings(
        root=root,
        backend=info.backend,
        device=info.device if info.options.get("device") else None,
        simulate=options.simulate,
        sim_soc=options.sim_soc,
        sim_cann=options.sim_cann,
        sim_fault=tuple(options.sim_fault),
        seed=info.seed,
        timeout=options.timeout or (timeout if isinstance(timeout, int | float) else None),
        standard=info.standard if info.options.get("standard") else None,
        plugin=tuple(options.plugin) or _plugins(info, paths, root),
        no_cache=True,
    )
    return _with_simulator(settings, info) if info.backend_info.needs_cann else settings


def _plugins(info: RunInfo, paths: _RecordedPaths, root: Path) -> tuple[str, ...]:
    """Executors that lay in the run's root folder needed no option there, but do under another root."""
    named = [paths.plugin(path) for path in info.options.get("plugin") or ()]
    loaded_anyway = [path.resolve() for path in (root / "executors", *map(Path, named))]
    executors = filter(None, map(paths.find, info.executors.values()))
    others = [str(file) for file in executors if not any(map(file.resolve().is_relative_to, loaded_anyway))]
    return tuple(dict.fromkeys([*others, *named]))


def _with_simulator(settings: Settings, info: RunInfo) -> Settings:
    """As the run had it, wherever the command line is silent."""
    if settings.simulate is None:
        is_reshaped = settings.sim_soc or settings.sim_cann or settings.sim_fault
        if _environment_names_simulator(info) and not is_reshaped:
            return settings
        settings = replace(settings, simulate=info.simulated)
    if not settings.simulate:
        return settings
    return replace(
        settings,
        sim_soc=settings.sim_soc or info.soc,
        sim_cann=settings.sim_cann or info.cann,
        sim_fault=settings.sim_fault or tuple(info.sim_faults),
    )


def _environment_names_simulator(info: RunInfo) -> bool:
    """Such a simulator may have been changed since, so the environment decides again."""
    was_named = info.simulated and not info.options.get("simulate") and "ASCEND_HOME_PATH" in info.environment
    return was_named and "ASCEND_HOME_PATH" in os.environ
