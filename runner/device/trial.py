"""Carries out one request: guard bands around every tensor, poison in every output, and two launches."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Protocol

from .apart import Allocation, Apart
from .arena import Arena
from .backend import Place
from .guards import FRONT_GUARDS, Content, rear_bytes
from .packed import Packed, can_be_packed, room_for
from .pool import Pool
from .protocol import CardError, Damage, Outcome, Reply, Request, Stop
from .workspace import Workspace, new_workspace


class Placement(Protocol):
    """Where the contents of a call lie on the device. Any method may raise `Stop`."""

    def put(self, launch: int) -> list[Place]:
        """Gives each what it holds as that launch begins, and its guards."""

    def read_back(self, launch: int, is_last: bool) -> Outcome:
        """Brings the outputs into the arena: those of the second launch only where they differ."""

    def changes(self) -> Iterator[Damage]:
        """Whatever is not as it was put for the first launch."""

    def free(self) -> None: ...


def _contents(request: Request) -> tuple[Sequence[Content], list[dict[int, int]]]:
    """What lies between two guards, and for each the positions of its buffers with the bytes at which they start."""
    sharing = {position for shared in request.shared for position in shared.members}
    alone = [position for position in range(len(request.buffers)) if position not in sharing]
    contents: list[Content] = [*(request.buffers[position] for position in alone), *request.shared]
    return contents, [*({position: 0} for position in alone), *(shared.members for shared in request.shared)]


def _placement(pool: Pool, arena: Arena, contents: Sequence[Content]) -> Placement:
    room = sum([room_for(content.nbytes) for content in contents])
    if contents and pool.backend.packs_tensors and can_be_packed(room):
        return Packed(pool, arena, contents, room)
    return Apart(pool, arena, contents)


class Trial:
    def __init__(self, pool: Pool, arena: Arena, request: Request) -> None:
        self._pool, self._request, self._reply = pool, request, Reply()
        contents, self._members = _contents(request)
        self._placement = _placement(pool, arena, contents)
        self._workspaces: list[Workspace] = []

    def run(self) -> Reply:
        reply = self._reply
        try:
            try:
                for launch in range(max(self._request.launches, 1)):
                    self._launch(launch)
            except Stop as stop:
                # A refused call must leave everything as it was.
                if stop.stage == "refused" and not reply.launched:
                    reply.damage += self._placement.changes()
                if stop.fatal:
                    raise
                self._note(stop)
            self._placement.free()
            self._free_workspaces()
        except Stop as stop:
            self._note(stop)
        return reply

    def _note(self, stop: Stop) -> None:
        reply = self._reply
        reply.stage, reply.message, reply.status, reply.fatal = stop.stage, stop.message, stop.status, stop.fatal

    def _launch(self, launch: int) -> None:
        places = self._placement.put(launch)
        if self._request.shared:
            places = self._of_each_buffer(places)
        self._pool.backend.call(self._request, places, partial(self._new_workspace, launch), self._reply)
        if self._request.launches:
            self._reply.launched += 1
            self._read_back(launch)

    def _of_each_buffer(self, of_contents: Sequence[Place]) -> list[Place]:
        by_position = {
            position: Place(block, offset + start)
            for members, (block, offset) in zip(self._members, of_contents, strict=True)
            for position, start in members.items()
        }
        return [by_position[position] for position in sorted(by_position)]

    def _read_back(self, launch: int) -> None:
        reply, outcome = self._reply, self._placement.read_back(launch, launch == self._request.launches - 1)
        reply.damage += outcome.guard_damage
        for workspace in self._workspaces:
            reply.damage += workspace.guard_damage()
        self._free_workspaces()
        reply.damage += outcome.changed_inputs
        for number in outcome.differing:
            reply.differing.update(self._members[number])

    def _new_workspace(self, launch: int, nbytes: int) -> Place:
        self._workspaces.append(new_workspace(self._pool, nbytes, len(self._members), launch))
        return self._workspaces[-1].place

    def _free_workspaces(self) -> None:
        while self._workspaces:
            self._workspaces.pop().free()


def check_memory(pool: Pool) -> None:
    """A card that cannot give back what was copied to it is no use."""
    try:
        allocation = Allocation(pool, "", 0, 0, FRONT_GUARDS[0], rear_bytes(0))
        allocation.arm(0)
        damaged = any(allocation.guard_damage())
        pool.backend.free(allocation.block)
    except Stop as stop:
        raise CardError(stop.message) from None
    if damaged:
        raise CardError("bytes that were copied to it came back changed")
