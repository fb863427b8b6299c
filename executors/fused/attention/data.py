"""The data of a call of attention whose case gives none."""

from typing import Any

from ... import UINT8, Call, Choice, Computed, Tensor, Uniform
from .masks import COMPRESSED, EXPLICIT, TRIANGLE, band_of, triangle


def operand_data(*scoring: str) -> dict[str, Any]:
    """For the mask, and for the tensors that the scores come from.

    Scores then spread over a few units, so that every key has a part in the result. Special values would leave nothing
    of a row to judge, so only the values and the gradient of the result get them.
    """
    return {"attenMaskOptional": _mask, **dict.fromkeys(scoring, Uniform(-2, 2))}


def _mask(c: Call) -> Computed | Choice:
    """The triangle; or a third of the keys at random, and all that lie outside the band."""
    shape, at_random = c.attenMaskOptional.shape, Choice((0, 0, 1))
    if c.sparseMode in COMPRESSED and shape[-2:] == TRIANGLE:
        return Computed(lambda: triangle().expand(shape))
    if c.sparseMode != EXPLICIT or len(shape) < 2:
        return at_random
    band = band_of(EXPLICIT, c.preTokens, c.nextTokens, *shape[-2:])
    rows, keys = slice(0, shape[-2]), slice(0, shape[-1])
    return Computed(lambda drawn: drawn.bool() | band.outside(rows, keys), Tensor(UINT8, shape, at_random))
