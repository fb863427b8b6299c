"""Faults of the matrix products."""

from __future__ import annotations

import numpy as np

from ..dtypes import FLOAT16, Array
from . import mechanisms as m
from .model import Fault, transposed

MM, BMM, ADDMM = ("aclnnMm",), ("aclnnBatchMatMul",), ("aclnnAddmm",)


def _first_row_only(bias: Array) -> Array:
    return np.broadcast_to(bias[:1], bias.shape)


# fmt: off
FAULTS = [
    Fault("mm-transposed-as-dense", "F19", MM,
          "A transposed float16 mat2 goes to the cube without its flag.",
          lambda f: f.dtype is FLOAT16 and transposed(f["mat2"]), m.as_dense("mat2"), "read_as_dense"),
    Fault("bmm-empty-inner-unwritten", "F22", BMM,
          "With an inner size of 0, the call returns early and out is not zeroed.",
          lambda f: f.x.shape[2] == 0, m.nothing_written(), "never_written"),
    Fault("addmm-bias-as-row", "F26", ADDMM,
          "A bias of several rows takes the route for one row, which adds its first to all.",
          lambda f: f.x.rank == 2 and f.x.shape[0] > 1, m.loaded("self", _first_row_only), "from_row"),
]
# fmt: on
