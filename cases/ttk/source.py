"""TTK's case files, as a source of cases."""

import re
from typing import TYPE_CHECKING

from ..errors import CaseFileError
from ..selection import Selection
from ..source import Candidate, OtherFormatError, Source, opening_of
from .table import check_columns, find_header, read_records

if TYPE_CHECKING:
    from ..model import Case

_KERNEL_MODE = "a TTK file of kernel mode, which launches kernels without aclnn. Only its aclnn mode can be run"
_E2E_MODE = "a TTK file of e2e mode, which calls a framework's functions. Only its aclnn mode can be run"
# TTK's results repeat the columns of the cases, and add this one.
_COLUMN_OF_RESULTS = "precision_status"


class TtkSource(Source):
    description = "TTK's CSV files of aclnn mode"
    endings = (".csv",)
    recurring_names = re.compile(r"ttk_.*\.csv$")

    def claims(self, file: Candidate) -> bool:
        """By the opening alone, since any other CSV may be huge, or in any encoding."""
        if file.named:
            return find_header(file.text) is not None
        header = find_header(opening_of(file.path))
        return header is not None and _COLUMN_OF_RESULTS not in header.columns

    def resembles(self, opening: str) -> bool:
        header = find_header(opening)
        return header is not None and header.line == 0 and "api_name" in header.columns and "aclnn" in opening

    def cases(self, file: Candidate, selection: Selection) -> "list[Case]":
        opening_header = find_header(opening_of(file.path))
        if opening_header and "op_name" in opening_header.columns and "api_name" not in opening_header.columns:
            raise OtherFormatError(_KERNEL_MODE)
        header = find_header(file.text)
        if header is None:
            raise CaseFileError("its header cannot be read")
        records = list(read_records(file.text, header))
        names = [record.cells.get("api_name", "") for record in records]
        if any("." in name for name in names) and not any(name.startswith("aclnn") for name in names):
            raise OtherFormatError(_E2E_MODE)
        check_columns(header.columns)
        if not records:
            raise CaseFileError("there are no cases")
        from .files import load_ttk

        return load_ttk(file.path, records, selection)
