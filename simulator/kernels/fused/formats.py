"""NpuFormatCast, after ops-math's conversion/npu_format_cast."""

from __future__ import annotations

from ...arguments import FORMAT_ND, Tensor
from ...call import Call
from ...dtypes import FLOAT8_E4M3FN, FP4, HIFLOAT8, INT8, INT32, SINGLES, UINT8, UINT32, bits
from ...fractals import FORMAT_NZ, block_columns, fractals, joined, strips_of
from ...registry import Kernel, operator
from ..numerics import step

_NCHW, _NHWC, _NC1HWC0, _FRACTAL_Z, _HWCN, _NDHWC, _NCDHW, _NDC1HWC0, _FRACTAL_Z_3D, _NCL = (
    0, 1, 3, 4, 16, 27, 30, 32, 33, 47,
)  # fmt: skip
_PLAIN = (FORMAT_ND, _NCL, _NCHW, _NCDHW)
_IMAGE_ROUTES = [
    {_NCDHW, _NDC1HWC0},
    {_NDHWC, _NDC1HWC0},
    {_NCDHW, _FRACTAL_Z_3D},
    {_NCHW, _NC1HWC0},
    {_NHWC, _NC1HWC0},
    {_NCHW, _FRACTAL_Z},
    {_HWCN, _FRACTAL_Z},
]


def _width(call: Call, tensor: Tensor) -> int:
    """From CANN 9.1, a storage of 4-byte elements may ask for 16 columns."""
    is_special = tensor.dtype.size == 4 and tensor.storage_shape[-1:] == (16,)
    return 16 if is_special and call.release >= (9, 1) and call.product != "950" else block_columns(tensor)


def _check_dtypes(call: Call, source: Tensor, target: Tensor) -> None:
    supported = {*SINGLES, INT8, UINT8, INT32, UINT32}
    if call.product == "950":
        newer = {HIFLOAT8, *FP4} if call.release >= (9, 1) else set()
        supported = supported - {UINT32} | {FLOAT8_E4M3FN} | newer
        if call.release < (9, 1):
            supported.remove(UINT8)
    call.require_dtype(source, supported)
    call.require_dtype(target, supported)


@operator("aclnnNpuFormatCast(const aclTensor* srcTensor, aclTensor* dstTensor)", products=("950", "A3", "A2"))
def npu_format_cast(call: Call, source: Tensor, target: Tensor) -> Kernel:
    _check_dtypes(call, source, target)
    call.require(source.dense and target.dense, "both tensors must be contiguous")
    if {source.format, target.format} in _IMAGE_ROUTES and call.product != "950":
        # These formats are not played. The elements are copied as they lie.
        return lambda: call.move(target, call.load(source))
    goes_in = source.format in _PLAIN and target.format == FORMAT_NZ
    call.require(goes_in or (source.format == FORMAT_NZ and target.format in _PLAIN), "the cast is not supported")
    call.require(2 <= source.rank <= 6 and source.size, "the source must have 2 to 6 dimensions, and elements")
    if call.product == "950" and goes_in and source.dtype in (*SINGLES, INT32):
        tags = (FORMAT_ND,) if source.dtype is INT32 else (FORMAT_ND, _NCL)
        call.require(source.format in tags, "the source must be ND")
    width = _width(call, target if goes_in else source)

    def into_fractals() -> None:
        strips = step(call, "fractals", fractals)(bits(call.load(source)), width)
        call.move(strips_of(target, source.shape, width), strips)

    def out_of_fractals() -> None:
        strips = bits(call.load(strips_of(source, target.shape, width)))
        call.move(target, step(call, "matrix", joined)(strips, *target.shape[-2:]))

    return into_fractals if goes_in else out_of_fractals
