"""What the judge hands to the diagnosis, and what the diagnosis may claim about it."""

from collections.abc import Callable, Sequence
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


class Evidence:
    """One kind of fault in one output. Arrays are flat and in row-major order, and hold bits unless they are masks.

    Without `staged` the result stands alone, as when a suite's executor has reshaped or cast it. It then needs `dtype`
    and `exact`, and nothing is claimed about its inputs.
    """

    def __init__(
        self,
        kind: str,
        staged: Staged | None,
        chip: Chip,
        slot: Slot,
        shape: Shape,
        bad: Array,
        actual: Array,
        expected: Callable[[], Array],
        worst: Sequence[Mismatch] = (),
        second: Array | None = None,
        *,
        dtype: DType | None = None,
        exact: bool | None = None,
    ) -> None:
        if staged is not None:
            dtype = dtype or staged.tensors[slot].dtype
            exact = staged.op.is_exact(dtype) if exact is None else exact
        if dtype is None or exact is None:
            raise TypeError("evidence without a staged call needs dtype and exact")
        self.kind, self.staged, self.chip = kind, staged, chip
        self.slot, self.shape, self.dtype = slot, shape, dtype
        self.exact = exact  # the result is due bit for bit
        self.bad, self.actual, self.worst = bad, actual, worst
        self.second = second  # what the second launch left, where that differs
        self._expected = expected

    @cached_property
    def golden(self) -> Array:
        """Rounded to the output's dtype, and computed only if some explanation asks."""
        return self._expected()


class Claim(NamedTuple):
    pattern: str
    words: str
