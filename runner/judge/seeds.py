"""Another seed must give a random operator other bits."""

import copy
from collections.abc import Iterator

from ...reports.results import Finding
from ..staging import Staged
from .golden import Golden

SEED_IGNORED = "seed_ignored"
# Philox makes four numbers at a time, so a smaller step in an offset need not show.
_STEP = 4


def reseeded_calls(staged: Staged, golden: Golden) -> Iterator[tuple[Staged, Finding]]:
    """For each seed, the call with another in the same memory, and what is wrong if that gives the same outputs."""
    for position in golden.properties.telling_seeds() if golden.properties else ():
        name = staged.op.prototype.parameters[position].name
        seed = staged.call.args[name]
        other = seed + _STEP if seed < 2**30 else seed - _STEP
        reseeded = copy.copy(staged)
        reseeded.call = staged.op.call(staged.call.args | {name: other})
        message = f"the outputs have the same bits with {name}={other} as with {name}={seed}"
        yield reseeded, Finding("values", message, SEED_IGNORED)
