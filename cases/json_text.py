"""The one JSON reader. It takes JSON as people really write it, and explains what it cannot take."""

import gc
import json
import re
from typing import Any

from .errors import CaseFileError, shown

MAX_NESTING = 64

# In each of these, what is to be replaced is the first group. The other alternatives only step over text.
_STRING = r'"[^"\\\n]*(?:\\.[^"\\\n]*)*(?:"|\\?$)'
_COMMENTS = re.compile(rf"{_STRING}|(//[^\n]*|#[^\n]*|^```\w*$|/\*[\s\S]*?(?:\*/|\Z)|[\u00a0\u3000]+)", re.MULTILINE)
_TRAILING_COMMAS = re.compile(rf"{_STRING}|[\[{{]\s*,|(,)(?=\s*[\]}}])", re.MULTILINE)
_LONE_SURROGATES = re.compile(r"\\(?i:\\|ud[89ab]\w\w\\ud[c-f]\w\w|(ud[89a-f][\da-f]{2}))")

_KEYS_AND_BRACKETS = re.compile(rf"({_STRING})(\s*:)?|[\[\]{{}}]", re.MULTILINE)
_PLAIN_FORMS = {
    typed: plain
    for plain, forms in {
        ",": "，、",
        ":": "：",
        '"': "“”‘’'",
        "[": "【［(（",
        "]": "】］)）",
        "{": "｛",
        "}": "｝",
        "-": "－−",
    }.items()
    for typed in forms
}
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null", "nan": '"nan"', "inf": '"inf"', "-inf": '"-inf"'}


class _RepeatedKeyError(Exception):
    pass


def parse(text: str) -> Any:
    """Comments and trailing commas are allowed. Raises CaseFileError."""
    text = _LONE_SURROGATES.sub(_question_mark, text)
    try:
        document = _strict(text)
    except json.JSONDecodeError:
        document = _lenient(text)
    if _is_too_deep(document):
        raise _too_deep()
    return document


def without_comments(text: str) -> str:
    return _COMMENTS.sub(_blank, text)


def _lenient(text: str) -> Any:
    plain = _TRAILING_COMMAS.sub(_blank, without_comments(text))
    if not plain.strip():
        raise CaseFileError('the file is empty. A case file begins {"format": 1, "op": ...') from None
    try:
        return _strict(plain)
    except json.JSONDecodeError as error:
        raise CaseFileError(_explain(text, error)) from None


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


def _is_too_deep(document: Any) -> bool:
    level = [document]
    for _ in range(MAX_NESTING):
        # The members of every list and object at once. A loop would take longer than parsing did.
        level = gc.get_referents(*level)
    return any(isinstance(value, list | dict) for value in level)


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


def _question_mark(match: re.Match[str]) -> str:
    """JSON can spell half a character, which no file or terminal can hold."""
    return r"\u003f" if match[1] else match[0]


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
