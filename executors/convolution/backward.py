"""The gradients of a convolution's input, weight and bias, of which a mask chooses."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch

from .. import (
    OLDER,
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
    error_size,
    forward_shape,
    has_empty_samples,
    is_in_other_order,
    narrowest,
    padded,
    result_shape,
    set_up_torch,
)

Ints = Sequence[int]
_OPERANDS = ("gradOutput", "input", "weight")
_GRADIENTS = ("gradInput", "gradWeight", "gradBias")
_MASKS = {
    "stem": [False, True, False],
    "patches": [False, True, True],
    "dilated": [True, False, False],
    "3d-grouped": [True, False, True],
}


def _gradients(
    grad: torch.Tensor,
    x: torch.Tensor,
    weight: torch.Tensor,
    bias_sizes: Ints | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    mask: Sequence[bool],
    mode: int,
) -> tuple[torch.Tensor, ...]:
    """Those that are not asked for are zero."""
    of_bias = grad.sum([0, *range(2, grad.dim())])
    grad, wide = (padded(grad, padding), x) if transposed else (grad, padded(x, padding))
    settings = (stride, [0] * len(stride), dilation, transposed, output_padding, groups, [*mask[:2], False])
    of_input, of_weight, _ = torch.ops.aten.convolution_backward(grad, wide, weight, None, *settings)
    if mask[0] and not transposed:
        of_input = padded(of_input, padding, -1)
    return of_input if mask[0] else torch.zeros_like(x), of_weight if mask[1] else torch.zeros_like(weight), of_bias


def _terms(grad: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, *settings: Any) -> list[torch.Tensor]:
    squares = _gradients(sizes(grad).square_(), sizes(x).square_(), sizes(weight).square_(), *settings)
    return [error_size(own, grad, settings[-1]) for own in squares]


def _unwanted(c: Call) -> list[str]:
    """torch_npu passes all three, whatever the mask says."""
    return [name for name, is_wanted in zip(_GRADIENTS, c.outputMask or (), strict=False) if not is_wanted]


def _spoilt(c: Call, grad: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, *settings: Any) -> list[Any]:
    """The cube multiplies by the zeros that it puts between groups and between strides."""
    limit = narrowest(c)
    samples = wild(grad, limit).flatten(1).any(1).view(-1, *[1] * (grad.dim() - 1))
    spoilt = (samples | wild(weight, limit).any(), samples.any() | wild(x, limit).any(), samples.any())
    sums = _gradients(sizes(grad), sizes(x), sizes(weight), *settings)
    return [mask | (own > limit.limits[1] * 0.99) for mask, own in zip(spoilt, sums, strict=True)]


def _torch_call(grad: torch.Tensor, x: torch.Tensor, weight: torch.Tensor, *rest: Any) -> list[Any]:
    _, stride, padding, dilation, transposed, output_padding, groups, mask, mode, *_ = rest
    set_up_torch(x, padding, mode)
    settings = (list(grad.shape[1:2]), stride, padding, dilation, transposed, output_padding, groups, mask)
    found = torch.ops.aten.convolution_backward(grad, x, weight, *settings)
    return [gradient if is_wanted else None for gradient, is_wanted in zip(found, mask, strict=True)]


def _lacks_output(c: Call) -> bool:
    return any(is_wanted and c.args[name] is None for name, is_wanted in zip(_GRADIENTS, c.outputMask, strict=False))


def _has_odd_output_padding(c: Call) -> bool:
    return any(pad >= step for pad, step in zip(c.outputPadding, c.stride, strict=False))


def _misfit_bias_sizes(c: Call) -> bool:
    if c.biasSizes is None:
        return c.outputMask[2]
    return c.outputMask[2] and c.biasSizes != list(c.gradOutput.shape[1:2])


def _lacks_format(c: Call) -> bool:
    """With one dimension, ND will do."""
    names = [name for name in (*_OPERANDS, *_GRADIENTS[:2]) if c.args[name] is not None]
    return any(is_untagged(c, name) and (c.args[name].rank, c.args[name].format) != (3, "ND") for name in names)


def _form(layer: Layer, mask: list[bool] | None, shape: Shape) -> dict[str, Any] | None:
    layer = layer.freed()
    arguments = layer(shape)
    return None if arguments is None else _with_gradients(layer, mask, arguments)


def _route(form: Form, sizes: Convolution) -> dict[str, Any]:
    """The form gives the mode and the mask."""
    given = form((6, 7)) or {}
    layer = Layer.of(sizes, given["outputMask"][2], given["cubeMathType"])
    return _with_gradients(layer, given["outputMask"], layer.on(sizes.image))


def _with_gradients(layer: Layer, mask: list[bool] | None, arguments: dict[str, Any]) -> dict[str, Any]:
    """A gradient that is not wanted is null. Some layers keep a tensor for it, as torch_npu does."""
    mask = mask or [True, True, layer.bias]
    absent = {name: None for name, is_wanted in zip(_GRADIENTS, mask, strict=True) if not is_wanted}
    if not layer.bias and layer.mode != KEEP_DTYPE and mask[0]:
        absent = {}
    grad = result_shape(arguments["input"], arguments["weight"], arguments)
    return arguments | absent | {"gradOutput": grad, "biasSizes": [layer.outputs], "outputMask": mask}


_ALL = (*MIXED, *(dtype for dtype in listed_dtypes("aclnnConvolutionBackward") if dtype not in MIXED))

define(
    "aclnnConvolutionBackward(const aclTensor* gradOutput, const aclTensor* input, const aclTensor* weight,"
    " const aclIntArray* biasSizes, const aclIntArray* stride, const aclIntArray* padding,"
    " const aclIntArray* dilation, bool transposed, const aclIntArray* outputPadding, int groups,"
    " const aclBoolArray* outputMask, int8_t cubeMathType, aclTensor* gradInput, aclTensor* gradWeight,"
    " aclTensor* gradBias)",
    CONVOLUTION,
    golden=_gradients,
    torch_call=_torch_call,
    lead="input",
    outputs=_GRADIENTS,
    optional=("biasSizes", *_GRADIENTS),
    unused=_unwanted,
    mixes=dict.fromkeys(("gradOutput", "weight", *_GRADIENTS), _ALL),
    shape=lambda c: (c.input.shape, c.weight.shape, c.gradOutput.shape[1:2]),
    dtype=lambda c: (c.input.dtype, c.weight.dtype, c.gradOutput.dtype),
    scale=_terms,
    unspecified=[Unspecified(_spoilt)],
    deterministic=False,
    data={"input": Named("ordinary"), "weight": Named("ordinary")},
    lenient=lambda c: has_empty_samples(c) or not c.input.size or is_in_other_order(c),
    rules=[
        Rule("three flags", lambda c: len(c.outputMask) != 3, status=None),
        Rule("outputs for the mask", _lacks_output, status=None),
        Rule("named format", _lacks_format),
        Rule("no negative padding", lambda c: min(*c.padding, *c.outputPadding) < 0),
        Rule("output padding only if transposed", lambda c: not c.transposed and any(c.outputPadding)),
        Rule("output padding length", lambda c: len(c.outputPadding) != c.input.rank - 2, "unsettled"),
        Rule("output padding below the stride", _has_odd_output_padding, "unsettled"),
        # The first phase checks the sides only with three dimensions.
        Rule("gradient shape", lambda c: c.gradOutput.shape != forward_shape(c), "unsettled"),
        Rule("whole groups", lambda c: c.groups > 0 and c.weight.shape[0] % c.groups != 0, "unsettled"),
        Rule("bias sizes", _misfit_bias_sizes, "disputed"),
        Rule("one dtype", lambda c: len(set(c.dtypes(*_OPERANDS, *_GRADIENTS))) > 1, "disputed"),
        Rule("some samples", lambda c: not c.input.size, "unsettled", on=OLDER),
        Rule("contiguous outputs", lambda c: not all(t.is_contiguous for t in c.members(*_GRADIENTS)), "disputed"),
    ],
    routes={Convolution: _route},
    forms={label: partial(_form, layer, _MASKS.get(label)) for label, layer in LAYERS.items()},
    notable={"gradOutput": ["mean_2"]},
)
