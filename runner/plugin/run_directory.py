"""The writing of a run directory: one writer at a time, each result as it comes, and never over an earlier run."""

import errno
import fcntl
import itertools
import os
from datetime import datetime
from pathlib import Path

from ...reports.kept import DEFAULT_BUDGET, ValueKeeper
from ...reports.results import RESULTS_FILE, RUN_FILE, RunInfo
from ...reports.runs import RunError, read_info, write_info
from ..node.cann_logs import LogKeeper

_BLOCK = 1 << 16


def now() -> str:
    return datetime.now().astimezone().isoformat(timespec="seconds")


def new_folder(parent: Path) -> Path:
    stamp = datetime.now().strftime("%Y-%m-%d_%H%M%S")
    try:
        parent.mkdir(parents=True, exist_ok=True)
        for number in itertools.count(1):
            folder = parent / (stamp if number == 1 else f"{stamp}_{number}")
            try:
                folder.mkdir()
                break
            except FileExistsError:
                continue
    except OSError as error:
        raise RunError(
            f"no run directory can be made in {parent}: {error.strerror}. Choose one with --out=DIR."
        ) from None
    return folder


class RunDirectory:
    """Raises RunError."""

    def __init__(self, path: Path, resume: bool, max_kept_bytes: int = DEFAULT_BUDGET) -> None:
        self.path = path
        self.logs = LogKeeper(path)
        self.values = ValueKeeper(path, max_kept_bytes)
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._results = os.open(path / RESULTS_FILE, os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
        except OSError as error:
            raise self._unwritable(error) from None
        try:
            self._lock()
            self.earlier = self._earlier(resume)
        except RunError:
            self.close()
            raise

    def _lock(self) -> None:
        try:
            fcntl.flock(self._results, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            # Some network file systems have no locks at all.
            if error.errno in (errno.EAGAIN, errno.EACCES):
                raise RunError(f"another run is writing to {self.path}. Choose another --out.") from None

    def _earlier(self, resume: bool) -> RunInfo | None:
        size = os.fstat(self._results).st_size
        if not size and not (self.path / RUN_FILE).exists():
            return None
        if not resume:
            raise RunError(f"{self.path} already holds a run. Choose another --out, or go on with it by --resume.")
        earlier = read_info(self.path)
        try:
            self._drop_torn_line(size)
            for half_written in self.path.glob(f".{RUN_FILE}.*"):
                half_written.unlink()
        except OSError as error:
            raise self._unwritable(error) from None
        return earlier

    def _drop_torn_line(self, size: int) -> None:
        if (end := self._end_of_whole_lines(size)) < size:
            os.ftruncate(self._results, end)

    def _end_of_whole_lines(self, size: int) -> int:
        for start in reversed(range(0, size, _BLOCK)):
            newline = os.pread(self._results, _BLOCK, start).rfind(b"\n")
            if newline >= 0:
                return start + newline + 1
        return 0

    def _unwritable(self, error: OSError) -> RunError:
        advice = " Make room." if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) else ""
        return RunError(f"the run directory {self.path} cannot be written: {error.strerror}.{advice}")

    def append(self, line: bytes) -> None:
        data = line + b"\n"
        try:
            while data:
                data = data[os.write(self._results, data) :]
        except OSError as error:
            raise self._unwritable(error) from None

    def write_info(self, info: RunInfo) -> None:
        try:
            if info.complete:
                os.fsync(self._results)
            write_info(self.path, info)
        except OSError as error:
            raise self._unwritable(error) from None

    def close(self) -> None:
        os.close(self._results)
