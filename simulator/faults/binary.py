"""Faults of the binary and comparison families, in places where CANN has had to mend its own."""

from __future__ import annotations

import numpy as np

from ..dtypes import COMPLEX64, FLOAT32, INT32, INT64, Array
from . import mechanisms as m
from .model import Fault, has_gaps

POW = ("aclnnPowTensorScalar",)


def _floored_in_float32(x: Array, y: Array) -> Array:
    return np.floor(x.astype(np.float32) / y.astype(np.float32)).astype(x.dtype)


def _by_half_reciprocal(x: Array, y: Array) -> Array:
    return x * (1 / y).astype(np.float16)


# fmt: off
FAULTS = [
    Fault("floor-divide-through-float", "F28", ("aclnnFloorDivides",),
          "int32 is divided in float32.",
          lambda f: f.all_are(INT32), m.step("divide", _floored_in_float32), "rounded_through"),
    Fault("divs-half-reciprocal", "F32", ("aclnnDivs",),
          "float32 is multiplied by a reciprocal that is rounded to float16, where a small one loses its digits.",
          lambda f: f.all_are(FLOAT32), m.step("divide", _by_half_reciprocal), "other"),
    Fault("pow-one-by-logarithm", "F32", POW,
          "The exponent 1 goes through a logarithm, so a negative base gives NaN.",
          lambda f: f.all_are(FLOAT32) and f["exponent"].value == 1,
          m.step("power", lambda x: np.exp(np.log(x))), "other"),
    Fault("pow-complex-square", "F32", POW,
          "The exponent 2 sends complex64 to the kernel for real squares, which squares each part.",
          lambda f: f.all_are(COMPLEX64) and f["exponent"].value == 2,
          m.step("power", lambda x: x.real**2 + 1j * x.imag**2), "other"),
    Fault("gt-scalar-read-as-dense", "F19", ("aclnnGtScalar",),
          "A tensor with gaps is sent to the kernel that takes only dense ones.",
          lambda f: has_gaps(f.x), m.as_dense("self"), "read_as_dense"),
    Fault("eq-int64-through-float", "F28", ("aclnnEqTensor",),
          "int64 is promoted to float32, where large neighbours are equal.",
          lambda f: f.dtype is INT64 and f["other"].dtype is INT64,
          m.step("compare", lambda x, y: x.astype(np.float32) == y.astype(np.float32)), "other"),
]
# fmt: on
