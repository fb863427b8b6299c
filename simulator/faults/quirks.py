"""What hardware may legally do otherwise than the simulator does. None of it may fail a case."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import BOOL, FLOAT16, FLOAT32, FLOATS, HALVES, INT64, UINT8, Array, DType, bits, cast, promote
from ..hardware import BLOCK
from ..kernels.matmul import partial_products
from ..tiling import Tile, Work
from . import mechanisms as m
from .model import (
    ADD,
    ADD_UP_ROWS,
    ADDS,
    CAST,
    CLAMP,
    CORE,
    FOREACH,
    INPLACE_CLAMP,
    LAYER_NORM,
    MATMUL,
    MEAN,
    RMS_NORM,
    SOFTMAX,
    SUM,
    Effect,
    Facts,
    Fault,
)


def _quirk(name: str, ops: tuple[str, ...], description: str, when: Callable[[Facts], object], effect: Effect) -> Fault:
    return Fault(name, None, ops, description, when, effect, legal=True)


def _slack(out: Tensor) -> tuple[int, int]:
    elements = math.prod(out.storage_shape)
    end = -(-elements * out.dtype.bits // 8)
    return (end, m.round_up(end, BLOCK)) if out.dense and out.reach[1] == elements else (0, 0)


def _other_payload(_call: Call, _work: Work, _tile: Tile, values: Array) -> Array:
    bits(values)[np.isnan(values)] = np.iinfo(bits(values).dtype).max
    return values


def _zeros_meet(call: Call, work: Work, tile: Tile) -> Array:
    tensors = call.tensors[:2]
    common = promote(tensors[0].dtype, tensors[1].dtype) or FLOAT32
    x, bound = (cast(m.operand(call, tensor.name, work, tile), common) for tensor in tensors)
    return (x == 0) & (bound == 0) & (np.signbit(x) != np.signbit(bound))


def _grow_workspace(call: Call) -> None:
    if call.kernel:
        call.workspace_size += 1 << 20


def _every_third(change: Callable[[Array], Array]) -> Effect:
    """Moves some results, but not zeros, infinities or those so small that a relative error means little."""

    def move(values: Array) -> Array:
        return np.where(np.isfinite(values) & (np.abs(values) > 2.0**-100), change(values), values)

    return m.wrong_where(lambda _call, _work, tile: m.indices(tile) % 3 == 0, move)


def _through_float16(scalars: list[Scalar]) -> list[Scalar]:
    """They become float32, since an integer dtype could not hold the infinity that a large one is rounded to."""
    return [Scalar(FLOAT32.code, cast(scalar.to(FLOAT16), FLOAT32).tobytes()) for scalar in scalars]


def _has_no_float32_operand(f: Facts) -> bool:
    operands = (f[name] for name in ("input", "weightOptional", "biasOptional"))
    return all(tensor is None or tensor.dtype in HALVES for tensor in operands)


def _rounded_to_input(call: Call, statistic: Array) -> Array:
    return cast(cast(statistic, call.tensors[0].dtype), FLOAT32)


def _through_half_to_uint8(_call: Call, values: Array, _dtype: DType) -> Array:
    halves = cast(values.astype(np.int32), FLOAT16, saturate=True)
    return halves.astype(np.int32).astype(np.uint8)


def _multiply_in_any_order(call: Call, left: Array, right: Array) -> Array:
    products = [first @ second for first, second in partial_products(left, right)]
    turn = call.launches % len(products)
    return sum(products[turn + 1 :] + products[:turn], products[turn])


# fmt: off
FAULTS = [
    _quirk("block-stores", CORE,
           "An output that ends with its storage is stored in whole blocks, into the slack behind it.",
           lambda _: True, m.scribble(_slack)),
    _quirk("nan-payload", CORE,
           "Every NaN in a result has another sign and payload.",
           lambda f: f.out.dtype in FLOATS, Effect(result=_other_payload)),
    _quirk("zero-tie", CLAMP + INPLACE_CLAMP,
           "Where +0 meets -0, the other one is chosen.",
           lambda f: f.out.dtype in FLOATS, m.wrong_where(_zeros_meet, np.negative)),
    _quirk("half-scalar", FOREACH,
           "On A2 and A3, the scalars for float16 tensors are rounded to float16 before they are added.",
           lambda f: f.product in ("A2", "A3") and f.dtype is FLOAT16 and f["scalars"],
           m.argument("scalars", _through_float16)),
    _quirk("large-workspace", CORE,
           "Every kernel asks for another MiB of workspace, and writes all of it.",
           lambda _: True, Effect(planned=_grow_workspace)),
    # The runtime acts on this one itself, since it must report the mode.
    _quirk("saturation", CORE,
           "The device starts in saturation mode: arithmetic gives the largest finite value for infinity, 0 for NaN.",
           lambda _: False, Effect()),
    _quirk("drift", FOREACH,
           "Every third float32 result moves by one ULP.",
           lambda f: f.dtype is FLOAT32, _every_third(lambda values: np.nextafter(values, np.float32(0)))),
    _quirk("coarser", FOREACH,
           "Every third float32 result moves by half of a relative allowance of 2^-10.",
           lambda f: f.dtype is FLOAT32, _every_third(lambda values: values * np.float32(1 - 2.0**-11))),
    _quirk("sum-in-turn", SUM + MEAN + SOFTMAX + LAYER_NORM + RMS_NORM + ADD_UP_ROWS,
           "Each lane adds up its share of a whole row in turn, in the working precision.",
           lambda f: f.dtype.kind == "f" and f.out.dtype.kind == "f",
           m.step("sum", lambda rows: m.add_in_turn(rows, rows.dtype))),
    _quirk("matmul-any-order", MATMUL,
           "Partial products are added in an order that changes from launch to launch.",
           lambda _: True, m.step("multiply", _multiply_in_any_order)),
    _quirk("hf32-cut", MATMUL,
           "Where HF32 is allowed, operands are cut to it instead of rounded.",
           lambda f: f.all_are(FLOAT32) and f["cubeMathType"] in (1, 3),
           Effect(load=lambda _call, _tensor, values: m.cut(values, 13))),
    _quirk("bool-two", (*ADD, *ADDS, "aclnnInplaceAdd", "aclnnInplaceAdds"),
           "Before the 950, true and true leave the byte 2 in a bool output.",
           lambda f: f.adds_bools_as_int8 and f.out.dtype is BOOL, m.bools_added_as_int8()),
    _quirk("rounded-mean", LAYER_NORM,
           "Before the 950, where no operand is float32, the mean and rstd are rounded to 16 bits before their use.",
           lambda f: f.product != "950" and _has_no_float32_operand(f), m.step("statistic", _rounded_to_input)),
    _quirk("narrowing-through-half", CAST,
           "On the 910, int64 reaches uint8 through float16.",
           lambda f: f.product == "910" and f.dtype is INT64 and f["dtype"] is UINT8,
           m.step("convert", _through_half_to_uint8)),
]
# fmt: on
