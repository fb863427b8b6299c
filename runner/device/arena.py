"""Memory shared by a worker and its device process. It is a memfd, since containers have a tiny /dev/shm."""

import ctypes
import mmap
import os

from .protocol import NodeError

_SMALLEST = 1 << 20
_CLOSE_ON_EXEC = 1


class Arena:
    """Kept from case to case, because fresh pages are costly. Pages that are never touched cost nothing."""

    def __init__(self, descriptor: int | None = None, number: int = 0) -> None:
        self.number = number  # among the arenas of its worker
        self.descriptor = memory_file("opconform-arena") if descriptor is None else descriptor
        self.size = 0
        self.address = 0
        self.memory: mmap.mmap

    def reserve(self, size: int) -> None:
        if size > self.size or not self.size:
            size = max(1 << (size - 1).bit_length(), _SMALLEST)
            try:
                os.ftruncate(self.descriptor, size)
            except OSError as error:
                if size > _SMALLEST:
                    raise MemoryError from None
                raise NodeError(f"no shared memory can be made: {error.strerror}. Raise `ulimit -f`.") from None
            self.attach(size)

    def attach(self, size: int) -> None:
        if size != self.size:
            # The earlier mapping goes when the last array that uses it does.
            try:
                self.memory = mmap.mmap(self.descriptor, size)
            except OSError:
                raise MemoryError from None
            self.address = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
            self.size = size

    def trim(self, kept: int) -> None:
        """Give the pages beyond the first `kept` bytes back to the system."""
        if self.size > kept:
            os.ftruncate(self.descriptor, kept)
            os.ftruncate(self.descriptor, self.size)

    def close(self) -> None:
        os.close(self.descriptor)


def memory_file(name: str) -> int:
    """Not os.memfd_create, which conda's Pythons lack."""
    descriptor = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _CLOSE_ON_EXEC)
    if descriptor < 0:
        raise NodeError(f"no shared memory can be made: {os.strerror(ctypes.get_errno())}.")
    return descriptor
