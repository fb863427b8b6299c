"""Which keys a query sees, by `sparseMode`, and the masks that say so."""

from typing import NamedTuple

import torch

EXPLICIT, ALL_EXPLICIT, FROM_TOP_LEFT, FROM_BOTTOM_RIGHT, WINDOW = range(5)
SPARSE_MODES = (EXPLICIT, ALL_EXPLICIT, FROM_TOP_LEFT, FROM_BOTTOM_RIGHT, WINDOW)
# In these the mask is one fixed triangle, from which a kernel cuts the piece that each tile needs.
COMPRESSED = (FROM_TOP_LEFT, FROM_BOTTOM_RIGHT, WINDOW)
TRIANGLE = (2048, 2048)
UNLIMITED = 2**31 - 1


class Band(NamedTuple):
    """Query i sees the keys from i + low to i + high."""

    low: int = -UNLIMITED
    high: int = UNLIMITED

    def reach(self, rows: slice, keys: int) -> slice:
        """The keys that any of these rows sees."""
        first = min(max(rows.start + self.low, 0), keys)
        return slice(first, max(min(rows.stop + self.high, keys), first))

    def covers(self, rows: slice, keys: slice) -> bool:
        return self.low <= keys.start - (rows.stop - 1) and keys.stop - 1 - rows.start <= self.high

    def outside(self, rows: slice, keys: slice) -> torch.Tensor:
        row, key = torch.arange(rows.start, rows.stop)[:, None], torch.arange(keys.start, keys.stop)
        return (key < row + self.low) | (key > row + self.high)


def band_of(sparse_mode: int, before: int, after: int, queries: int, keys: int) -> Band:
    """For a call with a mask. Without one, every key is seen."""
    before, after = min(before, UNLIMITED), min(after, UNLIMITED)
    lag = keys - queries
    return {
        EXPLICIT: Band(-before, after),
        ALL_EXPLICIT: Band(),
        FROM_TOP_LEFT: Band(high=0),
        FROM_BOTTOM_RIGHT: Band(high=lag),
        WINDOW: Band(lag - before, lag + after),
    }[sparse_mode]


def triangle() -> torch.Tensor:
    return torch.ones(TRIANGLE, dtype=torch.bool).triu_(1)


def is_triangle(mask: torch.Tensor) -> bool:
    return torch.equal(mask.reshape(TRIANGLE).bool(), triangle())
