"""A window that slides over the last two dimensions, and the windows that are tried."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch

from .. import Call, Form, Pooling, Rule, Shape, as_image, free, free_choice

Ints = Sequence[int]
Pair = tuple[int, int]


def pair(values: Ints) -> Pair:
    """One number serves the height and the width."""
    return values[0], values[min(1, len(values) - 1)]


@dataclass(frozen=True)
class Window:
    """Each pair is for the height and the width."""

    size: Pair
    stride: Pair
    before: Pair = (0, 0)
    behind: Pair = (0, 0)
    ceil: bool = False
    dilation: Pair = (1, 1)

    @classmethod
    def of(cls, size: Ints, stride: Ints, padding: Ints, ceil: bool = False, dilation: Ints = (1,)) -> "Window":
        """As torch states it. With no stride, the windows abut."""
        return cls(pair(size), pair(stride or size), pair(padding), pair(padding), ceil, pair(dilation))

    def span(self, axis: int) -> int:
        return self.dilation[axis] * (self.size[axis] - 1) + 1

    def count(self, axis: int, length: int) -> int:
        """Rounding up adds no window that would start behind the data."""
        step, room = self.stride[axis], length + self.before[axis] + self.behind[axis] - self.span(axis)
        if not self.ceil:
            return room // step + 1
        return min(-(-room // step) + 1, -(-(length + self.before[axis]) // step))

    def pooled(self, shape: Shape) -> Shape:
        return (*shape[:-2], self.count(0, shape[-2]), self.count(1, shape[-1]))

    def along(self, axis: int, x: torch.Tensor, fill: float) -> list[torch.Tensor]:
        """For each tap along this axis, what it meets in every window."""
        dim, count, step = axis - 2, self.count(axis, x.shape[axis - 2]), self.stride[axis]
        reach = (count - 1) * step + 1
        shape = list(x.shape)
        shape[dim] = max(self.before[axis] + x.shape[dim], reach + self.span(axis) - 1)
        wide = x.new_full(shape, fill)
        wide.narrow(dim, self.before[axis], x.shape[dim]).copy_(x)
        starts = range(0, self.span(axis), self.dilation[axis])
        return [wide.narrow(dim, start, reach).unfold(dim, 1, step).squeeze(-1) for start in starts]

    def reduced(self, join: Callable[..., torch.Tensor], x: torch.Tensor, fill: float) -> torch.Tensor:
        for axis in (0, 1):
            x, *others = self.along(axis, x, fill)
            for other in others:
                x = join(x, other)
        return x

    def meets(self, marked: torch.Tensor) -> torch.Tensor:
        return self.reduced(torch.logical_or, marked, False)


def has_empty_planes(c: Call) -> bool:
    """Only the batch may be empty."""
    return 0 in c.self.shape[-3:]


def window_rules(window: Callable[[Call], Window]) -> list[Rule]:
    return [
        Rule("planes not empty", has_empty_planes),
        Rule("positive window", lambda c: min(*window(c).size, *window(c).stride, *window(c).dilation) < 1),
        Rule("window fits", lambda c: min(window(c).pooled(c.self.shape)[-2:]) < 1),
    ]


def is_overpadded(window: Window) -> bool:
    return any(not 0 <= pad <= size // 2 for pad, size in zip(window.before, window.size, strict=True))


# The channels of the image, and the window. With no channels, the shape under test is taken as it is.
_WINDOWS: dict[str, tuple[int | None, Window]] = {
    "halving": (5, Window.of([2], [2], [0])),
    "overlapping": (16, Window.of([3], [2], [1])),
    "rounding-up": (3, Window.of([3, 2], [2, 3], [1, 0], ceil=True)),
    "last-dropped": (17, Window.of([2, 3], [3, 4], [1, 1], ceil=True)),
    "sliding": (33, Window.of([3], [1], [1])),
    "oblong": (2, Window.of([2, 5], [1, 3], [1, 2])),
    "sparse": (7, Window.of([2], [5, 3], [0])),
    "large": (20, Window.of([9, 17], [8, 16], [4, 0])),
    "single": (6, Window.of([1], [2, 1], [0])),
    "rows": (None, Window.of([1, 2], [1, 2], [0])),
    "rows-rounding-up": (None, Window.of([1, 3], [1, 4], [0, 1], ceil=True)),
    "columns": (None, Window.of([3, 1], [3, 1], [1, 0])),
}
Arguments = Callable[[Window, Shape], dict[str, Any]]


def _freed(window: Window) -> Window:
    """Both ends keep equal pads, unless the window has unequal ones."""
    size = free(window.size[0], 1, 3 * window.size[0] + 2), free(window.size[1], 1, 3 * window.size[1] + 2)
    stride = free(window.stride[0], 1, size[0] + 2), free(window.stride[1], 1, size[1] + 2)

    def pads(usual: Pair) -> Pair:
        return free(usual[0], 0, size[0] // 2), free(usual[1], 0, size[1] // 2)

    before = pads(window.before)
    behind = before if window.behind == window.before else pads(window.behind)
    dilation = window.dilation
    if dilation != (1, 1):
        dilation = free(dilation[0], 1, 5), free(dilation[1], 1, 5)
    return Window(size, stride, before, behind, free_choice(window.ceil, (False, True)), dilation)


def _form(arguments: Arguments, channels: int | None, window: Window, shape: Shape) -> dict[str, Any] | None:
    window = _freed(window)
    image = shape if channels is None else as_image(shape, free(channels), (window.span(0), window.span(1)))
    return None if image is None else {"self": image} | arguments(window, image)


def _whole_planes(arguments: Arguments, shape: Shape) -> dict[str, Any] | None:
    if max(shape[-2:], default=0) > 64 or 0 in shape[-2:]:
        return None
    return _form(arguments, None, Window.of([shape[-2], shape[-1]], [1], [0]), shape)


def window_forms(arguments: Arguments, **more: tuple[int, Window]) -> dict[str, Form]:
    """`arguments` gives an operator's own for a window and the shape of its input."""
    forms: dict[str, Form] = {label: partial(_form, arguments, *entry) for label, entry in (_WINDOWS | more).items()}
    return forms | {"whole-planes": partial(_whole_planes, arguments)}


def window_routes(arguments: Arguments) -> dict[type, Callable[[Form, Pooling], dict[str, Any]]]:
    """A form gives the arguments that do not follow from the window."""

    def route(form: Form, sizes: Pooling) -> dict[str, Any]:
        window = Window.of(sizes.size, sizes.stride, sizes.padding, sizes.ceil)
        return (form((3, 4, 11)) or {}) | {"self": sizes.image} | arguments(window, sizes.image)

    return {Pooling: route}
