"""The cases of an ATK file that is not valid JSON as a whole."""

import re
from itertools import pairwise
from typing import Any, NamedTuple

from ..errors import CaseFileError
from ..json_text import parse, without_comments

# ATK writes the id first, and nothing inside a case has one. Brackets would not do: the mistake may be a missing one.
_START_OF_CASE = re.compile(r"""\{\s*"id"\s*:\s*(-?\d{1,18}\b)?""")


class Unparsed(NamedTuple):
    id: int | None
    cause: str


def salvaged(text: str) -> list[Any] | None:
    """Each case, or an `Unparsed` for it. None unless the mistakes lie in some of the cases and not in others."""
    text = without_comments(text).rstrip().removesuffix("]")
    starts = list(_START_OF_CASE.finditer(text))
    if not starts or text[: starts[0].start()].strip() != "[":
        return None
    spans = list(pairwise([*(start.start() for start in starts), len(text)]))
    pieces = [text[begin:end].rstrip().removesuffix(",") for begin, end in spans]
    entries = list(map(_parsed, pieces))
    broken = [index for index, entry in enumerate(entries) if isinstance(entry, CaseFileError)]
    if len(broken) in (0, len(entries)):
        return None
    for index in broken:
        start = starts[index]
        cause = _parsed(_blank_up_to(text, start.start()) + pieces[index])
        entries[index] = Unparsed(int(start[1]) if start[1] else None, str(cause))
    return entries


def _parsed(piece: str) -> Any:
    try:
        return parse(piece)
    except CaseFileError as error:
        return error


def _blank_up_to(text: str, position: int) -> str:
    """So that a message gives the line and the column in the file."""
    return "\n" * text.count("\n", 0, position) + " " * (position - text.rfind("\n", 0, position) - 1)
