"""How far a call with no golden may be changed, since no contract says which other calls are valid."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from ...cases.model import Step
from ...common.errors import UsageError
from ...executors.contract.call import Tensor
from ...executors.contract.described import Described
from ...golden.data import Choice, Given, Uniform
from ...golden.dtypes import INT32, INT64
from ...reports.results import DIVERGED
from ..device.protocol import NodeError
from .baseline import open_old_install
from .replay import Replay

_AGAINST = "With --against OLD_RUN, the install of that run says which calls are valid."


class Freedom(NamedTuple):
    """`caveat` is for the user."""

    any_change: bool = False  # the old install is asked about each
    equal_extents: bool = False  # those may be lowered, in all tensors at once
    caveat: str | None = None

    def allows(self, old: Step, new: Step) -> bool:
        before, after = (dict(step.call.slots(step.op.tensors)) for step in (old, new))
        if any(_is_opaque(tensor) and _form(tensor) != _form(after.get(slot)) for slot, tensor in before.items()):
            return False
        if self.any_change:
            return _keeps_indices_in_range(old, new)
        others = [name for name in old.op.parameters if name not in old.op.tensors]
        if not self.equal_extents or before.keys() != after.keys():
            return False
        if any(repr(old.call.args[name]) != repr(new.call.args[name]) for name in others):
            return False
        if any(tensor.rank != after[slot].rank for slot, tensor in before.items()):
            return False
        pairs = {pair for slot, tensor in before.items() for pair in zip(tensor.shape, after[slot].shape, strict=True)}
        return len(pairs) == len(dict(pairs))


def _keeps_indices_in_range(old: Step, new: Step) -> bool:
    """Phase 1 does not see indices, and a launch that goes out of bounds may seem sound."""
    before, after = (dict(step.call.slots(step.op.input_tensors)) for step in (old, new))
    for own, indices in after.items():
        highest = _highest_index(indices)
        for slot in (after.keys() & before.keys()) - {own}:
            was, now = ([extent for extent in side[slot].shape if extent > highest] for side in (before, after))
            if highest > 0 and was and not now:
                return False
    return True


def _highest_index(tensor: Tensor) -> float:
    """0 unless the case states its integers."""
    data = tensor.data
    if tensor.dtype not in (INT32, INT64):
        return 0
    if isinstance(data, Given):
        return int(tensor.dtype.decode(data.bits).max(initial=0))
    if isinstance(data, Choice):
        return max(value.real for value in data.values)
    return data.high if isinstance(data, Uniform) else 0


def _is_opaque(tensor: Tensor) -> bool:
    return tensor.is_blocked or tensor.is_packed_with_gaps


def _form(tensor: Tensor | None) -> object:
    return tensor and (tensor.shape, tensor.layout, tensor.format)


@contextlib.contextmanager
def freedom_for(replay: Replay, step: Step, kind: str) -> Iterator[Freedom]:
    """`step` fails with a finding of this kind. Meanwhile `replay` asks the old install, if that can be had."""
    failure = replay.failure
    if not isinstance(step.op, Described) and not step.op.why_unjudged(step.call):
        yield Freedom()
        return
    if failure.baseline is None:
        yield _unaided(step, kind, _AGAINST)
        return
    with contextlib.ExitStack() as stack:
        trouble = _consult_old_install(replay, stack)
        if trouble is None:
            yield Freedom(any_change=True)
        elif kind == DIVERGED:
            raise UsageError(
                f"{failure.result.id} cannot be shrunk, since only the old install knows the values of a smaller call. "
                f"{trouble} `opconform repro` takes the case as it is."
            )
        else:
            yield _unaided(step, kind, trouble)


def _consult_old_install(replay: Replay, stack: contextlib.ExitStack) -> str | None:
    """Gives a sentence where it cannot be."""
    failure, baseline = replay.failure, replay.failure.baseline
    assert baseline is not None
    if baseline.result.verdict != "unjudged":
        return f'Its verdict in {baseline.run} is "{baseline.result.verdict}".'
    error = next((difference.error for difference in replay.divergence), None)
    try:
        old = stack.enter_context(open_old_install(baseline, failure.settings, failure.project, error))
        why = old.why_changed(failure.case, baseline.info.seed)
    except NodeError as broken:
        why = str(broken).removesuffix(".")
    if why:
        return f"The install of {baseline.run} cannot be used: {why}."
    replay.old_install = old
    stack.callback(setattr, replay, "old_install", None)
    return None


def _unaided(step: Step, kind: str, advice: str) -> Freedom:
    """An invalid call is refused too, and one whose indices no longer fit its extents goes out of bounds too."""
    has_indices = any(not tensor.dtype.is_inexact for tensor in step.call.members(*step.op.input_tensors))
    if kind == "status" or has_indices:
        return Freedom(caveat=f"The call was left as it is, since no contract says which others are valid. {advice}")
    caveat = f"No contract says that this call is valid. Only equal extents were lowered, and together. {advice}"
    return Freedom(equal_extents=True, caveat=caveat)
