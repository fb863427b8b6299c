"""What the judge needs of a golden, whoever gives it."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from ...executors.contract.call import Slot
from ...golden.compare import Piece
from ...golden.dtypes import Array, DType
from ...golden.layout import Shape
from ...golden.standards.whole import Objection
from ...golden.tolerance import Tolerance
from ...reports.results import Finding
from .launches import Launches
from .survey import Survey

if TYPE_CHECKING:
    from .properties import Properties

Pieces = Iterable[tuple[Slot, Piece]]


@dataclass
class Output:
    """One result of one launch, as it meets its golden. `bits` are flat and in row-major order."""

    slot: Slot  # a result that is no tensor of the call, as it stands, has a made-up name
    dtype: DType
    shape: Shape
    bits: Array
    tolerance: Tolerance | None
    unwritten: Array | None = None  # the elements that are reported as never written, and so not as wrong too
    second: "Output | None" = None  # of the second launch, where that left something else
    benchmark: Array | None = None  # the CPU's result at the same precision, where the golden is of a higher one
    has_comparator: bool = False  # then a suite's own comparator has decided, and `objection` is its answer
    objection: Objection | None = None
    remarks: tuple[str, ...] = ()  # for the reader of a finding about it
    # Where properties decide, the pieces that are right for this launch. They stand in for the golden's.
    own_pieces: Callable[[], list[Piece]] | None = None


class Golden(Protocol):
    """The right values of one staged call. Any method may raise `Settled` or `GoldenError`."""

    has_values: bool  # without them, only what the launches show by themselves is judged
    survey: Survey  # complete once the outputs have been compared

    @property
    def shapes(self) -> Mapping[Slot, Shape]: ...

    @property
    def tolerances(self) -> Mapping[Slot, Tolerance | None]: ...

    @property
    def properties(self) -> "Properties | None":
        """Where a contract's decide on some outputs. It is known once the outputs have been read."""

    @property
    def shortfalls(self) -> Sequence[Finding]:
        """Why the case is no pass, even if all the values that were compared hold."""

    def prepare(self) -> None:
        """Do what can be done while the device works."""

    def digest(self) -> str | None: ...

    def extent(self, slot: Slot) -> int | None:
        """How many elements of a written tensor the result fills. None for all."""

    def digest_outputs(self, launches: Mapping[Slot, Launches]) -> str: ...

    def outputs(self, launches: Mapping[Slot, Launches]) -> list[Output]:
        """What is to be compared, given what the launches left in the written tensors."""

    def is_met_exactly(self) -> bool:
        """Whether digests already show that every output has the golden's bits."""

    def pieces(self) -> Pieces:
        """Of each output, in row-major order."""

    def more_precise(self, slots: Collection[Slot]) -> Pieces | None:
        """The pieces again, with those of `slots` computed at a higher precision, if meeting those would do as well."""
