"""Runs cases on one card: sequences of calls, recovery after a fault, retries and known failures."""

import contextlib
import os
import platform
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import msgspec
import xxhash

from ...cases.model import Case, Settled
from ...common.errors import unexpected
from ...executors.contract.registry import entries
from ...golden.standards.cann import OURS
from ...golden.targets import Target, identify, release_text
from ...reports.known import FAILED
from ...reports.results import FORMAT, Digests, Finding, Result, RunInfo
from ..device import statuses
from ..device.protocol import Hello, NodeError
from ..node import host
from ..node.card import Cards, cards_for
from ..node.choose import TELLING_VARIABLES, Node, choose_node
from ..options import NO_BACKEND, Settings
from ..project import Project, load_project
from .by_executor import AtkRunner
from .cache import Cache
from .call import Stepper, verdict_of

_BROKE_DOWN = ("crash", "timeout")


class Worker:
    """Raises NodeError when the node cannot be used, at the start or later."""

    def __init__(self, settings: Settings, node: Node, project: Project, cards: Cards, workers: int = 1) -> None:
        host.tune()
        self.settings, self.cards, self._project = settings, cards, project
        on_cann = node.install is not None
        hello = Hello() if settings.backend == NO_BACKEND else cards.hello()
        # Without CANN no product's limits apply, so whatever any of them takes is tried.
        self.target = Target(product_known=False, release_known=False)
        if on_cann:
            self.target = identify(hello.soc, hello.cann, hello.saturates, hello.platform)
            if _other_releases(hello):
                self.target = replace(self.target, release_known=False)
        self.info = _describe(settings, node, hello, self.target if on_cann else None)
        self.info.overrides = msgspec.to_builtins(list(project.overrides))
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


def _other_releases(hello: Hello) -> list[str]:
    """Operator packages are installed apart from the runtime, and bring their own rules."""
    release = (hello.cann or "").split(".")[:2]
    packages = {name: version for name, version in hello.versions.items() if name.startswith("ops")}
    return [f"{name} {version}" for name, version in packages.items() if version.split(".")[:2] != release]


def _describe(settings: Settings, node: Node, hello: Hello, target: Target | None) -> RunInfo:
    info = RunInfo(FORMAT, settings.backend, node.simulated, hello.soc, hello.cann, complete=False)
    info.opconform, info.host = metadata.version("opconform"), platform.node()
    info.driver, info.install, info.notes = hello.driver, hello.install, list(hello.notes)
    info.device = (settings.device or "cpu") if settings.backend == "torch" else None
    info.versions = {"python": platform.python_version(), **{name: _version(name) for name in ("torch", "numpy")}}
    info.versions |= hello.versions
    info.environment = {name: os.environ[name] for name in TELLING_VARIABLES if name in os.environ}
    info.seed, info.standard, info.shard = settings.seed, settings.standard or OURS, settings.shard
    info.options = msgspec.json.decode(msgspec.json.encode(settings.changed()))
    info.sim_faults = list(filter(None, node.environment.get("OPCONFORM_SIM_FAULTS", "").split(","))) * node.simulated
    info.executors = {name: str(entry.source) for name, entry in entries().items() if not entry.shipped}
    if target is not None:
        info.product = target.product if target.product_known else None
        info.overflow_mode = "saturation" if target.saturates else "inf-nan"
        if hello.saturates is None and not target.saturates:
            info.overflow_mode += ", assumed"
        disputed = "Rules that vary by {} are treated as disputed."
        if not target.product_known:
            nearest = f"The SoC {hello.soc or '(no name)'} is unknown, so the nearest contract, that of A2, is used."
            info.notes.append(f"{nearest} {disputed.format('product')}")
        if others := _other_releases(hello):
            info.notes.append(f"CANN is {hello.cann}, but has {', '.join(others)}. {disputed.format('release')}")
        elif not target.release_known:
            release = release_text(target.release)
            nearest = f"CANN {hello.cann or '(no version)'} is unknown, so the nearest contract, of {release}, is used."
            info.notes.append(f"{nearest} {disputed.format('release')}")
    return info


def _version(package: str) -> str:
    return str(__import__(package).__version__)


@contextlib.contextmanager
def open_worker(settings: Settings) -> Iterator[Worker]:
    """For running cases without pytest."""
    node = choose_node(settings)
    with (
        contextlib.closing(cards_for(settings, node)) as cards,
        contextlib.closing(Worker(settings, node, load_project(settings), cards)) as worker,
    ):
        yield worker
