"""A case: one or more calls, made in one process, and what is expected of each."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from ..common.random_ids import is_random
from ..executors.contract.call import Call
from ..executors.contract.operator import Operator
from ..executors.contract.overrides import Override
from ..golden.standards.atk import Accuracy
from ..golden.targets import Target
from ..reports.results import Finding
from .errors import CaseFileError

if TYPE_CHECKING:
    from .atk.model import AtkCase
    from .ttk.model import TtkCase

# A status, any refusal, or whatever the contract says of the target. None asks for values.
Status = int | Literal["refused", "per-contract"] | None

UNKNOWN_OP = "unknown"  # of a case whose operator could not be read
_UNREADABLE = "unreadable"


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
    warnings: tuple[Finding, ...] = ()  # about how its file was read
    data_files: tuple[Path, ...] = ()  # all that its case file names
    obstacle: Finding | None = None  # why it cannot run, where its file alone shows that
    ttk: "TtkCase | None" = None  # the runner takes it as its row states it, and not through `steps`

    @property
    def fault(self) -> str | None:
        """The message of a case that could not be read."""
        return self.obstacle.message if self.obstacle and self.obstacle.pattern == _UNREADABLE else None


def settled_case(name: str, op: str, obstacle: Finding) -> Case:
    return Case(name, op, None, partial(_settle, obstacle), by_contract=False, obstacle=obstacle)


def unreadable_case(file: Path, name: str, op: str, cause: object) -> Case:
    """Stands for a case with a mistake in it, so that the rest of its file can run."""
    message = str(CaseFileError(f"{file}: case {name}: {cause}"))
    return settled_case(name, op, Finding("case", message, _UNREADABLE))


def _settle(obstacle: Finding, target: Target) -> NoReturn:
    raise Settled(obstacle.kind, obstacle.message, obstacle.pattern)


def data_key(op: str, case_name: str, step: int, seed: int) -> str:
    """What seeds the data of a case's call. Steps count from 0. A random case has its seed in its name."""
    if is_random(case_name):
        seed = 0
    return f"{op}/{case_name}/{step}/{seed}"


def input_bytes(op: Operator, call: Call) -> int:
    return sum(tensor.nbytes for tensor in call.members(*op.input_tensors))
