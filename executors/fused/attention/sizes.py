"""The sizes of a derived call of attention."""

import math

from ... import Shape

# Of the scores, and of the elements of the keys or the queries. Larger calls are for the case files.
_MOST_SCORES, _MOST_ELEMENTS = 1 << 17, 1 << 18
_LARGEST_BATCH = 6


def sizes_under_test(shape: Shape, heads: int, width: int) -> tuple[int, int, int] | None:
    """The batch, the queries and the keys. It is the keys that a kernel goes through in tiles, so they come last."""
    if len(shape) not in (3, 4):
        return None
    *outer, rows, keys = shape
    batch = math.prod(outer)
    is_costly = batch * heads * rows * keys > _MOST_SCORES or batch * max(heads * rows, keys) * width > _MOST_ELEMENTS
    if batch > _LARGEST_BATCH or is_costly:
        return None
    return batch, rows, keys
