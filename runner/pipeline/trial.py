"""One call on its way through the pipeline, and what the pipeline asks of whoever describes the call."""

import cmath
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Protocol

from ...cases.model import Case, Settled
from ...executors.contract.call import Call
from ...executors.contract.described import lacks_golden
from ...executors.contract.expectation import Expectation
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override, last
from ...golden.conversion import fits
from ...golden.dtypes import DType
from ...golden.standards.atk import Accuracy
from ...golden.standards.policy import Policy, choose_policy
from ...golden.targets import Target
from ...reports.kept import HeldValues
from ...reports.results import Finding, Result
from ..device.arena import Arena
from ..device.protocol import Reply
from ..judge.golden import Golden
from ..judge.survey import NEEDS_NONFINITE, is_nonfinite
from ..node import host
from ..node.device_process import DeviceProcess
from ..options import Settings
from ..staging import Staged

_BASE_TIMEOUT, _BYTES_A_SECOND = 60.0, 10e6
# Of host memory, for a call that is staged beside another.
_LARGEST_AHEAD = 1 << 30


def usual_timeout(nbytes: int) -> int:
    return round(_BASE_TIMEOUT + nbytes / _BYTES_A_SECOND)


@dataclass(frozen=True)
class Job:
    """A case, and how it is to be run."""

    case: Case
    id: str
    file: str
    settings: Settings
    keeps_outputs: bool = False  # for those who read the last call's tensors afterwards
    held: HeldValues | None = None  # takes the values of the calls that have no golden

    def holding(self, held: HeldValues | None) -> "Job":
        return Job(self.case, self.id, self.file, self.settings, self.keeps_outputs, held)

    def new_result(self) -> Result:
        return Result(self.id, self.file, self.case.op, "error", [], launches=self.case.launches)


@dataclass(frozen=True)
class Plan:
    """A call, as every source of a golden describes it."""

    op: Operator
    call: Call
    key: str  # seeds the data
    expectation: Expectation
    contract: Operator | None  # `op` itself, unless only the call tells what the operator takes
    golden: Callable[[Staged, Policy], Golden]
    accuracy: Accuracy | None = None  # the standard that the case names
    is_cacheable: bool = False
    if_unchecked: Finding | None = None  # where a refusal or an empty result is no fault, and still no pass
    if_faulted: Finding | None = None  # a warning that may explain a failure
    flaw_in_data: Callable[[Staged], str | None] | None = None  # by the contract, where a suite gives the golden
    # For a call that was made in order to describe it: puts its results into the outputs, and says how it ended.
    made: Callable[[Staged], Reply] | None = None


class GoldenSource(Protocol):
    """Describes one call, and knows its right values. Its methods may raise `Settled`."""

    @property
    def op_name(self) -> str: ...

    @property
    def lead_dtype(self) -> DType | None: ...

    def plan(self, trial: "Trial") -> Plan: ...

    def check(self, trial: "Trial") -> None:
        """With no device: compute the golden, and note its digest in the result."""


@dataclass
class Trial:
    """The fields from `plan` on are filled as far as the call gets."""

    result: Result
    settings: Settings
    target: Target
    arena: Arena
    workers: int = 1
    overrides: Sequence[Override] = ()  # those that apply
    claims: ExitStack = field(default_factory=ExitStack)  # of memory, until the call has its verdict
    held: HeldValues | None = None
    is_ahead: bool = False  # it began before its case's turn
    _lap_start: float = field(default_factory=time.perf_counter)

    plan: Plan | None = None
    staged: Staged | None = None
    golden: Golden | None = None
    is_staged: bool = False
    process: DeviceProcess | None = None  # that has the call, and has not been heard yet
    reply: Reply | None = None
    seconds_ahead: float = 0.0  # spent on it before its case's turn, less those spent in its turn on the next case

    @property
    def timeout(self) -> float:
        assert self.staged is not None
        return self.settings.timeout or usual_timeout(sum(buffer.nbytes for buffer in self.staged.buffers))

    def send_to(self, process: DeviceProcess, staged: Staged | None = None) -> None:
        """A call with no golden is only asked about."""
        staged = staged or self.staged
        assert staged is not None
        process.send(staged.request(0 if self.golden is None else 2))
        self.process = process

    def skip_lap(self) -> float:
        """The seconds since the last lap, which were not spent on this call."""
        started, self._lap_start = self._lap_start, time.perf_counter()
        return self._lap_start - started

    def lap(self, part: str) -> float:
        """Counts the seconds since the last lap towards `part`, and gives them."""
        seconds, times = self.skip_lap(), self.result.times
        times[part] = times.get(part, 0.0) + seconds
        return seconds

    def policy(self, accuracy: Accuracy | None) -> Policy:
        return choose_policy(self.settings.standard, last(self.overrides, "rtol"), accuracy)

    def known_standard(self, accuracy: Accuracy | None) -> Accuracy | None:
        """None, with a warning, for one that would decide and that means nothing to us."""
        if accuracy is None or accuracy.is_known or self.policy(accuracy).accuracy is None:
            return accuracy
        message = f'the standard "{accuracy.name}" is unknown, and no executor registers it, so ours decided'
        self.result.warnings.append(Finding("standard", message))
        return None

    def check_size(self, nbytes: int, of_what: str) -> None:
        limit = self.settings.max_case_bytes
        if limit is not None and nbytes > limit:
            raise Settled("too_large", f"its size, {nbytes:,} bytes of {of_what}, is over --max-case-bytes {limit:,}")

    def claim_memory(self, nbytes: int) -> None:
        if not host.is_large(nbytes):
            return
        if self.is_ahead and nbytes > _LARGEST_AHEAD:
            raise host.NoMemoryError("the call is too large to lie beside another")
        self.claims.enter_context(host.memory_for(nbytes, self.workers, waits=not self.is_ahead))
        self.skip_lap()  # waiting for memory is no part of the work

    def stage(self, plan: Plan) -> Staged:
        """Makes the inputs, and the golden if the call is to have values."""
        self.plan = plan
        self.staged = Staged(self.arena, plan.op, plan.call, plan.key, plan.expectation.launches)
        self.result.digests.inputs = self.staged.digest
        if plan.expectation.launches:
            if not lacks_golden(plan.op) and self.target.saturates and _holds_nonfinite(self.staged):
                raise Settled("not_supported", NEEDS_NONFINITE)
            self.golden = plan.golden(self.staged, self.policy(plan.accuracy))
            if plan.flaw_in_data and (flaw := plan.flaw_in_data(self.staged)):
                self.result.expected = "outside"
                self.result.warnings.append(Finding("outside_contract", f"the suite's data is invalid: {flaw}"))
        self.is_staged = True
        self.lap("inputs")
        return self.staged


def _holds_nonfinite(staged: Staged) -> bool:
    """Also where a scalar would become infinite in the tensor's dtype."""
    if not staged.tensors:
        return False
    lead = staged.call.lead.dtype
    for scalar in staged.call.members(*staged.op.scalars):
        if not cmath.isfinite(scalar.value) or (lead.is_inexact and not fits(scalar.value.real, lead)):
            return True
    return any(is_nonfinite(staged.tensors[slot].dtype, bits) for slot, bits in staged.inputs.items())
