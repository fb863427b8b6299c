"""The convolution itself."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from .. import (
    FLOAT32,
    Call,
    Convolution,
    Form,
    Named,
    Rule,
    Shape,
    Unspecified,
    define,
    is_untagged,
    listed_dtypes,
    sizes,
    wild,
)
from .shared import (
    CONVOLUTION,
    KEEP_DTYPE,
    LAYERS,
    MIXED,
    Layer,
    common,
    error_size,
    forward_shape,
    has_empty_samples,
    is_in_other_order,
    narrowest,
    padded,
    set_up_torch,
)

Ints = Sequence[int]


def _convolution(
    x: torch.Tensor,
    weight: torch.Tensor,
    bias: torch.Tensor | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    mode: int,
) -> torch.Tensor:
    none = [0] * len(stride)
    if transposed:
        whole = torch.convolution(x, weight, bias, stride, none, dilation, True, output_padding, groups)
        return padded(whole, padding, -1)
    return torch.convolution(padded(x, padding), weight, bias, stride, none, dilation, False, none, groups)


def _terms(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, *settings: Any) -> torch.Tensor:
    bias_squares = None if bias is None else sizes(bias).square_()
    squares = _convolution(sizes(x).square_(), sizes(weight).square_(), bias_squares, *settings)
    return error_size(squares, x, settings[-1])


def _spoilt(c: Call, x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, *settings: Any) -> Any:
    """The cube fills groups up with zeros and multiplies them too, so a wild input spoils every channel."""
    limit = narrowest(c)
    if wild(weight, limit).any() or (bias is not None and wild(bias, limit).any()):
        return True
    places = wild(x, limit).any(1, True).double()
    in_one_group: list[Any] = [*settings[:-2], 1, KEEP_DTYPE]
    reached = _convolution(places, places.new_ones(1, 1, *weight.shape[2:]), None, *in_one_group) > 0
    sums = _convolution(sizes(x), sizes(weight), None if bias is None else sizes(bias), *settings)
    # Some kernels round the sum before they add the bias.
    may_overflow = sums > min(limit.limits[1], c.input.dtype.limits[1]) * 0.99
    return reached | may_overflow


def _torch_call(x: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None, *rest: Any) -> torch.Tensor:
    stride, padding, dilation, transposed, output_padding, groups, _, mode = rest
    set_up_torch(x, padding, mode)
    output_padding = output_padding if transposed else [0] * len(stride)
    return torch.convolution(x, weight, bias, stride, padding, dilation, transposed, output_padding, groups)


def _misfit_output_padding(c: Call) -> bool:
    if not c.transposed:
        return False
    limits = list(map(max, c.stride, c.dilation))
    is_within = all(0 <= pad < limit for pad, limit in zip(c.outputPadding, limits, strict=False))
    return len(c.outputPadding) != len(limits) or not is_within


def _misfit_bias(c: Call) -> bool:
    channels = c.weight.shape[1] * c.groups if c.transposed else c.weight.shape[0]
    return c.bias is not None and c.bias.size != channels


def _form(layer: Layer, shape: Shape) -> dict[str, Any] | None:
    layer = layer.freed()
    arguments = layer(shape)
    return arguments and arguments | {"bias": (layer.outputs,) if layer.bias else None}


def _route(form: Form, sizes: Convolution) -> dict[str, Any]:
    """The form gives the mode, and says whether there is a bias."""
    given = form((6, 7)) or {}
    layer = Layer.of(sizes, given["bias"] is not None, given["cubeMathType"])
    return layer.on(sizes.image) | {"bias": (layer.outputs,) if layer.bias else None}


_ALL = (*MIXED, *(dtype for dtype in listed_dtypes("aclnnConvolution") if dtype not in MIXED))

define(
    "aclnnConvolution(const aclTensor* input, const aclTensor* weight, const aclTensor* bias,"
    " const aclIntArray* stride, const aclIntArray* padding, const aclIntArray* dilation, bool transposed,"
    " const aclIntArray* outputPadding, const int64_t groups, aclTensor* output, int8_t cubeMathType)",
    CONVOLUTION,
    golden=_convolution,
    torch_call=_torch_call,
    optional=("bias", "outputPadding"),
    mixes={"weight": _ALL, "bias": MIXED, "output": _ALL},
    shape=forward_shape,
    scale=_terms,
    unspecified=[Unspecified(_spoilt)],
    data={"weight": Named("ordinary"), "bias": Named("ordinary")},
    lenient=lambda c: has_empty_samples(c) or is_in_other_order(c),
    rules=[
        Rule("named format", lambda c: is_untagged(c, "input", "weight", "output")),
        Rule("whole groups", lambda c: c.groups > 0 and c.weight.shape[0] % c.groups != 0),
        Rule("bias length", _misfit_bias),
        Rule("bias of rank 1", lambda c: c.bias is not None and c.bias.rank != 1, "unsettled"),
        Rule("output padding given", lambda c: c.transposed and c.outputPadding is None, status=None),
        Rule("output padding", _misfit_output_padding),
        Rule("no negative padding", lambda c: min(c.padding) < 0, "unsettled"),
        Rule("one dtype", lambda c: len(set(c.dtypes("input", "weight", "bias", "output"))) > 1, "disputed"),
        # The page refuses it, and the source takes it.
        Rule(
            "float32 is lowered",
            lambda c: common(c) is FLOAT32 and c.cubeMathType == KEEP_DTYPE,
            "disputed",
            on=("A2", "A3"),
        ),
    ],
    routes={Convolution: _route},
    forms={label: partial(_form, layer) for label, layer in LAYERS.items()},
    notable={"input": ["mean_2"], "bias": ["within_1000"]},
)
