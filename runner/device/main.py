"""The device process's main loop."""

import ctypes
import os
import pickle
import signal
import socket
import struct
import sys
import traceback
from typing import Any

from .arena import Arena
from .backend import Backend
from .protocol import CardError, NodeError, Reply, Setup
from .trial import Trial, check_memory

_PR_SET_PDEATHSIG = 1
_LENGTH = struct.Struct("<Q")


class Channel:
    """Whole messages over a socket. Never stdout, on which CANN and torch_npu print."""

    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._reader = connection.makefile("rb")

    def send(self, message: Any) -> None:
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        self.socket.sendall(_LENGTH.pack(len(data)) + data)

    def receive(self) -> Any:
        header = self._reader.read(_LENGTH.size)
        if len(header) < _LENGTH.size:
            raise EOFError
        return pickle.loads(self._reader.read(*_LENGTH.unpack(header)))

    def close(self) -> None:
        self._reader.close()
        self.socket.close()


def die_with_parent(parent: int) -> None:
    """Even if the parent gets SIGKILL while this process hangs in a kernel."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def _backend(setup: Setup) -> Backend:
    """Only the torch back ends import torch, which takes seconds."""
    if setup.backend == "torch_npu":
        from .torch_ascend import TorchNpu

        return TorchNpu(setup)
    if setup.backend == "torch":
        from .torch_backend import Torch

        return Torch(setup)
    from .aclnn import Aclnn

    return Aclnn(setup)


def main() -> None:
    parent, connection, memory = map(int, sys.argv[1:])
    die_with_parent(parent)
    for descriptor in (connection, memory):
        os.set_inheritable(descriptor, False)
    channel, arena = Channel(socket.socket(fileno=connection)), Arena(memory)
    backend = None
    try:
        backend = _backend(channel.receive())
        backend.open_card()
        check_memory(backend)
    except NodeError as error:
        # With a CardError goes the number of cards, so that the worker can try the others.
        channel.send((error, backend.hello if backend and isinstance(error, CardError) else None))
        os._exit(1)
    channel.send((None, backend.hello))

    while (request := channel.receive()) is not None:
        try:
            arena.attach(request.arena_bytes)
            reply = Trial(backend, arena, request).run()
        except MemoryError:
            reply = Reply("out_of_memory", message="the device process ran out of host memory", fatal=True)
        except Exception as error:
            traceback.print_exc()
            reply = Reply("harness", message=f"the device process raised {error!r}", fatal=True)
        channel.send(reply)
        if reply.fatal:
            os._exit(1)
    backend.close()
