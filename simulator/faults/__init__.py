"""Faults and legal quirks. Each module here that has a list called FAULTS adds to the catalogue."""

from __future__ import annotations

import importlib
import pkgutil
from collections.abc import Sequence
from functools import cache

from ..errors import unknown
from .model import Fault

__all__ = ["Fault", "load", "select"]


@cache
def load() -> dict[str, Fault]:
    modules = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
    faults = [fault for module in modules for fault in getattr(module, "FAULTS", ())]
    catalogue: dict[str, Fault] = {}
    for fault in sorted(faults, key=lambda fault: (fault.legal, fault.fault_class or "none")):
        if catalogue.setdefault(fault.name, fault) is not fault:
            raise ValueError(f"two faults are called {fault.name}")
    return catalogue


def select(names: Sequence[str]) -> list[Fault]:
    catalogue = load()
    for name in names:
        if name not in catalogue:
            raise unknown("fault", name, catalogue, "`opconform run --sim-fault list` lists them all.")
    return [catalogue[name] for name in names]
