"""What the two launches left in one written tensor, and what that shows without any golden."""

import math
from collections.abc import Collection
from typing import Literal

import numpy as np

from ...executors.contract.call import Slot, Tensor, slot_text
from ...golden.compare import same_bits
from ...golden.dtypes import Array
from ...golden.layout import PLAIN_FORMATS
from ...reports.results import Finding
from ..device.protocol import POISON, Reply
from ..staging import GAP_BYTES, Staged
from .memory import gap_damage


class Launches:
    """Arrays are flat and in row-major order, and hold the first `extent` elements. A mask is None if it marks none."""

    def __init__(self, staged: Staged, slot: Slot, reply: Reply, extent: int | None = None) -> None:
        self._staged, self._slot, self._role = staged, slot, staged.role(slot)
        self.tensor = self._passed = staged.tensors[slot]
        left = reply.shapes.get(staged.positions[slot])
        is_cut = left is not None and math.prod(left) < math.prod(staged.buffers[staged.positions[slot]].shape)
        if extent is None and left is not None and is_cut and staged.tensors[slot].format in PLAIN_FORMATS:
            # The operator says that its result is smaller than the room that it was given.
            self.tensor, extent = Tensor(self.tensor.dtype, left), math.prod(left)
        self._bytes_differ = staged.positions[slot] in reply.differing
        self.first = self._elements("first")[:extent]
        self.second = self._elements("second")[:extent] if self._bytes_differ else self.first
        self.unwritten: Array | None = None  # the elements that still hold what each launch started with
        self.varying: Array | None = None  # the others that differ
        if self._bytes_differ and not same_bits(self.first, self.second):
            self._tell_differences_apart()
        if slot[0] in staged.op.partly_written:
            self.unwritten = None  # poison that is left counts as a value, which is wrong wherever one is due

    @property
    def is_pure_output(self) -> bool:
        return self._role == "output"

    def _elements(self, which: Literal["first", "second"]) -> Array:
        storage = self._staged.storage(self._slot, which)
        if self._passed.layout == "contiguous":
            return storage if storage.flags.aligned else storage.copy()
        return np.ascontiguousarray(self._passed.placement.view(storage, self._passed.shape)).reshape(-1)

    def _tell_differences_apart(self) -> None:
        varying = differ(self.first, self.second)
        if self._role != "updated":
            start = self._poison(POISON[0]) if self._role == "output" else self._before()
            unwritten = varying & ~differ(self.first, start) & ~differ(self.second, self._poison(POISON[1]))
            varying &= ~unwritten
            self.unwritten = unwritten if unwritten.any() else None
        if self.tensor.dtype.is_inexact:
            one, other = (np.isnan(self.tensor.dtype.decode(side[varying])) for side in (self.first, self.second))
            varying[varying] = ~(one & other)
        self.varying = varying if varying.any() else None

    def gap_finding(self) -> Finding | None:
        """`shared_damage` speaks for a tensor that shares its allocation."""
        if self._passed.layout == "contiguous" or self._passed.memory:
            return None
        name = slot_text(self._slot)
        first_gaps = GAP_BYTES.get(self._role, POISON[0])
        second_gaps = first_gaps if self._role == "updated" else POISON[1]
        first = self._staged.storage(self._slot, "first")
        second = self._staged.storage(self._slot, "second") if self._bytes_differ else first
        return gap_damage(name, self._passed, first, first_gaps) or gap_damage(name, self._passed, second, second_gaps)

    def are_unchanged(self, where: Array) -> bool:
        """A tensor that is updated in place cannot be poisoned, so this is how unwritten elements show there."""
        return self._role == "updated" and not differ(self.first, self._before())[where].any()

    @property
    def is_untouched(self) -> bool:
        if self._role == "updated":
            return same_bits(self.first, self._before())
        return not len(self.first) or (self.unwritten is not None and bool(self.unwritten.all()))

    @property
    def follows_poison(self) -> bool:
        """Whether each element is what adding to the poison leaves: a NaN, or integers as far apart as the poisons."""
        dtype = self.tensor.dtype
        if self.unwritten is None and self.varying is None:
            return False
        if dtype.is_inexact:
            return bool(np.isnan(dtype.decode(self.first)).all())
        return bool((self.second - self.first == self._poison(POISON[1]) - self._poison(POISON[0])).all())

    def _before(self) -> Array:
        return np.ascontiguousarray(self._staged.inputs[self._slot]).reshape(-1)[: len(self.first)]

    def _poison(self, byte: int) -> Array:
        dtype = self.tensor.dtype
        if dtype.bits == 4:
            return np.resize(np.array([byte & 0xF, byte >> 4], np.uint8), len(self.first))
        return np.full(dtype.itemsize, byte, np.uint8).view(dtype.storage)


def did_nothing(staged: Staged, outputs: Collection[Launches]) -> bool:
    """Whether the call is at fault for leaving poison. An output may be unused, or filled as far as indices,
    lengths or masks say. But an operator that has none of those to go by must write something."""
    op, call = staged.op, staged.call
    has_steering_tensors = any(not staged.tensors[slot].dtype.is_inexact for slot in staged.inputs)
    if has_steering_tensors or call.members(*op.names("ints", "bools")):
        return False
    if any(not bits.size for bits in staged.inputs.values()):
        return False  # CANN returns at once for an empty input
    return all(launches.is_untouched for launches in outputs)


def differ(first: Array, second: Array) -> Array:
    """By their bits, also where they are complex."""
    if first.dtype.kind != "c":
        return first != second
    one, other = (side.view(f"u{side.itemsize // 2}").reshape(-1, 2) for side in (first, second))
    return (one != other).any(axis=1)
