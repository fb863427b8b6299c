"""The sizes of convolutions and of pooling: a design in which every two classes meet, and layers of real models."""

import itertools
import math
import random
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ....executors.contract.routes import Convolution, Pooling
from ....golden.layout import Shape
from .design import shape_label

Classes = Mapping[str, Sequence[Any]]
Entry = tuple[str, int, Any]

# The cube takes channels in sixteens, or in fours where there are few. Channels are those of one group.
CONVOLUTION_CLASSES: Classes = {
    "batch": (1, 2, 5, 43),
    "inputs": (1, 3, 16, 33, 130),
    "outputs": (1, 7, 32, 67, 272),
    "groups": (1, 1, 2, 5, 32),
    "sides": ((1, 1), (7, 7), (16, 16), (29, 37), (3, 300), (130, 2), (33,), (1031,), (3, 8, 9)),
    "taps": ((1, 1, 1), (3, 3, 3), (2, 2, 2), (1, 5, 3), (2, 1, 7)),
    "stride": ((1, 1, 1), (1, 1, 1), (2, 2, 2), (1, 3, 2)),
    "dilation": (1, 1, 2),
    "padding": ("none", "half", "full"),
    "transposed": (False, False, True),
}
# Sides so short that a stride steps over them, a window lies in the padding, or the result is one or two wide.
_NARROW_CLASSES: Classes = {
    "sides": ((1,), (3,), (1, 1), (3, 3), (5, 1), (2, 6), (2, 2, 2), (3, 1, 2)),
    "taps": (1, 2, 3, "whole"),
    "stride": (1, 2, 4),
    "padding": (0, 1, 3),
    "groups": (1, 1, 2),
    "transposed": (False, False, True),
}
POOLING_CLASSES: Classes = {
    "planes": ((1, 1), (3,), (2, 16), (3, 67), (2, 520), (43, 97)),
    "sides": ((7, 7), (16, 32), (29, 37), (112, 112), (5, 1031), (521, 6), (301, 263)),
    "size": ((2, 2), (3, 3), (1, 4), (5, 2), (7, 7), (16, 19)),
    "stride": ("size", (1, 1), (2, 2), (3, 5)),
    "padding": ("none", "half"),
    "ceil": (False, True),
}
_DRAWN_CONVOLUTIONS, _DRAWN_NARROW, _DRAWN_POOLINGS = 200, 36, 80
HEAVIEST = 7_000_000
_LIGHTEST_DRAWN, _HEAVIEST_DRAWN = 15_000, 350_000
# So many multiplications, or so many taps of a window, cost as much as an element of a tensor.
_PRODUCTS_AN_ELEMENT, _TAPS_AN_ELEMENT = 60, 6


def covering(classes: Classes, entry: Callable[..., Entry | None], count: int) -> Iterator[Entry]:
    """So many light entries. Each brings two classes together that have not met, or else is not too small to matter."""
    chance = random.Random(" ".join(classes)).random  # the one method whose results Python keeps stable
    met: set[Any] = set()
    labels: set[str] = set()
    while len(labels) < count:
        chosen = {axis: options[int(chance() * len(options))] for axis, options in classes.items()}
        found = entry(**chosen)
        if found is None or found[1] > _HEAVIEST_DRAWN or found[0] in labels:
            continue
        pairs = set(itertools.combinations(chosen.items(), 2))
        if not pairs <= met or found[1] > _LIGHTEST_DRAWN:
            met |= pairs
            labels.add(found[0])
            yield found


def _convolution(
    image: Shape,
    outputs: int,
    taps: Shape,
    stride: Shape | int = 1,
    padding: Shape | int = 0,
    dilation: int = 1,
    groups: int = 1,
    transposed: bool = False,
) -> Entry | None:
    steps, pads = ((value,) * len(taps) if isinstance(value, int) else value for value in (stride, padding))
    extra = tuple(step - 1 if transposed and pad else 0 for step, pad in zip(steps, pads, strict=True))
    sides = []
    for side, tap, step, pad, more in zip(image[2:], taps, steps, pads, extra, strict=True):
        room = 2 * pad - dilation * (tap - 1) - 1
        sides.append((side - 1) * step - room + more if transposed else (side + room) // step + 1)
    if min(sides) < 1:
        return None
    filters = outputs * image[1] // groups * math.prod(taps)
    products = filters * image[0] * math.prod(image[2:] if transposed else sides)
    weight = math.prod(image) + filters + image[0] * outputs * math.prod(sides) + products // _PRODUCTS_AN_ELEMENT
    parts = [shape_label(image), f"{'up' if transposed else 'to'}{outputs}", f"k{shape_label(taps)}"]
    parts += [f"s{shape_label(steps)}", f"p{shape_label(pads)}", f"d{dilation}", f"g{groups}"]
    sizes = Convolution(image, outputs, taps, steps, pads, (dilation,) * len(taps), groups, transposed, extra)
    return ".".join(parts), weight, sizes


def _drawn_convolution(
    batch: int, inputs: int, outputs: int, groups: int, sides: Shape, taps: Shape, stride: Shape, **rest: Any
) -> Entry | None:
    taps, stride = taps[-len(sides) :], stride[-len(sides) :]
    reaches = [rest["dilation"] * (tap - 1) for tap in taps]
    pads = tuple({"none": 0, "half": reach // 2, "full": reach}[rest["padding"]] for reach in reaches)
    image = (batch, inputs * groups, *sides)
    return _convolution(image, outputs * groups, taps, stride, pads, rest["dilation"], groups, rest["transposed"])


def _narrow_convolution(sides: Shape, taps: Any, groups: int, **rest: Any) -> Entry | None:
    taps = sides if taps == "whole" else (taps,) * len(sides)
    return _convolution((2, 6, *sides), 16, taps, groups=groups, **rest)


def convolutions() -> Iterator[Entry]:
    yield from covering(CONVOLUTION_CLASSES, _drawn_convolution, _DRAWN_CONVOLUTIONS)
    layers = [
        _convolution((1, 3, 224, 224), 32, (7, 7), 2, 3),  # the stem of a ResNet
        _convolution((2, 64, 28, 28), 64, (3, 3), 1, 1),
        _convolution((2, 256, 14, 14), 256, (3, 3), 2, 1),
        _convolution((2, 1024, 7, 7), 256, (1, 1)),
        _convolution((1, 4, 64, 64), 48, (3, 3), 1, 1),
        _convolution((1, 3, 112, 112), 384, (14, 14), 14),  # the patches of a vision transformer
        _convolution((4, 3, 2, 14, 14), 320, (2, 14, 14), (2, 14, 14)),
        _convolution((2, 96, 28, 28), 96, (7, 7), 1, 3, groups=96),  # depthwise
        _convolution((1, 520, 14, 14), 520, (3, 3), 2, 1, groups=520),
        _convolution((2, 1536, 67), 1536, (4,), 1, 3, groups=1536),
        _convolution((1, 80, 3000), 48, (3,), 1, 1),  # speech
        _convolution((1, 1, 70_001), 16, (10,), 5),
        _convolution((1, 16, 521), 16, (128,), 1, 64, groups=2),
        _convolution((1, 32, 33, 33), 16, (3, 3), 1, 12, 12),
        _convolution((1, 5, 40, 40), 8, (31, 31), 1, 15),
        _convolution((1, 2, 3, 4100), 5, (3, 3), 1, 1),  # past the cube's own limits
        _convolution((1, 2, 4100, 3), 5, (3, 3), 1, 1),
        _convolution((1, 2, 20, 600), 3, (1, 3), 1, (0, 260), 260),
        _convolution((2, 4100, 3, 3), 17, (3, 3), 1, 1),
        _convolution((2, 17, 3, 3), 4100, (3, 3), 1, 1),
        _convolution((2051, 8, 4, 4), 16, (3, 3), 1, 1),
        _convolution((66_001, 1, 2, 2), 2, (2, 2)),
        _convolution((2, 128, 16, 16), 64, (4, 4), 2, 1, transposed=True),  # decoders
        _convolution((1, 64, 28, 28), 32, (2, 2), 2, transposed=True),
        _convolution((1, 1100, 4, 4), 16, (3, 3), 2, 1, transposed=True),
        _convolution((1, 64, 300), 32, (16,), 8, 4, transposed=True),
        _convolution((1, 32, 9, 16, 16), 32, (3, 3, 3), 1, 1),
        _convolution((32, 64, 56, 56), 64, (3, 3), 1, 1),  # too heavy for ci
        _convolution((2, 320, 64, 64), 320, (3, 3), 1, 1),
    ]
    yield from filter(None, layers)
    yield from covering(_NARROW_CLASSES, _narrow_convolution, _DRAWN_NARROW)
    yield from filter(None, _at_the_limits())


def _at_the_limits() -> list[Entry | None]:
    """The cube loads windows by itself up to a span of 255 or 511, a stride of 63 and a side of 32,767."""
    return [
        _convolution((1, 2, 300, 3), 3, (3, 1), 1, 0, 130),
        _convolution((1, 2, 3, 300), 3, (1, 3), 1, 0, 130),
        _convolution((1, 2, 2, 610), 3, (1, 4), 1, (1, 0), 200),  # rows of windows lie in the padding
        _convolution((1, 2, 610, 2), 3, (4, 1), 1, (0, 1), 200),
        _convolution((1, 2, 500), 3, (3,), 1, 20, 260),  # a window reaches into both pads
        _convolution((1, 2, 130, 131), 3, (3, 3), 64, 1),
        _convolution((1, 2, 40_001), 3, (4,), 5),
        _convolution((2, 5, 3, 3), 7, (3, 3), 4, 1),  # one window
        _convolution((2, 5, 4, 1), 7, (1, 1), 2, 1),  # every window misses the one column
        _convolution((2, 5, 4, 1), 7, (2, 2), 2, transposed=True),
    ]


def _pooling(planes: Shape, sides: Shape, size: Shape, stride: Any, padding: str, ceil: bool) -> Entry | None:
    stride = size if stride == "size" else stride
    pads = tuple(extent // 2 if padding == "half" else 0 for extent in size)
    counts = [(n + 2 * pad - k) // step + 1 for n, pad, k, step in zip(sides, pads, size, stride, strict=True)]
    if min(counts) < 1:
        return None
    image = (*planes, *sides)
    weight = math.prod(image) + math.prod((*planes, *counts, *size)) // _TAPS_AN_ELEMENT
    parts = [shape_label(image), f"k{shape_label(size)}", f"s{shape_label(stride)}", f"p{shape_label(pads)}"]
    return ".".join([*parts, "ceil" if ceil else "floor"]), weight, Pooling(image, size, stride, pads, ceil)


def poolings() -> Iterator[Entry]:
    yield from covering(POOLING_CLASSES, _pooling, _DRAWN_POOLINGS)
    layers = [
        _pooling((1, 64), (112, 112), (3, 3), (2, 2), "half", False),
        _pooling((4, 2048), (7, 7), (7, 7), (1, 1), "none", False),
        _pooling((2, 41), (65, 67), (65, 67), "size", "none", False),
        _pooling((1, 2), (300, 301), (130, 140), (64, 70), "none", True),
        _pooling((2, 33_001), (3, 4), (2, 2), (1, 2), "none", False),  # over 2^16 planes
        _pooling((66_001, 1), (3, 3), (3, 3), (2, 2), "half", True),
        _pooling((1, 3), (2, 70_001), (2, 3), (1, 2), "none", True),
        _pooling((1, 1), (1031, 1100), (2, 2), "size", "none", True),
        _pooling((32, 64), (112, 112), (3, 3), (2, 2), "half", False),  # too heavy for ci
    ]
    yield from filter(None, layers)
