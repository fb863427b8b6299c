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

    def make_way(self, job: Job) -> None:
        """Ends a device process that holds the executors of another suite than the case's."""
        self._executors.on_device.make_way(job.case.atk.modules if job.case.atk else ())

    def run(self, job: Job) -> Ending:
        """Raises only NodeError."""
        self.make_way(job)
        try:
            return self._run_calls(job, self._sources(job))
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

    def _run_calls(self, job: Job, sources: Sequence[GoldenSource]) -> Ending:
        overrides = (*self._overrides, *job.case.overrides)
        results = []
        for source in sources:
            trial = self._run_call(job, source, overrides)
            results.append(trial.result)
            if trial.result.verdict not in UNFAILED:
                break
        if len(sources) == 1:
            note_gradients(job.case, source, trial.result)
            return Ending(trial.result, trial)
        return Ending(joined(job.case.op, results, len(sources), job.settings.backend_info.launches), trial)

    def _run_call(self, job: Job, source: GoldenSource, overrides: Sequence[Override]) -> Trial:
        trial = self._pipeline.run(job, source, overrides)
        if not isinstance(source, PrototypeSource) or not (names := outputs_that_may_accumulate(trial)):
            return trial
        stated = replace(source.stated, step=starting_at_zero(source.stated.step, names))
        from_zero = self._pipeline.run(job, PrototypeSource(stated), overrides)
        if were_added_to(from_zero, names):
            return from_zero
        # They are not written. The arena must again hold the tensors of the call that is reported.
        return self._pipeline.run(job, source, overrides)

    def close(self) -> None:
        self._executors.close()
        self._plugins.close()
