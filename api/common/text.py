"""Reading text files as people really save them, and wording what is wrong with them."""

import difflib
import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

# GB18030 contains GBK. The last two are UTF-16 without a byte-order mark.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "utf_16_le", "utf_16_be"]
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\s_-]")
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
    # Every device process imports this module, and reads no text.
    from charset_normalizer import from_bytes

    # With no threshold, every valid reading comes back.
    readings = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    best = max(filter(_is_text, readings), key=_likeness_to_our_files, default=None)
    if best is None:
        raise ValueError("is not text in UTF-8, UTF-16 or GBK")
    return str(best).lstrip("\ufeff")


def _is_text(reading: "CharsetMatch") -> bool:
    """Nearly any bytes are valid as UTF-16, but ASCII in it has zero bytes."""
    is_mere_chance = reading.encoding.startswith("utf_16_") and b"\0" not in reading.raw
    return "\0" not in str(reading) and not is_mere_chance


def _likeness_to_our_files(reading: "CharsetMatch") -> tuple[bool, int]:
    """Their syntax is ASCII. The library's own ranking is for prose, and takes UTF-8 with ± or an emoji for GBK."""
    return reading.encoding == "utf_8", len(str(reading).encode("ascii", "ignore"))


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence to append to a message, naming the choice that `word` is a slip for; "" if none is close."""
    typed = "".join(_words(word[:200]))
    by_letters = {"".join(_words(choice)): choice for choice in choices}
    close = difflib.get_close_matches(typed, by_letters, n=10, cutoff=0.5)
    # Swapped letters are the likeliest slip, though difflib finds a dropped one closer.
    for letters in sorted(close, key=lambda letters: sorted(letters) != sorted(typed)):
        if _is_slip(typed, by_letters[letters]):
            return f' Did you mean "{by_letters[letters]}"?'
    return ""


def _words(name: str) -> list[str]:
    """Without the "aclnn" that all operators share."""
    return [word.casefold() for word in _WORDS.findall(re.sub("(?i)^aclnn", "", name))]


def _is_slip(typed: str, choice: str) -> bool:
    """Words that both have at either end do not count: InplaceSin is no closer to InplaceOne than Sin is to One."""
    words = _words(choice)
    letters = "".join(words)
    if letters.startswith(typed) and len(typed) >= 0.4 * len(letters):
        return True
    if max(len(typed), len(letters)) < 3:
        return False
    while words and typed.startswith(words[0]):
        typed = typed.removeprefix(words.pop(0))
    while words and typed.endswith(words[-1]):
        typed = typed.removesuffix(words.pop())
    rest = "".join(words)
    length = max(len(typed), len(rest))
    matching = sum(block.size for block in difflib.SequenceMatcher(a=typed, b=rest).get_matching_blocks())
    return length - matching <= max(1, length // 4)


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
