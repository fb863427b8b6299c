"""Faults in writing and reading FRACTAL_NZ."""

from __future__ import annotations

import numpy as np

from ..dtypes import INT8, Array
from ..fractals import FORMAT_NZ, fractals, joined
from . import mechanisms as m
from .model import Fault

FORMAT_CAST = ("aclnnNpuFormatCast",)


def _without_last_strip(matrix: Array, width: int) -> Array:
    strips = fractals(matrix, width)
    strips[..., -1, :, :] = 0
    return strips


def at_unpadded_pitch(strips: Array, rows: int, columns: int) -> Array:
    """Each strip is taken to start right behind the last row of the one before."""
    *batch, count, _, width = strips.shape
    packed = np.reshape(strips, (*batch, -1))[..., : count * rows * width]
    return joined(packed.reshape(*batch, count, rows, width), rows, columns)


# fmt: off
FAULTS = [
    Fault("format-cast-last-strip", "F04", FORMAT_CAST,
          "In a batch of int8 matrices, the columns behind the last whole fractal become zeros.",
          lambda f: f.dtype is INT8 and f.x.rank > 2 and f.x.shape[-1] > 32 and f.x.shape[-1] % 32,
          m.step("fractals", _without_last_strip), "row_tail"),
    Fault("format-cast-unpadded-pitch", "F21", FORMAT_CAST,
          "Out of FRACTAL_NZ, the rows that fill up the last fractals are not skipped.",
          lambda f: f.x.format == FORMAT_NZ and f.x.shape[-2] % 16, m.step("matrix", at_unpadded_pitch), "other"),
]
# fmt: on
