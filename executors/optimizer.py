"""One step of an optimizer, on one parameter and its state."""

from typing import Any, NamedTuple

import torch

from . import (
    CANCELLATION,
    FLOAT32,
    FLOATS,
    INT64,
    NULL_POINTER,
    PRODUCTS,
    Call,
    Choice,
    Form,
    Named,
    Rule,
    Unspecified,
    around,
    define,
    sizes,
)

_STATE = ("varRef", "mRef", "vRef", "maxGradNormOptionalRef")


class _AdamW(NamedTuple):
    """The golden's arguments."""

    var: torch.Tensor
    m: torch.Tensor
    v: torch.Tensor
    largest_v: torch.Tensor | None
    grad: torch.Tensor
    step: torch.Tensor
    lr: float
    beta1: float
    beta2: float
    decay: float
    eps: float
    amsgrad: bool
    maximize: bool

    @classmethod
    def of(cls, *arguments: Any) -> "_AdamW":
        return cls(*map(_as_received, arguments))

    def bias_corrections(self) -> tuple[float, float]:
        """The page takes `step` for this step's number. The kernel and torch_npu take it for the steps so far."""
        number = self.step.item() + 1
        return 1 - self.beta1**number, 1 - self.beta2**number

    def variances(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        v = self.beta2 * self.v + (1 - self.beta2) * self.grad.square()
        if self.amsgrad and self.largest_v is not None:
            return v, torch.maximum(self.largest_v, v)
        return v, self.largest_v

    def gain(self) -> torch.Tensor:
        """What the first moment is multiplied by."""
        (first, second), (v, largest_v) = self.bias_corrections(), self.variances()
        used = largest_v if self.amsgrad and largest_v is not None else v
        return self.lr / first / ((used / second).sqrt() + self.eps)


def _as_received(argument: Any) -> Any:
    """A C float has been rounded, which matters to 1 - beta."""
    if isinstance(argument, float):
        return FLOAT32.round(argument)
    return argument.double() if isinstance(argument, torch.Tensor) else argument


def _adamw(*arguments: Any) -> tuple[torch.Tensor | None, ...]:
    a = _AdamW.of(*arguments)
    m = a.beta1 * a.m + (1 - a.beta1) * (-a.grad if a.maximize else a.grad)
    return a.var * (1 - a.lr * a.decay) - a.gain() * m, m, *a.variances()


def _adamw_scale(*arguments: Any) -> tuple[torch.Tensor | None, ...]:
    """The first moment may cancel, and so do the bias corrections in the first steps."""
    a = _AdamW.of(*arguments)
    m = sizes(a.m) + (1 - a.beta1) * sizes(a.grad)
    corrections = CANCELLATION * sum(1 / correction for correction in a.bias_corrections())
    return sizes(a.var) + sizes(a.gain()) * m * (1 + corrections), m, *a.variances()


def _adamw_overflows(c: Call, *arguments: Any) -> list[torch.Tensor]:
    """A square overflows in float32, or an infinite moment meets itself in one way of averaging."""
    a = _AdamW.of(*arguments)
    return [torch.maximum(a.grad.abs(), a.m.abs()) > 2.0**63] * len(_STATE)


def _fused_adamw(*arguments: Any) -> None:
    a = _AdamW(*arguments)
    largest_v = [] if a.largest_v is None else [a.largest_v]
    number = a.step.cpu().float().add(1).to(a.step.device)
    torch._fused_adamw_(
        [a.var],
        [a.grad],
        [a.m],
        [a.v],
        largest_v,
        [number],
        lr=a.lr,
        beta1=_as_received(a.beta1),
        beta2=_as_received(a.beta2),
        weight_decay=a.decay,
        eps=a.eps,
        amsgrad=a.amsgrad,
        maximize=a.maximize,
    )


def _settings(**own: Any) -> Form:
    """The learning rate is high, or the update would be lost in the tolerance of the parameter."""
    usual = {"step": (), "lr": 0.5, "beta1": 0.9, "beta2": 0.999, "weightDecay": 0.1, "eps": 1e-8}
    return lambda shape: {**usual, "amsgrad": False, "maximize": False, **own}


define(
    "aclnnApplyAdamWV2(aclTensor* varRef, aclTensor* mRef, aclTensor* vRef, aclTensor* maxGradNormOptionalRef,"
    " const aclTensor* grad, const aclTensor* step, float lr, float beta1, float beta2, float weightDecay, float eps,"
    " bool amsgrad, bool maximize)",
    golden=_adamw,
    torch_call=_fused_adamw,
    scale=_adamw_scale,
    unspecified=[Unspecified(_adamw_overflows)],
    flushes=PRODUCTS,
    optional=("maxGradNormOptionalRef",),
    fixed={"step": [FLOAT32, INT64]},
    shape=lambda c: [c.varRef.shape] * len(_STATE),
    independent=lambda c: c.varRef.rank,
    data={"vRef": Named("positive"), "maxGradNormOptionalRef": Named("positive"), "step": Choice((0, 1, 2, 9, 100))},
    forms={
        "amsgrad": _settings(amsgrad=True),
        "plain": _settings(maxGradNormOptionalRef=None),
        "as-in-training": _settings(maxGradNormOptionalRef=None, lr=1e-3, beta2=0.95, weightDecay=0.01),
        "maximize": _settings(maxGradNormOptionalRef=None, maximize=True, step=(1,)),
        "idle-maximum": _settings(weightDecay=0.0, eps=0.25),
        "no-momentum": _settings(amsgrad=True, maximize=True, beta1=0.0, beta2=0.5),
    },
    rules=[
        Rule("a maximum for amsgrad", lambda c: c.amsgrad and c.maxGradNormOptionalRef is None, status=NULL_POINTER),
        Rule("shape of the gradient", lambda c: c.grad.shape != c.varRef.shape),
        Rule("one step", lambda c: c.step.size != 1),
        Rule("betas below 1", lambda c: not (0 <= c.beta1 < 1 and 0 <= c.beta2 < 1), "unsettled"),
        Rule("no negative setting", lambda c: min(c.lr, c.weightDecay, c.eps) < 0, "unsettled"),
        # The page demands these, and the source checks neither ranks nor whether the dtypes are the same.
        Rule("same dtype", outcome="disputed"),
        Rule("floats", lambda c: not set(c.dtypes(*_STATE, "grad")) <= set(FLOATS)),
        Rule("rank", outcome="disputed"),
        Rule("no rank 0", lambda c: c.varRef.rank == 0, "disputed"),
        # Until then tiling looked at the storage behind the step.
        Rule("step in its own storage", lambda c: c.step.layout != "contiguous", "disputed", until=(9, 0)),
        Rule("step of rank 1 at most", lambda c: c.step.rank > 1, "disputed", until=(9, 0)),
    ],
    # Squares that leave float16, and roots as small as `eps`.
    notable={
        "grad": ["within_1e-07", "within_1000", "zeros"],
        "vRef": ["zeros", *around(1e-14)],
        "step": ["mean_3000"],
    },
)
