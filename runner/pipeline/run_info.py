"""Describes what a run tests, as its `run.json` records it."""

import os
import platform
from dataclasses import replace
from importlib import metadata
from pathlib import Path

import msgspec

from ...common.text import encodable
from ...executors.contract.registry import entries
from ...golden.standards.cann import OURS
from ...golden.targets import Target, identify, release_text
from ...reports.results import FORMAT, RunInfo
from ..device.protocol import Hello
from ..node.choose import TELLING_VARIABLES, Node
from ..options import Settings
from ..project import Project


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
    info = RunInfo(FORMAT, settings.backend, node.simulated, hello.soc, hello.cann, complete=False)
    info.opconform, info.host = metadata.version("opconform"), platform.node()
    info.driver, info.install, info.notes = hello.driver, hello.install, list(hello.notes)
    info.device = (settings.device or "cpu") if settings.backend == "torch" else None
    info.versions = {"python": platform.python_version(), **{name: _version(name) for name in ("torch", "numpy")}}
    info.versions |= hello.versions
    info.environment = {name: os.environ[name] for name in TELLING_VARIABLES if name in os.environ}
    info.seed, info.standard, info.shard = settings.seed, settings.standard or OURS, settings.shard
    info.options = msgspec.json.decode(msgspec.json.encode(settings.changed()))
    info.sim_faults = list(filter(None, node.environment.get("OPCONFORM_SIM_FAULTS", "").split(","))) * node.simulated
    info.executors = {name: str(entry.source) for name, entry in entries().items() if not entry.shipped}
    info.overrides = msgspec.to_builtins(list(project.overrides))
    info.folder = encodable(Path.cwd())
    if node.install is not None:
        info.product = target.product if target.product_known else None
        info.overflow_mode = "saturation" if target.saturates else "inf-nan"
        if hello.saturates is None and not target.saturates:
            info.overflow_mode += ", assumed"
        disputed = "Rules that vary by {} are treated as disputed."
        if not target.product_known:
            nearest = f"The SoC {hello.soc or '(no name)'} is unknown, so the nearest contract, that of A2, is used."
            info.notes.append(f"{nearest} {disputed.format('product')}")
        if others := _other_releases(hello):
            info.notes.append(f"CANN is {hello.cann}, but has {', '.join(others)}. {disputed.format('release')}")
        elif not target.release_known:
            release = release_text(target.release)
            nearest = f"CANN {hello.cann or '(no version)'} is unknown, so the nearest contract, of {release}, is used."
            info.notes.append(f"{nearest} {disputed.format('release')}")
    return info


def _version(package: str) -> str:
    return str(__import__(package).__version__)
