"""CSV and Excel files, in which numbers are numbers and no text is a formula."""

import csv
import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from xlsxwriter import Workbook
from xlsxwriter.exceptions import FileCreateError
from xlsxwriter.worksheet import Worksheet

from .tables import plain_rows

MAX_ROWS = 1_048_575  # Excel's limit, less the header
_WIDEST_COLUMN = 70
_ROWS_THAT_SET_WIDTHS = 500
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_COLOURS = {"fail": "#FBD9D7", "crash": "#FBD9D7", "timeout": "#FBD9D7", "error": "#E9DDF7", "known": "#FCEBC3"}


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """A byte-order mark tells Excel that it is UTF-8, and an apostrophe that what follows is no formula."""
    risky = [name for name in frame.columns if _needs_defusing(frame[name])]
    defused = {name: frame[name].map(_defuse, na_action="ignore") for name in risky}
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(frame.columns)
        writer.writerows(plain_rows(frame.assign(**defused)))


def _needs_defusing(column: "pd.Series[Any]") -> bool:
    return not pd.api.types.is_numeric_dtype(column) and any(_defuse(text) != text for text in column.dropna().unique())


def _defuse(text: str) -> str:
    text = text.replace("\0", " ")  # Python 3.10 cannot write it
    return "'" + text if _FORMULA.match(text) else text


def write_workbook(frames: Mapping[str, pd.DataFrame], path: Path) -> None:
    """A sheet for each frame, and further ones for the rows past Excel's limit. Raises OSError."""
    try:
        with Workbook(path, {"constant_memory": True, "use_zip64": True}) as book:
            for name, frame in frames.items():
                for part, start in enumerate(range(0, len(frame) or 1, MAX_ROWS), 1):
                    title = name if part == 1 else f"{name} {part}"
                    _add_sheet(book, title, frame.iloc[start : start + MAX_ROWS])
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError that XlsxWriter wrapped


def _add_sheet(book: Workbook, name: str, frame: pd.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    header = book.add_format({"bold": True, "bg_color": "#1F2A3C", "font_color": "#FFFFFF"})
    for column, title in enumerate(frame.columns):
        sheet.set_column(column, column, _width(frame[title]))
        sheet.write_string(0, column, title, header)
        if title == "verdict" and len(frame):
            _colour_verdicts(book, sheet, column, len(frame))
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(frame), len(frame.columns) - 1)
    for row, values in enumerate(plain_rows(frame), 1):
        for column, value in enumerate(values):
            if value is not None:
                _write_cell(sheet, row, column, value)


def _width(column: "pd.Series[Any]") -> int:
    longest = max((len(cell) for cell in column.head(_ROWS_THAT_SET_WIDTHS) if isinstance(cell, str)), default=8)
    return min(max(longest, len(str(column.name)) + 2), _WIDEST_COLUMN) + 2


def _colour_verdicts(book: Workbook, sheet: Worksheet, column: int, rows: int) -> None:
    for verdict, colour in _COLOURS.items():
        fill = book.add_format({"bg_color": colour})
        rule = {"type": "cell", "criteria": "==", "value": f'"{verdict}"', "format": fill}
        sheet.conditional_format(1, column, rows, column, rule)


def _write_cell(sheet: Worksheet, row: int, column: int, value: str | float) -> None:
    """By type, since XlsxWriter's `write` takes some text for formulas and links."""
    if isinstance(value, bool):
        sheet.write_boolean(row, column, value)
    elif not isinstance(value, str) and math.isfinite(value):
        sheet.write_number(row, column, value)
    elif (text := str(value)).startswith("<r>"):
        # Older releases of XlsxWriter take such a string for their own XML, and escape it only in pieces.
        sheet.write_rich_string(row, column, "<", "r", text[2:])
    else:
        sheet.write_string(row, column, text)
