"""A TTK case, as its row states it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msgspec import Struct

from ...executors.contract.call import Tensor
from ...golden.standards.ttk import Closeness
from ...golden.targets import Target, product_of_short_name, short_name_of


class Operand(Struct, frozen=True):
    """A tensor, or a scalar as a tensor of rank 0."""

    tensor: Tensor
    span: tuple[float, ...]  # the lowest value, the highest, and others that must occur


# What a row gives for one parameter.
Entry = Operand | list[Operand | None] | None


class Registered(Struct, frozen=True):
    """A name in a plug-in's file."""

    path: Path
    name: str


class Plugins(Struct, frozen=True):
    """What is registered for one operator. The class in `spec` outranks the two functions."""

    spec: Registered | None = None
    golden: Registered | None = None
    inputs: Registered | None = None

    @property
    def modules(self) -> tuple[Path, ...]:
        return tuple(dict.fromkeys(one.path for one in (self.spec, self.golden, self.inputs) if one))


class TtkCase(Struct, frozen=True):
    file: Path
    name: str
    op: str
    tensors: tuple[Entry, ...]  # in the prototype's order, outputs included
    nulls: dict[int, tuple[Any, Any]]  # the dtype and the format that are written for each null among them
    scalars: tuple[Entry, ...]
    attributes: dict[str, Any]
    outputs: tuple[int, ...]  # positions in `tensors`; empty where the parameters' names are to tell
    in_place: tuple[int, ...]
    socs: tuple[str, ...]  # those that it is for, and with a leading "-" those that it is not for
    closeness: Closeness
    cells: dict[str, str]  # as written, for a plug-in to read
    plugins: Plugins

    def operands(self) -> Iterator[Operand]:
        for entry in (*self.tensors, *self.scalars):
            yield from filter(None, members_of(entry))

    @property
    def nbytes(self) -> int:
        return sum(operand.tensor.nbytes for operand in self.operands())

    @property
    def has_private_format(self) -> bool:
        return any(operand.tensor.is_blocked for operand in self.operands())

    def is_for(self, target: Target) -> bool:
        """With no device, every case is."""
        if not target.has_cann:
            return True
        # A chip that we do not know may be any of those whose names we do not know.
        product = target.product if target.product_known else None
        excluded = [product_of_short_name(soc[1:]) for soc in self.socs if soc.startswith("-")]
        if product is not None and product in excluded:
            return False
        return not self._included() or product in map(product_of_short_name, self._included())

    def soc_on(self, target: Target) -> str:
        """The short name of the chip that a plug-in is to compute for."""
        if self._included() and not target.product_known:
            return self._included()[0]
        return short_name_of(target.product)

    def _included(self) -> list[str]:
        return [soc for soc in self.socs if not soc.startswith("-")]


def members_of(entry: Entry) -> list[Operand | None]:
    return entry if isinstance(entry, list) else [entry]
