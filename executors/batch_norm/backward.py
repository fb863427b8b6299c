"""The gradients of batch normalisation, of which a mask chooses."""

from functools import partial
from typing import Any

import torch

from .. import (
    CANCELLATION,
    FLOATS,
    Alternative,
    Call,
    Computed,
    Named,
    Rule,
    Uniform,
    Unspecified,
    crossed_forms,
    define,
    norm,
    wild,
)
from .shared import (
    NORMALISATION,
    RUNNING,
    SAVED,
    as_outputs,
    channels_of,
    has_odd_format,
    is_lenient,
    is_saved_oddly,
    misfit,
    norm_forms,
    other_dims,
    per_channel,
    values_a_channel,
)

_GRADIENTS = ("gradInput", "gradWeight", "gradBias")


class _Backward:
    """The steps of one call, in float64. The saved statistics count as given, and are not taken from `x` again."""

    def __init__(self, saves_inverse: bool, grad: torch.Tensor, x: torch.Tensor, weight: Any, *rest: Any) -> None:
        running_mean, running_var, saved_mean, saved, self.training, eps, _ = rest
        self.grad, self.x = grad.double(), x.double()
        self.dims, self.count = other_dims(x), max(values_a_channel(x.shape), 1)
        self.mean = per_channel(saved_mean if self.training else running_mean, x, 0)
        spread = per_channel(saved if self.training else running_var, x, 1)
        self.rstd = spread if saves_inverse and self.training else (spread + eps).rsqrt()
        self.factor = per_channel(weight, x, 1) * self.rstd
        self.normalised = (self.x - self.mean).mul_(self.rstd)
        self.of_weight = (self.grad * self.normalised).sum(self.dims, True)
        self.of_bias = self.grad.sum(self.dims, True)

    def results(self) -> tuple[torch.Tensor, ...]:
        through_statistics = (self.of_bias + self.normalised * self.of_weight) / self.count if self.training else 0
        return as_outputs((self.grad - through_statistics) * self.factor, self.of_weight, self.of_bias)

    def scales(self) -> tuple[torch.Tensor, ...]:
        reach = self.normalised.abs() + CANCELLATION * self.mean.abs() * self.rstd
        of_weight = self.of_weight.abs() + norm(self.grad * reach, self.dims)
        of_bias = self.of_bias.abs() + norm(self.grad, self.dims)
        through_statistics = (of_bias + reach * of_weight) / self.count if self.training else 0
        return as_outputs((self.grad.abs() + through_statistics) * self.factor.abs(), of_weight, of_bias)


def _unwanted(c: Call) -> list[str]:
    """CANN returns at once for an empty input."""
    flags = c.outputMask if c.input.size and c.outputMask else [False] * 3
    return [name for name, is_wanted in zip(_GRADIENTS, flags, strict=False) if not is_wanted]


def _backward_spoilt(c: Call, grad: torch.Tensor, x: torch.Tensor, weight: Any, *rest: Any) -> tuple[Any, ...]:
    channels = (wild(grad) | wild(x)).sum(other_dims(x), True).bool() | wild(per_channel(weight, x, 1))
    return as_outputs(channels, channels, channels)


def _backward_call(grad: torch.Tensor, x: torch.Tensor, weight: Any, *rest: Any) -> Any:
    running_mean, running_var, mean, saved, training, eps, mask, *_ = rest
    if x.device.type != "npu" and not x.numel():
        raise NotImplementedError("torch's own kernel crashes on an empty input")
    if x.device.type != "npu" and training:
        saved = (saved + eps).rsqrt()
    statistics = (running_mean, running_var, mean, saved)
    return torch.ops.aten.native_batch_norm_backward(grad, x, weight, *statistics, training, eps, mask)


def _lacks_output(c: Call) -> bool:
    return any(is_wanted and c.args[name] is None for name, is_wanted in zip(_GRADIENTS, c.outputMask, strict=False))


def _lacks_statistics(c: Call) -> bool:
    """CANN then takes 0 and 1."""
    return len(c.members(*(SAVED if c.training else RUNNING))) < 2


def _statistic(name: str, c: Call) -> Computed:
    dims = [dim for dim in range(c.input.rank) if dim != (c.input.rank - 1 if c.input.is_channels_last else 1)]
    if name == "saveMean":
        return Computed(lambda x: x.mean(dims), "input")
    return Computed(lambda x: x.var(dims, correction=0), "input")


_PER_CHANNEL = ("weight", *RUNNING, *SAVED, *_GRADIENTS[1:])

define(
    "aclnnBatchNormBackward(const aclTensor* gradOut, const aclTensor* input, const aclTensor* weight,"
    " const aclTensor* runningMean, const aclTensor* runningVar, const aclTensor* saveMean,"
    " const aclTensor* saveInvstd, bool training, double eps, const aclBoolArray* outputMask, aclTensor* gradInput,"
    " aclTensor* gradWeight, aclTensor* gradBias)",
    NORMALISATION,
    golden=lambda *arguments: _Backward(False, *arguments).results(),
    scale=lambda *arguments: _Backward(False, *arguments).scales(),
    alternatives=[
        Alternative(
            golden=lambda *arguments: _Backward(True, *arguments).results(),
            scale=lambda *arguments: _Backward(True, *arguments).scales(),
            instead=True,
            on=("950",),
        )
    ],
    unspecified=[Unspecified(_backward_spoilt)],
    torch_call=_backward_call,
    outputs=_GRADIENTS,
    optional=(*_PER_CHANNEL, "gradInput"),
    unused=_unwanted,
    mixes=dict.fromkeys((*_PER_CHANNEL, "gradInput"), FLOATS),
    shape=lambda c: (c.input.shape, *[(channels_of(c),)] * 2),
    dtype=lambda c: (c.gradOut.dtype, *c.dtypes("weight", "gradOut")[:1] * 2),
    # The variance of these is near its inverse root, and so makes sense under either meaning of saveInvstd.
    data={
        "input": Uniform(-1.5, 3),
        "runningMean": Named("ordinary"),
        "runningVar": Uniform(0.1, 4),
        **{name: partial(_statistic, name) for name in SAVED},
    },
    lenient=lambda c: is_lenient(c) or (c.input.rank > 1 and misfit(*_GRADIENTS[1:])(c)),
    rules=[
        Rule("format", has_odd_format, "disputed"),
        Rule("gradient shape", lambda c: c.gradOut.shape != c.input.shape),
        Rule("outputs for the mask", _lacks_output, status=161001),
        Rule("three flags", lambda c: len(c.outputMask) != 3, "unsettled"),
        Rule("statistics given", _lacks_statistics, "unsettled"),
        Rule("one saved value a channel", lambda c: c.training and is_saved_oddly(c), "unsettled"),
        Rule("gradInput dtype", lambda c: set(c.dtypes("gradInput")) - {c.gradOut.dtype}, "unsettled"),
        # The page asks for this, and torch_npu sends float32.
        Rule("one dtype", lambda c: set(c.dtypes(*_PER_CHANNEL)) - {c.gradOut.dtype}, "disputed"),
    ],
    forms=crossed_forms(
        norm_forms(
            ("gradOut", "input", "weight", *RUNNING, *SAVED),
            dict.fromkeys(SAVED),
            no_affine={"weight": None, "gradWeight": None, "gradBias": None, "outputMask": [True, False, False]},
            no_running=dict.fromkeys(RUNNING),
            first_layer={"gradInput": None, "outputMask": [False, True, True]},
        ),
        outputMask=[[True, True, True]],
        eps=[1e-5, 1e-3, 0.5],
    ),
    notable={"gradOut": ["mean_2"], "input": ["mean_100"]},
)
