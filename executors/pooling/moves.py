"""Operators that only move the elements of an image: into columns, or onto another grid."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import Alternative, Call, Rule, Shape, as_image, define, free
from .windows import Ints, Window, window_forms, window_routes, window_rules


def _window_of(c: Call) -> Window:
    return Window.of(c.kernelSize, c.stride, c.padding, dilation=c.dilation)


def _columns(x: torch.Tensor, size: Ints, dilation: Ints, padding: Ints, stride: Ints) -> torch.Tensor:
    window = Window.of(size, stride, padding, dilation=dilation)
    taps = [tap for rows in window.along(0, x, 0) for tap in window.along(1, rows, 0)]
    return torch.stack(taps, -3).flatten(-2).flatten(-3, -2)


def _columns_shape(c: Call) -> Shape:
    *batch, channels, rows, columns = _window_of(c).pooled(c.self.shape)
    return (*batch, channels * math.prod(c.kernelSize[:2]), max(rows, 0) * max(columns, 0))


def _arguments(window: Window, shape: Shape) -> dict[str, Any]:
    settings = {"kernelSize": window.size, "dilation": window.dilation, "padding": window.before}
    return {name: list(values) for name, values in (settings | {"stride": window.stride}).items()}


define(
    "aclnnIm2col(const aclTensor* self, const aclIntArray* kernelSize, const aclIntArray* dilation,"
    " const aclIntArray* padding, const aclIntArray* stride, const aclTensor* out)",
    aten="im2col",
    golden=_columns,
    precision="moves",
    ranks=(3, 4),
    lengths=dict.fromkeys(("kernelSize", "dilation", "padding", "stride"), 2),
    shape=_columns_shape,
    rules=[
        *window_rules(_window_of),
        Rule("same dtype", outcome="unsettled"),
        Rule("no negative padding", lambda c: min(c.padding) < 0),
    ],
    routes=window_routes(_arguments),
    forms=window_forms(
        _arguments,
        dilated=(3, Window.of([3, 2], [2, 1], [2, 0], dilation=[2, 3])),
        overpadded=(2, Window.of([2], [3], [4, 3])),
    ),
)

Sources = Callable[[torch.Tensor, int, int], torch.Tensor]


def _by_ratio(dtype: torch.dtype, places: torch.Tensor, old: int, new: int) -> torch.Tensor:
    return (places.to(dtype) * (torch.tensor(old, dtype=dtype) / torch.tensor(new, dtype=dtype))).long()


def _nearest(sources: Sources, x: torch.Tensor, size: Ints) -> torch.Tensor:
    for dim, new in zip((2, 3), size, strict=True):
        x = x.index_select(dim, sources(torch.arange(new), x.shape[dim], new).clamp_(max=x.shape[dim] - 1))
    return x


def _resampled_shape(c: Call) -> Shape:
    if c.self.is_channels_last:
        return (c.self.shape[0], *c.outputSize, c.self.shape[3])
    return (*c.self.shape[:2], *c.outputSize)


def _resized(channels: int | None, new: Callable[[int, int], Ints], shape: Shape) -> dict[str, Any] | None:
    image = shape if channels is None else as_image(shape, free(channels), (2, 2))
    if image is None:
        return None
    return {"self": image, "outputSize": [free(side, 1, 2 * side) for side in new(image[-2], image[-1])]}


define(
    "aclnnUpsampleNearest2d(const aclTensor* self, const aclIntArray* outputSize, aclTensor* out)",
    # The page does not say how the ratio is rounded, which decides where a place falls on a border.
    golden=partial(_nearest, partial(_by_ratio, torch.float32)),
    alternatives=[
        Alternative(partial(_nearest, partial(_by_ratio, torch.float64))),
        Alternative(partial(_nearest, lambda places, old, new: places * old // new)),
    ],
    precision="moves",
    ranks=(4, 4),
    tagged=True,
    lengths={"outputSize": 2},
    shape=_resampled_shape,
    rules=[
        Rule("format", lambda c: c.self.format not in ("NCHW", "NHWC") or c.out.format != c.self.format),
        Rule("output rank", lambda c: c.out.rank != 4, "unsettled"),
        Rule("planes not empty", lambda c: 0 in c.self.shape[1:] or min(c.outputSize) < 1),
        Rule("some samples", lambda c: not c.self.size, "disputed"),
        Rule("sides up to 2^20", lambda c: max(*c.self.shape, *c.outputSize) > 2**20, "outside"),
    ],
    lenient=lambda c: c.out.rank != 4,
    forms={
        "doubled": partial(_resized, 5, lambda height, width: (2 * height, 2 * width)),
        "same": partial(_resized, 16, lambda height, width: (height, width)),
        "fractional": partial(_resized, 17, lambda height, width: (height * 3 // 2 + 1, width * 4 // 3 + 2)),
        "shrunk": partial(_resized, 3, lambda height, width: (height * 2 // 3, width // 2)),
        "taller": partial(_resized, 33, lambda height, width: (3 * height, width - 1)),
        "to-a-point": partial(_resized, 2, lambda height, width: (1, 1)),
        "wider": partial(_resized, None, lambda height, width: (height, width + 7)),
    },
)
