"""Powers, where the base or the exponent may be a scalar."""

from collections.abc import Callable
from typing import Any

import torch

from . import (
    BASE,
    BEFORE_THE_950,
    BOOL,
    COMPLEX,
    FLOAT32,
    FLOAT64,
    INT32,
    PRODUCTS,
    Alternative,
    Call,
    Choice,
    Contract,
    DType,
    Named,
    Rule,
    Tensor,
    Uniform,
    Unspecified,
    around,
    can_cast,
    define_binary,
    define_in_place,
    promote,
    promoted,
    promoted_with_scalar,
    unchecked_output,
    value_forms,
)

Compute = Callable[[Call], Any]
# The pages warn that an int32 power times out if its exponent exceeds the first, or times the size the second.
LARGEST_EXPONENT, MOST_STEPS = 2e8, 2e13
REACH_THE_LIMITS = ("full", "extremes", "nonfinite", "spread", "midway", "assorted")
# Every library holds a complex power to our tolerance while its logarithm is smaller than this.
LARGEST_LOGARITHM = 64


def _as_tensors(base: Any, exponent: Any) -> list[torch.Tensor]:
    """torch's own shortcuts for a scalar, such as a root for 0.5, differ from C's pow at infinity and -0."""
    dtype = base.dtype if isinstance(base, torch.Tensor) else exponent.dtype
    return [torch.as_tensor(operand, dtype=dtype) for operand in (base, exponent)]


def _in_doubt(dtype: DType, *operands: Any) -> torch.Tensor:
    """Kernels take a power through a logarithm, a root or repeated products, and these part at the edges."""
    base, exponent = _as_tensors(*operands)
    if dtype in COMPLEX:
        return ~((exponent * base.log()).abs() < LARGEST_LOGARITHM)
    base, exponent = base.double(), exponent.double()
    if not dtype.is_inexact:
        # A result that does not fit may wrap or saturate, or be computed in a wider dtype.
        return (base**exponent).abs() > dtype.limits[1]
    is_infinite = base.isinf() | exponent.isinf()
    hides_nan = ((base == 1) & exponent.isnan()) | (base.isnan() & (exponent == 0))
    has_no_parity = (base < 0) & (exponent.abs() > 2**24)
    is_root_of_minus_zero = (base == 0) & base.signbit() & (exponent.abs() == 0.5)
    # A kernel may take one subnormal operand for zero, and not the other.
    small_base, small_exponent = ((x != 0) & (x.abs() < dtype.smallest_normal) for x in (base, exponent))
    return is_infinite | hides_nan | has_no_parity | is_root_of_minus_zero | small_base | small_exponent


def _largest(exponent: Any) -> float:
    """The size of a scalar, or the largest that a tensor may draw. Values that a case spells out are its own affair."""
    if not isinstance(exponent, Tensor):
        return abs(exponent.value)
    if exponent.dtype is INT32 and isinstance(exponent.data, Named) and exponent.data.name in REACH_THE_LIMITS:
        return INT32.limits[1]
    if isinstance(exponent.data, Choice):
        return max(map(abs, exponent.data.values))
    if isinstance(exponent.data, Uniform):
        return max(-exponent.data.low, exponent.data.high)
    return 0


def _power(compute: Compute) -> Contract:
    def times_out(c: Call) -> bool:
        return compute(c) is INT32 and _largest(c.exponent) > min(LARGEST_EXPONENT, MOST_STEPS / max(c.out.size, 1))

    def cannot_be_cast(c: Call) -> bool:
        """Even a scalar counts in full here."""
        common = promote(c.self.dtype, c.exponent.dtype)
        return common is None or not can_cast(common, c.out.dtype)

    return {
        "golden": lambda base, exponent: torch.pow(*_as_tensors(base, exponent)),
        "unspecified": [Unspecified(lambda c, base, exponent: _in_doubt(compute(c), base, exponent))],
        "flushes": PRODUCTS,
        "rules": [
            Rule("promotion", cannot_be_cast),
            Rule("not both bool", lambda c: c.self.dtype is BOOL and c.exponent.dtype is BOOL),
            Rule("int32 timeout", times_out, "unsettled"),
        ],
    }


def _in_float32(scalar: str) -> Alternative:
    """Before the 950, a float64 exponent and a float32 output make the whole power float32."""
    return Alternative(
        compute=lambda c: FLOAT32,
        converts={scalar: lambda c: FLOAT32},
        when=lambda c: c.exponent.dtype is FLOAT64 and c.out.dtype is FLOAT32,
    )


def _with_exponent(c: Call) -> Any:
    return promoted_with_scalar(c, "exponent")


def _is_negative_integer_power(c: Call) -> bool:
    return not _with_exponent(c).is_inexact and c.exponent.value < 0


# Ordinary data would make most powers NaN, or overflow the integers.
USUAL_BASES, USUAL_EXPONENTS = Uniform(-1, 6), Uniform(-2, 3)
# Each of these exponents has a kernel of its own.
SHORTCUTS = {"square": 2, "cube": 3, "root": 0.5, "rsqrt": -0.5, "inverse": -1, "inverse-square": -2, "identity": 1}

define_binary(
    "aclnnPowTensorScalar",
    "pow.Tensor_Scalar",
    _power(_with_exponent),
    alternatives=[_in_float32("exponent")],
    lenient=lambda c: c.self.size == 0 or unchecked_output(c, (*BASE, BOOL, *COMPLEX)),
    rules=[
        Rule("negative integer power", _is_negative_integer_power, on=("950",)),
        Rule("negative integer power", _is_negative_integer_power, "unsettled", on=BEFORE_THE_950),
    ],
    usual_data={"self": USUAL_BASES},
    forms=value_forms("exponent", SHORTCUTS),
    # A cube overflows float16 at 40.3, and a square at 256.
    notable={"self": around(0, 1, -1, 40.3, 256)},
)

define_binary(
    "aclnnPowScalarTensor",
    "pow.Scalar",
    _power(lambda c: promoted_with_scalar(c, "self")),
    alternatives=[_in_float32("self")],
    rules=[Rule("bool base", lambda c: c.self.dtype is BOOL, "disputed")],
    usual_data={"exponent": USUAL_EXPONENTS},
    forms=value_forms("self", {"two": 2, "rotary": 10_000, "one": 1}),
    # A power of 2.7 overflows float16 at 11.17, and float32 at 89.3.
    notable={"exponent": around(0, 11.17, -14, 89.3)},
)

of_tensors = define_binary(
    "aclnnPowTensorTensor",
    "pow.Tensor_Tensor",
    _power(lambda c: promoted(c, "exponent")),
    usual_data={"self": USUAL_BASES, "exponent": USUAL_EXPONENTS},
    notable={"self": around(0, 1, -1), "exponent": ["halves", *around(0, 16, 128)]},
)
define_in_place(of_tensors, ref="self")
