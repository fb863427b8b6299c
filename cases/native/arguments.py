"""From the JSON of a case's arguments to the description of a call."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

from msgspec import structs

from ...common.text import suggest
from ...executors.contract.call import Call, Memory, Scalar, Tensor
from ...executors.contract.described import Described
from ...executors.contract.following import unstated_data
from ...executors.contract.operator import Operator
from ...golden.data import Given, Stored, sample
from ...golden.dtypes import DTYPE_BY_CODE, FLOAT32, FP6, INT4, DType, dtype_named
from ...golden.fractals import FRACTAL_LAYOUTS, NZ
from ...golden.layout import LAYOUTS, Layout, Shape, format_named, format_numbered, strided
from ..coerce import coerce
from ..errors import CaseFileError, within
from ..fields import integer, list_of, name_of, number, real, required, table, text_of
from .keys import DATA_KEYS, LAYOUT_KEYS, MEMORY_KEYS, SCALAR_KEYS, TENSOR_KEYS
from .tensor_data import MAX_LIST_LENGTH, fitted, held, read_data, read_range, read_shape, shape_of

_MAX_ELEMENTS = 2**58


def read_call(op: Operator, written: Any, key: str, folder: Path = Path()) -> Call:
    """`key` seeds the scalars that are given as a range. Data files are named from `folder`."""
    with within('"args"'):
        written = table(written, op.parameters, f'{{"{next(iter(op.parameters), "self")}": ...}}')
    args: dict[str, Any] = {}
    for name in sorted(op.parameters, key=lambda name: name not in op.tensors):
        if name not in written:
            if not _follows_from_contract(op, name) and name not in op.optional:
                advice = " With no contract to follow from, outputs are given too." if name in op.pure_outputs else ""
                raise CaseFileError(f'the argument "{name}" is missing.{advice} The prototype is {op.prototype}')
            continue
        with within(f'"{name}"'):
            args[name] = _argument(op, name, written[name], _lead_dtype(op, args), f"{key}/{name}", folder)
    call = op.call(args)
    for name in op.tensors:
        with within(f'"{name}"'):
            for tensor in call.members(name):
                check_tensor(tensor, op, name)
    return call


def _follows_from_contract(op: Operator, name: str) -> bool:
    return name in op.pure_outputs and not isinstance(op, Described)


def _lead_dtype(op: Operator, args: dict[str, Any]) -> DType:
    lead = args.get(op.tensors[0]) if op.tensors else None
    lead = next(iter(lead), None) if isinstance(lead, list) else lead
    if isinstance(lead, dict):  # an output, whose other fields follow from the contract
        return lead.get("dtype", FLOAT32)
    return lead.dtype if isinstance(lead, Tensor) else FLOAT32


def _argument(op: Operator, name: str, value: Any, lead: DType, key: str, folder: Path) -> Any:
    parameter = op.parameters[name]
    if value is None and parameter.is_pointer:
        return None

    def tensor(written: Any) -> Any:
        if _follows_from_contract(op, name):
            return _output_fields(written, name in op.fractals)
        return _whole_tensor(op, name, written, folder)

    match parameter.kind:
        case "tensor":
            return tensor(_single(value))
        case "tensors" if _follows_from_contract(op, name) and isinstance(value, dict) and "count" not in value:
            return tensor(value)
        case "tensors":
            return _members(value, lambda member, index: tensor(member), by_index=False)
        case "scalar":
            return _scalar(op, _single(value), lead, key)
        case "scalars":
            return _members(value, lambda member, index: _scalar(op, member, lead, f"{key}/{index}"), by_index=True)
        case "ints" if name in op.lengths and not isinstance(value, list):
            return [coerce(parameter, real(value))] * op.lengths[name]
        case "ints" | "floats" | "bools":
            return [coerce(parameter, real(item)) for item in list_of(value)]
        case "int" | "float" | "bool":
            return coerce(parameter, real(value))
        case "dtype":
            return _dtype_or_code(value)
    return value if isinstance(value, str) else text_of(value)


def _dtype_or_code(value: Any) -> DType | int:
    """Some operators take ACL_DT_UNDEFINED, which is -1, for "as the input"."""
    if not isinstance(value, int):
        return dtype_named(name_of(value))
    return DTYPE_BY_CODE.get(value) or integer(value, -1, 2**31 - 1)


def _single(value: Any) -> Any:
    if isinstance(value, dict) and "count" in value:
        raise CaseFileError('"count" is only for arguments that are lists')
    return value


def _members(value: Any, read: Callable[[Any, int], Any], by_index: bool) -> list[Any]:
    """Unless members differ `by_index`, an entry with a count is read once."""
    members: list[Any] = []
    entries = [value] if isinstance(value, dict) else list_of(value)
    for written in entries:
        count = integer(written.get("count", 1), 0, MAX_LIST_LENGTH) if isinstance(written, dict) else 1
        if len(members) + count > MAX_LIST_LENGTH:
            raise CaseFileError(f"the list is longer than the limit of {MAX_LIST_LENGTH:,}")
        for repeat in range(count):
            if repeat and not by_index:
                members.append(members[-1])
                continue
            with within(f"member {len(members)}"):
                members.append(None if written is None else read(written, len(members)))
    return members


def _output_fields(value: Any, takes_fractals: bool) -> dict[str, Any]:
    """Whatever is left out follows from the contract."""
    written = table(value, TENSOR_KEYS, '{"dtype": "float16", "shape": [2, 3]}')
    if written.keys() & DATA_KEYS.keys():
        raise CaseFileError('an output takes no data. Its values go under "expect".')
    return _fields(written, takes_fractals)


def _fields(written: dict[str, Any], takes_fractals: bool) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, read in _FIELD_READERS.items():
        if key in written:
            with within(f'"{key}"'):
                fields[key] = read(written[key])
    if isinstance(fields.get("layout"), dict):
        with within('"layout"'):
            fields["layout"] = _strides(fields["layout"], fields.get("shape"))
    if takes_fractals and fields.get("format") == NZ:
        fields.setdefault("layout", "nz")
    if fields.get("layout") in FRACTAL_LAYOUTS:
        fields.setdefault("format", NZ)
    return fields


def _whole_tensor(op: Operator, name: str, value: Any, folder: Path) -> Tensor:
    written = table(value, TENSOR_KEYS, '{"dtype": "float16", "shape": [2, 3]}')
    dtype = dtype_named(name_of(required(written, "dtype")))
    data = read_data(written, dtype, folder)
    if isinstance(data, Given | Stored) and "shape" not in written:
        written = {"shape": list(shape_of(data, dtype)), **written}
    required(written, "shape")
    fields = _fields(written, name in op.fractals)
    fields.setdefault("format", op.usual_format(len(fields["shape"])))
    tensor = Tensor(**fields, data=data or unstated_data(op, name))
    if not isinstance(op, Described):
        return fitted(tensor, by_storage=False)
    return fitted(_with_room(tensor), by_storage=tensor.is_blocked)


def _with_room(tensor: Tensor) -> Tensor:
    """A call is replayed as it was made, and llama.cpp, for one, leaves the offset out of the storage's shape."""
    if isinstance(tensor.layout, str) or not tensor.size:
        return tensor
    beyond = tensor.layout.span(tensor.shape)[1] + 1 - tensor.layout.size
    return structs.replace(tensor, layout=structs.replace(tensor.layout, beyond=max(beyond, 0)))


def _memory(value: Any) -> Memory:
    written = table(value, MEMORY_KEYS, '{"name": "qkv", "at": 0}')
    return Memory(text_of(required(written, "name")), integer(written.get("at", 0), 0, _MAX_ELEMENTS))


def _format(value: Any) -> str:
    if isinstance(value, str) and not name_of(value).removeprefix("-").isdecimal():
        return format_named(name_of(value))
    return format_numbered(integer(value, -1, 2**31 - 1))


def _layout(value: Any) -> Any:
    if isinstance(value, dict):
        return table(value, LAYOUT_KEYS, "")
    name = name_of(value).lower()
    names = [*LAYOUTS, *FRACTAL_LAYOUTS]
    if name not in names:
        hint = suggest(name, names) or f" The layouts are {', '.join(names)}."
        raise CaseFileError(f'unknown layout "{name}".{hint}')
    return name


def _strides(written: dict[str, Any], shape: Shape | None) -> Layout:
    strides = tuple(integer(stride) for stride in list_of(required(written, "strides")))
    if shape is None or len(strides) != len(shape):
        raise CaseFileError('"strides" needs a "shape" of the same length beside the layout')
    layout = strided(shape, strides, integer(written.get("offset", 0), 0))
    return Layout(strides, layout.offset, read_shape(written["storage"])) if "storage" in written else layout


_FIELD_READERS: dict[str, Callable[[Any], Any]] = {
    "dtype": lambda value: dtype_named(name_of(value)),
    "shape": read_shape,
    "layout": _layout,
    "format": _format,
    "memory": _memory,
}


def check_tensor(tensor: Tensor, op: Operator | None = None, name: str = "") -> None:
    """Refuse what could not be built."""
    if tensor.dtype in FP6:
        raise CaseFileError(f"{tensor.dtype} is only for scalars")
    if max(math.prod(extent or 1 for extent in tensor.shape), tensor.placement.size) > _MAX_ELEMENTS:
        raise CaseFileError(f"the shape {list(tensor.shape)} is more than 64 bits can address")
    is_quantised_input = op is not None and name not in op.written and (tensor.dtype is INT4 or name in op.fractals)
    if tensor.is_packed_with_gaps and not isinstance(op, Described) and not is_quantised_input:
        raise CaseFileError(f"{tensor.dtype} lies two to a byte, so it must be contiguous")
    if tensor.size and not isinstance(tensor.layout, str):
        first, last = tensor.layout.span(tensor.shape)
        if first < 0 or last >= tensor.layout.size:
            raise CaseFileError(f"the view reaches from {first} to {last}, in a storage of {tensor.layout.size}")


def _scalar(op: Operator, value: Any, lead: DType, key: str) -> Scalar:
    written = table(value, SCALAR_KEYS, "") if isinstance(value, dict) else {"value": value}
    if ("value" in written) == ("range" in written):
        raise CaseFileError('a scalar needs either a "value" or a "range"')
    if "dtype" in written:
        dtype = dtype_named(name_of(written["dtype"]))
    else:
        dtype = op.scalar_dtype(lead, number(written.get("value", 0)))
    if "range" in written:
        return Scalar(dtype, sample(read_range(written["range"], dtype), dtype, key))
    return Scalar(dtype, held(written["value"], dtype))
