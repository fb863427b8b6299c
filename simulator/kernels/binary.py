"""The binary family, and its sums, products, quotients and bitwise operators."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import wraps
from typing import Any

import numpy as np

from ..arguments import Scalar, Tensor
from ..call import Call
from ..dtypes import (
    BASE,
    BFLOAT16,
    BOOL,
    COMPLEX64,
    FLOAT16,
    FLOAT32,
    FLOAT64,
    FLOATS,
    HALVES,
    INT32,
    INT64,
    INTEGERS,
    NUMBERS,
    SINGLES,
    UINT16,
    WIDE_UNSIGNED,
    Array,
    DType,
    can_cast,
    cast,
    working,
)
from ..errors import INNER_NULL
from ..hardware import PRODUCTS
from ..registry import MAIN_PRODUCTS, Kernel, operator
from .numerics import flushed, step

Operand = Tensor | Scalar
Formula = Callable[..., Array]
#: Checks the dtypes of a call. Gives the dtype that the tensors are cast to and the function of them, or None to stop.
Route = Callable[..., tuple[DType, Formula] | None]

WITH_310B = (*MAIN_PRODUCTS, "310B")


def require_cast(call: Call, dtype: DType, out: Tensor) -> None:
    call.require(can_cast(dtype, out.dtype), f"a {dtype} result cannot be cast to {out.dtype}")


def require_cast_kernel(call: Call, out: Tensor) -> None:
    """Where validation does not look at the output's dtype, the cast that follows finds no kernel."""
    call.require(out.dtype is not BFLOAT16 or call.native({BFLOAT16}), "there is no cast to bfloat16", INNER_NULL)


def require_dtypes(call: Call, supported: Collection[DType], *operands: Operand) -> None:
    for operand in operands:
        if isinstance(operand, Tensor):
            call.require_dtype(operand, supported)
        else:
            call.require(operand.dtype in supported, f"a {operand.dtype} scalar is not supported on {call.chip.name}")


def rounded(call: Call, function: Formula, dtype: DType, out: Tensor) -> Formula:
    """A kernel stores its own dtype, and a second kernel casts that to the output's."""
    return function if out.dtype is dtype else lambda *operands: call.cast(function(*operands), dtype)


def bound(formula: Formula, dtype: DType, *operands: Operand) -> Formula:
    """The formula as a function of the tensors alone, with each scalar converted to `dtype`."""
    numbers = [cast(each.to(dtype), working(dtype)) if isinstance(each, Scalar) else None for each in operands]

    def of_tensors(*arrays: Array) -> Array:
        remaining = iter(arrays)
        return formula(*(next(remaining) if number is None else number for number in numbers))

    return of_tensors


def binary(
    name: str,
    inputs: str,
    route: Route,
    header: str | None = None,
    *,
    in_place: str | None = None,
    out: str = "aclTensor* out",
    products: Collection[str] = MAIN_PRODUCTS,
) -> None:
    """Declare an elementwise operator. Given `in_place`, the first parameter of its in-place twin, declare that too."""

    @wraps(route)  # an operator belongs to the module of its route
    def plan(call: Call, *arguments: Any) -> Kernel:
        chosen = route(call, *arguments)
        if chosen is None:
            return None
        dtype, function = chosen
        *tensors, output = (argument for argument in arguments if isinstance(argument, Tensor))
        call.require_rank(*tensors)
        call.require_shape(output, call.broadcast(*tensors))
        if not output.size:
            return None
        require_cast_kernel(call, output)
        return lambda: call.map(rounded(call, function, dtype, output), output, *tensors, dtype=dtype)

    @wraps(route)
    def plan_in_place(call: Call, first: Tensor, *others: Operand) -> Kernel:
        return plan(call, first, *others, first)

    operator(f"aclnn{name}({inputs}, {out})", products=products, header=header)(plan)
    if in_place:
        twin = re.sub("^[^,]+", in_place, inputs)
        operator(f"aclnnInplace{name}({twin})", products=products, header=header)(plan_in_place)


def with_scalar_on_the_950(call: Call, tensor: DType, scalar: DType) -> DType:
    """A scalar counts only if it is of a higher kind, and then in single precision."""
    given = {"c": COMPLEX64, "f": FLOAT32}.get(scalar.kind, scalar)
    if tensor in WIDE_UNSIGNED and given.kind in "bix":
        return tensor
    if tensor is not BOOL and (can_cast(given, tensor) or given.kind == "x"):
        return tensor
    return call.promote(tensor, given)


def with_scalar(call: Call, self: DType, out: DType, other: Scalar, *more: Scalar) -> DType:
    """The type in which a tensor meets a scalar in a sum or a product."""
    if call.product == "950":
        dtype = with_scalar_on_the_950(call, self, other.dtype)
        lossy = dtype in HALVES and any(cast(s.to(dtype), FLOAT32) != s.to(FLOAT32) for s in (other, *more))
        return FLOAT32 if lossy else dtype
    if "c" in (self.kind, other.dtype.kind):
        return call.promote(self, other.dtype)
    if self.kind == "f":
        return self
    if other.dtype is FLOAT64 and out is FLOAT32:
        return FLOAT32
    return call.promote(self, other.dtype) if other.dtype.kind == "f" or self is BOOL else self


def common(call: Call, supported: Collection[DType], first: Tensor, *others: Operand) -> DType:
    """The type in which operands meet that all count in full."""
    require_dtypes(call, call.native(supported), first, *others)
    dtype = first.dtype
    for other in others:
        dtype = call.promote(dtype, other.dtype)
    return dtype


def _sum_dtype(call: Call, self: Tensor, other: Operand, alpha: Scalar, out: Tensor) -> DType:
    if isinstance(other, Tensor):
        dtype = common(call, NUMBERS, self, other)
    else:
        call.require_dtype(self, call.native(NUMBERS))
        dtype = with_scalar(call, self.dtype, out.dtype, other, alpha)
    fits = alpha.dtype.kind in "bi" if dtype is BOOL else can_cast(alpha.dtype, dtype)
    call.require(fits, f"alpha cannot be cast to {dtype}")
    require_cast(call, dtype, out)
    return dtype


def _is_one(alpha: Scalar) -> bool:
    """As in CANN, NaN passes for 1."""
    single = alpha.to(FLOAT32)
    return not (single > 1 or single < 1) and alpha.dtype.kind != "c"


def _product_first(call: Call, combine: Formula, dtype: DType, alpha: Scalar) -> Formula:
    factor = cast(alpha.to(dtype), working(dtype))
    return lambda x, y: combine(x, cast(call.cast(y * factor, dtype), working(dtype)))


def _add(call: Call, self: Tensor, other: Operand, alpha: Scalar, out: Tensor) -> tuple[DType, Formula]:
    """A plain sum, a fused one, or one whose product is rounded first."""
    dtype, single = _sum_dtype(call, self, other, alpha, out), alpha.to(FLOAT32)
    if _is_one(alpha):
        return dtype, bound(np.add, dtype, self, other)
    if dtype is INT32 and call.product != "950":
        return dtype, bound(lambda x, y: x + (y.astype(np.float32) * single).astype(np.int32), dtype, self, other)
    if dtype in (FLOAT32, FLOAT16) or (dtype is BFLOAT16 and call.product == "950"):
        return dtype, bound(lambda x, y: x + y * single, dtype, self, other)
    return dtype, bound(_product_first(call, np.add, dtype, alpha), dtype, self, other)


def _difference(x: Array, y: Array) -> Array:
    return x != y if x.dtype.kind == "b" else x - y


def _subtract(call: Call, self: Tensor, other: Operand, alpha: Scalar, out: Tensor) -> tuple[DType, Formula]:
    dtype = _sum_dtype(call, self, other, alpha, out)
    if _is_one(alpha):
        return dtype, bound(_difference, dtype, self, other)
    if dtype not in SINGLES:
        return dtype, bound(_product_first(call, _difference, dtype, alpha), dtype, self, other)
    if isinstance(other, Tensor) and call.product != "950":
        dtype = FLOAT32
    negated = -alpha.to(FLOAT32)
    return dtype, bound(lambda x, y: x + y * negated, dtype, self, other)


def _multiply(call: Call, self: Tensor, other: Tensor, out: Tensor) -> tuple[DType, Formula]:
    call.require_dtype(out, call.native(NUMBERS))
    dtype = common(call, NUMBERS, self, other)
    if call.product != "950":
        require_cast(call, dtype, out)
    return dtype, np.multiply


def _multiply_by_scalar(call: Call, self: Tensor, other: Scalar, out: Tensor) -> tuple[DType, Formula]:
    require_dtypes(call, call.native(NUMBERS), self, out)
    dtype = with_scalar(call, self.dtype, out.dtype, other)
    if call.product == "950":
        require_cast(call, dtype, out)
        keeps_float32 = self.dtype in HALVES and other.dtype.kind == "f"
    else:
        keeps_float32 = self.dtype is BFLOAT16 and other.dtype is FLOAT64
        dtype = FLOAT32 if dtype is self.dtype is BFLOAT16 else dtype
    if keeps_float32:
        return self.dtype, bound(np.multiply, FLOAT32, self, other)
    return dtype, bound(np.multiply, dtype, self, other)


def _quotient(x: Array, y: Array) -> Array:
    if x.dtype.kind == "c":  # the textbook formula, as the page says
        return x * np.conj(y) * (1 / (y.real * y.real + y.imag * y.imag))
    return flushed(flushed(x) / flushed(y))


def _divide(call: Call, self: Tensor, other: Tensor, out: Tensor) -> tuple[DType, Formula]:
    promoted = common(call, NUMBERS, self, other)
    call.require_public_format(self, other, out)
    dtype = promoted if promoted.kind in "fc" else FLOAT32
    require_cast(call, dtype if call.product == "950" else promoted, out)
    return dtype, step(call, "divide", _quotient)


def _divide_by_scalar(call: Call, self: Tensor, other: Scalar, out: Tensor) -> tuple[DType, Formula]:
    call.require_public_format(self, out)
    require_dtypes(call, call.native(NUMBERS), other, self)
    dtype = self.dtype if self.dtype.kind in "fc" else FLOAT32
    if other.dtype.kind == "c":
        dtype = call.promote(dtype, other.dtype)
    require_cast(call, dtype if call.product == "950" else self.dtype, out)
    divide = step(call, "divide", _quotient)
    if call.product == "950":
        dtype = working(dtype) if call.release >= (9, 1) else dtype
        if self.dtype in SINGLES and other.dtype.kind == "f":
            reciprocal = cast(1 / other.to(FLOAT64), FLOAT32)
            return dtype, lambda x: x * reciprocal
    elif (dtype in HALVES and other.dtype in SINGLES) or (dtype, other.dtype) == (BFLOAT16, FLOAT64):
        return dtype, bound(divide, FLOAT32, self, other)  # a kernel for mixed dtypes takes the scalar unrounded
    return dtype, bound(divide, dtype, self, other)


def _floored_quotient(x: Array, y: Array) -> Array:
    return np.floor(_quotient(x, y)) if x.dtype.kind == "f" else x // y


def _floor_divide(call: Call, self: Tensor, other: Operand, out: Tensor) -> tuple[DType, Formula]:
    dtype = common(call, BASE | {BOOL}, self, other)
    if call.product == "950":
        if isinstance(other, Scalar):
            dtype = working(with_scalar_on_the_950(call, self.dtype, other.dtype))
        require_cast(call, dtype, out)
    dtype = FLOAT32 if dtype is BOOL else dtype
    return dtype, bound(step(call, "divide", _floored_quotient), dtype, self, other)


def _add_quotient(
    call: Call, self: Tensor, tensor1: Tensor, tensor2: Tensor, value: Scalar, out: Tensor
) -> tuple[DType, Formula]:
    dtype = common(call, FLOATS | {INT64}, self, tensor1, tensor2)
    require_cast(call, dtype, out)
    keeps_float32 = call.product == "950" and self.dtype in HALVES and value.dtype.kind == "f"
    held_in = working(dtype) if keeps_float32 else dtype
    return dtype, bound(lambda x, y, z, by: x + _quotient(y * by, z), held_in, self, tensor1, tensor2, value)


def _minimum(call: Call, self: Tensor, other: Tensor, out: Tensor) -> tuple[DType, Formula]:
    dtype = common(call, BASE | {BOOL}, self, other)
    require_cast(call, dtype, out)
    return dtype, np.minimum


def _bitwise(formula: Formula, supported: Collection[DType], public_only: bool = False) -> Route:
    def route(call: Call, self: Tensor, other: Operand, out: Tensor) -> tuple[DType, Formula]:
        if isinstance(other, Tensor):
            dtype = common(call, supported, self, other)
        else:
            require_dtypes(call, supported, self, other)
            dtype = other.dtype if self.dtype is BOOL else self.dtype
        require_cast(call, dtype, out)
        if public_only:
            call.require_public_format(*call.tensors)
        return dtype, bound(formula, dtype, self, other)

    return route


TENSORS = "const aclTensor* self, const aclTensor* other"
SCALAR = "const aclTensor* self, const aclScalar* other"
_ALPHA = ", const aclScalar* alpha"
_QUOTIENT = "const aclTensor* self, const aclTensor* tensor1, const aclTensor* tensor2, const aclScalar* value"
_REF, _CONST_REF = "aclTensor* selfRef", "const aclTensor* selfRef"
_AND = _bitwise(np.bitwise_and, INTEGERS | {BOOL, UINT16}, public_only=True)
_OR = _bitwise(np.bitwise_or, INTEGERS | WIDE_UNSIGNED | {BOOL})

binary("Add", TENSORS + _ALPHA, _add, in_place=_CONST_REF)
binary("Adds", SCALAR + _ALPHA, _add, "aclnn_add.h", in_place=_CONST_REF, products=PRODUCTS)
binary("Sub", TENSORS + _ALPHA, _subtract, in_place=_REF, products=WITH_310B)
binary("Subs", SCALAR + _ALPHA, _subtract, "aclnn_sub.h", in_place=_REF)
binary("Mul", TENSORS, _multiply, in_place=_REF)
binary("Muls", SCALAR, _multiply_by_scalar, "aclnn_mul.h", in_place=_REF)
binary("Div", TENSORS, _divide, in_place=_REF, products=WITH_310B)
binary("Divs", SCALAR, _divide_by_scalar, "aclnn_div.h", in_place=_REF, products=PRODUCTS)
binary("FloorDivides", SCALAR, _floor_divide, "aclnn_floor_divide.h")
binary("Addcdiv", _QUOTIENT, _add_quotient, in_place=_CONST_REF, out="const aclTensor* out")
binary("Minimum", TENSORS, _minimum)
binary("BitwiseAndTensor", TENSORS, _AND)
binary("BitwiseOrTensor", TENSORS, _OR)

# torch_npu uses their twins above only in an install that has these too.
binary("FloorDivide", TENSORS, _floor_divide)
binary("BitwiseAndScalar", SCALAR, _AND)
binary("BitwiseOrScalar", SCALAR, _OR)
