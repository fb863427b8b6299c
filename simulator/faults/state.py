"""Faults of ordering and hidden state, classes F14 to F18, and the triggers for resilience tests."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from ..call import Call
from ..dtypes import BFLOAT16, FLOAT16, FLOAT32, INT32, Array
from ..errors import RUNTIME_ERROR, VECTOR_CORE_EXCEPTION, Failure
from ..tiling import Tile, Work
from . import mechanisms as m
from .model import CLAMP, FILL, FOREACH, INPLACE_CLAMP, PAD, REPLICATION, Effect, Facts, Fault, row_bytes


def atomic_add_left_on(culprit: Callable[[Facts], object]) -> Effect:
    """After a culprit, the next call that is not one adds to its output instead of storing."""
    left_on = False

    def result(call: Call, work: Work, tile: Tile, values: Array) -> Array:
        return values + work.stored(tile.start, tile.stop) if left_on and not culprit(Facts(call)) else values

    def after(call: Call) -> None:
        nonlocal left_on
        if call.kernel:
            left_on = bool(culprit(Facts(call)))

    return Effect(result=result, after=after)


def events_run_out(limit: int) -> Effect:
    """Each launch leaks an event. Once there are none left, the first block is stored before it is computed."""
    launches = 0

    def before(_call: Call) -> None:
        nonlocal launches
        launches += 1

    early = m.wrong_where(lambda _, work, tile: (m.indices(tile) < work.block) & (launches > limit))
    return Effect(before=before, result=early.result)


def workspace_not_cleared() -> Effect:
    """The last element of the output is whatever the workspace held at the launch."""
    leftover = np.zeros(16, np.uint8)

    def before(call: Call) -> None:
        if call.workspace:
            leftover[:] = call.workspace.bytes(0, len(leftover))

    def stored(_call: Call, work: Work) -> None:
        work.store(work.size - 1, leftover.view(work.out.dtype.numpy)[:1])

    return Effect(before=before, stored=stored)


def _needs_workspace(call: Call) -> None:
    if call.kernel and not call.workspace:
        raise Failure(VECTOR_CORE_EXCEPTION, "vector core exception: a store to a null workspace")


def _trigger(name: str, size: int, what: str, effect: Effect) -> Fault:
    description = f"Filling exactly {size} elements {what}."
    return Fault(name, None, FILL, description, lambda f: f.out.size == size, effect, tier="trigger")


# fmt: off
FAULTS = [
    Fault("pad-missing-barrier", "F14", PAD,
          "Above 4,096 float32 elements in rows of at most 128 bytes, one block is stale, a different one each time.",
          lambda f: f.dtype is FLOAT32 and f.out.size > 4096 and row_bytes(f.out) <= 128,
          m.stale_block(lambda _: True), "stale"),
    Fault("foreach-buffer-reuse", "F14", FOREACH,
          "With several float16 tiles on a core, one block still holds the previous tile's values.",
          lambda f: f.dtype is FLOAT16 and f.work.share > f.work.tile,
          m.stale_block(lambda tile: tile.turn), "stale"),
    Fault("inplace-clamp-barrier-hang", "F15", INPLACE_CLAMP,
          "A broadcast bfloat16 bound waits for all cores, and never ends when the tensor occupies every one.",
          lambda f: f.dtype is BFLOAT16 and f["max"].size < f.out.size and f.work.cores == f.chip.cores,
          m.crash("hang")),
    Fault("pad-atomic-left-on", "F16", PAD,
          "A float32 call with a crop leaves atomic add on, and the next one without a crop adds to its output.",
          lambda f: f.dtype is FLOAT32,
          atomic_add_left_on(lambda f: min(f.pads, default=0) < 0), "other"),
    Fault("inplace-clamp-event-leak", "F16", INPLACE_CLAMP,
          "After 48 int32 launches in one process, the first block of each result is junk.",
          lambda f: f.dtype is INT32,
          events_run_out(48), "other"),
    Fault("fill-cache-scalar-type", "F17", FILL,
          "The executor cache knows the bytes of the scalar but not its dtype.",
          lambda f: f.scalar,
          m.cached_without("value", lambda scalar: scalar[1]), "constant"),
    Fault("foreach-cache-scalars", "F17", FOREACH,
          "For int32, the executor cache knows how many scalars there are but not their values.",
          lambda f: f.dtype is INT32 and all(f["scalars"]),
          m.cached_without("scalars", lambda scalars: [scalar[0] for scalar in scalars]), "other"),
    Fault("replication-cache-padding", "F17", REPLICATION,
          "The executor cache knows the sum of the pads but not which side has what.",
          lambda f: len(f.pads) == 2,
          m.cached_without("padding", lambda text: int(np.frombuffer(bytes.fromhex(text), np.int64).sum())),
          "shifted"),
    Fault("clamp-cache-strides", "F17", CLAMP,
          "The executor cache leaves out the strides of max.",
          lambda f: f["max"].rank > 1,
          m.cached_without("max", lambda tensor: tensor[:4]), "other"),
    Fault("pad-workspace-overrun", "F18", PAD,
          "The dense copy of a strided 8-byte input takes a repeat more than was reported.",
          lambda f: f.dtype.size == 8 and not f.x.dense,
          m.workspace_overrun(256)),
    Fault("foreach-workspace-table", "F18", FOREACH,
          "With more than 16 members, the table of addresses outgrows the workspace.",
          lambda f: len(f["x"]) > 16,
          m.workspace_overrun(128)),
    Fault("inplace-clamp-no-workspace", "F18", INPLACE_CLAMP,
          "Converting a one-element bound needs a workspace, but none is reported.",
          lambda f: f["max"].size == 1 < f.x.size and f["max"].dtype.size < f.dtype.size,
          Effect(before=_needs_workspace)),
    Fault("replication-stale-workspace", "F18", REPLICATION,
          "For a strided int32 input, the last element comes from a part of the workspace that was never written.",
          lambda f: f.dtype is INT32 and not f.x.dense,
          workspace_not_cleared(), "tensor_tail"),
    _trigger("segfault", 1013, "ends the caller with SIGSEGV", m.crash("segfault")),
    _trigger("abort", 1019, "ends the caller with SIGABRT", m.crash("abort")),
    _trigger("hang", 1021, "never completes", m.crash("hang")),
    _trigger("device-exception", 1031, "gives 507035, and the context is then unusable", m.device_exception()),
    _trigger("launch-error", 1033, "makes phase 2 return 361001", m.fail_launch(RUNTIME_ERROR)),
]
# fmt: on
