"""Products of matrices."""

import math
from collections.abc import Callable
from typing import Any

import torch

from . import (
    ALLOW_LOWER,
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    KEEP_DTYPE,
    NEWER,
    USE_FP32_ADD,
    Call,
    Contract,
    Form,
    Product,
    Promise,
    Rule,
    Shape,
    any_status,
    crossed_forms,
    define_matrix_product,
    free,
    promoted,
)

# The forms take turns at keeping float32, and at letting it be lowered.
_MODES = (0, 0, 1, 0, 1)
# float16 comes first, as the one dtype that every product multiplies as it is.
_DTYPES = (FLOAT16, FLOAT32, BFLOAT16)
_INVALID = 161002

_PROMOTING: Contract = {
    "mixes": {"mat2": _DTYPES, "out": _DTYPES},
    "rules": [
        Rule("bfloat16 alone", lambda c: (c.lead.dtype is BFLOAT16) != (c.mat2.dtype is BFLOAT16), "disputed"),
        Rule("output as the operands", lambda c: c.out.dtype is not promoted(c, "mat2"), "disputed"),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
    ],
}

define_matrix_product(
    "aclnnMatmul(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)",
    {"rules": [Rule("output shape", outcome="unsettled")]},
    _PROMOTING,
    function=torch.matmul,
    ranks=(1, 6),
    forms=crossed_forms(
        {
            "matrix": lambda shape: {"mat2": (shape[-1], free(17 if shape[-1] < 5000 else 2))},
            "vector": lambda shape: {"mat2": shape[-1:]},
            "wide": lambda shape: {"mat2": (shape[-1], free(145))},
            "batched": lambda shape: {"mat2": (*shape[:-2], shape[-1], free(2))},
            "on-the-right": lambda shape: {"self": (free(2), shape[-2:][0]), "mat2": shape},
            "vector-on-the-left": lambda shape: {"self": shape[-2:][:1], "mat2": shape},
            "broadcast": lambda shape: {"mat2": (free(2), *(1,) * len(shape[:-2]), shape[-1], free(3))},
            "transposed-shape": lambda shape: {"mat2": (*shape[:-2], shape[-1], shape[-2])},
        },
        cubeMathType=_MODES,
    ),
)

# From the sides of the matrix under test to the rows, the inner size and the columns of a product.
_SIDES: dict[str, Callable[[int, int], tuple[int, int, int]]] = {
    "matrix": lambda rows, columns: (rows, columns, free(17 if columns < 5000 else 2)),
    "one-column": lambda rows, columns: (rows, columns, 1),
    "wide": lambda rows, columns: (rows, columns, free(145)),
    "on-the-right": lambda rows, columns: (free(2), rows, columns),
    "one-row": lambda rows, columns: (1, rows, columns),
    "outer": lambda rows, columns: (rows, free(1), columns),
    "transposed-shape": lambda rows, columns: (rows, columns, rows),
}


def _product_forms(arguments: Callable[..., dict[str, Any]], *more: str) -> dict[str, Form]:
    """`arguments` gets a form's label and the three sizes. Each label in `more` has the sizes of "matrix"."""

    def form(label: str) -> Form:
        sides = _SIDES.get(label, _SIDES["matrix"])
        return lambda shape: arguments(label, *sides(math.prod(shape[:-1]), shape[-1]))

    return crossed_forms({label: form(label) for label in (*_SIDES, *more)}, cubeMathType=_MODES)


define_matrix_product(
    "aclnnMm(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)",
    _PROMOTING,
    function=torch.mm,
    ranks=(2, 2),
    rules=[*any_status("output shape"), Rule("two matrices", lambda c: c.mat2.rank != 2, status=None)],
    forms=_product_forms(lambda label, m, k, n: {"self": (m, k), "mat2": (k, n)}),
)


def _batched(label: str, m: int, k: int, n: int) -> dict[str, Shape]:
    """The rows are dealt among as many batches as divide them."""
    batches = next((count for count in (241, 17, 3, 2) if m % count == 0), 1)
    batches = free(batches, 1, min(m, 3 * math.isqrt(m)))
    left, right = {"shared-left": (1, free(3)), "shared-right": (batches, 1)}.get(label, (batches, batches))
    return {"self": (left, m // left, k), "mat2": (right, k, n)}


define_matrix_product(
    "aclnnBatchMatMul(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)",
    _PROMOTING,
    function=torch.bmm,
    status=_INVALID,
    ranks=(3, 3),
    rules=[
        *any_status("output shape"),
        Rule("two batches", lambda c: c.mat2.rank != 3),
        # The source takes the larger of the two for the output's.
        Rule("no batch with one", lambda c: {c.self.shape[0], c.mat2.shape[0]} == {0, 1}, "unsettled"),
    ],
    lenient=lambda c: {c.self.shape[:1], c.mat2.shape[:1]} == {(0,), (1,)},
    forms=_product_forms(_batched, "shared-left", "shared-right"),
)


def _with_bias(label: str, m: int, k: int, n: int) -> dict[str, Any]:
    biases = {"whole-bias": (m, n), "column-bias": (m, 1), "one-bias": (1,), "row-bias": (1, n)}
    coefficients = {"beta-zero": (0, 1), "alpha-zero": (2, 0), "whole-bias": (0.5, -1.5), "column-bias": (-2, 1)}
    beta, alpha = coefficients.get(label, (1, 1))
    return {"self": biases.get(label, (n,)), "mat1": (m, k), "mat2": (k, n), "beta": beta, "alpha": alpha}


def _with_float32_sum(shape: Shape) -> dict[str, Any]:
    sides = _SIDES["matrix"](math.prod(shape[:-1]), shape[-1])
    return _with_bias("whole-bias", *sides) | {"cubeMathType": USE_FP32_ADD}


def _multiplies_halves(c: Call) -> bool:
    return c.mat1.dtype is c.mat2.dtype in (FLOAT16, BFLOAT16) and c.mat1.size > 0 and c.mat2.size > 0


def _adds_whole_bias_of_halves(c: Call) -> bool:
    return _multiplies_halves(c) and c.self.dtype is c.mat1.dtype and c.self.shape == c.out.shape


def _widens_halves(c: Call) -> bool:
    is_wide = c.out.dtype is FLOAT32 and c.self.dtype in (c.mat1.dtype, FLOAT32)
    return _multiplies_halves(c) and is_wide and c.cubeMathType in (KEEP_DTYPE, ALLOW_LOWER)


define_matrix_product(
    "aclnnAddmm(const aclTensor* self, const aclTensor* mat1, const aclTensor* mat2, const aclScalar* beta,"
    " const aclScalar* alpha, aclTensor* out, int8_t cubeMathType)",
    _PROMOTING,
    function=torch.addmm,
    status=_INVALID,
    ranks=(2, 2),
    rules=[Rule("two matrices", lambda c: c.mat2.rank != 2)],
    # The source compares two dimensions of the output, and only if it is not empty.
    lenient=lambda c: c.out.rank != 2 or c.out.size == 0,
    promises=[
        Promise("grouped addition", _adds_whole_bias_of_halves, NEWER, (9, 1)),
        Promise("output as the operands", _widens_halves, ("A2", "A3"), (9, 1)),
        Promise("bias as the factors", _widens_halves, ("A2", "A3"), (9, 1)),
    ],
    forms={
        **_product_forms(_with_bias, "whole-bias", "column-bias", "one-bias", "row-bias", "beta-zero", "alpha-zero"),
        "float32-sum": _with_float32_sum,
    },
)


def _by_a_vector(form: Form, sizes: Product) -> dict[str, Any] | None:
    """The matrix is the larger factor."""
    if sizes.left_batch or sizes.right_batch or min(sizes.m, sizes.n) > 32:
        return None
    return (form((6, 7)) or {}) | {"self": (max(sizes.m, sizes.n), sizes.k), "vec": (sizes.k,)}


define_matrix_product(
    "aclnnMv(const aclTensor* self, const aclTensor* vec, aclTensor* out, int8_t cubeMathType)",
    function=torch.mv,
    status=_INVALID,
    ranks=(2, 2),
    rules=[Rule("a vector", lambda c: c.vec.rank != 1)],
    # The source does not look at the dtype of an empty matrix.
    lenient=lambda c: c.self.size == 0,
    routes={Product: _by_a_vector},
    forms=crossed_forms(
        {
            "rows": lambda shape: {"self": (math.prod(shape[:-1]), shape[-1]), "vec": shape[-1:]},
            "columns": lambda shape: {"self": (shape[-1], math.prod(shape[:-1])), "vec": (math.prod(shape[:-1]),)},
            "lowered": lambda shape: {"self": (math.prod(shape[:-1]), shape[-1]), "vec": shape[-1:]},
        },
        cubeMathType=_MODES,
    ),
)
