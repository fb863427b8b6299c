"""The run before an upgrade. For a call with no golden, it stands for what is right."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from msgspec import structs

from ...cases.model import Case
from ...common.errors import UsageError
from ...common.text import printable
from ...reports.divergence import Difference, compare_kept
from ...reports.kept import KeptFolder, Store
from ...reports.results import Finding, Result, RunInfo
from ...reports.runs import read_info, read_results
from ..device.protocol import NodeError
from ..node.card import cards_for
from ..node.choose import TELLING_VARIABLES, Node, choose_node, installed_node
from ..options import Settings
from ..pipeline.trial import Job
from ..pipeline.worker import Worker
from ..project import Project

# A small output shows no crowd of rounding errors, so a search could slip from a fault to one of those.
_LEAST_SHARE_OF_ERROR = 1 / 16


@dataclass(frozen=True)
class Baseline:
    run: Path
    info: RunInfo
    result: Result  # of the case in question

    @property
    def values(self) -> Store:
        return KeptFolder(self.run)

    def differences(self, new: Result, values: Store) -> list[Difference]:
        """Raises UsageError where the values cannot be compared."""
        comparison = compare_kept(self.result, new, self.values, values)
        why = None if comparison else f'its verdict there is "{self.result.verdict}", with no values kept'
        if comparison and comparison.obstacle and not comparison.differences:
            why = comparison.obstacle.message
        if comparison is None or why:
            raise UsageError(printable(f"{new.id} cannot be held against {self.run}: {why}."))
        return comparison.differences


def load_baseline(run: Path, case_id: str) -> Baseline:
    """Raises UsageError."""
    info = read_info(run)
    results = [result for result in read_results(run) if result.id == case_id]
    if not results:
        raise UsageError(printable(f"--against: {run} has no result of {case_id}."))
    return Baseline(run, info, results[-1])


def as_diverged(result: Result, differences: list[Difference]) -> Result:
    if not differences:
        return result
    return structs.replace(result, verdict="fail", findings=[difference.finding for difference in differences])


class OldInstall:
    """The baseline's install, running beside the new one. It says whether a call is valid, and what it gives."""

    def __init__(self, worker: Worker, baseline: Baseline, error: float | None) -> None:
        self._worker, self._baseline = worker, baseline
        self._least_error = (error or 0.0) * _LEAST_SHARE_OF_ERROR

    def _run(self, job: Job) -> Result:
        settings = replace(self._worker.settings, seed=job.settings.seed)
        return self._worker.run_job(replace(job, settings=settings)).result

    def why_changed(self, case: Case, seed: int) -> str | None:
        """Why it is no longer the install that the baseline ran on."""
        was, then = self._baseline.result, self._baseline.info
        if self._worker.info.cann != then.cann:
            return f"it now holds CANN {self._worker.info.cann}, and held {then.cann}"
        now = self._run(Job(case, was.id, was.file, replace(self._worker.settings, seed=seed)))
        comparison = compare_kept(was, now, self._baseline.values, self._worker.held)
        if now.verdict != was.verdict or (comparison and comparison.differences):
            return "it no longer gives the case the result that it gave"
        return None

    def judged(self, job: Job, new: Result, values: Store) -> Result:
        """The new install's result. It fails only where the old one is sound."""
        if new.verdict in ("pass", "skip", "error"):
            return new
        old = self._run(job)
        if not self._is_sound(old):
            return structs.replace(new, verdict="error", findings=[Finding("case", "the old install fails it too")])
        comparison = compare_kept(old, new, self._worker.held, values) if new.verdict == "unjudged" else None
        found = comparison.differences if comparison else []
        return as_diverged(new, [one for one in found if one.error is None or one.error >= self._least_error])

    def _is_sound(self, old: Result) -> bool:
        """A call that reads out of bounds varies with the guard bands. One with too large an output leaves poison."""
        was = self._baseline.result
        has_new_warnings = {one.kind for one in old.warnings} - {one.kind for one in was.warnings} - {"slack"}
        return old.verdict == "unjudged" and not has_new_warnings and (was.varies or not old.varies)


@contextlib.contextmanager
def open_old_install(
    baseline: Baseline, settings: Settings, project: Project, error: float | None
) -> Iterator[OldInstall]:
    """`error` is how far off the case was, if it diverged. Raises NodeError."""
    info = baseline.info
    settings = replace(settings, simulate=info.simulated, sim_soc=None, sim_cann=None, sim_fault=())
    if info.simulated:
        settings = replace(settings, sim_soc=info.soc, sim_cann=info.cann, sim_fault=tuple(info.sim_faults))
    node = choose_node(settings) if info.simulated else _node_of(info)
    with (
        contextlib.closing(cards_for(settings, node)) as cards,
        contextlib.closing(Worker(settings, node, project, cards, checks_history=False)) as worker,
    ):
        yield OldInstall(worker, baseline, error)


def _node_of(info: RunInfo) -> Node:
    """With the run's own variables, and no library of the install that is sourced now. The cards stay today's."""
    if info.install is None:
        raise NodeError("the run names no install.")
    theirs = [name for name in TELLING_VARIABLES if name != "ASCEND_RT_VISIBLE_DEVICES"]
    environment = {name: value for name, value in os.environ.items() if name not in (*theirs, "ASCEND_AICPU_PATH")}
    environment |= {name: value for name, value in info.environment.items() if name in theirs}
    sourced = [os.environ.get("ASCEND_HOME_PATH", ""), *os.environ.get("ASCEND_CUSTOM_OPP_PATH", "").split(":")]
    roots = [Path(root).resolve() for root in sourced if root]
    folders = filter(None, environment.get("LD_LIBRARY_PATH", "").split(":"))
    kept = [folder for folder in folders if not any(map(Path(folder).resolve().is_relative_to, roots))]
    return installed_node(Path(info.install), environment | {"LD_LIBRARY_PATH": ":".join(kept)})
