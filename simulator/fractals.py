"""How kernels read and write FRACTAL_NZ: strips of one block's columns, each with its rows filled up to 16s."""

from __future__ import annotations

import numpy as np

from .arguments import Tensor, dense_strides
from .dtypes import Array
from .hardware import BLOCK

FORMAT_NZ = 29


def block_columns(tensor: Tensor) -> int:
    return BLOCK * 8 // tensor.dtype.bits


def is_transposed(tensor: Tensor) -> bool:
    """Whether the view has the last two dimensions of its storage swapped."""
    return tensor.rank >= 2 and tensor.strides[-2:] == (1, tensor.shape[-2]) and tensor.shape[-2:] != (1, 1)


def stored_shape(tensor: Tensor) -> tuple[int, ...]:
    """Of the matrix that lies in the storage."""
    *batch, rows, columns = tensor.shape
    return (*batch, columns, rows) if is_transposed(tensor) else tensor.shape


def strips_shape(shape: tuple[int, ...], width: int) -> tuple[int, ...]:
    *batch, rows, columns = shape
    return (*batch, -(-columns // width), -(-rows // 16) * 16, width)


def strips_of(tensor: Tensor, shape: tuple[int, ...], width: int) -> Tensor:
    """The storage of a matrix of this shape, as a dense tensor."""
    strips = strips_shape(shape, width)
    return tensor.view(strips, dense_strides(strips))


def fractals(matrix: Array, width: int) -> Array:
    rows, columns = matrix.shape[-2:]
    strips = np.zeros(strips_shape(matrix.shape, width), matrix.dtype)
    for number, first in enumerate(range(0, columns, width)):
        strip = matrix[..., first : first + width]
        strips[..., number, :rows, : strip.shape[-1]] = strip
    return strips


def joined(strips: Array, rows: int, columns: int) -> Array:
    """The matrix that `fractals` was given."""
    side_by_side = np.concatenate(list(np.moveaxis(strips, -3, 0)), axis=-1)
    return side_by_side[..., :rows, :columns]
