"""Groups failures that are alike, so that each kind is printed once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from ...common.text import some
from ...reports.results import MISTAKE_IN, Result
from ...reports.words import pattern_of
from ..terminal import gist, headline

_MOST_REPEATS = 3


class Likeness(NamedTuple):
    """As much of a failure as it takes to group it with others."""

    id: str
    op: str
    blamed: str  # the operator, or "" for an error: the same one may meet every operator
    headlines: tuple[str, ...]
    symptoms: tuple[tuple[str, str], ...]

    @classmethod
    def of(cls, result: Result) -> "Likeness":
        blamed = "" if result.verdict == "error" else result.op
        headlines = tuple(f"{finding.kind}: {headline(finding)}" for finding in result.findings)
        symptoms = tuple((finding.kind, pattern_of(finding) or gist(finding, result.op)) for finding in result.findings)
        return cls(result.id, result.op, blamed, headlines, symptoms)

    @property
    def words(self) -> Hashable:
        """One mistake in an executor is one failure, whatever it says in each case."""
        mistakes = [pattern for _, pattern in self.symptoms if pattern.startswith(MISTAKE_IN)]
        return (self.op, mistakes[0]) if mistakes else self.headlines

    @property
    def headline(self) -> str:
        return self.headlines[0]


def group_failures(failures: Mapping[str, Likeness], room: int) -> list[list[str]]:
    """Their keys, by what the failures say. Where that gives more than `room` groups, by their symptoms."""

    def grouped(key: Callable[[Likeness], Hashable]) -> list[list[str]]:
        groups = defaultdict(list)
        for name, failure in failures.items():
            groups[failure.blamed, key(failure)].append(name)
        return list(groups.values())

    groups = grouped(lambda failure: failure.words)
    if len(groups) <= room:
        return groups
    groups = sorted(grouped(lambda failure: failure.symptoms), key=len, reverse=True)
    # Each operator's largest group comes before any other's second, so that one operator cannot hide the rest.
    seen: Counter[str] = Counter()
    ranks = {}
    for group in groups:
        blamed = failures[group[0]].blamed
        ranks[group[0]] = seen[blamed]
        seen[blamed] += 1
    return sorted(groups, key=lambda group: ranks[group[0]])


def alike_text(group: Sequence[Likeness]) -> str:
    """To follow the text of the group's first failure."""
    are_identical = all(failure.headlines == group[0].headlines for failure in group)
    ops = list(dict.fromkeys(failure.op for failure in group))
    of_ops = f" of {some(ops)}" if len(ops) > 1 else ""
    how = "say the same" if are_identical else "have this symptom"
    return f"count: {len(group):,} cases{of_ops} {how}\nalso:  {some((failure.id for failure in group[1:]), 2)}"


def folded_errors(errors: Sequence[str]) -> list[str]:
    """Each error is "FILE: cause". A cause that many files share is given once, and every file is still named."""
    files_by_cause = defaultdict(list)
    for error in errors:
        file, separator, cause = error.partition(": ")
        files_by_cause[separator + cause].append(file)
    folded = []
    for cause, (first, *others) in files_by_cause.items():
        if cause and len(others) >= _MOST_REPEATS:
            folded.append(f"{first}{cause}\n    {len(others):,} more files say the same: {', '.join(others)}")
        else:
            folded += [file + cause for file in (first, *others)]
    return folded
