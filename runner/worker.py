"""Runs cases on one card: sequences of calls, recovery after a fault, retries and known failures."""

import contextlib
import os
import platform
import time
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import msgspec
import xxhash

from ..cases.arguments import read_call
from ..cases.model import Case, Settled, Step
from ..executors.contract.registry import entries, find_operator
from ..golden.standards import OURS
from ..golden.targets import Target, identify, release_text
from ..reports.known import FAILED
from ..reports.results import FORMAT, Digests, Finding, Result, RunInfo
from . import host
from .cache import Cache
from .cards import Cards, cards_for
from .device import statuses
from .device.protocol import Hello, NodeError
from .node import TELLING_VARIABLES, Node, choose_node
from .options import NO_BACKEND, Settings
from .project import Project, load_project
from .stepper import Stepper, verdict_of

_TRIVIAL_TENSOR = {"dtype": "float32", "shape": [2, 16]}
_TRIVIAL_CALLS = {
    "aclnnInplaceFillScalar": {"selfRef": _TRIVIAL_TENSOR, "value": 1},
    "aclnnConstantPadNd": {"self": _TRIVIAL_TENSOR, "pad": [8, 8], "value": 0},
    "aclnnClampMaxTensor": {"self": _TRIVIAL_TENSOR, "max": _TRIVIAL_TENSOR},
}
_BROKE_DOWN = ("crash", "timeout")
_TRIVIAL_TIMEOUT = 20.0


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
        self.info = _describe(settings, node, hello, self.target if on_cann else None)
        self.info.overrides = msgspec.to_builtins(list(project.overrides))
        self._known = project.known.for_run(self.info)
        self.info.known_failures = self._known.as_written()
        uses_cache = not settings.no_cache and settings.backend != NO_BACKEND
        cache = Cache(Path(settings.cache_dir) if settings.cache_dir else None) if uses_cache else None
        self._stepper = Stepper(settings, self.target, cards, cache, node.install, workers, self.info)
        self._last_failed_op: str | None = None

    def run(self, case: Case, case_id: str, file: str) -> Result:
        started = time.perf_counter()
        # What a failed operator left behind in the process must not be blamed on another.
        if self._last_failed_op not in (None, case.op):
            self.cards.stop()
            self._last_failed_op = None
        result = self._on_healthy_card(case, case_id, file)
        if result.verdict in FAILED:
            self._last_failed_op = case.op
            if self.settings.retries:
                self._label(case, result)
        result.times["total"] = time.perf_counter() - started
        result.times = {part: round(seconds, 6) for part, seconds in result.times.items()}
        return self._known.apply(result)

    def _on_healthy_card(self, case: Case, case_id: str, file: str) -> Result:
        second_chance = True
        while True:
            result = self._attempt(case, case_id, file)
            if result.verdict not in _BROKE_DOWN:
                return result
            if trouble := self.card_trouble():
                self.cards.leave_out(trouble)
            elif result.status in statuses.SICK_DEVICE and second_chance:
                # Such a status speaks of the card, which has recovered. Only if it comes again is it the case's doing.
                second_chance = False
            else:
                return result

    def card_trouble(self) -> str | None:
        """Why the card is sick, if even trivial calls of several operators break down on it."""
        stepper = replace(
            self._stepper, cache=None, info=msgspec.structs.replace(self.info, libraries={}, prototypes={})
        )
        stepper.settings = Settings(backend=self.settings.backend, timeout=_TRIVIAL_TIMEOUT)
        trouble = None
        for name, args in _TRIVIAL_CALLS.items():
            if entries()[name].shipped:
                result, op = Result("", "", name, "pass", []), find_operator(name)
                stepper.run(Step(op, read_call(op, args, "")), "", (), result)
                if result.verdict in ("pass", "fail"):
                    return None
                if result.verdict in _BROKE_DOWN:
                    trouble = f"even a trivial {name} ends so: {result.findings[0].message}"
        return trouble

    def _attempt(self, case: Case, case_id: str, file: str) -> Result:
        results = []
        try:
            steps = case.steps(self.target)
            for number, step in enumerate(steps):
                results.append(Result(case_id, file, case.op, "pass", []))
                key = f"{case.op}/{case.name}/{number}/{self.settings.seed}"
                self._stepper.run(step, key, (*self._project.overrides, *case.overrides), results[-1])
                if results[-1].verdict not in ("pass", "skip"):
                    break
        except Settled as settled:
            return Result(case_id, file, case.op, verdict_of([settled.finding]), [settled.finding])
        except NodeError:
            raise
        except Exception as error:
            self.cards.stop()
            frame = traceback.extract_tb(error.__traceback__)[-1]
            message = f"{type(error).__name__}: {error}\nraised in {frame.filename}, line {frame.lineno}"
            return Result(case_id, file, case.op, "error", [Finding("harness", message)])
        return results[0] if len(steps) == 1 else _joined(results, len(steps))

    def _label(self, case: Case, failed: Result) -> None:
        """Each retry has a fresh process, on another card if there is one. None changes the verdict."""
        home = self.cards.card

        def fails_on(card: int) -> bool:
            self.cards.move_to(card)
            return self._on_healthy_card(case, failed.id, failed.file).verdict in FAILED

        others = [card for card in self.cards.usable() if card != home]
        cards = others or [home]
        again = [fails_on(cards[turn % len(cards)]) for turn in range(self.settings.retries)]
        if all(again):
            failed.retry = "always"
        else:
            failed.retry = "only_on_card" if others and not any(again) and fails_on(home) else "sometimes"
        self.cards.move_to(home if home in self.cards.usable() else self.cards.usable()[0])

    def notes(self) -> list[str]:
        return [f"Card {card} was left out: {why}" for card, why in self.cards.left_out.items()]

    def close(self) -> None:
        if self._stepper.cache is not None:
            self._stepper.cache.flush()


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
        disputed = "Rules that vary by {} are treated as disputed."
        if not target.product_known:
            nearest = f"The SoC {hello.soc or '(no name)'} is unknown, so the nearest contract, that of A2, is used."
            info.notes.append(f"{nearest} {disputed.format('product')}")
        if not target.release_known:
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
    with contextlib.closing(cards_for(settings, node)) as cards:
        with contextlib.closing(Worker(settings, node, load_project(settings), cards)) as worker:
            yield worker
