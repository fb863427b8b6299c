"""How much of the host's memory is free."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from ...common.cores import own_control_groups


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
    yield Path("/sys/fs/cgroup/memory"), "memory.limit_in_bytes", "memory.usage_in_bytes"
    for group in own_control_groups():
        yield group, "memory.max", "memory.current"
