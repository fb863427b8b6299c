"""WeightQuantBatchMatmulV2, after ops-nn's weight_quant_batch_matmul_v2."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arguments import FORMAT_ND, Tensor
from ...call import Call
from ...dtypes import (
    BFLOAT16,
    FLOAT4_E2M1,
    FLOAT8_E4M3FN,
    FLOAT8_E8M0,
    FLOAT16,
    FLOAT32,
    HALVES,
    HIFLOAT8,
    INT4,
    INT8,
    INT32,
    Array,
    decode,
)
from ...errors import NULL_ARGUMENT
from ...fractals import FORMAT_NZ, is_transposed
from ...registry import Kernel, operator
from ..numerics import step
from .dequantising import CHANNEL_TILE, ENCODED, Factor, cube, dequantised, multipliers, requantised, scales_of, tiles


def group_of_each_row(depth: int, group: int) -> Array:
    return np.arange(depth) // group


def in_digits(x: Array, largest: float, count: int) -> Array:
    """What is left of each row once it is written as `count` integers up to `largest`, as the cube can take it."""
    unit = np.abs(x).max(-1, keepdims=True) / np.float32(largest)
    rest, written = np.nan_to_num(x / unit), np.zeros_like(x)
    for _ in range(count):
        digit = np.rint(rest)
        written, rest, unit = written + digit * unit, (rest - digit) * np.float32(2 * largest), unit / (2 * largest)
    return written


@dataclass
class _Product:
    call: Call
    x: Tensor
    weight: Factor
    scale: Tensor
    offset: Tensor | None
    result_scale: Tensor | None
    result_offset: Tensor | None
    bias: Tensor | None
    group: int
    y: Tensor

    def check(self) -> None:
        call = self.call
        self._check_strides()
        self._check_dtypes()
        highest = 6 if call.product == "310P" else 2
        call.require(all(2 <= t.rank <= highest for t in (self.x, self.weight.tensor, self.y)), "the ranks are wrong")
        vectors = list(filter(None, (self.scale, self.offset, self.result_scale, self.result_offset)))
        call.require(all(t.rank in (1, 2) and t.format == FORMAT_ND for t in vectors), "scales are ND, of rank 1 or 2")
        self._check_shapes()

    def _check_strides(self) -> None:
        dense = [self.y, self.bias, self.result_scale, self.result_offset]
        if not is_transposed(self.x) or self.call.product == "950":
            dense.append(self.x)
        if not self.weight.is_transposed:
            dense += [self.weight.tensor, self.scale, self.offset]
        for tensor in filter(None, dense):
            self.call.require(tensor.dense, f"{tensor.name} must be contiguous")

    def _check_dtypes(self) -> None:
        call, dtype = self.call, self.x.dtype
        call.require_dtype(self.x, call.native(HALVES))
        floats = (FLOAT8_E4M3FN, HIFLOAT8, FLOAT4_E2M1) if call.product == "950" else ()
        call.require_dtype(self.weight.tensor, (INT8,) if call.product == "310P" else (INT8, INT4, INT32, *floats))
        call.require_dtype(self.y, (INT8 if self.result_scale else dtype,))
        if self.scale.dtype in ENCODED and call.product in ("A2", "A3"):
            call.require((dtype, self.weight.dtype, self.y.dtype) == (FLOAT16, INT8, FLOAT16), "encoded scales")
            dtype = INT32
        else:
            call.require_dtype(self.scale, (dtype, FLOAT8_E8M0) if self.weight.dtype is FLOAT4_E2M1 else (dtype,))
        if self.offset:
            call.require_dtype(self.offset, (dtype,))
        if self.bias:
            for_bfloat16 = (FLOAT32, BFLOAT16) if call.product == "950" else (FLOAT32,)
            call.require_dtype(self.bias, (FLOAT16,) if self.x.dtype is FLOAT16 else for_bfloat16)
        call.require(self.result_scale or not self.result_offset, "quantOffset needs quantScale")
        if self.result_scale:
            call.require_dtype(self.result_scale, ENCODED)

    def _check_shapes(self) -> None:
        call, group, (m, k), (depth, n) = self.call, self.group, self.x.shape[-2:], self.weight.shape[-2:]
        call.require(k == depth and self.x.size and self.weight.tensor.size, "k must be equal, and no size 0")
        if call.product in ("A2", "A3"):
            call.require(max(k, n, m if is_transposed(self.x) else 0) <= 65535, "a size is over 65535")
        call.require(self.weight.dtype is not INT4 or self.weight.stored[-1] % 2 == 0, "rows of int4 are whole bytes")
        batches = (self.x.shape[:-2], self.weight.shape[:-2])
        call.require(batches[0] == batches[1] or min(map(np.prod, batches)) == 1, "the batches must broadcast")
        call.require_shape(self.y, (*np.broadcast_shapes(*batches), m, n))
        call.require(group == 0 or (32 <= group < k and group % 32 == 0), "the group size is a multiple of 32 below k")
        shapes = [(-(-k // group), n)] if group > 0 else [(1,), (n,), (1, 1), (1, n)]
        call.require(self.scale.shape in shapes, "the shape of antiquantScale is wrong")
        for scale, offset in ((self.scale, self.offset), (self.result_scale, self.result_offset)):
            if scale and offset:
                call.require_shape(offset, scale.shape)
        if self.result_scale:
            call.require(self.result_scale.shape in ((1,), (n,), (1, n)), "the shape of quantScale is wrong")
        if self.bias:
            call.require(self.bias.shape in ((n,), (*self.y.shape[:-2], 1, n), (1, n)), "the shape of bias is wrong")
        if self.weight.in_fractals:
            call.require(call.product in ("A2", "A3"), "weight must be ND")
            call.require(self.weight.fills_its_fractals, "the storage of weight is not that of its fractals")

    def run(self) -> None:
        call = self.call
        x, weight = call.load(self.x, FLOAT32), self.weight.load(call)
        # With few rows, the weights stay integers, and it is x that is converted.
        in_integers = call.product in ("A2", "A3") and x.shape[-2] <= 16 and self.scale.dtype in HALVES
        in_integers = in_integers and not (self.group or self.result_scale)
        if in_integers:
            x = in_digits(x, 7.49, 3) if self.weight.dtype is INT4 else in_digits(x, 127, 2)
        rounds = not in_integers and self.scale.dtype not in ENCODED
        parts = [self._tile(x, weight[..., own], own, rounds) for own in tiles(weight.shape[-1], CHANNEL_TILE)]
        call.store(self.y, np.concatenate(parts, -1))

    def _by_row(self, tensor: Tensor, channels: slice) -> Array:
        values = np.atleast_2d(scales_of(self.call, decode(self.call.load(tensor), tensor.dtype), channels))
        if not self.group:
            return values
        return np.asarray(values[step(self.call, "groups", group_of_each_row)(self.x.shape[-1], self.group)])

    def _tile(self, x: Array, weight: Array, channels: slice, rounds: bool) -> Array:
        call, scale = self.call, self._by_row(self.scale, channels)
        offset = self._by_row(self.offset, channels) if self.offset else None
        if rounds:
            values = cube(call, x, step(call, "weights", dequantised)(call, weight, scale, offset, self.x.dtype))
        else:
            moved = weight if offset is None else weight + offset.astype(np.float32)
            values = cube(call, x, moved) * multipliers(scale)
        if self.bias:
            values = values + call.load(self.bias, FLOAT32)[..., channels]
        if self.result_scale:
            return requantised(call, values, scales_of(call, call.load(self.result_scale), channels))
        return values


@operator(
    "aclnnWeightQuantBatchMatmulV2(const aclTensor* x, const aclTensor* weight, const aclTensor* antiquantScale, "
    "const aclTensor* antiquantOffsetOptional, const aclTensor* quantScaleOptional, "
    "const aclTensor* quantOffsetOptional, const aclTensor* biasOptional, int antiquantGroupSize, const aclTensor* y)",
    products=("950", "A3", "A2", "310P"),
    library="nn",
)
def weight_quant_batch_matmul(call: Call, x: Tensor, weight: Tensor, *others: object) -> Kernel:
    product = _Product(call, x, Factor(weight, in_fractals=weight.format == FORMAT_NZ), *list(call.args.values())[2:])
    if call.product not in ("A2", "A3"):
        call.require(not (product.result_scale or product.result_offset), "the result is not quantised", NULL_ARGUMENT)
    product.check()
    return product.run
