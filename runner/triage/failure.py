"""Rebuilds a failed case, and the settings that it ran with, from a run directory."""

import argparse
import os
import shlex
from dataclasses import dataclass, replace
from pathlib import Path

from ...cases.discovery import SHIPPED
from ...cases.document import CaseFileError, shown
from ...cases.loader import load_cases
from ...cases.model import Case
from ...cases.selection import TIERS
from ...common.text import printable, some, suggest
from ...reports.known import KnownFailures
from ...reports.results import FAILURE_KINDS, Result, RunInfo
from ...reports.runs import RunError, read_info, read_results
from ..options import Settings, find_root
from ..project import Project, load_project


@dataclass(frozen=True)
class Failure:
    info: RunInfo
    result: Result
    settings: Settings
    project: Project  # without known failures, which would hide this one
    file: Path
    case: Case


def load_failure(run: Path, case_id: str, options: argparse.Namespace) -> Failure:
    """`options` holds those of the command line, which outrank the run's. Raises RunError or CaseFileError."""
    info = read_info(run)
    result = _find_result(run, case_id)
    if not result.findings or result.findings[0].kind not in FAILURE_KINDS:
        why = f": {result.findings[0].message.splitlines()[0]}" if result.findings else "."
        raise RunError(printable(f'the verdict of {result.id} is "{result.verdict}", not a fault of the operator{why}'))
    try:
        words = shlex.split(result.rerun or "")
    except ValueError:
        words = []
    file = _find_file(run, result, words)
    settings = _settings(info, file, words, options)
    project = replace(load_project(settings), known=KnownFailures())
    return Failure(info, result, settings, project, file, _find_case(file, result, settings))


def _find_result(run: Path, case_id: str) -> Result:
    """The end of an id will do, if only one failure has it."""
    found, failed = None, {}
    for result in read_results(run):
        found = result if result.id == case_id else found
        if result.findings and result.findings[0].kind in FAILURE_KINDS:
            failed[result.id] = result
    alike = [name for name in failed if name.endswith(f"/{case_id}")]
    if found or len(alike) == 1:
        return found or failed[alike[0]]
    hint = f" It could be {some(alike)}." if alike else suggest(case_id, list(failed)[:5000])
    hint = hint or (f" Its failures are {some(failed)}." if failed else " Nothing failed in it.")
    raise RunError(printable(f"{run} has no case {shown(case_id)}.{hint}"))


def _find_file(run: Path, result: Result, words: list[str]) -> Path:
    """A run is often copied from the machine that made it, so the paths that it records may be gone."""
    recorded = Path(words[2]) if len(words) > 2 else Path(result.file)
    places = [recorded, *(folder / result.file for folder in (Path(), *run.absolute().parents))]
    places += [SHIPPED / recorded.name] * (recorded.parent.name == SHIPPED.name)
    for place in places:
        if os.path.isfile(place):  # noqa: PTH113  (never raises)
            return place.absolute()
    raise RunError(printable(f"the case file {recorded} of {result.id} is gone. Put it back, or at {result.file}."))


def _settings(info: RunInfo, file: Path, words: list[str], options: argparse.Namespace) -> Settings:
    # The rerun command has the plugins' absolute paths.
    recorded = [word.removeprefix("--plugin=") for word in words if word.startswith("--plugin=")]
    timeout = info.options.get("timeout")
    settings = Settings(
        root=find_root([file]),
        backend=info.backend,
        device=info.options.get("device") and info.device,
        seed=info.seed,
        timeout=options.timeout or (timeout if isinstance(timeout, int | float) else None),
        standard=info.options.get("standard") and info.standard,
        plugin=tuple(options.plugin or recorded),
        no_cache=True,
    )
    # Executors that lay in the run's root folder need no option there, but do from another working folder.
    own = [path for path in info.executors.values() if Path(path).is_file() and not options.plugin]
    own = [path for path in own if Path(path).resolve().parent != (settings.root / "executors").resolve()]
    settings = replace(settings, plugin=tuple(dict.fromkeys([*settings.plugin, *own])))
    shape = {"sim_soc": options.sim_soc, "sim_cann": options.sim_cann, "sim_fault": tuple(options.sim_fault)}
    # A simulator that the environment named may have been changed, so the environment decides again.
    named = "--simulate" not in words and "ASCEND_HOME_PATH" in info.environment and "ASCEND_HOME_PATH" in os.environ
    simulate = options.simulate
    if simulate is None and info.backend != "torch":
        simulate = None if info.simulated and named and not any(shape.values()) else info.simulated
    if simulate and info.backend != "torch":
        ran = {"sim_soc": info.soc, "sim_cann": info.cann, "sim_fault": tuple(info.sim_faults)}
        shape = {name: given or ran[name] for name, given in shape.items()}
    return replace(settings, simulate=simulate, **shape)


def _find_case(file: Path, result: Result, settings: Settings) -> Case:
    # An id is the file's name, perhaps after some folders, and then the case's own.
    marks = [at for at in range(len(result.id)) if f"/{result.id}".startswith(f"/{file.stem}/", at)]
    names = [result.id[at + len(file.stem) + 1 :] for at in marks]
    for tier in TIERS[1:]:
        cases = {case.name: case for case in load_cases(file, replace(settings, tier=tier).selection()) or ()}
        if found := [cases[name] for name in names if name in cases]:
            return found[0]
    raise CaseFileError(printable(f"{file} no longer has the case {shown(result.id)}."))
