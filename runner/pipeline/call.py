"""Takes one call from its description to its verdict: plan, stage, launch, judge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from ...cases.model import Settled
from ...executors.contract.expectation import VALUES
from ...executors.contract.overrides import Override
from ...executors.contract.reference import GoldenError
from ...golden.standards.policy import choose_policy
from ...golden.targets import Target
from ...golden.tolerance import has_tolerance
from ...reports.results import MEMORY_KINDS, MISTAKE_IN, VALUE_KINDS, Finding, RunInfo
from ..device.protocol import Reply
from ..judge.golden import Golden
from ..judge.keeping import kept_outputs
from ..judge.launches import Launches
from ..judge.memory import judge_damage
from ..judge.seeds import reseeded_calls
from ..judge.status import check_stage, judge_status
from ..judge.survey import NEEDS_NONFINITE
from ..judge.values import Criteria, Judge, Judgement
from ..judge.verdict import conclude
from ..node import host
from ..node.card import Cards
from ..staging import Staged
from .ahead import Following
from .cache import Cache, cache_key
from .trial import GoldenSource, Job, Plan, Trial

_ARENA_KEPT = 512 << 20


@dataclass
class _Remembered:
    """What the cache holds for a call."""

    key: bytes
    outputs_digest: str | None = None
    judgement: Judgement | None = None


@dataclass(frozen=True)
class Pipeline:
    target: Target
    cards: Cards
    cache: Cache | None
    workers: int
    info: RunInfo  # gains each operator's library as it is met

    def new_trial(self, job: Job, source: GoldenSource, overrides: Sequence[Override]) -> Trial:
        result, dtype = job.new_result(), source.lead_dtype
        own = [override for override in overrides if override.applies(source.op_name, dtype, self.target)]
        result.op, result.dtype = source.op_name, dtype.name if dtype else None
        result.overrides = [override.reason for override in own]
        return Trial(result, job.settings, self.target, self.cards.arena, self.workers, own, held=job.held)

    def run(self, job: Job, source: GoldenSource, trial: Trial, following: Following | None = None) -> Trial:
        """Its result has a verdict, however the call ends."""
        backend = job.settings.backend_info
        with trial.claims:
            try:
                if not backend.launches:
                    source.check(trial)
                else:
                    if not trial.is_staged:
                        trial.stage(source.plan(trial))
                    self._call(trial, following)
            except (Settled, GoldenError, MemoryError) as error:
                trial.result.findings.append(as_finding(error))
            finally:
                if trial.process is not None:
                    trial.process.kill()  # its reply would be taken for the next call's
                if not job.keeps_outputs:
                    trial.arena.trim(_ARENA_KEPT)
        conclude(trial.result, trial.overrides, trial.reply, backend)
        return trial

    def _call(self, trial: Trial, following: Following | None) -> None:
        plan, staged, result = trial.plan, trial.staged, trial.result
        assert plan is not None and staged is not None
        remembered = self._remembered(trial, plan, staged)
        is_known_good = remembered is not None and remembered.judgement is not None
        reply = plan.made(staged) if plan.made else self._launch(trial, staged, not is_known_good, following)
        self._note(trial, reply)
        check_stage(reply)
        self._judge_status_and_memory(trial, plan, reply)
        if trial.golden is not None and reply.stage == "done":
            self._judge_values(trial, plan, staged, trial.golden, reply, remembered)
            trial.lap("compare")
            if plan.made is None and not result.findings:
                self._try_other_seeds(trial, plan, staged, trial.golden)
        if plan.if_faulted and result.findings:
            result.warnings.append(plan.if_faulted)
        if plan.if_unchecked and not (result.metrics and result.metrics.elements):
            result.findings.append(plan.if_unchecked)

    def _remembered(self, trial: Trial, plan: Plan, staged: Staged) -> _Remembered | None:
        if self.cache is None or trial.golden is None or not plan.is_cacheable:
            return None
        deciders = (trial.policy(plan.accuracy), _rtol_reason(trial), self.target.candidates, self.target.saturates)
        key = cache_key(plan.op.name, staged.digest, *deciders)
        return _Remembered(key, *(self.cache.get(key) or ()))

    def _launch(self, trial: Trial, staged: Staged, prepares_golden: bool, following: Following | None = None) -> Reply:
        """While the device works, the golden is computed and the following call is staged."""
        process, golden = trial.process or self.cards.process(), trial.golden
        trial.result.card = self.cards.card
        if trial.process is None:
            trial.send_to(process, staged)
        trial.lap("device")
        golden_error = None
        try:
            if golden is not None and prepares_golden:
                golden.prepare()
        except Exception as error:
            golden_error = error  # the device's answer must be read first, and may be graver
        trial.lap("golden")
        if following is not None and golden_error is None:
            following.stage(self.cards.arenas[1 - trial.arena.number])
            following.trial.seconds_ahead = trial.skip_lap()
            trial.seconds_ahead -= following.trial.seconds_ahead
        reply, trial.process = process.receive(trial.timeout), None
        if following is not None and reply.stage == "done":
            following.launch(process)
        trial.lap("device")
        if golden_error is not None and reply.stage == "done":
            self._note(trial, reply)
            raise golden_error
        return reply

    def _note(self, trial: Trial, reply: Reply) -> None:
        result, trial.reply = trial.result, reply
        result.card, result.launched = self.cards.card, reply.functions
        result.status, result.workspace, result.signal = reply.status, reply.workspace, reply.signal
        if reply.launched:
            result.times["launch"] = reply.launch_seconds
        if reply.kernel_seconds is not None:
            result.times["kernel"] = reply.kernel_seconds
        if reply.library:
            self.info.libraries.setdefault(result.op, reply.library)

    def _judge_status_and_memory(self, trial: Trial, plan: Plan, reply: Reply) -> None:
        result, is_refused = trial.result, reply.stage == "refused"
        is_guarded = plan.made is None and (plan.expectation.launches or is_refused)
        result.checks = ["status", *MEMORY_KINDS] if is_guarded else ["status"]
        # A contract's disputes are CANN's. torch's own kernels must compute whatever they support.
        expectation = plan.expectation if trial.settings.backend_info.needs_cann or trial.golden is None else VALUES
        for findings, warnings in (
            judge_status(reply, expectation),
            judge_damage(reply.damage, self.target, is_refused),
        ):
            result.findings += findings
            result.warnings += warnings
        result.warnings += [Finding("not_exercised", note) for note in sorted(reply.notes)]

    def _judge_values(
        self, trial: Trial, plan: Plan, staged: Staged, golden: Golden, reply: Reply, remembered: _Remembered | None
    ) -> None:
        result, criteria = trial.result, _criteria(trial, plan)
        judge = Judge(staged, reply, golden, criteria)
        result.digests.outputs, result.varies = judge.outputs_digest, judge.varies
        launch_findings, launch_warnings = judge.launch_findings()
        result.findings += launch_findings
        result.warnings += launch_warnings
        if not golden.has_values:
            result.findings += golden.shortfalls
            result.kept = list(kept_outputs(staged, judge.launches, reply, trial.held))
            return

        cached = remembered.judgement if remembered and remembered.outputs_digest == judge.outputs_digest else None
        judgement = cached or judge.judgement()
        if golden.survey.is_beyond_device:
            raise Settled("not_supported", NEEDS_NONFINITE)
        value_findings = judge.value_findings()
        if not value_findings and (cached is None or judge.varies):
            judgement.warnings += _excused_by_rtol(trial, plan, staged, reply, criteria)
        result.findings += [*value_findings, *golden.shortfalls]
        result.warnings += judgement.warnings
        result.cached, result.metrics, result.standard = cached is not None, judgement.metrics, judgement.standard
        result.digests.golden = judgement.golden_digest
        looked_for = [*result.checks, *(VALUE_KINDS if plan.contract else ["values"])]
        result.checks = [kind for kind in looked_for if kind not in reply.unchecked]
        if self.cache and remembered and cached is None and not result.findings and not judge.varies:
            self.cache.put(remembered.key, judge.outputs_digest, judgement)

    def _try_other_seeds(self, trial: Trial, plan: Plan, staged: Staged, golden: Golden) -> None:
        """A call that goes wrong becomes the trial's own, so that a bug report makes that one."""
        for reseeded, if_unchanged in reseeded_calls(staged, golden):
            reply = self._launch(trial, reseeded, prepares_golden=False)
            damage, _ = judge_damage(reply.damage, self.target, False)
            if reply.stage != "done" or damage:
                trial.staged = reseeded
                self._note(trial, reply)
                check_stage(reply)
                self._judge_status_and_memory(trial, plan, reply)
                return
            launches = {slot: Launches(reseeded, slot, reply, golden.extent(slot)) for slot, _ in reseeded.outputs()}
            if golden.digest_outputs(launches) == trial.result.digests.outputs:
                trial.staged = reseeded
                trial.result.findings.append(if_unchanged)
                return


def as_finding(error: Settled | GoldenError | MemoryError) -> Finding:
    if isinstance(error, Settled):
        return error.finding
    if isinstance(error, GoldenError):
        return Finding("golden", str(error), f"{MISTAKE_IN}{error.role}")
    if isinstance(error, host.NoMemoryError):
        return Finding("too_large", str(error))
    return Finding("out_of_memory", "the host ran out of memory")


def _criteria(trial: Trial, plan: Plan) -> Criteria:
    # An override that lets the launches differ does not let the second one be wrong.
    is_allowed_to_vary = any(override.ignore == "not_deterministic" for override in trial.overrides)
    may_vary = is_allowed_to_vary or plan.contract is None or not plan.contract.deterministic
    return Criteria(trial.target, trial.policy(plan.accuracy), plan.contract, may_vary)


def _rtol_reason(trial: Trial) -> str | None:
    return next((override.reason for override in reversed(trial.overrides) if override.rtol is not None), None)


def _excused_by_rtol(trial: Trial, plan: Plan, staged: Staged, reply: Reply, criteria: Criteria) -> list[Finding]:
    """What would be wrong with the values, were it not for a project's own tolerance."""
    reason = _rtol_reason(trial)
    if reason is None:
        return []
    floats = [tensor.dtype for _, tensor in staged.outputs() if tensor.dtype.is_inexact]
    # For arithmetic in some dtypes the override is the only tolerance that there is.
    has_own_rule = all(has_tolerance(dtype) or plan.op.is_exact(dtype) for dtype in floats)
    if not floats or not has_own_rule:
        return []
    accuracy = plan.accuracy if plan.accuracy and plan.accuracy.is_known else None
    usual = replace(criteria, policy=choose_policy(trial.settings.standard, None, accuracy))
    judge = Judge(staged, reply, plan.golden(staged, usual.policy), usual)
    judge.judgement()
    return [structs.replace(finding, excused_by=reason) for finding in judge.value_findings()]
