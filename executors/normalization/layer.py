"""LayerNorm, which also gives the mean and the inverse deviation of each row."""

from functools import partial
from typing import Any

import torch

from .. import (
    BEFORE_THE_950,
    BFLOAT16,
    CANCELLATION,
    FLOAT16,
    FLOAT32,
    FLOATS,
    MOMENTS,
    PRODUCTS,
    Alternative,
    Call,
    DType,
    Rule,
    Unspecified,
    crossed_forms,
    define,
    lead_dtype,
    root_mean_square,
)
from .rows import MANY_LONG_ROWS, last_dims, normalized, normalized_around, overflows, per_row, row_form

# Of a float32 mean, relative to the size of its terms: 64 roundings, far less than one step of a 16-bit float.
_MEAN_ERROR = 2.0**-18


def _with_rounded_mean(dtype: DType, side: int) -> Alternative:
    """Where no operand is float32, the older kernel rounds the mean to the input's dtype, and goes on with that.

    Its own sum errs a little, so near a tie it may round to either `side`.
    """

    def golden(x: torch.Tensor, shape: list[int], *rest: Any) -> tuple[torch.Tensor, ...]:
        rows = last_dims(len(shape))
        mean = x.mean(rows, True) + side * _MEAN_ERROR * root_mean_square(x, rows)
        return normalized_around(mean.to(getattr(torch, dtype.name)).to(x.dtype), x, shape, *rest)

    def has_no_other_dtype(c: Call) -> bool:
        return set(c.dtypes("input", "weightOptional", "biasOptional")) == {dtype}

    return Alternative(golden, when=has_no_other_dtype, on=BEFORE_THE_950)


def _layer_norm_scales(x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    """The mean errs with the size of the row, and that error is magnified where the row hardly varies."""
    plain, _, rstd = normalized(x, shape, None, None, eps)
    size = root_mean_square(x, last_dims(len(shape)))
    growth = 1 + 2 * CANCELLATION * size * rstd
    out = plain.abs_().clamp_(min=1) * growth * (1 if weight is None else weight.abs())
    return out + (0 if bias is None else bias.abs()), size * (size.numel() / x.numel()) ** 0.5, rstd * growth


def _layer_norm_overflows(c: Call, x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    out, row = overflows(c, x, len(shape), weight, normalized(x, shape, None, None, eps)[2])
    return out, row, row


def _layer_norm_call(x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float, *outputs: Any) -> Any:
    """Where there are no rows, torch_npu gives the statistics the shape [0]."""
    out, *statistics = torch.native_layer_norm(x, shape, weight, bias, eps)
    return out, *(found.view(per_row(x.shape, len(shape))) for found in statistics)


def _affine_misfits(c: Call) -> bool:
    dtypes = set(c.dtypes("weightOptional", "biasOptional"))
    return len(dtypes) > 1 or not dtypes <= {c.input.dtype, FLOAT32}


def _not_normalized_shape(c: Call) -> bool:
    shapes = [c.input.shape[-len(c.normalizedShape) :], *(t.shape for t in c.members("weightOptional", "biasOptional"))]
    return not c.normalizedShape or any(list(shape) != c.normalizedShape for shape in shapes)


def _statistics_misfit(c: Call) -> bool:
    due = per_row(c.input.shape, len(c.normalizedShape))
    return any(tensor.shape != due for tensor in c.members("meanOutOptional", "rstdOutOptional"))


_AFFINE = ("normalizedShape", "weightOptional", "biasOptional")
_STATISTICS = ("meanOutOptional", "rstdOutOptional")

define(
    "aclnnLayerNorm(const aclTensor* input, const aclIntArray* normalizedShape, const aclTensor* weightOptional,"
    " const aclTensor* biasOptional, double eps, aclTensor* out, aclTensor* meanOutOptional,"
    " aclTensor* rstdOutOptional)",
    golden=normalized,
    torch_call=_layer_norm_call,
    precision="accumulates",
    ranks=(1, 8),
    outputs=("out", *_STATISTICS),
    optional=(*_AFFINE[1:], *_STATISTICS),
    mixes=dict.fromkeys((*_AFFINE[1:], "out", *_STATISTICS), FLOATS),
    shape=lambda c: (c.input.shape, *[per_row(c.input.shape, len(c.normalizedShape))] * 2),
    independent=lambda c: c.input.rank - len(c.normalizedShape),
    through=lead_dtype,
    scale=_layer_norm_scales,
    alternatives=[_with_rounded_mean(dtype, side) for dtype in (FLOAT16, BFLOAT16) for side in (-1, 1)],
    unspecified=[Unspecified(_layer_norm_overflows)],
    flushes=PRODUCTS,
    rules=[
        Rule("output shape", lambda c: c.out.shape != c.input.shape),
        Rule("normalized shape", _not_normalized_shape),
        Rule("weight and bias dtype", _affine_misfits, status=None),
        Rule("outputs as the input", lambda c: set(c.dtypes("out", *_STATISTICS)) != {c.input.dtype}, "disputed"),
        # The 950 took any shape of the right size until CANN 9.1.
        Rule("shape of the statistics", _statistics_misfit, "unsettled", tightened=True),
        Rule("no empty rows", lambda c: 0 in c.normalizedShape, "unsettled"),
    ],
    shapes=MANY_LONG_ROWS,
    forms=crossed_forms(
        {
            "rows": partial(row_form, 1, _AFFINE),
            "planes": partial(row_form, 2, _AFFINE),
            "whole": partial(row_form, None, _AFFINE),
            "no-weight": partial(row_form, 1, _AFFINE, weightOptional=None),
            "no-bias": partial(row_form, 1, _AFFINE, biasOptional=None),
            "no-affine": partial(row_form, 1, _AFFINE, weightOptional=None, biasOptional=None),
            "no-mean": partial(row_form, 1, _AFFINE, meanOutOptional=None),
            "no-statistics": partial(row_form, 1, _AFFINE, meanOutOptional=None, rstdOutOptional=None),
        },
        eps=[1e-5, 0.5, 1e-6],
    ),
    notable={"input": MOMENTS},
)
