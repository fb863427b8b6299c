"""Runs an operator's golden, in slabs so that memory stays small, and gives each piece the contract's leeway."""

import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ...common.cores import in_order
from ...golden.compare import Piece
from ...golden.conversion import readings
from ...golden.dtypes import FLOAT64, Array, DType
from ...golden.layout import Shape, slabs
from ...golden.targets import Scope, Target
from ...golden.tensors import cast, to_array, to_bits, torch
from . import leeway, returned
from .call import Call, Slot, Tensor
from .chance import objection_to
from .operands import Operands, Slab, Variant, cut_shape
from .operator import Alternative, Operator, Property
from .quantised import has_no_code
from .registry import is_shipped
from .returned import GoldenError
from .rules import independent_dims

__all__ = ["SLAB", "GoldenError", "Reference"]

SLAB = 1 << 17
# Each slab of `rows` converts the other inputs whole, which only many rows make up for.
_SLAB_OF_ROWS = 1 << 21
# About so many elements go to another core at a time.
_TASK = 1 << 19
_NO_REPLACEMENT = Alternative()


class Reference:
    """`inputs` holds the bits of each input tensor, in its shape. Outputs in `toleranced` keep their wide values."""

    def __init__(
        self, op: Operator, call: Call, inputs: Mapping[Slot, Array], target: Target, toleranced: frozenset[str]
    ) -> None:
        self.op, self.call, self.inputs, self.target, self.toleranced = op, call, inputs, target, toleranced
        due = op.output_shapes(call)
        # For an operator that reshapes its output, this is corrected once the golden has run.
        self.shapes: dict[Slot, Shape] = {
            (name, index): due[name] if index is None else due[name][index]
            for (name, index), _ in call.slots(op.filled(call))
        }

    def pieces(self) -> Iterator[tuple[Slot, Piece]]:
        """Each output's golden, in row-major order."""
        size = sum(map(math.prod, self.shapes.values()))
        # A user's golden need not be safe in threads, and a shape that is corrected moves the pieces behind it.
        if size > _TASK and is_shipped(self.op) and not self.op.reshapes:
            for pieces in in_order(_pieces_of, self._tasks()):
                yield from pieces
            return
        for goldens, starts in self._slabs():
            yield from goldens.pieces(starts)

    def _tasks(self) -> Iterator[list["_Placed"]]:
        task, size = [], 0
        for goldens, starts in self._slabs():
            task.append((goldens, starts))
            size += sum(math.prod(goldens.shape(slot)) for slot in starts)
            if size >= _TASK:
                yield task
                task, size = [], 0
        if task:
            yield task

    def pieces_given(self, outputs: Mapping[Slot, Array]) -> Iterator[tuple[Slot, Piece]]:
        """The same for the outputs that have properties, given the flat bits that one launch left in every output."""
        for goldens, starts in self._slabs():
            yield from goldens.pieces_given(starts, outputs)

    @cached_property
    def properties(self) -> dict[str, list[Property]]:
        """Those that speak of this call, by their output."""
        found: dict[str, list[Property]] = {}
        for entry in self.op.properties:
            if self.applies(entry) and (entry.when is None or entry.when(self.call)):
                found.setdefault(self.op.aliases.get(entry.output, entry.output), []).append(entry)
        return found

    def entropy(self) -> float:
        """Of a random operator's result, in bits."""
        assert self.op.random is not None
        operands = Operands(self.op, self.call, self.inputs, None, next(iter(self.shapes.values())), ())
        arguments = operands.arguments(Variant(self.op.golden, self.op.compute, self.op.converts))
        found = returned.results_of("`entropy`", self.op.random.entropy, [self.call, *arguments], ["bits"])["bits"]
        return returned.checked_number("`entropy`", found)

    def _slabs(self) -> Iterator["_Placed"]:
        for member in dict.fromkeys(index for _, index in self.shapes):
            slots = [slot for slot in self.shapes if slot[1] == member]
            if not self.op.reshapes and all(0 in self.shapes[slot] for slot in slots):
                continue
            shape = self.shapes[slots[0]]
            starts = dict.fromkeys(slots, 0)
            for slab in self._cut(shape):
                goldens = _SlabGoldens(self, Operands(self.op, self.call, self.inputs, member, shape, slab), slab)
                yield goldens, {slot: at for slot, at in starts.items() if not (at and 0 in goldens.shape(slot))}
                if not slab:
                    break  # it is the whole
                starts = {slot: start + math.prod(goldens.shape(slot)) for slot, start in starts.items()}

    def _cut(self, shape: Shape) -> list[Slab]:
        if self.op.gathers:
            # The last is open, since another output may have more rows.
            step = max(_TASK // max(math.prod(shape[1:]), 1), 1)
            return [(slice(*ends),) for ends in itertools.pairwise([0, *range(step, shape[0], step), None])]
        if self.op.rows is None:
            return slabs(shape, independent_dims(self.op, self.call, len(shape)), SLAB)
        return slabs(shape, 1 if self.op.rows(self.call) else 0, _SLAB_OF_ROWS)

    def output(self, slot: Slot) -> Tensor:
        name, index = slot
        return self.call.args[name] if index is None else self.call.args[name][index]

    def applies(self, scope: Scope) -> bool:
        return any(scope.covers(*candidate) for candidate in self.target.candidates)

    @cached_property
    def replacement(self) -> Alternative:
        """What takes the place of the operator's own formula on this target. It is empty where nothing does."""
        for other in self.op.alternatives:
            is_certain = other.instead and all(other.covers(*candidate) for candidate in self.target.candidates)
            if is_certain and (other.when is None or other.when(self.call)):
                return other
        return _NO_REPLACEMENT

    @cached_property
    def operand_dtypes(self) -> list[DType]:
        numbers = [FLOAT64 for _ in self.op.names("float", "floats")]
        return [self.call.lead.dtype, *self.call.dtypes(*self.op.input_tensors, *self.op.scalars), *numbers]

    @cached_property
    def may_flush(self) -> bool:
        return self.applies(Scope(on=self.op.flushes))


class _Once:
    """As `functools.cache`, which takes longer to set up than a small golden does to compute."""

    def __init__(self, compute: Callable[[], Array]) -> None:
        self._compute = compute
        self._found: Array | None = None

    def __call__(self) -> Array:
        if self._found is None:
            self._found = self._compute()
        return self._found


class _SlabGoldens:
    """The results that are right for one slab. A piece keeps no tensors, and computes its leeway again on demand."""

    def __init__(
        self, reference: Reference, operands: Operands, slab: Slab, golden: Callable[..., Any] | None = None
    ) -> None:
        self._reference, self._operands, self._slab = reference, operands, slab
        self._op, self._call = reference.op, reference.call
        self._primary = Variant(self._op.golden, self._op.compute, self._op.converts)
        if reference.replacement is not _NO_REPLACEMENT:
            self._primary = self._variant_of(reference.replacement)
        if golden is not None:
            self._primary = replace(self._primary, golden=golden)

    def pieces(self, starts: Mapping[Slot, int]) -> list[tuple[Slot, Piece]]:
        results = self._results("the golden", self._primary)
        scale, scales = self._reference.replacement.scale or self._op.scale, {}
        if scale is not None and self._reference.toleranced:
            scales = self._results("`scale`", replace(self._primary, golden=scale))
        return [
            (slot, self._piece(slot, start, results[slot[0]], scales.get(slot[0]))) for slot, start in starts.items()
        ]

    def pieces_given(self, starts: Mapping[Slot, int], outputs: Mapping[Slot, Array]) -> Iterator[tuple[Slot, Piece]]:
        bits = {slot: outputs[slot][start : start + math.prod(self.shape(slot))] for slot, start in starts.items()}
        tensors = {
            slot[0]: self._operands.output(slot[0], own.reshape(self.shape(slot)), self._reference.output(slot).dtype)
            for slot, own in bits.items()
        }
        given = [tensors.get(name) for name in self._op.written]
        for slot, start in starts.items():
            if slot[0] in self._reference.properties:
                yield slot, self._piece_given(slot, start, bits[slot], given)

    def _piece_given(self, slot: Slot, start: int, bits: Array, given: list[Any]) -> Piece:
        """Without a `due`, an element that breaks no property is its own golden."""
        entries = self._reference.properties[slot[0]]
        dues = [entry for entry in entries if entry.due is not None]
        if len(dues) > 1:
            raise GoldenError(f'"{dues[0].name}" and "{dues[1].name}"', f"both say what is due in {slot[0]}")

        def golden(*inputs: Any) -> list[Any]:
            return [self._asked(dues[0], inputs, given)] * len(self._op.written)

        objections = dict(filter(None, (self._objection(entry, slot, given) for entry in entries)))
        is_toleranced = slot[0] in self._reference.toleranced
        if not (dues or objections or is_toleranced):
            return Piece(start, bits)
        source = _SlabGoldens(self._reference, self._operands, self._slab, golden) if dues else self
        [(_, piece)] = source.pieces({slot: start})
        for words, breaking in objections.items():
            if (unexcused := breaking & ~np.asarray(piece.unspecified(), bool)).any():
                piece.broken[words] = unexcused
        if not dues:
            own = self._reference.output(slot).dtype.decode(bits).astype(piece.golden.dtype) if is_toleranced else bits
            piece.golden = np.where(np.any(list(objections.values()), axis=0), piece.golden, own)
        return piece

    def _asked(self, entry: Property, inputs: tuple[Any, ...], given: list[Any]) -> Any:
        if not is_shipped(self._op):
            given = [None if tensor is None else tensor.clone() for tensor in given]  # it may work in place
        role = f'the property "{entry.name}"'
        return returned.results_of(role, entry.functions[0], [self._call, *inputs, *given], [entry.output])[
            entry.output
        ]

    def _objection(self, entry: Property, slot: Slot, given: list[Any]) -> tuple[str, Array] | None:
        """Words for a property that is broken, and the elements that break it. For a tally, all do."""
        if entry.holds is not None and (breaking := self._breaking(entry, slot, given)).any():
            return f'"{entry.name}"', breaking
        if entry.tally is not None:
            tally = self._asked(entry, tuple(self._operands.arguments(self._primary)), given)
            if objection := objection_to(tally, f'the property "{entry.name}"'):
                return f'"{entry.name}": {objection}', np.ones(math.prod(self.shape(slot)), bool)
        return None

    def _breaking(self, entry: Property, slot: Slot, given: list[Any]) -> Array:
        """The elements for which it does not hold, however the operands may be read."""
        shape = self.shape(slot)
        breaking = np.ones(math.prod(shape), bool)
        for variant in self._variants(self._flushes(slot)):
            found = self._asked(entry, tuple(self._operands.arguments(variant)), given)
            mask = returned.checked_mask(f'the property "{entry.name}"', slot[0], found, shape)
            breaking &= ~to_array(mask.expand(shape))
            if not breaking.any():
                break
        return breaking

    def _piece(self, slot: Slot, start: int, result: Any, own_scale: Any) -> Piece:
        if self._op.reshapes:
            self._take_shape(slot, returned.plain_tensor("the golden", slot[0], result))
        golden = self._checked("the golden", slot, result)
        flat, scale = self._flat(slot, golden), self._scale(slot, golden, own_scale)
        unspecified = _Once(partial(self._unspecified, slot, flat, golden.dtype, scale))
        if self._op.unspecified and not is_shipped(self._op):
            unspecified()  # or a mistake in a user's mask would lie hidden until some value is wrong
        return Piece(start, flat, scale, partial(self._alternatives, slot), unspecified)

    def _results(self, role: str, variant: Variant) -> dict[str, Any]:
        results = returned.results_of(role, variant.golden, self._operands.arguments(variant), self._op.written)
        return {name: self._operands.as_laid_out(name, result) for name, result in results.items()}

    def shape(self, slot: Slot) -> Shape:
        shape = self._reference.shapes[slot]
        return shape if self._op.reshapes else cut_shape(shape, self._slab)

    def _take_shape(self, slot: Slot, golden: torch.Tensor) -> None:
        room = self._reference.output(slot).size
        if golden.numel() > room:
            raise GoldenError("the golden", f"gave {slot[0]} {golden.numel():,} elements, and it has room for {room:,}")
        self._reference.shapes[slot] = tuple(golden.shape)

    def _checked(self, role: str, slot: Slot, result: Any) -> torch.Tensor:
        name, dtype = slot[0], self._reference.output(slot).dtype
        golden = returned.plain_tensor(role, name, result)
        returned.check_shape(role, name, golden, self.shape(slot))
        if not self._op.quantises(dtype):
            returned.check_kind(role, name, golden, dtype, self._reference.operand_dtypes, self._op.is_exact(dtype))
        return golden

    def _flat(self, slot: Slot, golden: torch.Tensor, round_once: bool = False) -> Array:
        """The output's bits where it is compared exactly, and else the unrounded values."""
        dtype, toleranced = self._reference.output(slot).dtype, slot[0] in self._reference.toleranced
        is_integer = not (golden.is_floating_point() or golden.is_complex())
        if self._operands.as_bits and is_integer and golden.element_size() == dtype.itemsize:
            bits = to_bits(golden, dtype)
            return dtype.decode(bits).astype(np.float64) if toleranced else bits
        if not toleranced and self._op.quantised and self._op.quantises(dtype):
            return self._op.quantised.bits(self._call, to_array(golden), dtype)
        if not toleranced:
            return to_bits(cast(golden, dtype, round_once), dtype)
        values = to_array(golden)
        if dtype.kind == "complex":
            return values.astype(np.complex128, copy=False)
        return values if values.dtype.kind == "f" else values.astype(np.float64)

    def _scale(self, slot: Slot, golden: torch.Tensor, own: Any) -> Array | None:
        accumulates = self._op.precision == "accumulates"
        needs_scale = own is not None or accumulates or golden.is_complex()
        if slot[0] not in self._reference.toleranced or not needs_scale:
            return None
        if own is not None:
            operands = partial(self._operands.arguments, self._primary)
            own = returned.checked_scale("`scale`", slot[0], own, golden, operands)
        underflows_in = None
        if accumulates and self._reference.may_flush:
            underflows_in = self._op.working_dtype(self._call)
        return to_array(leeway.full_scale(golden, own, accumulates, underflows_in))

    def _unspecified(self, slot: Slot, flat: Array, computed_in: torch.dtype, scale: Array | None) -> Array:
        name, output, shape = slot[0], self._reference.output(slot).dtype, self.shape(slot)
        mask = np.zeros(math.prod(shape), bool)
        for entry in filter(self._reference.applies, self._op.unspecified):
            found = self._results("`unspecified`", replace(self._primary, golden=partial(entry.where, self._call)))
            mask |= to_array(returned.checked_mask("`unspecified`", name, found[name], shape).expand(shape))
        for narrowing in leeway.INEXACT_NARROWINGS:
            if narrowing.source is computed_in and output in narrowing.outputs and self._reference.applies(narrowing):
                mask |= to_array(narrowing.is_inexact(self._results("the golden", self._primary)[name]))
        if self._op.quantises(output):
            mask |= has_no_code(to_array(self._results("the golden", self._primary)[name]), output)
        if name in self._reference.toleranced:
            magnitude = np.abs(flat).astype(np.float64)
            mask |= leeway.may_overflow(magnitude, scale, self._op.working_dtype(self._call), output)
        return mask

    def _alternatives(self, slot: Slot) -> Iterator[Array]:
        """Every other golden that is as right."""
        flushes = self._flushes(slot)
        working = self._op.working_dtype(self._call)
        for variant in self._variants(flushes):
            yield from self._neighbouring_steps(slot, variant)
            if variant == self._primary and not flushes:
                continue
            golden = self._checked("an alternative", slot, self._results("an alternative", variant)[slot[0]])
            if variant != self._primary:
                yield self._flat(slot, golden, variant.round_once)
            if flushes:
                yield self._flat(slot, leeway.flushed(golden, working), variant.round_once)
        if self._op.may_saturate and working.kind == "int":
            wrapped = self._results("the golden", self._primary)[slot[0]]
            real = self._results("the golden", replace(self._primary, adjust=torch.Tensor.double))[slot[0]]
            for golden in leeway.saturations(wrapped, real, self._reference.output(slot).dtype):
                yield self._flat(slot, golden)

    def _neighbouring_steps(self, slot: Slot, variant: Variant) -> Iterator[Array]:
        """Of a quantised result. They differ from its golden only near a boundary."""
        name, dtype, quantised = slot[0], self._reference.output(slot).dtype, self._op.quantised
        if quantised is None or not quantised.covers(dtype):
            return
        golden = self._checked("the golden", slot, self._results("the golden", variant)[name])
        scale = None
        if find_scale := self._reference.replacement.scale or self._op.scale:
            found = self._results("`scale`", replace(variant, golden=find_scale))[name]
            if found is not None:
                own = returned.checked_scale("`scale`", name, found, golden, partial(self._operands.arguments, variant))
                scale = to_array(leeway.sizes(own).expand(golden.shape))
        for values in quantised.extremes(self._call, to_array(golden), scale, dtype):
            yield self._flat(slot, torch.from_numpy(values))

    def _flushes(self, slot: Slot) -> bool:
        is_rounded = slot[0] in self._reference.toleranced or self._op.precision == "exact"
        return is_rounded and self._reference.may_flush

    def _variants(self, flushes: bool) -> Iterator[Variant]:
        """Each formula, on operands as they are, saturated and flushed, with each correct way to round them."""
        formulas = [self._primary, *map(self._variant_of, filter(self._holds, self._op.alternatives))]
        variants = list(formulas)
        if self._reference.target.saturates:
            variants += [replace(formula, adjust=leeway.saturated) for formula in formulas]
        if flushes:
            variants += [replace(formula, adjust=leeway.flushed) for formula in formulas]
        converts_tensors = len(set(self._call.dtypes(*self._op.tensors))) > 1
        for variant in variants:
            for round_once in (False, True) if converts_tensors else (False,):
                for reading in range(self._most_readings(variant)):
                    yield replace(variant, round_once=round_once, reading=reading)

    def _holds(self, other: Alternative) -> bool:
        return self._reference.applies(other) and (other.when is None or bool(other.when(self._call)))

    def _variant_of(self, other: Alternative) -> Variant:
        converts = self._op.converts if other.converts is None else other.converts
        return Variant(other.golden or self._primary.golden, other.compute or self._op.compute, converts)

    def _most_readings(self, variant: Variant) -> int:
        counts = [
            len(readings(scalar.value, find_dtype(self._call)))
            for name, find_dtype in variant.converts.items()
            for scalar in self._call.members(name)
        ]
        return max(counts, default=1)


# With the element of each output at which the slab starts.
_Placed = tuple[_SlabGoldens, dict[Slot, int]]


def _pieces_of(task: list[_Placed]) -> list[tuple[Slot, Piece]]:
    return [piece for goldens, starts in task for piece in goldens.pieces(starts)]
