"""The grid of operators by dtype, family by family."""

from collections import Counter, defaultdict
from typing import Any, NamedTuple

from .families import UNCLASSIFIED, family_of
from .known import FAILED
from .results import VERDICTS
from .tables import PASS_COLUMNS, Row, pass_split

_COUNTS = (*VERDICTS, "failed", *PASS_COLUMNS.values())

_CountsByDtype = dict[str, Counter[str]]


class Outcome(NamedTuple):
    tone: str  # its class in the page
    legend: str
    mark: str  # so that colour is not all that tells a bad cell
    filters: dict[str, Any]  # those of the table of cases that leave exactly the cases counted


HEALTHY = Outcome("pass", "passed", "", {"verdict": "pass"})
# A cell shows the first of these that it has cases of, and an operator has the first of its cells'.
OUTCOMES = {
    "failed": Outcome("bad", "failed", "✕", {"verdict": FAILED}),
    "error": Outcome("error", "error", "!", {"verdict": "error"}),
    "lost": Outcome("lost", "lost coverage", "−", {"coverage": "lost"}),
    "known": Outcome("known", "known failure", "", {"verdict": "known"}),
    "pass_excused": Outcome("excused", "only by an override", "", {"verdict": "pass", "basis": "excused"}),
    "unjudged": Outcome("unjudged", "unjudged", "?", {"verdict": "unjudged"}),
    "healthy": HEALTHY,
    "pass": Outcome("refused", "passed, no values compared", "", {"verdict": "pass"}),
    "skip": Outcome("skip", "skipped", "", {"verdict": "skip"}),
}
_RANKS = {outcome.tone: rank for rank, outcome in enumerate(OUTCOMES.values())}


class Cell(NamedTuple):
    outcome: Outcome
    cases: int
    title: str


class Line(NamedTuple):
    """Of an operator, or of a whole family."""

    name: str
    cells: dict[str, Cell]  # by dtype

    @property
    def rank(self) -> int:
        return min(_RANKS[cell.outcome.tone] for cell in self.cells.values())

    @property
    def is_healthy(self) -> bool:
        return self.rank == _RANKS[HEALTHY.tone]


class Family(NamedTuple):
    total: Line
    troubled: list[Line]  # the worst first
    healthy: list[Line]


def families(precision_rows: list[Row], lost: Counter[tuple[str, str]]) -> list[Family]:
    """The troubled ones first. An operator that vanished keeps its line."""
    counts: dict[str, _CountsByDtype] = defaultdict(lambda: defaultdict(Counter))
    for row in precision_rows:
        counts[row["op"]][row["dtype"]].update({name: row[name] for name in _COUNTS})
    for (op, dtype), cases in lost.items():
        counts[op][dtype]["lost"] = cases
    members: dict[str, dict[str, _CountsByDtype]] = defaultdict(dict)
    for op in sorted(counts):
        members[family_of(op)][op] = counts[op]
    return sorted((_family(name, operators) for name, operators in members.items()), key=_family_order)


def _family(name: str, operators: dict[str, _CountsByDtype]) -> Family:
    total: _CountsByDtype = defaultdict(Counter)
    for by_dtype in operators.values():
        for dtype, counts in by_dtype.items():
            total[dtype].update(counts)
    lines = sorted((_line(op, by_dtype) for op, by_dtype in operators.items()), key=lambda line: line.rank)
    troubled = [line for line in lines if not line.is_healthy]
    return Family(_line(name, total), troubled, [line for line in lines if line.is_healthy])


def _line(name: str, by_dtype: _CountsByDtype) -> Line:
    return Line(name, {dtype: _cell(dtype, counts) for dtype, counts in by_dtype.items()})


def _cell(dtype: str, counts: Counter[str]) -> Cell:
    if counts["pass_values"] or counts["pass_unspecified"]:
        counts = counts + Counter(healthy=counts["pass"])
    worst = next(name for name in OUTCOMES if counts[name])
    title = f"{dtype}: " + ", ".join(f"{counts[name]:,} {name}" for name in (*VERDICTS, "lost") if counts[name])
    if counts["pass"]:
        title += f". Passes: {pass_split(counts)}"
    return Cell(OUTCOMES[worst], counts[worst], title)


def _family_order(family: Family) -> tuple[int, bool, str]:
    urgency = family.troubled[0].rank if family.troubled else len(OUTCOMES)
    return urgency, family.total.name == UNCLASSIFIED, family.total.name
