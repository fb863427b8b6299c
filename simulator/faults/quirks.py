"""What hardware may legally do otherwise than the simulator does. None of it may fail a case."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import FLOAT16, FLOAT32, FLOATS, Array, bits, cast, promote
from ..hardware import BLOCK
from ..tiling import Tile, Work
from . import mechanisms as m
from .model import CLAMP, FIRST_SIX, FOREACH, INPLACE_CLAMP, Effect, Facts, Fault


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


def _as_float16(scalars: list[Scalar]) -> list[Scalar]:
    """They stay float16, since an integer dtype could not hold the infinity that a large one becomes."""
    return [Scalar(FLOAT16.code, scalar.to(FLOAT16).tobytes()) for scalar in scalars]


# fmt: off
FAULTS = [
    _quirk("block-stores", FIRST_SIX,
           "An output that ends with its storage is stored in whole blocks, into the slack behind it.",
           lambda _: True, m.scribble(_slack)),
    _quirk("nan-payload", FIRST_SIX,
           "Every NaN in a result has another sign and payload.",
           lambda f: f.out.dtype in FLOATS, Effect(result=_other_payload)),
    _quirk("zero-tie", CLAMP + INPLACE_CLAMP,
           "Where +0 meets -0, the other one is chosen.",
           lambda f: f.out.dtype in FLOATS, m.wrong_where(_zeros_meet, np.negative)),
    _quirk("half-scalar", FOREACH,
           "On A2 and A3, the scalars for float16 tensors are rounded to float16 before they are added.",
           lambda f: f.product in ("A2", "A3") and f.dtype is FLOAT16 and f["scalars"],
           m.argument("scalars", _as_float16)),
    _quirk("large-workspace", FIRST_SIX,
           "Every kernel asks for another MiB of workspace, and writes all of it.",
           lambda _: True, Effect(planned=_grow_workspace)),
    # The runtime acts on this one itself, since it must report the mode.
    _quirk("saturation", FIRST_SIX,
           "The device starts in saturation mode: arithmetic gives the largest finite value for infinity, 0 for NaN.",
           lambda _: False, Effect()),
    _quirk("drift", FOREACH,
           "Every third float32 result moves by one ULP.",
           lambda f: f.dtype is FLOAT32, _every_third(lambda values: np.nextafter(values, np.float32(0)))),
    _quirk("coarser", FOREACH,
           "Every third float32 result moves by half of a relative allowance of 2^-10.",
           lambda f: f.dtype is FLOAT32, _every_third(lambda values: values * np.float32(1 - 2.0**-11))),
]
# fmt: on
