"""Prepares a golden's arguments: cut to one slab, promoted and widened."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...golden.conversion import readings
from ...golden.data import encode_exactly
from ...golden.dtypes import BOOL, UINT64, Array, DType
from ...golden.layout import Shape
from ...golden.tensors import HALVES, NATIVE, as_integers, cast, from_bits, torch
from .call import Call, Scalar, Slot, Tensor
from .operator import Operator
from .registry import is_shipped

Slab = tuple[slice, ...]

# A larger piece that cannot be cut is moved as integers, since widening it would double the memory.
_LARGEST_WIDENED = 1 << 20
_WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}


@dataclass(frozen=True)
class Variant:
    """One way to compute a result that is right."""

    golden: Callable[..., Any]
    compute: Callable[[Call], DType | None] | None
    converts: Mapping[str, Callable[[Call], DType]]
    round_once: bool = False
    reading: int = 0  # which of a converted scalar's correct roundings is taken
    adjust: Callable[[torch.Tensor], torch.Tensor] | None = None  # for the operands, once they have their common dtype


def cut_shape(shape: Shape, slab: Slab) -> Shape:
    cut = [len(range(extent)[part]) for extent, part in zip(shape, slab, strict=False)]
    return (*cut, *shape[len(slab) :])


class Operands:
    """For one slab of outputs of this `shape`. `member` is their position, if they belong to lists."""

    def __init__(
        self, op: Operator, call: Call, inputs: Mapping[Slot, Array], member: int | None, shape: Shape, slab: Slab
    ) -> None:
        self._op, self._call, self._inputs = op, call, inputs
        self._member, self._shape, self._slab = member, shape, slab
        self._common_dtypes: dict[Callable[[Call], DType | None], DType | None] = {}
        moves = op.precision == "moves" and not op.gathers
        self.as_bits = moves and self._have_one_dtype() and self._cannot_be_widened()

    def _have_one_dtype(self) -> bool:
        promoted = (name for name in self._op.tensors if name not in self._op.fixed)
        return len(set(self._call.dtypes(*promoted))) == 1

    def _cannot_be_widened(self) -> bool:
        lead = self._call.lead
        # A crop may leave the output and the input far apart in size.
        size = max(math.prod(cut_shape(shape, self._slab)) for shape in (self._shape, lead.shape))
        return lead.dtype not in NATIVE or lead.dtype is BOOL or size > _LARGEST_WIDENED

    def arguments(self, variant: Variant) -> list[Any]:
        inputs = [self._argument(name, variant) for name in self._op.inputs]
        return [*inputs, *self._slab] if self._op.gathers else inputs

    def _argument(self, name: str, variant: Variant) -> Any:
        value = self._call.args[name]
        if isinstance(value, DType):
            return NATIVE.get(value, value)
        if value is None or name not in (*self._op.tensors, *self._op.scalars):
            return value
        if not isinstance(value, list):
            return self._operand((name, None), value, variant)
        if self._member is not None and not self._op.gathers:
            return self._operand((name, self._member), value[self._member], variant)
        return [self._operand(slot, member, variant) for slot, member in self._call.slots([name])]

    def _operand(self, slot: Slot, stated: Tensor | Scalar, variant: Variant) -> Any:
        if isinstance(stated, Tensor):
            tensor = self._tensor(slot, stated.dtype, variant)
            return tensor.movedim(-1, 1) if self._op.tagged and stated.is_channels_last else tensor
        return self._scalar(slot[0], stated, variant)

    def _tensor(self, slot: Slot, dtype: DType, variant: Variant) -> torch.Tensor:
        op, bits = self._op, self._in_slab(slot[0], self._elements(slot))
        if not is_shipped(op):
            bits = bits.copy()  # a user's golden may work in place, and the device is reading these very bytes
        is_promoted = slot[0] not in op.fixed
        if self.as_bits and is_promoted:
            return as_integers(bits)
        tensor = from_bits(bits, dtype)
        if dtype is UINT64 and not op.gathers and self._needs_unsigned_values():
            tensor = tensor.view(torch.uint64)  # it is held as int64, which torch can do more with
        common = self._common_dtype(variant.compute) if variant.compute else None
        if common is not None and is_promoted:
            tensor = cast(tensor, common, variant.round_once)
        if variant.adjust:
            tensor = variant.adjust(tensor)
        return tensor if op.gathers else self._widened(tensor)

    def _common_dtype(self, compute: Callable[[Call], DType | None]) -> DType | None:
        """Found once, since it may look at every member of a list of thousands."""
        if compute not in self._common_dtypes:
            self._common_dtypes[compute] = compute(self._call)
        return self._common_dtypes[compute]

    def _needs_unsigned_values(self) -> bool:
        """An integer result has the same bits if uint64 is read as signed. A float, a truth or an order does not."""
        op, call = self._op, self._call
        gives_truth = op.output_dtype(op.written[0], call) is BOOL
        gives_order = op.precision == "exact" and bool(op.properties)
        return gives_truth or gives_order or all(output.is_inexact for output in call.dtypes(*op.written))

    def as_laid_out(self, name: str, result: Any) -> Any:
        """Goldens have their channels second, wherever the output's format puts them."""
        stated = self._call.args[name]
        is_moved = self._op.tagged and isinstance(stated, Tensor) and stated.is_channels_last
        if is_moved and isinstance(result, torch.Tensor) and result.dim() == stated.rank:
            return result.movedim(1, -1)
        return result

    def _elements(self, slot: Slot) -> Array:
        """A tensor that is to be reformatted comes as its whole storage."""
        bits = self._inputs[slot]
        if not self._op.reformats or slot[0] not in self._op.written:
            return bits
        tensor = self._call.args[slot[0]]
        return tensor.placement.view(bits.reshape(-1), tensor.shape)

    def output(self, name: str, bits: Array, dtype: DType) -> torch.Tensor:
        """A copy of what the device gave, held as an input of that dtype would be."""
        if self.as_bits and name not in self._op.fixed:
            return as_integers(bits.copy())
        return self._widened(from_bits(bits.copy(), dtype))

    def _widened(self, tensor: torch.Tensor) -> torch.Tensor:
        if tensor.dtype in HALVES:
            return tensor.float()
        if self._op.precision in ("moves", "exact"):
            return tensor
        return tensor.to(_WIDER.get(tensor.dtype, tensor.dtype))

    def _in_slab(self, name: str, bits: Array) -> Array:
        """Dimensions line up from the last, and one of length 1 serves every slab, as in broadcasting."""
        if self._op.rows and self._slab:
            axis = self._op.rows(self._call).get(name)
            return bits if axis is None else bits[(*[slice(None)] * axis, *self._slab)]
        if self._op.gathers:
            return bits
        lacking = max(len(self._shape) - bits.ndim, 0)
        pairs = zip(self._slab[lacking:], bits.shape, strict=False)
        cuts = tuple(slice(None) if extent == 1 else part for part, extent in pairs)
        return bits[cuts] if cuts else bits

    def _scalar(self, name: str, scalar: Scalar, variant: Variant) -> Any:
        if name not in variant.converts:
            return scalar.value
        dtype = variant.converts[name](self._call)
        values = readings(scalar.value, dtype)
        value = values[min(variant.reading, len(values) - 1)]
        return as_integers(encode_exactly([value], dtype)).item() if self.as_bits else value
