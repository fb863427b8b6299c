"""Finding the files that may hold cases, and giving each a name for its cases' ids."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

SHIPPED = Path(__file__).parent
_NOT_SEARCHED = ("node_modules", "__pycache__", "venv", "site-packages")
_ATK_NAME = re.compile(r"(\w+_)?(atk|all)_.*\.json$")


def is_json(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonc") and not path.name.startswith(".")


def json_files(paths: Iterable[Path]) -> list[Path]:
    """The JSON files that are named, or lie in the folders that are."""
    found: list[Path] = []
    for path in paths:
        if path.is_file() and is_json(path):
            found.append(path)
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(filter(_is_searched, subfolders))
            found += [file for name in sorted(names) if is_json(file := Path(folder, name))]
    return list(dict.fromkeys(found))


def id_prefixes(files: Iterable[Path]) -> dict[Path, str]:
    """A file's name without its ending, with folders before it where names repeat.

    An ATK file in a git checkout is told apart from its namesakes in that whole checkout, so that its ids are the same
    whichever part of the checkout is run.
    """
    groups: dict[str, list[Path]] = defaultdict(list)
    names: dict[Path, str] = {}
    namesakes, checkout_of = cache(_namesakes), cache(_checkout_of)
    for file in files:
        names[file] = file.stem
        checkout = checkout_of(file.parent) if _ATK_NAME.match(file.name) else None
        if checkout and not _is_shallowest(file, namesakes(checkout).get(file.stem, ())):
            names[file] = file.relative_to(checkout).with_suffix("").as_posix()
        groups[names[file]].append(file)
    for group in groups.values():
        names |= {file: _told_apart(file, group) for file in group if not _is_shallowest(file, group)}
    if len(set(names.values())) < len(names):
        counts = Counter(names.values())
        names = {file: name if counts[name] == 1 else file.as_posix() for file, name in names.items()}
    return {file: name.encode(errors="replace").decode() for file, name in names.items()}


def _is_shallowest(file: Path, group: Iterable[Path]) -> bool:
    """That one keeps the bare name, since copies are mostly added further down, as under experimental/."""
    return all(len(other.parts) > len(file.parts) for other in group if other != file)


def _told_apart(file: Path, group: Sequence[Path]) -> str:
    """By the fewest folders, and never by one that all of them lie in, whose name may change."""
    below, depth = len(file.parts) - len(Path(os.path.commonpath(group)).parts), 1
    others = [other for other in group if other.parent != file.parent]
    while depth < below and any(other.parts[-depth:-1] == file.parts[-depth:-1] for other in others):
        depth += 1
    twin = any(other != file and other.parent == file.parent for other in group)
    return "/".join((file if twin else file.with_suffix("")).parts[-depth:])


def _checkout_of(folder: Path) -> Path | None:
    # A home folder that is kept in git is no checkout, and would take long to search.
    found = next((parent for parent in (folder, *folder.parents) if os.path.lexists(parent / ".git")), None)
    return None if found is None or found == found.parent or str(found) == os.environ.get("HOME") else found


def _namesakes(checkout: Path) -> dict[str, list[Path]]:
    found = defaultdict(list)
    for folder, subfolders, names in os.walk(checkout):
        subfolders[:] = filter(_is_searched, subfolders)
        for file in (Path(folder, name) for name in names if _ATK_NAME.match(name)):
            found[file.stem].append(file)
    return found


def _is_searched(name: str) -> bool:
    return not name.startswith(".") and name not in _NOT_SEARCHED
