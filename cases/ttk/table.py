"""The rows of a TTK file, however a spreadsheet or an editor has saved it."""

import csv
import itertools
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ...common.text import plural, suggest
from ..errors import CaseFileError

_DELIMITERS = ",;\t"
_DELIMITERS_IN_TEXT = re.compile(f"[{_DELIMITERS}]")
_LINE_END = re.compile(r"\r\n?|\n")
_LINES_ABOVE_HEADER = 20
# A row with none of these is empty, or a heading or a total.
_COLUMNS_OF_A_CALL = {"api_name", "tensor_view_shapes", "tensor_dtypes"}
# Without one of these, a row would silently make another call than its author meant.
_DECIDING_COLUMNS = (
    *("testcase_name", "tensor_view_shapes", "tensor_dtypes", "tensor_formats", "tensor_view_strides"),
    *("tensor_view_offsets", "tensor_storage_shapes", "output_tensor_indexes", "output_inplace_indexes"),
    *("attributes", "scalar_dtypes", "scalar_data_ranges", "input_data_ranges", "is_enabled", "soc_series"),
)
_OTHER_COLUMNS = re.compile(r"attributes\d|inplace_input_indexes")


class Header(NamedTuple):
    line: int  # counted from 0
    delimiter: str
    columns: list[str]


class Record(NamedTuple):
    line: int  # counted from 1
    cells: dict[str, str]  # without the empty ones
    problem: str | None = None


def find_header(text: str) -> Header | None:
    """That of any of TTK's modes. A title may stand above it."""
    for number, line in enumerate(_LINE_END.split(text, _LINES_ABOVE_HEADER)[:_LINES_ABOVE_HEADER]):
        for delimiter in _DELIMITERS:
            columns = _without_empty_end([_column_name(cell) for cell in line.split(delimiter)])
            if _is_header(set(columns)):
                return Header(number, delimiter, columns)
    return None


def _column_name(cell: str) -> str:
    words = re.findall(r"\w+", unicodedata.normalize("NFKC", cell))
    return "_".join(words).lower()


def _is_header(columns: set[str]) -> bool:
    if {"op_name", "testcase_name"} <= columns and columns & {"input_shapes", "input_dtypes", "stc_inputs"}:
        return True
    return len(columns & _COLUMNS_OF_A_CALL) >= 2


def check_columns(columns: Sequence[str]) -> None:
    """Columns of the user's own are welcome, unless they look like a slip."""
    if "api_name" not in columns:
        raise CaseFileError('the column "api_name" is missing')
    absent = [name for name in _DECIDING_COLUMNS if name not in columns]
    for name, count in Counter(columns).items():
        if name in _DECIDING_COLUMNS or name == "api_name":
            if count > 1:
                raise CaseFileError(f'the column "{name}" is given twice')
        elif name and not _OTHER_COLUMNS.fullmatch(name) and (hint := suggest(name, absent)):
            raise CaseFileError(f'TTK has no column "{name}".{hint}')


def read_records(text: str, header: Header) -> Iterator[Record]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    lines = [f"{line}\n" for line in text.split("\n")]
    position = header.line + 1
    while position < len(lines):
        cells, line_count, problem = _record_at(lines, position, header.delimiter)
        cells = _without_empty_end([cell.strip() for cell in cells])
        if len(cells) == 1 and "aclnn" in cells[0] and len(_DELIMITERS_IN_TEXT.findall(cells[0])) > 1:
            problem = problem or f'the row is one cell, where the header has its cells parted by "{header.delimiter}"'
        if len(cells) > len(header.columns):
            counts = f"the row has {plural(len(cells), 'cell')}, and the header has {len(header.columns)}"
            problem = problem or f'{counts}. Put each cell that holds a "{header.delimiter}" in double quotes.'
        by_column = {column: cell for column, cell in zip(header.columns, cells, strict=False) if cell}
        if (problem or by_column.keys() & _COLUMNS_OF_A_CALL) and not _is_comment_or_header(cells, by_column, header):
            yield Record(position + 1, by_column, problem)
        position += line_count


def _record_at(lines: Sequence[str], position: int, delimiter: str) -> tuple[list[str], int, str | None]:
    """Its cells, the number of its lines and its problem. A quote that is left open swallows no other row."""
    rest = (lines[number] for number in range(position, len(lines)))
    reader = csv.reader(rest, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return next(reader), reader.line_num, None
    except csv.Error:
        cells = next(csv.reader([lines[position]], delimiter=delimiter, skipinitialspace=True))
        return cells, 1, "a double quote is not closed" if lines[position].count('"') % 2 else None


def _is_comment_or_header(cells: list[str], by_column: dict[str, str], header: Header) -> bool:
    """The header comes again where two files were joined. TTK runs a row whose name is #1, or Excel's #NAME?."""
    if not cells or list(map(_column_name, cells)) == header.columns:
        return True
    return cells[0].startswith("#") and not by_column.get("api_name", "").startswith("aclnn")


def _without_empty_end(cells: list[str]) -> list[str]:
    return list(itertools.dropwhile(lambda cell: not cell, reversed(cells)))[::-1]
