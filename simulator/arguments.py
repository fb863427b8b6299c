"""An operator's arguments as kernels see them, and the device memory behind tensors."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from . import dtypes
from .dtypes import Array, DType
from .errors import VECTOR_CORE_EXCEPTION, Failure

FORMAT_ND = 2
# NC1HWC0, FRACTAL_Z, NC1HWC0_C04, FRACTAL_NZ, NDC1HWC0 and FRACTAL_Z_3D.
PRIVATE_FORMATS = (3, 4, 12, 29, 32, 33)


class Address(NamedTuple):
    """A place in device memory, and the limits of the allocation that holds it."""

    memory: Array
    start: int
    low: int
    high: int

    def bytes(self, first: int, stop: int) -> Array:
        """The bytes at these distances from the address. Leaving the allocation is a device fault."""
        if self.start + first < self.low or self.start + stop > self.high:
            raise Failure(VECTOR_CORE_EXCEPTION, "vector core exception: an address is outside its allocation")
        return self.memory[self.start + first : self.start + stop]


def dense_strides(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


class Tensor:
    """A descriptor. Its memory, `array`, exists only while a kernel runs."""

    def __init__(
        self, name: str, dtype: int, format: int, offset: int, shape: list[int], strides: list[int], storage: list[int]
    ) -> None:
        self.name = name
        self.dtype = dtypes.BY_CODE.get(dtype, dtypes.UNDEFINED)
        self.format, self.offset = format, offset
        self.shape, self.strides, self.storage_shape = tuple(shape), tuple(strides), tuple(storage)
        self.bind(None)

    def bind(self, address: Address | None) -> None:
        self.address = address
        self.final_shape: tuple[int, ...] | None = None
        self._array: Array | None = None
        self._unpacked: tuple[Array, Array] | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.size

    @property
    def dense(self) -> bool:
        expected = 1
        for length, stride in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if length != 1 and stride != expected:
                return self.size == 0
            expected *= length
        return True

    @property
    def reach(self) -> tuple[int, int]:
        """The first storage element of the view, and one past its last."""
        first = last = self.offset
        for length, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                first += (length - 1) * stride
            else:
                last += (length - 1) * stride
        return first, last + 1

    def memory(self, first: int, stop: int) -> Array:
        """Bytes counted from the start of the storage."""
        if self.address is None:
            raise Failure(VECTOR_CORE_EXCEPTION, f"vector core exception: {self.name} is not in this device's memory")
        return self.address.bytes(first, stop)

    @property
    def array(self) -> Array:
        """The view, on device memory itself."""
        if self._array is None:
            self._array = self._map() if self.size else np.empty(self.shape, self.dtype.numpy)
        return self._array

    def _map(self) -> Array:
        (first, stop), size = self.reach, self.dtype.size
        if self.dtype.bits == 4:  # kernels get one element a byte, and `flush` packs them again
            packed = self.memory(first // 2, (stop + 1) // 2)
            memory = np.stack([packed & 15, packed >> 4], axis=-1).reshape(-1)
            self._unpacked, first = (packed, memory), first // 2 * 2
        else:
            memory = self.memory(first * size, stop * size)
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, self.dtype.numpy, memory, (self.offset - first) * size, strides)

    def flush(self) -> None:
        if self._unpacked:
            packed, memory = self._unpacked
            packed[:] = memory[::2] & 15 | memory[1::2] << 4

    def resize(self, shape: Sequence[int]) -> Tensor:
        """Give an output the shape that its data turned out to have, and return the dense tensor to write."""
        self.final_shape = tuple(shape)
        return self.view(shape, dense_strides(shape))

    def view(self, shape: Sequence[int], strides: Sequence[int]) -> Tensor:
        """Another view from the same first element, for use inside a kernel."""
        storage = list(self.storage_shape)
        other = Tensor(self.name, self.dtype.code, self.format, self.offset, list(shape), list(strides), storage)
        other.bind(self.address)
        return other


class Scalar:
    def __init__(self, dtype: int, raw: bytes) -> None:
        self.dtype, self.raw = dtypes.BY_CODE[dtype], raw

    @property
    def value(self) -> Array:
        """The number, as an array of rank 0."""
        return dtypes.decode(np.frombuffer(self.raw, self.dtype.numpy).reshape(()), self.dtype)

    def to(self, dtype: DType) -> Array:
        """The number in another type, by CANN's rules, two of which differ from C's."""
        if dtype is self.dtype:
            return np.frombuffer(self.raw, dtype.numpy).reshape(())
        value = self.value
        if self.dtype.kind == "c" and dtype.kind not in "cb":
            value = np.zeros(())
        elif self.dtype.kind == "f" and dtype.kind == "b":
            wide = dtypes.cast(value, dtypes.working(self.dtype))
            value = np.abs(wide) >= np.finfo(wide.dtype).eps
        return dtypes.cast(value, dtype)


def decode(c_type: str, name: str, data: Any, tensors: list[Tensor]) -> Any:
    """One argument from the JSON of native/executor.c. Its tensors are also appended to `tensors`."""
    if data is None:
        return None
    if c_type == "aclTensor*":
        tensors.append(Tensor(name, *data))
        return tensors[-1]
    if c_type == "aclScalar*":
        return Scalar(data[0], bytes.fromhex(data[1]))
    if c_type.endswith("List*"):
        member_type = c_type.replace("List", "")
        return [decode(member_type, f"{name}[{index}]", member, tensors) for index, member in enumerate(data)]
    if c_type.endswith("Array*"):
        code = {"aclIntArray*": "q", "aclFloatArray*": "f", "aclBoolArray*": "?"}[c_type]
        return [item for (item,) in struct.iter_unpack(code, bytes.fromhex(data))]
    if c_type == "char*":
        return bytes.fromhex(data).decode(errors="replace")
    if c_type in ("float", "double"):
        return struct.unpack("d", bytes.fromhex(data))[0]
    if c_type == "aclDataType":
        return dtypes.BY_CODE.get(data, dtypes.UNDEFINED)
    if c_type == "uint64_t":
        return data % 2**64
    return bool(data) if c_type == "bool" else data
