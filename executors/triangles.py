"""The triangles of matrices, and equations in them."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from . import (
    FLOAT32,
    PRODUCTS,
    Alternative,
    Call,
    Computed,
    Contract,
    Form,
    Property,
    Rule,
    Shape,
    Tensor,
    Uniform,
    Unspecified,
    any_status,
    crossed_forms,
    define,
    define_in_place,
    free,
    sizes,
)

_DIAGONALS: dict[str, Callable[[int, int], int]] = {
    "main": lambda rows, columns: 0,
    "above": lambda rows, columns: 1,
    "below": lambda rows, columns: -1,
    "causal": lambda rows, columns: columns - rows + 1,
    "half-way": lambda rows, columns: columns // 2,
    "top-corner": lambda rows, columns: columns - 1,
    "bottom-corner": lambda rows, columns: 1 - rows,
    "past-32-bits": lambda rows, columns: 2**32 + 1,
    "before-32-bits": lambda rows, columns: -(2**32),
}


def _at(diagonal: Callable[[int, int], int]) -> Form:
    return lambda shape: {"diagonal": free(diagonal(shape[-2], shape[-1]), -shape[-2] - 1, shape[-1] + 1)}


_TRIANGLE: Contract = {
    "precision": "moves",
    "ranks": (2, 8),
    "independent": lambda c: c.self.rank - 2,
    "rules": [
        Rule("same format", lambda c: c.self.format != c.out.format),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
    ],
    "forms": {label: _at(diagonal) for label, diagonal in _DIAGONALS.items()},
}

define("aclnnTril(const aclTensor* self, int64_t diagonal, aclTensor* out)", _TRIANGLE, aten="tril")

define_in_place(
    define(
        "aclnnTriu(const aclTensor* self, int64_t diagonal, aclTensor* out)",
        _TRIANGLE,
        aten="triu",
        lenient=lambda c: c.self.size == 0 and c.self.rank < 2,
        rules=[Rule("contiguous input", lambda c: not c.self.is_contiguous, "disputed")],
    )
)


def _system(A: torch.Tensor, upper: bool, transpose: bool, unit: bool) -> tuple[torch.Tensor, bool]:
    """The matrix of the equation, and whether it is an upper triangle."""
    matrix = A.triu() if upper else A.tril()
    if unit:
        matrix.diagonal(0, -2, -1).fill_(1)
    return (matrix.mT, not upper) if transpose else (matrix, bool(upper))


def _solved(b: torch.Tensor, A: torch.Tensor, *flags: bool) -> tuple[torch.Tensor, torch.Tensor]:
    matrix, is_upper = _system(A, *flags)
    x = torch.linalg.solve_triangular(matrix, b, upper=is_upper)
    return x, A.expand(*x.shape[:-1], A.shape[-1])


def _solved_by_adjoint(b: torch.Tensor, A: torch.Tensor, *flags: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """The page transposes A, and the source asks its kernel for the adjoint."""
    return _solved(b, A.conj_physical(), *flags)


def _error_sizes(b: torch.Tensor, A: torch.Tensor, *flags: bool) -> tuple[torch.Tensor, torch.Tensor]:
    """Each row of the substitution errs by a share of its terms, and the inverse carries that to the solution."""
    matrix, is_upper = _system(A, *flags)
    inverse = torch.linalg.solve_triangular(matrix, torch.eye(A.shape[-1], dtype=A.dtype), upper=is_upper)
    x = inverse @ b
    squares = sizes(inverse).square() @ (sizes(matrix).square() @ sizes(x).square())
    return squares.sqrt().nan_to_num(0, 0, 0), torch.zeros(())


def _out_of_reach(c: Call, b: torch.Tensor, A: torch.Tensor, *flags: bool) -> tuple[torch.Tensor, bool]:
    """One value that overflows or underflows on the way spoils the rest of its column."""
    x, _ = _solved(b, A, *flags)
    limit = c.self.dtype.limits[1] ** 0.5
    too_large = ~(x.abs() < limit).all(-2, True) | ~A.isfinite().all(-1, True).all(-2, True)
    is_tiny = (x != 0) & (x.abs() < 1 / limit)
    return too_large | (is_tiny & (c.self.dtype.part is not FLOAT32)).any(-2, True), False


def _is_a_copy(c: Call, b: Any, A: Any, upper: bool, transpose: bool, unit: bool, x: Any, copy: Any) -> torch.Tensor:
    """The page has the triangle copied, and the source copies all of A."""
    triangle = A.triu() if upper else A.tril()
    return (copy == A) | (copy == triangle) | (copy.isnan() & A.isnan())


def _solution_shapes(c: Call) -> tuple[Shape, Shape]:
    batch = tuple(np.broadcast_shapes(c.self.shape[:-2], c.A.shape[:-2]))
    return (*batch, *c.self.shape[-2:]), (*batch, *c.A.shape[-2:])


def _well_conditioned(c: Call) -> Computed:
    """A random triangle would magnify rounding errors exponentially in its size."""
    side = c.A.shape[-1]
    diagonal = torch.eye(side, dtype=torch.bool)
    noise = Tensor(c.A.dtype, c.A.shape, Uniform(-1, 1))
    return Computed(lambda x: torch.where(diagonal, x + 2, x / math.sqrt(side)), noise)


def _equations(shared: str = "", **more: Any) -> Form:
    """Many rows become many right sides, since A grows with their square."""

    def form(shape: Shape) -> dict[str, Any]:
        batch, rows, columns = shape[:-2], shape[-2], shape[-1]
        if rows > 300:
            rows, columns = 61, rows * columns // 61
        b = (rows, columns) if shared == "self" else (*batch, rows, columns)
        return {"self": b, "A": (rows, rows) if shared == "A" else (*batch, rows, rows), **more}

    return form


def _torch_solve(b: Any, A: Any, upper: bool, transpose: bool, unit: bool, x: Any, copy: Any) -> Any:
    if copy is None:
        raise NotImplementedError("torch always makes the copy of A")
    return torch.triangular_solve(b, A, upper, transpose, unit, out=(x, copy))


define(
    "aclnnTriangularSolve(const aclTensor* self, const aclTensor* A, bool upper, bool transpose, bool unitriangular,"
    " aclTensor* xOut, aclTensor* mOut)",
    golden=_solved,
    torch_call=_torch_solve,
    precision="accumulates",
    ranks=(2, 8),
    outputs=("xOut", "mOut"),
    optional=("mOut",),
    shape=_solution_shapes,
    scale=_error_sizes,
    alternatives=[Alternative(_solved_by_adjoint, when=lambda c: c.transpose)],
    unspecified=[Unspecified(_out_of_reach)],
    properties=[Property("a copy of A", "mOut", holds=_is_a_copy)],
    flushes=PRODUCTS,
    lenient=lambda c: c.unitriangular and c.self.size == 0,
    data={"A": _well_conditioned},
    rules=[
        # The source gives another status than the page.
        *any_status("null"),
        Rule("square", lambda c: c.A.shape[-2:] != c.self.shape[-2:-1] * 2),
        Rule("a copy is asked for", lambda c: c.mOut is None, "disputed"),
        Rule("some right side", lambda c: c.self.size == 0 and c.mOut is not None and c.mOut.size > 0, "unsettled"),
        Rule("unit needs float32", lambda c: c.unitriangular and c.self.dtype is not FLOAT32, status=None),
    ],
    forms=crossed_forms(
        {
            "upper": _equations(),
            "lower": _equations(upper=False),
            "upper-transposed": _equations(transpose=True),
            "lower-transposed": _equations(upper=False, transpose=True),
            "unit": _equations(unitriangular=True),
            "lower-unit": _equations(upper=False, unitriangular=True),
            "shared-matrix": _equations("A"),
            "shared-right-side": _equations("self", upper=False),
            "no-copy": _equations(mOut=None),
        },
        upper=[True],
        transpose=[False],
        unitriangular=[False],
    ),
)
