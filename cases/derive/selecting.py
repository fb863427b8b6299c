"""Derives no more of an operator's cases than a run selects, and no sooner than it runs them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial

from ...executors.contract.operator import Operator
from ...executors.contract.overrides import Override
from ...executors.contract.registry import is_shipped
from ...golden.targets import Target
from ..catalogue import Listed
from ..model import Case, Settled, Step
from ..selection import Selection
from . import PREFIX, each_derived_case
from .budget import Extent


def selected_cases(
    op: Operator, selection: Selection, extent: Extent, companions: Sequence[Operator], overrides: tuple[Override, ...]
) -> list[Case]:
    """As `derived_cases`, but it may leave out those that `selection` does not name."""
    derive = partial(each_derived_case, op, selection.tier, extent, companions, overrides)
    # Which cases are the smallest depends on all of them.
    if selection.names is not None and selection.smallest is None:
        return _named(derive(), selection.names) if selection.names else []
    # A user's contract may depend on anything.
    if selection.catalogue is None or not all(map(is_shipped, (op, *companions))):
        return list(derive())

    key = repr((op.name, extent, [other.name for other in companions]))
    listed = selection.catalogue.get(selection.tier, key)
    if listed is None:
        cases = list(derive())
        selection.catalogue.put(selection.tier, key, _listed(cases))
        return cases
    late = _LateCases(derive, listed, partial(selection.catalogue.forget, selection.tier, key))
    return [Case(name, op.name, tier, partial(late.steps, name), nbytes, overrides) for name, tier, nbytes in listed]


def _named(cases: Iterator[Case], names: frozenset[str]) -> list[Case]:
    """And the first, from which a random case learns the overrides of a file that has no others."""
    found = [next(cases)]
    missing = {name for name in names if name.startswith(PREFIX)} - {found[0].name}
    while missing and (case := next(cases, None)):
        if case.name in missing:
            missing.remove(case.name)
            found.append(case)
    return found


def _listed(cases: Iterable[Case]) -> list[Listed]:
    return [Listed(case.name, str(case.tier), case.input_bytes) for case in cases]


@dataclass(eq=False)
class _LateCases:
    """The cases of an operator that were collected by name. They are derived when the first of them is run."""

    derive: Callable[[], Iterator[Case]]
    listed: list[Listed]
    forget: Callable[[], None]
    was_derived: bool = False
    kept: dict[str, Case] | None = None

    def steps(self, name: str, target: Target) -> Sequence[Step]:
        cases = _recently_derived(self) if self.kept is None else self.kept
        if name not in cases:
            raise Settled("harness", "the cache listed other cases than the contract now derives. Run them again.")
        return cases[name].steps(target)

    def by_name(self) -> dict[str, Case]:
        """Empty if the catalogue was wrong, so that a run from which cases are missing cannot pass."""
        cases = {case.name: case for case in self.derive()}
        if _listed(cases.values()) != self.listed:
            self.forget()
            cases = {}
        if self.was_derived:
            self.kept = cases  # the run comes back to them, as when a plugin shuffles it
        self.was_derived = True
        return cases


# Cases usually run in the order of their operators, and those of a whole tier would take much memory.
_recently_derived = lru_cache(maxsize=4)(_LateCases.by_name)
