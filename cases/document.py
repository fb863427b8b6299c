"""From a file to its JSON value, as people really save JSON, and the errors of bad input."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..common.errors import UsageError
from ..common.text import printable, read_text, suggest

MAX_FILE_BYTES = 64 << 20
MAX_NESTING = 64

_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*(?:"|\\?$)'
_COMMENTS = re.compile(rf"{_STRING}|(//[^\n]*|#[^\n]*|^```\w*$|/\*[\s\S]*?(?:\*/|\Z)|[\u00a0\u3000]+)", re.MULTILINE)
_TRAILING_COMMAS = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])", re.MULTILINE)
_KEYS_AND_BRACKETS = re.compile(rf"({_STRING})(\s*:)?|[\[\]{{}}]", re.MULTILINE)
_PLAIN_FORMS = {"，": ",", "、": ",", "：": ":", "“": '"', "”": '"', "‘": '"', "’": '"', "'": '"', "【": "[", "】": "]"}
_PLAIN_FORMS |= {
    "｛": "{",
    "｝": "}",
    "［": "[",
    "］": "]",
    "(": "[",
    ")": "]",
    "（": "[",
    "）": "]",
    "－": "-",
    "−": "-",
}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "nan": '"nan"', "inf": '"inf"', "-inf": '"-inf"'}


class CaseFileError(UsageError, ValueError):
    """Bad input. The message grows outward until it names the file."""

    def __init__(self, message: str) -> None:
        # It quotes the file, which may hold anything.
        lines = (line if len(line) <= 2000 else f"{line[:1500]} ... {line[-400:]}" for line in message.split("\n"))
        super().__init__("\n".join(map(printable, lines)))


class _RepeatedKeyError(Exception):
    pass


@contextmanager
def within(place: str) -> Iterator[None]:
    """Put `place` before the message of any bad input that is met inside."""
    try:
        yield
    except (ValueError, OverflowError) as error:
        raise CaseFileError(f"{place}: {error}") from None


def read_file(path: Path) -> str:
    try:
        return read_text(path, MAX_FILE_BYTES)
    except ValueError as error:
        raise CaseFileError(f"the file {error}") from None


def parse(text: str) -> Any:
    """Comments and trailing commas are allowed. Raises CaseFileError."""
    try:
        document = _strict(text)
    except json.JSONDecodeError:
        plain = _TRAILING_COMMAS.sub(_blank, _COMMENTS.sub(_blank, text))
        if not plain.strip():
            raise CaseFileError('the file is empty. A case file begins {"format": 1, "op": ...') from None
        try:
            document = _strict(plain)
        except json.JSONDecodeError as error:
            raise CaseFileError(_explain(text, error)) from None
    if _depth(document) > MAX_NESTING:
        raise _too_deep()
    return document


def _strict(text: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_unique)
    except RecursionError:
        raise _too_deep() from None
    except _RepeatedKeyError:
        raise CaseFileError(_find_repeated_key(text)) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise CaseFileError("a number has thousands of digits") from None


def _too_deep() -> CaseFileError:
    return CaseFileError(f"brackets are nested deeper than the limit of {MAX_NESTING}")


def _depth(document: Any) -> int:
    depth, level = 0, [document]
    while level := [value for value in level if type(value) in (dict, list)]:
        depth += 1
        level = [child for value in level for child in (value.values() if type(value) is dict else value)]
    return depth


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    table = dict(pairs)
    if len(table) < len(pairs):
        raise _RepeatedKeyError
    return table


def _find_repeated_key(text: str) -> str:
    open_tables: list[set[str]] = []
    for token in _KEYS_AND_BRACKETS.finditer(text):
        if token[0] in ("{", "["):
            open_tables.append(set())
        elif token[0] in ("}", "]"):
            open_tables.pop()
        elif token[2]:
            key = json.loads(token[1])
            if key in open_tables[-1]:
                line = text.count("\n", 0, token.start()) + 1
                return f"line {line}: the key {shown(key)} is given twice. Keep one of them."
            open_tables[-1].add(key)
    return "a key is given twice"


def _blank(match: re.Match[str]) -> str:
    """Spaces in place of the text, so that lines and columns stay."""
    return re.sub(r"[^\n]", " ", match[0]) if match[1] else match[0]


def _explain(text: str, error: json.JSONDecodeError) -> str:
    rest = text[error.pos : error.pos + 40]
    if not text[error.pos :].strip():
        return f"line {error.lineno}: the file ends too early. Is it cut short, or is a bracket missing?"
    line = text[error.pos - min(error.colno - 1, 40) : error.pos + 40].split("\n")[0].strip()
    word = next((word for word in _PYTHON_WORDS if rest.startswith(word)), None)
    if rest[0] in _PLAIN_FORMS:
        kind = "" if rest[0].isascii() else "the full-width "
        advice = f"{kind}{rest[0]} is not JSON. Write {_PLAIN_FORMS[rest[0]]} instead"
    elif word:
        advice = f"{word} is not JSON. Write {_PYTHON_WORDS[word]} instead"
    else:
        advice = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
    return f"line {error.lineno}, column {error.colno}: {advice}, in: {line}"


def shown(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False, default=str).encode(errors="backslashreplace").decode()
    return text if len(text) <= 80 else f"{text[:77]}..."


def table(value: Any, keys: Iterable[str], example: str) -> dict[str, Any]:
    """An object with only these keys."""
    if not isinstance(value, dict):
        raise CaseFileError(f"expected an object such as {example}, and found {shown(value)}")
    for key in value:
        if key not in keys:
            hint = suggest(key, keys) or f" The keys are {', '.join(keys)}."
            raise CaseFileError(f"unknown key {shown(key)}.{hint}")
    return value


def required(entry: dict[str, Any], key: str) -> Any:
    if key not in entry:
        raise CaseFileError(f'"{key}" is missing')
    return entry[key]


def text_of(value: Any) -> str:
    if not isinstance(value, str) or not value.strip():
        raise CaseFileError(f"expected some text, and found {shown(value)}")
    return value


def name_of(value: Any) -> str:
    """A name from a fixed set, which may have been typed with spaces around it or in full-width letters."""
    return unicodedata.normalize("NFKC", text_of(value)).strip()


def list_of(value: Any) -> list[Any]:
    if not isinstance(value, list):
        raise CaseFileError(f"expected a list, and found {shown(value)}")
    return value


def number(value: Any) -> bool | int | float | complex:
    """JSON has no infinity, NaN or complex number, so they are written as text."""
    if isinstance(value, bool | float) or (isinstance(value, int) and abs(value) < 2**1023):
        return value
    if isinstance(value, str) and len(value) < 100:
        word = unicodedata.normalize("NFKC", value).strip().lower()
        if word in ("true", "false"):
            return word == "true"
        for read in (int, float, complex):
            try:
                return read(word.replace(" ", ""))
            except ValueError:
                continue
    raise CaseFileError(f"expected a number, and found {shown(value)}")


def real(value: Any) -> float:
    found = number(value)
    if isinstance(found, complex):
        raise CaseFileError(f"expected a real number, and found {shown(value)}")
    return found


def integer(value: Any, low: int = -(2**63), high: int = 2**63 - 1) -> int:
    found = number(value)
    if isinstance(found, complex | bool) or (isinstance(found, float) and not found.is_integer()):
        raise CaseFileError(f"expected a whole number, and found {shown(value)}")
    if not low <= found <= high:
        bound = "negative" if low == 0 and found < 0 else f"outside {low:,} to {high:,}"
        raise CaseFileError(f"{shown(value)} is {bound}")
    return int(found)
