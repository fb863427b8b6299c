"""A child process that may crash or hang: starting it, hearing from it, and saying how it ended.

The child starts in this module, so it imports only the standard library.
"""

import contextlib
import ctypes
import importlib
import multiprocessing
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from multiprocessing.connection import Connection

from ...common.working_folder import without_empty_entries
from ..device.arena import memory_file

START_SECONDS = 300.0
STOP_SECONDS = 20.0
# For a process that has closed its connection to be gone.
DYING_SECONDS = 5.0
_OUTPUT_KEPT = 2000
_PR_SET_PDEATHSIG = 1
_SIGNAL_NAMES = {number.value: number.name for number in signal.Signals}
# The working folder leaves the path, so that no file of the user's can stand in for a module.
_BOOTSTRAP = f"import sys; sys.path[:] = filter(None, sys.path); from {__name__} import _enter; _enter()"


class Child:
    """A fresh interpreter that runs `main(connection, *descriptors)` of `module`, and never outlives this process.

    Messages go over `connection`, and never over stdout, on which CANN and executors print. Starting may raise OSError.
    """

    def __init__(self, module: str, environment: Mapping[str, str], descriptors: Sequence[int] = ()) -> None:
        self._output = memory_file("opconform-output")
        self.connection, theirs = multiprocessing.Pipe()
        passed = (theirs.fileno(), *descriptors)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, module, str(os.getpid()), *map(str, passed)],
                env={**environment, "PYTHONPATH": without_empty_entries(environment.get("PYTHONPATH", ""))},
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                pass_fds=passed,
                # Ctrl-C must reach only the parent, or it would look like a crash.
                start_new_session=True,
            )
        except OSError:
            self._release()
            raise
        finally:
            theirs.close()
        self.pid = self._process.pid

    def exit_code(self, patience: float = 0.0) -> int | None:
        """None if it is still running after that many seconds."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            return self._process.wait(patience)
        return None

    def forget_output(self) -> None:
        if os.lseek(self._output, 0, os.SEEK_CUR):
            os.ftruncate(self._output, 0)
            os.lseek(self._output, 0, os.SEEK_SET)

    def last_words(self) -> str:
        """The end of what it printed, to append to a message."""
        start = max(os.fstat(self._output).st_size - _OUTPUT_KEPT, 0)
        text = os.pread(self._output, _OUTPUT_KEPT, start).decode(errors="replace").strip()
        return f"\nIts output ended:\n{text}" if text else ""

    def kill(self) -> None:
        """Once only."""
        kill_group(self.pid)
        # A process that is stuck in the driver cannot be killed, and must not stop the run.
        self.exit_code(STOP_SECONDS)
        self._release()

    def _release(self) -> None:
        self.connection.close()
        os.close(self._output)


def kill_group(leader: int) -> None:
    """Whatever the process started goes with it."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


def ending_signal(exit_code: int | None) -> str | None:
    if exit_code is None or exit_code >= 0:
        return None
    return _SIGNAL_NAMES.get(-exit_code, f"signal {-exit_code}")


def was_killed(exit_code: int | None) -> bool:
    """By something outside it."""
    return exit_code in (-signal.SIGKILL, -signal.SIGTERM)


def describe_end(exit_code: int | None) -> str:
    """To follow "the process"."""
    if exit_code is None:
        return "broke off its connection"
    if was_killed(exit_code):
        return f"got {ending_signal(exit_code)} from outside (as happens when the machine runs out of memory)"
    if exit_code < 0:
        return f"died of {ending_signal(exit_code)}"
    return f"exited with status {exit_code}"


def die_with_parent(parent: int, by: signal.Signals = signal.SIGKILL) -> None:
    """Even if the parent gets SIGKILL while this process hangs in a kernel."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(by), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def _enter() -> None:
    """The child's first function."""
    module, (parent, *descriptors) = sys.argv[1], map(int, sys.argv[2:])
    del sys.argv[1:]
    die_with_parent(parent)
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    importlib.import_module(module).main(Connection(descriptors[0]), *descriptors[1:])
