"""The comparison of two runs, and the decision on an upgrade."""

from collections.abc import Sequence

import pandas as pd

from ..common.text import plural, some
from . import costs, tables
from .classify import CLASSES, Change, Classifier
from .counts import excused_findings, was_not_launched
from .diff_values import KeptValues
from .frames import Run
from .gates import DEFAULT_GATES
from .known import KnownFailures
from .outcomes import (
    gave_same_bits,
    had_values_compared,
    inputs_differ,
    lacks_golden,
    tested_its_operator,
    was_judged,
    was_refused,
)
from .results import Finding, Result
from .runs import RunError
from .words import symptom_key, symptom_words

# What people are shown in place of the class, where neither run judged the case. diff.json keeps the class.
NOT_TESTED = "not_tested"
SHOWN_CLASSES = (*CLASSES, NOT_TESTED)
_SLOWER = "much slower"
_GROUPED_BY = ["blocks", "class", "op", "what", "cause", "known"]


class Diff:
    """`cases` has a row for each case of either run, the blocking ones first; `pairs[i]` belongs to row label i.

    `known` adds to the entries that the new run recorded, for divergences.
    Raises RunError where the runs allow no decision.
    """

    def __init__(
        self, old: Run, new: Run, gates: Sequence[str] = DEFAULT_GATES, known: KnownFailures | None = None
    ) -> None:
        _check_comparable(old, new)
        self.old, self.new, self.gates = old, new, gates
        before, after = ({result.id: result for result in run.results} for run in (old, new))
        if before.keys().isdisjoint(after):
            raise RunError(f"{old.directory} and {new.directory} have no case in common.")
        ids = sorted(before.keys() | after.keys())
        self.pairs = [(before.get(case), after.get(case)) for case in ids]
        entries = KnownFailures.from_written(new.info.known_failures).entries
        if known is not None:
            entries += [
                entry for entry in known.for_run(new.info).entries if entry.written not in new.info.known_failures
            ]
        self.values = KeptValues(old, new, self.pairs, KnownFailures(entries))
        self.timed = costs.times(self.pairs)
        self.time_changes = costs.large_time_changes(self.timed)
        self.cases = self._frame(self._changes(), latest=[after.get(case) or before[case] for case in ids])

        self.counts = _counted(self.cases["class"], CLASSES)
        self.shown_counts = _counted(self.cases["shown"], SHOWN_CLASSES)
        self.blocking = int(self.cases["blocks"].sum())
        self.compared = int(self.cases["compared"].sum())
        self.lost_to_errors = _untested_for_errors([*old.results, *new.results])
        if not self.blocking:
            self._check_grounds_for_approval()

    def _changes(self) -> list[Change]:
        classifier = Classifier(self.old.info, self.new.info)
        changes = [
            classifier.classify(*pair, self.values.comparisons.get(place), bool(self.values.accepted_by(place)))
            for place, pair in enumerate(self.pairs)
        ]
        if "slower" in self.gates:
            for place in self.time_changes.index[self.time_changes["grew"]]:
                change = changes[place]
                worse = f"{change.worse}, and {_SLOWER}" if change.worse else _SLOWER
                changes[place] = change._replace(gates=(*change.gates, "slower"), worse=worse)
        return changes

    def _frame(self, changes: list[Change], latest: list[Result]) -> pd.DataFrame:
        chosen, default, pairs = set(self.gates), set(DEFAULT_GATES), self.pairs
        frame = pd.DataFrame(
            {
                "id": pd.Series([result.id for result in latest], dtype=object),
                "op": [result.op for result in latest],
                "dtype": [result.dtype or tables.NO_DTYPE for result in latest],
                "shapes": [result.shapes for result in latest],
                "class": [change.name for change in changes],
                "blocks": [not chosen.isdisjoint(change.gates) for change in changes],
                "blocks_by_default": [not default.isdisjoint(change.gates) for change in changes],
                "cause": [change.cause or "" for change in changes],
                "worse": [change.worse or "" for change in changes],
                "known": [self.values.accepted_by(place) or "" for place in range(len(pairs))],
                "inputs_differ": [bool(old and new and inputs_differ(old, new)) for old, new in pairs],
                "values_compared": [self._had_values_compared(place) for place in range(len(pairs))],
                "what": [_in_words(change, *pair) for change, pair in zip(changes, pairs, strict=True)],
                **_side("old", [old for old, _ in pairs]),
                **_side("new", [new for _, new in pairs]),
            }
        )
        frame["compared"] = frame["old_judged"] & frame["new_judged"]
        never_ran = ~(frame["old_judged"] | frame["new_judged"] | frame["blocks"]) & frame["class"].ne("status_changed")
        frame["shown"] = frame["class"].mask(never_ran, NOT_TESTED)
        frame["rank"] = frame["shown"].map(SHOWN_CLASSES.index)
        return frame.sort_values(["blocks", "rank"], ascending=[False, True], kind="stable")

    def _had_values_compared(self, place: int) -> bool:
        return self.values.were_compared(place) or all(map(had_values_compared, self.pairs[place]))

    def _check_grounds_for_approval(self) -> None:
        """One case that got worse is ground enough to block, but an approval needs more."""
        both = f"{self.old.directory} and {self.new.directory}"
        if self.lost_to_errors:
            example = next(iter(self.lost_to_errors.values()))
            cause = "".join(finding.message.partition("\n")[0] for finding in example.findings[:1])
            raise RunError(
                f"Errors leave {some(self.lost_to_errors)} untested in both {both}, so there is no decision. "
                f"Mend them and run again. The first is in {example.id}: {cause}"
            )
        if not self.compared:
            raise RunError(f"{both} have no case in common that ran in both.")
        if not self.cases["values_compared"].any():
            raise RunError(
                f"No case had its values compared in both {both}, so there is no decision. "
                "Refusals and empty outputs cannot approve an upgrade."
            )
        if "slower" in self.gates and self.timed.empty:
            raise RunError(f"No case was timed in both {both}, so --fail-on slower cannot decide.")

    def headline(self) -> str:
        if self.blocking:
            operators = self.cases.loc[self.cases["blocks"], "op"].nunique()
            decision = f"Blocked by {plural(self.blocking, 'case')} in {plural(operators, 'operator')}"
        else:
            decision = f"Approved on {plural(self.compared, 'case')}"
        simulated = self.new.info.simulated
        same_cann = self.new.info.cann and self.old.info.cann == self.new.info.cann
        if simulated and same_cann:
            return f"{decision} (both runs are simulated, and both are on the same CANN)"
        if simulated:
            return f"{decision} (both runs are simulated)"
        return f"{decision} (both runs are on the same CANN)" if same_cann else decision

    def groups(self) -> list[tables.Row]:
        """The cases that changed or block, by class, operator and what happened."""
        cases = self.cases[self.cases["blocks"] | ~self.cases["shown"].isin(("identical", NOT_TESTED))]
        groups = cases.assign(position=cases.index).groupby(_GROUPED_BY, sort=False)
        table = groups.agg(
            cases=("id", "size"),
            dtypes=("dtype", tables.listed),
            position=("position", "first"),
            old_used=("old_allowance_used", "max"),
            new_used=("new_allowance_used", "max"),
        )
        rows = tables.records(table.reset_index())
        for row in rows:
            place = row.pop("position")
            old, new = self.pairs[place]
            row["between"] = self.values.results[place] if self.values.findings(place) else None
            row["example"], row["baseline"] = new or old, old
        return sorted(rows, key=lambda row: (not row["blocks"], CLASSES.index(row["class"]), -row["cases"]))


def _side(side: str, results: list[Result | None]) -> dict[str, pd.Series]:
    used = [result.metrics.allowance_used if result and result.metrics else None for result in results]
    return {
        f"{side}_verdict": pd.Series([result.verdict if result else None for result in results], dtype=object),
        f"{side}_status": pd.Series([result.status if result else None for result in results], dtype="Int64"),
        f"{side}_allowance_used": pd.Series(used, dtype="float64"),
        f"{side}_judged": pd.Series(map(was_judged, results), dtype=bool),
    }


def _counted(classes: pd.Series, names: Sequence[str]) -> dict[str, int]:
    found = classes.value_counts()
    return {name: int(found.get(name, 0)) for name in names}


def _untested_for_errors(results: list[Result]) -> dict[str, Result]:
    """The operators that had errors and were tested by no case, each with one of those errors."""
    errors = {result.op: result for result in reversed(results) if result.verdict == "error"}
    tested = {result.op for result in results if result.op in errors and tested_its_operator(result)}
    return {op: errors[op] for op in sorted(errors.keys() - tested)}


def _check_comparable(old: Run, new: Run) -> None:
    for run in (old, new):
        if errors := run.info.load_errors:
            raise RunError(
                f"{run.directory} lacks the cases of {plural(len(errors), 'file')} that did not load whole, "
                f"so it cannot decide an upgrade. The first: {errors[0]}"
            )
        if not run.complete:
            raise RunError(f"{run.directory} is unfinished, so it cannot decide an upgrade. Finish it with --resume.")
        if not run.info.backend_info.launches:
            raise RunError(f"{run.directory} comes from opconform check, in which no operator runs.")
    if old.info.seed != new.info.seed:
        raise RunError(
            f"The runs have different seeds ({old.info.seed} and {new.info.seed}), and so different inputs. "
            "Run both with the same --seed."
        )
    if old.info.simulated != new.info.simulated:
        simulated, real = (old, new) if old.info.simulated else (new, old)
        raise RunError(f"{simulated.directory} is simulated and {real.directory} is not, so they cannot be compared.")


def _in_words(change: Change, old: Result | None, new: Result | None) -> str:
    """What happened, free of the case's own numbers, so that cases can be grouped by it."""
    if change.name == "identical":
        return change.worse or ""
    was, now = _state(old), _state(new)
    if change.name == "diverged":
        return change.worse or ""
    if change.name == "changed" and change.worse and old and new and gave_same_bits(old, new):
        return f"the same bits, but {change.worse}"
    if change.name == "changed" and new and lacks_golden(new):
        passage = "other bits, within rounding or its own variation" if change.cause else "other bits, within rounding"
    elif change.name in ("changed", "less_accurate"):
        passage = "other bits, still passing"
    elif was == now:
        passage = f"{now} in both runs"
    else:
        passage = f"{was} → {now}"
    return f"{passage}: {change.worse}" if change.worse else passage


def _state(result: Result | None) -> str:
    if result is None:
        return "absent"
    if was_not_launched(result):
        return "accepted, not launched"
    if result.findings and result.verdict != "unjudged":
        symptom = _symptom(result, result.findings[0])
        return result.verdict if symptom == result.verdict else f"{result.verdict} ({symptom})"
    if excused := excused_findings(result):
        return f"accepted by an override ({_symptom(result, excused[0])})"
    return _refusal(result) or result.verdict


def _symptom(result: Result, finding: Finding) -> str:
    if finding.kind == "status" and (refusal := _refusal(result)):
        return refusal
    return symptom_words(symptom_key(finding))


def _refusal(result: Result) -> str | None:
    if not was_refused(result):
        return None
    return f"refused with {result.status}" if result.status else "refused"
