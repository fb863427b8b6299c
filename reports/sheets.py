"""CSV and Excel files, in which numbers are numbers and no text is a formula."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

_MAX_ROWS = 1_048_575  # Excel's limit, less the header
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
_VERDICT_COLOURS = {"fail": "#FBD9D7", "crash": "#FBD9D7", "timeout": "#FBD9D7", "error": "#E9DDF7", "known": "#FCEBC3"}


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """A byte-order mark tells Excel that it is UTF-8, and an apostrophe that what follows is no formula."""
    defused = {
        name: ["'" + cell if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in frame[name].tolist()]
        for name in frame.columns
        if not pd.api.types.is_numeric_dtype(frame[name])
    }
    frame.assign(**defused).to_csv(path, index=False, encoding="utf-8-sig", errors="replace", lineterminator="\r\n")


def write_workbook(sheets: Mapping[str, pd.DataFrame], path: Path) -> None:
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True}) as book:
            for name, frame in sheets.items():
                for part, start in enumerate(range(0, len(frame) or 1, _MAX_ROWS), 1):
                    _write_sheet(book, name if part == 1 else f"{name} {part}", frame.iloc[start : start + _MAX_ROWS])
    except FileCreateError as error:
        raise error.args[0] from None  # the OSError, as when the file is open in Excel


def _write_sheet(book: Any, name: str, frame: pd.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    header = book.add_format({"bold": True, "bg_color": "#1F2A3C", "font_color": "#FFFFFF"})
    columns = [frame[title].astype(object).mask(frame[title].isna(), None).tolist() for title in frame.columns]
    for index, (title, cells) in enumerate(zip(frame.columns, columns, strict=True)):
        longest = max((len(cell) for cell in cells[:500] if isinstance(cell, str)), default=8)
        sheet.set_column(index, index, min(max(longest, len(title) + 2), 70) + 2)
        sheet.write_string(0, index, title, header)
        for verdict, colour in _VERDICT_COLOURS.items() if title == "verdict" else ():
            rule = {"type": "cell", "criteria": "==", "value": f'"{verdict}"'}
            sheet.conditional_format(
                1, index, len(frame), index, rule | {"format": book.add_format({"bg_color": colour})}
            )
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(frame), len(columns) - 1)
    for row, values in enumerate(zip(*columns, strict=True), 1):
        for column, value in enumerate(values):
            if value is None or value == "":
                continue
            if isinstance(value, str):
                # XlsxWriter takes text between <r> and </r> for ready-made XML.
                sheet.write_string(row, column, " " + value if value.startswith("<r>") else value)
            elif isinstance(value, bool):
                sheet.write_boolean(row, column, value)
            elif math.isfinite(value):
                sheet.write_number(row, column, value)
            else:
                sheet.write_string(row, column, str(value))
