"""From a case file of any kind to the cases that a run wants."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from ..common.errors import UsageError
from ..common.garbage import without_garbage_collection
from ..common.text import plural
from .errors import CaseFileError, shown, within
from .ids import names_in
from .model import UNKNOWN_OP, Case
from .other_tools import OtherFiles
from .random import random_cases
from .selection import TIERS, Selection
from .source import Candidate, OtherFormatError
from .sources import SOURCES, sources_for


def load_cases(
    path: Path,
    selection: Selection,
    named: bool = True,
    others: OtherFiles | None = None,
    drawn_for: set[str] | None = None,
) -> list[Case] | None:
    """A file that was only found in a folder, and not `named`, gives None if it is no case file.

    If it is another tool's, it is added to `others`. `drawn_for` keeps the operators to which a file of this run has
    given random cases. Raises CaseFileError, whose message names the file.
    """
    try:
        with within(str(path)), _blaming_executors(), without_garbage_collection(for_good=True):
            cases = _all_cases(Candidate(path, named), selection)
            drawn = [] if cases is None else random_cases(path, cases, selection, drawn_for)
    except OtherFormatError as error:
        if named:
            raise CaseFileError(f"{path}: this is {error}") from None
        if others is not None:
            others.add(path, str(error))
        return None
    if cases is None:
        return None
    cases = [case for case in cases if _is_wanted(case, selection)]
    if selection.smallest is not None:
        readable = sorted((case for case in cases if not case.fault), key=lambda case: case.input_bytes)
        kept = {case.name for case in readable[: selection.smallest]}
        cases = [case for case in cases if case.fault or case.name in kept]
    return cases + drawn


def _is_wanted(case: Case, selection: Selection) -> bool:
    may_be_of_any_op = case.op == UNKNOWN_OP and case.fault is not None
    return selection.wants_tier(case.tier) and (may_be_of_any_op or selection.wants_op(case.op))


def load_error(cases: Iterable[Case]) -> str | None:
    """What to say of a file if some of these cases of it could not be read."""
    faults = [case.fault for case in cases if case.fault]
    if len(faults) > 1:
        return f"{faults[0]}\n{plural(len(faults) - 1, 'more case')} of this file could not be read."
    return faults[0] if faults else None


def find_cases(path: Path, ids: Sequence[str], selection: Selection) -> list[Case]:
    """The cases that had these ids in some run of the file, in that order, and in whichever tier they are."""
    names = frozenset(name for full_id in ids for name in names_in(full_id, path))
    selection = replace(selection, smallest=None, names=names)
    # The larger tiers take longer to load.
    for tier in TIERS[TIERS.index(selection.tier) :]:
        cases = {case.name: case for case in load_cases(path, replace(selection, tier=tier)) or ()}
        found = {full_id: [cases[name] for name in names_in(full_id, path) if name in cases] for full_id in ids}
        missing = [full_id for full_id in ids if not found[full_id]]
        if not missing:
            return [found[full_id][0] for full_id in ids]
    raise CaseFileError(f"{path} no longer has the case {shown(missing[0])}.")


def _all_cases(file: Candidate, selection: Selection) -> list[Case] | None:
    source = next((source for source in sources_for(file.path) if source.claims(file)), None)
    if source is None:
        if file.named:
            kinds = "; ".join(source.description for source in SOURCES if source.description)
            raise CaseFileError(f"this is no case file. opconform reads: {kinds}")
        return None
    cases = source.cases(file, selection)
    if cases and all(case.fault for case in cases) and not selection.ops:
        # One message says it better than an error for each.
        raise CaseFileError(str(load_error(cases)).removeprefix(f"{file.path}: "))
    for name, count in Counter(case.name for case in cases).items():
        if count > 1:
            raise CaseFileError(f"the id {shown(name)} is given twice. Rename one of the cases.")
    return cases


@contextmanager
def _blaming_executors() -> Iterator[None]:
    """Building a case calls its contract's functions."""
    try:
        yield
    except UsageError:
        raise
    except Exception as error:
        from ..executors.contract.blame import mistake_behind

        if mistake := mistake_behind(error):
            raise CaseFileError(str(mistake)) from None
        raise
