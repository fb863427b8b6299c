"""The foreach operators that take one scalar. They check their arguments themselves, before tiling does."""

from collections.abc import Callable

import torch

from .. import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    Call,
    Contract,
    Rule,
    define,
    list_forms,
)
from .lists import (
    CONTIGUOUS_OUTPUT,
    SPLITS,
    WHOLE_LIST,
    converting,
    has_narrow_integers,
    other_shapes,
    plain_or_in_place,
)

_SCALAR_DTYPES = {FLOAT16: (FLOAT16, FLOAT32, FLOAT64), INT32: (INT32, INT64)}


def _with_scalar(lists: tuple[str, ...], scalar: str, *rules: Rule) -> Contract:
    def foreign_scalar(c: Call) -> bool:
        return c.args[scalar].dtype not in _SCALAR_DTYPES.get(c.lead.dtype, (FLOAT32, FLOAT64))

    return {
        "roomy": True,
        "may_saturate": True,
        "may_alias": {"out": lists[0]},
        "scalar_dtype": lambda tensor, value: FLOAT64 if tensor.is_inexact else INT64,
        "rules": [
            Rule("scalar dtype", foreign_scalar),
            # The pages allow the first and forbid the second, and the source does the opposite.
            Rule("outputs of the same shapes", other_shapes(lists[0]), "disputed"),
            Rule("contiguous input", lambda c: not all(t.is_contiguous for t in c.members(*lists)), "disputed"),
            CONTIGUOUS_OUTPUT,
            WHOLE_LIST,
            # Nothing refuses a longer list, and no kernel has room for it.
            Rule("at most 256 tensors", lambda c: len(c.out) > 256, "unsettled"),
            *rules,
        ],
        "lenient": has_narrow_integers,
        "forms": list_forms(*lists, limits=SPLITS),
    }


def _single_with_half(scalar: str) -> Callable[[Call], bool]:
    return lambda c: c.lead.dtype is FLOAT16 and c.args[scalar].dtype is FLOAT32


define(
    "aclnnForeachAddScalarV2(const aclTensorList* x, const aclScalar* scalar, aclTensorList* out)",
    converting("scalar"),
    _with_scalar(
        ("x",), "scalar", Rule("float32 scalar for float16", _single_with_half("scalar"), "disputed", on=("A2", "A3"))
    ),
    golden=torch.add,
    torch_call=plain_or_in_place(torch._foreach_add, torch._foreach_add_),
)


def _fused(x1: torch.Tensor, x2: torch.Tensor, alpha: float) -> torch.Tensor:
    """The product cannot overflow."""
    return (x1.double() + alpha * x2.double()).to(x1.dtype) if x1.is_floating_point() else x1 + alpha * x2


def _overflowing(x1: torch.Tensor, x2: torch.Tensor, alpha: float) -> torch.Tensor:
    """The product overflows in the tensors' dtype, which is one step narrower than a golden's operands."""
    product = alpha * x2
    narrowed = product.to(torch.float32 if x1.dtype is torch.float64 else torch.float16)
    return x1 + (torch.where(narrowed.isinf(), narrowed, product) if x1.is_floating_point() else product)


define(
    "aclnnForeachAddListV2(const aclTensorList* x1, const aclTensorList* x2, const aclScalar* alpha,"
    " aclTensorList* out)",
    converting("alpha", _fused, _overflowing),
    _with_scalar(
        ("x1", "x2"),
        "alpha",
        Rule("float32 scalar for float16", _single_with_half("alpha"), "disputed"),
        Rule("inputs of the same shapes", lambda c: [t.shape for t in c.x1] != [t.shape for t in c.x2]),
        Rule("list lengths", outcome="unsettled"),
        Rule("no empty member", lambda c: any(member.size == 0 for member in c.x1), "disputed"),
    ),
    golden=lambda x1, x2, alpha: x1 + alpha * x2,
    torch_call=plain_or_in_place(
        lambda x1, x2, alpha: torch._foreach_add(x1, x2, alpha=alpha),
        lambda x1, x2, alpha: torch._foreach_add_(x1, x2, alpha=alpha),
    ),
    # The product is rounded before the sum cancels it.
    scale=lambda x1, x2, alpha: alpha * x2,
)
