"""A report in the terminal: a screenful, or the whole table."""

from collections.abc import Sequence

from ..common.text import plural, printable
from . import environment, tables
from .categories import categories_text
from .report import Report
from .results import VERDICTS
from .text_table import text_table
from .words import count, number, share, symptom_words

# With their headings and the page's path, these come to at most 24 lines.
_FAILURES, _LOSSES, _ERRORS, _NOTES = 5, 2, 3, 4
_LONGEST_NOTE = 120


def screenful(report: Report, *, with_notes: bool = True) -> list[str]:
    lines = [_subject(report), report.outcome()[1], _counts(report)]
    if report.counts["pass"]:
        lines.append(f"Passes: {report.split}")
    lines += report.workload.terminal_lines()[:1]
    failures = [_failure_row(report, group) for group in report.groups[:_FAILURES]]
    losses = [_loss_row(report, group) for group in report.loss_groups[:_LOSSES]]
    errors = [_error_row(row) for row in report.largest_errors[:_ERRORS]]
    lines += _part("Failures", failures, len(report.groups))
    lines += _part("Lost coverage", losses, len(report.loss_groups))
    lines += _part("Largest errors", errors, len(report.largest_errors))
    notes = _notes(report) if with_notes else []
    lines += map(_clipped, notes[:_NOTES])
    if len(notes) > _NOTES:
        lines.append(f"The page has {plural(len(notes) - _NOTES, 'more note')}.")
    return lines


def _notes(report: Report) -> list[str]:
    why_not_replayed = [line.strip() for line in report.workload.terminal_lines()[1:]]
    return [*report.cautions, *why_not_replayed, *report.remarks()]


def _subject(report: Report) -> str:
    info = report.run.info
    parts = [environment.subject(info)]
    if info.backend_info.needs_cann:
        parts.append(f"through {info.backend}")
    if info.simulated:
        parts.append("SIMULATED")
    return f"{', '.join(parts)}: {plural(len(report.run.results), 'case')} of {plural(report.operators, 'operator')}"


def _counts(report: Report) -> str:
    text = ", ".join(f"{report.counts[verdict]:,} {verdict}" for verdict in _shown_verdicts(report))
    causes = categories_text(report.categories)
    return f"{text} ({causes})" if causes else text


def _shown_verdicts(report: Report) -> list[str]:
    return [verdict for verdict in VERDICTS if verdict in ("pass", "fail") or report.counts[verdict]]


def _part(title: str, rows: Sequence[Sequence[str]], total: int) -> list[str]:
    if not rows:
        return []
    heading = f"{title}:" if len(rows) == total else f"{title} (the first {len(rows)} of {total:,}):"
    return [heading, *(f"  {line}" for line in text_table(rows, len(rows[0])))]


def _failure_row(report: Report, group: tables.Row) -> list[str]:
    row = [group["label"], group["op"], plural(group["cases"], "case"), symptom_words(group["symptom"])]
    return [*row, f"since {report.since_text(group['since'])}"] if report.has_history else row


def _loss_row(report: Report, group: tables.Row) -> list[str]:
    since = f"since {report.since_text(group['since'])}"
    return [group["age"], group["op"], plural(group["cases"], "case"), group["reason"], since]


def _error_row(row: tables.Row) -> list[str]:
    if row["mismatches"]:
        figure = plural(row["mismatches"], "wrong element")
    elif row["allowance_used"]:
        figure = f"{share(row['allowance_used'])} of its allowance"
    else:
        figure = f"{number(row['max_ulp'])} ULP"
    return [row["op"], row["dtype"], figure, row["id"]]


def _clipped(note: str) -> str:
    line = printable(note)
    return line if len(line) <= _LONGEST_NOTE else f"{line[: _LONGEST_NOTE - 3]}..."


def whole_table(report: Report) -> list[str]:
    """A row for each operator and dtype, then the screenful with every note."""
    verdicts = _shown_verdicts(report)
    bases = [basis for basis, passes in report.passes.items() if passes]
    errors = ["max abs", "max rel", "max ULP", "MERE", "MARE", "allowance", "mismatches"]
    rows = [["operator", "dtype", *verdicts, *errors, *(f"pass: {basis}" for basis in bases)]]
    for cell in report.cells:
        rows.append(
            [
                cell["op"],
                cell["dtype"],
                *(count(cell[verdict]) for verdict in verdicts),
                *(number(cell[name]) for name in tables.ERRORS if name != "allowance_used"),
                share(cell["allowance_used"]),
                count(cell["mismatches"]),
                *(count(cell[tables.PASS_COLUMNS[basis]]) for basis in bases),
            ]
        )
    return [*text_table(rows, 2), "", *screenful(report, with_notes=False), *_notes(report)]
