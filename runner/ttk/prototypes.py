"""A prototype for a TTK case that neither a contract nor an installed header has one for."""

import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ...cases.ttk.model import TtkCase
from ...cases.ttk.plugins import tests_folder
from ...executors.contract.prototype import PHASE_ONE, Parameter, Prototype
from ..node.headers import parse_header
from .calling import loosely

_FENCED = re.compile(r"^[ \t]*```.*?^[ \t]*```", re.DOTALL | re.MULTILINE)
_C_TYPES = {bool: "bool", int: "int64_t", float: "double", str: "char*"}


def from_own_header(case: TtkCase) -> Prototype | None:
    """In CANN's repositories, an operator's headers lie in the same folder as its tests."""
    return _declared(tests_folder(case.file.absolute()), "**/aclnn*.h", case.op)


def from_own_page(case: TtkCase) -> Prototype | None:
    """A header that the build generates is not in the repository."""
    return _declared(tests_folder(case.file.absolute()), "docs/aclnn*.md", case.op)


@cache
def _declared(tests: Path | None, pattern: str, op: str) -> Prototype | None:
    for path in sorted(tests.parent.glob(pattern)) if tests else ():
        # Whatever the prose is written in, the code is ASCII.
        text = path.read_text("latin-1") if path.is_file() else ""
        if f"{op}{PHASE_ONE}" in text:
            code = "\n".join(_FENCED.findall(text)) if path.suffix == ".md" else text
            if prototype := parse_header(code).get(op):
                return prototype
    return None


def from_signature(case: TtkCase, names: Sequence[str]) -> Prototype | None:
    """From the parameters of the golden. Its C types are guesses, and serve only to call the plug-ins.

    None where it cannot be told which parameters are the tensors.
    """
    if case.scalars or not names:
        return None
    attributes = {loosely(name): name for name in case.attributes}
    tensors = ["aclTensorList*" if isinstance(entry, list) else "aclTensor*" for entry in case.tensors]
    parameters = []
    for name in names:
        if attribute := attributes.pop(loosely(name), None):
            parameters.append(Parameter(attribute, _c_type(case.attributes[attribute])))
        elif tensors:
            parameters.append(Parameter(name, tensors.pop(0)))
        else:
            break
    parameters += [Parameter(f"result{number}Out", c_type) for number, c_type in enumerate(tensors)]
    return Prototype(case.op, tuple(parameters))


def _c_type(value: Any) -> str:
    return _C_TYPES.get(type(value), "aclFloatArray*")
