"""Microscaling quantisation: small floats that share one power of two in each block."""

import math
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from .. import (
    FLOAT32,
    Call,
    DType,
    Mode,
    Quantised,
    Rule,
    Shape,
    Unspecified,
    any_status,
    around,
    define,
    dtype_named,
    free,
    free_dim,
    valid_dim,
)

_E4M3, _E5M2, _E2M1, _E1M2 = map(dtype_named, ("float8_e4m3fn", "float8_e5m2", "float4_e2m1", "float4_e1m2"))
_POWERS = dtype_named("float8_e8m0")
_OUTPUTS = {dtype.code: dtype for dtype in (_E4M3, _E5M2, _E2M1, _E1M2)}
_ROUNDINGS: dict[str | None, Any] = {None: "even", "rint": "even", "round": "away", "floor": "floor"}
BY_EXPONENT, WITHOUT_CLIPPING, BY_LIMIT = range(3)
_ALGORITHMS = {
    _E4M3: (BY_EXPONENT, WITHOUT_CLIPPING),
    _E5M2: (BY_EXPONENT, WITHOUT_CLIPPING),
    _E2M1: (BY_EXPONENT, BY_LIMIT),
    _E1M2: (BY_EXPONENT,),
}
_BLOCK, _LONGEST_BLOCK = 32, 1024


def _peaks(x: torch.Tensor, axis: int, block: int) -> torch.Tensor:
    """Of each block, along the last dimension."""
    sizes = x.movedim(axis, -1).abs()
    return functional.pad(sizes, (0, -sizes.shape[-1] % block)).unflatten(-1, (-1, block)).amax(-1).double()


def _powers(peaks: torch.Tensor, largest: float, algorithm: int) -> torch.Tensor:
    if algorithm == BY_EXPONENT:
        exponents = peaks.frexp().exponent - math.frexp(largest)[1]
    else:
        fractions, exponents = (peaks / largest).float().frexp()
        exponents = torch.where(fractions == 0.5, exponents - 1, exponents)
    powers = torch.where(peaks == 0, 0, exponents.double().exp2()).clamp(min=_POWERS.smallest)
    return torch.where(peaks.isfinite(), powers, math.nan)


def _for_elements(by_block: torch.Tensor, x: torch.Tensor, axis: int, block: int) -> torch.Tensor:
    return by_block.repeat_interleave(block, -1)[..., : x.shape[axis]].movedim(-1, axis)


def _in_pairs(by_block: torch.Tensor, axis: int, padding: float) -> torch.Tensor:
    """Two neighbouring blocks lie side by side in a new last dimension."""
    pairs = functional.pad(by_block, (0, by_block.shape[-1] % 2), value=padding).unflatten(-1, (-1, 2))
    return pairs.movedim(-2, axis % by_block.dim())


def _mx_quant(x: torch.Tensor, axis: int, mode: Any, dst_type: int, block: int, algorithm: int, limit: float) -> Any:
    powers = _powers(_peaks(x, axis, block), _OUTPUTS[dst_type].limits[1], algorithm)
    return x / _for_elements(powers, x, axis, block), _in_pairs(powers, axis, _POWERS.smallest)


def _unpromised(c: Call, x: torch.Tensor, axis: int, mode: Any, dst_type: int, block: int, *others: Any) -> Any:
    """Kernels multiply by the inverse of the power, which is 0 for the smallest, and lose what is subnormal."""
    peaks = _peaks(x, axis, block)
    powers = _powers(peaks, _OUTPUTS[dst_type].limits[1], c.scaleAlg)
    is_tiny = (peaks != 0) & (powers <= FLOAT32.smallest_normal)
    steps = x / _for_elements(powers, x, axis, block)
    underflows = (x != 0) & (torch.minimum(steps.abs(), x.abs()) < FLOAT32.smallest_normal)
    elements = _for_elements(is_tiny | powers.isnan(), x, axis, block) | underflows
    return elements, _in_pairs(is_tiny & (c.scaleAlg == WITHOUT_CLIPPING), axis, False)


def _torch_call(
    x: torch.Tensor, axis: int, mode: Any, dst_type: int, block: int, algorithm: int, limit: float, y: Any, scale: Any
) -> Any:
    if x.device.type != "npu":
        steps, powers = _mx_quant(x.float(), axis, mode, dst_type, block, algorithm, limit)
        return steps.clamp(*_OUTPUTS[dst_type].limits).to(y.dtype), powers.to(scale.dtype)
    # torch_npu names CANN's dtypes by their codes from 256 on, and returns the powers as bytes.
    results = torch.ops.npu.npu_dynamic_mx_quant(
        x,
        axis=axis,
        round_mode=mode or "rint",
        dst_type=256 + dst_type,
        block_size=block,
        scale_alg=algorithm,
        dst_type_max=limit,
    )
    return results[0], results[1].view(scale.dtype)


def _rounding(c: Call) -> Any:
    return _ROUNDINGS[c.roundModeOptional]


def _shapes(c: Call) -> tuple[Shape, Shape]:
    pairs = list(c.x.shape)
    pairs[c.axis] = -(-pairs[c.axis] // (2 * max(c.blocksize, 1)))
    return c.x.shape, (*pairs, 2)


def _misfits_float32(c: Call) -> bool:
    return c.x.dtype is FLOAT32 and (c.blocksize != _BLOCK or c.x.shape[c.axis] < _BLOCK)


def _form(dtype: DType, shape: Shape, axis: int = -1, mode: Any = "rint", blocks: int = 1, algorithm: int = 0) -> Any:
    if not shape or not valid_dim(axis, len(shape)):
        return None
    return {
        "x": (*shape[:-1], shape[-1] + shape[-1] % 2) if dtype.bits == 4 else shape,
        "axis": free_dim(axis, len(shape)),
        "roundModeOptional": mode,
        "dstType": dtype.code,
        "blocksize": _BLOCK * free(blocks, 1, _LONGEST_BLOCK // _BLOCK),
        "scaleAlg": algorithm,
        "dstTypeMax": 0.0,
    }


define(
    "aclnnDynamicMxQuantV2(const aclTensor* x, int64_t axis, char* roundModeOptional, int64_t dstType,"
    " int64_t blocksize, int64_t scaleAlg, double dstTypeMax, const aclTensor* yOut, const aclTensor* mxscaleOut)",
    golden=_mx_quant,
    torch_call=_torch_call,
    # A division by a power of two is exact, so no result may be a step off.
    quantised=Quantised(0, _rounding),
    ranks=(1, 7),
    outputs=("yOut", "mxscaleOut"),
    optional=("roundModeOptional",),
    shape=_shapes,
    dtype=lambda c: (_OUTPUTS[c.dstType], _POWERS),
    independent=lambda c: c.axis % c.x.rank,
    modes=[Mode("scaleAlg", (BY_EXPONENT, WITHOUT_CLIPPING)), Mode("dstTypeMax", (0,))],
    unspecified=[Unspecified(_unpromised)],
    # The entry point is generated, and only tiling looks at shapes and settings. It never sees an empty call.
    lenient=lambda c: any(tensor.size == 0 or tensor.rank == 0 for tensor in c.members("x", "yOut", "mxscaleOut")),
    rules=[
        *any_status("rank", "same dtype", "output shape"),
        Rule("axis in range", lambda c: not valid_dim(c.axis, c.x.rank), status=None),
        Rule("known dstType", lambda c: c.dstType not in _OUTPUTS, status=None),
        Rule("known rounding", lambda c: c.roundModeOptional not in _ROUNDINGS, status=None),
        Rule("8 bits to even", lambda c: c.yOut.dtype.bits == 8 and _rounding(c) != "even", status=None),
        Rule("block size", lambda c: c.blocksize not in range(_BLOCK, _LONGEST_BLOCK + 1, _BLOCK), status=None),
        Rule("algorithm of the dtype", lambda c: c.scaleAlg not in _ALGORITHMS[_OUTPUTS[c.dstType]], status=None),
        Rule("whole bytes", lambda c: c.yOut.dtype.bits == 4 and c.x.shape[-1] % 2, status=None),
        Rule("float32 in blocks of 32", _misfits_float32, "disputed"),
        Rule("some elements", lambda c: c.x.size == 0, "disputed"),
        # The page allows views, but a generated entry point does not copy to one.
        Rule("contiguous output", lambda c: not (c.yOut.is_contiguous and c.mxscaleOut.is_contiguous), "outside"),
    ],
    notable={"x": ["zero-rows", *around(1, 448)]},
    forms={
        "e4m3": partial(_form, _E4M3),
        "e4m3.unclipped": partial(_form, _E4M3, algorithm=WITHOUT_CLIPPING),
        "e4m3.first-axis": partial(_form, _E4M3, axis=0, mode=None),
        "e5m2": partial(_form, _E5M2, blocks=2),
        "e5m2.unclipped": partial(_form, _E5M2, axis=-2, algorithm=WITHOUT_CLIPPING),
        "e2m1": partial(_form, _E2M1),
        "e2m1.round": partial(_form, _E2M1, mode="round"),
        "e2m1.floor": partial(_form, _E2M1, axis=-2, mode="floor"),
        "e1m2": partial(_form, _E1M2, blocks=4),
    },
)
