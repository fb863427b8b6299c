"""GroupNorm, which is a LayerNorm over each sample's groups of channels, with a weight for each channel."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import (
    CANCELLATION,
    FLOAT16,
    MOMENTS,
    PRODUCTS,
    Call,
    Channels,
    Form,
    Rule,
    Shape,
    Unspecified,
    crossed_forms,
    define,
    free,
    free_choice,
    root_mean_square,
)
from .rows import dense_off_npu, normalized, overflows

_MOST_FREE_GROUPS = 128
_ROW = [-2, -1]
# The kernel takes the variance as the mean square less the squared mean. Beyond this ratio it may come out negative.
_FLATTEST_ROW = 2.0**18


def _on_groups(function: Callable[..., Any], x: torch.Tensor, gamma: Any, beta: Any, *sizes: Any) -> Any:
    """`function` sees [N, group, channels of a group, HxW], and gives something for each of the three outputs."""
    samples, channels, plane, groups, eps = sizes
    rows = x.reshape(samples, groups, channels // groups, plane)
    affine = [None if tensor is None else tensor.reshape(groups, -1, 1) for tensor in (gamma, beta)]
    out, *statistics = function(rows, *affine, eps)
    return out.expand(rows.shape).reshape(x.shape), *(found.reshape(samples, groups) for found in statistics)


def _group_norm(rows: torch.Tensor, gamma: Any, beta: Any, eps: float) -> Any:
    return normalized(rows, _ROW, gamma, beta, eps)


def _scales(rows: torch.Tensor, gamma: Any, beta: Any, eps: float) -> Any:
    plain, _, rstd = normalized(rows, _ROW, None, None, eps)
    size = root_mean_square(rows, _ROW)
    growth = 1 + 2 * CANCELLATION * (size * rstd).square()
    out = plain.abs().clamp(min=1) * growth * (1 if gamma is None else gamma.abs())
    return out + (0 if beta is None else beta.abs()), size / math.prod(rows.shape[-2:]) ** 0.5, rstd * growth


def _lost(c: Call, rows: torch.Tensor, gamma: Any, beta: Any, eps: float) -> Any:
    rstd = normalized(rows, _ROW, None, None, eps)[2]
    out, row = overflows(c, rows, len(_ROW), gamma, rstd)
    is_flat = (root_mean_square(rows, _ROW) * rstd).square() > _FLATTEST_ROW
    return out | is_flat, row, row | is_flat


def _half_variance(c: Call, *inputs: Any) -> Any:
    """The 910 rounds the variance to float16 before it adds `eps` and takes the root."""
    variance = _on_groups(_group_norm, *inputs)[2] ** -2
    is_lost = (variance > FLOAT16.limits[1] * 0.99) | (variance < FLOAT16.smallest_normal)
    return False, False, is_lost & (c.self.dtype is FLOAT16)


def _grouped(channels: Callable[[int], int], groups: Callable[[int], int], shape: Shape, **more: Any) -> dict[str, Any]:
    count = channels(shape[1])
    divisors = [divisor for divisor in range(1, min(count, _MOST_FREE_GROUPS) + 1) if count % divisor == 0]
    sizes = {"N": shape[0], "C": count, "HxW": math.prod(shape[2:]), "group": free_choice(groups(count), divisors)}
    return {"self": (shape[0], count, *shape[2:]), "gamma": (count,), "beta": (count,)} | sizes | more


def _planes(groups: int, shape: Shape, **more: Any) -> dict[str, Any] | None:
    """The last dimension becomes a plane, so that its length falls on the kernel's boundaries."""
    return _grouped(lambda _: 2, lambda _: groups, (math.prod(shape[:-1]), 2, shape[-1]), **more)


def _route(form: Form, sizes: Channels) -> dict[str, Any]:
    given = form((3, 4, 11)) or {}
    absent = {name: None for name, value in given.items() if value is None}
    return given | _grouped(lambda channels: channels, lambda _: sizes.groups, sizes.image, **absent)


def _sizes_misfit(c: Call) -> bool:
    return (*c.self.shape[:2], math.prod(c.self.shape[2:])) != (c.N, c.C, c.HxW)


_IN_TWO = partial(_grouped, lambda channels: 2 * channels, lambda _: 2)

define(
    "aclnnGroupNorm(const aclTensor* self, const aclTensor* gamma, const aclTensor* beta, int64_t N, int64_t C,"
    " int64_t HxW, int64_t group, double eps, aclTensor* out, aclTensor* meanOut, aclTensor* rstdOut)",
    golden=partial(_on_groups, _group_norm),
    torch_call=lambda x, gamma, beta, *rest: torch.native_group_norm(*dense_off_npu(x, gamma, beta), *rest[:5]),
    precision="accumulates",
    ranks=(2, 8),
    outputs=("out", "meanOut", "rstdOut"),
    optional=("gamma", "beta"),
    shape=lambda c: (c.self.shape, (c.N, c.group), (c.N, c.group)),
    scale=partial(_on_groups, _scales),
    unspecified=[
        Unspecified(lambda c, *inputs: _on_groups(partial(_lost, c), *inputs)),
        Unspecified(_half_variance, on=("910",)),
    ],
    flushes=PRODUCTS,
    rules=[
        Rule("whole groups", lambda c: c.group <= 0 or c.C % c.group != 0),
        Rule("positive eps", lambda c: not c.eps > 0),
        Rule("sizes of the input", _sizes_misfit),
        Rule("a weight a channel", lambda c: any(tensor.shape != (c.C,) for tensor in c.members("gamma", "beta"))),
        Rule("one format", lambda c: c.self.format != c.out.format),
        Rule("no empty groups", lambda c: c.C * c.HxW == 0, "unsettled"),
    ],
    routes={Channels: _route},
    forms=crossed_forms(
        {
            "two-groups": _IN_TWO,
            "one-group": partial(_grouped, lambda channels: channels, lambda _: 1),
            "a-group-a-channel": partial(_grouped, lambda channels: channels, lambda channels: channels),
            "32-groups": partial(_grouped, lambda _: 32 * free(3, 1, 80), lambda _: 32),
            "planes": partial(_planes, 2),
            "pairs-of-planes": partial(_planes, 1),
            "no-gamma": partial(_IN_TWO, gamma=None),
            "no-affine": partial(_planes, 1, gamma=None, beta=None),
        },
        eps=[1e-5, 0.5, 1e-3],
    ),
    notable={"self": MOMENTS},
)
