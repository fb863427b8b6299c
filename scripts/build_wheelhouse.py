"""Gather every wheel that a node with no network needs, except torch and torch_npu."""

import argparse
import itertools
import re
import shutil
import subprocess
import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    from pip._vendor import tomli as tomllib

ROOT = Path(__file__).resolve().parent.parent
MACHINES = ["x86_64", "aarch64"]
PYTHONS = ["3.10", "3.11", "3.12"]
# Minor versions of glibc 2, tried in turn: CentOS 7, then the oldest that torch 2.7 runs on.
GLIBCS = [17, 28]

# What resolves beside NumPy 1.26 also accepts 2.x; the reverse is not so.
NUMPY = "numpy==1.26.*"
# What torch and torch_npu need, for a node that gets them from wheels put into the folder.
TORCH_NEEDS = ["fsspec", "networkx", "pyyaml", "setuptools", "sympy", "typing-extensions"]

# pip evaluates markers for the running Python whatever --python-version says, and would miss tomli for 3.10.
PIP_AS_TARGET = """
import platform, runpy
platform.machine = lambda: "{machine}"
platform.python_version = lambda: "{python}.0"
platform.python_version_tuple = lambda: tuple("{python}.0".split("."))
runpy.run_module("pip", run_name="__main__")
"""


def requirements(dev: bool) -> list[str]:
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    project = settings["project"]
    wanted = [*settings["build-system"]["requires"], *project["dependencies"], NUMPY, *TORCH_NEEDS]
    if dev:
        wanted += project["optional-dependencies"]["dev"]
    return [requirement for requirement in wanted if not re.match(r"torch\b", requirement)]


def download(wanted: list[str], folder: Path, machine: str, python: str) -> int:
    """Download for one kind of node, and return the minor version of glibc that its wheels need at most."""
    for glibc in GLIBCS:
        tags = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(5, glibc + 1))]
        command = [sys.executable, "-c", PIP_AS_TARGET.format(machine=machine, python=python), "download", "--quiet"]
        command += ["--only-binary=:all:", f"--dest={folder}", f"--python-version={python}"]
        command += [f"--platform={tag}_{machine}" for tag in tags]
        result = subprocess.run([*command, *wanted], capture_output=True, text=True)
        if result.returncode == 0:
            return glibc
    sys.exit(f"{result.stderr}\nThe wheels for Python {python} on {machine} could not be downloaded.")


def build_own_wheel(folder: Path) -> None:
    # setuptools would pack whatever an earlier build left there.
    shutil.rmtree(ROOT / "build" / "lib", ignore_errors=True)
    command = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", f"--wheel-dir={folder}", str(ROOT)]
    if subprocess.run(command).returncode:
        sys.exit("opconform's own wheel could not be built.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).expanduser())
    parser.add_argument("--machine", nargs="+", default=MACHINES, choices=MACHINES)
    parser.add_argument("--python", nargs="+", default=PYTHONS, choices=PYTHONS)
    parser.add_argument("--no-dev", action="store_true", help="leave out the tools that only `make test` needs")
    options = parser.parse_args()

    build_own_wheel(options.folder)
    wanted = requirements(dev=not options.no_dev)
    for machine, python in itertools.product(options.machine, options.python):
        glibc = download(wanted, options.folder, machine, python)
        print(f"{machine}, Python {python}: glibc 2.{glibc} and later", flush=True)
    sizes = [wheel.stat().st_size for wheel in options.folder.glob("*.whl")]
    print(f"{len(sizes)} wheels, {sum(sizes) / 1e6:.0f} MB. On the node: make run WHEELS={options.folder}")


if __name__ == "__main__":
    main()
