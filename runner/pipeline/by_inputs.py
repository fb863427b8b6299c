"""An ATK case whose golden the CPU cannot give. Its inputs are passed as they stand, and its call is unjudged."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from ...cases.atk.by_contract import contract_step, misfit
from ...cases.atk.model import AtkCase
from ...cases.model import Settled, Step
from ...executors.contract.call import Tensor
from ...executors.contract.described import Described, described, guess_written
from ...executors.contract.prototype import Prototype
from ...golden.dtypes import DType
from ...reports.results import Finding
from ..atk.messages import NEEDS_NPU
from ..judge.status import check_stage
from ..node.card import Cards
from ..staging import Staged, call_bytes
from .by_executor import ExecutorSource
from .prototypes import Prototypes
from .trial import GoldenSource, Plan, Trial, usual_timeout

_NO_NAME = 'the case has no "name" of a function that gives its golden'


@dataclass(frozen=True)
class InputsSource:
    """Asks `executor` first. `source_of` gives the source for a call that a prototype describes."""

    executor: ExecutorSource
    case: AtkCase
    prototypes: Prototypes
    cards: Cards
    source_of: Callable[[Step], GoldenSource]

    @property
    def op_name(self) -> str:
        return self.executor.op_name

    @property
    def lead_dtype(self) -> DType | None:
        return self.executor.lead_dtype

    def check(self, trial: Trial) -> None:
        if not self.case.name:
            raise Settled("not_exercised", _NO_NAME)
        self.executor.check(trial)

    def plan(self, trial: Trial) -> Plan:
        if not self.case.name:
            return self._without_golden(trial, Finding("not_supported", _NO_NAME))
        try:
            return self.executor.plan(trial)
        except Settled as settled:
            if settled.finding.pattern != NEEDS_NPU:
                raise
            return self._without_golden(trial, settled.finding)

    def _without_golden(self, trial: Trial, cause: Finding) -> Plan:
        def passed_over(why: str) -> Settled:
            return Settled(cause.kind, f"{cause.message}\nIt was not called without a golden, as {why}.", cause.pattern)

        prototype = self.prototypes.of(self.case.op, None)
        if prototype is None:
            raise passed_over(f"no header declares {self.case.op}")
        op = _as_called(prototype, self.case)
        if why := misfit(op, self.case):
            raise passed_over(why)
        for step in _with_outputs(op, self.case, trial.settings.seed):
            if not op.pure_outputs or self._is_accepted(trial, step):
                guessed = ", ".join(f"{name}={one}" for name in op.pure_outputs for one in step.call.members(name)[:1])
                remark = f"\nOnly a golden tells the outputs' shapes, so they were taken from an input: {guessed}"
                trial.result.warnings.append(Finding("backend", cause.message + (remark if guessed else "")))
                return self.source_of(step).plan(trial)
        raise passed_over("only a golden tells the outputs' shapes, and CANN takes none that are like an input")

    def _is_accepted(self, trial: Trial, step: Step) -> bool:
        """Nothing is launched."""
        trial.check_size(sum(call_bytes(step.op, step.call)), "inputs and outputs")
        staged = Staged(trial.arena, step.op, step.call, "")
        process = self.cards.process()
        process.send(staged.request(0))
        reply = process.receive(trial.settings.timeout or usual_timeout(self.case.input_bytes))
        check_stage(reply)
        return reply.stage == "done"


def _as_called(prototype: Prototype, case: AtkCase) -> Described:
    """ATK passes the inputs in their order, and the outputs behind them."""
    count = len([argument for argument in case.arguments if not argument.is_hint])
    inputs = [parameter.name for parameter in prototype.parameters[:count]]
    outputs = [parameter.name for parameter in prototype.parameters[count:] if parameter.kind in ("tensor", "tensors")]
    updated = [name for name in guess_written(prototype, inputs)[0] if name in inputs]
    return described(prototype, [*updated, *outputs], updated)


def _with_outputs(op: Described, case: AtkCase, seed: int) -> Iterator[Step]:
    """With outputs that are like each of the inputs in turn."""
    args = contract_step(op, case, seed).call.args
    inputs = op.call(args).members(*op.input_tensors)
    for dtype, shape in dict.fromkeys((tensor.dtype, tensor.shape) for tensor in inputs):
        outputs: dict[str, Any] = dict.fromkeys(op.pure_outputs, Tensor(dtype, shape))
        outputs |= {name: [outputs[name]] for name in op.names("tensors") if name in outputs}
        yield Step(op, op.call(args | outputs))
