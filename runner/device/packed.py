"""Puts the tensors of a small call into one allocation, which goes to the device in one copy and comes back in one.

    first launch    | outputs, each between its guards | inputs, each between its guards | noise |
    second launch   | outputs, each between its guards | noise | guard, last input |    | noise | guard, input | ...

A tensor that is updated in place lies as an input does, and keeps its rear guard.

No byte of an allocation goes unchecked, and none is left from an earlier launch. So a stray write either changes a
byte that is looked at or leaves the allocation, and an address that a kernel kept no longer leads to its tensor.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .arena import Arena
from .backend import Place
from .guards import (
    ALIGNMENT,
    FRONT_GUARDS,
    LONGEST_NOISE,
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

_SMALLEST_BLOCK, _LARGEST_BLOCK = 16 << 10, LONGEST_NOISE
_POISON = [memoryview(bytes([byte]) * _LARGEST_BLOCK) for byte in POISON]
_FOUND = memoryview(bytearray(_LARGEST_BLOCK + ALIGNMENT))
_FOUND_AT = address_of(_FOUND)


def room_for(nbytes: int) -> int:
    """With its guards, in either launch."""
    room = FRONT_GUARDS[1] + nbytes + rear_bytes(nbytes)
    return room + -room % ALIGNMENT


def can_be_packed(room: int) -> bool:
    return room <= _LARGEST_BLOCK


def block_size(room: int, last: Content | None = None) -> int:
    """One of few sizes, so that blocks serve again, at whose end `last` can lie aligned in the second launch."""
    tail = 0 if last is None else last.nbytes + rear_bytes(last.nbytes, is_tight(last, 1))
    return max(1 << (room - 1).bit_length(), _SMALLEST_BLOCK) + tail % ALIGNMENT


def _is_read(content: Content) -> bool:
    return content.role in ("input", "updated") and content.nbytes > 0


class _Stretch(NamedTuple):
    """Of a block: a tensor from `at` to `stop`, with its guards."""

    name: str
    start: int
    at: int
    stop: int
    end: int


class Image:
    """A block, and what it should hold. It is written from front to back, and then sent."""

    def __init__(self, pool: Pool, size: int) -> None:
        self._pool, self.size = pool, size
        self.block: Any = pool.take(size)
        self.clear()

    def clear(self) -> None:
        self.due = bytearray()
        self.stretches: dict[int, _Stretch] = {}  # by the tensor's number

    def add(
        self, number: int, name: str, data: memoryview, launch: int, at_end: bool = False, tight: bool = False
    ) -> Place:
        due, noise, nbytes = self.due, NOISE[launch][noise_start(number) :], len(data)
        front, rear = FRONT_GUARDS[launch], rear_bytes(nbytes, tight)
        if at_end:
            self._fill_to(self.size - front - nbytes - rear, launch)
        else:
            rear += -(nbytes + rear) % ALIGNMENT
        start = len(due) if self.stretches else 0
        due += noise[:front]
        at = len(due)
        due += data
        due += noise[front : front + rear]
        self.stretches[number] = _Stretch(name, start, at, at + nbytes, len(due))
        return Place(self.block, at)

    def _fill_to(self, end: int, launch: int) -> None:
        """The noise lengthens the guard of the tensor before it."""
        self.due += NOISE[launch][-1 - (end - len(self.due)) : -1]
        if self.stretches:
            number, last = self.stretches.popitem()
            self.stretches[number] = _Stretch(*last[:-1], end)

    def send(self, launch: int) -> None:
        if len(self.due) < self.size:
            self._fill_to(self.size, launch)
        self._pool.backend.write(self.block, 0, address_of(self.due), self.size)

    def fetch(self) -> memoryview:
        """Valid until the next image is fetched."""
        self._pool.backend.read(self.block, 0, _FOUND_AT, self.size)
        return _FOUND[: self.size]

    def guard_damage(self, number: int, found: memoryview) -> list[Damage]:
        stretch = self.stretches[number]
        before = self._damage(stretch, stretch.start, stretch.at, found)
        return before + self._damage(stretch, stretch.stop, stretch.end, found)

    def own_damage(self, number: int, found: memoryview) -> list[Damage]:
        stretch = self.stretches[number]
        return self._damage(stretch, stretch.at, stretch.stop, found)

    def _damage(self, stretch: _Stretch, first: int, stop: int, found: memoryview) -> list[Damage]:
        seen, due = bytes(found[first:stop]), bytes(self.due[first:stop])
        if seen == due:
            return []
        return [difference(stretch.name, stretch.stop - stretch.at, first - stretch.at, seen, due)]

    def free(self) -> None:
        self._pool.keep(self.block, self.size)


def poison(launch: int, nbytes: int) -> memoryview:
    return _POISON[launch][:nbytes]


class Packed:
    """`room` is what the contents need together."""

    def __init__(self, pool: Pool, arena: Arena, contents: Sequence[Content], room: int) -> None:
        self._pool, self._arena, self._contents, self._room = pool, memoryview(arena.memory), contents, room
        self._inputs = [number for number, content in enumerate(contents) if _is_read(content)]
        self._others = [number for number, content in enumerate(contents) if not _is_read(content)]
        self._images: list[Image] = []

    def put(self, launch: int) -> list[Place]:
        contents, last_input = self._contents, self._inputs[-1] if self._inputs else None
        if launch == 0:
            last = None if last_input is None else contents[last_input]
            self._images.append(Image(self._pool, block_size(self._room, last)))
        shared = self._images[0]
        shared.clear()
        places = {}
        for number in (*self._others, *self._inputs):
            content, image = contents[number], shared
            at_end, source = launch > 0 and _is_read(content), start_source(content, launch)
            if at_end and number != last_input:
                image = Image(self._pool, block_size(room_for(content.nbytes), content))
                self._images.append(image)
            data = poison(launch, content.nbytes) if source is None else self._arena[source : source + content.nbytes]
            places[number] = image.add(number, content.name, data, launch, at_end, is_tight(content, launch))
        for image in self._images:
            image.send(launch)
        return [places[number] for number in range(len(contents))]

    def read_back(self, launch: int, is_last: bool) -> Outcome:
        changed: dict[int, tuple[Image, memoryview]] = {}
        for image in self._images:
            found = image.fetch()
            for number, stretch in image.stretches.items():
                content = self._contents[number]
                if content.role != "input":
                    first = self._arena[content.first : content.first + content.nbytes]
                    if launch == 0:
                        first[:] = found[stretch.at : stretch.stop]
                    image.due[stretch.at : stretch.stop] = first
            if image.due != found:
                changed |= dict.fromkeys(image.stretches, (image, memoryview(bytes(found))))
        outcome = Outcome([], [], [])
        for number in sorted(changed):
            self._tell_changes(number, *changed[number], outcome)
        return outcome

    def _tell_changes(self, number: int, image: Image, found: memoryview, outcome: Outcome) -> None:
        content, stretch = self._contents[number], image.stretches[number]
        outcome.guard_damage.extend(image.guard_damage(number, found))
        if content.role == "input":
            outcome.changed_inputs.extend(image.own_damage(number, found))
        elif image.due[stretch.at : stretch.stop] != found[stretch.at : stretch.stop]:
            outcome.differing.append(number)
            self._arena[content.second : content.second + content.nbytes] = found[stretch.at : stretch.stop]

    def changes(self) -> Iterator[Damage]:
        for image in self._images:
            if image.due != (found := image.fetch()):
                for number in sorted(image.stretches):
                    yield from image.guard_damage(number, found)
                    yield from image.own_damage(number, found)

    def free(self) -> None:
        while self._images:
            self._images.pop().free()
