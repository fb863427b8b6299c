"""The torch back end: each executor's torch call, on any torch device."""

import ctypes
import inspect
import math
import time
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
import torch.utils.deterministic

from ...common.errors import UsageError
from ...executors.contract.operator import Operator
from ...executors.contract.registry import entries, find_operator
from ..options import Settings
from ..project import executor_files, load_executors
from .backend import Place
from .protocol import POISON, Buffer, Hello, NodeError, Reply, Request, Setup, Stop
from .torch_arguments import item_size, tensor_at, torch_arguments
from .torch_errors import TORCH_ERRORS, explain, first_line, is_out_of_memory
from .torch_results import own_results, place_result

_FILL_CHUNK = 1 << 20


class Torch:
    """A block is a storage. Bytes go in and out by plain copies, so that only the call under test runs an operator."""

    packs_tensors = False

    def __init__(self, setup: Setup) -> None:
        # They would crowd out the last words of a process that dies.
        warnings.simplefilter("ignore")
        executors = _load_executors(setup)
        self._device_name = setup.device or "cpu"
        # Any file of the user's may have replaced a kernel.
        self._is_stock = setup.stock or (self._device_name == "cpu" and not executors)
        self.device = torch.device("cpu")
        self.hello = Hello()
        self._fills = {byte: torch.full((_FILL_CHUNK,), byte, dtype=torch.uint8) for byte in POISON}
        torch.set_num_threads(1)
        torch.set_grad_enabled(False)
        # The public form also imports torch's compiler, which adds a second to every start.
        getattr(torch._C, "_set_deterministic_algorithms", torch.use_deterministic_algorithms)(True, warn_only=True)
        # That would fill each new tensor by means of an operator.
        torch.utils.deterministic.fill_uninitialized_memory = False  # type: ignore[attr-defined]

    def open_card(self) -> None:
        try:
            self.device = torch.zeros(1, dtype=torch.uint8).to(self._device_name).device
            torch.empty(1, dtype=torch.uint8, device=self.device).cpu()
        except (*TORCH_ERRORS, ImportError) as error:
            cause = f"torch {torch.__version__} cannot use it: {first_line(error)}"
            raise NodeError(f"--device {self._device_name}: {cause}") from None
        self.hello.notes.append(
            f"This run used torch's own operators on {self.device}. It checks goldens and tolerances against a second "
            "implementation, and says nothing about CANN."
        )

    def allocate(self, nbytes: int) -> torch.UntypedStorage:
        try:
            return torch.empty(nbytes, dtype=torch.uint8, device=self.device).untyped_storage()
        except RuntimeError as error:
            raise Stop("out_of_memory" if is_out_of_memory(error) else "device_fault", first_line(error)) from None

    def free(self, block: torch.UntypedStorage) -> None:
        """It goes with its last reference."""

    def write(self, block: torch.UntypedStorage, offset: int, host: int, nbytes: int) -> None:
        if nbytes:
            _bytes_of(block, offset, nbytes).copy_(_host_bytes(host, nbytes))

    def read(self, block: torch.UntypedStorage, offset: int, host: int, nbytes: int) -> None:
        if nbytes:
            _host_bytes(host, nbytes).copy_(_bytes_of(block, offset, nbytes))

    def fill(self, block: torch.UntypedStorage, offset: int, byte: int, nbytes: int) -> None:
        for start in range(0, nbytes, _FILL_CHUNK):
            self.write(block, offset + start, self._fills[byte].data_ptr(), min(_FILL_CHUNK, nbytes - start))

    def call(self, request: Request, places: Sequence[Place], workspace: Callable[[int], Place], reply: Reply) -> None:
        op = find_operator(request.op)
        try:
            given = [tensor_at(place, buffer) for place, buffer in zip(places, request.buffers, strict=True)]
        except TORCH_ERRORS as error:
            raise Stop("not_exercised", f"torch cannot make these tensors: {first_line(error)}") from None
        call = _bound(op, torch_arguments(request, given))
        poisoned = self.poison_spare_memory(request.buffers, POISON[reply.launched])
        started = time.perf_counter()
        try:
            returned = self.run(request, places, call, reply)
        except Stop as stop:
            if stop.stage == "refused" and not stop.fatal:
                _check_not_resized(request.buffers, given)
            raise
        reply.launch_seconds = time.perf_counter() - started

        results = own_results(op, request, given, returned)
        if op.reshapes:
            outputs = (position for position, buffer in enumerate(request.buffers) if buffer.role != "input")
            reply.shapes = {position: tuple(given[position].shape) for position in outputs}
        else:
            _check_not_resized(request.buffers, given)
        for position, result in results.items():
            buffer, result = request.buffers[position], result.resolve_conj().resolve_neg()
            self.check_result(result, given[position], buffer)
            # torch_npu gives some empty results the shape [0], which is none of the operator's doing.
            if op.reshapes or result.numel() or given[position].numel():
                reply.shapes[position] = tuple(result.shape)
            place_result(self, result, places[position], buffer)
            _note_unchecked(result, given[position], buffer, poisoned, reply)

    def poison_spare_memory(self, buffers: Sequence[Buffer], byte: int) -> list[range]:
        """Where torch would put outputs of its own. Returns the addresses that are sure to hold the poison."""
        for block in list(map(self.allocate, output_sizes(buffers))):
            self.fill(block, 0, byte, block.nbytes())
        return []

    def run(self, request: Request, places: Sequence[Place], call: Callable[[], Any], reply: Reply) -> Any:
        """Make the call and wait for it."""
        try:
            return call()
        except Exception as error:
            stop = explain(error, self.device, entries()[request.op].source, self._is_stock)
            if stop.stage == "missing" and reply.launched:
                # It has just made this very call.
                stop = Stop("refused", stop.message)
            raise stop from None
        finally:
            self.synchronise()

    def synchronise(self) -> None:
        try:
            if self.device.type != "cpu":
                getattr(torch, self.device.type).synchronize()
        except RuntimeError as error:
            raise Stop("device_fault", str(error).strip()) from None

    def check_result(self, result: torch.Tensor, given: torch.Tensor, buffer: Buffer) -> None:
        if buffer.role != "output":
            raise Stop("not_exercised", f"the torch call made a new tensor, and did not write {buffer.name} in place")
        if result.device != given.device:
            raise Stop("not_exercised", f"the torch call returned {buffer.name} on {result.device}")
        if result.dtype != given.dtype:
            made = str(result.dtype).removeprefix("torch.")
            raise Stop("not_exercised", f"torch makes its own {buffer.name}, of {made} and not of {buffer.dtype}")

    def close(self) -> None:
        """torch cleans up as the process ends."""


def output_sizes(buffers: Sequence[Buffer]) -> list[int]:
    outputs = [buffer for buffer in buffers if buffer.role == "output"]
    return [output.nbytes if output.in_fractals else math.prod(output.shape) * item_size(output) for output in outputs]


def _load_executors(setup: Setup) -> tuple[Path, ...]:
    try:
        if setup.stock:
            files = tuple(map(Path, setup.plugins))
        else:
            files = executor_files(Settings(Path(setup.root), plugin=setup.plugins))
        load_executors(files)
    except UsageError as error:
        raise NodeError(str(error)) from None
    return files


def _bound(op: Operator, arguments: list[Any]) -> Callable[[], Any]:
    """An executor's mistake must not look like torch declining the call."""
    if op.torch_call is None:
        raise Stop("not_exercised", f"no torch call reaches {op.name}")
    if inspect.isfunction(op.torch_call):
        try:
            inspect.signature(op.torch_call).bind(*arguments)
        except TypeError as error:
            raise Stop("harness", f"the torch call must take each parameter of {op.prototype}: {error}") from None
    return partial(op.torch_call, *arguments)


def _check_not_resized(buffers: Sequence[Buffer], given: Sequence[torch.Tensor]) -> None:
    for buffer, tensor in zip(buffers, given, strict=True):
        if tensor.shape != buffer.shape:
            raise Stop(
                "not_exercised", f"torch resized {buffer.name} from {list(buffer.shape)} to {list(tensor.shape)}"
            )


def _note_unchecked(
    result: torch.Tensor, given: torch.Tensor, buffer: Buffer, poisoned: list[range], reply: Reply
) -> None:
    """An output that torch made has no guard bands."""
    reply.unchecked.add("out_of_bounds")
    start = result.untyped_storage().data_ptr()
    end = start + result.untyped_storage().nbytes()
    if result.numel() and not any(start in stretch and end <= stretch.stop for stretch in poisoned):
        reply.unchecked.add("never_written")
    if math.prod(buffer.shape) and (buffer.offset or not given.is_contiguous()):
        reply.notes.add("torch made its own output, so the layout that the case gives it was not exercised")


def _bytes_of(block: torch.UntypedStorage, offset: int, nbytes: int) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=block.device).set_(block, offset, (nbytes,), (1,))


def _host_bytes(address: int, nbytes: int) -> torch.Tensor:
    return torch.frombuffer((ctypes.c_char * nbytes).from_address(address), dtype=torch.uint8)
