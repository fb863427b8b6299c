"""Lets a contract's properties decide on the outputs that have several right results, whoever gave the golden."""

import math
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from ...executors.contract.call import Slot, slot_text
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

Answer = Mapping[Slot, Array]  # the flat bits of every output


class Properties:
    """Slots are those of the contract's call."""

    def __init__(self, reference: Reference, tolerances: Mapping[Slot, Tolerance | None]) -> None:
        self._reference, self._tolerances = reference, tolerances

    def apply(self, outputs: Mapping[Slot, Output], launches: Mapping[Slot, Launches]) -> None:
        """Each launch is judged by itself, and only once somebody asks."""
        first = _Ruling(self, {slot: one.first for slot, one in launches.items()})
        second = _Ruling(self, {slot: one.second for slot, one in launches.items()})
        varies = any(one.varying is not None for one in launches.values())
        for slot, output in outputs.items():
            if slot[0] not in self._reference.properties:
                continue
            # A suite's comparator and benchmark know only of the one result that its golden has.
            output.has_comparator, output.objection, output.benchmark = False, None, None
            output.own_pieces, output.second = partial(first.pieces_of, slot, output.unwritten), None
            if varies:
                own_pieces = partial(second.pieces_of, slot, output.unwritten)
                output.second = replace(output, bits=launches[slot].second, own_pieces=own_pieces)

    def pieces_given(self, answer: Answer) -> list[tuple[Slot, Piece]]:
        """Raises `GoldenError` rather than blame an answer for what the golden does not have either."""
        pieces = list(self._reference.pieces_given(answer))
        if any(piece.broken for _, piece in pieces):
            self._check_golden()
        return pieces

    def hold_for(self, answer: Answer) -> bool:
        return not self._faulted(answer)

    def shortfalls(self) -> list[Finding]:
        """A user's properties that let both poisons through have judged nothing."""
        if not self._reference.properties or is_shipped(self._reference.op):
            return []
        golden = self._golden
        return [
            Finding("outside_contract", f"the properties of {slot_text(slot)} allow anything, so it was not judged")
            for slot, bits in golden.items()
            if slot[0] in self._reference.properties
            and len(bits)
            and not any(self._faulted({**golden, slot: _filled(bits, byte)}) for byte in POISON)
        ]

    def _faulted(self, answer: Answer) -> list[Slot]:
        faulted = []
        for slot, piece in self._reference.pieces_given(answer):
            bits = answer[slot][piece.start : piece.start + len(piece.golden)]
            comparison = Comparison(self._reference.output(slot).dtype, len(bits), self._tolerances[slot], Totals())
            comparison.add(bits, replace(piece, start=0))
            if comparison.bad is not None:
                faulted.append(slot)
        return faulted

    @cached_property
    def _golden(self) -> Answer:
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
