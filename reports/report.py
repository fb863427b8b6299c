"""The precision report of a run: a page, spreadsheets, Markdown and a table for the terminal."""

from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any

import pandas as pd

from ..common.text import plural
from . import environment, plots, tables
from .case_table import Column, case_table, details_of
from .frames import CATEGORIES, Run, in_time_order
from .history import History
from .known import FAILED, KnownFailures
from .render import number, render, share, writing_to
from .results import VERDICTS
from .sheets import write_csv, write_workbook
from .text_table import text_table

_TERMINAL_ROWS = 150
_SUMMARY_ROWS = 20
_VERDICT_ORDER = {verdict: rank for rank, verdict in enumerate((*FAILED, "error", "known", "pass", "skip"))}
# Cells are what makes a workbook slow to write and open. The CSV has every column.
_SHEET_COLUMNS = [
    *("id", "op", "dtype", "shapes", "verdict", "category", "symptom", "message", "status", "elements", "mismatches"),
    *tables.ERRORS,
    *("standard_passed", "warnings", "overrides", "known", "rerun"),
]
_PAGE_COLUMNS = [
    Column("verdict", "Verdict", "badge", filter=True),
    Column("id", "Case", "id"),
    Column("op", "Operator", "hidden", filter=True),
    Column("dtype", "Dtype", filter=True),
    Column("shapes", "Shapes"),
    Column("symptom", "Symptom", filter=True),
    Column("category", "Category", "hidden", filter=True),
    Column("official", "Standard", "hidden", filter=True),
    Column("age", "Age", "hidden", filter=True),
    Column("warnings", "Warning", "hidden", filter=True),
    Column("status", "Status", "hidden"),
    Column("max_abs", "Max abs", "number"),
    Column("max_rel", "Max rel", "number"),
    Column("max_ulp", "Max ULP", "number"),
    Column("allowance_used", "Allowance", "share"),
]


class Report:
    """The latest of the runs, with the others as its history."""

    def __init__(self, directories: Sequence[Path]) -> None:
        *earlier, latest = in_time_order(directories)
        self.history = History()
        for directory in earlier:
            self.history.add(Run.read(directory))
        self.run = Run.read(latest)
        self.is_new = self.history.is_new(self.run)
        self.history.add(self.run)

        frame = self.run.frame
        self.precision = self.history.points[-1].table
        self.counts: dict[str, int] = {verdict: int(self.precision[verdict].sum()) for verdict in VERDICTS}
        self.failed = sum(self.counts[verdict] for verdict in FAILED)
        by_category = frame.loc[frame["verdict"].isin(FAILED), "category"].value_counts()
        self.categories = {category: int(by_category.get(category, 0)) for category in CATEGORIES}
        self.cautions = environment.cautions(self.run) + self.history.mixed()
        self.groups = tables.failure_groups(self.run, self.is_new)
        self.cells = tables.records(self.precision.assign(failed=tables.failed_count(self.precision)))
        self.standards = tables.standard_table(frame)
        self.skips = tables.reason_groups(frame[frame["verdict"] == "skip"])
        self.warnings = tables.warning_groups(self.run)
        self.overrides = tables.override_table(self.run)
        self.known = KnownFailures.from_written(self.run.info.known_failures).usage(self.run.results, self.run.info)
        self.stale = [text for usage in self.known if (text := usage.stale())]

    def outcome(self) -> tuple[str, str]:
        """A tone (good, warn or bad) and a headline."""
        counts, ran = self.counts, len(self.run.results) - self.counts["skip"]
        prefix = "" if self.run.complete else "Unfinished: "
        if self.failed:
            new = f", {self.is_new.sum():,} of them new" if self.is_new.any() else ""
            return "bad", f"{prefix}{self.failed:,} of {plural(ran, 'case')} failed{new}"
        if counts["error"]:
            return "bad", f"{prefix}{counts['error']:,} of {plural(ran, 'case')} could not be judged"
        if not ran:
            return "warn", f"{prefix}No case ran"
        passed = "had a golden computed" if self.run.info.backend == "none" else "passed"
        text = f"{prefix}{plural(counts['pass'], 'case')} {passed}"
        text += f", with {plural(counts['known'], 'known failure')}" if counts["known"] else ""
        if self.run.info.load_errors:
            return "bad", f"{text}, but {plural(len(self.run.info.load_errors), 'case file')} could not be loaded"
        return "good" if self.run.complete and self.run.info.backend != "none" else "warn", text

    def write(self, out: Path) -> None:
        context = self._context()
        with writing_to(out):
            render("report.html", out / "index.html", **context, **self._page_context())
            render("report.md", out / "summary.md", **context, worst=self._worst_cells())
            render("precision.md", out / "precision.md", **context)
            write_csv(self.run.frame, out / "results.csv")
            write_csv(self.precision, out / "precision.csv")
            write_workbook(self._sheets(), out / "results.xlsx")

    def _context(self) -> dict[str, Any]:
        return {
            "report": self,
            "info": self.run.info,
            "subject": environment.subject(self.run.info),
            "facts": environment.headline_facts(self.run.info),
            "category_names": CATEGORIES,
            "cells": self.cells,
            "standards": self.standards,
            "skips": self.skips,
        }

    def _page_context(self) -> dict[str, Any]:
        frame = tables.with_dtype(self.run.frame).assign(
            official=self.run.frame["standard_passed"].astype(object).map({True: "passes", False: "fails"}),
            age=self.is_new.map({True: "new", False: ""}),
            category=self.run.frame["category"].map(CATEGORIES).where(self.run.frame["verdict"].isin(FAILED)),
            status=self.run.frame["status"].astype("string"),
            rank=self.run.frame["verdict"].map(_VERDICT_ORDER).mask(self.is_new, -1),
        )
        frame = frame.sort_values("rank", kind="stable")
        results = (self.run.results[position] for position in frame.index)
        details = [details_of(result) + ([("rerun", result.rerun)] if result.rerun else []) for result in results]
        grid = {op: {cell["dtype"]: cell for cell in cells} for op, cells in groupby(self.cells, itemgetter("op"))}
        troubled = {group["op"] for group in self.groups if group["state"] != "known"}
        return {
            "cases": case_table(frame, _PAGE_COLUMNS, details),
            "grid": {op: grid[op] for op in sorted(grid, key=lambda op: op not in troubled)},
            "dtypes": tables.listed(self.precision["dtype"]),
            "histograms": plots.histograms(frame),
            "worst": plots.worst_by_operator(self.precision),
            "series": self.history.series() if len(self.history.points) > 1 else [],
            "settings": environment.settings(self.run.info),
            "libraries": environment.libraries(self.run.info),
            "as_settings": tables.as_settings,
        }

    def _worst_cells(self) -> list[tables.Row]:
        table = self.precision.assign(failed=tables.failed_count(self.precision))
        worst = table.sort_values(["failed", "error", "known", "allowance_used"], ascending=False, kind="stable")
        return tables.records(worst.head(_SUMMARY_ROWS))

    def _sheets(self) -> dict[str, pd.DataFrame]:
        about = [
            ("Result", self.outcome()[1]),
            *(("Note", caution) for caution in self.cautions),
            ("Started", self.run.info.started),
            *environment.settings(self.run.info).items(),
            *self.counts.items(),
            *((CATEGORIES[category], count) for category, count in self.categories.items()),
            *(("Override", f"{row['reason']} ({row['scope']})") for row in self.overrides),
        ]
        sheets = {
            "Run": pd.DataFrame(about, columns=["item", "value"]),
            "Summary": self.precision,
            "Details": self.run.frame[_SHEET_COLUMNS],
        }
        if len(self.history.points) > 1:
            sheets["Trends"] = self.history.table().drop(columns="index")
        return sheets

    def terminal_lines(self) -> list[str]:
        table = self.precision if len(self.precision) <= _TERMINAL_ROWS else _fold_exact(self.precision)
        verdicts = [verdict for verdict in VERDICTS if verdict in ("pass", "fail") or self.counts[verdict]]
        rows = [["operator", "dtype", *verdicts, "max abs", "max rel", "max ULP", "MERE", "MARE", "allowance"]]
        for cell in tables.records(table):
            counts = [f"{cell[verdict]:,}" for verdict in verdicts]
            errors = [(share if name == "allowance_used" else number)(cell[name]) for name in tables.ERRORS]
            rows.append([cell["op"], cell["dtype"], *counts, *errors])
        lines = [*text_table(rows, 2), "", f"{environment.subject(self.run.info)}: {self.outcome()[1]}"]
        lines.append(", ".join(f"{self.counts[verdict]:,} {verdict}" for verdict in verdicts))
        if self.failed:
            lines.append(", ".join(f"{CATEGORIES[name]}: {count:,}" for name, count in self.categories.items()))
        return lines + self.remarks() + self.cautions

    def remarks(self) -> list[str]:
        """Skips, warnings, overrides and stale known failures, a line each."""
        lines = [f"Skipped: {tables.totals(self.skips, 'symptom')}"] if self.skips else []
        lines += [f"Warnings: {tables.totals(self.warnings, 'kind')}"] if self.warnings else []
        lines += [f"Override on {plural(row['cases'], 'case')}: {row['reason']}" for row in self.overrides]
        for name, rows in groupby(sorted(self.standards, key=itemgetter("standard")), itemgetter("standard")):
            outcomes = pd.DataFrame(rows).sum(numeric_only=True)
            failing = outcomes["both_fail"] + outcomes["only_it_fails"]
            lines.append(f"Under the standard {name}: {outcomes.sum() - failing:,} pass, {failing:,} fail")
        return lines + [f"Stale known failure {text}" for text in self.stale]


def _fold_exact(table: pd.DataFrame) -> pd.DataFrame:
    """With one row for all the dtypes of an operator that have neither a failure nor any error."""
    exact = (table["pass"] + table["skip"] == table["cases"]) & (table[list(tables.ERRORS)].fillna(0) == 0).all(axis=1)
    how: dict[str, str] = {"dtype": "size", **dict.fromkeys(VERDICTS, "sum"), **dict.fromkeys(tables.ERRORS, "max")}
    folded = table[exact].groupby("op").agg(how).reset_index()
    folded["dtype"] = [f"({count} more)" for count in folded["dtype"]]
    return pd.concat([table[~exact], folded]).sort_values("op", kind="stable")
