"""Runs cases on one card: recovery after a fault, earlier cases that a failure needs, retries and known failures."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path

from ...cases.model import Case
from ...reports.kept import HeldValues
from ...reports.known import FAILED
from ...reports.results import Result
from ..device import statuses
from ..device.protocol import Hello
from ..node import host
from ..node.card import Cards, cards_for
from ..node.choose import Node, choose_node
from ..node.device_process import DeviceProcess
from ..options import Settings
from ..project import Project, load_project
from .cache import Cache
from .call import Pipeline
from .case import CaseRunner, Ending
from .history import Earlier, HistoryCheck, SecondProcess, note_not_tried
from .run_info import describe_run, target_of
from .trial import Job

_BROKE_DOWN = ("crash", "timeout")


class Worker:
    """Raises NodeError when the node cannot be used, at the start or later.

    With `checks_history`, it finds out of each failure whether it needs the cases before it, as a rerun command must.
    """

    def __init__(
        self,
        settings: Settings,
        node: Node,
        project: Project,
        cards: Cards,
        workers: int = 1,
        checks_history: bool = True,
    ) -> None:
        host.tune(workers)
        self.settings, self.cards = settings, cards
        backend = settings.backend_info
        hello = cards.hello() if backend.launches else Hello()
        self.target = target_of(node, hello)
        self.info = describe_run(settings, node, project, hello, self.target)
        self._known = project.known.for_run(self.info)
        self.info.known_failures = self._known.as_written()
        self._cache = None
        if backend.launches and not settings.no_cache:
            self._cache = Cache(Path(settings.cache_dir) if settings.cache_dir else None)

        def runner_on(cards: Cards) -> CaseRunner:
            return CaseRunner(Pipeline(self.target, cards, self._cache, workers, self.info), node, project.overrides)

        self._cases = runner_on(cards)
        self._second_process = SecondProcess(partial(cards_for, settings, node), runner_on)
        self._history_check = HistoryCheck(self._second_process) if checks_history else None
        self._process: DeviceProcess | None = None
        self._history: list[Earlier] = []  # what that process has run
        self._last_failed_op: str | None = None
        self._on_cann, self._has_company = backend.needs_cann, workers > 1
        self._values_checked: set[int] = set()
        self.held = HeldValues(0)  # the values of the last case, if it has no golden
        self.room_for_values = settings.max_kept_bytes
        self.next_went_wrong = False  # the last case failed, and CANN's logs already speak of the next one's fault

    def run(self, case: Case, case_id: str, file: str, then: tuple[Case, str, str] | None = None) -> Result:
        """`then` is what the next call of this will be given. Work on that case begins meanwhile."""
        next_job = None if then is None else Job(*then, self.settings)
        return self._known.apply(self.run_job(Job(case, case_id, file, self.settings), next_job).result)

    def run_job(self, job: Job, next_job: Job | None = None) -> Ending:
        """Its verdict is never `known`."""
        started = time.perf_counter()
        # What a failed operator left behind in the process must not be blamed on another.
        if self._last_failed_op not in (None, job.case.op):
            self.cards.stop()
            self._last_failed_op = None
        self.held = HeldValues(self.room_for_values)
        ending = self._on_healthy_card(job.holding(self.held), next_job)
        result = ending.result
        result.warnings += job.case.warnings
        if result.verdict in FAILED:
            self._last_failed_op = job.case.op
        if result.verdict in FAILED and result.card is not None:
            earlier = self._needed_before(job, result)
            if job.settings.retries:
                self._label_by_retries(earlier, job, result)
        result.times["total"] = time.perf_counter() - started
        if ending.last_trial is not None:
            result.times["total"] += ending.last_trial.seconds_ahead
        result.times = {part: round(seconds, 6) for part, seconds in result.times.items()}
        return ending

    @property
    def has_used_process(self) -> bool:
        """Whether the next call goes to a process that has made calls before."""
        return self._process is not None and self._process.alive and bool(self._history)

    def _attempt(self, job: Job, next_job: Job | None = None) -> Ending:
        self._cases.make_way(job)
        if job.settings.backend_info.launches and (process := self.cards.start()) is not self._process:
            self._process, self._history = process, []
        ending = self._cases.run(job, next_job)
        # Whatever is done about a failure, or a sick card, must not meet the next case's call.
        needs_attention = ending.result.verdict in FAILED or ending.result.status in statuses.SICK_DEVICE
        needs_attention = needs_attention or self._lacked_memory(ending.result)
        self.next_went_wrong = needs_attention and self._cases.finish_following(ending.last_trial)
        if ending.result.card is not None:
            self._history.append(Earlier(job.holding(None), ending.result.dtype))
        return ending

    def _needed_before(self, job: Job, failure: Result) -> list[Job]:
        if self._history_check is None or len(self._history) < 2:
            return []
        # The time is kept for failures that are news.
        if self._known.apply(failure).verdict == "known":
            note_not_tried(failure)
            return []
        return self._history_check.explain(job, failure, self._history[:-1])

    def _on_healthy_card(self, job: Job, next_job: Job | None = None) -> Ending:
        """An attempt that says more about the node than about the operator is made once more."""
        ending = self._leaving_out_bad_cards(job, next_job)
        if self._lacked_memory(ending.result):
            with host.alone():
                return self._leaving_out_bad_cards(job)
        # Such a status speaks of the card, which has recovered. Only if it comes again is it the case's doing.
        if ending.result.verdict != "pass" and ending.result.status in statuses.SICK_DEVICE:
            return self._leaving_out_bad_cards(job)
        return ending

    def _leaving_out_bad_cards(self, job: Job, next_job: Job | None = None) -> Ending:
        while True:
            ending = self._attempt(job, next_job)
            trouble = None if ending.result.card is None else self._card_trouble(ending.result)
            if not trouble:
                return ending
            self.cards.leave_out(trouble)

    def _lacked_memory(self, result: Result) -> bool:
        """Other workers may have held it. A process that is killed from outside has mostly taken too much."""
        if result.verdict == "pass" or result.card is None:
            return False
        kind = result.findings[0].kind
        return (kind == "out_of_memory" and self._has_company) or (kind == "harness" and self.cards.lost_process)

    def _card_trouble(self, result: Result) -> str | None:
        """Why the card, and not the operator, is at fault."""
        cards, card = self.cards, self.cards.card
        # Only another card can show that wrong values are not CANN's own, and one look is enough.
        first_wrong = result.verdict == "fail" and cards.count > 1 and card not in self._values_checked
        if not self._on_cann or not (first_wrong or result.verdict in _BROKE_DOWN):
            return None
        self._values_checked.add(card)
        state, detail = cards.check(card, result.op)
        if state == "wrong":
            others = (cards.check(other).state for other in cards.usable()[1:])
            return detail if "well" in others else None
        return detail if state == "broken" else None

    def _label_by_retries(self, earlier: Sequence[Job], job: Job, failed: Result) -> None:
        """Each retry has a fresh process, on another card if there is one. None changes the verdict."""
        home = self.cards.card

        def fails_on(card: int) -> bool:
            self.cards.move_to(card if card in self.cards.usable() else self.cards.card)
            for needed in earlier:
                self._attempt(needed)
            # A retry that is skipped, as for lack of memory, has not shown that the case can pass.
            return self._on_healthy_card(job).result.verdict not in ("pass", "unjudged")

        others = [card for card in self.cards.usable() if card != home]
        again = [fails_on(card) for card in islice(cycle(others or [home]), job.settings.retries)]
        if all(again):
            failed.retry = "always"
        elif others and not any(again) and fails_on(home):
            failed.retry = "only_on_card"
        else:
            failed.retry = "sometimes"
        self.cards.move_to(home if home in self.cards.usable() else self.cards.usable()[0])

    def notes(self) -> list[str]:
        left_out = self.cards.left_out.items()
        return [f"On {self.info.host}, {self.cards.name(card)} was left out: {why}" for card, why in left_out]

    def close(self) -> None:
        self._cases.close()
        self._second_process.close()
        if self._cache is not None:
            self._cache.flush()


@contextlib.contextmanager
def open_worker(settings: Settings, checks_history: bool = False) -> Iterator[Worker]:
    """For running cases without pytest."""
    node = choose_node(settings)
    with (
        contextlib.closing(cards_for(settings, node)) as cards,
        contextlib.closing(
            Worker(settings, node, load_project(settings), cards, checks_history=checks_history)
        ) as worker,
    ):
        yield worker
