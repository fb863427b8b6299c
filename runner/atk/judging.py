"""Judges a call that an ATK executor described: first its launches, then the results that `after_call` made."""

import contextlib
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xxhash

from ...cases.model import Settled
from ...common.text import plural
from ...executors.contract.call import Call, Tensor, slot_text
from ...executors.contract.prototype import Parameter, Prototype
from ...golden.compare import Mismatch
from ...golden.dtypes import Array
from ...golden.errors import Totals
from ...golden.standards import atk as standards
from ...golden.standards.cann import OURS
from ...golden.targets import Target
from ...reports.results import Finding, Result, StandardResult
from ..device.arena import Arena
from ..device.protocol import Reply
from ..judge.diagnosis import Evidence, diagnose
from ..judge.launches import Launches, elements
from ..staging import Staged
from .binding import Bound, recorded
from .comparing import Compared, Criteria, compare
from .messages import Goldens, Held, Outcome

Wider = Callable[[], list[Held] | None]


class ExecutorJudge:
    """Adds what it finds to `result`."""

    def __init__(self, staged: Staged, bound: Bound, target: Target, criteria: Criteria, result: Result) -> None:
        self._staged, self._slots, self._target = staged, bound.slots, target
        self._criteria, self._result = criteria, result
        self._unwritten: dict[int | None, int] = {}

    def contents(self, reply: Reply) -> list[dict[int, Array]]:
        """What the first launch left in the written tensors, and the second too if that has to be judged."""
        first: dict[int, Array] = {}
        second: dict[int, Array] = {}
        for number, slot in self._slots.items():
            if slot[0] in self._staged.op.written:
                launches = Launches(self._staged, slot, reply, elements(self._staged, slot, "first"))
                self._check_launches(number, launches)
                first[number], second[number] = launches.first, launches.second
        digest = xxhash.xxh3_128()
        for bits in first.values():
            digest.update(bits.view(np.uint8).data)
        self._result.digests.outputs = digest.hexdigest()
        contract = self._criteria.contract
        return [first, second] if self._result.varies and not (contract and contract.deterministic) else [first]

    def _check_launches(self, number: int, launches: Launches) -> None:
        """Elements that were never written become zero, which is what unused device memory mostly holds."""
        slot, contract, result = self._slots[number], self._criteria.contract, self._result
        tensor, first, second = self._staged.tensors[slot], launches.first, launches.second
        # A storage of more dimensions than the view has a private format, in which the view says nothing of gaps.
        if len(tensor.placement.storage) <= max(tensor.rank, 1):
            result.findings += filter(None, [launches.gap_finding()])
        unwritten, varying = launches.unwritten_and_varying()
        name, held = slot_text(slot), Held(tensor.dtype, tensor.shape, first)
        if unwritten is not None:
            finding = self._diagnosed("never_written", name, held, unwritten, first)
            (result.findings if contract else result.warnings).append(finding)
            first[unwritten] = second[unwritten] = 0
            self._unwritten[number] = int(np.count_nonzero(unwritten))
        if varying is not None:
            result.varies = True
            if contract and contract.deterministic:
                result.findings.append(self._diagnosed("not_deterministic", name, held, varying, first, second=second))

    def judge(
        self, goldens: Goldens, outcomes: Sequence[Outcome], decider: str, wider: Wider | None, witness: Any
    ) -> None:
        """`wider` gives the goldens of a run at higher precision, where meeting those would do as well."""
        result, due = self._result, len(goldens.results)
        given = len(outcomes[0].results)
        if not given:
            raise Settled("golden", "the executor's after_call returned no result to compare")
        if given != due:
            message = f"the executor gives {plural(given, 'result')} and {plural(due, 'golden')}"
            result.warnings.append(Finding("not_compared", f"{message}, so only {min(given, due)} could be compared"))
        for launch, outcome in enumerate(outcomes):
            compared, totals = self._all_compared(goldens, outcome, wider)
            for source, one in zip(outcome.sources, compared, strict=False):
                if witness is not None and source is not None and not launch:
                    witness.judged(self._slots[source], *one.actual[:2], one.piece, one.ours.tolerance)
            findings = [
                self._finding(outcome, index, one, decider, launch)
                for index, one in enumerate(compared)
                if one.objection is not None
            ]
            if not launch or findings:
                result.metrics = totals.metrics()
                self._note_ours(outcome, compared, decider, bool(findings))
            if findings:
                # Where they are a failure themselves, elements that were never written explain the wrong values.
                explained = any(finding.kind == "never_written" for finding in result.findings)
                result.findings[:0] = [] if explained else findings[:3]
                return
        if any(len(golden.bits) for golden in goldens.results):
            self._note_vacuous(goldens.results[:given])

    def _all_compared(self, goldens: Goldens, outcome: Outcome, wider: Wider | None) -> tuple[list[Compared], Totals]:
        totals, indices = Totals(), range(min(len(outcome.results), len(goldens.results)))
        compared = [self._compared(goldens, outcome, index, totals) for index in indices]
        failing = [index for index in indices if compared[index].objection is not None]
        # Many executors round every step to the inputs' dtype, and a kernel must not fail for being more precise.
        if not failing or not all(compared[index].actual.dtype.is_inexact for index in failing):
            return compared, totals
        if wider is None or (results := wider()) is None:
            return compared, totals
        chosen = [results[index] if index in failing else golden for index, golden in enumerate(goldens.results)]
        second = self._all_compared(replace(goldens, results=chosen), outcome, None)
        if any(one.objection is not None for one in second[0]):
            return compared, totals
        message = "the result meets the golden only where that is computed from inputs of a wider dtype"
        self._result.warnings += [Finding("standard", message)] * all(
            w.message != message for w in self._result.warnings
        )
        return second

    def _compared(self, goldens: Goldens, outcome: Outcome, index: int, totals: Totals) -> Compared:
        actual, golden = outcome.results[index], goldens.results[index]
        if [n for n in actual.shape if n != 1] != [n for n in golden.shape if n != 1] and (
            len(actual.bits) or len(golden.bits)
        ):
            shapes = f"{list(actual.shape)}, and its golden {list(golden.shape)}"
            raise Settled("golden", f"the executor gives {self._name(outcome, index)} the shape {shapes}")
        compared = compare(actual, golden, goldens.wider[index] if goldens.wider else None, self._criteria, totals)
        if outcome.objections is not None:
            compared.objection, compared.bad = outcome.objections[index], compared.ours.bad
        return compared

    def _name(self, outcome: Outcome, index: int) -> str:
        source = outcome.sources[index]
        return f"result{index}" if source is None else slot_text(self._slots[source])

    def _finding(self, outcome: Outcome, index: int, one: Compared, decider: str, launch: int) -> Finding:
        name = self._name(outcome, index)
        verdict = f"{name} fails {decider}: {one.objection}" if one.objection else ""
        if one.bad is None:
            finding = Finding("values", verdict, "standard")
        else:
            finding = self._diagnosed("values", name, one.actual, one.bad, one.expected, one.ours.worst)
            finding.message += f"\n{verdict}" * bool(verdict)
        if count := self._unwritten.get(outcome.sources[index]):
            finding.message += f"\n{count:,} of its elements were never written, and were taken as 0."
        finding.message += "\nThis was the second launch. The first passed." * launch
        return finding

    def _note_ours(self, outcome: Outcome, compared: Sequence[Compared], decider: str, failed: bool) -> None:
        if decider == OURS:
            return
        wrong = [index for index, one in enumerate(compared) if one.ours.bad is not None]
        detail = f"{self._name(outcome, wrong[0])} is outside its allowance" if wrong else ""
        self._result.standard = StandardResult(OURS, not wrong, "; ".join(filter(None, (detail, f"{decider} decided"))))

    def _note_vacuous(self, goldens: Sequence[Held]) -> None:
        if not any(golden.bits.view(np.uint8).any() for golden in goldens):
            filling = "zero"
        elif all(golden.dtype.is_inexact and np.isnan(golden.dtype.decode(golden.bits)).all() for golden in goldens):
            filling = "NaN"
        else:
            return
        if not (self._criteria.accuracy and self._criteria.accuracy.name in standards.DISTRIBUTION):
            self._result.warnings.append(Finding("vacuous", f"an output that is all {filling} would pass this case"))

    def _diagnosed(
        self,
        kind: str,
        name: str,
        held: Held,
        bad: Array,
        expected: Array,
        worst: Sequence[Mismatch] = (),
        second: Array | None = None,
    ) -> Finding:
        """The golden cannot be run again on other inputs, so the diagnosis is shown the result alone."""
        contract, tensor = self._criteria.contract, Tensor(held.dtype, held.shape)
        op = recorded(Prototype(self._staged.op.name, (Parameter(name, "aclTensor*"),)), [name])
        op = replace(op, precision=contract.precision if contract else "accumulates")
        with contextlib.closing(Arena()) as arena:
            alone = Staged(arena, op, Call({name: tensor}, tensor), "")
            where = (alone, self._target.chip, (name, None), held.shape)
            return diagnose([Evidence(kind, *where, bad, held.bits, lambda: expected, worst, second)])
