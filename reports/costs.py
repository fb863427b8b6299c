"""Large changes between two runs in what a call costs: its workspace, and its time on the device."""

from collections.abc import Callable, Sequence

import pandas as pd

from . import tables
from .outcomes import inputs_differ, was_refused
from .results import Result

Pair = tuple[Result | None, Result | None]
_Figures = tuple[float | None, float | None]

_LARGE_FACTOR = 2.0
_LARGE_WORKSPACE_STEP = 1 << 20
_LARGE_TIME_STEP = 0.05  # a busy host delays single launches by several milliseconds
_TYPICAL_TIME_STEP = 2e-5
_FEWEST_TOGETHER = 5


def workspaces(pairs: Sequence[Pair]) -> pd.DataFrame:
    return _measured(pairs, lambda old, new: (old.workspace, new.workspace))


def times(pairs: Sequence[Pair]) -> pd.DataFrame:
    return _measured(pairs, _seconds)


def clock_of(old: Result, new: Result) -> str:
    """The device's events leave out the host's delays, but can only be held against events."""
    return "kernel" if "kernel" in old.times and "kernel" in new.times else "launch"


def _seconds(old: Result, new: Result) -> _Figures:
    clock = clock_of(old, new)
    return old.times.get(clock), new.times.get(clock)


def _measured(pairs: Sequence[Pair], figures: Callable[[Result, Result], _Figures]) -> pd.DataFrame:
    """A row for each call that both runs made and measured, labelled with its place in `pairs`."""
    rows = {
        place: (new.id, new.op, new.dtype or tables.NO_DTYPE, *figures(old, new))
        for place, (old, new) in enumerate(pairs)
        if old and new and not (inputs_differ(old, new) or was_refused(old) or was_refused(new))
    }
    cases = pd.DataFrame(rows.values(), index=list(rows), columns=["id", "op", "dtype", "old", "new"])
    cases = cases.astype({"old": "float64", "new": "float64"}).dropna()
    return cases.assign(grew=cases["new"] > cases["old"], step=(cases["new"] - cases["old"]).abs())


def large_workspace_changes(cases: pd.DataFrame) -> pd.DataFrame:
    return cases[_is_large(cases, _LARGE_WORKSPACE_STEP)]


def large_time_changes(cases: pd.DataFrame) -> pd.DataFrame:
    """One timing is noisy: a short launch counts only when most cases of its operator and dtype move with it."""
    moved = _is_large(cases, _TYPICAL_TIME_STEP)
    cell = [cases["op"], cases["dtype"]]
    up, down = moved & cases["grew"], moved & ~cases["grew"]
    net_share_up = up.groupby(cell).transform("mean") - down.groupby(cell).transform("mean")
    with_the_most = (up & (net_share_up > 0.5)) | (down & (net_share_up < -0.5))
    are_enough = moved.groupby(cell).transform("size") >= _FEWEST_TOGETHER
    return cases[(with_the_most & are_enough) | _is_large(cases, _LARGE_TIME_STEP)]


def _is_large(cases: pd.DataFrame, step: float) -> "pd.Series[bool]":
    grew, shrank = cases["new"] >= _LARGE_FACTOR * cases["old"], cases["old"] >= _LARGE_FACTOR * cases["new"]
    return (grew | shrank) & (cases["step"] >= step)


def by_operator(changes: pd.DataFrame) -> list[tables.Row]:
    """For each operator and direction, how many cases moved, and the one that moved most."""
    groups = changes.sort_values("step", ascending=False, kind="stable").groupby(["op", "grew"], sort=False)
    table = groups.agg(cases=("id", "size"), id=("id", "first"), old=("old", "first"), new=("new", "first"))
    return tables.records(table.reset_index())
