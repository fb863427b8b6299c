"""The results format: `run.json`, and one line of `results.jsonl` for each case."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct, field

from ..common.backends import BackendInfo, backend_named

FORMAT = 1
RUN_FILE = "run.json"
RESULTS_FILE = "results.jsonl"
LOGS_FOLDER = "cann-logs"
VALUES_FOLDER = "values"

Verdict = Literal["pass", "fail", "crash", "timeout", "error", "skip", "known", "unjudged"]
VERDICTS: tuple[Verdict, ...] = ("pass", "unjudged", "fail", "crash", "timeout", "error", "skip", "known")
# Nothing went wrong in these.
UNFAILED: tuple[Verdict, ...] = ("pass", "unjudged", "skip")

# What the contract expected: values, a refusal, either of the two, or nothing at all.
Expected = Literal["values", "refusal", "disputed", "outside"]

VALUE_KINDS = ("values", "never_written", "not_deterministic")
MEMORY_KINDS = ("out_of_bounds", "input_modified")
# Begins the pattern of an error that is due to one function of an executor.
MISTAKE_IN = "mistake in "
CONTRACT_KINDS = ("status",)
PROCESS_KINDS = ("crash", "timeout")
FAILURE_KINDS = VALUE_KINDS + MEMORY_KINDS + CONTRACT_KINDS + PROCESS_KINDS
UNJUDGED_KINDS = ("no_golden",)
# Only `diff` finds this kind, between the values that two runs kept.
DIVERGED = "diverged"
ERROR_KINDS = ("case", "golden", "harness")
SKIP_KINDS = (
    "too_large",
    "not_supported",
    "not_exercised",
    "out_of_memory",
    "outside_contract",
    "missing_package",
    "not_launched",
)


class ErrorMap(Struct):
    """Where in a tensor the bad elements lie, with the tensor seen as rows of its last dimension."""

    rows: int
    columns: int
    cells: list[str]  # a coarse grid, one string a row: "." is clean, "1" to "9" is the share of bad elements


class Finding(Struct, omit_defaults=True):
    """One reason for a verdict. The first line of `message` is enough to triage."""

    kind: str
    message: str
    pattern: str | None = None  # the symptom's name, free of numbers, which reports group by
    map: ErrorMap | None = None
    extent: int | None = None  # how many elements it is about; bytes, for damage around or to an input
    tensors: list[str] = []  # those that it is about, such as "out[2]"
    excused_by: str | None = None  # the reason of the override that made this a warning


class Metrics(Struct):
    """Precision over all outputs. The errors cover the elements that are finite on both sides."""

    elements: int = 0
    mismatches: int = 0
    max_abs: float = 0.0
    max_rel: float = 0.0
    max_ulp: float = 0.0
    mere: float = 0.0
    mare: float = 0.0
    rmse: float = 0.0
    bias: float = 0.0
    allowance_used: float | None = None  # worst error over its allowance; None where bits are compared


class Digests(Struct, omit_defaults=True):
    inputs: str | None = None
    golden: str | None = None
    outputs: str | None = None


class StandardResult(Struct, omit_defaults=True):
    """The verdict of a named standard, recorded beside the one that decided."""

    name: str
    passed: bool
    detail: str = ""


class Allowance(Struct):
    """What another order of rounding can do to a float output. `rounding.py` applies it."""

    epsilon: float
    own: float  # relative to an element; always allowed
    step: float  # the smallest subnormal, which is allowed on top
    ceiling: float  # relative to an element, its row or its column; allowed where other elements show such errors
    floor: float  # the least that the ceiling comes to, where the inputs are known to be added up
    elementwise: bool  # nothing suggests that elements are added up


_FileName = Annotated[str, Meta(pattern="^[0-9a-f]{32}$")]


class KeptOutput(Struct, omit_defaults=True):
    """One written tensor of a call that has no golden. Its files lie in `VALUES_FOLDER`."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    inputs: str  # the digest of its call's
    written: int  # how many of its elements
    first: _FileName  # the elements that the first launch left
    files: dict[_FileName, int]  # the size of each
    blocks: str  # digests of equal parts of `first`, which tell where it changed even if no file was kept
    second: _FileName | None = None  # those of the second launch, if they differ
    unwritten: _FileName | None = None  # a bit for each element, if some were never written
    reported_shape: tuple[int, ...] | None = None  # if the operator gave the tensor another
    allowance: Allowance | None = None  # integers and bools have none
    dropped: Literal["budget", "disk"] | None = None  # why its files were not kept


class Result(Struct, omit_defaults=True):
    """One case. `findings` is empty for a pass, and explains every other verdict."""

    id: str
    file: str
    op: str
    verdict: Verdict
    findings: list[Finding]
    warnings: list[Finding] = []  # seen but not held against the operator, such as kind "vacuous"
    dtype: str | None = None
    shapes: str = ""
    launches: int | None = None  # how often the program from which the case was recorded launched this call
    launched: list[str] = []  # the aclnn functions that torch_npu launched, each once and in order
    expected: Expected | None = None
    status: int | None = None  # what CANN returned: 0 when the call was accepted, None when none was made
    step: int | None = None  # which call of a sequence the findings are about, counted from 1
    signal: str | None = None  # such as "SIGSEGV", where one ended the device process
    checks: list[str] = []  # the kinds of finding that were looked for
    metrics: Metrics | None = None
    standard: StandardResult | None = None
    digests: Digests = field(default_factory=Digests)
    varies: bool = False  # the two launches gave different bits, whether or not that is allowed
    workspace: int | None = None
    # Seconds: "total", its parts, "launch" from phase 2 to the synchronisation, and "kernel" by the device's events.
    times: dict[str, float] = {}
    card: int | None = None
    retry: Literal["always", "sometimes", "only_on_card"] | None = None
    after: list[str] = []  # earlier cases that must run in the same process for this failure to show
    overrides: list[str] = []  # the reasons of the overrides that applied
    known: str | None = None  # the reason of the known-failure entry that matched
    cached: bool = False
    rerun: str | None = None  # a shell command, given for every verdict but pass and skip
    kept: list[KeptOutput] = []  # what `diff` compares, where there is no golden


class RunInfo(Struct):
    """What was tested, and whatever else explains a result."""

    format: int
    backend: str  # "aclnn", "torch_npu", "torch", or "none" when only goldens were computed
    simulated: bool
    soc: str | None
    cann: str | None
    complete: bool
    opconform: str = ""
    started: str = ""  # ISO 8601, with the time zone
    finished: str | None = None
    host: str = ""
    folder: str | None = None  # the working folder, from which the results' files and the options' paths count
    product: str | None = None
    device: str | None = None  # the torch device of the torch back end
    driver: str | None = None
    install: str | None = None
    overflow_mode: str | None = None
    versions: dict[str, str] = {}  # python, torch, torch_npu, numpy
    environment: dict[str, str] = {}  # the variables that shape CANN's behaviour
    seed: int = 0
    standard: str = "opconform"  # the standard that decided
    options: dict[str, Any] = {}
    selection: str = ""  # a digest of the ids that were selected, before sharding
    identity: dict[str, str] = {}  # a digest of each other thing that can change a verdict
    shard: tuple[int, int] | None = None  # (I, N), counted from 1
    planned: int | None = None  # how many results a complete run holds
    sim_faults: list[str] = []
    libraries: dict[str, str] = {}  # operator -> the library that supplied it
    prototypes: dict[str, str] = {}  # operator -> its prototype in the installed headers
    executors: dict[str, str] = {}  # operator -> the user's module that added or replaced it
    overrides: list[dict[str, Any]] = []  # as written, each with its "reason"
    known_failures: list[dict[str, Any]] = []  # the entries that applied to this run, as written
    load_errors: list[str] = []  # case files that could not be read
    notes: list[str] = []  # what a reader must know, such as an unknown release or a card left out

    @property
    def backend_info(self) -> BackendInfo:
        return backend_named(self.backend)
