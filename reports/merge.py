"""Joining the shards of a run."""

import itertools
import os
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from ..common.text import some
from .identity import caveats, differences
from .kept import KeptFolder
from .results import LOGS_FOLDER, RESULTS_FILE, RunInfo
from .runs import RunError, parse_time, read_info, read_lines, write_info

T = TypeVar("T")

# Hosts of one pool may differ in these. The first shard's value is kept, and the others are noted.
_MAY_DIFFER = ("soc", "driver", "opconform", "versions", "environment")


def merge_runs(directories: Sequence[Path], out: Path, partial: bool = False) -> tuple[RunInfo, int]:
    """Write one run to `out`, all or nothing. Returns its description and the number of results."""
    shards = sorted(((path, read_info(path)) for path in directories), key=lambda shard: shard[1].shard or (0, 0))
    _check_agreement(shards)
    gaps = _missing_shards(shards)
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise RunError(f"{out} already exists, and a run never overwrites another. Choose a new --out.")

    staging = out.resolve().parent / f".{out.resolve().name}.merging-{os.getpid()}"
    try:
        staging.mkdir(parents=True)
        counts = _join_results([path for path, _ in shards], staging / RESULTS_FILE)
        for path, info in shards:
            if not info.complete or counts[path] < (info.planned or 0):
                gaps.append(f"{path} is unfinished.")
        if gaps and not partial:
            raise RunError(f"{' '.join(gaps)} Finish the shards, or pass --partial for a run marked as unfinished.")
        merged = _joined_info(shards, gaps)
        for path, _ in shards:
            if (path / LOGS_FOLDER).is_dir():
                shutil.copytree(path / LOGS_FOLDER, staging / LOGS_FOLDER, dirs_exist_ok=True)
            KeptFolder(path).copy_to(staging)
        write_info(staging, merged)
        staging.replace(out.resolve())
    except OSError as error:
        raise RunError(f"{out} cannot be written: {error.strerror or error}.") from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)
    return merged, counts.total()


def _check_agreement(shards: list[tuple[Path, RunInfo]]) -> None:
    # In pairs, since a shard with no digests agrees with two that differ in theirs.
    for (one_path, one), (other_path, other) in itertools.combinations(shards, 2):
        for difference in differences(one, other):
            where = f"{one_path} and {other_path} differ{difference.details}"
            if difference.aspect.quotable:
                where = f"{one_path} has {difference.first}, and {other_path} has {difference.second}"
            raise RunError(f"The shards have different {difference.aspect.plural}: {where}.")


def _missing_shards(shards: list[tuple[Path, RunInfo]]) -> list[str]:
    found: dict[tuple[int, int], Path] = {}
    for path, info in shards:
        shard = info.shard or (1, 1)
        if shard in found:
            what = f"both shard {shard[0]}/{shard[1]}" if info.shard else "whole runs, made without --shard"
            raise RunError(f"{found[shard]} and {path} are {what}.")
        found[shard] = path
    totals = {total for _, total in found}
    if len(totals) > 1:
        listed = some((f"{path} is {index}/{total}" for (index, total), path in found.items()), 8)
        raise RunError(f"The shards were split in different ways: {listed}.")
    total = totals.pop()
    missing = [f"{index}/{total}" for index in range(1, total + 1) if (index, total) not in found]
    if not missing:
        return []
    return [f"Shard {missing[0]} is missing." if len(missing) == 1 else f"Shards {some(missing, 32)} are missing."]


def _join_results(directories: list[Path], target: Path) -> Counter[Path]:
    origins: dict[str, Path] = {}
    with target.open("wb") as file:
        for directory in directories:
            for result, line in read_lines(directory):
                if result.id in origins:
                    raise RunError(f"Case {result.id} is in both {origins[result.id]} and {directory}.")
                origins[result.id] = directory
                file.write(line + b"\n")
    return Counter(origins.values())


def _distinct(items: Iterable[T]) -> list[T]:
    return list({repr(item): item for item in items}.values())


def _joined_info(shards: list[tuple[Path, RunInfo]], gaps: list[str]) -> RunInfo:
    infos = [info for _, info in shards]
    first = infos[0]
    joined: dict[str, Any] = {}
    for key in ("overrides", "known_failures", "load_errors", "notes"):
        joined[key] = _distinct(item for info in infos for item in getattr(info, key))
    for key in ("libraries", "prototypes", "executors"):
        joined[key] = {op: value for info in reversed(infos) for op, value in getattr(info, key).items()}
    for key in _MAY_DIFFER:
        values = _distinct(getattr(info, key) for info in infos)
        if len(values) > 1:
            joined["notes"].append(f"The shards differ in {key}: {some(map(str, values), 8)}.")
    joined["notes"] += _distinct(note for info in infos for note in caveats(first, info))
    if gaps:
        joined["notes"].append(" ".join(gaps))

    def moment(text: str) -> datetime:
        return parse_time(text) or datetime.now().astimezone()

    every_shard = len(infos) == (first.shard or (1, 1))[1]
    planned = [info.planned for info in infos if info.planned is not None]
    return msgspec.structs.replace(
        first,
        **joined,
        complete=not gaps,
        shard=None,
        identity=first.identity if all(info.identity for info in infos) else {},
        options={key: value for key, value in first.options.items() if key != "shard"},
        planned=sum(planned) if every_shard and len(planned) == len(infos) else None,
        host=", ".join(_distinct(info.host for info in infos if info.host)),
        started=min((info.started for info in infos), key=moment),
        finished=None if gaps else max((info.finished for info in infos if info.finished), key=moment, default=None),
    )
