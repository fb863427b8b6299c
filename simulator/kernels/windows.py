"""Windows over the last dimensions of an array, as convolutions and pooling load them."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..dtypes import Array

NCHW, NHWC, NDHWC, NCDHW, NCL = 0, 1, 27, 30, 47
#: The format that names the dimensions of a tensor of each rank, channels first.
NAMED_FORMATS = {3: NCL, 4: NCHW, 5: NCDHW}


class Sweep(NamedTuple):
    """How a window moves along one dimension."""

    taps: int
    stride: int
    before: int = 0
    behind: int = 0
    dilation: int = 1

    @property
    def span(self) -> int:
        return (self.taps - 1) * self.dilation + 1

    def stops(self, length: int, rounds_up: bool = False) -> int:
        slack = length + self.before + self.behind - self.span
        stops = (slack + (self.stride - 1 if rounds_up else 0)) // self.stride + 1
        if rounds_up and (stops - 1) * self.stride >= length + self.before:
            stops -= 1
        return stops


class Grid(NamedTuple):
    """The windows over an image with these `sides`: `stops` of them along each."""

    sweeps: Sequence[Sweep]
    sides: Sequence[int]
    stops: Sequence[int]

    def framed(self, outer: Sequence[int], fill: Any, dtype: Any) -> tuple[Array, Array]:
        """A buffer with room for every window, and the part of it that is the image."""
        lengths = []
        inside: list[Any] = [...]
        for sweep, side, stops in zip(self.sweeps, self.sides, self.stops, strict=True):
            lengths.append(max(sweep.before + side, (stops - 1) * sweep.stride + sweep.span))
            inside.append(slice(sweep.before, sweep.before + side))
        buffer = np.full((*outer, *lengths), fill, dtype)
        return buffer, buffer[tuple(inside)]

    def taps_of(self, buffer: Array) -> Iterator[Array]:
        """For each tap, in row-major order, a view of what it meets in every window."""
        cuts: list[list[Any]] = [
            [slice(at, at + (stops - 1) * own.stride + 1, own.stride) for at in range(0, own.span, own.dilation)]
            for own, stops in zip(self.sweeps, self.stops, strict=True)
        ]
        return (buffer[cut] for cut in itertools.product([...], *cuts))

    def taps(self, image: Array, fill: Any) -> Iterator[Array]:
        buffer, inside = self.framed(image.shape[: -len(self.sides)], fill, image.dtype)
        inside[...] = image
        return self.taps_of(buffer)
