"""NpuFormatCast, which puts a weight into FRACTAL_NZ and takes it out again."""

import math
from typing import Any

import torch

from .. import (
    BEFORE_THE_950,
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    INT32,
    Call,
    Form,
    Mode,
    Rule,
    Shape,
    Tensor,
    define,
)
from .dequantising import is_one_block_wide

_TAGS = ("ND", "NCL", "NCHW", "NCDHW")
_PLAIN = (*_TAGS, "NHWC", "NDHWC", "HWCN", "31")  # the last is DHWCN


def _storage(tensor: Tensor) -> str:
    return "ND" if tensor.format in _TAGS else tensor.format


def _direction(c: Call) -> str:
    return f"{_storage(c.srcTensor)} to {_storage(c.dstTensor)}"


def _has_no_route(c: Call) -> bool:
    """A cast leads into a private format or out of one. Only those with FRACTAL_NZ are looked at closely."""
    formats = {c.srcTensor.format, c.dstTensor.format}
    return not (formats & set(_PLAIN) and formats - set(_PLAIN)) or (
        "FRACTAL_NZ" in formats and not formats & set(_TAGS)
    )


def _in_nz(c: Call) -> list[Tensor]:
    return [tensor for tensor in (c.srcTensor, c.dstTensor) if tensor.format == "FRACTAL_NZ"]


def _has_wide_fractals(c: Call) -> bool:
    return any(tensor.in_fractals and not is_one_block_wide(tensor) for tensor in _in_nz(c))


def _is_mislaid(tensor: Tensor) -> bool:
    """Its tag and its storage disagree, or its fractals have a width that no kernel writes."""
    if not tensor.in_fractals:
        return tensor.format == "FRACTAL_NZ"
    is_known = is_one_block_wide(tensor) or (tensor.layout == "nz_16" and tensor.dtype.bits == 32)
    return tensor.format != "FRACTAL_NZ" or not is_known


def _is_strided(c: Call) -> bool:
    return not (c.srcTensor.is_contiguous and c.dstTensor.is_contiguous)


def _lacks_route_on_the_950(c: Call) -> bool:
    source = c.srcTensor
    if c.dstTensor.format != "FRACTAL_NZ":
        return False
    if source.dtype is INT32:
        return True  # the page casts it only to formats whose fractals have another width
    return source.dtype in (FLOAT32, FLOAT16, BFLOAT16) and (source.format not in _TAGS[:2] or source.shape[-2] == 1)


def _matrices(shape: Shape) -> Shape:
    """About as many elements, to which the padding of the fractals adds little."""
    size = math.prod(shape)
    if not size or (math.prod(shape[:-2]) < 100 and size < 20_000):
        return shape
    columns = shape[-1] if min(shape[-2:]) >= 64 else 2 * math.isqrt(size)
    return size // columns, columns


def _cast(source: str, target: str, whole: Shape | None = None, **lead: Any) -> Form:
    def form(shape: Shape) -> dict[str, Any] | None:
        if whole and math.prod(shape) > 200:
            return None
        own = whole or _matrices(shape)
        return {"srcTensor": {"shape": own, "layout": source, **lead}, "dstTensor": {"layout": target}}

    return form


def _torch_call(source: torch.Tensor, target: torch.Tensor) -> Any:
    return torch.ops.npu.npu_format_cast(source, torch.ops.npu.get_npu_format(target), customize_dtype=source.dtype)


define(
    "aclnnNpuFormatCast(const aclTensor* srcTensor, aclTensor* dstTensor)",
    golden=lambda source: source,
    torch_call=_torch_call,
    precision="moves",
    ranks=(2, 6),
    fractals=("srcTensor", "dstTensor"),
    modes=[Mode("a cast", ("ND to FRACTAL_NZ", "FRACTAL_NZ to ND"), of=_direction)],
    rules=[
        Rule("null", status=None),
        # The source checks none of these, and takes the output's shape from the input.
        *(Rule(name, outcome="unsettled") for name in ("rank", "output shape", "same dtype")),
        Rule("a route", _has_no_route, "unsettled"),
        Rule("format", lambda c: any(map(_is_mislaid, (c.srcTensor, c.dstTensor))), "unsettled"),
        Rule("not empty", lambda c: c.srcTensor.size == 0, "unsettled"),
        Rule("contiguous", _is_strided, on=BEFORE_THE_950),
        Rule("contiguous", _is_strided, "unsettled", on=("950",)),
        Rule("fractals of one block", _has_wide_fractals, "unsettled", on=BEFORE_THE_950, until=(9, 0)),
        Rule("fractals of one block", _has_wide_fractals, "unsettled", on=("950",)),
        Rule(
            "ND or NCL",
            lambda c: _in_nz(c) and {c.srcTensor.format, c.dstTensor.format} & set(_TAGS[2:]),
            "unsettled",
            until=(9, 0),
        ),
        Rule("into fractals", lambda c: c.srcTensor.format == "FRACTAL_NZ", "disputed", on=("950",)),
        Rule("a route on the 950", _lacks_route_on_the_950, "disputed", on=("950",)),
    ],
    forms={
        "to-nz": _cast("contiguous", "nz"),
        "from-nz": _cast("nz", "contiguous"),
        "whole-fractals-to-nz": _cast("contiguous", "nz", (48, 192)),
        "experts-to-nz": _cast("contiguous", "nz", (3, 33, 130)),
        "experts-from-nz": _cast("nz", "contiguous", (3, 33, 130)),
        "to-nz-16": _cast("contiguous", "nz_16", dtype=FLOAT32),
        "from-nz-16": _cast("nz_16", "contiguous", dtype=INT32),
    },
)
