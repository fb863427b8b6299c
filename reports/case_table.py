"""The data behind a page's table of cases, which `templates/cases.js` filters and draws."""

from typing import Any, Literal, NamedTuple

import pandas as pd

from .results import Result

Detail = tuple[str, str] | tuple[str, str, Any]  # a title, its text, and perhaps an ErrorMap


class Column(NamedTuple):
    key: str
    title: str
    style: Literal["id", "text", "badge", "number", "share", "hidden"] = "text"
    filter: bool = False


def case_table(frame: pd.DataFrame, columns: list[Column], details: list[list[Detail]]) -> dict[str, Any]:
    """Column by column, each text stored once, so that a page of 100,000 cases stays small."""
    packed = []
    for column in columns:
        cells = frame[column.key]
        if column.style in ("number", "share"):
            # Four digits are enough to show and to sort by. JSON has no infinity, and NaN becomes null.
            values = cells.astype("float64").clip(upper=1e308).tolist()
            data: dict[str, Any] = {"values": [float(f"{cell:.4g}") if cell else 0 for cell in values]}
        else:
            codes, texts = pd.factorize(cells.mask(cells.isna(), ""), sort=True)
            data = {"values": codes.tolist(), "texts": texts.tolist()}
        packed.append(column._asdict() | data)
    return {"columns": packed, "details": details}


def details_of(result: Result, prefix: str = "") -> list[Detail]:
    """What the table's columns have no room for."""
    found: list[Detail] = [(prefix + finding.kind, finding.message, finding.map) for finding in result.findings]
    found += [(f"{prefix}warning: {warning.kind}", warning.message) for warning in result.warnings]
    found += [(f"{prefix}override", reason) for reason in result.overrides]
    if result.known:
        found.append((f"{prefix}known failure", result.known))
    if result.standard and not result.standard.passed:
        found.append((f"{prefix}fails {result.standard.name}", result.standard.detail))
    if result.retry:
        found.append((f"{prefix}on retry", f"Fails {result.retry.replace('_', ' ')}. It ran on card {result.card}."))
    return found
