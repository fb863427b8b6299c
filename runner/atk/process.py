"""A worker's handle on the executor process: starting it, asking it, and surviving its end."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from multiprocessing.connection import Connection, wait
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

from ...cases.model import Settled
from ..device.arena import memory_file
from .messages import Load, Trouble

_START_SECONDS = 300.0
# Importing TensorFlow alone takes longer than the time that many users allow a call.
_LEAST_LOAD_SECONDS = 30.0
_STOP_SECONDS = 20.0
_OUTPUT_KEPT = 1000
# The working folder leaves the path, so that no file of the user's can stand in for a module.
_BOOTSTRAP = "import sys; sys.path[:] = filter(None, sys.path); from opconform.runner.atk.server import main; main()"
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

_Suite = tuple[Path, tuple[Path, ...]]


def _pair() -> tuple[Connection, socket.socket]:
    ours, theirs = socket.socketpair()
    return Connection(ours.detach()), theirs


class _Server:
    """Holds torch and nothing else, and forks a fresh executor process for each case file."""

    def __init__(self) -> None:
        self.output = memory_file("opconform-executor-output")
        self.control, theirs = _pair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, str(os.getpid()), str(theirs.fileno())],
                env={**os.environ, **_ONE_THREAD, "TORCH_DEVICE_BACKEND_AUTOLOAD": "0"},
                stdin=subprocess.DEVNULL,
                stdout=self.output,
                stderr=self.output,
                pass_fds=(theirs.fileno(),),
                start_new_session=True,
            )

    def answer(self, seconds: float) -> int | None:
        """A new process's id, and later its exit code. None if the server is gone."""
        with contextlib.suppress(EOFError, OSError):
            return self.control.recv() if self.control.poll(seconds) else None
        return None

    def close(self) -> None:
        self.control.close()
        self.process.kill()
        self.process.wait()
        os.close(self.output)


class ExecutorProcess:
    """Every method raises `Settled` for what an executor does wrong."""

    def __init__(self) -> None:
        self._server: _Server | None = None
        self._child: tuple[int, Connection] | None = None
        self._suite: _Suite | None = None
        self._unloadable: dict[_Suite, tuple[str, str]] = {}

    def load(self, file: Path, modules: tuple[Path, ...], timeout: float) -> None:
        """Nothing that one file's executors did can reach another file's."""
        suite = (file, modules)
        if suite in self._unloadable:
            raise Settled(*self._unloadable[suite])
        if suite == self._suite and self._child is not None and not self._child[1].poll():
            return
        self._stop_child()
        self._start_child()
        try:
            self.ask(Load(modules), max(timeout, _LEAST_LOAD_SECONDS), "loading the executor")
        except Settled as settled:
            self._unloadable[suite] = (settled.finding.kind, settled.finding.message)
            self._stop_child()
            raise
        self._suite = suite

    def _start_child(self) -> None:
        if self._server is not None and self._server.process.poll() is not None:
            self.close()
        server = self._server = self._server or _Server()
        ours, theirs = _pair()
        with theirs, contextlib.suppress(OSError):
            send_handle(server.control, theirs.fileno(), server.process.pid)
        pid = server.answer(_START_SECONDS)
        if pid is None:
            message = f"the executor process could not be started{self._last_output()}"
            ours.close()
            self.close()
            raise Settled("harness", message)
        self._child = (pid, ours)

    def ask(self, request: Any, timeout: float, doing: str) -> Any:
        assert self._child is not None and self._server is not None
        connection, deadline = self._child[1], time.monotonic() + timeout
        os.ftruncate(self._server.output, 0)
        os.lseek(self._server.output, 0, os.SEEK_SET)
        try:
            connection.send(request)
            # The server tells of the process's end even where a child of that holds the connection open.
            ready = wait([connection, self._server.control], max(deadline - time.monotonic(), 0))
            answer = connection.recv() if connection in ready else None
        except (EOFError, OSError):
            ready, answer = [connection], None
        except BaseException:
            self._stop_child()
            raise
        if isinstance(answer, Trouble):
            raise Settled(*answer)
        if answer is not None:
            return answer
        output, code = self._last_output(), self._stop_child(patient=bool(ready))
        if not ready:
            raise Settled("golden", f"{doing} did not end within {timeout:g} s{output}", "executor_hung")
        raise Settled("golden", f"the executor process {_end(code)} while {doing}{output}", "executor_crashed")

    def _last_output(self) -> str:
        assert self._server is not None
        start = max(os.fstat(self._server.output).st_size - _OUTPUT_KEPT, 0)
        text = os.pread(self._server.output, _OUTPUT_KEPT, start).decode(errors="replace").strip()
        return f"\nIts output ended:\n{text}" if text else ""

    def _stop_child(self, patient: bool = False) -> int | None:
        """Gives its exit code. One that is dying is given the time to."""
        if self._child is None or self._server is None:
            return None
        (pid, connection), self._child, self._suite = self._child, None, None
        # Once the server has reaped it, the id may be another process's.
        if not self._server.control.poll(_STOP_SECONDS / 4 if patient else 0):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.kill(pid, signal.SIGKILL)
        connection.close()
        code = self._server.answer(_STOP_SECONDS)
        if code is None:
            self.close()
        return code

    def close(self) -> None:
        self._stop_child()
        if self._server is not None:
            self._server.close()
            self._server = None


def _end(code: int | None) -> str:
    if code is None or code == -signal.SIGKILL:
        return "was killed, as happens when the machine runs out of memory,"
    if code < 0:
        return f"died of {signal.Signals(-code).name if -code < 32 else f'signal {-code}'}"
    return f"exited with status {code}"
