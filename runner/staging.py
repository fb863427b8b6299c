"""Lays a call's tensors out in the arena, generates its inputs there, and words the request for the device."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np
import xxhash

from ..executors.contract.call import Call, Scalar, Slot, Tensor, slot_text
from ..executors.contract.operator import Operator
from ..golden.data import encode_exactly, generate
from ..golden.dtypes import Array, DType
from ..golden.layout import format_code
from .device.arena import Arena
from .device.protocol import Buffer, DTypeValue, Request, ScalarValue

Role = Literal["input", "output", "updated", "overwritten"]
# What lies between the elements of a strided tensor. Each differs from the others and from the poison.
GAP_BYTES = {"input": 0x6B, "updated": 0x7B, "overwritten": 0x7B}
_ALIGNMENT = 64


def call_bytes(op: Operator, call: Call) -> tuple[int, int]:
    """Of the inputs and of the outputs. A tensor that is written in place counts once, as an output."""
    written = sum(tensor.nbytes for tensor in call.members(*op.written))
    return sum(tensor.nbytes for tensor in call.members(*op.tensors)) - written, written


def _role(op: Operator, name: str) -> Role:
    if name not in op.written:
        return "input"
    if name in op.pure_outputs:
        return "output"
    return "overwritten" if op.overwrites else "updated"


class Staged:
    """`key` seeds the data."""

    def __init__(self, arena: Arena, op: Operator, call: Call, key: str) -> None:
        self.op, self.call = op, call
        self.tensors: dict[Slot, Tensor] = dict(call.slots(op.tensors))
        self.positions = {slot: position for position, slot in enumerate(self.tensors)}
        self.buffers = self._lay_out(arena)
        self._arena = arena
        self.inputs: dict[Slot, Array] = {}
        digest = xxhash.xxh3_128(self._description().encode())
        for (slot, tensor), buffer in zip(self.tensors.items(), self.buffers, strict=True):
            if buffer.role != "output":
                self.inputs[slot] = self._generate(tensor, buffer, f"{key}/{buffer.name}")
                digest.update(self._bytes(buffer.source, buffer.nbytes).data)
        self.digest = digest.hexdigest()

    def _lay_out(self, arena: Arena) -> list[Buffer]:
        """The places for the second launch's outputs come last, since they are seldom touched."""
        sizes = [-(-tensor.nbytes // _ALIGNMENT) * _ALIGNMENT for tensor in self.tensors.values()]
        roles = [_role(self.op, slot[0]) for slot in self.tensors]
        sources = sum(size for size, role in zip(sizes, roles, strict=True) if role != "output")
        results = sum(size for size, role in zip(sizes, roles, strict=True) if role != "input")
        arena.reserve(sources + 2 * results)
        buffers, source, first = [], 0, sources
        for (slot, tensor), size, role in zip(self.tensors.items(), sizes, roles, strict=True):
            layout, dtype = tensor.placement, tensor.dtype
            where = (tensor.nbytes, source, first, first + results)
            view = (dtype.name, dtype.code, tensor.shape, layout.strides, layout.offset, layout.storage)
            buffers.append(Buffer(slot_text(slot), role, *(*where, *view, format_code(tensor.format))))
            if role != "output":
                source += size
            if role != "input":
                first += size
        return buffers

    def _description(self) -> str:
        """Everything that reaches the operator, but for the tensors' bytes."""
        tensors = [(b.dtype, b.shape, b.strides, b.offset, b.storage, b.format) for b in self.buffers]
        others = [(name, value) for name, value in self.call.args.items() if name not in self.op.tensors or not value]
        return f"{self.op.name} {tensors} {others}"

    def _bytes(self, start: int, nbytes: int) -> Array:
        return np.frombuffer(self._arena.memory, np.uint8, nbytes, start)

    def _generate(self, tensor: Tensor, buffer: Buffer, key: str) -> Array:
        raw, dtype, layout = self._bytes(buffer.source, buffer.nbytes), tensor.dtype, tensor.placement
        if dtype.bits == 4:
            codes = np.zeros(2 * len(raw), np.uint8)
            generate(tensor.data, dtype, key, codes[: tensor.size])
            raw[:] = codes[::2] | codes[1::2] << 4
            return codes[: tensor.size].reshape(tensor.shape)
        storage = raw.view(dtype.storage)
        if tensor.layout == "contiguous" or layout.is_dense(tensor.shape):
            generate(tensor.data, dtype, key, storage)
            return storage.reshape(tensor.shape)
        raw[:] = GAP_BYTES[buffer.role]
        # An expanded dimension has one element in memory.
        distinct = tuple(n if stride else min(n, 1) for n, stride in zip(tensor.shape, layout.strides, strict=True))
        values = np.empty(distinct, dtype.storage)
        generate(tensor.data, dtype, key, values.reshape(-1))
        layout.view(storage, distinct)[...] = values
        return layout.view(storage, tensor.shape)

    def role(self, slot: Slot) -> Role:
        return self.buffers[self.positions[slot]].role

    def storage(self, slot: Slot, which: Literal["first", "second"]) -> Array:
        """The bits that a launch left in the whole storage of an output."""
        buffer, tensor = self.buffers[self.positions[slot]], self.tensors[slot]
        raw = self._bytes(getattr(buffer, which), buffer.nbytes)
        if tensor.dtype.bits == 4:
            return np.stack([raw & 0xF, raw >> 4], axis=1).reshape(-1)[: tensor.size]
        return raw.view(tensor.dtype.storage)

    def outputs(self) -> Iterator[tuple[Slot, Tensor]]:
        return self.call.slots(self.op.written)

    def request(self, launches: int) -> Request:
        aliases = self.op.aliases
        arguments = [(p.c_type, self._argument(aliases.get(p.name, p.name))) for p in self.op.prototype.parameters]
        return Request(self.op.name, arguments, self.buffers, launches, self._arena.size, self.op.reshapes)

    def _argument(self, name: str) -> Any:
        value = self.call.args[name]
        if isinstance(value, list):
            return [self._member(member, (name, index)) for index, member in enumerate(value)]
        return self._member(value, (name, None))

    def _member(self, value: Any, slot: Slot) -> Any:
        if isinstance(value, Tensor):
            return self.positions[slot]
        if isinstance(value, Scalar):
            return ScalarValue(value.dtype.code, encode_exactly([value.value], value.dtype).tobytes(), value.value)
        return DTypeValue(value.code, value.name) if isinstance(value, DType) else value
