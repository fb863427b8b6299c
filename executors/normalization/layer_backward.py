"""The gradients of LayerNorm, from the statistics that it gave."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from .. import (
    CANCELLATION,
    FLOAT32,
    FLOATS,
    NULL_POINTER,
    PRODUCTS,
    Call,
    Computed,
    Form,
    Rule,
    Shape,
    Unspecified,
    any_status,
    define,
    lead_dtype,
    sizes,
    sum_overflows,
    sum_size,
)
from .rows import MANY_LONG_ROWS, dense_off_npu, last_dims, per_row, row_form

_AFFINE = ("weightOptional", "biasOptional")
_GRADIENTS = ("gradInputOut", "gradWeightOut", "gradBiasOut")
_EPS = 1e-5


class _Rows(NamedTuple):
    """Matrices in float64, with a row for each statistic."""

    grad: torch.Tensor
    weighted: torch.Tensor  # the gradient times the weight
    plain: torch.Tensor  # the normalised input
    rstd: torch.Tensor
    offset: torch.Tensor  # the size of mean times rstd, which cancels where a kernel multiplies before it subtracts


def _as_rows(grad: Any, x: Any, shape: list[int], mean: Any, rstd: Any, weight: Any, *unread: Any) -> _Rows:
    count, width = mean.numel(), math.prod(shape)
    grad, x = (tensor.double().reshape(count, width) for tensor in (grad, x))
    mean, rstd = (tensor.double().reshape(count, 1) for tensor in (mean, rstd))
    weighted = grad if weight is None else grad * weight.reshape(width)
    return _Rows(grad, weighted, (x - mean) * rstd, rstd, sizes(mean * rstd))


def _on_rows(function: Callable[[_Rows], Any], *inputs: Any) -> tuple[torch.Tensor, ...]:
    x, shape = inputs[1:3]
    of_input, of_weight, of_bias = function(_as_rows(*inputs))
    return of_input.reshape(x.shape), of_weight.reshape(shape), of_bias.reshape(shape)


def _gradients(rows: _Rows) -> tuple[torch.Tensor, ...]:
    grad, weighted, plain, rstd, _ = rows
    of_input = (weighted - weighted.mean(1, True) - plain * (weighted * plain).mean(1, True)) * rstd
    return of_input, (grad * plain).sum(0), grad.sum(0)


def _scales(rows: _Rows) -> tuple[torch.Tensor, ...]:
    """A product that underflows loses up to the smallest normal number, which rstd then magnifies."""
    grad, weighted, plain, rstd, offset = rows
    lost, cancelled = FLOAT32.smallest_normal * 2**24, 2 * CANCELLATION * offset
    sums = sum_size(weighted, [1]) * (1 + cancelled * (offset + sizes(plain)))
    sums += (sizes(plain) + cancelled) * sum_size(weighted * plain, [1])
    of_input = (sizes(weighted) + sums / max(grad.shape[1], 1) + lost) * sizes(rstd)
    of_weight = sum_size(grad * plain, [0]) + sum_size(grad * cancelled, [0]) + lost * sizes(grad * rstd).sum(0)
    return of_input, of_weight, sum_size(grad, [0])


def _overflows(rows: _Rows) -> tuple[torch.Tensor, ...]:
    """Kernels multiply in different orders, some by rstd cubed. That decides what overflows or meets infinity."""
    grad, weighted, plain, rstd, offset = rows
    reach = (plain.abs() + offset) / rstd.abs().clamp(max=1) + 1
    terms = weighted.abs() * reach.square() * rstd.abs().clamp(min=1) ** 3
    is_lost = ~terms.isfinite().all(1, True) | sum_overflows(terms, [1]) | (rstd.abs() ** 3 < FLOAT32.smallest_normal)
    of_weight = ~(reach < FLOAT32.limits[1]).all(0) | sum_overflows(grad * reach * rstd.abs().clamp(min=1), [0], False)
    return is_lost.expand(grad.shape), of_weight, sum_overflows(grad, [0], False)


def _torch_call(grad: Any, x: Any, shape: list[int], mean: Any, rstd: Any, *rest: Any) -> Any:
    weight, bias, mask = rest[:3]
    return torch.ops.aten.native_layer_norm_backward(grad, x, shape, *dense_off_npu(mean, rstd), weight, bias, mask)


def _statistic(of_rows: Callable[[torch.Tensor, list[int]], torch.Tensor]) -> Callable[[Call], Computed]:
    return lambda c: Computed(lambda x: of_rows(x, last_dims(len(c.normalizedShape))), "input")


def _form(count: int | None, mask: tuple[bool, bool, bool] = (True, True, True), **more: Any) -> Form:
    def form(shape: Shape) -> dict[str, Any] | None:
        own = row_form(count, ("normalizedShape", *_AFFINE), shape, outputMask=list(mask), **more)
        if own is None:
            return None
        return own | dict.fromkeys(("mean", "rstd"), per_row(shape, len(own["normalizedShape"])))

    return form


def _masked_off(c: Call) -> list[str]:
    return [name for name, is_wanted in zip(_GRADIENTS, c.outputMask, strict=False) if not is_wanted]


def _weight_dtype(c: Call) -> Any:
    return (c.weightOptional or c.input).dtype


def _dtypes_not_as_listed(c: Call) -> bool:
    """The source casts all of these. torch_npu relies on that for float32 gradients of the weight and the bias."""
    return (
        c.mean.dtype is not c.rstd.dtype
        or c.mean.dtype not in (c.input.dtype, FLOAT32)
        or not set(c.dtypes("biasOptional")) <= {_weight_dtype(c)}
        or not set(c.dtypes("gradInputOut")) <= {c.input.dtype}
        or not set(c.dtypes(*_GRADIENTS[1:])) <= {_weight_dtype(c), FLOAT32}
    )


def _not_normalized_shape(c: Call) -> bool:
    shapes = [c.input.shape[-len(c.normalizedShape) :], *(tensor.shape for tensor in c.members(*_AFFINE))]
    return any(list(shape) != c.normalizedShape for shape in shapes)


def _statistics_misfit(c: Call) -> bool:
    return c.mean.shape != c.rstd.shape or c.mean.size != math.prod(per_row(c.input.shape, len(c.normalizedShape)))


define(
    "aclnnLayerNormBackward(const aclTensor* gradOut, const aclTensor* input, const aclIntArray* normalizedShape,"
    " const aclTensor* mean, const aclTensor* rstd, const aclTensor* weightOptional, const aclTensor* biasOptional,"
    " const aclBoolArray* outputMask, aclTensor* gradInputOut, aclTensor* gradWeightOut, aclTensor* gradBiasOut)",
    golden=lambda *inputs: _on_rows(_gradients, *inputs),
    torch_call=_torch_call,
    precision="accumulates",
    ranks=(1, 8),
    outputs=_GRADIENTS,
    optional=(*_AFFINE, *_GRADIENTS),
    unused=_masked_off,
    lengths={"outputMask": 3},
    mixes=dict.fromkeys(("mean", "rstd", *_AFFINE, *_GRADIENTS), FLOATS),
    shape=lambda c: (c.input.shape, c.normalizedShape, c.normalizedShape),
    dtype=lambda c: (c.input.dtype, FLOAT32, FLOAT32),  # as torch_npu calls it
    through=lead_dtype,
    scale=lambda *inputs: _on_rows(_scales, *inputs),
    unspecified=[Unspecified(lambda c, *inputs: _on_rows(_overflows, *inputs))],
    flushes=PRODUCTS,
    data={
        "mean": _statistic(torch.mean),
        "rstd": _statistic(lambda x, dims: (x.var(dims, correction=0) + _EPS).rsqrt()),
    },
    rules=[
        *any_status("same dtype"),
        # The source looks only at the sizes of the weight's and the bias's gradients.
        Rule("output shape", outcome="unsettled"),
        Rule(
            "wanted outputs",
            lambda c: any(c.args[n] is None for n in _GRADIENTS if n not in _masked_off(c)),
            status=NULL_POINTER,
        ),
        Rule("gradient as the input", lambda c: c.gradOut.shape != c.input.shape),
        Rule("normalized rank", lambda c: not 0 < len(c.normalizedShape) <= c.input.rank),
        # The page refuses this, but the source's loop over the dimensions starts too late to see most of them.
        Rule("normalized shape", _not_normalized_shape, "unsettled"),
        Rule("a statistic a row", _statistics_misfit),
        Rule(
            "shape of the statistics",
            lambda c: c.mean.shape != per_row(c.input.shape, len(c.normalizedShape)),
            "disputed",
        ),
        Rule("weight dtype", lambda c: _weight_dtype(c) not in (c.input.dtype, FLOAT32), status=None),
        Rule("dtypes as listed", _dtypes_not_as_listed, "disputed"),
        Rule("some elements", lambda c: c.input.size == 0, "disputed"),
    ],
    shapes=MANY_LONG_ROWS,
    forms={
        "rows": _form(1),
        "planes": _form(2),
        "whole": _form(None),
        "no-bias": _form(1, (True, True, False), biasOptional=None, gradBiasOut=None),
        "no-affine": _form(1, (True, False, False), **dict.fromkeys((*_AFFINE, *_GRADIENTS[1:]))),
        "parameters-only": _form(1, (False, True, True), gradInputOut=None),
        "weight-masked-off": _form(1, (True, False, True)),
    },
    notable={"input": ["mean_100", "within_1000", "within_0.003"], "gradOut": ["mean_2"]},
)
