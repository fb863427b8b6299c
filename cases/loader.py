"""From a file of either format to the cases that a run wants."""

import gc
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from .atk.files import is_atk, load_atk
from .document import MAX_NESTING, CaseFileError, parse, read_file, shown
from .model import Case
from .native.load import load_native
from .selection import Selection

_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[{]}"))
_ANY_KEY = re.compile(r'"\s*:')
_SIGNS_OF_CASES = re.compile(r'["“”\'](format["”\']\s*[:：]\s*\d|(cases|args|derive|range_values|aclnn_name)["”\'])')


def load_cases(path: Path, selection: Selection, named: bool = True) -> list[Case] | None:
    """A file that was only found in a folder, and not `named`, gives None if it is some other JSON.

    Raises CaseFileError, whose message names the file.
    """
    try:
        with _without_collections():
            cases = _load(path, selection, named)
    except ValueError as error:
        raise CaseFileError(f"{path}: {error}") from None
    if cases is None:
        return None
    cases = [case for case in cases if selection.wants_tier(case.tier) and selection.wants_op(case.op)]
    if selection.smallest is not None:
        kept = {case.name for case in sorted(cases, key=lambda case: case.input_bytes)[: selection.smallest]}
        cases = [case for case in cases if case.name in kept]
    return cases


@contextmanager
def _without_collections() -> Iterator[None]:
    """Loading makes millions of objects and no cycles, and the collector would go through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def _load(path: Path, selection: Selection, named: bool) -> list[Case] | None:
    text = read_file(path)
    if not named and _ANY_KEY.search(text) and not _SIGNS_OF_CASES.search(text):
        return None
    document = _plain_list(text) or parse(text)
    if is_atk(document):
        return load_atk(path, document, selection)
    if _is_native(document) or (named and isinstance(document, dict)):
        return load_native(document, selection)
    if named:
        raise CaseFileError(f'this is no case file of ours or of ATK. Ours begin {{"format": 1, not {shown(document)}')
    return None


def _plain_list(text: str) -> list[Any] | None:
    """ATK's files are large and written by a program. This reads one several times faster, unless anything is odd."""
    try:
        document = msgspec.json.decode(text, type=list)
        compact = msgspec.json.encode(document)
    except (msgspec.MsgspecError, OverflowError, RecursionError, ValueError):
        return None
    codes = np.frombuffer(compact.translate(_DEPTH_STEPS, _NOT_BRACKETS), np.int8)
    depths = codes.cumsum()
    is_shallow = (depths - np.minimum.accumulate(depths)).max() < MAX_NESTING
    # A key that is given twice comes back once.
    return document if is_shallow and compact.count(b":") == text.count(":") else None


def _is_native(document: Any) -> bool:
    """Generous, so that a misspelt key is reported rather than passed over. A run's own files are not case files."""
    if not isinstance(document, dict) or document.keys() & {"counts", "backend"}:
        return False
    signs = (
        isinstance(document.get("format"), int | float),
        "op" in document,
        "cases" in document,
        "derive" in document,
    )
    return sum(signs) >= 2
