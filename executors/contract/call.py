"""The arguments of one call, described without their data."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from msgspec import Struct

from ...common.text import suggest
from ...golden.data import ORDINARY_DATA, Data
from ...golden.dtypes import DType, Number
from ...golden.fractals import FRACTAL_LAYOUTS, NZ, fractals_named
from ...golden.layout import PLAIN_FORMATS, Layout, Shape, layout_named

# A tensor of a call: the name of its parameter, and its position if that is a list.
Slot = tuple[str, int | None]


class Memory(Struct, frozen=True):
    """The tensors of a call that give the same name lie in one allocation."""

    name: str
    at: int = 0  # the byte of the allocation at which the tensor's storage starts


class Tensor(Struct, frozen=True):
    dtype: DType
    shape: Shape
    data: Data = ORDINARY_DATA
    layout: str | Layout = "contiguous"
    format: str = "ND"
    memory: Memory | None = None

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def placement(self) -> Layout:
        if not isinstance(self.layout, str):
            return self.layout
        if self.in_fractals:
            return fractals_named(self.layout, self.shape, self.dtype.bits)
        return layout_named("contiguous" if self.layout in FRACTAL_LAYOUTS else self.layout, self.shape)

    @property
    def in_fractals(self) -> bool:
        """Whether it is laid out as FRACTAL_NZ says, and does not merely carry that tag. Only matrices can be."""
        return self.layout in FRACTAL_LAYOUTS and self.rank >= 2

    @property
    def is_contiguous(self) -> bool:
        return self.layout == "contiguous" or self.placement.is_row_major(self.shape)

    @property
    def is_channels_last(self) -> bool:
        return (self.format, self.rank) in (("NHWC", 4), ("NDHWC", 5))

    @property
    def is_blocked(self) -> bool:
        """Whether it really lies in a private format, so that its strides do not say where its elements are."""
        return self.format not in PLAIN_FORMATS and isinstance(self.layout, Layout)

    @property
    def is_packed_with_gaps(self) -> bool:
        """Whether its elements lie two to a byte, and not simply one after the other."""
        return self.dtype.bits == 4 and not self.in_fractals and not self.placement.is_dense(self.shape)

    @property
    def nbytes(self) -> int:
        """Of the whole storage."""
        return self.dtype.nbytes(self.size if self.layout == "contiguous" else self.placement.size)

    def __str__(self) -> str:
        layout = self.layout if isinstance(self.layout, str) else f"strides {list(self.layout.strides)}"
        details = [word for word in (layout, self.format) if word not in ("contiguous", "ND")]
        if self.in_fractals and self.format == NZ:
            details = [layout]
        if self.memory:
            details.append(f"in {self.memory.name}+{self.memory.at}")
        return " ".join([f"{self.dtype}{list(self.shape)}", *details])


class Scalar(Struct, frozen=True):
    dtype: DType
    value: Number  # exactly as the dtype holds it

    def __str__(self) -> str:
        return f"{self.dtype}({self.value})"


class UnknownArgument(AttributeError):
    """A function of the call has misspelt a name."""


class Call:
    """Each argument is an attribute, named as in the prototype: a `Tensor`, a `Scalar`, a list, a value or None."""

    def __init__(self, args: dict[str, Any], lead: Tensor | None) -> None:
        self.__dict__.update(args)
        self.args = args
        self._lead = lead

    def __getattr__(self, name: str) -> Any:
        raise UnknownArgument(f'the call has no argument "{name}".{suggest(name, vars(self).get("args", ()))}')

    @property
    def lead(self) -> Tensor:
        """The first tensor, whose dtype and rank the contract speaks of."""
        if self._lead is None:
            raise ValueError("the call has no first tensor")
        return self._lead

    def members(self, *names: str) -> list[Any]:
        """The tensors or scalars that these arguments hold, singly or in lists."""
        found: list[Any] = []
        for name in names:
            value = self.args.get(name)
            if isinstance(value, list):
                found += [member for member in value if member is not None]
            elif value is not None:
                found.append(value)
        return found

    def dtypes(self, *names: str) -> list[DType]:
        """Of these arguments' tensors and scalars, or the arguments themselves where they name a dtype."""
        return [member if isinstance(member, DType) else member.dtype for member in self.members(*names)]

    def slots(self, names: Iterable[str]) -> Iterator[tuple[Slot, Any]]:
        for name in names:
            value = self.args.get(name)
            if isinstance(value, list):
                yield from (((name, index), member) for index, member in enumerate(value) if member is not None)
            elif value is not None:
                yield (name, None), value

    def __str__(self) -> str:
        return ", ".join(f"{name}={_describe(value)}" for name, value in self.args.items())


def slot_text(slot: Slot) -> str:
    return slot[0] if slot[1] is None else f"{slot[0]}[{slot[1]}]"


def _describe(value: Any) -> str:
    if not isinstance(value, list):
        return "null" if value is None else str(value)
    limit = 3 if value and isinstance(value[0], Tensor | Scalar) else 16
    shown = [_describe(member) for member in value[:limit]]
    if len(value) > limit:
        shown.append(f"... {len(value)} in all")
    return f"[{', '.join(shown)}]"
