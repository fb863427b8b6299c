"""Faults of reductions, scans, the softmax and norm operators beside them, and losses."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, Array, cast
from ..kernels.numerics import LANES, add_rows
from . import mechanisms as m
from .model import SOFTMAX_GRADIENTS, VECTOR_NORMS, Effect, Fault


def _whole_repeats(rows: Array) -> Array:
    return rows[..., : rows.shape[-1] // LANES * LANES] if rows.shape[-1] > LANES else rows


def _last_as_its_neighbour(_call: Call, _tensor: Tensor, values: Array) -> Array:
    seen = values.copy()
    seen[..., -1] = seen[..., -2]
    return seen


def _open_at_the_top(values: Array, bins: int, low: Array, high: Array) -> Array:
    inside = values[(values >= low) & (values < high)]
    return np.bincount(((inside - low) * bins / (high - low)).astype(np.int64).clip(0, bins - 1), minlength=bins)


_WITHOUT_TAIL = m.step("sum", lambda rows: add_rows(_whole_repeats(rows)))

# fmt: off
FAULTS = [
    Fault("logical-through-half", "F29", ("aclnnAll", "aclnnAny"),
          "float32 is compared with zero as float16, so a small number counts as false.",
          lambda f: f.dtype is FLOAT32, m.step("truth", lambda values: cast(values, FLOAT16) != 0), "other"),
    Fault("extreme-misses-last", "F04", ("aclnnAll", "aclnnAny", "aclnnMax"),
          "The last element of a row longer than a repeat is not read.",
          lambda f: f.x.shape[-1] > LANES, Effect(load=_last_as_its_neighbour), "other"),
    Fault("norm-lone-keeps-sign", "F19", VECTOR_NORMS,
          "Where each result has one term, that is copied with its sign.",
          lambda f: f.x.size == f.out.size, m.step("magnitude", np.positive), "other"),
    Fault("histc-open-at-the-top", "F28", ("aclnnHistc",),
          "Elements that equal the upper bound are not counted.",
          lambda _: True, m.step("count", _open_at_the_top), "other"),
    Fault("cumsum-carry-lost", "F04", ("aclnnCumsum",),
          "A tile of float32 does not get the sum of those before it.",
          lambda f: f.all_are(FLOAT32), m.step("carry", np.zeros_like), "other"),
    Fault("softmax-gradient-tail-dropped", "F04", SOFTMAX_GRADIENTS,
          "The sum along a float32 row loses what follows its last whole repeat.",
          lambda f: f.all_are(FLOAT32), _WITHOUT_TAIL, "other"),
    Fault("log-softmax-no-maximum", "F32", ("aclnnLogSoftmax", "aclnnSoftmaxCrossEntropyWithLogits"),
          "The maximum of a row is not subtracted.",
          lambda _: True, m.step("maximum", lambda x, _axes, keepdims: x.dtype.type(0)), "other"),
    Fault("layer-norm-gradient-coarse-sum", "F32", ("aclnnLayerNormBackward",),
          "The terms of a float32 sum are rounded to bfloat16.",
          lambda f: f.all_are(FLOAT32),
          m.step("sum", lambda rows: add_rows(cast(cast(rows, BFLOAT16), FLOAT32))), "other"),
    Fault("group-norm-no-epsilon", "F32", ("aclnnGroupNorm",),
          "eps does not reach the kernel, which uses 1e-5.",
          lambda _: True, m.step("inverse root", lambda variance, _eps: 1 / np.sqrt(variance + np.float32(1e-5))),
          "other"),
    Fault("nll-ignores-no-class", "F28", ("aclnnNLLLoss", "aclnnNLLLossBackward"),
          "ignoreIndex does not reach the kernel, which passes over negative targets only.",
          lambda _: True, m.step("counts", lambda labels, _ignored: labels >= 0), "other"),
    Fault("nll-mean-of-samples", "F32", ("aclnnNLLLoss",),
          "The mean is divided by the number of samples, and not by their weight.",
          lambda _: True, m.step("divisor", lambda call, _total: np.float32(call.args["target"].size)), "other"),
]
# fmt: on
