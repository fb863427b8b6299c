"""Runs an operator's golden: promotes and widens the operands, in slabs so that memory stays small."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np

from ...golden.compare import Piece
from ...golden.conversion import readings
from ...golden.data import encode_exactly
from ...golden.dtypes import BOOL, UINT64, Array, DType
from ...golden.layout import Shape, slabs
from ...golden.targets import Scope, Target
from ...golden.tensors import HALVES, NATIVE, as_integers, cast, from_bits, to_array, to_bits, torch
from . import leeway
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
    operands: Callable[[torch.Tensor], torch.Tensor] | None = None  # applied once they have their common dtype


class Reference:
    """`inputs` holds the bits of each input tensor, in its shape. Outputs in `toleranced` keep their wide values."""

    def __init__(
        self, op: Operator, call: Call, inputs: Mapping[Slot, Array], target: Target, toleranced: frozenset[str]
    ) -> None:
        self.op, self.call, self.inputs, self.target, self.toleranced = op, call, inputs, target, toleranced
        self._primary = _Variant(op.golden, op.compute, op.converts)
        self._one_dtype = len(set(call.dtypes(*(name for name in op.tensors if name not in op.fixed)))) == 1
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
                    piece = Piece(starts[slot], flat, self._scale(slot, golden, scales), others)
                    piece.unspecified = cache(partial(self._unspecified, evaluate, slot, piece.scale))
                    yield slot, piece
                    starts[slot] += len(flat)

    @property
    def _moves(self) -> bool:
        """Whether bits go unchanged from the inputs to the outputs."""
        return self.op.precision == "moves" and self._one_dtype

    def _applies(self, scope: Scope) -> bool:
        return any(scope.covers(*candidate) for candidate in self.target.candidates)

    def _working_dtype(self) -> DType:
        return (self.op.compute and self.op.compute(self.call)) or self.call.lead.dtype

    def _evaluate(self, member: int | None, slab: tuple[slice, ...], rank: int, variant: _Variant) -> dict[str, Any]:
        lead = self.call.lead
        common = variant.compute(self.call) if variant.compute else None
        moved = self._moves and (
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
        if spec.dtype is UINT64 and all(dtype.is_inexact for dtype in self.call.dtypes(*self.op.written)):
            tensor = tensor.view(torch.uint64)  # it is held as int64, which torch can do more with
        if common is not None and slot[0] not in self.op.fixed:
            tensor = cast(tensor, common, variant.round_once)
        if variant.operands:
            tensor = variant.operands(tensor)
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
        was_moved = self._moves and not (golden.is_floating_point() or golden.is_complex())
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
        accumulates = self.op.precision == "accumulates"
        if slot[0] not in self.toleranced or (scale is None and not accumulates and not golden.is_complex()):
            return None
        underflows = accumulates and self._applies(Scope(on=self.op.flushes))
        return to_array(leeway.full_scale(golden, scale, accumulates, self._working_dtype() if underflows else None))

    def _unspecified(self, evaluate: Callable[[_Variant], dict[str, Any]], slot: Slot, scale: Array | None) -> Array:
        golden, output = evaluate(self._primary)[slot[0]], self.output(slot).dtype
        mask = torch.zeros(golden.shape, dtype=torch.bool)
        for entry in filter(self._applies, self.op.unspecified):
            mask |= evaluate(replace(self._primary, golden=partial(entry.where, self.call)))[slot[0]]
        if golden.dtype is torch.int32 and self._applies(leeway.INEXACT_NARROWING):
            mask |= leeway.narrows_inexactly(golden, output)
        flat = to_array(mask)
        if slot[0] in self.toleranced:
            flat |= leeway.may_overflow(to_array(golden.abs().double()), scale, self._working_dtype(), output)
        return flat

    def _alternatives(self, evaluate: Callable[[_Variant], dict[str, Any]], slot: Slot) -> Iterator[Array]:
        op = self.op
        variants = [self._primary] + [
            _Variant(other.golden or op.golden, other.compute or op.compute, _first(other.converts, op.converts))
            for other in op.alternatives
            if self._applies(other)
        ]
        if self.target.saturates:
            variants += [replace(variant, operands=leeway.saturated) for variant in variants]
        flushes = slot[0] in self.toleranced or op.precision == "exact"
        flushes = flushes and self._applies(Scope(on=op.flushes))
        if flushes:
            variants += [replace(variant, operands=leeway.flushed) for variant in variants if not variant.operands]
        mixed = len({tensor.dtype for tensor in self.call.members(*op.tensors)}) > 1
        for base, round_once in itertools.product(variants, (False, True) if mixed else (False,)):
            converted = [(s, dtype) for name, dtype in base.converts.items() for s in self.call.members(name)]
            for reading in range(max((len(readings(s.value, dtype(self.call))) for s, dtype in converted), default=1)):
                variant = replace(base, round_once=round_once, reading=reading)
                if variant == self._primary and not flushes:
                    continue
                golden = evaluate(variant)[slot[0]]
                if variant != self._primary:
                    yield self._flat(slot, golden, variant)
                if flushes:
                    yield self._flat(slot, leeway.flushed(golden, self._working_dtype()), variant)
        if op.may_saturate and self._working_dtype().kind == "int":
            wrapped, real = (
                evaluate(replace(self._primary, operands=to))[slot[0]] for to in (None, torch.Tensor.double)
            )
            for golden in leeway.saturations(wrapped, real, self.output(slot).dtype):
                yield self._flat(slot, golden, self._primary)


def _first(preferred: Any, fallback: Any) -> Any:
    return fallback if preferred is None else preferred


def _cut_shape(shape: Shape, slab: tuple[slice, ...]) -> Shape:
    return (*(len(range(extent)[part]) for extent, part in zip(shape, slab, strict=False)), *shape[len(slab) :])
