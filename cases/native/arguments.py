"""From the JSON of a case's arguments to the description of a call."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ...common.text import suggest
from ...executors.contract.call import Call, Scalar, Tensor
from ...executors.contract.operator import Operator
from ...golden.conversion import fits, readings
from ...golden.data import CLASSES, ORDINARY_DATA, Choice, Data, Given, Named, Normal, Uniform, encode_exactly, sample
from ...golden.dtypes import FLOAT32, FP6, Array, DType, Number, dtype_named
from ...golden.layout import Layout, Shape, format_named, layout_named, strided
from ..coerce import coerce
from ..errors import CaseFileError, shown, within
from ..fields import integer, list_of, name_of, number, real, required, table, text_of
from .keys import DATA_KEYS, LAYOUT_KEYS, SCALAR_KEYS, TENSOR_KEYS

# A CANN shape has room for 25 dimensions.
MAX_RANK = 25
MAX_LIST_LENGTH = 10_000
_MAX_ELEMENTS = 2**58


def read_call(op: Operator, written: Any, key: str) -> Call:
    """`key` seeds the scalars that are given as a range."""
    with within('"args"'):
        written = table(written, op.parameters, f'{{"{op.tensors[0]}": ...}}')
    args: dict[str, Any] = {}
    for name in sorted(op.parameters, key=lambda name: name not in op.tensors):
        if name not in written:
            if name not in op.pure_outputs and name not in op.optional:
                raise CaseFileError(f'the argument "{name}" is missing. The prototype is {op.prototype}')
            continue
        with within(f'"{name}"'):
            args[name] = _argument(op, name, written[name], _lead_dtype(op, args), f"{key}/{name}")
    call = op.call(args)
    for (name, _), tensor in call.slots(op.tensors):
        with within(f'"{name}"'):
            check_tensor(tensor)
    return call


def _lead_dtype(op: Operator, args: dict[str, Any]) -> DType:
    lead = args.get(op.tensors[0])
    lead = next(iter(lead), None) if isinstance(lead, list) else lead
    return lead.dtype if isinstance(lead, Tensor) else FLOAT32


def _argument(op: Operator, name: str, value: Any, lead: DType, key: str) -> Any:
    parameter = op.parameters[name]
    if value is None and parameter.is_pointer:
        return None

    def tensor(written: Any) -> Any:
        return _output_fields(written) if name in op.pure_outputs else _input(written, op.data.get(name))

    match parameter.kind:
        case "tensor":
            return tensor(_single(value))
        case "tensors" if name in op.pure_outputs and isinstance(value, dict) and "count" not in value:
            return tensor(value)
        case "tensors":
            return _members(value, lambda member, index: tensor(member))
        case "scalar":
            return _scalar(op, _single(value), lead, key)
        case "scalars":
            return _members(value, lambda member, index: _scalar(op, member, lead, f"{key}/{index}"))
        case "ints" if name in op.lengths and not isinstance(value, list):
            return [coerce(parameter, real(value))] * op.lengths[name]
        case "ints" | "floats" | "bools":
            return [coerce(parameter, real(item)) for item in list_of(value)]
        case "int" | "float" | "bool":
            return coerce(parameter, real(value))
        case "dtype":
            return dtype_named(name_of(value))
    return value if value == "" else text_of(value)


def _single(value: Any) -> Any:
    if isinstance(value, dict) and "count" in value:
        raise CaseFileError('"count" is only for arguments that are lists')
    return value


def _members(value: Any, read: Callable[[Any, int], Any]) -> list[Any]:
    members: list[Any] = []
    entries = [value] if isinstance(value, dict) else list_of(value)
    for written in entries:
        count = integer(written.get("count", 1), 0, MAX_LIST_LENGTH) if isinstance(written, dict) else 1
        if len(members) + count > MAX_LIST_LENGTH:
            raise CaseFileError(f"the list is longer than the limit of {MAX_LIST_LENGTH:,}")
        for _ in range(count):
            with within(f"member {len(members)}"):
                members.append(None if written is None else read(written, len(members)))
    return members


def _output_fields(value: Any) -> dict[str, Any]:
    """Whatever is left out follows from the contract."""
    written = table(value, TENSOR_KEYS, '{"dtype": "float16", "shape": [2, 3]}')
    if written.keys() & DATA_KEYS.keys():
        raise CaseFileError('an output takes no data. Its values go under "expect".')
    return _fields(written)


def _fields(written: dict[str, Any]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, read in _FIELD_READERS.items():
        if key in written:
            with within(f'"{key}"'):
                fields[key] = read(written[key])
    if isinstance(fields.get("layout"), dict):
        with within('"layout"'):
            fields["layout"] = _strides(fields["layout"], fields.get("shape"))
    return fields


def _input(value: Any, usual: Data | None) -> Tensor:
    written = table(value, TENSOR_KEYS, '{"dtype": "float16", "shape": [2, 3]}')
    dtype = dtype_named(name_of(required(written, "dtype")))
    sources = [key for key in DATA_KEYS if key in written]
    if len(sources) > 1:
        raise CaseFileError(f'"{sources[0]}" and "{sources[1]}" both give the data. Keep one of them.')
    data = usual
    if sources == ["values"]:
        with within('"values"'):
            bits = literal(written["values"], dtype)
        written = {"shape": list(bits.shape), **written}
        data = Given(bits.reshape(-1))
    elif sources:
        with within(f'"{sources[0]}"'):
            data = _data(sources[0], written[sources[0]], dtype)
    required(written, "shape")
    tensor = Tensor(**_fields(written), data=ORDINARY_DATA if data is None else data)
    if isinstance(data, Given) and len(data.bits) != tensor.size:
        raise CaseFileError(f"there are {len(data.bits)} values, and the shape {list(tensor.shape)} has {tensor.size}")
    if isinstance(data, Given) and tensor.placement.overlaps(tensor.shape):
        raise CaseFileError('elements of this layout share memory, so they cannot each have their own "values"')
    return tensor


def read_shape(value: Any) -> Shape:
    if len(list_of(value)) > MAX_RANK:
        raise CaseFileError(f"a tensor can have at most {MAX_RANK} dimensions")
    try:
        return tuple(integer(extent, 0) for extent in value)
    except CaseFileError as error:
        raise CaseFileError(f"{error}, in {shown(value)}. Sizes are whole numbers from 0 up.") from None


def _layout(value: Any) -> Any:
    if isinstance(value, dict):
        return table(value, LAYOUT_KEYS, "")
    name = name_of(value).lower()
    layout_named(name, ())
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
    "format": lambda value: format_named(name_of(value)),
}


def check_tensor(tensor: Tensor) -> None:
    """Refuse what could not be built."""
    if tensor.dtype in FP6:
        raise CaseFileError(f"{tensor.dtype} is only for scalars")
    if max(math.prod(extent or 1 for extent in tensor.shape), tensor.placement.size) > _MAX_ELEMENTS:
        raise CaseFileError(f"the shape {list(tensor.shape)} is more than 64 bits can address")
    if tensor.dtype.bits == 4 and not tensor.placement.is_dense(tensor.shape):
        raise CaseFileError(f"{tensor.dtype} lies two to a byte, so it must be contiguous")
    if tensor.size and not isinstance(tensor.layout, str):
        first, last = tensor.layout.span(tensor.shape)
        if first < 0 or last >= tensor.layout.size:
            raise CaseFileError(f"the view reaches from {first} to {last}, in a storage of {tensor.layout.size}")


def _data(source: str, value: Any, dtype: DType) -> Data:
    if source == "data":
        if (name := name_of(value).lower()) not in CLASSES:
            hint = suggest(value, CLASSES) or f" The classes are {', '.join(CLASSES)}."
            raise CaseFileError(f"unknown class of values {shown(value)}.{hint}")
        return Named(name)
    if source in ("fill", "choice"):
        values = [value] if source == "fill" else list_of(value)
        if not 0 < len(values) <= MAX_LIST_LENGTH:
            raise CaseFileError(f"there must be 1 to {MAX_LIST_LENGTH:,} values to choose from")
        return Choice(tuple(held(item, dtype) for item in values))
    pair = [real(item) for item in list_of(value)]
    if len(pair) != 2 or any(math.isnan(item) for item in pair):
        raise CaseFileError(f"expected two numbers, and found {shown(value)}")
    if source == "normal":
        if not all(map(math.isfinite, pair)) or pair[1] < 0:
            raise CaseFileError(f"expected a finite mean and deviation, and found {shown(value)}")
        return Normal((pair[0], pair[0]), (pair[1], pair[1]))
    if pair[0] > pair[1]:
        raise CaseFileError(f"the range {shown(value)} runs backwards")
    if not dtype.is_inexact and (pair[1] < dtype.limits[0] or pair[0] > dtype.limits[1]):
        raise CaseFileError(f"{dtype} holds nothing in the range {shown(value)}")
    return Uniform(*pair)


def held(value: Any, dtype: DType) -> Number:
    """The written number, rounded to the dtype. One that the dtype cannot hold is a mistake."""
    found = number(value)
    if not _can_hold(dtype, found):
        raise CaseFileError(f"{dtype} cannot hold {shown(value)}")
    if dtype.kind == "float" and isinstance(found, int):
        found = float(found)
    return readings(found, dtype)[0]


def _can_hold(dtype: DType, value: Number) -> bool:
    if dtype.kind == "bool" and value not in (0, 1):
        return False
    if not isinstance(value, float):
        return fits(value, dtype)
    if dtype.is_inexact:
        # A float type's largest value is usually written with too few digits.
        return fits(value * (1 - 1e-7), dtype)
    return value.is_integer() and fits(value, dtype)


def literal(value: Any, dtype: DType) -> Array:
    """The bits of nested lists, in their shape."""
    shape, level = [], [value]
    while level and isinstance(level[0], list):
        if any(not isinstance(item, list) or len(item) != len(level[0]) for item in level):
            raise CaseFileError("the lists at one depth differ in length")
        shape.append(len(level[0]))
        level = [child for item in level for child in item]
    bits = encode_exactly([held(item, dtype) for item in level], dtype) if level else np.empty(0, dtype.storage)
    return bits.reshape(read_shape(shape))


def _scalar(op: Operator, value: Any, lead: DType, key: str) -> Scalar:
    written = table(value, SCALAR_KEYS, "") if isinstance(value, dict) else {"value": value}
    if ("value" in written) == ("range" in written):
        raise CaseFileError('a scalar needs either a "value" or a "range"')
    if "dtype" in written:
        dtype = dtype_named(name_of(written["dtype"]))
    else:
        dtype = op.scalar_dtype(lead, number(written.get("value", 0)))
    if "range" in written:
        return Scalar(dtype, sample(_data("range", written["range"], dtype), dtype, key))
    return Scalar(dtype, held(written["value"], dtype))
