"""Operators on lists of tensors. The golden is applied to one member at a time."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from ..golden.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOATS, INT8, INT16, INT32, INT64, UINT8, DType
from ..golden.targets import Release
from .contract.call import Call
from .contract.forms import list_forms
from .contract.operator import TILING_ERROR, Alternative, Rule, Support
from .contract.registry import define

WITH_INT32 = (*FLOATS, INT32)
# torch_npu splits lists at 24, and kernels stop at 50.
SPLITS = (24, 50)
CONTIGUOUS_OUTPUT = Rule("contiguous output", lambda c: any(not member.is_contiguous for member in c.out), "outside")
_TILING_RULES = [Rule(name, status=TILING_ERROR) for name in ("rank", "output shape", "one dtype a list")]
# Most pages give no limit, and the kernels have room for 50 tensors, or 256 after CANN 9.1. No member may be left out.
WHOLE_LIST = [
    Rule("at most 50 tensors", lambda c: len(c.out) > 50, "disputed", until=(9, 1)),
    Rule("at most 256 tensors", lambda c: len(c.out) > 256, "disputed"),
]


def other_shapes(name: str) -> Callable[[Call], bool]:
    return lambda c: any(member.shape != out.shape for member, out in zip(c.args[name], c.out, strict=False))


def has_narrow_integers(c: Call) -> bool:
    """CANN's main branch has begun to take them."""
    return any(member.dtype in (INT8, UINT8, INT16) for member in c.members("x", "x1"))


def converting(name: str, *goldens: Callable[..., Any]) -> dict[str, Any]:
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


def _flushed(golden: Callable[..., torch.Tensor], *operands: Any) -> torch.Tensor:
    """Division, roots and exponentials may take a float32 subnormal for zero, on the way in and out."""

    def flush(values: Any) -> torch.Tensor:
        values = torch.as_tensor(values, dtype=operands[0].dtype)
        return torch.where(values.abs() < torch.finfo(torch.float32).tiny, values * 0, values)

    return flush(golden(*map(flush, operands)))


def _offered(dtypes: Sequence[DType], on_950: Release = (0, 0), on_a3: Release = (0, 0)) -> list[Support]:
    """The source also registers these on A3 from the start and on Kirin, where the pages are silent."""
    return [
        Support(dtypes, on=("A2",)),
        Support(dtypes, on=("A3",), since=on_a3),
        Support(dtypes, on=("A3",), disputed=True),
        Support(dtypes, on=("950",), since=on_950),
        Support([dtype for dtype in dtypes if dtype is not BFLOAT16], on=("Kirin",), disputed=True),
    ]


def _scalar_dtype(tensor: DType, value: object = None) -> DType:
    return FLOAT32 if tensor.is_inexact else INT64


def _higher_kind(c: Call) -> bool:
    return any(s.dtype.kind == "complex" or (s.dtype.is_inexact and c.lead.dtype is INT32) for s in c.scalars)


# torch_npu's in-place forms pass the input as the output.
_LISTS: dict[str, Any] = {"roomy": True, "may_alias": {"out": "x"}}
_SCALAR_LIST = "(const aclTensorList* x, const aclScalarList* scalars, const aclTensorList* out)"
_SCALAR_LIST_RULES = [
    *_TILING_RULES,
    Rule("at most 50 tensors", lambda c: len(c.x) > 50, status=None, until=(9, 1)),
    Rule("at most 256 tensors", lambda c: len(c.x) > 256, status=None),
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
    golden=torch.add,
    torch_call=lambda x, scalars, out: torch._foreach_add(x, scalars),
    dtypes=[
        Support(WITH_INT32, on=("A2", "A3")),
        Support(WITH_INT32, on=("950",), since=(9, 1)),
        Support([dtype for dtype in WITH_INT32 if dtype is not BFLOAT16], on=("Kirin",)),
    ],
    **_LISTS,
    **converting("scalars"),
    scalar_dtype=_scalar_dtype,
    rules=_SCALAR_LIST_RULES,
    forms=list_forms("x"),
)

_BY_SCALAR_LIST: dict[str, Any] = {
    **_LISTS,
    "scalar_dtype": _scalar_dtype,
    "rules": [*_SCALAR_LIST_RULES, *_OUTPUT_RULES],
    "forms": list_forms("x", limits=SPLITS),
}

define(
    f"aclnnForeachSubScalarList{_SCALAR_LIST}",
    golden=torch.sub,
    torch_call=lambda x, scalars, out: torch._foreach_sub(x, scalars),
    dtypes=_offered(WITH_INT32, on_950=(9, 1)),
    **_BY_SCALAR_LIST,
    **converting("scalars"),
)

define(
    f"aclnnForeachMulScalarList{_SCALAR_LIST}",
    golden=torch.mul,
    torch_call=lambda x, scalars, out: torch._foreach_mul(x, scalars),
    dtypes=_offered(WITH_INT32, on_a3=(9, 0)),
    **_BY_SCALAR_LIST,
    **converting("scalars"),
)

define(
    f"aclnnForeachDivScalarList{_SCALAR_LIST}",
    golden=torch.div,
    torch_call=lambda x, scalars, out: torch._foreach_div(x, scalars),
    dtypes=_offered(FLOATS),
    **_BY_SCALAR_LIST,
    **converting("scalars", partial(_flushed, torch.div)),
)


def _unary(golden: Callable[..., torch.Tensor], *rules: Rule) -> dict[str, Any]:
    return {
        **_LISTS,
        "golden": golden,
        "alternatives": [Alternative(partial(_flushed, golden))],
        "rules": [*rules, Rule("list lengths", outcome="unsettled"), *WHOLE_LIST, CONTIGUOUS_OUTPUT, *_OUTPUT_RULES],
        "forms": list_forms("x", limits=SPLITS),
    }


define(
    "aclnnForeachSqrt(const aclTensorList* x, const aclTensorList* out)",
    # CANN's main branch checks the lists before tiling, with another status, and allows no larger output.
    **_unary(
        torch.sqrt,
        *(Rule(rule.name, status=None) for rule in _TILING_RULES),
        Rule("no larger output", other_shapes("x"), "disputed", since=(9, 2)),
    ),
    torch_call=lambda x, out: torch._foreach_sqrt(x),
    dtypes=_offered(FLOATS, on_a3=(9, 0)),
)

define(
    "aclnnForeachExp(const aclTensorList* x, const aclTensorList* out)",
    **_unary(torch.exp, *_TILING_RULES),
    torch_call=lambda x, out: torch._foreach_exp(x),
    dtypes=_offered(FLOATS, on_950=(9, 1)),
    lenient=has_narrow_integers,
)
