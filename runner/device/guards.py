"""The noise around each tensor on the device, and how a change in it is told."""

import ctypes
import random

from .protocol import Buffer, Damage, Shared

Content = Buffer | Shared

# Every storage starts at a multiple of this from the start of its allocation, as torch_npu's do.
ALIGNMENT = 512
# For each launch. They differ so that an address kept from the first shows.
FRONT_GUARDS = (2 * ALIGNMENT, 3 * ALIGNMENT)
LONGEST_NOISE = 512 << 10
_REAR_GUARD = 1024
_BLOCK = 32

# Each guard is another stretch of noise, so that copying one over another shows. The second launch inverts it.
_STARTS = 1 << 16
_noise = random.Random(0).randbytes(2 * _STARTS + LONGEST_NOISE)
NOISE = [memoryview(bytearray(data)) for data in (_noise, _noise.translate(bytes(range(255, -1, -1))))]


def noise_start(number: int) -> int:
    """Of the guards of a call's tensor with this number."""
    return number * 4099 % _STARTS


def rear_bytes(nbytes: int, tight: bool = False) -> int:
    """The slack up to a whole block, and the rear guard. An empty tensor still gets a real address."""
    return -nbytes % _BLOCK + (0 if tight and nbytes else _BLOCK + _REAR_GUARD)


def is_tight(content: Content, launch: int) -> bool:
    """The second time an input ends where its allocation does, so that reading past it faults."""
    return launch > 0 and content.role == "input" and content.nbytes > 0


def start_source(content: Content, launch: int) -> int | None:
    """The place in the arena of what it holds as a launch begins. None for poison."""
    if content.role == "output" or (content.role == "overwritten" and launch > 0):
        return None
    return content.again if launch > 0 and isinstance(content, Shared) else content.source


def address_of(memory: bytearray | memoryview) -> int:
    return ctypes.addressof(ctypes.c_char.from_buffer(memory))


def difference(name: str, nbytes: int, start: int, found: bytes, due: bytes) -> Damage:
    """Between two unequal stretches that begin `start` bytes behind the start of a tensor."""
    changes = (int.from_bytes(found, "little") ^ int.from_bytes(due, "little")).to_bytes(len(due), "little")
    first, last = len(due) - len(changes.lstrip(b"\0")), len(changes.rstrip(b"\0")) - 1
    return Damage(name, nbytes, start + first, start + last, len(due) - changes.count(0))
