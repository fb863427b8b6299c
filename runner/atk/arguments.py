"""What an executor passes to its operator, as the worker is told of it."""

import ctypes
import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from ...golden.dtypes import Array
from ...golden.layout import Layout, row_major
from ...golden.tensors import torch
from .messages import TensorArgument, TroubleError, Value
from .shim.acl_wrapper import DeviceTensor, meaning_of
from .shim.aclnn_api import Backend
from .values import hold, our_dtype, tensor_of, tensors_in

# By the letter that ctypes has for each.
_C_TYPES = {
    "?": "bool",
    "f": "float",
    "d": "double",
    "z": "char*",
    **{"b": "int8_t", "h": "int16_t", "i": "int32_t", "l": "int64_t", "q": "int64_t"},
    **{"B": "uint8_t", "H": "uint16_t", "I": "uint32_t", "L": "uint64_t", "Q": "uint64_t"},
}


def device_tensors(arguments: Iterable[Any]) -> Iterator[DeviceTensor]:
    """Those that these packages and handles stand for, with the members of lists."""
    for meaning in map(meaning_of, arguments):
        is_list = isinstance(meaning, Value) and meaning.c_type == "aclTensorList*"
        members = meaning.value if is_list else [meaning]
        yield from (member for member in members if isinstance(member, DeviceTensor))


def storages_of(value: Any) -> set[int]:
    return {tensor.untyped_storage().data_ptr() for tensor in tensors_in(value)}


def _view_key(tensor: torch.Tensor) -> Any:
    """Equal for tensors that are the same elements of the same memory."""
    if not tensor.numel():
        return id(tensor)
    return tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()


def _holds_nothing(held: DeviceTensor) -> bool:
    return held.is_fresh and not held.tensor._version


class Arguments:
    """`results` are what the executor will read after the call, and `unchanging` the inputs that must stay as is."""

    def __init__(self, op: str, backend: Backend, results: Iterable[Any], unchanging: list[Any]) -> None:
        self._op, self._backend = op, backend
        self._results = {_view_key(held.tensor) for held in device_tensors(results)}
        self._unchanging = storages_of(unchanging)
        self._described: dict[Any, TensorArgument] = {}
        self._elements: dict[int, torch.Tensor] = {}
        # Of each tensor that holds what the operator left, how often torch had written to it by then.
        self._versions: dict[int, int] = {}

    def describe(self, argument: Any) -> Value:
        meaning = meaning_of(argument)
        if meaning is None:
            return Value("void*", None)
        if isinstance(meaning, DeviceTensor):
            return Value("aclTensor*", self._tensor(meaning))
        if isinstance(meaning, Value) and meaning.c_type == "aclTensorList*":
            return Value(meaning.c_type, [member and self._tensor(member) for member in meaning.value])
        if isinstance(meaning, Value):
            return meaning
        if isinstance(meaning, ctypes._SimpleCData) and (c_type := _C_TYPES.get(getattr(meaning, "_type_", ""))):
            return _plain_value(c_type, meaning.value)
        if isinstance(meaning, bytes):
            return _plain_value("char*", meaning)
        converted = self._backend.convert_input_data(meaning)[0]
        if converted is meaning:
            raise TroubleError("case", f"a {type(meaning).__name__} cannot be passed to {self._op}")
        return self.describe(converted)

    def _tensor(self, held: DeviceTensor) -> TensorArgument:
        tensor, key = held.tensor, _view_key(held.tensor)
        if key not in self._described:
            number, elements = len(self._described), _distinct_elements(tensor)
            self._elements[number] = elements
            self._described[key] = TensorArgument(
                number=number,
                dtype=our_dtype(tensor.dtype),
                shape=tuple(tensor.shape),
                layout=_layout(held),
                format=held.format,
                bits=None if _holds_nothing(held) else hold(elements).bits,
                is_result=key in self._results,
                may_change=not storages_of(tensor) & self._unchanging,
                name=held.name,
            )
        return self._described[key]

    def number_of(self, held: DeviceTensor) -> int | None:
        """None for a tensor that was not passed."""
        described = self._described.get(_view_key(held.tensor))
        return described.number if described else None

    def is_left_out(self, held: DeviceTensor) -> bool:
        """Whether it was made for an output, and then neither passed, under any handle, nor written."""
        storage = held.tensor.untyped_storage()
        addresses = range(storage.data_ptr(), storage.data_ptr() + storage.nbytes())
        return _holds_nothing(held) and not any(passed.data_ptr() in addresses for passed in self._elements.values())

    def fill(self, contents: dict[int, Array]) -> None:
        """With what a launch left."""
        filled = [number for number, bits in contents.items() if len(bits) == self._elements[number].numel()]
        for number in filled:
            tensor, bits = self._elements[number], np.require(contents[number], requirements="W")
            tensor.copy_(tensor_of(bits, our_dtype(tensor.dtype), tensor.shape))
        self._versions = {number: self._elements[number]._version for number in filled}

    def is_as_launch_left(self, number: int | None) -> bool:
        return number in self._versions and self._elements[number]._version == self._versions[number]

    def were_all_overwritten(self) -> bool:
        """Whether the executor has since written to every tensor that the launch filled."""
        with_elements = [number for number in self._versions if self._elements[number].numel()]
        return bool(with_elements) and not any(map(self.is_as_launch_left, with_elements))

    def flipped(self, contents: dict[int, Array]) -> dict[int, Array]:
        """The same tensors with another value in every element."""
        flipped = {}
        for number, bits in contents.items():
            mask = 1 if self._elements[number].dtype == torch.bool else 0xFF
            flipped[number] = (np.ascontiguousarray(bits).view(np.uint8) ^ mask).view(bits.dtype)
        return flipped


def _plain_value(c_type: str, value: Any) -> Value:
    return Value(c_type, value.decode(errors="replace") if isinstance(value, bytes) else value)


def _distinct_elements(tensor: torch.Tensor) -> torch.Tensor:
    """An expanded view repeats them."""
    return tensor[tuple(slice(None) if step else slice(1) for step in tensor.stride())]


def _layout(held: DeviceTensor) -> Layout | None:
    """ATK gives the view's shape as that of the storage. Where that is too small, the storage is flat."""
    tensor = held.tensor
    shape, strides = tuple(tensor.shape), tuple(tensor.stride())
    if not tensor.numel():
        return None
    layout = Layout(strides, int(tensor.storage_offset()), shape if held.storage is None else held.storage)
    needed = layout.span(shape)[1] + 1
    if math.prod(layout.storage) < needed:
        return Layout(strides, layout.offset, (needed,))
    return None if layout == Layout(row_major(shape), 0, shape) else layout
