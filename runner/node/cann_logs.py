"""CANN's logs, from the host on which a device process writes them to the run directory.

CANN must be told where to log before the run has a directory, and perhaps on another host. So it logs to a temporary
folder, which the worker empties after each failure. What was in it travels with the result.
"""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from ...common.text import encodable
from ...reports.results import LOGS_FOLDER

# What was logged after a worker's last failure.
_REST_FOLDER = "other"
_FILE_BYTES, _CASE_BYTES, _RUN_BYTES = 256 << 10, 1 << 20, 64 << 20
_TEXT_SUFFIXES = (".log", ".txt")

# By the path under which CANN wrote each, such as debug/plog/plog-2272_20260617234019449.log.
LogFiles = dict[str, bytes]


class CannLogs:
    """The temporary folder of one worker."""

    def __init__(self) -> None:
        self._folder: Path | None = None

    def redirect(self, environment: Mapping[str, str]) -> dict[str, str]:
        """The environment in which CANN logs here, but for what the user has sent elsewhere."""
        # This one moves the logs too, unless ASCEND_PROCESS_LOG_PATH does.
        if environment.get("ASCEND_WORK_PATH"):
            return dict(environment)
        try:
            self._folder = Path(tempfile.mkdtemp(prefix="opconform-logs-"))
        except OSError:
            return dict(environment)
        # Traces and the dumps of a kernel that faulted go to the work path.
        ours = {"ASCEND_WORK_PATH": str(self._folder)}
        if not environment.get("ASCEND_PROCESS_LOG_PATH"):
            ours["ASCEND_PROCESS_LOG_PATH"] = str(self._folder)
            ours["ASCEND_HOST_LOG_FILE_NUM"] = environment.get("ASCEND_HOST_LOG_FILE_NUM") or "2"
        return {**environment, **ours}

    def take(self) -> LogFiles:
        """What was logged since the last time. CANN opens a file anew for each write, so each can be removed."""
        if self._folder is None:
            return {}
        files: LogFiles = {}
        room = _CASE_BYTES
        for path in _most_telling_first(self._folder):
            with contextlib.suppress(OSError):
                if content := _part_that_fits(path, min(room, _FILE_BYTES)):
                    files[encodable(path.relative_to(self._folder))] = content
                    room -= len(content)
                path.unlink()
        return files

    def close(self) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)


def _most_telling_first(folder: Path) -> list[Path]:
    """Errors go to debug/."""
    paths = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    return sorted(paths, key=lambda path: (not path.is_relative_to(folder / "debug"), path))


def _part_that_fits(path: Path, room: int) -> bytes:
    """The end of a text. A part of any other file is of no use."""
    excess = path.stat().st_size - room
    if not path.is_file() or (excess > 0 and path.suffix not in _TEXT_SUFFIXES):
        return b""
    with path.open("rb") as file:
        file.seek(max(excess, 0))
        return file.read(room)


class LogKeeper:
    """Writes logs into a run directory, until they reach their limit. They are never worth stopping a run for."""

    def __init__(self, run: Path) -> None:
        self._run = run
        earlier = sum(path.stat().st_size for path in (run / LOGS_FOLDER).rglob("*") if path.is_file())
        self._room = _RUN_BYTES - earlier

    def keep(self, files: LogFiles, failed_case: str | None) -> None:
        folder = self._run / LOGS_FOLDER / _REST_FOLDER if failed_case is None else log_folder(self._run, failed_case)
        for name, content in files.items():
            if len(content) <= self._room:
                self._room -= len(content)
                with contextlib.suppress(OSError):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_bytes(content)


def log_folder(run: Path, case_id: str) -> Path:
    """It exists only if CANN logged something before that case failed."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", case_id)[:100].strip("-")
    digest = hashlib.sha256(case_id.encode()).hexdigest()[:8]
    return run / LOGS_FOLDER / f"{readable or 'case'}-{digest}"
