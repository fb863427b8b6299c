"""Vector norms of any order over a set of dimensions."""

import math
from typing import Any

import torch

from .. import (
    FLOAT32,
    FLOATS,
    SQUARES,
    Call,
    Contract,
    Rule,
    Unspecified,
    crossed_forms,
    define_reduction,
    dims_forms,
    sizes,
)

_USUAL_ORDERS = (0, 1, 2, 3, math.inf, -math.inf)
_ORDERS = [2.0, 1.0, math.inf, 2.0, 0.0, 3.0, -math.inf, 0.5, -1.0]


def _norm(self: torch.Tensor, order: float, dims: list[int], keep: bool, *dtype: Any) -> torch.Tensor:
    """In float64, where no power of a moderate order leaves the range unless it does in float32."""
    if not self.numel():
        return self.sum(dims, keep)
    return torch.linalg.vector_norm(self.double(), float(order), dims or None, keep)


def _powers_leave_range(c: Call, self: torch.Tensor, order: float, dims: list[int], keep: bool, *dtype: Any) -> Any:
    """Kernels add up the powers in float32, without scaling them first."""
    if order == 0 or math.isinf(order):
        return False
    size = sizes(self)
    total = torch.where(size > 0, size ** float(order), 0).sum(dims, keep)
    is_outside = (total > FLOAT32.limits[1] * 0.99) | (total < FLOAT32.smallest_normal * 2**24)
    return is_outside & (size.sum(dims, keep) > 0)


def _is_moderate(order: Any) -> bool:
    """Beyond these, the root magnifies every rounding, or nearly every power overflows."""
    return not isinstance(order, complex) and (order in _USUAL_ORDERS or 2**-4 <= abs(order) <= 2**6)


def _narrows(c: Call) -> bool:
    return c.out.dtype not in (c.self.dtype, FLOAT32)


def _vector_norm(order: str, dims: str, keep: str) -> Contract:
    settings: dict[str, list[Any]] = {order: _ORDERS, keep: [False, True]}
    return {
        "golden": _norm,
        "scale": lambda *inputs: 0.0,  # no term cancels another
        "unspecified": [Unspecified(_powers_leave_range)],
        "deterministic": False,
        "notable": {"self": [*SQUARES, "zero-rows"]},
        # From CANN 9.0 only the 950 checks the dtypes, and the others cast to float32 and back.
        "lenient": lambda c: not set(c.dtypes("self", "out")) <= set(FLOATS),
        "rules": [
            Rule("moderate order", lambda c: not _is_moderate(c.args[order].value), "unsettled"),
            Rule("usual order", lambda c: c.args[order].value not in _USUAL_ORDERS, "disputed", until=(9, 0)),
            Rule(
                "terms for a negative order", lambda c: c.self.size == 0 and c.args[order].value.real < 0, "unsettled"
            ),
            Rule("output as wide", _narrows, "disputed"),
        ],
        "forms": crossed_forms(dims_forms(dims), **settings),
    }


define_reduction(
    "aclnnLinalgVectorNorm(const aclTensor* self, const aclScalar* ord, const aclIntArray* dims, bool keepDims,"
    " const aclDataType dtype, aclTensor* out)",
    _vector_norm("ord", "dims", "keepDims"),
    torch_call=lambda self, order, dims, keep, dtype, out: torch.linalg.vector_norm(
        self, order, dims or None, keep, dtype=dtype, out=out
    ),
    mixes={"dtype": FLOATS},
    dtype=lambda c: c.dtype,
)

define_reduction(
    "aclnnNorm(const aclTensor* self, const aclScalar* pScalar, const aclIntArray* dim, bool keepdim, aclTensor* out)",
    _vector_norm("pScalar", "dim", "keepdim"),
    torch_call=lambda self, order, dim, keep, out: torch.ops.aten.norm.dtype_out(
        self, order, dim, keep, dtype=out.dtype, out=out
    ),
    mixes={"out": FLOATS},
)
