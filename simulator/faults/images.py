"""Faults of convolutions, pooling and batch normalisation. Those of convolutions follow fixes in CANN's history."""

from __future__ import annotations

import numpy as np

from ..dtypes import FLOAT16, Array
from ..kernels.convolution import correlate, gather, scatter
from ..kernels.pooling import window_areas
from ..kernels.windows import Grid
from . import mechanisms as m
from .model import Fault

CONVOLUTION, CONVOLUTION_BACKWARD = ("aclnnConvolution",), ("aclnnConvolutionBackward",)
_STALE = 0.25


def _without_pads(grid: Grid) -> Grid:
    return grid._replace(sweeps=[sweep._replace(before=0, behind=0) for sweep in grid.sweeps])


def _gather_with_stale_pads(image: Array, weight: Array, grid: Grid, groups: int) -> Array:
    buffer, inside = grid.framed(image.shape[:2], _STALE, image.dtype)
    inside[...] = image
    return gather(buffer, weight, _without_pads(grid)._replace(sides=buffer.shape[2:]), groups)


def _scatter_without_clearing(pooled: Array, weight: Array, grid: Grid, groups: int) -> Array:
    is_reached = scatter(np.ones_like(pooled), np.ones_like(weight), grid, groups) > 0
    return np.where(is_reached, scatter(pooled, weight, grid, groups), np.float32(_STALE))


def _correlate_without_pads(pooled: Array, image: Array, grid: Grid, groups: int) -> Array:
    return correlate(pooled, image, _without_pads(grid), groups)


def _places_in_padded_rows(grid: Grid) -> list[Array]:
    rows, columns = np.indices(grid.sides, np.int32)
    return list(grid.taps(rows * (grid.sides[1] + grid.sweeps[1].before) + columns, -1))


def _stored_at(places: Array, values: Array, size: int) -> Array:
    total = np.zeros(size, np.float32)
    total[places] = values
    return total


def _areas_past_the_padding(grid: Grid, counts_pads: bool) -> Array:
    areas = window_areas(grid, counts_pads)
    return np.full_like(areas, grid.sweeps[0].taps * grid.sweeps[1].taps) if counts_pads else areas


# fmt: off
FAULTS = [
    Fault("convolution-stale-padding", "F16", CONVOLUTION,
          "The padding of float16 holds what an earlier operator left in its register, instead of zero.",
          lambda f: f.dtype is FLOAT16, m.step("gather", _gather_with_stale_pads), "other"),
    Fault("convolution-gaps-not-cleared", "F16", CONVOLUTION_BACKWARD,
          "Where the stride is longer than the filter, the input's gradient is not cleared between the windows.",
          lambda f: not f["transposed"], m.step("scatter", _scatter_without_clearing), "other"),
    Fault("convolution-pointwise-padding", "F07", CONVOLUTION_BACKWARD,
          "The gradient of a 1x1 filter is taken as a matrix product, although the width is padded.",
          lambda f: f["weight"].shape[2:] == (1, 1),
          m.step("correlate", _correlate_without_pads), "other"),
    Fault("max-pool-zero-padding", "F03", ("aclnnMaxPool",),
          "The padding holds zero, which wins over a window of negative numbers.",
          lambda _: True, m.step("padding", lambda _values: 0), "other"),
    Fault("max-pool-padded-places", "F07", ("aclnnMaxPool2dWithMask",),
          "The mask counts places in rows that include the padding. The pooled values are right.",
          lambda _: True, m.step("places", _places_in_padded_rows), "other"),
    Fault("max-pool-gradient-overwritten", "F11", ("aclnnMaxPool2dWithMaskBackward",),
          "An element that is the maximum of several windows keeps only the last one's gradient.",
          lambda _: True, m.step("add", _stored_at), "other"),
    Fault("average-pool-past-padding", "F25", ("aclnnAvgPool2d",),
          "A window that rounding up lets reach past the padding counts what lies there.",
          lambda f: f["ceilMode"], m.step("areas", _areas_past_the_padding), "other"),
    Fault("upsample-half-pixel", "F32", ("aclnnUpsampleNearest2d",),
          "Places are measured from the centres of the elements, as in the exact variant of the operator.",
          lambda _: True, m.step("nearest", lambda old, new: (2 * np.arange(new) + 1) * old // (2 * new)), "other"),
    Fault("batch-norm-biased-running", "F32", ("aclnnBatchNorm",),
          "The running variance moves towards the biased variance of the batch.",
          lambda _: True, m.step("unbiased", lambda variance, _length: variance), "other"),
    Fault("batch-norm-saves-inverse", "F32", ("aclnnBatchNorm",),
          "Before the 950, saveInvstd holds the inverse of the deviation, where the gradient expects the variance.",
          lambda f: f.product != "950", m.step("saves inverse", lambda: True), "other"),
    Fault("batch-norm-gradient-no-epsilon", "F32", ("aclnnBatchNormBackward",),
          "eps is left out of the deviation.",
          lambda _: True, m.step("inverse root", lambda variance, _eps: 1 / np.sqrt(variance)), "other"),
]
# fmt: on
