"""What a back end provides, so that poison, guard bands and the second launch work the same on all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from .protocol import Hello, Reply, Request


class Place(NamedTuple):
    """A position in a device allocation."""

    block: Any
    offset: int


class Backend(Protocol):
    """Any method may raise `Stop`. Host memory is given as an address."""

    hello: Hello
    # Whether an operator is told only of addresses, so that tensors may share a block and blocks may serve again.
    packs_tensors: bool

    def open_card(self) -> None:
        """Take the card and complete `hello`, or raise `CardError`."""

    def allocate(self, nbytes: int) -> Any: ...

    def free(self, block: Any) -> None: ...

    def write(self, block: Any, offset: int, host: int, nbytes: int) -> None: ...

    def read(self, block: Any, offset: int, host: int, nbytes: int) -> None: ...

    def fill(self, block: Any, offset: int, byte: int, nbytes: int) -> None: ...

    def call(self, request: Request, places: Sequence[Place], workspace: Callable[[int], Place], reply: Reply) -> None:
        """Make the call on the buffers at `places` and wait for it; only ask, if the request has no launches."""

    def close(self) -> None: ...


class Errand(ABC):
    """Work for the device process that no `Request` can describe. It brings its own code."""

    @abstractmethod
    def carry_out(self, backend: Backend) -> Reply: ...
