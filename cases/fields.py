"""The values of a case file. Each function gives the kind that it is named for, or says what it found instead."""

import unicodedata
from collections.abc import Iterable
from typing import Any

from ..common.text import suggest
from .errors import CaseFileError, shown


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


def as_list(value: Any) -> list[Any]:
    """Where one value may stand for a list of it."""
    return value if isinstance(value, list) else [value]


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
