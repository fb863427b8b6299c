"""Functions of a contract that take their many arguments by name."""

import re
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any


def by_name(prototype: str, function: Callable[..., Any], outputs: Collection[str] = ()) -> Callable[..., Any]:
    """`function` gets the prototype's arguments but `outputs` in one object, after any others that precede them."""
    names = [name for name in re.findall(r"(\w+)[,)]", prototype) if name not in outputs]

    def with_names(*values: Any) -> Any:
        others, own = values[: -len(names)], values[-len(names) :]
        return function(*others, SimpleNamespace(**dict(zip(names, own, strict=True))))

    return with_names
