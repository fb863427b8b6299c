"""A CANN install that runs on the CPU, with faults that can be switched on.

It shares no code with the rest of opconform, whose second opinion it is. Importing this module is cheap.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .errors import SimulatorError

if TYPE_CHECKING:
    from .faults import Fault

__all__ = ["SimulatorError", "catalogue", "environment"]


def environment(soc: str = "Ascend910B3", cann: str = "9.1.0", faults: Sequence[str] = ()) -> dict[str, str]:
    """Build the install if need be, and return the variables to lay over those of a process that is to use it.

    `soc` is a SoC name or a product, `cann` any version, and each item of `faults` one name or several with commas.
    """
    from . import install
    from .hardware import find_chip, full_version

    chip, version = find_chip(soc), full_version(cann)
    names = split_names(faults)
    if names:
        from .faults import select

        select(names)
    variables = install.variables(install.ensure(chip, version))
    inherited = os.environ.get("LD_LIBRARY_PATH")
    if inherited:
        variables["LD_LIBRARY_PATH"] += os.pathsep + inherited
    return variables | {
        "OPCONFORM_SIM_SOC": chip.name,
        "OPCONFORM_SIM_CANN": version,
        "OPCONFORM_SIM_FAULTS": ",".join(names),
    }


def catalogue() -> dict[str, Fault]:
    """Every fault and legal quirk, by name."""
    from .faults import load

    return dict(load())


def split_names(items: str | Sequence[str]) -> list[str]:
    text = items if isinstance(items, str) else ",".join(items)
    return list(dict.fromkeys(text.replace(",", " ").split()))
