"""FlashAttentionScoreGrad."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ... import FLOAT32, Call, Computed, DType, Rule, Unspecified, define
from .arguments import by_name
from .backward import Gradients
from .data import operand_data
from .forward import Attention
from .layouts import as_bnsd, extents_of, shape_in
from .rounding import scale_by_dtype
from .training import LANES, MASKS, Training, in_lanes, training

_PROTOTYPE = (
    "aclnnFlashAttentionScoreGrad(const aclTensor* query, const aclTensor* keyIn, const aclTensor* value,"
    " const aclTensor* dy, const aclTensor* pseShiftOptional, const aclTensor* dropMaskOptional,"
    " const aclTensor* paddingMaskOptional, const aclTensor* attenMaskOptional, const aclTensor* softmaxMaxOptional,"
    " const aclTensor* softmaxSumOptional, const aclTensor* softmaxInOptional, const aclTensor* attentionInOptional,"
    " const aclIntArray* prefixOptional, double scaleValue, double keepProb, int64_t preTokens, int64_t nextTokens,"
    " int64_t headNum, char* inputLayout, int64_t innerPrecise, int64_t sparseMode, const aclTensor* dqOut,"
    " const aclTensor* dkOut, const aclTensor* dvOut, const aclTensor* dpseOut)"
)
_OUTPUTS = ("dqOut", "dkOut", "dvOut", "dpseOut")
_STATISTICS = ("softmaxMaxOptional", "softmaxSumOptional")
_OF_ONE_DTYPE = ("query", "keyIn", "value", "dy", "pseShiftOptional", "attentionInOptional", *_OUTPUTS[:3])


def _gradients(t: Training, a: Any) -> Gradients:
    dy, out = (as_bnsd(rows, t.layout, t.heads).to(t.query.dtype) for rows in (a.dy, a.attentionInOptional))
    peak, total = (lanes[..., :1].to(t.query.dtype) for lanes in (a.softmaxMaxOptional, a.softmaxSumOptional))

    def is_understood() -> bool:
        """A kernel may take any lane of a statistic."""
        agree = all(bool((lanes == lanes[..., :1]).all()) for lanes in (a.softmaxMaxOptional, a.softmaxSumOptional))
        return agree and t.is_understood()

    return Gradients(t.sequences(), t.layout, (t.queries, t.keys, t.values), dy, out, peak, total, is_understood)


def _golden(a: Any) -> tuple[Any, ...]:
    return *_gradients(Training.of(a), a).result(), None


def _scales(dtype: DType, a: Any) -> tuple[Any, ...]:
    return *_gradients(Training.of(a), a).scales(dtype), None


def _unspecified(c: Call, a: Any) -> tuple[Any, ...]:
    return *_gradients(Training.of(a), a).unspecified(c.query.dtype), None


def _torch_call(a: Any) -> tuple[Any, ...]:
    t = Training.of(a)
    if a.query.device.type != "npu":
        return *(gradient.to(a.query.dtype) for gradient in _gradients(t.widened(), a).by_torch()), None
    gradients = torch.ops.npu.npu_fusion_attention_grad(
        *(t.query, t.key, t.value, a.dy),
        softmax_max=a.softmaxMaxOptional,
        softmax_sum=a.softmaxSumOptional,
        softmax_in=a.softmaxInOptional,
        attention_in=a.attentionInOptional,
        scale_value=t.scale,
        keep_prob=a.keepProb,
        prefix=a.prefixOptional,
        **t.for_torch_npu(),
    )
    return gradients[0], gradients[1], gradients[2], None


def _left_by_the_forward_call(part: Callable[[Attention], torch.Tensor]) -> Callable[[Call], Computed]:
    def compute(t: Training, query: Any, key: Any, value: Any, bias: Any, mask: Any) -> Any:
        return part(t._replace(query=query, key=key, value=value, bias=bias, mask=mask).attention())

    sources = ("query", "keyIn", "value", "pseShiftOptional", "attenMaskOptional")
    return lambda c: Computed(partial(compute, Training.of(c)), *sources)


def _further_arguments(form: dict[str, Any]) -> dict[str, Any]:
    layout = form["inputLayout"]
    queries = extents_of(form["query"], layout, form["headNum"])
    width = queries.width * form["value"][-1] // form["keyIn"][-1]
    return {
        **dict.fromkeys(("dy", "attentionInOptional"), shape_in(layout, queries._replace(width=width))),
        **dict.fromkeys(_STATISTICS, (*queries[:3], LANES)),
        **dict.fromkeys(("softmaxInOptional", "dpseOut")),
    }


def _has_other_shapes(c: Call) -> bool:
    return (c.dqOut.shape, c.dkOut.shape, c.dvOut.shape) != (c.query.shape, c.keyIn.shape, c.value.shape)


def _is_unlike_the_forward_call(c: Call) -> bool:
    t = Training.of(c)
    has_statistics = [tensor.shape for tensor in c.members(*_STATISTICS)] == [t.statistics] * 2
    return not has_statistics or {c.dy.shape, c.attentionInOptional.shape} != {shape_in(t.layout, t.outs)}


define(
    _PROTOTYPE,
    training("keyIn", "pseShiftOptional", _further_arguments),
    scale_by_dtype(by_name(_PROTOTYPE, _scales, _OUTPUTS)),
    golden=by_name(_PROTOTYPE, _golden, _OUTPUTS),
    torch_call=by_name(_PROTOTYPE, _torch_call),
    unspecified=[Unspecified(by_name(_PROTOTYPE, _unspecified, _OUTPUTS))],
    outputs=_OUTPUTS,
    unused=lambda c: ("dpseOut",),
    optional=(
        *("pseShiftOptional", "paddingMaskOptional", "softmaxInOptional", "prefixOptional", "dpseOut"),
        *MASKS,
        *_STATISTICS,
    ),
    fixed={**MASKS, **dict.fromkeys(_STATISTICS, (FLOAT32,))},
    shape=lambda c: (c.query.shape, c.keyIn.shape, c.value.shape, (0,)),
    # Cores add their parts of a gradient in whatever order they finish.
    deterministic=False,
    data={
        **operand_data("query", "keyIn", "pseShiftOptional", "softmaxInOptional"),
        "softmaxMaxOptional": _left_by_the_forward_call(lambda attention: in_lanes(attention.peaks())),
        "softmaxSumOptional": _left_by_the_forward_call(lambda attention: in_lanes(attention.result().total)),
        "attentionInOptional": _left_by_the_forward_call(lambda attention: attention.result().out),
    },
    rules=[
        Rule("output shape", _has_other_shapes, "unsettled"),
        Rule("same dtype", lambda c: len(set(c.dtypes(*_OF_ONE_DTYPE))) > 1, "unsettled"),
        Rule("what the forward call left", _is_unlike_the_forward_call, "unsettled"),
    ],
)
