"""TTK also reads Excel workbooks. They are not run here, and must not seem to have been."""

import re
import zipfile
import zlib
from typing import NoReturn

from ..selection import Selection
from ..source import Candidate, OtherFormatError, Source

_WORKBOOK = "a TTK workbook. To run a sheet of aclnn mode, save it as CSV"
# A cell's text is in the table of strings, or else in its sheet. In both, the header comes first.
_PARTS_WITH_TEXT = re.compile(r"xl/(sharedStrings|worksheets/[^/]+)\.xml")
_COLUMN_OF_TTK = re.compile(rb">\s*(tensor_view_shapes|input_dtypes|stc_inputs)\s*<")
_OPENING_BYTES = 1 << 20


class TtkWorkbookSource(Source):
    description = ""
    endings = (".xlsx",)

    def claims(self, file: Candidate) -> bool:
        try:
            with zipfile.ZipFile(file.path) as book:
                return any(_has_header(book, part) for part in book.namelist() if _PARTS_WITH_TEXT.fullmatch(part))
        except (OSError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error):
            return False

    def cases(self, file: Candidate, selection: Selection) -> NoReturn:
        raise OtherFormatError(_WORKBOOK)


def _has_header(book: zipfile.ZipFile, part: str) -> bool:
    with book.open(part) as xml:
        return _COLUMN_OF_TTK.search(xml.read(_OPENING_BYTES)) is not None
