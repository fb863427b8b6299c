"""The one place that makes case ids and takes them apart.

An id is a prefix, which stands for the file, then "/" and the name that the case has in its file.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path

from ..common.text import encodable


def case_id(prefix: str, name: str) -> str:
    return f"{prefix}/{name}"


def names_in(full_id: str, file: Path) -> list[str]:
    """What the case's name may be if the id is of this file, whichever files it was run with. The likeliest is first.

    There can be several, since a folder or a case may be called as the file is.
    """
    parts, own = full_id.split("/"), (encodable(file.stem), encodable(file.name))
    return ["/".join(parts[at + 1 :]) for at, part in enumerate(parts[:-1]) if part in own]


def possible_names(ids: Sequence[str], file: Path, prefix: str) -> frozenset[str]:
    """All the names that `asked_for` could find."""
    start = case_id(prefix, "")
    names = [full_id.removeprefix(start) for full_id in ids if full_id.startswith(start)]
    return frozenset(names).union(*(names_in(full_id, file) for full_id in ids))


def asked_for(ids: Iterable[str], file: Path, prefix: str, names: Collection[str], alone: bool) -> dict[str, str]:
    """Those of a file's `names` that `ids` ask for, each with the id that asked.

    A rerun names one file, which is then `alone`, and its id may have the folders that a larger run put before it.
    """
    found = {}
    for full_id in ids:
        start = case_id(prefix, "")
        candidates = [full_id.removeprefix(start)] if full_id.startswith(start) else []
        if alone:
            candidates += names_in(full_id, file)
        name = next((name for name in candidates if name in names), None)
        if name is not None:
            found[name] = full_id
    return found


def id_prefixes(ranks: Iterable[Sequence[Path]], usual_name: Callable[[Path], str]) -> dict[Path, str]:
    """Each file's usual name, with folders before it where names repeat. No file changes those of an earlier rank."""
    prefixes: dict[Path, str] = {}
    for files in ranks:
        unique = _unique_names({file: usual_name(file) for file in files})
        taken, wanted = set(prefixes.values()), set(unique.values())
        for file, name in unique.items():
            if name in taken:
                free = (longer for longer in _longer_names(file, prefixes) if longer not in taken | wanted)
                name = next(free, file.as_posix())
            prefixes[file] = name
            taken.add(name)
    return {file: encodable(name) for file, name in prefixes.items()}


def is_shallowest(file: Path, namesakes: Iterable[Path]) -> bool:
    """That one keeps the bare name, since copies are mostly added further down, as under experimental/."""
    return all(len(other.parts) > len(file.parts) for other in namesakes if other != file)


def _unique_names(usual: dict[Path, str]) -> dict[Path, str]:
    namesakes: dict[str, list[Path]] = defaultdict(list)
    for file, name in usual.items():
        namesakes[name].append(file)
    names = {
        file: name if is_shallowest(file, namesakes[name]) else _told_apart(file, namesakes[name])
        for file, name in usual.items()
    }
    counts = Counter(names.values())
    return {file: name if counts[name] == 1 else file.as_posix() for file, name in names.items()}


def _told_apart(file: Path, namesakes: Sequence[Path]) -> str:
    """By the fewest folders, and never by one that all of them lie in, whose name may change."""
    most = len(file.parts) - len(Path(os.path.commonpath(namesakes)).parts)
    elsewhere = [other for other in namesakes if other.parent != file.parent]
    depth = 1
    while depth < most and any(other.parts[-depth:-1] == file.parts[-depth:-1] for other in elsewhere):
        depth += 1
    has_twin = any(other != file and other.parent == file.parent for other in namesakes)
    return "/".join((file if has_twin else file.with_suffix("")).parts[-depth:])


def _longer_names(file: Path, earlier: Iterable[Path]) -> Iterator[str]:
    """Its ending tells it from a file of another kind beside it, and its folders from one elsewhere."""
    if any(other.parent == file.parent and other.stem == file.stem for other in earlier):
        yield file.name
    for depth in range(2, len(file.parts)):
        yield "/".join(file.with_suffix("").parts[-depth:])
