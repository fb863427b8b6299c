"""A case: one or more calls, made in one process, and what is expected of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from ..executors.contract.call import Call
from ..executors.contract.operator import Operator
from ..executors.contract.overrides import Override
from ..golden.standards.atk import Accuracy
from ..golden.targets import Target
from ..reports.results import Finding

if TYPE_CHECKING:
    from .atk.model import AtkCase

# A status, any refusal, or whatever the contract says of the target. None asks for values.
Status = int | Literal["refused", "per-contract"] | None


class Settled(Exception):
    """One finding settles the case."""

    def __init__(self, kind: str, message: str, pattern: str | None = None) -> None:
        self.finding = Finding(kind, message, pattern)


@dataclass(frozen=True, slots=True)
class Step:
    op: Operator
    call: Call
    status: Status = None
    answers: Mapping[str, Any] = field(default_factory=dict)  # an output's name -> its values, worked out by hand
    accuracy: Accuracy | None = None  # the standard of an ATK case
    message: str | None = None  # what a refusal must say


@dataclass(frozen=True, slots=True)
class Case:
    name: str  # unique in its file; it also seeds the data
    op: str
    tier: str | None  # None is in every tier
    # The ids never depend on the target, but sizes follow its chip. May raise `Settled`.
    steps: Callable[[Target], Sequence[Step]]
    input_bytes: int = 0
    overrides: tuple[Override, ...] = ()
    atk: "AtkCase | None" = None  # the runner may take it through its own executors, and not through `steps`
    launches: int | None = None  # how often a recorded program launched this call
    by_contract: bool = True  # False where `steps` has nothing to give


def data_key(op: str, case_name: str, step: int, seed: int) -> str:
    """What seeds the data of a case's call. Steps count from 0."""
    return f"{op}/{case_name}/{step}/{seed}"


def input_bytes(op: Operator, call: Call) -> int:
    return sum(tensor.nbytes for tensor in call.members(*op.input_tensors))
