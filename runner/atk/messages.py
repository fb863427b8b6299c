"""What passes between a worker and a process that runs executors."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from ...cases.atk.model import AtkCase
from ...common.text import encodable
from ...executors.contract.prototype import Prototype
from ...golden.dtypes import Array, DType
from ...golden.layout import Layout, Shape

# How often a tensor's bytes are held at once: by a golden with its temporaries, and by a whole run.
COPIES_TO_CHECK, COPIES_TO_RUN = 3, 10
# The patterns of troubles that another process, or another source of goldens, may get round.
NEEDS_NPU, NOT_LOADED, NO_NPU_SIDE = "needs_npu", "not_loaded", "no_npu_side"


class Held(NamedTuple):
    """A tensor's elements, flat and in row-major order."""

    dtype: DType
    shape: Shape
    bits: Array


class Load(NamedTuple):
    modules: tuple[Path, ...]


class Compute(NamedTuple):
    """Answered by `Goldens`."""

    case: AtkCase
    seed: int
    digests_only: bool
    wants_benchmark: bool
    max_bytes: int | None
    free_memory: int
    with_gradients: bool  # they follow the results
    scratch: Path  # for the files that executors leave


@dataclass
class Goldens:
    inputs_digest: str
    digest: str = ""
    description: str = ""
    nbytes: int = 0
    results: list[Held] = field(default_factory=list)
    wider: list[Held] | None = None  # from the run at higher precision
    wider_agrees: bool = False  # it is close to the plain run, and so had the same inputs
    error: str | None = None  # what the golden raised, in a case that expects an error
    has_comparator: bool = False
    notes: list[str] = field(default_factory=list)
    gradients: list[str] = field(default_factory=list)  # the names of those that end `results`
    differentiable: list[int] = field(default_factory=list)  # the results that they were taken through


class Compare(NamedTuple):
    """Asks the suite's comparator about the last golden. Answered by what it has against each result."""

    results: list[Held]
    with_gradients: bool


class RunOnNpu(NamedTuple):
    """Answered by `RanOnNpu`."""

    case: AtkCase
    seed: int
    result_sizes: list[int]  # in bytes, as the golden has them
    golden_error: str | None
    saturates: bool
    scratch: Path


@dataclass
class RanOnNpu:
    inputs_digest: str
    description: str
    runs: list[list[Held]] = field(default_factory=list)  # of each, the results and then the gradients
    gradients: list[str] = field(default_factory=list)
    differentiable: list[int] = field(default_factory=list)
    has_expected_words: bool = False  # of the error that ended it


class Plan(NamedTuple):
    """Runs the aclnn-side hooks as far as the launch. Answered by `Planned`."""

    prototype: Prototype | None


@dataclass
class TensorArgument:
    number: int  # the same for every use of the same memory
    dtype: DType
    shape: Shape
    layout: Layout | None
    format: int
    bits: Array | None  # None for an output that holds nothing yet
    is_result: bool  # the executor reads it after the call
    may_change: bool  # the executor made it, or the golden changed it
    name: str


class Value(NamedTuple):
    """One C argument, with the type that ATK would pass it as. Lists and arrays hold lists."""

    c_type: str
    value: Any


@dataclass
class Planned:
    arguments: list[Value]
    signature: str | None  # the prototype, as the executor states it


class Launched(NamedTuple):
    """For each launch that is to be judged, the bits of the written tensors by number. Answered by `Outcome`s."""

    contents: list[dict[int, Array]]
    use_comparator: bool


@dataclass
class Outcome:
    """What `after_call` made of one launch."""

    results: list[Held]
    sources: list[int | None]  # the number of the tensor that each result was read from
    objections: list[str | None] | None  # of the suite's own comparator
    left_out: str | None = None  # in words, what of the operator's outputs does not reach the results


class Trouble(NamedTuple):
    kind: Literal["golden", "case", "missing_package", "not_supported", "not_exercised", "too_large", "out_of_memory"]
    message: str
    pattern: str | None = None


class TroubleError(Exception):
    """Raised in the executor process, to settle the case."""

    def __init__(self, kind: Any, message: str, pattern: str | None = None) -> None:
        super().__init__(message)
        self.trouble = Trouble(kind, encodable(message), pattern)
