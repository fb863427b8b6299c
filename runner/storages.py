"""A tensor's elements in the bytes of its storage, and the storages of a call that lie in one allocation."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import permutations

import numpy as np

from ..executors.contract.call import Call, Slot, Tensor, slot_text
from ..executors.contract.operator import Operator
from ..golden.dtypes import Array

# NumPy's search for a common byte gives up after this many steps. Real layouts need a handful.
_OVERLAP_STEPS = 100_000


def storage_of(raw: Array, tensor: Tensor) -> Array:
    """The bits of every position. It is the same memory, unless they lie two to a byte."""
    if tensor.dtype.bits == 4:
        return np.stack([raw & 0xF, raw >> 4], axis=1).reshape(-1)[: tensor.placement.size]
    return raw.view(tensor.dtype.storage)


def put_elements(raw: Array, tensor: Tensor, bits: Array) -> None:
    """An expanded dimension has one element in `bits`."""
    storage = storage_of(raw, tensor)
    tensor.placement.put(storage, bits)
    if tensor.dtype.bits == 4:
        codes = np.pad(storage, (0, len(storage) % 2))
        raw[:] = codes[::2] | codes[1::2] << 4


def start_of(tensor: Tensor) -> int:
    """The byte of its allocation at which its storage starts."""
    return tensor.memory.at if tensor.memory else 0


def bytes_of(allocation: Array, tensor: Tensor) -> Array:
    """The part of an array of bytes that holds the tensor's elements. Fractals and nibbles claim their storage."""
    raw = allocation[start_of(tensor) :][: tensor.nbytes]
    if tensor.dtype.bits == 4 or tensor.in_fractals:
        return raw
    elements = tensor.placement.view(raw.view(f"V{tensor.dtype.itemsize}"), tensor.shape)
    return elements[..., None].view(allocation.dtype)


def allocations(tensors: Mapping[Slot, Tensor]) -> list[dict[Slot, Tensor]]:
    """Those that the tensors name, each with the tensors in it."""
    named: dict[str, dict[Slot, Tensor]] = defaultdict(dict)
    for slot, tensor in tensors.items():
        if tensor.memory:
            named[tensor.memory.name][slot] = tensor
    return list(named.values())


def allocation_bytes(members: Mapping[Slot, Tensor]) -> int:
    return max(start_of(tensor) + tensor.nbytes for tensor in members.values())


def race_in(op: Operator, call: Call) -> str | None:
    """Says where the result depends on the order in which a kernel works. Writing exactly in place is no race."""
    for members in allocations(dict(call.slots(op.tensors))):
        untouched = np.empty(allocation_bytes(members), np.uint8)  # so it costs no memory
        for (slot, written), (other_slot, other) in permutations(members.items(), 2):
            is_in_place = other_slot[0] not in op.written and _elements_key(written) == _elements_key(other)
            if slot[0] in op.written and not is_in_place and _overlap(untouched, written, other):
                return f"{slot_text(slot)} is written over a part of {slot_text(other_slot)}"
    return None


def _elements_key(tensor: Tensor) -> tuple[object, ...]:
    layout, width = tensor.placement, tensor.dtype.bits
    first = 8 * start_of(tensor) + layout.offset * width
    if tensor.in_fractals:
        return first, layout
    if tensor.is_contiguous:
        return first, width, tensor.size
    return first, width, [(n, stride) for n, stride in zip(tensor.shape, layout.strides, strict=True) if n > 1]


def _overlap(allocation: Array, one: Tensor, other: Tensor) -> bool:
    try:
        return np.shares_memory(bytes_of(allocation, one), bytes_of(allocation, other), _OVERLAP_STEPS)  # type: ignore[arg-type]
    except RuntimeError:
        return True
