"""What the two launches left in one output, and what that shows without any golden."""

from typing import Literal

import numpy as np

from ...executors.contract.call import Slot, slot_text
from ...golden.compare import same_bits
from ...golden.dtypes import Array
from ...reports.results import Finding
from ..device.protocol import POISON, Reply
from ..staging import GAP_BYTES, Staged
from .memory import gap_damage


def elements(staged: Staged, slot: Slot, which: Literal["first", "second"]) -> Array:
    """The bits that a launch left in an output's view, flat and in row-major order."""
    tensor, storage = staged.tensors[slot], staged.storage(slot, which)
    if tensor.layout == "contiguous":
        return storage
    return np.ascontiguousarray(tensor.placement.view(storage, tensor.shape)).reshape(-1)


class Launches:
    """`first` holds the `elements` of the first launch, or as many of them as are judged."""

    def __init__(self, staged: Staged, slot: Slot, reply: Reply, first: Array) -> None:
        self._staged, self._slot, self._tensor = staged, slot, staged.tensors[slot]
        self.role = staged.buffers[staged.positions[slot]].role
        self.differ = staged.positions[slot] in reply.differing
        self.first = first
        self.second = elements(staged, slot, "second")[: len(first)] if self.differ else first

    def gap_finding(self) -> Finding | None:
        if self._tensor.layout == "contiguous":
            return None
        name, storage = slot_text(self._slot), self._staged.storage
        first_gaps = GAP_BYTES.get(self.role, POISON[0])
        second_gaps = first_gaps if self.role == "updated" else POISON[1]
        return gap_damage(name, self._tensor, storage(self._slot, "first"), first_gaps) or gap_damage(
            name, self._tensor, storage(self._slot, "second" if self.differ else "first"), second_gaps
        )

    def unwritten_and_varying(self) -> tuple[Array | None, Array | None]:
        """The elements that still hold what each launch started with, and the others that differ. None for none."""
        if not self.differ or same_bits(self.first, self.second):
            return None, None
        varying, unwritten = _differ(self.first, self.second), None
        if self.role != "updated":
            start = self._poison(0) if self.role == "output" else self._before()
            unwritten = varying & ~_differ(self.first, start) & ~_differ(self.second, self._poison(1))
            varying &= ~unwritten
        if self._tensor.dtype.is_inexact:
            one, other = (np.isnan(self._tensor.dtype.decode(side[varying])) for side in (self.first, self.second))
            varying[varying] = ~(one & other)
        return (unwritten if unwritten is not None and unwritten.any() else None), (varying if varying.any() else None)

    def are_unchanged(self, where: Array) -> bool:
        """A tensor that is updated in place cannot be poisoned, so this is how unwritten elements show there."""
        return self.role == "updated" and not _differ(self.first, self._before())[where].any()

    def _before(self) -> Array:
        return np.ascontiguousarray(self._staged.inputs[self._slot]).reshape(-1)[: len(self.first)]

    def _poison(self, launch: int) -> Array:
        dtype, byte = self._tensor.dtype, POISON[launch]
        if dtype.bits == 4:
            return np.resize(np.array([byte & 0xF, byte >> 4], np.uint8), len(self.first))
        return np.full(dtype.itemsize, byte, np.uint8).view(dtype.storage)


def _differ(first: Array, second: Array) -> Array:
    """By their bits, also where they are complex."""
    if first.dtype.kind != "c":
        return first != second
    halves = [side.view(f"u{side.itemsize // 2}").reshape(-1, 2) for side in (first, second)]
    return (halves[0] != halves[1]).any(axis=1)
