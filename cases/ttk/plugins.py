"""Finds the plug-ins that are registered for an operator, by reading them. None is run here."""

import ast
import re
import warnings
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path

from ...common.errors import UsageError
from ...common.files import read_python
from .model import Plugins, Registered

_REGISTRIES = {"__spec__": "spec", "__golden__": "golden", "__input__": "inputs"}
_MAY_REGISTER = re.compile(r"__(spec|golden|input)__|TestSpec\b")
_QUOTED_OPERATOR = re.compile(r"""["'](aclnn\w+)["']""")
_CLASS_ENDING = "TestSpec"
_DEEPEST_UNDER_TESTS = 4
_MAX_BYTES = 16 << 20

# A name in the file, by the field of `Plugins` and the operator in lower case.
_Registrations = dict[tuple[str, str], str]


class PluginFinder:
    """For one case file. Those that the user names come first, and then the nearest."""

    def __init__(self, case_file: Path, named: Sequence[Path]) -> None:
        self._found: dict[tuple[str, str], Registered] = {}
        for path in dict.fromkeys([*(file for one in named for file in _files_in(one)), *_files_near(case_file)]):
            for key, name in _registrations(path).items():
                self._found.setdefault(key, Registered(path.resolve(), name))

    def plugins_of(self, op: str) -> Plugins:
        return Plugins(**{field: self._found.get((field, op.lower())) for field in _REGISTRIES.values()})


def tests_folder(case_file: Path) -> Path | None:
    """In CANN's repositories each operator has one."""
    return next((folder for folder in case_file.parents[:_DEEPEST_UNDER_TESTS] if folder.name == "tests"), None)


def _files_near(case_file: Path) -> Iterator[Path]:
    tests = tests_folder(case_file)
    for folder in case_file.parents:
        yield from filter(_is_shown, sorted(folder.glob("*.py")))
        yield from _files_in(folder / "assets")
        if tests is None or folder == tests:
            return


def _files_in(path: Path) -> list[Path]:
    return list(filter(_is_shown, sorted(path.rglob("*.py")))) if path.is_dir() else [path]


def _is_shown(path: Path) -> bool:
    return path.name == "__init__.py" or not path.name.startswith(("_", "."))


def _registrations(path: Path) -> _Registrations:
    try:
        status = path.stat()
        if path.is_file() and status.st_size < _MAX_BYTES:
            return _scan(path, (status.st_mtime_ns, status.st_size))
    except (OSError, UsageError):
        pass  # it may be any Python file
    return {}


@cache
def _scan(path: Path, version: tuple[int, int]) -> _Registrations:
    """`version` keeps the cache from answering for a file that has changed."""
    source = read_python(path)
    if not _MAY_REGISTER.search(source):
        return {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            statements = ast.parse(source).body
    except (SyntaxError, ValueError, RecursionError):
        # Its cases must report the mistake, and not go on without their golden.
        return {("spec", op.lower()): "" for op in _QUOTED_OPERATOR.findall(source)}
    classes = [one.name for one in statements if isinstance(one, ast.ClassDef) and one.name.endswith(_CLASS_ENDING)]
    found = {("spec", name.removesuffix(_CLASS_ENDING).lower()): name for name in classes}
    for statement in statements:
        match statement:
            case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
                if name in _REGISTRIES:
                    found |= _registered_in(_REGISTRIES[name], statement.value)
    return found


def _registered_in(field: str, registry: ast.expr | None) -> _Registrations:
    entries = _items(registry)
    if field != "spec":
        entries = _items(entries.get("aclnn"))  # the other keys are TTK's other modes
    return {(field, op.lower()): _name_in(value) for op, value in entries.items()}


def _items(node: ast.expr | None) -> dict[str, ast.expr]:
    pairs = zip(node.keys, node.values, strict=True) if isinstance(node, ast.Dict) else ()
    return {str(key.value): value for key, value in pairs if isinstance(key, ast.Constant)}


def _name_in(node: ast.expr) -> str:
    """A class or a function may be given in quotes, or as itself."""
    return str(node.value) if isinstance(node, ast.Constant) else ast.unparse(node)
