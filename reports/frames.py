"""Runs as pandas DataFrames, one row a case."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from ..common.text import printable
from .categories import gravest_category
from .counts import basis_of, excused_findings
from .families import family_of
from .rerun import Reruns
from .results import RESULTS_FILE, Finding, Metrics, Result, RunInfo
from .runs import RunError, parse_time, read_info, read_results
from .words import symptom_key

FAILING = ("fail", "crash", "timeout", "known")
# The operator was called, and something about it was checked.
TESTED = ("pass", "unjudged", *FAILING)

_BLOCK = 10_000
_TEXT = "object"
_COLUMNS = {
    **dict.fromkeys(("id", "op", "dtype", "shapes", "verdict", "category", "kinds", "symptom", "message"), _TEXT),
    "expected": _TEXT,
    "status": "Int64",
    **{name: "Int64" if kind is int else "float64" for name, kind in Metrics.__annotations__.items()},
    "standard": _TEXT,
    "standard_passed": "boolean",
    "workspace": "Int64",
    "seconds": "float64",
    "launch_seconds": "float64",
    "card": "Int64",
    "varies": "bool",
    "cached": "bool",
    **dict.fromkeys(("retry", "warnings", "overrides", "known", "file", "rerun"), _TEXT),
    **dict.fromkeys(("inputs_digest", "golden_digest", "outputs_digest"), _TEXT),
    **dict.fromkeys(("family", "basis", "excused"), _TEXT),
    "kernel_seconds": "float64",
    "launches": "Int64",
}
_NO_METRICS = (None,) * len(Metrics.__struct_fields__)


def symptom_of(result: Result) -> str | None:
    if result.findings:
        return symptom_key(result.findings[0])
    return None if result.verdict == "pass" else result.verdict


def _kinds(findings: list[Finding]) -> str | None:
    return ", ".join(dict.fromkeys(finding.kind for finding in findings)) if findings else None


def _row(result: Result) -> tuple[Any, ...]:
    findings, standard, digests = result.findings, result.standard, result.digests
    return (
        result.id,
        result.op,
        result.dtype,
        result.shapes,
        result.verdict,
        gravest_category(result) if result.verdict in FAILING else None,
        _kinds(findings),
        symptom_of(result),
        findings[0].message.partition("\n")[0] if findings else None,
        result.expected,
        result.status,
        *(msgspec.structs.astuple(result.metrics) if result.metrics else _NO_METRICS),
        standard.name if standard else None,
        standard.passed if standard else None,
        result.workspace,
        result.times.get("total"),
        result.times.get("launch"),
        result.card,
        result.varies,
        result.cached,
        result.retry,
        _kinds(result.warnings),
        "; ".join(result.overrides) or None,
        result.known,
        result.file,
        result.rerun,
        digests.inputs,
        digests.golden,
        digests.outputs,
        family_of(result.op),
        basis_of(result),
        _kinds(excused_findings(result)),
        result.times.get("kernel"),
        result.launches,
    )


def to_frame(results: Sequence[Result], columns: Iterable[str] = _COLUMNS) -> pd.DataFrame:
    types = {name: _COLUMNS[name] for name in columns}
    blocks = [
        pd.DataFrame(map(_row, results[start : start + _BLOCK]), columns=list(_COLUMNS), dtype=object)[list(types)]
        for start in range(0, len(results) or 1, _BLOCK)
    ]
    return pd.concat(blocks, ignore_index=True).astype(types)


def with_reruns(frame: pd.DataFrame, results: Sequence[Result], info: RunInfo) -> pd.DataFrame:
    commands = map(Reruns(info).command, results)
    return frame.assign(rerun=pd.Series(list(commands), index=frame.index, dtype=_TEXT))


def _sharing_repeats(results: Iterable[Result]) -> Iterator[Result]:
    """With one copy of what most results repeat."""
    checks: dict[tuple[str, ...], list[str]] = {}
    for result in results:
        result.op, result.file = sys.intern(result.op), sys.intern(result.file)
        result.checks = checks.setdefault(tuple(result.checks), result.checks)
        for finding in result.findings:
            if finding.map:
                finding.map.cells = list(map(sys.intern, finding.map.cells))
        yield result


@dataclass
class Run:
    """A run directory, read whole. Row i of `frame` is `results[i]`."""

    directory: Path
    info: RunInfo
    results: list[Result]

    @classmethod
    def read(cls, directory: Path) -> "Run":
        info = read_info(directory)
        # In the order of their ids, so that nothing depends on which worker finished first.
        results = sorted(_sharing_repeats(read_results(directory)), key=lambda result: result.id)
        for earlier, later in pairwise(results):
            if earlier.id == later.id:
                raise RunError(f"{directory / RESULTS_FILE} has two results for case {printable(later.id)}.")
        return cls(directory, info, results)

    @cached_property
    def frame(self) -> pd.DataFrame:
        return to_frame(self.results)

    def frame_with_reruns(self) -> pd.DataFrame:
        """Results record a command only where they fail. This has one for every case."""
        return with_reruns(self.frame, self.results, self.info)

    @property
    def name(self) -> str:
        return printable(self.directory.resolve().name)

    @property
    def complete(self) -> bool:
        """Also false for a run whose results were cut short after it finished, as by a broken upload."""
        return self.info.complete and len(self.results) >= (self.info.planned or 0)


def in_time_order(directories: Sequence[Path]) -> list[Path]:
    """Each run once, the oldest first; as given if one of them has no start time."""
    distinct = list({directory.resolve(): directory for directory in directories}.values())
    times = {directory: time for directory in distinct if (time := parse_time(read_info(directory).started))}
    return sorted(times, key=times.__getitem__) if len(times) == len(distinct) else distinct


def load_run(directory: str | os.PathLike[str]) -> pd.DataFrame:
    """One row for each case of a run, in the order of their ids. `attrs["run"]` holds `run.json`."""
    run = Run.read(Path(directory))
    frame = run.frame_with_reruns()
    frame.attrs["run"] = msgspec.to_builtins(run.info) | {"complete": run.complete}
    return frame


def load_runs(directories: Iterable[str | os.PathLike[str]]) -> pd.DataFrame:
    """The rows of several runs, the oldest first, with columns that say which run each row is from."""
    if isinstance(directories, str | os.PathLike):
        directories = [directories]
    frames = []
    for directory in in_time_order([Path(directory) for directory in directories]):
        run = Run.read(directory)
        started = pd.to_datetime(pd.Series(parse_time(run.info.started), index=run.frame.index, dtype=object), utc=True)
        facts = {key: getattr(run.info, key) for key in ("cann", "soc", "backend", "simulated")}
        frame = run.frame_with_reruns()
        frames.append(frame.assign(run=str(directory), started=started, complete=run.complete, **facts))
    if not frames:
        raise RunError("No run directory was given.")
    return pd.concat(frames, ignore_index=True)
