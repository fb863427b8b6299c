"""Faults at the edges of blocks, tiles and cores, and in the width of indices: classes F01 to F13."""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, FLOAT64, HALVES, INT8, INT16, INT32, INT64, Array, bits
from ..hardware import BLOCK, REPEAT
from ..kernels.matmul import multiply
from ..kernels.numerics import LANES, ROW_TILE, add_rows
from ..tiling import Tile, Work
from . import mechanisms as m
from .model import (
    CLAMP,
    FILL,
    FOREACH,
    INPLACE_CLAMP,
    MATMUL,
    MEAN,
    PAD,
    REPLICATION,
    RMS_NORM,
    SIGMOID,
    SUM,
    Effect,
    Fault,
    expanded,
    row_bytes,
    rows,
    transposed,
)

MOST_REPEATS = 255 * REPEAT


def _border_from_next_row(call: Call, work: Work) -> None:
    source, right = call.args["self"], call.args["padding"][1]
    beyond = source.view(source.shape[:-1], source.strides[:-1])
    beyond.offset += source.shape[-1]
    bits(work.out.array)[..., -right:] = bits(beyond.array)[..., None]


def _rest_of_four_blocks(out: Tensor) -> tuple[int, int]:
    if out.nbytes >= BLOCK:
        return 0, 0
    return out.reach[1] * out.dtype.size, out.offset * out.dtype.size + 4 * BLOCK


def _load_whole_repeats(call: Call) -> None:
    source = call.tensors[0]
    source.memory(0, source.offset * source.dtype.size + m.round_up(source.nbytes, MOST_REPEATS))


def _wrapped_repeats(work: Work, tile: Tile) -> Tile:
    repeat = REPEAT // work.out.dtype.size
    return tile._replace(stop=tile.start + tile.size % (256 * repeat))


def _second_batch_from_first(work: Work, tile: Tile) -> Array:
    return tile.start + np.arange(tile.size) % (MOST_REPEATS // work.out.dtype.size)


def _neighbours_race(call: Call, work: Work) -> None:
    """The first element of a core shares a block with its neighbour's last, and either core may store last."""
    for start in range(work.share, work.size, work.share):
        if (start // work.share + call.launches) % 2:
            work.store(start, work.stored(start - 1, start))


def _last_block_races(call: Call, work: Work, tile: Tile) -> Array:
    overlap = m.indices(tile) == work.size - work.block
    return overlap & bool(work.size % work.block and call.launches % 2)


def _sum_without_tail(unit: int) -> Effect:
    """Rows longer than the unit lose what is left over after the last whole one."""
    return m.step("sum", lambda rows: add_rows(rows[..., : rows.shape[-1] // unit * unit or None]))


def _multiply_whole_blocks(call: Call, left: Array, right: Array) -> Array:
    inner = left.shape[-1] // 16 * 16
    return multiply(call, left[..., :inner], right[..., :inner, :])


def _mirrored_with_edge(work: Work, tile: Tile) -> Array:
    indices = m.indices(tile)
    in_last_column = m.column(work, tile) == work.out.shape[-1] - 1
    return np.where(in_last_column, indices - 1, indices)


def _without_last_column(values: Array) -> Array:
    shortened = values.copy()
    shortened[..., -1] = 0
    return shortened


def _mask_without_tail(mask: Array) -> Array:
    shortened = mask.flatten()
    shortened[mask.size // BLOCK * BLOCK :] = False
    return shortened.reshape(mask.shape)


# fmt: off
FAULTS = [
    Fault("fill-short-store", "F01", FILL,
          "A slice of 1-byte elements shorter than a block is stored as a whole block, over its neighbours.",
          lambda f: f.dtype.size == 1 and f.out.size < min(BLOCK, math.prod(f.out.storage_shape)),
          m.store_rounded_up(BLOCK)),
    Fault("pad-repeat-store", "F01", PAD,
          "For 2-byte elements and more than one repeat, the last store is a whole 256-byte repeat.",
          lambda f: f.dtype.size == 2 and f.out.nbytes > REPEAT,
          m.store_rounded_up(REPEAT)),
    Fault("foreach-minimum-store", "F01", FOREACH,
          "A bfloat16 member shorter than a block is stored as four blocks.",
          lambda f: f.dtype is BFLOAT16,
          m.scribble(_rest_of_four_blocks)),
    Fault("clamp-store-before", "F01", CLAMP,
          "When a float32 output starts inside a block, the first store begins at that block's start.",
          lambda f: f.out.dtype is FLOAT32 and f.out.dense and f.out.offset % 8,
          m.scribble(lambda out: (out.offset * 4 // BLOCK * BLOCK, out.offset * 4))),
    Fault("replication-border-overread", "F02", REPLICATION,
          "For float32 rows shorter than a block, the right border is loaded from one element past the row.",
          lambda f: f.dtype is FLOAT32 and f.x.dense and row_bytes(f.x) < BLOCK and f.pads[0] >= 0 and f.pads[1] > 0,
          Effect(stored=_border_from_next_row), "row_tail"),
    Fault("replication-tile-overread", "F02", REPLICATION,
          "With many short float16 rows the last load has full size, and faults if that leaves the allocation.",
          lambda f: f.dtype is FLOAT16 and f.x.dense and row_bytes(f.x) < BLOCK and f.work.cores > 1,
          Effect(before=_load_whole_repeats)),
    Fault("clamp-filler-lanes", "F03", CLAMP,
          "In the last, partial repeat of a broadcast float16 bound, the filler 0 also takes part in the minimum.",
          lambda f: f.out.dtype is FLOAT16 and f["max"].size < f.out.size and f.out.nbytes > REPEAT,
          m.wrong_where(lambda _, work, tile: m.indices(tile) >= work.size // 128 * 128,
                        lambda values: np.minimum(values, 0)), "tensor_tail"),
    Fault("tail-unwritten", "F04", REPLICATION,
          "The end of an output above one block is not written when it is not a whole block.",
          lambda f: f.out.nbytes > BLOCK and f.out.nbytes % BLOCK,
          m.unwritten_tail(lambda work: work.size % work.block), "never_written"),
    Fault("fill-exact-repeats", "F04", FILL,
          "An int32 tensor of a whole number of repeats loses its last repeat.",
          lambda f: f.dtype is INT32 and f.out.nbytes % REPEAT == 0,
          m.unwritten_tail(lambda _: REPEAT // 4), "never_written"),
    Fault("foreach-exact-tiles", "F04", FOREACH,
          "A float32 member of a whole number of tiles loses its last tile.",
          lambda f: f.dtype is FLOAT32,
          m.unwritten_tail(lambda work: 0 if work.size % work.tile else work.tile), "never_written"),
    Fault("replication-empty-tail", "F04", REPLICATION,
          "bfloat16 output rows of a whole number of repeats run the tail code with length 0, and the core faults.",
          lambda f: f.dtype is BFLOAT16 and f.out.size and row_bytes(f.out) % REPEAT == 0,
          m.device_exception()),
    Fault("sum-tail-dropped", "F04", SUM,
          "A float32 row longer than a tile loses what follows its last whole tile.",
          lambda f: f.all_are(FLOAT32), _sum_without_tail(ROW_TILE), "other"),
    Fault("mean-tail-dropped", "F04", MEAN,
          "A float16 row loses what follows its last whole repeat.",
          lambda f: f.all_are(FLOAT16), _sum_without_tail(LANES), "other"),
    Fault("rms-norm-tail-dropped", "F04", RMS_NORM,
          "The sum of squares of a bfloat16 row loses what follows its last whole repeat.",
          lambda f: f.dtype is BFLOAT16, _sum_without_tail(LANES), "other"),
    Fault("matmul-tail-dropped", "F04", MATMUL,
          "An inner dimension over 256 loses what follows its last whole block of 16.",
          lambda f: f.x.shape[-1] > 256, m.step("multiply", _multiply_whole_blocks), "other"),
    Fault("sigmoid-tail-zero", "F04", SIGMOID,
          "Beyond 65,536 bfloat16 elements, the last partial block is zero.",
          lambda f: f.dtype is BFLOAT16 and f.x.size > 65536,
          m.wrong_where(lambda _call, work, tile: m.indices(tile) >= work.size // 16 * 16, np.zeros_like),
          "tensor_tail"),
    Fault("reflection-backward-border-tail", "F04", ("aclnnReflectionPad1dBackward",),
          "The last gradient of a float32 right border that is not a whole block is never added.",
          lambda f: f.dtype is FLOAT32 and f.pads[1] > 0 and f.pads[1] % 8,
          m.loaded("gradOutput", _without_last_column), "other"),
    Fault("masked-fill-mask-tail", "F04", ("aclnnInplaceMaskedFillScalar",),
          "The last, partial block of a mask above one block is not loaded, and counts as false.",
          lambda f: f["mask"].size > BLOCK,
          m.loaded("mask", _mask_without_tail), "tensor_tail"),
    Fault("replication-row-pitch", "F05", REPLICATION,
          "Unaligned float16 rows longer than a block are widened in the buffer and read back at their true pitch.",
          lambda f: f.dtype is FLOAT16 and rows(f.x) > 1 and row_bytes(f.x) > BLOCK and row_bytes(f.x) % BLOCK,
          m.loaded("self", m.at_rounded_pitch), "from_row"),
    Fault("pad-row-tail", "F05", PAD,
          "In int8 rows longer than a repeat, with an unaligned left pad, the last partial block of each row is junk.",
          lambda f: f.dtype is INT8 and rows(f.out) > 1 and row_bytes(f.out) > REPEAT and f.pads[0] % BLOCK,
          m.wrong_where(lambda _, work, tile: m.column(work, tile) >= work.out.shape[-1] // BLOCK * BLOCK), "row_tail"),
    Fault("inplace-clamp-row-pitch", "F05", INPLACE_CLAMP,
          "A bfloat16 bound that is one unaligned row is repeated at the rounded pitch.",
          lambda f: f.dtype is BFLOAT16 and f["max"].size == f.x.shape[-1] > 1 and row_bytes(f.x) % BLOCK,
          Effect(load=lambda call, tensor, values: values if tensor is call.tensors[0] else m.at_rounded_pitch(
              np.broadcast_to(values, call.tensors[0].shape))), "from_row"),
    Fault("foreach-repeat-wrap", "F06", FOREACH,
          "The 8-bit repeat count wraps, so most of a float32 tile above 255 repeats is not written.",
          lambda f: f.dtype is FLOAT32 and f.work.share * 4 > MOST_REPEATS,
          m.each_tile(_wrapped_repeats), "never_written"),
    Fault("clamp-second-batch", "F06", CLAMP,
          "Past 255 repeats of an int32 tile, the second batch reads the operands of the first.",
          lambda f: f.out.dtype is INT32 and f.work.share * 4 > MOST_REPEATS,
          m.taken_from(_second_batch_from_first), "other"),
    Fault("clamp-offset-in-bytes", "F07", CLAMP,
          "Each int64 core after the first divides its offset by the element size once too often.",
          lambda f: f.out.dtype is INT64 and f.work.cores > 1,
          m.tile_read_from(lambda _, tile: tile.start // 8), "from_element"),
    Fault("pad-local-offset", "F07", PAD,
          "The later float32 tiles of a core are loaded from the offset of its first.",
          lambda f: f.dtype is FLOAT32 and f.work.share > f.work.tile,
          m.tile_read_from(lambda work, tile: tile.core * work.share), "stale"),
    Fault("replication-left-off-by-one", "F07", REPLICATION,
          "With an odd left pad and several cores, int32 data lands one element late.",
          lambda f: f.dtype is INT32 and f.pads[0] % 2 and f.work.cores > 1,
          m.taken_from(lambda _, tile: m.indices(tile) - 1), "shifted"),
    Fault("reflection-repeats-last", "F07", ("aclnnReflectionPad2d",),
          "With 2-byte elements and an odd right pad, the last column repeats the one before it.",
          lambda f: f.dtype.size == 2 and f.pads[1] > 0 and f.pads[1] % 2,
          m.taken_from(_mirrored_with_edge), "row_tail"),
    Fault("foreach-widened-tile", "F08", FOREACH,
          "Tiling forgets that bfloat16 is widened, and the core faults once its share is above a tenth of the buffer.",
          lambda f: f.dtype is BFLOAT16 and f.work.share * 2 > f.chip.buffer_bytes // 10,
          m.device_exception()),
    Fault("replication-long-row", "F08", REPLICATION,
          "A float64 row is held whole, and what does not fit half the buffer is junk.",
          lambda f: f.dtype is FLOAT64 and f.out.shape[-1] > f.work.tile,
          m.wrong_where(lambda _, work, tile: m.column(work, tile) >= work.tile), "row_tail"),
    Fault("inplace-clamp-cast-buffer", "F08", INPLACE_CLAMP,
          "The buffer for converting a bound of another dtype is not counted, and overwrites the end of a large tile.",
          lambda f: f["max"].dtype is not f.dtype and f.work.share > f.work.tile // 4,
          m.wrong_where(lambda _, work, tile: np.arange(tile.size) >= work.tile // 4), "other"),
    Fault("fill-remainder-lost", "F09", FILL,
          "When every core is busy with int16, the share is rounded down and nobody takes the remainder.",
          lambda f: f.dtype is INT16 and f.work.cores == f.chip.cores > 1,
          m.unwritten_tail(lambda work: work.size % (work.chip.cores * work.block)), "never_written"),
    Fault("inplace-clamp-core-gap", "F09", INPLACE_CLAMP,
          "The last float16 core starts one block late when its share is shorter than the others.",
          lambda f: f.dtype is FLOAT16 and f.work.cores > 1 and f.out.size % f.work.share,
          m.unwritten(lambda work: (start := (work.cores - 1) * work.share, start + work.block)), "never_written"),
    Fault("foreach-surplus-core", "F09", FOREACH,
          "A surplus core does the last float32 share again, which shows only when out is x.",
          lambda f: f.dtype is FLOAT32 and f.work.cores > 1,
          Effect(split=lambda _, work, tiles: tiles + [tile for tile in tiles if 0 < tile.core == work.cores - 1]),
          "tensor_tail"),
    Fault("pad-64-cores", "F10", PAD,
          "The table of 4-byte shares has 64 entries, and later cores get junk.",
          lambda f: f.dtype.size == 4 and f.work.cores > 64,
          m.wrong_where(lambda _call, _work, tile: tile.core >= 64), "from_element", soc="Ascend950PR_9599"),
    Fault("fill-40-cores", "F10", FILL,
          "Only 40 cores are started for 2-byte elements, whatever the split assumed.",
          lambda f: f.dtype.size == 2 and f.work.cores > 40,
          m.unwritten(lambda work: (40 * work.share, work.size)), "never_written", soc="Ascend910B1"),
    Fault("replication-shared-block", "F11", REPLICATION,
          "Cores whose 1-byte rows are unaligned store to the same block, and the winner varies.",
          lambda f: f.dtype.size == 1 and row_bytes(f.out) % BLOCK and f.work.cores > 1,
          Effect(stored=_neighbours_race), "other"),
    Fault("foreach-stepped-back-block", "F11", FOREACH,
          "The last float32 block of a short, unaligned member overlaps another, and one element varies by one ULP.",
          lambda f: f.dtype is FLOAT32 and 32 < f.out.size < 1024,
          m.wrong_where(_last_block_races, lambda values: np.nextafter(values, np.float32(0))), "other"),
    Fault("replication-16-bit-rows", "F12", REPLICATION,
          "The row number is kept in 16 bits, so rows from 65,536 on repeat the first ones.",
          lambda f: f.dtype.size <= 4 and rows(f.out) > 2**16,
          m.taken_from(lambda work, tile: m.indices(tile) % (2**16 * work.out.shape[-1])), "from_row"),
    Fault("fill-32-bit-count", "F12", FILL,
          "The element count is cut to 31 bits, and the rest is not written.",
          lambda f: f.out.size > 2**31,
          m.unwritten(lambda work: (2**31, work.size)), "never_written", tier="nightly"),
    Fault("pad-32-bit-offset", "F12", PAD,
          "Tiles that end past element 2^31 are loaded from a wrapped offset.",
          lambda f: f.out.size > 2**31,
          m.tile_read_from(lambda _, tile: tile.start if tile.stop <= 2**31 else tile.start - 2**31),
          "from_element", tier="nightly"),
    Fault("clamp-32-bit-broadcast", "F12", CLAMP,
          "With a broadcast operand, an index past 2^31 turns negative and the core faults.",
          lambda f: f.out.size > 2**31 and min(f.x.size, f["max"].size) < f.out.size,
          m.device_exception(), tier="nightly"),
    Fault("clamp-negative-gap", "F13", CLAMP,
          "For an expanded 16-bit float input, stride minus length is stored unsigned, and the core faults.",
          lambda f: f.dtype in HALVES and expanded(f.x) and f.out.size,
          m.device_exception()),
    Fault("fill-negative-gap", "F13", FILL,
          "For a transposed int64 target, stride minus length is stored unsigned, and the core faults.",
          lambda f: f.dtype is INT64 and transposed(f.out),
          m.device_exception()),
]
# fmt: on
