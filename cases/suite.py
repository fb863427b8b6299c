"""Loading many case files without pytest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .discovery import SHIPPED, check_named, find_case_files
from .errors import CaseFileError, shown
from .ids import case_id
from .loader import load_cases, load_error
from .model import Case
from .other_tools import OtherFiles
from .selection import Selection


class Suite:
    """Without paths, the shipped cases. Raises UsageError only for a path that may not be named."""

    def __init__(self, paths: Sequence[Path], selection: Selection) -> None:
        self._named, self._selection = [path.absolute() for path in paths] or [SHIPPED], selection
        for path in self._named:
            check_named(path)
        self._found = find_case_files(self._named)
        # These grow as `cases` goes through the files.
        self.errors = list(self._found.problems.values())
        self.other_files = OtherFiles()
        self.case_files: list[Path] = []
        self._drawn_for: set[str] = set()

    def cases(self) -> Iterator[tuple[Path, str, Case]]:
        """Each case with its file and its id. What cannot be read is added to `errors`."""
        file_of: dict[str, Path] = {}
        for file, prefix in self._found.prefixes.items():
            for case in self._cases_of(file):
                full_id = case_id(prefix, case.name)
                if file_of.setdefault(full_id, file) == file:
                    yield file, full_id, case
                else:
                    self.errors.append(f"{file}: the id {shown(full_id)} is in {file_of[full_id]} too. Rename one.")

    def _cases_of(self, file: Path) -> list[Case]:
        try:
            cases = load_cases(file, self._selection, file in self._named, self.other_files, self._drawn_for)
        except CaseFileError as error:
            self.errors.append(str(error))
            return []
        if cases is None:
            return []
        self.case_files.append(file)
        if message := load_error(cases):
            self.errors.append(message)
        return cases


def load_suite(paths: Sequence[Path], selection: Selection) -> list[tuple[Path, str, Case]]:
    """As `Suite.cases`, for those who need all of them. Raises UsageError."""
    suite = Suite(paths, selection)
    cases = list(suite.cases())
    if suite.errors:
        raise CaseFileError("\n".join(suite.errors))
    return cases
