"""Turns the arguments of any operator into what its prototype takes, and owns the handles that this makes."""

import ctypes
from collections.abc import Sequence
from ctypes import POINTER, byref, c_bool, c_float, c_int64, c_uint64, c_void_p
from typing import Any

from .libraries import Libraries
from .protocol import Buffer, DTypeValue, ScalarValue, Stop

_BY_VALUE: dict[str, Any] = {
    "bool": c_bool,
    "float": c_float,
    "double": ctypes.c_double,
    "int": ctypes.c_int,
    **{f"{sign}int{bits}_t": getattr(ctypes, f"c_{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)},
    "aclDataType": ctypes.c_int32,
    "char*": ctypes.c_char_p,
}
_ARRAYS: dict[str, Any] = {"IntArray": c_int64, "FloatArray": c_float, "BoolArray": c_bool}


def argument_types(arguments: Sequence[tuple[str, Any]]) -> list[Any]:
    """Of phase 1."""
    return [*(_BY_VALUE.get(c_type, c_void_p) for c_type, _ in arguments), POINTER(c_uint64), POINTER(c_void_p)]


def _array(element: Any, values: Sequence[Any]) -> Any:
    return (element * len(values))(*values)


class Descriptors:
    """`addresses` gives the start of each buffer's storage on the device."""

    def __init__(self, cann: Libraries, buffers: Sequence[Buffer], addresses: Sequence[int]) -> None:
        self._cann, self._buffers, self._addresses = cann, buffers, addresses
        self._owned: list[tuple[str, int]] = []
        self._tensors: dict[int, int] = {}

    def marshal(self, c_type: str, value: Any) -> Any:
        if value is None:
            return None
        if isinstance(value, str):
            return value.encode()
        if isinstance(value, DTypeValue):
            return value.code
        if c_type in _BY_VALUE:
            return value
        kind = c_type[len("acl") : -len("*")]
        if kind == "Tensor":
            return self._tensor(value)
        if kind == "Scalar":
            return self._scalar(value)
        if kind in _ARRAYS:
            return self._create(kind, _array(_ARRAYS[kind], value), len(value))
        return self._list(kind, value)

    def _list(self, kind: str, values: Sequence[Any]) -> int:
        before = len(self._owned)
        members = [self.marshal(f"acl{kind.removesuffix('List')}*", member) for member in values]
        handle = self._create(kind, _array(c_void_p, members), len(members))
        # Destroying a list destroys its members.
        del self._owned[before:-1]
        return handle

    def _create(self, kind: str, *arguments: Any) -> int:
        handle = getattr(self._cann, f"aclCreate{kind}")(*arguments)
        if not handle:
            # Older releases refuse scalars of the newer dtypes here.
            cause = f"aclCreate{kind} returned NULL. {self._cann.recent_error()}".strip()
            raise Stop("missing", f"the operator was not called, since {cause}")
        self._owned.append((kind, handle))
        return handle

    def _tensor(self, index: int) -> int:
        buffer = self._buffers[index]
        self._tensors[index] = self._create(
            "Tensor",
            _array(c_int64, buffer.shape),
            len(buffer.shape),
            buffer.dtype_code,
            _array(c_int64, buffer.strides),
            buffer.offset,
            buffer.format,
            _array(c_int64, buffer.storage),
            len(buffer.storage),
            self._addresses[index],
        )
        return self._tensors[index]

    def _scalar(self, scalar: ScalarValue) -> int:
        return self._create("Scalar", ctypes.create_string_buffer(scalar.bits, 16), scalar.dtype_code)

    def shape_of(self, index: int) -> tuple[int, ...]:
        """As phase 2 left it."""
        dims, count = POINTER(c_int64)(), c_uint64()
        status = self._cann.aclGetViewShape(self._tensors[index], byref(dims), byref(count))
        if status:
            raise Stop("harness", f"aclGetViewShape returned {status}")
        shape = tuple(dims[: count.value]) if dims else ()
        if dims and self._cann.has("_ZdaPv"):
            self._cann._ZdaPv(dims)
        return shape

    def destroy(self) -> None:
        while self._owned:
            kind, handle = self._owned.pop()
            if self._cann.has(f"aclDestroy{kind}"):
                getattr(self._cann, f"aclDestroy{kind}")(handle)
