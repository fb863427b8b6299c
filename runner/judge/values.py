"""Judges the values of one call's two launches against its golden, whoever gave that."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from ...common.text import plural
from ...executors.contract.call import Slot, slot_text
from ...executors.contract.operator import Operator
from ...golden.dtypes import BOOL, Array
from ...golden.errors import Totals
from ...golden.layout import PLAIN_FORMATS
from ...golden.standards.cann import CURRENT_REVISION, OURS
from ...golden.standards.policy import Policy
from ...golden.targets import Target
from ...reports.results import Finding, Metrics, StandardResult
from ..device.protocol import Reply
from ..staging import Staged
from .comparing import Compared, compare, golden_bits, pieces_for
from .contract_golden import ContractGolden
from .diagnosis import Evidence, diagnose
from .golden import Golden, Output
from .launches import Launches, did_nothing
from .memory import shared_damage

_MOST_OF_A_KIND = 3


@dataclass
class Judgement:
    """What follows from the golden and the first launch's outputs alone, and so may be cached."""

    golden_digest: str | None
    metrics: Metrics
    standard: StandardResult | None = None
    warnings: list[Finding] = field(default_factory=list)


@dataclass(frozen=True)
class Criteria:
    target: Target
    policy: Policy
    contract: Operator | None  # without one, the operator is given the benefit of the doubt
    may_vary: bool  # then the second launch must meet the golden too


class Judge:
    """`judgement` may be left out where the cache has it, and otherwise comes before `value_findings`."""

    def __init__(self, staged: Staged, reply: Reply, golden: Golden, criteria: Criteria) -> None:
        self._staged, self._reply, self._golden, self._criteria = staged, reply, golden, criteria
        self.launches = {slot: Launches(staged, slot, reply, golden.extent(slot)) for slot, _ in staged.outputs()}
        self.outputs_digest = golden.digest_outputs(self.launches)
        self.varies = any(launches.varying is not None for launches in self.launches.values())
        self._warnings: list[Finding] = []
        self._outputs: dict[Slot, Output] | None = None
        self._compared: dict[Slot, Compared] = {}

    @property
    def _is_contracts_own_call(self) -> bool:
        return self._staged.op is self._criteria.contract

    def _read_outputs(self) -> dict[Slot, Output]:
        if self._outputs is None:
            self._outputs = {output.slot: self._as_truths(output) for output in self._golden.outputs(self.launches)}
        return self._outputs

    def _as_truths(self, output: Output) -> Output:
        """Off the 950, true + true is stored as the byte 2, which every reader takes for true."""
        contract = self._criteria.contract
        if output.dtype is not BOOL or (contract is not None and contract.precision in ("moves", "exact")):
            return output
        stored = output.bits.view(np.uint8)
        written = stored if output.unwritten is None else stored[~output.unwritten]
        if written.max(initial=0) > 1:
            self._warn("bool_byte", f"{slot_text(output.slot)} holds true as the byte {written.max()}, and not as 1")
        second = output.second and self._as_truths(output.second)
        return replace(output, bits=(stored != 0).view(output.bits.dtype), second=second)

    def _warn(self, kind: str, message: str) -> None:
        if Finding(kind, message) not in self._warnings:
            self._warnings.append(Finding(kind, message))

    def judgement(self) -> Judgement:
        outputs = list(self._read_outputs().values())
        if self._golden.is_met_exactly():
            totals = Totals(elements=sum(len(output.bits) for output in outputs))
        else:
            self._compared, totals = self._compare(outputs)
        digest = self._golden.digest()
        if totals.elements:
            for filling in self._golden.survey.passing_fillings:
                self._warn("vacuous", f"an output that is {filling} would pass this case")
        self._warn_of_leeway()
        return Judgement(digest, totals.metrics(), self._other_verdict(), list(self._warnings))

    def _compare(self, outputs: list[Output]) -> tuple[dict[Slot, Compared], Totals]:
        contract, policy, totals = self._criteria.contract, self._criteria.policy, Totals()
        compared = compare(outputs, self._golden.pieces(), contract, policy, totals)
        if lowered := self._lowered(compared):
            totals = Totals()
            outputs = [lowered.get(output.slot, output) for output in outputs]
            return compare(outputs, self._golden.pieces(), contract, policy, totals), totals
        failing = [slot for slot, one in compared.items() if one.fails]
        # A kernel must not fail for being more precise than its golden.
        if failing and (pieces := self._golden.more_precise(failing)) is not None:
            precise_totals = Totals()
            precisely = compare(outputs, pieces, contract, policy, precise_totals)
            if not any(one.fails for one in precisely.values()):
                why = "the result meets the golden only where that is computed from inputs of a wider dtype"
                self._warn("standard", why)
                return precisely, precise_totals
        return compared, totals

    def _lowered(self, compared: dict[Slot, Compared]) -> dict[Slot, Output]:
        """The outputs that would pass, but were computed at a lower precision than their contract allows."""
        if not (isinstance(self._golden, ContractGolden) and self._criteria.policy.is_ours):
            return {}
        coarse = [one.output for one in compared.values() if not one.fails and one.ours.tight_used > 1]
        return {output.slot: strict for output in coarse if (strict := self._golden.if_lowered(output))}

    def _warn_of_leeway(self) -> None:
        if unjudged := sum(one.ours.unjudged for one in self._compared.values()):
            self._warn("unspecified", f"{unjudged:,} elements differ where the contract promises no value")
        for slot, one in self._compared.items():
            if one.ours.bad is None and one.ours.tight_used > 1:
                times = f"{one.ours.tight_used:.2g} times the tight float32 tier"
                self._warn("precision", f"the error of {slot_text(slot)} is {times}")
                break

    def _other_verdict(self) -> StandardResult:
        """Ours where a standard decides, and that of CANN's current standard where ours does."""
        policy = self._criteria.policy
        wrong = [one for one in self._compared.values() if one.ours.bad is not None]
        if not policy.is_ours:
            detail = f"{slot_text(wrong[0].output.slot)} is outside its allowance; " if wrong else ""
            return StandardResult(OURS, not wrong, f"{detail}{policy.decider} decided")
        standards = [one.standard for one in self._compared.values() if one.standard]
        objections = [objection for standard in standards if (objection := standard.objection())]
        objections += ["the values differ" for one in wrong if one.standard is None]
        return StandardResult(CURRENT_REVISION, not objections, objections[0] if objections else "")

    def launch_findings(self) -> tuple[list[Finding], list[Finding]]:
        """The findings and the warnings that need no golden."""
        contract = self._criteria.contract
        unwritten, varying, gaps = [], [], []
        filled = self._staged.op.filled(self._staged.call)
        for slot, launches in self.launches.items():
            if self._has_known_gaps(launches) and (finding := launches.gap_finding()):
                gaps.append(finding)
            if slot[0] not in filled:
                continue
            if launches.unwritten is not None:
                unwritten.append(self._launch_evidence("never_written", slot, launches.unwritten))
            must_repeat = contract is not None and contract.deterministic and slot[0] not in contract.partly_written
            if launches.varying is not None and must_repeat:
                varying.append(self._launch_evidence("not_deterministic", slot, launches.varying))
        gaps += shared_damage(self._staged, self._reply)
        findings = [*_diagnosed(varying), *gaps[:_MOST_OF_A_KIND]]
        if contract is None and (self._golden.has_values or not did_nothing(self._staged, self.launches.values())):
            return findings, _diagnosed(unwritten)
        return [*_diagnosed(unwritten), *findings], []

    def _has_known_gaps(self, launches: Launches) -> bool:
        """Where an executor gives a storage more dimensions than its view, the format is a private one."""
        tensor = launches.tensor
        if not self._golden.has_values and tensor.format in PLAIN_FORMATS:
            return True
        return self._is_contracts_own_call or len(tensor.placement.storage) <= max(tensor.rank, 1)

    def value_findings(self) -> list[Finding]:
        """Elements that were never written have a finding of their own, and excuse no others."""
        outputs = self._read_outputs().values()
        shapes = [finding for output in outputs if (finding := self._shape_finding(output))]
        unchanged, wrong, objections, remarks = [], [], [], []
        for compared in filter(None, map(self._failing_launch, outputs)):
            output, mask = compared.output, compared.wrong
            if mask is None:
                objections.append(Finding("values", "\n".join(_remarks(compared)), "standard"))
            elif output.slot in self.launches and self.launches[output.slot].are_unchanged(mask):
                unchanged.append(self._evidence("never_written", output, mask, compared))
            else:
                wrong.append(self._evidence("values", output, mask, compared))
                remarks += _remarks(compared)
        # A wrong shape comes first, since it explains the rest.
        return [*shapes, *_diagnosed(unchanged), *_diagnosed(wrong, remarks), *objections[:_MOST_OF_A_KIND]]

    def _failing_launch(self, output: Output) -> Compared | None:
        first = self._compared.get(output.slot)
        if first is not None and first.fails and (written := self._of_written_elements(first)).fails:
            return written
        if output.second is None:
            return None
        # Where equal bits are due, `not_deterministic` has said it. Elsewhere that may be no more than rounding.
        if output.tolerance is None and not self._criteria.may_vary:
            return None
        second = self._compare_alone(replace(output.second, remarks=("This was the second launch. The first passed.",)))
        if second.fails and (written := self._of_written_elements(second)).fails:
            return written
        return None

    def _compare_alone(self, output: Output) -> Compared:
        return self._compare([output])[0][output.slot]

    def _of_written_elements(self, compared: Compared) -> Compared:
        """As if the elements that were never written held their golden."""
        output = compared.output
        if output.unwritten is None:
            return compared
        bits = np.where(output.unwritten, self._expected(output), output.bits)
        # A comparator has seen the unwritten elements, and cannot be asked again.
        return self._compare_alone(replace(output, bits=bits, unwritten=None, has_comparator=False))

    def _shape_finding(self, output: Output) -> Finding | None:
        if output.slot not in self.launches:
            return None
        found = self._reply.shapes.get(self._staged.positions[output.slot], output.shape)
        if found == output.shape:
            return None
        message = f"{slot_text(output.slot)} has the shape {list(found)}, expected {list(output.shape)}"
        return Finding("values", message, "shape")

    def _expected(self, output: Output) -> Array:
        expected = np.empty_like(output.bits)
        for _, piece in pieces_for([output], self._golden.pieces()):
            expected[piece.start : piece.start + len(piece.golden)] = golden_bits(output, piece)
        return expected

    def _launch_evidence(self, kind: str, slot: Slot, mask: Array) -> Evidence:
        launches = self.launches[slot]
        shape = self._golden.shapes[slot] if self._is_contracts_own_call else launches.tensor.shape
        output = Output(slot, launches.tensor.dtype, shape, launches.first, self._golden.tolerances.get(slot))
        evidence = self._evidence(kind, output, mask)
        evidence.second = launches.second
        return evidence

    def _evidence(self, kind: str, output: Output, mask: Array, compared: Compared | None = None) -> Evidence:
        """Only a contract's golden can be run again on other inputs, to explain what is wrong."""
        contract = self._criteria.contract
        return Evidence(
            kind=kind,
            staged=self._staged if self._is_contracts_own_call else None,
            chip=self._criteria.target.chip,
            slot=output.slot,
            shape=output.shape,
            bad=mask,
            actual=output.bits,
            expected=partial(self._expected, output),
            worst=compared.ours.worst if compared else (),
            dtype=output.dtype,
            exact=contract.is_exact(output.dtype) if contract else not output.dtype.is_inexact,
        )


def _remarks(compared: Compared) -> list[str]:
    output = compared.output
    objection = [f"{slot_text(output.slot)} fails {compared.objection}"] if compared.objection else []
    broken = [
        f"in {plural(int(np.count_nonzero(breaking)), 'element')}, {slot_text(output.slot)} breaks {words}"
        for words, breaking in compared.ours.broken.items()
    ]
    return [*objection, *broken, *output.remarks]


def _diagnosed(evidence: list[Evidence], remarks: Sequence[str] = ()) -> list[Finding]:
    if not evidence:
        return []
    finding = diagnose(evidence)
    finding.message = "\n".join([finding.message, *remarks[:_MOST_OF_A_KIND]])
    finding.extent = sum(int(np.count_nonzero(one.bad)) for one in evidence)
    finding.tensors = [slot_text(one.slot) for one in evidence]
    return [finding]
