"""What a convolution and its gradients have in common: the geometry, the rules and the layers that are tried."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from .. import (
    ALLOW_LOWER,
    BFLOAT16,
    FLOAT16,
    FLOAT32,
    FLOATS,
    KEEP_DTYPE,
    OLDER,
    PRODUCTS,
    USE_FP16,
    USE_FP32_ADD,
    USE_HF32,
    Alternative,
    Call,
    Contract,
    Convolution,
    DType,
    Rule,
    Shape,
    as_image,
    free,
    free_choice,
    half_in_mode,
    promoted,
)

LOWERING = (ALLOW_LOWER, USE_FP16, USE_HF32)


def pad_pairs(padding: Sequence[int], dims: int) -> list[tuple[int, int]]:
    """Before and behind each dimension. A list of twice the length gives the two apart."""
    if len(padding) == dims:
        return [(pad, pad) for pad in padding]
    return list(zip(padding[::2], padding[1::2], strict=True))


def padded(x: torch.Tensor, padding: Sequence[int], sign: int = 1) -> torch.Tensor:
    """With the sign -1, the padding is cut off."""
    pairs = pad_pairs(padding, x.dim() - 2)
    return torch.constant_pad_nd(x, [sign * pad for pair in reversed(pairs) for pad in pair])


def _reaches(weight: Shape, dilation: Sequence[int]) -> list[int]:
    """From the first tap of the filter to its last."""
    return [step * (taps - 1) for taps, step in zip(weight[2:], dilation, strict=True)]


def result_shape(x: Shape, weight: Shape, given: dict[str, Any]) -> Shape:
    pads = map(sum, pad_pairs(given["padding"], len(x) - 2))
    sides = list(zip(x[2:], _reaches(weight, given["dilation"]), pads, given["stride"], strict=True))
    if not given["transposed"]:
        return (x[0], weight[0], *((n + pad - reach - 1) // step + 1 for n, reach, pad, step in sides))
    grown = [(n - 1) * step - pad + reach + 1 for n, reach, pad, step in sides]
    return (x[0], weight[1] * given["groups"], *map(sum, zip(grown, given["outputPadding"], strict=True)))


def forward_shape(c: Call) -> Shape:
    return result_shape(c.input.shape, c.weight.shape, c.args)


def common(c: Call) -> DType | None:
    return promoted(c, "weight", *(name for name in ("gradOutput",) if name in c.args))


def is_lowered(c: Call) -> bool:
    return common(c) is FLOAT32 and c.cubeMathType in LOWERING


def narrowest(c: Call) -> DType:
    """The dtype whose range the operands and the sums must keep to. On older products, mode 1 means float16 too."""
    return FLOAT16 if c.cubeMathType in (ALLOW_LOWER, USE_FP16) and is_lowered(c) else FLOAT32


def error_size(squares: torch.Tensor, operand: torch.Tensor, mode: int) -> torch.Tensor:
    """From the sum of the squared products. Where both factors are rounded, each product errs by more."""
    is_rounded = mode in LOWERING and operand.dtype is torch.float64
    return squares.clamp_(min=0).sqrt_() * (4 if is_rounded else 1)


def set_up_torch(x: torch.Tensor, padding: Sequence[int], mode: int) -> None:
    """torch_npu takes the mode from a setting, and calls aclnn only where private formats are forbidden."""
    if len(padding) != x.dim() - 2:
        raise NotImplementedError("torch pads both ends of a dimension alike")
    if x.device.type == "npu":
        import torch_npu

        torch_npu.npu.config.allow_internal_format = False
        torch_npu.npu.conv.allow_hf32 = mode in LOWERING


def _misfit_arrays(c: Call) -> bool:
    dims = c.input.rank - 2
    has_own_ends = dims == 2 or (dims == 1 and not c.transposed and "output" in c.args)
    is_padding_right = len(c.padding) == dims or (has_own_ends and len(c.padding) == 2 * dims)
    return not (is_padding_right and len(c.stride) == len(c.dilation) == dims)


def _misfit_channels(c: Call) -> bool:
    due = c.weight.shape[0] if c.transposed else c.weight.shape[1] * c.groups
    return c.groups < 1 or c.input.shape[1] != due


def _beyond_limits(c: Call) -> bool:
    """The pages give limits by product, kind and dimension. These are within all of them."""
    reaches = _reaches(c.weight.shape, c.dilation)
    pads = [max(pair) for pair in pad_pairs(c.padding, len(reaches))]
    is_overpadded = any(pad > reach for pad, reach in zip(pads, reaches, strict=True))
    is_long = max(*c.input.shape[2:], *forward_shape(c)[2:]) > 4096 or max(c.input.shape) > 65_535
    return is_long or is_overpadded or max(c.stride) > 63 or max(*reaches, *c.dilation) > 254


def has_empty_samples(c: Call) -> bool:
    return not math.prod(c.input.shape[1:]) or not c.weight.size


def is_in_other_order(c: Call) -> bool:
    """Some products take these formats, which the pages do not list."""
    return any(tensor.format in ("NDHWC", "FRACTAL_Z") for tensor in c.members("input", "weight"))


CONVOLUTION: Contract = {
    "precision": "accumulates",
    "ranks": (3, 5),
    "tagged": True,
    "compute": common,
    "through": lambda c: FLOAT16 if is_lowered(c) else None,
    "alternatives": [
        Alternative(compute=lambda c: half_in_mode(c, USE_FP16, common(c))),
        Alternative(compute=lambda c: half_in_mode(c, ALLOW_LOWER, common(c)), on=OLDER),
    ],
    "flushes": PRODUCTS,
    "rules": [
        Rule("weight rank", lambda c: c.weight.rank != c.input.rank),
        Rule("array lengths", _misfit_arrays),
        Rule("positive steps", lambda c: min(*c.stride, *c.dilation) < 1),
        Rule("channels and groups", _misfit_channels),
        Rule("known mode", lambda c: c.cubeMathType not in range(5), status=None),
        Rule("no float32", lambda c: common(c) is FLOAT32 and c.cubeMathType in (0, 3, 4), status=None, on=OLDER),
        Rule("grouped addition", lambda c: c.cubeMathType == USE_FP32_ADD, "disputed"),
        Rule("mode suits the dtype", lambda c: c.cubeMathType == USE_FP16 and common(c) is BFLOAT16, "unsettled"),
        Rule("16 bits or more", lambda c: any(dtype.is_minifloat for dtype in c.dtypes("input")), "unsettled"),
        Rule("samples not empty", has_empty_samples, "unsettled"),
        Rule("result not empty", lambda c: min(forward_shape(c)[2:]) < 1, "unsettled"),
        Rule("within the cube's limits", _beyond_limits, "disputed"),
        Rule("two dimensions at most", lambda c: c.input.rank == 5, "disputed", on=OLDER),
    ],
}
MIXED = (FLOAT16, *(dtype for dtype in FLOATS if dtype is not FLOAT16))


@dataclass(frozen=True)
class Layer:
    """A convolution as a model states it. Called with the shape under test, it gives the arguments of a form."""

    inputs: int
    outputs: int
    taps: Shape
    stride: Shape | int = 1
    padding: Shape | int = 0
    dilation: Shape | int = 1
    groups: int = 1
    transposed: bool = False
    output_padding: Shape | int = 0
    bias: bool = True
    mode: int = KEEP_DTYPE

    def __call__(self, shape: Shape) -> dict[str, Any] | None:
        least = tuple(
            2 if self.transposed else reach + 1 for reach in _reaches(self._weight, self._each(self.dilation))
        )
        image = as_image(shape, self.inputs, least)
        return None if image is None else self.on(image)

    @classmethod
    def of(cls, sizes: Convolution, bias: bool, mode: int) -> "Layer":
        return cls(sizes.image[1], *sizes[1:], bias=bias, mode=mode)

    @property
    def _weight(self) -> Shape:
        wide, narrow = (self.inputs, self.outputs) if self.transposed else (self.outputs, self.inputs)
        return (wide, narrow // self.groups, *self.taps)

    def on(self, image: Shape) -> dict[str, Any]:
        return {
            "input": image,
            "weight": self._weight,
            "stride": self._each(self.stride),
            "padding": self._each(self.padding),
            "dilation": self._each(self.dilation),
            "transposed": self.transposed,
            "outputPadding": self._each(self.output_padding),
            "groups": self.groups,
            "cubeMathType": self.mode,
        }

    def freed(self) -> "Layer":
        """A layer of the same kind: plain, grouped or depthwise, and pointwise or not."""
        is_depthwise = self.groups == self.inputs
        groups = self.groups if self.groups == 1 else free(self.groups, 2)
        inputs = groups if is_depthwise else groups * free(self.inputs // self.groups)
        outputs = groups * free(self.outputs // self.groups, 1, 3 if is_depthwise else None)
        taps = self.taps if max(self.taps) == 1 else tuple(free(own, 1, max(2 * own, 7)) for own in self.taps)
        stride = tuple(free(step, 1, 2 * step + 1) for step in self._each(self.stride))
        dilation = tuple(free(step, 1, 3 * step - 1) for step in self._each(self.dilation))
        reaches, pads = _reaches((0, 0, *taps), dilation), self._each(self.padding)
        ends = len(pads) // len(taps)
        padding = tuple(free(pad, 0, reaches[place // ends]) for place, pad in enumerate(pads))
        extra = tuple(self._each(self.output_padding))
        if self.transposed:
            extra = tuple(free(pad, 0, step - 1) for pad, step in zip(extra, stride, strict=True))
        layer = Layer(inputs, outputs, taps, stride, padding, dilation, groups, self.transposed, extra)
        return replace(layer, bias=free_choice(self.bias, (True, False)), mode=free_choice(self.mode, range(4)))

    def _each(self, value: Shape | int) -> list[int]:
        return [value] * len(self.taps) if isinstance(value, int) else list(value)


# The cube unit takes channels in sixteens, and has paths of their own for up to four, and for matrix products.
LAYERS = {
    "3x3": Layer(5, 7, (3, 3), padding=1),
    "stem": Layer(3, 16, (7, 7), stride=2, padding=3, bias=False, mode=USE_HF32),
    "block": Layer(32, 32, (3, 3), padding=1, bias=False, mode=USE_HF32),
    "pointwise": Layer(33, 17, (1, 1)),
    "pointwise-padded": Layer(9, 4, (1, 1), padding=(0, 1)),
    "shortcut": Layer(16, 32, (1, 1), stride=2, bias=False, mode=ALLOW_LOWER),
    "patches": Layer(3, 48, (16, 16), stride=16, mode=ALLOW_LOWER),
    "oblong": Layer(17, 6, (2, 5), stride=(3, 2), padding=(1, 2), mode=USE_FP16),
    "dilated": Layer(8, 4, (3, 2), padding=(2, 0), dilation=(2, 3)),
    "grouped": Layer(12, 15, (3, 3), padding=1, groups=3),
    "depthwise": Layer(18, 18, (3, 3), stride=2, padding=1, groups=18, mode=ALLOW_LOWER),
    "depthwise-twice": Layer(4, 8, (5, 3), padding=(2, 1), groups=4, bias=False),
    "uneven-pads": Layer(6, 5, (3, 4), stride=(2, 1), padding=(0, 1, 3, 2)),
    "transposed": Layer(20, 3, (4, 4), stride=2, padding=1, transposed=True, mode=USE_HF32),
    "transposed-grouped": Layer(
        12, 4, (3, 2), (2, 3), (1, 0), (1, 2), groups=2, transposed=True, output_padding=(1, 2)
    ),
    "1d": Layer(80, 24, (3,), stride=2, padding=1, mode=ALLOW_LOWER),
    "1d-depthwise": Layer(96, 96, (4,), padding=3, groups=96),
    "1d-transposed": Layer(72, 9, (8,), stride=4, transposed=True, bias=False),
    "3d": Layer(5, 4, (2, 3, 3), stride=(1, 2, 1), padding=(0, 1, 1)),
    "3d-patches": Layer(3, 20, (2, 4, 4), stride=(2, 4, 4), bias=False, mode=USE_HF32),
    "3d-grouped": Layer(8, 6, (3, 1, 2), padding=(1, 0, 1), dilation=(1, 1, 2), groups=2),
    "3d-transposed": Layer(18, 2, (2, 3, 3), (2, 2, 1), (0, 1, 1), transposed=True, output_padding=(1, 0, 0)),
}
