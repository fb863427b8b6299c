"""ATK's npu back end: a suite's executor gives the golden on the CPU, and makes the call itself on the NPU."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from ...cases.model import Case, Settled
from ...common.backends import ACLNN, TORCH_NPU, BackendInfo
from ...executors.contract.call import Tensor
from ...executors.contract.described import described
from ...executors.contract.expectation import VALUES, Expectation, expect
from ...executors.contract.prototype import Parameter, Prototype
from ...golden.compare import same_bits
from ...golden.standards.policy import Policy
from ...golden.targets import Target
from ...reports.results import Finding, Result
from ..atk.golden import Contents, ExecutorCall, ExecutorGolden, has_other_shape
from ..atk.messages import (
    COPIES_TO_RUN,
    NEEDS_NPU,
    NO_NPU_SIDE,
    Compare,
    Goldens,
    Held,
    Outcome,
    RanOnNpu,
    RunOnNpu,
    Trouble,
)
from ..device.protocol import Reply
from ..judge.golden import Golden
from ..judge.no_golden import NoGolden
from ..judge.status import demanded_refusal
from ..options import Settings
from ..staging import Staged
from .by_executor import Executors, ExecutorSource, is_for_executor
from .trial import GoldenSource, Plan, Trial


def runs_on_npu(case: Case, backend: BackendInfo, target: Target) -> bool:
    """A plain call that a contract fits is left to that, which checks more."""
    atk = case.atk
    if atk is None or backend is not TORCH_NPU:
        return False
    if atk.modules:
        return True
    if not (atk.has_built_in_golden and atk.name):
        return False
    return atk.backward or atk.expected_error is not None or is_for_executor(case, ACLNN, target)


def note_gradients(case: Case, source: GoldenSource, result: Result) -> None:
    """Of a case that asks for them, and has gone another way."""
    if case.atk and case.atk.backward and not isinstance(source, NpuExecutorSource):
        needs = "--backend torch_npu, and an executor or a torch function to call"
        result.warnings.append(Finding("backend", f"no gradients were compared: the backward pass needs {needs}"))


class NpuExecutorSource(ExecutorSource):
    """Only the call tells what its results are, so it is made while it is planned."""

    _compares_gradients = True

    def __init__(
        self, case: Case, executors: Executors, settings: Settings, by_contract: Callable[[], GoldenSource]
    ) -> None:
        super().__init__(case, executors, settings)
        self._by_contract = by_contract
        self._process = executors.for_goldens

    def plan(self, trial: Trial) -> Plan:
        self._note_expected(trial)
        goldens = self._goldens_if_any(trial)
        reply, ran = self._run(trial, goldens)
        if isinstance(ran, Trouble):
            return self._after_trouble(trial, ran)
        if reply.stage != "done":
            return self._plan(trial, reply, {}, self._expectation_of_ending(trial, reply, ran, goldens))
        if (words := self._case.expected_error) is not None:
            raise Settled("status", f'the call succeeded, expected an error that says "{words}"', "wrongly_accepted")
        if goldens is None:
            return self._plan(trial, reply, _named(ran), VALUES)
        return self._plan_against(trial, reply, ran, goldens)

    def _goldens_if_any(self, trial: Trial) -> Goldens | None:
        try:
            goldens = self._goldens(trial, COPIES_TO_RUN, wider=trial.policy(self._case.accuracy).wants_benchmark)
        except Settled as settled:
            if settled.finding.pattern != NEEDS_NPU:
                raise
            return None
        trial.claim_memory(goldens.nbytes * COPIES_TO_RUN)
        return goldens

    def _run(self, trial: Trial, goldens: Goldens | None) -> tuple[Reply, RanOnNpu]:
        case, device, result = self._case, self._executors.on_device, trial.result
        device.load(case.modules, self._timeout)
        sizes = [golden.bits.nbytes for golden in goldens.results] if goldens else []
        error = goldens.error if goldens else None
        request = RunOnNpu(case, self._settings.seed, sizes, error, trial.target.saturates, self._executors.scratch)
        reply, ran = device.run(request, self._timeout)
        trial.lap("device")
        result.card, result.launched = device.card, reply.functions
        if isinstance(ran, RanOnNpu):
            result.shapes, result.digests.inputs = ran.description, ran.inputs_digest
        return reply, ran

    def _after_trouble(self, trial: Trial, trouble: Trouble) -> Plan:
        """Most executors of ATK's aclnn back end are written to give a golden, and nothing else."""
        if trouble.kind != "golden" or not self._case.op:
            raise Settled(*trouble)
        if trouble.pattern != NO_NPU_SIDE and self._may_call_device:
            raise Settled(*trouble)
        lack = "the executor does not work on the NPU"
        if not self._whole_case.by_contract or self._case.backward:
            raise Settled("not_supported", f"{lack}, so the case needs --backend aclnn: {trouble.message}")
        note = f"{lack}, so the operator's contract made the call and gave the golden: {trouble.message}"
        trial.result.warnings.append(Finding("not_exercised", note))
        trial.result.digests.golden = None
        return self._by_contract().plan(trial)

    def _expectation_of_ending(
        self, trial: Trial, reply: Reply, ran: RanOnNpu | None, goldens: Goldens | None
    ) -> Expectation:
        if self._case.expected_error is not None:
            if ran is not None and ran.has_expected_words:
                return demanded_refusal(None)
            return self._expectation(goldens or Goldens(""), VALUES)
        if reply.stage == "refused" and not reply.launched and self._whole_case.by_contract:
            step = self._whole_case.steps(trial.target)[0]
            stated = expect(step.op, step.call, trial.target, trial.overrides)
            if stated.outcome != "values":
                raise Settled("not_supported", f"CANN may refuse this call, as {stated.reason}: {reply.message}")
        return VALUES

    def _plan_against(self, trial: Trial, reply: Reply, ran: RanOnNpu, goldens: Goldens) -> Plan:
        outputs = _named(ran)
        why_no_gradients = _why_gradients_differ(ran, goldens)
        if why_no_gradients:
            outputs = {name: runs for name, runs in outputs.items() if name not in ran.gradients}
            count = len(goldens.results) - len(goldens.gradients)
            goldens = replace(goldens, results=goldens.results[:count], gradients=[])
            trial.result.findings.append(Finding("not_exercised", f"no gradients were compared: {why_no_gradients}"))
        elif self._case.backward and not goldens.gradients:
            why = 'no result depends on an input that has "backward"'
            trial.result.warnings.append(Finding("standard", f"no gradients were compared: {why}"))
        for (name, (first, *_)), golden in zip(outputs.items(), goldens.results, strict=False):
            if has_other_shape(first, golden) and not goldens.has_comparator:
                message = f"{name} has the shape {list(first.shape)}, expected {list(golden.shape)}"
                raise Settled("values", message, "shape")
            if first.dtype is not golden.dtype and not self._case.modules:
                message = f"{name} is {first.dtype} on the NPU, and {golden.dtype} on the CPU"
                trial.result.warnings.append(Finding("standard", message))

        accuracy, asks_comparator = self._standard(trial, goldens)
        models = [first for first, *_ in outputs.values()]
        call = ExecutorCall(
            goldens=goldens,
            slots={number: (name, None) for number, name in enumerate(outputs)},
            contract=None,
            view=None,
            reaches_limits=self._case.reaches_limits,
            after_call=partial(self._outcomes_of, models, asks_comparator, bool(goldens.gradients)),
            wider_goldens=cache(self._wider_goldens),
        )

        def golden_of(staged: Staged, policy: Policy) -> Golden:
            return ExecutorGolden(call, staged, trial.target, policy)

        return replace(self._plan(trial, reply, outputs, VALUES), golden=golden_of, accuracy=accuracy)

    def _plan(self, trial: Trial, reply: Reply, outputs: dict[str, list[Held]], expectation: Expectation) -> Plan:
        """The call is stated by its results alone, and has no golden."""
        parameters = tuple(Parameter(name, "aclTensor*", const=False) for name in outputs)
        op = described(Prototype(self.op_name, parameters), list(outputs))
        call = op.call({name: Tensor(first.dtype, first.shape) for name, (first, *_) in outputs.items()})
        inputs_digest = trial.result.digests.inputs

        def no_golden(staged: Staged, policy: Policy) -> Golden:
            return NoGolden("the case's golden needs an NPU itself", staged, trial.target)

        def made(staged: Staged) -> Reply:
            trial.result.digests.inputs = inputs_digest
            _put_results(staged, outputs, reply)
            return reply

        return Plan(op, call, "", expectation, None, no_golden, made=made)

    def _outcomes_of(
        self, models: Sequence[Held], asks_comparator: bool, with_gradients: bool, contents: list[Contents]
    ) -> list[Outcome]:
        outcomes = []
        for bits in contents:
            results = [model._replace(bits=bits[number]) for number, model in enumerate(models)]
            objections = None
            if asks_comparator:
                objections = self._process.ask(Compare(results, with_gradients), self._timeout, "comparing the results")
            outcomes.append(Outcome(results, list(range(len(results))), objections))
        return outcomes


def _named(ran: RanOnNpu) -> dict[str, list[Held]]:
    """What each of the two runs gave, for each result and gradient."""
    first, second = ran.runs
    if [(one.dtype, one.shape) for one in first] != [(one.dtype, one.shape) for one in second]:
        raise Settled("values", "the second run gave results of other shapes or dtypes than the first", "shape")
    if not first:
        raise Settled("golden", "the executor returned no tensor on the NPU")
    names = [*(f"result{index}" for index in range(len(first) - len(ran.gradients))), *ran.gradients]
    return {name: pair for name, *pair in zip(names, first, second, strict=True)}


def _why_gradients_differ(ran: RanOnNpu, goldens: Goldens) -> str | None:
    if not ran.gradients and not goldens.gradients:
        return None
    if len(ran.runs[0]) - len(ran.gradients) != len(goldens.results) - len(goldens.gradients):
        return "the NPU and the CPU give different numbers of results"
    if ran.differentiable != goldens.differentiable:
        return f"the results that have one are {ran.differentiable} on the NPU, and {goldens.differentiable} on the CPU"
    if ran.gradients != goldens.gradients:
        return f"the NPU gives {', '.join(ran.gradients)}, and the CPU {', '.join(goldens.gradients)}"
    return None


def _put_results(staged: Staged, outputs: dict[str, list[Held]], reply: Reply) -> None:
    for name, (first, second) in outputs.items():
        staged.storage((name, None), "first")[:] = first.bits
        if not same_bits(first.bits, second.bits):
            staged.storage((name, None), "second")[:] = second.bits
            reply.differing.add(staged.positions[name, None])
