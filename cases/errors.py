"""The error of a bad case file, whose message says where in the file the fault lies."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..common.errors import UsageError
from ..common.text import printable

_LONGEST_LINE = 2000


class CaseFileError(UsageError, ValueError):
    """The message grows outward until it names the file."""

    def __init__(self, message: str) -> None:
        # It quotes the file, which may hold anything.
        super().__init__("\n".join(printable(_shortened(line)) for line in message.split("\n")))


def _shortened(line: str) -> str:
    return line if len(line) <= _LONGEST_LINE else f"{line[:1500]} ... {line[-400:]}"


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put `place` before the message of any bad input that is met inside."""
    try:
        yield
    except (ValueError, OverflowError, UsageError) as error:
        raise CaseFileError(f"{place}: {error}") from None


def shown(value: Any) -> str:
    """A value of the file, short enough to be quoted in a message."""
    text = json.dumps(value, ensure_ascii=False, default=str)
    return text if len(text) <= 80 else f"{text[:77]}..."
