"""Install this checkout into .venv, beside the torch, torch_npu and NumPy that the running Python already has.

Those three are never replaced or shadowed. They are found by their metadata: with no CANN, `import torch` may fail.
"""

import argparse
import hashlib
import json
import os
import platform
import site
import subprocess
import sys
import venv
from importlib import metadata, util
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"
STATE = VENV / "opconform-setup.json"
PAIRED = ("torch", "torch_npu", "numpy")

# Each has a torch_npu. The default index carries CPU builds only for aarch64, and only of older releases.
CPU_TORCH = "torch==2.13.0+cpu"
FALLBACK_TORCH = "torch==2.9.1" if platform.machine() == "aarch64" else "torch==2.13.0"


def paired_versions(path: list[str]) -> dict[str, str]:
    found = {name: next(iter(metadata.distributions(name=name, path=path)), None) for name in PAIRED}
    return {name: distribution.version for name, distribution in found.items() if distribution}


def venv_versions() -> dict[str, str]:
    path = subprocess.check_output([PYTHON, "-c", "import json, sys; print(json.dumps(sys.path[1:]))"])
    return paired_versions(json.loads(path))


def describe(versions: dict[str, str]) -> str:
    return ", ".join(f"{name} {version}" for name, version in versions.items())


def create_venv(inherit: bool) -> None:
    # Debian ships ensurepip apart from Python.
    with_pip = util.find_spec("ensurepip") is not None
    if not with_pip and not (inherit and util.find_spec("pip")):
        sys.exit(f"{sys.executable} cannot create a virtual environment. Install python3-venv, or set PYTHON=.")
    venv.create(VENV, clear=True, symlinks=True)
    STATE.write_text(json.dumps({"host": None}))  # so that an interrupted set-up starts afresh
    venv.create(VENV, symlinks=True, with_pip=with_pip)

    # An editable install is looked up last, so another opconform on the path would win without this link.
    checkout = VENV / "checkout"
    checkout.mkdir()
    (checkout / "opconform").symlink_to(ROOT / "api")
    lines = [str(checkout)]
    if inherit:
        # Unlike --system-site-packages, this also reaches the packages of an active virtual environment.
        sites = [path for path in sys.path if path in (*site.getsitepackages(), site.getusersitepackages())]
        # pip's build isolation hides only plain entries; addsitedir brings in editable installs.
        lines += [*sites, *(f"import site; site.addsitedir({path!r})" for path in sites)]
    packages = subprocess.check_output([PYTHON, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"])
    Path(os.fsdecode(packages.strip()), "opconform-setup.pth").write_text("\n".join(lines) + "\n")


def prepare_venv(this_python: bool) -> dict[str, Any]:
    """Leave a .venv that fits the running Python, and return what is known about it."""
    state = json.loads(STATE.read_text()) if STATE.exists() else {}
    if Path(sys.prefix).resolve() == VENV.resolve():
        return state
    if PYTHON.exists() and "host" not in state:
        if this_python:
            print(f"Keeping .venv, which make did not create. Delete it to set up with {sys.executable}.")
        return state

    versions = paired_versions(sys.path)
    inherit = "torch" in versions
    earlier = state.get("python", sys.executable)
    if not this_python and not inherit and earlier != sys.executable and Path(earlier).exists():
        # Nothing speaks for the default Python, so an earlier PYTHON= holds.
        os.execv(earlier, [earlier, *sys.argv, "--this-python"])

    host = [str(ROOT), sys.prefix, platform.python_version(), versions if inherit else {}]
    if state.get("host") != host or not PYTHON.exists():
        print(f"Creating .venv with {sys.executable}" + (f" and its {describe(versions)}" if inherit else ""))
        create_venv(inherit)
        state = {"python": sys.executable, "host": host}
        STATE.write_text(json.dumps(state))
    return state


def pip_install(*arguments: str, wheels: Path | None, silent: bool = False) -> bool:
    source = ["--no-index", f"--find-links={wheels}"] if wheels else []
    command = [str(PYTHON), "-m", "pip", "install", "--disable-pip-version-check", "--no-user", "--prefer-binary"]
    result = subprocess.run([*command, *source, *arguments], cwd=ROOT, capture_output=True, text=True)
    if result.returncode and not silent:
        # pip names the cause of a conflict on stdout.
        print(*result.stdout.splitlines()[-12:], result.stderr, sep="\n", file=sys.stderr)
    return result.returncode == 0


def install_torch(wheels: Path | None) -> None:
    print("Installing torch")
    if wheels:
        if not pip_install("torch", wheels=wheels):
            sys.exit(
                f"{sys.executable} has no torch, and none could be installed from {wheels}. "
                "Set PYTHON= to the interpreter that has torch, or put a torch wheel into that folder."
            )
    elif not pip_install(CPU_TORCH, wheels=None, silent=True):
        print(f"No {CPU_TORCH} was to be had, so taking {FALLBACK_TORCH}.")
        if platform.machine() == "x86_64":
            print("That is a CUDA build of several GB. docs/installing.md says how to get the CPU build.")
        if not pip_install(FALLBACK_TORCH, wheels=None):
            sys.exit("torch could not be installed. docs/installing.md covers machines with no network.")


def install_project(dev: bool, wheels: Path | None) -> None:
    if "torch" not in venv_versions():
        install_torch(wheels)
    kept = venv_versions()
    constraints = VENV / "constraints.txt"
    constraints.write_text("".join(f"{name}=={version}\n" for name, version in kept.items()))
    print("Installing opconform" + (" and the development tools" if dev else ""))
    if not pip_install(f"--constraint={constraints}", "--editable", ".[dev]" if dev else ".", wheels=wheels):
        sys.exit(
            f"pip could not install opconform beside {describe(kept)}, which set-up never replaces. "
            "Its message is above; docs/installing.md lists the versions needed and covers machines with no network."
        )


def torch_npu_requirement(torch_version: str) -> str:
    """torch_npu X.Y.Z[.postN] goes with torch X.Y.Z."""
    return f"torch_npu=={torch_version.partition('+')[0]}.*"


def install_torch_npu(wheels: Path | None) -> str:
    """Add the torch_npu that pairs with the installed torch. Return why not, where that cannot be done."""
    versions = venv_versions()
    if "torch_npu" in versions:
        return ""
    requirement = torch_npu_requirement(versions["torch"])
    print(f"Installing {requirement}")
    # Some releases pin a +cpu build of torch, which pip would put in place of the one that is there.
    if not pip_install("--no-deps", requirement, "pyyaml", wheels=wheels, silent=True):
        return (
            f"No torch_npu could be installed for torch {versions['torch']}, so the tests that need it will skip. "
            f"To see why, or to try again: .venv/bin/python -m pip install --no-deps '{requirement}' pyyaml"
        )
    # Recent releases refuse a CUDA build of torch. They say so before they look for CANN, which may be absent.
    if b"Two accelerators" in subprocess.run([PYTHON, "-c", "import torch_npu"], capture_output=True).stderr:
        subprocess.run([PYTHON, "-m", "pip", "uninstall", "--quiet", "--yes", "torch_npu"], check=True)
        return (
            f"torch_npu refuses this build of torch {versions['torch']}, so the tests that need it will skip. "
            "docs/installing.md says how to get the CPU build."
        )
    return ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dev", action="store_true", help="add the development tools and torch_npu")
    parser.add_argument("--wheels", type=lambda text: Path(text).expanduser().resolve(), help="install from here")
    parser.add_argument("--this-python", action="store_true", help="do not go back to the Python of the last set-up")
    options = parser.parse_args()
    if options.wheels and not options.wheels.is_dir():
        sys.exit(f"WHEELS: {options.wheels} is not a folder. `make wheelhouse` builds one.")

    state = prepare_venv(options.this_python)
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()
    if state.get("dev" if options.dev else "run") != digest:
        install_project(options.dev, options.wheels)
        state["run"] = digest
        if options.dev:
            state |= {"dev": digest, "note": install_torch_npu(options.wheels)}
        STATE.write_text(json.dumps(state))
    if options.dev and state.get("note") and "torch_npu" not in venv_versions():
        print(state["note"])


if __name__ == "__main__":
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    main()
