"""GroupedMatmulV5 and GroupedMatmulWeightNz, the products of a mixture of experts."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from .. import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOATS,
    FP4,
    FP8,
    INT4,
    INT8,
    INT16,
    INT32,
    INT64,
    PRODUCTS,
    UINT64,
    Alternative,
    Call,
    Computed,
    Contract,
    DType,
    Indices,
    Mode,
    Product,
    Quantised,
    Shape,
    Tensor,
    Uniform,
    Unspecified,
    define,
    free,
)
from . import dequantising as dq
from . import grouped_golden as golden
from .grouped_rules import (
    BIAS,
    COUNTS,
    RESERVED,
    SCALE,
    SUMS,
    TOKEN_SCALE,
    WEIGHT_OFFSET,
    WEIGHT_ONLY,
    WEIGHT_SCALE,
    bias_dtype,
    given,
    modes,
    output_shape,
    rules,
    scheme,
    usual_output,
)

_LISTS = (BIAS, SCALE, "offsetOptional", WEIGHT_SCALE, WEIGHT_OFFSET, TOKEN_SCALE)
_PARAMETERS = (
    "const aclTensorList* x, const aclTensorList* weight, const aclTensorList* biasOptional, "
    "const aclTensorList* scaleOptional, const aclTensorList* offsetOptional, "
    "const aclTensorList* antiquantScaleOptional, const aclTensorList* antiquantOffsetOptional, "
    "const aclTensorList* perTokenScaleOptional, const aclTensor* groupListOptional, "
    "const aclTensorList* activationInputOptional, const aclTensorList* activationQuantScaleOptional, "
    "const aclTensorList* activationQuantOffsetOptional, int64_t splitItem, int64_t groupType, int64_t groupListType, "
    "int64_t actType, aclIntArray* tuningConfigOptional, {}aclTensorList* out, "
    "aclTensorList* activationFeatureOutOptional, aclTensorList* dynQuantScaleOutOptional"
)
# The data gives results of about this size, which suits int8 too.
_RESULT_SIZE = 40
_FLOAT_SPREAD = 3.5


class _Counts(Indices, frozen=True):
    """Numbers of rows, which together stay below `size`."""

    def flaw(self, values: Any) -> str | None:
        if flaw := super().flaw(values):
            return flaw
        return f"counts {values.sum()} rows, and x has {self.size - 1}" if values.sum() >= self.size else None


def _deal(lots: torch.Tensor, rows: int, list_type: int) -> torch.Tensor:
    """Uneven groups that cover all rows. A quarter of the experts get none."""
    shares = lots.where(lots % 4 > 0, 0)
    shares[lots.argmax()] += 1
    ends = shares.cumsum(0) * rows // shares.sum()
    counts = ends.diff(prepend=ends.new_zeros(1))
    if list_type in (SUMS, COUNTS):
        return ends if list_type == SUMS else counts
    experts = (counts == 0).long().argsort(stable=True)
    return torch.stack([experts, counts[experts]], 1)


def _group_data(c: Call) -> Computed:
    groups, rows = c.groupListOptional, sum(x.shape[1 if c.groupType == 2 else 0] for x in c.x)
    valid = {SUMS: Indices(rows + 1, ascending=True), COUNTS: _Counts(rows + 1)}.get(c.groupListType)
    if len(c.x) == groups.size > 1:
        counts = torch.tensor([x.shape[0] for x in c.x])
        return Computed(lambda: counts.cumsum(0) if c.groupListType == SUMS else counts, within=valid)
    if groups.placement.overlaps(groups.shape):  # all its elements are one
        each = rows // groups.size if c.groupListType == COUNTS else rows
        return Computed(lambda: torch.full(groups.shape, each), within=valid)
    lots = Tensor(INT64, groups.shape[:1], Uniform(0, 9999))
    return Computed(partial(_deal, rows=rows, list_type=c.groupListType), lots, within=valid)


def _sum_spread(c: Call) -> float:
    spreads = (_FLOAT_SPREAD if dtype.is_inexact else dq.spread(dtype) for dtype in (c.lead.dtype, c.weight[0].dtype))
    return math.prod(spreads) * math.sqrt(max(c.lead.shape[-1], 1))


def _scale_data(c: Call, name: str) -> list[Any]:
    """Each member's range differs a little, or encoded ones would be equal."""
    largest = 1.5 * _RESULT_SIZE / _sum_spread(c)
    return [dq.scale_data(member, largest * (1 + place / 256)) for place, member in enumerate(c.members(name))]


def _bias_data(c: Call) -> Uniform | Computed:
    if scheme(c) == "A8W4" and given(c, SCALE) and c.scaleOptional[0].rank == c.weight[0].rank:
        return Computed(
            lambda w, scale: dq.nibble_correction(dq.weight_of_depth(w, w.shape[-2]), scale), "weight", SCALE
        )
    reach = round(_sum_spread(c)) if c.biasOptional[0].dtype is INT32 else _RESULT_SIZE
    return Uniform(-reach, reach)


@dataclass(frozen=True)
class _Form:
    """The shape under test is that of the result. It is nearly that where the weights need aligned sizes."""

    x: DType | None = None
    weight: DType | None = None
    layout: str = "contiguous"
    list_type: int = COUNTS
    is_listed: bool = False
    has_bias: bool = False
    scale: DType | None = None
    by_token: bool = False
    group: int = 0
    out: DType | None = None
    experts: int = 5
    depth: int = 72

    def __call__(self, shape: Shape) -> dict[str, Any] | None:
        rows, columns = math.prod(shape[:-1]), shape[-1]
        if rows * columns > 2**22 or columns > 2**16:
            return None
        depth = self.depth if rows < 2000 and columns < 300 else 8
        return self._arguments(free(self.experts, 2, 16), rows, free(depth, high=4096), columns)

    def on(self, product: Product) -> dict[str, Any] | None:
        """A batch that both factors have stands for the experts."""
        m, k, n, batch, right_batch = product
        experts = math.prod(batch)
        if batch != right_batch or experts > (16 if self.is_listed else 1024):
            return None
        return self._arguments(max(experts, 2), experts * m, k, n)

    def _arguments(self, experts: int, m: int, k: int, n: int) -> dict[str, Any]:
        def of_experts(shape: Shape, dtype: Any, **fields: Any) -> list[dict[str, Any]]:
            members = [shape] * experts if self.is_listed else [(experts, *shape)]
            return [{"shape": own, "dtype": dtype or (lambda lead: lead), **fields} for own in members]

        k, n = self._aligned(k, n)
        channels = (k // self.group, n) if self.group else (n,)
        is_packed, is_a8w4 = self.weight is INT32, self.x is INT8 and self.weight is not None
        found: dict[str, Any] = {
            "x": [{"shape": (m, k)} | ({"dtype": self.x} if self.x else {})],
            "weight": of_experts((k, n // dq.PER_INT32 if is_packed else n), self.weight, layout=self.layout),
            **dict.fromkeys((*_LISTS, *RESERVED, "tuningConfigOptional")),
            "groupListOptional": (experts,),
            "splitItem": 2 if self.scale else 3,
            "groupType": 0,
            "groupListType": self.list_type,
            "actType": 0,
        }
        if self.has_bias:
            found[BIAS] = of_experts((n,), FLOAT32 if is_a8w4 else bias_dtype)
        if self.scale:
            found[SCALE] = of_experts((1, n) if is_a8w4 and not self.group else channels, self.scale)
        elif self.weight:
            found[WEIGHT_SCALE] = found[WEIGHT_OFFSET] = of_experts(channels, None)
        if self.by_token:
            found[TOKEN_SCALE] = [(m,)]
        if self.out:
            found["out"] = {"dtype": self.out}
        return found | ({"quantGroupSize": self.group} if self.layout.startswith("nz") else {})

    def _aligned(self, k: int, n: int) -> tuple[int, int]:
        is_int4 = self.weight in (INT4, INT32)
        rows, columns = (8, 8) if is_int4 else (1, 1)
        if self.layout.startswith("nz"):
            rows, columns = 16, 64 if is_int4 else 32 if self.x is INT8 else 16
        if self.layout.endswith("transposed"):
            rows, columns = columns, rows
        return dq.round_up(k, self.group or rows), dq.round_up(n, columns)


def _forms(plain: str, transposed: str) -> dict[str, _Form]:
    form = partial(_Form, layout=plain)
    int8 = partial(form, INT8)
    a8w4 = partial(int8, INT32, has_bias=True, scale=INT64, by_token=True, experts=3)
    return {
        "counts": form(),
        "sums-bias": form(list_type=SUMS, has_bias=True, experts=9, depth=33),
        "transposed": form(layout=transposed, list_type=SUMS, experts=3, depth=600),
        "listed": form(is_listed=True, has_bias=True, experts=3),
        "a8w8": int8(scale=BFLOAT16, by_token=True, depth=130),
        "a8w8-float16": int8(layout=transposed, list_type=SUMS, has_bias=True, scale=FLOAT32, by_token=True),
        "a8w8-static": int8(has_bias=True, scale=BFLOAT16),
        "a8w8-listed": int8(is_listed=True, scale=BFLOAT16, by_token=True, experts=4),
        "a8w8-sums": int8(list_type=SUMS, experts=2, depth=1100),
        "a8w4-group": a8w4(group=256, depth=512),
        "a8w4-channel": a8w4(out=FLOAT16, layout="nz_from_int8" if plain == "nz" else plain),
    }


def _torch_call(x: Any, weight: Any, *arguments: Any) -> Any:
    names = """bias scale offset antiquant_scale antiquant_offset per_token_scale group_list activation_input
        activation_quant_scale activation_quant_offset split_item group_type group_list_type act_type tuning_config"""
    options = dict(zip(names.split(), arguments, strict=False))
    return torch.ops.npu.npu_grouped_matmul(x, weight, **options, output_dtype=arguments[-3][0].dtype)


def _of_runs(part: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    return partial(golden.by_expert, partial(part, **options))


def _is_a8w4(c: Call, out: DType | None = None) -> bool:
    return scheme(c) == "A8W4" and out in (None, c.out[0].dtype)


def _has_no_value(c: Call, *arguments: Any) -> torch.Tensor:
    return golden.by_expert(partial(golden.has_no_value, c), *arguments, spare=True)


_GROUPED: Contract = {
    "golden": _of_runs(golden.values),
    "scale": _of_runs(golden.size),
    "gathers": True,
    "alternatives": [
        Alternative(
            _of_runs(golden.requantised),
            when=lambda c: c.out[0].dtype is INT8,
            instead=True,
            scale=_of_runs(golden.size_of_offset),
        ),
        # The error arises in float16, whatever the output is.
        *(
            Alternative(
                _of_runs(golden.from_nibbles),
                when=partial(_is_a8w4, out=out),
                instead=True,
                scale=_of_runs(golden.size_of_nibbles, times=FLOAT16.epsilon / out.epsilon),
            )
            for out in (FLOAT16, BFLOAT16)
        ),
        Alternative(_of_runs(golden.from_widened_weights), when=_is_a8w4),
        *(
            Alternative(
                _of_runs(golden.with_rounded_weights, rounds_twice=twice), when=lambda c: scheme(c) in WEIGHT_ONLY
            )
            for twice in (False, True)
        ),
    ],
    # The sum is rounded to float32, and then its product with the scale.
    "quantised": Quantised(2.0**-22),
    "unspecified": [Unspecified(_has_no_value)],
    "torch_call": _torch_call,
    "precision": "accumulates",
    "flushes": PRODUCTS,
    "ranks": (2, 6),
    "outputs": ("out",),
    "partly_written": ("out",),
    # On A2 and A3, the kernel splits x into halves where it lies. No page says so, but torch_npu's tests do.
    "scratch": {"x": _is_a8w4},
    "shape": output_shape,
    "dtype": usual_output,
    "fractals": ("weight",),
    "optional": (*_LISTS, *RESERVED, "groupListOptional", "tuningConfigOptional"),
    "fixed": {
        "weight": [*FLOATS, INT8, INT4, INT32, INT16, *FP8[:3], *FP4],
        BIAS: [FLOAT32, FLOAT16, INT32, BFLOAT16],
        SCALE: [FLOAT32, BFLOAT16, UINT64, INT64, FP8[3]],
        WEIGHT_SCALE: [FLOAT16, BFLOAT16, FP8[3]],
        WEIGHT_OFFSET: [FLOAT16, BFLOAT16],
        TOKEN_SCALE: [FLOAT32, FP8[3]],
        "groupListOptional": [INT64],
        **dict.fromkeys(("offsetOptional", *RESERVED), (FLOAT32,)),
        "out": [*FLOATS, INT8, INT32, INT16],
    },
    # With no rows, some releases return before they look at the output.
    "lenient": lambda c: not any(x.size for x in c.x),
    "routes": {Product: lambda form, product: form.on(product)},
    "data": {
        "groupListOptional": _group_data,
        SCALE: partial(_scale_data, name=SCALE),
        WEIGHT_SCALE: partial(_scale_data, name=WEIGHT_SCALE),
        WEIGHT_OFFSET: lambda c: Uniform(-dq.spread(c.weight[0].dtype), dq.spread(c.weight[0].dtype)),
        TOKEN_SCALE: Uniform(0.25, 2),
    },
    "usual_data": {
        "x": lambda c: dq.quantised_data(c.lead),
        "weight": lambda c: dq.quantised_data(c.weight[0]),
        BIAS: _bias_data,
    },
}

_V5_MODES = modes(("unquantised", "A8W8", "A8W4", *WEIGHT_ONLY))
define(
    f"aclnnGroupedMatmulV5({_PARAMETERS.format('')})",
    _GROUPED,
    modes=_V5_MODES,
    rules=rules(_V5_MODES, in_fractals=False),
    forms={
        **_forms("contiguous", "transposed"),
        "requantised": _Form(INT8, has_bias=True, scale=INT64),
        "a16w8": _Form(weight=INT8, has_bias=True),
        "a16w8-transposed": _Form(weight=INT8, layout="transposed", list_type=SUMS, depth=257),
        "a16w4-group": _Form(weight=INT32, group=32, depth=160),
        "a16w4-transposed": _Form(weight=INT4, layout="transposed", list_type=SUMS, group=32, depth=96),
        "a16w4-channel": _Form(weight=INT32, is_listed=True, experts=3),
    },
)
_NZ_MODES = [*modes(("unquantised", "A8W8", "A8W4")), Mode("quantGroupSize", (0, 256))]
define(
    f"aclnnGroupedMatmulWeightNz({_PARAMETERS.format('int64_t quantGroupSize, ')})",
    _GROUPED,
    modes=_NZ_MODES,
    rules=rules(_NZ_MODES, in_fractals=True),
    forms=_forms("nz", "nz_transposed"),
)
