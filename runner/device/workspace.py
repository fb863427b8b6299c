"""The workspace of one launch: poisoned, and between guards."""

from .apart import Allocation
from .backend import Place
from .guards import FRONT_GUARDS, rear_bytes
from .packed import Image, block_size, can_be_packed, poison, room_for
from .pool import Pool
from .protocol import POISON, Damage

_NAME = "the workspace"


class SmallWorkspace:
    """It goes to the device with its guards, in one copy."""

    def __init__(self, pool: Pool, nbytes: int, number: int, launch: int) -> None:
        self._image, self._number = Image(pool, block_size(room_for(nbytes))), number
        self.place = self._image.add(number, _NAME, poison(launch, nbytes), launch)
        self._image.send(launch)

    def guard_damage(self) -> list[Damage]:
        return self._image.guard_damage(self._number, self._image.fetch())

    def free(self) -> None:
        self._image.free()


class LargeWorkspace:
    """Many of CANN's kernels ask for the same 16 MiB, however small the call, so its block is kept too."""

    def __init__(self, pool: Pool, nbytes: int, number: int, launch: int) -> None:
        front = FRONT_GUARDS[launch]
        rear = rear_bytes(nbytes) + max(FRONT_GUARDS) - front  # so that one block serves both launches
        self._pool, self._allocation = pool, Allocation(pool, _NAME, nbytes, number, front, rear)
        self.place = Place(self._allocation.block, front)
        self._allocation.arm(launch)
        pool.backend.fill(*self.place, POISON[launch], nbytes)

    def guard_damage(self) -> list[Damage]:
        return list(self._allocation.guard_damage())

    def free(self) -> None:
        self._pool.keep(self._allocation.block, self._allocation.size)


Workspace = SmallWorkspace | LargeWorkspace


def new_workspace(pool: Pool, nbytes: int, number: int, launch: int) -> Workspace:
    """`number` is one more than that of the call's last tensor."""
    is_small = pool.backend.packs_tensors and can_be_packed(room_for(nbytes))
    return (SmallWorkspace if is_small else LargeWorkspace)(pool, nbytes, number, launch)
