"""FusedInferAttentionScore, for prefill and decode. V4 adds sinks and a quantised query to V3."""

from collections.abc import Sequence
from typing import Any

import torch

from ... import (
    FLOAT32,
    INT32,
    PRODUCTS,
    Call,
    Computed,
    DType,
    Tensor,
    Uniform,
    Unspecified,
    define,
)
from .arguments import by_name
from .data import operand_data
from .forward import Attended
from .inference import Inference
from .inference_forms import forms
from .inference_rules import MASK_DTYPES, inference_of, modes, output_shapes, rules
from .rounding import scale_by_dtype

_QUANTISATION = (
    "deqScale1Optional", "quantScale1Optional", "deqScale2Optional", "quantScale2Optional", "quantOffset2Optional",
    "antiquantScaleOptional", "antiquantOffsetOptional",
)  # fmt: skip
_PADDING_AND_PREFIX = (
    "queryPaddingSizeOptional", "kvPaddingSizeOptional", "keyAntiquantScaleOptional", "keyAntiquantOffsetOptional",
    "valueAntiquantScaleOptional", "valueAntiquantOffsetOptional", "keySharedPrefixOptional",
    "valueSharedPrefixOptional",
)  # fmt: skip
_OUTPUTS = ("attentionOut", "softmaxLse")
_SINKS = "learnableSinkOptional"
_FLOATS = ("query", "pseShiftOptional", "queryRopeOptional", "keyRopeOptional")


def _prototype(version: int, further_tensors: Sequence[str], further_modes: Sequence[str]) -> str:
    def each(c_type: str, *names: str) -> list[str]:
        return [f"{c_type} {name}" for name in names]

    tensor, array = "const aclTensor*", "const aclIntArray*"
    parameters = [
        *each(tensor, "query"),
        *each("const aclTensorList*", "key", "value"),
        *each(tensor, "pseShiftOptional", "attenMaskOptional"),
        *each(array, "actualSeqLengthsOptional", "actualSeqLengthsKvOptional"),
        *each(tensor, *_QUANTISATION, "blockTableOptional", *_PADDING_AND_PREFIX),
        *each(array, "actualSharedPrefixLenOptional"),
        *each(tensor, "queryRopeOptional", "keyRopeOptional", "keyRopeAntiquantScaleOptional", *further_tensors),
        "int64_t numHeads, double scaleValue, int64_t preTokens, int64_t nextTokens, char* inputLayout",
        *each("int64_t", "numKeyValueHeads", "sparseMode", "innerPrecise", "blockSize", "antiquantMode"),
        "bool softmaxLseFlag",
        *each("int64_t", "keyAntiquantMode", "valueAntiquantMode", *further_modes),
        *each(tensor, *_OUTPUTS),
    ]
    return f"aclnnFusedInferAttentionScoreV{version}({', '.join(parameters)})"


def _as_outputs(i: Inference, found: Attended) -> tuple[torch.Tensor, torch.Tensor]:
    return found.out, i.as_lse(found.peak + found.total.log())


def _golden(a: Any) -> tuple[torch.Tensor, torch.Tensor]:
    i = Inference(a)
    return _as_outputs(i, i.attention().result())


def _scales(dtype: DType, a: Any) -> tuple[torch.Tensor, torch.Tensor]:
    """A relative error of the total is an absolute one of its logarithm."""
    i = Inference(a)
    found = i.attention().scales(dtype)
    return found.out, i.as_lse(found.peak + 1)


def _unspecified(c: Call, a: Any) -> tuple[torch.Tensor, torch.Tensor]:
    i = Inference(a)
    out, statistics = i.attention().unspecified()
    return out, i.as_lse(statistics)


def _on_the_cpu(a: Any) -> tuple[Any, Any]:
    dtype, given = a.query.dtype, vars(a)
    given |= {name: given[name].float() for name in (*_FLOATS, _SINKS) if given.get(name) is not None}
    given |= {name: [given[name][0].float()] for name in ("key", "value")}
    i = Inference(a)
    out, lse = _as_outputs(i, i.attention().by_torch())
    return out.to(dtype), lse


def _through_torch_npu(a: Any) -> tuple[Any, Any]:
    shared = {
        "pse_shift": a.pseShiftOptional,
        "atten_mask": a.attenMaskOptional,
        "block_table": a.blockTableOptional,
        "query_rope": a.queryRopeOptional,
        "key_rope": a.keyRopeOptional,
        "pre_tokens": a.preTokens,
        "next_tokens": a.nextTokens,
        "input_layout": a.inputLayout,
        "num_key_value_heads": a.numKeyValueHeads,
        "sparse_mode": a.sparseMode,
        "inner_precise": a.innerPrecise,
        "block_size": a.blockSize,
    }
    if _SINKS in vars(a):
        results = torch.ops.npu.npu_fused_infer_attention_score_v2(
            *(a.query, a.key[0], a.value[0]),
            actual_seq_qlen=a.actualSeqLengthsOptional,
            actual_seq_kvlen=a.actualSeqLengthsKvOptional,
            learnable_sink=a.learnableSinkOptional,
            num_query_heads=a.numHeads,
            softmax_scale=a.scaleValue,
            return_softmax_lse=a.softmaxLseFlag,
            **shared,
        )
    else:
        results = torch.ops.npu.npu_fused_infer_attention_score(
            *(a.query, a.key[0], a.value[0]),
            actual_seq_lengths=a.actualSeqLengthsOptional,
            actual_seq_lengths_kv=a.actualSeqLengthsKvOptional,
            num_heads=a.numHeads,
            scale=a.scaleValue,
            softmax_lse_flag=a.softmaxLseFlag,
            **shared,
        )
    return results[0], results[1]


def _torch_call(a: Any) -> tuple[Any, Any]:
    out, lse = _through_torch_npu(a) if a.query.device.type == "npu" else _on_the_cpu(a)
    return out, lse if a.softmaxLseFlag else None


def _page_outside_the_cache(c: Call, integers: dict[str, torch.Tensor]) -> str | None:
    """Beyond a sequence's end, its row may hold anything."""
    blocks, table = c.key[0].shape[0], integers["blockTableOptional"]
    for sequence, used in enumerate(inference_of(c).blocks_used):
        for page in table[sequence, :used].tolist():
            if not 0 <= page < blocks:
                return f"gives sequence {sequence} the block {page}, and the cache has {blocks} blocks"
    return None


def _pages(c: Call) -> Computed:
    """Blocks in no order, and as many different ones as there are."""
    blocks, table = c.key[0].shape[0], c.blockTableOptional

    def shuffled(draws: torch.Tensor) -> torch.Tensor:
        return draws.argsort(stable=True)[torch.arange(table.size) % max(blocks, 1)]

    return Computed(shuffled, Tensor(INT32, (blocks,), Uniform(0, 1 << 30)), flaw=_page_outside_the_cache)


def _define(
    version: int, query_scale: Sequence[str] = (), sinks: Sequence[str] = (), further_modes: Sequence[str] = ()
) -> None:
    prototype = _prototype(version, [*query_scale, *sinks], further_modes)
    absent = [*_QUANTISATION, *_PADDING_AND_PREFIX, "keyRopeAntiquantScaleOptional", *query_scale]
    seldom = ["actualSharedPrefixLenOptional", "queryRopeOptional", "keyRopeOptional", *sinks]
    usual = ["pseShiftOptional", "attenMaskOptional", "blockTableOptional", "softmaxLse"]
    lengths = ["actualSeqLengthsOptional", "actualSeqLengthsKvOptional"]
    quantisation_modes = ["antiquantMode", "keyAntiquantMode", "valueAntiquantMode", *further_modes]
    judged = modes(absent)
    define(
        prototype,
        scale_by_dtype(by_name(prototype, _scales, _OUTPUTS)),
        golden=by_name(prototype, _golden, _OUTPUTS),
        torch_call=by_name(prototype, _torch_call),
        unspecified=[Unspecified(by_name(prototype, _unspecified, _OUTPUTS))],
        precision="accumulates",
        ranks=(3, 5),
        outputs=_OUTPUTS,
        unused=lambda c: () if c.softmaxLseFlag else ("softmaxLse",),
        # Pages do not say that the LSE of padding is written.
        partly_written=("softmaxLse",),
        optional=(*usual, *lengths, *seldom, *absent),
        fixed={"attenMaskOptional": MASK_DTYPES, "blockTableOptional": (INT32,), "softmaxLse": (FLOAT32,)},
        shape=output_shapes,
        modes=judged,
        rules=rules(judged),
        lenient=lambda c: not (c.query.size and c.attentionOut.size),
        flushes=PRODUCTS,
        forms=forms(dict.fromkeys([*absent, *seldom]) | dict.fromkeys(quantisation_modes, 0)),
        data=operand_data("key", *_FLOATS, *sinks) | {"blockTableOptional": _pages},
    )


_define(3)
_define(4, query_scale=["dequantScaleQueryOptional"], sinks=[_SINKS], further_modes=["queryQuantMode"])
