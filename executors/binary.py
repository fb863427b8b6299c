"""Sums, differences, products, quotients and bitwise operators, with their scalar and in-place twins."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from . import (
    BASE,
    BEFORE_THE_950,
    BOOL,
    COMPLEX,
    FLOAT32,
    FLOAT64,
    FLOATS,
    INT32,
    INT64,
    OLDER,
    PRODUCTS,
    WIDE_UNSIGNED,
    Alternative,
    Call,
    Contract,
    DType,
    Number,
    Rule,
    Unspecified,
    any_status,
    around,
    broadcast_forms,
    can_cast,
    crossed_forms,
    define_binary,
    define_in_place,
    promoted,
    promoted_with_scalar,
    sizes,
    unchecked_output,
    usual_scalar_dtype,
    value_forms,
)

NUMBERS = (*BASE, BOOL, *COMPLEX)
Compute = Callable[[Call], Any]
# Integers that pass through float32 are exact up to here.
EXACT_IN_FLOAT32 = 2**24


def _common(c: Call) -> Any:
    return promoted(c, "other")


def _with_scalar(c: Call) -> Any:
    return promoted_with_scalar(c, "other")


# Sums and differences


def _scaled(self: torch.Tensor, other: Any, alpha: Number) -> torch.Tensor:
    other = torch.as_tensor(other, dtype=self.dtype)
    return other if alpha == 1 else other * torch.as_tensor(alpha, dtype=self.dtype)


def _add(self: torch.Tensor, other: Any, alpha: Number) -> torch.Tensor:
    return self + _scaled(self, other, alpha)


def _subtract(self: torch.Tensor, other: Any, alpha: Number) -> torch.Tensor:
    scaled = _scaled(self, other, alpha)
    return self ^ scaled if self.dtype is torch.bool else self - scaled


def _rounded_addend(self: torch.Tensor, other: Any, alpha: Number) -> Any:
    """A product or a scalar may be rounded before it is added, so the error scales with it."""
    return None if alpha == 1 and isinstance(other, torch.Tensor) else _scaled(self, other, alpha) * 1.0


def _lost_addend(compute: Compute) -> Unspecified:
    """CANN takes a NaN alpha for 1, may form the product in the narrow dtype, and takes integers through float32."""

    def where(c: Call, self: torch.Tensor, other: Any, alpha: Number) -> Any:
        alpha = alpha if compute(c).is_inexact else c.alpha.value
        if alpha == 1 and (isinstance(other, torch.Tensor) or compute(c).is_inexact):
            return False
        addend = torch.as_tensor(other, dtype=torch.complex128).abs() * abs(alpha)
        if compute(c).is_inexact:
            return ~(addend < compute(c).limits[1])
        return addend + (0 if alpha == 1 else self.double().abs()) > EXACT_IN_FLOAT32

    return Unspecified(where)


def _false_less_true(c: Call, self: torch.Tensor, other: Any, alpha: Number) -> Any:
    """It is true, but no page says which number that is."""
    if self.dtype is not torch.bool or c.out.dtype is BOOL:
        return False
    return ~self & _scaled(self, other, alpha)


def _alpha_misfits(c: Call, compute: Compute) -> bool:
    return not can_cast(c.alpha.dtype, INT64 if compute(c) is BOOL else compute(c))


def _whole_alpha(tensor: DType, value: Number) -> DType:
    return INT64 if value == 1 and not isinstance(value, bool) else usual_scalar_dtype(tensor, value)


def _sum(compute: Compute, *scalars: str) -> Contract:
    return {
        "golden": _add,
        "scalar_dtype": _whole_alpha,
        "scale": _rounded_addend,
        "unspecified": [_lost_addend(compute)],
        "flushes": OLDER,
        "may_saturate": True,
        "lenient": lambda c: unchecked_output(c, NUMBERS) or not set(c.dtypes(*scalars)) <= set(NUMBERS),
        "rules": [Rule("alpha casts", lambda c: _alpha_misfits(c, compute))],
    }


def _difference(compute: Compute, *scalars: str) -> Contract:
    unspecified = [_lost_addend(compute), Unspecified(_false_less_true)]
    return _sum(compute, *scalars) | {"golden": _subtract, "unspecified": unspecified}


def _in_float32(c: Call) -> DType:
    return FLOAT32


OF_TENSORS: Contract = {"forms": crossed_forms(broadcast_forms("self", "other"), alpha=[1, 2.5, 1, -1, 1])}
OF_A_SCALAR: Contract = {"forms": {"plain": lambda shape: {"alpha": 1}, "scaled": lambda shape: {"alpha": -3}}}
# With an alpha other than 1, aclnnSub casts the operands straight to float32.
IN_FLOAT32 = Alternative(
    compute=_in_float32,
    converts={"alpha": _in_float32},
    when=lambda c: _common(c) in FLOATS and c.alpha.value != 1,
    on=BEFORE_THE_950,
)

add = define_binary("aclnnAdd", "add.Tensor", _sum(_common, "alpha"), OF_TENSORS)
adds = define_binary("aclnnAdds", "add.Scalar", _sum(_with_scalar, "other", "alpha"), OF_A_SCALAR)
sub = define_binary("aclnnSub", "sub.Tensor", _difference(_common, "alpha"), OF_TENSORS, alternatives=[IN_FLOAT32])
subs = define_binary("aclnnSubs", "sub.Scalar", _difference(_with_scalar, "other", "alpha"), OF_A_SCALAR)
for original in (add, adds, sub, subs):
    define_in_place(original)


# Products


def _has_unchecked_rank(c: Call) -> bool:
    """The pages allow 8 dimensions. Of the products, only aclnnMul looks."""
    return any(tensor.rank > 8 for tensor in c.members("self", "selfRef")) or getattr(c.other, "rank", 0) > 8


def _large_integer_product(c: Call, self: torch.Tensor, other: Number) -> Any:
    """The page warns that int32 and int64 lose precision."""
    return _with_scalar(c) in (INT32, INT64) and sizes(self) * abs(other) > EXACT_IN_FLOAT32


# The sources check the output's dtype against the product's.
PRODUCT: Contract = {"flushes": OLDER, "may_saturate": True, "lenient": None}
UNCHECKED_RANK: Contract = {"lenient": _has_unchecked_rank}
# With a scalar, only the 950 checks that the result can be cast to the output.
CAST_ON_THE_950: Contract = {
    "rules": [
        Rule("promotion", outcome="unsettled"),
        Rule("result casts", lambda c: not can_cast(_with_scalar(c), c.out.dtype), on=("950",)),
    ]
}

mul = define_binary(
    "aclnnMul",
    "mul.Tensor",
    PRODUCT,
    rules=[
        *any_status("rank", "output shape"),
        Rule("promotion", on=BEFORE_THE_950),
        Rule("promotion", outcome="unsettled", on=("950",)),
        Rule("common dtype", lambda c: _common(c) is None),
    ],
    notable={"other": around(0, 65504 / 4)},
)
define_in_place(mul, UNCHECKED_RANK)

muls = define_binary(
    "aclnnMuls",
    "mul.Scalar",
    PRODUCT,
    UNCHECKED_RANK,
    CAST_ON_THE_950,
    unspecified=[Unspecified(_large_integer_product)],
    rules=[Rule("output of self's dtype", lambda c: c.out.dtype is not c.self.dtype, "disputed")],
    forms=value_forms("other", {"decay": 0.9, "negation": -1}),
)
define_in_place(muls)


# Quotients


def _quotient(c: Call) -> Any:
    common = _common(c)
    return common if common is None or common.is_inexact else FLOAT32


def _quotient_by_scalar(c: Call) -> Any:
    keeps_its_dtype = c.self.dtype.is_inexact or c.other.dtype in COMPLEX
    return _with_scalar(c) if keeps_its_dtype else FLOAT32


def _complex_by_zero(c: Call, self: torch.Tensor, other: Any) -> Any:
    return self.is_complex() and other == 0


def _lost_reciprocal(c: Call, self: torch.Tensor, other: Number) -> Any:
    """The 950 multiplies by the reciprocal, which may be subnormal in float32."""
    return c.self.dtype in FLOATS and 1 / FLOAT32.smallest_normal < abs(c.other.value) < math.inf


# The pages deny integers to the in-place twins, and the sources take them before the 950.
INTEGERS_IN_PLACE: Contract = {"lenient": lambda c: c.selfRef.dtype in NUMBERS and not c.selfRef.dtype.is_inexact}

div = define_binary(
    "aclnnDiv",
    "div.Tensor",
    compute=_quotient,
    unspecified=[Unspecified(_complex_by_zero)],
    flushes=PRODUCTS,
    rules=[
        *any_status("output shape"),
        Rule("promotion", lambda c: _common(c) is None or not can_cast(_common(c), c.out.dtype)),
        Rule("integer quotient", lambda c: not c.out.dtype.is_inexact, "unsettled"),
    ],
    # Where the reciprocal of the divisor leaves the range.
    notable={"other": around(0, 1 / 65504, 60_000, 1e30)},
)
define_in_place(div, INTEGERS_IN_PLACE)

divs = define_binary(
    "aclnnDivs",
    "div.Scalar",
    compute=_quotient_by_scalar,
    unspecified=[Unspecified(_complex_by_zero), Unspecified(_lost_reciprocal, on=("950",))],
    flushes=PRODUCTS,
    rules=[
        *any_status("output shape"),
        Rule("promotion", outcome="unsettled"),
        Rule("self casts", lambda c: not can_cast(c.self.dtype, c.out.dtype)),
    ],
    forms=value_forms("other", {"count": 49, "eighth": 0.125}),
)
define_in_place(divs, INTEGERS_IN_PLACE)


def _floored(c: Call) -> Any:
    return FLOAT32 if _with_scalar(c) is BOOL else _with_scalar(c)


def _floor_divide(self: torch.Tensor, other: float) -> torch.Tensor:
    if self.is_floating_point():
        return torch.floor(self.double() / other)
    # The lowest integer over -1 would stop the process.
    return -self if other == -1 else torch.floor_divide(self, other)


def _floor_of_rounded(error: float, self: torch.Tensor, other: Number) -> torch.Tensor:
    """A quotient that is rounded before it is floored may cross a whole number, unless it is one."""
    quotient = self.double() / other
    return torch.where(quotient == quotient.round(), quotient, torch.floor(quotient * (1 + error)))


def _rounded_quotients(dtype: DType) -> list[Alternative]:
    return [
        Alternative(partial(_floor_of_rounded, error), when=lambda c: _floored(c) is dtype)
        for error in (-2 * dtype.epsilon, 2 * dtype.epsilon)
    ]


def _lost_floor(c: Call, self: torch.Tensor, other: Number) -> Any:
    """A quotient may underflow to either zero, and int32 may pass through float32."""
    if self.is_floating_point():
        return (self != 0) & ((self.double() / other).abs() < _floored(c).smallest_normal)
    return _common(c) is INT32 and sizes(self) > EXACT_IN_FLOAT32


def _divides_integers_by_zero(c: Call) -> bool:
    """A scalar that does not fit may wrap, or stop at the limit."""
    dtype, value = _floored(c), c.other.value
    return dtype.kind == "int" and 0 in (value % 2**dtype.bits, max(value, dtype.limits[0]))


define_binary(
    "aclnnFloorDivides",
    "floor_divide.Scalar",
    CAST_ON_THE_950,
    golden=_floor_divide,
    compute=_floored,
    alternatives=[other for dtype in (*FLOATS, FLOAT64) for other in _rounded_quotients(dtype)],
    unspecified=[Unspecified(_lost_floor)],
    flushes=PRODUCTS,
    may_saturate=True,
    rules=[Rule("zero divisor", _divides_integers_by_zero, "unsettled")],
    forms=value_forms("other", {"two": 2, "minus-three": -3}),
    notable={"self": lambda c: around(0, *(c.other.value.real * times for times in (1, -7, 1000)))},
)


def _of_three(c: Call) -> Any:
    return promoted(c, "tensor1", "tensor2")


def _lost_term(c: Call, self: torch.Tensor, tensor1: torch.Tensor, tensor2: torch.Tensor, value: Number) -> Any:
    """The page leaves open whether the product or the quotient comes first. Either may leave the dtype's range."""
    # In logarithms, since a step may leave float64's range too. A subnormal divisor may be flushed alone.
    above, below, factor = (torch.as_tensor(x, dtype=torch.float64).abs().log2() for x in (tensor1, tensor2, value))
    on_the_way = (above + factor, above - below, above - below + factor, factor, below)
    steps = torch.stack(torch.broadcast_tensors(*on_the_way))
    lowest, highest = math.log2(_of_three(c).smallest_normal), math.log2(_of_three(c).limits[1])
    return (steps.isfinite() & ((steps < lowest) | (steps >= highest))).any(0)


addcdiv = define_binary(
    "aclnnAddcdiv",
    "addcdiv",
    golden=lambda self, tensor1, tensor2, value: self + value * (tensor1 / tensor2),
    scale=lambda self, tensor1, tensor2, value: value * (tensor1 / tensor2),
    unspecified=[Unspecified(_lost_term)],
    flushes=PRODUCTS,
    rules=[Rule("integer quotient", lambda c: not _of_three(c).is_inexact, "unsettled")],
    forms=crossed_forms(broadcast_forms("self", "tensor1", "tensor2"), value=[-0.5, 1, -0.001]),
    notable={"tensor2": around(0, 60_000)},
)
define_in_place(addcdiv)


# Bitwise operators


def _casts_wide_unsigned(c: Call) -> bool:
    return c.out.dtype is not _common(c) and not {c.out.dtype, _common(c)}.isdisjoint(WIDE_UNSIGNED)


BITWISE: Contract = {"precision": "exact", "rules": [Rule("wide unsigned cast", _casts_wide_unsigned, "unsettled")]}
define_binary("aclnnBitwiseAndTensor", "bitwise_and.Tensor", BITWISE)
define_binary("aclnnBitwiseOrTensor", "bitwise_or.Tensor", BITWISE)
