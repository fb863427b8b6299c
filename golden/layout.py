"""Where a tensor's elements lie in its storage. Everything is counted in elements, as CANN counts."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from msgspec import Struct

from ..common.text import suggest
from .dtypes import Array

Shape = tuple[int, ...]

FORMATS = {
    "ND": 2,
    "NCHW": 0,
    "NHWC": 1,
    "NC1HWC0": 3,
    "FRACTAL_Z": 4,
    "NC1HWC0_C04": 12,
    "HWCN": 16,
    "NDHWC": 27,
    "FRACTAL_NZ": 29,
    "NCDHW": 30,
    "NDC1HWC0": 32,
    "FRACTAL_Z_3D": 33,
    "NC": 35,
    "NCL": 47,
}
_FORMAT_NAMES = {code: name for name, code in FORMATS.items()}
# These only name the dimensions. The others say where elements lie, whatever the strides are. -1 is "undefined".
PLAIN_FORMATS = ("ND", "NCHW", "NHWC", "HWCN", "NDHWC", "NCDHW", "NC", "NCL", "-1")
_FORMAT_TAGS = {3: "NCL", 4: "NCHW", 5: "NCDHW"}


class Layout(Struct, frozen=True, repr_omit_defaults=True):
    strides: Shape
    offset: int
    storage: Shape
    # Some callers state a storage that their view reaches beyond. It is passed on so, with this many elements behind.
    beyond: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.storage) + self.beyond

    @property
    def room(self) -> Shape:
        """The shape of all its memory."""
        return (self.size,) if self.beyond else self.storage

    def span(self, shape: Shape) -> tuple[int, int]:
        """The first and the last position that a non-empty view reaches."""
        steps = [(extent - 1) * stride for extent, stride in zip(shape, self.strides, strict=True)]
        return self.offset + sum(s for s in steps if s < 0), self.offset + sum(s for s in steps if s > 0)

    def is_row_major(self, shape: Shape) -> bool:
        pairs = zip(shape, self.strides, row_major(shape), strict=True)
        return 0 in shape or all(extent == 1 or stride == dense for extent, stride, dense in pairs)

    def is_dense(self, shape: Shape) -> bool:
        """Whether the storage is exactly the elements in row-major order."""
        return self.size == math.prod(shape) and self.is_row_major(shape)

    def overlaps(self, shape: Shape) -> bool:
        """Whether two elements may share a position."""
        reach = 0
        for stride, extent in sorted((abs(s), n) for s, n in zip(self.strides, shape, strict=True) if n > 1):
            if stride <= reach:
                return 0 not in shape
            reach += (extent - 1) * stride
        return False

    def distinct(self, shape: Shape) -> Shape:
        """The shape without what repeats: an expanded dimension has one element in memory."""
        return tuple(extent if stride else min(extent, 1) for extent, stride in zip(shape, self.strides, strict=True))

    def positions(self, shape: Shape) -> Array:
        """Of each element, in the storage."""
        steps = (index * stride for index, stride in zip(np.indices(shape, sparse=True), self.strides, strict=True))
        return np.asarray(sum(steps, start=self.offset))

    def contradicts(self, bits: Array) -> bool:
        """Whether elements that share a position have different bits."""
        if not self.overlaps(bits.shape):
            return False
        _, firsts, groups = np.unique(self.positions(bits.shape).reshape(-1), return_index=True, return_inverse=True)
        return bits.reshape(-1)[firsts[groups]].tobytes() != bits.tobytes()

    def view(self, storage: Array, shape: Shape) -> Array:
        if 0 in shape:
            return np.empty(shape, storage.dtype)
        width = storage.itemsize
        return np.ndarray(shape, storage.dtype, storage, self.offset * width, [s * width for s in self.strides])

    def put(self, storage: Array, bits: Array) -> None:
        self.view(storage, bits.shape)[...] = bits


def row_major(shape: Sequence[int]) -> Shape:
    strides = [1] * len(shape)
    for dim in range(len(shape) - 1, 0, -1):
        strides[dim - 1] = strides[dim] * max(shape[dim], 1)
    return tuple(strides)


def strided(shape: Shape, strides: Shape, offset: int = 0, spare: int = 0) -> Layout:
    """The layout with just enough storage for these strides, and `spare` elements more."""
    needed = 0 if 0 in shape else Layout(strides, offset, ()).span(shape)[1] + 1
    return Layout(strides, offset, (max(needed, offset) + spare,))


def _reordered(shape: Shape, order: list[int]) -> Layout:
    strides = dict(zip(order, row_major([shape[dim] for dim in order]), strict=True))
    return strided(shape, tuple(strides[dim] for dim in range(len(shape))))


def _transposed(shape: Shape) -> Layout:
    dims = list(range(len(shape)))
    return _reordered(shape, dims[:-2] + dims[-2:][::-1])


def _swapped(shape: Shape) -> Layout:
    """As attention views [batch, tokens, heads, size] with the heads before the tokens."""
    dims = list(range(len(shape)))
    return _reordered(shape, dims[:-3] + dims[-3:-1][::-1] + dims[-1:])


def _row_gaps(shape: Shape) -> Layout:
    with_gaps = (*shape[:-1], shape[-1] + 3) if shape else ()
    return strided(shape, row_major(with_gaps), offset=1, spare=2)


def _expanded(shape: Shape, dims: range) -> Layout:
    repeated = next((dim for dim in dims if shape[dim] > 1), None)
    strides = row_major([1 if dim == repeated else extent for dim, extent in enumerate(shape)])
    return strided(shape, tuple(0 if dim == repeated else stride for dim, stride in enumerate(strides)))


LAYOUTS: dict[str, Callable[[Shape], Layout]] = {
    "contiguous": lambda shape: Layout(row_major(shape), 0, shape),
    # torch_npu describes every storage as one-dimensional.
    "flat": lambda shape: strided(shape, row_major(shape)),
    "transposed": _transposed,
    "permuted": lambda shape: _reordered(shape, list(range(len(shape)))[::-1]),
    "gaps": lambda shape: strided(shape, tuple(2 * stride for stride in row_major(shape)), spare=1),
    "row_gaps": _row_gaps,
    "offset": lambda shape: strided(shape, row_major(shape), offset=5, spare=35),
    "expanded": lambda shape: _expanded(shape, range(len(shape))),
    "expanded_last": lambda shape: _expanded(shape, range(len(shape))[::-1]),
    "swapped": _swapped,
}


@lru_cache(maxsize=4096)
def layout_named(name: str, shape: Shape) -> Layout:
    if name not in LAYOUTS:
        hint = suggest(name, LAYOUTS) or f" The layouts are {', '.join(LAYOUTS)}."
        raise ValueError(f'unknown layout "{name}".{hint}')
    return LAYOUTS[name](shape)


def format_named(name: str) -> str:
    word = name.strip().upper().removeprefix("ACL_").removeprefix("FORMAT_")
    word = "FRACTAL_NZ" if word == "NZ" else word
    if word not in FORMATS:
        hint = suggest(word, FORMATS) or f" The formats are {', '.join(FORMATS)}."
        raise ValueError(f'unknown format "{name}".{hint}')
    return word


def format_tag(rank: int) -> str:
    """The format that torch_npu gives to CANN with an ordinary tensor."""
    return _FORMAT_TAGS.get(rank, "ND")


def format_numbered(code: int) -> str:
    """A format that has no name here goes by its number."""
    return _FORMAT_NAMES.get(code, str(code))


def format_code(name: str) -> int:
    return FORMATS[name] if name in FORMATS else int(name)


def slabs(shape: Shape, dims: int, elements: int) -> list[tuple[slice, ...]]:
    """Cut the first `dims` dimensions, in row-major order, into pieces of at most `elements` where they allow it."""
    if dims == 0 or math.prod(shape) <= elements:
        return [()]
    cut = next((dim for dim in range(dims) if math.prod(shape[dim + 1 :]) <= elements), dims - 1)
    step = max(elements // math.prod(shape[cut + 1 :]), 1)
    return [
        (*(slice(position, position + 1) for position in outer), slice(start, start + step))
        for outer in np.ndindex(*shape[:cut])
        for start in range(0, shape[cut], step)
    ]
