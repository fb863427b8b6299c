"""What writing to the cache and reading from it share."""

import math

from ... import Call, Shape, Tensor


def as_tokens(shape: Shape) -> tuple[int, int, int]:
    """The tokens, heads and head size for a shape under test. A long row is cut into tokens."""
    padded = (1, 1, *shape)
    leading, size = padded[:-1], padded[-1]
    if size > 1024:
        return math.prod(leading) * (size // 256), 2, 128
    return math.prod(leading[:-1]), leading[-1], size


def is_expanded(tensor: Tensor) -> bool:
    return tensor.placement.overlaps(tensor.shape)


def any_view(names: tuple[str, ...], c: Call) -> bool:
    return not all(tensor.is_contiguous for tensor in c.members(*names))
