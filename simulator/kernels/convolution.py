"""Convolutions on the cube unit: one matrix product for each tap of the filter, added up in float32."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..arguments import FORMAT_ND, Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, SINGLES, Array, DType
from ..errors import INNER_NULL, NULL_ARGUMENT
from ..registry import MAIN_PRODUCTS, Kernel, operator
from .matmul import ALLOW_LOWER, KEEP_DTYPE, USE_FP16, USE_FP32_ADD, USE_HF32, hf32_fraction_bits, to_hf32
from .numerics import add_up, operand, step, store_each
from .windows import NAMED_FORMATS, Grid, Sweep

Ints = list[int]


def has_float32(call: Call) -> bool:
    return call.product not in ("910", "310P")


def require_mode(call: Call, dtype: DType, mode: int) -> None:
    call.require(KEEP_DTYPE <= mode <= USE_FP32_ADD, "cubeMathType is unknown")
    call.require(has_float32(call) or dtype is FLOAT16 or mode in (ALLOW_LOWER, USE_FP16), "the cube has no float32")


def _on_cube(call: Call, tensor: Tensor, dtype: DType, mode: int) -> Array:
    if dtype is FLOAT32 and (mode == USE_FP16 or not has_float32(call)):
        return operand(call, tensor, FLOAT16)
    values = operand(call, tensor, dtype)
    if dtype is FLOAT32 and mode in (ALLOW_LOWER, USE_HF32):
        return to_hf32(values, hf32_fraction_bits(call))
    return values


def sweeps_of(weight: Tensor, stride: Ints, padding: Ints, dilation: Ints) -> list[Sweep]:
    befores, behinds = (padding, padding) if len(padding) == len(stride) else (padding[::2], padding[1::2])
    return [Sweep(*own) for own in zip(weight.shape[2:], stride, befores, behinds, dilation, strict=True)]


def _by_group(image: Array, groups: int) -> Array:
    """[batch, group, channel, point]"""
    return image.reshape(len(image), groups, image.shape[1] // groups, -1)


def _filters(weight: Array, groups: int) -> Array:
    """[tap, group, output channel, input channel]"""
    taps_last = weight.reshape(groups, len(weight) // groups, weight.shape[1], -1)
    return np.ascontiguousarray(np.moveaxis(taps_last, -1, 0))


def gather(image: Array, weight: Array, grid: Grid, groups: int) -> Array:
    """The plain convolution."""
    total = np.zeros((len(image), len(weight), *grid.stops), np.float32)
    sums = _by_group(total, groups)
    for matrix, tap in zip(_filters(weight, groups), grid.taps(image, 0), strict=True):
        sums += matrix @ _by_group(tap, groups)
    return total


def scatter(pooled: Array, weight: Array, grid: Grid, groups: int) -> Array:
    """Its transpose."""
    buffer, image = grid.framed((len(pooled), weight.shape[1] * groups), 0, np.float32)
    columns = _by_group(pooled, groups)
    for matrix, tap in zip(_filters(weight, groups), grid.taps_of(buffer), strict=True):
        tap += (matrix.swapaxes(1, 2) @ columns).reshape(tap.shape)
    return image


def correlate(pooled: Array, image: Array, grid: Grid, groups: int) -> Array:
    """The gradient of its filter, one sample after another."""
    columns = _by_group(pooled, groups)
    return np.stack([(columns @ _by_group(tap, groups).swapaxes(2, 3)).sum(0) for tap in grid.taps(image, 0)], -1)


def _require_arrays(call: Call, dims: int, stride: Ints, padding: Ints, dilation: Ints, own_ends: bool) -> None:
    call.require(len(stride) == len(dilation) == dims, "stride and dilation must have one entry for each dimension")
    call.require(len(padding) == dims or (own_ends and len(padding) == 2 * dims), "padding has the wrong length")


def _grown(sweeps: Sequence[Sweep], sides: Sequence[int], extra: Ints) -> list[int]:
    triples = zip(sweeps, sides, extra, strict=True)
    return [(side - 1) * s.stride + s.span + more - s.before - s.behind for s, side, more in triples]


def _require_transposable(call: Call, sweeps: Sequence[Sweep], extra: Ints) -> None:
    for sweep, more in zip(sweeps, extra, strict=True):
        call.require(0 <= more < max(sweep.stride, sweep.dilation), "outputPadding must be below stride or dilation")
    if call.product != "950":
        margins = [sweep.span - 1 - sweep.before for sweep in sweeps[-2:]]
        call.require(max(margins) <= 255 and (len(sweeps) < 3 or min(margins) >= 0), "the padding is out of reach")


@operator(
    "aclnnConvolution(const aclTensor* input, const aclTensor* weight, const aclTensor* bias?,"
    " const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation, bool transposed,"
    " const aclIntArray* outputPadding?, const int64_t groups, aclTensor* output, int8_t cubeMathType)",
    products=(*MAIN_PRODUCTS, "310B"),
    library="nn",
)
def convolution(
    call: Call,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    extra: Ints,
    groups: int,
    out: Tensor,
    mode: int,
) -> Kernel:
    call.require(extra is not None or not transposed, "outputPadding is null", NULL_ARGUMENT)
    for tensor in call.tensors:
        call.require_dtype(tensor, SINGLES if tensor is bias else call.native(SINGLES))
    call.require(x.rank == weight.rank == out.rank and 3 <= x.rank <= 5, "the ranks must be equal, and 3 to 5")
    channels, dims = weight.shape[1] * groups if transposed else weight.shape[0], x.rank - 2
    if bias is not None:
        call.require_shape(bias, (channels,))
    _require_arrays(call, dims, stride, padding, dilation, own_ends=dims == 2 or (dims == 1 and not transposed))
    call.require(not transposed or len(extra) == dims, "outputPadding must have one entry for each dimension")
    call.require(x.format == weight.format == out.format == NAMED_FORMATS[x.rank], "a format is not supported")
    call.require(min(*weight.shape[2:], *stride, *dilation, groups) > 0, "filter, steps and groups must be positive")
    sweeps = sweeps_of(weight, stride, padding, dilation)
    if transposed:
        call.require(0 < x.shape[1] == weight.shape[0], "the channels must be those of the weight")
        _require_transposable(call, sweeps, extra)
        sides = _grown(sweeps, x.shape[2:], extra)
    else:
        sides = [sweep.stops(side) for sweep, side in zip(sweeps, x.shape[2:], strict=True)]
        call.require(min(sides) > 0 or not x.size, "the filter must fit the padded input")
        call.require(x.shape[1] == weight.shape[1] * groups, "the channels must be those of the weight")
    call.require(weight.shape[0] % groups == 0, "the groups must divide the weight")
    call.require_shape(out, (x.shape[0], channels, *sides))
    call.require((x.size and weight.size) or not out.size, "an empty operand needs an empty output")
    dtype = call.promote(x.dtype, weight.dtype)
    require_mode(call, dtype, mode)
    call.require(call.product != "310B" or (dims == 2 and not transposed), "this product has only plain 2-D filters")
    if not out.size:
        return None
    call.require(min(padding) >= 0, "tiling refuses a negative padding", INNER_NULL)

    def kernel() -> None:
        image, filters = _on_cube(call, x, dtype, mode), _on_cube(call, weight, dtype, mode)
        if transposed:
            total = step(call, "scatter", scatter)(image, filters, Grid(sweeps, sides, x.shape[2:]), groups)
        else:
            total = step(call, "gather", gather)(image, filters, Grid(sweeps, x.shape[2:], sides), groups)
        if bias is not None:
            total += operand(call, bias, FLOAT32 if dtype is BFLOAT16 else dtype).reshape(-1, *[1] * dims)
        is_half = dtype is FLOAT32 and (mode == USE_FP16 or not has_float32(call))
        call.store(out, call.cast(total, FLOAT16 if is_half else dtype))

    return kernel


def _require_gradient_shapes(call: Call, grad: Tensor, x: Tensor, weight: Tensor, outs: list[Tensor | None]) -> None:
    call.require(grad.rank == x.rank == weight.rank, "the ranks must be equal")
    call.require(grad.size and weight.size, "gradOutput and weight must not be empty")
    for out, shape in zip(outs, (x.shape, weight.shape, grad.shape[1:2]), strict=True):
        if out is not None:
            call.require_shape(out, shape)


@operator(
    "aclnnConvolutionBackward(const aclTensor* gradOutput, const aclTensor* input, const aclTensor* weight,"
    " const aclIntArray* biasSizes?, const aclIntArray* stride, const aclIntArray* padding,"
    " const aclIntArray* dilation, bool transposed, const aclIntArray* outputPadding, int groups,"
    " const aclBoolArray* outputMask, int8_t cubeMathType, aclTensor* gradInput?, aclTensor* gradWeight?,"
    " aclTensor* gradBias?)",
    library="nn",
)
def convolution_backward(
    call: Call,
    grad: Tensor,
    x: Tensor,
    weight: Tensor,
    bias_sizes: Ints | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    extra: Ints,
    groups: int,
    mask: list[bool],
    mode: int,
    *outs: Tensor | None,
) -> Kernel:
    call.require(len(mask) == 3, "outputMask must have three entries", NULL_ARGUMENT)
    call.require(all(out for out, flag in zip(outs, mask, strict=True) if flag), "an output is null", NULL_ARGUMENT)
    for tensor in call.tensors:
        call.require_dtype(tensor, call.native(SINGLES))
    for out, like in zip(outs, (x, weight, grad), strict=True):
        call.require(call.product != "950" or out is None or out.dtype is like.dtype, "a gradient has another dtype")
    for tensor in filter(None, (grad, x, weight, *outs[:2])):
        is_named = tensor.format == NAMED_FORMATS.get(tensor.rank) or (tensor.rank, tensor.format) == (3, FORMAT_ND)
        call.require(is_named, f"the format of {tensor.name} is not supported")
    call.require(min([*stride, *dilation, groups]) > 0, "steps and groups must be positive")
    call.require(min([0, *padding, *extra]) == 0, "a pad must not be negative")
    call.require(transposed or not any(extra), "outputPadding must be zero")
    dtype = call.promote(call.promote(grad.dtype, x.dtype), weight.dtype)
    require_mode(call, dtype, mode)
    of_input, of_weight, of_bias = (out if flag else None for out, flag in zip(outs, mask, strict=True))
    if has_float32(call) and not (x.size and weight.size):
        call.require(not of_bias or bias_sizes == list(grad.shape[1:2]), "biasSizes must be the channels")
        return lambda: store_each(call, (of_weight, of_bias), [np.float32(0)] * 2)
    _require_gradient_shapes(call, grad, x, weight, list(outs))
    _require_arrays(call, x.rank - 2, stride, padding, dilation, own_ends=x.rank == 4)
    call.require(len(extra) == x.rank - 2 or len(extra) == x.rank == 4, "outputPadding has the wrong length")
    image, pooled = (grad, x) if transposed else (x, grad)
    call.require(pooled.shape[1] == weight.shape[0], "the channels must be those of the weight")
    call.require(image.shape[1] == weight.shape[1] * groups, "the groups must be those of the channels")
    sweeps = sweeps_of(weight, stride, padding, dilation)
    stops = [sweep.stops(side) for sweep, side in zip(sweeps, image.shape[2:], strict=True)]
    fits = pooled.shape == (image.shape[0], weight.shape[0], *stops) and weight.shape[0] % groups == 0
    call.require(fits, "tiling refuses the shape of gradOutput", INNER_NULL)
    grid = Grid(sweeps, image.shape[2:], stops)

    def kernel() -> None:
        values = {tensor: _on_cube(call, tensor, dtype, mode) for tensor in (grad, x, weight)}
        if of_input:
            way = step(call, "gather", gather) if transposed else step(call, "scatter", scatter)
            call.store(of_input, way(values[grad], values[weight], grid, groups))
        if of_weight:
            call.store(of_weight, step(call, "correlate", correlate)(values[pooled], values[image], grid, groups))
        if of_bias:
            call.store(of_bias, add_up(call, operand(call, grad), [0, *range(2, grad.rank)]))

    return kernel
