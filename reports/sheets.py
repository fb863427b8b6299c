"""CSV and Excel files, in which numbers are numbers and no text is a formula."""

import csv
import io
import math
import re
import zipfile
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import pandas as pd
import xlsxwriter
from xlsxwriter.utility import xl_col_to_name

from .tables import plain_rows

MAX_ROWS = 1_048_575  # Excel's limit, less the header
_MAX_TEXT = 32_767
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")
# What XML cannot hold is written as _xHHHH_, and so is the underscore of text that already looks like that.
_NOT_XML = re.compile("[\\x00-\\x08\\x0b-\\x1f\\ud800-\\udfff\\ufffe\\uffff]|_(?=x[0-9A-Fa-f]{4}_)")
_COLOURS = {"fail": "#FBD9D7", "crash": "#FBD9D7", "timeout": "#FBD9D7", "error": "#E9DDF7", "known": "#FCEBC3"}


def _defuse(text: str) -> str:
    text = text.replace("\0", " ")  # Python 3.10 cannot write it
    return "'" + text if _FORMULA.match(text) else text


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    """A byte-order mark tells Excel that it is UTF-8, and an apostrophe that what follows is no formula."""
    defused = {}
    for name in frame.columns:
        texts = [] if pd.api.types.is_numeric_dtype(frame[name]) else frame[name].dropna().unique()
        if any(_FORMULA.match(text) or "\0" in text for text in texts):
            defused[name] = frame[name].map(_defuse, na_action="ignore")
    with path.open("w", encoding="utf-8", errors="replace", newline="") as file:
        file.write("\ufeff")
        writer = csv.writer(file)
        writer.writerow(frame.columns)
        writer.writerows(plain_rows(frame.assign(**defused)))


def write_workbook(frames: Mapping[str, pd.DataFrame], path: Path) -> None:
    """XlsxWriter lays out the workbook, and the rows are put in afterwards, as it is five times slower at those."""
    sheets = {
        f"{name} {start // MAX_ROWS + 1}" if start else name: frame.iloc[start : start + MAX_ROWS]
        for name, frame in frames.items()
        for start in range(0, len(frame) or 1, MAX_ROWS)
    }
    layout = io.BytesIO()
    with xlsxwriter.Workbook(layout, {"in_memory": True}) as book:
        for name, frame in sheets.items():
            _lay_out(book, name, frame)
    by_member = {f"xl/worksheets/sheet{number}.xml": frame for number, frame in enumerate(sheets.values(), 1)}
    with zipfile.ZipFile(layout) as source, zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=2) as target:
        for member in source.namelist():
            with io.TextIOWrapper(target.open(member, "w"), encoding="utf-8", newline="") as file:
                xml = source.read(member).decode()
                file.writelines(_with_rows(xml, by_member[member]) if member in by_member else [xml])


def _lay_out(book: Any, name: str, frame: pd.DataFrame) -> None:
    sheet = book.add_worksheet(name)
    header = book.add_format({"bold": True, "bg_color": "#1F2A3C", "font_color": "#FFFFFF"})
    for index, title in enumerate(frame.columns):
        longest = max((len(cell) for cell in frame[title].head(500) if isinstance(cell, str)), default=8)
        sheet.set_column(index, index, min(max(longest, len(title) + 2), 70) + 2)
        sheet.write_string(0, index, title, header)
        for verdict, colour in _COLOURS.items() if title == "verdict" and len(frame) else ():
            fill = book.add_format({"bg_color": colour})
            rule = {"type": "cell", "criteria": "==", "value": f'"{verdict}"', "format": fill}
            sheet.conditional_format(1, index, len(frame), index, rule)
    sheet.freeze_panes(1, 1)
    sheet.autofilter(0, 0, len(frame), len(frame.columns) - 1)


def _with_rows(sheet: str, frame: pd.DataFrame) -> Iterator[str]:
    letters = [xl_col_to_name(index) for index in range(len(frame.columns))]
    head, tail = sheet.split("</sheetData>")
    yield re.sub("<dimension [^>]*>", f'<dimension ref="A1:{letters[-1]}{len(frame) + 1}"/>', head)
    for number, values in enumerate(plain_rows(frame), 2):
        row = str(number)
        cells = [
            f'<c r="{letter}{row}"{_cell(value)}</c>'
            for letter, value in zip(letters, values, strict=True)
            if value is not None
        ]
        yield f'<row r="{row}">{"".join(cells)}</row>'
    yield "</sheetData>" + tail


@lru_cache(maxsize=4096, typed=True)
def _cell(value: Any) -> str:
    """A cell's type and content."""
    if isinstance(value, bool):
        return f' t="b"><v>{value:d}</v>'
    if not isinstance(value, str) and math.isfinite(value):
        return f"><v>{value}</v>"
    text = _NOT_XML.sub(lambda match: f"_x{ord(match[0]):04X}_", str(value)[:_MAX_TEXT])
    return f' t="inlineStr"><is><t xml:space="preserve">{escape(text)}</t></is>'
