"""Which executor files serve the cases of a case file."""

from collections.abc import Sequence
from pathlib import Path

from ..errors import CaseFileError, shown
from .executor_files import ExecutorFile, executors_among, subject_of_case_file
from .model import BUILT_IN_CALLER, BUILT_IN_GOLDENS

_BUILT_IN = (*BUILT_IN_GOLDENS, BUILT_IN_CALLER)


def _in_folder(folder: Path) -> list[ExecutorFile]:
    return executors_among(sorted(folder.glob("*.py")))


def _beside_design(file: Path) -> list[ExecutorFile]:
    """`atk case` writes result/NAME/json/all_NAME.json below the folder of the design and its executor."""
    return _in_folder(file.parents[3]) if file.match("result/*/json/all_*.json") else []


class Executors:
    """A file named with --plugin comes first, then the case file's own folder, then folders named with --plugin."""

    def __init__(self, file: Path, plugins: Sequence[Path]) -> None:
        folders = [path for path in plugins if path.is_dir()]
        self._subject = subject_of_case_file(file)
        self._named = executors_among(path for path in reversed(plugins) if path not in folders)
        self._beside = _in_folder(file.absolute().parent) or _beside_design(file.absolute())
        self._in_folders = executors_among(path for folder in folders for path in sorted(folder.rglob("*.py")))
        self._chosen: dict[tuple[str, ...], tuple[ExecutorFile, ...]] = {}

    def serving(self, golden: str, *others: str) -> tuple[ExecutorFile, ...]:
        """For a case that refers to these registered names. In the order of loading, in which the last one wins."""
        names = (golden, *others)
        if names not in self._chosen:
            self._chosen[names] = tuple(reversed(self._choose(golden, names)))
        return self._chosen[names]

    def _choose(self, golden: str, names: Sequence[str]) -> list[ExecutorFile]:
        chosen = [one for one in self._named if one.registered & set(names) or one.is_named_for(self._subject)]
        chosen += self._matching_by_file_name(golden)
        for name in names:
            if any(name in executor.registered for executor in chosen):
                continue
            if name in _BUILT_IN:
                chosen += self._replacing_built_in(name)
            elif name == golden and not chosen:
                chosen += self._best_guess_for(golden)
            elif name == golden or not any(name in executor.quoted for executor in chosen):
                registering = self._registering(name)
                if len(registering) == 1:
                    chosen += registering
        return list(dict.fromkeys(chosen))

    def _matching_by_file_name(self, golden: str) -> list[ExecutorFile]:
        matching = self._closest_in_name(self._beside) or self._closest_in_name(self._in_folders)
        matching = [executor for executor in matching if golden in executor.quoted] or matching
        # Namesakes in several folders are copies, and their names do not say which is meant.
        in_one_folder = len({executor.path.parent for executor in matching}) == 1
        return matching if in_one_folder else []

    def _closest_in_name(self, executors: Sequence[ExecutorFile]) -> list[ExecutorFile]:
        related = [executor for executor in executors if executor.is_named_for(self._subject)]
        longest = max((len(executor.subject) for executor in related), default=0)
        return [executor for executor in related if len(executor.subject) == longest]

    def _replacing_built_in(self, name: str) -> list[ExecutorFile]:
        """The one executor of a folder may do so, whatever it is called, unless it belongs to another case file."""
        if len(self._beside) != 1:
            return []
        return [one for one in self._beside if name in one.registered and not one.has_own_case_file()]

    def _registering(self, name: str) -> list[ExecutorFile]:
        beside = [executor for executor in self._beside if name in executor.registered]
        return beside or [executor for executor in self._in_folders if name in executor.registered]

    def _best_guess_for(self, golden: str) -> list[ExecutorFile]:
        """Nothing else serves the case, so one that merely mentions the name, or may compute it, will do."""
        registering = self._registering(golden)
        if len(registering) > 1:
            paths = " and ".join(str(executor.path) for executor in registering[:2])
            raise CaseFileError(f"{paths} both register {shown(golden)}. Name the right one with --plugin.")
        mentioning = [executor for executor in (*self._named, *self._beside) if golden in executor.quoted]
        return registering or mentioning[:1] or [executor for executor in self._named if not executor.registered]
