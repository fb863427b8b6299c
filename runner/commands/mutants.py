"""`opconform mutants`: which of the simulator's faults the cases catch, and whether a legal quirk fails one."""

import argparse
import atexit
import contextlib
import json
import multiprocessing
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from ... import simulator
from ...cases.document import CaseFileError
from ...cases.selection import TIERS, Selection
from ...common.names import operator_key
from ...common.text import suggest
from ...reports.known import FAILED
from ..options import Settings, add_options, find_root

if TYPE_CHECKING:
    from ...cases.model import Case
    from ...reports.results import Result
    from ..pipeline.worker import Worker

_FLAGS = ("--backend", "--sim-soc", "--sim-cann", "--op", "--tier", "--seed", "--timeout", "--max-case-bytes")
# Some faults hang, and simulated kernels are quick.
_TIMEOUTS = {"smoke": 15.0, "ci": 15.0, "nightly": None}
_SMALL_BYTES = 1 << 20


@dataclass
class Outcome:
    fault: str
    fault_class: str | None
    legal: bool
    result: str  # caught, missed, beyond the tier, no cases, tolerated or false alarm
    cases_run: int = 0
    case: str | None = None
    checks: tuple[str, ...] = ()
    pattern: str | None = None
    message: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="the cases to score; by default the shipped ones")
    parser.add_argument("--fault", action="append", default=[], metavar="NAME", help="only this one; repeatable")
    parser.add_argument("--only", choices=("faults", "quirks"), help="leave out the quirks, or the faults")
    add_options(parser.add_argument, (*_FLAGS, "--plugin", "--cache-dir", "--no-cache"))
    parser.add_argument("-n", type=int, default=1, metavar="N", help="try N faults at a time")
    parser.add_argument("--out", metavar="DIR", help="write mutants.json there")


def main(args: argparse.Namespace) -> int:
    paths = tuple(Path(path) for path in args.paths)
    settings = replace(Settings.from_options(args, find_root(paths)), simulate=True)
    settings = replace(settings, timeout=settings.timeout or _TIMEOUTS[settings.tier])
    if settings.backend not in ("aclnn", "torch_npu"):
        raise CaseFileError("the simulator's faults are reached only through --backend aclnn or torch_npu.")
    names = _chosen(args, settings)
    width, outcomes = max(map(len, names)), []
    for outcome in _outcomes(names, settings, paths, args.n):
        outcomes.append(outcome)
        how = f"by {' and '.join(outcome.checks)} in {outcome.case}" if outcome.case else ""
        result = outcome.result.upper() if outcome.result in ("missed", "false alarm") else outcome.result
        kind = "quirk" if outcome.legal else outcome.fault_class or ""
        print(f"{outcome.fault:{width}}  {kind:5}  {result} {how}".rstrip(), flush=True)

    def count(*results: str) -> int:
        return sum(outcome.result in results for outcome in outcomes)

    scored, quirks = count("caught", "missed"), count("tolerated", "false alarm")
    print(f"\nSIMULATED. Faults caught: {count('caught')} of {scored}.", end=" ")
    print(f"False alarms: {count('false alarm')} of {quirks} quirks.")
    if count("beyond the tier", "no cases"):
        print(f"Not scored: {count('beyond the tier')} need a larger tier, and {count('no cases')} have no cases.")
    if args.out:
        try:
            Path(args.out).mkdir(parents=True, exist_ok=True)
            Path(args.out, "mutants.json").write_text(json.dumps(list(map(asdict, outcomes)), indent=1) + "\n")
        except OSError as error:
            raise CaseFileError(f"{args.out} cannot be written: {error.strerror}.") from None
    return 1 if count("missed", "false alarm") else 0 if scored + quirks else 5


def _chosen(args: argparse.Namespace, settings: Settings) -> list[str]:
    catalogue = simulator.catalogue()
    for name in args.fault:
        if name not in catalogue:
            raise CaseFileError(f'unknown fault "{name}".{suggest(name, catalogue)}')
    ops = set(map(operator_key, settings.op))
    names = [
        name
        for name in args.fault or catalogue
        if catalogue[name].tier in TIERS
        and args.only != ("faults" if catalogue[name].legal else "quirks")
        and (not ops or ops & set(map(operator_key, catalogue[name].ops)))
    ]
    if not names:
        raise CaseFileError("the simulator has no fault or quirk that these options select.")
    return names


def _outcomes(names: list[str], settings: Settings, paths: tuple[Path, ...], workers: int) -> Iterator[Outcome]:
    attempt = partial(_try, settings, paths)
    if workers <= 1:
        yield from map(attempt, names)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")) as pool:
        yield from pool.map(attempt, names)


@cache
def _cases(paths: tuple[Path, ...], selection: Selection) -> list[tuple[str, "Case"]]:
    from ...cases.suite import load_suite

    return [(case_id, case) for _, case_id, case in load_suite(paths, selection)]


def _try(settings: Settings, paths: tuple[Path, ...], name: str) -> Outcome:
    from ..pipeline.worker import open_worker

    fault = simulator.catalogue()[name]
    outcome = Outcome(name, fault.fault_class, fault.legal, "tolerated" if fault.legal else "missed")
    if fault.tier == "nightly" and settings.tier != "nightly":
        return replace(outcome, result="beyond the tier")
    clean = replace(settings, sim_soc=fault.soc or settings.sim_soc, sim_cann=fault.cann or settings.sim_cann)
    selection = settings.selection()
    ops = [key for key in map(operator_key, fault.ops) if selection.wants_op(key)]
    with open_worker(replace(clean, sim_fault=(name,))) as worker:
        cases = [pair for op in ops for pair in _cases(paths, replace(selection, ops=frozenset([op])))]
        for case_id, case in sorted(cases, key=partial(_soonest_first, fault.tier)):
            result = worker.run(case, case_id, "")
            outcome.cases_run += 1
            # A case that fails without the fault has caught nothing.
            if result.verdict in FAILED and (fault.legal or _passes(clean, case_id, case)):
                return _decided(outcome, result)
    return outcome if cases else replace(outcome, result="no cases")


def _soonest_first(tier: str, pair: tuple[str, "Case"]) -> tuple[bool, bool, int]:
    """Shuffled, since neighbours are alike. Small cases go first, unless the fault needs huge ones."""
    case_id, case = pair
    return (
        tier == "nightly" and case.input_bytes < 1 << 30,
        case.input_bytes > _SMALL_BYTES,
        xxhash.xxh3_64_intdigest(case_id.encode()),
    )


def _passes(settings: Settings, case_id: str, case: "Case") -> bool:
    return _clean_worker(settings).run(case, case_id, "").verdict not in FAILED


@cache
def _clean_worker(settings: Settings) -> "Worker":
    """Kept from fault to fault, since starting one takes longer than most searches."""
    from ..pipeline.worker import open_worker

    kept = contextlib.ExitStack()
    atexit.register(kept.close)
    return kept.enter_context(open_worker(settings))


def _decided(outcome: Outcome, result: "Result") -> Outcome:
    first = result.findings[0]
    return replace(
        outcome,
        result="false alarm" if outcome.legal else "caught",
        case=result.id,
        checks=tuple(dict.fromkeys(finding.kind for finding in result.findings)),
        pattern=first.pattern,
        message=first.message.split("\n")[0],
    )
