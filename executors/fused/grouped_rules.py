"""Which calls of the grouped products are judged, and which of those are valid."""

from collections.abc import Callable
from typing import Any

from .. import (
    BEFORE_THE_950,
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOATS,
    INT4,
    INT8,
    INT32,
    Call,
    DType,
    Mode,
    Rule,
    Shape,
    Tensor,
    any_status,
)
from . import dequantising as dq

BIAS, SCALE, TOKEN_SCALE = "biasOptional", "scaleOptional", "perTokenScaleOptional"
WEIGHT_SCALE, WEIGHT_OFFSET = "antiquantScaleOptional", "antiquantOffsetOptional"
RESERVED = (
    "activationInputOptional",
    "activationQuantScaleOptional",
    "activationQuantOffsetOptional",
    "activationFeatureOutOptional",
    "dynQuantScaleOutOptional",
)
SUMS, COUNTS = 0, 1
WEIGHT_ONLY = ("A16W8", "A16W4")
_950 = ("950",)
_LONGEST_ROW, _A8W4_GROUP, _A8W4_DEPTH = 65535, 256, 18432


def given(c: Call, name: str) -> list[Tensor]:
    """An empty list stands for none, and so does one of a single empty vector."""
    members = c.members(name)
    return [] if [member.shape for member in members] == [(0,)] else members


def _dtype(c: Call, name: str) -> DType | None:
    return next((member.dtype for member in given(c, name)), None)


def scheme(c: Call) -> str:
    x, weight = c.lead.dtype, c.weight[0].dtype
    if x in FLOATS and weight is x:
        return "unquantised"
    if x in (FLOAT16, BFLOAT16, INT8) and weight in (INT8, INT4, INT32):
        return f"A{x.bits}W{8 if weight is INT8 else 4}"
    return "other"


def expert_count(c: Call) -> int:
    return len(c.weight) if len(c.weight) > 1 else c.weight[0].shape[0]


def output_shape(c: Call) -> Shape:
    return (sum(x.shape[0] for x in c.x), dq.unpacked_shape(c.weight[0])[-1])


def bias_dtype(x: DType) -> DType:
    return {FLOAT16: FLOAT16, INT8: INT32}.get(x, FLOAT32)


def usual_output(c: Call) -> DType:
    if c.lead.dtype is not INT8:
        return c.lead.dtype if c.lead.dtype in FLOATS else FLOAT16
    if scheme(c) == "A8W4":
        return BFLOAT16
    return {None: INT32, BFLOAT16: BFLOAT16, FLOAT32: FLOAT16}.get(_dtype(c, SCALE), INT8)


def _shapes_for_an_expert(c: Call, name: str) -> set[Shape]:
    return {member.shape if len(c.weight) > 1 else member.shape[1:] for member in given(c, name)}


def _groups(c: Call, name: str) -> int:
    """Of the terms of a sum. A scale by channel has none."""
    return max((shape[0] for shape in _shapes_for_an_expert(c, name) if len(shape) == 2), default=0)


def _has_other_scales(c: Call) -> bool:
    shapes = _shapes_for_an_expert(c, SCALE)
    if scheme(c) == "A8W4":
        return any(len(shape) == 1 for shape in shapes)
    is_by_tensor = bool(shapes & {(), (1,)}) and (output_shape(c)[1],) not in shapes
    return is_by_tensor or (bool(shapes) and c.out[0].dtype is INT32)


def modes(schemes: tuple[str, ...]) -> list[Mode]:
    return [
        Mode("a scheme", schemes, of=scheme),
        Mode("groupType", (0,)),
        Mode("groupListType", (SUMS, COUNTS)),
        Mode("actType", (0,)),
        Mode("several tensors in x or out", of=lambda c: max(len(c.x), len(c.out)) > 1),
        Mode("scale by tensor, for int32, or without groups for A8W4", of=_has_other_scales),
        Mode("weights in the order of tuningConfigOptional[1]", of=lambda c: any((c.tuningConfigOptional or [])[1:2])),
        *(Mode(name, (None, [])) for name in ("offsetOptional", *RESERVED)),
    ]


def _has_no_kernel(c: Call) -> bool:
    x, weight = c.lead.dtype, c.weight[0].dtype
    are_both_int4 = {x, weight} <= {INT4, INT32}
    return scheme(c) == "other" and not (are_both_int4 or x is weight or x.is_minifloat or weight.is_minifloat)


def _has_unknown_settings(c: Call) -> bool:
    return c.groupType not in (-1, 0, 2) or c.groupListType not in (0, 1, 2) or c.actType not in range(6)


def _settings_misfit(c: Call) -> bool:
    groups = c.groupListOptional
    if c.args.get("quantGroupSize", 0) < 0:
        return True
    if c.groupType == -1:
        return c.splitItem not in (0, 1) or groups is not None
    if c.groupType == 2 and not dq.is_transposed(c.lead):
        return True
    has_odd_activation = c.actType == 3 or (c.actType != 0 and scheme(c) != "A8W8")
    return has_odd_activation or (c.groupListType == 2 and groups is not None and groups.shape[1:] != (2,))


def _factors_misfit(c: Call) -> bool:
    ranks = {weight.rank for weight in c.weight}
    if c.lead.rank != 2 or ranks != ({2} if len(c.weight) > 1 else {3}):
        return True
    shapes = {dq.unpacked_shape(weight)[-2:] for weight in c.weight}
    return shapes != {(c.lead.shape[1], output_shape(c)[1])}


def _operands_misfit(c: Call) -> bool:
    """By their presence."""
    present = {name for name in (SCALE, TOKEN_SCALE, WEIGHT_SCALE, WEIGHT_OFFSET) if given(c, name)}
    if scheme(c) in WEIGHT_ONLY:
        return present - {WEIGHT_OFFSET} != {WEIGHT_SCALE}
    if scheme(c) == "unquantised" or c.out[0].dtype is INT32:
        return bool(present)
    return present - {TOKEN_SCALE} != {SCALE}


def _shapes_misfit(c: Call) -> bool:
    (m, n), k = output_shape(c), c.lead.shape[1]
    is_grouped = scheme(c) in ("A16W4", "A8W4")
    groups = _groups(c, SCALE if scheme(c) == "A8W4" else WEIGHT_SCALE) if is_grouped else 0
    for name in (BIAS, SCALE, WEIGHT_SCALE, WEIGHT_OFFSET):
        own = (groups, n) if groups and name != BIAS else (n,)
        due = [own] * len(c.weight) if len(c.weight) > 1 else [(expert_count(c), *own)]
        if [member.shape for member in given(c, name)] not in ([], due):
            return True
    of_tokens = [[], [(m,)], [(m, 1)]] if scheme(c) == "A8W4" else [[], [(m,)]]
    return [member.shape for member in given(c, TOKEN_SCALE)] not in of_tokens or bool(groups and k % groups)


def _has_usual_dtypes(c: Call) -> bool:
    """Those that A2 takes."""
    x, out, bias, scale = c.lead.dtype, c.out[0].dtype, _dtype(c, BIAS), _dtype(c, SCALE)
    if scheme(c) == "A8W4":
        return bias is FLOAT32 and scale in dq.ENCODED and out in (FLOAT16, BFLOAT16)
    is_scaled_twice = out is INT8 and bool(given(c, TOKEN_SCALE))
    return bias in (None, bias_dtype(x)) and out is usual_output(c) and not is_scaled_twice


def _has_dtypes_of_the_950(c: Call) -> bool:
    out, bias, scale = c.out[0].dtype, _dtype(c, BIAS), _dtype(c, SCALE)
    if c.lead.dtype is not INT8:
        return out is c.lead.dtype and bias in (out, FLOAT32)
    if scheme(c) == "A8W4" or out not in (FLOAT16, BFLOAT16):
        return False
    if scale in dq.ENCODED:
        return bias in (None, INT32) and not given(c, TOKEN_SCALE)
    return (scale is FLOAT32 or scale is out is BFLOAT16) and bias in (None, INT32, FLOAT32, out)


def _dtypes_misfit(c: Call) -> bool:
    is_mixed = any(len(set(c.dtypes(name))) > 1 for name in ("weight", BIAS, SCALE))
    others_fit = all(member.dtype is c.lead.dtype for member in (*given(c, WEIGHT_SCALE), *given(c, WEIGHT_OFFSET)))
    is_known = _has_usual_dtypes(c) or _has_dtypes_of_the_950(c)
    return is_mixed or not (others_fit and is_known) or _dtype(c, TOKEN_SCALE) not in (None, FLOAT32)


def _stored(weight: Tensor) -> Shape:
    """The matrix as it lies in memory, with int32 as int4."""
    k, n = dq.unpacked_shape(weight)[-2:]
    return (n, k) if _lies_transposed(weight) else (k, n)


def _lies_transposed(weight: Tensor) -> bool:
    return weight.layout == "nz_transposed" or dq.is_transposed(weight)


def _breaks_int4(c: Call) -> bool:
    groups, k = _groups(c, WEIGHT_SCALE), c.lead.shape[1]
    return scheme(c).endswith("W4") and any(
        _stored(weight)[1] % 2
        or dq.starts_oddly(weight)
        or not (weight.in_fractals or weight.is_contiguous or _lies_transposed(weight))
        or (_lies_transposed(weight) and groups and k // groups % 2)
        for weight in c.weight
    )


def _breaks_a8w4(c: Call) -> bool:
    if scheme(c) != "A8W4":
        return False
    fits = c.lead.shape[1] <= _A8W4_DEPTH and output_shape(c)[1] % 8 == 0 and not _lies_transposed(c.weight[0])
    return not (fits and c.groupListType == COUNTS and given(c, TOKEN_SCALE))


def _has_other_groups(c: Call) -> bool:
    return scheme(c) == "A8W4" and _groups(c, SCALE) * _A8W4_GROUP != c.lead.shape[1]


def _has_padded_fractals(c: Call) -> bool:
    width = 64 if scheme(c).endswith("W4") else 32 // c.weight[0].dtype.itemsize
    return any(weight.in_fractals and (_stored(weight)[0] % 16 or _stored(weight)[1] % width) for weight in c.weight)


def _has_odd_fractals(c: Call) -> bool:
    has_none = scheme(c) in WEIGHT_ONLY or c.lead.dtype is FLOAT32 or c.out[0].dtype is INT8
    return any(weight.format == "FRACTAL_NZ" and (has_none or not weight.in_fractals) for weight in c.weight)


def _lie_differently(c: Call) -> bool:
    return len({(_lies_transposed(weight), weight.format) for weight in c.weight}) > 1


def _lacks_its_offset(c: Call) -> bool:
    return scheme(c) in WEIGHT_ONLY and not given(c, WEIGHT_OFFSET)


def _has_odd_tuning(c: Call) -> bool:
    return bool(c.tuningConfigOptional) and not 0 <= c.tuningConfigOptional[0] <= c.lead.shape[0]


def _is_new_on_the_950(c: Call) -> bool:
    is_quantised_list = len(c.weight) > 1 and scheme(c) != "unquantised"
    return scheme(c).endswith("W4") or is_quantised_list or bool(c.tuningConfigOptional) or c.out[0].dtype is INT8


def rules(judged: list[Mode], in_fractals: bool) -> list[Rule]:
    def rule(name: str, broken: Callable[[Call], Any], outcome: Any = "refused", **scope: Any) -> Rule:
        return Rule(name, lambda c: all(mode.holds(c) for mode in judged) and broken(c), outcome, None, **scope)

    storage = rule("plain weights", lambda c: c.weight[0].in_fractals, "disputed")
    if in_fractals:  # it reads any storage as fractals
        storage = rule("weights in fractals", lambda c: not all(w.in_fractals for w in c.weight), "unsettled")
    return [
        *any_status("dtype", "rank"),
        Rule("empty list", lambda c: [] in (c.x, c.weight, c.out), "unsettled"),
        Rule("known settings", _has_unknown_settings, status=None),
        Rule("settings that go together", _settings_misfit, "unsettled"),
        Rule("factors that go together", _has_no_kernel, "unsettled"),
        rule("output shape", lambda c: c.out[0].shape != output_shape(c)),
        rule("splitItem for one output", lambda c: c.splitItem not in (2, 3)),
        rule("the factors' shapes", _factors_misfit),
        rule("an upright x", lambda c: dq.is_transposed(c.lead)),
        rule("a list of groups", lambda c: c.groupListOptional is None or c.groupListOptional.rank != 1),
        rule("a group for each expert", lambda c: c.groupListOptional.size != expert_count(c), "unsettled"),
        rule("tuning within the rows", _has_odd_tuning),
        rule("the scheme's operands", _operands_misfit, "unsettled"),
        rule("the operands' shapes", _shapes_misfit, "unsettled"),
        rule("the scheme's dtypes", _dtypes_misfit, "unsettled"),
        rule("A2's dtypes", lambda c: not _has_usual_dtypes(c), "unsettled", on=BEFORE_THE_950),
        rule("weights that are not empty", lambda c: not c.weight[0].size, "unsettled"),
        rule("short rows", lambda c: max(c.lead.shape[1], _stored(c.weight[0])[1]) > _LONGEST_ROW, "unsettled"),
        rule("weights that lie alike", _lie_differently, "unsettled"),
        rule("int4 in whole bytes", _breaks_int4, "unsettled"),
        rule("the shapes of A8W4", _breaks_a8w4, "unsettled"),
        rule("fractals of the scheme", _has_odd_fractals, "unsettled"),
        rule("the 950's fractals", lambda c: c.weight[0].in_fractals and scheme(c) == "A8W4", "unsettled", on=_950),
        storage,
        rule("whole fractals", _has_padded_fractals, "disputed"),
        rule("some rows", lambda c: not c.lead.size, "disputed"),
        rule("2 to 1,024 experts", lambda c: not 1 < expert_count(c) <= 1024 or len(c.weight) > 128, "disputed"),
        rule("A8W8 with one weight", lambda c: scheme(c) == "A8W8" and len(c.weight) > 1, "disputed"),
        rule("A8W4 with one weight", lambda c: scheme(c) == "A8W4" and len(c.weight) > 1, "disputed", until=(9, 1)),
        rule("groups of 256 for A8W4", _has_other_groups, "disputed"),
        rule("upright int32", lambda c: c.weight[0].dtype is INT32 and _lies_transposed(c.weight[0]), "disputed"),
        rule("an offset for the weights", _lacks_its_offset, "disputed", on=BEFORE_THE_950),
        rule("the 950's first schemes", _is_new_on_the_950, "disputed", on=_950),
    ]  # fmt: skip
