"""What the user's own repository adds to a run: executors, overrides and known failures."""

import re
import sys
import traceback
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ..cases.errors import CaseFileError, within
from ..cases.fields import table
from ..cases.native.load import read_overrides
from ..common.files import import_file, read_python, read_toml
from ..executors.contract.overrides import Override
from ..reports.known import KnownFailures, load_known
from .options import Settings

_IMPORTS_OPCONFORM = re.compile(r"^\s*(from|import)\s+opconform\b", re.MULTILINE)
_NO_EXECUTOR = re.compile(r"\..*|venv|site-packages|conftest\.py|test_.*\.py")
# The next project to be loaded takes these off again.
_put_on_path: list[str] = []


@dataclass(frozen=True)
class Project:
    executors: tuple[Path, ...]
    overrides: tuple[Override, ...]
    known: KnownFailures


def load_project(settings: Settings) -> Project:
    """Raises UsageError."""
    executors = executor_files(settings)
    load_executors(executors)
    known_file = Path(settings.known_failures or settings.root / "known-failures.toml")
    known = load_known(known_file) if settings.known_failures or known_file.exists() else KnownFailures()
    return Project(executors, _overrides(settings.root / "pyproject.toml"), known)


def executor_files(settings: Settings) -> tuple[Path, ...]:
    """Other Python files may lie in these folders, and are not ours to run."""
    files = _modules(settings.root / "executors", "*.py")
    for path in map(Path, settings.plugin):
        if not path.exists():
            raise CaseFileError(f"--plugin {path}: there is no such file or folder")
        files += _modules(path, "**/*.py") if path.is_dir() else [path]
    return tuple(dict.fromkeys(file.resolve() for file in files if _IMPORTS_OPCONFORM.search(read_python(file))))


def _modules(folder: Path, pattern: str) -> list[Path]:
    """Without tests, environments and editors' hidden files, which may import opconform too."""
    return [
        file
        for file in sorted(folder.glob(pattern))
        if not file.is_dir() and not any(map(_NO_EXECUTOR.fullmatch, file.relative_to(folder).parts))
    ]


def load_executors(files: Sequence[Path]) -> None:
    """Their folders stay at the end of the path, so that a golden may import a neighbour when it is first called."""
    sys.path[:] = [folder for folder in sys.path if folder not in _put_on_path]
    for number, file in enumerate(files):
        if file.suffix != ".py":
            raise CaseFileError(f"{file}: an executor must be a .py file")
        try:
            import_file(file, f"opconform_plugin_{number}_{file.stem}")
        except (Exception, SystemExit) as error:
            lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
            where = f"line {lines[-1]}: " if lines else ""
            raise CaseFileError(f"{file}: {where}{type(error).__name__}: {error}") from None
    _put_on_path[:] = dict.fromkeys(str(file.parent) for file in files if str(file.parent) not in sys.path)
    sys.path += _put_on_path


def _overrides(pyproject: Path) -> tuple[Override, ...]:
    if not pyproject.is_file():
        return ()
    tools = read_toml(pyproject).get("tool", {})
    with within(str(pyproject)), within("[tool.opconform]"):
        return read_overrides(table(tools.get("opconform", {}), ["overrides"], "").get("overrides", []))
