"""QuantMatmulV5 and QuantMatmulWeightNz, in which both factors are quantised."""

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
    UINT64,
    Alternative,
    Call,
    Computed,
    Contract,
    DType,
    Mode,
    Named,
    Product,
    Quantised,
    Shape,
    Uniform,
    Unspecified,
    define,
    free,
    sizes,
)
from . import dequantising as dq
from .quant_matmul_rules import E4M3, E8M0, MX_GROUPS, NZ_RULES, V5_RULES, depth, output_shape, scheme

_PARAMETERS = (
    "const aclTensor* x1, const aclTensor* x2, const aclTensor* x1Scale, const aclTensor* x2Scale, "
    "const aclTensor* yScale, const aclTensor* x1Offset, const aclTensor* x2Offset, const aclTensor* yOffset, "
    "const aclTensor* bias, bool transposeX1, bool transposeX2, int64_t groupSize, aclTensor* out"
)
# The data gives results of about this size, which suits int8 too.
_RESULT_SIZE = 40
_UNDERFLOW = 2.0**-100


class _Product:
    """A golden's arguments, with the factors as [..., m, k] and [..., k, n]. Its methods give one block each."""

    def __init__(self, *arguments: Any) -> None:
        x1, x2, self.token_scale, self.scale, _, _, self.offset, self.correction, self.bias, *flags, _ = arguments
        self.left = x1.mT if flags[0] else x1
        if x1.dtype is torch.int32:
            self.left = dq.unpacked(self.left)
        self.right = dq.weight_of_depth(x2.mT if flags[1] else x2, self.left.shape[-1])
        batches = torch.broadcast_shapes(self.left.shape[:-2], self.right.shape[:-2])
        self.shape = (*batches, self.left.shape[-2], self.right.shape[-1])
        if x1.is_floating_point():
            self.left = self.left * self._mx_scales(self.token_scale, is_depth_first=flags[0]).mT
            self.right = self.right * self._mx_scales(self.scale, is_depth_first=not flags[1])

    def _mx_scales(self, scales: torch.Tensor, is_depth_first: bool) -> torch.Tensor:
        """As [k, m or n]. They come in pairs, and each serves 32 terms."""
        pairs = scales if is_depth_first else scales.transpose(0, 1)
        return dq.by_row(pairs.mT.flatten(0, 1), 32, self.left.shape[-1])

    def _factors(self, rows: slice, columns: slice) -> tuple[torch.Tensor, torch.Tensor]:
        return self.left[..., rows, :], self.right[..., columns]

    def _by_token(self, values: torch.Tensor, rows: slice) -> torch.Tensor:
        return values if self.token_scale is None else values * self.token_scale.reshape(-1, 1)[rows]

    def _with_float_bias(self, values: torch.Tensor, columns: slice) -> torch.Tensor:
        return values + self.bias[..., columns] if self.has_float_bias else values

    @property
    def has_float_bias(self) -> bool:
        return self.bias is not None and self.bias.is_floating_point()

    def sums(self, rows: slice, columns: slice) -> torch.Tensor:
        total = dq.integer_product(*self._factors(rows, columns))
        return total if self.bias is None or self.has_float_bias else total + self.bias[..., columns]

    def scaled(self, rows: slice, columns: slice) -> torch.Tensor:
        by_channel = self.sums(rows, columns) * dq.scale_values(dq.of_channels(self.scale, columns))
        return self._with_float_bias(self._by_token(by_channel, rows), columns)

    def requantised(self, rows: slice, columns: slice) -> torch.Tensor:
        return self.scaled(rows, columns) + dq.encoded_offsets(dq.of_channels(self.scale, columns))

    def from_nibbles(self, rows: slice, columns: slice) -> torch.Tensor:
        product = dq.nibble_product(*self._factors(rows, columns), torch.atleast_2d(self.scale)[:, columns])
        return self._by_token(product + self.correction[columns], rows)

    def nibbles_size(self, rows: slice, columns: slice) -> torch.Tensor:
        size = dq.nibble_error_size(*self._factors(rows, columns), torch.atleast_2d(self.scale)[:, columns])
        return self._by_token(size, rows)

    def microscaled(self, rows: slice, columns: slice) -> torch.Tensor:
        return self._with_float_bias(torch.matmul(*self._factors(rows, columns)), columns)

    def microscaled_size(self, rows: slice, columns: slice) -> torch.Tensor:
        left, right = (sizes(factor).square_() for factor in self._factors(rows, columns))
        return (left @ right).sqrt_() + _UNDERFLOW


def _whole(block: Any, *arguments: Any, dtype: torch.dtype = torch.float32, times: float = 1) -> torch.Tensor:
    product = _Product(*arguments)
    return dq.in_blocks(lambda rows, columns: block(product, rows, columns) * times, product.shape, dtype)


def _sums(*arguments: Any) -> torch.Tensor:
    product = _Product(*arguments)
    return dq.in_blocks(lambda rows, columns: product.sums(rows, columns).long(), product.shape, torch.int32)


def _size_of_bias(*arguments: Any) -> torch.Tensor:
    """The sum is exact and the rest is float32, so only a bias that cancels it can make the error look large."""
    bias = arguments[8]
    return sizes(bias) * 2.0**-10 + _UNDERFLOW if bias is not None and bias.is_floating_point() else torch.zeros(())


def _size_of_offset(*arguments: Any) -> torch.Tensor:
    return dq.encoded_offsets(arguments[3]).abs().double()


def _has_no_value(c: Call, *arguments: Any) -> torch.Tensor:
    product, mask = _Product(*arguments), torch.tensor(False)
    if scheme(c) == "A8W4":  # a sixteenth of the result is held in float16
        size = _whole(_Product.nibbles_size, *arguments) / product.token_scale.reshape(-1, 1).abs()
        return size > 16 * FLOAT16.limits[1]
    if c.bias is not None and c.bias.dtype is INT32:
        mask = dq.in_blocks(lambda *block: product.sums(*block).abs() >= 2**31, product.shape, torch.bool)
    return mask | dq.odd_requantisation(product.scale, product.offset) if c.out.dtype is INT8 else mask


def _instead(when: Any, golden: Any, scale: Any = None) -> Alternative:
    return Alternative(golden, when=when, instead=True, scale=scale)


def _is_nibbles(c: Call, out: DType) -> bool:
    return scheme(c) == "A8W4" and c.out.dtype is out


def _sum_spread(c: Call) -> float:
    return dq.spread(c.x1.dtype) * dq.spread(c.x2.dtype) * math.sqrt(max(depth(c), 1))


def _scale_data(c: Call) -> Any:
    if c.x2Scale.dtype is E8M0 or scheme(c) is None:
        return dq.scale_data(c.x2Scale, 2)
    return dq.scale_data(c.x2Scale, 1.5 * _RESULT_SIZE / _sum_spread(c), 0 if c.x2Offset is None else 20)


def _bias_data(c: Call) -> Uniform:
    reach = round(_sum_spread(c)) if c.bias.dtype is INT32 else _RESULT_SIZE
    return Uniform(-reach, reach)


def _correction(weight: torch.Tensor, scale: torch.Tensor) -> torch.Tensor:
    return dq.nibble_correction(dq.unpacked(weight), torch.atleast_2d(scale))


def _rows(c: Call) -> dict[str, int]:
    if c.x2.rank > 2 or (c.bias is not None and c.bias.rank > 1):
        return {}
    if c.x1.rank > 2:
        return {"x1": 0}
    axis = 1 if c.transposeX1 else 0
    return {"x1": axis, "x1Scale": axis if scheme(c) == "MX" else 0}


def _usual_output(c: Call) -> DType:
    if c.x2Scale.dtype in dq.ENCODED:
        return FLOAT16 if c.x2Offset is None else INT8
    return FLOAT16 if c.bias is not None and c.bias.dtype is FLOAT16 else BFLOAT16


@dataclass(frozen=True)
class _Form:
    """The shape under test is that of the result. It is nearly that where the weights need aligned sizes."""

    scale: DType
    out: DType
    bias: DType | None = None
    by_token: bool = False
    by_tensor: bool = False
    has_offset: bool = False
    x1: DType | None = None
    x2: DType | None = None
    weight: str = "contiguous"
    transposes: tuple[bool, bool] = (False, False)
    group: int = 0
    depth: int = 72

    def __call__(self, shape: Shape) -> dict[str, Any] | None:
        batch, rows, columns = shape[:-2], shape[-2], shape[-1]
        if math.prod(shape) > 2**22 or columns > 2**16:
            return None
        depth = self.depth if columns < 2000 and math.prod(shape[:-1]) < 2000 else max(self.group, 8)
        return self.on(Product(rows, free(depth, high=4096), columns, batch))

    def on(self, product: Product) -> dict[str, Any]:
        m, k, n, left_batch, right_batch = product
        is_packed = self.x2 in (INT4, INT32)
        k, n = (dq.round_up(k, self.group or 8), dq.round_up(n, 8)) if is_packed else (k, n)
        if self.weight.startswith("nz"):
            k, n = max(k, 2), max(n, 2)
        left = (k, m) if self.transposes[0] else (m, k // dq.PER_INT32 if self.x1 is INT32 else k)
        right = [n, k] if self.transposes[1] else [k, n]
        if self.x2 is INT32:
            right[0 if self.weight.endswith("transposed") else 1] //= dq.PER_INT32
        arguments = {
            "x1": {"shape": (*left_batch, *left)} | ({"dtype": self.x1} if self.x1 else {}),
            "x2": {"shape": (*right_batch, *right), "layout": self.weight} | ({"dtype": self.x2} if self.x2 else {}),
            **dict.fromkeys(("x1Scale", "yScale", "x1Offset", "x2Offset", "yOffset", "bias")),
            **dict(zip(("transposeX1", "transposeX2"), self.transposes, strict=True)),
            "groupSize": self.group,
            "out": {"dtype": self.out},
        }
        if self.bias:
            arguments["bias"] = {"shape": (n,), "dtype": self.bias}
        return arguments | self._scales(m, k, n)

    def _scales(self, m: int, k: int, n: int) -> dict[str, Any]:
        if self.scale is E8M0:
            pairs = -(-k // 64)
            of_weight = (n, pairs, 2) if self.transposes[1] else (pairs, n, 2)
            scales = {"x1Scale": (m, pairs, 2), "x2Scale": of_weight}
            return {name: {"shape": own, "dtype": E8M0} for name, own in scales.items()} | {"groupSize": MX_GROUPS}
        channels = (k // self.group, n) if self.group else (1 if self.by_tensor else n,)
        found: dict[str, Any] = {"x2Scale": {"shape": channels, "dtype": self.scale}}
        if self.by_token:
            found["x1Scale"] = {"shape": (m, 1) if self.group else (m,), "dtype": FLOAT32}
        if self.has_offset:
            found["x2Offset"] = {"shape": channels, "dtype": FLOAT32}
        if (self.x1, self.x2) == (INT8, INT32):
            found["yOffset"] = {"shape": (n,), "dtype": FLOAT32}
        return found


def _forms(plain: str, transposed: str) -> dict[str, _Form]:
    form, flagged = partial(_Form, weight=plain, x1=INT8), (False, True)
    dynamic = partial(form, by_token=True)
    return {
        "token": dynamic(FLOAT32, BFLOAT16, x1=None),
        "token-bfloat16-scale": dynamic(BFLOAT16, BFLOAT16, BFLOAT16, weight=transposed, depth=100),
        "token-float16": dynamic(FLOAT32, FLOAT16, INT32, transposes=flagged, depth=33),
        "token-float16-bias": dynamic(FLOAT32, FLOAT16, FLOAT16, depth=600),
        "token-by-tensor": dynamic(FLOAT32, BFLOAT16, FLOAT32, by_tensor=True, transposes=(True, False)),
        "static-bfloat16": form(FLOAT32, BFLOAT16, INT32, depth=257),
        "static-float16": form(INT64, FLOAT16, INT32, weight=transposed),
        "static-by-tensor": form(UINT64, FLOAT16, by_tensor=True, transposes=flagged, depth=31),
        "requantised": form(INT64, INT8, INT32, has_offset=True, transposes=flagged, depth=130),
        "sums": form(FLOAT32, INT32, INT32, depth=1100),
        "int4": dynamic(FLOAT32, FLOAT16, x1=INT4, x2=INT4, transposes=flagged),
        "int4-static": form(UINT64, FLOAT16, INT32, x1=INT4, x2=INT4),
        "packed": dynamic(FLOAT32, BFLOAT16, x1=INT32, x2=INT32, weight=transposed),
        "packed-columns": dynamic(FLOAT32, FLOAT16, FLOAT32, x1=INT32, x2=INT32),
        "a8w4": dynamic(UINT64, FLOAT16, x2=INT32, depth=264),
        "mx": form(E8M0, BFLOAT16, x1=None, transposes=flagged, depth=160),
        "mx-bias": form(E8M0, FLOAT16, FLOAT32, x1=E4M3, depth=70),
    }


def _torch_call(*arguments: Any) -> Any:
    x1, x2, token_scale, scale, y_scale, _, offset, correction, bias, *flags, groups, out = arguments
    is_mx = token_scale is not None and token_scale.dim() == 3
    if flags[0]:
        x1, token_scale = x1.mT, token_scale.transpose(0, 1) if is_mx else token_scale
    if flags[1]:
        x2, scale = x2.mT, scale.transpose(0, 1) if is_mx else scale
    options = {"pertoken_scale": token_scale, "bias": bias, "output_dtype": out.dtype}
    options["offset"] = correction if correction is not None and correction.numel() else offset
    if groups:
        options["group_sizes"] = [groups >> 32, groups >> 16 & 0xFFFF, groups & 0xFFFF]
    if y_scale is not None:
        options["y_scale"] = y_scale
    return torch.ops.npu.npu_quant_matmul(x1, x2, scale, **options)


_OF_RESULTS = [BFLOAT16, FLOAT16, INT8, INT32, FLOAT32]
_QUANT_MATMUL: Contract = {
    "golden": partial(_whole, _Product.scaled),
    "scale": _size_of_bias,
    "alternatives": [
        _instead(lambda c: c.out.dtype is INT32, _sums),
        _instead(lambda c: c.out.dtype is INT8, partial(_whole, _Product.requantised), _size_of_offset),
        # The error arises in float16, whatever the output is.
        *(
            _instead(
                partial(_is_nibbles, out=out),
                partial(_whole, _Product.from_nibbles),
                partial(_whole, _Product.nibbles_size, times=FLOAT16.epsilon / out.epsilon),
            )
            for out in (FLOAT16, BFLOAT16)
        ),
        _instead(
            lambda c: scheme(c) == "MX",
            partial(_whole, _Product.microscaled),
            partial(_whole, _Product.microscaled_size),
        ),
    ],
    # The sum is rounded to float32, and then its product with the scale. The golden is held in float32 too.
    "quantised": Quantised(2.0**-21),
    "unspecified": [Unspecified(_has_no_value)],
    "torch_call": _torch_call,
    "precision": "accumulates",
    "ranks": (2, 6),
    "shape": output_shape,
    "dtype": _usual_output,
    "rows": _rows,
    "fractals": ("x2",),
    "optional": ("x1Scale", "yScale", "x1Offset", "x2Offset", "yOffset", "bias"),
    "fixed": {
        "x2": [INT8, INT4, INT32, *FP8[:3], *FP4, FLOAT32],
        "x1Scale": [FLOAT32, E8M0],
        "x2Scale": [FLOAT32, BFLOAT16, UINT64, INT64, E8M0, FLOAT16],
        "yScale": [UINT64, INT64],
        "x2Offset": [FLOAT32, FLOAT16],
        "bias": [INT32, FLOAT32, BFLOAT16, FLOAT16],
        "out": _OF_RESULTS,
        # For these two, torch_npu passes empty tensors of the result's dtype.
        "x1Offset": _OF_RESULTS,
        "yOffset": _OF_RESULTS,
    },
    "modes": [Mode("a scheme", ("A8W8", "A4W4", "A8W4", "MX"), of=lambda c: scheme(c) or "other"), Mode("yScale")],
    "routes": {Product: lambda form, product: form.on(product)},
    "data": {
        "x1Scale": Uniform(0.25, 2),
        "x2Scale": _scale_data,
        "x1Offset": Uniform(0, 0),
        "x2Offset": lambda c: dq.offset_data(c, "x2Offset", "x2Scale"),
        "yOffset": lambda c: Computed(_correction, "x2", "x2Scale") if scheme(c) == "A8W4" else Named("zeros"),
    },
    "usual_data": {
        "x1": lambda c: dq.quantised_data(c.x1),
        "x2": lambda c: dq.quantised_data(c.x2),
        "bias": _bias_data,
    },
}

define(
    f"aclnnQuantMatmulV5({_PARAMETERS})",
    _QUANT_MATMUL,
    rules=V5_RULES,
    forms={
        **_forms("contiguous", "transposed"),
        "a8w4-groups": _Form(INT64, BFLOAT16, by_token=True, x1=INT8, x2=INT32, group=256, depth=768),
        "nz": _Form(FLOAT32, FLOAT16, INT32, by_token=True, x1=INT8, weight="nz", transposes=(False, True)),
    },
)
define(f"aclnnQuantMatmulWeightNz({_PARAMETERS})", _QUANT_MATMUL, rules=NZ_RULES, forms=_forms("nz", "nz_transposed"))
