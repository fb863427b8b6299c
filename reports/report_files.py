"""A report as a page, Markdown and spreadsheets."""

from pathlib import Path
from typing import Any

import pandas as pd

from . import environment, grid, news, plots, tables, trends
from .categories import CATEGORIES
from .counts import BASES
from .frames import FAILING
from .render import render, writing_to
from .report import Report
from .report_cases import cases_of
from .sheets import write_csv, write_workbook
from .workload import REACHES, Workload

_SUMMARY_ROWS = 20
# Cells are what makes a workbook slow to write and open. The CSV has every column.
_SHEET_COLUMNS = [
    *("id", "op", "dtype", "shapes", "verdict", "category", "symptom", "message", "status", "elements", "mismatches"),
    *tables.ERRORS,
    *("standard_passed", "warnings", "overrides", "known", "rerun", "basis", "excused"),
]


def write_report(report: Report, out: Path) -> None:
    frame, context = report.run.frame_with_reruns(), _shared_context(report)
    with writing_to(out):
        render("report.html", out / "index.html", **context, **_page_context(report, frame))
        render("report.md", out / "summary.md", **context, worst=_worst_cells(report), most_rows=_SUMMARY_ROWS)
        render("precision.md", out / "precision.md", **context)
        write_csv(frame, out / "results.csv")
        write_csv(report.precision, out / "precision.csv")
        write_workbook(_sheets(report, frame), out / "results.xlsx")


def _shared_context(report: Report) -> dict[str, Any]:
    return {
        "report": report,
        "info": report.run.info,
        "subject": environment.subject(report.run.info),
        "facts": environment.headline_facts(report.run.info),
        "category_names": CATEGORIES,
        "cells": report.cells,
        "pass_split": tables.pass_split,
    }


def _page_context(report: Report, frame: pd.DataFrame) -> dict[str, Any]:
    lost = report.nights[-1].lost
    return {
        "cases": cases_of(report, frame),
        "families": grid.families(report.cells, lost),
        "outcomes": grid.OUTCOMES.values(),
        "dtypes": tables.listed([*report.precision["dtype"], *(dtype for _, dtype in lost)]),
        "bases": BASES,
        "failing_verdicts": FAILING,
        "histograms": plots.histograms(frame),
        "worst": plots.worst_by_operator(report.precision, report.largest_errors),
        "trends": trends.trends(report.nights) if report.has_history else [],
        "settings": environment.settings(report.run.info),
        "libraries": environment.libraries(report.run.info),
        "as_settings": tables.as_settings,
    }


def _worst_cells(report: Report) -> list[tables.Row]:
    def badness(cell: tables.Row) -> tuple[float, ...]:
        return cell["failed"], cell["error"], cell["known"], cell["mismatches"], cell["allowance_used"] or 0

    return sorted(report.cells, key=badness, reverse=True)[:_SUMMARY_ROWS]


def _sheets(report: Report, frame: pd.DataFrame) -> dict[str, pd.DataFrame]:
    sheets = {"Run": _about(report), "Summary": report.precision, "Details": frame[_SHEET_COLUMNS]}
    if report.workload:
        sheets["Details"] = frame[[*_SHEET_COLUMNS, "launches"]]
        sheets["Workload"] = _workload_sheet(report.workload)
    if report.has_history:
        nights = report.nights
        sheets["Trends"] = trends.trend_table(nights)
        sheets["Failures"] = news.as_sheet(report.groups, ["op", "symptom", "state", "age", "cases"], nights)
        sheets["Lost coverage"] = news.as_sheet(report.loss_groups, ["op", "reason", "age", "cases"], nights)
    return sheets


def _workload_sheet(workload: Workload) -> pd.DataFrame:
    rows = [
        (op, REACHES[reach], part.calls[reach], part.launches[reach], part.launches[reach] / max(workload.launches, 1))
        for op, part in workload.operators.items()
        for reach in part.reaches
    ]
    return pd.DataFrame(rows, columns=["op", "reach", "cases", "launches", "share_of_launches"])


def _about(report: Report) -> pd.DataFrame:
    info = report.run.info
    shipped = [usage.entry for usage in report.known if usage.entry.shipped]
    rows = [
        ("Result", report.outcome()[1]),
        *(("Note", caution) for caution in report.cautions),
        ("Started", info.started),
        *environment.settings(info).items(),
        *report.counts.items(),
        *((f"pass: {BASES[basis]}", count) for basis, count in report.passes.items() if count),
        *((CATEGORIES[category], count) for category, count in report.categories.items()),
        *(("Override", f"{row['reason']} ({row['scope']})") for row in report.overrides),
        *(("Known defect of CANN", entry.label) for entry in shipped),
    ]
    return pd.DataFrame(rows, columns=["item", "value"])
