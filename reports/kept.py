"""Where the values of calls with no golden are kept for `diff`. Each file is named by the digest of its bytes."""

import contextlib
import mmap
import os
import shutil
from pathlib import Path
from typing import Protocol

import xxhash

from .results import VALUES_FOLDER, KeptOutput, Result

DEFAULT_BUDGET = 4 << 30
# They travel to the recorder in one message, and execnet's hold less than 2 GiB.
MOST_FOR_A_CASE = 2000 << 20
# Values never take the last of a disk, where the results must still find room.
_DISK_RESERVE = 64 << 20
_PARTIAL = ".partial"

Bytes = bytes | mmap.mmap


class KeptError(Exception):
    """The message says what is wrong with a file, and names it."""


class Store(Protocol):
    def read(self, name: str) -> Bytes:
        """Raises KeptError."""


def name_of(content: Bytes | memoryview) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def bytes_needed(results: list[Result]) -> int:
    """The budget under which all their values are kept."""
    return sum({name: size for result in results for kept in result.kept for name, size in kept.files.items()}.values())


class HeldValues:
    """Those of one case, in the process that ran it. `room` is what that process may still hand over."""

    def __init__(self, room: int) -> None:
        self._room = min(room, MOST_FOR_A_CASE)
        self._files: dict[str, bytes] = {}

    def hold(self, name: str, content: memoryview) -> None:
        if name not in self._files and content.nbytes <= self._room:
            self._files[name] = bytes(content)
            self._room -= content.nbytes

    def read(self, name: str) -> bytes:
        if name not in self._files:
            raise KeptError("its values were over --max-kept-bytes")
        return self._files[name]

    def files_of(self, result: Result) -> dict[str, bytes]:
        return {name: self._files[name] for kept in result.kept for name in kept.files if name in self._files}


class KeptFolder:
    """Those of a run directory."""

    def __init__(self, run: Path) -> None:
        self.folder = run / VALUES_FOLDER

    def read(self, name: str) -> Bytes:
        path = self.folder / name
        try:
            with path.open("rb") as file:
                is_empty = not os.fstat(file.fileno()).st_size
                content: Bytes = b"" if is_empty else mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except FileNotFoundError:
            raise KeptError(f"{path} is missing") from None
        except OSError as error:
            raise KeptError(f"{path} cannot be read: {error.strerror}") from None
        if name_of(content) != name:
            raise KeptError(f"{path} is damaged")
        return content

    def copy_to(self, run: Path) -> None:
        """Raises OSError. A file never changes, so where it can be it is linked and takes no more room."""
        target = run / VALUES_FOLDER
        for path in self.folder.glob("[0-9a-f]*"):
            target.mkdir(exist_ok=True)
            if not (target / path.name).exists():
                try:
                    os.link(path, target / path.name)
                except OSError:
                    shutil.copyfile(path, target / path.name)


class ValueKeeper:
    """Writes values into a run directory, within a budget. They are never worth stopping a run for."""

    def __init__(self, run: Path, budget: int) -> None:
        self._run, self._folder = run, run / VALUES_FOLDER
        self._sizes = {path.name: path.stat().st_size for path in self._folder.glob("[0-9a-f]*") if path.is_file()}
        self._room = budget - sum(self._sizes.values())

    def keep(self, kept: KeptOutput, files: dict[str, bytes]) -> None:
        """Marks the output as `dropped` if its files find no room."""
        wanted = {name: size for name, size in kept.files.items() if self._sizes.get(name) != size}
        if not wanted:
            return
        if sum(wanted.values()) > self._room or not wanted.keys() <= files.keys():
            kept.dropped = "budget"
            return
        try:
            if shutil.disk_usage(self._run).free < sum(wanted.values()) + _DISK_RESERVE:
                kept.dropped = "disk"
                return
            for name in wanted:
                self._write(name, files[name])
        except OSError:
            kept.dropped = "disk"

    def _write(self, name: str, content: bytes) -> None:
        partial = self._folder / _PARTIAL
        try:
            self._folder.mkdir(exist_ok=True)
            partial.write_bytes(content)
            partial.replace(self._folder / name)
        finally:
            with contextlib.suppress(OSError):
                partial.unlink()
        self._sizes[name] = len(content)
        self._room -= len(content)
