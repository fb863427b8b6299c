"""ATK's input descriptors: their types, dtypes and `range_values`."""

import marshal
import math
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, Literal

from msgspec import Struct

from ...common.text import printable, suggest
from ...executors.contract.call import Scalar, Tensor
from ...golden.data import FOLLOWING, Data, Given, Stream, sample
from ...golden.dtypes import DType, dtype_named
from ..errors import CaseFileError, shown
from ..fields import as_list, integer, name_of, required, text_of
from ..native.arguments import check_tensor
from ..native.tensor_data import MAX_RANK, literal, read_shape
from .arrays import Arrays, holds_every_element
from .executor_files import ExecutorFile
from .ranges import read_range, unwrapped

Kind = Literal["tensor", "scalar", "attr"]
_KINDS: tuple[Kind, ...] = ("tensor", "scalar", "attr")
_TYPES = {f"{kind}{ending}": kind for kind in _KINDS for ending in ("", "s", "_tuple", "_list")}
_SPELLINGS = {"int": "int64", "attr_bool": "bool", "hf32": "float32", "str": "string"}
HINT = "non_param"
# Their values are taken as they are written.
_PLAIN_DTYPES = ("string", HINT, "torch_dtype", "torch_layout", "torch_memory_format", "slice", "ellipsis")
# ATK builds these with its own code, which is not described.
UNBUILDABLE = ("coo", "load_tensor_data", "transformer", "atb_customize", "sample", "complex32")


class Descriptor(Struct, frozen=True, gc=False):
    """`options` holds what the value may be: each a `Tensor`, the `Data` of a number, or a plain value or None."""

    name: str
    type: str
    kind: Kind
    dtype: DType | str
    options: tuple[Any, ...]
    nbytes: int
    written: dict[str, Any]
    is_made_by_suite: bool = False  # its executor registers a class that makes values of this dtype

    def draw(self, key: str) -> Any:
        """A `Tensor`, a `Scalar`, or a plain value."""
        position = int(Stream(key).draw(1, 4)[0]) % len(self.options) if len(self.options) > 1 else 0
        option = self.options[position]
        if isinstance(option, Data) and isinstance(self.dtype, DType):
            return Scalar(self.dtype, sample(option, self.dtype, key))
        return option


class Input(Struct, frozen=True, gc=False):
    """One argument: a single descriptor, or a group of them."""

    members: tuple[Descriptor, ...]  # one for each value
    is_group: bool
    stated: tuple[Descriptor, ...]  # as the file has them, where one may hold a whole array
    is_null: bool = False  # a group that executors get as None
    doubt: str | None = None  # what to tell the user, if it could be read in another way

    @property
    def name(self) -> str:
        return self.stated[0].name if self.stated else ""

    @property
    def is_hint(self) -> bool:
        """For executors only, and never an argument."""
        return bool(self.stated) and self.stated[0].dtype == HINT

    @property
    def lacks_data(self) -> bool:
        """Only a contract can make up for that."""
        return any("range_values" not in member.written and not member.is_made_by_suite for member in self.stated)

    def draw(self, key: str) -> Iterator[Any]:
        return (member.draw(f"{key}/{index}") for index, member in enumerate(self.members))


class InputReader:
    """The cases of a file repeat their descriptors, so each is read once."""

    def __init__(self, arrays: Arrays, executors: Sequence[ExecutorFile] = ()) -> None:
        self._arrays, self._has_executor = arrays, bool(executors)
        self._suite_dtypes = {dtype for executor in executors for dtype in executor.dtypes}
        self._inputs: dict[bytes, Input] = {}
        self._descriptors: dict[bytes, Descriptor] = {}
        self._data: dict[tuple[bytes, str, bool], list[Data]] = {}

    def inputs(self, written: Any) -> tuple[Input, ...]:
        if written is None:
            return ()
        if not isinstance(written, list | dict):
            raise CaseFileError(f"expected a list of inputs, and found {shown(written)}")
        found: list[Input] = []
        for entry in as_list(written):
            key = fingerprint(entry)
            if key not in self._inputs:
                try:
                    self._inputs[key] = self._input(entry)
                except (ValueError, OverflowError) as error:
                    raise CaseFileError(f"input {_label(entry) or len(found) + 1}: {error}") from None
            found.append(self._inputs[key])
        return tuple(found)

    def _input(self, entry: Any) -> Input:
        stated = tuple(map(self._descriptor, entry)) if isinstance(entry, list) else (self._read(entry),)
        is_group = isinstance(entry, list) or stated[0].type not in _KINDS
        lone = stated[0] if len(stated) == 1 else None
        may_be_array = lone is not None and is_group and lone.kind == "attr"
        if not may_be_array and not all(member.options for member in stated):
            raise CaseFileError('"range_values": the list is empty')
        if is_group and stated and all(map(self._makes_group_null, stated)):
            return Input(stated, is_group, stated, is_null=True)
        if lone is None or lone.kind == "tensor" or not isinstance(lone.dtype, DType):
            return Input(stated, is_group, stated)
        elements, doubt = self._arrays.reading(lone.written["range_values"], lone.dtype, may_be_array)
        if elements is None:
            return Input(
                stated, is_group, stated, doubt=doubt and f"input {_label(entry) or 'without a name'}: {doubt}"
            )
        members = tuple(self._descriptor(lone.written | {"range_values": element}) for element in elements)
        return Input(members, is_group, stated)

    def _makes_group_null(self, member: Descriptor) -> bool:
        if member.options != (None,) or member.is_made_by_suite:
            return False
        # ATK leaves the None of a "default" in its list, and that is where executors look for it.
        return not (self._has_executor and unwrapped(member.written["range_values"]) == "default")

    def _descriptor(self, written: Any) -> Descriptor:
        key = fingerprint(written)
        if key not in self._descriptors:
            self._descriptors[key] = self._read(written)
        return self._descriptors[key]

    def _read(self, written: Any) -> Descriptor:
        if not isinstance(written, dict):
            raise CaseFileError(f"expected a descriptor or a list of them, and found {shown(written)}")
        name = written.get("name") or ""
        if not isinstance(name, str):
            raise CaseFileError(f"expected some text as the name, and found {shown(name)}")
        name = name and printable(name)
        type_name, kind = _type(text_of(required(written, "type")))
        dtype_name = text_of(required(written, "dtype"))
        if dtype_name in self._suite_dtypes:
            # An element takes a byte at least.
            nbytes = math.prod(written["shape"]) if _is_plain_shape(written.get("shape")) else 0
            return Descriptor(name, type_name, kind, dtype_name, (None,), nbytes, written, is_made_by_suite=True)
        dtype = _dtype(dtype_name)
        options = self._options(written, kind, dtype)
        nbytes = options[0].nbytes if options and isinstance(options[0], Tensor) else 0
        return Descriptor(name, type_name, kind, dtype, tuple(options), nbytes, written)

    def _options(self, written: dict[str, Any], kind: Kind, dtype: DType | str) -> Sequence[Any]:
        if "range_values" not in written and kind == "tensor" and isinstance(dtype, DType):
            return [Tensor(dtype, read_shape(required(written, "shape")), FOLLOWING)]
        values = required(written, "range_values")
        only = unwrapped(values)
        if isinstance(dtype, str):
            return _options_without_numbers(values, kind, dtype)
        if _is_absent(only):
            return [None]
        if kind != "tensor" and only == []:
            return []  # as for an array of no elements
        if kind != "tensor":
            return [None] if only == "null" else self._ranges(values, dtype, upper_included=True)
        if "null" in as_list(values):
            return [Tensor(dtype, (0,))]
        return self._tensors(dtype, required(written, "shape"), values)

    def _tensors(self, dtype: DType, written_shape: Any, values: Any) -> list[Tensor]:
        is_plain = _is_plain_shape(written_shape)
        shape = tuple(written_shape) if is_plain else read_shape(written_shape)
        if holds_every_element(values, dtype, shape):
            return [Tensor(dtype, shape, Given(literal(values, dtype)))]
        tensors = [Tensor(dtype, shape, data) for data in self._ranges(values, dtype, upper_included=False)]
        if not is_plain or dtype.bits < 8:
            check_tensor(tensors[0])
        return tensors

    def _ranges(self, values: Any, dtype: DType, upper_included: bool) -> list[Data]:
        key = (fingerprint(values), dtype.name, upper_included)
        if key not in self._data:
            try:
                self._data[key] = [read_range(one, dtype, upper_included) for one in _alternatives(values)]
            except (ValueError, OverflowError) as error:
                raise CaseFileError(f'"range_values": {error}') from None
        return self._data[key]


def fingerprint(value: Any) -> bytes:
    """Quicker than repr, and it too tells 1 from true."""
    return marshal.dumps(value, 2)


def _label(entry: Any) -> str:
    first = as_list(entry)[0]
    return shown(first["name"]) if isinstance(first, dict) and first.get("name") else ""


def _options_without_numbers(values: Any, kind: Kind, dtype: str) -> list[Any]:
    only = unwrapped(values)
    if only == "default" or dtype in UNBUILDABLE:
        return [None]
    # For text, "none" is a value like any other, such as a loss's reduction.
    if dtype.startswith("torch_") and _is_absent(only):
        return [None]
    if kind == "tensor":
        raise CaseFileError(f"a tensor cannot have the dtype {dtype}")
    return _plain_values(values, dtype)


def _is_plain_shape(shape: Any) -> bool:
    """A checkout has hundreds of thousands of shapes, and nearly all are beyond doubt."""
    if type(shape) is not list or len(shape) > MAX_RANK:
        return False
    return all(type(extent) is int and extent > 0 for extent in shape) and math.prod(shape) < 2**48


def _is_absent(value: Any) -> bool:
    """Also what Python's None becomes when a generator writes it as text."""
    return value is None or (isinstance(value, str) and value.strip().lower() in ("default", "none"))


@cache
def _type(written: str) -> tuple[str, Kind]:
    word = _word(written)
    if word not in _TYPES:
        hint = suggest(word, _TYPES) or " The types are tensor, scalar and attr, and their groups."
        raise CaseFileError(f"unknown type {shown(word)}.{hint}")
    return word, _TYPES[word]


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
