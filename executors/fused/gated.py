"""The gated activations of a transformer's feed-forward layers."""

import math
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from .. import (
    BLOCK_BYTES,
    CANCELLATION,
    GATES,
    PRODUCTS,
    Call,
    Rule,
    Shape,
    Unspecified,
    around,
    define,
    define_unary,
    free_dim,
    valid_dim,
)

# Below this, the gate of a float32 kernel may have underflowed to 0.
_SMALLEST_GATE = 2.0**-100


def _swi_glu(x: torch.Tensor, dim: int) -> torch.Tensor:
    gate, value = x.tensor_split(2, dim)
    return functional.silu(gate) * value


def _lost_gate(c: Call, x: torch.Tensor, dim: int) -> torch.Tensor:
    """Infinity times a gate that may be 0."""
    gate, value = x.tensor_split(2, dim)
    return (gate == -math.inf) | (value.isinf() & (functional.silu(gate).abs() < _SMALLEST_GATE))


def _halved(c: Call) -> Shape:
    shape = list(c.x.shape)
    shape[c.dim] //= 2
    return tuple(shape)


def _half_bytes(c: Call) -> int:
    """Of each stretch that the kernel reads of the gate."""
    return math.prod(c.x.shape[c.dim :]) // 2 * c.x.dtype.itemsize


def _doubled(usual: int, shape: Shape) -> dict[str, Any] | None:
    """The shape under test is the output's."""
    if not shape or not valid_dim(usual, len(shape)):
        return None
    dim, doubled = free_dim(usual, len(shape)), list(shape)
    doubled[dim] *= 2
    return {"x": tuple(doubled), "dim": dim}


def _swi_glu_call(x: torch.Tensor, dim: int, out: torch.Tensor) -> torch.Tensor:
    if x.device.type == "npu":
        return torch.ops.npu.npu_swiglu(x, dim)
    return _swi_glu(x.float(), dim).to(x.dtype)


define(
    "aclnnSwiGlu(const aclTensor* x, int64_t dim, const aclTensor* out)",
    golden=_swi_glu,
    torch_call=_swi_glu_call,
    precision="accumulates",  # so that each element is held to its own size, and not to its neighbours'
    ranks=(1, 8),
    shape=_halved,
    independent=lambda c: c.dim % c.x.rank,
    scale=lambda x, dim: x.tensor_split(2, dim)[1] * _SMALLEST_GATE,
    unspecified=[Unspecified(_lost_gate)],
    flushes=PRODUCTS,
    # The entry point is generated, and only tiling looks at shapes. It never sees an empty call.
    lenient=lambda c: c.x.size == 0 or c.out.size == 0 or c.x.rank == 0,
    rules=[
        Rule("rank", outcome="unsettled"),
        Rule("same dtype", status=None),
        Rule("output shape", outcome="unsettled"),
        Rule("dim in range", lambda c: not valid_dim(c.dim, c.x.rank), status=None),
        # Tiling asks only that the dimensions from `dim` on have an even product.
        Rule("even extent", lambda c: c.x.shape[c.dim] % 2, "unsettled"),
        Rule("halves of two blocks", lambda c: _half_bytes(c) % (2 * BLOCK_BYTES), status=None, on=("310P",)),
        Rule("some elements", lambda c: c.x.size == 0, "disputed", on=("310P",)),
        Rule("contiguous input", lambda c: not c.x.is_contiguous, "disputed"),
        Rule("contiguous output", lambda c: not c.out.is_contiguous, "outside"),
    ],
    notable={"x": GATES},
    forms={"last": partial(_doubled, -1), "first": partial(_doubled, 0), "second": partial(_doubled, 1)},
)


def _form_of_gelu(approximate: int) -> str:
    return "tanh" if approximate == 1 else "none"


def _gelu_call(x: torch.Tensor, approximate: int, y: torch.Tensor) -> torch.Tensor:
    if approximate not in (0, 1):
        raise NotImplementedError(f"approximate={approximate} is not supported by torch")
    gelu = torch.ops.npu.npu_gelu if x.device.type == "npu" else functional.gelu
    return gelu(x, approximate=_form_of_gelu(approximate))


def _gelu(x: torch.Tensor, approximate: int) -> torch.Tensor:
    """torch's own makes NaN of infinity, and overflows on its way to a result near the end of float32."""
    return torch.where(x > 16, x, functional.gelu(x, approximate=_form_of_gelu(approximate)))


define_unary(
    "aclnnGeluV2(const aclTensor* x, int64_t approximate, aclTensor* y)",
    golden=_gelu,
    torch_call=_gelu_call,
    tries={"approximate": [0, 1]},
    notable={"x": around(0, -3, -5.5, -10.06, 10.06, 40.3, -256)},
    scale=lambda x, approximate: x * CANCELLATION,
    # x times a gate gives NaN for minus infinity, and its limit is 0.
    unspecified=[Unspecified(lambda c, x, approximate: x == -math.inf)],
    rules=[
        Rule("rank", outcome="disputed"),
        # The source takes any other number for 0.
        Rule("known form", lambda c: c.approximate not in (0, 1), "disputed"),
    ],
)
