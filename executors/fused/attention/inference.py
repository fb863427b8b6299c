"""What the arguments of FusedInferAttentionScore mean: its layouts, lengths, paged cache and masks."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import torch

from ... import Shape
from .blocks import Sequence
from .forward import Attention
from .layouts import Extents, as_bnsd, extents_of, shape_in
from .masks import COMPRESSED, band_of, is_triangle

# What follows "_" is the layout of the output.
LAYOUTS = ("BNSD", "BSND", "BSH", "TND", "BNSD_BSND", "BNSD_NBSD", "BSND_NBSD", "BSH_NBSD", "TND_NTD", "NTD_TND")
# A cache of rank 5 has its heads cut into strips of this width: blocks, heads, strips, tokens, strip.
STRIP = 16
_ZEROES_BLIND_ROWS = 2


class Inference:
    """`a` has the arguments as attributes. Its tensors are a call's or a golden's."""

    def __init__(self, a: Any) -> None:
        self.a = a
        self.layout, self.out_layout = a.inputLayout.split("_")[0], a.inputLayout.split("_")[-1]
        self.shared_heads: int = a.numKeyValueHeads or a.numHeads
        self.is_packed = "T" in self.layout
        self.is_paged = a.blockTableOptional is not None
        self.is_latent = a.queryRopeOptional is not None
        self.is_compressed = a.sparseMode in COMPRESSED
        self.sinks = vars(a).get("learnableSinkOptional")

    @cached_property
    def queries(self) -> Extents:
        return extents_of(self.a.query.shape, self.layout, self.a.numHeads)

    @cached_property
    def keys(self) -> Extents:
        """Of a paged cache, the batch counts the blocks."""
        return self.cache_extents(self.a.key[0].shape)

    @cached_property
    def values(self) -> Extents:
        return self.cache_extents(self.a.value[0].shape)

    def cache_extents(self, shape: Shape) -> Extents:
        if self.is_paged and len(shape) == 5:
            blocks, heads, strips, tokens, strip = shape
            return Extents(blocks, heads, tokens, strips * strip)
        return extents_of(shape, self._cache_layout(len(shape)), self.shared_heads)

    def cache_shape(self, extents: Extents, rank: int) -> Shape:
        if self.is_paged and rank == 5:
            return (*extents[:2], extents.width // STRIP, extents.tokens, STRIP)
        return shape_in(self._cache_layout(rank), extents)

    def _cache_layout(self, rank: int) -> str:
        if not self.is_paged:
            return str(self.layout)
        return "BSH" if rank == 3 else "BNSD"

    @property
    def outs(self) -> Extents:
        return self.queries._replace(width=self.values.width)

    @property
    def lse_layout(self) -> str:
        return "TND" if self.is_packed else "BNSD"

    @property
    def is_decode(self) -> bool:
        """One token for each sequence, which has a kernel and rules of its own."""
        return not self.is_packed and self.queries.tokens == 1

    @cached_property
    def batch(self) -> int:
        return len(self.a.actualSeqLengthsOptional) if self.is_packed else self.queries.batch

    @cached_property
    def query_lengths(self) -> list[int]:
        return self._lengths(self.a.actualSeqLengthsOptional, self.is_packed, self.queries.tokens)

    @cached_property
    def key_lengths(self) -> list[int]:
        are_ends = self.is_packed and not self.is_paged
        return self._lengths(self.a.actualSeqLengthsKvOptional, are_ends, self.keys.tokens)

    def _lengths(self, given: list[int] | None, are_ends: bool, whole: int) -> list[int]:
        if not given:
            return [whole] * self.batch
        if are_ends:
            return [end - start for start, end in pairwise([0, *given])]
        return given * self.batch if len(given) == 1 else given[: self.batch]

    @property
    def blocks_used(self) -> list[int]:
        return [-(-length // self.a.blockSize) for length in self.key_lengths]

    @property
    def key_room(self) -> int:
        """How many keys a mask or a bias must span."""
        return int(self.a.blockTableOptional.shape[1] * self.a.blockSize) if self.is_paged else self.keys.tokens

    def _queries_of(self, tensor: torch.Tensor, index: int) -> torch.Tensor:
        batch, start = self._place(index, self.query_lengths)
        return as_bnsd(tensor, self.layout, self.a.numHeads)[batch, :, start : start + self.query_lengths[index]]

    def _place(self, index: int, lengths: list[int]) -> tuple[int, int]:
        return (0, sum(lengths[:index])) if self.is_packed else (index, 0)

    def _keys_of(self, cache: torch.Tensor, index: int) -> torch.Tensor:
        length = self.key_lengths[index]
        if not self.is_paged:
            batch, start = self._place(index, self.key_lengths)
            return as_bnsd(cache, self.layout, self.shared_heads)[batch, :, start : start + length]
        blocks = cache[self.a.blockTableOptional[index, : -(-length // self.a.blockSize)].long()]
        if blocks.dim() == 5:
            blocks = blocks.transpose(2, 3).flatten(3)
        by_head = as_bnsd(blocks, self._cache_layout(blocks.dim()), self.shared_heads).transpose(0, 1)
        return by_head.flatten(1, 2)[:, :length]

    def _sequence(self, index: int) -> Sequence:
        a, rows, keys = self.a, self.query_lengths[index], self.key_lengths[index]
        query, key = self._queries_of(a.query, index), self._keys_of(a.key[0], index)
        if self.is_latent:
            query = torch.cat([query, self._queries_of(a.queryRopeOptional, index)], -1)
            key = torch.cat([key, self._keys_of(a.keyRopeOptional, index)], -1)
        place = self._place(index, self.query_lengths)
        sequence = Sequence(query, key, self._keys_of(a.value[0], index), a.scaleValue, *place, sinks=self.sinks)
        if a.pseShiftOptional is not None:
            sequence.bias = a.pseShiftOptional.expand(self.batch, -1, -1, -1)[index, :, :rows, :keys]
        if (mask := a.attenMaskOptional) is not None:
            if not self.is_decode:
                sequence.band = band_of(a.sparseMode, a.preTokens, a.nextTokens, rows, keys)
            if not self.is_compressed:
                by_batch = mask[:, None] if self.is_decode and mask.dim() == 2 else mask.reshape(-1, *mask.shape[-2:])
                sequence.mask = by_batch.expand(self.batch, -1, -1)[index, None, :rows, :keys]
        return sequence

    def sequences(self) -> Iterator[Sequence]:
        """One at a time, since each holds a copy of its pages."""
        return map(self._sequence, range(self.batch))

    def attention(self) -> Attention:
        def is_understood() -> bool:
            return not self.is_compressed or is_triangle(self.a.attenMaskOptional)

        zeroes = self.a.innerPrecise == _ZEROES_BLIND_ROWS and not self.is_decode
        return Attention(self.sequences(), self.out_layout, self.outs, self.a.query, is_understood, zeroes)

    def as_lse(self, statistic: torch.Tensor) -> torch.Tensor:
        return statistic[0].transpose(0, 1) if self.is_packed else statistic
