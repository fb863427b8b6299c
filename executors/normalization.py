"""Operators that rescale each row by what they find in it. Each row has its own allowance."""

from functools import partial
from typing import Any

import torch

from . import (
    BEFORE_THE_950,
    BFLOAT16,
    BLOCK_BYTES,
    CANCELLATION,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    PRODUCTS,
    Alternative,
    Call,
    DType,
    Rule,
    Shape,
    Unspecified,
    any_status,
    crossed_forms,
    define,
    dim_forms,
    lead_dtype,
    root_mean_square,
    valid_dim,
)

# Of a float32 mean, relative to the size of its terms: 64 roundings, far less than one step of a 16-bit float.
_MEAN_ERROR = 2.0**-18


def _softmax_call(self: torch.Tensor, dim: int, out: torch.Tensor) -> torch.Tensor:
    """torch's own kernel ignores the strides of an output that it is given."""
    if self.device.type == "npu":
        return torch.ops.aten._softmax.out(self, dim, False, out=out)
    return torch.softmax(self, dim)


define(
    "aclnnSoftmax(const aclTensor* self, int64_t dim, aclTensor* out)",
    golden=torch.softmax,
    torch_call=_softmax_call,
    precision="accumulates",
    mixes={"out": (*FLOATS, FLOAT64)},
    compute=lead_dtype,
    independent=lambda c: c.dim % max(c.self.rank, 1),
    scale=lambda self, dim: root_mean_square(self.softmax(dim), [dim]),
    # A kernel may know that a row of one element gives 1.
    unspecified=[Unspecified(lambda c, self, dim: (not self.dim() or self.shape[dim] == 1) and ~self.isfinite())],
    lenient=lambda c: c.self.size == 0,
    rules=[*any_status("rank", "output shape"), Rule("dim in range", lambda c: not valid_dim(c.dim, c.self.rank))],
    forms=dim_forms("dim"),
)


def _last(count: int) -> list[int]:
    return list(range(-count, 0))


def _per_row(shape: Shape, count: int) -> Shape:
    return (*shape[: len(shape) - count], *(1,) * count)


def _rows(count: int | None, names: tuple[str, ...], shape: Shape, **more: Any) -> dict[str, Any] | None:
    """The last `count` dimensions, or all, are normalised."""
    if count is not None and count > len(shape):
        return None
    own = shape if count is None else shape[-count:]
    return {name: list(own) for name in names} | more


def _overflows(c: Call, x: torch.Tensor, count: int, weight: Any, rstd: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """The masks of the result and of the statistics: the squares or the product leave the range, or are not numbers."""
    squares = x.double().square().sum(_last(count), True)
    row = (squares > FLOAT32.limits[1] / 8) | (rstd > FLOAT32.smallest_normal**-0.5)
    if weight is None:
        return row, row
    reach = weight.double().abs() * (x.double().abs() * rstd + rstd + 1)
    return row | (reach > FLOAT32.limits[1] / 8) | weight.isinf(), row


def _layer_norm(x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[torch.Tensor, ...]:
    return _around(x.mean(_last(len(shape)), True), x, shape, weight, bias, eps)


def _around(
    mean: torch.Tensor, x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float
) -> tuple[torch.Tensor, ...]:
    centred = x - mean
    rstd = (centred.square().mean(_last(len(shape)), True) + eps).rsqrt()
    out = centred * rstd if weight is None else centred * rstd * weight
    return out if bias is None else out + bias, mean, rstd


def _with_rounded_mean(dtype: DType, side: int) -> Alternative:
    """Where no operand is float32, the older kernel rounds the mean to the input's dtype, and goes on with that.

    Its own sum errs a little, so near a tie it may round to either `side`.
    """

    def golden(x: torch.Tensor, shape: list[int], *rest: Any) -> tuple[torch.Tensor, ...]:
        rows = _last(len(shape))
        mean = x.mean(rows, True) + side * _MEAN_ERROR * root_mean_square(x, rows)
        return _around(mean.to(getattr(torch, dtype.name)).to(x.dtype), x, shape, *rest)

    def has_no_other_dtype(c: Call) -> bool:
        return set(c.dtypes("input", "weightOptional", "biasOptional")) == {dtype}

    return Alternative(golden, when=has_no_other_dtype, on=BEFORE_THE_950)


def _layer_norm_scales(x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> tuple[Any, ...]:
    """The mean errs with the size of the row, and that error is magnified where the row hardly varies."""
    plain, _, rstd = _layer_norm(x, shape, None, None, eps)
    size = root_mean_square(x, _last(len(shape)))
    growth = 1 + 2 * CANCELLATION * size * rstd
    out = plain.abs_().clamp_(min=1) * growth * (1 if weight is None else weight.abs())
    return out + (0 if bias is None else bias.abs()), size * (size.numel() / x.numel()) ** 0.5, rstd * growth


def _layer_norm_overflows(c: Call, x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float) -> Any:
    out, row = _overflows(c, x, len(shape), weight, _layer_norm(x, shape, None, None, eps)[2])
    return out, row, row


def _layer_norm_call(x: torch.Tensor, shape: list[int], weight: Any, bias: Any, eps: float, *outputs: Any) -> Any:
    """Where there are no rows, torch_npu gives the statistics the shape [0]."""
    out, *statistics = torch.native_layer_norm(x, shape, weight, bias, eps)
    return out, *(found.view(_per_row(x.shape, len(shape))) for found in statistics)


def _affine_misfits(c: Call) -> bool:
    dtypes = set(c.dtypes("weightOptional", "biasOptional"))
    return len(dtypes) > 1 or not dtypes <= {c.input.dtype, FLOAT32}


def _not_normalized_shape(c: Call) -> bool:
    shapes = [c.input.shape[-len(c.normalizedShape) :], *(t.shape for t in c.members("weightOptional", "biasOptional"))]
    return not c.normalizedShape or any(list(shape) != c.normalizedShape for shape in shapes)


def _statistics_misfit(c: Call) -> bool:
    due = _per_row(c.input.shape, len(c.normalizedShape))
    return any(tensor.shape != due for tensor in c.members("meanOutOptional", "rstdOutOptional"))


_AFFINE = ("normalizedShape", "weightOptional", "biasOptional")
_STATISTICS = ("meanOutOptional", "rstdOutOptional")

define(
    "aclnnLayerNorm(const aclTensor* input, const aclIntArray* normalizedShape, const aclTensor* weightOptional,"
    " const aclTensor* biasOptional, double eps, aclTensor* out, aclTensor* meanOutOptional,"
    " aclTensor* rstdOutOptional)",
    golden=_layer_norm,
    torch_call=_layer_norm_call,
    precision="accumulates",
    ranks=(1, 8),
    outputs=("out", *_STATISTICS),
    optional=(*_AFFINE[1:], *_STATISTICS),
    mixes=dict.fromkeys((*_AFFINE[1:], "out", *_STATISTICS), FLOATS),
    shape=lambda c: (c.input.shape, *[_per_row(c.input.shape, len(c.normalizedShape))] * 2),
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
    forms=crossed_forms(
        {
            "rows": partial(_rows, 1, _AFFINE),
            "planes": partial(_rows, 2, _AFFINE),
            "whole": partial(_rows, None, _AFFINE),
            "no-weight": partial(_rows, 1, _AFFINE, weightOptional=None),
            "no-bias": partial(_rows, 1, _AFFINE, biasOptional=None),
            "no-affine": partial(_rows, 1, _AFFINE, weightOptional=None, biasOptional=None),
            "no-mean": partial(_rows, 1, _AFFINE, meanOutOptional=None),
            "no-statistics": partial(_rows, 1, _AFFINE, meanOutOptional=None, rstdOutOptional=None),
        },
        eps=[1e-5, 0.5, 1e-6],
    ),
)


def _rms_norm(x: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> tuple[torch.Tensor, torch.Tensor]:
    rstd = (x.square().mean(_last(gamma.dim()), True) + epsilon).rsqrt()
    return x * rstd * gamma, rstd


def _rms_norm_scales(x: torch.Tensor, gamma: torch.Tensor, epsilon: float) -> tuple[Any, Any]:
    """The kernel rounds the normalised row to float16 before it multiplies, which may leave it subnormal."""
    size = root_mean_square(x, _last(gamma.dim()))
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
    shape=lambda c: (c.x.shape, _per_row(c.x.shape, c.gamma.rank)),
    independent=lambda c: c.x.rank - c.gamma.rank,
    scale=_rms_norm_scales,
    unspecified=[
        Unspecified(lambda c, x, gamma, eps: _overflows(c, x, gamma.dim(), gamma, _rms_norm(x, gamma, eps)[1]))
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
    forms=crossed_forms(
        {label: partial(_rows, count, ("gamma",)) for label, count in (("rows", 1), ("planes", 2), ("whole", None))},
        epsilon=[1e-6, 0.5, 1e-5],
    ),
)
