"""A diff's judgement of the cases that have no golden, and the known failures that accept a divergence."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec.structs import replace

from ..common.text import plural, some
from .costs import Pair
from .divergence import Comparison, compare_kept
from .frames import Run
from .kept import KeptFolder, bytes_needed
from .known import KnownFailures, Usage
from .outcomes import had_values_compared, was_judged
from .results import VALUES_FOLDER, Finding, Result
from .workload import Reach, Workload

_ADVICE = {
    "inputs": "Make both runs from the same recording, with the same opconform.",
    "budget": "Make both runs again with --max-kept-bytes {needed}M or more.",
    "disk": "Make room for {needed} MiB, and run again.",
    "too_large": "Give them smaller shapes, or leave them out of both runs.",
    "file": f"Copy the whole run directory, with its folder {VALUES_FOLDER}, or run again.",
}


class KeptValues:
    """Everything here goes by the place of a case in `pairs`. `known` are the entries for the new run."""

    def __init__(self, old: Run, new: Run, pairs: Sequence[Pair], known: KnownFailures) -> None:
        self._runs, self._pairs, self._known = (old, new), pairs, known.of_divergences()
        stores = KeptFolder(old.directory), KeptFolder(new.directory)
        self.comparisons: dict[int, Comparison] = {}
        # Each case as if the old run's values were its golden: `pass`, `fail`, `known`, or an `error` if not judged.
        self.results: dict[int, Result] = {}
        for place, (was, now) in enumerate(pairs):
            if was and now and (comparison := compare_kept(was, now, *stores)):
                self.comparisons[place] = comparison
                self.results[place] = self._known.apply(_as_result(now, comparison))

    def findings(self, place: int) -> list[Finding]:
        return self.results[place].findings if place in self.results else []

    def accepted_by(self, place: int) -> str | None:
        return self.results[place].known if place in self.results else None

    def were_compared(self, place: int) -> bool:
        """Outputs with no element, or with none that was written, do not count."""
        result = self.results.get(place)
        return result is not None and result.verdict != "error" and any(kept.written for kept in result.kept)

    def usage(self) -> list[Usage]:
        return self._known.usage(self.results.values(), self._runs[1].info)

    def warnings(self) -> list[str]:
        hindered = defaultdict(list)
        for place, comparison in self.comparisons.items():
            if comparison.obstacle:
                hindered[comparison.obstacle.kind].append(self.results[place].op)
        needed = max(bytes_needed(run.results) for run in self._runs) // 2**20 + 1
        return [
            f"The values of {plural(len(ops), 'case')} in {some(sorted(set(ops)))} could not be judged. "
            + _ADVICE[kind].format(needed=needed)
            for kind, ops in hindered.items()
        ]

    def workload(self) -> Workload:
        cases = [(new or old, self._reach(place, new)) for place, (old, new) in enumerate(self._pairs)]
        return Workload((result, reach) for result, reach in cases if result)

    def _reach(self, place: int, new: Result | None) -> Reach:
        if new is None or not was_judged(new) or new.verdict == "skip":
            return "not_replayed"
        if self.were_compared(place):
            return "compared"
        return "golden" if new.metrics and had_values_compared(new) else "no_values"

    def document(self, place: int) -> dict[str, Any]:
        """What diff.json adds to the case."""
        comparison = self.comparisons.get(place)
        if comparison is None:
            return {}
        return {
            "differences": msgspec.to_builtins(comparison.differences),
            "not_judged": comparison.obstacle.message if comparison.obstacle else None,
            "known": self.accepted_by(place),
        }


def _as_result(new: Result, comparison: Comparison) -> Result:
    findings = [difference.finding for difference in comparison.differences]
    if comparison.obstacle:
        findings.append(Finding("not judged", comparison.obstacle.message))
    result = replace(new, findings=findings, known=None, varies=False)
    if comparison.differences:
        return replace(result, verdict="fail")
    return replace(result, verdict="error" if comparison.obstacle else "pass")
