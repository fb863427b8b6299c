"""Attention's result and the statistics of its softmax, the sizes that their errors scale with, and what is free."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn import functional

from ... import FLOAT32, DType, wild
from .blocks import Block, Sequence, contradicted_rows
from .layouts import Extents, zeros_in
from .rounding import SPREAD, UNIT, WORST_SCORE_ERROR, error_sizes, squared_product

# A float32 statistic warns above this share of its scale.
_TIGHT = 4 * UNIT[FLOAT32]


class Attended(NamedTuple):
    """The statistics are batch by heads by tokens by 1."""

    out: torch.Tensor
    peak: torch.Tensor  # the largest score of each row
    total: torch.Tensor  # of exp(score - peak)


@dataclass
class Attention:
    """`sequences` can be gone through once. Rows that belong to none of them are padding."""

    sequences: Iterable[Sequence]
    layout: str  # of the output
    extents: Extents  # of the output
    like: torch.Tensor
    is_understood: Callable[[], bool]  # False for a compressed mask that is not the triangle
    zeroes_blind_rows: bool  # those whose keys the explicit mask all hides

    def _blocks(self) -> Iterable[Block]:
        return (block for sequence in self.sequences for block in sequence.blocks())

    def _blank(self, like: torch.Tensor) -> tuple[Attended, torch.Tensor]:
        """And the output's view as BNSD."""
        out, view = zeros_in(self.layout, self.extents, like)
        rows = (*self.extents[:3], 1)
        return Attended(out, like.new_zeros(rows), like.new_ones(rows)), view

    def result(self) -> Attended:
        """A row that sees no key has zeros, a peak of 0 and a total of 1."""
        found, out = self._blank(self.like)
        for block in self._blocks():
            powers, peak, total = _softmax(block)
            block.rows_of(found.peak)[...], block.rows_of(found.total)[...] = peak, total
            block.rows_of(out)[...] = powers @ block.value / total
        return found

    def peaks(self) -> torch.Tensor:
        """Those of `result` for a call without sinks, at a fraction of its cost."""
        peaks = self.like.new_zeros((*self.extents[:3], 1))
        for block in self._blocks():
            block.rows_of(peaks)[...] = block.scores().amax(-1, keepdim=True)
        return peaks.masked_fill(peaks == -torch.inf, 0)

    def scales(self, dtype: DType) -> Attended:
        found, out = self._blank(self.like)
        for block in self._blocks():
            powers, peak, total = _softmax(block)
            weights, error = powers.div_(total), block.score_error(peak)
            sizes = error_sizes(weights, dtype, terms=weights.shape[-1])
            spread = squared_product(sizes, block.value).sqrt_()
            # The output and the total may each cost a rounding of the result, which is half of `rtol`.
            scale = (weights @ block.value).abs_() / 2 + SPREAD * spread
            block.rows_of(out)[...] = scale * (1 + error / UNIT[dtype])
            block.rows_of(found.peak)[...] = error / _TIGHT
            block.rows_of(found.total)[...] = total * (1 + 2 * error / _TIGHT)
        return Attended(*(scales.nan_to_num_() for scales in found))

    def unspecified(self) -> tuple[torch.Tensor, torch.Tensor]:
        """Masks of the output, and of the rows' statistics."""
        free, out = zeros_in(self.layout, self.extents, torch.tensor(False))
        statistics = torch.ones((*self.extents[:3], 1), dtype=torch.bool)
        out.fill_(True)
        for sequence in self.sequences if self.is_understood() else ():
            is_unsafe = _rows_with_wild_operands(sequence) | contradicted_rows(sequence)
            sequence.part_of(out)[...] = is_unsafe | (sequence.key.shape[1] == 0)
            for block in sequence.blocks():
                scores = block.scores()
                is_blind = (scores == -torch.inf).all(-1, keepdim=True)
                peak = scores.amax(-1, keepdim=True).masked_fill(is_blind, 0)
                is_vague = ~(block.score_error(peak) < WORST_SCORE_ERROR)
                block.rows_of(statistics)[...] = block.rows_of(out)[..., :1] | is_vague | is_blind
                block.rows_of(out).logical_or_(is_vague)
                if not self._has_zeros_when_blind(sequence):
                    block.rows_of(out).logical_or_(is_blind)
        return free, statistics

    def _has_zeros_when_blind(self, sequence: Sequence) -> bool:
        """CANN itself sees the rows that a band leaves blind."""
        return sequence.bias is None and (sequence.mask is None or self.zeroes_blind_rows)

    def by_torch(self) -> Attended:
        """A second implementation for the torch back end, which holds each sequence's scores whole."""
        found, out = self._blank(self.like)
        for sequence in self.sequences:
            query, key, value, added = with_one_softmax(sequence)
            if not added.numel():
                continue
            attended = functional.scaled_dot_product_attention(query, key, value, added, scale=sequence.scale)
            scores = query @ key.mT * sequence.scale + added
            peak = scores.amax(-1, keepdim=True)
            sequence.part_of(out)[...], sequence.part_of(found.peak)[...] = attended, peak
            sequence.part_of(found.total)[...] = (scores - peak).exp().sum(-1, keepdim=True)
        return found


def _softmax(block: Block) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """exp(score - peak), the peak and the total. It keeps to the functions that `Computed` allows."""
    scores, sinks = block.scores(), block.sequence.sinks
    peak = scores.amax(-1, keepdim=True)
    if sinks is not None:
        peak = torch.maximum(peak, sinks[block.heads, None, None])
    is_blind = peak == -torch.inf
    peak = peak.masked_fill(is_blind, 0)
    powers = scores.sub_(peak).exp_()
    total = powers.sum(-1, keepdim=True)
    if sinks is not None:
        total += (sinks[block.heads, None, None] - peak).exp()
    return powers, peak, total.masked_fill(is_blind, 1)


def has_wild(heads: torch.Tensor) -> torch.Tensor:
    """For each head."""
    return torch.stack([wild(head, FLOAT32).any() for head in heads])


def _rows_with_wild_operands(sequence: Sequence) -> torch.Tensor:
    """A hidden NaN spoils the rows of its tile, and which those are is the kernel's choice."""
    group = len(sequence.query) // len(sequence.key)
    heads = (has_wild(sequence.key) | has_wild(sequence.value)).repeat_interleave(group)
    if sequence.sinks is not None:
        heads |= wild(sequence.sinks, FLOAT32)
    return heads[:, None, None] | torch.stack([wild(head, FLOAT32).any(-1, keepdim=True) for head in sequence.query])


def with_one_softmax(sequence: Sequence) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor, torch.Tensor]:
    """Query, key and value with as many heads each, and all else as an addend of the scores. A sink is a zero key."""
    query, (heads, rows, _), keys = sequence.query, sequence.query.shape, sequence.key.shape[1]
    key, value = (shared.repeat_interleave(heads // len(shared), 0) for shared in (sequence.key, sequence.value))
    added = query.new_zeros((heads, rows, keys))
    if sequence.bias is not None:
        added += sequence.bias * sequence.bias_scale
    added.masked_fill_(sequence.band.outside(slice(0, rows), slice(0, keys)), -torch.inf)
    if sequence.mask is not None:
        added.masked_fill_(sequence.mask.bool(), -torch.inf)
    if sequence.sinks is not None:
        key, value = (functional.pad(shared, (0, 0, 0, 1)) for shared in (key, value))
        added = torch.cat([added, sequence.sinks[:, None, None].expand(heads, rows, 1)], -1)
    return query, key, value, added
