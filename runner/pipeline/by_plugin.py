"""A call that a row of a TTK file describes. Its golden is a plug-in's, or else the contract's, or there is none."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

from ...cases.model import Settled, data_key
from ...cases.ttk.binding import Binding, Inputs, bind
from ...cases.ttk.model import TtkCase
from ...executors.contract.expectation import VALUES, expect
from ...executors.contract.prototype import Prototype
from ...executors.contract.registry import operators
from ...golden.dtypes import DType
from ...reports.results import Finding
from ..atk.leeway import flaw_in_data
from ..atk.messages import COPIES_TO_CHECK, COPIES_TO_RUN
from ..atk.process import ExecutorProcess
from ..node import host
from ..options import Settings
from ..ttk import prototypes
from ..ttk.golden import PluginCall, wrong_size
from ..ttk.messages import NameParameters, Prepare, Prepared
from .by_contract import ContractSource, expected_in_result
from .by_executor import Executors, doubt_about_call
from .by_prototype import PrototypeSource
from .trial import GoldenSource, Plan, Trial

_PLUGIN_SECONDS = 650.0


def plugin_process() -> ExecutorProcess:
    return ExecutorProcess(f"{prototypes.__package__}.session", "plug-in")


class TtkRowSource:
    def __init__(
        self, case: TtkCase, executors: Executors, process: ExecutorProcess, settings: Settings, device_is_on_host: bool
    ) -> None:
        self.op_name, self._case, self._contract = case.op, case, operators().get(case.op)
        # No contract says where the elements of a private format lie, or what is padding.
        self._judging_contract = None if case.has_private_format else self._contract
        self._executors, self._process, self._backend = executors, process, settings.backend_info
        self._key = data_key(case.op, case.name, 0, settings.seed)
        self._timeout = settings.timeout or _PLUGIN_SECONDS
        self._device_is_on_host = device_is_on_host

    @property
    def lead_dtype(self) -> DType | None:
        return next((operand.tensor.dtype for operand in self._case.operands()), None)

    def check(self, trial: Trial) -> None:
        binding, prepared = self._prepare(trial, COPIES_TO_CHECK)
        if prepared.golden_digest is None:
            self._without_plugin_golden(trial, binding, prepared).check(trial)

    def plan(self, trial: Trial) -> Plan:
        binding, prepared = self._prepare(trial, COPIES_TO_RUN)
        if prepared.golden_digest is None:
            return self._without_plugin_golden(trial, binding, prepared).plan(trial)
        return self._plan_with_plugin_golden(trial, binding, prepared)

    def _prepare(self, trial: Trial, copies: int) -> tuple[Binding, Prepared]:
        """The inputs, and the plug-in's golden if there is one."""
        case, result = self._case, trial.result
        result.expected, result.shapes = "values", ", ".join(str(operand.tensor) for operand in case.operands())
        self._require_operator(trial)
        trial.check_size(case.nbytes, "inputs and outputs")
        with self._as_fault_of_row():
            binding = bind(case, self._prototype(trial))
        if not case.plugins.modules:
            trial.claim_memory(case.nbytes)
            return binding, Prepared("", binding.draw(self._key))
        trial.claim_memory(case.nbytes * copies)
        self._process.load(case.file, case.plugins.modules, self._timeout)
        # A torch call is known only through the contract, whose golden then serves.
        wants_golden, digests_only = not self._backend.through_torch, not self._backend.launches
        soc = case.soc_on(trial.target)
        request = Prepare(binding, self._key, soc, wants_golden, digests_only, host.available_memory())
        prepared: Prepared = self._ask(request, "computing the inputs and the golden")
        trial.lap("golden")
        result.digests.inputs, result.digests.golden = prepared.inputs_digest, prepared.golden_digest
        if not prepared.has_pre_compare and not prepared.has_compare:
            for slot, operand in binding.operands(binding.outputs):
                if slot in prepared.goldens and prepared.goldens[slot].shape != operand.tensor.shape:
                    raise wrong_size(slot, prepared.goldens[slot], operand.tensor.shape)
        return binding, prepared

    def _require_operator(self, trial: Trial) -> None:
        """Raises `Settled` for a call that cannot be made here, before any time is spent on it."""
        case = self._case
        if not case.is_for(trial.target):
            raise Settled("not_supported", f"the row is not for this chip: its soc_series is {', '.join(case.socs)}")
        if self._backend.through_torch:
            if self._contract is None:
                raise Settled("not_exercised", f"no torch call is known to reach {case.op}. Use --backend aclnn.")
        elif self._backend.launches:
            self._executors.require(case.op, self._timeout)
        elif self._contract is None and not case.plugins.modules:
            raise Settled("not_exercised", f"the call has no golden: {case.op} has no contract and no plug-in")

    def _prototype(self, trial: Trial) -> Prototype:
        case = self._case
        if prototype := self._executors.prototypes.of(case.op, self._contract):
            return prototype
        if self._backend.launches:
            if prototype := prototypes.from_own_header(case):
                note = f"no installed header declares {case.op}, so it was called as the suite's own header does"
                trial.result.warnings.append(Finding("prototype", note))
                return prototype
        elif prototype := prototypes.from_own_header(case) or prototypes.from_own_page(case) or self._from_golden():
            return prototype
        raise Settled("not_exercised", f"no header declares {case.op}, and a TTK row needs its operator's prototype")

    def _from_golden(self) -> Prototype | None:
        case = self._case
        self._process.load(case.file, case.plugins.modules, self._timeout)
        return prototypes.from_signature(case, self._ask(NameParameters(case.plugins), "reading the plug-in"))

    def _ask(self, request: Any, doing: str) -> Any:
        return self._process.ask(request, self._timeout, doing)

    @contextmanager
    def _as_fault_of_row(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            raise Settled("case", f"{self._case.file}: case {self._case.name}: {error}") from None

    def _without_plugin_golden(self, trial: Trial, binding: Binding, prepared: Prepared) -> GoldenSource:
        inputs = _inputs_of(prepared)
        if prepared.has_compare or prepared.has_pre_compare:
            note = "the plug-in's pre_compare and compare were not asked, since the golden is not the plug-in's"
            trial.result.warnings.append(Finding("standard", note))
        contract = self._judging_contract
        with self._as_fault_of_row():
            if contract is not None:
                step = binding.contracts_step(contract, inputs, prepared.accuracy)
            else:
                _, step = binding.step(inputs, *binding.roles(inputs, self._contract, binding.outputs))
        source = ContractSource(step, self._key, self._executors.prototypes, self._device_is_on_host)
        return source if contract else PrototypeSource(source)

    def _plan_with_plugin_golden(self, trial: Trial, binding: Binding, prepared: Prepared) -> Plan:
        """The author expects values. A contract only tells where a refusal is not the operator's fault."""
        inputs, contract = _inputs_of(prepared), self._judging_contract
        judged = [name for name, _ in prepared.goldens]
        with self._as_fault_of_row():
            op, step = binding.step(inputs, *binding.roles(inputs, self._contract, judged))
            view = op.view_for(contract, step.call) if contract else None
        if view and view.op.why_unjudged(view.call):
            contract, view = None, None
        expectation = expect(view.op, view.call, trial.target, trial.overrides) if view else VALUES
        if expectation.outcome == "absent" or not (expectation.launches or expectation.everywhere):
            raise Settled("not_supported", expectation.reason)
        if_unchecked, if_faulted = None, None
        if not expectation.launches:
            message = f"the case is due values, but none were compared, and its call is invalid: {expectation.reason}"
            if_unchecked, view = Finding("case", message), None
            if_faulted = doubt_about_call(expectation)
            expectation = replace(expectation, outcome="disputed", statuses=None)
        trial.result.shapes, trial.result.expected = str(step.call), expected_in_result(expectation)
        written = dict(step.call.slots(op.written))
        call = PluginCall(prepared, written, contract, view, binding.blank, self._ask, trial.result.warnings)
        golden = partial(call.golden, trial.target)
        plan = Plan(op, step.call, "", expectation, contract, golden, prepared.accuracy)
        flaw = partial(flaw_in_data, view) if view else None
        return replace(plan, if_unchecked=if_unchecked, if_faulted=if_faulted, flaw_in_data=flaw)


def _inputs_of(prepared: Prepared) -> Inputs:
    assert prepared.inputs is not None
    return prepared.inputs
