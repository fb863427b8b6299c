"""What a run was made on, in words, and how two runs differ in that."""

from collections import defaultdict
from typing import Any, NamedTuple

from ..common.text import plural, some
from .frames import Run
from .results import RunInfo


class Difference(NamedTuple):
    what: str
    old: str
    new: str


def subject(info: RunInfo) -> str:
    if not info.backend_info.launches:
        return "Goldens only"
    if info.backend_info.takes_device and not info.cann:
        return f"torch on {info.device or 'an unknown device'}"
    return f"CANN {info.cann or 'of unknown version'} on {info.soc or 'an unknown SoC'}"


def headline_facts(info: RunInfo) -> dict[str, str]:
    facts = {"CANN": info.cann, "SoC": info.soc, "Driver": info.driver, "Back end": info.backend}
    return {name: value or "not recorded" for name, value in facts.items()}


def settings(info: RunInfo) -> dict[str, str]:
    """Whatever could explain a result."""
    facts = {
        "CANN": info.cann,
        "SoC": info.soc,
        "Product": info.product,
        "Driver": info.driver,
        "Back end": info.backend,
        "Device": info.device,
        "Install": info.install,
        "Overflow mode": info.overflow_mode,
        "Simulator faults": ", ".join(info.sim_faults),
        "Host": info.host,
        "Seed": str(info.seed),
        "Random cases for each operator": str(info.options.get("random") or ""),
        "Deciding standard": info.standard,
        "Shard": "{}/{}".format(*info.shard) if info.shard else None,
        "opconform": info.opconform,
        **info.versions,
        **info.environment,
        **{f"Executor of {op}": module for op, module in info.executors.items()},
    }
    return {name: value for name, value in facts.items() if value}


def libraries(info: RunInfo) -> dict[str, list[str]]:
    """The operators that each library supplied."""
    supplied = defaultdict(list)
    for op, library in sorted(info.libraries.items()):
        supplied[library].append(op)
    return dict(supplied)


def cautions(run: Run) -> list[str]:
    """What a reader must know before trusting the run's numbers."""
    info, found = run.info, []
    if info.simulated:
        faults = f" Faults switched on: {', '.join(info.sim_faults)}." if info.sim_faults else ""
        found.append(f"Simulated: this run used the CPU simulator, and says nothing about a real NPU.{faults}")
    if not run.complete:
        of = f" of {info.planned:,} planned" if info.planned else ""
        found.append(f"Unfinished: this run has {plural(len(run.results), 'result')}{of}.")
    if not info.backend_info.launches:
        found.append("No operator ran: this run only loaded the cases and computed their goldens.")
    if info.shard and info.shard[1] > 1:
        found.append("This is shard {}/{} of a run. Join the shards with opconform merge.".format(*info.shard))
    return [*found, *(f"Not loaded: {error}" for error in info.load_errors), *info.notes]


def differences(old: RunInfo, new: RunInfo) -> list[Difference]:
    before, after = settings(old), settings(new)
    changed = [name for name in before | after if before.get(name) != after.get(name)]
    return [
        *(Difference(name, before.get(name, ""), after.get(name, "")) for name in changed),
        *_moved_libraries(old, new),
        *_gone_and_added("Override", old.overrides, new.overrides),
        *_gone_and_added("Known failure", _own_known_failures(old), _own_known_failures(new)),
    ]


def _moved_libraries(old: RunInfo, new: RunInfo) -> list[Difference]:
    moved = defaultdict(list)
    for op in sorted(old.libraries.keys() & new.libraries.keys()):
        # The install's own path differs in every upgrade, and has a line of its own.
        was, now = (info.libraries[op].removeprefix(info.install or "") for info in (old, new))
        if was != now:
            moved[was, now].append(op)
    return [Difference(f"Library of {some(ops)}", *paths) for paths, ops in moved.items()]


def _own_known_failures(info: RunInfo) -> list[dict[str, Any]]:
    """The shipped ones follow from the release."""
    return [table for table in info.known_failures if not table.get("shipped")]


def _gone_and_added(what: str, old: list[dict[str, Any]], new: list[dict[str, Any]]) -> list[Difference]:
    gone = [Difference(what, _reason(table), "") for table in old if table not in new]
    return gone + [Difference(what, "", _reason(table)) for table in new if table not in old]


def _reason(table: dict[str, Any]) -> str:
    return str(table.get("reason", table))


def changed_prototypes(old: RunInfo, new: RunInfo) -> list[Difference]:
    if not (old.prototypes and new.prototypes):  # an install without headers has changed none
        return []
    in_both_runs = (old.prototypes.keys() | old.libraries.keys()) & (new.prototypes.keys() | new.libraries.keys())
    pairs = (Difference(op, old.prototypes.get(op, ""), new.prototypes.get(op, "")) for op in sorted(in_both_runs))
    return [pair for pair in pairs if "".join(pair.old.split()) != "".join(pair.new.split())]
