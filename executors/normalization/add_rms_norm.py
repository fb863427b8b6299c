"""The residual sum and the RmsNorm that follows it."""

from functools import partial
from typing import Any

import torch

from .. import (
    BLOCK_BYTES,
    FLOAT16,
    FLOAT32,
    NULL_POINTER,
    PRODUCTS,
    SQUARES,
    Alternative,
    Call,
    Mode,
    Rule,
    Unspecified,
    crossed_forms,
    define,
    dtype_named,
)
from .rows import last_dims, overflows, per_row, row_form

Outputs = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


def _normalised(x: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> Outputs:
    rstd = (x.square().mean(last_dims(gamma.dim()), True) + epsilon).rsqrt()
    return x * rstd * gamma, rstd, x


def _add_rms_norm(x1: torch.Tensor, x2: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> Outputs:
    return _normalised(x1 + x2, gamma, epsilon)


def _of_the_stored_sum(dtype: str) -> Alternative:
    """As aclnnAdd and then aclnnRmsNorm would. Some kernels normalise the sum as they have it in float32."""

    def golden(x1: torch.Tensor, x2: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> Outputs:
        return _normalised((x1 + x2).to(getattr(torch, dtype)).float(), gamma, epsilon)

    return Alternative(golden, when=lambda c: c.x1.dtype is dtype_named(dtype), instead=True)


def _scales(x1: torch.Tensor, x2: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> tuple[Any, ...]:
    """The kernel rounds the normalised row to float16 before it multiplies, which may leave it subnormal."""
    return gamma * FLOAT16.smallest_normal, 0.0, 0.0


def _out_of_range(c: Call, x1: torch.Tensor, x2: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> tuple[Any, ...]:
    _, rstd, x = _add_rms_norm(x1, x2, gamma, epsilon)
    result, statistic = overflows(c, x, gamma.dim(), gamma, rstd)
    sum_overflows = (x.abs() > c.x1.dtype.limits[1]).any(tuple(last_dims(gamma.dim())), True)
    return result | sum_overflows, statistic | sum_overflows, False


def _torch_call(x1: torch.Tensor, x2: torch.Tensor, gamma: torch.Tensor, epsilon: float, *outputs: Any) -> Any:
    if any(output is None for output in outputs):
        raise NotImplementedError("a call with fewer outputs is not supported by torch")
    if x1.device.type == "npu":
        return torch.ops.npu.npu_add_rms_norm(x1, x2, gamma, epsilon)
    x = x1 + x2
    return torch.rms_norm(x, gamma.shape, gamma, epsilon), _normalised(x.float(), gamma, epsilon)[1], x


def _misfits_gamma(c: Call) -> bool:
    if c.rstdOut is None:
        return c.gamma.shape != (1, c.x1.shape[-1])
    return c.gamma.rank == 0 or c.gamma.shape != c.x1.shape[-c.gamma.rank :]


define(
    "aclnnAddRmsNorm(const aclTensor* x1, const aclTensor* x2, const aclTensor* gamma, double epsilon,"
    " aclTensor* yOut, aclTensor* rstdOut, aclTensor* xOut)",
    golden=_add_rms_norm,
    torch_call=_torch_call,
    precision="accumulates",
    ranks=(1, 8),
    outputs=("yOut", "rstdOut", "xOut"),
    optional=("rstdOut", "xOut"),
    partly_written=("rstdOut",),
    fixed={"rstdOut": (FLOAT32,)},
    shape=lambda c: (c.x1.shape, per_row(c.x1.shape, c.gamma.rank), c.x1.shape),
    independent=lambda c: c.x1.rank - c.gamma.rank,
    modes=[Mode("rstdOut", (True,), of=lambda c: c.rstdOut is not None)],
    scale=_scales,
    alternatives=[_of_the_stored_sum("float16"), _of_the_stored_sum("bfloat16"), Alternative(_add_rms_norm)],
    unspecified=[Unspecified(_out_of_range), Unspecified(lambda c, *inputs: (False, True, False), on=("310P",))],
    flushes=PRODUCTS,
    # Only tiling compares gamma with the rows, and it never sees an empty call.
    lenient=lambda c: c.x1.size == 0 or c.gamma.size == 0,
    rules=[
        # Before 9.0 the entry point is generated, and leaves these to tiling.
        Rule("rank", status=None),
        Rule("same dtype", status=None),
        Rule("output shape", outcome="unsettled"),
        Rule("xOut with rstdOut", lambda c: c.xOut is None and c.rstdOut is not None, status=NULL_POINTER),
        Rule("every output", lambda c: c.rstdOut is None, "unsettled", until=(8, 5)),
        Rule("16 bits without rstdOut", lambda c: c.rstdOut is None and c.x1.dtype is FLOAT32, status=None),
        Rule("terms alike", lambda c: c.x1.shape != c.x2.shape, status=None),
        Rule("gamma within x1", lambda c: c.rstdOut is not None and c.gamma.rank > c.x1.rank, "unsettled"),
        Rule("gamma shape", _misfits_gamma, status=None),
        Rule("rows have elements", lambda c: c.gamma.size == 0, "unsettled"),
        Rule("some rows", lambda c: c.x1.size == 0, "disputed", until=(8, 5)),
        Rule("epsilon from 0", lambda c: c.epsilon < 0, "unsettled"),
        Rule("rows of a block", lambda c: c.gamma.size * c.x1.dtype.itemsize < BLOCK_BYTES, "unsettled", on=("310P",)),
        Rule(
            "contiguous output",
            lambda c: not all(output.is_contiguous for output in c.members("yOut", "rstdOut", "xOut")),
            "outside",
            until=(8, 5),
        ),
    ],
    notable={"x1": [*SQUARES, "mean_100"]},
    forms=crossed_forms(
        {label: partial(row_form, count, ("gamma",)) for label, count in (("rows", 1), ("planes", 2), ("whole", None))},
        epsilon=[1e-6, 0.5, 1e-5],
    ),
)
