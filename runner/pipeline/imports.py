"""Follows an executor to all that it imports, by reading it. So an import inside a golden counts before it has run."""

import ast
import glob
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import xxhash

from ...common.errors import UsageError
from ...common.files import package_folder, read_python

# These count by their versions, but for the last three, for which opconform stands in.
_NOT_FOLLOWED = {*sys.stdlib_module_names, "torch", "torch_npu", "numpy", "ml_dtypes", "atk", "ttk", "en_dtypes"}
# Code that uses one of these may depend on what no import statement names.
_INDIRECT = {
    *("import_module", "__import__", "spec_from_file_location", "SourceFileLoader", "run_path", "run_module"),
    *("exec", "eval", "modules", "find_operator", "operators", "entries", "environ", "getenv"),
    *("open", "read_text", "read_bytes", "load", "loadtxt", "genfromtxt", "fromfile", "memmap", "read_csv"),
    *("CDLL", "LoadLibrary", "load_library", "subprocess", "system", "popen"),
}
_WRITING = {"save", "savez", "savetxt", "tofile", "dump", "write", "write_text", "write_bytes", "to_csv"}
_PLACEHOLDER = re.compile(r"\{\w*\}|%[sd]")


@dataclass
class Reach:
    files: list[Path] = field(default_factory=list)  # in an order that does not depend on where they lie
    is_whole: bool = True  # False where the code may also depend on something else


@dataclass
class _Source:
    imports: list[tuple[int, str, list[str]]] = field(default_factory=list)  # leading dots, module, names taken
    strings: list[str] = field(default_factory=list)
    patterns: list[str] = field(default_factory=list)  # for names that are put together, as in f"table_{dtype}.npy"
    is_indirect: bool = False
    writes: bool = False


class Imports:
    """`shared` files are in every digest already, and are passed over."""

    def __init__(self, shared: Collection[Path]) -> None:
        self._shared, self._shipped = shared, package_folder("executors")
        self._sources: dict[Path, _Source] = {}
        self._digests: dict[Path, bytes] = {}
        self._resolved = cache(Path.resolve)

    def digest(self, files: Iterable[Path]) -> str:
        """Of their contents as they first were in this process, and not of their names or places."""
        whole = xxhash.xxh3_128()
        for file in files:
            if file not in self._digests:
                self._digests[file] = _digest_of(file)
            whole.update(self._digests[file])
        return whole.hexdigest()

    def reach(self, roots: Sequence[Path], folders: Sequence[Path] = ()) -> Reach:
        """`folders` were on the path, besides the roots' own."""
        reach = Reach(list(dict.fromkeys(root.resolve() for root in roots)))
        folders = [*(root.parent for root in reach.files), *folders]
        starts, seen = set(reach.files), set(reach.files)
        for file in reach.files:  # which grows meanwhile
            # An installed package is taken whole, and what it imports in turn is its maker's business.
            is_foreign = _is_installed(file) and self._shipped not in file.parents and file not in starts
            if file.suffix != ".py" or is_foreign:
                continue
            for found in map(self._resolved, self._used_by(file, folders, reach)):
                if found not in seen and found not in self._shared:
                    seen.add(found)
                    reach.files.append(found)
        return reach

    def _used_by(self, file: Path, folders: Sequence[Path], reach: Reach) -> Iterator[Path]:
        if file not in self._sources:
            self._sources[file] = _read(file)
        source = self._sources[file]
        for dots, module, names in source.imports:
            parts = list(filter(None, module.split(".")))
            if dots:
                packages = file.parents[:dots]
                yield from _modules_in(packages[-1], parts, names)
            elif parts[0] == "opconform":
                yield from _modules_in(self._shipped, parts[2:], names)
            elif parts[0] not in _NOT_FOLLOWED:
                found = _imported(parts, names, [file.parent, *folders])
                if not found:
                    # It may be imported from a folder that is put on the path only later.
                    reach.is_whole = False
                    found = [path for near in _nearby(file, source) for path in _top_level_in(near, parts, names)]
                yield from found
        if source.is_indirect:
            reach.is_whole = False
            yield from _named_in_strings(file, source)


def _is_installed(path: Path) -> bool:
    return "site-packages" in path.parts or "dist-packages" in path.parts


def _digest_of(file: Path) -> bytes:
    digest = xxhash.xxh3_128()
    try:
        with file.open("rb") as stream:
            if file.suffix == ".py":  # A checkout on another host may have other line ends.
                return xxhash.xxh3_128_digest(stream.read().replace(b"\r\n", b"\n"))
            while block := stream.read(1 << 20):
                digest.update(block)
    except OSError:
        return b"unreadable"
    return digest.digest()


def _read(file: Path) -> _Source:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(read_python(file))
    except (UsageError, SyntaxError, ValueError, RecursionError):
        return _Source(is_indirect=True)
    source = _Source()
    for node in ast.walk(tree):
        match node:
            case ast.Import():
                source.imports += [(0, alias.name, []) for alias in node.names]
            case ast.ImportFrom():
                source.imports.append((node.level, node.module or "", [alias.name for alias in node.names]))
            case ast.Constant(value=str(text)) if 0 < len(text) < 1000 and text.isprintable():
                source.strings.append(text)
                source.patterns.append(_PLACEHOLDER.sub("*", text))
            case ast.JoinedStr(values=parts):
                source.patterns.append("".join(map(_as_pattern, parts)))
            case ast.BinOp(op=ast.Add()):
                source.patterns.append(_as_pattern(node))
            case ast.Call(func=ast.Name(id=name)) | ast.Attribute(attr=name) | ast.alias(name=name) if (
                name in _INDIRECT
            ):
                source.is_indirect = True
            case ast.Attribute(attr=name) if name in _WRITING:
                source.writes = True
    source.patterns = [re.sub(r"\*+", "*", pattern) for pattern in source.patterns if _is_name_pattern(pattern)]
    return source


def _as_pattern(node: ast.expr) -> str:
    ending = ""
    while isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        ending = _as_pattern(node.right) + ending
        node = node.left
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value + ending
    return f"*{ending}"


def _is_name_pattern(pattern: str) -> bool:
    """Of a relative path or a module. Without a letter it would match the run's own logs, too."""
    return "*" in pattern and bool(re.fullmatch(r"(?=.*[^\W\d_])[\w*][\w*./-]*", pattern))


def _modules_in(folder: Path, parts: Sequence[str], names: Sequence[str]) -> list[Path]:
    """What `from .a.b import c` runs for a module in `folder`."""
    found = [folder / "__init__.py"]
    for part in parts:
        found += _forms(folder, part)
        folder /= part
    for name in names:
        found += _matching(folder, "*.py") if name == "*" else _forms(folder, name)
    return list(filter(os.path.isfile, found))


def _matching(folder: Path, pattern: str) -> list[Path]:
    """Any string of an executor may be tried as a name, and `Path.glob` raises for one that is too long."""
    return [folder / name for name in sorted(glob.glob(pattern, root_dir=folder))]  # noqa: PTH207


def _forms(folder: Path, name: str) -> list[Path]:
    endings = (".py", "/__init__.py", *EXTENSION_SUFFIXES)
    return [folder / f"{name}{ending}" for ending in endings]


def _top_level_in(folder: Path, parts: Sequence[str], names: Sequence[str]) -> list[Path]:
    """What `from a.b import c` runs if `folder` is on the path."""
    return [file for file in _modules_in(folder, parts, names) if file != folder / "__init__.py"]


def _imported(parts: Sequence[str], names: Sequence[str], folders: Sequence[Path]) -> list[Path]:
    """From the executor's own folders, and from wherever Python has found it or would find it now."""
    found = [file for folder in folders for file in _top_level_in(folder, parts, names)]
    try:
        spec = importlib.util.find_spec(parts[0])
    except (ImportError, ValueError):
        spec = None
    if spec is None:
        return found
    if spec.has_location and spec.origin:
        found.append(Path(spec.origin))
    for package in map(Path, spec.submodule_search_locations or ()):
        found += _whole_package(package) if _is_installed(package) else _modules_in(package, parts[1:], names)
    return found


@cache
def _whole_package(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.py"))


def _nearby(file: Path, source: _Source) -> list[Path]:
    """The folders to which a path that this file computes most likely leads."""
    starts = [*file.parents[:3], Path.cwd()]
    named = (start / text for start in starts for text in source.strings if text.strip("/"))
    return [*starts, *filter(os.path.isdir, named)]


def _named_in_strings(file: Path, source: _Source) -> Iterator[Path]:
    """Data files, and modules that are loaded by name or by path."""
    for folder in dict.fromkeys(_nearby(file, source)):
        for text in source.strings:
            if Path(text).suffix and os.path.isfile(folder / text):  # noqa: PTH113  (never raises)
                yield folder / text
            parts = text.rstrip(".").split(".")
            if all(map(str.isidentifier, parts)):
                yield from _top_level_in(folder, parts, ["*"])
    # Further away, a pattern such as *.json would meet what has nothing to do with this file.
    named = (file.parent / text for text in source.strings if text.strip("/.") and not Path(text).is_absolute())
    for folder in dict.fromkeys([file.parent, *filter(os.path.isdir, named)]):
        for pattern in source.patterns:
            found = _matching(folder, f"{pattern.replace('.', '/')}.py")
            # What an executor dumps as it runs must not keep the run from being resumed.
            if Path(pattern).suffix and not source.writes:
                found += _matching(folder, pattern)
            yield from filter(os.path.isfile, found)
