"""The host's memory and cores, shared among the workers."""

import contextlib
import ctypes
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Below this, a case is not worth a look at the free memory.
_SMALL = 64 << 20
_USABLE = 0.9
_EVERYTHING = 1 << 62
_has_claim = False


class NoMemoryError(MemoryError):
    pass


def tune() -> None:
    """One thread, so that workers do not fight and no golden depends on how many there are."""
    from ...golden.tensors import torch

    torch.set_num_threads(1)
    with contextlib.suppress(OSError, AttributeError):
        # Let the C library keep freed blocks. Each fresh page costs more than filling it does.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def _words(path: Path) -> list[list[str]]:
    """Of each line, and none if there is no such file."""
    with contextlib.suppress(OSError):
        return [line.replace(":", " ").split() for line in path.read_text().splitlines() if line]
    return []


def _figures(path: Path) -> dict[str, int]:
    return {name: int(figure) for name, figure, *_ in _words(path)}


def _only_figure(path: Path) -> int | None:
    """None also for "max"."""
    return next((int(word) for line in _words(path) for word in line if word.isdecimal()), None)


def available_memory() -> int:
    """What this process could still take, within its container's limit too."""
    kibibytes = _figures(Path("/proc/meminfo")).get("MemAvailable")
    free = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if kibibytes is None else kibibytes << 10
    for folder, limit_file, usage_file in _control_groups():
        limit, usage = _only_figure(folder / limit_file), _only_figure(folder / usage_file)
        if limit is not None and usage is not None:
            statistics = _figures(folder / "memory.stat")
            file_cache = statistics.get("inactive_file", 0) + statistics.get("active_file", 0)
            free = min(free, limit - usage + file_cache)
    return free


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
    """Waits until the case fits beside the large cases that are running on this host, in any run of this user's."""
    if nbytes < _SMALL:
        yield
        return
    # Small cases claim nothing, so room is left for one in each other worker.
    with _claim(nbytes, spare=(workers - 1) * _SMALL):
        free = available_memory()
        if nbytes > _USABLE * free:
            raise NoMemoryError(
                f"the case needs {nbytes / 2**30:,.1f} GiB of host memory, and {free / 2**30:,.1f} are free"
            )
        yield


def alone() -> contextlib.AbstractContextManager[None]:
    """No other large case runs on this host meanwhile."""
    return _claim(_EVERYTHING)


@contextlib.contextmanager
def _claim(nbytes: int, spare: int = 0) -> Iterator[None]:
    """A claim is a locked file with its size in its name, so it ends with its process, however that ends."""
    global _has_claim
    if _has_claim:
        yield
        return
    folder = Path(tempfile.gettempdir(), f"opconform-memory-{os.getuid()}")
    with contextlib.ExitStack() as claim:
        # Without a usable folder, as on a full disk, the look at the free memory is all that is left.
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
            # Whoever waits keeps the queue's lock, so that smaller cases cannot pass it for ever.
            with (folder / "queue").open("a") as queue:
                fcntl.flock(queue, fcntl.LOCK_EX)
                while (claimed := _claimed(folder)) and claimed + nbytes + spare > _USABLE * available_memory():
                    time.sleep(0.05)
                file = claim.enter_context(tempfile.NamedTemporaryFile(prefix=f"{nbytes}.", dir=folder))
                fcntl.flock(file, fcntl.LOCK_EX)
        _has_claim = True
        try:
            yield
        finally:
            _has_claim = False


def _claimed(folder: Path) -> int:
    total = 0
    for path in folder.glob("[0-9]*.*"):
        with contextlib.suppress(FileNotFoundError), path.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                path.unlink()
            except BlockingIOError:
                total += int(path.name.partition(".")[0])
    return total
