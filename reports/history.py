"""What earlier runs say about the latest one. Each is reduced as it is read, so a year of nights fits in memory."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import pandas as pd

from ..common.random_ids import is_random
from .counts import basis_of, was_not_launched
from .frames import FAILING, TESTED, Run
from .open_failures import Failure, not_tried_again, only_the_seed_differs
from .results import Finding, Result, RunInfo
from .tables import NO_DTYPE, failed_count, precision_table
from .words import symptom_key, symptom_words

ABSENT = "not in this run"
NOT_REACHED = "not reached, as the run is unfinished"
NO_VALUES = "values no longer compared"


class Night(NamedTuple):
    """One run on a time axis."""

    name: str
    info: RunInfo
    complete: bool
    table: pd.DataFrame  # by operator and dtype
    lost: Counter[tuple[str, str]]  # cases that an earlier run tested and this one did not, by operator and dtype
    fixed_table: pd.DataFrame  # without the random cases, which no two nights share
    untried: int  # earlier failures that it did not try again

    @property
    def failed(self) -> int:
        return int(failed_count(self.table).sum())

    @property
    def known(self) -> int:
        return int(self.table["known"].sum())

    @property
    def passed(self) -> int:
        return int(self.table["pass"].sum())

    @property
    def errors(self) -> int:
        return int(self.table["error"].sum())

    @property
    def circumstances(self) -> str:
        """Such as "2026-03-03, CANN 9.0.0". The date is left out where the run is named by it."""
        facts, date = [], self.info.started[:10]
        if date not in self.name:
            facts.append(date)
        if self.info.cann:
            facts.append(f"CANN {self.info.cann}")
        return ", ".join(facts)


class Loss(NamedTuple):
    """A case that was tested before, and is not now."""

    result: Result  # for a case that the run does not have, a skip that stands in
    reason: str
    since: int  # the index of a night

    @property
    def is_absent(self) -> bool:
        return self.reason in (ABSENT, NOT_REACHED)


class News(NamedTuple):
    since: dict[str, int]  # for each failure and error, the index of the night since which it has been so
    losses: list[Loss]
    untried: list[Failure]


class _LastTest(NamedTuple):
    night: int
    op: str
    dtype: str | None
    file: str
    compared_values: bool


_Onsets = dict[str, int]  # each symptom of a case, and the night since which it has shown


@dataclass
class History:
    nights: list[Night] = field(default_factory=list)
    _tests: dict[str, _LastTest] = field(default_factory=dict)
    _failures: dict[str, _Onsets] = field(default_factory=dict)
    _errors: dict[str, _Onsets] = field(default_factory=dict)
    _last_failures: dict[str, Failure] = field(default_factory=dict)  # of the cases in `_failures`
    _operators: dict[str, str] = field(default_factory=dict)  # of the cases that ever failed or erred

    def add(self, run: Run) -> News:
        """Append the next run, and tell how it stands to those before it."""
        losses = []
        if run.info.backend_info.launches:
            losses = self._losses(run)
            self._remember_tests(run)
        since = self._follow_troubles(run)
        lost = Counter((loss.result.op, loss.result.dtype or NO_DTYPE) for loss in losses)
        untried = []
        if run.info.backend_info.launches:
            untried = not_tried_again(self._last_failures.values(), run, len(self.nights))
        table, is_drawn = precision_table(run.frame), run.frame["id"].map(is_random).astype(bool)
        fixed_table = precision_table(run.frame[~is_drawn]) if is_drawn.any() else table
        self.nights.append(Night(run.name, run.info, run.complete, table, lost, fixed_table, len(untried)))
        return News(since, losses, untried)

    def _follow_troubles(self, run: Run) -> dict[str, int]:
        """Only a pass or another symptom ends a failure. A night on which the case was not judged does not."""
        tonight, since = len(self.nights), {}
        launches = run.info.backend_info.launches
        open_errors, open_failures = self._by_operator(self._errors), self._by_operator(self._failures)
        is_unchanged = cache(lambda night: only_the_seed_differs(self.nights[night].info, run.info))
        for result in run.results:
            if result.verdict == "error":
                self._operators[result.id] = result.op
                since[result.id] = _extend_streak(self._errors, result, tonight, open_errors)
            elif result.verdict in FAILING:
                self._operators[result.id] = result.op
                self._errors.pop(result.id, None)
                self._last_failures[result.id] = Failure.of(result, tonight)
                since[result.id] = _extend_streak(self._failures, result, tonight, open_failures)
            elif result.verdict == "pass" and launches:
                self._errors.pop(result.id, None)
                last = self._last_failures.get(result.id)
                if last and (is_random(result.id) or not last.is_of_values or not is_unchanged(last.night)):
                    self._end_failure(result.id)
            elif result.verdict == "unjudged":
                self._errors.pop(result.id, None)
                # Every check held but that of the values, which was not made.
                if "values" not in self._failures.get(result.id, ()):
                    self._end_failure(result.id)
        return since

    def _end_failure(self, case_id: str) -> None:
        self._failures.pop(case_id, None)
        self._last_failures.pop(case_id, None)

    def _by_operator(self, streaks: dict[str, _Onsets]) -> dict[str, _Onsets]:
        """The earliest night of each symptom, over all the cases of an operator."""
        found: dict[str, _Onsets] = {}
        for case_id, onsets in streaks.items():
            earliest = found.setdefault(self._operators[case_id], {})
            for symptom, night in onsets.items():
                earliest[symptom] = min(night, earliest.get(symptom, night))
        return found

    def _remember_tests(self, run: Run) -> None:
        tonight = len(self.nights)
        shared_record = cache(_LastTest)  # most cases of a file have the same one
        for result in filter(_was_tested, run.results):
            if is_random(result.id):
                continue  # no later run is expected to have it
            compared_values = _had_values_compared(result)
            self._tests[result.id] = shared_record(tonight, result.op, result.dtype, result.file, compared_values)

    def _losses(self, run: Run) -> list[Loss]:
        results = {result.id: result for result in run.results}
        why_absent = ABSENT if run.complete else NOT_REACHED
        missed_since = cache(self._first_complete_night_after)
        losses = []
        for case_id, last in self._tests.items():
            result = results.get(case_id)
            if result is None:
                losses.append(Loss(self._stand_in(case_id, last), why_absent, missed_since(last.night)))
            elif last.compared_values and _held_without_values(result):
                losses.append(Loss(result, NO_VALUES, len(self.nights)))
            elif result.verdict == "skip" and not _was_tested(result):
                losses.append(Loss(result, _why_skipped(result), missed_since(last.night)))
        return losses

    def _first_complete_night_after(self, night: int) -> int:
        """Or else tonight. That an unfinished run lacks a case does not make its loss old news."""
        tonight = len(self.nights)
        could_test = (index for index in range(night + 1, tonight) if self.nights[index].info.backend_info.launches)
        return next((index for index in could_test if self.nights[index].complete), tonight)

    def _stand_in(self, case_id: str, last: _LastTest) -> Result:
        finding = Finding("absent", f"It was last tested in {self.nights[last.night].name}.")
        return Result(case_id, last.file, last.op, "skip", [finding], dtype=last.dtype)

    def version_changes(self) -> dict[int, str]:
        """The CANN version of the first run, and of each whose version differs from the one before."""
        versions = [night.info.cann or "unknown" for night in self.nights]
        return {index: version for index, version in enumerate(versions) if not index or version != versions[index - 1]}

    @property
    def has_random_cases(self) -> bool:
        return any(night.info.options.get("random") for night in self.nights)

    def mixed(self) -> list[str]:
        """Sentences on what else differs between the runs, and so bends their trends."""
        keys = {"soc": "SoC", "backend": "back end", "seed": "seed", "simulated": "being simulated"}
        if self.has_random_cases:
            del keys["seed"]  # that is how such runs find new cases
        return [
            f"The runs in the trends differ in {words}."
            for key, words in keys.items()
            if len({getattr(night.info, key) for night in self.nights}) > 1
        ]


def _was_tested(result: Result) -> bool:
    return result.verdict in TESTED or was_not_launched(result)


def _had_values_compared(result: Result) -> bool:
    if result.verdict in FAILING:
        return "values" in result.checks and result.metrics is not None
    return basis_of(result) == "values"


def _held_without_values(result: Result) -> bool:
    return result.verdict == "unjudged" or basis_of(result) in ("refusal", "not_launched")


def _why_skipped(result: Result) -> str:
    return f"skipped: {symptom_words(result.findings[0].kind)}" if result.findings else "skipped"


def _extend_streak(streaks: dict[str, _Onsets], result: Result, tonight: int, by_operator: dict[str, _Onsets]) -> int:
    """Record tonight's symptoms, and give the night since which the case has had them all.

    An old fault fails other random cases each night, so these take over the symptoms that their operator has had.
    """
    kinds = {finding.kind for finding in result.findings}
    symptoms = kinds | set(map(symptom_key, result.findings)) or {result.verdict}
    earlier = by_operator.get(result.op, {}) if is_random(result.id) else streaks.get(result.id, {})
    onsets = streaks[result.id] = {symptom: earlier.get(symptom, tonight) for symptom in symptoms}
    # A race leaves another pattern each night, and is the same failure still.
    telling = kinds if result.varies and kinds else symptoms
    return max(onsets[symptom] for symptom in telling)
