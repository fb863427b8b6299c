"""Gives each tensor of a call an allocation of its own, and copies straight between that and the arena."""

import ctypes
from collections.abc import Iterator, Sequence

from .arena import Arena
from .backend import Place
from .guards import (
    FRONT_GUARDS,
    NOISE,
    Content,
    address_of,
    difference,
    is_tight,
    noise_start,
    rear_bytes,
    start_source,
)
from .pool import Pool
from .protocol import POISON, Damage, Outcome

# Larger calls stay where they are for the second launch, which saves uploading them again.
_LARGEST_MOVED = 4 << 20
_CHUNK = 256 << 10

_NOISE_AT = [address_of(noise) for noise in NOISE]
_SCRATCH = bytearray(_CHUNK)
_SCRATCH_AT = address_of(_SCRATCH)

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes, _memcmp.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t], ctypes.c_int


class Allocation:
    """front guard | storage | slack up to a whole block | rear guard"""

    def __init__(self, pool: Pool, name: str, nbytes: int, number: int, front: int, rear: int) -> None:
        self.backend, self.name, self.nbytes, self.front, self.rear = pool.backend, name, nbytes, front, rear
        self.size = front + nbytes + rear
        self.block = pool.take(self.size)
        self._noise_start = noise_start(number)
        self._guards = 0

    def arm(self, launch: int) -> None:
        self._guards = _NOISE_AT[launch] + self._noise_start
        self.backend.write(self.block, 0, self._guards, self.front)
        self.backend.write(self.block, self.front + self.nbytes, self._guards + self.front, self.rear)

    def guard_damage(self) -> Iterator[Damage]:
        yield from self.damage(-self.front, self._guards, self.front)
        yield from self.damage(self.nbytes, self._guards + self.front, self.rear)

    def damage(self, start: int, host: int, nbytes: int) -> Iterator[Damage]:
        """How the first chunk that differs from the host's bytes does so."""
        for at in range(0, nbytes, _CHUNK):
            count = min(_CHUNK, nbytes - at)
            self.backend.read(self.block, self.front + start + at, _SCRATCH_AT, count)
            if _memcmp(_SCRATCH_AT, host + at, count):
                found, due = ctypes.string_at(_SCRATCH_AT, count), ctypes.string_at(host + at, count)
                yield difference(self.name, self.nbytes, start + at, found, due)
                return


class Apart:
    def __init__(self, pool: Pool, arena: Arena, contents: Sequence[Content]) -> None:
        self._pool, self._backend, self._host, self._contents = pool, pool.backend, arena.address, contents
        self._allocations: list[Allocation] = []
        self._moves = sum(content.nbytes for content in contents) <= _LARGEST_MOVED

    def put(self, launch: int) -> list[Place]:
        is_newly_placed = launch == 0 or self._moves
        if is_newly_placed:
            self.free()
            for number, content in enumerate(self._contents):
                guards = FRONT_GUARDS[launch], rear_bytes(content.nbytes, is_tight(content, launch))
                self._allocations.append(Allocation(self._pool, content.name, content.nbytes, number, *guards))
        for content, allocation in zip(self._contents, self._allocations, strict=True):
            allocation.arm(launch)
            source = start_source(content, launch)
            if source is None:
                self._backend.fill(allocation.block, allocation.front, POISON[launch], content.nbytes)
            elif is_newly_placed or content.role != "input":
                self._backend.write(allocation.block, allocation.front, self._host + source, content.nbytes)
        return [Place(allocation.block, allocation.front) for allocation in self._allocations]

    def read_back(self, launch: int, is_last: bool) -> Outcome:
        outcome = Outcome([damage for one in self._allocations for damage in one.guard_damage()], [], [])
        for number, (content, allocation) in enumerate(zip(self._contents, self._allocations, strict=True)):
            if content.role == "input":
                if is_last or self._moves:
                    outcome.changed_inputs.extend(allocation.damage(0, self._host + content.source, content.nbytes))
            elif launch == 0:
                self._backend.read(allocation.block, allocation.front, self._host + content.first, content.nbytes)
            elif any(allocation.damage(0, self._host + content.first, content.nbytes)):
                outcome.differing.append(number)
                self._backend.read(allocation.block, allocation.front, self._host + content.second, content.nbytes)
        if outcome.changed_inputs and not self._moves:
            outcome.differing.clear()  # the second launch may have had other inputs, so its results say nothing
        return outcome

    def changes(self) -> Iterator[Damage]:
        for content, allocation in zip(self._contents, self._allocations, strict=False):
            before = self._host + content.source
            if content.role == "output":
                before = self._host + content.first
                ctypes.memset(before, POISON[0], content.nbytes)
            yield from allocation.guard_damage()
            yield from allocation.damage(0, before, content.nbytes)

    def free(self) -> None:
        while self._allocations:
            self._backend.free(self._allocations.pop().block)
