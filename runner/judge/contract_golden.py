"""The golden that a contract gives. A large one is computed in slabs, and never held whole."""

import math
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import xxhash

from ...cases.model import Settled
from ...executors.contract.call import Call, Slot, slot_text
from ...executors.contract.following import invalid_data
from ...executors.contract.operator import Operator
from ...executors.contract.reference import SLAB, Reference
from ...executors.contract.registry import is_shipped
from ...golden.compare import Comparison, Piece
from ...golden.dtypes import Array
from ...golden.errors import Totals
from ...golden.layout import Shape
from ...golden.standards.policy import Policy
from ...golden.targets import Target
from ...golden.tolerance import Tolerance
from ...reports.results import Finding
from ..staging import Staged
from .comparing import pieces_for
from .golden import Output
from .launches import Launches
from .lowering import tightened
from .properties import Properties
from .survey import Survey

# An arithmetic golden of up to this many elements is computed while the device works, and kept until it is done.
_LARGEST_KEPT = 1 << 22


def tolerances_of(op: Operator, call: Call, policy: Policy) -> dict[Slot, Tolerance | None]:
    tolerances = {}
    for slot, tensor in call.slots(op.written):
        is_exact = op.is_exact(tensor.dtype)
        rounded_in = op.rounded_in(call, tensor.dtype) if tensor.dtype.is_inexact else []
        tolerances[slot] = policy.tolerance(tensor.dtype, is_exact, *rounded_in)
    return tolerances


def toleranced_names(tolerances: Mapping[Slot, Tolerance | None]) -> frozenset[str]:
    return frozenset(name for (name, _), tolerance in tolerances.items() if tolerance)


class ContractGolden:
    has_values = True

    def __init__(self, staged: Staged, target: Target, policy: Policy) -> None:
        if flaw := invalid_data(staged.op, staged.call, staged.inputs):
            raise Settled("case", f"the call was not launched, since {flaw}")
        self._op, self._tensors = staged.op, dict(staged.call.slots(staged.op.filled(staged.call)))
        self.tolerances: Mapping[Slot, Tolerance | None] = tolerances_of(staged.op, staged.call, policy)
        toleranced = toleranced_names(self.tolerances)
        self._is_exact = not toleranced
        self._reference = Reference(staged.op, staged.call, staged.inputs, target, toleranced)
        self.shapes: Mapping[Slot, Shape] = self._reference.shapes
        self.properties = Properties(self._reference, self.tolerances) if self._reference.properties else None
        self.shortfalls: list[Finding] = []
        self.survey = Survey(staged, target)
        self._kept: list[tuple[Slot, Piece]] | None = None
        self._golden_digests: dict[Slot, bytes] | None = None
        self._output_digests: dict[Slot, bytes] = {}

    def prepare(self) -> None:
        """A large exact golden is needed only as a digest."""
        size = sum(tensor.size for tensor in self._tensors.values())
        if size <= (SLAB if self._is_exact else _LARGEST_KEPT) or self._op.reshapes:
            self._kept = list(self.pieces())
        elif self._is_exact:
            self.digest()

    def digest(self) -> str:
        if self._golden_digests is None:
            for _ in self.pieces():
                pass
        return _combined(self._golden_digests or {})

    def pieces(self) -> Iterator[tuple[Slot, Piece]]:
        if self._kept is not None:
            return iter(self._kept)
        if self._golden_digests is not None:
            return self._reference.pieces()
        return self._first_pass()

    def _first_pass(self) -> Iterator[tuple[Slot, Piece]]:
        digests = {slot: xxhash.xxh3_128() for slot in self._tensors}
        # A shipped contract's masks are computed only where a value differs.
        has_own_mask, is_free = bool(self._op.unspecified) and not is_shipped(self._op), []
        for slot, piece in self._reference.pieces():
            if has_own_mask and len(piece.golden):
                is_free.append(bool(np.all(piece.unspecified())))
            digests[slot].update(piece.golden.view(np.uint8).data)
            self.survey.see(slot, self._tensors[slot].dtype, self.tolerances[slot], piece)
            yield slot, piece
        self._golden_digests = {slot: digest.digest() for slot, digest in digests.items()}
        if is_free and all(is_free):
            self.shortfalls = [Finding("outside_contract", "`unspecified` covers every element, so none was judged")]
        if self.properties:
            self.shortfalls += self.properties.shortfalls()

    def more_precise(self, slots: Collection[Slot]) -> None:
        """It is computed at a higher precision than the result already."""

    def if_lowered(self, output: Output) -> Output | None:
        """With the tolerance that it then fails, if it was computed at a lower precision than the call allows."""
        return tightened(output, self._reference, lambda: pieces_for([output], self.pieces()))

    def extent(self, slot: Slot) -> int | None:
        if self._op.reshapes:
            self.digest()  # only the golden knows the shape
        return math.prod(self.shapes[slot]) if self._op.roomy and slot in self.shapes else None

    def digest_outputs(self, launches: Mapping[Slot, Launches]) -> str:
        self._output_digests = {
            slot: xxhash.xxh3_128_digest(launches[slot].first.view(np.uint8).data) for slot in self._tensors
        }
        return _combined(self._output_digests)

    def is_met_exactly(self) -> bool:
        return self._is_exact and self.properties is None and self._golden_digests == self._output_digests

    def outputs(self, launches: Mapping[Slot, Launches]) -> list[Output]:
        outputs = []
        for slot in self._tensors:
            one = launches[slot]
            output = self._output(slot, one.first, one.unwritten)
            if one.varying is not None:
                output.second = self._output(slot, one.second, one.unwritten)
            outputs.append(output)
        if self.properties:
            self.properties.apply(outputs, launches)
        return outputs

    def _output(self, slot: Slot, bits: Array, unwritten: Array | None) -> Output:
        return Output(slot, self._tensors[slot].dtype, self.shapes[slot], bits, self.tolerances[slot], unwritten)

    def check_answers(self, answers: Mapping[str, list[Array]]) -> None:
        """Raises `Settled` if the golden is not what the case says that it should be."""
        self.digest()
        for slot in self.shapes:
            name, member = slot
            if name in answers:
                self._check_answer(slot, answers[name][member or 0])

    def _check_answer(self, slot: Slot, answer: Array) -> None:
        shape, name = self.shapes[slot], slot_text(slot)
        are_both_empty = not answer.size and 0 in shape
        if answer.shape != shape and not are_both_empty:
            shapes = f"{list(answer.shape)} for {name}, and the golden has {list(shape)}"
            raise Settled("case", f"the case expects the shape {shapes}")
        bits = answer.reshape(-1)
        comparison = Comparison(self._tensors[slot].dtype, len(bits), self.tolerances[slot], Totals())
        for own, piece in self.pieces():
            if own == slot:
                comparison.add(bits[piece.start : piece.start + len(piece.golden)], piece)
        if comparison.worst:
            worst = comparison.worst[0]
            where = f"element {worst.index} of {name}"
            raise Settled("case", f"the case expects {worst.actual} as {where}, and the golden is {worst.expected}")


def _combined(digests: Mapping[Slot, bytes]) -> str:
    return xxhash.xxh3_128_hexdigest(b"".join(digests.values()))
