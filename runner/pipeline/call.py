"""Takes one call of a case from its description to its verdict."""

import cmath
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

from ...cases.model import Settled, Step
from ...executors.contract.expectation import Expectation, expect
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override, last
from ...executors.contract.prototype import Prototype
from ...executors.contract.reference import GoldenError
from ...golden.conversion import fits
from ...golden.dtypes import DType
from ...golden.standards import atk as atk_standards
from ...golden.standards.cann import OURS, STANDARDS
from ...golden.targets import Target
from ...reports.results import (
    ERROR_KINDS,
    FAILURE_KINDS,
    MEMORY_KINDS,
    SKIP_KINDS,
    VALUE_KINDS,
    Expected,
    Finding,
    Result,
    RunInfo,
    Verdict,
)
from ..device import statuses
from ..device.install import Install
from ..device.protocol import REFUSED_DIRECTLY, Reply
from ..judge.memory import judge_damage
from ..judge.values import CaseError, Judge, Judgement, Policy, is_nonfinite
from ..node import host
from ..node.card import Cards
from ..node.headers import HeaderError, installed_prototype
from ..options import NO_BACKEND, Settings
from ..staging import Staged, call_bytes
from .cache import Cache, cache_key
from .through_torch import as_backend_sends

_BASE_TIMEOUT, _BYTES_A_SECOND = 60.0, 10e6
_ARENA_KEPT = 512 << 20
# More than any card has, so the size is garbage and not a lack of memory.
_LARGEST_WORKSPACE = 1 << 40
_EXPECTED: dict[str, Expected] = {"values": "values", "refused": "refusal", "outside": "outside"}
NEEDS_NONFINITE = "the device saturates, and the case needs infinity or NaN"
_KIND_OF_STAGE = {
    "missing": "not_supported",
    "not_exercised": "not_exercised",
    "out_of_memory": "out_of_memory",
    "harness": "harness",
    "killed": "harness",
    "died": "crash",
    "device_fault": "crash",
    "timeout": "timeout",
}


@dataclass(frozen=True)
class _Refusal(Expectation):
    message: str | None = None


class Clock:
    def __init__(self, times: dict[str, float]) -> None:
        self._times, self._last = times, time.perf_counter()

    def lap(self, part: str) -> None:
        now = time.perf_counter()
        self._times[part], self._last = self._times.get(part, 0.0) + now - self._last, now


@dataclass
class Stepper:
    settings: Settings
    target: Target
    cards: Cards
    cache: Cache | None
    install: Install | None
    workers: int
    info: RunInfo  # gains each operator's library and prototype as it is met
    witness: Any = None  # is told of each launch, and of each golden that an ATK executor gives
    _headers: dict[str, Prototype | None] = field(default_factory=dict, init=False)

    def run(self, step: Step, key: str, overrides: Sequence[Override], result: Result) -> None:
        """Fills `result`. `key` seeds the data."""
        first = step.call.members(*step.op.tensors[:1])
        result.op, result.shapes = step.op.name, str(step.call)
        overrides = self.applying(overrides, step.op.name, first[0].dtype if first else None, result)
        with self.settling(result, overrides):
            step = as_backend_sends(step, self.settings.backend, self.target, overrides)
            expectation = self.expectation(step, overrides)
            result.expected = _EXPECTED.get(expectation.outcome, "disputed")
            self.prototype(step.op.name, step.op)
            with self.memory(self._memory_needed(step)):
                self._call(step, key, expectation, overrides, result)

    def applying(self, overrides: Sequence[Override], op: str, dtype: DType | None, result: Result) -> list[Override]:
        """Notes them in `result`, with the dtype."""
        own = [override for override in overrides if override.applies(op, dtype, self.target)]
        result.dtype, result.overrides = dtype.name if dtype else None, [override.reason for override in own]
        return own

    @contextmanager
    def settling(self, result: Result, overrides: Sequence[Override]) -> Iterator[None]:
        """Gives `result` its verdict, however the work inside ends."""
        try:
            yield
        except Settled as settled:
            result.findings = [settled.finding]
        except host.NoMemoryError as error:
            result.findings = [Finding("too_large", str(error))]
        except MemoryError:
            result.findings = [Finding("out_of_memory", "the host ran out of memory")]
        except CaseError as error:
            result.findings = [Finding("case", str(error))]
        except GoldenError as error:
            result.findings = [Finding("golden", str(error))]
        _conclude(result, {override.ignore for override in overrides})

    @contextmanager
    def memory(self, nbytes: int) -> Iterator[None]:
        with host.memory_for(nbytes, self.workers):
            try:
                yield
            finally:
                self.cards.arena.trim(_ARENA_KEPT)

    def prototype(self, name: str, contract: Operator | None) -> Prototype | None:
        """That of the installed header, else the contract's. Where the two disagree, a call would pass garbage."""
        if name not in self._headers:
            try:
                self._headers[name] = installed_prototype(self.install, name) if self.install else None
            except HeaderError as error:
                raise Settled("harness", str(error), "prototype") from None
            if self._headers[name] is not None:
                self.info.prototypes[name] = str(self._headers[name])
        installed = self._headers[name]
        if installed and contract and not installed.is_called_like(contract.prototype):
            both = f"The header has {installed}\nThe contract has {contract.prototype}"
            message = f"{name} was not called: its prototype in the installed header is not the contract's\n{both}"
            raise Settled("harness", message, "prototype")
        return installed or (contract.prototype if contract else None)

    @staticmethod
    def refusal(message: str | None, status: int | None = None) -> Expectation:
        return _Refusal("refused", "the case says so", None if status is None else frozenset([status]), message=message)

    def expectation(self, step: Step, overrides: Sequence[Override]) -> Expectation:
        expectation = expect(step.op, step.call, self.target, overrides)
        if expectation.outcome == "absent":
            raise Settled("not_supported", expectation.reason)
        if step.status is None and expectation.outcome == "refused":
            if not expectation.everywhere:
                raise Settled("not_supported", expectation.reason)
            advice = 'If that is meant, add "expect": {"status": "per-contract"}.'
            raise Settled("case", f"the call is invalid: {expectation.reason}. {advice}")
        if step.status in (None, "per-contract"):
            return expectation
        if step.status == 0:
            return replace(expectation, outcome="values")
        return self.refusal(step.message, step.status if isinstance(step.status, int) else None)

    def _memory_needed(self, step: Step) -> int:
        inputs, outputs = call_bytes(step.op, step.call)
        limit = self.settings.max_case_bytes
        if limit is not None and inputs + outputs > limit:
            size = f"{inputs + outputs:,} bytes of inputs and outputs"
            raise Settled("too_large", f"its size, {size}, is over --max-case-bytes {limit:,}")
        expanded = sum(t.size * t.dtype.itemsize for t in step.call.members(*step.op.tensors) if not t.is_contiguous)
        on_host = self.info.simulated or self.settings.backend == "torch"
        return inputs + outputs * (1 + bool(step.op.in_place)) + expanded + (inputs + outputs) * on_host + outputs // 2

    def _call(self, step: Step, key: str, expected: Expectation, overrides: Sequence[Override], result: Result) -> None:
        clock = Clock(result.times)
        staged = Staged(self.cards.arena, step.op, step.call, key)
        result.digests.inputs = staged.digest
        if expected.launches and self.target.saturates and holds_nonfinite(staged):
            raise Settled("not_supported", NEEDS_NONFINITE)
        policy = self._policy(step, overrides)
        judge = Judge(staged, self.target, policy) if expected.launches else None
        if judge and step.answers:
            judge.check_answers(step.answers)
        clock.lap("inputs")
        if self.settings.backend == NO_BACKEND:
            if judge is None:
                raise Settled("not_exercised", "the call is to be refused, so it has no golden")
            result.digests.golden = judge.golden_digest()
            clock.lap("golden")
            return

        remembered = remembered_as = None
        if judge and self.cache:
            standard = (self.settings.standard, step.accuracy)
            remembered_as = cache_key(
                step.op.name, staged.digest, policy.rtol, standard, self.target.candidates, self.target.saturates
            )
            remembered = self.cache.get(remembered_as)
        reply = self.launch(staged, expected, clock, result, judge if remembered is None else None)
        if judge is None or reply.stage == "refused":
            return

        result.digests.outputs = judge.output_digest()
        result.cached = remembered is not None and remembered[0] == result.digests.outputs
        judgement = remembered[1] if remembered and result.cached else judge.compare()
        if judge.golden_is_nonfinite and not result.findings:
            raise Settled("not_supported", NEEDS_NONFINITE)
        if not judge.golden_is_nonfinite:
            found, result.varies = judge.findings(reply)
            result.findings[:0] = found
        _record(judgement, result)
        result.checks = [kind for kind in (*result.checks, *VALUE_KINDS) if kind not in reply.unchecked]
        if self.cache and remembered_as and not result.cached and not result.findings:
            self.cache.put(remembered_as, result.digests.outputs, judgement)
        clock.lap("compare")

    def launch(
        self, staged: Staged, expected: Expectation, clock: Clock, result: Result, judge: Judge | None = None
    ) -> Reply:
        """Makes the call, and judges all but its values."""
        if self.witness is not None:
            self.witness.launching(staged, expected)
        reply = self._launch(staged, judge, 2 if expected.launches else 0, clock, result)
        _check_stage(reply, expected)
        refused = reply.stage == "refused"
        result.checks = ["status", *(MEMORY_KINDS if expected.launches or refused else ())]
        result.findings, result.warnings = judge_damage(reply.damage, self.target, refused)
        result.findings[:0] = _status_findings(reply, expected)
        result.warnings += [Finding("not_exercised", note) for note in sorted(reply.notes)]
        if expected.outcome == "unsettled" and not refused:
            message = f"the call was accepted and not launched, since it has no right values: {expected.reason}"
            result.warnings.append(Finding("not_launched", message))
        if refused and isinstance(expected, _Refusal) and expected.message and expected.message not in reply.message:
            message = f'the refusal was to say "{expected.message}", but {reply.message}'
            # Not every install has words for its refusals.
            has_words = "\n" in reply.message
            (result.findings if has_words else result.warnings).append(Finding("status", message, "other_message"))
        return reply

    def _policy(self, step: Step, overrides: Sequence[Override]) -> Policy:
        """--standard outranks a project's own tolerance, and that outranks the standard of an ATK case."""
        policy, named = Policy(last(overrides, "rtol")), self.settings.standard
        standard = STANDARDS.get(named or OURS)
        if named is None and policy.rtol is None and step.accuracy is not None:
            standard = atk_standards.factory(step.accuracy)
        return policy if standard is None else replace(policy, standard=standard, standard_decides=True)

    def _launch(self, staged: Staged, judge: Judge | None, launches: int, clock: Clock, result: Result) -> Reply:
        """The golden is computed while the device works."""
        process = self.cards.process()
        result.card = self.cards.card
        process.send(staged.request(launches))
        nbytes = sum(buffer.nbytes for buffer in staged.buffers)
        clock.lap("device")
        trouble = None
        try:
            if judge is not None:
                judge.prepare()
        except Exception as error:
            trouble = error
        clock.lap("golden")
        reply = process.receive(self.settings.timeout or round(_BASE_TIMEOUT + nbytes / _BYTES_A_SECOND))
        clock.lap("device")
        result.status, result.workspace = reply.status, reply.workspace
        if reply.launched:
            result.times["launch"] = reply.launch_seconds
        if reply.kernel_seconds is not None:
            result.times["kernel"] = reply.kernel_seconds
        result.signal = reply.signal
        if reply.library:
            self.info.libraries.setdefault(staged.op.name, reply.library)
        if trouble is not None and reply.stage == "done":
            raise trouble
        return reply


def holds_nonfinite(staged: Staged) -> bool:
    """Also where a scalar would become infinite in the tensor's dtype."""
    lead = staged.call.lead.dtype
    for scalar in staged.call.members(*staged.op.scalars):
        if not cmath.isfinite(scalar.value) or (lead.is_inexact and not fits(scalar.value.real, lead)):
            return True
    return any(is_nonfinite(staged.tensors[slot].dtype, bits) for slot, bits in staged.inputs.items())


def _check_stage(reply: Reply, expected: Expectation) -> None:
    """Raises unless the call was accepted or refused in good order."""
    if reply.stage == "died" and REFUSED_DIRECTLY in reply.message:
        raise Settled("not_exercised", f"torch_npu did not survive a call that CANN refuses: {reply.message}")
    if reply.stage == "refused" and reply.status in statuses.BROKEN_INSTALL:
        raise Settled("harness", f"the install is incomplete: {reply.message}")
    if reply.stage == "out_of_memory" and (reply.workspace or 0) > _LARGEST_WORKSPACE:
        raise Settled("status", f"phase 1 asked for a workspace of {reply.workspace:,} bytes", "absurd_workspace")
    if reply.stage not in ("done", "refused"):
        kind = "timeout" if reply.status in statuses.TIMEOUTS else _KIND_OF_STAGE[reply.stage]
        raise Settled(kind, reply.message, reply.stage if kind == "crash" else None)


def _status_findings(reply: Reply, expected: Expectation) -> list[Finding]:
    wanted = " or ".join(map(statuses.describe, sorted(expected.statuses or ()))) or "a refusal"
    if reply.stage == "done":
        message = f"the call was accepted, expected {wanted}: {expected.reason}. It was not launched."
        return [Finding("status", message, "wrongly_accepted")] if expected.outcome == "refused" else []
    if reply.launched:
        return [Finding("status", f"the same call was refused the second time: {reply.message}", "refused_again")]
    if expected.outcome == "values":
        return [Finding("status", f"a valid call was refused: {reply.message}", "wrongly_refused")]
    if reply.status is None:
        return []  # older releases of torch_npu do not give the number
    if expected.outcome == "refused" and expected.statuses and reply.status not in expected.statuses:
        return [Finding("status", f"expected {wanted}, as {expected.reason}, but {reply.message}", "other_status")]
    if not statuses.is_refusal(reply.status) and reply.status not in (expected.statuses or ()):
        return [Finding("status", f"this is no clean refusal: {reply.message}", "other_status")]
    return []


def _record(judgement: Judgement, result: Result) -> None:
    result.digests.golden, result.metrics, result.standard = (
        judgement.golden_digest,
        judgement.metrics,
        judgement.standard,
    )
    result.warnings = [*result.warnings, *judgement.warnings]


def _conclude(result: Result, ignored: set[str | None]) -> None:
    result.warnings = [*result.warnings, *(finding for finding in result.findings if finding.kind in ignored)]
    result.findings = [finding for finding in result.findings if finding.kind not in ignored]
    result.checks = [kind for kind in result.checks if kind not in ignored]
    if result.expected == "outside" and any(finding.kind in FAILURE_KINDS for finding in result.findings):
        summary = result.findings[0].message.split("\n")[0]
        result.warnings += result.findings
        result.findings = [Finding("outside_contract", f"the contract promises nothing for this call, and {summary}")]
    result.verdict = verdict_of(result.findings)


def verdict_of(findings: Sequence[Finding]) -> Verdict:
    if not findings:
        return "pass"
    kind = findings[0].kind
    if kind in ERROR_KINDS:
        return "error"
    if kind in SKIP_KINDS:
        return "skip"
    return "crash" if kind == "crash" else "timeout" if kind == "timeout" else "fail"
