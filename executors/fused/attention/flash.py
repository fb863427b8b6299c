"""FlashAttentionScore, which torch's scaled_dot_product_attention reaches."""

from typing import Any

import torch

from ... import FLOAT32, Call, DType, Rule, Unspecified, define
from .arguments import by_name
from .data import operand_data
from .forward import Attended
from .layouts import shape_in
from .rounding import scale_by_dtype
from .training import MASKS, Training, in_lanes, training

_PROTOTYPE = (
    "aclnnFlashAttentionScore(const aclTensor* query, const aclTensor* key, const aclTensor* value,"
    " const aclTensor* realShiftOptional, const aclTensor* dropMaskOptional, const aclTensor* paddingMaskOptional,"
    " const aclTensor* attenMaskOptional, const aclIntArray* prefixOptional, double scaleValue, double keepProb,"
    " int64_t preTokens, int64_t nextTokens, int64_t headNum, char* inputLayout, int64_t innerPrecise,"
    " int64_t sparseMode, const aclTensor* softmaxMaxOut, const aclTensor* softmaxSumOut,"
    " const aclTensor* softmaxOutOut, const aclTensor* attentionOutOut)"
)
_OUTPUTS = ("softmaxMaxOut", "softmaxSumOut", "softmaxOutOut", "attentionOutOut")


def _as_outputs(found: Attended) -> tuple[Any, ...]:
    return in_lanes(found.peak), in_lanes(found.total), None, found.out


def _golden(a: Any) -> tuple[Any, ...]:
    return _as_outputs(Training.of(a).attention().result())


def _scales(dtype: DType, a: Any) -> tuple[Any, ...]:
    return _as_outputs(Training.of(a).attention().scales(dtype))


def _unspecified(c: Call, a: Any) -> tuple[Any, ...]:
    out, statistics = Training.of(a).attention().unspecified()
    return statistics, statistics, None, out


def _torch_call(a: Any) -> tuple[Any, ...]:
    t = Training.of(a)
    if a.query.device.type != "npu":
        found = t.widened().attention().by_torch()
        return _as_outputs(found._replace(out=found.out.to(a.query.dtype)))
    results = torch.ops.npu.npu_fusion_attention(
        t.query, t.key, t.value, scale=t.scale, keep_prob=a.keepProb, prefix=a.prefixOptional, **t.for_torch_npu()
    )
    out, peak, total = results[0], results[1], results[2]
    return peak, total, None, out


def _shapes(c: Call) -> tuple[Any, ...]:
    t = Training.of(c)
    return t.statistics, t.statistics, (0,), shape_in(t.layout, t.outs)


def _has_other_shapes(c: Call) -> bool:
    peak, total, _, out = _shapes(c)
    return (c.softmaxMaxOut.shape, c.softmaxSumOut.shape, c.attentionOutOut.shape) != (peak, total, out)


define(
    _PROTOTYPE,
    training("key", "realShiftOptional", lambda form: {"softmaxOutOut": None}),
    scale_by_dtype(by_name(_PROTOTYPE, _scales, _OUTPUTS)),
    golden=by_name(_PROTOTYPE, _golden, _OUTPUTS),
    torch_call=by_name(_PROTOTYPE, _torch_call),
    unspecified=[Unspecified(by_name(_PROTOTYPE, _unspecified, _OUTPUTS))],
    outputs=_OUTPUTS,
    unused=lambda c: ("softmaxOutOut",),
    optional=("realShiftOptional", "paddingMaskOptional", "prefixOptional", "softmaxOutOut", *MASKS),
    fixed={**MASKS, "softmaxMaxOut": (FLOAT32,), "softmaxSumOut": (FLOAT32,)},
    shape=_shapes,
    data=operand_data("query", "key", "realShiftOptional"),
    rules=[
        Rule("output shape", _has_other_shapes, "unsettled"),
        Rule(
            "same dtype",
            lambda c: len(set(c.dtypes("query", "key", "value", "realShiftOptional", "attentionOutOut"))) > 1,
            status=None,
        ),
    ],
)
