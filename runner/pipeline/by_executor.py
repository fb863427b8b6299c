"""Takes an ATK case through its own executors, from its description to its verdict."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

from ...cases.atk.model import AtkCase
from ...cases.model import Case, Settled
from ...common.text import suggest
from ...executors.contract.expectation import VALUES, Expectation, broken_rules, expect, is_invalid_everywhere
from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override, last
from ...executors.contract.prototype import Prototype, parse_prototype
from ...executors.contract.registry import entries, find_operator
from ...golden.dtypes import DType
from ...golden.standards import atk as standards
from ...golden.standards.cann import OURS, STANDARDS
from ...reports.results import MEMORY_KINDS, VALUE_KINDS, Finding, Result
from ..atk.binding import Bound, bind, inferred_prototype
from ..atk.comparing import Criteria
from ..atk.judging import ExecutorJudge
from ..atk.messages import COPIES_TO_CHECK, COPIES_TO_RUN, Compute, Goldens, Held, Launched, Plan, Planned
from ..atk.process import ExecutorProcess
from ..device.protocol import Request
from ..judge.values import is_nonfinite
from ..node import host
from ..options import NO_BACKEND
from ..staging import Staged
from .call import NEEDS_NONFINITE, Clock, Stepper, holds_nonfinite

# ATK's own limit for a task.
_EXECUTOR_SECONDS = 650.0
_INFERRED = "no header declares {}, so the types of its arguments were taken from the case file, as ATK takes them"


@dataclass
class _Run:
    case: AtkCase
    overrides: Sequence[Override]
    result: Result
    clock: Clock


class AtkRunner:
    def __init__(self, stepper: Stepper) -> None:
        self._stepper, self._settings = stepper, stepper.settings
        self._process = ExecutorProcess()
        self._timeout = self._settings.timeout or _EXECUTOR_SECONDS
        self._present: set[str] = set()
        self._absent: dict[str, str] = {}

    def takes(self, case: Case) -> bool:
        """The other ATK cases are served by their operator's contract."""
        if case.atk is None or self._settings.backend not in ("aclnn", NO_BACKEND):
            return False
        if case.atk.modules or not case.by_contract:
            return True
        if not (case.atk.has_built_in_golden and case.atk.name) or case.atk.expected_error:
            return False
        step = case.steps(self._stepper.target)[0]
        return is_invalid_everywhere(broken_rules(step.op, step.call))

    def run(self, case: Case, overrides: Sequence[Override], result: Result) -> Result:
        atk, stepper = case.atk, self._stepper
        assert atk is not None
        tensors = (member for one in atk.arguments for member in one.members if member.kind == "tensor")
        dtype = next((member.dtype for member in tensors if isinstance(member.dtype, DType)), None)
        overrides = stepper.applying(overrides, case.op, dtype, result)
        result.expected = "values" if atk.expected_error is None else "refusal"
        run, on_device = _Run(atk, overrides, result, Clock(result.times)), self._settings.backend != NO_BACKEND
        with stepper.settling(result, overrides):
            if on_device:
                self._check_present(atk)
            limit = self._settings.max_case_bytes
            if limit is not None and case.input_bytes > limit:
                size = f"{case.input_bytes:,} bytes of inputs"
                raise Settled("too_large", f"its size, {size}, is over --max-case-bytes {limit:,}")
            with stepper.memory(case.input_bytes * (COPIES_TO_RUN if on_device else COPIES_TO_CHECK)):
                goldens = self._goldens(run, on_device)
                if on_device:
                    with stepper.memory(goldens.nbytes * COPIES_TO_RUN):
                        self._call(run, goldens)
        return result

    def close(self) -> None:
        self._process.close()

    def _check_present(self, case: AtkCase) -> None:
        """Before any time is spent on a golden."""
        if not case.op:
            raise Settled("not_supported", 'the case has no "aclnn_name", so it is for another of ATK\'s back ends')
        if case.op not in self._present and case.op not in self._absent:
            cards = self._stepper.cards
            process = cards.process()
            cards.arena.reserve(0)
            process.send(Request(case.op, [], [], 0, cards.arena.size))
            reply = process.receive(self._timeout)
            if reply.stage == "missing":
                # Without the prefix that all share, only a real misspelling comes close.
                others = [name.removeprefix("aclnn") for name in entries() if name != case.op]
                hint = suggest(case.op.removeprefix("aclnn"), others)
                self._absent[case.op] = f"{reply.message}.{hint}" if hint else reply.message
            elif reply.stage == "done":
                self._present.add(case.op)
        if case.op in self._absent:
            raise Settled("not_supported", self._absent[case.op])

    def _compute(self, case: AtkCase, wider: bool) -> Goldens:
        settings, free = self._settings, host.available_memory()
        self._process.load(case.file, case.modules, self._timeout)
        request = Compute(case, settings.seed, settings.backend == NO_BACKEND, wider, settings.max_case_bytes, free)
        return self._process.ask(request, self._timeout, "computing the golden")

    def _wider(self, case: AtkCase) -> list[Held] | None:
        with contextlib.suppress(Settled):
            return self._compute(case, wider=True).wider
        return None

    def _wants_benchmark(self, case: AtkCase) -> bool:
        named = self._settings.standard
        return case.accuracy.name in standards.DOUBLE if named is None else named.startswith("double")

    def _goldens(self, run: _Run, on_device: bool) -> Goldens:
        result, benchmark = run.result, on_device and self._wants_benchmark(run.case)
        goldens = self._compute(run.case, benchmark)
        if benchmark and not goldens.wider_agrees and not goldens.has_comparator:
            goldens.wider = None
            goldens.notes.append(
                "the golden is not the same at higher precision, so the plain one had to serve for both"
            )
        run.clock.lap("golden")
        result.shapes, result.digests.inputs = goldens.description, goldens.inputs_digest
        result.digests.golden = goldens.digest or None
        if goldens.error is not None and not on_device:
            raise Settled("not_exercised", f"the call is to be refused, and has no golden: {goldens.error}")
        return goldens

    def _call(self, run: _Run, goldens: Goldens) -> None:
        case, result, stepper = run.case, run.result, self._stepper
        contract = _contract(case.op)
        prototype = stepper.prototype(case.op, contract)
        planned: Planned = self._process.ask(Plan(prototype), self._timeout, "preparing the arguments")
        prototype, notes = prototype or _stated_prototype(case.op, planned), list(goldens.notes)
        guessed = prototype is None
        bound = bind(prototype or inferred_prototype(case.op, planned.arguments), planned.arguments, contract)
        expected = self._expectation(run, bound, contract, goldens)
        staged = Staged(stepper.cards.arena, bound.op, bound.call, "")
        result.shapes, result.digests.inputs = str(bound.call), staged.digest
        if expected.launches and stepper.target.saturates and staged.tensors and _needs_nonfinite(staged, goldens):
            raise Settled("not_supported", NEEDS_NONFINITE)
        del planned
        run.clock.lap("inputs")

        try:
            reply = stepper.launch(staged, expected, run.clock, result)
        finally:
            result.warnings += [Finding("prototype", _INFERRED.format(case.op))] * guessed
        if not expected.launches or reply.stage == "refused":
            return
        criteria, decider = self._criteria(run, contract, goldens, notes)
        result.warnings += [Finding("standard", note) for note in notes]
        tolerant = criteria.accuracy is None or standards.is_tolerance(criteria.accuracy)
        may_sum = contract is None or contract.precision == "accumulates"
        criteria = replace(criteria, may_overflow=tolerant and may_sum and case.reaches_limits)
        judge = ExecutorJudge(staged, bound, stepper.target, criteria, result)
        launched = Launched(judge.contents(reply), goldens.has_comparator and criteria.accuracy is not None)
        try:
            outcomes = self._process.ask(launched, self._timeout, "reading the results")
            wider = cache(partial(self._wider, case)) if tolerant and not self._wants_benchmark(case) else None
            judge.judge(goldens, outcomes, decider, wider, stepper.witness)
        except Settled as settled:
            # What the launches have already shown stands, whatever becomes of the values.
            if not result.findings:
                raise
            result.warnings.append(settled.finding)
        kinds = VALUE_KINDS if contract and contract.deterministic else VALUE_KINDS[: 2 if contract else 1]
        result.checks = ["status", *MEMORY_KINDS, *kinds]
        run.clock.lap("compare")

    def _expectation(self, run: _Run, bound: Bound, contract: Operator | None, goldens: Goldens) -> Expectation:
        """The author expects values. A contract only tells where a refusal is not the operator's fault."""
        message = run.case.expected_error
        if message is not None:
            # Words that torch has for the same mistake are not to be expected of CANN.
            message = None if message in (goldens.error or "") else message
            return self._stepper.refusal(message)
        if contract is None:
            return VALUES
        values = (bound.call.args[bound.op.aliases.get(p.name, p.name)] for p in bound.op.prototype.parameters)
        args = {p.name: value for p, value in zip(contract.prototype.parameters, values, strict=True)}
        found = expect(contract, contract.call(args), self._stepper.target, run.overrides)
        if found.outcome == "absent" or not (found.launches or found.everywhere):
            raise Settled("not_supported", found.reason)
        found = found if found.launches else replace(found, outcome="disputed", statuses=None)
        run.result.expected = (
            "values" if found.outcome == "values" else "outside" if found.outcome == "outside" else "disputed"
        )
        return found

    def _criteria(
        self, run: _Run, contract: Operator | None, goldens: Goldens, notes: list[str]
    ) -> tuple[Criteria, str]:
        """With the name of what decides: --standard, else a project's own tolerance, else the file's standard."""
        accuracy, named = run.case.accuracy, self._settings.standard
        ours = Criteria(None, None, contract, last(run.overrides, "rtol"))
        if named not in (None, OURS):
            return replace(ours, standard=STANDARDS[str(named)]), str(named)
        if named or ours.rtol is not None:
            return ours, OURS
        if not goldens.has_comparator and not standards.is_known(accuracy):
            notes.append(f'the standard "{accuracy.name}" is unknown, and no executor registers it, so ours decided')
            return ours, OURS
        return replace(ours, accuracy=accuracy, standard=standards.factory(accuracy)), str(accuracy)


def _contract(op: str) -> Operator | None:
    with contextlib.suppress(ValueError):
        return found if (found := find_operator(op)).name == op else None
    return None


def _stated_prototype(op: str, planned: Planned) -> Prototype | None:
    """Executors are often copied from one operator to the next, and their prototype with them."""
    with contextlib.suppress(ValueError):
        stated = parse_prototype(planned.signature or "")
        return stated if stated.name == op else None
    return None


def _needs_nonfinite(staged: Staged, goldens: Goldens) -> bool:
    return holds_nonfinite(staged) or any(is_nonfinite(golden.dtype, golden.bits) for golden in goldens.results)
