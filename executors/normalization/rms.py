"""RmsNorm, which rescales each row without centring it."""

from functools import partial
from typing import Any

import torch

from .. import (
    BLOCK_BYTES,
    FLOAT16,
    FLOAT32,
    FLOATS,
    PRODUCTS,
    SQUARES,
    Rule,
    Unspecified,
    any_status,
    crossed_forms,
    define,
    root_mean_square,
)
from .rows import MANY_LONG_ROWS, last_dims, overflows, per_row, row_form


def _rms_norm(x: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> tuple[torch.Tensor, torch.Tensor]:
    rstd = (x.square().mean(last_dims(gamma.dim()), True) + epsilon).rsqrt()
    return x * rstd * gamma, rstd


def _rms_norm_scales(x: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> tuple[Any, Any]:
    """The kernel rounds the normalised row to float16 before it multiplies, which may leave it subnormal."""
    size = root_mean_square(x, last_dims(gamma.dim()))
    return gamma * (size / (size.square() + epsilon).sqrt()).clamp(min=FLOAT16.smallest_normal), 0.0


def _rms_norm_call(x: torch.Tensor, gamma: torch.Tensor, epsilon: float, *outputs: torch.Tensor) -> Any:
    if x.device.type == "npu":
        return torch.ops.npu.npu_rms_norm(x, gamma, epsilon)
    return torch.rms_norm(x, gamma.shape, gamma, epsilon), _rms_norm(x.float(), gamma, epsilon)[1]


define(
    "aclnnRmsNorm(const aclTensor* x, const aclTensor* gamma, double epsilon, const aclTensor* yOut,"
    " const aclTensor* rstdOut)",
    golden=_rms_norm,
    torch_call=_rms_norm_call,
    precision="accumulates",
    ranks=(1, 8),
    outputs=("yOut", "rstdOut"),
    mixes={"gamma": FLOATS},
    fixed={"rstdOut": (FLOAT32,)},
    shape=lambda c: (c.x.shape, per_row(c.x.shape, c.gamma.rank)),
    independent=lambda c: c.x.rank - c.gamma.rank,
    scale=_rms_norm_scales,
    unspecified=[
        Unspecified(lambda c, x, gamma, eps: overflows(c, x, gamma.dim(), gamma, _rms_norm(x, gamma, eps)[1]))
    ],
    flushes=PRODUCTS,
    # The entry point is generated, and only tiling looks at shapes. It never sees an empty call.
    lenient=lambda c: any(
        tensor.size == 0 or tensor.rank == 0 for tensor in c.members("x", "gamma", "yOut", "rstdOut")
    ),
    rules=[
        *any_status("rank", "same dtype"),
        Rule("output shape", outcome="unsettled"),
        Rule("gamma shape", lambda c: c.gamma.shape != c.x.shape[-c.gamma.rank :] or not c.gamma.size, status=None),
        Rule("gamma dtype", lambda c: c.gamma.dtype not in (c.x.dtype, FLOAT32), status=None),
        Rule("gamma as x", lambda c: c.gamma.dtype is not c.x.dtype, "disputed", on=("310P",)),
        Rule("rows of a block", lambda c: c.x.shape[-1] * c.x.dtype.itemsize < BLOCK_BYTES, "unsettled", on=("310P",)),
        Rule("some rows", lambda c: c.x.size == 0, "disputed"),
        Rule("contiguous output", lambda c: not (c.yOut.is_contiguous and c.rstdOut.is_contiguous), "outside"),
    ],
    shapes=MANY_LONG_ROWS,
    forms=crossed_forms(
        {label: partial(row_form, count, ("gamma",)) for label, count in (("rows", 1), ("planes", 2), ("whole", None))},
        epsilon=[1e-6, 0.5, 1e-5],
    ),
    notable={"x": [*SQUARES, "mean_100", "zero-rows"]},
)
