"""Losses of a classifier, and their gradients. Each row holds one sample's classes."""

import math
from functools import partial
from typing import Any

import torch

from . import (
    FLOAT32,
    FLOATS,
    INT32,
    INT64,
    LOGITS,
    PRODUCTS,
    UINT8,
    Call,
    Computed,
    Contract,
    Form,
    Indices,
    Named,
    Rule,
    Shape,
    Tensor,
    Unspecified,
    any_status,
    define,
    free,
    lead_dtype,
    root_mean_square,
    sizes,
    sum_overflows,
    sum_size,
    unchecked_output,
)

_NONE, _MEAN, _SUM = range(3)
_ONE_ELEMENT = ((), (1,))
# What a product that underflows may lose, as a scale.
_UNDERFLOW = FLOAT32.smallest_normal * 2**24


def _as_matrix(shape: Shape) -> Shape:
    return math.prod(shape[:-1]), shape[-1]


def _of_target(values: torch.Tensor, target: torch.Tensor, ignored: int) -> torch.Tensor:
    """For each sample, in float64: the value of its class, or 0 if that is ignored. `values` is a matrix or one row."""
    classes = target.long().reshape(-1, 1)
    rows = values.expand(len(classes), values.shape[-1])
    counts = classes != ignored
    return torch.where(counts, rows.gather(1, classes * counts).double(), 0).reshape(-1)


def _loss_shape(c: Call) -> Shape:
    return c.self.shape[:-1] if c.reduction == _NONE else ()


def _misfits_the_loss(c: Call, name: str) -> bool:
    due = _loss_shape(c)
    return c.args[name].shape not in ([due] if due else _ONE_ELEMENT)


def _nll_form(reduction: int, ignored: int, batched: bool, shape: Shape) -> dict[str, Any]:
    self = _as_matrix(shape) if batched else shape[-1:]
    ignored = ignored if ignored < 0 else free(ignored, 0, self[-1] - 1)
    return {"self": self, "target": self[:-1], "weight": self[-1:], "reduction": reduction, "ignoreIndex": ignored}


def _few_classes(form: Form, shape: Shape) -> dict[str, Any] | None:
    """The last dimension counts the samples, so that their number falls on the kernel's boundaries."""
    return form((math.prod(shape), 2))


_NLL_FORMS: dict[str, Form] = {
    "mean": partial(_nll_form, _MEAN, -100, True),
    "sum": partial(_nll_form, _SUM, -100, True),
    "none": partial(_nll_form, _NONE, -100, True),
    "mean-ignoring-a-class": partial(_nll_form, _MEAN, 1, True),
    "none-ignoring-a-class": partial(_nll_form, _NONE, 0, True),
    "one-sample": partial(_nll_form, _MEAN, -100, False),
    "one-sample-none": partial(_nll_form, _NONE, -100, False),
}
_NLL_FORMS |= {f"{label}-of-many": partial(_few_classes, _NLL_FORMS[label]) for label in ("mean", "sum", "none")}
# Its low 32 bits name the first class.
_NLL_FORMS["ignoring-beyond-32-bits"] = partial(_nll_form, _MEAN, -(2**32), True)

_NLL: Contract = {
    "lead": "self",
    "ranks": (1, 2),
    "fixed": {"target": (INT64, INT32, UINT8)},
    "compute": lead_dtype,
    "flushes": PRODUCTS,
    "data": {"target": lambda c: Indices(c.self.shape[-1], ignore=c.ignoreIndex)},
    "rules": [
        Rule("rank", lambda c: c.self.rank not in (1, 2)),
        Rule("known reduction", lambda c: c.reduction not in (_NONE, _MEAN, _SUM)),
        Rule("a weight a class", lambda c: c.weight.shape != c.self.shape[-1:]),
        Rule("a target a sample", lambda c: c.target.shape != c.self.shape[:-1], status=None),
        Rule("some classes", lambda c: c.self.shape[-1] == 0 and c.target.size > 0, "unsettled"),
    ],
}


def _nll_loss(self: torch.Tensor, target: torch.Tensor, weight: torch.Tensor, reduction: int, ignored: int) -> Any:
    weights = _of_target(weight, target, ignored)
    losses, total = -_of_target(self, target, ignored) * weights, weights.sum()
    if reduction == _NONE:
        return losses.reshape(target.shape), total
    return losses.sum() / (total if reduction == _MEAN else 1), total


def _nll_scales(self: torch.Tensor, target: torch.Tensor, weight: torch.Tensor, reduction: int, ignored: int) -> Any:
    weights = _of_target(weight, target, ignored)
    of_losses, of_weights = (
        sum_size(_of_target(self, target, ignored) * weights, [0], False),
        sum_size(weights, [0], False),
    )
    if reduction != _MEAN:
        return of_losses if reduction == _SUM else 0.0, of_weights
    loss, total = _nll_loss(self, target, weight, reduction, ignored)
    return sizes((of_losses + _UNDERFLOW + loss.abs() * (of_weights - total.abs())) / total), of_weights


def _nll_lost(c: Call, self: torch.Tensor, target: Any, weight: torch.Tensor, reduction: int, ignored: int) -> Any:
    """Sums that overflow, weights that add up to nothing, and the page's weight 0 times an ignored infinity."""
    weights = _of_target(weight, target, ignored)
    is_lost = torch.zeros(target.shape, dtype=torch.bool)
    if 0 <= ignored < self.shape[-1]:
        is_lost = (target == ignored) & ~self[..., ignored].isfinite()
    if reduction == _NONE:
        return is_lost, False
    is_lost = is_lost.any() | sum_overflows(_of_target(self, target, ignored) * weights, [0], False)
    weights_overflow = sum_overflows(weights, [0], False)
    if reduction == _MEAN and len(weights):
        is_lost = is_lost | weights_overflow | (weights.sum().abs() <= 2**-12 * sum_size(weights, [0], False))
    return is_lost, weights_overflow


define(
    "aclnnNLLLoss(const aclTensor* self, const aclTensor* target, const aclTensor* weight, int64_t reduction,"
    " int64_t ignoreIndex, aclTensor* out, aclTensor* totalWeightOut)",
    _NLL,
    aten="nll_loss_forward",
    golden=_nll_loss,
    precision="accumulates",
    outputs=("out", "totalWeightOut"),
    unused=lambda c: ["totalWeightOut"] if c.reduction == _NONE else [],
    shape=lambda c: (_loss_shape(c), ()),
    mixes={"out": FLOATS, "totalWeightOut": FLOATS},
    scale=_nll_scales,
    unspecified=[Unspecified(_nll_lost)],
    deterministic=False,
    usual_data={"weight": Named("positive")},
    # The source only asks whether the result can be cast to the outputs.
    lenient=lambda c: set(c.dtypes("out", "totalWeightOut")) != {c.self.dtype},
    rules=[Rule("output shape", lambda c: _misfits_the_loss(c, "out") or c.totalWeightOut.size != 1)],
    forms=_NLL_FORMS,
    notable={"self": ["mean_-1000", "minus-inf-first"], "weight": ["zero-leading"]},
)


def _nll_gradient(grad: Any, self: Any, target: Any, weight: Any, reduction: int, ignored: int, total: Any) -> Any:
    values = -grad.reshape(-1) * _of_target(weight, target, ignored) / (total.reshape(()) if reduction == _MEAN else 1)
    classes = target.long().reshape(-1, 1)
    is_target = (torch.arange(self.shape[-1]) == classes) & (classes != ignored)
    return torch.where(is_target, values.reshape(-1, 1), 0).reshape(self.shape)


def _quotient_lost(
    c: Call, grad: Any, self: Any, target: Any, weight: Any, reduction: int, ignored: int, total: Any
) -> Any:
    """A mean's gradient has three factors, and a kernel may begin with any two, or with a reciprocal."""
    if reduction != _MEAN:
        return False
    grad, total = grad.double().reshape(()), total.double().reshape(())
    weights = _of_target(weight, target, ignored)
    steps = sizes(torch.stack(torch.broadcast_tensors(grad * weights, grad / total, weights / total, 1 / total)))
    is_outside = (steps > FLOAT32.limits[1]) | ((steps > 0) & (steps < FLOAT32.smallest_normal))
    return (is_outside.any(0) | ~total.isfinite() | (total == 0)).reshape(*target.shape, 1)


def _with_gradient(form: Form, shape: Shape) -> dict[str, Any] | None:
    own = form(shape) or {}
    return own | {"gradOutput": own["target"] if own["reduction"] == _NONE else (), "totalWeight": ()}


def _total_weight(c: Call) -> Computed:
    return Computed(
        lambda weight, target: weight[target.long()[target.long() != c.ignoreIndex]].sum(), "weight", "target"
    )


define(
    "aclnnNLLLossBackward(const aclTensor* gradOutput, const aclTensor* self, const aclTensor* target,"
    " const aclTensor* weight, int64_t reduction, int64_t ignoreIndex, const aclTensor* totalWeight, aclTensor* out)",
    _NLL,
    aten="nll_loss_backward",
    golden=_nll_gradient,
    shape=lambda c: c.self.shape,
    mixes={"out": FLOATS},
    unspecified=[Unspecified(_quotient_lost)],
    usual_data={"weight": Named("positive"), "totalWeight": _total_weight},
    lenient=lambda c: unchecked_output(c, FLOATS) or c.self.rank == c.target.rank,
    rules=[
        Rule("gradient as the loss", lambda c: _misfits_the_loss(c, "gradOutput")),
        Rule("one total weight", lambda c: c.totalWeight.size != 1),
        Rule("output as the input", lambda c: c.out.dtype is not c.self.dtype, "disputed"),
    ],
    forms={label: partial(_with_gradient, form) for label, form in _NLL_FORMS.items()},
    notable={"weight": ["zero-leading", "mean_1000"]},
)


def _cross_entropy(features: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    return -(labels * features.log_softmax(1)).sum(1), features.softmax(1) - labels


def _cross_entropy_scales(features: torch.Tensor, labels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The error of the logarithm of a row's sum is absolute, and the same in every term."""
    probabilities = features.softmax(1)
    of_loss = sum_size(labels * features.log_softmax(1), [1], False) + sum_size(labels, [1], False)
    return of_loss, torch.maximum(probabilities, root_mean_square(probabilities, [1]))


def _cross_entropy_lost(c: Call, features: torch.Tensor, labels: torch.Tensor) -> tuple[Any, Any]:
    """A logarithm that is 0 or -infinity in float32 may meet an infinite label, or a label of 0."""
    logarithms = features.double().log_softmax(1)
    is_extreme = (logarithms < FLOAT32.limits[0]) | labels.isinf()
    return is_extreme.any(1) | sum_overflows(labels * logarithms, [1], False), False


define(
    "aclnnSoftmaxCrossEntropyWithLogits(const aclTensor* features, aclTensor* labels, aclTensor* loss,"
    " aclTensor* backprop)",
    golden=_cross_entropy,
    precision="accumulates",
    ranks=(2, 2),
    outputs=("loss", "backprop"),
    shape=lambda c: (c.features.shape[:1], c.features.shape),
    mixes={"labels": FLOATS},
    scale=_cross_entropy_scales,
    unspecified=[Unspecified(_cross_entropy_lost)],
    flushes=PRODUCTS,
    usual_data={"labels": lambda c: Computed(lambda x: x.softmax(-1), Tensor(FLOAT32, c.labels.shape))},
    # The source leaves shapes and the labels' dtype to tiling, and writes nothing for an empty input.
    rules=[
        *any_status("rank", "same dtype"),
        Rule("output shape", outcome="unsettled"),
        Rule(
            "labels as the features",
            lambda c: (c.labels.dtype, c.labels.shape) != (c.features.dtype, c.features.shape),
            "unsettled",
        ),
        Rule("some classes", lambda c: c.features.shape[-1] == 0, "unsettled"),
    ],
    forms={"rows": lambda shape: dict.fromkeys(("features", "labels"), _as_matrix(shape))},
    notable={"features": LOGITS},
)
