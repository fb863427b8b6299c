"""Ranges of CANN versions. They are not PEP 440 versions: 8.0.RC3 is a release, and belongs to 8.0."""

import operator
import re
from collections.abc import Callable

Version = tuple[tuple[int, int], ...]

_FINAL = 2
_STAGES = {"": _FINAL, "rc": 1}  # alpha, beta and test builds come before both
_COMPARISONS: dict[str, Callable[[Version, Version], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_CLAUSE = re.compile(r"(>=|<=|==|!=|>|<)?\s*v?(\d{1,9}(?:[.\-_+]?[A-Za-z]+\d{0,9}|[.\-]\d{1,9}){0,8})(?:\.\*)?")


def _parts(version: str) -> Version:
    parts = re.findall(r"(?:([a-z]+)\.?)?(\d{1,9})", version.lower().removeprefix("v"))
    return tuple((_STAGES.get(stage, 0), int(number)) for stage, number in parts)


class VersionRange:
    """Clauses such as ">=8.5, <9.1". A bound counts only as far as it is written: "9.0" covers 9.0.1 too."""

    def __init__(self, text: str) -> None:
        self._clauses = []
        for clause in text.split(","):
            match = _CLAUSE.fullmatch(clause.strip()) if len(clause) < 64 else None
            if not match:
                raise ValueError(f'"{text}" is not a CANN version or range, such as "9.0" or ">=8.5, <9.1"')
            self._clauses.append((_COMPARISONS[match[1] or "=="], _parts(match[2])))

    def __contains__(self, version: str) -> bool:
        parts = _parts(version)
        return bool(parts) and all(
            compare((parts + ((_FINAL, 0),) * len(bound))[: len(bound)], bound) for compare, bound in self._clauses
        )
