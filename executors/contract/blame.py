"""Traces an exception to the field of an executor whose function raised it."""

import traceback
from collections.abc import Iterator
from types import CodeType
from typing import Any

from .operator import Operator
from .registry import operators
from .returned import GoldenError
from .trials import functions_of_the_call


def mistake_behind(error: BaseException) -> GoldenError | None:
    """None if no function of an executor had a part in it, or in an exception that it stands for."""
    fields = {
        code: (op.name, field)
        for op in operators().values()
        for field, function in _functions_of(op)
        for code in _code_of(function)
    }
    cause: BaseException | None = error
    while cause is not None:
        # A twin's function calls the original's, which is the one to mend.
        for frame, line in reversed(list(traceback.walk_tb(cause.__traceback__))):
            if frame.f_code in fields:
                name, field = fields[frame.f_code]
                place = f"raised in {frame.f_code.co_filename}, line {line}"
                return GoldenError(f"{field} of {name}", f"raised {type(cause).__name__}: {cause}\n{place}")
        cause = cause.__context__
    return None


def _functions_of(op: Operator) -> Iterator[tuple[str, Any]]:
    """Those that build calls. The others raise `GoldenError` where they are called."""
    yield "`scalar_dtype`", op.scalar_dtype
    yield from ((f'"{label}" in `forms`', form) for label, form in op.forms.items())
    for field, name, function in functions_of_the_call(op):
        yield (f'"{name}" in `{field}`' if name else f"`{field}`"), function


def _code_of(function: Any) -> Iterator[CodeType]:
    """Also through a `partial` and a crossed form. What the contract language made itself is passed over."""
    for wrapped in ("func", "form"):
        if hasattr(function, wrapped):
            yield from _code_of(getattr(function, wrapped))
    if hasattr(function, "__code__") and not function.__module__.startswith(__package__):
        yield function.__code__
