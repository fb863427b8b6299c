"""Operators on lists of tensors. The golden is applied to one member at a time."""

from collections.abc import Callable
from typing import Any

import torch

from .. import (
    FLOAT16,
    FLOAT32,
    INT8,
    INT16,
    INT32,
    INT64,
    PRODUCTS,
    TILING_ERROR,
    UINT8,
    Alternative,
    Call,
    Contract,
    DType,
    Named,
    Rule,
    define,
    list_forms,
)

# torch_npu splits lists at 24, and kernels stop at 50.
SPLITS = (24, 50)
CONTIGUOUS_OUTPUT = Rule("contiguous output", lambda c: any(not member.is_contiguous for member in c.out), "outside")
_TILING_RULES = [Rule(name, status=TILING_ERROR) for name in ("rank", "output shape", "one dtype a list")]
# Most pages give no limit, and the kernels have room for 50 tensors, or 256 after CANN 9.1. No member may be left out.
WHOLE_LIST = Rule("at most 50 tensors", lambda c: len(c.out) > 50, "disputed", until=(9, 1))
# The limit of every generated entry point. If a longer list is accepted, it would run on an earlier call's tensors.
_LONGEST_LIST = Rule("at most 256 tensors", lambda c: max(len(c.x), len(c.out)) > 256, status=None)


def other_shapes(name: str) -> Callable[[Call], bool]:
    return lambda c: any(member.shape != out.shape for member, out in zip(c.args[name], c.out, strict=False))


def has_narrow_integers(c: Call) -> bool:
    """CANN's main branch has begun to take them."""
    return any(member.dtype in (INT8, UINT8, INT16) for member in c.members("x", "x1"))


def converting(name: str, *goldens: Callable[..., Any]) -> Contract:
    """Kernels work in float32 or int32. They may round a scalar to float16 first, or keep all of a double."""

    def working(c: Call) -> DType:
        return FLOAT32 if c.lead.dtype.is_inexact else c.lead.dtype

    def rounded(c: Call) -> DType:
        return FLOAT16 if c.lead.dtype is FLOAT16 else working(c)

    def kept(c: Call) -> DType:
        return c.members(name)[0].dtype if c.lead.dtype.is_inexact else INT32

    alternatives = [Alternative(converts={name: dtype}) for dtype in (rounded, kept)]
    alternatives += [Alternative(golden, converts={name: dtype}) for golden in goldens for dtype in (working, rounded)]
    return {"converts": {name: working}, "alternatives": alternatives}


def plain_or_in_place(function: Callable[..., Any], in_place: Callable[..., Any]) -> Callable[..., Any]:
    """The torch call. torch_npu's in-place form is the one that passes its input as the output."""

    def torch_call(x: list[torch.Tensor], *rest: Any) -> Any:
        *operands, out = rest
        return in_place(x, *operands) if out is x else function(x, *operands)

    return torch_call


def _scalar_dtype(tensor: DType, value: object = None) -> DType:
    return FLOAT32 if tensor.is_inexact else INT64


def _higher_kind(c: Call) -> bool:
    return any(s.dtype.kind == "complex" or (s.dtype.is_inexact and c.lead.dtype is INT32) for s in c.scalars)


_LISTS: Contract = {"roomy": True, "may_alias": {"out": "x"}}
_SCALAR_LIST = "(const aclTensorList* x, const aclScalarList* scalars, const aclTensorList* out)"
_SCALAR_LIST_RULES = [
    *_TILING_RULES,
    Rule("list lengths", status=None, tiling=True),
    Rule("at most 50 tensors", lambda c: len(c.x) > 50, status=None, tiling=True, until=(9, 1)),
    _LONGEST_LIST,
    CONTIGUOUS_OUTPUT,
    Rule("scalar dtype", lambda c: any(s.dtype is not _scalar_dtype(c.lead.dtype) for s in c.scalars), "disputed"),
    Rule("scalar kind", _higher_kind, "unsettled"),
]
_OUTPUT_RULES = [
    Rule("outputs of the same shapes", other_shapes("x"), "disputed", on=("950",)),
    Rule("rank of an output", lambda c: any(member.rank > 8 for member in c.out), "disputed"),
]

define(
    f"aclnnForeachAddScalarList{_SCALAR_LIST}",
    _LISTS,
    converting("scalars"),
    golden=torch.add,
    torch_call=plain_or_in_place(torch._foreach_add, torch._foreach_add_),
    scalar_dtype=_scalar_dtype,
    rules=_SCALAR_LIST_RULES,
    forms=list_forms("x"),
)

_BY_SCALAR_LIST: Contract = {
    **_LISTS,
    "scalar_dtype": _scalar_dtype,
    "may_saturate": True,
    "rules": [*_SCALAR_LIST_RULES, *_OUTPUT_RULES],
    "forms": list_forms("x", limits=SPLITS),
}

define(
    f"aclnnForeachSubScalarList{_SCALAR_LIST}",
    _BY_SCALAR_LIST,
    converting("scalars"),
    golden=torch.sub,
    torch_call=plain_or_in_place(torch._foreach_sub, torch._foreach_sub_),
)

define(
    f"aclnnForeachMulScalarList{_SCALAR_LIST}",
    _BY_SCALAR_LIST,
    converting("scalars"),
    golden=torch.mul,
    torch_call=plain_or_in_place(torch._foreach_mul, torch._foreach_mul_),
)


def _by_flushed_scalar(x: torch.Tensor, scalar: float) -> torch.Tensor:
    return x / (scalar * 0 if abs(scalar) < FLOAT32.smallest_normal else scalar)


define(
    f"aclnnForeachDivScalarList{_SCALAR_LIST}",
    _BY_SCALAR_LIST,
    converting("scalars", _by_flushed_scalar),
    golden=torch.div,
    torch_call=plain_or_in_place(torch._foreach_div, torch._foreach_div_),
    flushes=PRODUCTS,
)


def _unary(golden: Callable[..., torch.Tensor], *rules: Rule) -> Contract:
    return {
        **_LISTS,
        "golden": golden,
        "flushes": PRODUCTS,
        "rules": [
            *rules,
            Rule("list lengths", outcome="unsettled"),
            WHOLE_LIST,
            _LONGEST_LIST,
            CONTIGUOUS_OUTPUT,
            *_OUTPUT_RULES,
        ],
        "forms": list_forms("x", limits=SPLITS),
    }


define(
    "aclnnForeachSqrt(const aclTensorList* x, const aclTensorList* out)",
    _unary(
        torch.sqrt,
        *(Rule(rule.name, status=None, tiling=True) for rule in _TILING_RULES),
        Rule("no larger output", other_shapes("x"), "disputed", since=(9, 2)),
    ),
    # CANN's main branch checks the lists before tiling, with another status, and allows no larger output.
    torch_call=plain_or_in_place(torch._foreach_sqrt, torch._foreach_sqrt_),
    usual_data={"x": Named("positive")},
)

define(
    "aclnnForeachExp(const aclTensorList* x, const aclTensorList* out)",
    _unary(torch.exp, *_TILING_RULES),
    torch_call=plain_or_in_place(torch._foreach_exp, torch._foreach_exp_),
    lenient=has_narrow_integers,
)
