"""Tells a kernel that breaks from a call that torch does not support, by making the call on torch's own CPU kernels."""

from collections.abc import Mapping, Sequence

from ..device.arena import Arena
from ..device.backend import Errand
from ..device.protocol import NodeError, Reply, Request, Setup
from .device_process import DeviceProcess


class StockTorch:
    """A process with none of the user's files but the operator's executor. It starts when it is first needed."""

    def __init__(self, backend: str, environment: Mapping[str, str]) -> None:
        self._backend = backend
        self._environment = {**environment, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"}
        self._setup: Setup | None = None
        self._process: DeviceProcess | None = None

    def answer(self, request: Request, arenas: Sequence[Arena], timeout: float) -> Reply:
        from ...executors.contract.registry import entries  # which brings torch

        entry = entries()[request.op]
        executors = () if entry.shipped else (str(entry.source),)
        setup = Setup(self._backend, 0, plugins=executors, stock=True)
        if self._process is None or not self._process.alive or setup != self._setup:
            self.stop()
            self._setup, self._process = setup, DeviceProcess(setup, self._environment, arenas)
        try:
            self._process.send(request._replace(launches=1))
        except NodeError as error:
            return Reply("harness", message=f"the call raised, and torch's own kernels could not be asked: {error}")
        return self._process.receive(timeout)

    def stop(self) -> None:
        if self._process is not None:
            self._process.stop()


class TorchProcess(DeviceProcess):
    """A device process whose kernels are not blamed for a call that stock torch does not take either."""

    def __init__(
        self, setup: Setup, environment: Mapping[str, str], arenas: Sequence[Arena], stock: StockTorch
    ) -> None:
        super().__init__(setup, environment, arenas)
        self._arenas, self._stock = arenas, stock

    def send(self, request: Request | Errand) -> None:
        assert isinstance(request, Request), "errands need torch_npu"
        self._request = request
        super().send(request)

    def receive(self, timeout: float) -> Reply:
        reply = super().receive(timeout)
        if reply.stage != "refused" or reply.launched:
            return reply
        second_opinion = self._stock.answer(self._request, self._arenas, timeout)
        return second_opinion if second_opinion.stage in ("missing", "harness") else reply
