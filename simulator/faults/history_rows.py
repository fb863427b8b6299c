"""Faults of softmax, norms, reductions, scans and losses, each after a fix in the history of CANN's operators.

A comment names the repository and the commit. The patterns are model-labelled, and where a commit does not say what
the wrong values were, they are a model's guess too.
"""

from __future__ import annotations

import math

import numpy as np

from ..arguments import Tensor
from ..call import Call
from ..dtypes import BFLOAT16, BOOL, FLOAT16, FLOAT32, HALVES, INT64, SINGLES, promote
from ..errors import INVALID_ARGUMENT, NO_KERNEL
from ..hardware import BLOCK, REPEAT
from ..kernels.numerics import LANES, add_rows
from ..kernels.windows import NDHWC, NHWC
from ..tiling import Work
from . import mechanisms as m
from .model import RMS_NORM, SOFTMAX, SOFTMAX_GRADIENTS, SUM, Effect, Facts, Fault

BATCH_NORM = ("aclnnBatchNorm",)
_LONGEST_FOLD = 16384
_RMS_TILE = 8192


def on_950(f: Facts) -> bool:
    return f.product == "950"


def on_a2(f: Facts) -> bool:
    """A3 runs the same kernels."""
    return f.product in ("A2", "A3")


def around(tensor: Tensor, dim: int) -> tuple[int, int, int]:
    """The number of elements before a dimension, along it, and after it."""
    axis = dim % tensor.rank
    return math.prod(tensor.shape[:axis]), tensor.shape[axis], math.prod(tensor.shape[axis + 1 :])


def _partial_sums_leave_buffer(f: Facts, bytes_per_element: int) -> bool:
    """A tile takes as many whole rows as fit, and leaves 512 bytes for the partial sums of them all."""
    rows, length, inner = around(f.x, f["dim"])
    if not (on_950(f) and f.dtype in SINGLES and inner == 1 and 2 * LANES < length <= _LONGEST_FOLD):
        return False
    row_bytes = m.round_up(length, BLOCK // f.dtype.size) * bytes_per_element
    held = min((f.chip.buffer_bytes - 1536) // row_bytes, math.ceil(rows / f.chip.cores))
    partial_sums = 2 ** ((math.ceil(length / LANES) - 1).bit_length() - 1)
    return held * (row_bytes + m.round_up(4 * partial_sums, BLOCK)) > f.chip.buffer_bytes


def _is_long_last_axis(f: Facts) -> bool:
    _, length, inner = around(f.x, f["dim"])
    return inner == 1 and length > _LONGEST_FOLD


def _has_unmatched_affine(f: Facts) -> bool:
    return promote(f["weight"].dtype, f["bias"].dtype) not in (f.dtype, FLOAT32)


def _inference_tile_overflows(f: Facts) -> bool:
    """The tile is sized with the parameters of few channels, and then takes many."""
    samples, channels, plane = around(f.x, 1)
    if f["training"] or plane == 1 or f.x.format in (NHWC, NDHWC):
        return False
    half, lanes = f.chip.buffer_bytes // 2, REPEAT // f.dtype.size
    parameters = 8 + 2 * (f["weight"].dtype.size if f["weight"] else 4)
    repeats = (half - parameters * lanes) // (2 * REPEAT)
    of_plane = min(repeats, math.ceil(plane / lanes))
    of_channel = of_plane * min(repeats // of_plane, samples)
    return min(repeats // of_channel, channels) * (of_channel * 2 * REPEAT + parameters) > half


def _gradient_tile_overflows(f: Facts) -> bool:
    """Three float32 for each of a core's channels are counted as three bytes."""
    samples, channels, plane = around(f.x, 1)
    block = BLOCK // f.dtype.size
    if samples * m.round_up(plane, block) <= (12000 if f["training"] else 16000):
        return False
    own = min(math.ceil(channels / f.chip.cores), 1024)
    tile = (f.chip.buffer_bytes - 3 * own) // 16 // block * block
    return 16 * tile + 3 * m.round_up(4 * own, BLOCK) > f.chip.buffer_bytes


def _clears_into_next_core(f: Facts) -> bool:
    width = f["gamma"].size
    rows = f.x.size // width
    return rows > 1 and math.ceil(rows / f.chip.cores) % 8 != 0 and width != 128 and width <= _RMS_TILE


def _clear_rstd_late(call: Call, work: Work) -> None:
    """At one launch in four, a core's clearing of whole blocks lands after its neighbour has stored."""
    draw = m.chance(call, work)
    if work.out.name == "rstdOut" and draw.random() < 0.25:
        share = math.ceil(work.size / call.chip.cores)
        start = draw.randrange(share, work.size, share)
        work.store(start, np.zeros(min(-share % 8, work.size - start), np.float32))


def _floats_read_as_bytes(call: Call, work: Work) -> None:
    floats = work.stored(0, work.size).astype(np.float16 if call.tensors[0].dtype is FLOAT16 else np.float32)
    work.store(0, (floats.view(np.uint8)[: work.size] != 0).astype(work.out.dtype.numpy))


def _rows_side_by_side(rows: int, most: int, cores: int) -> int:
    """How many rows a scan takes at once: a number that loads all cores alike, or else the last that improved on it."""
    counts = range(2, most + 1)
    busy = {count: math.ceil(rows / count) % cores for count in counts}
    even = [count for count in counts if not busy[count]]
    return max(even or [count for count in counts if busy[count] > busy.get(count - 1, -1)], default=1)


def _scan_tile_holds_no_row(f: Facts) -> bool:
    """The rows fit in the buffer, but not in what is left of it after 16,896 bytes that this route does not need."""
    rows, length, inner = around(f.x, f["dim"])
    dtype = f["dtype"]
    if dtype not in SINGLES or rows < f.chip.cores or inner > 16:
        return False
    pitch = m.round_up(inner * dtype.size, BLOCK)
    widened, copies = (2, 3) if dtype in HALVES else (1, 1)
    together = _rows_side_by_side(rows, REPEAT // (pitch * widened), f.chip.cores)
    return together > 1 and 0 <= f.chip.buffer_bytes - length * together * pitch * copies < 16896


# fmt: off
FAULTS = [
    # ops-nn 7e4321478
    Fault("fixed-softmax-partial-sums", "F08", (*SOFTMAX, "aclnnLogSoftmax"),
          "On the 950, the partial sums of a full tile of rows longer than 128 run past the end of the buffer.",
          lambda f: _partial_sums_leave_buffer(f, 4 + 4 * f.dtype.size), m.device_exception(), soc="950"),
    # ops-nn 7e4321478
    Fault("fixed-softmax-gradient-partial-sums", "F08", SOFTMAX_GRADIENTS,
          "On the 950, the partial sums of a full tile of rows longer than 128 run past the end of the buffer.",
          lambda f: _partial_sums_leave_buffer(f, 6 * f.dtype.size), m.device_exception(), soc="950"),
    # ops-nn ec486e93b
    Fault("fixed-softmax-gradient-long-row", "F06", ("aclnnSoftmaxBackward",),
          "On the 950, the sum along the last axis takes in only 16,384 terms.",
          lambda f: on_950(f) and f.dtype in SINGLES and _is_long_last_axis(f),
          m.step("sum", lambda rows: add_rows(rows[..., :_LONGEST_FOLD])), "other", soc="950"),
    # ops-nn 3471c428c
    Fault("fixed-batch-norm-empty-inference", "F22", BATCH_NORM,
          "Inference on an empty input, with a null saveMean or saveInvstd, is a segfault in phase 1.",
          lambda f: not f.x.size and not f["training"] and f["output"] and not (f["saveMean"] and f["saveInvstd"]),
          m.crash("segfault", in_phase_one=True)),
    # ops-nn b18f14d5a
    Fault("fixed-batch-norm-narrow-affine", "F33", BATCH_NORM,
          "On the 950, weight and bias of a 16-bit type that is not the input's find no kernel.",
          lambda f: on_950(f) and f.x.size and _has_unmatched_affine(f), m.refuse(NO_KERNEL), soc="950"),
    # ops-nn 172e2308e
    Fault("fixed-batch-norm-inference-tile", "F08", BATCH_NORM,
          "On the 950, inference over many small channels asks for more buffer than a core has.",
          lambda f: on_950(f) and _inference_tile_overflows(f), m.device_exception(), soc="950"),
    # ops-nn 4469304e9
    Fault("fixed-batch-norm-gradient-tile", "F08", ("aclnnBatchNormBackward",),
          "On A2 and A3, a core with many channels, each longer than a tile, asks for more buffer than it has.",
          lambda f: on_a2(f) and _gradient_tile_overflows(f), m.device_exception()),
    # ops-nn 375bb7d07
    Fault("fixed-rms-norm-exact-tiles", "F04", RMS_NORM,
          "On the 950, a row that is split into tiles with no tail loses one tile's sum of squares.",
          lambda f: on_950(f) and f["gamma"].size > 2 * _RMS_TILE and not f["gamma"].size % _RMS_TILE,
          m.step("sum", lambda rows: add_rows(rows[..., :-_RMS_TILE])), "other", soc="950"),
    # ops-nn 850838e1c
    Fault("fixed-rms-norm-late-clearing", "F11", RMS_NORM,
          "On the 310P, a core now and then clears the first values of rstdOut that the next core has stored.",
          lambda f: f.product == "310P" and _clears_into_next_core(f), Effect(stored=_clear_rstd_late), "other",
          soc="310P"),
    # ops-nn 64c75893b
    Fault("fixed-vector-norm-order", "F33", ("aclnnLinalgVectorNorm",),
          "On the 950, an ord other than 0, 1, 2, 3 or an infinity is refused.",
          lambda f: on_950(f) and float(f["ord"].to(FLOAT32)) not in (0, 1, 2, 3, math.inf, -math.inf),
          m.refuse(INVALID_ARGUMENT), soc="950"),
    # ops-nn 361c10d64
    Fault("fixed-cross-entropy-bfloat16", "F33", ("aclnnSoftmaxCrossEntropyWithLogits",),
          "On the 950, bfloat16 is refused.",
          lambda f: on_950(f) and f.dtype is BFLOAT16, m.refuse(INVALID_ARGUMENT), soc="950"),
    # ops-nn 762ae9ad9 and eb818ca68
    Fault("fixed-nll-gradient-wide-ignore", "F29", ("aclnnNLLLossBackward",),
          "On the 950, only the low 32 bits of ignoreIndex reach the kernel.",
          lambda f: on_950(f) and not -(2**31) <= f["ignoreIndex"] < 2**31,
          m.argument("ignoreIndex", lambda wide: (wide + 2**31) % 2**32 - 2**31), "other", soc="950"),
    # ops-math 33533907c
    Fault("fixed-sum-of-bools", "F33", SUM,
          "Before the 950, bools that are summed as int64 are not converted first, and find no kernel.",
          lambda f: not on_950(f) and f.x.size and f.dtype is BOOL and f["dtype"] is INT64, m.refuse(NO_KERNEL)),
    # ops-math 3ba27572f
    Fault("fixed-logical-float-result", "F29", ("aclnnAll", "aclnnAny"),
          "On A2 and A3, the kernel for floats gives floats, whose bytes are taken for the result.",
          lambda f: on_a2(f) and f.x.size and f.dtype in SINGLES, Effect(stored=_floats_read_as_bytes), "other"),
    # ops-math b55f825b4
    Fault("fixed-any-float32", "F33", ("aclnnAny",),
          "On the 950, float32 is given a float32 result, for which there is no kernel.",
          lambda f: on_950(f) and f.x.size and f.dtype is FLOAT32, m.refuse(NO_KERNEL), soc="950"),
    # ops-math d8804ade9
    Fault("fixed-all-floats", "F33", ("aclnnAll",),
          "On the 950, floats of 16 and 32 bits are not converted to bool, and find no kernel.",
          lambda f: on_950(f) and f.x.size and f.dtype in SINGLES, m.refuse(NO_KERNEL), soc="950"),
    # ops-math e4b1a222a
    Fault("fixed-argmax-dtype-list", "F33", ("aclnnArgMax",),
          "The list of supported dtypes has been freed, so every dtype is refused.",
          lambda _: True, m.refuse(INVALID_ARGUMENT)),
    # ops-math 11be02a3b
    Fault("fixed-cumsum-full-buffer", "F08", ("aclnnCumsum",),
          "On the 950, phase 1 divides by zero where many rows, taken side by side, only just fit in the buffer.",
          lambda f: on_950(f) and _scan_tile_holds_no_row(f), m.crash("abort", in_phase_one=True), soc="950"),
]
# fmt: on
