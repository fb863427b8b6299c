"""How far a product may be off, if one factor was rounded to the operands' dtype on its way to the matrix unit."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from ... import BFLOAT16, FLOAT16, FLOAT32, Alternative, Call, Contract, DType

# The relative error of one rounding, which is a quarter of the dtype's `rtol`. Nothing is rounded in float32, whose
# figure is a quarter of the `rtol` above which a result warns.
UNIT = {FLOAT16: 2.0**-11, BFLOAT16: 2.0**-8, FLOAT32: 2.0**-16}
# With that `rtol`, this allows five times the root of the sum of each term's greatest error squared.
SPREAD = 5 / 4
# Beyond this error of its scores, a row's weights are not known well enough to judge it.
WORST_SCORE_ERROR = 1 / 8


def error_sizes(weights: torch.Tensor, dtype: DType, terms: int, shrunk_by: float = 1) -> torch.Tensor:
    """The greatest error of rounding each weight, in units. A kernel may have multiplied them by `shrunk_by` first."""
    sizes = weights.abs()
    smallest = dtype.smallest_normal / shrunk_by
    if dtype is FLOAT16:
        is_lost, subnormal_error = sizes < smallest * UNIT[dtype], smallest
    else:
        is_lost, subnormal_error = sizes < smallest, 0
    # Weights that become zero all err in one direction. Their sum is within √terms of the root of their squares.
    return torch.where(is_lost, sizes * (terms**0.5 / UNIT[dtype]), sizes.clamp(min=subnormal_error))


def squared_product(sizes: torch.Tensor, operand: torch.Tensor) -> torch.Tensor:
    """The sum of the squares of the terms of `sizes @ operand`, in float64, where none underflows."""
    return sizes.double().square() @ operand.double().square()


def scale_by_dtype(scale: Callable[..., Any]) -> Contract:
    """`scale` gets the query's dtype first, which the widened operands no longer tell."""

    def has(dtype: DType, c: Call) -> bool:
        return c.query.dtype is dtype

    halves = (FLOAT16, BFLOAT16)
    return {
        "scale": partial(scale, FLOAT32),
        "alternatives": [
            Alternative(when=partial(has, half), instead=True, scale=partial(scale, half)) for half in halves
        ],
    }
