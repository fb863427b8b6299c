"""Running sums along one dimension."""

from __future__ import annotations

import itertools

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BASE, COMPLEX, Array, DType
from ..registry import MAIN_PRODUCTS, Kernel, operator
from .numerics import ROW_TILE, operand, step
from .reduction import checked_axes


def _scan_rows(call: Call, rows: Array) -> Array:
    """Each tile is scanned by itself, and then gets the sum of those before it."""
    tiles = [np.cumsum(rows[..., at : at + ROW_TILE], -1, rows.dtype) for at in range(0, rows.shape[-1], ROW_TILE)]
    carried = step(call, "carry", lambda last: last)
    for before, tile in itertools.pairwise(tiles):
        tile += carried(before[..., -1:])
    return np.concatenate(tiles, -1)


@operator(
    "aclnnCumsum(const aclTensor* self, int64_t dim, aclDataType dtype, aclTensor* out)",
    products=(*MAIN_PRODUCTS, "310B"),
)
def cumsum(call: Call, self: Tensor, dim: int, dtype: DType, out: Tensor) -> Kernel:
    call.require_dtype(out, call.native(BASE | COMPLEX) & {dtype})
    call.require_shape(out, self.shape)
    call.require_rank(self)
    checked_axes(call, [dim], self.rank)

    def kernel() -> None:
        rows = np.moveaxis(np.atleast_1d(operand(call, self, dtype)), dim, -1)
        call.store(out, np.moveaxis(_scan_rows(call, rows), -1, dim))

    return kernel if self.size else None
