"""Python and TOML files: the user's, and where our own lie."""

import importlib.util
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

from .errors import UsageError
from .text import read_text

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MAX_TOML_BYTES = 16 << 20
_FULL_WIDTH_PUNCTUATION = re.compile("[，“”＝【】]")


def package_folder(name: str) -> Path:
    """Of a part of opconform, such as "golden". In a checkout they do not lie under one folder of that name."""
    spec = importlib.util.find_spec(f"opconform.{name}")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).resolve().parent


def read_python(path: Path) -> str:
    """The source, to be searched for imports and names without running it."""
    try:
        # `tokenize.open` refuses a file whose comments are in undeclared GBK, though Python imports it.
        return path.read_text("utf-8-sig", "replace")
    except OSError as error:
        raise UsageError(f"{path}: it cannot be read: {error.strerror}") from None


def import_file(path: Path, name: str) -> ModuleType:
    """Run the file as the module `name`. It may import its neighbours, and whatever it raises is the caller's."""
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or path.suffix != ".py":
        raise UsageError(f"{path}: an executor must be a .py file")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    # Cached bytecode would hide an edit that keeps the file's size and falls within the same second.
    code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
    with _importable(str(path.parent)):
        exec(code, vars(module))
    return module


@contextmanager
def _importable(folder: str) -> Iterator[None]:
    """Last on the path, so that a neighbour called random.py hides nothing."""
    if folder in sys.path:
        yield
        return
    sys.path.append(folder)
    try:
        yield
    finally:
        sys.path.remove(folder)


def read_toml(path: Path) -> dict[str, Any]:
    """Raises UsageError, whose message names the file."""
    try:
        text = read_text(path, MAX_TOML_BYTES)
    except ValueError as error:
        raise UsageError(f"{path} {error}.") from None
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.{_quoted_line(text, str(error))}") from None


def _quoted_line(text: str, message: str) -> str:
    place = re.search(r"at line (\d+)", message)
    if not place:
        return ""
    line = text.split("\n")[int(place[1]) - 1].strip()
    hint = " It has full-width punctuation, where TOML needs ASCII." if _FULL_WIDTH_PUNCTUATION.search(line) else ""
    return f" The line is: {line[:200]}{hint}"
