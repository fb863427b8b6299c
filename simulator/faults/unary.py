"""Faults of the functions of one tensor."""

from __future__ import annotations

import numpy as np

from ..dtypes import FLOAT16, FLOAT32, Array
from ..errors import INVALID_ARGUMENT
from . import mechanisms as m
from .model import Fault

_TURN = np.float32(2 * np.pi)


def _softplus_blended(x: Array, beta: Array, threshold: Array) -> Array:
    """Both branches are weighted and added, so the one that overflows gives NaN though its weight is 0."""
    weight = (x * beta > threshold).astype(x.dtype)
    return weight * x + (1 - weight) * np.log(1 + np.exp(x * beta)) / beta


def _elu_with_stored_power(x: Array, alpha: Array, scale: Array, input_scale: Array) -> Array:
    power = np.exp(x * input_scale).astype(np.float16).astype(np.float32)
    return np.where(x > 0, x, (power - 1) * alpha) * scale


# fmt: off
FAULTS = [
    Fault("softplus-overflows", "F32", ("aclnnSoftplus",),
          "The power is also taken beyond the threshold, and its infinity reaches the result through a mask.",
          lambda _: True, m.step("function", _softplus_blended), "other"),
    Fault("elu-power-in-float16", "F32", ("aclnnElu",),
          "For float16, the power is rounded before 1 is subtracted, so results near 0 are lost.",
          lambda f: f.all_are(FLOAT16), m.step("function", _elu_with_stored_power), "other"),
    Fault("cos-short-reduction", "F32", ("aclnnCos",),
          "A float32 angle is reduced by a single float32 2 pi, whose error grows with each turn.",
          lambda f: f.all_are(FLOAT32), m.step("function", lambda x: np.cos(x - np.rint(x / _TURN) * _TURN)), "other"),
    Fault("leaky-relu-no-float16", "F33", ("aclnnLeakyRelu",),
          "float16 is refused.",
          lambda f: f.all_are(FLOAT16), m.refuse(INVALID_ARGUMENT)),
]
# fmt: on
