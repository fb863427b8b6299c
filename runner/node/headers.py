"""The prototypes that the headers of a CANN install and of its custom packages declare."""

import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

from ...executors.contract.prototype import PHASE_ONE, Prototype, parse_prototype
from ..device.install import Install

# One pass, since comments hold quotes, and deprecation notices hold slashes and other operators' names.
_NOT_CODE = re.compile(r'//(?:\\\r?\n|[^\n])*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', re.DOTALL)
_DIRECTIVE = re.compile(r"^[ \t]*#(?:\\\r?\n|[^\n])*", re.MULTILINE)
_DECLARATION = re.compile(rf"\b(\w+){PHASE_ONE}\s*\(([^(){{}};]*\baclOpExecutor\s*\*\s*\*[^(){{}};]*)\)")


class HeaderError(ValueError):
    """The header declares the operator with a parameter that cannot be passed."""


def _declarations(text: str) -> dict[str, str]:
    code = _DIRECTIVE.sub(" ", _NOT_CODE.sub(" ", text))
    return {found[1]: found[0] for found in reversed(list(_DECLARATION.finditer(code)))}


def parse_header(text: str) -> dict[str, Prototype]:
    """By operator, in the header's order. An operator with a parameter of an unknown type is left out."""
    prototypes = {}
    for name, declaration in reversed(_declarations(text).items()):
        with suppress(ValueError):
            prototypes[name] = parse_prototype(declaration)
    return prototypes


def installed_prototype(install: Install, op: str) -> Prototype | None:
    """From the first package that declares the operator, in the order in which the libraries are searched."""
    return _find(op, _folders(install))


def installed_declarations(install: Install) -> dict[str, str]:
    """The first phase of every operator, as the first package that has it declares it."""
    folders = dict.fromkeys(Path(os.path.realpath(folder)) for folder in _folders(install))
    found: dict[str, str] = {}
    for path in (path for folder in folders for _, path in _headers(folder)):
        for op, declaration in _declarations(_content(path).decode("latin-1")).items():
            found.setdefault(op, declaration)
    return found


def _folders(install: Install) -> tuple[Path, ...]:
    custom = [vendor / "op_api/include" for vendor in install.vendors()]
    roots = (install.root, install.arch_root)
    return (*custom, *(root / part for part in ("include/aclnnop", "include") for root in roots))


@cache
def _find(op: str, folders: tuple[Path, ...]) -> Prototype | None:
    letters = op.lower().replace("inplace", "")
    for folder in dict.fromkeys(Path(os.path.realpath(folder)) for folder in folders):
        # Most headers are named after their operator, so few others have to be read.
        likely = [path for key, path in _headers(folder) if letters.startswith(key)]
        for path in dict.fromkeys([*likely, *(path for _, path in _headers(folder))]):
            if declaration := _declaration_in(path, op):
                try:
                    return parse_prototype(declaration)
                except ValueError as error:
                    raise HeaderError(f"{path}: {error}") from None
    return None


def _declaration_in(header: Path, op: str) -> str | None:
    if f"{op}{PHASE_ONE}".encode() not in _content(header):
        return None
    # Whatever the comments are written in, the code is ASCII.
    return _declarations(_content(header).decode("latin-1")).get(op)


@cache
def _headers(folder: Path) -> list[tuple[str, Path]]:
    """Each with the letters of its name. CANN's own include/ holds thousands of other headers."""
    is_for_operators = folder.name == "aclnnop" or folder.parent.name == "op_api"
    found = [Path(parent, name) for parent, _, names in os.walk(folder) for name in names]
    found = [path for path in found if path.suffix in (".h", ".hpp")]
    if not is_for_operators:
        found = [path for path in found if "aclnn" in str(path.relative_to(folder))]
    found.sort(key=lambda path: (len(path.parts), path))
    return [(path.stem.replace("_", "").lower(), path) for path in found]


@cache
def _content(path: Path) -> bytes:
    try:
        return path.read_bytes() if path.is_file() else b""
    except OSError:
        return b""
