"""Lays a call's tensors out in the arena, generates its inputs there, and words the request for the device."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
import xxhash
from msgspec import structs

from ..cases.model import Settled
from ..executors.contract.call import Call, Scalar, Slot, Tensor, slot_text
from ..executors.contract.described import lacks_golden
from ..executors.contract.following import FollowingData
from ..executors.contract.operator import Operator
from ..golden.data import FOLLOWING, Choice, Data, Given, Stored, encode_exactly, generate
from ..golden.dtypes import Array, DType
from ..golden.layout import format_code
from ..golden.npy import DataFileError, read_elements
from .device.arena import Arena
from .device.protocol import POISON, Buffer, DTypeValue, Request, ScalarValue, Shared
from .storages import allocation_bytes, allocations, bytes_of, put_elements, start_of, storage_of

Role = Literal["input", "output", "updated", "overwritten"]
# What lies between the elements of a strided tensor. Each differs from the others and from the poison.
GAP_BYTES = {"input": 0x6B, "updated": 0x7B, "overwritten": 0x7B}
_ALIGNMENT = 64


def call_bytes(op: Operator, call: Call) -> tuple[int, int]:
    """Of the inputs and of the outputs. Memory that is both read and written counts once, as an output."""
    tensors = dict(call.slots(op.tensors))
    read = written = 0
    for (name, _), tensor in tensors.items():
        if tensor.memory:
            continue
        if name in op.written:
            written += tensor.nbytes
        else:
            read += tensor.nbytes
    for members in allocations(tensors):
        if any(name in op.written for name, _ in members):
            written += allocation_bytes(members)
        else:
            read += allocation_bytes(members)
    return read, written


def _role(op: Operator, call: Call, name: str, launched: bool) -> Role:
    if name not in op.written:
        # Scratch memory is filled anew for each launch, and nobody looks at what is left in it.
        is_scratch = launched and name in op.scratch and op.scratch[name](call)
        return "updated" if is_scratch else "input"
    if name in op.pure_outputs:
        return "output"
    return "overwritten" if op.overwrites else "updated"


def _as_storage(tensor: Tensor) -> Tensor:
    return structs.replace(tensor, shape=tensor.placement.room, layout="contiguous")


def _as_judged(op: Operator, name: str, tensor: Tensor) -> Tensor:
    """Where we cannot tell the elements from what lies between them, the whole storage stands for the tensor."""
    if not lacks_golden(op):
        return tensor
    if tensor.is_blocked or (tensor.is_packed_with_gaps and name in op.written):
        return _as_storage(tensor)
    return tensor


def _is_exact(tensor: Tensor) -> bool:
    return isinstance(tensor.data, Given | Stored)


class _Room:
    """Hands out aligned places, one behind the other."""

    def __init__(self) -> None:
        self.end = 0

    def take(self, nbytes: int, is_needed: bool = True) -> int:
        start = self.end
        if is_needed:
            self.end += -(-nbytes // _ALIGNMENT) * _ALIGNMENT
        return start


class Staged:
    """`key` seeds the data. Raises `Settled` where the case's data cannot be had.

    A call that is not `launched` may be invalid, and no kernel reads it. It gets zeros for data that follows the call.
    """

    def __init__(self, arena: Arena, op: Operator, call: Call, key: str, launched: bool = True) -> None:
        self.op, self.call, self._arena, self._key, self._launched = op, call, arena, key, launched
        self._passed: dict[Slot, Tensor] = dict(call.slots(op.tensors))
        self.tensors = {slot: _as_judged(op, slot[0], tensor) for slot, tensor in self._passed.items()}
        if op.reformats and launched:
            self._make_room_to_reformat()
        self.positions = {slot: position for position, slot in enumerate(self.tensors)}
        self.allocations = allocations(self.tensors)  # the members of each of `shared`
        self.buffers, self.shared = self._lay_out()
        for shared, members in zip(self.shared, self.allocations, strict=True):
            self._fill_shared(shared, members)
        self.inputs: dict[Slot, Array] = {}
        digest = xxhash.xxh3_128(self._description().encode())
        for (slot, tensor), buffer in zip(self.tensors.items(), self.buffers, strict=True):
            if buffer.role != "output":
                if not tensor.memory:
                    self._fill(slot)
                self.inputs[slot] = self._elements(slot)
                digest.update(self._source(slot).data)
        self.digest = digest.hexdigest()

    def _make_room_to_reformat(self) -> None:
        """CANN is told of the tensor as it is, and its caller allocates for the result. All of that is judged."""
        for name, shape in self.op.output_shapes(self.call).items():
            tensor = self._passed[name, None]
            layout = structs.replace(tensor.placement, beyond=math.prod(shape) - math.prod(tensor.placement.storage))
            self._passed[name, None] = structs.replace(tensor, layout=layout)
            self.tensors[name, None] = Tensor(tensor.dtype, shape)

    def _lay_out(self) -> tuple[list[Buffer], list[Shared]]:
        """The places for the second launch's outputs come last, since they are seldom touched."""
        roles = {slot: _role(self.op, self.call, slot[0], self._launched) for slot in self.tensors}
        alone = {slot: tensor for slot, tensor in self.tensors.items() if not tensor.memory}
        sources, results = _Room(), _Room()
        starts = {
            slot: (
                sources.take(tensor.nbytes, roles[slot] != "output"),
                results.take(tensor.nbytes, roles[slot] != "input"),
            )
            for slot, tensor in alone.items()
        }
        placed = []
        for members in self.allocations:
            nbytes, own_roles = allocation_bytes(members), {roles[slot] for slot in members}
            role: Literal["input", "updated"] = "input" if own_roles == {"input"} else "updated"
            source, result = sources.take(nbytes), results.take(nbytes, role != "input")
            again = sources.take(nbytes) if own_roles & {"output", "overwritten"} else source
            placed.append((role, nbytes, source, result, again))
            starts |= {slot: (source + start_of(one), result + start_of(one)) for slot, one in members.items()}
        first, second = sources.end, sources.end + results.end
        self._arena.reserve(second + results.end)

        buffers = []
        for slot, tensor in self._passed.items():
            layout, dtype, (source, result) = tensor.placement, tensor.dtype, starts[slot]
            where = (tensor.nbytes, source, first + result, second + result)
            view = (dtype.name, dtype.code, tensor.shape, layout.strides, layout.offset, layout.storage)
            stored = (format_code(tensor.format), tensor.in_fractals)
            buffers.append(Buffer(slot_text(slot), roles[slot], *(*where, *view, *stored)))
        shared = []
        for members, (role, nbytes, source, result, again) in zip(self.allocations, placed, strict=True):
            name = f"the memory of {' and '.join(map(slot_text, members))}"
            inside = {self.positions[slot]: start_of(tensor) for slot, tensor in members.items()}
            shared.append(Shared(name, role, nbytes, source, first + result, second + result, again, inside))
        return buffers, shared

    def _description(self) -> str:
        """Everything that reaches the operator, but for the tensors' bytes."""
        tensors = [(b.dtype, b.shape, b.strides, b.offset, b.storage, b.format) for b in self.buffers]
        others = [(name, value) for name, value in self.call.args.items() if name not in self.op.tensors or not value]
        return f"{self.op.name} {tensors} {others}" + "".join(f" {shared.members}" for shared in self.shared)

    def bytes_at(self, start: int, nbytes: int) -> Array:
        return np.frombuffer(self._arena.memory, np.uint8, nbytes, start)

    def _source(self, slot: Slot) -> Array:
        buffer = self.buffers[self.positions[slot]]
        return self.bytes_at(buffer.source, buffer.nbytes)

    def _elements(self, slot: Slot) -> Array:
        tensor = self.tensors[slot]
        storage = storage_of(self._source(slot), tensor)
        if tensor.layout == "contiguous":
            elements = storage.reshape(tensor.shape)
        else:
            elements = tensor.placement.view(storage, tensor.shape)
        return elements if elements.flags.aligned else elements.copy()

    def _with_data(self, slot: Slot) -> Tensor:
        """The tensor whose elements the data gives."""
        return self.tensors[slot] if self._passed[slot].is_blocked else self._passed[slot]

    def _generate(self, slot: Slot, out: Array, computing: tuple[Slot, ...] = ()) -> Array:
        """`out` has one element for an expanded dimension. `computing` holds the inputs that wait for this one."""
        tensor = self._with_data(slot)
        if isinstance(tensor.data, Stored):
            try:
                out[...] = read_elements(tensor.data.path, tensor.dtype, tensor.shape, out.shape)
            except DataFileError as error:
                raise Settled("case", str(error)) from None
        else:
            data = self._following(slot, tensor, computing) if tensor.data == FOLLOWING else tensor.data
            generate(data, tensor.dtype, f"{self._key}/{slot_text(slot)}", out.reshape(-1), out.shape)
        return out

    def _following(self, slot: Slot, tensor: Tensor, computing: tuple[Slot, ...]) -> Data:
        def bits_of(source: Slot) -> Array:
            return np.broadcast_to(self._new_elements(source, (*computing, slot)), self._passed[source].shape)

        if not self._launched:
            return Choice((0,))
        return FollowingData(self.op, self.call, self._key, bits_of).of(slot, tensor, slot in computing)

    def _new_elements(self, slot: Slot, computing: tuple[Slot, ...] = ()) -> Array:
        tensor = self._with_data(slot)
        return self._generate(slot, np.empty(tensor.placement.distinct(tensor.shape), tensor.dtype.storage), computing)

    def _fill(self, slot: Slot) -> None:
        tensor, raw = self._with_data(slot), self._source(slot)
        is_dense = tensor.layout == "contiguous" or tensor.placement.is_dense(tensor.shape)
        if is_dense and tensor.dtype.bits != 4:
            self._generate(slot, storage_of(raw, tensor).reshape(tensor.shape))
        else:
            raw[:] = GAP_BYTES[self.role(slot)]
            put_elements(raw, tensor, self._new_elements(slot))

    def _fill_shared(self, shared: Shared, members: Mapping[Slot, Tensor]) -> None:
        """Where tensors overlap, data outranks poison, and stated values outrank drawn ones."""
        start = self.bytes_at(shared.source, shared.nbytes)
        start[:] = GAP_BYTES[shared.role]
        with_data = [slot for slot in members if self.role(slot) != "output"]
        for slot in members.keys() - with_data:
            bytes_of(start, members[slot])[...] = POISON[0]
        with_data.sort(key=lambda slot: _is_exact(members[slot]))
        for slot in with_data:
            put_elements(self._source(slot), self._with_data(slot), self._new_elements(slot))
        for slot in [slot for slot in with_data if _is_exact(members[slot])][:-1]:
            self._check_still_holds(slot, shared)
        if shared.again == shared.source:
            return
        again = self.bytes_at(shared.again, shared.nbytes)
        again[:] = start
        read = [slot for slot in members if self.role(slot) in ("input", "updated")]
        for slot in members.keys() - read:
            bytes_of(again, members[slot])[...] = POISON[1]
        for slot in read:
            bytes_of(again, members[slot])[...] = bytes_of(start, members[slot])

    def _check_still_holds(self, slot: Slot, shared: Shared) -> None:
        tensor, stated = self._with_data(slot), self._new_elements(slot)
        held = tensor.placement.view(storage_of(self._source(slot), tensor), stated.shape)
        if held.tobytes() != stated.tobytes():
            overlap = f"{slot_text(slot)} overlaps another tensor in {shared.name}"
            raise Settled("case", f"{overlap}, and the case gives them different values there")

    def role(self, slot: Slot) -> Role:
        return self.buffers[self.positions[slot]].role

    def storage(self, slot: Slot, which: Literal["first", "second"]) -> Array:
        """The bits that a launch left in the whole storage of an output."""
        buffer = self.buffers[self.positions[slot]]
        return storage_of(self.bytes_at(getattr(buffer, which), buffer.nbytes), self.tensors[slot])

    def outputs(self) -> Iterator[tuple[Slot, Tensor]]:
        return ((slot, self.tensors[slot]) for slot, _ in self.call.slots(self.op.written))

    def request(self, launches: int) -> Request:
        op = self.op
        arguments = [(p.c_type, self._argument(op.aliases.get(p.name, p.name))) for p in op.prototype.parameters]
        arena = self._arena
        return Request(
            op.name,
            arguments,
            self.buffers,
            launches,
            arena.size,
            op.reshapes,
            self.shared,
            lacks_golden(op),
            arena.number,
        )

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
