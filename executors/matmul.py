"""The matrix product. `cubeMathType` lets the device round float32 operands to HF32 or float16 first."""

from typing import Any

import numpy as np
import torch

from . import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    OLDER,
    PRODUCTS,
    Alternative,
    Call,
    Rule,
    Shape,
    Unspecified,
    any_status,
    crossed_forms,
    define,
    promoted,
    sizes,
)

KEEP_DTYPE, ALLOW_LOWER, USE_FP16, USE_HF32, USE_FP32_ADD = range(5)
_LOWERING = (ALLOW_LOWER, USE_FP16, USE_HF32)
# float16 comes first, as the one dtype that every product multiplies as it is.
_DTYPES = (FLOAT16, FLOAT32, BFLOAT16)


def _common(c: Call) -> Any:
    return promoted(c, "mat2")


def _lowered(c: Call) -> bool:
    return _common(c) is FLOAT32 and c.cubeMathType in _LOWERING


def _product_shape(c: Call) -> Shape:
    left, right = c.self.shape, c.mat2.shape
    return (*np.broadcast_shapes(left[:-2], right[:-2]), *left[-2:-1], *right[1:][-1:])


def _terms(self: torch.Tensor, mat2: torch.Tensor, mode: int) -> torch.Tensor:
    """The root of the sum of the squared products. Where both factors are rounded, each product errs by more."""
    roots = (sizes(self).square_() @ sizes(mat2).square_()).sqrt_()
    return roots * 4 if mode in _LOWERING and self.dtype is torch.float64 else roots


def _overflows(c: Call, self: torch.Tensor, mat2: torch.Tensor, mode: int) -> torch.Tensor:
    limit = FLOAT16 if _lowered(c) and mode == USE_FP16 else FLOAT32
    mask = sizes(self) @ sizes(mat2) > limit.limits[1] * 0.99
    if _lowered(c):
        # Rounding to HF32 can overflow, and leaves little of a subnormal factor.
        left, right = ((s > FLOAT32.limits[1] / 2) | ((s > 0) & (s < 2**-116)) for s in map(sizes, (self, mat2)))
        mask |= left.double() @ torch.ones_like(mat2) + torch.ones_like(self) @ right.double() > 0
    return mask


def _batches_differ(c: Call) -> bool:
    pairs = zip(c.self.shape[-3::-1], c.mat2.shape[-3::-1], strict=False)
    return any(1 != left != right != 1 for left, right in pairs)


def _mode_lacks_dtype(c: Call) -> bool:
    """The page refuses these, and the source only warns."""
    return {USE_FP16: _common(c) is BFLOAT16, USE_HF32: _common(c) is not FLOAT32}.get(c.cubeMathType, False)


def _half_for(*modes: int) -> Any:
    return lambda c: FLOAT16 if c.cubeMathType in modes and _lowered(c) else _common(c)


def _torch_call(self: torch.Tensor, mat2: torch.Tensor, out: torch.Tensor, mode: int) -> torch.Tensor:
    """torch_npu takes the mode from a setting. An older one lacks it, which matters only for float32."""
    npu = getattr(torch, "npu", None) if self.device.type == "npu" else None
    if npu and (hasattr(npu, "CubeMathType") or torch.float32 in (self.dtype, mat2.dtype)):
        npu.matmul.cube_math_type = npu.CubeMathType(mode)
    return torch.matmul(self, mat2, out=out)


define(
    "aclnnMatmul(const aclTensor* self, const aclTensor* mat2, aclTensor* out, int8_t cubeMathType)",
    golden=lambda self, mat2, mode: self @ mat2,
    torch_call=_torch_call,
    precision="accumulates",
    ranks=(1, 6),
    outputs=("out",),
    mixes={"mat2": _DTYPES, "out": _DTYPES},
    compute=_common,
    through=lambda c: FLOAT16 if _lowered(c) else None,
    shape=_product_shape,
    scale=_terms,
    unspecified=[Unspecified(_overflows)],
    alternatives=[Alternative(compute=_half_for(USE_FP16)), Alternative(compute=_half_for(ALLOW_LOWER), on=OLDER)],
    flushes=PRODUCTS,
    # The page promises equal bits from launch to launch only for some products.
    deterministic=False,
    rules=[
        *any_status("rank"),
        Rule("output shape", outcome="unsettled"),
        Rule("inner sizes", lambda c: not c.mat2.rank or c.self.shape[-1] != c.mat2.shape[-2:][0], status=None),
        Rule("batches broadcast", _batches_differ, status=None),
        Rule("known mode", lambda c: c.cubeMathType not in range(5), "unsettled"),
        Rule("no float32", lambda c: _common(c) is FLOAT32 and c.cubeMathType in (0, 3), status=None, on=OLDER),
        Rule("mode suits the dtype", _mode_lacks_dtype, "disputed"),
        Rule("grouped addition", lambda c: c.cubeMathType == USE_FP32_ADD, "disputed"),
        Rule("grouped addition", lambda c: c.cubeMathType == USE_FP32_ADD, "unsettled", on=OLDER),
        Rule("bfloat16 alone", lambda c: (c.self.dtype is BFLOAT16) != (c.mat2.dtype is BFLOAT16), "disputed"),
        Rule("output as the operands", lambda c: c.out.dtype is not _common(c), "disputed"),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "disputed"),
    ],
    forms=crossed_forms(
        {
            "matrix": lambda shape: {"mat2": (shape[-1], 17 if shape[-1] < 5000 else 2)},
            "vector": lambda shape: {"mat2": shape[-1:]},
            "wide": lambda shape: {"mat2": (shape[-1], 145)},
            "batched": lambda shape: {"mat2": (*shape[:-2], shape[-1], 2)},
            "on-the-right": lambda shape: {"self": (2, shape[-2:][0]), "mat2": shape},
            "vector-on-the-left": lambda shape: {"self": shape[-2:][:1], "mat2": shape},
            "broadcast": lambda shape: {"mat2": (2, *(1,) * len(shape[:-2]), shape[-1], 3)},
            "transposed-shape": lambda shape: {"mat2": (*shape[:-2], shape[-1], shape[-2])},
        },
        cubeMathType=[KEEP_DTYPE, KEEP_DTYPE, ALLOW_LOWER, KEEP_DTYPE, ALLOW_LOWER],
    ),
)
