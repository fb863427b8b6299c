"""Loading many case files without pytest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .discovery import SHIPPED, check_named, find_case_files
from .errors import CaseFileError, shown
from .ids import case_id
from .loader import load_cases, load_error
from .model import Case
from .selection import Selection


def load_suite(paths: Sequence[Path], selection: Selection) -> Iterator[tuple[Path, str, Case]]:
    """Each case with its file and its id. Without paths, the shipped cases. Raises UsageError."""
    named = [path.absolute() for path in paths] or [SHIPPED]
    for path in named:
        check_named(path)
    found = find_case_files(named)
    if found.problems:
        raise CaseFileError("\n".join(found.problems.values()))
    file_of: dict[str, Path] = {}
    for file, prefix in found.prefixes.items():
        cases = load_cases(file, selection, named=file in named) or ()
        if error := load_error(cases):
            raise CaseFileError(error)
        for case in cases:
            full_id = case_id(prefix, case.name)
            if file_of.setdefault(full_id, file) != file:
                raise CaseFileError(f"{file}: the id {shown(full_id)} is in {file_of[full_id]} too. Rename one.")
            yield file, full_id, case
