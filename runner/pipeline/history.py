"""Tells whether a failure needs what its device process ran before it, and finds the cases that it needs.

All trials are made in a second process, so that no verdict of the run depends on how much was tried.
"""

import math
import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...common.text import plural, some
from ...reports.known import FAILED
from ...reports.results import VALUE_KINDS, Result
from ..device.protocol import NodeError
from ..node.card import Cards
from .bisection import needed_before
from .case import CaseRunner
from .trial import Job

# A fresh process is the only proof, and takes seconds to start. The first few failures get one, as does the first of
# each symptom. For the others it will do that they fail again in a process with another history.
_FIRST_FAILURES, _FIRST_SECONDS = 10, 10.0
# One search may take this long. All trials together may take as long, and a share of the run's own time.
_SEARCH_SECONDS, _SEARCH_STARTS = 60.0, 30
_SHARE_OF_RUN = 0.25
# Once the same cases have brought back so many failures of a symptom, the next are not tried alone.
_ENOUGH_PROOFS = 5

_ADVICE = "`opconform shrink` and `opconform repro` search the cases before it."
_NOT_TRIED = f"It was not tried alone. If the rerun passes, {_ADVICE}"
_NOT_FOUND = "It did not fail alone, and no earlier cases were found that bring it back. It may fail only now and then."
_NOT_FOUND_IN_TIME = f"It did not fail in another process, and there was no time left to find out why. {_ADVICE}"


class Earlier(NamedTuple):
    """A case that a process has run."""

    job: Job
    dtype: str | None


@dataclass
class _Cause:
    """What brought back the latest failure of some symptom."""

    cases: Sequence[Earlier] = ()
    proofs: int = 0


class _Answer(NamedTuple):
    after: Sequence[Earlier] = ()
    remark: str = ""  # empty for a failure of the case's own


def fails_alike(failure: Result, again: Result) -> bool:
    """Whether wrong elements differ between launches, or count as never written, can change with what memory held."""

    def faults(result: Result) -> set[str]:
        return {"values" if finding.kind in VALUE_KINDS else finding.kind for finding in result.findings}

    return again.verdict in FAILED and faults(failure) <= faults(again)


class SecondProcess:
    """A device process beside the worker's own, on the same card. It starts when it is first needed."""

    def __init__(self, open_cards: Callable[[], Cards], open_runner: Callable[[Cards], CaseRunner]) -> None:
        self._open_cards, self._open_runner = open_cards, open_runner
        self._opened: tuple[Cards, CaseRunner] | None = None
        self.start_seconds = 0.0
        self.is_running = False
        self.has_run_suspects = False  # which may have left behind the very state that is looked for

    def shows(self, failure: Result, job: Job, after: Sequence[Earlier], deadline: float, *, fresh: bool) -> bool:
        """Raises NodeError if the case cannot be tried."""
        runner = self._ready(failure.card or 0, fresh)
        for earlier in after:
            self.has_run_suspects = True
            verdict = self._run(runner, earlier.job).verdict
            # A run gives a new process to the next operator after a failure, so no command could repeat this.
            if time.monotonic() > deadline or (verdict in FAILED and earlier.job.case.op != job.case.op):
                return False
        again = self._run(runner, job)
        if not after and again.verdict in ("skip", "error"):
            raise NodeError(again.findings[0].message)
        return fails_alike(failure, again)

    def _ready(self, card: int, fresh: bool) -> CaseRunner:
        if self._opened is None:
            cards = self._open_cards()
            self._opened = cards, self._open_runner(cards)
        cards, runner = self._opened
        if fresh or cards.card != card or not self.is_running:
            cards.move_to(card)
            self.is_running = self.has_run_suspects = False
            started = time.monotonic()
            cards.process()
            self.start_seconds = time.monotonic() - started
        # Only the logs of the run's own process are kept.
        cards.logs.take()
        return runner

    def _run(self, runner: CaseRunner, job: Job) -> Result:
        result = runner.run(job).result
        self.is_running = result.verdict not in ("crash", "timeout", "error")
        return result

    def close(self) -> None:
        if self._opened is not None:
            cards, runner = self._opened
            runner.close()
            cards.close()


class HistoryCheck:
    """Goes through the failures of one worker."""

    def __init__(self, second: SecondProcess) -> None:
        self._second = second
        self._started, self._seconds_spent = time.monotonic(), 0.0
        self._failures = 0
        self._causes: dict[Hashable, _Cause] = {}
        # Operators with a failure that did not come back in another process, each with its latest cause.
        self._doubted_ops: dict[str, Sequence[Earlier]] = {}

    def explain(self, job: Job, failure: Result, history: Sequence[Earlier]) -> list[Job]:
        """Fills `failure.after`, and adds to its text. Gives the cases of `after`."""
        try:
            after, remark = self._examine(job, failure, history)
        except NodeError:
            after, remark = (), _NOT_TRIED
        failure.after = [earlier.job.id for earlier in after]
        if remark:
            failure.findings[0].message += f"\n{remark}"
        return [earlier.job for earlier in after]

    def _examine(self, job: Job, failure: Result, history: Sequence[Earlier]) -> _Answer:
        symptom = (failure.op, *((finding.kind, finding.pattern) for finding in failure.findings))
        self._failures += 1
        is_early = self._failures <= _FIRST_FAILURES and self._seconds_spent < _FIRST_SECONDS
        is_news = is_early or symptom not in self._causes
        cause = self._causes.setdefault(symptom, _Cause())
        cause.cases = cause.cases or self._doubted_ops.get(failure.op, ())
        has_time = self._has_time()
        is_screened = not (is_news and has_time) and self._can_screen(failure)
        if is_screened:
            if self._second.shows(failure, job, (), 0.0, fresh=False):
                return _Answer()
            self._doubted_ops.setdefault(failure.op, ())
        if not has_time and cause.proofs:
            return _presumed(cause)
        if not has_time:
            return _Answer(remark=_NOT_FOUND_IN_TIME if is_screened else _NOT_TRIED)
        started = time.monotonic()
        try:
            return self._look_closely(job, failure, history, cause)
        finally:
            self._seconds_spent += time.monotonic() - started

    def _can_screen(self, failure: Result) -> bool:
        """In the second process as it is, which costs no more than the case itself did."""
        is_unspoilt = self._second.is_running and not self._second.has_run_suspects
        return is_unspoilt and failure.verdict == "fail" and failure.op not in self._doubted_ops

    def _search_seconds(self) -> float:
        return _SEARCH_SECONDS + _SEARCH_STARTS * self._second.start_seconds

    def _has_time(self) -> bool:
        run_seconds = time.monotonic() - self._started - self._seconds_spent
        return self._seconds_spent < self._search_seconds() + _SHARE_OF_RUN * run_seconds

    def _look_closely(self, job: Job, failure: Result, history: Sequence[Earlier], cause: _Cause) -> _Answer:
        started = time.monotonic()

        def deadline() -> float:
            return started + self._search_seconds()

        def shows(after: Sequence[Earlier], fresh: bool = True) -> bool:
            return self._second.shows(failure, job, after, deadline(), fresh=fresh)

        def is_late() -> bool:
            return time.monotonic() > deadline()

        def is_alike(earlier: Earlier) -> bool:
            return (earlier.job.case.op, earlier.dtype) == (job.case.op, failure.dtype)

        if cause.proofs >= _ENOUGH_PROOFS and shows(cause.cases, fresh=False):
            return _presumed(cause)
        if shows(()):
            cause.proofs = 0
            return _Answer()
        self._doubted_ops.setdefault(failure.op, ())
        if cause.cases and shows(cause.cases):
            cause.proofs += 1
        else:
            found = needed_before(history, is_alike, shows, is_late)
            if not found:
                return _Answer(remark=_NOT_FOUND_IN_TIME if is_late() else _NOT_FOUND)
            # A fault that comes and goes would otherwise be laid at the door of whatever ran when it came.
            if not self._second.shows(failure, job, found, math.inf, fresh=True):
                return _Answer(remark=_NOT_FOUND)
            cause.cases, cause.proofs = found, 1
            self._doubted_ops[failure.op] = found
        return _Answer(cause.cases, f"It did not fail alone. In a fresh process it fails {_after(cause.cases)}.")


def note_not_tried(failure: Result) -> None:
    failure.findings[0].message += f"\n{_NOT_TRIED}"


def _presumed(cause: _Cause) -> _Answer:
    return _Answer(cause.cases, f"It was not tried alone. Failures like it needed to run {_after(cause.cases)}.")


def _after(cases: Sequence[Earlier]) -> str:
    return f"after {plural(len(cases), 'earlier case')}: {some(earlier.job.id for earlier in cases)}"
