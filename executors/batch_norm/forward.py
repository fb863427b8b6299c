"""Batch normalisation, which in training also moves the running statistics."""

from typing import Any

import torch

from .. import (
    CANCELLATION,
    FLOAT32,
    FLOATS,
    MOMENTS,
    Alternative,
    Call,
    Named,
    Rule,
    Uniform,
    Unspecified,
    crossed_forms,
    define,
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


class _Forward:
    """The steps of one call, in float64."""

    def __init__(
        self, x: torch.Tensor, weight: Any, bias: Any, mean: Any, var: Any, training: bool, momentum: float, eps: float
    ) -> None:
        self.x, self.training, self.momentum = x.double(), training, momentum
        self.weight, self.bias = per_channel(weight, x, 1), per_channel(bias, x, 0)
        self.mean, self.var = self.old_mean, self.old_var = per_channel(mean, x, 0), per_channel(var, x, 1)
        self.bessel = values_a_channel(x.shape) / max(values_a_channel(x.shape) - 1, 1)
        if training and x.numel():
            self.mean = self.x.mean(other_dims(x), True)
            self.var = (self.x - self.mean).square_().mean(other_dims(x), True)
        self.rstd = (self.var + eps).rsqrt()
        self.squares = self.var + self.mean.square()

    def _moved(self, old: torch.Tensor, new: torch.Tensor) -> torch.Tensor:
        return old * (1 - self.momentum) + new * self.momentum if self.training and self.x.numel() else old

    def results(self, saves_inverse: bool) -> tuple[torch.Tensor, ...]:
        out = (self.x - self.mean).mul_(self.rstd * self.weight).add_(self.bias)
        running = (self._moved(self.old_mean, self.mean), self._moved(self.old_var, self.var * self.bessel))
        return as_outputs(out, *running, self.mean, self.rstd if saves_inverse else self.var)

    def scales(self, saves_inverse: bool) -> tuple[torch.Tensor, ...]:
        """With few channels, CANN takes the variance as the mean of the squares less the square of the mean."""
        cancelling = self.squares * self.rstd.square() if self.training else self.mean.abs() * self.rstd
        growth = 1 + CANCELLATION * cancelling
        normalised = (self.x - self.mean).mul_(self.rstd).abs_().clamp_(min=1)
        out = normalised.mul_(growth * self.weight.abs()).add_(self.bias.abs())
        of_mean = (self.squares / max(values_a_channel(self.x.shape), 1)).sqrt() + self.mean.abs()
        of_var = self.var + 2 * CANCELLATION * self.squares  # each of the two is a sum, and errs
        running = (self._moved(self.old_mean.abs(), of_mean), self._moved(self.old_var, of_var * self.bessel))
        return as_outputs(out, *running, of_mean, self.rstd * growth if saves_inverse else of_var)

    def spoilt(self) -> tuple[Any, ...]:
        factors = wild(self.weight) | wild(self.bias) | wild(self.rstd.square())
        if not self.training or not self.x.numel():
            return factors | wild(self.x), False, False, False, False
        # The difference of the squares may then be negative.
        cancels = self.squares * self.rstd.square() > 2**16
        statistics = wild(self.x).sum(other_dims(self.x), True).bool()
        return as_outputs(factors | statistics | cancels, *[statistics] * 3, statistics | cancels)


def _forward_call(x: torch.Tensor, *rest: Any) -> Any:
    *arguments, out, mean, invstd = rest
    if x.device.type == "npu" and mean is not None and invstd is not None:
        torch.ops.aten.native_batch_norm.out(x, *arguments, out=out, save_mean=mean, save_invstd=invstd)
        return None
    result, *_ = torch.native_batch_norm(x, *arguments)
    if not arguments[4]:
        return result, None, None, None, None
    own_var, own_mean = torch.var_mean(x.float(), other_dims(x), correction=0)
    return result, None, None, own_mean.to(mean.dtype), own_var.to(invstd.dtype)


def _forward_dtypes(c: Call) -> list[Any]:
    return [*(c.dtypes(name, "input")[0] for name in ("input", *RUNNING)), FLOAT32, FLOAT32]


define(
    "aclnnBatchNorm(const aclTensor* input, const aclTensor* weight, const aclTensor* bias, aclTensor* runningMean,"
    " aclTensor* runningVar, bool training, double momentum, double eps, aclTensor* output, aclTensor* saveMean,"
    " aclTensor* saveInvstd)",
    NORMALISATION,
    golden=lambda *arguments: _Forward(*arguments).results(saves_inverse=False),
    scale=lambda *arguments: _Forward(*arguments).scales(saves_inverse=False),
    alternatives=[
        Alternative(
            golden=lambda *arguments: _Forward(*arguments).results(saves_inverse=True),
            scale=lambda *arguments: _Forward(*arguments).scales(saves_inverse=True),
            instead=True,
            on=("950",),
        )
    ],
    unspecified=[Unspecified(lambda c, *arguments: _Forward(*arguments).spoilt())],
    torch_call=_forward_call,
    outputs=("output", *RUNNING, *SAVED),
    updated=RUNNING,
    optional=("weight", "bias", *RUNNING, *SAVED),
    unused=lambda c: () if c.training and c.input.size else SAVED,
    mixes=dict.fromkeys(("weight", "bias", *RUNNING, *SAVED), FLOATS),
    shape=lambda c: (c.input.shape, *[(channels_of(c),)] * 4),
    dtype=_forward_dtypes,
    data={"runningMean": Named("ordinary"), "runningVar": Uniform(0.1, 4)},
    lenient=lambda c: is_lenient(c) or (not c.training and c.input.rank > 1 and is_saved_oddly(c)),
    rules=[
        Rule("format", has_odd_format, "disputed"),
        Rule("same dtype", outcome="unsettled"),
        Rule("statistics saved", lambda c: c.training and None in (c.saveMean, c.saveInvstd), status=161001),
        Rule("one bias a channel", misfit("bias")),
        Rule("several values a channel", lambda c: c.training and 0 < c.input.size == channels_of(c), "unsettled"),
    ],
    forms=crossed_forms(
        norm_forms(
            ("input", "weight", "bias", *RUNNING),
            dict.fromkeys(SAVED),
            no_affine={"weight": None, "bias": None},
            no_running=dict.fromkeys(RUNNING),
            inference_with_statistics={"training": False},
        ),
        momentum=[0.1, 0.1, 1.0, 0.0, 0.7],
        eps=[1e-5, 1e-3, 0.5],
    ),
    notable={"input": MOMENTS},
)
