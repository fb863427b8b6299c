"""Faults of the gradients of activations."""

from __future__ import annotations

import numpy as np

from ..dtypes import FLOAT32, INT8, Array
from . import mechanisms as m
from .model import Fault

THRESHOLD = ("aclnnThresholdBackward",)


def _gelu_gradient_unguarded(grad: Array, x: Array) -> Array:
    power = np.exp(-x * (1.5957691 + 0.07135482 * x * x))
    gate = 1 / (1 + power)
    return grad * (gate + power * gate * gate * x * (1.5957691 + 0.21406445 * x * x))


# fmt: off
FAULTS = [
    Fault("threshold-backward-unsigned", "F32", THRESHOLD,
          "With a threshold other than 0, int8 is widened as if it had no sign.",
          lambda f: f.all_are(INT8) and f["threshold"].value != 0,
          m.step("function", lambda grad, x, threshold: np.where(x.view(np.uint8) > threshold, grad, 0)), "other"),
    Fault("threshold-backward-inclusive", "F32", THRESHOLD,
          "The gradient of float32 also passes where the input equals the threshold.",
          lambda f: f.all_are(FLOAT32),
          m.step("function", lambda grad, x, threshold: np.where(x < threshold, np.float32(0), grad)), "other"),
    Fault("gelu-backward-overflows", "F32", ("aclnnGeluBackward",),
          "Below about -10, an infinite power meets a gate of 0, and the NaN is not replaced.",
          lambda _: True, m.step("function", _gelu_gradient_unguarded), "other"),
]
# fmt: on
