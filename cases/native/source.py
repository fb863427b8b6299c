"""Our own case files, as a source of cases."""

import re
from typing import TYPE_CHECKING, Any

from ..json_source import JsonSource, objects_in, plain_keys
from ..json_text import parse
from ..selection import Selection
from ..source import Candidate

if TYPE_CHECKING:
    from ..model import Case

_OP_KEYS = {"op", "operator", "op_name", "opname", "api"}
_CASES_KEYS = {"cases", "case", "tests", "testcases", "test_cases"}
# run.json and diff.json have a format too, and may have cases.
_KEYS_OF_A_RUN = {"backend", "counts"}

_THEN = r"""["'“”]?\s*[:：]?\s*"""
_SIGNS = [
    re.compile(sign, re.IGNORECASE)
    for sign in (
        rf"\bformat{_THEN}\d",
        rf"""\b(op|operator){_THEN}["'“”]?aclnn""",
        r"""\b(cases|derive)["'“”]?\s*[:：]""",
        rf"\bargs{_THEN}[{{｛]",
    )
]


class NativeSource(JsonSource):
    description = 'its own, which begin {"format": 1, "op": ...'

    def recognises(self, document: Any, file: Candidate) -> bool:
        if isinstance(document, dict) and _has_our_keys(plain_keys(document), file.named):
            return True
        return any(_is_whole_file(entry) or _is_case(entry) for entry in objects_in(document))

    def has_signs(self, text: str) -> bool:
        return any(sign.search(text) for sign in _SIGNS)

    def resembles(self, opening: str) -> bool:
        # The name speaks against it, so one sign is too few: every line of a run's results has an operator.
        return super().resembles(opening) and len([sign for sign in _SIGNS if sign.search(opening)]) >= 2

    def cases(self, file: Candidate, selection: Selection) -> "list[Case]":
        from .load import load_native

        return load_native(file.parsed(parse), selection, file.path.absolute().parent)


def _has_our_keys(top: dict[str, Any], named: bool) -> bool:
    """Any one of them may be missing or misspelt."""
    if top.keys() & _KEYS_OF_A_RUN and not _operator(top):
        return False
    signs = [_has_format(top), bool(top.keys() & _OP_KEYS), bool(top.keys() & _CASES_KEYS), "derive" in top]
    return signs.count(True) >= (1 if named else 2) or _operator(top).lower().startswith("aclnn")


def _is_whole_file(entry: dict[str, Any]) -> bool:
    """As when files were joined into a list. A run's files have lists of operators too, with counts of cases."""
    cases = entry.get("cases")
    has_cases = isinstance(cases, list) and any(isinstance(case, dict) and "args" in case for case in cases)
    return bool(_operator(entry)) and (_has_format(entry) or has_cases or "derive" in entry)


def _is_case(entry: dict[str, Any]) -> bool:
    """Profilers' traces have "args" too, but no tensors in them."""
    args = entry.get("args")
    return isinstance(args, dict) and any(isinstance(one.get("dtype"), str) for one in objects_in(list(args.values())))


def _operator(entry: dict[str, Any]) -> str:
    return next((name for key, name in entry.items() if key in _OP_KEYS and isinstance(name, str)), "")


def _has_format(entry: dict[str, Any]) -> bool:
    """Elsewhere, a format is a word such as "ND"."""
    version = entry.get("format")
    return isinstance(version, int | float) or (isinstance(version, str) and version.strip().isdecimal())
