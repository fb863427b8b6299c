"""Sizes that one shape cannot give. Kernels choose their route by them, and `routes` turns them into arguments."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...golden.layout import Shape


class Product(NamedTuple):
    """[*left_batch, m, k] times [*right_batch, k, n]. The batches broadcast."""

    m: int
    k: int
    n: int
    left_batch: Shape = ()
    right_batch: Shape = ()


class Convolution(NamedTuple):
    """`image` has the batch, the channels and then the sides. Each other tuple has an entry for each side."""

    image: Shape
    outputs: int
    taps: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    groups: int
    transposed: bool
    output_padding: Shape


class Pooling(NamedTuple):
    """A window over the last two dimensions of `image`."""

    image: Shape
    size: Shape
    stride: Shape
    padding: Shape
    ceil: bool


class Lookup(NamedTuple):
    """`indices` places are named along one axis of a table."""

    table: Shape
    axis: int
    indices: int

    @property
    def selected(self) -> Shape:
        return (*self.table[: self.axis], self.indices, *self.table[self.axis + 1 :])


class Channels(NamedTuple):
    """`image` has the batch, the channels and then any sides. The channels can be dealt among `groups`."""

    image: Shape
    groups: int


ROUTED_SIZES = (Product, Convolution, Pooling, Lookup, Channels)
# From one of the operator's forms and such sizes to all its arguments, as a form gives them, or to None. The main
# operands come first. A tensor that is left out has the shape of the image or the table.
Route = Callable[[Any, Any], dict[str, Any] | None]
