"""Known failures: those that a project has accepted for now, and the defects of CANN that opconform ships."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from ..common.names import operator_key
from ..common.text import plural, some
from .known_entries import Entry, read_entries
from .results import Result, RunInfo

FAILED = ("fail", "crash", "timeout")
CANN_DEFECTS = Path(__file__).with_name("cann-defects.toml")
# The keys of a run's options that leave out some of an operator's cases.
_THINNING_OPTIONS = ("case", "keyword", "markexpr", "deselect", "ignore", "ignore_glob", "smallest", "max_case_bytes")


@dataclass
class Usage:
    """How the cases that an entry selects came out in one run."""

    entry: Entry
    described: int = 0
    failed_otherwise: int = 0
    passed: int = 0
    # By the entry's case patterns, since part of a list can go stale.
    passed_patterns: set[str] = field(default_factory=set)
    failed_patterns: set[str] = field(default_factory=set)
    # Whether the run tried every case that the entry could select. If not, the others may still need it.
    is_whole: bool = True

    def add(self, result: Result) -> None:
        if result.verdict == "error":
            self.is_whole = False
        elif result.verdict in ("pass", "unjudged"):
            self.passed += 1
            self.passed_patterns.update(self.entry.cases.matching(result.id))
        elif result.verdict in (*FAILED, "known"):
            self.failed_patterns.update(self.entry.cases.matching(result.id))
            if self.entry.describes(result):
                self.described += 1
            else:
                self.failed_otherwise += 1

    def _saw_every_case(self) -> bool:
        return self.is_whole or self.entry.cases.name_only(self.passed_patterns | self.failed_patterns)

    def fixed(self) -> str | None:
        """A sentence on what can be taken out of the file because it now passes."""
        if self.entry.shipped:
            return None
        if self.passed and not self.described and not self.failed_otherwise and self._saw_every_case():
            return f"{self.entry}: its {plural(self.passed, 'case')} passed."
        gone = self.passed_patterns - self.failed_patterns
        if not self.is_whole:
            gone &= self.entry.cases.literal
        return f"{self.entry}: {some(sorted(gone))} passed, and can leave its list of cases." if gone else None

    def stale(self) -> str | None:
        if self.entry.shipped or self.described or not self._saw_every_case():
            return self.fixed()
        if self.failed_otherwise:
            return f"{self.entry}: no case failed as it describes, and {self.failed_otherwise:,} failed in another way."
        return self.fixed() or f"{self.entry}: it matched no case that ran."


class KnownFailures:
    def __init__(self, entries: Iterable[Entry] = (), *, with_shipped: bool = True) -> None:
        """`with_shipped` says whether `for_run` adds the defects of CANN."""
        self.entries = list(entries)
        self._with_shipped = with_shipped
        self._by_operator: dict[str, list[Entry]] = {}

    @classmethod
    def from_written(cls, tables: Iterable[dict[str, Any]]) -> "KnownFailures":
        """The entries that a run recorded. What only a later release can read is dropped, so that its runs open."""
        entries = []
        for table in tables:
            with contextlib.suppress(msgspec.ValidationError):
                entries.append(msgspec.convert(table, Entry))
        return cls(entries, with_shipped=False)

    def for_run(self, info: RunInfo) -> "KnownFailures":
        """The entries for this product and release, the project's own first."""
        entries = self.entries + shipped_entries() if self._with_shipped else self.entries
        return KnownFailures((entry for entry in entries if entry.applies_to(info)), with_shipped=False)

    def of_divergences(self) -> "KnownFailures":
        return KnownFailures((entry for entry in self.entries if entry.accepts_divergence), with_shipped=False)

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
                    return msgspec.structs.replace(result, verdict="known", known=entry.label)
        return result

    def usage(self, results: Iterable[Result], info: RunInfo | None = None) -> list[Usage]:
        """Without `info`, the results count as those of a whole run. A shipped entry is listed if a case needed it."""
        if not self.entries:
            return []
        usages = {entry: Usage(entry, is_whole=info is None or _tried_all(info, entry)) for entry in self.entries}
        unmet = set(usages)
        for result in results:
            for entry in self._selecting(result):
                usages[entry].add(result)
                unmet.discard(entry)
        if info is not None and info.options.get("paths"):
            # Their cases may be shipped ones, or lie anywhere else.
            for entry in unmet:
                usages[entry].is_whole = False
        return [usage for usage in usages.values() if usage.described or not usage.entry.shipped]

    def stale(self, results: Iterable[Result], info: RunInfo | None = None) -> list[str]:
        """One run cannot tell whether a divergence is still there."""
        usages = [usage for usage in self.usage(results, info) if not usage.entry.accepts_divergence]
        return [f"Stale known failure {text}" for usage in usages if (text := usage.stale())]


def _tried_all(info: RunInfo, entry: Entry) -> bool:
    """Whether the run was wide enough to meet every case that the entry is about."""
    options = info.options
    is_part = not info.complete or info.load_errors or (info.shard and info.shard[1] > 1) or options.get("some_files")
    if is_part or options.get("tier") == "smoke" or any(options.get(key) for key in _THINNING_OPTIONS):
        return False
    # A derived id never goes away, so one that did not run belongs to a higher tier.
    if options.get("tier") != "nightly" and any("derived/" in case for case in entry.cases.patterns):
        return False
    # A random case may just not have been drawn.
    if any("random/" in case for case in entry.cases.patterns):
        return False
    if options.get("random") and not options.get("recheck") and not entry.cases.patterns:
        return False
    return not options.get("op") or entry.ops.name_only(set(map(operator_key, options["op"])))


def load_known(path: Path) -> KnownFailures:
    return KnownFailures(read_entries(path))


def shipped_entries() -> list[Entry]:
    return [msgspec.structs.replace(entry, shipped=True) for entry in read_entries(CANN_DEFECTS)]
