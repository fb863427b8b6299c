"""Arithmetic on each tensor of a list. Before the 950, float16 is computed in float16, scalars and products too."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import FLOAT16, FLOAT32, FLOAT64, HALVES, INT32, INT64, Array, DType, cast, working
from ..errors import NULL_ARGUMENT
from ..hardware import PRODUCTS as EVERY_PRODUCT
from ..registry import Kernel, operator
from .foreach import PRODUCTS, check_lists, check_scalars, require_late_kernel, shaped_like
from .pad_edges import require_public_format

_FLOATS = HALVES | {FLOAT32}
_WITH_INT32 = _FLOATS | {INT32}
_SCALAR_LIST = "(const aclTensorList* x, const aclScalarList* scalars, const aclTensorList* out)"


def _core_dtype(call: Call, dtype: DType) -> DType:
    return dtype if dtype is FLOAT16 and call.product != "950" else working(dtype)


def _each(
    call: Call, function: Callable[..., Any], lists: Sequence[list[Tensor]], numbers: Sequence[Array], out: list[Tensor]
) -> Kernel:
    """`function` gets the elements of a member of each list, and then that member's number, if there are any."""

    def kernel() -> None:
        for index, (target, *sources) in enumerate(zip(out, *lists, strict=False)):
            number = [cast(each, working(target.dtype)) for each in numbers[index : index + 1]]
            call.map(lambda *values, last=number: function(*values, *last), shaped_like(sources[0], target), *sources)

    return kernel


def _by_scalars(
    call: Call, function: np.ufunc, x: list[Tensor], scalars: list[Scalar], out: list[Tensor], dtypes: Collection[DType]
) -> Kernel:
    dtype = check_lists(call, x, out, dtypes)
    check_scalars(call, x, scalars)
    return _each(call, function, [x], [cast(s.to(working(dtype)), _core_dtype(call, dtype)) for s in scalars], out)


@operator(f"aclnnForeachSubScalarList{_SCALAR_LIST}", products=PRODUCTS, library="nn")
def foreach_sub_scalar_list(call: Call, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    require_late_kernel(call)
    return _by_scalars(call, np.subtract, x, scalars, out, _WITH_INT32)


@operator(f"aclnnForeachMulScalarList{_SCALAR_LIST}", products=PRODUCTS, library="nn")
def foreach_mul_scalar_list(call: Call, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    return _by_scalars(call, np.multiply, x, scalars, out, _WITH_INT32)


@operator(f"aclnnForeachDivScalarList{_SCALAR_LIST}", products=PRODUCTS, library="nn")
def foreach_div_scalar_list(call: Call, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    return _by_scalars(call, np.divide, x, scalars, out, _FLOATS)


@operator("aclnnForeachSqrt(const aclTensorList* x, const aclTensorList* out)", products=PRODUCTS, library="nn")
def foreach_sqrt(call: Call, x: list[Tensor], out: list[Tensor]) -> Kernel:
    check_lists(call, x, out, _FLOATS)
    return _each(call, np.sqrt, [x], [], out)


@operator("aclnnForeachExp(const aclTensorList* x, const aclTensorList* out)", products=PRODUCTS, library="nn")
def foreach_exp(call: Call, x: list[Tensor], out: list[Tensor]) -> Kernel:
    require_late_kernel(call)
    check_lists(call, x, out, _FLOATS)
    # As a power of two, whose exponent has been rounded to float32.
    return _each(call, lambda values: np.exp2(values * np.float32(np.log2(np.e))), [x], [], out)


def _check_v2(call: Call, x: list[Tensor], others: list[Tensor], scalar: Scalar, with_half: set[DType]) -> None:
    """The checks that these two operators make before tiling. `others` holds whole lists, one after another."""
    call.require(call.product in ("A2", "A3", "950"), f"no dtype is supported on {call.chip.name}")
    if not x:
        return
    dtype = x[0].dtype
    call.require_dtype(x[0], _WITH_INT32)
    call.require(all(member.dtype is dtype for member in x + others), "all tensors must have one dtype")
    suited = {FLOAT16: with_half, INT32: {INT32, INT64}}.get(dtype, {FLOAT32, FLOAT64})
    call.require(scalar.dtype in suited, f"a {scalar.dtype} scalar does not suit {dtype}")
    call.require_rank(*x)
    for index, member in enumerate(others):
        call.require_shape(member, x[index % len(x)].shape)
    for member in x + others:
        require_public_format(call, member)


@operator(
    "aclnnForeachAddScalarV2(const aclTensorList* x, const aclScalar* scalar, aclTensorList* out)",
    products=EVERY_PRODUCT,
    library="nn",
)
def foreach_add_scalar_v2(call: Call, x: list[Tensor], scalar: Scalar, out: list[Tensor]) -> Kernel:
    call.require(len(out) == len(x), "x and out must be equally long", NULL_ARGUMENT)
    _check_v2(call, x, out, scalar, {FLOAT16, FLOAT64} | ({FLOAT32} if call.product == "950" else set()))
    if not x:
        return None
    dtype = check_lists(call, x, out, _WITH_INT32)
    return _each(call, np.add, [x], [scalar.to(_core_dtype(call, dtype))] * len(x), out)


@operator(
    "aclnnForeachAddListV2(const aclTensorList* x1, const aclTensorList* x2, const aclScalar* alpha,"
    " aclTensorList* out)",
    products=EVERY_PRODUCT,
    library="nn",
)
def foreach_add_list_v2(call: Call, x1: list[Tensor], x2: list[Tensor], alpha: Scalar, out: list[Tensor]) -> Kernel:
    call.require(len(x1) == len(x2) == len(out), "the lists must be equally long")
    _check_v2(call, x1, x2 + out, alpha, {FLOAT16, FLOAT64})
    if not x1:
        return None
    require_late_kernel(call)
    dtype = check_lists(call, x1, out, _WITH_INT32)

    def add(first: Array, second: Array, factor: Array) -> Array:
        return first + cast(cast(second * factor, _core_dtype(call, dtype)), working(dtype))

    return _each(call, add, [x1, x2], [alpha.to(dtype if dtype is FLOAT16 else working(dtype))] * len(x1), out)
