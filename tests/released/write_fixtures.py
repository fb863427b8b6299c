"""Has a release write the fixtures beside this file. Run it with that release's Python, never with today's.

The paths and the name of the machine are replaced, so the runs look as if copied from another one.
"""

import inspect
import json
import lzma
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import opconform
from opconform import executors, simulator
from opconform.executors.contract.operator import Operator
from opconform.runner import cli

HERE = Path(__file__).parent
WRITTEN_BY_HAND = ("pyproject.toml", "cases", "executors", "own", "plugins")
FAULTS = ("tail-unwritten", "replication-cache-padding", "segfault", "dropped-dtype", "exp-high", "pad-repeat-store")
RUN = ("run", "cases", "--simulate", "--no-cache", "--plugin=plugins", "--seed=3")
FAULTY = (*RUN, *(f"--sim-fault={name}" for name in FAULTS))
# These were in the class, and not in the manual.
UNDOCUMENTED = ("aliases", "tightened")


def call(*words, cwd=None):
    done = subprocess.run([sys.executable, "-m", "opconform", *words], cwd=cwd, capture_output=True, text=True)
    assert done.returncode in (0, 1, 2), done.stdout + done.stderr
    return done.stdout


def write_runs():
    call(*RUN, "--out=runs/healthy")
    call(*FAULTY, "--out=first")
    call("known", "first", "--op=ConstantPadNd", "--reason=Ticket 4712", "--out=known-failures.toml")
    call(*FAULTY, "--retries=1", "--out=runs/faulty")
    call(*FAULTY, "--shard=1/2", "--out=runs/part-1")
    call(*FAULTY, "--shard=2/2", "--out=runs/part-2")
    call(*RUN, "--max-duration=0.001", "--out=runs/unfinished")
    call("check", "cases/fill.json", "--out=runs/goldens")
    call("shrink", "runs/faulty", "edges/sequence", "--out=shrunk.json")


def write_starter():
    Path("starter").mkdir()
    Path("starter/pyproject.toml").touch()
    call("new", "aclnnSqrt", "--simulate", cwd="starter")


def own_cases():
    """What the user's executors give: the smoke tier's results in short, and two operators' ids in all tiers."""
    call("run", "own", "--backend=torch", "--tier=smoke", "--no-cache", "--out=own-run")
    results = map(json.loads, Path("own-run/results.jsonl").read_text().splitlines())
    smoke = {result["id"]: [result["verdict"], result.get("digests", {}).get("inputs")] for result in results}
    listed = call("check", "own/Leaky.json", "own/Pad.json", "--tier=nightly", "--collect-only", "--verbosity=-1")
    return {"smoke": smoke, "nightly": sorted(line.split("::")[1] for line in listed.splitlines() if "::" in line)}


def interface():
    def parameters(thing):
        return [name for name in inspect.signature(thing).parameters if name not in UNDOCUMENTED]

    def options(command):
        actions = cli.command_parser(command)._actions
        return {flag: list(action.choices or ()) for action in actions for flag in action.option_strings}

    names = {"opconform": opconform, "opconform.executors": executors, "opconform.simulator": simulator}
    public = {f"{module}.{name}": getattr(names[module], name) for module in names for name in names[module].__all__}
    has_parameters = {name: thing for name, thing in public.items() if callable(thing) and "Error" not in name}
    call("diff", "runs/healthy", "runs/faulty", "--out=upgrade")
    upgrade = json.loads(Path("upgrade/diff.json").read_text())
    return {
        "commands": {command: options(command) for command in cli.COMMANDS},
        "names": sorted(public),
        "parameters": {name: parameters(thing) for name, thing in has_parameters.items()}
        | {"opconform.executors.define": parameters(Operator)},
        "columns": list(opconform.load_runs(["runs/healthy"]).columns),
        "diff.json": {"top": list(upgrade), "counts": list(upgrade["counts"]), "cases": list(upgrade["cases"][0])},
        "faults": sorted(simulator.catalogue()),
    }


def copy_without_this_machine(home, name):
    for file in [home / "project" / name, *(home / "project" / name).rglob("*")]:
        if file.is_file() and "__pycache__" not in file.parts:
            text = file.read_text(encoding="utf-8").replace(str(home), "/home/ci")
            target = HERE / file.relative_to(home)
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_text(text.replace(f'"host": "{platform.node()}"', '"host": "ci-node"'), encoding="utf-8")


def main():
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder).resolve()
        os.environ["OPCONFORM_SIM_CACHE"] = str(home / "simulator")
        shutil.copytree(
            HERE / "project",
            home / "project",
            ignore=lambda at, names: set(names) - set(WRITTEN_BY_HAND) if Path(at).name == "project" else (),
        )
        os.chdir(home / "project")
        write_runs()
        write_starter()
        (HERE / "own-cases.json.xz").write_bytes(lzma.compress(json.dumps(own_cases()).encode()))
        lines = (f" {json.dumps(key)}: {json.dumps(value)}" for key, value in interface().items())
        (HERE / "interface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
        for name in ("runs", "known-failures.toml", "shrunk.json", "starter"):
            copy_without_this_machine(home, name)


if __name__ == "__main__":
    main()
