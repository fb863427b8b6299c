"""SIGTERM, by which CI stops a job, ends a run as Ctrl-C does."""

import signal
import threading
from collections.abc import Generator

import pytest


class SigtermAsCtrlC:
    """Only for the process that records. Workers just die, and their device processes with them."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._is_ending = False

    def arm(self) -> None:
        """A handler of the user's own stays, and so does ours."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
            signal.signal(signal.SIGTERM, self._interrupt)
            self._config.add_cleanup(self._disarm)

    def _disarm(self) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _interrupt(self, *_: object) -> None:
        # `timeout` signals the process and then its group, and the second must not cut the summary short.
        if not self._is_ending:
            self._is_ending = True
            raise KeyboardInterrupt("stopped by SIGTERM")

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        self._is_ending = True
        return (yield)
