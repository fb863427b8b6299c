"""Loading many case files without pytest."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from .discovery import SHIPPED, id_prefixes, json_files
from .document import CaseFileError
from .loader import load_cases
from .model import Case
from .selection import Selection


def load_suite(paths: Sequence[Path], selection: Selection) -> Iterator[tuple[Path, str, Case]]:
    """Each case with its file and its id. Without paths, the shipped cases."""
    named = [path.absolute() for path in paths] or [SHIPPED]
    for path in named:
        if not path.exists():
            raise CaseFileError(f"{path}: there is no such file or folder")
    prefixes = id_prefixes(json_files(named))
    for file, prefix in prefixes.items():
        for case in load_cases(file, selection, named=file in named) or ():
            yield file, f"{prefix}/{case.name}", case
