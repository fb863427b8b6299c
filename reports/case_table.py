"""The data behind a page's table of cases, which `templates/cases.js` filters and draws."""

from typing import Any, Literal, NamedTuple

import pandas as pd

from . import words
from .results import Result

Detail = tuple[str, str] | tuple[str, str, Any]  # a title, its text, and perhaps an ErrorMap
RERUN = "rerun"  # the title of the detail that is a command
_FIGURES = {"number": words.number, "share": words.share, "count": words.count}


class Column(NamedTuple):
    """A link can ask for an exact text of any column. Only those with `filter` get a dropdown."""

    key: str
    title: str
    style: Literal["id", "text", "badge", "number", "share", "count", "hidden"] = "text"
    filter: bool = False
    sort_by: str | None = None  # another column of the frame, which orders this one's figures


def case_table(frame: pd.DataFrame, columns: list[Column], details: list[list[Detail]]) -> dict[str, Any]:
    """Column by column, each text stored once, so that a page of 100,000 cases stays small."""
    return {
        "columns": [_packed_column(frame, column) for column in columns],
        "details": [[detail for detail in blocks if detail[0] != RERUN] for blocks in details],
        "reruns": _packed_commands(frame["id"].tolist(), details),
    }


def _packed_column(frame: pd.DataFrame, column: Column) -> dict[str, Any]:
    packed, cells = column._asdict(), frame[column.key]
    if column.style in _FIGURES:
        # The page gets finished texts and ranks, so it neither rounds again nor sorts by what was rounded.
        figures = cells.astype("float64")
        cells = figures.map({value: _FIGURES[column.style](value) for value in figures.dropna().unique().tolist()})
        ranks = frame[column.sort_by or column.key].astype("float64").rank(method="dense")
        packed["ranks"] = ranks.fillna(0).astype(int).tolist()
    codes, texts = pd.factorize(cells.astype(object).where(cells.notna(), ""), sort=True)
    return packed | {"values": codes.tolist(), "texts": texts.tolist()}


def _packed_commands(ids: list[str], details: list[list[Detail]]) -> dict[str, Any]:
    """Commands differ in little but the id, so each is stored as the parts around that."""
    forms: dict[tuple[str, ...], int] = {}
    codes = []
    for case_id, blocks in zip(ids, details, strict=True):
        command = next((detail[1] for detail in blocks if detail[0] == RERUN), "")
        parts = command.split(case_id) if case_id else [command]
        codes.append(forms.setdefault(tuple(parts), len(forms)))
    return {"forms": list(forms), "values": codes}


def details_of(result: Result, prefix: str = "") -> list[Detail]:
    """What the table's columns have no room for."""
    found: list[Detail] = [(prefix + finding.kind, finding.message, finding.map) for finding in result.findings]
    for warning in result.warnings:
        label = "accepted by an override" if warning.excused_by else "warning"
        found.append((f"{prefix}{label}: {warning.kind}", warning.message, warning.map))
    if result.launched:
        found.append((f"{prefix}launched", ", ".join(result.launched)))
    found += [(f"{prefix}override", reason) for reason in result.overrides]
    if result.known:
        found.append((f"{prefix}known failure", result.known))
    if result.standard and not result.standard.passed:
        found.append((f"{prefix}fails {result.standard.name}", result.standard.detail))
    if result.retry:
        found.append((f"{prefix}on retry", f"Fails {result.retry.replace('_', ' ')}. It ran on card {result.card}."))
    return found
