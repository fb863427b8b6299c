"""Faults and legal quirks of the operators that round: sums, norms, products, functions and casts."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32, INT64, UINT8, Array, DType
from ..kernels.matmul import multiply, partial_products, to_hf32
from ..kernels.numerics import LANES, ROW_TILE, add_rows
from . import mechanisms as m
from .model import Effect, Facts, Fault

ADD, ADDS, MUL, DIV = ("aclnnAdd",), ("aclnnAdds",), ("aclnnMul",), ("aclnnDiv",)
EXP, LOG, SQRT, TANH = ("aclnnExp",), ("aclnnLog",), ("aclnnSqrt",), ("aclnnTanh",)
SIGMOID, GELU, CAST = ("aclnnSigmoid",), ("aclnnGelu",), ("aclnnCast",)
CAT, WHERE, NONZERO = ("aclnnCat",), ("aclnnSWhere",), ("aclnnNonzero",)
SUM, MEAN, SOFTMAX = ("aclnnReduceSum",), ("aclnnMean",), ("aclnnSoftmax",)
LAYER_NORM, RMS_NORM, MATMUL = ("aclnnLayerNorm",), ("aclnnRmsNorm",), ("aclnnMatmul",)


def _step(name: str, replacement: Callable[..., Any]) -> Effect:
    return Effect(steps={name: replacement})


def _all_are(dtype: DType) -> Callable[[Facts], bool]:
    return lambda f: all(tensor.dtype is dtype for tensor in f.call.tensors)


def _without_tail(unit: int) -> Effect:
    """Rows longer than the unit lose what is left over after the last whole one."""
    return _step("sum", lambda rows: add_rows(rows[..., : rows.shape[-1] // unit * unit or None]))


def _add_in_turn(rows: Array, dtype: Any) -> Array:
    """Each lane has one accumulator for the whole row."""
    padding = np.zeros((*rows.shape[:-1], -rows.shape[-1] % LANES), dtype)
    lanes = np.concatenate([rows.astype(dtype), padding], -1).reshape(*rows.shape[:-1], -1, LANES)
    return np.cumsum(lanes, -2, dtype)[..., -1, :].astype(rows.dtype).sum(-1)


def _multiply_in_halves(_call: Call, left: Array, right: Array) -> Array:
    total = np.zeros((), np.float16)
    for at in range(0, left.shape[-1], 16):
        total = (total + left[..., at : at + 16] @ right[..., at : at + 16, :]).astype(np.float16)
    return total.astype(np.float32)


def _multiply_whole_blocks(call: Call, left: Array, right: Array) -> Array:
    inner = left.shape[-1] // 16 * 16
    return multiply(call, left[..., :inner], right[..., :inner, :])


def _multiply_in_any_order(call: Call, left: Array, right: Array) -> Array:
    products = [first @ second for first, second in partial_products(left, right)]
    turn = call.launches % len(products)
    return sum(products[turn + 1 :] + products[:turn], products[turn])


def _cut(values: Array, bits: int) -> Array:
    """Clear the low bits of finite float32."""
    cut = (np.array(values, np.float32).view(np.uint32) >> np.uint32(bits) << np.uint32(bits)).view(np.float32)
    return np.where(np.isfinite(values), cut, values)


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


# fmt: off
FAULTS = [
    Fault("sum-tail-dropped", "F04", SUM,
          "A float32 row longer than a tile loses what follows its last whole tile.",
          _all_are(FLOAT32), _without_tail(ROW_TILE), "other"),
    Fault("mean-tail-dropped", "F04", MEAN,
          "A float16 row loses what follows its last whole repeat.",
          _all_are(FLOAT16), _without_tail(LANES), "other"),
    Fault("rms-norm-tail-dropped", "F04", RMS_NORM,
          "The sum of squares of a bfloat16 row loses what follows its last whole repeat.",
          lambda f: f.dtype is BFLOAT16, _without_tail(LANES), "other"),
    Fault("matmul-tail-dropped", "F04", MATMUL,
          "An inner dimension over 256 loses what follows its last whole block of 16.",
          lambda f: f.x.shape[-1] > 256, _step("multiply", _multiply_whole_blocks), "other"),
    Fault("sigmoid-tail-zero", "F04", SIGMOID,
          "Beyond 65,536 bfloat16 elements, the last partial block is zero.",
          lambda f: f.dtype is BFLOAT16 and f.x.size > 65536,
          m.wrong_where(lambda _call, work, tile: m.indices(tile) >= work.size // 16 * 16, np.zeros_like),
          "tensor_tail"),
    Fault("cat-strides-ignored", "F19", CAT,
          "The members of a list of three are read as if they were dense.",
          lambda f: len(f["tensors"]) == 3 and all(min(member.strides) > 0 for member in f["tensors"]),
          m.as_dense("tensors"), "read_as_dense"),
    Fault("add-int64-through-double", "F28", ADD,
          "int64 sums pass through float64.",
          _all_are(INT64), m.results(lambda values: values.astype(np.float64)), "rounded_through"),
    Fault("mul-int32-through-float", "F28", MUL,
          "int32 products pass through float32.",
          _all_are(INT32), m.rounded_through(FLOAT32), "rounded_through"),
    Fault("nonzero-low-half", "F28", NONZERO,
          "Only the low 32 bits of an int64 are compared with zero.",
          lambda f: f.dtype is INT64, _step("truth", lambda values: values.astype(np.int32) != 0), "other"),
    Fault("adds-alpha-ignored", "F29", ADDS,
          "For bfloat16, alpha is taken for 1.",
          _all_are(BFLOAT16), m.scalars("alpha", lambda _scalar: 1), "other"),
    Fault("cast-truncates", "F29", CAST,
          "float32 is cut to bfloat16 instead of rounded.",
          lambda f: f.dtype is FLOAT32 and f["dtype"] is BFLOAT16,
          _step("convert", lambda call, values, dtype: call.cast(_cut(values, 16), dtype)), "other"),
    Fault("cast-rounds-to-integer", "F29", CAST,
          "float16 is rounded to the nearest int32 instead of toward zero.",
          lambda f: f.dtype is FLOAT16 and f["dtype"] is INT32,
          _step("convert", lambda call, values, dtype: call.cast(np.rint(np.nan_to_num(values)), dtype)), "other"),
    Fault("where-low-bit", "F29", WHERE,
          "Only the lowest bit of a uint8 condition counts.",
          lambda f: f.dtype is UINT8, _step("truth", lambda mask: mask & 1 != 0), "other"),
    Fault("sqrt-negative-to-zero", "F30", SQRT,
          "A negative float16 is clamped to 0, so no NaN results.",
          _all_are(FLOAT16), _step("function", lambda x: np.sqrt(np.maximum(x, 0))), "only_special_values"),
    Fault("log-zero-finite", "F30", LOG,
          "A float32 is raised to 1e-30 first, so the logarithm of 0 is finite.",
          _all_are(FLOAT32), _step("function", lambda x: np.log(np.where((x >= 0) & (x < 1e-30), 1e-30, x))),
          "only_special_values"),
    Fault("sum-in-float16", "F32", SUM,
          "The lanes add up float16 in float16.",
          _all_are(FLOAT16), _step("sum", lambda rows: _add_in_turn(rows, np.float16)), "other"),
    Fault("matmul-sum-in-float16", "F32", MATMUL,
          "The partial products of float16 are added in float16.",
          _all_are(FLOAT16), _step("multiply", _multiply_in_halves), "other"),
    Fault("matmul-always-hf32", "F32", MATMUL,
          "float32 is rounded to HF32 although cubeMathType says to keep it.",
          lambda f: f.dtype is FLOAT32 and f["cubeMathType"] == 0,
          _step("multiply", lambda call, left, right: multiply(call, to_hf32(left), to_hf32(right))), "other"),
    Fault("softmax-no-maximum", "F32", SOFTMAX,
          "The maximum of a row is not subtracted.",
          lambda _: True, _step("maximum", lambda x, _axes, keepdims: x.dtype.type(0)), "other"),
    Fault("layer-norm-one-pass", "F32", LAYER_NORM,
          "The variance of float32 is the mean of the squares less the square of the mean.",
          _all_are(FLOAT32), _step("variance", _variance_in_one_pass), "other"),
    Fault("layer-norm-unbiased", "F32", LAYER_NORM,
          "The variance of float16 is divided by one less than the length.",
          _all_are(FLOAT16), _step("variance", _unbiased_variance), "other"),
    Fault("rms-norm-epsilon-outside", "F32", RMS_NORM,
          "epsilon is added to the root instead of under it.",
          lambda _: True, _step("inverse root", lambda squares, eps: 1 / (np.sqrt(squares) + np.float32(eps))),
          "other"),
    Fault("gelu-erf-form", "F32", GELU,
          "float32 uses the erf form, where the page gives the tanh form.",
          _all_are(FLOAT32), _step("function", _gelu_by_erf), "other"),
    Fault("tanh-overflows", "F32", TANH,
          "The operand is not clamped, so a large one gives infinity over infinity.",
          _all_are(FLOAT32), _step("function", lambda x: (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1)), "other"),
    Fault("exp-high", "F32", EXP,
          "float16 results are 0.5% too high.",
          _all_are(FLOAT16), _step("function", lambda x: np.exp(x) * np.float32(1.005)), "other"),
    Fault("div-coarse-reciprocal", "F32", DIV,
          "float32 is multiplied by a reciprocal of 8 bits that is not refined.",
          _all_are(FLOAT32), _step("divide", lambda x, y: x * _cut(1 / y, 15)), "other"),

    Fault("sum-in-turn", None, SUM + MEAN + SOFTMAX + LAYER_NORM + RMS_NORM,
          "Each lane adds up its share of a whole row in turn, in the working precision.",
          lambda f: f.dtype.kind == "f" and f.out.dtype.kind == "f",
          _step("sum", lambda rows: _add_in_turn(rows, rows.dtype)), legal=True),
    Fault("matmul-any-order", None, MATMUL,
          "Partial products are added in an order that changes from launch to launch.",
          lambda _: True, _step("multiply", _multiply_in_any_order), legal=True),
    Fault("hf32-cut", None, MATMUL,
          "Where HF32 is allowed, operands are cut to it instead of rounded.",
          lambda f: _all_are(FLOAT32)(f) and f["cubeMathType"] in (1, 3),
          Effect(load=lambda _call, _tensor, values: _cut(values, 13)), legal=True),
]
# fmt: on
