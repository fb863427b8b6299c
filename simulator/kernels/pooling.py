"""Pooling, image to columns, and resampling."""

from __future__ import annotations

import math
from collections.abc import Collection
from functools import reduce

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BOOL,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT8,
    INTEGERS,
    SINGLES,
    UINT8,
    UINT16,
    WIDE_UNSIGNED,
    Array,
    DType,
    bits,
)
from ..errors import NULL_ARGUMENT, VECTOR_CORE_EXCEPTION, Failure
from ..registry import Kernel, operator
from .convolution import has_float32, require_mode
from .matmul import USE_FP16
from .numerics import operand, step
from .windows import NAMED_FORMATS, NCHW, NHWC, Grid, Sweep

Ints = list[int]


def _two(values: Ints) -> Ints:
    return (values * 2)[:2]


def _require_alike(call: Call, supported: Collection[DType], x: Tensor, *others: Tensor) -> None:
    call.require_dtype(x, call.native(supported))
    call.require(all(other.dtype is x.dtype for other in others), "the dtypes must be equal")
    call.require(all(other.format == x.format for other in others), "the formats must be equal")
    call.require_public_format(x)


def _grid(call: Call, x: Tensor, *settings: Ints, rounds_up: bool = False) -> Grid:
    """The settings are a sweep's, each for the height and the width."""
    call.require(x.rank in (3, 4), "the rank must be 3 or 4")
    call.require(all(x.shape[-3:]), "only the batch may be empty")
    sweeps = [Sweep(*own) for own in zip(*settings, strict=True)]
    call.require(all(min(s.taps, s.stride, s.dilation) > 0 for s in sweeps), "window and steps must be positive")
    stops = [sweep.stops(side, rounds_up) for sweep, side in zip(sweeps, x.shape[-2:], strict=True)]
    call.require(min(stops) > 0, "the window must fit the padded input")
    return Grid(sweeps, x.shape[-2:], stops)


def _torch_grid(call: Call, x: Tensor, size: Ints, stride: Ints, padding: Ints, rounds_up: bool) -> Grid:
    call.require(size and len(stride) <= 2 and len(padding) in (1, 2), "an array has the wrong length")
    size, padding = _two(size), _two(padding)
    call.require(all(0 <= 2 * pad <= taps for pad, taps in zip(padding, size, strict=True)), "a pad is out of range")
    return _grid(call, x, size, _two(stride or size), padding, padding, rounds_up=rounds_up)


def lowest(values: Array) -> Array:
    """What the padding of a maximum holds."""
    return np.array((np.finfo if values.dtype.kind == "f" else np.iinfo)(values.dtype).min)


@operator(
    "aclnnMaxPool(const aclTensor* self, const aclIntArray* kernelShape, const aclIntArray* strides,"
    " const int64_t autoPad, const aclIntArray* pads, const aclIntArray* dilations, const int64_t ceilMode,"
    " aclTensor* out)",
    library="nn",
)
def max_pool(
    call: Call, x: Tensor, size: Ints, strides: Ints, auto: int, pads: Ints, dilations: Ints, ceil: int, out: Tensor
) -> Kernel:
    by_product = {"A2": {FLOAT16, FLOAT32}, "A3": {FLOAT16, FLOAT32}, "950": SINGLES | INTEGERS | {UINT16}}
    _require_alike(call, by_product.get(call.product, {FLOAT16}), x, out)
    call.require(len(size) in (1, 2) and len(strides) <= 2, "kernelShape or strides has the wrong length")
    call.require(len(pads) in (0, 1, 2, 4) and len(dilations) in (0, 1, 2, 4), "pads or dilations has the wrong length")
    call.require(auto == 0 and set(dilations) <= {1}, "autoPad must be 0, and dilations 1")
    pads = ((pads or [0]) * 4)[:4]
    call.require(all(pads[axis] + pads[axis + 2] <= _two(size)[axis] for axis in (0, 1)), "the pads are too large")
    grid = _grid(call, x, _two(size), _two(strides or [1]), pads[:2], pads[2:], rounds_up=bool(ceil))
    call.require_shape(out, (*x.shape[:-2], *grid.stops))

    def kernel() -> None:
        values = operand(call, x)
        call.store(out, reduce(np.fmax, grid.taps(values, step(call, "padding", lowest)(values))))

    return kernel if x.size else None


def _masked_grid(call: Call, x: Tensor, mask: Tensor, *settings: Ints, rounds_up: bool) -> Grid:
    size, stride, padding, dilation = settings
    call.require_dtype(mask, {INT8})
    call.require(len(size) <= 2 and len(dilation) in (1, 2), "an array has the wrong length")
    call.require(set(dilation) == {1}, "dilation must be 1")
    return _torch_grid(call, x, size, stride, padding, rounds_up)


def _taps_in(grid: Grid) -> int:
    return math.prod(sweep.taps for sweep in grid.sweeps)


def _keeps_places(call: Call, grid: Grid) -> bool:
    """Otherwise the mask has a bit for each tap of each window. CANN's order of these is private, and this is ours."""
    return call.product in ("A2", "A3") and _taps_in(grid) > 1


def _place_taps(grid: Grid) -> list[Array]:
    """The place in its plane that each tap of each window meets."""
    return list(grid.taps(np.arange(math.prod(grid.sides), dtype=np.int32).reshape(grid.sides), -1))


def _as_pooled(call: Call, tensor: Tensor) -> Array:
    return operand(call, tensor, FLOAT16 if call.product == "910" else tensor.dtype)


@operator(
    "aclnnMaxPool2dWithMask(const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* stride,"
    " const aclIntArray* padding, const aclIntArray* dilation, bool ceilMode, aclTensor* out, aclTensor* indices)",
    products=("A2", "A3", "910", "310P"),
    library="nn",
    header="aclnn_max_pool2d_with_indices.h",
)
def max_pool_with_mask(
    call: Call, x: Tensor, size: Ints, stride: Ints, pads: Ints, dilation: Ints, ceil: bool, out: Tensor, mask: Tensor
) -> Kernel:
    _require_alike(call, {FLOAT32} if call.product == "310P" else SINGLES, x, out)
    grid = _masked_grid(call, x, mask, size, stride, pads, dilation, rounds_up=ceil)
    call.require_shape(out, (*x.shape[:-2], *grid.stops))
    call.require_shape(mask, (*x.shape[:-2], _taps_in(grid), (math.prod(grid.stops) + 31) // 16 * 32))

    def kernel() -> None:
        place_taps = step(call, "places", _place_taps)(grid)
        largest, places = np.full(out.shape, -np.inf, np.float32), np.zeros(out.shape, np.int32)
        for tap, own_places in zip(grid.taps(_as_pooled(call, x), -np.inf), place_taps, strict=True):
            is_larger = tap > largest
            largest, places = np.where(is_larger, tap, largest), np.where(is_larger, own_places, places)
        call.store(out, largest)
        if _keeps_places(call, grid):
            call.store(mask.view([places.nbytes], [1]), places.reshape(-1).view(np.int8))
        else:
            chosen = np.stack([places == own for own in place_taps], -3).reshape(*mask.shape[:-1], -1)
            packed = np.packbits(chosen, -1).view(np.int8)
            call.store(mask.view(packed.shape, mask.strides), packed)

    return kernel if x.size else None


def add_at(places: Array, values: Array, size: int) -> Array:
    total = np.zeros(size, np.float32)
    np.add.at(total, places, values)
    return total


@operator(
    "aclnnMaxPool2dWithMaskBackward(const aclTensor* gradOutput, const aclTensor* self, const aclTensor* indices,"
    " const aclIntArray* kernelSize, const aclIntArray* stride, const aclIntArray* padding,"
    " const aclIntArray* dilation, bool ceilMode, aclTensor* gradInput)",
    products=("A2", "A3", "910"),
    library="nn",
    header="aclnn_max_pool2d_with_indices_backward.h",
)
def max_pool_with_mask_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    mask: Tensor,
    size: Ints,
    stride: Ints,
    pads: Ints,
    dilation: Ints,
    ceil: bool,
    out: Tensor,
) -> Kernel:
    call.require(len(size) in (1, 2), "kernelSize has the wrong length", NULL_ARGUMENT)
    _require_alike(call, SINGLES, x, grad, out)
    call.require(mask.rank in (3, 4), "the rank of indices must be 3 or 4")
    grid = _masked_grid(call, x, mask, size, stride, pads, dilation, rounds_up=ceil)
    call.require_shape(out, x.shape)
    call.require_shape(grad, (*x.shape[:-2], *grid.stops))

    def kernel() -> None:
        stored, points, plane = call.load(mask), math.prod(grid.stops), math.prod(grid.sides)
        if _keeps_places(call, grid):
            places = stored.reshape(-1)[: 4 * grad.size].copy().view(np.int32).reshape(-1, points)
        else:
            chosen = np.unpackbits(stored.view(np.uint8), -1, points).argmax(-2).reshape(-1, points)
            places = np.take_along_axis(np.reshape(_place_taps(grid), (-1, points)), chosen, 0)
        if places.min() < 0 or places.max() >= plane:
            raise Failure(VECTOR_CORE_EXCEPTION, "vector core exception: an index is outside its plane")
        in_whole = places + np.arange(len(places))[:, None] * plane
        call.store(out, step(call, "add", add_at)(in_whole.reshape(-1), _as_pooled(call, grad).reshape(-1), x.size))

    return kernel if x.size else None


def window_areas(grid: Grid, counts_pads: bool) -> Array:
    counts = []
    for sweep, side, stops in zip(*grid, strict=True):
        starts = np.arange(stops) * sweep.stride - sweep.before
        margin = sweep.before if counts_pads else 0
        counts.append(np.minimum(starts + sweep.taps, side + margin) - np.maximum(starts, -margin))
    return np.outer(*counts).astype(np.float32)


@operator(
    "aclnnAvgPool2d(const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* strides,"
    " const aclIntArray* paddings, const bool ceilMode, const bool countIncludePad, const int64_t divisorOverride,"
    " const int8_t cubeMathType, aclTensor* out)",
    library="nn",
    header="aclnn_avgpool2d.h",
)
def avg_pool(
    call: Call,
    x: Tensor,
    size: Ints,
    strides: Ints,
    pads: Ints,
    ceil: bool,
    counts_pads: bool,
    divisor: int,
    mode: int,
    out: Tensor,
) -> Kernel:
    _require_alike(call, SINGLES, x, out)
    call.require(x.format == NAMED_FORMATS.get(x.rank), "the format must be NCL or NCHW")
    grid = _torch_grid(call, x, size, strides, pads, ceil)
    call.require_shape(out, (*x.shape[:-2], *grid.stops))
    require_mode(call, x.dtype, mode)
    is_halved = x.dtype is FLOAT32 and call.product != "950" and (mode == USE_FP16 or not has_float32(call))
    dtype = FLOAT16 if is_halved else x.dtype

    def kernel() -> None:
        areas = step(call, "areas", window_areas)(grid, counts_pads)
        if divisor or (counts_pads and not has_float32(call)):
            areas = np.float32(divisor or _taps_in(grid))
        factors = 1 / areas
        if dtype is FLOAT16 and call.product != "950":
            factors = factors.astype(np.float16).astype(np.float32)  # they are the cube's weights
        call.store(out, call.cast(reduce(np.add, grid.taps(operand(call, x, dtype), 0)) * factors, dtype))

    return kernel if x.size else None


@operator(
    "aclnnIm2col(const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* dilation,"
    " const aclIntArray* padding, const aclIntArray* stride, const aclTensor* out)",
    products=("A2", "A3", "950"),
    header="aclnn_im2col.h",
)
def im2col(call: Call, x: Tensor, size: Ints, dilation: Ints, padding: Ints, stride: Ints, out: Tensor) -> Kernel:
    takes_all = call.product == "950" and call.release >= (9, 0)
    call.require_dtype(x, BASE | WIDE_UNSIGNED | {BOOL, COMPLEX64} if takes_all else SINGLES)
    call.require(len(size) == len(dilation) == len(padding) == len(stride) == 2, "each array must have two entries")
    call.require(min(padding) >= 0, "padding must not be negative")
    grid = _grid(call, x, size, stride, padding, padding, dilation)
    call.require_shape(out, (*x.shape[:-3], x.shape[-3] * _taps_in(grid), math.prod(grid.stops)))

    def kernel() -> None:
        values = call.load(x, out.dtype)
        columns = np.stack(list(grid.taps(bits(values), 0)), -3).reshape(out.shape)
        call.tiled(out, lambda box, part: np.copyto(bits(part), columns[box]))

    return kernel if x.size else None


def nearest(old: int, new: int) -> Array:
    return np.minimum((np.arange(new, dtype=np.float32) * (np.float32(old) / np.float32(new))).astype(int), old - 1)


@operator(
    "aclnnUpsampleNearest2d(const aclTensor* self, const aclIntArray* outputSize, aclTensor* out)",
    library="nn",
    header="aclnn_upsample_nearest_2d.h",
)
def upsample_nearest(call: Call, x: Tensor, size: Ints, out: Tensor) -> Kernel:
    _require_alike(call, FLOATS | {UINT8}, x, out)
    call.require(len(size) == 2 and x.rank == 4, "outputSize must have two entries, and self four dimensions")
    call.require(all(x.shape[1:]) and all(size), "only the batch may be empty")
    call.require(x.format in (NCHW, NHWC), "the format must be NCHW or NHWC")
    first = 2 if x.format == NCHW else 1
    call.require_shape(out, (*x.shape[:first], *size, *x.shape[first + 2 :]))

    def kernel() -> None:
        values = bits(call.load(x))
        for axis, new in enumerate(size, first):
            values = values.take(step(call, "nearest", nearest)(x.shape[axis], new), axis)
        call.tiled(out, lambda box, part: np.copyto(bits(part), values[box]))

    return kernel if x.size else None
