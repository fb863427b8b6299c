"""A call of attention as its sequences, cut into blocks of rows so that no whole matrix of scores is ever held."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import torch

from .masks import Band

_SCORES_A_BLOCK = 1 << 19
# The error of a float32 score, relative to the largest that its operands could give: 32 steps.
DOT_ERROR = 2.0**-19


@dataclass
class Sequence:
    """Its tensors are heads by tokens by width. A group of neighbouring query heads shares each head of the keys."""

    query: torch.Tensor
    key: torch.Tensor
    value: torch.Tensor
    scale: float
    batch: int = 0  # its place in an output that is viewed as BNSD
    first_row: int = 0
    band: Band = field(default_factory=Band)
    mask: torch.Tensor | None = None  # 1 or all heads, by queries by keys. It hides those that are not 0
    bias: torch.Tensor | None = None  # heads by queries by keys
    bias_scale: float = 1
    sinks: torch.Tensor | None = None  # for each head, a further score that has no value

    def part_of(self, whole: torch.Tensor) -> torch.Tensor:
        """Its rows of a tensor that is viewed as BNSD."""
        return whole[self.batch, :, self.first_row : self.first_row + self.query.shape[1]]

    def blocks(self) -> Iterator["Block"]:
        """Rows that see no key for the band's sake may be in none."""
        (heads, queries, _), (shared_heads, keys, _) = self.query.shape, self.key.shape
        group = heads // shared_heads
        step = max(_SCORES_A_BLOCK // max(group * keys, 1), 1)
        for shared in range(shared_heads):
            for start in range(0, queries, step):
                rows = slice(start, min(start + step, queries))
                seen = self.band.reach(rows, keys)
                if seen.stop > seen.start:
                    yield Block(self, shared, slice(shared * group, (shared + 1) * group), rows, seen)


@dataclass
class Block:
    """Some rows of one group of heads, and the keys within their reach."""

    sequence: Sequence
    shared: int
    heads: slice
    rows: slice
    keys: slice

    @property
    def query(self) -> torch.Tensor:
        return self.sequence.query[self.heads, self.rows]

    @property
    def key(self) -> torch.Tensor:
        return self.sequence.key[self.shared, self.keys]

    @property
    def value(self) -> torch.Tensor:
        return self.sequence.value[self.shared, self.keys]

    def rows_of(self, whole: torch.Tensor) -> torch.Tensor:
        return self.sequence.part_of(whole)[self.heads, self.rows]

    def keys_of(self, whole: torch.Tensor) -> torch.Tensor:
        return whole[self.sequence.batch, self.shared, self.keys]

    def _mask(self) -> torch.Tensor | None:
        mask = self.sequence.mask
        if mask is None:
            return None
        return mask[self.heads if len(mask) > 1 else slice(None), self.rows, self.keys].bool()

    def scores(self) -> torch.Tensor:
        """Minus infinity for a key that is hidden."""
        sequence = self.sequence
        scores = (self.query @ self.key.T).mul_(sequence.scale)
        if sequence.bias is not None:
            scores += sequence.bias[self.heads, self.rows, self.keys] * sequence.bias_scale
        if not sequence.band.covers(self.rows, self.keys):
            scores.masked_fill_(sequence.band.outside(self.rows, self.keys), -torch.inf)
        if (hidden := self._mask()) is not None:
            scores.masked_fill_(hidden, -torch.inf)
        return scores

    def score_error(self, peak: torch.Tensor) -> torch.Tensor:
        """For each row, of the scores that matter. `peak` is the largest."""
        largest_dot = length(self.query) * length(self.key).max() * abs(self.sequence.scale)
        return DOT_ERROR * (largest_dot + peak.abs())


def length(rows: torch.Tensor) -> torch.Tensor:
    return torch.linalg.vector_norm(rows, dim=-1, keepdim=True)


def contradicted_rows(sequence: Sequence) -> torch.Tensor:
    """Where the mask shows a key outside the band, a kernel may or may not skip its tile. It broadcasts to the rows."""
    rows, keys = slice(0, sequence.query.shape[1]), slice(0, sequence.key.shape[1])
    if sequence.mask is None or sequence.band.covers(rows, keys):
        return torch.tensor(False)
    outside = sequence.band.outside(rows, keys)
    return torch.stack([(outside & (head == 0)).any(-1, keepdim=True) for head in sequence.mask])
