"""Explanations in which the operator is right about arguments that it has misread. Each runs the golden again."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from ....executors.contract.call import Call, Scalar, Slot, Tensor
from ....executors.contract.reference import GoldenError, Reference
from ....golden.dtypes import FLOAT16, FLOAT32, Array, DType
from ....golden.layout import Layout, row_major
from ....golden.targets import Target
from ....golden.tolerance import RTOL
from ...staging import GAP_BYTES, Staged
from .evidence import Claim, Evidence
from .values import narrower, through, words_of

_MOST_GOLDENS = 8


class _Reading(NamedTuple):
    """What the operator would have been given, had it misread its arguments in one way."""

    claim: Claim
    call: Call
    inputs: dict[Slot, Array]
    # The same with other bytes behind the storages, where the reading runs past them.
    other_inputs: dict[Slot, Array] | None = None


def _reread(staged: Staged, slot: Slot, layout: Layout, beyond: int) -> Array:
    """The storage is rebuilt from the view, since nothing else was put in it."""
    tensor, bits = staged.tensors[slot], staged.inputs[slot]
    own = tensor.placement
    storage = np.full(max(own.size, layout.span(tensor.shape)[1] + 1) * bits.itemsize, beyond, np.uint8)
    storage[: own.size * bits.itemsize] = GAP_BYTES[staged.buffers[staged.positions[slot]].role]
    own.put(storage.view(bits.dtype)[: own.size], bits)
    return layout.view(storage.view(bits.dtype), tensor.shape)


def _as_dense(tensor: Tensor) -> Layout | None:
    if tensor.is_contiguous and not tensor.in_fractals:
        return None
    return Layout(row_major(tensor.shape), tensor.placement.offset, ())


def _without_offset(tensor: Tensor) -> Layout | None:
    return Layout(tensor.placement.strides, 0, ()) if tensor.placement.offset else None


def _as_dense_without_offset(tensor: Tensor) -> Layout | None:
    return Layout(row_major(tensor.shape), 0, ()) if _as_dense(tensor) and _without_offset(tensor) else None


# Each gives the layout that would be read, or None where that is the true one; then its pattern and its words.
_MISREAD_LAYOUTS = (
    (_as_dense, "read_as_dense", "as if dense"),
    (_without_offset, "other", "without its offset"),
    (_as_dense_without_offset, "read_as_dense", "as if dense, and without its offset"),
)


def _layout_readings(staged: Staged) -> Iterator[_Reading]:
    """Each argument misread alone, and then all of them."""
    for misread, pattern, how in _MISREAD_LAYOUTS:
        layouts = {}
        for slot in staged.inputs:
            layout = misread(staged.tensors[slot]) if staged.tensors[slot].size else None
            if layout and all(stride >= 0 for stride in layout.strides):
                layouts[slot] = layout
        names = list(dict.fromkeys(name for name, _ in layouts))
        choices = [[name] for name in names]
        if len(names) > 1:
            choices.append(names)
        for chosen in choices:
            claim = Claim(pattern, f"equals the result for the input read {how} ({' and '.join(chosen)})")
            yield _layout_reading(staged, {slot: layouts[slot] for slot in layouts if slot[0] in chosen}, claim)


def _layout_reading(staged: Staged, layouts: Mapping[Slot, Layout], claim: Claim) -> _Reading:
    def inputs(beyond: int) -> dict[Slot, Array]:
        return {**staged.inputs, **{slot: _reread(staged, slot, layout, beyond) for slot, layout in layouts.items()}}

    tensors = staged.tensors
    if all(layout.span(tensors[slot].shape)[1] < tensors[slot].placement.size for slot, layout in layouts.items()):
        return _Reading(claim, staged.call, inputs(0))
    claim = claim._replace(words=f"{claim.words}, as far as its storage reaches")
    return _Reading(claim, staged.call, inputs(0x71), inputs(0xF1))


def _rounded_readings(staged: Staged) -> Iterator[_Reading]:
    for via in narrower(staged.call.lead.dtype):
        for name in staged.op.scalars:
            if call := _with_rounded_scalars(staged.call, name, via):
                claim = Claim("rounded_through", f"equals the result for {name} rounded through {via}")
                yield _Reading(claim, call, staged.inputs)
        floats = [slot for slot in staged.inputs if staged.tensors[slot].dtype is FLOAT32]
        if floats and staged.op.precision != "moves":
            inputs = {slot: FLOAT32.encode(through(FLOAT32.decode(staged.inputs[slot]), via)) for slot in floats}
            words = f"equals the result for the inputs rounded through {via}"
            if via is FLOAT16:
                words += ", or HF32 where that has as many digits"
            yield _Reading(Claim("rounded_through", words), staged.call, {**staged.inputs, **inputs})


def _with_rounded_scalars(call: Call, name: str, via: DType) -> Call | None:
    """None where rounding changes nothing, or overflows."""
    members = call.members(name)
    if any(isinstance(scalar.value, complex | bool) for scalar in members):
        return None
    values = through(np.array([float(scalar.value) for scalar in members]), via).tolist()
    if not np.isfinite(values).all() or values == [scalar.value for scalar in members]:
        return None
    rounded = [Scalar(scalar.dtype, type(scalar.value)(value)) for scalar, value in zip(members, values, strict=True)]
    return Call(call.args | {name: rounded if isinstance(call.args[name], list) else rounded[0]}, call.lead)


def _goldens(staged: Staged, call: Call, inputs: Mapping[Slot, Array]) -> Iterator[tuple[Slot, slice, Array]]:
    for slot, piece in Reference(staged.op, call, inputs, Target(), frozenset()).pieces():
        yield slot, slice(piece.start, piece.start + len(piece.golden)), piece.golden


def _agree(one: Evidence, part: slice, golden: Array, strictness: float) -> Array:
    actual, dtype = one.actual[part], one.dtype
    same = words_of(actual) == words_of(golden)
    if not dtype.is_inexact or same.all():
        return same
    found, due = dtype.decode(actual), dtype.decode(golden)
    same |= np.isnan(found) & np.isnan(due)
    if one.exact:
        return same
    rtol = max(RTOL.get(dtype.part.name, 0) * strictness, 2 * dtype.part.epsilon)
    return same | (np.isfinite(due) & (np.abs(found - due) <= rtol * np.abs(due)))


def _explains(staged: Staged, reading: _Reading, evidence: Sequence[Evidence]) -> bool:
    """The reading must give every element of these outputs, the right ones too."""
    by_slot = {one.slot: one for one in evidence}
    # Rounding changes so little that the usual tolerance could not tell it from other faults.
    strictness = 1 / 64 if reading.claim.pattern == "rounded_through" else 1
    others = None if reading.other_inputs is None else _goldens(staged, reading.call, reading.other_inputs)
    explained = 0
    for slot, part, golden in _goldens(staged, reading.call, reading.inputs):
        known = np.ones(len(golden), bool) if others is None else words_of(next(others)[2]) == words_of(golden)
        if (one := by_slot.get(slot)) is not None:
            if len(one.actual[part]) != len(golden) or not _agree(one, part, golden, strictness)[known].all():
                return False
            explained += int(np.count_nonzero(one.bad[part] & known))
    return explained > 0 or (others is not None and _only_past_the_end(staged, reading, evidence))


def _only_past_the_end(staged: Staged, reading: _Reading, evidence: Sequence[Evidence]) -> bool:
    """Where no bad element can be predicted, nearly all that would be read from behind the storage must be bad."""
    assert reading.other_inputs is not None
    by_slot = {one.slot: one for one in evidence}
    unknown = known = 0
    pairs = (_goldens(staged, reading.call, inputs) for inputs in (reading.inputs, reading.other_inputs))
    for (slot, _, golden), (_, _, other) in zip(*pairs, strict=True):
        if slot in by_slot:
            differing = int(np.count_nonzero(words_of(golden) != words_of(other)))
            unknown, known = unknown + differing, known + len(golden) - differing
    return known > 0 and sum(int(np.count_nonzero(one.bad)) for one in evidence) >= 0.9 * unknown


def _first_that_explains(
    readings: Callable[[Staged], Iterator[_Reading]], evidence: Sequence[Evidence]
) -> Claim | None:
    staged = evidence[0].staged
    if staged is None:
        return None
    for reading in islice(readings(staged), _MOST_GOLDENS):
        try:
            if _explains(staged, reading, evidence):
                return reading.claim
        except (GoldenError, ArithmeticError, ValueError):
            continue  # misread indices or scalars may have no result
    return None


def misread_layout(evidence: Sequence[Evidence]) -> Claim | None:
    return _first_that_explains(_layout_readings, evidence)


def rounded_arguments(evidence: Sequence[Evidence]) -> Claim | None:
    first = evidence[0]
    held = first.dtype.decode(first.actual[first.bad][:4096])
    # Zeros and infinities come of many faults.
    if not (np.isfinite(held) & (held != 0)).any():
        return None
    return _first_that_explains(_rounded_readings, evidence)


def written_as_dense(evidence: Sequence[Evidence]) -> Claim | None:
    for one in evidence:
        if one.staged is None or not _as_dense(tensor := one.staged.tensors[one.slot]):
            return None
        stored = one.staged.storage(one.slot, "first")[tensor.placement.offset :][: len(one.golden)]
        if len(stored) < len(one.golden) or (words_of(stored) != words_of(one.golden)).any():
            return None
    return Claim("other", "is right only if read as dense, without its strides")
