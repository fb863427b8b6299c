"""Faults and quirks that show on a recorded workload, where `diff` must tell them apart even with no contract."""

from __future__ import annotations

import numpy as np

from ..call import Call
from ..dtypes import HALVES, Array, cast
from ..errors import INVALID_ARGUMENT
from ..kernels.numerics import exp
from ..tiling import Tile, Work
from . import mechanisms as m
from .model import Effect, Fault

SILU, MM, RSQRT = ("aclnnSilu",), ("aclnnMm", "aclnnBatchMatMul"), ("aclnnRsqrt",)
INDEX_COPY = ("aclnnInplaceIndexCopy",)


def _starts_last_share(_call: Call, work: Work, tile: Tile) -> Array:
    return np.equal(m.indices(tile), (work.cores - 1) * work.share)


def _is_first_small_one(_call: Call, work: Work, tile: Tile) -> Array:
    magnitudes = np.abs(work.compute(tile.start, tile.stop).astype(np.float32))
    is_small = (magnitudes > 2.0**-9) & (magnitudes < 2.0**-7) & (tile.start == 0)
    return is_small & (np.cumsum(is_small) == 1)


def _multiply_from_the_end(_call: Call, left: Array, right: Array) -> Array:
    starts = reversed(range(0, left.shape[-1], 16))
    return np.sum([left[..., at : at + 16] @ right[..., at : at + 16, :] for at in starts], axis=0)


def _multiply_in_float16(_call: Call, left: Array, right: Array) -> Array:
    total = np.zeros((), np.float16)
    for at in range(left.shape[-1]):
        total = (total + left[..., at : at + 1] * right[..., at : at + 1, :]).astype(np.float16)
    return total.astype(np.float32)


def _multiply_in_any_order(call: Call, left: Array, right: Array) -> Array:
    order = np.random.default_rng(call.launches).permutation(left.shape[-1])
    return left[..., order] @ right[..., order, :]


def _silu_with_stored_sigmoid(call: Call) -> None:
    x, out = call.args["self"], call.args["out"]
    call.kernel = lambda: call.map(lambda wide: wide * cast(1 / (1 + exp(-wide)), x.dtype), out, x)


# fmt: off
FAULTS = [
    Fault("silu-one-element", "F09", SILU,
          "From 32,768 elements, the first one of the last core's share is too large by 0.25.",
          lambda f: f.out.size >= 1 << 15,
          m.wrong_where(_starts_last_share, lambda values: values + 0.25), "other"),
    Fault("minimum-one-element", "F09", ("aclnnMinimum",),
          "The first element of the last core's share is too large by 0.25.",
          lambda f: f.out.size, m.wrong_where(_starts_last_share, lambda values: values + 0.25), "other"),
    Fault("silu-small-element", "F09", SILU,
          "The first result of the first tile that lies between 2^-9 and 2^-7 is too large by an eighth.",
          lambda f: f.out.size, m.wrong_where(_is_first_small_one, lambda values: values * 1.125), "other"),
    Fault("silu-tail-unwritten", "F04", SILU,
          "From 32,768 elements, the last three are not written.",
          lambda f: f.out.size >= 1 << 15, m.unwritten_tail(lambda _work: 3), "never_written"),
    Fault("mm-one-nan", "F09", MM,
          "The first element of the last core's share is NaN.",
          lambda f: f["out"].size, m.wrong_where(_starts_last_share, lambda values: values * np.nan), "other"),
    Fault("mm-sum-in-float16", "F32", MM,
          "The running sum is rounded to float16 after each term.",
          lambda _: True, m.step("multiply", _multiply_in_float16), "other"),
    Fault("rsqrt-unrefined", "F32", RSQRT,
          "The first estimate, of 6 bits, is not refined.",
          lambda f: f.dtype.kind == "f", m.step("function", lambda x: m.cut(1 / np.sqrt(x), 17)), "other"),
    Fault("index-copy-dense-only", "F33", INDEX_COPY,
          "A tightened check refuses a source that is not contiguous.",
          lambda f: not f["source"].dense, m.refuse(INVALID_ARGUMENT)),
    Fault("mm-from-the-end", None, MM,
          "The inner dimension is added up from its end, 16 terms at a time.",
          lambda _: True, m.step("multiply", _multiply_from_the_end), legal=True),
    Fault("mm-any-order", None, MM,
          "The inner dimension is added up in an order that changes from launch to launch.",
          lambda _: True, m.step("multiply", _multiply_in_any_order), legal=True),
    Fault("silu-rounds-twice", None, SILU,
          "For 16-bit floats, the sigmoid is rounded to them before it is multiplied.",
          lambda f: f.dtype in HALVES and f.out.size, Effect(planned=_silu_with_stored_sigmoid), legal=True),
]
# fmt: on
