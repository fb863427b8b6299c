"""A call whose golden comes from its operator's contract."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from ...cases.model import Settled, Step
from ...executors.contract.expectation import Expectation, expect
from ...executors.contract.following import invalid_data
from ...executors.contract.overrides import Override
from ...executors.contract.reference import SLAB
from ...executors.contract.returned import GoldenError
from ...golden.dtypes import DType
from ...golden.standards.policy import Policy
from ...golden.targets import Target
from ...reports.results import Expected
from ..judge.contract_golden import ContractGolden
from ..judge.no_golden import NoGolden
from ..judge.status import demanded_refusal
from ..staging import Staged, call_bytes
from ..storages import race_in
from .prototypes import Prototypes
from .through_torch import as_backend_sends
from .trial import Plan, Trial

_EXPECTED: dict[str, Expected] = {"values": "values", "refused": "refusal", "outside": "outside"}
# These follow from `shape` and `dtype`, which need know only the judged modes.
_RULES_OF_JUDGED_MODES = ("output shape", "same dtype")
# Its exact value, the ends of its leeway and their copies are all float64.
_BYTES_A_QUANTISED_ELEMENT = 80


@dataclass(frozen=True)
class ContractSource:
    step: Step
    key: str
    prototypes: Prototypes
    device_is_on_host: bool  # then the device's memory is the host's too

    @property
    def op_name(self) -> str:
        return self.step.op.name

    @property
    def lead_dtype(self) -> DType | None:
        lead = self.step.call.members(*self.step.op.tensors[:1])
        return lead[0].dtype if lead else None

    def plan(self, trial: Trial) -> Plan:
        trial.result.shapes = str(self.step.call)
        step = as_backend_sends(self.step, trial.settings.backend_info, trial.target, trial.overrides)
        expectation = expectation_of(step, trial.target, trial.overrides)
        trial.result.expected = expected_in_result(expectation)
        self.prototypes.of(step.op.name, step.op)
        self.claim_memory(trial, step, is_valid=expectation.launches)
        if expectation.launches and (race := race_in(step.op, step.call)):
            raise Settled("case", f"the call has no right values, since {race}")
        if why := step.op.why_unjudged(step.call):
            no_golden = partial(_no_golden, why, step, trial.target)
            return Plan(step.op, step.call, self.key, expectation, None, no_golden)
        golden = partial(_checked_golden, step, trial.target)
        accuracy = trial.known_standard(step.accuracy)
        return Plan(step.op, step.call, self.key, expectation, step.op, golden, accuracy, is_cacheable=True)

    def claim_memory(self, trial: Trial, step: Step, is_valid: bool = False) -> None:
        inputs, outputs = call_bytes(step.op, step.call)
        trial.check_size(inputs + outputs, "inputs and outputs")
        needed = memory_needed(step, inputs, outputs, self.device_is_on_host)
        if is_valid and inputs > SLAB and not step.op.why_unjudged(step.call):
            needed += memory_of_a_slab(step, inputs, outputs)
        trial.claim_memory(needed)

    def check(self, trial: Trial) -> None:
        trial.stage(self.plan(trial))
        if trial.golden is None:
            raise Settled("not_exercised", "the call is to be refused, so it has no golden")
        if why := self.step.op.why_unjudged(self.step.call):
            raise Settled("not_exercised", f"the call has no golden: {why}")
        trial.result.digests.golden = trial.golden.digest()
        trial.lap("golden")


def _has_whole_golden(step: Step) -> bool:
    """One that cannot be computed in slabs."""
    return step.op.precision == "accumulates" and step.op.independent is None and not step.op.gathers


def _memory_of_a_golden(inputs: int, outputs: int) -> int:
    """The widened inputs, and the golden, its scale and the copies on their way, each twice as wide as the output."""
    return 2 * inputs + 12 * outputs


def memory_of_a_slab(step: Step, inputs: int, outputs: int) -> int:
    """The golden of a valid call may have few slabs, as along the first dimension, or only one."""
    op, call = step.op, step.call
    if op.independent is None or not (op.precision == "accumulates" or op.quantised):
        return 0
    whole = _BYTES_A_QUANTISED_ELEMENT * call.lead.size if op.quantised else _memory_of_a_golden(inputs, outputs)
    most_slabs = math.prod(call.members(*op.written)[0].shape[: op.independent(call)])
    return whole // max(most_slabs, 1)


def memory_needed(step: Step, inputs: int, outputs: int, device_is_on_host: bool) -> int:
    views = [t for t in step.call.members(*step.op.tensors) if t.in_fractals or not t.is_contiguous]
    needed = inputs + outputs + sum(view.size * view.dtype.itemsize for view in views)
    needed += outputs // 2  # for the masks of a failure
    if step.op.in_place:
        needed += outputs
    if any(tensor.memory for tensor in step.call.members(*step.op.written)):
        needed += 3 * outputs  # what each launch starts with, and the mask of what changed
    if _has_whole_golden(step):
        needed += _memory_of_a_golden(inputs, outputs)
    if device_is_on_host:
        needed += inputs + outputs
    return needed


def expectation_of(step: Step, target: Target, overrides: Sequence[Override]) -> Expectation:
    """What the contract expects, unless the case says otherwise. Raises `Settled` for a call that is not made."""
    expectation = _by_contract(step, target, overrides)
    if expectation.outcome == "absent":
        raise Settled("not_supported", expectation.reason)
    if step.status is None and expectation.outcome == "refused":
        if not expectation.everywhere:
            raise Settled("not_supported", expectation.reason)
        advice = 'If that is meant, add "expect": {"status": "per-contract"}.'
        raise Settled("case", f"the call is invalid: {expectation.reason}. {advice}")
    if step.status in (None, "per-contract"):
        return expectation
    if step.status == 0:
        return replace(expectation, outcome="values")
    return demanded_refusal(step.message, step.status if isinstance(step.status, int) else None)


def _by_contract(step: Step, target: Target, overrides: Sequence[Override]) -> Expectation:
    """In a mode that the contract does not judge, only the case can vouch for the call and for its outputs' shapes."""
    why = step.op.why_unjudged(step.call)
    if why and step.status != "per-contract":
        lifted = [Override(reason=why, rule=name, outcome="allowed") for name in _RULES_OF_JUDGED_MODES]
        return expect(step.op, step.call, target, [*lifted, *overrides])
    expectation = expect(step.op, step.call, target, overrides)
    return Expectation("disputed", why) if why and expectation.outcome == "values" else expectation


def expected_in_result(expectation: Expectation) -> Expected:
    return _EXPECTED.get(expectation.outcome, "disputed")


def _no_golden(why: str, step: Step, target: Target, staged: Staged, policy: Policy) -> NoGolden:
    if step.answers:
        raise Settled("case", f"the values that the case expects cannot be held against a golden: {why}")
    with suppress(GoldenError):
        if flaw := invalid_data(step.op, step.call, staged.inputs):
            raise Settled("case", f"the call was not launched, since {flaw}")
    return NoGolden(why, staged, target)


def _checked_golden(step: Step, target: Target, staged: Staged, policy: Policy) -> ContractGolden:
    golden = ContractGolden(staged, target, policy)
    if step.answers:
        golden.check_answers(step.answers)
    return golden
