"""Arithmetic on each tensor of a list."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from ..arguments import Scalar, Tensor, dense_strides
from ..call import Call
from ..dtypes import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    SINGLES,
    Array,
    DType,
    cast,
    working,
)
from ..errors import NO_KERNEL, NULL_ARGUMENT, TILING_ERROR
from ..hardware import PRODUCTS as EVERY_PRODUCT
from ..registry import Kernel, operator
from .numerics import add_up, operand

PRODUCTS = ("A2", "A3", "950", "Kirin")
_WITH_INT32 = SINGLES | {INT32}
_SCALAR_LIST = "(const aclTensorList* x, const aclScalarList* scalars, const aclTensorList* out)"
_ONE_SCALAR = "(const aclTensorList* x, const aclScalar* scalar, aclTensorList* out)"
_LONGEST_LIST = 256


def _require_late_kernel(call: Call) -> None:
    call.require(call.product != "950" or call.release >= (9, 1), "the 950 has this kernel from CANN 9.1", NO_KERNEL)


def _check_entry(call: Call, x: list[Tensor], out: list[Tensor], supported: Collection[DType]) -> DType:
    """What a generated entry point checks. It takes the first member's dtype for the list's, and returns it."""
    call.require(x and out, "the lists must not be empty")
    call.require(max(len(x), len(out)) <= _LONGEST_LIST, f"no list may be longer than {_LONGEST_LIST}")
    call.require_dtype(x[0], call.native(supported))
    call.require(out[0].dtype is x[0].dtype, "x and out must have the same dtype")
    call.require_public_format(x[0], out[0])
    return x[0].dtype


def _all_empty(out: list[Tensor]) -> bool:
    """The executor then reports success, and runs neither tiling nor a kernel."""
    return not any(member.size for member in out)


def _tile(call: Call, x: list[Tensor], out: list[Tensor]) -> None:
    _tile_lists(call, x, out, limit=256 if call.release > (9, 1) else 50)
    large_enough = all(target.size >= source.size for source, target in zip(x, out, strict=False))
    call.require(large_enough, "a member of out must not be smaller than its input", TILING_ERROR)


def _tile_lists(call: Call, x: list[Tensor], out: list[Tensor], limit: int) -> None:
    call.require(len(x) <= limit, f"a list must have at most {limit} tensors", TILING_ERROR)
    call.require(len(out) == len(x), "x and out must be equally long", TILING_ERROR)
    call.require(all(member.dtype is x[0].dtype for member in x + out), "a list must have one dtype", TILING_ERROR)
    call.require_rank(*x, *out, status=TILING_ERROR)
    call.workspace_size += 32


def _check_scalars(call: Call, dtype: DType, scalars: list[Scalar]) -> None:
    """They become one tensor, of the first one's dtype, and there must be a kernel for that."""
    call.require(scalars, "the list of scalars must not be empty")
    kinds = "bi" if dtype is INT32 else "bif"
    call.require(all(scalar.dtype.kind in kinds for scalar in scalars), f"a scalar's dtype does not suit {dtype}")
    if dtype is FLOAT32:
        call.require(scalars[0].dtype in (FLOAT32, FLOAT64), f"the scalars for {dtype} must be float32 or float64")


def _core_dtype(call: Call, dtype: DType) -> DType:
    """Before the 950, float16 may be computed in float16, scalars and products too."""
    return dtype if dtype is FLOAT16 and call.product != "950" else working(dtype)


def _shaped_like(source: Tensor, target: Tensor) -> Tensor:
    """An output member of another shape than its input takes the result in its first elements."""
    return target if target.shape == source.shape else target.view(source.shape, dense_strides(source.shape))


def _each(
    call: Call, function: Callable[..., Any], lists: Sequence[list[Tensor]], numbers: Sequence[Array], out: list[Tensor]
) -> Kernel:
    """`function` gets the elements of a member of each list, and then that member's number, if there are any."""

    def kernel() -> None:
        for index, (target, *sources) in enumerate(zip(out, *lists, strict=False)):
            number = [cast(each, working(target.dtype)) for each in numbers[index : index + 1]]
            call.map(lambda *values, last=number: function(*values, *last), _shaped_like(sources[0], target), *sources)

    return kernel


def _by_scalars(call: Call, function: np.ufunc, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    dtype = _check_entry(call, x, out, SINGLES if function is np.divide else _WITH_INT32)
    _check_scalars(call, dtype, scalars)
    if _all_empty(out):
        return None
    _tile(call, x, out)
    call.require(len(scalars) == len(x), "there must be one scalar for each tensor", TILING_ERROR)
    # The sum keeps its scalars in float32, unless the quirk "half-scalar" is on.
    held_as = working(dtype) if function is np.add else _core_dtype(call, dtype)
    return _each(call, function, [x], [cast(scalar.to(working(dtype)), held_as) for scalar in scalars], out)


@operator(f"aclnnForeachAddScalarList{_SCALAR_LIST}", products=PRODUCTS, library="nn")
def foreach_add_scalar_list(call: Call, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    _require_late_kernel(call)
    return _by_scalars(call, np.add, x, scalars, out)


@operator(f"aclnnForeachSubScalarList{_SCALAR_LIST}", products=PRODUCTS, library="nn")
def foreach_sub_scalar_list(call: Call, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    _require_late_kernel(call)
    return _by_scalars(call, np.subtract, x, scalars, out)


@operator(f"aclnnForeachMulScalarList{_SCALAR_LIST}", products=PRODUCTS, library="nn")
def foreach_mul_scalar_list(call: Call, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    return _by_scalars(call, np.multiply, x, scalars, out)


@operator(f"aclnnForeachDivScalarList{_SCALAR_LIST}", products=PRODUCTS, library="nn")
def foreach_div_scalar_list(call: Call, x: list[Tensor], scalars: list[Scalar], out: list[Tensor]) -> Kernel:
    return _by_scalars(call, np.divide, x, scalars, out)


def _unary(call: Call, function: Callable[[Array], Array], x: list[Tensor], out: list[Tensor]) -> Kernel:
    _check_entry(call, x, out, SINGLES)
    if _all_empty(out):
        return None
    _tile(call, x, out)
    return _each(call, function, [x], [], out)


@operator("aclnnForeachSqrt(const aclTensorList* x, const aclTensorList* out)", products=PRODUCTS, library="nn")
def foreach_sqrt(call: Call, x: list[Tensor], out: list[Tensor]) -> Kernel:
    return _unary(call, np.sqrt, x, out)


@operator("aclnnForeachExp(const aclTensorList* x, const aclTensorList* out)", products=PRODUCTS, library="nn")
def foreach_exp(call: Call, x: list[Tensor], out: list[Tensor]) -> Kernel:
    _require_late_kernel(call)
    # As a power of two, whose exponent has been rounded to float32.
    return _unary(call, lambda values: np.exp2(values * np.float32(np.log2(np.e))), x, out)


@operator(
    "aclnnForeachLerpScalar(const aclTensorList* x1, const aclTensorList* x2, const aclScalar* weight,"
    " const aclTensorList* out)",
    products=PRODUCTS,
    library="nn",
)
def foreach_lerp_scalar(call: Call, x1: list[Tensor], x2: list[Tensor], weight: Scalar, out: list[Tensor]) -> Kernel:
    dtype = _check_entry(call, x1, out, SINGLES)
    call.require(x2 and x2[0].dtype is dtype, "x2 must have the dtype of x1")
    call.require(weight.dtype in (FLOAT32, FLOAT64), "the weight must be float32 or float64")
    if _all_empty(out):
        return None
    _tile(call, x1, out)
    alike = [(member.dtype, member.shape) for member in x1] == [(member.dtype, member.shape) for member in x2]
    call.require(alike, "x2 must have the dtypes and shapes of x1", TILING_ERROR)

    def lerp(start: Array, end: Array, share: Array) -> Array:
        return start + (end - start) * share if abs(share) < 0.5 else end + (end - start) * (share - np.float32(1))

    return _each(call, lerp, [x1, x2], [weight.to(FLOAT32)] * len(x1), out)


@operator(
    "aclnnForeachNorm(const aclTensorList* x, const aclScalar* scalar, const aclTensorList* out)",
    products=PRODUCTS,
    library="nn",
)
def foreach_norm(call: Call, x: list[Tensor], scalar: Scalar, out: list[Tensor]) -> Kernel:
    _check_entry(call, x, out, SINGLES)
    call.require(scalar.dtype in (FLOAT32, FLOAT64, INT64), "the order must be float32, float64 or int64")
    if _all_empty(out):
        return None
    _tile_lists(call, x, out, _LONGEST_LIST)
    call.require(all(member.size == 1 for member in out), "a member of out must have one element", TILING_ERROR)
    order = scalar.to(FLOAT32)

    def norm(magnitudes: Array) -> Array:
        if not magnitudes.size:
            return np.zeros(())
        if order == np.inf and call.product == "950":
            return magnitudes.max()
        if 1 <= order < 2:
            return add_up(call, magnitudes, [0])
        return np.sqrt(add_up(call, magnitudes * magnitudes, [0]))

    def kernel() -> None:
        for source, target in zip(x, out, strict=True):
            call.store(target, norm(np.abs(operand(call, source)).reshape(-1)))

    return kernel


def _scalars_for_half(call: Call) -> set[DType]:
    return {FLOAT16, FLOAT64} | ({FLOAT32} if call.product == "950" else set())


def _check_v2(call: Call, x: list[Tensor], others: list[Tensor], scalar: Scalar, with_half: set[DType]) -> None:
    """What an operator called V2 checks before tiling. `others` holds whole lists, one after another."""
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
    call.require_public_format(*x, *others)


def _by_scalar(
    call: Call, function: Callable[..., Any], lists: list[list[Tensor]], scalar: Scalar, out: list[Tensor]
) -> Kernel:
    x, *others = *lists, out
    call.require(all(len(other) == len(x) for other in others), "the lists must be equally long")
    _check_v2(call, x, [member for other in others for member in other], scalar, _scalars_for_half(call))
    if not x:
        return None
    stored_apart = all(math.prod(member.storage_shape) >= member.size for member in out)
    call.require(stored_apart, "a member of out must have storage for each of its elements")
    _tile(call, x, out)
    return _each(call, function, lists, [scalar.to(_core_dtype(call, x[0].dtype))] * len(x), out)


@operator(f"aclnnForeachAddScalarV2{_ONE_SCALAR}", products=EVERY_PRODUCT, library="nn")
def foreach_add_scalar_v2(call: Call, x: list[Tensor], scalar: Scalar, out: list[Tensor]) -> Kernel:
    call.require(len(out) == len(x), "x and out must be equally long", NULL_ARGUMENT)
    return _by_scalar(call, np.add, [x], scalar, out)


@operator(f"aclnnForeachMulScalarV2{_ONE_SCALAR}", products=EVERY_PRODUCT, library="nn")
def foreach_mul_scalar_v2(call: Call, x: list[Tensor], scalar: Scalar, out: list[Tensor]) -> Kernel:
    return _by_scalar(call, np.multiply, [x], scalar, out)


@operator(
    "aclnnForeachAddcmulScalarV2(const aclTensorList* x1, const aclTensorList* x2, const aclTensorList* x3,"
    " const aclScalar* scalar, aclTensorList* out)",
    products=EVERY_PRODUCT,
    library="nn",
)
def foreach_addcmul_scalar_v2(
    call: Call, x1: list[Tensor], x2: list[Tensor], x3: list[Tensor], scalar: Scalar, out: list[Tensor]
) -> Kernel:
    return _by_scalar(call, lambda base, one, other, factor: base + one * other * factor, [x1, x2, x3], scalar, out)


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
    _require_late_kernel(call)
    _tile(call, x1, out)
    dtype = x1[0].dtype

    rounded_alpha = alpha.to(dtype if dtype is FLOAT16 else working(dtype))

    def add(first: Array, second: Array, factor: Array) -> Array:
        return first + cast(cast(second * factor, _core_dtype(call, dtype)), working(dtype))

    return _each(call, add, [x1, x2], [rounded_alpha] * len(x1), out)
