"""The triangles of matrices, and equations in them."""

from __future__ import annotations

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BASE, BOOL, COMPLEX, COMPLEX64, FLOAT32, FLOAT64, WIDE_UNSIGNED, Array, bits
from ..errors import INNER_NULL
from ..registry import Kernel, operator
from ..tiling import Box
from .movement import require_one_dtype
from .numerics import step

_ALL_BUT_INFERENCE = ("950", "A3", "A2", "910")


def _triangle(call: Call, keeps: np.ufunc, self: Tensor, diagonal: int, out: Tensor, lowest_rank: int = 2) -> Kernel:
    """`keeps` compares an element's distance from the main diagonal with `diagonal`."""
    supported = call.native(BASE | WIDE_UNSIGNED | {BOOL}) | ({COMPLEX64} if call.product == "950" else set())
    require_one_dtype(call, supported, self, out)
    call.require(self.format == out.format, "self and out must have the same format")
    call.require(lowest_rank <= self.rank <= 8, "the rank must be 2 to 8")
    call.require_shape(out, self.shape)

    def kernel() -> None:
        source = bits(call.load(self))

        def fill(box: Box, part: Array) -> None:
            rows, columns = (np.arange(cut.start, cut.stop) for cut in box[-3:-1])
            bits(part)[...] = source[box] * keeps(columns - rows[:, None], diagonal)

        call.tiled(out, fill)

    return kernel if self.size else None


@operator("aclnnTril(const aclTensor* self, int64_t diagonal, aclTensor* out)", products=_ALL_BUT_INFERENCE)
def tril(call: Call, self: Tensor, diagonal: int, out: Tensor) -> Kernel:
    return _triangle(call, np.less_equal, self, diagonal, out)


@operator("aclnnTriu(const aclTensor* self, int64_t diagonal, aclTensor* out)")
def triu(call: Call, self: Tensor, diagonal: int, out: Tensor) -> Kernel:
    call.require_public_format(self)
    return _triangle(call, np.greater_equal, self, diagonal, out, lowest_rank=2 if self.size else 0)


@operator("aclnnInplaceTriu(aclTensor* selfRef, int64_t diagonal)")
def inplace_triu(call: Call, self: Tensor, diagonal: int) -> Kernel:
    return triu(call, self, diagonal, self)


def _substitute(matrix: Array, x: Array, is_upper: bool) -> Array:
    """Row by row, in the tensors' own precision. `x` starts as the right sides."""
    side = matrix.shape[-1]
    for row in reversed(range(side)) if is_upper else range(side):
        known = slice(row + 1, side) if is_upper else slice(0, row)
        x[..., row, :] -= (matrix[..., row : row + 1, known] @ x[..., known, :])[..., 0, :]
        x[..., row, :] /= matrix[..., row, row, None]
    return x


@operator(
    "aclnnTriangularSolve(const aclTensor* self?, const aclTensor* A?, bool upper, bool transpose, bool unitriangular,"
    " aclTensor* xOut?, aclTensor* mOut?)",
    products=_ALL_BUT_INFERENCE,
)
def triangular_solve(
    call: Call, b: Tensor, a: Tensor, upper: bool, transpose: bool, unit: bool, x: Tensor, copy: Tensor | None
) -> Kernel:
    call.require(b and a and x and (copy or call.release >= (9, 0)), "an argument is null", INNER_NULL)
    require_one_dtype(call, COMPLEX | {FLOAT32, FLOAT64}, b, a, x, *([copy] if copy else []))
    call.require(all(2 <= tensor.rank <= 8 for tensor in (b, a, x)), "a rank must be 2 to 8")
    call.require(a.shape[-2] == a.shape[-1] == b.shape[-2], "A must be square, with a row for each of self")
    try:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    except ValueError:
        call.require(False, "the batch dimensions must broadcast")
    call.require_shape(x, (*batch, *b.shape[-2:]))
    if copy:
        call.require_shape(copy, (*batch, *a.shape[-2:]))
    if not a.size or not b.size:
        return None
    call.require(not unit or a.dtype is FLOAT32, "unitriangular needs float32")

    def kernel() -> None:
        matrix = call.load(a)
        if copy:
            call.move(copy, np.broadcast_to(matrix, copy.shape))
        if unit:
            identity = np.eye(a.shape[-1], dtype=matrix.dtype)
            matrix = matrix * (1 - identity) + identity
        if transpose:
            matrix = matrix.swapaxes(-1, -2).conj()
        right_sides = np.broadcast_to(call.load(b), x.shape).copy()
        call.store(x, step(call, "substitute", _substitute)(matrix, right_sides, upper != transpose))

    return kernel
