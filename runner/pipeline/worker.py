"""Runs cases on one card: sequences of calls, recovery after a fault, retries and known failures."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import xxhash

from ...cases.model import Case, Settled
from ...common.errors import unexpected
from ...reports.known import FAILED
from ...reports.results import Digests, Finding, Result
from ..device import statuses
from ..device.protocol import Hello, NodeError
from ..node import host
from ..node.card import Cards, cards_for
from ..node.choose import Node, choose_node
from ..options import NO_BACKEND, Settings
from ..project import Project, load_project
from .by_executor import AtkRunner
from .cache import Cache
from .call import Stepper, verdict_of
from .run_info import describe_run, target_of

_BROKE_DOWN = ("crash", "timeout")


class Worker:
    """Raises NodeError when the node cannot be used, at the start or later."""

    def __init__(self, settings: Settings, node: Node, project: Project, cards: Cards, workers: int = 1) -> None:
        host.tune()
        self.settings, self.cards, self._project = settings, cards, project
        on_cann = node.install is not None
        hello = Hello() if settings.backend == NO_BACKEND else cards.hello()
        self.target = target_of(node, hello)
        self.info = describe_run(settings, node, project, hello, self.target)
        self._known = project.known.for_run(self.info)
        self.info.known_failures = self._known.as_written()
        uses_cache = not settings.no_cache and settings.backend != NO_BACKEND
        cache = Cache(Path(settings.cache_dir) if settings.cache_dir else None) if uses_cache else None
        self.stepper = Stepper(settings, self.target, cards, cache, node.install, workers, self.info)
        self._atk = AtkRunner(self.stepper)
        self._last_failed_op: str | None = None
        self._on_cann, self._has_company = on_cann, workers > 1
        self._values_checked: set[int] = set()

    def run(self, case: Case, case_id: str, file: str) -> Result:
        started = time.perf_counter()
        # What a failed operator left behind in the process must not be blamed on another.
        if self._last_failed_op not in (None, case.op):
            self.cards.stop()
            self._last_failed_op = None
        result = self._on_healthy_card(case, case_id, file)
        if result.verdict in FAILED:
            self._last_failed_op = case.op
            if self.settings.retries and result.card is not None:
                self._label(case, result)
        result.times["total"] = time.perf_counter() - started
        result.times = {part: round(seconds, 6) for part, seconds in result.times.items()}
        return self._known.apply(result)

    def _on_healthy_card(self, case: Case, case_id: str, file: str) -> Result:
        """An attempt that says more about the node than about the operator is made again."""
        second_chance = True
        with contextlib.ExitStack() as stack:
            while True:
                result = self._attempt(case, case_id, file)
                if result.verdict == "pass" or result.card is None:
                    return result
                if trouble := self._card_trouble(result):
                    self.cards.leave_out(trouble)
                    continue
                kind = result.findings[0].kind
                starved = kind == "out_of_memory" and self._has_company
                if starved or (kind == "harness" and self.cards.lost_process):
                    stack.enter_context(host.alone())
                # Such a status speaks of the card, which has recovered. Only if it comes again is it the case's doing.
                elif result.status not in statuses.SICK_DEVICE:
                    return result
                if not second_chance:
                    return result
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

    def _attempt(self, case: Case, case_id: str, file: str) -> Result:
        results = []
        try:
            if self._atk.takes(case):
                overrides = (*self._project.overrides, *case.overrides)
                return self._atk.run(case, overrides, Result(case_id, file, case.op, "pass", []))
            steps = case.steps(self.target)
            for number, step in enumerate(steps):
                results.append(Result(case_id, file, case.op, "pass", []))
                key = f"{case.op}/{case.name}/{number}/{self.settings.seed}"
                self.stepper.run(step, key, (*self._project.overrides, *case.overrides), results[-1])
                if results[-1].verdict not in ("pass", "skip"):
                    break
        except Settled as settled:
            return Result(case_id, file, case.op, verdict_of([settled.finding]), [settled.finding])
        except NodeError:
            raise
        except MemoryError:
            return Result(case_id, file, case.op, "skip", [Finding("out_of_memory", "the host ran out of memory")])
        except Exception as error:
            self.cards.stop()
            return Result(case_id, file, case.op, "error", [Finding("harness", unexpected(error))])
        if len(steps) == 1:
            return results[0]
        idle = [result for result in results if result.verdict == "skip" and result.findings[0].kind == "not_exercised"]
        if idle and results[-1].verdict in ("pass", "skip") and self.settings.backend != NO_BACKEND:
            share = f"{len(idle)} of the {len(steps)} calls were not exercised"
            idle[0].findings[0].message += f"\n{share}, and no other failed."
            return idle[0]
        return _joined(results, len(steps))

    def _label(self, case: Case, failed: Result) -> None:
        """Each retry has a fresh process, on another card if there is one. None changes the verdict."""
        home = self.cards.card

        def fails_on(card: int) -> bool:
            self.cards.move_to(card if card in self.cards.usable() else self.cards.card)
            # A retry that is skipped, as for lack of memory, has not shown that the case can pass.
            return self._on_healthy_card(case, failed.id, failed.file).verdict != "pass"

        others = [card for card in self.cards.usable() if card != home]
        cards = others or [home]
        again = [fails_on(cards[turn % len(cards)]) for turn in range(self.settings.retries)]
        if all(again):
            failed.retry = "always"
        else:
            failed.retry = "only_on_card" if others and not any(again) and fails_on(home) else "sometimes"
        self.cards.move_to(home if home in self.cards.usable() else self.cards.usable()[0])

    def notes(self) -> list[str]:
        left_out = self.cards.left_out.items()
        return [f"On {self.info.host}, {self.cards.name(card)} was left out: {why}" for card, why in left_out]

    def close(self) -> None:
        self._atk.close()
        if self.stepper.cache is not None:
            self.stepper.cache.flush()


def _joined(results: Sequence[Result], planned: int) -> Result:
    """One result for a sequence: that of the call that went wrong, or else the first that ran, speaking for all."""
    ran = [result for result in results if result.verdict != "skip"]
    if not ran:
        return results[0]
    joined = ran[0] if ran[-1].verdict == "pass" else ran[-1]
    joined.step = len(results) if joined.findings else None
    for finding in joined.findings:
        finding.message += f"\nThis was call {len(results)} of {planned} in one process."
    digests = {
        part: xxhash.xxh3_128_hexdigest(" ".join(found).encode())
        for part in Digests.__struct_fields__
        if (found := list(filter(None, (getattr(result.digests, part) for result in ran))))
    }
    # The inputs of a sequence are the same wherever it stops.
    joined.digests = Digests(**{**digests, "inputs": ran[0].digests.inputs})
    times: dict[str, float] = {}
    for result in ran:
        times |= {part: times.get(part, 0.0) + seconds for part, seconds in result.times.items()}
    joined.times, joined.varies = times, any(result.varies for result in ran)
    return joined


@contextlib.contextmanager
def open_worker(settings: Settings) -> Iterator[Worker]:
    """For running cases without pytest."""
    node = choose_node(settings)
    with (
        contextlib.closing(cards_for(settings, node)) as cards,
        contextlib.closing(Worker(settings, node, load_project(settings), cards)) as worker,
    ):
        yield worker
