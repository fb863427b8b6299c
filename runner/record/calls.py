"""From the words of arguments.c to a call's arguments, as a case file writes them. They have no data yet."""

import cmath
import json
import math
import struct
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash

from ...executors.contract.prototype import Parameter, Prototype
from ...golden.dtypes import DTYPE_BY_CODE, DType
from ...golden.layout import FORMATS, Layout, Shape, format_numbered, layout_named

_UNSEEN, _NULL = -1, 0  # as `enum Pointer` in arguments.c
_WORD = 8
_NUMBERS = {"float": "float32", "double": "float64", "int": "int32", "bool": "uint8", "aclDataType": "int32"}
_ITEMS = {"ints": "int64", "floats": "float32", "bools": "bool"}


class LeftOut(Exception):
    """The call cannot be a case. The message says why."""


@dataclass
class Operand:
    """A tensor of a call, or a member of one of its lists."""

    parameter: Parameter
    dtype: DType
    shape: Shape
    layout: Layout
    format: str
    same_as: int = 0  # the first operand that is the very same descriptor
    leader: int = 0  # operands with the same one overlap in memory
    at: int = 0  # bytes from the leader's storage

    @property
    def first_byte(self) -> tuple[int, int]:
        """Equal for operands of a call that start at one address."""
        return self.leader, self.at + self.layout.offset * self.dtype.bits // 8

    def written_out(self) -> dict[str, Any]:
        written: dict[str, Any] = {"dtype": self.dtype.name, "shape": list(self.shape)}
        if self.format != "ND":
            written["format"] = self.format if self.format in FORMATS else int(self.format)
        named = [name for name in ("contiguous", "flat") if layout_named(name, self.shape) == self.layout]
        if not named or self.format not in ("ND", "NCL", "NCHW", "NCDHW"):
            strides, offset, storage = self.layout.strides, self.layout.offset, self.layout.storage
            written["layout"] = {"strides": list(strides), "offset": offset, "storage": list(storage)}
        elif named[0] != "contiguous":
            written["layout"] = named[0]
        return written


@dataclass
class RecordedCall:
    prototype: Prototype
    args: dict[str, Any]  # a tensor is given by its operand's number
    operands: list[Operand]
    refusal: int  # the status of phase 1

    def arguments(self, data: list[dict[str, Any]] | None = None) -> dict[str, Any]:
        """With `data`, the keys that give each operand's."""
        memories = self._memories()

        def tensor(number: int | None) -> dict[str, Any] | None:
            if number is None:
                return None
            written = self.operands[number].written_out()
            if number in memories:
                written["memory"] = memories[number]
            return written | data[number] if data else written

        args = dict(self.args)
        for parameter in self.prototype.parameters:
            value = args[parameter.name]
            if parameter.name in self.aliases:
                args[parameter.name] = self.aliases[parameter.name]
            elif parameter.kind == "tensor":
                args[parameter.name] = tensor(value)
            elif parameter.kind == "tensors" and value is not None:
                args[parameter.name] = [tensor(number) for number in value]
        return args

    @cached_property
    def aliases(self) -> dict[str, str]:
        """Each parameter that was passed the very descriptors of an earlier one, with that one's name."""
        passed: dict[Parameter, list[int]] = defaultdict(list)
        for operand in self.operands:
            passed[operand.parameter].append(operand.same_as)
        firsts: dict[object, str] = {}
        for parameter, descriptors in passed.items():
            firsts.setdefault((parameter.kind, *descriptors), parameter.name)
        sources = {parameter.name: firsts[(parameter.kind, *descriptors)] for parameter, descriptors in passed.items()}
        return {name: source for name, source in sources.items() if name != source}

    def shares_memory(self, operand: Operand) -> bool:
        return sum(other.leader == operand.leader for other in self.operands) > 1

    def _memories(self) -> dict[int, dict[str, Any]]:
        """For each operand that shares its memory."""
        groups = defaultdict(list)
        for number, operand in enumerate(self.operands):
            if operand.parameter.name not in self.aliases:
                groups[operand.leader].append(number)
        shared = [group for group in groups.values() if len(group) > 1]
        return {
            number: {"name": f"shared-{place}", "at": self.operands[number].at}
            for place, group in enumerate(shared, 1)
            for number in group
        }

    @cached_property
    def id(self) -> str:
        """The first tensor, for readers, and a hash of every argument. Names and data play no part."""
        by_position = [parameter.name for parameter in self.prototype.parameters]
        args = self.arguments() | {name: by_position.index(source) for name, source in self.aliases.items()}
        digest = xxhash.xxh3_64_hexdigest(json.dumps(list(args.values())).encode())[:10]
        if not self.operands:
            return digest
        lead = self.operands[0]
        return f"{lead.dtype.name}-{'x'.join(map(str, lead.shape)) or 'scalar'}-{digest}"

    @property
    def elements(self) -> int:
        return sum(math.prod(operand.shape) for operand in self.operands)


def read_call(prototype: Prototype, words: bytes) -> RecordedCall:
    """Raises LeftOut."""
    reader = _Reader(words)
    args = {parameter.name: reader.argument(parameter) for parameter in prototype.parameters}
    for operand in reader.operands:
        operand.same_as, operand.leader, operand.at = reader.words(3)
    return RecordedCall(prototype, args, reader.operands, refusal=reader.word())


def json_number(value: Any) -> Any:
    """JSON has no complex number, infinity or NaN."""
    if isinstance(value, complex) or not cmath.isfinite(value):
        return repr(value).strip("()")
    return value


class _Reader:
    def __init__(self, words: bytes) -> None:
        self._words, self._next = words, 0
        self.operands: list[Operand] = []

    def _bytes(self, size: int) -> bytes:
        """Whatever follows starts at the next word."""
        found = self._words[self._next : self._next + size]
        self._next += size + -size % _WORD
        return found

    def words(self, count: int) -> Shape:
        return struct.unpack(f"{count}q", self._bytes(count * _WORD))

    def word(self) -> int:
        return self.words(1)[0]

    def _numbers(self, dtype: str, count: int) -> list[Any]:
        values = np.frombuffer(self._bytes(count * np.dtype(dtype).itemsize), dtype)
        return [json_number(value) for value in values.tolist()]

    def argument(self, parameter: Parameter) -> Any:
        if parameter.is_pointer:
            return self._pointer(parameter, parameter.kind)
        (value,) = self._numbers(_NUMBERS.get(parameter.c_type, parameter.c_type.removesuffix("_t")), 1)
        if parameter.kind == "dtype" and value in DTYPE_BY_CODE:
            return DTYPE_BY_CODE[value].name
        return bool(value) if parameter.kind == "bool" else value

    def _pointer(self, parameter: Parameter, kind: str) -> Any:
        state = self.word()
        if state == _UNSEEN:
            raise LeftOut(f'"{parameter.name}" was not made by one of the aclCreate functions')
        if state == _NULL:
            return None
        match kind:
            case "tensor":
                self.operands.append(self._operand(parameter))
                return len(self.operands) - 1
            case "scalar":
                return self._scalar(parameter)
            case "tensors" | "scalars":
                return [self._pointer(parameter, kind.removesuffix("s")) for _ in range(self.word())]
            case "text":
                return self._bytes(self.word()).decode(errors="replace")
        return self._numbers(_ITEMS[kind], self.word())

    def _operand(self, parameter: Parameter) -> Operand:
        dtype, format_code, offset, rank, storage_rank = self.words(5)
        shape, strides, storage = self.words(rank), self.words(rank), self.words(storage_rank)
        layout = Layout(strides, offset, storage)
        return Operand(parameter, _dtype(dtype, parameter), shape, layout, format_numbered(format_code))

    def _scalar(self, parameter: Parameter) -> dict[str, Any]:
        dtype = _dtype(self.word(), parameter)
        value = dtype.decode(np.frombuffer(self._bytes(2 * _WORD), dtype.storage, 1))[0].item()
        return {"dtype": dtype.name, "value": bool(value) if dtype.kind == "bool" else json_number(value)}


def _dtype(code: int, parameter: Parameter) -> DType:
    if code not in DTYPE_BY_CODE:
        raise LeftOut(f'"{parameter.name}" has the aclDataType {code}, which a case file cannot state')
    return DTYPE_BY_CODE[code]
