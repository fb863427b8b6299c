"""The report's table of cases."""

import math
from typing import Any

import pandas as pd

from . import news, tables
from .case_table import RERUN, Column, case_table, details_of
from .categories import CATEGORIES
from .frames import to_frame, with_reruns
from .known import FAILED
from .report import Report
from .results import Result
from .words import symptom_words

_ABSENT = "absent"  # in place of a verdict, for a case that earlier runs had
_VERDICT_ORDER = {**dict.fromkeys(FAILED, 0), "error": 1, _ABSENT: 2, "known": 3, "unjudged": 4, "pass": 5, "skip": 6}
_COLUMNS = [
    Column("verdict", "Verdict", "badge", filter=True),
    Column("id", "Case", "id"),
    Column("family", "Family", "hidden", filter=True),
    Column("op", "Operator", "hidden", filter=True),
    Column("dtype", "Dtype", filter=True),
    Column("shapes", "Shapes"),
    Column("symptom", "Symptom", filter=True),
    Column("category", "Category", "hidden", filter=True),
    Column("age", "Age", "hidden", filter=True),
    Column("since", "Since", "hidden"),
    Column("coverage", "Coverage", "hidden"),
    Column("loss", "Why lost", "hidden"),
    Column("basis", "Rests on", "hidden", filter=True),
    Column("official", "Standard", "hidden", filter=True),
    Column("standard", "Name of the standard", "hidden"),
    Column("warnings", "Warning", "hidden", filter=True),
    Column("known", "Known failure", "hidden"),
    Column("status", "Status", "hidden"),
    Column("mismatches", "Mismatches", "count"),
    Column("max_abs", "Max abs", "number", sort_by="max_abs_order"),
    Column("max_rel", "Max rel", "number", sort_by="max_rel_order"),
    Column("max_ulp", "Max ULP", "number", sort_by="max_ulp_order"),
    Column("allowance_used", "Allowance", "share", sort_by="allowance_used_order"),
]
_LAUNCHES = Column("launches", "Launches", "count")


def cases_of(report: Report, frame: pd.DataFrame) -> dict[str, Any]:
    """`frame` is the run's, with its reruns. The news come first, and then the failures with most mismatches."""
    absent = [loss.result for loss in report.losses if loss.is_absent]
    results = report.run.results + absent
    frame = pd.concat([frame, _absent_rows(report, absent)], ignore_index=True)
    frame = _with_ages(report, _in_words(tables.with_dtype(frame)))
    frame = _most_urgent_first(_with_telling_errors(frame))
    commands = zip(frame.index.tolist(), frame["rerun"].tolist(), strict=True)
    details = [[*details_of(results[position]), (RERUN, command)] for position, command in commands]
    columns = [*_COLUMNS, _LAUNCHES] if report.workload else _COLUMNS
    return case_table(frame, columns, details)


def _absent_rows(report: Report, absent: list[Result]) -> pd.DataFrame:
    return with_reruns(to_frame(absent), absent, report.run.info).assign(verdict=_ABSENT, symptom=None)


def _in_words(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.assign(
        symptom=frame["symptom"].map(symptom_words, na_action="ignore"),
        category=frame["category"].map(CATEGORIES).where(frame["verdict"].isin(FAILED)),
        official=frame["standard_passed"].astype(object).map({True: "passes", False: "fails"}),
        status=frame["status"].astype("string"),
    )


def _with_ages(report: Report, frame: pd.DataFrame) -> pd.DataFrame:
    ids, nights = frame["id"], report.nights
    reasons = {loss.result.id: loss.reason for loss in report.losses}
    since = ids.map(report.since | {loss.result.id: loss.since for loss in report.losses})
    told = range(len(nights)) if report.has_history else ()
    return frame.assign(
        since=since.map({night: report.since_text(night) for night in told}),
        age=news.ages(frame, since, nights),
        coverage=ids.map(dict.fromkeys(reasons, "lost")),
        loss=ids.map(reasons),
    )


def _with_telling_errors(frame: pd.DataFrame) -> pd.DataFrame:
    """An error that says nothing about a case's wrong elements is left blank, and sorts as the largest."""
    mismatches = tables.failing_mismatches(frame)
    order = tables.without_false_comfort(frame[list(tables.ERRORS)], mismatches, blank=math.inf)
    return tables.without_false_comfort(frame, mismatches).join(order.add_suffix("_order"))


def _most_urgent_first(frame: pd.DataFrame) -> pd.DataFrame:
    keys = pd.DataFrame(
        {
            "is_no_news": frame["age"] != news.NEW,
            "verdict": frame["verdict"].map(_VERDICT_ORDER),
            "mismatches": -tables.failing_mismatches(frame),
        }
    )
    return frame.loc[keys.sort_values(list(keys.columns)).index]
