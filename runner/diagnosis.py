"""Puts a set of wrong elements into words."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ..executors.contract.call import Slot, slot_text
from ..golden.compare import Mismatch
from ..golden.dtypes import Array
from ..golden.layout import Shape
from ..golden.targets import Chip
from ..reports.results import Finding
from .staging import Staged


@dataclass
class Evidence:
    """One kind of fault in one output. Arrays are flat and in row-major order, and hold bits unless they are masks."""

    kind: str
    staged: Staged
    chip: Chip
    slot: Slot
    shape: Shape
    bad: Array
    actual: Array
    expected: Callable[[], Array]  # the golden, rounded to the output's dtype; computed anew on each call
    worst: Sequence[Mismatch] = ()
    second: Array | None = None  # what the second launch left, where that differs


_VERBS = {"values": "are wrong", "never_written": "were never written", "not_deterministic": "differ between launches"}


def diagnose(evidence: Sequence[Evidence]) -> Finding:
    """One finding for the evidence of one kind, from one or more outputs."""
    first = evidence[0]
    count = int(np.count_nonzero(first.bad))
    lines = [f"{count:,} of {len(first.bad):,} elements of {slot_text(first.slot)} {_VERBS[first.kind]}"]
    if len(evidence) > 1:
        lines[0] += f", and so are some of {len(evidence) - 1:,} more tensors"
    return Finding(first.kind, "\n".join([*lines, *_examples(first)]))


def _examples(evidence: Evidence) -> list[str]:
    def place(index: int) -> str:
        return f"{slot_text(evidence.slot)}{[int(i) for i in np.unravel_index(index, evidence.shape)]}"

    if evidence.kind == "not_deterministic" and evidence.second is not None:
        index, dtype = int(evidence.bad.argmax()), evidence.staged.tensors[evidence.slot].dtype
        one, other = (dtype.decode(side[index : index + 1])[0] for side in (evidence.actual, evidence.second))
        return [f"{place(index)} is {one!s}, and then {other!s}"]
    worst = [mismatch for mismatch in evidence.worst if evidence.bad[mismatch.index]]
    if not worst:
        return [f"the first is {place(int(evidence.bad.argmax()))}"]
    return [
        f"{place(m.index)} is {m.actual}, expected {m.expected}" + (f" ± {m.allowance:.3g}" if m.allowance else "")
        for m in worst
    ]
