"""A worker's handle on its device process: starting it, asking it, and surviving its end."""

import contextlib
import os
import pickle
import select
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from typing import Any

from ..device.arena import Arena, memory_file
from ..device.main import Channel
from ..device.protocol import CardError, Hello, NodeError, Reply, Request, Setup

_START_SECONDS = 300.0
_STOP_SECONDS = 20.0
# The first call of a process also pays for what CANN loads on demand.
_WARM_UP_SECONDS = 5.0
_OUTPUT_KEPT = 2000
# The working folder leaves the path, so that no file of the user's can stand in for a module.
_BOOTSTRAP = "import sys; sys.path[:] = filter(None, sys.path); from opconform.runner.device.main import main; main()"


class DeviceProcess:
    """A fresh interpreter, never a fork, which CANN does not support. It starts in the background."""

    def __init__(self, setup: Setup, environment: Mapping[str, str], arena: Arena) -> None:
        self.card = setup.card
        self.cards: int | None = None
        self.lost = False  # ended by something other than a call
        self._hello: Hello | None = None
        self._output = memory_file("opconform-output")
        self._output_start = 0
        ours, theirs = socket.socketpair()
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, (os.getpid(), theirs.fileno(), arena.descriptor))],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=(theirs.fileno(), arena.descriptor),
                # Ctrl-C must reach only the worker, or it would look like a crash.
                start_new_session=True,
            )
        except OSError as error:
            ours.close()
            os.close(self._output)
            raise NodeError(f"no device process can be started: {error.strerror}.") from None
        finally:
            theirs.close()
        self._channel = Channel(ours)
        self._poll = select.poll()
        self._poll.register(ours, select.POLLIN)
        self._sent_at = time.monotonic()
        self._warm_up = _WARM_UP_SECONDS
        self._busy = self.alive = True
        self._send(setup)

    def hello(self) -> Hello:
        """Waits for the start. Raises NodeError, or CardError where another card may do."""
        if self._hello is None:
            answer = self._receive(_START_SECONDS)
            if isinstance(answer, Reply):
                raise CardError(f"CANN could not be started: {answer.message}")
            error, hello = answer
            self.cards = hello and hello.cards
            if isinstance(error, NodeError):
                self.kill()
                raise error
            self._hello = hello
        assert self._hello is not None
        return self._hello

    def send(self, request: Request) -> None:
        self.hello()
        self._output_start = os.lseek(self._output, 0, os.SEEK_CUR)
        if self._output_start > 1 << 20:
            os.ftruncate(self._output, 0)
            self._output_start = os.lseek(self._output, 0, os.SEEK_SET)
        self._sent_at, self._busy, self._warm_up = time.monotonic() + self._warm_up, True, 0.0
        self._send(request)

    def receive(self, timeout: float) -> Reply:
        """`timeout` counts from `send`."""
        reply = self._receive(timeout)
        if reply.fatal and self.alive:
            reply.message += self._last_output()
            self.kill()
        return reply

    def _send(self, message: Any) -> None:
        try:
            self._channel.send(message)
        except OSError:
            # It ended before this call could have done anything to it. Receiving says how.
            self.lost = True

    def _receive(self, timeout: float) -> Any:
        # A child that CANN forked may hold the socket open, so the process is watched too.
        while not self._poll.poll(min(max(self._sent_at + timeout - time.monotonic(), 0), 0.5) * 1000):
            if self._process.poll() is not None:
                return self._death()
            if time.monotonic() >= self._sent_at + timeout:
                reply = Reply("timeout", message=f"no answer within {timeout:g} s{self._last_output()}", fatal=True)
                self.kill()
                return reply
        try:
            message = self._channel.receive()
        except (EOFError, OSError, pickle.UnpicklingError):
            return self._death()
        self._busy = False
        return message

    def _death(self) -> Reply:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(5)
        code, output = self._process.returncode, self._last_output()
        self.kill()
        how = f"died of {_signal_name(-code)}" if code and code < 0 else f"exited with status {code}"
        if code in (-signal.SIGKILL, -signal.SIGTERM):
            self.lost = True
            how = f"got {_signal_name(-code)} from outside, as happens when the machine runs out of memory"
        elif self.lost:
            how += " between two calls"
        return Reply("killed" if self.lost else "died", message=f"the device process {how}{output}", fatal=True)

    def _last_output(self) -> str:
        start = max(self._output_start, os.fstat(self._output).st_size - _OUTPUT_KEPT)
        text = os.pread(self._output, _OUTPUT_KEPT, start).decode(errors="replace").strip()
        return f"\nIts output ended:\n{text}" if text else ""

    def stop(self) -> None:
        """Let it clean up if it is idle."""
        if self.alive and not self._busy:
            self._send(None)
            # Libraries do the last of their cleaning up as the process exits.
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(_STOP_SECONDS)
        self.kill()

    def kill(self) -> None:
        if not self.alive:
            return
        self.alive = False
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        # A process that is stuck in the driver cannot be killed, and must not stop the run.
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_STOP_SECONDS)
        self._channel.close()
        os.close(self._output)


def _signal_name(number: int) -> str:
    return signal.Signals(number).name if number in signal.valid_signals() and number < 32 else f"signal {number}"
