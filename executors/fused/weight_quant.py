"""WeightQuantBatchMatmulV2: 16-bit activations by quantised weights."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from .. import (
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FP4,
    FP8,
    INT4,
    INT8,
    INT32,
    INT64,
    PRODUCTS,
    TERMS,
    UINT64,
    Alternative,
    Call,
    DType,
    Mode,
    Product,
    Quantised,
    Shape,
    Uniform,
    Unspecified,
    define,
    free,
    sizes,
    wild,
)
from . import dequantising as dq
from .weight_quant_rules import RULES, has_int4

_RESULT_SIZE = 40
_X_SPREAD = 2.9


class _Product:
    """A golden's arguments, with the weight as [k, n]. Its methods give one block each."""

    def __init__(self, x: Any, weight: Any, scale: Any, offset: Any, *rest: Any) -> None:
        self.x, self.weight = x, dq.weight_of_depth(weight, x.shape[-1])
        self.scale, self.offset = scale, offset
        self.result_scale, self.result_offset, self.bias, self.group = rest
        self.shape = (len(x), self.weight.shape[-1])

    def _parts(self, columns: slice) -> tuple[Any, Any, Any]:
        offset = None if self.offset is None else dq.of_channels(self.offset, columns)
        return self.weight[:, columns], dq.of_channels(self.scale, columns), offset

    def _weights(self, columns: slice, rounded_to: torch.dtype | None, rounds_twice: bool) -> torch.Tensor:
        weight, scale, offset = self._parts(columns)
        if rounds_twice and offset is not None:
            weight, offset = (weight + dq.by_row(offset, self.group, len(weight))).to(rounded_to), None
        values = dq.dequantised(weight, scale, offset, self.group)
        return values.to(rounded_to).float() if rounded_to else values

    def values(self, rows: slice, columns: slice, rounded_to: Any = None, rounds_twice: bool = False) -> torch.Tensor:
        result = self.x[rows] @ self._weights(columns, rounded_to, rounds_twice)
        if self.bias is not None:
            result = result + self.bias[..., columns]
        if self.result_scale is None:
            return result
        encoded = dq.of_channels(self.result_scale, columns)
        return result * dq.scale_values(encoded) + dq.encoded_offsets(encoded)

    def size(self, rows: slice, columns: slice, floor: float) -> torch.Tensor:
        weight, scale, offset = self._parts(columns)
        reach = dq.dequantised(weight.float().abs(), scale, None if offset is None else offset.abs(), self.group)
        size = dq.terms_size(self.x[rows], reach, floor)
        if self.bias is not None:
            size = size + sizes(self.bias[..., columns]) * 2.0**-6
        return size if self.result_scale is None else size * dq.scale_values(dq.of_channels(self.result_scale, columns))


def _whole(block: Any, *arguments: Any, **options: Any) -> torch.Tensor:
    product = _Product(*arguments)
    return dq.in_blocks(partial(block, product, **options), product.shape)


def _has_no_value(c: Call, *arguments: Any) -> torch.Tensor:
    """Some kernels divide each row by its largest element, so one that is wild spoils them all."""
    product = _Product(*arguments)
    mask = wild(product.x, FLOAT32).any(-1, True)
    if product.result_scale is None:
        return mask
    return mask | dq.odd_requantisation(product.result_scale, product.result_offset)


def _rounded(dtype: DType, rounds_twice: bool) -> Alternative:
    """The error of the rounded weights is the same in each row, so it may pile up where `x` has one sign."""
    golden = partial(_whole, _Product.values, rounded_to=getattr(torch, dtype.name), rounds_twice=rounds_twice)
    return Alternative(golden, when=lambda c: c.x.dtype is dtype)


def _scale_data(c: Call) -> Any:
    sum_spread = _X_SPREAD * dq.spread(c.weight.dtype) * math.sqrt(max(c.x.shape[-1], 1))
    return dq.scale_data(c.antiquantScale, 1.5 * _RESULT_SIZE / sum_spread)


def _offset_data(c: Call) -> Uniform:
    if c.antiquantOffsetOptional.dtype is INT32:
        return Uniform(-128, 127)
    return Uniform(-dq.spread(c.weight.dtype), dq.spread(c.weight.dtype))


def _bias_dtype(lead: DType) -> DType:
    return FLOAT16 if lead is FLOAT16 else FLOAT32


@dataclass(frozen=True)
class _Form:
    """The shape under test is that of the result, with its leading dimensions as one."""

    weight: DType = INT8
    layout: str = "contiguous"
    group: int = 0
    by_tensor: bool = False
    has_offset: bool = False
    has_bias: bool = False
    requantises: bool = False
    is_encoded: bool = False
    depth: int = 72

    def __call__(self, shape: Shape) -> dict[str, Any] | None:
        rows, columns = math.prod(shape[:-1]), shape[-1]
        if rows * columns > 2**22 or columns > 2**16:
            return None
        depth = self.depth if max(rows, columns) < 2000 else 8
        return self.on(Product(rows, free(depth, high=4096), columns))

    def on(self, product: Product) -> dict[str, Any] | None:
        if product.left_batch or product.right_batch:
            return None
        m, (k, n) = product.m, self._aligned(product.k, product.n)
        is_transposed = self.layout.endswith("transposed")
        weight = [k, n]
        if self.weight is INT32:
            weight[0 if is_transposed else 1] //= dq.PER_INT32
        scale: dict[str, Any] = {"shape": (1 if self.by_tensor else n,), "dtype": lambda lead: lead}
        if self.group:
            scale |= {"shape": (-(-k // self.group), n), "layout": "transposed" if is_transposed else "contiguous"}
        return {
            "x": (m, k),
            "weight": {"shape": tuple(weight), "dtype": self.weight, "layout": self.layout},
            "antiquantScale": scale | {"dtype": INT64} if self.is_encoded else scale,
            "antiquantOffsetOptional": self._offset(scale),
            "quantScaleOptional": {"shape": (n,), "dtype": INT64} if self.requantises else None,
            "quantOffsetOptional": {"shape": (n,), "dtype": FLOAT32} if self.requantises else None,
            "biasOptional": {"shape": (n,), "dtype": _bias_dtype} if self.has_bias else None,
            "antiquantGroupSize": self.group,
        }

    def _aligned(self, k: int, n: int) -> tuple[int, int]:
        if self.group:
            k = max(k, self.group + 8)
        if self.is_encoded or (self.group and self.layout == "nz"):
            return dq.round_up(k, self.group or 64), dq.round_up(n, 64)
        return (k, n) if self.weight is INT8 else (dq.round_up(k, 8), dq.round_up(n, 8))

    def _offset(self, scale: dict[str, Any]) -> dict[str, Any] | None:
        if not self.has_offset:
            return None
        return scale | {"dtype": INT32} if self.is_encoded else scale


def _torch_call(*arguments: Any) -> Any:
    return torch.ops.npu.npu_weight_quant_batchmatmul(*arguments[:-1])


define(
    "aclnnWeightQuantBatchMatmulV2(const aclTensor* x, const aclTensor* weight, const aclTensor* antiquantScale, "
    "const aclTensor* antiquantOffsetOptional, const aclTensor* quantScaleOptional, "
    "const aclTensor* quantOffsetOptional, const aclTensor* biasOptional, int antiquantGroupSize, const aclTensor* y)",
    golden=partial(_whole, _Product.values),
    # For few rows, a kernel writes x as two digits of int8, or three of int4, in units of each row's largest element.
    scale=partial(_whole, _Product.size, floor=2.0**-5),
    alternatives=[
        Alternative(when=has_int4, instead=True, scale=partial(_whole, _Product.size, floor=1)),
        *(_rounded(dtype, rounds_twice) for dtype in (FLOAT16, BFLOAT16) for rounds_twice in (False, True)),
    ],
    # The alternatives have each rounding of the weights, which leaves only the sum in float32.
    quantised=Quantised(2.0**-14),
    unspecified=[Unspecified(_has_no_value)],
    torch_call=_torch_call,
    precision="accumulates",
    flushes=PRODUCTS,
    deterministic=False,
    ranks=(2, 6),
    shape=lambda c: (*c.x.shape[:-1], dq.unpacked_shape(c.weight)[-1]),
    dtype=lambda c: c.x.dtype if c.quantScaleOptional is None else INT8,
    notable={"x": TERMS},
    rows=lambda c: {"x": 0},
    fractals=("weight",),
    optional=("antiquantOffsetOptional", "quantScaleOptional", "quantOffsetOptional", "biasOptional"),
    fixed={
        "weight": [INT8, INT4, INT32, FP8[0], FP8[2], FP4[0], FLOAT32],
        "antiquantScale": [FLOAT16, BFLOAT16, UINT64, INT64, FP8[3]],
        "antiquantOffsetOptional": [FLOAT16, BFLOAT16, INT32],
        "quantScaleOptional": [UINT64, INT64],
        "quantOffsetOptional": [FLOAT32],
        "biasOptional": [FLOAT32, FLOAT16, BFLOAT16],
    },
    modes=[
        Mode("weights that are floats", of=lambda c: c.weight.dtype.is_inexact),
        Mode("batches", of=lambda c: max(c.x.rank, c.weight.rank) > 2),
    ],
    rules=RULES,
    routes={Product: lambda form, product: form.on(product)},
    forms={
        "channel": _Form(has_offset=True, has_bias=True),
        "channel-transposed": _Form(layout="transposed", depth=257),
        "tensor": _Form(by_tensor=True, has_offset=True, depth=33),
        "group": _Form(group=64, has_offset=True, depth=600),
        "q8_0": _Form(layout="transposed", group=32, depth=96),
        "q4_0": _Form(INT4, "transposed", group=32, depth=96),
        "int4": _Form(INT4, has_offset=True),
        "packed-group": _Form(INT32, group=128, has_offset=True, has_bias=True, depth=384),
        "packed-transposed": _Form(INT32, "transposed"),
        "nz": _Form(layout="nz", has_offset=True, depth=100),
        "nz-transposed": _Form(layout="nz_transposed", has_bias=True),
        "packed-nz-group": _Form(INT32, "nz", group=64, depth=192),
        "int4-nz-transposed": _Form(INT4, "nz_transposed", has_offset=True),
        "requantised": _Form(has_offset=True, has_bias=True, requantises=True, depth=130),
        "encoded": _Form(layout="transposed", has_offset=True, is_encoded=True, depth=128),
    },
    data={
        "antiquantScale": _scale_data,
        "antiquantOffsetOptional": _offset_data,
        "quantScaleOptional": lambda c: dq.scale_data(c.quantScaleOptional, 1.5, 20 if c.quantOffsetOptional else 0),
        "quantOffsetOptional": lambda c: dq.offset_data(c, "quantOffsetOptional", "quantScaleOptional"),
    },
    usual_data={"weight": lambda c: dq.quantised_data(c.weight), "biasOptional": Uniform(-_RESULT_SIZE, _RESULT_SIZE)},
)
