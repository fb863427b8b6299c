"""A product for each head, whose factors and result have their heads and tokens in either order."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from .. import (
    ALLOW_LOWER,
    BEFORE_THE_950,
    FLOAT16,
    FLOAT32,
    INT64,
    KEEP_DTYPE,
    PRODUCTS,
    UINT64,
    USE_FP32_ADD,
    USE_HF32,
    Call,
    Form,
    Mode,
    Product,
    Rule,
    Shape,
    Unspecified,
    define,
    free,
    sizes,
    wild,
)

_AS_IT_IS, _TOKENS_FIRST, _TRANSPOSED = [0, 1, 2], [1, 0, 2], [0, 2, 1]
_LONGEST = 65535


def _by_head(product: Callable[..., Any], x1: Any, x2: Any, bias: None, scale: None, *settings: Any) -> torch.Tensor:
    """One head at a time, so that only the result is held whole."""
    order1, order2, _, _, split = settings
    heads = [product(left, right) for left, right in zip(x1.permute(order1), x2.permute(order2), strict=True)]
    result = torch.stack(heads, 1)
    return result if split == 1 else result.unflatten(1, (split, -1)).flatten(2).transpose(0, 1)


def _root_of_squares(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
    return (sizes(left).square_() @ sizes(right).square_()).sqrt_().to(left.dtype)


def _terms(x1: torch.Tensor, x2: torch.Tensor, bias: None, scale: None, *settings: Any) -> torch.Tensor:
    """Where both factors are rounded to HF32, each product errs by more."""
    roots = _by_head(_root_of_squares, x1, x2, bias, scale, *settings)
    return roots * 4 if x1.dtype is torch.float64 and settings[-2] != KEEP_DTYPE else roots


def _is_lowered(c: Call) -> bool:
    return c.x1.dtype is FLOAT32 and c.cubeMathType != KEEP_DTYPE


def _overflows(c: Call, *inputs: Any) -> torch.Tensor:
    def is_beyond_hf32(factor: torch.Tensor) -> torch.Tensor:
        return wild(factor, FLOAT32) | ((factor != 0) & (factor.abs() < 2**-116))

    def of_head(left: torch.Tensor, right: torch.Tensor) -> torch.Tensor:
        mask = sizes(left) @ sizes(right) > FLOAT32.limits[1] * 0.99
        if _is_lowered(c):
            mask |= is_beyond_hf32(left).any(1, True) | is_beyond_hf32(right).any(0, True)
        return mask

    return _by_head(of_head, *inputs)


def _torch_call(x1: torch.Tensor, x2: torch.Tensor, bias: Any, scale: Any, *others: Any) -> torch.Tensor:
    order1, order2, order_of_result, mode, split, _ = others
    if x1.device.type != "npu":
        return _by_head(torch.mm, x1, x2, bias, scale, *others[:-1])
    import torch_npu

    npu = torch_npu.npu
    if hasattr(npu, "CubeMathType") or x1.dtype is torch.float32:  # an older torch_npu lacks the setting
        npu.matmul.cube_math_type = npu.CubeMathType(mode)
    orders = {"perm_x1": order1, "perm_x2": order2, "perm_y": order_of_result}
    return torch.ops.npu.npu_transpose_batchmatmul(x1, x2, bias=bias, scale=scale, batch_split_factor=split, **orders)


def _extents(c: Call) -> tuple[int, int, int, int]:
    """The heads, the tokens, the inner size and the columns."""
    heads, tokens, inner = (c.x1.shape[dim] for dim in c.permX1)
    return heads, tokens, inner, c.x2.shape[c.permX2[2]]


def _shape(c: Call) -> Shape:
    heads, tokens, _, columns = _extents(c)
    if c.scale is not None:
        return tokens, 1, heads * columns
    if c.batchSplitFactor > 1:
        return c.batchSplitFactor, tokens, heads * columns // c.batchSplitFactor
    return tokens, heads, columns


def _has_unknown_order(c: Call) -> bool:
    is_known = c.permX1 in (_AS_IT_IS, _TOKENS_FIRST) and c.permX2 in (_AS_IT_IS, _TRANSPOSED)
    return not is_known or c.permY != _TOKENS_FIRST


def _misfits_split(c: Call) -> bool:
    return c.batchSplitFactor < 1 or _extents(c)[0] % c.batchSplitFactor != 0


def _misfits_transposed(c: Call) -> bool:
    return c.permX2 == _TRANSPOSED and (c.permX1 != _TOKENS_FIRST or c.batchSplitFactor != 1 or c.scale is not None)


def _is_long(c: Call) -> bool:
    heads, _, inner, columns = _extents(c)
    return max(heads, columns, inner * heads if c.permX1 == _TOKENS_FIRST else inner) > _LONGEST


def _is_unaligned(unit: int, c: Call) -> bool:
    return any(extent % unit for extent in _extents(c)[2:])


def _in_order(shape: Shape, order: list[int]) -> Shape:
    return tuple(shape[dim] for dim in order)


def _form(order1: list[int], order2: list[int], shape: Shape, columns: int = 16, split: int = 1, mode: int = 0) -> Any:
    """The rows under test are dealt among as many heads as divide them."""
    rows, inner = math.prod(shape[:-1]), shape[-1]
    heads = next((count for count in (17, 3, 2) if rows % count == 0), 1)
    left = (heads * split, rows // heads, inner)
    right = (heads * split, inner, free(columns if inner < 5000 else 2))
    return {
        "x1": _in_order(left, order1),
        "x2": _in_order(right, order2),
        **dict.fromkeys(("bias", "scale")),
        **{"permX1": order1, "permX2": order2, "permY": _TOKENS_FIRST},
        "cubeMathType": mode,
        "batchSplitFactor": split,
    }


def _route(form: Form, sizes: Product) -> dict[str, Any] | None:
    arguments = form((6, 8))
    if arguments is None or sizes.left_batch != sizes.right_batch:
        return None
    heads = math.prod(sizes.left_batch)
    left, right = (heads, sizes.m, sizes.k), (heads, sizes.k, sizes.n)
    factors = {"x1": _in_order(left, arguments["permX1"]), "x2": _in_order(right, arguments["permX2"])}
    return factors | {name: value for name, value in arguments.items() if name not in factors}


define(
    "aclnnTransposeBatchMatMul(const aclTensor* x1, const aclTensor* x2, const aclTensor* bias,"
    " const aclTensor* scale, const aclIntArray* permX1, const aclIntArray* permX2, const aclIntArray* permY,"
    " int8_t cubeMathType, const int32_t batchSplitFactor, aclTensor* out)",
    golden=partial(_by_head, torch.mm),
    torch_call=_torch_call,
    precision="accumulates",
    ranks=(3, 3),
    optional=("bias", "scale"),
    fixed={"scale": (INT64, UINT64)},
    shape=_shape,
    rows=lambda c: {"x1": c.permX1[1]} if c.batchSplitFactor == 1 else {},
    modes=[Mode("bias"), Mode("scale"), Mode("cubeMathType", (KEEP_DTYPE, ALLOW_LOWER, USE_HF32))],
    through=lambda c: FLOAT16 if _is_lowered(c) else None,
    scale=_terms,
    unspecified=[Unspecified(_overflows)],
    flushes=PRODUCTS,
    rules=[
        # The source goes on after a wrong rank, and casts and copies the result to whatever `out` is.
        Rule("rank", outcome="unsettled"),
        Rule("same dtype", outcome="unsettled"),
        Rule("output shape", outcome="unsettled"),
        Rule("two batches", lambda c: c.x2.rank != 3, "unsettled"),
        Rule("factors alike", lambda c: c.x1.dtype is not c.x2.dtype, status=None),
        Rule("no bias", lambda c: c.bias is not None),
        Rule("some elements", lambda c: 0 in (c.x1.size, c.x2.size)),
        Rule("known orders", _has_unknown_order, status=None),
        Rule("inner sizes", lambda c: c.x1.shape[2] != c.x2.shape[c.permX2[1]]),
        Rule("equal batches", lambda c: _extents(c)[0] != c.x2.shape[0], "unsettled"),
        Rule("split divides the batch", _misfits_split, status=None),
        Rule("known mode", lambda c: c.cubeMathType not in range(USE_FP32_ADD + 1), "unsettled"),
        Rule("mode suits the dtype", lambda c: c.cubeMathType == USE_HF32 and c.x1.dtype is not FLOAT32, "disputed"),
        Rule("transposed x2 alone", _misfits_transposed, on=BEFORE_THE_950),
        Rule("x2 as it is", lambda c: c.permX2 == _TRANSPOSED, "disputed", until=(9, 0)),
        Rule("sizes under 65536", _is_long, "disputed", on=BEFORE_THE_950),
        Rule("aligned sizes", partial(_is_unaligned, 128), "disputed", until=(8, 5)),
        Rule("aligned sizes", partial(_is_unaligned, 16), "disputed", until=(9, 0)),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
    ],
    routes={Product: _route},
    notable={"x2": ["mean_100"]},
    forms={
        "heads-first": partial(_form, _AS_IT_IS, _AS_IT_IS),
        "tokens-first": partial(_form, _TOKENS_FIRST, _AS_IT_IS, columns=128),
        "transposed": partial(_form, _TOKENS_FIRST, _TRANSPOSED, columns=17),
        "split": partial(_form, _AS_IT_IS, _AS_IT_IS, split=2),
        "tokens-first.split": partial(_form, _TOKENS_FIRST, _AS_IT_IS, columns=3, split=2),
        "lowered": partial(_form, _AS_IT_IS, _AS_IT_IS, columns=145, mode=ALLOW_LOWER),
        "hf32": partial(_form, _TOKENS_FIRST, _AS_IT_IS, mode=USE_HF32),
    },
)
