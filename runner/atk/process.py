"""A worker's handle on the executor process: starting it, asking it, and surviving its end."""

import contextlib
import multiprocessing
import os
import signal
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any, NamedTuple

from ...cases.model import Settled
from ..node.child import DYING_SECONDS, START_SECONDS, STOP_SECONDS, Child, describe_end
from .messages import Load, Trouble

# Importing TensorFlow alone takes longer than the time that many users allow a call.
LEAST_LOAD_SECONDS = 30.0
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_Suite = tuple[Path, tuple[Path, ...]]


def again(settled: Settled) -> Settled:
    """For another case, whose result must not share the finding."""
    return Settled(settled.finding.kind, settled.finding.message, settled.finding.pattern)


class _Server(Child):
    """Holds torch and nothing else, and forks a fresh executor process for each case file."""

    def __init__(self, module: str) -> None:
        super().__init__(module, {**os.environ, **_ONE_THREAD, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"})

    def answer(self, seconds: float) -> int | None:
        """A new process's id, and later its exit code. None if the server is gone."""
        with contextlib.suppress(EOFError, OSError):
            if self.connection.poll(seconds):
                return self.connection.recv()
        return None


class _Fork(NamedTuple):
    pid: int
    connection: Connection


class ExecutorProcess:
    """Every method raises `Settled` for what an executor does wrong. Messages call the suite's code `noun`."""

    def __init__(self, server_module: str = f"{__package__}.server", noun: str = "executor") -> None:
        self._server_module, self._noun = server_module, noun
        self._server: _Server | None = None
        self._fork: _Fork | None = None
        self._suite: _Suite | None = None
        self._unloadable: dict[_Suite, Settled] = {}

    def load(self, file: Path, modules: tuple[Path, ...], timeout: float) -> None:
        """Nothing that one file's executors did can reach another file's."""
        suite = (file, modules)
        if suite in self._unloadable:
            raise again(self._unloadable[suite])
        if suite == self._suite and self._fork is not None and not self._fork.connection.poll():
            return
        self._stop_fork()
        self._start_fork()
        try:
            self.ask(Load(modules), max(timeout, LEAST_LOAD_SECONDS), f"loading the {self._noun}")
        except Settled as settled:
            self._unloadable[suite] = again(settled)
            self._stop_fork()
            raise
        self._suite = suite

    def _start_fork(self) -> None:
        if self._server is not None and self._server.exit_code() is not None:
            self.close()
        server = self._server = self._server or _Server(self._server_module)
        ours, theirs = multiprocessing.Pipe()
        with theirs, contextlib.suppress(OSError):
            send_handle(server.connection, theirs.fileno(), server.pid)
        pid = server.answer(START_SECONDS)
        if pid is None:
            message = f"the {self._noun} process could not be started{server.last_words()}"
            ours.close()
            self.close()
            raise Settled("harness", message)
        self._fork = _Fork(pid, ours)

    def ask(self, request: Any, timeout: float, doing: str) -> Any:
        assert self._fork is not None and self._server is not None
        connection, server = self._fork.connection, self._server
        server.forget_output()
        answer, hung = None, False
        try:
            connection.send(request)
            # The server tells of the process's end even where a child of that holds the connection open.
            ready = wait([connection, server.connection], timeout)
            hung = not ready
            if connection in ready:
                answer = connection.recv()
        except (EOFError, OSError):
            pass  # its exit code says why
        except BaseException:
            self._stop_fork()
            raise
        if isinstance(answer, Trouble):
            raise Settled(*answer)
        if answer is not None:
            return answer
        last_words = server.last_words()
        if hung:
            self._stop_fork()
            raise Settled("golden", f"{doing} did not end within {timeout:g} s{last_words}", "executor_hung")
        end = describe_end(self._stop_fork(DYING_SECONDS))
        raise Settled("golden", f"the {self._noun} process {end} while {doing}{last_words}", "executor_crashed")

    def _stop_fork(self, patience: float = 0.0) -> int | None:
        """Gives its exit code."""
        if self._fork is None or self._server is None:
            return None
        fork, self._fork, self._suite = self._fork, None, None
        # Once the server has reaped it, the id may be another process's.
        if not self._server.connection.poll(patience):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(fork.pid, signal.SIGKILL)
        fork.connection.close()
        code = self._server.answer(STOP_SECONDS)
        if code is None:
            self.close()
        return code

    def close(self) -> None:
        self._stop_fork()
        if self._server is not None:
            self._server.kill()
            self._server = None
