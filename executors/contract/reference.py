"""Runs an operator's golden: promotes and widens the operands, in slabs so that memory stays small."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ...golden.compare import Piece
from ...golden.conversion import readings
from ...golden.data import encode_exactly
from ...golden.dtypes import BOOL, Array, DType
from ...golden.layout import Shape, slabs
from ...golden.targets import Target
from ...golden.tensors import HALVES, NATIVE, as_integers, cast, from_bits, to_array, to_bits, torch
from .call import Call, Scalar, Slot, Tensor
from .operator import Operator
from .rules import independent_dims

SLAB = 1 << 17
# A larger piece that cannot be cut is moved as integers, since widening it would double the memory.
_LARGEST_WIDENED = 1 << 20
_WIDER = {torch.float32: torch.float64, torch.complex64: torch.complex128}


class GoldenError(Exception):
    """The golden raised, or returned something other than the contract states."""


@dataclass(frozen=True)
class _Variant:
    golden: Callable[..., Any]
    compute: Callable[[Call], DType | None] | None
    converts: Mapping[str, Callable[[Call], DType]]
    round_once: bool = False
    reading: int = 0


class Reference:
    """`inputs` holds the bits of each input tensor, in its shape. Outputs in `toleranced` keep their wide values."""

    def __init__(
        self, op: Operator, call: Call, inputs: Mapping[Slot, Array], target: Target, toleranced: frozenset[str]
    ) -> None:
        self.op, self.call, self.inputs, self.target, self.toleranced = op, call, inputs, target, toleranced
        self._primary = _Variant(op.golden, op.compute, op.converts)
        due = op.output_shapes(call)
        # For an operator that reshapes its output, this is corrected once the golden has run.
        self.shapes: dict[Slot, Shape] = {
            slot: due[slot[0]] if slot[1] is None else due[slot[0]][slot[1]] for slot, _ in call.slots(op.written)
        }

    def pieces(self) -> Iterator[tuple[Slot, Piece]]:
        """Each output's golden, in row-major order."""
        for member in dict.fromkeys(index for _, index in self.shapes):
            slots = [slot for slot in self.shapes if slot[1] == member]
            shape = self.shapes[slots[0]]
            if not self.op.reshapes and all(0 in self.shapes[slot] for slot in slots):
                continue
            starts = dict.fromkeys(slots, 0)
            for slab in slabs(shape, independent_dims(self.op, self.call, len(shape)), SLAB):
                evaluate = partial(self._evaluate, member, slab, len(shape))
                goldens, scales = evaluate(self._primary), self._scales(member, slab, len(shape))
                for slot in slots:
                    golden = self._checked(slot, slab, goldens[slot[0]])
                    others = partial(self._alternatives, evaluate, slot)
                    flat = self._flat(slot, golden, self._primary)
                    yield slot, Piece(starts[slot], flat, self._scale(slot, golden, scales), others)
                    starts[slot] += len(flat)

    def _evaluate(self, member: int | None, slab: tuple[slice, ...], rank: int, variant: _Variant) -> dict[str, Any]:
        lead = self.call.lead
        common = variant.compute(self.call) if variant.compute else None
        moved = self.op.precision == "moves" and (
            lead.dtype not in NATIVE or lead.dtype is BOOL or self._piece_size(member, slab) > _LARGEST_WIDENED
        )
        args = []
        for name in self.op.inputs:
            value, kind = self.call.args[name], self.op.parameters[name].kind
            if kind in ("tensor", "tensors", "scalar", "scalars") and value is not None:
                operands = [
                    self._tensor(slot, spec, slab, rank, common, moved, variant)
                    if isinstance(spec, Tensor)
                    else self._scalar(name, spec, moved, variant)
                    for slot, spec in self._operands(name, member)
                ]
                value = operands if isinstance(value, list) and member is None else operands[0]
            args.append(NATIVE.get(value, value) if isinstance(value, DType) else value)
        try:
            results = variant.golden(*args)
        except MemoryError:
            raise
        except Exception as error:
            if "DefaultCPUAllocator" in str(error):
                raise MemoryError from None
            raise GoldenError(f"the golden raised {type(error).__name__}: {error}") from error
        results = results if isinstance(results, tuple | list) else [results]
        if len(results) != len(self.op.written):
            raise GoldenError(f"the golden returned {len(results)} results for {len(self.op.written)} outputs")
        return dict(zip(self.op.written, results, strict=True))

    def _operands(self, name: str, member: int | None) -> list[tuple[Slot, Any]]:
        value = self.call.args[name]
        if member is not None and isinstance(value, list):
            return [((name, member), value[member])]
        return list(self.call.slots([name]))

    def _piece_size(self, member: int | None, slab: tuple[slice, ...]) -> int:
        """Of the larger of the output and the first input, which a crop may leave far apart."""
        shapes = (self.shapes[self.op.written[0], member], self.call.lead.shape)
        return max(math.prod(_cut_shape(shape, slab)) for shape in shapes)

    def _tensor(
        self,
        slot: Slot,
        spec: Tensor,
        slab: tuple[slice, ...],
        rank: int,
        common: DType | None,
        moved: bool,
        variant: _Variant,
    ) -> torch.Tensor:
        bits = self.inputs[slot]
        # Dimensions line up from the last, as in broadcasting.
        own = slab[max(rank - bits.ndim, 0) :]
        if own:
            bits = bits[
                tuple(part if extent != 1 else slice(None) for part, extent in zip(own, bits.shape, strict=False))
            ]
        if moved and slot[0] not in self.op.fixed:
            return as_integers(bits)
        tensor = from_bits(bits, spec.dtype)
        if common is not None and slot[0] not in self.op.fixed:
            tensor = cast(tensor, common, variant.round_once)
        if tensor.dtype in HALVES:
            return tensor.float()
        return tensor if self.op.precision in ("moves", "exact") else tensor.to(_WIDER.get(tensor.dtype, tensor.dtype))

    def _scalar(self, name: str, spec: Scalar, moved: bool, variant: _Variant) -> Any:
        if name not in variant.converts:
            return spec.value
        dtype = variant.converts[name](self.call)
        values = readings(spec.value, dtype)
        value = values[min(variant.reading, len(values) - 1)]
        return as_integers(encode_exactly([value], dtype)).item() if moved else value

    def _checked(self, slot: Slot, slab: tuple[slice, ...], golden: Any) -> torch.Tensor:
        if not isinstance(golden, torch.Tensor):
            raise GoldenError(f"the golden returned {type(golden).__name__} for {slot[0]}, not a tensor")
        if self.op.reshapes:
            self.shapes[slot] = tuple(golden.shape)
        elif golden.shape != _cut_shape(self.shapes[slot], slab):
            due = list(_cut_shape(self.shapes[slot], slab))
            raise GoldenError(f"the golden gave {slot[0]} the shape {list(golden.shape)}, and the contract {due}")
        return golden

    def _flat(self, slot: Slot, golden: torch.Tensor, variant: _Variant) -> Array:
        dtype = self.output(slot).dtype
        was_moved = self.op.precision == "moves" and not (golden.is_floating_point() or golden.is_complex())
        if was_moved and golden.element_size() == dtype.itemsize:
            bits = to_bits(golden, dtype)
            return dtype.decode(bits).astype(np.float64) if slot[0] in self.toleranced else bits
        if slot[0] not in self.toleranced:
            return to_bits(cast(golden, dtype, variant.round_once), dtype)
        values = to_array(golden)
        if dtype.kind == "complex":
            return values.astype(np.complex128, copy=False)
        return values if values.dtype.kind == "f" else values.astype(np.float64)

    def output(self, slot: Slot) -> Tensor:
        value = self.call.args[slot[0]]
        return value if slot[1] is None else value[slot[1]]

    def _scales(self, member: int | None, slab: tuple[slice, ...], rank: int) -> dict[str, Any]:
        if self.op.scale is None or not self.toleranced:
            return {}
        return self._evaluate(member, slab, rank, _Variant(self.op.scale, self.op.compute, self.op.converts))

    def _scale(self, slot: Slot, golden: torch.Tensor, scales: dict[str, Any]) -> Array | None:
        scale = scales.get(slot[0])
        if slot[0] not in self.toleranced or (scale is None and self.op.precision != "accumulates"):
            return None
        if scale is None:
            rows = torch.atleast_1d(golden).abs().double().nan_to_num(0, 0, 0)
            scale = rows.square().mean(-1, keepdim=True).sqrt().reshape(golden.shape[:-1] + (1,) * (golden.dim() > 0))
        # A scale that overflowed would allow anything.
        scale = torch.as_tensor(scale).abs().to(golden.real.dtype if golden.is_complex() else golden.dtype)
        return to_array(scale.nan_to_num(0, 0, 0).broadcast_to(golden.shape))

    def _alternatives(self, evaluate: Callable[[_Variant], dict[str, Any]], slot: Slot) -> Iterator[Array]:
        op = self.op
        variants = [self._primary] + [
            _Variant(other.golden or op.golden, other.compute or op.compute, _first(other.converts, op.converts))
            for other in op.alternatives
            if any(other.covers(*candidate) for candidate in self.target.candidates)
        ]
        mixed = len({tensor.dtype for tensor in self.call.members(*op.tensors)}) > 1
        for base, round_once in itertools.product(variants, (False, True) if mixed else (False,)):
            converted = [(s, dtype) for name, dtype in base.converts.items() for s in self.call.members(name)]
            for reading in range(max((len(readings(s.value, dtype(self.call))) for s, dtype in converted), default=1)):
                variant = _Variant(base.golden, base.compute, base.converts, round_once, reading)
                if variant != self._primary:
                    yield self._flat(slot, evaluate(variant)[slot[0]], variant)


def _first(preferred: Any, fallback: Any) -> Any:
    return fallback if preferred is None else preferred


def _cut_shape(shape: Shape, slab: tuple[slice, ...]) -> Shape:
    return (*(len(range(extent)[part]) for extent, part in zip(shape, slab, strict=False)), *shape[len(slab) :])
