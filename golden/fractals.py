"""FRACTAL_NZ as storage. A matrix is cut into fractals of 16 rows of one block, which lie column by column.

CANN is told the matrix's own shape and strides, and the storage's shape [..., across, down, 16, width].
"""

import math
from typing import NamedTuple

import numpy as np

from .dtypes import Array
from .layout import Layout, Shape, layout_named

NZ = "FRACTAL_NZ"
_ROWS = 16
_BLOCK_BITS = 256


class _Kind(NamedTuple):
    is_transposed: bool = False
    width: int | None = None  # of a fractal in elements, if that is not one block
    stated_width: int | None = None  # the last extent of the storage that CANN is told, if that is not the true one


FRACTAL_LAYOUTS = {
    "nz": _Kind(),
    "nz_transposed": _Kind(is_transposed=True),
    # torch_npu casts elements of 4 bytes as if they had 2.
    "nz_16": _Kind(width=16),
    # Tensor.view(dtype) leaves the storage's shape as it was for the bytes.
    "nz_from_int8": _Kind(stated_width=32),
}


class Fractals(Layout, frozen=True):
    """Its strides say only whether it is the matrix that is stored, or its transpose."""

    blocks: Shape = ()  # the true shape of the storage
    is_transposed: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.blocks)

    @property
    def room(self) -> Shape:
        return self.blocks

    def is_dense(self, shape: Shape) -> bool:
        return False

    def view(self, storage: Array, shape: Shape) -> Array:
        """A copy, since no strides reach the elements."""
        padded = np.moveaxis(storage.reshape(self.blocks), -4, -2).copy().reshape(self._padded_shape)
        return self._matrix_in(padded, shape)

    def put(self, storage: Array, bits: Array) -> None:
        """The fractals at the edges are filled up with zeros, on which kernels may rely."""
        padded = np.zeros(self._padded_shape, bits.dtype)
        self._matrix_in(padded, bits.shape)[...] = bits
        *batch, across, down, height, width = self.blocks
        storage.reshape(self.blocks)[...] = np.moveaxis(padded.reshape(*batch, down, height, across, width), -2, -4)

    @property
    def _padded_shape(self) -> Shape:
        *batch, across, down, height, width = self.blocks
        return (*batch, down * height, across * width)

    def _matrix_in(self, padded: Array, shape: Shape) -> Array:
        upright = padded.swapaxes(-1, -2) if self.is_transposed else padded
        return upright[..., : shape[-2], : shape[-1]]


def fractals_named(name: str, shape: Shape, element_bits: int) -> Fractals:
    kind = FRACTAL_LAYOUTS[name]
    *batch, rows, columns = shape
    if kind.is_transposed:
        rows, columns = columns, rows
    width = kind.width or _BLOCK_BITS // element_bits
    blocks = (*batch, -(-columns // width), -(-rows // _ROWS), _ROWS, width)
    strides = layout_named("transposed" if kind.is_transposed else "contiguous", shape).strides
    stated = (*blocks[:-1], kind.stated_width or width)
    return Fractals(strides, 0, stated, blocks=blocks, is_transposed=kind.is_transposed)


def name_of_fractals(layout: Layout, shape: Shape, element_bits: int) -> str | None:
    """The layout that CANN would be told of in this way, if there is one."""
    if len(shape) < 2 or layout.offset:
        return None
    for name in FRACTAL_LAYOUTS:
        own = fractals_named(name, shape, element_bits)
        strides = zip(shape, own.strides, layout.strides, strict=True)
        if own.storage == layout.storage and all(extent == 1 or ours == theirs for extent, ours, theirs in strides):
            return name
    return None
