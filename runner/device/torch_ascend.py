"""The torch_npu back end: the torch back end on an NPU, with proof that the named aclnn function was launched."""

import os
import re
from collections.abc import Callable, Sequence
from importlib import metadata
from typing import Any, NoReturn

import torch
from torch.autograd.profiler_legacy import profile

from ...golden.layout import FORMATS, format_tag
from . import statuses
from .aclnn import Aclnn
from .backend import Place
from .libraries import check_one_install
from .protocol import REFUSED_DIRECTLY, Buffer, CardError, NodeError, Reply, Request, Setup, Stop
from .torch_arguments import item_size
from .torch_backend import Torch, output_sizes
from .torch_errors import TORCH_ERRORS, culprit_and_status, first_line, is_out_of_memory, npu_text, stand_in_named
from .torch_fractals import formats_allowed, may_be_stored_as

# torch_npu names a profiler event after each operator that it launches: aclnnAdds, or PadV3 on the older interface.
_OPERATOR_EVENT = re.compile(r"aclnn\w+|[A-Z][A-Za-z0-9]*")
_PLAIN_FORMATS = {FORMATS[format_tag(rank)] for rank in range(6)}


class _Direct(Aclnn):
    """CANN without torch_npu in between, for copying bytes and for asking an operator's first phase."""

    def library_of(self, op: str) -> str | None:
        phases = self._operators.phases(op)
        return phases.library if phases else None

    def forget_errors(self) -> None:
        self._cann.recent_error()


class TorchNpu(Torch):
    def __init__(self, setup: Setup) -> None:
        self._npu = _import_torch_npu()
        super().__init__(setup)
        self._setup = setup
        try:
            # Only possible before the device is first used.
            self.npu.set_compile_mode(jit_compile=False)
            self.hello.cards = self.npu.device_count()
        except RuntimeError as error:
            raise NodeError(f"torch_npu cannot be set up: {npu_text(error)}") from None
        if not self.hello.cards:
            _Direct(setup)  # this says why, if CANN finds none either
            raise NodeError("torch_npu finds no NPU, although CANN does. Check that it is the release for this CANN.")

    def open_card(self) -> None:
        npu, card = self.npu, self._setup.card % self.hello.cards
        try:
            npu.set_device(card)
            self.device = torch.empty(1, dtype=torch.uint8, device=f"npu:{card}").device
            compiles = not npu.is_jit_compile_false()
        except RuntimeError as error:
            check_one_install()
            raise CardError(f"torch_npu {_version(self._npu)} cannot start on it: {npu_text(error)}") from None
        if compiles:
            raise NodeError("torch_npu keeps JIT compilation on, and would then use the older operator interface.")
        self._direct = _Direct(self._setup)
        self._direct.open_card()
        self.hello = self._direct.hello
        self.hello.versions["torch_npu"] = _version(self._npu)

    @property
    def npu(self) -> Any:
        """The module torch.npu."""
        return self._npu.npu

    def library_of(self, op: str) -> str | None:
        return self._direct.library_of(op)

    def forget_errors(self) -> None:
        """torch_npu reads CANN's last words to choose its exception, whichever call they were about."""
        self._direct.forget_errors()

    def write(self, block: torch.UntypedStorage, offset: int, host: int, nbytes: int) -> None:
        self._direct.write(block.data_ptr(), offset, host, nbytes)

    def read(self, block: torch.UntypedStorage, offset: int, host: int, nbytes: int) -> None:
        self._direct.read(block.data_ptr(), offset, host, nbytes)

    def fill(self, block: torch.UntypedStorage, offset: int, byte: int, nbytes: int) -> None:
        self._direct.fill(block.data_ptr(), offset, byte, nbytes)

    def poison_spare_memory(self, buffers: Sequence[Buffer], byte: int) -> list[range]:
        return self.poison_free_blocks(output_sizes(buffers), byte)

    def poison_free_blocks(self, room_for: Sequence[int], byte: int) -> list[range]:
        """Every one of the caching allocator's, from which the workspace comes too."""
        self.npu.empty_cache()
        list(map(self.allocate, room_for))  # freed at once, which leaves room for them in the cache
        segments = [segment for segment in self.npu.memory_snapshot() if segment["device"] == self.device.index]
        poisoned = []
        for segment in segments:
            address = segment["address"]
            for block in segment["blocks"]:
                if block["state"] == "inactive":
                    self._direct.fill(address, 0, byte, block["size"])
                    poisoned.append(range(address, address + block["size"]))
                address += block["size"]
        return poisoned

    def call(self, request: Request, places: Sequence[Place], workspace: Callable[[int], Place], reply: Reply) -> None:
        reply.library = self.library_of(request.op)
        # torch launches whatever CANN accepts, so it gets a call that should be refused only if it will be.
        if not request.launches:
            if self._refusal(request, places, reply) is None:
                return
            print(REFUSED_DIRECTLY, flush=True)
        with formats_allowed(self._npu, request.buffers):
            super().call(request, places, workspace, reply)

    def _refusal(self, request: Request, places: Sequence[Place], reply: Reply) -> Stop | None:
        """What the first phase says of the tensors as torch_npu describes them."""
        if reply.library is None:
            raise Stop("not_exercised", f"no library of this install has {request.op}")
        question = request._replace(buffers=list(map(_as_described, request.buffers)), launches=0)
        addresses = [Place(block.data_ptr(), offset) for block, offset in places]
        try:
            self._direct.call(question, addresses, _no_workspace, Reply())
        except Stop as stop:
            if stop.stage != "refused":
                raise
            return stop.with_traceback(None)
        reply.status = 0
        return None

    def run(self, request: Request, places: Sequence[Place], call: Callable[[], Any], reply: Reply) -> Any:
        self.forget_errors()
        returned = failure = None
        with profile() as profiler:
            try:
                returned = call()
                self.npu.synchronize()
            except TORCH_ERRORS as error:
                failure = error.with_traceback(None)
        ran = list(filter(_OPERATOR_EVENT.fullmatch, dict.fromkeys(event.name for event in profiler.function_events)))
        reply.functions = [name for name in ran if name.startswith("aclnn")]
        if failure is not None:
            self._explain(failure, ran, request, places, reply)
        if request.op not in ran:
            instead = f"torch_npu ran {_listed(ran)} instead" if ran else "torch_npu launched no NPU operator"
            raise Stop("not_exercised", _not_launched(request, reply, instead))
        if not request.launches:
            raise Stop("not_exercised", "torch_npu made a valid call of it, so CANN never saw what it is to refuse")
        ran.remove(request.op)
        if ran:
            reply.unchecked.add("out_of_bounds")
            reply.notes.add(f"torch_npu also ran {_listed(ran)}, so {request.op} may have had other tensors than these")
        reply.status = 0
        return returned

    def _explain(
        self, error: Exception, ran: list[str], request: Request, places: Sequence[Place], reply: Reply
    ) -> NoReturn:
        """After anything but a first phase's refusal, or torch's own objection, the process is not trusted again."""
        text, launched = npu_text(error), request.op in ran
        culprit, status = culprit_and_status(text)
        if culprit == request.op and status is None and not launched:
            # Older releases of torch_npu leave the number out.
            refusal = self._refusal(request, places, Reply(library=reply.library))
            status = refusal.status if refusal else None
        if status in statuses.OUT_OF_MEMORY or (status is None and is_out_of_memory(error)):
            raise Stop("out_of_memory", text, status, fatal=launched)
        if culprit == request.op:
            raise self._own_failure(text, status, launched)
        # A status that names no operator comes from the stream, or from the runtime.
        if status in statuses.SICK_DEVICE or (launched and status is not None and culprit is None):
            raise Stop("device_fault", text, status)
        came_from_cann = status is not None or culprit is not None
        is_clean_refusal = culprit is not None and (culprit not in ran or statuses.is_refusal(status or 0))
        fatal = came_from_cann and not is_clean_refusal
        if launched:
            raise Stop("not_exercised", f"torch_npu raised after it had launched {request.op}: {text}", fatal=fatal)
        other = stand_in_named(text) or culprit or _listed(ran)
        who = f"torch_npu turned to {other}, and raised" if other else "torch refused the call before CANN saw it"
        raise Stop("not_exercised", _not_launched(request, reply, f"{who}: {text}"), fatal=fatal)

    def _own_failure(self, text: str, status: int | None, launched: bool) -> Stop:
        """`launched` means that it came from phase 2, or from a later part of a split list."""
        if status in statuses.SICK_DEVICE or (launched and not (status is None or statuses.is_refusal(status))):
            return Stop("device_fault", text, status)
        # A refused call must have queued nothing.
        self.synchronise()
        return Stop("refused", text, status, fatal=launched)

    def check_result(self, result: torch.Tensor, given: torch.Tensor, buffer: Buffer) -> None:
        super().check_result(result, given, buffer)
        made = int(self._npu.get_npu_format(result))
        if buffer.in_fractals:
            if made != buffer.format or not may_be_stored_as(result, buffer):
                raise Stop("not_exercised", f"torch_npu made its own {buffer.name}, in another storage than the case's")
        elif made not in _PLAIN_FORMATS:
            raise Stop("not_exercised", f"torch_npu made its own {buffer.name}, in a private format")


def _import_torch_npu() -> Any:
    try:
        import torch_npu
    except (ImportError, OSError, RuntimeError, AssertionError) as error:
        check_one_install()
        raise NodeError(
            f"torch_npu cannot be loaded with torch {torch.__version__} and the CANN in "
            f"{os.environ.get('ASCEND_HOME_PATH')}: {first_line(error.__cause__ or error)}\n"
            "Its release must be that of torch, and made for this CANN."
        ) from None
    return torch_npu


def _version(torch_npu: Any) -> str:
    try:
        return metadata.version("torch_npu")
    except metadata.PackageNotFoundError:
        return str(torch_npu.__version__)


def _as_described(buffer: Buffer) -> Buffer:
    if buffer.in_fractals:
        return buffer
    storage = (buffer.nbytes // item_size(buffer),)
    return buffer._replace(format=FORMATS[format_tag(len(buffer.shape))], storage=storage)


def _no_workspace(nbytes: int) -> NoReturn:
    raise Stop("harness", "a call that is not launched asked for its workspace")


def _not_launched(request: Request, reply: Reply, why: str) -> str:
    lacking = "" if reply.library else ", as no library of this install has it"
    return f"{request.op} was not launched{lacking}: {why}"


def _listed(ran: list[str]) -> str:
    return ", ".join(ran)
