"""A call that only a prototype describes, as a recorded one is. A contract takes it over wherever it can."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...cases.model import Settled, Step
from ...executors.contract.described import Described
from ...executors.contract.expectation import VALUES, Expectation, expect
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...executors.contract.registry import operators
from ...golden.dtypes import DType
from ...golden.targets import Target
from ...reports.results import Finding
from ..judge.no_golden import NoGolden
from ..judge.status import demanded_refusal
from .by_contract import ContractSource, expected_in_result
from .trial import Plan, Trial


@dataclass(frozen=True)
class PrototypeSource:
    """`stated` holds the call. It is asked only once its step has become the contract's."""

    stated: ContractSource

    @property
    def op_name(self) -> str:
        return self.stated.op_name

    @property
    def lead_dtype(self) -> DType | None:
        return self.stated.lead_dtype

    def plan(self, trial: Trial) -> Plan:
        by_contract = self._by_contract(trial)
        if isinstance(by_contract, ContractSource):
            return by_contract.plan(trial)
        step, why = self.stated.step, by_contract
        if trial.settings.backend_info.through_torch:
            raise Settled("not_exercised", f"no torch call is known to make this call: {why}. Use --backend aclnn.")
        expectation = _expectation(step)
        trial.result.expected = expected_in_result(expectation)
        self.stated.prototypes.of(step.op.name, step.op)
        self.stated.claim_memory(trial, step)
        return Plan(
            step.op,
            step.call,
            self.stated.key,
            expectation,
            None,
            lambda staged, _: NoGolden(why, staged, trial.target),
        )

    def check(self, trial: Trial) -> None:
        by_contract = self._by_contract(trial)
        if not isinstance(by_contract, ContractSource):
            raise Settled("not_exercised", f"the call has no golden: {by_contract}")
        by_contract.check(trial)

    def _by_contract(self, trial: Trial) -> ContractSource | str:
        """The same call as its contract's, or why there is no golden for it."""
        step = self.stated.step
        trial.result.shapes = str(step.call)
        contract = operators().get(step.op.name)
        if contract is None:
            return f"{step.op.name} has no contract"
        if step.status not in (None, 0):
            return "it is to be refused"
        try:
            return replace(self.stated, step=contracts_step(step, contract, trial.target, trial.overrides))
        except ValueError as error:
            note = f"the contract of {contract.name} does not cover a call that CANN is expected to take: {error}"
            trial.result.warnings.append(Finding("contract", note))
            return f"the contract does not cover it, as {error}"


def contracts_step(step: Step, contract: Operator, target: Target, overrides: Sequence[Override]) -> Step:
    """It is due values, since CANN has taken it before. Raises ValueError where the contract has none for it."""
    assert isinstance(step.op, Described)
    if not step.op.prototype.is_called_like(contract.prototype):
        raise ValueError("its prototype is another")
    view = step.op.view_for(contract, step.call)
    shared = {
        output: source
        for output in contract.pure_outputs
        for source in contract.input_tensors
        if view.own_names[output] == view.own_names[source]
    }
    op = _in_place(contract, shared) if shared else contract
    call = op.call({name: value for name, value in view.call.args.items() if name not in shared})
    expected = expect(op, call, target, overrides)
    if expected.outcome not in ("values", "disputed"):
        raise ValueError(expected.reason)
    return Step(op, call, 0)


def _in_place(contract: Operator, shared: dict[str, str]) -> Operator:
    """With outputs in the memory of inputs."""
    if len(shared) != len(contract.written):
        raise ValueError("only some of its outputs lie in the memory of an input")
    return contract.aliased if shared == contract.may_alias else replace(contract, may_alias=shared).aliased


def _expectation(step: Step) -> Expectation:
    if step.status in (None, 0, "per-contract"):
        return VALUES
    return demanded_refusal(step.message, step.status if isinstance(step.status, int) else None)
