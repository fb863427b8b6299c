"""A worker's handle on a suite's executors in its device process."""

from pathlib import Path
from typing import Any

from ...cases.model import Settled
from ..device.protocol import Reply
from ..node.card import Cards
from ..node.device_process import DeviceProcess
from .messages import NEEDS_NPU, NOT_LOADED, Compute, Load, RunOnNpu, Trouble
from .process import LEAST_LOAD_SECONDS, ExecutorProcess, again
from .visit import Answer, Visit

_Modules = tuple[Path, ...]


class DeviceExecutors:
    """`load` and `ask` raise `Settled` for what an executor does wrong."""

    def __init__(self, cards: Cards) -> None:
        self._cards = cards
        self._process: DeviceProcess | None = None
        self._modules: _Modules = ()  # that it has loaded
        self._unloadable: dict[_Modules, Settled] = {}

    @property
    def card(self) -> int:
        return self._cards.card

    def make_way(self, modules: _Modules) -> None:
        """For a case that needs these, or none. Nothing that one suite's executors did may reach another's cases."""
        if self._process is not None and self._process.alive and self._modules not in ((), modules):
            self._cards.stop()

    def load(self, modules: _Modules, timeout: float) -> None:
        if modules in self._unloadable:
            raise again(self._unloadable[modules])
        process = self._cards.process()
        if (process, modules) == (self._process, self._modules):
            return
        self._process, self._modules = process, modules
        try:
            self.ask(Load(modules), max(timeout, LEAST_LOAD_SECONDS), "loading the executor")
        except Settled as settled:
            if not process.lost:
                self._unloadable[modules] = again(settled)
            raise

    def ask(self, request: Any, timeout: float, doing: str) -> Any:
        """For work in which no operator is under test."""
        reply = self._visit(request, timeout)
        if not isinstance(reply, Answer) or reply.stage != "done":
            pattern = "executor_hung" if reply.stage == "timeout" else "executor_crashed"
            raise Settled("golden", f"while {doing}: {reply.message}", pattern)
        if isinstance(reply.content, Trouble):
            raise Settled(*reply.content)
        return reply.content

    def run(self, request: RunOnNpu, timeout: float) -> tuple[Reply, Any]:
        """With a `RanOnNpu` or a `Trouble`, unless the process is gone."""
        reply = self._visit(request, timeout)
        return reply, reply.content if isinstance(reply, Answer) else None

    def _visit(self, request: Any, timeout: float) -> Reply:
        assert self._process is not None
        self._process.send(Visit(request))
        return self._process.receive(timeout)


class GoldenProcess:
    """The executor process, or else the device process, for a suite whose packages need the real torch_npu."""

    def __init__(self, apart: ExecutorProcess, device: DeviceExecutors) -> None:
        self._apart, self._device = apart, device
        self._modules: _Modules = ()
        self._needing_wheel: set[_Modules] = set()

    def load(self, file: Path, modules: _Modules, timeout: float) -> None:
        self._modules = modules
        if modules not in self._needing_wheel:
            try:
                return self._apart.load(file, modules, timeout)
            except Settled as settled:
                if settled.finding.kind != "golden" and not _may_load_with_wheel(settled):
                    raise
                self._needing_wheel.add(modules)
        return self._device.load(modules, timeout)

    def ask(self, request: Any, timeout: float, doing: str) -> Any:
        if self._modules not in self._needing_wheel:
            try:
                return self._apart.ask(request, timeout, doing)
            except Settled as settled:
                if not (self._modules and isinstance(request, Compute) and _may_load_with_wheel(settled)):
                    raise
                self._needing_wheel.add(self._modules)
                self._device.load(self._modules, timeout)
        return self._device.ask(request, timeout, doing)


def _may_load_with_wheel(settled: Settled) -> bool:
    return settled.finding.pattern in (NEEDS_NPU, NOT_LOADED)
