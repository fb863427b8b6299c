"""Failures that a later run did not try again: it drew other random cases, or gave the case other inputs."""

from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from ..common.random_ids import is_random
from . import identity
from .frames import FAILING, Run, symptom_of
from .results import Result, RunInfo


class Failure(NamedTuple):
    """The last time that a case failed."""

    id: str
    op: str
    dtype: str | None
    symptom: str | None
    is_known: bool
    is_of_values: bool
    rerun: str | None
    night: int

    @classmethod
    def of(cls, result: Result, night: int) -> "Failure":
        is_of_values = all(finding.kind == "values" for finding in result.findings)
        is_known = result.verdict == "known"
        return cls(result.id, result.op, result.dtype, symptom_of(result), is_known, is_of_values, result.rerun, night)


def only_the_seed_differs(then: RunInfo, now: RunInfo) -> bool:
    """A pass then shows only that other inputs miss the fault, since nothing can have mended it."""
    alike = replace(then, seed=now.seed, selection=now.selection, known_failures=now.known_failures)
    return then.seed != now.seed and then.driver == now.driver and not identity.differences(alike, now)


def not_tried_again(failures: Iterable[Failure], run: Run, tonight: int) -> list[Failure]:
    """Of those that have not ended. A fixed case that did not run is lost coverage instead."""
    earlier = [failure for failure in failures if failure.night < tonight and not failure.is_known]
    if not earlier:
        return []
    passed = {result.id for result in run.results if result.verdict == "pass"}
    showing = {(result.op, symptom_of(result)) for result in run.results if result.verdict in FAILING}
    return [
        failure
        for failure in earlier
        if (is_random(failure.id) or failure.id in passed) and (failure.op, failure.symptom) not in showing
    ]
