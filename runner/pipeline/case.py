"""One attempt at a case: chooses the source of each call's golden, and sends the calls through the pipeline."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from msgspec import structs

from ...cases.model import Settled, Step, data_key
from ...common.errors import unexpected
from ...executors.contract.blame import mistake_behind
from ...executors.contract.described import Described
from ...executors.contract.overrides import Override
from ...reports.results import UNFAILED, Finding, Result
from ..device.protocol import NodeError
from ..judge.verdict import verdict_of
from ..node.choose import Node
from .accumulating import outputs_that_may_accumulate, starting_at_zero, were_added_to
from .ahead import Following
from .by_contract import ContractSource
from .by_executor import Executors, ExecutorSource, is_for_executor
from .by_inputs import InputsSource
from .by_npu_executor import NpuExecutorSource, note_gradients, runs_on_npu
from .by_plugin import TtkRowSource, plugin_process
from .by_prototype import PrototypeSource
from .call import Pipeline, as_finding
from .prototypes import Prototypes
from .sequence import joined
from .trial import GoldenSource, Job, Trial


class Ending(NamedTuple):
    result: Result
    last_trial: Trial | None = None  # its tensors are in the arena until another call is staged


class CaseRunner:
    def __init__(self, pipeline: Pipeline, node: Node, overrides: Sequence[Override]) -> None:
        self._pipeline, self._overrides, self._is_simulated = pipeline, overrides, node.simulated
        self._prototypes = Prototypes(node.install, pipeline.info.prototypes)
        self._executors = Executors(pipeline.cards, self._prototypes)
        self._plugins = plugin_process()
        self._following: Following | None = None

    def make_way(self, job: Job) -> None:
        """Ends a device process that has another case's call, or the executors of another suite than the case's."""
        if self._following is not None and not self._following.is_for(job):
            self._drop_following()
        self._executors.on_device.make_way(job.case.atk.modules if job.case.atk else ())

    def _drop_following(self) -> None:
        if self._following is not None:
            self._following.drop()
            self._following = None

    def finish_following(self, present: Trial | None) -> bool:
        """Waits for the next case's call, if that was launched, and says whether it went wrong."""
        return self._following is not None and self._following.finish(present)

    def run(self, job: Job, next_job: Job | None = None) -> Ending:
        """Raises only NodeError."""
        self.make_way(job)
        begun, self._following = self._following, None
        try:
            if begun is not None:
                begun.trial.held = job.held
                begun.trial.skip_lap()
                return self._run_only_call(job, begun.source, begun.trial, next_job)
            sources = self._sources(job)
            if next_job is not None and _is_one_plain_call(sources):
                return self._run_only_call(job, sources[0], self._new_trial(job, sources[0]), next_job)
            return self._run_calls(job, sources)
        except Settled as settled:
            finding = settled.finding
        except NodeError:
            raise
        except MemoryError:
            finding = Finding("out_of_memory", "the host ran out of memory")
        except Exception as error:
            self._pipeline.cards.stop()
            mistake = mistake_behind(error)
            finding = as_finding(mistake) if mistake else Finding("harness", unexpected(error))
        return Ending(structs.replace(job.new_result(), verdict=verdict_of([finding]), findings=[finding]))

    def _sources(self, job: Job) -> list[GoldenSource]:
        """One for each call."""
        case, settings, target = job.case, job.settings, self._pipeline.target
        if is_for_executor(case, settings.backend_info, target):
            by_executor = ExecutorSource(case, self._executors, settings)
            if case.atk is None or not case.atk.needs_no_executor:
                return [by_executor]
            source_of = partial(self._source_of, job, 0)
            return [InputsSource(by_executor, case.atk, self._prototypes, self._pipeline.cards, source_of)]
        if runs_on_npu(case, settings.backend_info, target):
            return [NpuExecutorSource(case, self._executors, settings, lambda: self._stated_sources(job)[0])]
        return self._stated_sources(job)

    def _stated_sources(self, job: Job) -> list[GoldenSource]:
        case, settings, target = job.case, job.settings, self._pipeline.target
        if case.ttk is not None:
            return [TtkRowSource(case.ttk, self._executors, self._plugins, settings, self._is_on_host(job))]
        return [self._source_of(job, number, step) for number, step in enumerate(case.steps(target))]

    def _source_of(self, job: Job, number: int, step: Step) -> GoldenSource:
        key = data_key(job.case.op, job.case.name, number, job.settings.seed)
        source = ContractSource(step, key, self._prototypes, self._is_on_host(job))
        return PrototypeSource(source) if isinstance(step.op, Described) else source

    def _is_on_host(self, job: Job) -> bool:
        """Whether the device's memory is the host's too."""
        return self._is_simulated or job.settings.backend_info.takes_device

    def _new_trial(self, job: Job, source: GoldenSource) -> Trial:
        return self._pipeline.new_trial(job, source, (*self._overrides, *job.case.overrides))

    def _run_only_call(self, job: Job, source: GoldenSource, trial: Trial, next_job: Job | None) -> Ending:
        self._following = None if next_job is None else self._as_following(job, next_job)
        self._pipeline.run(job, source, trial, self._following)
        note_gradients(job.case, source, trial.result)
        return Ending(trial.result, trial)

    def _as_following(self, job: Job, next_job: Job) -> Following | None:
        """Another operator must not follow a failure in its process, and it is not yet known whether `job` fails."""
        if next_job.case.op != job.case.op or not job.settings.backend_info.launches:
            return None
        try:
            sources = self._sources(next_job)
            if not _is_one_plain_call(sources):
                return None
            return Following(next_job, sources[0], self._new_trial(next_job, sources[0]))
        except Exception:
            return None  # it will be raised again in the case's turn

    def _run_calls(self, job: Job, sources: Sequence[GoldenSource]) -> Ending:
        results = []
        for source in sources:
            trial = self._run_call(job, source)
            results.append(trial.result)
            if trial.result.verdict not in UNFAILED:
                break
        if len(sources) == 1:
            note_gradients(job.case, source, trial.result)
            return Ending(trial.result, trial)
        return Ending(joined(job.case.op, results, len(sources), job.settings.backend_info.launches), trial)

    def _run_call(self, job: Job, source: GoldenSource) -> Trial:
        trial = self._try(job, source)
        if not isinstance(source, PrototypeSource) or not (names := outputs_that_may_accumulate(trial)):
            return trial
        stated = replace(source.stated, step=starting_at_zero(source.stated.step, names))
        from_zero = self._try(job, PrototypeSource(stated))
        if were_added_to(from_zero, names):
            return from_zero
        # They are not written. The arena must again hold the tensors of the call that is reported.
        return self._try(job, source)

    def _try(self, job: Job, source: GoldenSource) -> Trial:
        return self._pipeline.run(job, source, self._new_trial(job, source))

    def close(self) -> None:
        self._drop_following()
        self._executors.close()
        self._plugins.close()


def _is_one_plain_call(sources: Sequence[GoldenSource]) -> bool:
    """Whether the case sends the device one request, and runs no golden before it. Random operators send more."""
    if len(sources) != 1 or not isinstance(sources[0], ContractSource):
        return False
    return sources[0].step.op.random is None and not sources[0].step.answers
