"""Device allocations that are kept from call to call, since each new one is a trip to the driver."""

from collections import defaultdict
from typing import Any

from .backend import Backend
from .protocol import Stop

_MOST_KEPT = 64 << 20


class Pool:
    """A block serves again only for its very size, so what lies beyond its end is always outside the allocation."""

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self._idle: dict[int, list[Any]] = defaultdict(list)
        self._idle_bytes = 0

    def take(self, nbytes: int) -> Any:
        if idle := self._idle.get(nbytes):
            self._idle_bytes -= nbytes
            return idle.pop()
        try:
            return self.backend.allocate(nbytes)
        except Stop as stop:
            if stop.stage != "out_of_memory" or not self._idle_bytes:
                raise
        self.empty()
        return self.backend.allocate(nbytes)

    def keep(self, block: Any, nbytes: int) -> None:
        if nbytes > _MOST_KEPT // 2 or not self.backend.packs_tensors:
            self.backend.free(block)
            return
        if self._idle_bytes + nbytes > _MOST_KEPT:
            self.empty()
        self._idle[nbytes].append(block)
        self._idle_bytes += nbytes

    def empty(self) -> None:
        blocks = [block for idle in self._idle.values() for block in idle]
        self._idle.clear()
        self._idle_bytes = 0
        for block in blocks:
            self.backend.free(block)
