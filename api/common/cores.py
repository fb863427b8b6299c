"""Spreads large pieces of work over the cores that this process has to itself."""

import contextlib
import math
import os
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

# Further threads would only wait for the interpreter's lock, or for memory.
_MOST_THREADS = 8
_POOL_NAME = "opconform-core"
_CONTROL_GROUPS = Path("/sys/fs/cgroup")

_pool: ThreadPoolExecutor | None = None
_threads = 1


def usable_cores() -> int:
    """Within this process's affinity, and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(math.floor(min([cores, *_quotas()])), 1)


def own_control_groups() -> list[Path]:
    """The folders of cgroup v2 whose limits hold for this process."""
    own = Path("/")
    with contextlib.suppress(OSError, IndexError):
        own = Path(Path("/proc/self/cgroup").read_text().splitlines()[-1].split(":", 2)[-1])
    return [_CONTROL_GROUPS / group.relative_to("/") for group in (own, *own.parents)]


def _quotas() -> Iterator[float]:
    version_1 = [_CONTROL_GROUPS / "cpu/cpu.cfs_quota_us", _CONTROL_GROUPS / "cpu/cpu.cfs_period_us"]
    for files in (version_1, *([group / "cpu.max"] for group in own_control_groups())):
        # No limit is written as "max" or as -1.
        with contextlib.suppress(OSError, ValueError):
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            if quota > 0:
                yield quota / period


def use_threads(count: int, prepare_thread: Callable[[], object] | None = None) -> None:
    """Until this is called, `in_order` does everything in the calling thread."""
    global _pool, _threads
    if _pool is not None:
        _pool.shutdown(wait=False)
    _threads = min(max(count, 1), _MOST_THREADS)
    _pool = ThreadPoolExecutor(_threads, _POOL_NAME, prepare_thread) if _threads > 1 else None


def in_order(function: Callable[[Item], Outcome], items: Iterable[Item]) -> Generator[Outcome, None, None]:
    """As `map`, with a few items computed ahead in other threads. Each should take half a millisecond or more.

    `items` is read in the calling thread. `function` must set `np.errstate` for itself. Once the iterator has ended,
    raised or been closed, no thread is at work on its items.
    """
    pool, items = _pool, iter(items)
    first_two = list(islice(items, 2))
    is_nested = threading.current_thread().name.startswith(_POOL_NAME)
    if pool is None or len(first_two) < 2 or is_nested:
        yield from map(function, chain(first_two, items))
        return
    ahead: deque[Future[Outcome]] = deque()
    try:
        for item in chain(first_two, items):
            ahead.append(pool.submit(function, item))
            if len(ahead) > 2 * _threads:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()
    finally:
        wait([future for future in ahead if not future.cancel()])
