"""A pad array holds a (before, after) pair for each dimension, starting from the last."""

from .. import Shape


def sides(shape: Shape, pads: list[int]) -> list[tuple[int, int, int]]:
    """The length and the two pads of each padded dimension."""
    return list(zip(shape[::-1], pads[::2], pads[1::2], strict=False))


def padded(shape: Shape, pads: list[int]) -> Shape:
    grown = [sum(side) for side in sides(shape, pads)][::-1]
    return (*shape[: len(shape) - len(grown)], *grown)
