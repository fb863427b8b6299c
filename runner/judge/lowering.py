"""Tells a float32 result that was computed at a lower precision from one that is merely less accurate than most.

A detour through float16 or HF32 errs by about 2^-11, which CANN's tolerance lets through. So an output that exceeds the
tight tier fails if its errors show such a detour, and otherwise only warns.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ...executors.contract.call import slot_text
from ...executors.contract.products import NEWER
from ...executors.contract.reference import Reference
from ...golden.compare import Comparison, Piece
from ...golden.dtypes import FLOAT32, Array
from ...golden.errors import Totals
from ...golden.tolerance import Tolerance
from .golden import Output, Pieces

# Fewer different values prove nothing: each has the bits of a float16 once in 4,096 times.
_FEWEST_VALUES = 8
# Of a float32's 23 bits of fraction, float16 and the HF32 of the 950 drop 13, and the HF32 of A2 and A3 drops 12.
_DROPPED_BITS = (13, 12)
_EXPLAINED_SHARE, _LEFT_UNEXPLAINED = 0.9, 1 / 8
# CANN's limit for the mean relative error of float32. A sum of more terms may exceed it by honest rounding.
_TYPICAL_RTOL, _MOST_TERMS = 2.0**-13, 4096
# One rounding to float16 takes about half of the elements or more beyond that limit.
_COARSE_SHARE = 0.4
_MOST_CANCELLATION = 8
_MOST_OPERANDS_COMBINED = 3


def tightened(output: Output, reference: Reference, pieces: Callable[[], Pieces]) -> Output | None:
    """The output under the tight tier, with the reason, if its precision was lowered. `pieces` are its golden's."""
    tolerance = output.tolerance
    keeps_float32 = all(product in NEWER for product, _ in reference.target.candidates)
    if output.dtype is not FLOAT32 or tolerance is None or tolerance.tight_rtol is None or not keeps_float32:
        return None
    tight = Tolerance(tolerance.tight_rtol, tolerance.step)
    suspects = _beyond(tight, output, pieces())
    if len(np.unique(output.bits[suspects])) < _FEWEST_VALUES:
        return None
    sign = _short_results(output, suspects) or _rounded_operands(output, suspects, reference, pieces())
    if sign is None and _most_terms(reference) <= _MOST_TERMS:
        sign = _mostly_coarse(output, replace(tight, rtol=_TYPICAL_RTOL), pieces())
    if sign is None:
        return None
    remark = f"{slot_text(output.slot)} was computed below float32, which this call does not allow: {sign}"
    return replace(output, tolerance=tight, remarks=(remark, *output.remarks))


def _own(output: Output, pieces: Pieces) -> Iterator[tuple[slice, Piece]]:
    for slot, piece in pieces:
        if slot == output.slot:
            yield slice(piece.start, piece.start + len(piece.golden)), piece


def _beyond(tolerance: Tolerance, output: Output, pieces: Pieces) -> Array:
    """The places of the elements that no leeway of the contract brings within it."""
    comparison = Comparison(output.dtype, len(output.bits), tolerance, Totals())
    for part, piece in _own(output, pieces):
        comparison.add(output.bits[part], piece)
    return np.flatnonzero([] if comparison.bad is None else comparison.bad)


def _short_results(output: Output, suspects: Array) -> str | None:
    if (output.bits[suspects] % 2 ** min(_DROPPED_BITS)).any():
        return None
    return "every value that is off has only the bits of a 16-bit float or of HF32"


def _mostly_coarse(output: Output, typical: Tolerance, pieces: Pieces) -> str | None:
    """An element that is far below its scale is what is left of terms that cancel, and says nothing of their dtype."""
    coarse = 0
    for part, piece in _own(output, pieces):
        places = _beyond(typical, replace(output, bits=output.bits[part]), [(output.slot, replace(piece, start=0))])
        scale = 0 if piece.scale is None else piece.scale[places]
        coarse += int(np.count_nonzero(np.abs(piece.golden[places]) * _MOST_CANCELLATION >= scale))
    if coarse <= _COARSE_SHARE * len(output.bits):
        return None
    return f"{coarse / len(output.bits):.0%} of its elements are off by over 2^-13, which is 1,024 steps or more"


def _most_terms(reference: Reference) -> float:
    """At least as many as are added up for one element, but for a convolution, whose terms have random signs."""
    op, call = reference.op, reference.call
    if op.precision != "accumulates":
        return 1
    inputs = call.members(*op.input_tensors)
    fewest_results = min(tensor.size for tensor in call.members(*op.filled(call)))
    return max(max(tensor.size / max(fewest_results, 1), *tensor.shape, 1) for tensor in inputs)


def _rounded_operands(output: Output, suspects: Array, reference: Reference, pieces: Pieces) -> str | None:
    """Whether the golden of shortened operands makes the very errors that the kernel has made."""
    if output.own_pieces is not None:
        return None
    actual = FLOAT32.decode(output.bits[suspects])
    errors = np.abs(actual - _golden_at(suspects, output, pieces))
    for names, dropped, rounds in itertools.product(_operand_sets(reference), _DROPPED_BITS, (True, False)):
        inputs = {
            slot: _shortened(bits, dropped, rounds) if slot[0] in names else bits
            for slot, bits in reference.inputs.items()
        }
        lowered = Reference(reference.op, reference.call, inputs, reference.target, reference.toleranced)
        left = np.abs(actual - _golden_at(suspects, output, lowered.pieces()))
        if np.mean(left <= errors * _LEFT_UNEXPLAINED) >= _EXPLAINED_SHARE:
            how = "rounded" if rounds else "cut"
            return f"its errors are those of {' and '.join(names)} {how} to {23 - dropped} bits of fraction"
    return None


def _operand_sets(reference: Reference) -> list[Sequence[str]]:
    """All the float32 inputs first, and then fewer."""
    names = [name for name in reference.op.input_tensors if set(reference.call.dtypes(name)) == {FLOAT32}]
    sizes = range(len(names), 0, -1) if len(names) <= _MOST_OPERANDS_COMBINED else (len(names), 1)
    return [chosen for size in sizes for chosen in itertools.combinations(names, size)]


def _shortened(bits: Array, dropped: int, rounds: bool) -> Array:
    half_a_step = 2 ** (dropped - 1) if rounds else 0
    short = (bits + np.uint32(half_a_step)) >> np.uint32(dropped) << np.uint32(dropped)
    return np.where(np.isfinite(FLOAT32.decode(bits)), short, bits)


def _golden_at(places: Array, output: Output, pieces: Pieces) -> Array:
    found = np.empty(len(places))
    for part, piece in _own(output, pieces):
        first, last = np.searchsorted(places, (part.start, part.stop))
        found[first:last] = piece.golden[places[first:last] - part.start]
    return found
