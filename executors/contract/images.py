"""What convolutions, pooling and batch normalisation share: shapes with channels, and the modes of the cube unit."""

import math

from ...golden.dtypes import FLOAT16, FLOAT32, DType
from ...golden.layout import Shape, format_tag
from ...golden.tensors import torch
from .call import Call
from .free import free

# Sums of products of two numbers up to this size stay within float32.
_TAME = 2.0**50
# Each element costs a whole window, so a larger shape gives an image with an eighth of its elements.
_LARGEST_WHOLE, _LARGEST_FOLDED = 1 << 19, 1 << 23


def as_image(shape: Shape, channels: int, least: Shape) -> Shape | None:
    """A batch with these channels, and as many sides as `least` has, each at least that long.

    It has about as many elements as the shape under test. An empty shape gives an empty batch.
    """
    size = math.prod(shape)
    if not shape or size > _LARGEST_FOLDED:
        return None
    if size > _LARGEST_WHOLE:
        size //= 8
    batch = free(1 + (size + 1) % 3, 1, size // channels) if size else 0
    points = size // (max(batch, 1) * channels)
    side = int(points ** (1 / len(least)) + 1e-6)
    sides = [free(side, 0, min(8 * side, points)) for _ in least[:-1]]
    width = points // math.prod(max(own, 1) for own in sides) + size % 2 + min(side, 1)
    others = [shortest + own for shortest, own in zip(least, sides, strict=False)]
    return (batch, channels, *others, free(least[-1] + width, least[-1] + width // 2, least[-1] + width))


def is_untagged(c: Call, *names: str) -> bool:
    """Whether one of these lacks the format that names its dimensions, channels first."""
    return any(tensor.format == "ND" or tensor.format != format_tag(tensor.rank) for tensor in c.members(*names))


def wild(x: torch.Tensor, dtype: DType = FLOAT32) -> torch.Tensor:
    """Infinity, NaN, and numbers so large that kernels overflow in `dtype` at different steps."""
    return ~(x.abs() <= min(_TAME, dtype.limits[1]))


def half_in_mode(c: Call, mode: int, dtype: DType | None) -> DType | None:
    """What operands of `dtype` become, where this mode of the cube unit makes float16 of float32."""
    return FLOAT16 if c.cubeMathType == mode and dtype is FLOAT32 else dtype
