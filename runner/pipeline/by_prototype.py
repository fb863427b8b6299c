"""A call that only a prototype describes, as a recorded one is. A contract takes it over wherever it can."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from msgspec import structs

from ...cases.model import Settled, Step
from ...executors.contract.call import Call, Memory, Tensor, slot_text
from ...executors.contract.described import Described
from ...executors.contract.expectation import VALUES, Expectation, expect
from ...executors.contract.following import follows, follows_other_inputs, unstated_data
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...executors.contract.registry import operators
from ...golden.data import FOLLOWING, ORDINARY_DATA, Data, Given, Normal, Stored
from ...golden.dtypes import INT4, DType
from ...golden.fractals import NZ, name_of_fractals
from ...golden.layout import PLAIN_FORMATS
from ...golden.npy import read_bits
from ...golden.targets import Target
from ...reports.results import Finding
from ..judge.no_golden import NoGolden
from ..judge.status import demanded_refusal
from ..storages import race_in
from .by_contract import ContractSource, expected_in_result
from .trial import Plan, Trial


class Replayed(NamedTuple):
    """How a described call is made."""

    step: Step  # its contract's, if that gives it a golden
    why_no_golden: str | None = None
    note_on_contract: str | None = None


@dataclass(frozen=True)
class PrototypeSource:
    stated: ContractSource  # holds the call, and is asked only once its step has become the contract's

    @property
    def op_name(self) -> str:
        return self.stated.op_name

    @property
    def lead_dtype(self) -> DType | None:
        return self.stated.lead_dtype

    def plan(self, trial: Trial) -> Plan:
        step, why = self._replayed(trial)
        if why is None:
            return replace(self.stated, step=step).plan(trial)
        if trial.settings.backend_info.through_torch:
            raise Settled("not_exercised", f"no torch call is known to make this call: {why}. Use --backend aclnn.")
        expectation = expectation_without_contract(step)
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
        step, why = self._replayed(trial)
        if why is not None:
            raise Settled("not_exercised", f"the call has no golden: {why}")
        replace(self.stated, step=step).check(trial)

    def _replayed(self, trial: Trial) -> tuple[Step, str | None]:
        trial.result.shapes = str(self.stated.step.call)
        step, why, note = replayed(self.stated.step, trial.target, trial.overrides)
        if note:
            trial.result.warnings.append(Finding("contract", note))
        return step, why


def replayed(step: Step, target: Target, overrides: Sequence[Override]) -> Replayed:
    """The call is due values unless it says otherwise, since CANN has taken it before."""
    op = step.op
    assert isinstance(op, Described)
    alone = replace(step, op=op.without_golden)
    contract = operators().get(op.name)
    if contract is None:
        return Replayed(alone, f"{op.name} has no contract")
    if step.status not in (None, 0, "per-contract"):
        return Replayed(alone, "it is to be refused")
    call = op.call({name: _with_fractals_read(value) for name, value in step.call.args.items()})
    if why := _unreadable(op, call, contract):
        return Replayed(alone, why)
    try:
        as_stated = _contracts_step(op, call, contract)
        expected = expect(as_stated.op, as_stated.call, target, overrides)
    except Exception as error:
        # A contract's rules may raise anything for a call that its author did not foresee.
        return _not_covered(alone, str(error))
    if step.status == "per-contract" and not expected.launches:
        return Replayed(replace(as_stated, status=step.status))
    if why := as_stated.op.why_unjudged(as_stated.call):
        return Replayed(alone, why)
    if not expected.launches:
        return _not_covered(alone, expected.reason)
    if expected.outcome == "outside":
        return Replayed(alone, f"its contract promises nothing, as {expected.reason}")
    if race := race_in(as_stated.op, as_stated.call):
        return Replayed(alone, race)
    return Replayed(replace(as_stated, status=step.status or 0))


def _not_covered(step: Step, reason: str) -> Replayed:
    note = f"the contract of {step.op.name} does not cover a call that CANN is expected to take: {reason}"
    return Replayed(step, f"its contract does not cover it, as {reason}", note)


def _with_fractals_read(value: Any) -> Any:
    """A recording gives a tensor in FRACTAL_NZ by its storage, and a contract knows it as the matrix."""
    if isinstance(value, list):
        return list(map(_with_fractals_read, value))
    if not (isinstance(value, Tensor) and value.format == NZ and value.is_blocked):
        return value
    name = name_of_fractals(value.placement, value.shape, value.dtype.bits)
    if name is None:
        return value
    matrix = structs.replace(value, layout=name)
    if not isinstance(value.data, Given | Stored):
        return matrix
    storage = value.data.bits if isinstance(value.data, Given) else read_bits(value.data.path, value.dtype)
    elements = matrix.placement.view(storage.reshape(-1)[: matrix.placement.size], matrix.shape)
    return structs.replace(matrix, data=Given(elements.reshape(-1)))


def _unreadable(op: Described, call: Call, contract: Operator) -> str | None:
    """A golden needs the elements of every tensor."""
    for slot, tensor in call.slots(op.tensors):
        if tensor.format not in PLAIN_FORMATS and not tensor.in_fractals:
            return f"{slot_text(slot)} lies in the private format {tensor.format}"
        is_weight = slot[0] not in op.written and (tensor.dtype is INT4 or slot[0] in contract.fractals)
        if tensor.is_packed_with_gaps and not is_weight:
            return f"{slot_text(slot)} is a view of packed {tensor.dtype}"
    return None


def _contracts_step(op: Described, call: Call, contract: Operator) -> Step:
    """Parameters go by position. A tensor that is passed twice becomes two that lie in the same memory."""
    if not op.prototype.is_called_like(contract.prototype):
        raise ValueError(f"its prototype is {contract.prototype}")
    own_names = op.view_for(contract, call).own_names
    args = {name: call.args[own] for name, own in own_names.items()}
    if contract.may_alias and all(own_names[out] == own_names[source] for out, source in contract.may_alias.items()):
        contract = contract.aliased
    for name in contract.data.keys() & contract.input_tensors:
        args[name] = _with_data_unless_stated(args[name], unstated_data(contract, name))
    passed = [own_names[name] for name in contract.tensors]
    for name in contract.tensors:
        if passed.count(own_names[name]) > 1:
            args[name] = _in_named_memory(args[name], own_names[name])
    return Step(contract, _with_inputs_that_agree(contract, contract.call(args)))


def _with_inputs_that_agree(contract: Operator, call: Call) -> Call:
    """An input that must follow from the others would not, if each were drawn from its own statistics."""
    following = {
        name: structs.replace(tensor, data=FOLLOWING)
        for name, tensor in call.args.items()
        if name in contract.data and isinstance(tensor, Tensor) and isinstance(tensor.data, Normal)
    }
    tried = contract.call(call.args | following)
    computed = {
        name: tensor
        for name, tensor in following.items()
        if follows(contract.data[name]) and follows_other_inputs(contract, tried, (name, None))
    }
    return contract.call(call.args | computed)


def _with_data_unless_stated(value: Any, data: Data) -> Any:
    if isinstance(value, list):
        return [_with_data_unless_stated(member, data) for member in value]
    if isinstance(value, Tensor) and value.data is ORDINARY_DATA and data == FOLLOWING:
        return structs.replace(value, data=data)
    return value


def _in_named_memory(value: Any, name: str) -> Any:
    if isinstance(value, list):
        return [_in_named_memory(member, f"{name}[{index}]") for index, member in enumerate(value)]
    if isinstance(value, Tensor) and not value.memory:
        return structs.replace(value, memory=Memory(f"&{name}"))
    return value


def expectation_without_contract(step: Step) -> Expectation:
    if step.status in (None, 0, "per-contract"):
        return VALUES
    return demanded_refusal(step.message, step.status if isinstance(step.status, int) else None)
