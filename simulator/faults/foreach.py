"""Faults of the operators that an optimizer calls."""

from __future__ import annotations

from ..dtypes import FLOAT16, Array
from ..errors import TILING_ERROR
from . import mechanisms as m
from .model import Fault, has_gaps

_NORM, _ADAMW = ("aclnnForeachNorm",), ("aclnnApplyAdamWV2",)


def _with_a_stale_share(rows: Array) -> Array:
    return rows.sum(-1) + rows[..., : rows.shape[-1] // 36].sum(-1)


# fmt: off
FAULTS = [
    Fault("foreach-mul-view-as-dense", "F19", ("aclnnForeachMulScalarV2",),
          "A member with gaps is not made contiguous, and is read as if it were.",
          lambda f: any(map(has_gaps, f["x"])), m.as_dense("x"), "read_as_dense"),
    Fault("foreach-norm-stale-share", "F03", _NORM,
          "Where a member is spread over the cores, what an idle core's slot still holds is added in.",
          lambda f: any(member.size > 4096 for member in f["x"]), m.step("sum", _with_a_stale_share), "other"),
    Fault("adamw-rank-0-step", "F23", _ADAMW,
          "Tiling refuses a step of rank 0, which is what torch_npu sends.",
          lambda f: f["step"].rank == 0, m.refuse(TILING_ERROR)),
    Fault("adamw-step-is-this-one", "F32", _ADAMW,
          "For float16, the step is taken for the number of this step, as the page has it, and not for those so far.",
          lambda f: f.dtype is FLOAT16, m.loaded("step", lambda step: step - 1), "other"),
]
# fmt: on
