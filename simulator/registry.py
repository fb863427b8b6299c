"""The operators that the modules of kernels/ declare."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Callable, Collection
from typing import NamedTuple, TypeVar

from .prototypes import Entry, Parameter, default_header, parse

#: Runs on the device. None stands for a call that launches nothing.
Kernel = Callable[[], object] | None
Planner = TypeVar("Planner", bound=Callable[..., Kernel])

MAIN_PRODUCTS = ("950", "A3", "A2", "910", "310P")


class Operator(NamedTuple):
    name: str
    parameters: list[Parameter]
    plan: Callable[..., Kernel]
    products: Collection[str]
    resizes_output: bool
    entry: Entry


OPERATORS: dict[str, Operator] = {}


def operator(
    prototype: str,
    *,
    products: Collection[str] = MAIN_PRODUCTS,
    library: str = "math",
    header: str | None = None,
    resizes_output: bool = False,
) -> Callable[[Planner], Planner]:
    """Declare an operator by its phase-1 prototype, without the last two parameters.

    The function is phase 1. It gets the `Call` and then the arguments, validates them, and returns the kernel.
    `library` is "math" or "nn". A kernel that calls `Tensor.resize` needs `resizes_output`.
    """
    name, parameters = parse(prototype)
    if library not in ("math", "nn"):
        raise ValueError(f"{name}: the library is math or nn, not {library!r}")

    def register(plan: Planner) -> Planner:
        entry = Entry(prototype, plan.__module__.rpartition(".kernels.")[2], library, header or default_header(name))
        if name in OPERATORS and OPERATORS[name].entry.module != entry.module:
            raise ValueError(f"{name} is declared in both {OPERATORS[name].entry.module} and {entry.module}")
        OPERATORS[name] = Operator(name, parameters, plan, products, resizes_output, entry)
        return plan

    return register


def load(module: str, name: str) -> Operator:
    if name not in OPERATORS:
        importlib.import_module(f".kernels.{module}", __package__)
    return OPERATORS[name]


def load_all() -> dict[str, Operator]:
    package = importlib.import_module(".kernels", __package__)
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return OPERATORS
