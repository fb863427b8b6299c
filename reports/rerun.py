"""The command that reruns exactly one case of a run."""

import shlex
from functools import cache, cached_property
from pathlib import Path

from ..common.backends import ACLNN
from .results import Result, RunInfo

# The options on which a verdict can depend. `opconform check` takes only the first group.
_CASE_OPTIONS = ("timeout", "max_case_bytes", "plugin")
_DEVICE_OPTIONS = ("device", "sim_soc", "sim_cann", "sim_fault", "standard")
_OWN_CASES = Path(__file__).parents[1] / "cases"


def rerun_command(info: RunInfo, result: Result) -> str:
    return Reruns(info).command(result)


class Reruns:
    """The commands for many cases of one run, with what they share worked out once."""

    def __init__(self, info: RunInfo) -> None:
        self._info = info
        self._program = "opconform run" if info.backend_info.launches else "opconform check"
        self._is_shipped = cache(self._find_shipped)
        self._path = cache(self._whole_path)

    def command(self, result: Result) -> str:
        ids, given_paths = [*result.after, result.id], self._info.options.get("paths")
        if given_paths and _needs_other_files(result):
            sources = [self._path(path) for path in given_paths]
        elif self._is_shipped(result.file):
            ids[-1] = _without_folders(result)
            # A shipped file is named after its operator, and --op spares deriving the cases of the others.
            sources = [f"--op={op}" for op in dict.fromkeys(case_id.partition("/")[0] for case_id in ids)]
        elif result.rerun and self._info.folder is None and not _may_be_a_checkouts(result.file):
            # Release 0.1 kept no working folder, so only the command that it wrote has the whole paths.
            return result.rerun
        else:
            sources = [self._path(result.file)]
        selection = shlex.join([*sources, *(f"--case={case_id}" for case_id in ids)])
        return f"{self._program} {selection} {self._options}".rstrip()

    def _find_shipped(self, file: str) -> bool:
        was_given_no_path = self._info.options.get("paths") == []
        return was_given_no_path or _lies_in_an_install(Path(self._path(file)))

    def _whole_path(self, path: str) -> str:
        """Whole where the run's folder is known, and never to be taken for an option."""
        whole = str(Path(self._info.folder or "", path))
        return f"./{whole}" if whole.startswith("-") else whole

    @cached_property
    def _options(self) -> str:
        info, words = self._info, []
        if info.options.get("tier") == "nightly":  # The tiers nest, so the default holds the others.
            words.append("--tier=nightly")
        if info.seed:
            words.append(f"--seed={info.seed}")
        if info.backend_info.launches:
            words += self._backend_words() + self._repeated(_DEVICE_OPTIONS)
        return shlex.join(words + self._repeated(_CASE_OPTIONS))

    def _backend_words(self) -> list[str]:
        info, asked = self._info, self._info.options.get("simulate")
        words = [] if info.backend_info == ACLNN else [f"--backend={info.backend}"]
        # A simulator that the environment named is found there again, and --simulate would build another.
        if info.simulated and (asked or "ASCEND_HOME_PATH" not in info.environment):
            words.append("--simulate")
        elif asked is False:
            words.append("--no-simulate")
        return words

    def _repeated(self, names: tuple[str, ...]) -> list[str]:
        words = []
        for name in names:
            given = self._info.options.get(name)
            if given is None:
                continue
            values = given if isinstance(given, list | tuple) else [given]
            if name == "plugin":
                values = [self._path(str(value)) for value in values]
            words += [f"--{name.replace('_', '-')}={value}" for value in values]
        return words


def _lies_in_an_install(file: Path) -> bool:
    """In the cases of an installed opconform, or in those of a checkout that is on this machine."""
    if file.parent.match("*-packages/opconform/cases"):
        return True
    try:
        return file.is_absolute() and file.name in _shipped_names() and file.with_name("discovery.py").is_file()
    except OSError:  # The run may be another user's, whose folders cannot be searched.
        return False


def _may_be_a_checkouts(file: str) -> bool:
    """As `make run` names a shipped file. It may as well be the user's, and this relative path serves both."""
    return file.removeprefix("cases/") in _shipped_names() and file.startswith("cases/")


@cache
def _shipped_names() -> frozenset[str]:
    return frozenset(file.name for file in _OWN_CASES.glob("*.json"))


def _needs_other_files(result: Result) -> bool:
    """Whether an earlier case that the failure needs may lie in another file."""
    return bool(result.after) and not all(
        case_id.startswith(f"{_stem(result.file)}/") for case_id in (*result.after, result.id)
    )


def _without_folders(result: Result) -> str:
    """An id starts with folders where a file of the user's had the name of a shipped one."""
    start = f"/{result.id}".find(f"/{_stem(result.file)}/")
    return result.id[max(start, 0) :]


@cache
def _stem(file: str) -> str:
    return Path(file).stem
