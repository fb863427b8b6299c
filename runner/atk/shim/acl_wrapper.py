"""Stand-ins for ATK's bindings to CANN. They record what is asked of them, and the host's memory is the device's."""

import ctypes
import enum
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

from ....executors.contract.call import Scalar
from ....golden.conversion import readings
from ....golden.dtypes import DTYPES, DType
from ....golden.layout import FORMATS, Layout
from ....golden.tensors import torch
from ..messages import TroubleError, Value
from ..values import TORCH_DTYPES, our_dtype, torch_dtype

_ACL_NAMES = {"float32": "FLOAT", "float64": "DOUBLE", "bfloat16": "BF16"}
_OTHER_DTYPES = {"ACL_DT_UNDEFINED": -1, "ACL_STRING": 13, "ACL_INT4": 29, "ACL_UINT1": 30, "ACL_COMPLEX32": 33}
BY_CODE = {dtype.code: dtype for dtype in DTYPES}

AclFormat: Any = enum.IntEnum(  # type: ignore[misc]
    "AclFormat", {f"ACL_FORMAT_{name}": code for name, code in {"UNDEFINED": -1, **FORMATS}.items()}
)
AclDataType: Any = enum.IntEnum(  # type: ignore[misc]
    "AclDataType", {f"ACL_{_ACL_NAMES.get(d.name, d.name.upper())}": d.code for d in DTYPES} | _OTHER_DTYPES
)


class AclrtMemcpyKind(enum.IntEnum):
    ACL_MEMCPY_HOST_TO_HOST = 0
    ACL_MEMCPY_HOST_TO_DEVICE = 1
    ACL_MEMCPY_DEVICE_TO_HOST = 2
    ACL_MEMCPY_DEVICE_TO_DEVICE = 3


AclTensor, AclTensorList, AclScalar, AclScalarList, AclIntArray, AclFloatArray, AclBoolArray = (
    type(f"Acl{name}", (ctypes.Structure,), {"_fields_": [("unused", ctypes.c_int64)]})
    for name in ("Tensor", "TensorList", "Scalar", "ScalarList", "IntArray", "FloatArray", "BoolArray")
)
TensorPtr: Any = ctypes.POINTER(AclTensor)
Int64 = ctypes.c_int64

TORCH_TO_ACLTYPE = {str(theirs): AclDataType(ours.code) for ours, theirs in TORCH_DTYPES.items()}
TorchDtype_to_AclDtype = {theirs: AclDataType(ours.code) for ours, theirs in TORCH_DTYPES.items()}
ACLTYPE_TO_TORCH = {code: dtype for dtype, code in TorchDtype_to_AclDtype.items()}
PYTYPE_TO_ACLTYPE = {word: AclDataType(d.code) for d in DTYPES for word in (d.name, *d.aliases)}
PYTYPE_TO_ACLTYPE["int"] = AclDataType["ACL_INT64"]
PYTYPE_TO_CTYPE: dict[str, Any] = {
    **{
        f"{sign}int{bits}{ending}": getattr(ctypes, f"c_{sign}int{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
        for ending in ("", "_t")
    },
    **dict.fromkeys(("bool", "attr_bool"), ctypes.c_bool),
    **dict.fromkeys(("float", "float32", "fp32"), ctypes.c_float),
    **dict.fromkeys(("double", "float64", "fp64"), ctypes.c_double),
    "int": ctypes.c_int64,
    "string": ctypes.c_char_p,
}


@dataclass(eq=False)
class DeviceTensor:
    """What an aclTensor handle stands for."""

    tensor: torch.Tensor
    format: int
    storage: tuple[int, ...] | None = None
    is_fresh: bool = False  # allocated for an output, and holding nothing
    name: str = ""


# By address. The pointer is kept so that its address is not given out again.
_handles: dict[int, tuple[Any, DeviceTensor | Value]] = {}


def new_handle(kind: Any, meaning: DeviceTensor | Value) -> Any:
    pointer = ctypes.pointer(kind())
    _handles[ctypes.addressof(pointer.contents)] = (pointer, meaning)
    return pointer


def forget_handles() -> None:
    _handles.clear()


def meaning_of(argument: Any) -> Any:
    """What a package or a pointer stands for, None for a null pointer, and anything else itself."""
    if isinstance(argument, AclTensorStruct):
        argument = argument.tensor
    elif isinstance(argument, AclTensorlistStruct):
        argument = argument.tensorlist
    if not isinstance(argument, ctypes._Pointer | ctypes.c_void_p):
        return argument
    address = ctypes.cast(argument, ctypes.c_void_p).value
    if address and address not in _handles:
        raise TroubleError("not_supported", "the executor passes a pointer into its own memory")
    return _handles[address][1] if address else None


@dataclass(eq=False)
class AclTensorStruct:
    tensor: Any
    addr: Any = None
    shape: Any = None
    dtype: Any = None
    pytensor: Any = None


@dataclass(eq=False)
class AclTensorlistStruct:
    tensorlist: Any
    tensors: Sequence[Any] = ()


def tensor_package(held: DeviceTensor) -> AclTensorStruct:
    tensor = held.tensor
    address, dtype = ctypes.c_void_p(tensor.data_ptr()), AclDataType(our_dtype(tensor.dtype).code)
    return AclTensorStruct(new_handle(AclTensor, held), address, tensor.shape, dtype, tensor)


def scalar_handle(value: Any, dtype: DType) -> Any:
    held = Scalar(dtype, readings(value if isinstance(value, bool | int | float | complex) else value.item(), dtype)[0])
    return new_handle(AclScalar, Value("aclScalar*", held))


def _plain(value: Any) -> Any:
    return getattr(value, "value", value)


def _create_list(members: Sequence[Any]) -> Any:
    """The first member says what kind of list it is."""
    meanings = [meaning_of(member) for member in members]
    first = next((meaning for meaning in meanings if meaning is not None), None)
    if isinstance(first, DeviceTensor):
        return AclTensorlistStruct(new_handle(AclTensorList, Value("aclTensorList*", meanings)), list(members))
    if isinstance(first, Value):
        return new_handle(AclScalarList, Value("aclScalarList*", [meaning and meaning.value for meaning in meanings]))
    values = [_plain(meaning) for meaning in meanings]
    if isinstance(_plain(first), bool):
        return new_handle(AclBoolArray, Value("aclBoolArray*", values))
    if isinstance(_plain(first), float):
        return new_handle(AclFloatArray, Value("aclFloatArray*", values))
    return new_handle(AclIntArray, Value("aclIntArray*", values))


def _create_tensor(*arguments: Any) -> Any:
    dims, rank, code, strides, offset, format_code, storage_dims, storage_rank, address = map(_plain, arguments)
    shape, storage, dtype = tuple(dims[:rank]), tuple(storage_dims[:storage_rank]), BY_CODE[code]
    layout = Layout(tuple(strides[:rank]), offset, storage)
    if 0 in shape:
        tensor = torch.empty(shape, dtype=torch_dtype(dtype))
    else:
        memory = (ctypes.c_char * dtype.nbytes(layout.span(shape)[1] + 1)).from_address(address)
        tensor = torch.frombuffer(memory, dtype=torch_dtype(dtype)).as_strided(shape, layout.strides, offset)
    return new_handle(AclTensor, DeviceTensor(tensor, format_code, storage))


def _copy(target: Any, room: Any, source: Any, count: Any, kind: Any) -> int:
    ctypes.memmove(target, source, min(_plain(room), _plain(count)))
    return 0


class _Library(SimpleNamespace):
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name.startswith(("aclDestroy", "aclrtSynchronize")):
            return lambda *arguments: 0
        raise TroubleError("not_supported", f"the executor calls CANN's {name} itself")


def _array_maker(kind: Any) -> Any:
    return lambda values, count: new_handle(kind, Value(f"a{kind.__name__[1:]}*", list(values[: _plain(count)])))


nnopbase = _Library(
    aclCreateTensor=_create_tensor,
    create_x_list=_create_list,
    create_acl_scalar=lambda value, code: scalar_handle(value, BY_CODE[_plain(code)]),
    **{f"aclCreate{kind.__name__[3:]}": _array_maker(kind) for kind in (AclIntArray, AclFloatArray, AclBoolArray)},
)
ascendcl = _Library(aclrtMemcpy=_copy)
aclnn = _Library()
acl = _Library(data_type_size=lambda code: BY_CODE[_plain(code)].itemsize)
