"""Known failures: a project's list of the failures that it has accepted for now."""

import fnmatch
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ..common.names import PRODUCTS, operator_key
from ..common.text import plural, read_text, some, suggest
from ..common.versions import VersionRange
from .results import FAILURE_KINDS, Result, RunInfo
from .runs import RunError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

FORMAT = 1
MAX_BYTES = 16 << 20
FAILED = ("fail", "crash", "timeout")
_KEYS = ("op", "case", "dtype", "product", "cann", "kind", "pattern", "status", "reason")


class _Patterns:
    """Whole names, in which only `*` is special. With no patterns, every name matches."""

    def __init__(self, patterns: list[str]) -> None:
        self.patterns = patterns
        self._literal = {pattern for pattern in patterns if "*" not in pattern}
        self._wild = {
            pattern: re.compile(fnmatch.translate(re.sub(r"[\[?]", r"[\g<0>]", pattern)))
            for pattern in patterns
            if "*" in pattern
        }

    def matching(self, name: str) -> list[str]:
        wild = [pattern for pattern, regex in self._wild.items() if regex.match(name)]
        return [name, *wild] if name in self._literal else wild

    def __contains__(self, name: str) -> bool:
        return not self.patterns or bool(self.matching(name))


class Entry:
    """One `[[known]]` table. A ValueError says what is wrong with it."""

    def __init__(self, written: dict[str, Any]) -> None:
        self.written = written
        for key in written:
            if key not in _KEYS:
                raise ValueError(f'unknown key "{key}".{suggest(key, _KEYS)}')
        reason = written.get("reason")
        if not isinstance(reason, str) or not reason.strip():
            raise ValueError('"reason" is missing or empty. Say why the failure is accepted.')
        if "op" not in written and "case" not in written:
            raise ValueError('give "op", "case" or both.')
        if "kind" not in written:
            raise ValueError(f'"kind" is missing. Give one or more of {", ".join(FAILURE_KINDS)}.')
        self.reason = reason
        self.cases = _Patterns(self._names("case"))
        self._ops = _Patterns([operator_key(name) for name in self._names("op")])
        self._dtypes = _Patterns([name.lower() for name in self._names("dtype")])
        self._symptoms = _Patterns(self._names("pattern"))
        self._statuses = self._names("status")
        self._kinds = self._choices("kind", FAILURE_KINDS)
        self._products = self._choices("product", PRODUCTS)
        if not all(status.isdecimal() for status in self._statuses):
            raise ValueError('"status" must be a number, such as 161002, or a list of numbers.')
        if not isinstance(written.get("cann", ""), str):
            raise ValueError('write "cann" in quotes, such as "9.0" or ">=8.5, <9.1".')
        self._releases = VersionRange(written["cann"]) if "cann" in written else None

    def _names(self, key: str) -> list[str]:
        if key not in self.written:
            return []
        values = self.written[key] if isinstance(self.written[key], list) else [self.written[key]]
        if not values or any(type(value) not in (str, int) or value == "" for value in values):
            raise ValueError(f'"{key}" must be a string or a list of strings, and not empty.')
        return [str(value) for value in values]

    def _choices(self, key: str, choices: tuple[str, ...]) -> set[str]:
        by_folded = {choice.lower(): choice for choice in choices}
        chosen = set()
        for name in self._names(key):
            folded = re.sub(r"[ -]", "_", name.lower())
            if folded not in by_folded:
                raise ValueError(f'unknown {key} "{name}".{suggest(name, choices)} Choose from {", ".join(choices)}.')
            chosen.add(by_folded[folded])
        return chosen

    def __str__(self) -> str:
        scope = [some(self._names(key), 1) for key in ("op", "case", "dtype") if key in self.written]
        return f'"{self.reason}" ({"; ".join(scope)})'

    def applies_to(self, info: RunInfo) -> bool:
        return (not self._products or info.product in self._products) and (
            self._releases is None or (info.cann or "") in self._releases
        )

    def covers_operator(self, op: str) -> bool:
        return operator_key(op) in self._ops

    def selects(self, result: Result) -> bool:
        """Whether the entry is about this case, given that it covers the operator."""
        return result.id in self.cases and (result.dtype or "").lower() in self._dtypes

    def describes(self, result: Result) -> bool:
        return (
            bool(result.findings)
            and all(finding.kind in self._kinds for finding in result.findings)
            and all((finding.pattern or finding.kind) in self._symptoms for finding in result.findings)
            and (not self._statuses or str(result.status) in self._statuses)
        )


@dataclass
class Usage:
    """How the cases that an entry selects came out in one run."""

    entry: Entry
    described: int = 0
    failed_otherwise: int = 0
    passed: int = 0
    # By the entry's case patterns, since part of a list can go stale.
    passed_by_pattern: Counter[str] = field(default_factory=Counter)
    failed_by_pattern: Counter[str] = field(default_factory=Counter)

    def fixed(self) -> str | None:
        """A sentence on what can be taken out of the file because it now passes."""
        if self.passed and not self.described and not self.failed_otherwise:
            return f"{self.entry}: its {plural(self.passed, 'case')} passed."
        gone = [pattern for pattern in self.passed_by_pattern if not self.failed_by_pattern[pattern]]
        return f"{self.entry}: {some(gone)} passed, and can leave its list of cases." if gone else None

    def stale(self) -> str | None:
        if not (self.described or self.failed_otherwise or self.passed):
            return f"{self.entry}: it matched no case that ran."
        if self.failed_otherwise and not self.described:
            return f"{self.entry}: no case failed as it describes, and {self.failed_otherwise:,} failed in another way."
        return self.fixed()


class KnownFailures:
    def __init__(self, entries: Iterable[Entry] = ()) -> None:
        self.entries = list(entries)
        self._by_operator: dict[str, list[Entry]] = {}

    @classmethod
    def from_written(cls, tables: Iterable[dict[str, Any]]) -> "KnownFailures":
        """The entries that a run recorded. Keys of a later release are dropped, so that its runs still open."""
        entries = []
        for table in tables:
            try:
                entries.append(Entry({key: value for key, value in table.items() if key in _KEYS}))
            except ValueError:
                continue
        return cls(entries)

    def for_run(self, info: RunInfo) -> "KnownFailures":
        return KnownFailures(entry for entry in self.entries if entry.applies_to(info))

    def as_written(self) -> list[dict[str, Any]]:
        return [entry.written for entry in self.entries]

    def _selecting(self, result: Result) -> Iterator[Entry]:
        if result.op not in self._by_operator:
            self._by_operator[result.op] = [entry for entry in self.entries if entry.covers_operator(result.op)]
        return (entry for entry in self._by_operator[result.op] if entry.selects(result))

    def apply(self, result: Result) -> Result:
        if result.verdict in FAILED:
            for entry in self._selecting(result):
                if entry.describes(result):
                    return msgspec.structs.replace(result, verdict="known", known=entry.reason)
        return result

    def usage(self, results: Iterable[Result]) -> list[Usage]:
        usages = {entry: Usage(entry) for entry in self.entries}
        for result in results if usages else ():
            if result.verdict in ("skip", "error"):
                continue
            for entry in self._selecting(result):
                usage = usages[entry]
                if result.verdict == "pass":
                    usage.passed += 1
                    usage.passed_by_pattern.update(entry.cases.matching(result.id))
                    continue
                usage.failed_by_pattern.update(entry.cases.matching(result.id))
                if entry.describes(result):
                    usage.described += 1
                else:
                    usage.failed_otherwise += 1
        return list(usages.values())

    def stale(self, results: Iterable[Result]) -> list[str]:
        return [f"Stale known failure {text}" for usage in self.usage(results) if (text := usage.stale())]


def load_known(path: Path) -> KnownFailures:
    try:
        text = read_text(path, MAX_BYTES)
    except ValueError as error:
        raise RunError(f"{path} {error}.") from None
    try:
        document = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise RunError(f"{path} is not valid TOML: {error}.{_quote_line(text, str(error))}") from None
    version = document.get("format", FORMAT)
    if version != FORMAT:
        raise RunError(f"{path} has format {version!r}, and this opconform reads format {FORMAT}.")
    for key in document.keys() - {"format", "known"}:
        raise RunError(f'{path}: unknown key "{key}".{suggest(key, ["format", "known"])} Entries start with [[known]].')
    tables = document.get("known", [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise RunError(f"{path}: start each entry with [[known]], in double brackets.")
    entries = []
    for number, table in enumerate(tables, 1):
        try:
            entries.append(Entry(table))
        except ValueError as error:
            raise RunError(f"{path}, entry {number}: {error}") from None
    return KnownFailures(entries)


def _quote_line(text: str, message: str) -> str:
    place = re.search(r"at line (\d+)", message)
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip()
    hint = " It has full-width punctuation, where TOML needs ASCII." if re.search("[，“”＝【】]", line) else ""
    return f" The line is: {line[:200]}{hint}"
