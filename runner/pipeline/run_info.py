"""Describes what a run tests, as its `run.json` records it."""

import os
import platform
from collections.abc import Iterator
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from ...common.text import encodable
from ...executors.contract.registry import entries
from ...golden.standards.cann import OURS
from ...golden.targets import Target, identify, release_text
from ...golden.tensors import torch
from ...reports.results import FORMAT, RunInfo
from ..device.protocol import Hello
from ..node.choose import TELLING_VARIABLES, Node
from ..options import Settings
from ..project import Project
from .fingerprints import note_loaded_code


def target_of(node: Node, hello: Hello) -> Target:
    if node.install is None:
        # Without CANN no product's limits apply, so whatever any of them takes is tried.
        return Target(product_known=False, release_known=False)
    target = identify(hello.soc, hello.cann, hello.saturates, hello.platform)
    return replace(target, release_known=False) if _other_releases(hello) else target


def _other_releases(hello: Hello) -> list[str]:
    """Operator packages are installed apart from the runtime, and bring their own rules."""
    release = (hello.cann or "").split(".")[:2]
    packages = {name: version for name, version in hello.versions.items() if name.startswith("ops")}
    return [f"{name} {version}" for name, version in packages.items() if version.split(".")[:2] != release]


def describe_run(settings: Settings, node: Node, project: Project, hello: Hello, target: Target) -> RunInfo:
    """All but what depends on the cases that are selected."""
    info = RunInfo(FORMAT, settings.backend, node.simulated, hello.soc, hello.cann, complete=False)
    info.opconform, info.host, info.folder = metadata.version("opconform"), platform.node(), str(Path.cwd())
    info.driver, info.install, info.notes = hello.driver, hello.install, list(hello.notes)
    info.versions = {"python": platform.python_version(), "torch": str(torch.__version__), "numpy": np.__version__}
    info.versions |= hello.versions
    info.environment = {name: os.environ[name] for name in TELLING_VARIABLES if name in os.environ}
    info.seed, info.standard, info.shard = settings.seed, settings.standard or OURS, settings.shard
    info.options = settings.changed()
    info.executors = {name: str(entry.source) for name, entry in entries().items() if not entry.shipped}
    info.overrides = msgspec.to_builtins(list(project.overrides))
    code = note_loaded_code(project.executors)
    info.identity = dict(code.identity)
    if settings.backend_info.takes_device:
        info.device = settings.device or "cpu"
    if node.simulated:
        info.sim_faults = list(filter(None, node.environment.get("OPCONFORM_SIM_FAULTS", "").split(",")))
    if node.install is not None:
        info.product = target.product if target.product_known else None
        info.overflow_mode = _overflow_mode(hello, target)
        info.notes += _doubts(hello, target)
        info.identity |= code.of_custom_packages(node.install.vendors())
    # Nearly every field may hold a path, a variable or a word of the command line.
    return msgspec.convert(_cleaned(msgspec.structs.asdict(info)), RunInfo)


def _cleaned(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _cleaned(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [_cleaned(member) for member in value]
    return encodable(value) if isinstance(value, str) else value


def _overflow_mode(hello: Hello, target: Target) -> str:
    if target.saturates:
        return "saturation"
    return "inf-nan, assumed" if hello.saturates is None else "inf-nan"


def _doubts(hello: Hello, target: Target) -> Iterator[str]:
    """Where no contract is known to fit the install."""
    disputed = "Rules that vary by {} are treated as disputed."
    if not target.product_known:
        nearest = f"The SoC {hello.soc or '(no name)'} is unknown, so the nearest contract, that of A2, is used."
        yield f"{nearest} {disputed.format('product')}"
    if others := _other_releases(hello):
        yield f"CANN is {hello.cann}, but has {', '.join(others)}. {disputed.format('release')}"
    elif not target.release_known:
        release = release_text(target.release)
        nearest = f"CANN {hello.cann or '(no version)'} is unknown, so the nearest contract, of {release}, is used."
        yield f"{nearest} {disputed.format('release')}"
