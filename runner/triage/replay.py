"""Runs cases again, and says whether they fail as a given one did."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ...cases.model import Case, Step, data_key
from ...cases.native.arguments import read_call
from ...common.backends import BackendInfo
from ...common.errors import UsageError
from ...common.text import printable
from ...executors.contract.call import Call
from ...executors.contract.described import Described
from ...executors.contract.expectation import Expectation
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...executors.contract.registry import find_operator
from ...golden.targets import Target
from ...reports.divergence import Difference
from ...reports.results import DIVERGED, VALUE_KINDS, Result
from ..judge.diagnosis.summary import LARGEST_EXPLAINED
from ..node.cann_logs import LogFiles
from ..node.card import cards_for
from ..node.choose import TELLING_VARIABLES, Node, choose_node
from ..pipeline.bisection import needed_before
from ..pipeline.by_contract import expectation_of
from ..pipeline.by_prototype import expectation_without_contract, replayed
from ..pipeline.history import fails_alike
from ..pipeline.through_torch import as_backend_sends
from ..pipeline.trial import Job, Trial
from ..pipeline.worker import Worker
from ..staging import Staged
from .baseline import OldInstall, as_diverged
from .failure import Failure

# These name a cause. The other patterns of wrong values depend on the tensor's size, and fade as it shrinks.
_CAUSES = (
    "read_as_dense",
    "rounded_through",
    "only_special_values",
    "sign_of_zero",
    "true_as_two",
    "seed_ignored",
    "shape",
    "standard",
)
_COUNTS = ("one_element", "many_elements")  # so do these, of a case that diverged
_ATTEMPTS = 4
_SEARCH_SECONDS = 300.0
_ROW = {"dtype": "float32", "shape": [16]}
_TRIVIAL_CALLS = {
    "aclnnInplaceFillScalar": {"selfRef": _ROW, "value": 1},
    "aclnnConstantPadNd": {"self": _ROW, "pad": [8, 8], "value": 1},
}


class NotReproducedError(Exception):
    pass


class KeyedStep(NamedTuple):
    step: Step
    key: str  # seeds its data


@dataclass(frozen=True)
class Symptom:
    """What "failing in the same way" means."""

    kind: str
    pattern: str | None
    status: int | None
    signal: str | None
    is_unexplained: bool = field(default=False, compare=False)  # too large for a cause to have been looked for

    @classmethod
    def of(cls, result: Result) -> "Symptom":
        if not result.findings:
            return cls("", None, None, None)
        first = result.findings[0]
        is_vague = first.kind in VALUE_KINDS and first.pattern not in _CAUSES
        if first.kind == DIVERGED and first.pattern in _COUNTS:
            return cls(first.kind, None, result.status, result.signal)
        is_unexplained = is_vague and result.metrics is not None and result.metrics.elements > LARGEST_EXPLAINED
        pattern = None if is_vague else first.pattern
        return cls(first.kind, pattern, result.status, result.signal, is_unexplained)

    def matches(self, result: Result) -> bool:
        other = Symptom.of(result)
        return self == (replace(other, pattern=None) if self.is_unexplained else other)


def failing_step(result: Result) -> int:
    """Counted from 0."""
    return (result.step or 1) - 1


def headline(result: Result) -> str:
    if not result.findings:
        return "it passes"
    if result.verdict == "unjudged":
        return "no check fails"
    return printable(f"{result.findings[0].kind}: {result.findings[0].message.splitlines()[0]}")


class Replay:
    def __init__(self, failure: Failure, node: Node, worker: Worker) -> None:
        self.failure, self._node, self._worker, self._cards = failure, node, worker, worker.cards
        self.target, self.info = worker.target, worker.info
        self.last_trial: Trial | None = None  # of the last case that ran
        self.attempts = 1  # how often a case must pass before it is believed
        self.needed = failure.needed  # the earlier cases that the failure needs in its process
        self.divergence: list[Difference] = []  # of the failure's own case from the baseline, when it last ran
        self.old_install: OldInstall | None = None  # while it is set, it has a say on every call with no golden
        self._is_used = False

    def run(self, case: Case, seed: int, fresh: bool, timeout: float | None = None) -> Result:
        """A `fresh` process holds nothing of earlier cases, such as a cached plan."""
        if fresh and self._is_used:
            self._cards.stop()
        self._is_used = True
        recorded, settings = self.failure.result, self.failure.settings
        settings = replace(settings, seed=seed, timeout=timeout or settings.timeout)
        job = Job(case, recorded.id, recorded.file, settings, keeps_outputs=True)
        result, self.last_trial = self._worker.run_job(job)
        baseline = self.failure.baseline
        if self.old_install is not None:
            return self.old_install.judged(job, result, self._worker.held)
        if baseline is not None and case is self.failure.case and result.verdict == "unjudged":
            self.divergence = baseline.differences(result, self._worker.held)
            return as_diverged(result, self.divergence)
        return result

    def run_timed(self, case: Case, seed: int, fresh: bool, timeout: float) -> Result:
        """For a timeout that is the symptom. What CANN loads at a process's first call must not pass for a hang."""
        if fresh or not self._worker.has_used_process:
            op = find_operator(next(name for name in _TRIVIAL_CALLS if name != self.failure.result.op))
            step = Step(op, read_call(op, _TRIVIAL_CALLS[op.name], ""))
            self.run(case_of(self.failure.case, "first", [step]), seed, fresh)
        return self.run(case, seed, False, timeout)

    def reproduce(self) -> Result:
        """The run's own case, with the run's own data, after the cases that it needs. Raises NotReproducedError."""
        recorded = self.failure.result
        case = self.failure.case
        if recorded.findings[0].kind == DIVERGED and case.by_contract and len(case.steps(self.target)) > 1:
            advice = "Give that call a case of its own"
            raise UsageError(
                printable(f"{recorded.id} diverged in one of several calls. {advice}: {headline(recorded)}")
            )
        for attempt in range(_ATTEMPTS):
            result = self._run_after(self.needed)
            if self._is_as_recorded(result):
                self.attempts = _ATTEMPTS if attempt or recorded.retry == "sometimes" else 1
                return result
            if result.verdict not in ("pass", "fail", "unjudged"):
                break
        differences = self.differences(result)
        found = () if differences else self._search_preceding()
        if found and self._is_as_recorded(again := self._run_after(found)):
            self.needed = found
            return again
        lines = [f"{printable(recorded.id)} does not fail here as it did in the run."]
        lines += [f"  then: {headline(recorded)}", f"  now:  {headline(result)}"]
        lines += differences or ["No earlier cases were found that bring it back. It may fail only now and then."]
        raise NotReproducedError("\n".join(lines))

    def _run_after(self, earlier: Sequence[Result]) -> Result:
        failure = self.failure
        for number, case in enumerate(failure.cases.of([*earlier, failure.result])):
            self.take_logs()
            result = self.run(case, failure.settings.seed, fresh=number == 0)
        return result

    def _is_as_recorded(self, result: Result) -> bool:
        """The words for a pattern may be those of another release of opconform."""
        recorded = self.failure.result
        return Symptom.of(result).kind == recorded.findings[0].kind or fails_alike(recorded, result)

    def _search_preceding(self) -> Sequence[Result]:
        """For a failure that its run did not trace to earlier cases."""
        recorded, deadline = self.failure.result, time.monotonic() + _SEARCH_SECONDS
        return needed_before(
            self.failure.preceding,
            is_alike=lambda earlier: (earlier.op, earlier.dtype) == (recorded.op, recorded.dtype),
            shows=lambda earlier: self._is_as_recorded(self._run_after(earlier)),
            is_late=lambda: time.monotonic() > deadline,
        )

    def take_logs(self) -> LogFiles:
        """What CANN logged since the last time."""
        return self._cards.logs.take()

    def differences(self, result: Result) -> list[str]:
        """Between this replay and the run."""
        then, now = self.failure.info, self.info
        pairs = {"the SoC": (then.soc, now.soc), "CANN": (then.cann, now.cann), "the driver": (then.driver, now.driver)}
        pairs["the simulator's faults"] = (", ".join(then.sim_faults), ", ".join(now.sim_faults))
        pairs |= {name: (then.environment.get(name), now.environment.get(name)) for name in TELLING_VARIABLES}
        lines = [
            printable(f"Changed since the run: {what}, from {old or 'none'} to {new or 'none'}.")
            for what, (old, new) in pairs.items()
            if (old or None) != (new or None)
        ]
        old_inputs, new_inputs = self.failure.result.digests.inputs, result.digests.inputs
        if old_inputs and new_inputs and old_inputs != new_inputs:
            lines.append("Changed since the run: the case's inputs.")
        return lines

    def overrides(self, op: Operator, call: Call) -> list[Override]:
        lead = call.members(*op.tensors[:1])
        written = (*self.failure.project.overrides, *self.failure.case.overrides)
        return [one for one in written if one.applies(op.name, lead[0].dtype if lead else None, self.target)]

    def as_replayed(self, step: Step) -> Step:
        """A recorded call becomes its contract's, where that has a golden for it."""
        if not isinstance(step.op, Described):
            return step
        return replayed(step, self.target, self.overrides(step.op, step.call)).step

    def as_sent(self, step: Step, backend: BackendInfo | None = None) -> tuple[Step, Expectation]:
        """With what is expected of it. Raises `Settled` for a step that is not run."""
        overrides = self.overrides(step.op, step.call)
        step = self.as_replayed(step)
        if isinstance(step.op, Described):
            return step, expectation_without_contract(step)
        sent = as_backend_sends(step, backend or self.failure.settings.backend_info, self.target, overrides)
        return sent, expectation_of(sent, self.target, overrides)

    def stage(self, step: Step, key: str) -> Staged:
        """The inputs as the worker makes them. This overwrites the tensors of the last call."""
        return Staged(self._cards.arena, step.op, step.call, key)

    @property
    def memory(self) -> memoryview:
        """Where a `Staged` has its buffers."""
        return memoryview(self._cards.arena.memory)

    @property
    def environment(self) -> dict[str, str]:
        return self._node.environment

    def release(self) -> None:
        """Leaves the card to another program."""
        self._cards.stop()


def calls_of(case: Case, target: Target, seed: int) -> list[KeyedStep]:
    steps = enumerate(case.steps(target))
    return [KeyedStep(step, data_key(case.op, case.name, number, seed)) for number, step in steps]


def case_of(model: Case, name: str, steps: Sequence[Step]) -> Case:
    return Case(name, steps[0].op.name, None, lambda target: steps, overrides=model.overrides)


@contextlib.contextmanager
def open_replay(failure: Failure) -> Iterator[Replay]:
    node = choose_node(failure.settings)
    with (
        contextlib.closing(cards_for(failure.settings, node)) as cards,
        contextlib.closing(Worker(failure.settings, node, failure.project, cards, checks_history=False)) as worker,
    ):
        yield Replay(failure, node, worker)
