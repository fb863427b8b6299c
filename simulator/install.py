"""The folder that looks like a CANN install."""

from __future__ import annotations

import json
import os
import platform
import shlex
import shutil
import sys
from pathlib import Path

from . import build, link_stubs, prototypes, split_names
from .errors import unknown
from .hardware import BLOCK, Chip
from .prototypes import Entry

MARKER = "opconform-simulator.json"
_DRIVER = "25.5.0"
_PACKAGES = ("runtime", "opbase", "ops_math", "ops_nn")


def ensure(chip: Chip, version: str) -> Path:
    """The root of the install for this chip and version, built if the cache lacks it."""
    entries = _entries()
    hidden = split_names(os.environ.get("OPCONFORM_SIM_HIDE", ""))
    for name in set(hidden) - {entry.name for entry in entries}:
        raise unknown("operator", name, (entry.name for entry in entries), "It is named in OPCONFORM_SIM_HIDE.")
    entries = [entry for entry in entries if entry.name not in hidden]
    wheel = link_stubs.wheel_libraries()
    settings = {
        "SOC": chip.name,
        "CANN": version,
        "DRIVER": _DRIVER,
        "AI_CORES": chip.ai_cores,
        "VECTOR_CORES": chip.vector_cores,
        "PADDING": chip.padding,
        "ONLY_SATURATES": int(chip.only_saturates),
        "PYTHON": sys.executable,
        "LAUNCHER": build.PACKAGE / "launch.py",
    }

    def fill(root: Path, final: Path) -> None:
        arch = root / f"{platform.machine()}-linux"
        _write_libraries(root / "lib64", entries, wheel)
        _write(root / "lib64/simulator.settings", "".join(f"{name}={value}\0" for name, value in settings.items()))
        _write_headers(arch / "include", entries)
        _write_descriptions(root, arch, chip, version)
        _write(root / "set_env.sh", _script(final))
        for folder in ("runtime", "compiler", "opp/include", "opp/vendors"):
            (root / folder).mkdir(parents=True)
        (arch / "lib64").symlink_to("../lib64")
        (root / "include").symlink_to(f"{arch.name}/include")
        (root / "opp/include/aclnnop").symlink_to(f"../../{arch.name}/include/aclnnop")

    builders = [build.PACKAGE / f"{name}.py" for name in ("build", "install", "link_stubs", "prototypes")]
    wheel_key = [(str(path), path.stat().st_size, path.stat().st_mtime) for path in wheel]
    key = (chip, settings, entries, wheel_key, build.contents([*builders, *build.NATIVE.rglob("*.[ch]")]))
    return build.cached(f"cann-{version}-{chip.name}", key, fill)


def variables(root: Path) -> dict[str, str]:
    return {
        "ASCEND_HOME_PATH": str(root),
        "ASCEND_TOOLKIT_HOME": str(root),
        "ASCEND_OPP_PATH": str(root / "opp"),
        "LD_LIBRARY_PATH": str(root / "lib64"),
    }


def _entries() -> list[Entry]:
    """Every operator of kernels/. Finding them takes NumPy, so the answer is cached by the files' content."""

    def fill(folder: Path, _final: Path) -> None:
        from .registry import load_all

        _write(folder / "operators.json", json.dumps(sorted(operator.entry for operator in load_all().values())))

    sources = [*build.PACKAGE.glob("kernels/**/*.py"), build.PACKAGE / "registry.py", build.PACKAGE / "prototypes.py"]
    index = build.cached("operators", build.contents(sources), fill) / "operators.json"
    return [Entry(*fields) for fields in json.loads(index.read_text())]


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(text))


def _write_libraries(folder: Path, entries: list[Entry], wheel: list[Path]) -> None:
    def operators(repository: str, needs: list[Path]) -> Path:
        source = prototypes.source_text(entry for entry in entries if entry.library == repository)
        if repository == "math":
            source += build.native_source("format_sizes")
        return build.library(f"libopapi_{repository}.so", source, needs, ["-O0", "-l:libstdc++.so.6"])

    parts = ("state", "log", "device", "memory", "helper", "stream", "torch_support")
    runtime = build.library("libacl_rt.so", build.native_source(*parts))
    # Callers find operator delete[] through this library, as they do in CANN.
    base = build.library(
        "libnnopbase.so",
        build.native_source("descriptors", "executor", "torch_cache"),
        [runtime],
        ["-l:libstdc++.so.6"],
    )
    math = operators("math", [base, runtime])
    nn = operators("nn", [math, base, runtime])
    everything = build.library("libopapi.so", "", [math, nn, base, runtime])  # torch_npu 2.7 opens only this one
    folder.mkdir()
    # Copies, not links: whoever asks where a loaded library lives must get this install.
    for path in (runtime, base, math, nn, everything):
        shutil.copy(path, folder)
    (folder / "libascendcl.so").symlink_to(runtime.name)
    if wheel:
        first, *others = link_stubs.LIBRARIES
        shutil.copy(build.library(first, link_stubs.source_text(wheel, [runtime, base]), [runtime], ["-O0"]), folder)
        for name in others:
            (folder / name).symlink_to(first)


def _write_headers(folder: Path, entries: list[Entry]) -> None:
    for header in (build.NATIVE / "include").rglob("*.h"):
        _write(folder / header.parent.name / header.name, header.read_text())
    (folder / "aclnnop").mkdir()
    for name in {entry.header for entry in entries}:
        _write(folder / "aclnnop" / name, prototypes.header_text(entry for entry in entries if entry.header == name))


def _write_descriptions(root: Path, arch: Path, chip: Chip, version: str) -> None:
    _write(root / MARKER, json.dumps({"format": 1, "soc": chip.name, "product": chip.product, "cann": version}) + "\n")
    for package in _PACKAGES:
        _write(root / "share/info" / package / "version.info", f"Version={version}\n")
    _write(arch / "ascend_toolkit_install.info", f"package_name=Ascend-cann-toolkit\nversion={version}\n")
    _write(
        arch / "data/platform_config" / f"{chip.name}.ini",
        f"[version]\nSoC_version={chip.name}\nShort_SoC_version={chip.short_name}\nNpuArch={chip.architecture}\n\n"
        f"[SoCInfo]\nai_core_cnt={chip.ai_cores}\nvector_core_cnt={chip.vector_cores}\n\n"
        f"[AICoreSpec]\nub_size={chip.buffer_bytes}\nubblock_size={BLOCK}\n",
    )


def _script(root: Path) -> str:
    lines = ["# Source this to use the opconform simulator. OPCONFORM_SIM_FAULTS switches faults on."]
    for name, value in variables(root).items():
        inherited = '"${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"' if name == "LD_LIBRARY_PATH" else ""
        lines.append(f"export {name}={shlex.quote(value)}{inherited}")
    return "\n".join(lines) + "\n"
