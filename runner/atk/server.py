"""The process that forks executor processes. It has loaded torch, and never loads CANN or an executor itself."""

import contextlib
import ctypes
import faulthandler
import importlib
import itertools
import os
import signal
import sys
import traceback
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, NoReturn

from ...golden.tensors import torch
from .session import Session

_PR_SET_PDEATHSIG = 1
_MANY_FILES = 20


def _end_with(parent: int, by: signal.Signals) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(by), 0, 0, 0)
    if os.getppid() != parent:
        os._exit(1)


def _kill_group(pid: int) -> None:
    """Whatever an executor started goes with it."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def main() -> None:
    parent, descriptor = map(int, sys.argv[1:])
    child = 0

    def leave(*_: Any) -> NoReturn:
        if child:
            _kill_group(child)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    _end_with(parent, signal.SIGTERM)
    torch.set_num_threads(1)
    # The suite's folder is left as it was found.
    sys.dont_write_bytecode = True
    del sys.argv[1:]
    control, server = Connection(descriptor), os.getpid()
    with contextlib.suppress(EOFError, OSError):
        for served in itertools.count():
            connection = recv_handle(control)
            if served == _MANY_FILES:
                # torch takes a second to import this on the first backward pass, which each file would pay anew.
                importlib.import_module("torch.fx.experimental.symbolic_shapes")
            child = os.fork()
            if not child:
                control.close()
                _serve(server, connection)
            os.close(connection)
            control.send(child)
            # Until it is reaped, its id and that of its group cannot be given to another.
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
            _kill_group(child)
            ended, child = child, 0
            control.send(os.waitstatus_to_exitcode(os.waitpid(ended, 0)[1]))
    leave()


def _serve(server: int, descriptor: int) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        _end_with(server, signal.SIGKILL)
        os.set_inheritable(descriptor, False)
        faulthandler.enable()
        with contextlib.suppress(OSError):
            # If memory runs out, this is the process to lose.
            Path("/proc/self/oom_score_adj").write_text("1000")
        Session(Connection(descriptor)).serve()
    except EOFError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    os._exit(1)
