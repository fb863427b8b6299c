"""Loads the case files that a process collects."""

import contextlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from ...cases import ids
from ...cases.catalogue import Catalogue
from ...cases.discovery import SHIPPED
from ...cases.other_tools import OtherFiles
from ...cases.selection import Selection
from ...common.compiling import cache_folder
from ...common.errors import UsageError, unexpected
from ...common.garbage import without_garbage_collection
from ...common.text import encodable
from ..node.declared import selection_for
from ..node.deriving_ahead import derive_share, deriving_ahead, is_worth_sharing
from .equipment import Equipment

# It brings torch, which is loaded only once there is a case file.
if TYPE_CHECKING:
    from ...cases.model import Case

# Is told how many files have been loaded, and of how many.
Progress = Callable[[int, int], None]


@dataclass(frozen=True)
class Loaded:
    cases: "list[Case] | None" = None  # None if it is no case file, or has an error
    error: str | None = None


class Loader:
    """`prefixes` has the files that may be asked for, and `named` those that the user named. `rechecked` are ids."""

    def __init__(
        self,
        equipment: Equipment,
        prefixes: Mapping[Path, str],
        named: Collection[Path],
        rechecked: Sequence[str],
        progress: Progress,
    ) -> None:
        self._equipment, self._settings = equipment, equipment.settings
        self._prefixes, self._named, self._rechecked, self._progress = prefixes, named, rechecked, progress
        self._catalogue = Catalogue(cache_folder(Path(self._settings.cache_dir) if self._settings.cache_dir else None))
        self._selection = replace(selection_for(self._settings), catalogue=self._catalogue)
        self._drawn_for: set[str] = set()
        self._loaded: set[Path] = set()
        self._while_loading = contextlib.ExitStack()
        self.other_files = OtherFiles()

    def load(self, path: Path) -> Loaded:
        """Raises UsageError if no file can be loaded."""
        if not self._loaded:
            self._begin()
        loaded = self._read(path)
        self._loaded.add(path)
        self._progress(len(self._loaded), len(self._prefixes))
        return loaded

    def close(self) -> None:
        self._while_loading.close()

    def _begin(self) -> None:
        self._while_loading.enter_context(without_garbage_collection(for_good=True))
        settings, number, workers = self._settings, self._equipment.number, self._equipment.workers
        files = [] if settings.case or settings.op else [path for path in self._prefixes if path.parent == SHIPPED]
        shares = is_worth_sharing(files, settings.tier, self._catalogue)
        if shares and workers == 1:
            self._while_loading.enter_context(deriving_ahead(files, settings.tier, self._catalogue))
        self._equipment.load_project()
        if shares and workers > 1:
            for done in derive_share(files[number::workers], settings.tier, self._catalogue):
                self._progress(min(done * workers, len(files)), len(self._prefixes))

    def _read(self, path: Path) -> Loaded:
        from ...cases.loader import load_cases

        selection = self._selection_in(path)
        try:
            return Loaded(load_cases(path, selection, path in self._named, self.other_files, self._drawn_for))
        except UsageError as error:
            return Loaded(error=encodable(error))
        except Exception as error:
            # A user's executor may raise anything, and the other files must still run.
            return Loaded(error=encodable(f"{path}: {unexpected(error)}"))

    def _selection_in(self, path: Path) -> Selection:
        if self._settings.case:
            return replace(self._selection, names=ids.possible_names(self._settings.case, path, self._prefixes[path]))
        start = ids.case_id(self._prefixes[path], "")
        names = (case_id.removeprefix(start) for case_id in self._rechecked if case_id.startswith(start))
        return replace(self._selection, rechecked=frozenset(names))
