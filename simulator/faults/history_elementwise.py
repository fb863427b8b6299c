"""Bugs that were fixed in CANN's elementwise operators, foreach arithmetic and optimizer, each on its own route.

Where a fix does not say which values went wrong, the effect is a model. Patterns are model-labelled.
"""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, BOOL, COMPLEX64, FLOAT32, FLOAT64, HALVES, INT8, UINT8, Array, cast
from ..errors import AI_CPU_EXCEPTION, INNER_NULL, TILING_ERROR
from ..tiling import Tile, Work
from . import mechanisms as m
from .history_products import on_a2_or_a3
from .model import Effect, Facts, Fault

_ADAMW, _ADD_LIST = ("aclnnApplyAdamWV2",), ("aclnnForeachAddListV2",)


def _input_where_product_is_nan(call: Call, work: Work, tile: Tile, values: Array) -> Array:
    x = m.operand(call, "self", work, tile)
    is_undecided = np.isnan(cast(x, FLOAT32) * call.args["beta"].to(FLOAT32))
    return np.where(is_undecided, cast(x, work.out.dtype), values)


def _leaves_a_conversion_to_the_ai_cpu(f: Facts) -> bool:
    base, exponent = f["self"].dtype, f["exponent"].dtype
    if exponent is BOOL:
        is_wide = base.size >= 8
    else:
        is_wide = "c" in (base.kind, exponent.kind) or (exponent is FLOAT64 and f.out.dtype is not FLOAT32)
    return on_a2_or_a3(f) and is_wide and bool({base, exponent} & {BOOL, BFLOAT16}) and f["self"].value != 1


def _divides_by_a_narrowed_scalar(f: Facts) -> bool:
    divisor = f["other"].dtype
    is_true_division = divisor.kind in "iu" or (divisor is FLOAT64 and not f.x.dense)
    return f.product == "950" and f.dtype in HALVES and is_true_division


def _by_narrowed_scalar(call: Call, work: Work, tile: Tile, _values: Array) -> Array:
    first = call.tensors[0]
    divisor = cast(call.args["other"].to(first.dtype), FLOAT32)
    return cast(cast(m.operand(call, first.name, work, tile), FLOAT32) / divisor, work.out.dtype)


def _starts_a_surplus_core(f: Facts) -> bool:
    total = sum(member.size for member in f["x1"])
    cores = min(f.chip.cores, math.ceil(total / 1024))
    share = m.round_up(math.ceil(total / cores), 32)
    return f.product == "950" and math.ceil(total / share) < cores


def _run_again(call: Call) -> None:
    if call.kernel:
        call.kernel()


def _shape_for_tiling(member: Tensor) -> tuple[int, ...]:
    """A strided member is copied first. A dense one keeps its storage, however large."""
    return member.storage_shape if member.dense and member.size else member.shape


def _pairs_differ_in_storage(f: Facts) -> bool:
    pairs = zip(f["x1"], f["x2"], strict=True)
    return any(_shape_for_tiling(one) != _shape_for_tiling(other) for one, other in pairs)


def _writes_into_a_larger_storage(f: Facts) -> bool:
    return f.product == "950" and any(0 < member.size < math.prod(member.storage_shape) for member in f["out"])


# fmt: off
FAULTS = [
    # ops-nn 693692d40
    Fault("fixed-threshold-backward-bytes", "F33", ("aclnnThresholdBackward",),
          "With a threshold other than 0, 8-bit integers take a conversion to float32 that the core lacks.",
          lambda f: f.product == "950" and f.dtype in (INT8, UINT8) and f["threshold"].to(FLOAT32) != 0,
          m.wrong_where(lambda *_: True), "constant", soc="950"),
    # ops-nn 45e1b8c37
    Fault("fixed-softplus-nan-product", "F30", ("aclnnSoftplus",),
          "Where beta times x is NaN, as for 0 and infinity, x is passed on.",
          lambda f: f.product == "950", Effect(result=_input_where_product_is_nan), "only_special_values", soc="950"),
    # ops-math 806a577c3
    Fault("fixed-abs-complex-unscaled", "F32", ("aclnnAbs",),
          "The parts of complex64 are squared unscaled, so large ones overflow and small ones vanish.",
          lambda f: f.product == "950" and f.dtype is COMPLEX64,
          m.step("function", lambda z: np.sqrt(z.real * z.real + z.imag * z.imag)), "other", soc="950"),
    # ops-math b783bd481
    Fault("fixed-pow-unconverted-exponent", "F33", ("aclnnPowScalarTensor",),
          "Where the AI CPU computes the power, a bfloat16 or bool operand reaches it unconverted, and it fails.",
          _leaves_a_conversion_to_the_ai_cpu, m.device_exception(AI_CPU_EXCEPTION)),
    # ops-math 672c12fd7
    Fault("fixed-divs-narrowed-scalar", "F29", ("aclnnDivs", "aclnnInplaceDivs"),
          "An integer divisor, or a float64 one of a strided tensor, takes the tensor's 16 bits, and may overflow.",
          _divides_by_a_narrowed_scalar, Effect(result=_by_narrowed_scalar), "other", soc="950"),
    # ops-nn 5b7d2d528
    Fault("fixed-foreach-add-list-twice", "F09", _ADD_LIST,
          "If rounding the shares up leaves a core nothing, it does the whole list again, which shows in place.",
          _starts_a_surplus_core, Effect(after=_run_again), "other", soc="950"),
    # ops-nn 7078f4bfa and dcc68ee6c
    Fault("fixed-foreach-unequal-storages", "F21", (*_ADD_LIST, "aclnnForeachLerpScalar"),
          "Tiling compares the storages of dense members, and refuses a pair of which one is part of a larger buffer.",
          _pairs_differ_in_storage, m.refuse(TILING_ERROR)),
    # ops-nn 1719d1ff0
    Fault("fixed-foreach-mul-output-slice", "F21", ("aclnnForeachMulScalarV2",),
          "Tiling refuses a member of out that is part of a larger buffer.",
          _writes_into_a_larger_storage, m.refuse(INNER_NULL), soc="950"),
    # ops-nn 01026adf2
    Fault("fixed-adamw-step-slice", "F21", _ADAMW,
          "Tiling refuses a step that is one element of a larger buffer.",
          lambda f: math.prod(f["step"].storage_shape) > 1, m.refuse(INNER_NULL)),
    # ops-nn db2528cd2
    Fault("fixed-adamw-step-of-rank-2", "F23", _ADAMW,
          "Tiling refuses a step whose one element has two or more dimensions.",
          lambda f: on_a2_or_a3(f) and f["step"].rank > 1, m.refuse(INNER_NULL)),
]
# fmt: on
