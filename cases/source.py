"""What a kind of case file must provide. The kinds are listed in sources.py."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..common.text import read_text
from .errors import CaseFileError
from .selection import Selection

if TYPE_CHECKING:
    from .model import Case

MAX_FILE_BYTES = 64 << 20
_OPENING_BYTES = 8192


def opening_of(path: Path) -> str:
    """The ASCII that a file begins with; empty if it cannot be read."""
    try:
        with path.open("rb") as file:
            opening = file.read(_OPENING_BYTES)
    except OSError:
        return ""
    # Without its zero bytes, ASCII is the same in every encoding that is accepted.
    return opening.replace(b"\0", b"").decode("ascii", "ignore")


class OtherFormatError(Exception):
    """The file is another tool's, and cannot be run. The message completes "this is ...", and says what to do."""


class Candidate:
    """A file that may hold cases. It is read and parsed once, however many sources look at it."""

    def __init__(self, path: Path, named: bool) -> None:
        self.path = path
        self.named = named  # by the user, and not merely found in a folder
        self._parsed: dict[Callable[[str], Any], Any] = {}

    @cached_property
    def text(self) -> str:
        try:
            return read_text(self.path, MAX_FILE_BYTES)
        except ValueError as error:
            raise CaseFileError(f"the file {error}") from None

    def parsed(self, parse: Callable[[str], Any]) -> Any:
        if parse not in self._parsed:
            try:
                self._parsed[parse] = parse(self.text)
            except CaseFileError as error:
                self._parsed[parse] = error
        if isinstance(self._parsed[parse], CaseFileError):
            raise self._parsed[parse]
        return self._parsed[parse]


class Source(Protocol):
    """A kind of case file. Subclass it, and import what brings torch inside `cases`: finding files must be quick.

    A ValueError from `claims` or `cases` is a fault of the file. Its message need not name the file.
    """

    description: str  # completes "opconform reads ..."; empty if it only raises OtherFormatError
    endings: tuple[str, ...]  # of the names that it may claim, in lower case and with the dot
    # Names that recur through a git checkout. Such a file's ids must not depend on which part of it is run.
    recurring_names: re.Pattern[str] | None = None

    def claims(self, file: Candidate) -> bool:
        """Whether the file looks meant as one of this kind. Claim a broken one too, so that `cases` reports it."""

    def cases(self, file: Candidate, selection: Selection) -> "list[Case]":
        """Those that `selection` does not want are dropped later, so leave them out only to save time.

        Where one case has a mistake, give an `unreadable_case` in its place.
        """

    def resembles(self, opening: str) -> bool:
        """Whether a file with another ending, which begins with this ASCII, is one of this kind under a wrong name."""
        return False
