"""Faults of random operators. In most of them, each element alone could have been drawn."""

from __future__ import annotations

import numpy as np

from ..dtypes import Array
from ..kernels.sampling import uniform
from . import mechanisms as m
from .model import Fault

DO_MASK, GEN_MASK, MULTINOMIAL = ("aclnnDropoutDoMask",), ("aclnnDropoutGenMaskV2",), ("aclnnMultinomial",)
_TILE = 24_576


def _same_in_each_tile(seed: int, offset: int, count: int) -> Array:
    return np.resize(uniform(seed, offset, min(count, _TILE)), count)


# fmt: off
FAULTS = [
    Fault("random-tiles-repeat", "F09", GEN_MASK,
          "The counter starts afresh in each tile of 24,576 numbers.",
          lambda f: 8 * f.out.size > _TILE, m.step("uniform", _same_in_each_tile), "other"),
    Fault("random-offset-ignored", "F17", GEN_MASK + MULTINOMIAL,
          "The offset does not reach the generator, so every step of a model draws the same.",
          lambda _: True, m.argument("offset", lambda _offset: 0), "seed_ignored"),
    Fault("random-range-short", "F29", GEN_MASK + MULTINOMIAL,
          "The numbers are scaled so that they reach only 7/8.",
          lambda _: True, m.step("uniform", lambda *draw: uniform(*draw) * np.float32(0.875)), "other"),
    Fault("dropout-highest-bit-first", "F07", DO_MASK,
          "The bits of each byte of the mask are read from the highest down.",
          lambda _: True, m.step("places", lambda count: np.arange(count)[::-1]), "other"),
    Fault("random-other-generator", None, GEN_MASK + MULTINOMIAL,
          "A seed gives other numbers, as another chip's generator does.",
          lambda _: True, m.argument("seed", lambda seed: ~seed), legal=True),
]
# fmt: on
