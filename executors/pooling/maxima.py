"""Max pooling, and the mask through which its gradient finds each maximum again.

The page calls the mask's values private. On A2 and A3, the source puts each maximum's place in its plane at the
start of the mask, as int32, and leaves the rest. Other products, and windows of one element, use a layout that is
not published: there the pooled values are judged, and the gradient is never launched.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn.functional import max_pool2d_with_indices

from .. import (
    FLOAT16,
    INT8,
    OLDER,
    PRODUCTS,
    Alternative,
    Call,
    Computed,
    Contract,
    DType,
    Named,
    Property,
    Rule,
    Shape,
    Unspecified,
    define,
    sizes,
    wild,
)
from .windows import Ints, Window, is_overpadded, pair, window_forms, window_routes, window_rules


def _maxima(x: torch.Tensor, window: Window) -> torch.Tensor:
    return window.reduced(torch.maximum, x, -math.inf if x.is_floating_point() else torch.iinfo(x.dtype).min)


def _maxima_with_zero(zero: float, x: torch.Tensor, window: Window) -> torch.Tensor:
    """Where both zeros are the largest of a window, either may win."""
    largest = _maxima(x, window)
    if not x.is_floating_point():
        return largest
    is_there = window.meets((x == 0) & (x.signbit() == (math.copysign(1, zero) < 0)))
    return largest.masked_fill((largest == 0) & is_there, zero)


def _undefined(x: torch.Tensor, window: Window) -> torch.Tensor:
    """Kernels start from the lowest finite number, and the pages promise nothing of NaN."""
    return window.meets(x.isnan()) | (_maxima(x, window) == -math.inf)


def _onnx_window(size: Ints, strides: Ints, auto_pad: int, pads: Ints, dilations: Ints, ceil: int) -> Window:
    """Four pads are those before the height and the width, and then those behind."""
    pads = pads or [0]
    return Window(pair(size), pair(strides or [1]), pair(pads), pair(pads[-2:]), bool(ceil))


def _onnx_window_of(c: Call) -> Window:
    return _onnx_window(c.kernelShape, c.strides, c.autoPad, c.pads, c.dilations, c.ceilMode)


def _onnx_golden(maxima: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    return lambda x, *settings: maxima(x, _onnx_window(*settings))


def _onnx_arguments(window: Window, shape: Shape) -> dict[str, Any]:
    settings = {"kernelShape": list(window.size), "strides": list(window.stride), "ceilMode": int(window.ceil)}
    return settings | {"autoPad": 0, "pads": [*window.before, *window.behind], "dilations": [1, 1]}


def _misfit_onnx_arrays(c: Call) -> bool:
    return len(c.kernelShape) not in (1, 2) or len(c.strides) > 2 or not {len(c.pads), len(c.dilations)} <= {0, 1, 2, 4}


def _pads_exceed_window(c: Call) -> bool:
    window = _onnx_window_of(c)
    return any(window.before[axis] + window.behind[axis] > window.size[axis] for axis in (0, 1))


def _misses_data(c: Call) -> bool:
    window = _onnx_window_of(c)
    return any(not 0 <= pad < size for pad, size in zip(window.before + window.behind, window.size * 2, strict=True))


_POOLING: Contract = {
    "precision": "exact",
    "ranks": (3, 4),
    "tagged": True,
    "flushes": PRODUCTS,
    "lenient": lambda c: c.self.format == "NHWC",
    "rules": [Rule("channels first", lambda c: c.self.format == "NHWC", "unsettled")],
}

define(
    "aclnnMaxPool(const aclTensor* self, const aclIntArray* kernelShape, const aclIntArray* strides,"
    " const int64_t autoPad, const aclIntArray* pads, const aclIntArray* dilations, const int64_t ceilMode,"
    " aclTensor* out)",
    _POOLING,
    golden=_onnx_golden(_maxima),
    shape=lambda c: _onnx_window_of(c).pooled(c.self.shape),
    independent=lambda c: c.self.rank - 2,
    alternatives=[Alternative(_onnx_golden(partial(_maxima_with_zero, zero))) for zero in (0.0, -0.0)],
    unspecified=[Unspecified(lambda c, x, *settings: _undefined(x, _onnx_window(*settings)))],
    rules=[
        *window_rules(_onnx_window_of),
        Rule("array lengths", _misfit_onnx_arrays),
        Rule("explicit pads", lambda c: c.autoPad != 0),
        Rule("no dilation", lambda c: set(c.dilations) - {1}),
        Rule("pads within the window", _pads_exceed_window),
        Rule("windows meet data", _misses_data, "unsettled"),
    ],
    routes=window_routes(_onnx_arguments),
    forms=window_forms(_onnx_arguments, uneven=(4, Window((3, 4), (2, 1), before=(0, 3), behind=(2, 1)))),
    notable={"self": ["mean_-1000", "mean_-100000"]},
)


def _window(size: Ints, stride: Ints, padding: Ints, dilation: Ints, ceil: bool) -> Window:
    return Window.of(size, stride, padding, ceil)


def _window_of(c: Call) -> Window:
    return _window(c.kernelSize, c.stride, c.padding, c.dilation, c.ceilMode)


def _mask_shape(window: Window, shape: Shape) -> Shape:
    blocks = -(-math.prod(window.pooled(shape)[-2:]) // 16)
    return (*shape[:-2], math.prod(window.size), (blocks + 1) * 32)


def _holds_places(c: Call) -> bool:
    return pair(c.kernelSize) != (1, 1)


def _mask(x: torch.Tensor, window: Window) -> torch.Tensor:
    mask = torch.zeros(_mask_shape(window, x.shape), dtype=torch.int8)
    if window.size != (1, 1) and x.numel():
        _, places = max_pool2d_with_indices(x, window.size, window.stride, window.before, ceil_mode=window.ceil)
        mask.view(-1)[: 4 * places.numel()] = places.int().reshape(-1).view(torch.int8)
    return mask


def _places(mask: torch.Tensor, pooled: Shape) -> torch.Tensor:
    return mask.reshape(-1)[: 4 * math.prod(pooled)].clone().view(torch.int32).view(pooled).long()


def _with_mask(maxima: Callable[..., torch.Tensor]) -> Callable[..., tuple[torch.Tensor, ...]]:
    return lambda x, *settings: (maxima(x, _window(*settings)), _mask(x, _window(*settings)))


def _unsupported(x: torch.Tensor, window: Window) -> torch.Tensor:
    return window.meets(x.isnan() | (x == -math.inf))


def _points_at_maxima(c: Call, x: torch.Tensor, *rest: Any) -> torch.Tensor:
    window, mask = _window_of(c), rest[-1]
    largest, (height, width) = _maxima(x, window), x.shape[-2:]
    places = _places(mask, largest.shape)
    found = x.flatten(-2).gather(-1, places.clamp(0, height * width - 1).flatten(-2)).view(largest.shape)
    is_right = (places >= 0) & (places < height * width) & (found == largest)
    rows, columns = torch.arange(largest.shape[-2])[:, None], torch.arange(largest.shape[-1])
    for axis, (own, number) in enumerate([(places // width, rows), (places % width, columns)]):
        tap = own + window.before[axis] - number * window.stride[axis]
        is_right &= (tap >= 0) & (tap < window.size[axis])
    right_bytes = torch.ones(mask.shape, dtype=torch.bool)
    right_bytes.view(-1)[: 4 * places.numel()] = (is_right | _unsupported(x, window)).reshape(-1).repeat_interleave(4)
    return right_bytes


def _forward_call(x: torch.Tensor, *rest: Any) -> Any:
    *settings, out, mask = rest
    if x.device.type == "npu":
        return torch.ops.aten.max_pool2d_with_indices.out(x, *settings, out=out, indices=mask)
    return torch.max_pool2d(x, *settings), _mask(x.cpu(), _window(*settings)).to(x.device)


def _arguments(window: Window, shape: Shape) -> dict[str, Any]:
    settings = {"kernelSize": list(window.size), "stride": list(window.stride), "padding": list(window.before)}
    return settings | {"dilation": [1, 1], "ceilMode": window.ceil}


def _as_half(c: Call) -> DType:
    """The 910 pools float32 as float16."""
    return FLOAT16


def _misfit_arrays(c: Call) -> bool:
    return len(c.stride) > 2 or not {len(c.kernelSize), len(c.padding), len(c.dilation)} <= {1, 2}


_MASKED: Contract = {
    "fixed": {"indices": (INT8,)},
    "rules": [
        *window_rules(_window_of),
        Rule("array lengths", _misfit_arrays, status=None),
        Rule("no dilation", lambda c: set(c.dilation) - {1}),
        Rule("padding within half the window", lambda c: is_overpadded(_window_of(c))),
        # The kernel is given the address of the mask's storage, with no regard for its view.
        Rule("dense mask", lambda c: not c.indices.is_contiguous or c.indices.placement.offset, "unsettled"),
    ],
}

define(
    "aclnnMaxPool2dWithMask(const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* stride,"
    " const aclIntArray* padding, const aclIntArray* dilation, bool ceilMode, aclTensor* out, aclTensor* indices)",
    _POOLING,
    _MASKED,
    golden=_with_mask(_maxima),
    torch_call=_forward_call,
    outputs=("out", "indices"),
    partly_written=("indices",),
    unused=lambda c: () if _holds_places(c) else ("indices",),
    shape=lambda c: (_window_of(c).pooled(c.self.shape), _mask_shape(_window_of(c), c.self.shape)),
    alternatives=[
        Alternative(_with_mask(partial(_maxima_with_zero, zero)), compute, on=products)
        for zero in (0.0, -0.0)
        for compute, products in ((None, PRODUCTS), (_as_half, ("910",)))
    ],
    properties=[Property("it points at the maxima", "indices", holds=_points_at_maxima, on=("A2", "A3"))],
    unspecified=[
        Unspecified(lambda c, x, *settings: (_unsupported(x, _window_of(c)), False)),
        Unspecified(lambda c, *arguments: (False, True), on=OLDER),
    ],
    rules=[Rule("rounding down", lambda c: c.ceilMode, "outside", on=("310P",))],
    routes=window_routes(_arguments),
    forms=window_forms(_arguments),
    notable={"self": ["mean_-1000", "mean_-100000"]},
)


def _scattered(grad: torch.Tensor, x: torch.Tensor, mask: torch.Tensor, *settings: Any) -> torch.Tensor:
    planes = grad.new_zeros(x.shape).flatten(-2)
    return planes.scatter_add_(-1, _places(mask, grad.shape).flatten(-2), grad.flatten(-2)).view(x.shape)


def _backward_call(grad: torch.Tensor, x: torch.Tensor, mask: torch.Tensor, *rest: Any) -> torch.Tensor:
    *settings, out = rest
    if x.device.type == "npu":
        return torch.ops.aten.max_pool2d_with_indices_backward.grad_input(grad, x, *settings, mask, grad_input=out)
    return torch.ops.aten.max_pool2d_with_indices_backward(grad, x, *settings, _places(mask, grad.shape))


def _backward_arguments(window: Window, shape: Shape) -> dict[str, Any]:
    return _arguments(window, shape) | {"gradOutput": window.pooled(shape), "indices": _mask_shape(window, shape)}


define(
    "aclnnMaxPool2dWithMaskBackward(const aclTensor* gradOutput, const aclTensor* self, const aclTensor* indices,"
    " const aclIntArray* kernelSize, const aclIntArray* stride, const aclIntArray* padding,"
    " const aclIntArray* dilation, bool ceilMode, aclTensor* gradInput)",
    _POOLING,
    _MASKED,
    golden=_scattered,
    torch_call=_backward_call,
    precision="accumulates",
    lead="self",
    shape=lambda c: c.self.shape,
    scale=lambda grad, *rest: _scattered(sizes(grad), *rest),
    unspecified=[Unspecified(lambda c, grad, *rest: wild(grad).any(-1, True).any(-2, True))],
    deterministic=False,
    data={"self": Named("ordinary"), "indices": lambda c: Computed(lambda x: _mask(x, _window_of(c)), "self")},
    rules=[
        Rule("gradient shape", lambda c: c.gradOutput.shape != _window_of(c).pooled(c.self.shape)),
        # The source finds this, and goes on.
        Rule("mask shape", lambda c: c.indices.shape != _mask_shape(_window_of(c), c.self.shape), "unsettled"),
        Rule("published mask", lambda c: not _holds_places(c), "unsettled"),
        Rule("published mask", lambda c: True, "unsettled", on=OLDER),
        Rule("a batch", lambda c: c.self.rank == 3, "disputed"),
    ],
    routes=window_routes(_backward_arguments),
    forms=window_forms(_backward_arguments),
    notable={"gradOutput": ["mean_2"], "self": ["halves"]},
)
