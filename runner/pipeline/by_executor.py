"""A call that an ATK suite's executors describe, and whose golden they give."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

from ...cases.atk.executor_files import executors_among
from ...cases.atk.model import BUILT_IN_CALLER
from ...cases.model import Case, Settled
from ...common.backends import BackendInfo
from ...common.text import suggest
from ...executors.contract.described import ContractView
from ...executors.contract.expectation import VALUES, Expectation, broken_rules, expect, is_invalid_everywhere
from ...executors.contract.operator import Operator
from ...executors.contract.prototype import Prototype, parse_prototype
from ...executors.contract.registry import entries, find_operator
from ...golden.dtypes import DType
from ...golden.standards.atk import Accuracy
from ...golden.standards.policy import Policy
from ...golden.targets import Target
from ...reports.results import Finding
from ..atk import messages
from ..atk.binding import Bound, bind, inferred_prototype
from ..atk.golden import Contents, ExecutorCall, ExecutorGolden
from ..atk.leeway import flaw_in_data
from ..atk.messages import COPIES_TO_CHECK, COPIES_TO_RUN, NEEDS_NPU, NOT_LOADED, Goldens, Held, Outcome, Planned
from ..atk.on_device import DeviceExecutors, GoldenProcess
from ..atk.process import ExecutorProcess
from ..device.protocol import Request
from ..judge.status import demanded_refusal
from ..node import host
from ..node.card import Cards
from ..options import Settings
from ..staging import Staged
from .by_contract import expected_in_result
from .prototypes import Prototypes
from .trial import Plan, Trial

# ATK's own limit for a task.
_FROM_THE_GOLDEN = "The outputs take their shapes, dtypes and strides from the executor's golden."
_EXECUTOR_SECONDS = 650.0
_INFERRED = "no header declares {}, so the types of its arguments were taken from the case file, as ATK takes them"
_NO_ACLNN_NAME = 'the case has no "aclnn_name", so it needs --backend torch_npu, which is ATK\'s npu back end'
_OWN_CALL = "the executor seems to call the device itself, which it does only with --backend torch_npu"
_REAL_WHEEL = "--backend torch_npu runs it with the real torch_npu"
_NOT_WIDER = "the golden is not the same at higher precision, so the plain one had to serve for both"


def is_for_executor(case: Case, backend: BackendInfo, target: Target) -> bool:
    """On a back end that calls aclnn itself. The other ATK cases are served by their operator's contract."""
    if case.atk is None or backend.through_torch:
        return False
    if case.atk.modules or not case.by_contract:
        return True
    if not (case.atk.has_built_in_golden and case.atk.name) or case.atk.expected_error:
        return False
    if any(argument.lacks_data for argument in case.atk.arguments):
        return False
    step = case.steps(target)[0]
    return bool(step.op.why_unjudged(step.call)) or is_invalid_everywhere(broken_rules(step.op, step.call))


class Executors:
    """What a worker keeps from one such case to the next."""

    def __init__(self, cards: Cards, prototypes: Prototypes) -> None:
        self.process, self.prototypes, self._cards = ExecutorProcess(), prototypes, cards
        self.on_device = DeviceExecutors(cards)
        self.for_goldens = GoldenProcess(self.process, self.on_device)
        self._temporary: TemporaryDirectory[str] | None = None
        self._why_absent: dict[str, str | None] = {}

    @property
    def scratch(self) -> Path:
        self._temporary = self._temporary or TemporaryDirectory(prefix="opconform-atk-", ignore_cleanup_errors=True)
        return Path(self._temporary.name, "outputs")

    def close(self) -> None:
        self.process.close()
        if self._temporary is not None:
            self._temporary.cleanup()

    def require(self, op: str, timeout: float) -> None:
        """Raises `Settled` if the install lacks the operator, before any time is spent on a golden."""
        if not op:
            raise Settled("not_supported", _NO_ACLNN_NAME)
        if op not in self._why_absent:
            self._look_for(op, timeout)
        if why := self._why_absent.get(op):
            raise Settled("not_supported", why)

    def _look_for(self, op: str, timeout: float) -> None:
        process, arena = self._cards.process(), self._cards.arena
        arena.reserve(0)
        process.send(Request(op, [], [], 0, arena.size))
        reply = process.receive(timeout)
        if reply.stage == "missing":
            hint = suggest(op, [name for name in entries() if name != op])
            self._why_absent[op] = f"{reply.message}.{hint}" if hint else reply.message
        elif reply.stage == "done":
            self._why_absent[op] = None


class ExecutorSource:
    _compares_gradients = False

    def __init__(self, case: Case, executors: Executors, settings: Settings) -> None:
        assert case.atk is not None
        self.op_name, self._case = case.op, case.atk
        self._whole_case, self._executors, self._settings = case, executors, settings
        self._process: ExecutorProcess | GoldenProcess = executors.process
        self._timeout = settings.timeout or _EXECUTOR_SECONDS
        self._outcomes: list[Outcome] | None = None

    @property
    def lead_dtype(self) -> DType | None:
        tensors = (member for one in self._case.arguments for member in one.members if member.kind == "tensor")
        return next((member.dtype for member in tensors if isinstance(member.dtype, DType)), None)

    @cached_property
    def _may_call_device(self) -> bool:
        own = [] if self._case.has_built_in_golden else executors_among(self._case.modules)
        return any(executor.heeds_device for executor in own)

    @property
    def _seems_for_npu(self) -> bool:
        """Such an executor takes whatever inputs it likes, and has no class that fits them to a prototype."""
        is_unfitted = self._case.aclnn_api_type == BUILT_IN_CALLER and not self._whole_case.by_contract
        return is_unfitted and self._may_call_device

    def check(self, trial: Trial) -> None:
        self._note_expected(trial)
        if not self._case.op or self._seems_for_npu:
            trial.result.warnings.append(Finding("backend", _OWN_CALL if self._case.op else _NO_ACLNN_NAME))
        goldens = self._goldens(trial, COPIES_TO_CHECK, wider=False)
        if goldens.error is not None:
            raise Settled("not_exercised", f"the call is to be refused, and has no golden: {goldens.error}")

    def plan(self, trial: Trial) -> Plan:
        case = self._case
        self._note_expected(trial)
        self._executors.require(case.op, self._timeout)
        goldens = self._goldens(trial, COPIES_TO_RUN, wider=trial.policy(case.accuracy).wants_benchmark)
        trial.claim_memory(goldens.nbytes * COPIES_TO_RUN)
        contract = _contract_of(case.op)
        bound = self._bound(trial, contract)
        view = bound.op.view_for(contract, bound.call) if contract else None
        if view and view.op.why_unjudged(view.call):
            contract, view = None, None
        by_contract = self._contracts_expectation(trial, view)
        expectation = self._expectation(goldens, by_contract)
        trial.result.shapes, trial.result.expected = str(bound.call), expected_in_result(expectation)

        accuracy, asks_comparator = self._standard(trial, goldens)
        call = ExecutorCall(
            goldens=goldens,
            slots=bound.slots,
            contract=contract,
            view=view if by_contract.launches else None,
            reaches_limits=case.reaches_limits,
            after_call=partial(self._after_call, trial, asks_comparator),
            wider_goldens=cache(self._wider_goldens),
        )
        plan = Plan(bound.op, bound.call, "", expectation, contract, partial(_golden, call, trial.target), accuracy)
        if by_contract.launches:
            return replace(plan, flaw_in_data=partial(flaw_in_data, view) if view else None)
        doubt = doubt_about_call(by_contract, _FROM_THE_GOLDEN)
        return replace(plan, if_unchecked=_misdescribed(by_contract), if_faulted=doubt)

    def _standard(self, trial: Trial, goldens: Goldens) -> tuple[Accuracy | None, bool]:
        """And whether the suite's own comparator is to be asked."""
        accuracy = self._case.accuracy if goldens.has_comparator else trial.known_standard(self._case.accuracy)
        return accuracy, goldens.has_comparator and trial.policy(accuracy).accuracy is not None

    def _note_expected(self, trial: Trial) -> None:
        trial.result.expected = "values" if self._case.expected_error is None else "refusal"

    def _goldens(self, trial: Trial, copies: int, wider: bool) -> Goldens:
        trial.check_size(self._case.input_bytes, "inputs")
        trial.claim_memory(self._case.input_bytes * copies)
        goldens, result = self._compute(wider), trial.result
        if wider and not goldens.wider_agrees and not goldens.has_comparator and goldens.results:
            goldens.wider = None
            goldens.notes.append(_NOT_WIDER)
        trial.lap("golden")
        result.shapes, result.digests.inputs = goldens.description, goldens.inputs_digest
        result.digests.golden = goldens.digest or None
        result.warnings += [Finding("standard", note) for note in goldens.notes]
        return goldens

    def _compute(self, wider: bool) -> Goldens:
        case, settings = self._case, self._settings
        digests_only, limits = not settings.backend_info.launches, (settings.max_case_bytes, host.available_memory())
        request = messages.Compute(
            case, settings.seed, digests_only, wider, *limits, self._compares_gradients, self._executors.scratch
        )
        with self._advising_wheel(on_any_error=self._may_call_device):
            self._process.load(case.file, case.modules, self._timeout)
        with self._advising_wheel(on_any_error=False):
            return self._process.ask(request, self._timeout, "computing the golden")

    @contextlib.contextmanager
    def _advising_wheel(self, on_any_error: bool) -> Iterator[None]:
        try:
            yield
        except Settled as settled:
            finding = settled.finding
            needs_wheel = finding.pattern in (NEEDS_NPU, NOT_LOADED)
            if self._settings.backend_info.through_torch:
                raise
            if needs_wheel:
                finding.message += f". {_REAL_WHEEL}"
            elif on_any_error and finding.kind == "golden":
                finding.message += f"\ntorch_npu is a stand-in here. {_REAL_WHEEL}"
            raise

    def _wider_goldens(self) -> list[Held] | None:
        try:
            return self._compute(wider=True).wider
        except Settled:
            return None  # an executor need not be able to work at higher precision

    def _bound(self, trial: Trial, contract: Operator | None) -> Bound:
        op = self._case.op
        prototype = self._executors.prototypes.of(op, contract)
        planned: Planned = self._process.ask(messages.Plan(prototype), self._timeout, "preparing the arguments")
        prototype = prototype or _stated_prototype(op, planned)
        if prototype is None:
            trial.result.warnings.append(Finding("prototype", _INFERRED.format(op)))
            prototype = inferred_prototype(op, planned.arguments)
        try:
            return bind(prototype, planned.arguments, contract)
        except Settled as settled:
            if self._seems_for_npu:
                raise Settled("not_supported", f"{_OWN_CALL}: {settled.finding.message}") from None
            raise

    def _contracts_expectation(self, trial: Trial, view: ContractView | None) -> Expectation:
        if view is None or self._case.expected_error is not None:
            return VALUES
        found = expect(view.op, view.call, trial.target, trial.overrides)
        if found.outcome == "absent" or not (found.launches or found.everywhere):
            raise Settled("not_supported", found.reason)
        return found

    def _expectation(self, goldens: Goldens, by_contract: Expectation) -> Expectation:
        """The author expects values. A contract only tells where a refusal is not the operator's fault."""
        words = self._case.expected_error
        if words is not None:
            # Words that torch has for the same mistake are not to be expected of CANN.
            return demanded_refusal(None if words in (goldens.error or "") else words)
        return by_contract if by_contract.launches else replace(by_contract, outcome="disputed", statuses=None)

    def _after_call(self, trial: Trial, asks_comparator: bool, contents: list[Contents]) -> list[Outcome]:
        """The executor can be asked only once."""
        if self._outcomes is None:
            request = messages.Launched(contents, asks_comparator)
            self._outcomes = self._process.ask(request, self._timeout, "reading the results")
            if left_out := self._outcomes[0].left_out:
                trial.result.warnings.append(Finding("not_compared", left_out))
        return self._outcomes


def _golden(call: ExecutorCall, target: Target, staged: Staged, policy: Policy) -> ExecutorGolden:
    return ExecutorGolden(call, staged, target, policy)


def _misdescribed(by_contract: Expectation) -> Finding:
    message = f"the case is due values, but none were compared, and its call is invalid: {by_contract.reason}"
    return Finding("case", f"{message}\n{_FROM_THE_GOLDEN}")


def doubt_about_call(by_contract: Expectation, *advice: str) -> Finding:
    """A suite's golden decides even where CANN promises no values, but a failure there may be the suite's doing."""
    doubt = f"the suite may be at fault, since the contract promises no values for this call: {by_contract.reason}"
    return Finding("outside_contract", "\n".join([doubt, *advice]))


def _contract_of(op: str) -> Operator | None:
    with contextlib.suppress(ValueError):
        if (found := find_operator(op)).name == op:
            return found
    return None


def _stated_prototype(op: str, planned: Planned) -> Prototype | None:
    """Executors are often copied from one operator to the next, and their prototype with them."""
    with contextlib.suppress(ValueError):
        if (stated := parse_prototype(planned.signature or "")).name == op:
            return stated
    return None
