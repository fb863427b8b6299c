"""The ways in which a case gets worse though its verdict does not. Each answer is worded to group cases by."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from . import identity
from .counts import was_not_launched
from .outcomes import (
    differ,
    faults_of,
    gave_same_bits,
    had_values_compared,
    inputs_differ,
    kinds_of,
    varied,
)
from .results import MEMORY_KINDS, VALUE_KINDS, ErrorMap, Finding, Metrics, Result, RunInfo
from .words import symptom_key


@dataclass(frozen=True)
class _Growth:
    """How far a failure may grow and still be the same one."""

    count_factor: int
    count_step: int
    error_factor: int

    def is_exceeded(self, was: int, now: int) -> bool:
        return now > self.count_factor * was + self.count_step


_STEADY = _Growth(count_factor=1, count_step=0, error_factor=2)
# A race hits another stretch each time, and the smallest stretch is a block of up to 32 elements.
_RACING = _Growth(count_factor=2, count_step=32, error_factor=10)


def how_failure_grew(old: Result, new: Result) -> str | None:
    """Both have faults. None if the old ones cover the new."""
    is_race = varied(old) and varied(new)
    kinds = kinds_of(old)
    if is_race and "not_deterministic" in kinds and _is_exact(old):
        kinds.add("values")  # of two launches that differ one is wrong, and which is chance
    if kinds_of(new) - kinds:
        return "a new kind of finding"
    if differ(old.status, new.status):
        return "another status"
    if differ(old.signal, new.signal):
        return "another signal"
    if differ(old.step, new.step):
        return "another call of the sequence"

    same_values = gave_same_bits(old, new) and not inputs_differ(old, new)
    # The same bits may be diagnosed in other words by another release of opconform.
    with_values = not (is_race or same_values)
    before, after = _symptoms(old, with_values), _symptoms(new, with_values)
    if after.keys() - before.keys():
        return "a new symptom"
    if after - before:
        return "more tensors affected"
    if _reaches_other_tensors(old, new, MEMORY_KINDS if is_race else MEMORY_KINDS + VALUE_KINDS):
        return "other tensors affected"
    if _has_spread(old, new, MEMORY_KINDS, _STEADY):
        return "more memory changed"
    if _has_spread(old, new, ["not_deterministic"], _RACING):
        return "more elements vary"
    return None if same_values else _how_values_grew(old, new, _RACING if is_race else _STEADY)


def _reaches_other_tensors(old: Result, new: Result, kinds: Iterable[str]) -> bool:
    pairs = ((_tensors(old, kind), _tensors(new, kind)) for kind in kinds)
    return any(was and now - was for was, now in pairs)


def _tensors(result: Result, kind: str) -> set[str]:
    """Empty in a run of release 0.1, which recorded none."""
    return {name for fault in faults_of(result) if fault.kind == kind for name in fault.tensors}


def _has_spread(old: Result, new: Result, kinds: Iterable[str], allowed: _Growth) -> bool:
    extents = ((_extent(old, kind), _extent(new, kind)) for kind in kinds)
    return any(was and allowed.is_exceeded(was, now) for was, now in extents)


def _extent(result: Result, kind: str) -> int:
    """0 in a run of release 0.1, which recorded none."""
    return sum(fault.extent or 0 for fault in faults_of(result) if fault.kind == kind)


def _is_exact(result: Result) -> bool:
    return result.metrics is not None and result.metrics.allowance_used is None


def _symptoms(result: Result, with_values: bool) -> Counter[tuple[str, str]]:
    faults = [fault for fault in faults_of(result) if with_values or not is_about_bits(fault)]
    return Counter((fault.kind, symptom_key(fault)) for fault in faults)


def is_about_bits(fault: Finding) -> bool:
    return fault.kind in VALUE_KINDS and fault.pattern != "shape"


def _how_values_grew(old: Result, new: Result, allowed: _Growth) -> str | None:
    # The metrics leave out what a looser tolerance accepts, and do not tell wrong elements from unwritten ones.
    if _has_spread(old, new, ["values", "never_written"], allowed):
        return "more wrong elements"
    if old.metrics and new.metrics:
        if allowed.is_exceeded(old.metrics.mismatches, new.metrics.mismatches):
            return "more wrong elements"
        if "values" in kinds_of(new) and _error_grew(old.metrics, new.metrics, allowed.error_factor):
            return "a much larger error"
    if allowed is _STEADY and _has_moved(old, new):
        return "other elements wrong"
    return None


def _error_grew(old: Metrics, new: Metrics, factor: int) -> bool:
    if new.mismatches and new.allowance_used is not None and new.allowance_used <= 1:
        return False  # the wrong elements are not finite, so this is the rounding of the right ones
    if new.mismatches and not old.mismatches:
        return False  # a race that spared the old run's first launch
    figures = ((old.max_abs, new.max_abs), (old.rmse, new.rmse), (old.allowance_used or 0, new.allowance_used or 0))
    return any(now > was and now >= factor * was for was, now in figures)


def _has_moved(old: Result, new: Result) -> bool:
    """Whether a part of the output that was clean holds bad elements."""
    before = {fault.kind: fault.map for fault in reversed(faults_of(old)) if fault.map}
    after = {fault.kind: fault.map for fault in reversed(faults_of(new)) if fault.map}
    return any(_bad_cells(after[kind]) - _bad_cells(before[kind]) for kind in before.keys() & after.keys())


def _bad_cells(where: ErrorMap) -> set[tuple[int, int]]:
    return {(row, column) for row, line in enumerate(where.cells) for column, cell in enumerate(line) if cell != "."}


class Yardsticks:
    """Whether the new run held a case to all that the old one did."""

    def __init__(self, old: RunInfo, new: RunInfo) -> None:
        self._same_backend = old.backend_info == new.backend_info
        self._same_standard = old.standard == new.standard
        self._same_torch = old.versions.get("torch") == new.versions.get("torch")
        self._are_recorded = bool(old.identity and new.identity)
        keys = old.identity | new.identity if self._are_recorded else {}
        self._edited = [key.partition(":") for key in keys if old.identity.get(key) != new.identity.get(key)]

    def what_was_lost(self, old: Result, new: Result) -> str | None:
        """Both were judged, and the new call was not refused unless it is part of a sequence."""
        if was_not_launched(new):
            return "no longer launched" if old.digests.outputs or old.metrics else None
        # A back end that cannot make a check is named once, among the diff's warnings.
        if self._same_backend and (dropped := [kind for kind in old.checks if kind not in new.checks]):
            return f"no longer checked: {', '.join(dropped)}".replace("_", " ")
        if inputs_differ(old, new) and faults_of(old) and not faults_of(new):
            return "the inputs that failed were not tried again"
        if gave_same_bits(old, new) and not inputs_differ(old, new):
            return None
        return self._values_lost(old, new) if had_values_compared(old) else None

    def _values_lost(self, old: Result, new: Result) -> str | None:
        if faults_of(new):
            return None  # it hides no failure, and `how_failure_grew` weighs what it shows
        if not had_values_compared(new):
            return "no values compared"
        # Release 0.1 did not see that an allowance reaches zero.
        may_have_been_vacuous = not self._are_recorded and not differ(old.digests.golden, new.digests.golden)
        if is_newly_warned(old, new, "vacuous") and (inputs_differ(old, new) or not may_have_been_vacuous):
            return "now vacuous"
        if inputs_differ(old, new) or old.metrics is None or new.metrics is None:
            return None
        if self._leaves_more_unjudged(old, new):
            return "fewer elements judged"
        if differ(old.digests.golden, new.digests.golden) and self._golden_may_be_edited(new):
            return "other bits, held to another golden"
        if self._tolerance_may_be_edited(old, new) and _exceeds_old_allowance(old.metrics, new.metrics):
            return "other bits, held to a looser tolerance"
        # Without an old error, nothing tells how much the old executor allowed.
        if not old.metrics.max_abs and self._edits_for(new) - {identity.CASES, identity.CODE}:
            return "other bits, judged by an edited executor"
        return None

    def _leaves_more_unjudged(self, old: Result, new: Result) -> bool:
        if old.metrics and new.metrics and new.metrics.elements < old.metrics.elements:
            return True
        if is_newly_warned(old, new, "not_compared"):
            return True
        # Under one contract, hardware may use a freedom that it did not use before.
        return is_newly_warned(old, new, "unspecified") and self._may_be_edited(new)

    def _may_be_edited(self, result: Result) -> bool:
        """Whether the case's file, its executor or opconform's own judge is not known to be the same."""
        return not self._are_recorded or bool(self._edits_for(result))

    def _edits_for(self, result: Result) -> set[str]:
        """The kinds of digest that bear on the case, and differ between the runs."""
        return {
            kind
            for kind, _, subject in self._edited
            if subject in ("", result.op) or result.id.startswith(f"{subject}/")
        }

    def _golden_may_be_edited(self, result: Result) -> bool:
        """Another torch, which comes with most upgrades, moves a golden's last bits by itself."""
        return self._may_be_edited(result) if self._are_recorded else self._same_torch

    def _tolerance_may_be_edited(self, old: Result, new: Result) -> bool:
        return not self._same_standard or old.overrides != new.overrides or self._may_be_edited(new)


def is_newly_warned(old: Result, new: Result, kind: str) -> bool:
    was, now = ({warning.kind for warning in result.warnings} for result in (old, new))
    return kind in now - was


def _exceeds_old_allowance(old: Metrics, new: Metrics) -> bool:
    """An estimate, since the worst error and the worst share of an allowance need not be one element's."""
    if new.mismatches > old.mismatches:
        return True
    if old.allowance_used is None:
        return new.allowance_used is not None and new.max_abs > old.max_abs
    if not old.max_abs or not old.allowance_used or not new.allowance_used:
        return False
    was, now = old.max_abs / old.allowance_used, new.max_abs / new.allowance_used
    return new.max_abs > was and now > _STEADY.error_factor * was
