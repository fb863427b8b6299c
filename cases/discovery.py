"""Finding the files that may hold cases, and giving each a name for its cases' ids."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

SHIPPED = Path(__file__).parent
_NOT_SEARCHED = ("node_modules", "__pycache__", "venv", "site-packages")


def is_json(path: Path) -> bool:
    return path.suffix.lower() in (".json", ".jsonc") and not path.name.startswith(".")


def json_files(paths: Iterable[Path]) -> list[Path]:
    """The JSON files that are named, or lie in the folders that are."""
    found: list[Path] = []
    for path in paths:
        if path.is_file() and is_json(path):
            found.append(path)
        for folder, subfolders, names in os.walk(path):
            subfolders[:] = sorted(
                name for name in subfolders if not name.startswith(".") and name not in _NOT_SEARCHED
            )
            found += [file for name in sorted(names) if is_json(file := Path(folder, name))]
    return list(dict.fromkeys(found))


def id_prefixes(files: Iterable[Path]) -> dict[Path, str]:
    """A file's name without its ending. Where names repeat, as many folders go before them as tell them apart."""
    by_stem = defaultdict(list)
    for file in files:
        by_stem[file.stem].append(file)
    prefixes = {}
    for group in by_stem.values():
        longest = max(len(file.parts) for file in group)
        for depth in range(1, longest + 1):
            names = ["/".join(file.with_suffix("").parts[-depth:]) for file in group]
            if len(set(names)) == len(group):
                break
        else:
            names = [file.as_posix() for file in group]
        prefixes.update(zip(group, (name.encode(errors="replace").decode() for name in names), strict=True))
    return prefixes
