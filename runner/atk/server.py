"""The process that forks executor processes. It has loaded torch, and never loads CANN or an executor itself."""

import contextlib
import faulthandler
import importlib
import itertools
import os
import signal
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle
from pathlib import Path
from typing import Any, NoReturn

from ...golden.tensors import torch
from ..node.child import die_with_parent, kill_group
from .session import Session

_MANY_FILES = 20


def main(control: Connection) -> None:
    fork_sessions(control, lambda connection: Session(connection).serve())


def fork_sessions(control: Connection, session: Callable[[Connection], None]) -> None:
    """Each fork runs `session` on a connection that `control` has brought."""
    child = 0

    def leave(*_: Any) -> NoReturn:
        if child:
            kill_group(child)
        os._exit(0)

    signal.signal(signal.SIGTERM, leave)
    # In place of SIGKILL, which would leave behind whatever an executor started.
    die_with_parent(os.getppid(), by=signal.SIGTERM)
    torch.set_num_threads(1)
    # The suite's folder is left as it was found.
    sys.dont_write_bytecode = True
    server = os.getpid()
    with contextlib.suppress(EOFError, OSError):
        for served in itertools.count():
            connection = recv_handle(control)
            if served == _MANY_FILES:
                # torch takes a second to import this on the first backward pass, which each file would pay anew.
                importlib.import_module("torch.fx.experimental.symbolic_shapes")
            child = os.fork()
            if not child:
                control.close()
                _serve(server, connection, session)
            os.close(connection)
            control.send(child)
            # Until it is reaped, its id and that of its group cannot be given to another.
            os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
            kill_group(child)
            ended, child = child, 0
            control.send(os.waitstatus_to_exitcode(os.waitpid(ended, 0)[1]))
    leave()


def _serve(server: int, descriptor: int, session: Callable[[Connection], None]) -> NoReturn:
    try:
        os.setpgid(0, 0)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        die_with_parent(server)
        os.set_inheritable(descriptor, False)
        faulthandler.enable()
        with contextlib.suppress(OSError):
            # If memory runs out, this is the process to lose.
            Path("/proc/self/oom_score_adj").write_text("1000")
        session(Connection(descriptor))
    except EOFError:
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    os._exit(1)
