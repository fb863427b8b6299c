"""A worker's handle on its device process: starting it, asking it, and surviving its end."""

import pickle
import select
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ...common.text import encodable
from ..device import main
from ..device.arena import Arena
from ..device.backend import Errand
from ..device.protocol import CardError, Hello, NodeError, Reply, Request, Setup
from .child import DYING_SECONDS, START_SECONDS, STOP_SECONDS, Child, describe_end, ending_signal, was_killed

# The first call of a process also pays for what CANN loads on demand.
_WARM_UP_SECONDS = 5.0
_WATCH_SECONDS = 0.5


class DeviceProcess:
    """A fresh interpreter, never a fork, which CANN does not support. It starts in the background."""

    def __init__(self, setup: Setup, environment: Mapping[str, str], arenas: Sequence[Arena]) -> None:
        try:
            self._child = Child(main.__name__, environment, [arena.descriptor for arena in arenas])
        except OSError as error:
            raise NodeError(f"no device process can be started: {error.strerror}.") from None
        self.pid = self._child.pid
        self._arrivals = select.poll()  # the connection's own `poll` builds one for each call
        self._arrivals.register(self._child.connection, select.POLLIN)
        self.card = setup.card
        self.cards: int | None = None
        self._runs = True
        self._early_reply: Reply | None = None
        self.lost = False  # ended by something other than a call
        self._hello: Hello | None = None
        self._busy = True
        self._clock_start = time.monotonic()
        self._warm_up = _WARM_UP_SECONDS
        self._send(setup)

    @property
    def alive(self) -> bool:
        """One that has ended in a call counts as alive until that call's reply has been received."""
        return self._runs or self._early_reply is not None

    def hello(self) -> Hello:
        """Waits for the start. Raises NodeError, or CardError where another card may do."""
        if self._hello is None:
            self._hello = self._await_hello()
        return self._hello

    def _await_hello(self) -> Hello:
        answer = self._receive(START_SECONDS)
        if isinstance(answer, Reply):
            raise CardError(f"CANN could not be started: {answer.message}")
        error, hello = answer
        if hello is not None:
            self.cards = hello.cards
        if error is not None:
            self.kill()
            raise type(error)(encodable(error))
        hello.notes = [encodable(note) for note in hello.notes]
        hello.install = hello.install and encodable(hello.install)
        return hello

    def send(self, request: Request | Errand) -> None:
        self.hello()
        assert not self._busy and self._early_reply is None, "its last reply would be taken for this one's"
        self._child.forget_output()
        self._clock_start = time.monotonic() + self._warm_up
        self._warm_up = 0.0
        self._busy = True
        self._send(request)

    def wait(self, timeout: float) -> Reply:
        """The reply that `receive` will give."""
        self._early_reply = self.receive(timeout)
        return self._early_reply

    def receive(self, timeout: float) -> Reply:
        """`timeout` counts from `send`."""
        if self._early_reply is not None:
            reply, self._early_reply = self._early_reply, None
            return reply
        reply = self._receive(timeout)
        reply.message = encodable(reply.message)
        reply.library = reply.library and encodable(reply.library)
        if reply.fatal and self.alive:
            reply.message += self._child.last_words()
            self.kill()
        return reply

    def _send(self, message: Any) -> None:
        try:
            self._child.connection.send_bytes(pickle.dumps(message))
        except OSError:
            # It ended before this call could have done anything to it. Receiving says how.
            self.lost = True

    def _receive(self, timeout: float) -> Any:
        connection, deadline = self._child.connection, self._clock_start + timeout
        # A child that CANN forked may hold the connection open, so the process is watched too.
        while not self._arrivals.poll(1000 * min(max(deadline - time.monotonic(), 0), _WATCH_SECONDS)):
            if self._child.exit_code() is not None:
                return self._death()
            if time.monotonic() >= deadline:
                return self._given_up(Reply("timeout", message=f"no answer within {timeout:g} s"))
        try:
            message = connection.recv()
        except (EOFError, OSError, pickle.UnpicklingError):
            return self._death()
        self._busy = False
        return message

    def _death(self) -> Reply:
        code = self._child.exit_code(DYING_SECONDS)
        message = f"the device process {describe_end(code)}"
        if was_killed(code):
            self.lost = True
        elif self.lost:
            message += " between two calls"
        return self._given_up(Reply("killed" if self.lost else "died", message=message, signal=ending_signal(code)))

    def _given_up(self, reply: Reply) -> Reply:
        reply.fatal = True
        reply.message += self._child.last_words()
        self.kill()
        return reply

    def stop(self) -> None:
        """Let it clean up if it is idle."""
        if self._runs and not self._busy:
            self._send(None)
            # Libraries do the last of their cleaning up as the process exits.
            self._child.exit_code(STOP_SECONDS)
        self.kill()

    def kill(self) -> None:
        self._early_reply = None
        if self._runs:
            self._runs = False
            self._child.kill()
