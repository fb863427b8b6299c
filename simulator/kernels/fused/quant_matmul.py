"""QuantMatmulV5 and QuantMatmulWeightNz, after ops-nn's quant_batch_matmul_v3 and v4."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ...arguments import Tensor
from ...call import Call
from ...dtypes import (
    BFLOAT16,
    FLOAT4_E2M1,
    FLOAT8_E4M3FN,
    FLOAT8_E5M2,
    FLOAT8_E8M0,
    FLOAT16,
    FLOAT32,
    HIFLOAT8,
    INT4,
    INT8,
    INT32,
    Array,
    DType,
    decode,
)
from ...errors import INVALID_ARGUMENT, NULL_ARGUMENT
from ...fractals import FORMAT_NZ
from ...registry import Kernel, operator
from ..numerics import step
from .dequantising import CHANNEL_TILE, ENCODED, Factor, cube, multipliers, nibble_sums, requantised, scales_of, tiles

_PARAMETERS = (
    "const aclTensor* x1, const aclTensor* x2, const aclTensor* x1Scale?, const aclTensor* x2Scale, "
    "const aclTensor* yScale?, const aclTensor* x1Offset?, const aclTensor* x2Offset?, const aclTensor* yOffset?, "
    "const aclTensor* bias?, bool transposeX1, bool transposeX2, int64_t groupSize, aclTensor* out"
)
_PRODUCTS = ("950", "A3", "A2", "310P")
_SMALL_FLOATS = {FLOAT8_E4M3FN, FLOAT8_E5M2, HIFLOAT8, FLOAT4_E2M1}


def _floats(call: Call, tensor: Tensor) -> Array:
    return decode(call.load(tensor), tensor.dtype).astype(np.float32)


def _own_tokens(scales: Array) -> Array:
    return scales.reshape(-1, 1)


@dataclass
class _Product:
    call: Call
    left: Factor
    right: Factor
    token_scale: Tensor | None
    scale: Tensor
    offset: Tensor | None
    correction: Tensor | None
    bias: Tensor | None
    out: Tensor

    @property
    def is_a8w4(self) -> bool:
        return (self.left.dtype, self.right.dtype) == (INT8, INT4)

    @property
    def is_by_blocks(self) -> bool:
        """Whether the scales vary along the terms of a sum."""
        if self.left.dtype in _SMALL_FLOATS:
            return self.scale.rank > 1
        return all(one and one.rank > 1 and one.dtype is FLOAT32 for one in (self.token_scale, self.scale))

    def check(self) -> None:
        call = self.call
        matrices = (self.left.tensor, self.right.tensor, self.out)
        call.require(all(2 <= tensor.rank <= 6 for tensor in matrices), "the ranks must be 2 to 6")
        if self.is_a8w4:
            self._check_a8w4()
        elif self.left.dtype in _SMALL_FLOATS:
            call.require(call.product == "950" and self.right.dtype in _SMALL_FLOATS, "small floats need the 950")
            call.require_dtype(self.out, (FLOAT16, BFLOAT16, FLOAT32))
        else:
            self._check_integers()
        self._check_shapes()

    def _check_integers(self) -> None:
        call, dtype = self.call, self.left.dtype
        call.require_dtype(self.left.tensor, (INT8,) if call.product == "310P" else (INT8, INT4, INT32))
        call.require(self.right.dtype is dtype, "x1 and x2 must have one dtype")
        if self.is_by_blocks:
            return
        scales, biases = self._dtypes_for_the_output()
        call.require_dtype(self.scale, scales)
        if self.bias:
            call.require_dtype(self.bias, (INT32,) if call.product == "310P" else biases)
        if self.token_scale:
            call.require_dtype(self.token_scale, (FLOAT32,))
        if self.offset:
            call.require(self.out.dtype is INT8 and self.offset.dtype is FLOAT32, "x2Offset is float32, and for int8")
        if dtype is INT4:
            is_whole = self.left.shape[-1] % 2 == 0 and self.right.stored[-1] % 2 == 0
            call.require(is_whole and not self.left.is_transposed, "rows of int4 must be whole bytes")
            call.require(self.right.tensor.rank == 2 and (not self.bias or self.bias.rank == 1), "int4 has no batches")

    def _dtypes_for_the_output(self) -> tuple[tuple[DType, ...], tuple[DType, ...]]:
        """Of the scale, and of the bias."""
        call, out, singles = self.call, self.out.dtype, (FLOAT32, BFLOAT16)
        outputs = {FLOAT16, BFLOAT16}
        if not self.token_scale and self.left.dtype is INT8:
            outputs |= {INT8, INT32}
        call.require_dtype(self.out, outputs & {FLOAT16, INT8} if call.product == "310P" else outputs)
        if self.token_scale:
            return (singles if out is BFLOAT16 else (FLOAT32,)), (INT32, FLOAT32, out)
        is_encoded = out is BFLOAT16 and call.product == "950" and self.scale.dtype in ENCODED
        if is_encoded or out in (FLOAT16, INT8) or self.left.dtype is INT4:
            return ENCODED, (INT32,)
        return singles, ((INT32, *singles) if out is BFLOAT16 else (INT32,))

    def _check_a8w4(self) -> None:
        call, (m, k), n = self.call, self.left.shape[-2:], self.right.shape[-1]
        call.require(call.product in ("A2", "A3"), "int8 by int4 needs an A2 or an A3")
        call.require(self.token_scale and self.correction and not (self.bias or self.offset), "A8W4 has other operands")
        assert self.token_scale and self.correction
        for tensor, dtypes in ((self.scale, ENCODED), (self.out, (FLOAT16, BFLOAT16))):
            call.require_dtype(tensor, dtypes)
        is_grouped = self.scale.rank == 2
        call.require(k <= 29576 and k % (256 if is_grouped else 2) == 0, "k does not suit A8W4")
        call.require(call.args["groupSize"] == (256 if is_grouped else 0), "groupSize does not suit the scale")
        call.require_shape(self.scale, (k // 256, n) if is_grouped else (n,))
        call.require_shape(self.token_scale, (m, 1) if is_grouped else (m,))
        call.require_shape(self.correction, (n,))
        call.require_shape(self.out, (m, n))

    def _check_shapes(self) -> None:
        call, (*left_batch, m, k), (*right_batch, depth, n) = self.call, self.left.shape, self.right.shape
        call.require(k == depth, "the inner sizes must be equal")
        pairs = zip(left_batch[::-1], right_batch[::-1], strict=False)
        call.require(all(1 in pair or pair[0] == pair[1] for pair in pairs), "the batches must broadcast")
        batch = np.broadcast_shapes(tuple(left_batch), tuple(right_batch))
        if batch or self.out.shape != (m, 1, n):
            call.require_shape(self.out, (*batch, m, n))
        call.require(self.left.tensor.size and self.right.tensor.size, "x1 and x2 must not be empty")
        if self.right.in_fractals:
            call.require(self.right.fills_its_fractals, "the storage of x2 is not that of its fractals")
        if self.bias:
            is_by_batch = len(batch) == 1 and self.bias.shape == (*batch, 1, n)
            call.require(is_by_batch or self.bias.shape == (n,), "bias must be [n] or [batch, 1, n]")
        if self.is_by_blocks or self.is_a8w4:
            return
        for tensor in filter(None, (self.scale, self.offset)):
            call.require(tensor.shape in ((n,), (1,)), f"{tensor.name} must have 1 or n elements")
        if self.token_scale and self.left.dtype not in _SMALL_FLOATS:
            call.require_shape(self.token_scale, (m,))

    def run(self) -> None:
        call = self.call
        left, right = self.left.load(call), self.right.load(call)
        if self.is_by_blocks:
            left, right = self._scaled(left, right)
        parts = [self._tile(left, right[..., channels], channels) for channels in tiles(right.shape[-1], CHANNEL_TILE)]
        call.store(self.out, np.concatenate(parts, -1))

    def _scaled(self, left: Array, right: Array) -> tuple[Array, Array]:
        if self.token_scale:
            left = left.astype(np.float32) * self._spread(self.token_scale, left.shape, self.left.flag, 1)
        return left, right.astype(np.float32) * self._spread(self.scale, right.shape, self.right.flag, 0)

    def _spread(self, scale: Tensor, shape: tuple[int, ...], is_flagged: bool, depth_axis: int) -> Array:
        """The scale of each element of a factor."""
        values = _floats(self.call, scale)
        if scale.dtype is FLOAT8_E8M0:
            pairs = np.moveaxis(values, 1 - depth_axis if is_flagged else depth_axis, 0)
            by_depth = np.stack([pairs[term // 64, :, term // 32 % 2] for term in range(shape[depth_axis - 2])])
            return np.moveaxis(by_depth, 0, depth_axis)
        is_by_group = self.offset is not None  # then it is [groups, n], whatever the flag says
        values = values.swapaxes(-1, -2) if is_flagged and not is_by_group else values
        for axis in (-2, -1):
            values = values.take(np.arange(shape[axis]) * values.shape[axis] // shape[axis], axis)
        return values

    def _tile(self, left: Array, right: Array, channels: slice) -> Array:
        call = self.call
        bias = call.load(self.bias)[..., channels] if self.bias else None
        if self.is_by_blocks:
            values = cube(call, left, right)
            return values if bias is None else values + bias.astype(np.float32)
        scales = scales_of(call, call.load(self.scale), channels)
        if self.is_a8w4:
            assert self.correction
            values = nibble_sums(call, left, right, np.atleast_2d(scales)) + call.load(self.correction)[channels]
            return self._by_token(values)
        sums = cube(call, left, right)
        if bias is not None and bias.dtype.kind == "i":
            sums, bias = sums + bias, None
        if self.out.dtype is INT32:
            return sums
        if self.out.dtype is INT8:
            return requantised(call, sums, scales)
        values = self._by_token(sums.astype(np.float32) * step(call, "multipliers", multipliers)(scales))
        return values if bias is None else values + bias.astype(np.float32)

    def _by_token(self, values: Array) -> Array:
        if self.token_scale is None:
            return values
        return np.asarray(values * step(self.call, "tokens", _own_tokens)(self.call.load(self.token_scale)))


def _plan(call: Call, in_fractals: bool, spare_status: int) -> Kernel:
    args = call.args
    left, right = Factor(args["x1"], args["transposeX1"]), Factor(args["x2"], args["transposeX2"], in_fractals)
    correction = args["yOffset"] if args["yOffset"] and args["yOffset"].size else None
    operands = (args["x1Scale"], args["x2Scale"], args["x2Offset"], correction, args["bias"], args["out"])
    product = _Product(call, left, right, *operands)
    unused = [args["x1Offset"], None if product.is_a8w4 else correction]
    if left.dtype not in _SMALL_FLOATS:
        unused.append(args["yScale"])
    call.require(not any(tensor.size for tensor in filter(None, unused)), "an operand is not supported", spare_status)
    product.check()
    return product.run


@operator(f"aclnnQuantMatmulV5({_PARAMETERS})", products=_PRODUCTS, library="nn")
def quant_matmul(call: Call, x1: Tensor, x2: Tensor, *others: object) -> Kernel:
    call.require(x2.format != FORMAT_NZ or call.product != "950", "x2 must be ND")
    return _plan(call, x2.format == FORMAT_NZ, NULL_ARGUMENT)


@operator(f"aclnnQuantMatmulWeightNz({_PARAMETERS})", products=_PRODUCTS, library="nn")
def quant_matmul_weight_nz(call: Call, x1: Tensor, x2: Tensor, *others: object) -> Kernel:
    call.require(x2.format == FORMAT_NZ or call.product != "950", "x2 must be FRACTAL_NZ")
    if call.product == "950":
        call.require_dtype(x1, {INT8, *_SMALL_FLOATS} - {FLOAT8_E5M2})
    call.require(call.args["groupSize"] == 0 or x1.dtype in _SMALL_FLOATS, "groupSize must be 0")
    return _plan(call, True, INVALID_ARGUMENT)
