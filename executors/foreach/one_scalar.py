"""The foreach operators that take one scalar, and check their arguments themselves, before tiling does."""

import torch

from .. import (
    FLOAT16,
    FLOAT32,
    FLOAT64,
    INT32,
    INT64,
    PRODUCTS,
    Alternative,
    Call,
    Contract,
    Rule,
    Unspecified,
    define_foreach,
    list_forms,
)
from .lists import has_narrow_integers, other_shapes

_SCALAR_DTYPES = {FLOAT16: (FLOAT16, FLOAT32, FLOAT64), INT32: (INT32, INT64)}


def _checking(lists: tuple[str, ...], scalar: str, no_single_for_half: tuple[str, ...] = ("A2", "A3")) -> Contract:
    def foreign_scalar(c: Call) -> bool:
        return c.args[scalar].dtype not in _SCALAR_DTYPES.get(c.lead.dtype, (FLOAT32, FLOAT64))

    def single_for_half(c: Call) -> bool:
        return c.lead.dtype is FLOAT16 and c.args[scalar].dtype is FLOAT32

    def unequal_inputs(c: Call) -> bool:
        return len({tuple(member.shape for member in c.args[name]) for name in lists}) > 1

    rules = [
        Rule("scalar dtype", foreign_scalar),
        # The pages allow the first and forbid the second, and the source does the opposite.
        Rule("outputs of the same shapes", other_shapes(lists[0]), "disputed"),
        Rule("contiguous input", lambda c: not all(t.is_contiguous for t in c.members(*lists)), "disputed"),
        # Nothing refuses a longer list, and no kernel has room for it.
        Rule("at most 256 tensors", lambda c: len(c.out) > 256, "unsettled"),
        Rule("float32 scalar for float16", single_for_half, "disputed", on=no_single_for_half),
    ]
    if len(lists) > 1:
        rules += [
            Rule("inputs of the same shapes", unequal_inputs),
            Rule("list lengths", outcome="unsettled"),
            Rule("no empty member", lambda c: any(member.size == 0 for member in c.x1), "disputed"),
        ]
    return {
        "may_saturate": True,
        "scalar_dtype": lambda tensor, value: FLOAT64 if tensor.is_inexact else INT64,
        "rules": rules,
        "lenient": has_narrow_integers,
    }


_ONE_LIST = "(const aclTensorList* x, const aclScalar* scalar, aclTensorList* out)"

define_foreach(f"aclnnForeachAddScalarV2{_ONE_LIST}", "add", _checking(("x",), "scalar"))
define_foreach(f"aclnnForeachMulScalarV2{_ONE_LIST}", "mul", _checking(("x",), "scalar"))


def _fused(x1: torch.Tensor, x2: torch.Tensor, alpha: float) -> torch.Tensor:
    """The product cannot overflow."""
    return (x1.double() + alpha * x2.double()).to(x1.dtype) if x1.is_floating_point() else x1 + alpha * x2


def _overflowing(x1: torch.Tensor, x2: torch.Tensor, alpha: float) -> torch.Tensor:
    """The product overflows in the tensors' dtype, which is one step narrower than a golden's operands."""
    product = alpha * x2
    narrowed = product.to(torch.float32 if x1.dtype is torch.float64 else torch.float16)
    return x1 + (torch.where(narrowed.isinf(), narrowed, product) if x1.is_floating_point() else product)


define_foreach(
    "aclnnForeachAddListV2(const aclTensorList* x1, const aclTensorList* x2, const aclScalar* alpha,"
    " aclTensorList* out)",
    "add",
    _checking(("x1", "x2"), "alpha", no_single_for_half=PRODUCTS),
    golden=lambda x1, x2, alpha: x1 + alpha * x2,
    alternatives=[Alternative(_fused), Alternative(_overflowing)],
    # The product is rounded before the sum cancels it.
    scale=lambda x1, x2, alpha: alpha * x2,
)


def _leaves_range(c: Call, x1: torch.Tensor, x2: torch.Tensor, x3: torch.Tensor, scalar: float) -> torch.Tensor:
    """The three factors may be multiplied in any order, and a product may overflow or underflow on the way."""
    mask, dtype = torch.tensor(False), c.lead.dtype
    if not dtype.is_inexact:
        return mask
    x2, x3 = x2.double().abs(), x3.double().abs()
    whole = x2 * x3 * abs(scalar)
    for product in (x2 * x3, x2 * abs(scalar), x3 * abs(scalar), whole):
        overflows = product.isfinite() & (product > dtype.limits[1])
        underflows = (product < dtype.smallest_normal) & (whole > 4 * dtype.smallest_normal)
        mask = mask | overflows | underflows
    return mask


define_foreach(
    "aclnnForeachAddcmulScalarV2(const aclTensorList* x1, const aclTensorList* x2, const aclTensorList* x3,"
    " const aclScalar* scalar, aclTensorList* out)",
    "addcmul",
    _checking(("x1", "x2", "x3"), "scalar"),
    golden=lambda x1, x2, x3, scalar: x1 + x2 * x3 * scalar,
    scale=lambda x1, x2, x3, scalar: x2 * x3 * scalar,
    unspecified=[Unspecified(_leaves_range)],
    forms=list_forms("x1", "x2", "x3", limits=(16, 50)),
)
