"""Lets a contract's properties decide on the outputs that have several right results, whoever gave the golden."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ...executors.contract.call import Slot, slot_text
from ...executors.contract.chance import SURE_BITS
from ...executors.contract.reference import GoldenError, Reference
from ...executors.contract.registry import is_shipped
from ...golden.compare import Comparison, Piece
from ...golden.dtypes import Array
from ...golden.errors import Totals
from ...golden.tolerance import Tolerance
from ...reports.results import Finding
from ..device.protocol import POISON
from .golden import Output
from .launches import Launches

Answer = Mapping[Slot, Array]  # the flat bits of every output, by the slots of the staged call


class Properties:
    """`tolerances` go by the contract's slots. `own_slot` gives the slot of the staged call for each of those."""

    def __init__(
        self,
        reference: Reference,
        tolerances: Mapping[Slot, Tolerance | None],
        own_slot: Callable[[Slot], Slot] = lambda slot: slot,
    ) -> None:
        self._reference, self._tolerances = reference, tolerances
        self._slots = {own_slot(slot): slot for slot in reference.shapes}
        # The outputs that properties decide on.
        self.judged = [own for own, slot in self._slots.items() if slot[0] in reference.properties]
        self.answers: list[Answer] = []  # of the first launch, and of the second if that differs

    def apply(self, outputs: Sequence[Output], launches: Mapping[Slot, Launches]) -> None:
        """Each launch is judged by itself, and only once somebody asks."""
        self.answers = [{own: launches[own].first for own in self._slots}]
        if any(launches[own].varying is not None for own in self._slots):
            self.answers.append({own: launches[own].second for own in self._slots})
        first, *later = (_Ruling(self, answer) for answer in self.answers)
        for output in (output for output in outputs if output.slot in self.judged):
            slot = self._slots[output.slot]
            # A suite's comparator and benchmark know only of the one result that its golden has.
            output.has_comparator, output.objection, output.benchmark = False, None, None
            output.own_pieces, output.second = partial(first.pieces_of, slot, output.unwritten), None
            if later:
                own_pieces = partial(later[0].pieces_of, slot, output.unwritten)
                output.second = replace(output, bits=launches[output.slot].second, own_pieces=own_pieces)

    def telling_seeds(self) -> list[int]:
        """The positions of the seeds among the parameters. None if chance could repeat the result of this call."""
        op = self._reference.op
        if op.random is None or self._reference.entropy() < SURE_BITS:
            return []
        return [place for place, parameter in enumerate(op.prototype.parameters) if parameter.name in op.random.seeds]

    def pieces_given(self, answer: Answer) -> list[tuple[Slot, Piece]]:
        """Raises `GoldenError` rather than blame an answer for what the golden does not have either."""
        pieces = list(self._reference.pieces_given(self._by_contract(answer)))
        if self._reference.op.random is None and any(piece.broken for _, piece in pieces):
            self._check_golden()
        return pieces

    def hold_for(self, answer: Answer) -> bool:
        return not self._faulted(self._by_contract(answer))

    def _by_contract(self, answer: Answer) -> dict[Slot, Array]:
        return {slot: answer[own] for own, slot in self._slots.items()}

    def shortfalls(self) -> list[Finding]:
        """A user's properties that let both poisons through have judged nothing. Chance may give a poison too."""
        if self._reference.op.random is not None or is_shipped(self._reference.op):
            return []
        golden = self._golden
        return [
            Finding("outside_contract", f"the properties of {slot_text(slot)} allow anything, so it was not judged")
            for slot, bits in golden.items()
            if slot[0] in self._reference.properties
            and len(bits)
            and not any(self._faulted({**golden, slot: _filled(bits, byte)}) for byte in POISON)
        ]

    def _faulted(self, answer: Mapping[Slot, Array]) -> list[Slot]:
        faulted = []
        for slot, piece in self._reference.pieces_given(answer):
            bits = answer[slot][piece.start : piece.start + len(piece.golden)]
            comparison = Comparison(self._reference.output(slot).dtype, len(bits), self._tolerances[slot], Totals())
            comparison.add(bits, replace(piece, start=0))
            if comparison.bad is not None:
                faulted.append(slot)
        return faulted

    @cached_property
    def _golden(self) -> dict[Slot, Array]:
        reference = self._reference
        pieces = list(reference.pieces())
        golden = {
            slot: np.empty(math.prod(shape), reference.output(slot).dtype.storage)
            for slot, shape in reference.shapes.items()
        }
        for slot, piece in pieces:
            bits = reference.output(slot).dtype.encode(piece.golden) if self._tolerances[slot] else piece.golden
            golden[slot][piece.start : piece.start + len(bits)] = bits
        return golden

    def _check_golden(self) -> None:
        for slot, piece in self._reference.pieces_given(self._golden):
            if piece.broken:
                raise GoldenError(f"the golden's own {slot_text(slot)}", f"breaks {next(iter(piece.broken))}")


class _Ruling:
    """On what one launch left."""

    def __init__(self, properties: Properties, answer: Answer) -> None:
        self._properties, self._answer = properties, answer

    @cached_property
    def _pieces(self) -> list[tuple[Slot, Piece]]:
        return self._properties.pieces_given(self._answer)

    def pieces_of(self, slot: Slot, unwritten: Array | None) -> list[Piece]:
        pieces = [piece for own, piece in self._pieces if own == slot]
        return pieces if unwritten is None else [_without(unwritten, piece) for piece in pieces]


def _without(unwritten: Array, piece: Piece) -> Piece:
    """Elements that were never written have a finding of their own."""
    written = ~unwritten[piece.start : piece.start + len(piece.golden)]
    broken = {words: breaking & written for words, breaking in piece.broken.items()}
    return replace(piece, broken={words: breaking for words, breaking in broken.items() if breaking.any()})


def _filled(bits: Array, byte: int) -> Array:
    return np.full(bits.nbytes, byte, np.uint8).view(bits.dtype)
