"""One known failure, and the TOML files that list them."""

import fnmatch
import re
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from ..common.files import read_toml
from ..common.names import PRODUCTS, operator_key
from ..common.text import some, suggest
from ..common.versions import VersionRange
from .results import DIVERGED, FAILURE_KINDS, Result, RunInfo
from .runs import RunError

FORMAT = 1
KINDS = (*FAILURE_KINDS, DIVERGED)

_Name = Annotated[str, Meta(min_length=1)] | int
_Names = _Name | Annotated[list[_Name], Meta(min_length=1)] | None
_NO_REASON = '"reason" is missing or empty. Say why the failure is accepted.'
_NO_STATUS = '"status" must be a number, such as 161002, or a list of numbers.'
_TYPE_ADVICE = {
    "reason": _NO_REASON,
    "status": _NO_STATUS,
    "cann": 'write "cann" in quotes, such as "9.0" or ">=8.5, <9.1".',
    "source": '"source" must be a string.',
}


class Patterns:
    """Whole names, in which only `*` is special. With no patterns, every name matches."""

    def __init__(self, patterns: list[str]) -> None:
        self.patterns = patterns
        self.literal = {pattern for pattern in patterns if "*" not in pattern}
        self._wild = {pattern: _as_regex(pattern) for pattern in patterns if "*" in pattern}

    def matching(self, name: str) -> list[str]:
        wild = [pattern for pattern, regex in self._wild.items() if regex.match(name)]
        return [name, *wild] if name in self.literal else wild

    def __contains__(self, name: str) -> bool:
        return not self.patterns or bool(self.matching(name))

    def name_only(self, names: set[str]) -> bool:
        """Whether nothing but `names` can match."""
        return bool(self.patterns) and not self._wild and self.literal <= names


def _as_regex(pattern: str) -> re.Pattern[str]:
    only_stars_special = re.sub(r"[\[?]", r"[\g<0>]", pattern)
    return re.compile(fnmatch.translate(only_stars_special))


class Entry(Struct, omit_defaults=True, eq=False, dict=True):
    """One `[[known]]` table, with its values as they were written."""

    op: _Names = None
    case: _Names = None
    dtype: _Names = None
    product: _Names = None
    cann: str | None = None
    kind: _Names = None
    pattern: _Names = None
    status: _Names = None
    signal: _Names = None
    reason: str = ""
    source: str | None = None
    shipped: bool = False  # only run.json has this key

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError(_NO_REASON)
        if self.op is None and self.case is None:
            raise ValueError('give "op", "case" or both.')
        if not self._kinds:
            raise ValueError(f'"kind" is missing. Give one or more of {", ".join(KINDS)}.')
        if not all(status.isdecimal() for status in _listed(self.status)):
            raise ValueError(_NO_STATUS)
        _chosen("product", self.product, PRODUCTS)
        if self.cann is not None:
            VersionRange(self.cann)

    @cached_property
    def ops(self) -> Patterns:
        return Patterns([operator_key(name) for name in _listed(self.op)])

    @cached_property
    def cases(self) -> Patterns:
        return Patterns(_listed(self.case))

    @cached_property
    def _dtypes(self) -> Patterns:
        return Patterns([name.lower() for name in _listed(self.dtype)])

    @cached_property
    def _symptoms(self) -> Patterns:
        return Patterns(_listed(self.pattern))

    @cached_property
    def _kinds(self) -> set[str]:
        return _chosen("kind", self.kind, KINDS)

    @property
    def accepts_divergence(self) -> bool:
        return DIVERGED in self._kinds

    @property
    def written(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)

    @property
    def label(self) -> str:
        """What a result that the entry accepts says of it."""
        return f"{self.reason} (shipped with opconform; source: {self.source})" if self.shipped else self.reason

    def __str__(self) -> str:
        scope = [some(_listed(names), 1) for names in (self.op, self.case, self.dtype) if names is not None]
        return f'"{self.reason}" ({"; ".join(scope)})'

    def applies_to(self, info: RunInfo) -> bool:
        if self.shipped and not info.backend_info.needs_cann:
            return False
        if self.product is not None and info.product not in _chosen("product", self.product, PRODUCTS):
            return False
        return self.cann is None or (info.cann or "") in VersionRange(self.cann)

    def covers_operator(self, op: str) -> bool:
        return operator_key(op) in self.ops

    def selects(self, result: Result) -> bool:
        """Whether the entry is about this case, given that it covers the operator."""
        return result.id in self.cases and (result.dtype or "").lower() in self._dtypes

    def describes(self, result: Result) -> bool:
        if self.status is not None and str(result.status) not in _listed(self.status):
            return False
        if self.signal is not None and result.signal not in [name.upper() for name in _listed(self.signal)]:
            return False
        return bool(result.findings) and all(
            finding.kind in self._kinds and (finding.pattern or finding.kind) in self._symptoms
            for finding in result.findings
        )


def _listed(names: _Names) -> list[str]:
    if names is None:
        return []
    return [str(name) for name in names] if isinstance(names, list) else [str(names)]


def _chosen(key: str, names: _Names, choices: tuple[str, ...]) -> set[str]:
    by_folded = {choice.lower(): choice for choice in choices}
    chosen = set()
    for name in _listed(names):
        folded = re.sub(r"[ -]", "_", name.lower())
        if folded not in by_folded:
            raise ValueError(f'unknown {key} "{name}".{suggest(name, choices)} Choose from {", ".join(choices)}.')
        chosen.add(by_folded[folded])
    return chosen


def read_entries(path: Path) -> list[Entry]:
    entries = []
    for number, table in enumerate(_read_tables(path), 1):
        try:
            entries.append(_entry_from(table))
        except ValueError as error:
            raise RunError(f"{path}, entry {number}: {error}") from None
    return entries


def _entry_from(table: dict[str, Any]) -> Entry:
    keys = [key for key in Entry.__struct_fields__ if key != "shipped"]
    for key in table:
        if key not in keys:
            raise ValueError(f'unknown key "{key}".{suggest(key, keys)}')
    try:
        return msgspec.convert(table, Entry)
    except msgspec.ValidationError as error:
        mistyped = re.search(r" - at `\$\.(\w+)[\[\]\d]*`$", str(error))
        if not mistyped:
            raise ValueError(error) from None
        as_names = f'"{mistyped[1]}" must be a string or a list of strings, and not empty.'
        raise ValueError(_TYPE_ADVICE.get(mistyped[1], as_names)) from None


def _read_tables(path: Path) -> list[dict[str, Any]]:
    document = read_toml(path)
    version = document.pop("format", FORMAT)
    if version != FORMAT:
        raise RunError(f"{path} has format {version!r}, and this opconform reads format {FORMAT}.")
    tables = document.pop("known", [])
    if document:
        key = next(iter(document))
        raise RunError(f'{path}: unknown key "{key}".{suggest(key, ["format", "known"])} Entries start with [[known]].')
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise RunError(f"{path}: start each entry with [[known]], in double brackets.")
    return tables
