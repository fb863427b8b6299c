"""Runs cases on one card: recovery after a fault, retries and known failures."""

import contextlib
import time
from collections.abc import Iterator
from pathlib import Path

from ...cases.model import Case
from ...reports.known import FAILED
from ...reports.results import Result
from ..device import statuses
from ..device.protocol import Hello
from ..node import host
from ..node.card import Cards, cards_for
from ..node.choose import Node, choose_node
from ..options import Settings
from ..project import Project, load_project
from .cache import Cache
from .call import Pipeline
from .case import CaseRunner, Ending
from .run_info import describe_run, target_of
from .trial import Job

_BROKE_DOWN = ("crash", "timeout")


class Worker:
    """Raises NodeError when the node cannot be used, at the start or later."""

    def __init__(self, settings: Settings, node: Node, project: Project, cards: Cards, workers: int = 1) -> None:
        host.tune()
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
        pipeline = Pipeline(self.target, cards, self._cache, workers, self.info)
        self._cases = CaseRunner(pipeline, node, project.overrides)
        self._last_failed_op: str | None = None
        self._on_cann, self._has_company = backend.needs_cann, workers > 1
        self._values_checked: set[int] = set()

    def run(self, case: Case, case_id: str, file: str) -> Result:
        return self._known.apply(self.run_job(Job(case, case_id, file, self.settings)).result)

    def run_job(self, job: Job) -> Ending:
        """With no regard to known failures."""
        started = time.perf_counter()
        # What a failed operator left behind in the process must not be blamed on another.
        if self._last_failed_op not in (None, job.case.op):
            self.cards.stop()
            self._last_failed_op = None
        ending = self._on_healthy_card(job)
        result = ending.result
        if result.verdict in FAILED:
            self._last_failed_op = job.case.op
            if job.settings.retries and result.card is not None:
                self._label(job, result)
        result.times["total"] = time.perf_counter() - started
        result.times = {part: round(seconds, 6) for part, seconds in result.times.items()}
        return ending

    def _on_healthy_card(self, job: Job) -> Ending:
        """An attempt that says more about the node than about the operator is made again."""
        second_chance = True
        with contextlib.ExitStack() as stack:
            while True:
                ending = self._cases.run(job)
                result = ending.result
                if result.verdict == "pass" or result.card is None:
                    return ending
                if trouble := self._card_trouble(result):
                    self.cards.leave_out(trouble)
                    continue
                kind = result.findings[0].kind
                starved = kind == "out_of_memory" and self._has_company
                if starved or (kind == "harness" and self.cards.lost_process):
                    stack.enter_context(host.alone())
                # Such a status speaks of the card, which has recovered. Only if it comes again is it the case's doing.
                elif result.status not in statuses.SICK_DEVICE:
                    return ending
                if not second_chance:
                    return ending
                second_chance = False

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

    def _label(self, job: Job, failed: Result) -> None:
        """Each retry has a fresh process, on another card if there is one. None changes the verdict."""
        home = self.cards.card

        def fails_on(card: int) -> bool:
            self.cards.move_to(card if card in self.cards.usable() else self.cards.card)
            # A retry that is skipped, as for lack of memory, has not shown that the case can pass.
            return self._on_healthy_card(job).result.verdict != "pass"

        others = [card for card in self.cards.usable() if card != home]
        cards = others or [home]
        again = [fails_on(cards[turn % len(cards)]) for turn in range(job.settings.retries)]
        if all(again):
            failed.retry = "always"
        else:
            failed.retry = "only_on_card" if others and not any(again) and fails_on(home) else "sometimes"
        self.cards.move_to(home if home in self.cards.usable() else self.cards.usable()[0])

    def notes(self) -> list[str]:
        left_out = self.cards.left_out.items()
        return [f"On {self.info.host}, {self.cards.name(card)} was left out: {why}" for card, why in left_out]

    def close(self) -> None:
        self._cases.close()
        if self._cache is not None:
            self._cache.flush()


@contextlib.contextmanager
def open_worker(settings: Settings) -> Iterator[Worker]:
    """For running cases without pytest."""
    node = choose_node(settings)
    with (
        contextlib.closing(cards_for(settings, node)) as cards,
        contextlib.closing(Worker(settings, node, load_project(settings), cards)) as worker,
    ):
        yield worker
