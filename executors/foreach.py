"""Operators on lists of tensors. The golden is applied to one member at a time."""

import torch

from ..golden.dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOATS, INT32, INT64, DType
from .contract.call import Call
from .contract.forms import list_forms
from .contract.operator import TILING_ERROR, Alternative, Rule, Support
from .contract.registry import define


def _scalar_dtype(tensor: DType, value: object = None) -> DType:
    return FLOAT32 if tensor.is_inexact else INT64


def _working_dtype(c: Call) -> DType:
    return FLOAT32 if c.lead.dtype.is_inexact else c.lead.dtype


def _higher_kind(c: Call) -> bool:
    return any(s.dtype.kind == "complex" or (s.dtype.is_inexact and c.lead.dtype is INT32) for s in c.scalars)


define(
    "aclnnForeachAddScalarList(const aclTensorList* x, const aclScalarList* scalars, const aclTensorList* out)",
    golden=torch.add,
    torch_call=lambda x, scalars, out: torch._foreach_add(x, scalars),
    dtypes=[
        Support([*FLOATS, INT32], on=("A2", "A3")),
        Support([*FLOATS, INT32], on=("950",), since=(9, 1)),
        Support([dtype for dtype in (*FLOATS, INT32) if dtype is not BFLOAT16], on=("Kirin",)),
    ],
    roomy=True,
    # torch_npu's in-place form calls it so.
    may_alias={"out": "x"},
    scalar_dtype=_scalar_dtype,
    converts={"scalars": _working_dtype},
    alternatives=[
        # Kernels may round the scalar to float16 before they add it to float16, or keep all of a double.
        Alternative(converts={"scalars": lambda c: FLOAT16 if c.lead.dtype is FLOAT16 else _working_dtype(c)}),
        Alternative(converts={"scalars": lambda c: c.scalars[0].dtype if c.lead.dtype.is_inexact else INT32}),
    ],
    rules=[
        *(Rule(name, status=TILING_ERROR) for name in ("rank", "output shape", "one dtype a list")),
        Rule("at most 50 tensors", lambda c: len(c.x) > 50, status=None, until=(9, 1)),
        Rule("at most 256 tensors", lambda c: len(c.x) > 256, status=None),
        Rule("contiguous output", lambda c: any(not member.is_contiguous for member in c.out), "outside"),
        Rule("scalar dtype", lambda c: any(s.dtype is not _scalar_dtype(c.lead.dtype) for s in c.scalars), "disputed"),
        Rule("scalar kind", _higher_kind, "unsettled"),
    ],
    forms=list_forms("x"),
)
