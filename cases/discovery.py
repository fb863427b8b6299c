"""Finding the files that may hold cases, and whatever keeps such a file from being read."""

import difflib
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from ..common.errors import UsageError
from ..common.text import encodable
from .ids import id_prefixes, is_shallowest
from .source import Source, opening_of
from .sources import SOURCES, sources_for

SHIPPED = Path(__file__).parent

_NOT_SEARCHED = ("node_modules", "__pycache__", "venv", "site-packages", "lost+found")
# Editors' and tools' copies, and files that were switched off on purpose.
_SET_ASIDE = re.compile(r"(~|#|\.(bak|backup|orig|old|rej|sw.|save|tmp|disabled|off|skip)\d*)$", re.IGNORECASE)
_ENDINGS_OF_ANY_TEXT = ("", ".txt", ".yaml", ".yml")


@dataclass(frozen=True)
class CaseFiles:
    prefixes: dict[Path, str]  # each file that may hold cases, with the prefix of their ids
    problems: dict[Path, str]  # each path that may hide cases, with a message that names it


def find_case_files(paths: Iterable[Path]) -> CaseFiles:
    """The files that are named, or lie in the folders that are. Only their names are looked at."""
    search = _Search(paths)
    ranks: dict[tuple[bool, int], list[Path]] = defaultdict(list)
    for file, is_linked in search.files.items():
        ranks[is_linked, SOURCES.index(sources_for(file)[0])].append(file)
    prefixes = id_prefixes([ranks[rank] for rank in sorted(ranks)], _Checkouts().usual_name)
    return CaseFiles({file: prefixes[file] for file in search.files}, search.problems)


def has_case_name(path: Path) -> bool:
    return bool(sources_for(path)) and not path.name.startswith(".")


def check_named(path: Path) -> None:
    """Raises UsageError unless the user may name this path as a case file or a folder of them."""
    if not os.path.exists(path):  # noqa: PTH110  (never raises)
        raise UsageError(f"{encodable(path)}: there is no such file or folder")
    if not path.is_dir() and not has_case_name(path):
        raise UsageError(f"{encodable(path)}: {_rule_for_names(SOURCES)}")


def _rule_for_names(sources: Iterable[Source]) -> str:
    endings = dict.fromkeys(source.endings[0] for source in sources if source.description)
    return f"a case file's name must end in {' or '.join(endings)}, and not begin with a dot"


class _Search:
    """Linked folders come last, so that a folder which is reached in two ways is searched once, under its own name."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self.files: dict[Path, bool] = {}  # whether each was reached through a linked folder
        self.problems: dict[Path, str] = {}
        self._searched: set[tuple[int, int]] = set()  # each folder's device and inode
        self._links: deque[Path] = deque()
        for path in paths:
            if os.path.isdir(path):  # noqa: PTH112  (never raises)
                self._search(path, is_linked=False)
            elif has_case_name(path):
                self._add_file(path, is_linked=False)
        while self._links:
            link = self._links.popleft()
            if not _leads_back_up(link):
                self._search(link, is_linked=True)

    def _search(self, folder: Path, is_linked: bool) -> None:
        try:
            status = folder.stat()
            if is_linked and (status.st_dev, status.st_ino) in self._searched:
                return
            self._searched.add((status.st_dev, status.st_ino))
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            self._report(folder, f"the folder cannot be read: {error.strerror}")
            return
        subfolders = []
        for entry in entries:
            if not _is_folder(entry):
                self._look_at(entry, is_linked)
            elif not _is_searched(entry.name):
                continue
            elif entry.is_symlink():
                self._links.append(folder / entry.name)
            else:
                subfolders.append(folder / entry.name)
        for subfolder in subfolders:
            self._search(subfolder, is_linked)

    def _look_at(self, entry: os.DirEntry[str], is_linked: bool) -> None:
        path = Path(entry.path)
        if has_case_name(path):
            self._add_file(path, is_linked)
        elif _SET_ASIDE.search(path.name):
            return
        elif entry.is_symlink() and not os.path.exists(path):  # noqa: PTH110  (never raises)
            if _may_be_folder(path.name):
                self._report(path, _why_unreachable(path))
        elif meant := _meant_sources(path):
            self._report(path, f"this looks like a case file, but {_rule_for_names(meant)}. Rename it.")

    def _add_file(self, path: Path, is_linked: bool) -> None:
        if os.path.isfile(path):  # noqa: PTH113  (never raises)
            self.files.setdefault(path, is_linked)
        else:
            self._report(path, _why_unreachable(path))

    def _report(self, path: Path, cause: str) -> None:
        self.problems[path] = encodable(f"{path}: {cause}")


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:
        return False


def _is_searched(name: str) -> bool:
    return not name.startswith(".") and name not in _NOT_SEARCHED


def _leads_back_up(link: Path) -> bool:
    return Path(os.path.realpath(link.parent)).is_relative_to(os.path.realpath(link))


def _may_be_folder(name: str) -> bool:
    """As cases-9.1 may, and libfoo.so.1 may not."""
    return _is_searched(name) and not re.search(r"\.[A-Za-z]", name)


def _why_unreachable(path: Path) -> str:
    try:
        path.stat()
    except OSError as error:
        if os.path.islink(path):  # noqa: PTH114  (never raises)
            return f"the link to {path.readlink()} cannot be followed: {error.strerror}"
        return f"it cannot be read: {error.strerror}"
    return "it is not an ordinary file"


def _meant_sources(path: Path) -> list[Source]:
    """The kinds of case file that this one looks like, though its name is not theirs."""
    near = [source for source in SOURCES if _is_near_name(path, source)]
    if not near or not os.path.isfile(path):  # noqa: PTH113  (never raises)
        return []
    opening = opening_of(path)
    return [source for source in near if source.resembles(opening)]


def _is_near_name(path: Path, source: Source) -> bool:
    """To open every file of a large checkout would take too long."""
    name, ending = path.name.lower(), path.suffix.lower()
    return ending in _ENDINGS_OF_ANY_TEXT or source.endings[0] in name or _is_mistyped(ending, source.endings[0])


@cache
def _is_mistyped(ending: str, right: str) -> bool:
    return difflib.SequenceMatcher(a=ending, b=right).ratio() >= 0.7


class _Checkouts:
    """A file whose name recurs through a git checkout is told from its namesakes in the whole checkout."""

    def __init__(self) -> None:
        self._checkout_of, self._namesakes = cache(_checkout_of), cache(_recurring_files)

    def usual_name(self, file: Path) -> str:
        checkout = self._checkout_of(file.parent) if _is_recurring(file.name) else None
        if checkout is None or is_shallowest(file, self._namesakes(checkout).get(file.stem, ())):
            return file.stem
        return file.relative_to(checkout).with_suffix("").as_posix()


def _is_recurring(name: str) -> bool:
    return any(source.recurring_names and source.recurring_names.match(name) for source in SOURCES)


def _checkout_of(folder: Path) -> Path | None:
    found = next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)
    # A home folder that is kept in git is no checkout, and would take long to search.
    if found is None or found == found.parent or str(found) == os.environ.get("HOME"):
        return None
    return found


def _recurring_files(checkout: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for folder, subfolders, names in os.walk(checkout):
        subfolders[:] = filter(_is_searched, subfolders)
        for name in filter(_is_recurring, names):
            found[Path(name).stem].append(Path(folder, name))
    return found
