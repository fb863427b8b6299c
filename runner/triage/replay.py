"""Runs cases again, and says whether they fail as a given one did."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...cases.model import Case, Step
from ...common.backends import BackendInfo
from ...common.text import printable
from ...executors.contract.call import Call
from ...executors.contract.expectation import Expectation
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...reports.results import VALUE_KINDS, Result
from ..judge.diagnosis.summary import LARGEST_EXPLAINED
from ..node.card import cards_for
from ..node.choose import TELLING_VARIABLES, Node, choose_node
from ..pipeline.by_contract import expectation_of
from ..pipeline.through_torch import as_backend_sends
from ..pipeline.trial import Job, Trial
from ..pipeline.worker import Worker
from ..staging import Staged
from .failure import Failure

# These name a cause. The other patterns of wrong values depend on the tensor's size, and fade as it shrinks.
_CAUSES = ("read_as_dense", "rounded_through", "only_special_values", "sign_of_zero", "shape", "standard")
_ATTEMPTS = 4


class NotReproducedError(Exception):
    pass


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
    return printable(f"{result.findings[0].kind}: {result.findings[0].message.splitlines()[0]}")


class Replay:
    def __init__(self, failure: Failure, node: Node, worker: Worker) -> None:
        self.failure, self._node, self._worker, self._cards = failure, node, worker, worker.cards
        self.target, self.info = worker.target, worker.info
        self.last_trial: Trial | None = None  # of the last case that ran
        self.attempts = 1  # how often a case must pass before it is believed
        self._is_used = False

    def run(self, case: Case, seed: int, fresh: bool, timeout: float | None = None) -> Result:
        """A `fresh` process holds nothing of earlier cases, such as a cached plan."""
        if fresh and self._is_used:
            self._cards.stop()
        self._is_used = True
        recorded, settings = self.failure.result, self.failure.settings
        settings = replace(settings, seed=seed, timeout=timeout or settings.timeout)
        result, self.last_trial = self._worker.run_job(
            Job(case, recorded.id, recorded.file, settings, keeps_outputs=True)
        )
        return result

    def reproduce(self) -> Result:
        """The run's own case, with the run's own data. Raises NotReproducedError."""
        failure, recorded = self.failure, self.failure.result
        for attempt in range(_ATTEMPTS):
            result = self.run(failure.case, failure.settings.seed, fresh=True)
            # The words for a pattern may be those of another release of opconform.
            if Symptom.of(result).kind == recorded.findings[0].kind:
                self.attempts = _ATTEMPTS if attempt or recorded.retry == "sometimes" else 1
                return result
            if result.verdict not in ("pass", "fail"):
                break
        lines = [f"{printable(recorded.id)} does not fail here as it did in the run."]
        lines += [f"  then: {headline(recorded)}", f"  now:  {headline(result)}"]
        lines += self.differences(result) or ["It may need the cases that ran before it, or fail only now and then."]
        raise NotReproducedError("\n".join(lines))

    def differences(self, result: Result) -> list[str]:
        """Between this replay and the run."""
        then, now = self.failure.info, self.info
        pairs = {"the SoC": (then.soc, now.soc), "CANN": (then.cann, now.cann), "the driver": (then.driver, now.driver)}
        pairs["the simulator's faults"] = (", ".join(then.sim_faults), ", ".join(now.sim_faults))
        pairs |= {name: (then.environment.get(name), os.environ.get(name)) for name in TELLING_VARIABLES}
        lines = [
            printable(f"Changed since the run: {what}, from {old or 'none'} to {new or 'none'}.")
            for what, (old, new) in pairs.items()
            if (old or None) != (new or None)
        ]
        digests = {self.failure.result.digests.inputs, result.digests.inputs}
        return lines + ["Changed since the run: the case's inputs."] * (len(digests - {None}) > 1)

    def overrides(self, op: Operator, call: Call) -> list[Override]:
        lead = call.members(*op.tensors[:1])
        written = (*self.failure.project.overrides, *self.failure.case.overrides)
        return [one for one in written if one.applies(op.name, lead[0].dtype if lead else None, self.target)]

    def as_sent(self, step: Step, backend: BackendInfo | None = None) -> tuple[Step, Expectation]:
        """With what is expected of it. Raises `Settled` for a step that is not run."""
        overrides = self.overrides(step.op, step.call)
        sent = as_backend_sends(step, backend or self.failure.settings.backend_info, self.target, overrides)
        return sent, expectation_of(sent, self.target, overrides)

    def stage(self, step: Step, key: str) -> Staged:
        """The inputs as the worker makes them. If this step was the last to run, its outputs are still there."""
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


def case_of(model: Case, name: str, steps: Sequence[Step]) -> Case:
    return Case(name, steps[0].op.name, None, lambda target: steps, overrides=model.overrides)


@contextlib.contextmanager
def open_replay(failure: Failure) -> Iterator[Replay]:
    node = choose_node(failure.settings)
    with (
        contextlib.closing(cards_for(failure.settings, node)) as cards,
        contextlib.closing(Worker(failure.settings, node, failure.project, cards)) as worker,
    ):
        yield Replay(failure, node, worker)
