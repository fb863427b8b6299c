"""Words an exception from a suite's executor, and says what kind of trouble it is."""

import ast
import importlib.util
import re
import sys
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...common.text import encodable
from .messages import NOT_LOADED, Trouble, TroubleError
from .shim.npu import needs_npu

_MESSAGE_KEPT = 1000
_NO_LIBRARY = re.compile(r"(\S+\.so[.\d]*): cannot open shared object file")
_NO_OPERATOR = re.compile(r"'_OpNamespace' '(?!aten')(\w+)' object has no attribute '(\w+)'")


def trouble_of(error: BaseException, who: str, modules: Sequence[Path], noun: str = "executor") -> Trouble:
    """`who` was at work. `modules` are the suite's files, which messages call `noun`."""
    if isinstance(error, TroubleError):
        return error.trouble
    text = str(error).strip()[:_MESSAGE_KEPT]
    for cause in causes(error):
        if package := _missing_package(cause, modules):
            return Trouble("missing_package", f"the executor needs the package {package}, which is not installed")
        if part := _missing_part(cause):
            return Trouble("missing_package", encodable(f"the executor needs {part}"), NOT_LOADED)
    if isinstance(error, MemoryError) or "DefaultCPUAllocator" in text or "std::bad_alloc" in text:
        return Trouble("out_of_memory", f"the host has too little free memory for the {noun}")
    if "device type at start of device string: npu" in text:
        return needs_npu("tensors on the npu device").trouble
    return Trouble("golden", encodable(f"{who} raised {type(error).__name__}: {text}{_last_line(error, modules)}"))


def causes(error: BaseException) -> list[BaseException]:
    """The error, and those that it was raised from."""
    found = [error]
    while (cause := found[-1].__cause__) is not None and cause not in found:
        found.append(cause)
    return found


def _missing_part(error: BaseException) -> str | None:
    """Of a package with compiled operators."""
    if isinstance(error, ImportError | OSError) and (library := _NO_LIBRARY.search(str(error))):
        return f"the library {library[1]}, which is not found"
    if isinstance(error, AttributeError) and (operator := _NO_OPERATOR.search(str(error))):
        return f"torch.ops.{operator[1]}.{operator[2]}, which nothing has registered"
    return None


def _last_line(error: BaseException, modules: Sequence[Path]) -> str:
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename) in modules]
    return f"\nin {frames[-1].filename}, line {frames[-1].lineno}: {frames[-1].line}" if frames else ""


def _missing_package(error: BaseException, modules: Sequence[Path]) -> str | None:
    if isinstance(error, ModuleNotFoundError) and error.name:
        package = error.name.partition(".")[0]
        return error.name if package in sys.modules else package
    if isinstance(error, NameError):
        # Some executors catch the failure of an import, and then use the name all the same.
        for name, package in _imports(modules):
            if name == error.name and package not in sys.modules and importlib.util.find_spec(package) is None:
                return package
    return None


def _imports(modules: Sequence[Path]) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with its package."""
    for path in modules:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                for alias in node.names:
                    module = getattr(node, "module", None) or alias.name
                    yield alias.asname or alias.name.partition(".")[0], module.partition(".")[0]
