"""Shows how far `opconform run` is with collecting. Under plain pytest, pytest does."""

import sys
import threading
import time

import pytest

_SECONDS_IN_PLACE = 0.2
# In a log, each line waits twice as long as the one before.
_FIRST_SECONDS_IN_A_LOG, _MOST_SECONDS_IN_A_LOG = 2.0, 30.0


class CollectionProgress:
    """With pytest-xdist, `show` is called in another thread."""

    def __init__(self, config: pytest.Config) -> None:
        # With --collect-only, programs read the list on stdout.
        self._stream = sys.stderr if config.option.collectonly else sys.stdout
        self._is_over = not config.option.only_cases
        self._in_place = self._stream.isatty()
        self._pause = _SECONDS_IN_PLACE if self._in_place else _FIRST_SECONDS_IN_A_LOG
        self._shown = time.monotonic()
        self._done = 0  # by the worker that is furthest
        self._width = 0  # of the line that stands
        self._lock = threading.Lock()

    def show(self, done: int, files: int) -> None:
        with self._lock:
            self._done = max(self._done, done)
            if self._is_over or self._done == files or time.monotonic() < self._shown + self._pause:
                return
            self._shown = time.monotonic()
            line = f"Collected {self._done:,} of {files:,} files"
            if self._in_place:
                self._width = len(line)
                self._write(f"\r{line}")
            else:
                self._pause = min(2 * self._pause, _MOST_SECONDS_IN_A_LOG)
                self._write(f"{line}\n")

    def end(self) -> None:
        with self._lock:
            if self._width and not self._is_over:
                self._write(f"\r{' ' * self._width}\r")
            self._is_over = True

    def _write(self, text: str) -> None:
        print(text, end="", file=self._stream, flush=True)
