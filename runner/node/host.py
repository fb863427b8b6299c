"""The host's memory and cores, shared among the workers."""

import contextlib
import ctypes
import fcntl
import os
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...common.cores import usable_cores, use_threads
from .free_memory import available_memory

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# Below this, a case is not worth a look at the free memory.
_SMALL = 64 << 20
_USABLE = 0.9
_EVERYTHING = 1 << 62
_own_claims = 0


class NoMemoryError(MemoryError):
    pass


def tune(workers: int = 1) -> None:
    """torch has one thread for each piece of work, so that no golden depends on how many cores there are."""
    from ...golden.tensors import torch

    torch.set_num_threads(1)
    # OpenMP and MKL keep that setting for each thread.
    use_threads(usable_cores() // workers, partial(torch.set_num_threads, 1))
    with contextlib.suppress(OSError, AttributeError):
        # Let the C library keep freed blocks. Each fresh page costs more than filling it does.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


def is_large(nbytes: int) -> bool:
    return nbytes >= _SMALL


@contextlib.contextmanager
def memory_for(nbytes: int, workers: int, waits: bool = True) -> Iterator[None]:
    """Waits until the case fits beside the large cases that are running on this host, in any run of this user's.

    A case that begins beside another of this process must not wait, and gets NoMemoryError instead.
    """
    # Small cases claim nothing, so room is left for one in each other worker.
    with _claim(nbytes, spare=(workers - 1) * _SMALL, waits=waits):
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
def _claim(nbytes: int, spare: int = 0, waits: bool = True) -> Iterator[None]:
    """A claim is a locked file with its size in its name, so it ends with its process, however that ends."""
    global _own_claims
    # A process that waited with a claim could wait for itself, or for one that waits for it.
    if waits and _own_claims:
        yield
        return
    folder = Path(tempfile.gettempdir(), f"opconform-memory-{os.getuid()}")
    with contextlib.ExitStack() as claim:
        # Without a usable folder, as on a full disk, the look at the free memory is all that is left.
        with contextlib.suppress(OSError):
            folder.mkdir(0o700, exist_ok=True)
            # Whoever waits keeps the queue's lock, so that smaller cases cannot pass it for ever.
            with (folder / "queue").open("a") as queue:
                try:
                    fcntl.flock(queue, fcntl.LOCK_EX if waits else fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise NoMemoryError("other cases are waiting for memory") from None
                while (claimed := _claimed(folder)) and claimed + nbytes + spare > _USABLE * available_memory():
                    if not waits:
                        raise NoMemoryError("other cases hold the memory")
                    time.sleep(0.05)
                file = claim.enter_context(tempfile.NamedTemporaryFile(prefix=f"{nbytes}.", dir=folder))
                fcntl.flock(file, fcntl.LOCK_EX)
        _own_claims += 1
        try:
            yield
        finally:
            _own_claims -= 1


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
