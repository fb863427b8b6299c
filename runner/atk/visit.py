"""What the device process does for a suite: it loads the executors beside the real torch_npu, and runs them."""

import sys
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from ...golden.tensors import torch
from ..device.backend import Backend, Errand
from ..device.protocol import Reply, Stop
from ..device.torch_ascend import TorchNpu
from ..device.torch_watch import watch_ctypes
from .messages import Compare, Compute, Goldens, Load, RunOnNpu
from .npu_side import NpuSide
from .shim.npu import needs_npu
from .suite import Suite


@dataclass
class Answer(Reply):
    content: Any = None  # what the request says that it is answered by, or a `Trouble`


@dataclass
class Visit(Errand):
    request: Load | Compute | Compare | RunOnNpu

    def carry_out(self, backend: Backend) -> Answer:
        assert isinstance(backend, TorchNpu)
        answer = Answer()
        try:
            with torch.enable_grad():
                self._serve(backend, answer)
        except Stop as stop:
            answer.stage, answer.message, answer.status = stop.stage, stop.message, stop.status
            answer.fatal = stop.fatal
        except BaseException as error:
            answer.content = _suite().trouble(error, self.request)
        return answer

    def _serve(self, backend: TorchNpu, answer: Answer) -> None:
        request, suite = self.request, _suite()
        if isinstance(request, Load):
            answer.content = suite.load(request.modules)
        elif isinstance(request, Compute):
            answer.content = _on_host_alone(suite, request, backend)
        elif isinstance(request, Compare):
            answer.content = suite.compare(request)
        else:
            side = NpuSide(backend, request, answer)
            answer.content = side.ran
            side.run(partial(suite.trouble, request=request))


@cache
def _suite() -> Suite:
    # The suite's folder is left as it was found.
    sys.dont_write_bytecode = True
    watch_ctypes()
    return Suite(has_wheel=True)


def _on_host_alone(suite: Suite, request: Compute, backend: TorchNpu) -> Goldens:
    """A golden from the device under test would agree with its faults."""

    def allocations() -> int:
        return backend.npu.memory_stats(backend.device)["allocation.all.allocated"]

    suite.forget()
    before = allocations()
    try:
        return suite.compute(request)
    finally:
        if allocations() != before:
            raise needs_npu("tensors on the npu device")
