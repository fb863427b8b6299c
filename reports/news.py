"""What a reader of a nightly report looks for first: groups of failures and of lost cases, each with its age."""

from typing import Any

import pandas as pd

from .frames import FAILING, TESTED, Run
from .history import Loss, Night
from .known import FAILED
from .open_failures import Failure
from .tables import NO_DTYPE, Row, listed, records, with_dtype

NEW, OLD = "new", "old"
# The verdicts that a group can hold, in the order in which groups are shown.
STATES = {"failed": FAILED, "error": ("error",), "known": ("known",)}


def age_of(since: int, nights: list[Night]) -> str:
    """Without an earlier run, nothing is called new or old."""
    if len(nights) == 1:
        return ""
    return NEW if since == len(nights) - 1 else OLD


def since_text(index: int, nights: list[Night]) -> str:
    """Such as "tuesday (2026-03-03, CANN 9.0.0)"."""
    night = nights[index]
    text = f"{night.name} ({night.circumstances})" if night.circumstances else night.name
    return text if index else f"{text} or earlier"


def failure_groups(run: Run, since: dict[str, int], nights: list[Night]) -> list[Row]:
    """By operator and symptom, with the new, the old and the known cases apart. The new come first, then the larger."""
    frame = with_dtype(run.frame[run.frame["verdict"].isin((*FAILING, "error"))])
    state_of = {verdict: state for state, verdicts in STATES.items() for verdict in verdicts}
    frame = frame.assign(
        position=frame.index,
        state=frame["verdict"].map(state_of),
        since=frame["id"].map(since),
        age=ages(frame, frame["id"].map(since), nights),
        known=frame["known"].where(frame["known"].notna(), ""),
    )
    # The smallest case of a group is the easiest to debug.
    by_size = frame.sort_values("elements", kind="stable")
    table = by_size.groupby(["op", "symptom", "state", "age", "known"], sort=False).agg(
        cases=("id", "size"),
        since=("since", "min"),
        category=("category", "first"),
        position=("position", "first"),
        dtypes=("dtype", listed),
    )
    groups = records(table.reset_index())
    for group in groups:
        group["example"] = run.results[group.pop("position")]
        group["verdicts"] = STATES[group["state"]]
        group["label"] = _label(group["state"], group["age"])
    return sorted(groups, key=lambda group: (group["age"] != NEW, list(STATES).index(group["state"]), -group["cases"]))


def ages(frame: pd.DataFrame, since: "pd.Series[Any]", nights: list[Night]) -> "pd.Series[str]":
    """Of each case of the frame, or "". A known failure is no news, however young."""
    age = since.map({night: age_of(night, nights) for night in range(len(nights))}).astype(object)
    return age.where(age.notna() & (frame["verdict"] != "known"), "")


def _label(state: str, age: str) -> str:
    if state == "failed":
        return age or state
    return f"{age} {state}".strip()


def loss_groups(run: Run, losses: list[Loss], nights: list[Night]) -> list[Row]:
    """By operator and reason. The new come first, then the operators of which nothing is left, then the larger."""
    still_tested = set(run.frame.loc[run.frame["verdict"].isin(TESTED), "op"])
    members: dict[tuple[str, str, str], list[Loss]] = {}
    for loss in losses:
        members.setdefault((loss.result.op, loss.reason, age_of(loss.since, nights)), []).append(loss)
    groups: list[dict[str, Any]] = [
        {
            "op": op,
            "reason": reason,
            "age": age,
            "cases": len(lost),
            "since": min(loss.since for loss in lost),
            "dtypes": listed(loss.result.dtype or NO_DTYPE for loss in lost),
            "example": lost[0].result,
            "is_whole_operator": op not in still_tested,
        }
        for (op, reason, age), lost in members.items()
    ]
    return sorted(groups, key=lambda group: (group["age"] != NEW, not group["is_whole_operator"], -group["cases"]))


def untried_groups(untried: list[Failure]) -> list[Row]:
    """By operator and symptom, each with the case that failed last. The latest come first."""
    members: dict[tuple[str, str | None], list[Failure]] = {}
    for failure in sorted(untried, key=lambda failure: -failure.night):
        members.setdefault((failure.op, failure.symptom), []).append(failure)
    return [
        {
            "op": op,
            "symptom": symptom,
            "cases": len(failures),
            "last": failures[0].night,
            "dtypes": listed(failure.dtype or NO_DTYPE for failure in failures),
            "example": failures[0],
        }
        for (op, symptom), failures in members.items()
    ]


def as_sheet(groups: list[Row], columns: list[str], nights: list[Night]) -> pd.DataFrame:
    """The groups' own `columns`, then the night since which each has been so, and one of its cases."""
    rows = []
    for group in groups:
        night = nights[group["since"]]
        onset = (night.name, night.info.started, night.info.cann)
        rows.append((*(group[column] for column in columns), *onset, group["example"].id))
    return pd.DataFrame(rows, columns=[*columns, "since_run", "since_started", "since_cann", "example"])
