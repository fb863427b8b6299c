"""ATK's input descriptors: their types, dtypes and `range_values`."""

import marshal
import math
import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal

from msgspec import Struct

from ...common.text import printable, suggest
from ...executors.contract.call import Scalar, Tensor
from ...golden.conversion import readings
from ...golden.data import Choice, Data, Normal, Stream, Uniform, sample
from ...golden.dtypes import BOOL, DType, Number, dtype_named
from ..errors import CaseFileError, shown, within
from ..fields import as_list, integer, name_of, real, required, text_of
from ..native.arguments import check_tensor
from ..native.tensor_data import MAX_RANK, read_shape

Kind = Literal["tensor", "scalar", "attr"]
_KINDS: tuple[Kind, ...] = ("tensor", "scalar", "attr")
_TYPES = {f"{kind}{ending}": kind for kind in _KINDS for ending in ("", "s", "_tuple", "_list")}
_SPELLINGS = {"int": "int64", "attr_bool": "bool", "hf32": "float32", "str": "string"}
HINT = "non_param"
# Their values are taken as they are written.
_PLAIN_DTYPES = ("string", HINT, "torch_dtype", "torch_layout", "torch_memory_format", "slice", "ellipsis")
# ATK builds these with its own code, which is not described.
UNBUILDABLE = ("coo", "load_tensor_data", "transformer", "atb_customize", "sample")
_INTERVAL = re.compile(r"\s*([\[(])([^,]+),([^,]+)([\])])\s*")


class Descriptor(Struct, frozen=True, gc=False):
    """`options` holds what the value may be: each a `Tensor`, the `Data` of a number, or a plain value or None."""

    name: str
    type: str
    kind: Kind
    dtype: DType | str
    options: tuple[Any, ...]
    nbytes: int
    written: dict[str, Any]

    def draw(self, key: str) -> Any:
        """A `Tensor`, a `Scalar`, or a plain value."""
        position = int(Stream(key).draw(1, 4)[0]) % len(self.options) if len(self.options) > 1 else 0
        option = self.options[position]
        if isinstance(option, Data) and isinstance(self.dtype, DType):
            return Scalar(self.dtype, sample(option, self.dtype, key))
        return option


class Input(Struct, frozen=True, gc=False):
    """One argument: a single descriptor, or a group of them."""

    members: tuple[Descriptor, ...]
    is_group: bool

    @property
    def name(self) -> str:
        return self.members[0].name if self.members else ""

    @property
    def is_hint(self) -> bool:
        """For executors only, and never an argument."""
        return bool(self.members) and self.members[0].dtype == HINT

    def draw(self, key: str) -> Iterator[Any]:
        return (member.draw(f"{key}/{index}") for index, member in enumerate(self.members))


class InputReader:
    """The cases of a file repeat their descriptors, so each is read once."""

    def __init__(self) -> None:
        self._descriptors: dict[bytes, Descriptor] = {}
        self._data: dict[tuple[str, DType, bool], Data] = {}

    def inputs(self, written: Any) -> tuple[Input, ...]:
        if written is None:
            return ()
        if not isinstance(written, list | dict):
            raise CaseFileError(f"expected a list of inputs, and found {shown(written)}")
        found: list[Input] = []
        for entry in as_list(written):
            try:
                members = tuple(map(self._descriptor, as_list(entry)))
            except (ValueError, OverflowError) as error:
                first = as_list(entry)[0]
                name = isinstance(first, dict) and first.get("name")
                raise CaseFileError(f"input {shown(name) if name else len(found) + 1}: {error}") from None
            found.append(Input(members, isinstance(entry, list) or members[0].type not in _KINDS))
        return tuple(found)

    def _descriptor(self, written: Any) -> Descriptor:
        key = marshal.dumps(written, 2)  # quicker than repr, and it too tells 1 from true
        if key not in self._descriptors:
            self._descriptors[key] = self._read(written)
        return self._descriptors[key]

    def _read(self, written: Any) -> Descriptor:
        if not isinstance(written, dict):
            raise CaseFileError(f"expected a descriptor or a list of them, and found {shown(written)}")
        name, type_name = written.get("name") or "", _word(text_of(required(written, "type")))
        if not isinstance(name, str):
            raise CaseFileError(f"expected some text as the name, and found {shown(name)}")
        if type_name not in _TYPES:
            hint = suggest(type_name, _TYPES) or " The types are tensor, scalar and attr, and their groups."
            raise CaseFileError(f"unknown type {shown(type_name)}.{hint}")
        kind, dtype = _TYPES[type_name], _dtype(text_of(required(written, "dtype")))
        options = self._options(written, kind, dtype)
        nbytes = options[0].nbytes if isinstance(options[0], Tensor) else 0
        return Descriptor(name and printable(name), type_name, kind, dtype, tuple(options), nbytes, written)

    def _options(self, written: dict[str, Any], kind: Kind, dtype: DType | str) -> Sequence[Any]:
        values = required(written, "range_values")
        only = _unwrapped(values)
        if only == "default" or dtype in UNBUILDABLE:
            return [None]
        if isinstance(dtype, str):
            if kind == "tensor":
                raise CaseFileError(f"a tensor cannot have the dtype {dtype}")
            return _plain_values(values, dtype)
        if kind == "tensor" and only == "null":
            return [Tensor(dtype, (0,))]
        if only in (None, "null"):
            return [None]
        if kind == "tensor":
            return self._tensors(dtype, required(written, "shape"), values)
        return [self._range(one, dtype, upper_included=True) for one in _alternatives(values)]

    def _tensors(self, dtype: DType, written_shape: Any, values: Any) -> list[Tensor]:
        is_plain = _is_plain_shape(written_shape)
        shape = tuple(written_shape) if is_plain else read_shape(written_shape)
        tensors = [Tensor(dtype, shape, self._range(one, dtype, upper_included=False)) for one in _alternatives(values)]
        if not is_plain or dtype.bits < 8:
            check_tensor(tensors[0])
        return tensors

    def _range(self, values: Any, dtype: DType, upper_included: bool) -> Data:
        key = (repr(values), dtype, upper_included)
        if key not in self._data:
            with within('"range_values"'):
                self._data[key] = _data(values, dtype, upper_included)
        return self._data[key]


def _is_plain_shape(shape: Any) -> bool:
    """A checkout has hundreds of thousands of shapes, and nearly all are beyond doubt."""
    if type(shape) is not list or len(shape) > MAX_RANK:
        return False
    return all(type(extent) is int and extent > 0 for extent in shape) and math.prod(shape) < 2**48


def _unwrapped(values: Any) -> Any:
    return values[0] if isinstance(values, list) and len(values) == 1 else values


@cache
def _word(text: str) -> str:
    return name_of(text).lower()


@cache
def _dtype(name: str) -> DType | str:
    word = _word(name)
    word = _SPELLINGS.get(word, word)
    if word in _PLAIN_DTYPES or word in UNBUILDABLE:
        return word
    return dtype_named(word.removesuffix("_t").removesuffix("_fixed"))


def _alternatives(values: Any) -> list[Any]:
    nested = isinstance(values, list) and values and all(isinstance(value, list | dict) for value in values)
    return values if nested else [values]


def _plain_values(values: Any, dtype: str) -> list[Any]:
    if dtype == "ellipsis":
        return [...]
    if dtype == "slice":
        bounds = [as_list(one) for one in _alternatives(values)]
        if not all(1 <= len(one) <= 3 for one in bounds):
            raise CaseFileError(f"expected a slice such as [0, 8, 2], and found {shown(values)}")
        return [slice(*(None if bound is None else integer(bound) for bound in one)) for one in bounds]
    words = as_list(values)
    if not words:
        raise CaseFileError('"range_values" is empty')
    if dtype == HINT:
        return words
    if dtype == "string":
        if any(isinstance(word, list | dict) for word in words):
            raise CaseFileError(f"expected some text, and found {shown(values)}")
        return [word if word is None else str(word) for word in words]
    names = [text_of(word).removeprefix("torch.") for word in words]
    return list(map(dtype_named, names)) if dtype == "torch_dtype" else list(names)


def _data(values: Any, dtype: DType, upper_included: bool) -> Data:
    if isinstance(values, dict):
        return _normal(values)
    only = _unwrapped(values)
    if isinstance(only, str) and (interval := _INTERVAL.fullmatch(only)):
        return _interval(interval, dtype)
    numbers = [real(value) for value in as_list(values)]
    if not numbers:
        raise CaseFileError("the list is empty")
    if len(numbers) != 2 or numbers[0] == numbers[1] or any(map(math.isnan, numbers)):
        return Choice(tuple(_clamped(value, dtype) for value in numbers))
    low, high = sorted(numbers)
    if dtype is BOOL:
        return Uniform(0, 1)
    if dtype.is_inexact or upper_included or math.isinf(high):
        return Uniform(low, high)
    return Uniform(low, math.ceil(high) - 1)


def _normal(values: dict[str, Any]) -> Normal:
    if values.get("name", "nd") != "nd":
        raise CaseFileError(f'unknown distribution {shown(values["name"])}. The normal one is "nd".')
    ranges = (required(values, key) for key in ("mean", "std"))
    mean, deviation = (sorted(map(real, as_list(one))) for one in ranges)
    if not mean or not deviation or not all(map(math.isfinite, mean + deviation)):
        raise CaseFileError(f"expected finite ranges for the mean and the deviation, and found {shown(values)}")
    return Normal((mean[0], mean[-1]), (deviation[0], deviation[-1]))


def _interval(found: re.Match[str], dtype: DType) -> Uniform:
    """An open end moves inward by a step of the dtype, so that rounding cannot reach it."""
    low, high = real(found[2]), real(found[3])
    if not low <= high:
        raise CaseFileError(f"the interval {shown(found[0])} is empty")

    def step(bound: float, is_open: bool) -> float:
        if not is_open or math.isinf(bound):
            return 0
        return max(abs(bound) * dtype.part.epsilon, dtype.part.smallest_normal) if dtype.is_inexact else 1

    low, high = low + step(low, found[1] == "("), high - step(high, found[4] == ")")
    return Uniform(low, max(low, high))


def _clamped(value: float, dtype: DType) -> Number:
    if dtype.is_inexact and not math.isfinite(value):
        return dtype.round(value)
    low, high = dtype.limits
    if dtype is BOOL and math.isfinite(value):
        return bool(value)
    inside = 0 if math.isnan(value) else max(low, min(value, high))
    return readings(float(inside) if dtype.is_inexact else inside, dtype)[0]
