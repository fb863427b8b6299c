"""The tables of a report, computed from a run's frame."""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from .frames import FAILING, Run
from .known import FAILED
from .results import VERDICTS

NO_DTYPE = "none"
ERRORS = ("max_abs", "max_rel", "max_ulp", "mere", "mare", "allowance_used")
_DTYPE_FAMILIES = ("float16", "bfloat16", "float32", "float64", "int", "uint", "bool", "complex", "float8", "hifloat")
_BLOCK = 5_000

Row = dict[Any, Any]


def plain_rows(frame: pd.DataFrame) -> Iterator[tuple[Any, ...]]:
    """Rows of Python's own values, with None for whatever is missing."""
    for start in range(0, len(frame), _BLOCK):
        block: Any = frame.iloc[start : start + _BLOCK]
        yield from zip(*(block[name].to_numpy(dtype=object, na_value=None).tolist() for name in block), strict=True)


def records(frame: pd.DataFrame) -> list[Row]:
    names = list(frame.columns)
    return [dict(zip(names, row, strict=True)) for row in plain_rows(frame)]


def dtype_order(dtype: str) -> tuple[int, bool, int, str]:
    """The common floats first, then family by family, each from narrow to wide."""
    ranks = (rank for rank, family in enumerate(_DTYPE_FAMILIES) if dtype.startswith(family))
    return next(ranks, len(_DTYPE_FAMILIES)), dtype == NO_DTYPE, len(dtype), dtype


def with_dtype(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(dtype=frame["dtype"].mask(frame["dtype"].isna(), NO_DTYPE))


def listed(values: Iterable[str]) -> list[str]:
    return sorted(set(values), key=dtype_order)


def precision_table(frame: pd.DataFrame) -> pd.DataFrame:
    """For each operator and dtype: how many cases had each verdict, and the largest of each error."""
    counts = {verdict: frame["verdict"] == verdict for verdict in VERDICTS}
    refused = counts["pass"] & ((frame["status"].fillna(0) != 0) | frame["expected"].eq("refusal"))
    groups = with_dtype(frame[["op", "dtype", *ERRORS]]).assign(cases=1, refused=refused, **counts)
    by_cell = groups.groupby(["op", "dtype"])
    table = by_cell[["cases", *VERDICTS, "refused"]].sum().join(by_cell[list(ERRORS)].max())
    return table.loc[sorted(table.index, key=lambda cell: (cell[0], dtype_order(cell[1])))].reset_index()


def failed_count(table: pd.DataFrame) -> "pd.Series[int]":
    return table[list(FAILED)].sum(axis=1)


def failure_groups(run: Run, is_new: "pd.Series[bool]") -> list[Row]:
    """Failures and errors by operator and symptom: the new first, then the larger, and the known last."""
    frame = with_dtype(run.frame).assign(new=is_new, accepted=run.frame["verdict"] == "known")
    frame = frame[frame["verdict"].isin((*FAILING, "error"))]
    # The smallest case of a group is the easiest to debug.
    frame = frame.sort_values(["new", "elements"], ascending=[False, True], kind="stable")
    frame = frame.assign(position=frame.index, state=frame["verdict"].mask(frame["verdict"].isin(FAILED), "failed"))
    groups = records(
        frame.groupby(["op", "symptom", "state"], sort=False)
        .agg(
            cases=("id", "size"),
            new=("new", "sum"),
            category=("category", "first"),
            position=("position", "first"),
            dtypes=("dtype", listed),
        )
        .reset_index()
    )
    for group in groups:
        group["example"] = run.results[group.pop("position")]
    states = ("failed", "error", "known")
    return sorted(groups, key=lambda group: (not group["new"], states.index(group["state"]), -group["cases"]))


def reason_groups(frame: pd.DataFrame) -> list[Row]:
    """Cases without a verdict, by operator and kind of reason, each with one of its messages."""
    groups = with_dtype(frame).groupby(["verdict", "symptom", "op"])
    table = groups.agg(
        cases=("id", "size"), message=("message", "first"), messages=("message", "nunique"), dtypes=("dtype", listed)
    )
    return records(table.reset_index())


def totals(groups: list[Row], key: str) -> str:
    """Such as "12 too large, 3 not supported"."""
    counts = pd.DataFrame(groups).groupby(key)["cases"].sum().sort_values(ascending=False, kind="stable")
    return ", ".join(f"{count:,} {str(name).replace('_', ' ')}" for name, count in counts.items())


def warning_groups(run: Run) -> list[Row]:
    found = [(warning.kind, case.op, case.id, warning.message) for case in run.results for warning in case.warnings]
    groups = pd.DataFrame(found, columns=["kind", "op", "id", "message"]).groupby(["kind", "op"])
    return records(groups.agg(cases=("id", "nunique"), message=("message", "first")).reset_index())


def standard_table(frame: pd.DataFrame) -> list[Row]:
    """For each recorded standard and operator, how often it agrees with the verdict."""
    judged = frame[frame["standard"].notna() & frame["verdict"].isin(("pass", *FAILING))]
    ours, theirs = judged["verdict"] == "pass", judged["standard_passed"].astype(bool)
    outcomes = judged[["standard", "op"]].assign(
        both_pass=ours & theirs, both_fail=~ours & ~theirs, only_we_fail=~ours & theirs, only_it_fails=ours & ~theirs
    )
    rows = records(outcomes.groupby(["standard", "op"]).sum().reset_index())
    return sorted(rows, key=lambda row: -row["only_we_fail"] - row["only_it_fails"])


def override_table(run: Run) -> list[Row]:
    """Each override, with the number of cases that it touched. One made in a case file is known by its reason."""
    uses = pd.Series([reason for result in run.results for reason in result.overrides], dtype=object).value_counts()
    written = list(run.info.overrides)
    reasons = [str(override.get("reason", "")) for override in written]
    written += [{"reason": reason} for reason in uses.index if reason not in reasons]
    return [
        {
            "reason": (reason := str(override.get("reason", ""))),
            "scope": as_settings(override),
            "cases": int(uses.get(reason, 0)),
        }
        for override in written
    ]


def as_settings(table: dict[str, Any]) -> str:
    """An override or a known failure in one line, without its reason."""

    def text(value: Any) -> str:
        if isinstance(value, list):
            return ", ".join(map(text, value[:8])) + (f" and {len(value) - 8:,} more" if len(value) > 8 else "")
        return f"({as_settings(value)})" if isinstance(value, dict) else str(value)

    return "; ".join(f"{key}: {text(value)}" for key, value in table.items() if key != "reason" and value is not None)
