"""The helper process: answers the C layer's requests, one line each, to plan a call or to run it."""

from __future__ import annotations

import contextlib
import ctypes
import json
import mmap
import os
import struct
import time
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from . import registry, split_names
from .arguments import Address
from .call import Call
from .dtypes import Array
from .errors import INNER_ERROR, OUT_OF_MEMORY, Crash, Failure, SimulatorError
from .hardware import find_chip, release_of

if TYPE_CHECKING:
    from .faults import Fault


class Reply(NamedTuple):
    status: int = 0
    action: int = 0
    workspace_size: int = 0
    launch_status: int = 0
    synchronous: bool = False
    shapes: tuple[int, ...] = ()
    message: str = ""

    def pack(self, nanoseconds: int) -> bytes:
        """As `Reply` in native/sim.h, followed by the shapes and the message."""
        message = self.message.encode(errors="replace")
        words = (*self[:5], nanoseconds, len(self.shapes), len(message), *self.shapes)
        return struct.pack(f"{len(words)}q", *words) + message


class Device:
    """The cards of one process, with the executor cache that they share."""

    def __init__(self, memory: Array, soc: str, cann: str) -> None:
        self.memory, self.chip, self.release = memory, find_chip(soc), release_of(cann)
        self.faults: list[Fault] = []
        if names := split_names(os.environ.get("OPCONFORM_SIM_FAULTS", "")):
            from .faults import select

            self.faults = select(names)
        self.fault_cards = split_names(os.environ.get("OPCONFORM_SIM_FAULT_CARDS", ""))
        self.cache_limit = 0 if "DISABLE_L2_CACHE" in os.environ else int(os.environ.get("ACLNN_CACHE_LIMIT", "10000"))
        self.cache: dict[object, Call] = {}
        self._last_planned: tuple[object, object, Call] | None = None  # ready for the launch that follows

    def answer(self, line: bytes) -> Reply:
        head, _, text = line.partition(b"\t")
        verb, card, saturate, places = json.loads(head)
        try:
            key, call = self._find(card, text)
            if verb == "plan":
                return Reply(0, 0, call.workspace_size, call.launch_status, call.operator.resizes_output)
            workspace, *addresses = (place and Address(self.memory, *place) for place in places)
            call.launch(workspace, addresses, bool(saturate))
            return self._launched(key, call)
        except Failure as failure:
            return Reply(failure.status, message=f"{json.loads(text)[1]}: {failure}")
        except Crash as crash:
            return Reply(action=crash.action, message=f"{json.loads(text)[1]}: {crash}")
        except MemoryError:
            return Reply(OUT_OF_MEMORY, message="the simulator is out of host memory")
        except Exception:
            import traceback

            return Reply(INNER_ERROR, message=f"a bug in the simulator:\n{traceback.format_exc(-4)}")

    def _find(self, card: int, text: bytes) -> tuple[object, Call]:
        """The plan of a call. One that was launched before comes from the cache, with no validation."""
        key: object = (card, text)
        if self._last_planned and self._last_planned[0] == key:
            return self._last_planned[1:]
        faults = self.faults if not self.fault_cards or str(card) in self.fault_cards else []
        module, name, *data = json.loads(text)
        call = Call(registry.load(module, name), data, self.chip, self.release, faults)
        for fault in call.faults:
            if fault.effect.cache_key:
                key = (card, name, fault.effect.cache_key(dict(zip(call.args, data, strict=True))))
        if key in self.cache:
            call = self.cache[key]
        else:
            call.plan()
        self._last_planned = (card, text), key, call
        return key, call

    def _launched(self, key: object, call: Call) -> Reply:
        shapes: list[int] = []
        for index, tensor in enumerate(call.tensors):
            if tensor.final_shape is not None:
                shapes += [index, len(tensor.final_shape), *tensor.final_shape]
            tensor.bind(None)
        self.cache[key] = call
        if len(self.cache) > self.cache_limit:
            del self.cache[next(iter(self.cache))]
        return Reply(shapes=tuple(shapes))


def _keep_temporaries() -> None:
    """Stop glibc from giving each kernel temporary back to the system, and faulting the next one in again."""
    trim_threshold, mmap_threshold = -1, -3
    with contextlib.suppress(AttributeError):
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(trim_threshold, 64 << 20)
        mallopt(mmap_threshold, 16 << 20)


def serve(socket: int, memory_file: int, soc: str, cann: str) -> None:
    _keep_temporaries()
    np.seterr(all="ignore")
    try:
        device = Device(np.frombuffer(mmap.mmap(memory_file, 0), np.uint8), soc, cann)
    except SimulatorError as error:
        raise SystemExit(str(error)) from None
    with os.fdopen(socket, "rb") as requests:
        try:
            for line in requests:
                start = time.perf_counter_ns()
                reply = device.answer(line)
                os.write(socket, reply.pack(time.perf_counter_ns() - start))
        except ConnectionError:
            return
