"""What the judge hands to the diagnosis, and what the diagnosis may claim about it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from ....executors.contract.call import Slot
from ....golden.compare import Mismatch
from ....golden.dtypes import Array, DType
from ....golden.layout import Shape
from ....golden.targets import Chip
from ...staging import Staged

# A claim is not made if chance alone would bear it out more often than this.
CHANCE = 1e-3


@dataclass
class Evidence:
    """One kind of fault in one output. Arrays are flat and in row-major order, and hold bits unless they are masks."""

    kind: str
    staged: Staged
    chip: Chip
    slot: Slot
    shape: Shape
    bad: Array
    actual: Array
    expected: Callable[[], Array]  # the golden, rounded to the output's dtype; computed anew on each call
    worst: Sequence[Mismatch] = ()
    second: Array | None = None  # what the second launch left, where that differs

    @property
    def dtype(self) -> DType:
        return self.staged.tensors[self.slot].dtype

    @cached_property
    def golden(self) -> Array:
        return self.expected()


class Claim(NamedTuple):
    pattern: str
    words: str
