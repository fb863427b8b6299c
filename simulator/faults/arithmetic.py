"""Faults of the precision of arithmetic: class F32."""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, Array
from ..kernels.matmul import multiply, to_hf32
from . import mechanisms as m
from .model import (
    CLAMP,
    DIV,
    EXP,
    FOREACH,
    GELU,
    LAYER_NORM,
    MATMUL,
    REPLICATION,
    RMS_NORM,
    SOFTMAX,
    SUM,
    TANH,
    Effect,
    Fault,
)


def _multiply_in_halves(_call: Call, left: Array, right: Array) -> Array:
    total = np.zeros((), np.float16)
    for at in range(0, left.shape[-1], 16):
        total = (total + left[..., at : at + 16] @ right[..., at : at + 16, :]).astype(np.float16)
    return total.astype(np.float32)


def _gelu_by_erf(x: Array) -> Array:
    """With Abramowitz and Stegun's 7.1.26."""
    t = 1 / (1 + np.float32(0.3275911 / math.sqrt(2)) * np.abs(x))
    series = np.polyval(np.array([1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0], x.dtype), t)
    tail = series * np.exp(-x * x / 2) / 2
    return x * np.where(x < 0, tail, 1 - tail)


def _variance_in_one_pass(_call: Call, x: Array, mean: Array, count: int) -> Array:
    return np.maximum(np.square(x).mean(tuple(range(-count, 0)), keepdims=True) - np.square(mean), 0)


def _unbiased_variance(_call: Call, x: Array, _mean: Array, count: int) -> Array:
    return x.var(tuple(range(-count, 0)), ddof=1, keepdims=True)


def _summed_in_float16(call: Call, _tensor: Tensor, values: Array) -> Array:
    """The left border, already added up one element at a time."""
    left = call.args["padding"][0]
    summed = values.copy()
    summed[..., :left] = 0
    summed[..., 0] = np.cumsum(values[..., :left], axis=-1, dtype=np.float16)[..., -1]
    return summed


# fmt: off
FAULTS = [
    Fault("clamp-by-arithmetic", "F32", CLAMP,
          "The minimum with a one-element float32 bound is computed as x - max(x - bound, 0).",
          lambda f: f.all_are(FLOAT32) and f["max"].size == 1,
          m.computed_as(lambda x, bound: x - np.maximum(x - bound, 0), "self", "max"), "other"),
    Fault("foreach-sum-through-bfloat16", "F32", FOREACH,
          "In lists of more than one member, float32 sums pass through bfloat16.",
          lambda f: f.dtype is FLOAT32 and len(f["x"]) > 1,
          m.rounded_through(BFLOAT16), "rounded_through"),
    Fault("replication-double-through-float", "F32", REPLICATION,
          "float64 of rank 2 is sent to the float32 kernel.",
          lambda f: f.dtype is FLOAT64 and f.x.rank == 2,
          m.rounded_through(FLOAT32), "rounded_through"),
    Fault("sum-in-float16", "F32", SUM,
          "The lanes add up float16 in float16.",
          lambda f: f.all_are(FLOAT16), m.step("sum", lambda rows: m.add_in_turn(rows, np.float16)), "other"),
    Fault("matmul-sum-in-float16", "F32", MATMUL,
          "The partial products of float16 are added in float16.",
          lambda f: f.all_are(FLOAT16), m.step("multiply", _multiply_in_halves), "other"),
    Fault("matmul-always-hf32", "F32", MATMUL,
          "float32 is rounded to HF32 although cubeMathType says to keep it.",
          lambda f: f.dtype is FLOAT32 and f["cubeMathType"] == 0,
          m.step("multiply", lambda call, left, right: multiply(call, to_hf32(left), to_hf32(right))), "other"),
    Fault("softmax-no-maximum", "F32", SOFTMAX,
          "The maximum of a row is not subtracted.",
          lambda _: True, m.step("maximum", lambda x, _axes, keepdims: x.dtype.type(0)), "other"),
    Fault("layer-norm-one-pass", "F32", LAYER_NORM,
          "The variance of float32 is the mean of the squares less the square of the mean.",
          lambda f: f.all_are(FLOAT32), m.step("variance", _variance_in_one_pass), "other"),
    Fault("layer-norm-unbiased", "F32", LAYER_NORM,
          "The variance of float16 is divided by one less than the length.",
          lambda f: f.all_are(FLOAT16), m.step("variance", _unbiased_variance), "other"),
    Fault("rms-norm-epsilon-outside", "F32", RMS_NORM,
          "epsilon is added to the root instead of under it.",
          lambda _: True, m.step("inverse root", lambda squares, eps: 1 / (np.sqrt(squares) + np.float32(eps))),
          "other"),
    Fault("gelu-erf-form", "F32", GELU,
          "float32 uses the erf form, where the page gives the tanh form.",
          lambda f: f.all_are(FLOAT32), m.step("function", _gelu_by_erf), "other"),
    Fault("tanh-overflows", "F32", TANH,
          "The operand is not clamped, so a large one gives infinity over infinity.",
          lambda f: f.all_are(FLOAT32),
          m.step("function", lambda x: (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)), "other"),
    Fault("exp-high", "F32", EXP,
          "float16 results are 0.5% too high.",
          lambda f: f.all_are(FLOAT16), m.step("function", lambda x: np.exp(x) * np.float32(1.005)), "other"),
    Fault("div-coarse-reciprocal", "F32", DIV,
          "float32 is multiplied by a reciprocal of 8 bits that is not refined.",
          lambda f: f.all_are(FLOAT32), m.step("divide", lambda x, y: x * m.cut(1 / y, 15)), "other"),
    Fault("replication-backward-half-sum", "F32", ("aclnnReplicationPad1dBackward",),
          "A float16 left border is added up in float16, where a long sum stops growing.",
          lambda f: f.dtype is FLOAT16 and f.pads[0] > 1,
          Effect(load=_summed_in_float16), "other"),
]
# fmt: on
