"""The gradients of attention, from the result and the statistics that the forward call left, as kernels take them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch.nn import functional

from ... import DType, wild
from .blocks import DOT_ERROR, Block, Sequence, contradicted_rows, length
from .forward import has_wild, with_one_softmax
from .layouts import Extents, zeros_in
from .rounding import SPREAD, UNIT, WORST_SCORE_ERROR, error_sizes, squared_product

Triple = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class _Terms(NamedTuple):
    block: Block
    dy: torch.Tensor
    weights: torch.Tensor
    slopes: torch.Tensor  # the gradients of the scores


@dataclass
class Gradients:
    """Its tensors are viewed as BNSD."""

    sequences: list[Sequence]
    layout: str
    extents: tuple[Extents, Extents, Extents]  # of the query, the key and the value
    dy: torch.Tensor
    out: torch.Tensor
    peak: torch.Tensor
    total: torch.Tensor
    is_understood: Callable[[], bool]

    def _blank(self, like: torch.Tensor) -> tuple[Triple, Triple]:
        """And their views as BNSD."""
        (dq, dq_view), (dk, dk_view), (dv, dv_view) = (zeros_in(self.layout, each, like) for each in self.extents)
        return (dq, dk, dv), (dq_view, dk_view, dv_view)

    def _terms(self) -> Iterator[_Terms]:
        for block in (block for sequence in self.sequences for block in sequence.blocks()):
            dy = block.rows_of(self.dy)
            weights = block.scores().sub_(block.rows_of(self.peak)).exp_().div_(block.rows_of(self.total))
            expected = (dy * block.rows_of(self.out)).sum(-1, keepdim=True)
            yield _Terms(block, dy, weights, (dy @ block.value.T).sub_(expected).mul_(weights))

    def result(self) -> Triple:
        found, (dq, dk, dv) = self._blank(self.dy)
        for block, dy, weights, slopes in self._terms():
            block.rows_of(dq)[...] = slopes @ block.key * block.sequence.scale
            block.keys_of(dk).add_(_by_key(slopes) @ block.query.flatten(0, 1), alpha=block.sequence.scale)
            block.keys_of(dv).add_(_by_key(weights) @ dy.flatten(0, 1))
        return found

    def scales(self, dtype: DType) -> Triple:
        found, (dq, dk, dv) = self._blank(self.dy)
        # The squares for dk and dv are added up over the blocks of rows.
        dk_squares, dv_squares = (torch.zeros(view.shape, dtype=torch.float64) for view in (dk, dv))
        queries, keys, _ = self.extents
        sharing = queries.tokens * queries.heads // keys.heads
        for block, dy, weights, slopes in self._terms():
            scale, unit = abs(block.sequence.scale), UNIT[dtype]
            growth = 1 + block.score_error(block.rows_of(self.peak)) / unit
            # A slope is a difference of two sums, which may cancel.
            cancelling = DOT_ERROR * length(dy) * (length(block.value).max() + length(block.rows_of(self.out)))
            sizes = error_sizes(slopes, dtype, max(sharing, keys.tokens), shrunk_by=min(scale, 1) or 1)
            sizes = sizes.mul_(growth).addcmul_(weights, cancelling / unit).mul_(scale)
            block.rows_of(dq)[...] = squared_product(sizes, block.key).sqrt_()
            block.keys_of(dk_squares).add_(squared_product(_by_key(sizes), block.query.flatten(0, 1)))
            sizes = error_sizes(weights, dtype, sharing).mul_(growth)
            block.keys_of(dv_squares).add_(squared_product(_by_key(sizes), dy.flatten(0, 1)))
        dk[...], dv[...] = dk_squares.sqrt_(), dv_squares.sqrt_()
        # The output's own rounding takes a quarter of `rtol`, which leaves three for the spread.
        for scales in found:
            scales.mul_(SPREAD * 4 / 3).nan_to_num_()
        return found

    def unspecified(self, dtype: DType) -> Triple:
        """Every row has a part in dk and dv, so a group of heads is judged whole or not at all."""
        queries, keys, _ = self.extents
        is_free = torch.full((keys.batch, keys.heads), not self.is_understood())
        for sequence in self.sequences:
            by_head = has_wild(sequence.query) | contradicted_rows(sequence).expand(*queries[1:3], 1).any(1)[:, 0]
            for rows in (self.dy, self.out, self.peak):
                by_head |= has_wild(rows[sequence.batch])
            by_group = by_head.view(keys.heads, -1).any(1)
            is_free[sequence.batch] |= by_group | has_wild(sequence.key) | has_wild(sequence.value)
        for block, _, weights, slopes in self._terms():
            is_vague = not (block.score_error(block.rows_of(self.peak)) < WORST_SCORE_ERROR).all()
            overflows = any(wild(2 * rounded, dtype).any() for rounded in (weights, slopes))
            is_free[block.sequence.batch, block.shared] |= is_vague or overflows
        found, views = self._blank(is_free)
        for view in views:
            view[...] = is_free.repeat_interleave(view.shape[1] // keys.heads, 1)[..., None, None]
        return found

    def by_torch(self) -> Triple:
        """A second implementation for the torch back end. Its kernel needs one width for keys and values."""
        found, views = self._blank(self.dy)
        for sequence in self.sequences:
            query, key, value, added = with_one_softmax(sequence)
            widened = (0, key.shape[-1] - value.shape[-1])
            dy, out = (functional.pad(sequence.part_of(rows), widened) for rows in (self.dy, self.out))
            logarithm = (self.peak + self.total.log())[sequence.batch, ..., 0]
            operands = (dy, query, key, functional.pad(value, widened), out, logarithm)
            gradients = torch.ops.aten._scaled_dot_product_flash_attention_for_cpu_backward(
                *(each[None].contiguous() for each in operands), 0.0, False, attn_mask=added[None], scale=sequence.scale
            )
            for view, gradient in zip(views, gradients, strict=True):
                by_group = gradient[0, ..., : view.shape[-1]].unflatten(0, (view.shape[1], -1))
                view[sequence.batch] = by_group.sum(1)
        return found


def _by_key(terms: torch.Tensor) -> torch.Tensor:
    """From heads by rows by keys, to keys by the rows of all heads."""
    return terms.flatten(0, 1).T
