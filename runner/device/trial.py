"""Carries out one request: guard bands around every tensor, poison in every output, and two launches."""

import ctypes
import random
from collections.abc import Iterable, Iterator

from .arena import Arena
from .backend import Backend, Place
from .protocol import POISON, Buffer, CardError, Damage, Reply, Request, Shared, Stop

# Multiples of 512 keep the storage's alignment. They differ so that an address kept from the first launch shows.
_FRONT_GUARDS = (1024, 1536)
_REAR_GUARD = 1024
_BLOCK = 32
# Larger calls stay where they are for the second launch, which saves uploading them again.
_LARGEST_MOVED = 4 << 20
_CHUNK = 256 << 10

# Each guard is another stretch of noise, so that copying one over another shows. The second launch inverts it.
_NOISE_BYTES = 1 << 16
_noise = random.Random(0).randbytes(_NOISE_BYTES + 4096)
_NOISE = [ctypes.create_string_buffer(data) for data in (_noise, bytes(byte ^ 0xFF for byte in _noise))]
_NOISE_AT = [ctypes.addressof(buffer) for buffer in _NOISE]
_SCRATCH = ctypes.create_string_buffer(_CHUNK)
_SCRATCH_AT = ctypes.addressof(_SCRATCH)

_memcmp = ctypes.CDLL(None).memcmp
_memcmp.argtypes, _memcmp.restype = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t], ctypes.c_int


class _Allocation:
    """front guard | storage | slack up to a whole block | rear guard"""

    def __init__(self, backend: Backend, name: str, nbytes: int, number: int, launch: int, tight: bool = False) -> None:
        self.backend, self.name, self.nbytes = backend, name, nbytes
        self.front = _FRONT_GUARDS[launch]
        # An empty tensor still gets a real address.
        self.rear = -nbytes % _BLOCK + (0 if tight and nbytes else _BLOCK + _REAR_GUARD)
        self.block = backend.allocate(self.front + nbytes + self.rear)
        self._noise_offset = number * 4099 % _NOISE_BYTES
        self._guards = 0

    def arm(self, launch: int) -> None:
        self._guards = _NOISE_AT[launch] + self._noise_offset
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
                changes = _xor(ctypes.string_at(_SCRATCH_AT, count), ctypes.string_at(host + at, count))
                first, last = count - len(changes.lstrip(b"\0")), len(changes.rstrip(b"\0")) - 1
                yield Damage(self.name, self.nbytes, start + at + first, start + at + last, count - changes.count(0))
                return


def _xor(one: bytes, other: bytes) -> bytes:
    return (int.from_bytes(one, "little") ^ int.from_bytes(other, "little")).to_bytes(len(one), "little")


def _contents(request: Request) -> list[tuple[Buffer | Shared, dict[int, int]]]:
    """What each allocation holds, with the positions of the buffers in it and the bytes at which they start."""
    sharing = {position for shared in request.shared for position in shared.members}
    alone = [(buffer, {position: 0}) for position, buffer in enumerate(request.buffers) if position not in sharing]
    return [*alone, *((shared, shared.members) for shared in request.shared)]


class Trial:
    def __init__(self, backend: Backend, arena: Arena, request: Request) -> None:
        self._backend, self._host, self._request = backend, arena.address, request
        self._reply = Reply()
        self._tensors: list[_Allocation] = []
        self._workspace: list[_Allocation] = []
        self._contents = _contents(request)  # of each of `_tensors`
        self._moves = sum(content.nbytes for content, _ in self._contents) <= _LARGEST_MOVED

    def run(self) -> Reply:
        reply = self._reply
        try:
            try:
                for launch in range(max(self._request.launches, 1)):
                    self._launch(launch)
            except Stop as stop:
                if stop.stage == "refused" and not reply.launched:
                    self._check_untouched()
                if stop.fatal:
                    raise
                self._note(stop)
            self._free(self._tensors)
            self._free(self._workspace)
        except Stop as stop:
            self._note(stop)
        return reply

    def _note(self, stop: Stop) -> None:
        reply = self._reply
        reply.stage, reply.message, reply.status, reply.fatal = stop.stage, stop.message, stop.status, stop.fatal

    def _launch(self, launch: int) -> None:
        self._prepare_tensors(launch)
        by_position = {
            position: Place(allocation.block, allocation.front + start)
            for (_, members), allocation in zip(self._contents, self._tensors, strict=True)
            for position, start in members.items()
        }
        places = [by_position[position] for position in sorted(by_position)]
        self._backend.call(self._request, places, lambda nbytes: self._new_workspace(nbytes, launch), self._reply)
        if self._request.launches:
            self._reply.launched += 1
            self._read_back(launch)

    def _prepare_tensors(self, launch: int) -> None:
        buffers, is_second = [content for content, _ in self._contents], launch > 0
        is_newly_placed = not is_second or self._moves
        if is_newly_placed:
            self._free(self._tensors)
            for number, buffer in enumerate(buffers):
                # The second time an input ends where its allocation does, so that reading past it faults.
                tight = is_second and buffer.role == "input"
                self._tensors.append(_Allocation(self._backend, buffer.name, buffer.nbytes, number, launch, tight))
        for buffer, allocation in zip(buffers, self._tensors, strict=True):
            allocation.arm(launch)
            if buffer.role == "output" or (buffer.role == "overwritten" and is_second):
                self._backend.fill(allocation.block, allocation.front, POISON[launch], buffer.nbytes)
            elif is_newly_placed or buffer.role != "input":
                source = buffer.again if is_second and isinstance(buffer, Shared) else buffer.source
                self._backend.write(allocation.block, allocation.front, self._host + source, buffer.nbytes)

    def _read_back(self, launch: int) -> None:
        for allocation in (*self._tensors, *self._workspace):
            self._reply.damage += allocation.guard_damage()
        self._free(self._workspace)
        is_last_use = self._moves or launch == self._request.launches - 1
        changed_inputs: list[Damage] = []
        for (buffer, members), allocation in zip(self._contents, self._tensors, strict=True):
            if buffer.role != "input":
                self._download(members, buffer, allocation, launch)
            elif is_last_use:
                changed_inputs += allocation.damage(0, self._host + buffer.source, buffer.nbytes)
        self._reply.damage += changed_inputs
        if changed_inputs and not self._moves:
            self._reply.differing.clear()  # the second launch may have had other inputs, so its results say nothing

    def _new_workspace(self, nbytes: int, launch: int) -> Place:
        allocation = _Allocation(self._backend, "the workspace", nbytes, len(self._tensors), launch)
        self._workspace.append(allocation)
        allocation.arm(launch)
        self._backend.fill(allocation.block, allocation.front, POISON[launch], nbytes)
        return Place(allocation.block, allocation.front)

    def _download(
        self, positions: Iterable[int], buffer: Buffer | Shared, allocation: _Allocation, launch: int
    ) -> None:
        if launch == 0:
            self._backend.read(allocation.block, allocation.front, self._host + buffer.first, buffer.nbytes)
        elif any(allocation.damage(0, self._host + buffer.first, buffer.nbytes)):
            self._reply.differing.update(positions)
            self._backend.read(allocation.block, allocation.front, self._host + buffer.second, buffer.nbytes)

    def _check_untouched(self) -> None:
        """A refused call must leave everything as it was."""
        for (buffer, _), allocation in zip(self._contents, self._tensors, strict=False):
            before = self._host + buffer.source
            if buffer.role == "output":
                before = self._host + buffer.first
                ctypes.memset(before, POISON[0], buffer.nbytes)
            self._reply.damage += [*allocation.guard_damage(), *allocation.damage(0, before, buffer.nbytes)]

    def _free(self, allocations: list[_Allocation]) -> None:
        while allocations:
            self._backend.free(allocations.pop().block)


def check_memory(backend: Backend) -> None:
    """A card that cannot give back what was copied to it is no use."""
    try:
        allocation = _Allocation(backend, "", 0, 0, 0)
        allocation.arm(0)
        damaged = any(allocation.guard_damage())
        backend.free(allocation.block)
    except Stop as stop:
        raise CardError(stop.message) from None
    if damaged:
        raise CardError("bytes that were copied to it came back changed")
