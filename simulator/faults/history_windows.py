"""Bugs that were fixed in ops-nn's convolutions and pooling, each on the route that had it.

Where a fix does not say which values went wrong, the effect is a model. Patterns are model-labelled.
"""

from __future__ import annotations

import math

import numpy as np

from ..call import Call
from ..dtypes import BFLOAT16, FLOAT32, Array
from ..hardware import BLOCK
from ..kernels.convolution import correlate, scatter, sweeps_of
from ..kernels.numerics import add_rows
from ..kernels.windows import Grid, Sweep
from ..tiling import Tile, Work
from . import mechanisms as m
from .history_products import on_a2_or_a3
from .images import CONVOLUTION, CONVOLUTION_BACKWARD
from .model import Facts, Fault

_L1_BYTES = 512 * 1024


def _sweeps(f: Facts) -> list[Sweep]:
    return sweeps_of(f["weight"], f["stride"], f["padding"], f["dilation"])


def _is_plain_on_the_950(f: Facts, *ranks: int) -> bool:
    return f.product == "950" and not f["transposed"] and f["input"].rank in ranks


def _needs_general_loads(sweeps: list[Sweep]) -> bool:
    """The cube's own loading of windows has these limits."""
    return any(max(s.before, s.behind, s.dilation) > 255 or s.stride > 63 or s.taps > 511 for s in sweeps)


def _packs_small_images(f: Facts) -> bool:
    images, channels = f["input"].shape[:2]
    points = math.prod(f["output"].shape[2:])
    is_pointwise = set(f["weight"].shape[2:]) == {1} and channels <= 4 and f["groups"] == 1
    is_unaligned = 4 * points * f.dtype.size % BLOCK > 0
    return (
        _is_plain_on_the_950(f, 3, 4) and is_pointwise and is_unaligned and points <= 256 and images > f.chip.ai_cores
    )


def _at_the_end_of_a_pack(call: Call, work: Work, tile: Tile) -> Array:
    images, points = work.out.shape[0], math.prod(work.out.shape[2:])
    pack, index = math.ceil(images / call.chip.ai_cores), m.indices(tile)
    return (index // (work.size // images) % pack == pack - 1) & (index % points == points - 1)


def _has_long_filter_in_padding(f: Facts) -> bool:
    sweeps = _sweeps(f)
    lies_in_padding = any(max(s.before, s.behind) >= s.span for s in sweeps)
    is_long = any(s.span > 511 for s in sweeps)
    return _is_plain_on_the_950(f, 4) and lies_in_padding and is_long and not _needs_general_loads(sweeps)


def _reaches_both_pads(f: Facts) -> bool:
    sweeps = _sweeps(f)
    pairs = zip(sweeps, f["input"].shape[2:], f["output"].shape[2:], strict=True)
    straddles = (
        start < 0 and start + s.span > side
        for s, side, stops in pairs
        for start in range(-s.before, stops * s.stride - s.before, s.stride)
    )
    return _is_plain_on_the_950(f, 3, 4) and _needs_general_loads(sweeps) and any(straddles)


def _loads_a_long_row_whole(f: Facts) -> bool:
    channels, length = f["input"].shape[1:]
    fits = channels <= 4 and 4 * length * f.dtype.size < _L1_BYTES
    is_served = _is_plain_on_the_950(f, 3) and f["groups"] == 1 and not _needs_general_loads(_sweeps(f))
    return is_served and fits and f["output"].shape[2] <= 32767 < length


def _splits_filter_for_two_columns(f: Facts) -> bool:
    weight = f["weight"]
    is_split = weight.shape[-2:] in ((2, 2), (3, 3), (4, 4)) and f["stride"][-2:] == [2, 2] and f["groups"] == 1
    is_trivial = weight.shape[:2] == (1, 1) and weight.shape[-1] == 2
    is_served = f.product == "950" and f["transposed"] and set(f["dilation"]) == {1}
    return is_served and is_split and not is_trivial and f["output"].shape[-1] == 2


def _scatter_without_last_rows(pooled: Array, weight: Array, grid: Grid, groups: int) -> Array:
    image, rows = scatter(pooled, weight, grid, groups), grid.sweeps[-2]
    reached = (grid.stops[-2] - 1) * rows.stride + 1 - rows.before
    image[..., max(reached + 255, 0) :, :] = 0
    return image


def _strides_past_padded_image(f: Facts) -> bool:
    sweeps = _sweeps(f)
    least_stride = 2 if f["weight"].shape[2:] == (1, 1) else 3
    is_spread = on_a2_or_a3(f) and f.dtype is not BFLOAT16 and any(s.stride >= least_stride for s in sweeps)
    triples = zip(sweeps, f["input"].shape[2:], f["gradOutput"].shape[2:], strict=True)
    is_cut = any(stops == 1 and s.stride > side and s.before for s, side, stops in triples)
    return is_spread and is_cut and len(sweeps) <= 2 and not f["transposed"]


def _scatter_without_lone_pads(pooled: Array, weight: Array, grid: Grid, groups: int) -> Array:
    sweeps = [
        s._replace(before=0) if stops == 1 and s.stride > side else s for s, side, stops in zip(*grid, strict=True)
    ]
    return scatter(pooled, weight, grid._replace(sweeps=sweeps), groups)


def _steps_over_the_width(f: Facts) -> bool:
    s, side = _sweeps(f)[-1], f["input"].shape[-1]
    starts = range(-s.before, f["gradOutput"].shape[-1] * s.stride - s.before, s.stride)
    misses = all(start + s.span <= 0 or start >= side for start in starts)
    return _is_plain_on_the_950(f, 3, 4, 5) and f["outputMask"][0] and len(starts) > 1 and misses


def _through_half(values: Array) -> Array:
    return values.astype(np.float16).astype(np.float32)


def _wants_only_a_whole_filter(f: Facts) -> bool:
    covers_input = f["input"].rank == 5 and f["weight"].shape[1:] == f["input"].shape[1:]
    is_product = covers_input and not any(f["padding"]) and set(f["dilation"]) == {1} and not f["transposed"]
    return is_product and f["outputMask"][1] and not f["outputMask"][0] and f["gradInput"] is None


# fmt: off
FAULTS = [
    # ops-nn dd08d98ca
    Fault("fixed-convolution-packed-pointwise", "F05", CONVOLUTION,
          "With a 1x1 filter, at most 4 channels and several small, unaligned images on a core, the last is cut short.",
          _packs_small_images, m.wrong_where(_at_the_end_of_a_pack), "other", soc="950"),
    # ops-nn e231828e3
    Fault("fixed-convolution-long-filter-in-padding", "F25", CONVOLUTION,
          "A core faults if a window lies wholly in the padding, and the dilated filter is longer than 511.",
          _has_long_filter_in_padding, m.device_exception(), soc="950"),
    # ops-nn 9d934a826
    Fault("fixed-convolution-both-pads", "F25", CONVOLUTION,
          "With settings too large for the cube's loads, a core faults on a window that reaches into both pads.",
          _reaches_both_pads, m.device_exception(), soc="950"),
    # ops-nn c0e8496e6
    Fault("fixed-convolution-long-row", "F12", CONVOLUTION,
          "A core faults on a 1-D input of over 32,767 points that is loaded whole, as its output is shorter.",
          _loads_a_long_row_whole, m.device_exception(), soc="950"),
    # ops-nn 2045ef0ac
    Fault("fixed-convolution-transposed-two-columns", "F04", CONVOLUTION,
          "A core faults on a transposed convolution with strides of 2 whose output has two columns.",
          _splits_filter_for_two_columns, m.device_exception(), soc="950"),
    # ops-nn 803fd47d2
    Fault("fixed-convolution-gradient-last-rows", "F25", CONVOLUTION + CONVOLUTION_BACKWARD,
          "An input's gradient, or a transposed result, loses the rows that are over 255 below the last window's top.",
          lambda f: f.product == "950" and f["input"].rank > 3,
          m.step("scatter", _scatter_without_last_rows), "other", soc="950"),
    # ops-nn 1b08b4d32
    Fault("fixed-convolution-gradient-lone-window", "F25", CONVOLUTION_BACKWARD,
          "Along a padded side with one window and a stride above its length, the input's gradient is displaced.",
          _strides_past_padded_image, m.step("scatter", _scatter_without_lone_pads), "other"),
    # ops-nn de95fd678
    Fault("fixed-convolution-gradient-missed-width", "F13", CONVOLUTION_BACKWARD,
          "A core faults if the stride takes the windows from the left padding straight into the right.",
          _steps_over_the_width, m.device_exception(), soc="950"),
    # ops-nn 179ab8a17
    Fault("fixed-convolution-grouped-filter-through-half", "F29", CONVOLUTION_BACKWARD,
          "With groups, a bfloat16 filter's gradient passes through float16, whose range is smaller.",
          lambda f: on_a2_or_a3(f) and f.dtype is BFLOAT16 and f["groups"] > 1 and f["input"].rank < 5,
          m.step("correlate", lambda *operands: _through_half(correlate(*operands))), "rounded_through"),
    # ops-nn 155303991
    Fault("fixed-convolution-16-biases-through-half", "F29", CONVOLUTION_BACKWARD,
          "With groups, the float32 gradient of exactly 16 biases is taken for a fractal, and passes through float16.",
          lambda f: f.dtype is FLOAT32 and f["groups"] > 1 and f["gradOutput"].shape[1] == 16,
          m.step("sum", lambda rows: _through_half(add_rows(rows))), "rounded_through"),
    # ops-nn 6a789b7c0
    Fault("fixed-convolution-null-input-gradient", "F34", CONVOLUTION_BACKWARD,
          "For a 3-D filter as large as the input, phase 1 reads the null gradInput that the mask leaves out.",
          _wants_only_a_whole_filter, m.crash("segfault", in_phase_one=True)),
    # ops-nn e6f75e140
    Fault("fixed-average-pool-negative-divisor", "F25", ("aclnnAvgPool2d",),
          "With fewer results than cores, a negative divisorOverride is ignored.",
          lambda f: f.product == "950" and f["divisorOverride"] < 0 and f.out.size < f.chip.cores,
          m.argument("divisorOverride", lambda _divisor: 0), "other", soc="950"),
]
# fmt: on
