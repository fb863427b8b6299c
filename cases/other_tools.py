"""The files of other Ascend tools, which cannot be run, but are named for what they are."""

import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NoReturn

from ..common.text import encodable
from .errors import CaseFileError
from .json_source import JsonSource
from .json_text import parse
from .selection import Selection
from .source import Candidate, OtherFormatError, Source, opening_of

_MSPROBE = (
    "a dump of msprobe, which describes a framework's calls and not aclnn's. "
    "To test the operators of that program, record it: opconform record --out DIR -- COMMAND"
)
_MSOPST = (
    "a case file of msopst, which builds single-operator models and does not call aclnn. "
    "Run it with msopst, or state the same calls of the aclnn function in a case file of opconform or ATK."
)
# msprobe writes these keys first, so the opening tells a dump of any size, or one that a killed job cut short.
_OPENS_AS_DUMP = re.compile(r'\s*\{\s*"task"\s*:[^{\[]*"(level|dump_data_dir)"\s*:[^{\[]*"data"\s*:\s*\{')
_BESIDE_A_DUMP = ("stack.json", "construct.json")
_KEYS_OF_A_DUMP = {"task", "level", "dump_data_dir", "data"}
_KEYS_OF_MSOPST = {"op", "input_desc", "output_desc", "case_name"}


class OtherToolsSource(Source):
    description = ""
    endings = JsonSource.endings

    def claims(self, file: Candidate) -> bool:
        return _what_it_is(file) is not None

    def cases(self, file: Candidate, selection: Selection) -> NoReturn:
        raise OtherFormatError(_what_it_is(file))


def _what_it_is(file: Candidate) -> str | None:
    dump = file.path.with_name("dump.json") if file.path.name in _BESIDE_A_DUMP else file.path
    if dump.is_file() and _OPENS_AS_DUMP.match(opening_of(dump)):
        return _MSPROBE
    try:
        document = file.parsed(parse)
    except CaseFileError:
        return None
    if _has_keys(document, _KEYS_OF_A_DUMP):
        return _MSPROBE
    if isinstance(document, list) and document and all(_has_keys(entry, _KEYS_OF_MSOPST) for entry in document):
        return _MSOPST
    return None


def _has_keys(value: Any, keys: set[str]) -> bool:
    return isinstance(value, dict) and keys <= value.keys()


class OtherFiles:
    """The files of other tools that lay in the folders. They are no fault, but must not seem to have been run."""

    def __init__(self) -> None:
        self._by_kind: dict[str, set[Path]] = defaultdict(set)

    def add(self, path: Path, kind: str) -> None:
        self._by_kind[kind].add(path)

    def notes(self) -> list[str]:
        notes = []
        for kind, paths in self._by_kind.items():
            which = min(paths) if len(paths) == 1 else f"each of {len(paths):,} files, such as {min(paths)},"
            notes.append(encodable(f"Not run: {which} is {kind}"))
        return notes
