"""Reading text files as people really save them, and wording what is wrong with them."""

import codecs
import difflib
import re
from collections.abc import Iterable
from pathlib import Path

# UTF-32's little-endian mark begins with UTF-16's, so it is tried first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# Control characters, direction overrides, and the halves of surrogate pairs that stand for bytes of a path.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def read_text(path: Path, max_bytes: int) -> str:
    """The file's text, with "\\n" for every line end. A ValueError gives the cause, and leaves naming the file."""
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise ValueError(f"cannot be read: {error.strerror or error}") from None
    if len(data) > max_bytes:
        raise ValueError(f"is larger than the limit of {max_bytes:,} bytes")
    return _decode(data).replace("\r\n", "\n").replace("\r", "\n")


def _decode(data: bytes) -> str:
    for encoding in _likely_encodings(data):
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError:
            continue
        if "\0" not in text:
            return text.lstrip("\ufeff")
    raise ValueError("is not text in UTF-8, UTF-16 or GBK")


def _likely_encodings(data: bytes) -> list[str]:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return [encoding]
    if b"\0" in data:
        # Only UTF-16 has zero bytes: the high half of each ASCII character.
        return ["utf-16-le" if data[1::2].count(0) >= data[::2].count(0) else "utf-16-be"]
    return ["utf-8", "gb18030"]  # GB18030 contains GBK


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, naming the choice that `word` most resembles; "" if none does."""
    by_folded = {choice.casefold(): choice for choice in choices}
    close = difflib.get_close_matches(word[:200].casefold(), by_folded, n=1)
    return f' Did you mean "{by_folded[close[0]]}"?' if close else ""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def some(names: Iterable[str], limit: int = 3) -> str:
    """The first few names, and how many more there are."""
    listed = list(names)
    return ", ".join(listed[:limit]) + (f" and {len(listed) - limit:,} more" if len(listed) > limit else "")


def printable(text: str) -> str:
    """One line that cannot move a terminal's cursor or reorder what follows it."""
    return _UNPRINTABLE.sub(" ", text)


def encodable(text: object) -> str:
    """For a path, an argument or a foreign message as it enters: Python lets those hold what UTF-8 cannot."""
    return str(text).encode(errors="replace").decode()
