"""Switches on the simulator's faults and quirks one at a time, and looks for a case that fails."""

import atexit
import contextlib
import multiprocessing
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import xxhash

from ... import simulator
from ...cases.selection import Selection
from ...common.names import operator_key
from ...common.random_ids import is_random
from ...reports.known import FAILED
from ...reports.results import Result
from ..node.declared import selection_for
from ..options import Settings

# These bring torch, which the parent of several workers does not need.
if TYPE_CHECKING:
    from ...cases.model import Case
    from ..pipeline.worker import Worker

Score = Literal["caught", "missed", "beyond the tier", "no cases", "tolerated", "false alarm"]
# A case has seen a fault even where a known-failure entry accepts what it saw.
_SAW_A_FAULT = (*FAILED, "known")
_SMALL_BYTES, _HUGE_BYTES = 1 << 20, 1 << 30


@dataclass
class Outcome:
    """An item of mutants.json. The last four fields describe the case that failed."""

    fault: str
    fault_class: str | None
    legal: bool
    result: Score
    cases_run: int = 0
    case: str | None = None
    checks: tuple[str, ...] = ()
    pattern: str | None = None
    message: str | None = None


def try_faults(
    names: Sequence[str], settings: Settings, paths: tuple[Path, ...], workers: int, random_only: bool = False
) -> Iterator[Outcome]:
    attempt = partial(_try_fault, settings, paths, random_only)
    if workers <= 1:
        yield from map(attempt, names)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(attempt, names)


def _try_fault(settings: Settings, paths: tuple[Path, ...], random_only: bool, name: str) -> Outcome:
    from ..pipeline.worker import open_worker

    fault = simulator.catalogue()[name]
    outcome = Outcome(name, fault.fault_class, fault.legal, "tolerated" if fault.legal else "missed")
    if fault.tier == "nightly" and settings.tier != "nightly":
        return replace(outcome, result="beyond the tier")
    clean = replace(settings, sim_soc=fault.soc or settings.sim_soc, sim_cann=fault.cann or settings.sim_cann)
    selection = selection_for(settings)
    ops = [key for key in map(operator_key, fault.ops) if selection.wants_op(key)]
    with open_worker(replace(clean, sim_fault=(name,))) as worker:
        cases = [pair for op in ops for pair in _cases(paths, replace(selection, ops=frozenset([op])))]
        if random_only:
            cases = [(case_id, case) for case_id, case in cases if is_random(case_id)]
        for case_id, case in sorted(cases, key=partial(_soonest_first, fault.tier)):
            result = worker.run(case, case_id, "")
            outcome.cases_run += 1
            if fault.legal and result.verdict in FAILED:
                return _decided(outcome, "false alarm", result)
            # A case that fails without the fault has caught nothing.
            if not fault.legal and result.verdict in _SAW_A_FAULT and not _fails(clean, case_id, case):
                return _decided(outcome, "caught", result)
    return outcome if cases else replace(outcome, result="no cases")


@cache
def _cases(paths: tuple[Path, ...], selection: Selection) -> list[tuple[str, "Case"]]:
    from ...cases.suite import load_suite

    return [(case_id, case) for _, case_id, case in load_suite(paths, selection)]


def _soonest_first(tier: str, pair: tuple[str, "Case"]) -> tuple[bool, bool, int]:
    """Shuffled, since neighbours are alike. Small cases go first, unless the fault needs huge ones."""
    case_id, case = pair
    is_too_small = tier == "nightly" and case.input_bytes < _HUGE_BYTES
    return is_too_small, case.input_bytes > _SMALL_BYTES, xxhash.xxh3_64_intdigest(case_id.encode())


def _fails(settings: Settings, case_id: str, case: "Case") -> bool:
    return _kept_worker(settings).run(case, case_id, "").verdict in _SAW_A_FAULT


@cache
def _kept_worker(settings: Settings) -> "Worker":
    """Kept from fault to fault, since starting one takes longer than most searches."""
    from ..pipeline.worker import open_worker

    kept = contextlib.ExitStack()
    atexit.register(kept.close)
    return kept.enter_context(open_worker(settings))


def _decided(outcome: Outcome, score: Score, result: Result) -> Outcome:
    first = result.findings[0]
    return replace(
        outcome,
        result=score,
        case=result.id,
        checks=tuple(dict.fromkeys(finding.kind for finding in result.findings)),
        pattern=first.pattern,
        message=first.message.split("\n")[0],
    )
