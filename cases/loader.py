"""From a case file of any kind to the cases that a run wants."""

import gc
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from .errors import CaseFileError, shown, within
from .ids import names_in
from .model import Case
from .selection import TIERS, Selection
from .source import Candidate
from .sources import SOURCES, sources_for


def load_cases(path: Path, selection: Selection, named: bool = True) -> list[Case] | None:
    """A file that was only found in a folder, and not `named`, gives None if it is no case file.

    Raises CaseFileError, whose message names the file.
    """
    with within(str(path)), _without_garbage_collection():
        cases = _all_cases(Candidate(path, named), selection)
    if cases is None:
        return None
    cases = [case for case in cases if selection.wants_tier(case.tier) and selection.wants_op(case.op)]
    if selection.smallest is not None:
        kept = {case.name for case in sorted(cases, key=lambda case: case.input_bytes)[: selection.smallest]}
        cases = [case for case in cases if case.name in kept]
    return cases


def find_cases(path: Path, ids: Sequence[str], selection: Selection) -> list[Case]:
    """The cases that had these ids in some run of the file, in that order, and in whichever tier they are."""
    # The larger tiers take longer to load.
    for tier in TIERS[TIERS.index(selection.tier) :]:
        cases = {case.name: case for case in load_cases(path, replace(selection, tier=tier, smallest=None)) or ()}
        found = {full_id: [cases[name] for name in names_in(full_id, path) if name in cases] for full_id in ids}
        missing = [full_id for full_id in ids if not found[full_id]]
        if not missing:
            return [found[full_id][0] for full_id in ids]
    raise CaseFileError(f"{path} no longer has the case {shown(missing[0])}.")


def _all_cases(file: Candidate, selection: Selection) -> list[Case] | None:
    source = next((source for source in sources_for(file.path) if source.claims(file)), None)
    if source is None:
        if file.named:
            kinds = "; ".join(source.description for source in SOURCES)
            raise CaseFileError(f"this is no case file. opconform reads: {kinds}")
        return None
    cases = source.cases(file, selection)
    for name, count in Counter(case.name for case in cases).items():
        if count > 1:
            raise CaseFileError(f"the id {shown(name)} is given twice. Rename one of the cases.")
    return cases


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """Loading makes millions of objects and no cycles, and the collector would go through them again and again."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()
