"""The comparison of two runs, and the decision on an upgrade."""

from collections.abc import Sequence

import pandas as pd

from ..common.text import plural
from . import tables
from .classify import CAUSES, CLASSES, Change, Classifier, inputs_differ, was_refused
from .frames import FAILING, Run, to_frame
from .gates import DEFAULT_GATES
from .known import KnownFailures
from .results import Result
from .runs import RunError

_CARRIED = ["id", "verdict", "status", "allowance_used", "workspace", "launch_seconds"]
_JUDGED = ("pass", *FAILING)
LARGE_FACTOR = 2.0
_LARGE_WORKSPACE_STEP = 1 << 20
_LARGE_TIME_STEP = 0.05  # a busy host delays single launches by several milliseconds
_TYPICAL_TIME_STEP = 2e-5


class Diff:
    """`cases` has a row for each case of either run, the blocking ones first; `pairs[i]` belongs to row label i."""

    def __init__(self, old: Run, new: Run, gates: Sequence[str] = DEFAULT_GATES) -> None:
        _check_comparable(old, new)
        self.old, self.new, self.gates = old, new, gates
        before, after = ({result.id: result for result in run.results} for run in (old, new))
        if before.keys().isdisjoint(after):
            raise RunError(f"{old.directory} and {new.directory} have no case in common.")
        ids = sorted(before.keys() | after.keys())
        self.pairs = [(before.get(case), after.get(case)) for case in ids]
        classifier = Classifier(old.results)
        self.cases = self._frame(
            [classifier.classify(*pair) for pair in self.pairs], [after.get(i) or before[i] for i in ids]
        )

        cases = self.cases
        found = cases["class"].value_counts()
        self.counts = {name: int(found.get(name, 0)) for name in CLASSES}
        self.blocking = int(cases["blocks"].sum())
        self.compared = int((cases["old_verdict"].isin(_JUDGED) & cases["new_verdict"].isin(_JUDGED)).sum())
        if not self.compared and not self.blocking:
            raise RunError(f"{old.directory} and {new.directory} have no case in common that ran in both.")

    def _frame(self, changes: list[Change], latest: list[Result]) -> pd.DataFrame:
        chosen, default = set(self.gates), set(DEFAULT_GATES)
        frame = pd.DataFrame(
            {
                "id": pd.Series([result.id for result in latest], dtype=object),
                "op": [result.op for result in latest],
                "dtype": [result.dtype or tables.NO_DTYPE for result in latest],
                "class": [change.name for change in changes],
                "blocks": [not chosen.isdisjoint(change.gates) for change in changes],
                "blocks_by_default": [not default.isdisjoint(change.gates) for change in changes],
                "cause": [change.cause or "" for change in changes],
                "inputs_differ": [bool(old and new and inputs_differ(old, new)) for old, new in self.pairs],
                "what": [_in_words(change.name, *pair) for change, pair in zip(changes, self.pairs, strict=True)],
            }
        )
        for prefix, run in (("old_", self.old), ("new_", self.new)):
            frame = frame.join(to_frame(run.results, _CARRIED).set_index("id").add_prefix(prefix), on="id")
        rank = frame["class"].map(CLASSES.index)
        return frame.assign(rank=rank).sort_values(["blocks", "rank"], ascending=[False, True], kind="stable")

    def headline(self) -> str:
        if self.blocking:
            operators = self.cases.loc[self.cases["blocks"], "op"].nunique()
            text = f"Blocked by {plural(self.blocking, 'case')} in {plural(operators, 'operator')}"
        else:
            text = f"Approved on {plural(self.compared, 'case')}"
        caveats = ["both runs are simulated"] if self.new.info.simulated else []
        if self.new.info.cann and self.old.info.cann == self.new.info.cann:
            caveats.append("both are on the same CANN" if caveats else "both runs are on the same CANN")
        return f"{text} ({', and '.join(caveats)})" if caveats else text

    def warnings(self) -> list[str]:
        old, new, found = self.old.info, self.new.info, []
        for what, was, now in (("SoC", old.soc, new.soc), ("back end", old.backend, new.backend)):
            if was != now:
                found.append(f"The {what} differs ({was} and {now}), so a change need not come from CANN.")
        if differing := int(self.cases["inputs_differ"].sum()):
            found.append(f"The inputs differ in {plural(differing, 'case')}, whose outputs cannot be compared.")
        if errors := int(self.cases["new_verdict"].eq("error").sum()):
            found.append(f"The new run could not judge {plural(errors, 'case')}: the case or the harness had an error.")
        excused = self.cases["class"].eq("newly_failing") & self.cases["cause"].ne("")
        for cause, count in self.cases.loc[excused, "cause"].value_counts().items():
            found.append(
                f"Newly failing but not blamed on the upgrade: {plural(count, 'case')}, as {CAUSES[str(cause)]}."
            )
        if waived := int((self.cases["blocks_by_default"] & ~self.cases["blocks"]).sum()):
            found.append(f"--fail-on lets through {plural(waived, 'case')} that would block by default.")
        for side, info in (("Old", old), ("New", new)):
            if info.shard and info.shard[1] > 1:
                found.append("{} run: it is only shard {}/{}.".format(side, *info.shard))
            found += [f"{side} run: not loaded: {error}" for error in info.load_errors]
            found += [f"{side} run: {note}" for note in info.notes]
        return found

    def groups(self) -> list[tables.Row]:
        """The cases that are not identical, by class, operator and what happened."""
        cases = self.cases[self.cases["class"] != "identical"]
        groups = cases.assign(position=cases.index).groupby(["blocks", "class", "op", "what", "cause"], sort=False)
        table = groups.agg(
            cases=("id", "size"),
            dtypes=("dtype", tables.listed),
            position=("position", "first"),
            old_used=("old_allowance_used", "max"),
            new_used=("new_allowance_used", "max"),
        )
        rows = tables.records(table.reset_index())
        for row in rows:
            old, new = self.pairs[row.pop("position")]
            row["example"] = new or old
        return sorted(rows, key=lambda row: (not row["blocks"], CLASSES.index(row["class"]), -row["cases"]))

    def removable_known(self) -> list[str]:
        """The known failures that pass in the new run, whether or not their entries reach its release."""
        old, new = self.old.info.known_failures, self.new.info.known_failures
        entries = KnownFailures.from_written(old + [entry for entry in new if entry not in old])
        found = [text for usage in entries.usage(self.new.results, self.new.info) if (text := usage.fixed())]
        recorded = {entry.label for entry in entries.entries}
        unrecorded = [
            was.known or was.id
            for was, now in self.pairs
            if was and now and (was.verdict, now.verdict) == ("known", "pass") and was.known not in recorded
        ]
        counts = pd.Series(unrecorded, dtype=object).value_counts()
        return found + [f'"{reason}": {plural(count, "case")} passed.' for reason, count in counts.items()]

    def untested(self) -> list[tables.Row]:
        return tables.reason_groups(to_frame([result for result in self.new.results if result.verdict not in _JUDGED]))

    def workspace_changes(self) -> list[tables.Row]:
        cases = self.cases[(self.cases["old_status"].fillna(0) == 0) & (self.cases["new_status"].fillna(0) == 0)]
        cases = _measured(cases, "workspace")
        return _largest(cases[_is_large(cases, _LARGE_WORKSPACE_STEP)])

    def time_changes(self) -> list[tables.Row]:
        """One timing is noisy: a short launch counts only when most cases of its operator and dtype move with it."""
        cases = _measured(self.cases, "launch_seconds")
        direction = _is_large(cases, _TYPICAL_TIME_STEP) * (cases["new"] > cases["old"]).map({True: 1, False: -1})
        cells = direction.groupby([cases["op"], cases["dtype"]])
        together = (cells.transform("mean") * direction > 0.5) & (cells.transform("size") >= 5)
        return _largest(cases[together | _is_large(cases, _LARGE_TIME_STEP)])


def _measured(cases: pd.DataFrame, column: str) -> pd.DataFrame:
    cases = cases[~cases["inputs_differ"]]
    old, new = (cases[prefix + column].astype("float64") for prefix in ("old_", "new_"))
    return cases[["id", "op", "dtype"]].assign(old=old, new=new, step=(new - old).abs()).dropna()


def _is_large(cases: pd.DataFrame, step: float) -> "pd.Series[bool]":
    grew, shrank = cases["new"] >= LARGE_FACTOR * cases["old"], cases["old"] >= LARGE_FACTOR * cases["new"]
    return (grew | shrank) & (cases["step"] >= step)


def _largest(cases: pd.DataFrame) -> list[tables.Row]:
    """For each operator and direction, how many cases moved, and the one that moved most."""
    ordered = cases.assign(grew=cases["new"] > cases["old"]).sort_values("step", ascending=False, kind="stable")
    groups = ordered.groupby(["op", "grew"], sort=False)
    table = groups.agg(cases=("id", "size"), id=("id", "first"), old=("old", "first"), new=("new", "first"))
    return tables.records(table.reset_index())


def _check_comparable(old: Run, new: Run) -> None:
    for run in (old, new):
        if not run.complete:
            raise RunError(f"{run.directory} is unfinished, so it cannot decide an upgrade. Finish it with --resume.")
        if run.info.backend == "none":
            raise RunError(f"{run.directory} comes from opconform check, in which no operator runs.")
    if old.info.seed != new.info.seed:
        raise RunError(
            f"The runs have different seeds ({old.info.seed} and {new.info.seed}), and so different inputs. "
            "Run both with the same --seed."
        )
    if old.info.simulated != new.info.simulated:
        simulated, real = (old, new) if old.info.simulated else (new, old)
        raise RunError(f"{simulated.directory} is simulated and {real.directory} is not, so they cannot be compared.")


def _in_words(name: str, old: Result | None, new: Result | None) -> str:
    """What happened, free of the case's own numbers, so that cases can be grouped by it."""
    if name == "identical":
        return ""
    if name in ("changed", "less_accurate"):
        return "other bits, still passing"
    return f"{_state(old)} → {_state(new)}"


def _state(result: Result | None) -> str:
    if result is None:
        return "absent"
    refused = f"refused with {result.status}" if result.status else "refused" if was_refused(result) else None
    if not result.findings:
        return refused or result.verdict
    first = result.findings[0]
    symptom = refused if first.kind == "status" and refused else first.pattern or first.kind.replace("_", " ")
    return result.verdict if symptom == result.verdict else f"{result.verdict} ({symptom})"
