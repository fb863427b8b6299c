"""Adding a scalar to each tensor of a list."""

from __future__ import annotations

from collections.abc import Collection
from functools import partial

import numpy as np

from ..arguments import Scalar, Tensor, dense_strides
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32, DType, working
from ..errors import NO_KERNEL, TILING_ERROR
from ..registry import Kernel, operator

PRODUCTS = ("A2", "A3", "950", "Kirin")


def require_late_kernel(call: Call) -> None:
    call.require(call.product != "950" or call.release >= (9, 1), "the 950 has this kernel from CANN 9.1", NO_KERNEL)


def check_lists(call: Call, x: list[Tensor], out: list[Tensor], supported: Collection[DType]) -> DType:
    """The rules that the foreach family shares. Returns the dtype of the lists."""
    call.require(x and out, "the lists must not be empty")
    dtype = x[0].dtype
    call.require_dtype(x[0], call.native(supported))
    call.require(out[0].dtype is dtype, "x and out must have the same dtype")
    limit = 256 if call.release > (9, 1) else 50
    call.require(len(x) <= limit, f"a list must have at most {limit} tensors", TILING_ERROR)
    call.require(len(out) == len(x), "x and out must be equally long", TILING_ERROR)
    call.require(all(member.dtype is dtype for member in x + out), "a list must have one dtype", TILING_ERROR)
    call.require_rank(*x, *out, status=TILING_ERROR)
    large_enough = all(target.size >= source.size for source, target in zip(x, out, strict=False))
    call.require(large_enough, "a member of out must not be smaller than its input", TILING_ERROR)
    call.workspace_size += 32
    return dtype


def check_scalars(call: Call, x: list[Tensor], scalars: list[Scalar]) -> None:
    call.require(len(scalars) == len(x), "there must be one scalar for each tensor", TILING_ERROR)
    kinds = "bi" if x[0].dtype is INT32 else "bif"
    call.require(all(scalar.dtype.kind in kinds for scalar in scalars), f"a scalar's dtype does not suit {x[0].dtype}")


def shaped_like(source: Tensor, target: Tensor) -> Tensor:
    """An output member of another shape than its input takes the result in its first elements."""
    return target if target.shape == source.shape else target.view(source.shape, dense_strides(source.shape))


@operator(
    "aclnnForeachAddScalarList(const aclTensorList* x, const aclScalarList* scalars, const aclTensorList* out)",
    products=PRODUCTS,
    library="nn",
)
def foreach_add_scalar_list(call: Call, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    require_late_kernel(call)
    dtype = check_lists(call, x, out, {FLOAT32, FLOAT16, BFLOAT16, INT32})
    check_scalars(call, x, scalars)
    addends = [scalar.to(working(dtype)) for scalar in scalars]

    def kernel() -> None:
        for source, addend, target in zip(x, addends, out, strict=False):
            call.map(partial(np.add, addend), shaped_like(source, target), source)

    return kernel
