"""`opconform mutants`: which of the simulator's faults the cases catch, and whether a legal quirk fails one."""

import argparse
import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from ... import simulator
from ...cases.selection import TIERS
from ...common.errors import UsageError
from ...common.names import operator_key
from ...common.text import suggest
from ..options import Settings, add_options, find_root
from ..triage.mutants import Outcome, try_faults

_FLAGS = ("--backend", "--sim-soc", "--sim-cann", "--op", "--tier", "--seed", "--timeout", "--max-case-bytes")
# Some faults hang, and simulated kernels are quick.
_TIMEOUTS = {"smoke": 15.0, "ci": 15.0, "nightly": None}
_MISSED, _NOTHING_SCORED = 1, 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="the cases to score; by default the shipped ones")
    parser.add_argument("--fault", action="append", default=[], metavar="NAME", help="only this one; repeatable")
    parser.add_argument("--only", choices=("faults", "quirks"), help="leave out the quirks, or the faults")
    add_options(parser.add_argument, (*_FLAGS, "--random", "--plugin", "--cache-dir", "--no-cache"))
    parser.add_argument("--random-only", action="store_true", help="try just the cases of --random")
    parser.add_argument("-n", type=int, default=1, metavar="N", help="try N faults at a time")
    parser.add_argument("--out", metavar="DIR", help="write mutants.json there")


def main(args: argparse.Namespace) -> int:
    paths = tuple(Path(path) for path in args.paths)
    settings = replace(Settings.from_options(args, find_root(paths)), simulate=True)
    settings = replace(settings, timeout=settings.timeout or _TIMEOUTS[settings.tier])
    if not settings.backend_info.needs_cann:
        raise UsageError("the simulator's faults are reached only through --backend aclnn or torch_npu.")
    if args.random_only and not settings.random:
        raise UsageError("--random-only needs --random N.")
    names = _chosen(args, settings)
    width, outcomes = max(map(len, names)), []
    for outcome in try_faults(names, settings, paths, args.n, args.random_only):
        outcomes.append(outcome)
        print(_line(outcome, width), flush=True)

    counts = Counter(outcome.result for outcome in outcomes)
    faults, quirks = counts["caught"] + counts["missed"], counts["tolerated"] + counts["false alarm"]
    print(f"\nSIMULATED. Faults caught: {counts['caught']} of {faults}.", end=" ")
    print(f"False alarms: {counts['false alarm']} of {quirks} quirks.")
    if counts["beyond the tier"] or counts["no cases"]:
        print(f"Not scored: {counts['beyond the tier']} need a larger tier, and {counts['no cases']} have no cases.")
    if args.out:
        _write(Path(args.out), outcomes)
    if counts["missed"] or counts["false alarm"]:
        return _MISSED
    return 0 if faults or quirks else _NOTHING_SCORED


def _chosen(args: argparse.Namespace, settings: Settings) -> list[str]:
    catalogue = simulator.catalogue()
    for name in args.fault:
        if name not in catalogue:
            raise UsageError(f'unknown fault "{name}".{suggest(name, catalogue)}')
    faults = [catalogue[name] for name in args.fault or catalogue if catalogue[name].tier in TIERS]
    if args.only:
        faults = [fault for fault in faults if fault.legal == (args.only == "quirks")]
    if ops := set(map(operator_key, settings.op)):
        faults = [fault for fault in faults if ops.intersection(map(operator_key, fault.ops))]
    if not faults:
        raise UsageError("the simulator has no fault or quirk that these options select.")
    return [fault.name for fault in faults]


def _line(outcome: Outcome, width: int) -> str:
    kind = "quirk" if outcome.legal else outcome.fault_class or ""
    result = outcome.result.upper() if outcome.result in ("missed", "false alarm") else outcome.result
    line = f"{outcome.fault:{width}}  {kind:5}  {result}"
    return f"{line} by {' and '.join(outcome.checks)} in {outcome.case}" if outcome.case else line


def _write(folder: Path, outcomes: Sequence[Outcome]) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "mutants.json").write_text(json.dumps(list(map(asdict, outcomes)), indent=1) + "\n")
    except OSError as error:
        raise UsageError(f"{folder} cannot be written: {error.strerror}.") from None
