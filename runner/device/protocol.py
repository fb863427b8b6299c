"""What passes between a worker and its device process. Tensors' bytes pass through the arena, not here."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...common.errors import UsageError

# What an output holds before each launch. No element can equal both, so one that is never written always shows.
# The first is a NaN in every float type, the second a large number.
POISON = (0xFF, 0x5A)

Stage = Literal[
    "done",  # every launch that was asked for ran
    "refused",  # by phase 1 or phase 2, or by a torch kernel that raises
    "missing",  # the install has no such operator
    "not_exercised",  # something other than the operator ran, or nothing did
    "out_of_memory",
    "device_fault",
    "harness",
    "died",
    "killed",
    "timeout",
]
# After these the process is as a rule not to be trusted, and leaves without cleaning up, which could hang.
FATAL: tuple[Stage, ...] = ("device_fault", "harness", "died", "killed", "timeout")
# A process prints this as it hands a call to torch_npu. If it then dies, the operator has already done its part.
REFUSED_DIRECTLY = "CANN refuses this call in good order, and torch_npu is now making it."


class NodeError(UsageError):
    """CANN or the machine is broken. The message says what to do."""


class CardError(NodeError):
    """One card cannot be used; others may."""


class Stop(Exception):
    """Ends a request early."""

    def __init__(self, stage: Stage, message: str, status: int | None = None, fatal: bool | None = None) -> None:
        super().__init__(message)
        self.stage, self.message, self.status = stage, message, status
        self.fatal = stage in FATAL if fatal is None else fatal


class Setup(NamedTuple):
    backend: str
    card: int
    device: str | None = None  # of the torch back end
    # Where the user's executors lie, for the back ends that need their torch calls.
    root: str = "."
    plugins: tuple[str, ...] = ()
    stock: bool = False  # load only `plugins`, and nothing from `root`


@dataclass
class Hello:
    """What the process found when it started."""

    cards: int = 1
    soc: str | None = None
    cann: str | None = None
    driver: str | None = None
    install: str | None = None
    saturates: bool | None = None
    platform: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class Buffer(NamedTuple):
    """One tensor's storage. `source`, `first` and `second` are places in the arena."""

    name: str
    role: Literal["input", "output", "updated", "overwritten"]
    nbytes: int
    source: int  # what it holds at the start; unused for an output
    first: int  # for what the first launch leaves
    second: int  # for what the second leaves, filled only if that differs
    dtype: str
    dtype_code: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int
    storage: tuple[int, ...]
    format: int
    in_fractals: bool = False  # then the strides do not say where its elements are


class Shared(NamedTuple):
    """An allocation that holds the storages of several buffers. Its bytes are copied whole, and theirs lie within."""

    name: str
    role: Literal["input", "updated"]
    nbytes: int
    source: int
    first: int
    second: int
    again: int  # what it holds at the start of the second launch, where its outputs have other poison
    members: dict[int, int]  # each buffer's position, with the byte at which its storage starts


class ScalarValue(NamedTuple):
    dtype_code: int
    bits: bytes
    value: Any


class DTypeValue(NamedTuple):
    code: int
    name: str


class Request(NamedTuple):
    op: str
    # Each C type with its value: the position in `buffers` for a tensor, lists for lists and arrays, None for NULL.
    arguments: list[tuple[str, Any]]
    buffers: list[Buffer]
    launches: int  # 0 asks only whether the call is accepted
    arena_bytes: int
    read_shapes: bool = False
    shared: Sequence[Shared] = ()
    may_reshape: bool = False  # then the outputs' shapes are read too, where CANN can tell them
    arena: int = 0  # its number


class Damage(NamedTuple):
    """Bytes that changed and should not have. Positions count from the start of the tensor's storage."""

    name: str
    nbytes: int
    first: int
    last: int
    changed: int


class Outcome(NamedTuple):
    """What a launch has left in the memory of a call's tensors."""

    guard_damage: list[Damage]
    changed_inputs: list[Damage]
    differing: list[int]  # the numbers of those in which the second launch left other bytes than the first


@dataclass
class Reply:
    stage: Stage = "done"
    status: int | None = None
    message: str = ""
    fatal: bool = False
    launched: int = 0
    functions: list[str] = field(default_factory=list)  # the aclnn functions that torch_npu was seen to launch
    library: str | None = None
    workspace: int | None = None
    launch_seconds: float = 0.0
    kernel_seconds: float | None = None  # between two events on the device, where CANN has them
    signal: str | None = None  # that ended the process
    damage: list[Damage] = field(default_factory=list)
    differing: set[int] = field(default_factory=set)  # the buffers whose second launch left other bytes
    shapes: dict[int, tuple[int, ...]] = field(default_factory=dict)
    unchecked: set[str] = field(default_factory=set)  # the kinds of finding that this back end could not look for
    notes: set[str] = field(default_factory=set)  # what of the case did not reach the operator as it was stated
