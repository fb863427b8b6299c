"""The shapes that derived cases use. Sizes follow the chip and the width of an element."""

from collections.abc import Callable

from ...golden.layout import Shape
from ...golden.targets import BLOCK_BYTES, REPEAT_BYTES, Chip

# From a chip and the bytes of one element to a shape, which is then fitted to the operator's ranks.
Sizer = Callable[[Chip, int], Shape]

# Cases pick these by their place, so a later layout gets a group of its own and never joins them.
CROSSED_LAYOUTS = (
    "contiguous",
    "flat",
    "transposed",
    "permuted",
    "gaps",
    "row_gaps",
    "offset",
    "expanded",
    "expanded_last",
)


def _fixed(*shape: int) -> Sizer:
    return lambda chip, width: shape


SMALL: dict[str, Sizer] = {
    "rank0": _fixed(),
    "1": _fixed(1),
    "1x1": _fixed(1, 1),
    "2": _fixed(2),
    "41": _fixed(41),
    "5x1": _fixed(5, 1),
    "6x7": _fixed(6, 7),
    "3x4x11": _fixed(3, 4, 11),
    "rank4": _fixed(2, 3, 4, 5),
    "rank5": _fixed(2, 3, 1, 4, 3),
    "rank6": _fixed(2, 1, 3, 2, 3, 4),
    "rank7": _fixed(2, 2, 1, 2, 3, 2, 3),
    "rank8": _fixed(2, 3, 2, 2, 3, 2, 3, 3),
}
EMPTY: dict[str, Sizer] = {
    "x".join(map(str, shape)): _fixed(*shape) for shape in ((0,), (0, 5), (3, 0), (0, 3, 5), (2, 0, 5), (2, 3, 0))
}
ROWS: dict[str, Sizer] = {
    "32x32": _fixed(32, 32),
    "241x15": _fixed(241, 15),
    "17x239": _fixed(17, 239),
    "3x343x33": _fixed(3, 343, 33),
    "block-rows": lambda chip, width: (chip.cores * 3 + 1, 2 * BLOCK_BYTES // width),
    "row-a-core": lambda chip, width: (chip.cores, 69),
    "16-bit-rows": _fixed(65_537, 2),
}


def _blocks(count: float) -> int:
    return int(count) // BLOCK_BYTES * BLOCK_BYTES


# The byte counts at which a kernel's work changes its form.
BOUNDARIES: dict[str, Callable[[Chip, int], int]] = {
    "block": lambda chip, width: BLOCK_BYTES,
    "4-blocks": lambda chip, width: 4 * BLOCK_BYTES,
    "repeat": lambda chip, width: REPEAT_BYTES,
    "256": lambda chip, width: 256 * width,
    "block-a-core": lambda chip, width: chip.cores * BLOCK_BYTES,
    "repeat-a-core": lambda chip, width: chip.cores * REPEAT_BYTES,
    "4096": lambda chip, width: 4096 * width,
    "tile20th": lambda chip, width: _blocks(chip.buffer_bytes / 20),
    "32KiB": lambda chip, width: 32 << 10,
    "tile4th": lambda chip, width: _blocks(chip.buffer_bytes / 4),
    "255-repeats": lambda chip, width: 255 * REPEAT_BYTES,
    "tile": lambda chip, width: _blocks(chip.buffer_bytes / 2),
    "65536": lambda chip, width: 65_536 * width,
    "buffer": lambda chip, width: chip.buffer_bytes,
}
_STEPS = {"-1": -1, "": 0, "+1": 1}


def _around(boundary: Callable[[Chip, int], int], step: int) -> Sizer:
    return lambda chip, width: (max(boundary(chip, width) // width + step, 1),)


AROUND = {name: {name + label: _around(at, step) for label, step in _STEPS.items()} for name, at in BOUNDARIES.items()}


def _busy(buffers: float, chip: Chip, width: int) -> int:
    """The elements that give every core this many times its buffer."""
    return int(chip.cores * chip.buffer_bytes * buffers) // width


TILE_A_CORE: dict[str, Sizer] = {
    f"tile-a-core{label}": _around(lambda chip, width: _busy(0.5, chip, 1), step) for label, step in _STEPS.items()
}
SEVERAL_TILES: dict[str, Sizer] = {
    "tiles": lambda chip, width: (_busy(1.1, chip, width) + 13,),
    "whole-tiles": lambda chip, width: (_busy(1, chip, width),),
    "long-rows": lambda chip, width: (3, _busy(0.37, chip, width) | 1),
    "medium-rows": lambda chip, width: (2, _busy(0.55, chip, width) // 1021 + 1, 1021),
    "short-rows": lambda chip, width: (max(_busy(0.2, chip, width) // 7, 70_001), 7),
    "many-batches": lambda chip, width: (66_001, 2, 3),
}
# Where an index no longer fits a float32, a signed and an unsigned 32-bit integer.
BEYOND_24_BITS: dict[str, Sizer] = {"over-2p24": _fixed(3, 2**24 // 3 + 1022)}
BEYOND_32_BITS: dict[str, Sizer] = {
    "over-2p31": _fixed(2**31 + 37),
    "over-2p31-rows": _fixed(2**21 + 3, 1025),
    "over-2p32-bytes": lambda chip, width: (2**16 + 1, 2**16 // width + 1),
}
# For classes of values: rows within a repeat, within a tile and beyond the buffer; a long first axis; and three axes.
ROW_LENGTHS: dict[str, Sizer] = {
    "x".join(map(str, shape)): _fixed(*shape) for shape in ((19, 45), (4, 2501), (2, 50_021), (9001, 3), (3, 5, 300))
}

SIZERS = {**SMALL, **EMPTY, **ROWS, **TILE_A_CORE, **SEVERAL_TILES, **BEYOND_24_BITS, **BEYOND_32_BITS}
SIZERS |= {label: sizer for group in AROUND.values() for label, sizer in group.items()}
SIZERS |= ROW_LENGTHS
