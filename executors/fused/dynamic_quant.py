"""Quantisation of each token by a scale, and perhaps an offset, that follow from its own values."""

import math
from functools import partial
from typing import Any

import torch

from .. import (
    BEFORE_THE_950,
    FLOAT16,
    FLOAT32,
    INT4,
    INT8,
    INT32,
    INT64,
    OLDER,
    Alternative,
    Call,
    Computed,
    DType,
    Indices,
    Mode,
    Property,
    Quantised,
    Rule,
    Shape,
    Tensor,
    Uniform,
    Unspecified,
    define,
    dtype_named,
    free,
)

_SMALL_FLOATS = tuple(map(dtype_named, ("float8_e4m3fn", "float8_e5m2", "hifloat8")))
_OUTPUTS = {dtype.code: dtype for dtype in (INT8, INT4, INT32, *_SMALL_FLOATS)}
_WRITTEN = ("yOut", "scaleOut", "offsetOut")
_IN_A_WORD, _MOST_EXPERTS = 8, 1024
# Up to eight roundings in float32, of which a division may count twice.
_WITHIN = 2.0**-20
# The 310P may round both the factor and the product to float16.
_WITHIN_IN_FLOAT16 = 2.0**-10
# Beyond these, the factor or its inverse leaves float32. The kernel keeps the scale of an offset above the last.
_SMALLEST_PEAK, _LARGEST_PEAK, _SMALLEST_STEP = 2.0**-80, 2.0**120, 1e-12

Outputs = tuple[torch.Tensor, torch.Tensor, Any]


def _steps(dst_type: int) -> DType:
    """int32 holds eight int4."""
    return INT4 if dst_type == INT32.code else _OUTPUTS[dst_type]


def _smoothed(x: torch.Tensor, smooth: Any, ends: Any) -> torch.Tensor:
    """The product of two 16-bit floats is exact in float32."""
    if ends is not None:
        experts = torch.searchsorted(ends.contiguous(), torch.arange(math.prod(x.shape[:-1])), right=True)
        smooth = smooth[experts.clamp(max=len(smooth) - 1)].reshape(x.shape)
    return x if smooth is None else x * smooth


def _symmetric(x: torch.Tensor, smooth: Any, ends: Any, dst_type: int) -> Outputs:
    values = _smoothed(x, smooth, ends)
    scale = values.abs().amax(-1, True).double() / _steps(dst_type).limits[1]
    return values / scale, scale[..., 0], None


def _asymmetric(x: torch.Tensor, smooth: Any, ends: Any, dst_type: int) -> Outputs:
    values, (lowest, highest) = _smoothed(x, smooth, ends), _steps(dst_type).limits
    least, most = (extreme.double() for extreme in values.aminmax(dim=-1, keepdim=True))
    scale = (most - least) / (highest - lowest)
    offset = highest - most / scale
    return (values / scale).add_(offset), scale[..., 0], offset[..., 0]


def _packed(steps: torch.Tensor) -> torch.Tensor:
    codes = (steps.nan_to_num().round().clamp(*INT4.limits).to(torch.int8) & 15).to(torch.uint8)
    return (codes[..., ::2] | codes[..., 1::2] << 4).contiguous().view(torch.int32)


def _golden(formula: Any, x: torch.Tensor, smooth: Any, ends: Any, dst_type: int) -> Outputs:
    steps, scale, offset = formula(x, smooth, ends, dst_type)
    return _packed(steps) if dst_type == INT32.code else steps, scale, offset


def _reach(x: torch.Tensor, smooth: Any, ends: Any, dst_type: int) -> torch.Tensor:
    """The size, in steps, of the terms that cancel in the offset and in each result."""
    return _asymmetric(x, smooth, ends, dst_type)[2].abs() + 2 * _steps(dst_type).limits[1]


def _asymmetric_scales(*inputs: Any) -> tuple[Any, ...]:
    reach = _reach(*inputs).nan_to_num(0, 0)
    return reach[..., None], 0.0, reach * 2.0**-6


def _words_hold(c: Call, x: torch.Tensor, smooth: Any, ends: Any, dst_type: int, words: Any, *others: Any) -> Any:
    """As `Quantised` would judge the int4 that they hold."""
    exact = (_symmetric if c.offsetOut is None else _asymmetric)(x, smooth, ends, dst_type)[0]
    size = exact.abs() if c.offsetOut is None else _reach(x, smooth, ends, dst_type)[..., None]
    found = words[..., None] << torch.arange(28, -1, -4, dtype=torch.int32) >> 28
    distance = (found.flatten(-2) - exact.clamp(*INT4.limits)).abs()
    return (distance <= 0.5 + _WITHIN * size).unflatten(-1, (-1, _IN_A_WORD)).all(-1)


def _unpromised(c: Call, x: torch.Tensor, smooth: Any, ends: Any, dst_type: int) -> tuple[Any, ...]:
    """Rows with no range to divide by, with one that float32 cannot work with, or that belong to no expert."""
    peak = _smoothed(x, smooth, ends).abs().amax(-1)
    rows = ~((peak >= _SMALLEST_PEAK) & (peak <= _LARGEST_PEAK))
    statistics = rows & (peak != 0)
    if c.offsetOut is not None:
        scale, reach = _asymmetric(x, smooth, ends, dst_type)[1], _reach(x, smooth, ends, dst_type)
        rows = statistics = rows | (scale < 2 * _SMALLEST_STEP) | (reach * _WITHIN > 0.5)
    if ends is not None:
        orphans = (torch.arange(peak.numel()) >= ends[-1]).reshape(peak.shape)
        rows, statistics = rows | orphans, statistics | orphans
    return rows[..., None], statistics, statistics


def _in_float16(side: int, *inputs: Any) -> Outputs:
    steps, scale, _ = _symmetric(*inputs)
    return steps * (1 + side * _WITHIN_IN_FLOAT16), scale, None


def _factor_overflows_float16(c: Call, x: torch.Tensor, *others: Any) -> tuple[Any, ...]:
    return x.abs().amax(-1, True) * FLOAT16.limits[1] < INT8.limits[1], False, False


def _torch_call(x: torch.Tensor, smooth: Any, ends: Any, dst_type: int, y: Any, scale: Any, offset: Any) -> Any:
    if dst_type == INT4.code:
        raise NotImplementedError("int4 outside int32 is not supported by torch")
    if x.device.type == "npu":
        function = torch.ops.npu.npu_dynamic_quant if offset is None else torch.ops.npu.npu_dynamic_quant_asymmetric
        # torch_npu takes a dtype as its number in torch.
        number = {torch.int8: 1, torch.int32: 16, torch.float8_e5m2: 23, torch.float8_e4m3fn: 24}.get(y.dtype)
        return function(x, smooth_scales=smooth, group_index=ends, dst_type=number)
    formula = _symmetric if offset is None else _asymmetric
    steps, *statistics = _golden(formula, x.float(), smooth, ends, dst_type)
    steps = steps.round() if y.dtype is torch.int8 else steps
    return steps.to(y.dtype), *(values.float() for values in statistics if values is not None)


def _shapes(c: Call) -> tuple[Shape, ...]:
    rows, width = c.x.shape[:-1], c.x.shape[-1]
    return (*rows, width // _IN_A_WORD if c.dstType == INT32.code else width), rows, rows


def _misfits_smooth(c: Call) -> bool:
    smooth, ends = c.smoothScalesOptional, c.groupIndexOptional
    return smooth is not None and smooth.shape != (*(ends.shape if ends else ()), c.x.shape[-1])


def _misfits_groups(c: Call) -> bool:
    ends = c.groupIndexOptional
    if ends is None:
        return False
    is_expanded = ends.placement.overlaps(ends.shape)
    return c.smoothScalesOptional is None or ends.rank != 1 or not 0 < ends.size <= _MOST_EXPERTS or is_expanded


def _group_ends(c: Call) -> Computed:
    """The last expert ends with the last row, and some others get none."""
    rows = math.prod(c.x.shape[:-1])

    def ends(drawn: torch.Tensor) -> torch.Tensor:
        return torch.cat((drawn.sort().values[:-1], torch.tensor([rows])))

    drawn = Tensor(INT64, (c.groupIndexOptional.size,), Uniform(0, rows))
    return Computed(ends, drawn, within=Indices(rows + 1, ascending=True))


def _form(dtype: DType, shape: Shape, smooth: bool = False, experts: int = 0, offset: bool = False) -> Any:
    if not shape:
        return None
    unit = {INT32: _IN_A_WORD, INT4: 2}.get(dtype, 1)
    width = -(-shape[-1] // unit) * unit
    groups = (free(experts, 1, 64),) if experts else ()
    arguments = {
        "x": (*shape[:-1], width),
        "smoothScalesOptional": (*groups, width) if smooth else None,
        "groupIndexOptional": groups or None,
        "dstType": dtype.code,
    }
    return arguments if offset else arguments | {"offsetOut": None}


define(
    "aclnnDynamicQuantV2(const aclTensor* x, const aclTensor* smoothScalesOptional,"
    " const aclTensor* groupIndexOptional, int64_t dstType, const aclTensor* yOut, const aclTensor* scaleOut,"
    " const aclTensor* offsetOut)",
    golden=partial(_golden, _symmetric),
    torch_call=_torch_call,
    precision="accumulates",
    quantised=Quantised(_WITHIN),
    ranks=(2, 8),
    outputs=_WRITTEN,
    optional=("smoothScalesOptional", "groupIndexOptional", "offsetOut"),
    fixed={"groupIndexOptional": (INT32, INT64)},
    shape=_shapes,
    dtype=lambda c: (_OUTPUTS[c.dstType], FLOAT32, FLOAT32),
    independent=lambda c: 0 if c.groupIndexOptional else c.x.rank - 1,
    # Near 0 a small float has many steps within the rounding of the offset.
    modes=[Mode("offset for 8-bit floats", of=lambda c: c.offsetOut is not None and c.yOut.dtype in _SMALL_FLOATS)],
    scale=lambda *inputs: (0.0, 0.0, 0.0),
    alternatives=[
        Alternative(
            partial(_golden, _asymmetric),
            when=lambda c: c.offsetOut is not None,
            instead=True,
            scale=_asymmetric_scales,
        ),
        *(Alternative(partial(_in_float16, side), when=lambda c: c.offsetOut is None, on=OLDER) for side in (-1, 1)),
    ],
    properties=[Property("nearest steps", "yOut", holds=_words_hold, when=lambda c: c.dstType == INT32.code)],
    unspecified=[Unspecified(_unpromised), Unspecified(_factor_overflows_float16, on=OLDER)],
    lenient=lambda c: c.x.size == 0,
    rules=[
        # The source goes by the dtype of yOut, and never looks at dstType.
        Rule("same dtype", outcome="unsettled"),
        Rule("known dstType", lambda c: c.dstType not in _OUTPUTS, "unsettled"),
        Rule("quantised output", lambda c: c.yOut.dtype not in _OUTPUTS.values()),
        Rule("integer output", lambda c: c.yOut.dtype in _SMALL_FLOATS, on=BEFORE_THE_950),
        Rule("int8 output", lambda c: c.yOut.dtype is not INT8, on=OLDER),
        Rule("float32 statistics", lambda c: set(c.dtypes("scaleOut", "offsetOut")) != {FLOAT32}),
        Rule("smooth as x", lambda c: len(set(c.dtypes("x", "smoothScalesOptional"))) > 1),
        Rule("whole bytes", lambda c: c.x.shape[-1] % {INT32: _IN_A_WORD, INT4: 2}.get(c.yOut.dtype, 1)),
        Rule("smooth shape", _misfits_smooth, status=None),
        Rule("an end for each expert", _misfits_groups, "unsettled"),
        Rule("int32 ends", lambda c: c.dtypes("groupIndexOptional") == [INT64], "disputed"),
        Rule("rows have elements", lambda c: c.x.shape[-1] == 0, "unsettled"),
        Rule("plain and symmetric", lambda c: c.members("smoothScalesOptional", "offsetOut"), "unsettled", on=OLDER),
        Rule("rows of 32", lambda c: c.x.shape[-1] % 32, "disputed", on=OLDER),
        Rule("contiguous output", lambda c: not all(out.is_contiguous for out in c.members(*_WRITTEN)), "disputed"),
    ],
    data={"groupIndexOptional": _group_ends},
    notable={"x": ["zero-rows", "mean_100", "negative"]},
    forms={
        "int8": partial(_form, INT8),
        "smooth": partial(_form, INT8, smooth=True),
        "experts": partial(_form, INT8, smooth=True, experts=2),
        "offset": partial(_form, INT8, offset=True),
        "experts-offset": partial(_form, INT8, smooth=True, experts=2, offset=True),
        "int4": partial(_form, INT4),
        "int4-in-int32": partial(_form, INT32),
        "int4-in-int32-offset": partial(_form, INT32, smooth=True, offset=True),
        **{dtype.name: partial(_form, dtype) for dtype in _SMALL_FLOATS},
    },
)
