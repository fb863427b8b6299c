"""With no contract, nothing says that an operator adds to its output. Poison would hide every value of such a one."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from msgspec import structs

from ...cases.model import Step
from ...executors.contract.call import Tensor
from ...executors.contract.described import lacks_golden
from ...golden.data import Choice
from ..judge.launches import Launches
from .trial import Trial


def outputs_that_may_accumulate(trial: Trial) -> set[str]:
    """Those that hold nothing but what follows from the poison: they were added to, or not written at all."""
    return {name for name, launches in _launches(trial) if launches.is_pure_output and launches.follows_poison}


def starting_at_zero(step: Step, names: Collection[str]) -> Step:
    op = replace(step.op, updated=tuple(name for name in step.op.written if name in (*step.op.in_place, *names)))
    args = {name: _zeros(value) if name in names else value for name, value in step.call.args.items()}
    return replace(step, op=op, call=op.call(args))


def were_added_to(trial: Trial, names: Collection[str]) -> bool:
    """Of a call that started them at zero."""
    return any(name in names and np.any(launches.first) for name, launches in _launches(trial))


def _launches(trial: Trial) -> list[tuple[str, Launches]]:
    staged, reply = trial.staged, trial.reply
    if staged is None or reply is None or reply.stage != "done" or not lacks_golden(staged.op):
        return []
    # Zeros under an input would take the place of its data.
    alone = [slot for slot, tensor in staged.outputs() if not tensor.memory]
    return [(slot[0], Launches(staged, slot, reply)) for slot in alone]


def _zeros(value: Any) -> Any:
    if isinstance(value, list):
        return [_zeros(member) for member in value]
    return structs.replace(value, data=Choice((0,))) if isinstance(value, Tensor) else value
