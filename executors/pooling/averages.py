"""Average pooling, which runs on the cube unit for most windows."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from .. import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    OLDER,
    PRODUCTS,
    Alternative,
    Call,
    Rule,
    Shape,
    Unspecified,
    crossed_forms,
    define,
    half_in_mode,
    is_untagged,
    sizes,
    wild,
)
from .windows import Ints, Window, is_overpadded, window_forms, window_routes, window_rules

KEEP_DTYPE, ALLOW_LOWER, USE_FP16 = range(3)


def _window_of(c: Call) -> Window:
    return Window.of(c.kernelSize, c.strides, c.paddings, c.ceilMode)


def _sums(x: torch.Tensor, window: Window) -> torch.Tensor:
    return window.reduced(torch.add, x, 0)


def _divisors(plane: Shape, window: Window, counts_pads: bool, override: int) -> torch.Tensor | int:
    """A window that rounding up lets reach past the padding does not count what lies there."""
    if override:
        return override
    if not counts_pads:
        return _sums(torch.ones(plane), window)
    rows, columns = window.pooled(plane)
    with_pads = torch.ones([side + 2 * pad for side, pad in zip(plane, window.before, strict=True)])
    return _sums(with_pads, replace(window, before=(0, 0), behind=(0, 0)))[:rows, :columns]


def _averages(
    x: torch.Tensor, size: Ints, stride: Ints, padding: Ints, ceil: bool, counts_pads: bool, override: int, mode: int
) -> torch.Tensor:
    window = Window.of(size, stride, padding, ceil)
    return _sums(x, window) / _divisors(x.shape[-2:], window, counts_pads, override)


def _over_whole_windows(
    x: torch.Tensor, size: Ints, stride: Ints, padding: Ints, ceil: bool, counts_pads: bool, override: int, mode: int
) -> torch.Tensor:
    """The cube has one factor for all windows."""
    if counts_pads and not override:
        override = math.prod(Window.of(size, stride, padding).size)
    return _averages(x, size, stride, padding, ceil, counts_pads, override, mode)


def _terms(
    x: torch.Tensor, size: Ints, stride: Ints, padding: Ints, ceil: bool, counts_pads: bool, override: int, mode: int
) -> torch.Tensor:
    window = Window.of(size, stride, padding, ceil)
    return _sums(sizes(x).square_(), window).sqrt_() / _divisors(x.shape[-2:], window, counts_pads, override)


def _is_lowered(c: Call) -> bool:
    return c.self.dtype is FLOAT32 and c.cubeMathType in (ALLOW_LOWER, USE_FP16)


def _spoilt(c: Call, x: torch.Tensor, *settings: Any) -> torch.Tensor:
    """The cube multiplies the other channels by zero, and may store a sum before it divides."""
    dtype, window = FLOAT16 if _is_lowered(c) else c.self.dtype, _window_of(c)
    return window.meets(wild(x, dtype).any(-3, True)) | (_sums(sizes(x), window) > dtype.limits[1] * 0.99)


def _torch_call(x: torch.Tensor, *rest: Any) -> torch.Tensor:
    *settings, override, _, out = rest
    return torch.ops.aten.avg_pool2d.out(x, *settings, override or None, out=out)


def _mode_lacks_dtype(c: Call) -> bool:
    """The page refuses these. The source does so on some of its routes."""
    allowed = {FLOAT32: (KEEP_DTYPE, USE_FP16), BFLOAT16: (KEEP_DTYPE, ALLOW_LOWER)}
    return c.cubeMathType not in allowed.get(c.self.dtype, (KEEP_DTYPE, ALLOW_LOWER, USE_FP16))


def _is_too_small(c: Call) -> bool:
    """The source rounds towards zero, and so finds one window where none fits."""
    return min(c.strides, default=1) > 0 and min(c.kernelSize) > 0 and min(_window_of(c).pooled(c.self.shape)[-2:]) < 1


def _arguments(window: Window, shape: Shape) -> dict[str, Any]:
    settings = {"kernelSize": list(window.size), "strides": list(window.stride), "paddings": list(window.before)}
    return settings | {"ceilMode": window.ceil}


def _in_half(mode: int, c: Call) -> Any:
    return half_in_mode(c, mode, c.self.dtype)


define(
    "aclnnAvgPool2d(const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* strides,"
    " const aclIntArray* paddings, const bool ceilMode, const bool countIncludePad, const int64_t divisorOverride,"
    " const int8_t cubeMathType, aclTensor* out)",
    golden=_averages,
    torch_call=_torch_call,
    precision="accumulates",
    ranks=(3, 4),
    tagged=True,
    shape=lambda c: _window_of(c).pooled(c.self.shape),
    through=lambda c: FLOAT16 if _is_lowered(c) else None,
    scale=_terms,
    alternatives=[
        Alternative(compute=partial(_in_half, USE_FP16)),
        Alternative(compute=partial(_in_half, ALLOW_LOWER), on=OLDER),
        Alternative(_over_whole_windows, on=OLDER),
    ],
    unspecified=[Unspecified(_spoilt)],
    flushes=PRODUCTS,
    lenient=lambda c: c.self.rank > 1 and bool(c.kernelSize and c.paddings) and _is_too_small(c),
    rules=[
        *window_rules(_window_of),
        Rule("named format", lambda c: is_untagged(c, "self", "out")),
        Rule("array lengths", lambda c: not c.kernelSize or len(c.strides) > 2 or len(c.paddings) not in (1, 2)),
        Rule("window of two sides", lambda c: len(c.kernelSize) > 2, "unsettled"),
        Rule("padding within half the window", lambda c: is_overpadded(_window_of(c))),
        Rule("known mode", lambda c: c.cubeMathType not in range(5), status=None),
        Rule("no float32", lambda c: c.self.dtype is FLOAT32 and not _is_lowered(c), status=None, on=OLDER),
        Rule("mode suits the dtype", _mode_lacks_dtype, "disputed"),
        Rule("some samples", lambda c: not c.self.size, "disputed"),
    ],
    routes=window_routes(_arguments),
    forms=crossed_forms(
        window_forms(_arguments),
        countIncludePad=[True, False, True, False, True],
        divisorOverride=[0, 0, 0, 0, 0, 7, -3],
        cubeMathType=[KEEP_DTYPE, KEEP_DTYPE, KEEP_DTYPE, KEEP_DTYPE, USE_FP16, KEEP_DTYPE, ALLOW_LOWER, KEEP_DTYPE],
    ),
    notable={"self": ["mean_2", "mean_30000"]},
)
