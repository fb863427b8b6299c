"""Runs the user's program with the library preloaded, and otherwise as if opconform were not there."""

import os
import resource
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

from ...common.errors import UsageError

_FROM_THE_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_THE_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def preloading(environment: Mapping[str, str], library: Path, spool: Path) -> dict[str, str]:
    # LD_PRELOAD is split at spaces and colons, and has no way to quote them.
    if " " in str(library) or ":" in str(library):
        (spool / library.name).symlink_to(library)
        library = spool / library.name
    preload = ":".join(filter(None, [str(library), environment.get("LD_PRELOAD")]))
    return {**environment, "LD_PRELOAD": preload, "OPCONFORM_RECORD_SPOOL": str(spool)}


class Program:
    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._process: subprocess.Popen[bytes] | None = None
        self._early_signals: list[int] = []

    @contextmanager
    def taking_our_signals(self) -> Iterator[None]:
        """They go to the program, and never end us: a server is stopped by one, and its recording is still due."""
        # One that is ignored, as under nohup, stays so for the program.
        numbers = [number for number in _PASSED_ON if signal.getsignal(number) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, self._pass_on) for number in numbers}
        try:
            yield
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)

    def run(self, environment: Mapping[str, str]) -> int:
        """Its exit code, or the negated number of the signal that ended it."""
        try:
            self._process = subprocess.Popen(self._command, env=environment, close_fds=False)
        except OSError as error:
            raise UsageError(f'"{self._command[0]}" cannot be run: {error.strerror}.') from None
        for number in self._early_signals:
            self._process.send_signal(number)
        return self._process.wait()

    def _pass_on(self, number: int, frame: FrameType | None) -> None:
        if self._process is None:
            self._early_signals.append(number)
        elif number not in _FROM_THE_KEYBOARD or not _has_the_keyboard():
            self._process.send_signal(number)


def _has_the_keyboard() -> bool:
    """Then the terminal has sent Ctrl-C to the program as well, and a second one would cut its shutdown short."""
    try:
        with Path("/dev/tty").open("rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False


def end_as(status: int) -> int:
    """If a signal ended the program, the same ends us, with no core dump to replace the program's."""
    if status >= 0:
        return status
    sys.stderr.flush()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if -status != signal.SIGKILL:
        signal.signal(-status, signal.SIG_DFL)
    os.kill(os.getpid(), -status)
    return 128 - status  # a container's first process outlives its own signal
