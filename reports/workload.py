"""How much of a recorded workload a run or a diff speaks for, by operator and by share of launches."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ..common.text import plural, some
from .counts import was_not_launched
from .results import Result
from .words import symptom_key, symptom_words

Reach = Literal["golden", "compared", "left_to_diff", "no_values", "not_replayed"]
# From the strongest evidence down, each with the words that follow its share.
REACHES: dict[Reach, str] = {
    "golden": "checked against a golden",
    "compared": "compared between installs",
    "left_to_diff": "launched and left to diff",
    "no_values": "replayed with no values judged",
    "not_replayed": "not replayed",
}
_TERMINAL_REASONS = 5
_TERMINAL_OPERATORS = 4


@dataclass
class Part:
    """Some calls of the workload. `reasons` says, in launches, why some were not replayed."""

    calls: Counter[Reach] = field(default_factory=Counter)
    launches: Counter[Reach] = field(default_factory=Counter)
    reasons: Counter[str] = field(default_factory=Counter)

    @property
    def reaches(self) -> list[Reach]:
        return [reach for reach in REACHES if self.calls[reach]]


@dataclass(frozen=True)
class Reason:
    why: str
    launches: int
    operators: list[str]


class Workload:
    """The cases that state their `launches`. It is false where there are none."""

    def __init__(self, cases: Iterable[tuple[Result, Reach]]) -> None:
        self.whole = Part()
        parts: defaultdict[str, Part] = defaultdict(Part)
        for result, reach in cases:
            if result.launches is None:
                continue
            for part in (self.whole, parts[result.op]):
                part.calls[reach] += 1
                part.launches[reach] += result.launches
                if reach == "not_replayed":
                    part.reasons[_why_not_replayed(result)] += result.launches
        self.launches = self.whole.launches.total()
        # The most launched first.
        self.operators = dict(sorted(parts.items(), key=lambda item: (-item[1].launches.total(), item[0])))

    @classmethod
    def of_run(cls, results: Iterable[Result]) -> "Workload":
        return cls((result, reach_of(result)) for result in results)

    def __bool__(self) -> bool:
        return bool(self.operators)

    @property
    def headings(self) -> list[str]:
        """For a table with a column for each reach that any call has."""
        return [REACHES[reach].capitalize() for reach in self.whole.reaches]

    def share(self, launches: int) -> str:
        """Of all launches. Rounding never turns a part into the whole, or into nothing."""
        text = f"{100 * launches / max(self.launches, 1):.1f}".removesuffix(".0")
        if text == "0" and launches:
            return "<0.1%"
        return ">99.9%" if text == "100" and launches < self.launches else f"{text}%"

    def operators_with(self, reach: Reach) -> list[str]:
        return [op for op, part in self.operators.items() if part.calls[reach]]

    def reasons(self) -> list[Reason]:
        """Why calls were not replayed, the weightiest first."""
        return [
            Reason(why, launches, [op for op, part in self.operators.items() if why in part.reasons])
            for why, launches in self.whole.reasons.most_common()
        ]

    def headline(self) -> str:
        shares = [
            f"{self.share(self.whole.launches[reach])} {REACHES[reach]} "
            f"({plural(len(self.operators_with(reach)), 'operator')})"
            for reach in self.whole.reaches
        ]
        return f"{self.launches:,} recorded launches of {plural(len(self.operators), 'operator')}: {', '.join(shares)}"

    def terminal_lines(self) -> list[str]:
        if not self:
            return []
        reasons = self.reasons()
        lines = [f"Workload: {self.headline()}"]
        for reason in reasons[:_TERMINAL_REASONS]:
            lines.append(f"  {self.share(reason.launches)} not replayed, in {some(reason.operators)}: {reason.why}")
        if len(reasons) > _TERMINAL_REASONS:
            lines.append(f"  and {plural(len(reasons) - _TERMINAL_REASONS, 'more reason')}")
        return lines

    def operator_lines(self) -> list[str]:
        """Whose launches were checked, and how."""
        lines = []
        for reach in self.whole.reaches:
            shares = (f"{op} {self.share(self.operators[op].launches[reach])}" for op in self.operators_with(reach))
            if reach != "not_replayed":
                lines.append(f"  {REACHES[reach]}: {some(shares, _TERMINAL_OPERATORS)}")
        return lines

    def document(self) -> dict[str, Any] | None:
        if not self:
            return None
        operators = {op: _part_document(part) for op, part in self.operators.items()}
        return _part_document(self.whole) | {"operators": operators}


def reach_of(result: Result) -> Reach:
    """In one run. A wrong value was checked as much as a right one."""
    if result.verdict in ("skip", "error") or was_not_launched(result):
        return "not_replayed"
    if result.verdict == "unjudged":
        return "left_to_diff"
    return "no_values" if result.metrics is None else "golden"


def _why_not_replayed(result: Result) -> str:
    if result.verdict not in ("skip", "error") or not result.findings:
        return "it did not run in both runs"
    first = result.findings[0]
    # The words of the other kinds hold each case's own numbers, and could not be grouped by.
    if first.kind == "not_exercised":
        return first.message.partition("\n")[0]
    return symptom_words(symptom_key(first))


def _part_document(part: Part) -> dict[str, Any]:
    return {
        "launches": {reach: part.launches[reach] for reach in REACHES},
        "cases": {reach: part.calls[reach] for reach in REACHES},
        "not_replayed": dict(part.reasons.most_common()),
    }
