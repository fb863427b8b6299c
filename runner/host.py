"""The host's memory and cores, shared among the workers."""

import contextlib
import ctypes
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

import filelock

from ..golden.tensors import torch

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Below this, a case is not worth a look at the free memory.
_SMALL = 64 << 20


class NoMemoryError(MemoryError):
    pass


def tune() -> None:
    """One thread, so that workers do not fight and no golden depends on how many there are."""
    torch.set_num_threads(1)
    with contextlib.suppress(OSError, AttributeError):
        # Let the C library keep freed blocks. Each fresh page costs more than filling it does.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def _figures(path: Path) -> dict[str, int]:
    with contextlib.suppress(OSError):
        rows = (line.replace(":", " ").split() for line in path.read_text().splitlines())
        return {
            row[0] if len(row) > 1 else "": int(row[min(1, len(row) - 1)]) for row in rows if row and row != ["max"]
        }
    return {}


def available_memory() -> int:
    """What this process could still take, within its container's limit too."""
    machine = _figures(Path("/proc/meminfo")).get("MemAvailable")
    found = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if machine is None else machine << 10]
    for folder, limit_file, usage_file in _control_groups():
        limit, usage = (_figures(folder / name).get("") for name in (limit_file, usage_file))
        if limit is not None and usage is not None:
            statistics = _figures(folder / "memory.stat")
            found.append(limit - usage + statistics.get("inactive_file", 0) + statistics.get("active_file", 0))
    return min(found)


def _control_groups() -> Iterator[tuple[Path, str, str]]:
    root = Path("/sys/fs/cgroup")
    yield root / "memory", "memory.limit_in_bytes", "memory.usage_in_bytes"
    own = "/"
    with contextlib.suppress(OSError):
        own = Path("/proc/self/cgroup").read_text().splitlines()[-1].split(":", 2)[-1]
    for group in (Path(own), *Path(own).parents):
        yield root / group.relative_to("/"), "memory.max", "memory.current"


@contextlib.contextmanager
def memory_for(nbytes: int, workers: int) -> Iterator[None]:
    """A case that needs more than its worker's share waits until no other such case runs on this host."""
    if nbytes < _SMALL or nbytes * 2 * workers < available_memory():
        yield
        return
    with filelock.FileLock(Path(tempfile.gettempdir(), f"opconform-large-case-{os.getuid()}.lock")):
        free = available_memory()
        if nbytes > 0.9 * free:
            raise NoMemoryError(
                f"the case needs {nbytes / 2**30:,.1f} GiB of host memory, and {free / 2**30:,.1f} are free"
            )
        yield
