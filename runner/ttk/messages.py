"""What passes between a worker and the plug-in process, after `Load`."""

from dataclasses import dataclass, field
from typing import NamedTuple

from ...cases.ttk.binding import Binding, Inputs
from ...cases.ttk.model import Plugins
from ...executors.contract.call import Slot
from ...golden.dtypes import Array
from ...golden.standards.ttk import TtkAccuracy
from ..atk.messages import Held


class NameParameters(NamedTuple):
    """Answered by the names of the golden's parameters, as a list."""

    plugins: Plugins


class Prepare(NamedTuple):
    """Answered by `Prepared`. The later requests are about this case."""

    binding: Binding
    key: str
    soc: str
    wants_golden: bool
    digests_only: bool
    free_memory: int


@dataclass
class Prepared:
    inputs_digest: str
    inputs: Inputs | None = None  # left out where digests are all that is wanted
    golden_digest: str | None = None  # None where no plug-in gives a golden
    goldens: dict[Slot, Held] = field(default_factory=dict)
    accuracy: TtkAccuracy | None = None
    has_pre_compare: bool = False
    has_compare: bool = False


class Widen(NamedTuple):
    """Answered by the goldens from inputs of wider dtypes, by slot, or by an empty dict."""

    free_memory: int


class Review(NamedTuple):
    """Runs the hooks on what one launch left. Answered by `Reviewed`."""

    contents: dict[Slot, Array]
    asks_compare: bool
    wider: bool = False


@dataclass
class Reviewed:
    """For each slot that has a golden."""

    results: list[Held]
    goldens: list[Held]
    objections: list[str | None] | None
