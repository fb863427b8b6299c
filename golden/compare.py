"""The comparison of one output with its golden, in blocks that fit the cache. No element is exempt."""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import chain

import numpy as np

from ..common.cores import in_order
from .dtypes import BFLOAT16, FLOAT16, Array, DType
from .errors import BLOCK, Errors, Totals
from .standards.cann import Standard
from .tensors import from_bits
from .tolerance import Tolerance

WORST_KEPT = 5
# Elements that one core takes at a time.
_SPAN = 8 * BLOCK


@dataclass
class Piece:
    """A stretch of an output's golden, flat: its bits where the rule is exact, else its unrounded values."""

    start: int
    golden: Array
    scale: Array | None = None  # for each element; None means the root mean square of the golden, at most 1
    alternatives: Callable[[], Iterable[Array]] = tuple  # other goldens that are as right, computed on demand
    unspecified: Callable[[], Array | None] = field(default=lambda: None)  # marks elements that may hold anything
    broken: dict[str, Array] = field(default_factory=dict)  # by the words for a property, the elements that break it


@dataclass(frozen=True)
class Mismatch:
    index: int
    actual: str
    expected: str
    allowance: float | None
    badness: float
    breaks: str | None = None  # the words for a property, where that is what makes it wrong


@dataclass
class _Verdicts:
    """What one block showed. `bad` is None where nothing is wrong."""

    bad: Array | None = None
    errors: Errors | None = None
    nonfinite_mismatches: int = 0
    used: float = 0.0
    allowance: Array | None = None


class Comparison:
    """`tolerance` is None where the bits must be equal. A complex number counts as its two parts."""

    def __init__(
        self, dtype: DType, size: int, tolerance: Tolerance | None, totals: Totals, standards: Sequence[Standard] = ()
    ) -> None:
        self.dtype, self.size, self.tolerance = dtype, size, tolerance
        self.totals, self.standards = totals, standards
        self.bad: Array | None = None  # for each element, once any is wrong
        self.worst: list[Mismatch] = []
        self.broken: dict[str, Array] = {}  # as a piece has it, for the whole output
        self.excused: Array | None = None  # the elements that only the piece's leeway let through, once there is one
        self.tight_used = 0.0  # the share of the tight tier's allowance, wherever it may exceed 1
        self._tight = Tolerance(tolerance.tight_rtol, tolerance.step) if tolerance and tolerance.tight_rtol else None
        self.unjudged = 0  # elements that differ where no value is promised
        self._part = dtype.part
        self._parts = 2 if dtype.kind == "complex" else 1

    def add(self, actual: Array, piece: Piece) -> None:
        """`actual` holds the bits of the piece's elements, flat and contiguous."""
        self.totals.elements += len(actual)
        self._add_values(actual, piece)
        for words, breaking in piece.broken.items():
            self._add_broken(actual, piece.start, words, breaking)

    def _add_broken(self, actual: Array, start: int, words: str, breaking: Array) -> None:
        part = slice(start, start + len(actual))
        if self.bad is None:
            self.bad = np.zeros(self.size, bool)
        self.totals.mismatches += int(np.count_nonzero(breaking & ~self.bad[part]))
        self.bad[part] |= breaking
        self.broken.setdefault(words, np.zeros(self.size, bool))[part] = breaking
        shown = {mismatch.index: mismatch for mismatch in self.worst if mismatch.breaks}
        # Where all break it, as with a wrong distribution, no one element is to blame.
        first = np.flatnonzero(breaking)[: 0 if breaking.all() and len(breaking) > WORST_KEPT else WORST_KEPT]
        for index, value in zip((start + first).tolist(), self.dtype.decode(actual[first]), strict=True):
            shown.setdefault(index, Mismatch(index, f"{value!s}", "", None, math.inf, words))
        # One golden among several right results is no help beside the property.
        others = [mismatch for mismatch in self.worst if not any(own[mismatch.index] for own in self.broken.values())]
        self.worst = [*shown.values(), *others][:WORST_KEPT]

    def _add_values(self, actual: Array, piece: Piece) -> None:
        if self.tolerance is None and same_bits(actual, piece.golden):
            self.totals.measured += len(actual) * self._parts
            return
        actual, golden = actual.view(self._part.storage), self._split(piece.golden)
        scale = None if piece.scale is None else _for_each_part(piece.scale, self.dtype)
        others = cache(lambda: [self._split(other) for other in piece.alternatives()])

        def judge_span(span: range) -> list[tuple[slice, _Verdicts]]:
            blocks = [slice(start, start + BLOCK) for start in span[::BLOCK]]
            with np.errstate(all="ignore"):
                return [(at, self._judge(actual[at], golden[at], _cut(scale, at), self.tolerance)) for at in blocks]

        # Other cores may take the first look. Blocks are added in order, so no figure depends on their number.
        judged = chain.from_iterable(in_order(judge_span, _spans(len(actual), _SPAN)))
        with np.errstate(all="ignore"):
            for block, verdicts in judged:
                bits, block_scale = actual[block], _cut(scale, block)
                settle = partial(self._settled, piece, block, bits, block_scale, others)
                expected, verdicts = settle(golden[block], self.tolerance, verdicts)
                if self._tight and self.tolerance and verdicts.used * self.tolerance.rtol > self._tight.rtol:
                    # What excuses an element at the gate excuses it at the tight tier too.
                    tightly = self._judge(bits, expected, block_scale, self._tight)
                    expected, tightly = settle(expected, self._tight, tightly)
                    self.tight_used = max(self.tight_used, tightly.used)
                    verdicts = self._judge(bits, expected, block_scale, self.tolerance)
                self._record(verdicts, piece.start * self._parts + block.start, bits, expected)

    def _settled(
        self,
        piece: Piece,
        block: slice,
        bits: Array,
        scale: Array | None,
        others: Callable[[], list[Array]],
        expected: Array,
        tolerance: Tolerance | None,
        verdicts: _Verdicts,
    ) -> tuple[Array, _Verdicts]:
        """The golden of a block, with another in its place for each element that only that one suits."""
        if verdicts.bad is None:
            return expected, verdicts
        # An element that takes another golden may lower the block's scale, so that further ones need their leeway.
        rounds: list[Array] = []
        while verdicts.bad is not None and not any(np.array_equal(verdicts.bad, earlier) for earlier in rounds):
            rounds.append(verdicts.bad)
            for other in others():
                if verdicts.bad is None:
                    break
                also_bad = self._judge(bits, other[block], scale, tolerance).bad
                suited = verdicts.bad if also_bad is None else verdicts.bad & ~also_bad
                if suited.any():
                    expected = np.where(suited, other[block], expected)
                    verdicts = self._judge(bits, expected, scale, tolerance)
            if verdicts.bad is not None and (unspecified := piece.unspecified()) is not None:
                free = verdicts.bad & _for_each_part(unspecified, self.dtype)[block]
                if free.any():
                    self.unjudged += int(np.count_nonzero(self._by_element(free)))
                    expected = np.where(free, bits if tolerance is None else self._values(bits), expected)
                    verdicts = self._judge(bits, expected, scale, tolerance)
        ever_bad = np.any(rounds, axis=0)
        excused = ever_bad if verdicts.bad is None else ever_bad & ~verdicts.bad
        if excused.any():
            self.excused = self._marked(self.excused, piece.start + block.start // self._parts, excused)
        return expected, verdicts

    def _by_element(self, parts: Array) -> Array:
        return np.asarray(parts.reshape(-1, self._parts).any(axis=1))

    def _marked(self, mask: Array | None, start: int, parts: Array) -> Array:
        """A mask of the whole output, with a block's marks added from the element `start` on."""
        if mask is None:
            mask = np.zeros(self.size, bool)
        marks = self._by_element(parts)
        mask[start : start + len(marks)] |= marks
        return mask

    def _split(self, golden: Array) -> Array:
        return golden.view(self._part.storage if self.tolerance is None else golden.real.dtype)

    def _judge(self, bits: Array, golden: Array, scale: Array | None, tolerance: Tolerance | None) -> _Verdicts:
        if tolerance is not None:
            return _within(self._values(bits), golden, scale, self._part, tolerance)
        bad = bits != golden
        if not bad.any():
            return _Verdicts()
        actual, expected = (self._values(side).astype(np.float64) for side in (bits, golden))
        bad &= ~(np.isnan(actual) & np.isnan(expected))
        return _Verdicts(bad if bad.any() else None, Errors(actual, expected, self._part))

    def _values(self, bits: Array) -> Array:
        # torch widens 16-bit floats with vector instructions, which NumPy does not.
        if self._part in (FLOAT16, BFLOAT16):
            return from_bits(bits, self._part).float().numpy()
        return self._part.decode(bits)

    def _record(self, verdicts: _Verdicts, start: int, bits: Array, golden: Array) -> None:
        if verdicts.errors is None:
            self.totals.measured += len(bits)
        else:
            self.totals.add(verdicts.errors)
        if self.tolerance is not None and verdicts.errors is not None:
            self.totals.allowance_used = max(self.totals.allowance_used or 0.0, verdicts.used)
            for standard in self.standards:
                standard.add(verdicts.errors, verdicts.nonfinite_mismatches)
        if verdicts.bad is None:
            return
        self.bad = self._marked(self.bad, start // self._parts, verdicts.bad)
        self.totals.mismatches += int(np.count_nonzero(self._by_element(verdicts.bad)))
        self._keep_worst(np.flatnonzero(verdicts.bad), start, bits, golden, verdicts.allowance)

    def _keep_worst(self, where: Array, start: int, bits: Array, golden: Array, allowance: Array | None) -> None:
        actual = self._part.decode(bits[where])
        expected = self._part.decode(golden[where]) if self.tolerance is None else golden[where]
        badness = np.abs(actual.astype(np.float64) - expected)
        badness = np.nan_to_num(badness if allowance is None else badness / allowance[where], nan=np.inf, posinf=np.inf)
        for i in np.argsort(-badness, kind="stable")[:WORST_KEPT]:
            index, part = divmod(start + int(where[i]), self._parts)
            suffix = "j" if part else ""
            allowed = None if allowance is None else float(allowance[where[i]])
            self.worst.append(
                Mismatch(index, f"{actual[i]!s}{suffix}", f"{expected[i]!s}{suffix}", allowed, badness[i])
            )
        self.worst = sorted(self.worst, key=lambda mismatch: -mismatch.badness)[:WORST_KEPT]


def same_bits(first: Array, second: Array) -> bool:
    """For flat, contiguous arrays."""
    word = np.uint64 if first.nbytes % 8 == 0 else np.uint8
    first, second = first.view(word), second.view(word)
    step = 2 * BLOCK

    def same_in(span: range) -> bool:
        return all((first[at : at + step] == second[at : at + step]).all() for at in span[::step])

    with closing(in_order(same_in, _spans(len(first), 2 * _SPAN))) as answers:
        return all(answers)


def _spans(length: int, size: int) -> list[range]:
    return [range(start, min(start + size, length)) for start in range(0, length, size)]


def _cut(scale: Array | None, block: slice) -> Array | None:
    return None if scale is None else scale[block]


def _for_each_part(values: Array, dtype: DType) -> Array:
    return np.repeat(values, 2) if dtype.kind == "complex" else values


def allowances(golden: Array, scale: Array | None, dtype: DType, tolerance: Tolerance) -> Array:
    """Of each part of each element of a piece, as `Comparison` applies them. 0 where the golden is not finite."""
    golden, scale = golden.view(golden.real.dtype), None if scale is None else _for_each_part(scale, dtype)
    found = np.zeros(len(golden))
    with np.errstate(all="ignore"):
        for block in (slice(start, start + BLOCK) for start in range(0, len(golden), BLOCK)):
            errors = Errors(golden[block], golden[block], dtype.part)
            finite = slice(None) if errors.finite is None else errors.finite
            found[block][finite] = errors.allowance(_cut(scale, block), tolerance)
    return found


def _within(actual: Array, golden: Array, scale: Array | None, dtype: DType, tolerance: Tolerance) -> _Verdicts:
    errors = Errors(actual, golden, dtype)
    verdicts = _Verdicts(errors=errors, used=errors.share_used(scale, tolerance))
    if errors.finite is None and verdicts.used <= 1:
        return verdicts
    allowance = errors.allowance(scale, tolerance)
    if errors.finite is None:
        verdicts.bad, verdicts.allowance = errors.absolute > allowance, allowance
        return verdicts

    # A golden within its tolerance of the largest finite value may round to infinity.
    overflows = np.abs(golden) * (1 + tolerance.rtol) >= dtype.limits[1]
    agrees = (np.isnan(actual) & np.isnan(golden)) | (overflows & (actual == np.copysign(np.inf, golden)))
    bad = ~(agrees | errors.finite)
    verdicts.nonfinite_mismatches = int(np.count_nonzero(bad))
    bad[errors.finite] = errors.absolute > allowance
    if bad.any():
        verdicts.bad, verdicts.allowance = bad, np.zeros(len(bad))
        verdicts.allowance[errors.finite] = allowance
    return verdicts
