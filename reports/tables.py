"""The tables of a report, computed from a run's frame."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from ..common.text import some
from .counts import BASES, excused_findings, split_text
from .frames import FAILING, Run
from .known import FAILED
from .results import VERDICTS, Result
from .words import symptom_words

NO_DTYPE = "none"
ERRORS = ("max_abs", "max_rel", "max_ulp", "mere", "mare", "allowance_used")
# For each basis of a pass, the column that counts it.
PASS_COLUMNS = {basis: f"pass_{basis}" for basis in BASES}
_DTYPE_FAMILIES = ("float16", "bfloat16", "float32", "float64", "int", "uint", "bool", "complex", "float8", "hifloat")
_BLOCK = 5_000
_LISTED_VALUES = 8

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
    verdicts = {verdict: frame["verdict"] == verdict for verdict in VERDICTS}
    passes = {column: verdicts["pass"] & (frame["basis"] == basis) for basis, column in PASS_COLUMNS.items()}
    refused = verdicts["pass"] & ((frame["status"].fillna(0) != 0) | frame["expected"].eq("refusal"))
    cases = with_dtype(frame[["op", "dtype", *ERRORS]]).assign(
        cases=1, refused=refused, mismatches=failing_mismatches(frame), **verdicts, **passes
    )
    summaries = {
        **dict.fromkeys(("cases", *VERDICTS, "refused"), "sum"),
        **dict.fromkeys((*ERRORS, "mismatches"), "max"),
        **dict.fromkeys(passes, "sum"),
    }
    table = cases.groupby(["op", "dtype"]).agg(summaries)
    return table.loc[sorted(table.index, key=lambda cell: (cell[0], dtype_order(cell[1])))].reset_index()


def failed_count(table: pd.DataFrame) -> "pd.Series[int]":
    return table[list(FAILED)].sum(axis=1)


def failing_mismatches(frame: pd.DataFrame) -> "pd.Series[int]":
    return frame["mismatches"].where(frame["verdict"].isin(FAILING)).fillna(0).astype("int64")


def without_false_comfort(table: pd.DataFrame, mismatches: "pd.Series[int]", blank: float = math.nan) -> pd.DataFrame:
    """Errors leave out NaN and unwritten elements. Where that makes wrong elements look harmless, they give way."""
    has_wrong_elements = mismatches > 0
    harmless = {name: table[name] == 0 for name in ERRORS} | {"allowance_used": table["allowance_used"] <= 1}
    return table.assign(**{name: table[name].mask(has_wrong_elements & harmless[name], blank) for name in ERRORS})


def pass_split(row: Row) -> str:
    """What the passes of a row of the precision table rest on."""
    return split_text(Counter({basis: row[column] for basis, column in PASS_COLUMNS.items()}))


def largest_errors(frame: pd.DataFrame, precision: pd.DataFrame) -> list[Row]:
    """The rows of the precision table that have any error, the worst first. `holders` names each figure's case."""
    figures = [*ERRORS, "mismatches"]
    cases = with_dtype(frame[["id", "op", "dtype", *ERRORS]]).assign(mismatches=failing_mismatches(frame))
    holders = {name: _holders(cases, name) for name in figures}
    table = precision[(precision[figures] > 0).any(axis=1)]
    table = without_false_comfort(table, table["mismatches"]).assign(failed=failed_count(table))
    # The figure that says most about a row comes first, and its case stands for the row.
    telling = ["mismatches", "allowance_used", "max_ulp", "max_abs", "max_rel", "mare", "mere"]
    rows = records(table.assign(fails=table["failed"] > 0).sort_values(["fails", *telling], ascending=False))
    for row in rows:
        row["holders"] = {name: holders[name][row["op"], row["dtype"]] for name in telling if row[name]}
        row["id"] = next(iter(row["holders"].values()))
    return rows


def _holders(cases: pd.DataFrame, figure: str) -> dict[tuple[str, str], str]:
    """For each operator and dtype, the id of the case in which the figure is largest."""
    ordered = cases[cases[figure] > 0].sort_values(figure, ascending=False, kind="stable")
    largest = ordered.drop_duplicates(["op", "dtype"])
    return {(op, dtype): case_id for op, dtype, case_id in plain_rows(largest[["op", "dtype", "id"]])}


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
    return ", ".join(f"{count:,} {symptom_words(str(name))}" for name, count in counts.items())


def warning_groups(run: Run) -> list[Row]:
    """By kind and operator. `company` holds the texts that the cases have in the frame's column of warnings."""
    found = [
        (warning.kind, case.op, case.id, warning.message, company)
        for case, company in zip(run.results, run.frame["warnings"], strict=True)
        for warning in case.warnings
    ]
    groups = pd.DataFrame(found, columns=["kind", "op", "id", "message", "company"]).groupby(["kind", "op"])
    table = groups.agg(
        cases=("id", "nunique"),
        message=("message", "first"),
        messages=("message", "nunique"),
        company=("company", _distinct),
    )
    return records(table.reset_index())


def _distinct(texts: Iterable[str]) -> list[str]:
    return sorted(set(texts))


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
    """Each override, with the cases that it touched and those in which it excused a finding."""
    touched: Counter[str] = Counter()
    excused: Counter[str] = Counter()
    for result in run.results:
        if result.overrides:
            touched.update(set(result.overrides))
            excused.update(_excusing_reasons(result))
    written = [(str(override.get("reason", "")), as_settings(override)) for override in run.info.overrides]
    # An override in a case file may be known only by its reason.
    written += [(reason, "") for reason in touched if reason not in dict(written)]
    return [
        {"reason": reason, "scope": scope, "cases": touched[reason], "excused": excused[reason]}
        for reason, scope in written
    ]


def _excusing_reasons(result: Result) -> set[str]:
    reasons: set[str] = set()
    for finding in excused_findings(result):
        reasons.update([finding.excused_by] if finding.excused_by else result.overrides)
    return reasons


def as_settings(table: dict[str, Any]) -> str:
    """An override or a known failure in one line, without what explains it."""
    settings = {key: value for key, value in table.items() if key not in ("reason", "source", "shipped")}
    return "; ".join(f"{key}: {_as_text(value)}" for key, value in settings.items() if value is not None)


def _as_text(value: Any) -> str:
    if isinstance(value, list):
        return some(map(_as_text, value), _LISTED_VALUES)
    return f"({as_settings(value)})" if isinstance(value, dict) else str(value)
