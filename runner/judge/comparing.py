"""Holds outputs against the pieces of their golden: always by our rule, and by the standard that decides."""

from collections.abc import Iterator, Sequence

import numpy as np

from ...executors.contract.call import Slot
from ...executors.contract.operator import Operator
from ...golden.compare import Comparison, Piece
from ...golden.dtypes import Array
from ...golden.errors import Totals
from ...golden.standards import whole
from ...golden.standards.cann import DoubleBenchmark, Standard
from ...golden.standards.policy import Policy
from .golden import Output, Pieces


class Compared:
    """One output. `ours` has our own verdict, and after `decide`, `fails` has that of whatever decides."""

    def __init__(self, output: Output, contract: Operator | None, policy: Policy, totals: Totals) -> None:
        self.output, self._policy = output, policy
        self.standard = _standard_for(output, policy)
        self._test = _whole_output_test(output, contract, policy)
        self._expected = np.empty_like(output.bits) if self._test else None
        standards = [self.standard] if self.standard else []
        self.ours = Comparison(output.dtype, len(output.bits), output.tolerance, totals, standards)
        self.wrong: Array | None = None  # the elements to show
        self.objection: str | None = None  # the words of a standard that decides

    @property
    def fails(self) -> bool:
        return self.wrong is not None or self.objection is not None

    def add(self, piece: Piece) -> None:
        part = slice(piece.start, piece.start + len(piece.golden))
        self.ours.add(self.output.bits[part], piece)
        if self._expected is not None:
            self._expected[part] = golden_bits(self.output, piece)

    def decide(self) -> None:
        """No standard excuses an element that breaks a property."""
        if self.ours.broken:
            self.wrong = self.ours.bad
        else:
            self._decide_by_standard()

    def _decide_by_standard(self) -> None:
        """A standard can excuse every element that we find wrong, or object although we find none."""
        if self.output.has_comparator:
            objection = self.output.objection
        elif self._test is not None and self._expected is not None:
            objection = self._test_whole(self._test, self._expected)
        elif self.standard is not None and not self._policy.is_ours:
            text = self.standard.objection()
            objection = whole.Objection(text) if text else None
        else:
            self.wrong = self.ours.bad
            return
        if objection is not None:
            self.objection = f"{self._decider()}: {objection.text}"
            self.wrong = self.ours.bad if objection.wrong is None else objection.wrong

    def _test_whole(self, test: whole.Test, expected: Array) -> whole.Objection | None:
        if self.ours.excused is not None:
            expected = np.where(self.ours.excused, self.output.bits, expected)
        with np.errstate(all="ignore"):
            return test(self.output.dtype, self.output.bits, expected)

    def _decider(self) -> str:
        return self.standard.revision if self.standard and self._policy.named else self._policy.decider


def compare(
    outputs: Sequence[Output], pieces: Pieces, contract: Operator | None, policy: Policy, totals: Totals
) -> dict[Slot, Compared]:
    compared = {output.slot: Compared(output, contract, policy, totals) for output in outputs}
    for slot, piece in pieces_for(outputs, pieces):
        compared[slot].add(piece)
    for one in compared.values():
        one.decide()
    return compared


def pieces_for(outputs: Sequence[Output], of_the_golden: Pieces) -> Iterator[tuple[Slot, Piece]]:
    by_golden = {output.slot for output in outputs if output.own_pieces is None}
    if by_golden:
        yield from ((slot, piece) for slot, piece in of_the_golden if slot in by_golden)
    for output in outputs:
        if output.own_pieces is not None:
            yield from ((output.slot, piece) for piece in output.own_pieces())


def golden_bits(output: Output, piece: Piece) -> Array:
    """Rounded to the output's dtype."""
    return output.dtype.encode(piece.golden) if output.tolerance else piece.golden


def _standard_for(output: Output, policy: Policy) -> Standard | None:
    standard = policy.standard(output.dtype) if output.tolerance else None
    if standard is None or not standard.applies:
        return None
    if isinstance(standard, DoubleBenchmark) and output.benchmark is not None:
        standard.use_benchmark(output.benchmark)
    return standard


def _whole_output_test(output: Output, contract: Operator | None, policy: Policy) -> whole.Test | None:
    """What a contract calls exact must be, and its operator draws nothing at random unless it says so."""
    test = policy.whole_output_test(output.dtype)
    if contract is not None and contract.random is not None and output.own_pieces is None:
        return test
    if contract is not None and (output.tolerance is None or test is whole.same_distribution):
        return None
    return test
