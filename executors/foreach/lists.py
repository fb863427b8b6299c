"""The foreach operators whose entry point is generated, and leaves most checks to tiling."""

import math
from collections.abc import Callable

import torch

from .. import (
    BEFORE_THE_950,
    EXPONENTS,
    FLOAT32,
    FLOAT64,
    INT8,
    INT16,
    INT32,
    INT64,
    PRODUCTS,
    SQUARES,
    TILING_ERROR,
    UINT8,
    Alternative,
    Call,
    Contract,
    DType,
    Named,
    Rule,
    Unspecified,
    around,
    crossed_forms,
    define,
    define_foreach,
    list_forms,
    sizes,
)

_TILING_RULES = [Rule(name, status=TILING_ERROR) for name in ("rank", "output shape", "one dtype a list")]
_TILING_RULES_OF_ANY_STATUS = [Rule(rule.name, status=None, tiling=True) for rule in _TILING_RULES]


def _is_overlong(c: Call) -> bool:
    return max(len(c.members("x", "x1")), len(c.out)) > 256


# The limit of every generated entry point. If a longer list is accepted, it would run on an earlier call's tensors.
_LONGEST_LIST = Rule("at most 256 tensors", _is_overlong, status=None)


def other_shapes(name: str, other: str = "out") -> Callable[[Call], bool]:
    return lambda c: any(one.shape != two.shape for one, two in zip(c.args[name], getattr(c, other), strict=False))


def has_narrow_integers(c: Call) -> bool:
    """CANN's main branch has begun to take them."""
    return any(member.dtype in (INT8, UINT8, INT16) for member in c.members("x", "x1"))


def _scalar_dtype(tensor: DType, value: object = None) -> DType:
    return FLOAT32 if tensor.is_inexact else INT64


def _higher_kind(c: Call) -> bool:
    return any(s.dtype.kind == "complex" or (s.dtype.is_inexact and c.lead.dtype is INT32) for s in c.scalars)


def _output_rules(lead: str) -> list[Rule]:
    return [
        Rule("outputs of the same shapes", other_shapes(lead), "disputed", on=("950",)),
        Rule("rank of an output", lambda c: any(member.rank > 8 for member in c.out), "disputed"),
    ]


_SCALAR_LIST = "(const aclTensorList* x, const aclScalarList* scalars, const aclTensorList* out)"
_BY_SCALARS: Contract = {
    "scalar_dtype": _scalar_dtype,
    "rules": [
        *_TILING_RULES,
        Rule("list lengths", status=None, tiling=True),
        Rule("at most 50 tensors", lambda c: len(c.x) > 50, status=None, tiling=True, until=(9, 1)),
        _LONGEST_LIST,
        Rule("scalar dtype", lambda c: any(s.dtype is not _scalar_dtype(c.lead.dtype) for s in c.scalars), "disputed"),
        Rule("scalar kind", _higher_kind, "unsettled"),
    ],
}
_SATURATING: Contract = {"may_saturate": True, "rules": _output_rules("x")}

define_foreach(f"aclnnForeachAddScalarList{_SCALAR_LIST}", "add", _BY_SCALARS, forms=list_forms("x"))
define_foreach(f"aclnnForeachSubScalarList{_SCALAR_LIST}", "sub", _BY_SCALARS, _SATURATING)
define_foreach(f"aclnnForeachMulScalarList{_SCALAR_LIST}", "mul", _BY_SCALARS, _SATURATING)
define_foreach(
    f"aclnnForeachDivScalarList{_SCALAR_LIST}",
    "div",
    _BY_SCALARS,
    _SATURATING,
    alternatives=[Alternative(lambda x, scalar: x / (scalar * 0 if abs(scalar) < FLOAT32.smallest_normal else scalar))],
    flushes=PRODUCTS,
)

_UNARY: Contract = {
    "flushes": PRODUCTS,
    "rules": [Rule("list lengths", outcome="unsettled"), _LONGEST_LIST, *_output_rules("x")],
}

define_foreach(
    "aclnnForeachSqrt(const aclTensorList* x, const aclTensorList* out)",
    "sqrt",
    _UNARY,
    # CANN's main branch checks the lists before tiling, with another status, and allows no larger output.
    rules=[*_TILING_RULES_OF_ANY_STATUS, Rule("no larger output", other_shapes("x"), "disputed", since=(9, 2))],
    usual_data={"x": Named("positive")},
    notable={"x": around(0, 1, 65504, 1e-30, 1e30)},
)

define_foreach(
    "aclnnForeachExp(const aclTensorList* x, const aclTensorList* out)",
    "exp",
    _UNARY,
    rules=_TILING_RULES,
    lenient=has_narrow_integers,
    notable={"x": EXPONENTS},
)


def _lerp_overflows(c: Call, x1: torch.Tensor, x2: torch.Tensor, weight: float) -> torch.Tensor:
    largest = sizes(x2.double() - x1.double()) * max(abs(weight), abs(weight - 1), 1)
    return (largest > FLOAT32.limits[1]) & math.isfinite(weight)


define_foreach(
    "aclnnForeachLerpScalar(const aclTensorList* x1, const aclTensorList* x2, const aclScalar* weight,"
    " const aclTensorList* out)",
    "lerp",
    # Kernels start from the nearer end, as torch does. The page starts from x1, and the two differ at infinity.
    golden=lambda x1, x2, weight: x1 + weight * (x2 - x1) if abs(weight) < 0.5 else x2 + (weight - 1) * (x2 - x1),
    alternatives=[Alternative(lambda x1, x2, weight: x1 + weight * (x2 - x1))],
    unspecified=[Unspecified(_lerp_overflows)],
    scale=lambda x1, x2, weight: sizes(x1) + sizes(weight * (x2 - x1)),
    flushes=PRODUCTS,
    forms=crossed_forms(list_forms("x1", "x2", limits=(16, 24, 50)), weight=[0.1, 0.75, 0.5, 1, 0]),
    rules=[
        # CANN's main branch checks the lists before tiling, with another status.
        *_TILING_RULES_OF_ANY_STATUS,
        Rule("same dtype", status=None, tiling=True),
        Rule("inputs of the same shapes", other_shapes("x1", "x2"), status=None, tiling=True),
        Rule("list lengths", outcome="unsettled"),
        Rule("scalar dtype", lambda c: c.weight.dtype not in (FLOAT32, FLOAT64), "unsettled"),
        Rule("no larger output", other_shapes("x1"), "disputed", since=(9, 2)),
        _LONGEST_LIST,
        *_output_rules("x1"),
    ],
)


def _norm(x: torch.Tensor, scalar: float) -> torch.Tensor:
    return torch.linalg.vector_norm(x.double(), scalar) if x.numel() else x.new_zeros(())


def _sum_overflows(c: Call, x: torch.Tensor, scalar: float) -> bool:
    return math.isfinite(scalar) and bool(sizes(x).pow(scalar).sum() > FLOAT32.limits[1] / 2)


def _norm_scale(x: torch.Tensor, scalar: float) -> torch.Tensor:
    """Each square may have been lost, if it is subnormal in float32."""
    lost = math.sqrt(x.numel() * FLOAT32.smallest_normal) if scalar == 2 else 0
    return sizes(_norm(x, scalar)) + lost / FLOAT32.epsilon


define(
    "aclnnForeachNorm(const aclTensorList* x, const aclScalar* scalar, const aclTensorList* out)",
    golden=_norm,
    torch_call=lambda x, scalar, out: torch._foreach_norm(x, scalar),
    precision="accumulates",
    shape=lambda c: [()] * len(c.x),
    roomy=True,
    scale=_norm_scale,
    unspecified=[Unspecified(_sum_overflows)],
    flushes=PRODUCTS,
    forms=crossed_forms(list_forms("x", limits=(24, 50, 256)), scalar=[2, 1]),
    rules=[
        *_TILING_RULES,
        Rule("one element each", lambda c: any(member.size > 1 for member in c.out), status=TILING_ERROR),
        Rule("list lengths", outcome="unsettled"),
        Rule("scalar dtype", lambda c: c.scalar.dtype not in (FLOAT32, FLOAT64, INT64), "unsettled"),
        # The page for A2 and A3 has any order, and the kernels compute the 2-norm for every one that they do not know.
        Rule("order", lambda c: c.scalar.value not in (1, 2, math.inf), "unsettled"),
        Rule("finite order", lambda c: c.scalar.value == math.inf, "unsettled", on=BEFORE_THE_950),
        Rule("finite order before 9.0", lambda c: c.scalar.value == math.inf, "unsettled", until=(8, 5)),
        _LONGEST_LIST,
    ],
    notable={"x": SQUARES},
)
