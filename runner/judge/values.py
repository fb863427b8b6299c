"""Judges the outputs of one call against its golden."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import xxhash

from ...executors.contract.call import Slot, slot_text
from ...executors.contract.reference import SLAB, Reference
from ...golden.compare import Comparison, Piece, same_bits
from ...golden.dtypes import Array, DType
from ...golden.errors import Totals
from ...golden.standards.cann import CURRENT, OURS, STANDARDS, Standard
from ...golden.targets import Target
from ...golden.tolerance import Tolerance, tolerance_for
from ...reports.results import Finding, Metrics, StandardResult
from ..device.protocol import Reply
from ..staging import Staged
from .diagnosis import Evidence, diagnose
from .launches import Launches, elements

# An arithmetic golden of up to this many elements is computed while the device works, and kept until it is done.
_LARGEST_KEPT = 1 << 22


class CaseError(Exception):
    """The case is at fault."""


@dataclass(frozen=True)
class Policy:
    rtol: float | None = None
    standard: Callable[[DType], Standard] = STANDARDS[CURRENT]
    standard_decides: bool = False


@dataclass
class Judgement:
    """What follows from the golden and the first launch's outputs alone, and so may be cached."""

    golden_digest: str
    metrics: Metrics
    standard: StandardResult | None = None
    warnings: list[Finding] = field(default_factory=list)


def is_nonfinite(dtype: DType, bits: Array) -> bool:
    if not dtype.is_inexact:
        return False
    if dtype.is_minifloat or dtype.kind == "complex":
        return not np.isfinite(dtype.decode(bits)).all()
    infinity = dtype.encode([np.inf])[0]
    return bool((bits & infinity == infinity).any())


class Judge:
    def __init__(self, staged: Staged, target: Target, policy: Policy) -> None:
        self._staged, self._target, self._policy = staged, target, policy
        op, call = staged.op, staged.call
        self._outputs = dict(staged.outputs())
        self.tolerances: dict[Slot, Tolerance | None] = {}
        for slot, tensor in self._outputs.items():
            exact = op.is_exact(tensor.dtype) and (policy.rtol is None or not tensor.dtype.is_inexact)
            through = [] if exact else op.rounded_in(call, tensor.dtype)
            self.tolerances[slot] = None if exact else tolerance_for(*through, rtol=policy.rtol)
        toleranced = frozenset(slot[0] for slot, tolerance in self.tolerances.items() if tolerance)
        self._reference = Reference(op, call, staged.inputs, target, toleranced)
        self.shapes = self._reference.shapes
        self._kept: list[tuple[Slot, Piece]] | None = None
        self._golden_digests: dict[Slot, bytes] | None = None
        self._informative = {"zero": False, "NaN": False, "untouched": False}
        self.golden_is_nonfinite = False
        self._first: dict[Slot, Array] = {}
        self._first_digests: dict[Slot, bytes] = {}
        self._comparisons: dict[Slot, Comparison] = {}
        self._standards: dict[Slot, Standard] = {}

    def prepare(self) -> None:
        """Do what can be done before the outputs are there. An exact golden is needed only as a digest."""
        size = sum(tensor.size for tensor in self._outputs.values())
        if size <= (_LARGEST_KEPT if self._reference.toleranced else SLAB) or self._staged.op.reshapes:
            self._kept = list(self.pieces())
        elif not self._reference.toleranced:
            self.golden_digest()

    def golden_digest(self) -> str:
        if self._golden_digests is None:
            for _ in self.pieces():
                pass
        return _combined(self._golden_digests or {})

    def pieces(self) -> Iterator[tuple[Slot, Piece]]:
        if self._kept is not None or self._golden_digests is not None:
            yield from self._reference.pieces() if self._kept is None else self._kept
            return
        digests = {slot: xxhash.xxh3_128() for slot in self._outputs}
        for slot, piece in self._reference.pieces():
            digests[slot].update(piece.golden.view(np.uint8).data)
            self._survey(slot, piece)
            yield slot, piece
        self._golden_digests = {slot: digest.digest() for slot, digest in digests.items()}

    def _survey(self, slot: Slot, piece: Piece) -> None:
        dtype, golden, tolerance = self._outputs[slot].dtype, piece.golden, self.tolerances[slot]
        if self._target.saturates and not self.golden_is_nonfinite:
            beyond = tolerance and not float(np.abs(golden).max(initial=0)) * (1 + tolerance.rtol) < dtype.limits[1]
            self.golden_is_nonfinite = bool(beyond or (not tolerance and is_nonfinite(dtype, golden)))
        seen = self._informative
        if len(golden) and not all(seen.values()):
            bits = dtype.encode(golden) if tolerance else golden
            seen["zero"] = seen["zero"] or bool(bits.view(np.uint8).any())
            seen["NaN"] = seen["NaN"] or not dtype.is_inexact or not _all_nan(dtype, bits)
            if self._staged.buffers[self._staged.positions[slot]].role != "updated":
                seen["untouched"] = True
            elif not seen["untouched"]:
                before = self._staged.inputs[slot].flat[piece.start : piece.start + len(bits)]
                seen["untouched"] = not same_bits(before, bits)

    def check_answers(self, answers: Mapping[str, list[Array]]) -> None:
        """Raises CaseError if the golden is not what the case says that it should be."""
        self.golden_digest()
        for slot, shape in self.shapes.items():
            if slot[0] in answers:
                answer = answers[slot[0]][slot[1] or 0]
                if answer.shape != shape and (answer.size or 0 not in shape):
                    due = f"{list(answer.shape)} for {slot_text(slot)}, and the golden has {list(shape)}"
                    raise CaseError(f"the case expects the shape {due}")
                for mismatch in self._compare({slot: answer.reshape(-1)}, Totals())[slot].worst[:1]:
                    where = f"element {mismatch.index} of {slot_text(slot)}"
                    raise CaseError(
                        f"the case expects {mismatch.actual} as {where}, and the golden is {mismatch.expected}"
                    )

    def output_digest(self) -> str:
        """An output with room to spare is judged as far as the result reaches."""
        if self._staged.op.reshapes:
            self.golden_digest()
        counts = {slot: math.prod(shape) for slot, shape in self.shapes.items()} if self._staged.op.roomy else {}
        self._first = {slot: elements(self._staged, slot, "first")[: counts.get(slot)] for slot in self._outputs}
        self._first_digests = {slot: xxhash.xxh3_128_digest(a.view(np.uint8).data) for slot, a in self._first.items()}
        return _combined(self._first_digests)

    def _compare(
        self, actual: Mapping[Slot, Array], totals: Totals, standards: Mapping[Slot, Standard] | None = None
    ) -> dict[Slot, Comparison]:
        comparisons = {}
        for slot, bits in actual.items():
            beside = [standards[slot]] if standards and slot in standards else []
            comparisons[slot] = Comparison(self._outputs[slot].dtype, len(bits), self.tolerances[slot], totals, beside)
        for slot, piece in self.pieces():
            if slot in actual:
                comparisons[slot].add(actual[slot][piece.start : piece.start + len(piece.golden)], piece)
        return comparisons

    def compare(self) -> Judgement:
        """After `output_digest`."""
        totals = Totals()
        self._standards = self._new_standards()
        if not self._reference.toleranced and self._golden_digests == self._first_digests:
            totals.elements = sum(map(len, self._first.values()))
        else:
            self._comparisons = self._compare(self._first, totals, self._standards)
        return Judgement(self.golden_digest(), totals.metrics(), self._standard_result(), self._warnings(totals))

    def _new_standards(self) -> dict[Slot, Standard]:
        toleranced = [slot for slot, tolerance in self.tolerances.items() if tolerance]
        standards = {slot: self._policy.standard(self._outputs[slot].dtype.part) for slot in toleranced}
        return {slot: standard for slot, standard in standards.items() if standard.applies}

    def _standard_result(self) -> StandardResult:
        """With a standard deciding, this is our own verdict."""
        wrong = [slot for slot, comparison in self._comparisons.items() if comparison.bad is not None]
        if self._policy.standard_decides:
            return StandardResult(OURS, not wrong, f"{slot_text(wrong[0])} is outside its allowance" if wrong else "")
        objections = [objection for standard in self._standards.values() if (objection := standard.objection())]
        objections += ["the values differ" for slot in wrong if slot not in self._standards]
        name = self._policy.standard(self._staged.call.lead.dtype.part).revision
        return StandardResult(name, not objections, objections[0] if objections else "")

    def _warnings(self, totals: Totals) -> list[Finding]:
        warnings = []
        for what, informative in self._informative.items():
            if totals.elements and not informative:
                filling = "left untouched" if what == "untouched" else f"all {what}"
                warnings.append(Finding("vacuous", f"an output that is {filling} would pass this case"))
        if unjudged := sum(comparison.unjudged for comparison in self._comparisons.values()):
            warnings.append(
                Finding("unspecified", f"{unjudged:,} elements differ where the contract promises no value")
            )
        for slot, comparison in self._comparisons.items():
            if comparison.bad is None and comparison.tight_used > 1:
                message = f"the error of {slot_text(slot)} is {comparison.tight_used:.2g} times the tight float32 tier"
                return [*warnings, Finding("precision", message)]
        return warnings

    def findings(self, reply: Reply) -> tuple[list[Finding], bool]:
        """What is wrong with the outputs, and whether the launches gave different bits."""
        findings: list[Finding] = []
        varies = False
        evidence: dict[str, list[Evidence]] = {"never_written": [], "values": [], "not_deterministic": []}
        for slot, first in self._first.items():
            launches = Launches(self._staged, slot, reply, first)
            findings += filter(None, [launches.gap_finding()])
            comparison, actual = self._comparisons.get(slot), launches.first
            wrong, objection = self._wrong(comparison)
            unwritten, varying = launches.unwritten_and_varying()
            varies = varies or varying is not None
            if varying is not None and not self._staged.op.deterministic:
                varying = None
                if wrong is None and unwritten is None and not objection:
                    actual = launches.second
                    standards = self._new_standards() if self._policy.standard_decides else None
                    comparison = self._compare({slot: actual}, Totals(), standards)[slot]
                    wrong, objection = self._wrong(comparison)
            if wrong is not None and launches.are_unchanged(wrong):
                wrong, unwritten = None, wrong
            elif wrong is not None and unwritten is not None:
                wrong = wrong & ~unwritten
            elif objection and wrong is None and unwritten is None:
                findings.append(Finding("values", f"{slot_text(slot)} fails {objection}", "standard"))
            for kind, mask in zip(evidence, (unwritten, wrong, varying), strict=True):
                if mask is not None and mask.any():
                    where = (self._staged, self._target.chip, slot, self.shapes[slot])
                    expected, worst = partial(self._expected, slot), comparison.worst if comparison else ()
                    second = launches.second if launches.differ else None
                    evidence[kind].append(Evidence(kind, *where, mask, actual, expected, worst, second))
        # A wrong shape comes first, since it explains the rest.
        shapes = filter(None, (self._shape_finding(slot, reply) for slot in self._first))
        return [*shapes, *(diagnose(found) for found in evidence.values() if found), *findings[:3]], varies

    def _shape_finding(self, slot: Slot, reply: Reply) -> Finding | None:
        due = self.shapes[slot]
        found = reply.shapes.get(self._staged.positions[slot], due)
        if found == due:
            return None
        return Finding("values", f"{slot_text(slot)} has the shape {list(found)}, expected {list(due)}", "shape")

    def _wrong(self, comparison: Comparison | None) -> tuple[Array | None, str | None]:
        """The wrong elements. A standard that decides can excuse them all, or object although none is."""
        if comparison is None or not self._policy.standard_decides or not comparison.standards:
            return None if comparison is None else comparison.bad, None
        (standard,) = comparison.standards
        objection = standard.objection()
        return (comparison.bad, f"{standard.revision}: {objection}") if objection else (None, None)

    def _expected(self, slot: Slot) -> Array:
        dtype = self._outputs[slot].dtype
        expected = np.empty(len(self._first[slot]), dtype.storage)
        for own, piece in self.pieces():
            if own == slot:
                bits = dtype.encode(piece.golden) if self.tolerances[slot] else piece.golden
                expected[piece.start : piece.start + len(bits)] = bits
        return expected


def _combined(digests: Mapping[Slot, bytes]) -> str:
    return xxhash.xxh3_128_hexdigest(b"".join(digests.values()))


def _all_nan(dtype: DType, bits: Array) -> bool:
    return bool(np.isnan(dtype.decode(bits[:1]))[0] and np.isnan(dtype.decode(bits)).all())
