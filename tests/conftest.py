"""What all tests share. None may touch a real NPU, so every trace of the machine's own CANN is taken away."""

import json
import os
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from opconform.runner.options import Settings

sys.path.insert(0, str(Path(__file__).with_name("support")))

settings.register_profile("quick", derandomize=True, deadline=None, database=None)
settings.load_profile("quick")

for name in [name for name in os.environ if name.startswith("ASCEND_")]:
    del os.environ[name]
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"


@dataclass
class Outcome:
    code: int
    output: str
    folder: Path

    @property
    def info(self):
        return json.loads((self.folder / "run.json").read_text())

    @property
    def results(self):
        lines = (self.folder / "results.jsonl").read_text(encoding="utf-8").split("\n")
        return {result["id"]: result for result in map(json.loads, filter(None, lines))}


@pytest.fixture
def opconform(tmp_path):
    """Runs the command as a user would, in the test's folder. A run is simulated unless `env` names an install."""

    def call(command, *words, env=None, out=None, timeout=600):
        words, env = list(map(str, words)), env or {}
        folder = tmp_path / (out or f"run{len(list(tmp_path.glob('run[0-9]*')))}")
        if command in ("run", "check"):
            words.append(f"--out={folder}")
        if command == "run" and not any(word.startswith("--cache-dir") for word in words):
            words.append("--no-cache")
        if command in ("run", "doctor") and "ASCEND_HOME_PATH" not in env and "--no-simulate" not in words:
            words.append("--simulate")
        inherited = {k: v for k, v in os.environ.items() if not k.startswith(("PYTEST_", "TORCH_DEVICE_"))}
        done = subprocess.run(
            [sys.executable, "-m", "opconform", command, *words],
            cwd=tmp_path,
            env=inherited | {key: str(value) for key, value in env.items()},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            timeout=timeout,
        )
        return Outcome(done.returncode, done.stdout, folder)

    return call


@pytest.fixture
def case_file(tmp_path):
    def write(op, cases, name="cases.json", **more):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps({"format": 1, "op": op, "cases": cases, **more}), encoding="utf-8")
        return path

    return write


@pytest.fixture
def run_cases(tmp_path):
    """Runs a file on the simulator in this process, which is much quicker than the command. Gives results by name."""

    def run(path, only=lambda case: True, **options):
        from opconform.cases.loader import load_cases
        from opconform.runner.node.declared import selection_for
        from opconform.runner.pipeline.worker import open_worker

        chosen = Settings(**{"root": tmp_path, "simulate": True, "no_cache": True, **options})
        with open_worker(chosen) as worker:
            cases = filter(only, load_cases(path, selection_for(chosen)))
            return {case.name: worker.run(case, case.name, path.name) for case in cases}

    return run


@pytest.fixture
def own_registry(monkeypatch):
    """What a test defines is forgotten after it."""
    from opconform.executors.contract import registry

    monkeypatch.setattr(registry, "_entries", registry.entries())


@pytest.fixture(scope="module")
def without_contracts():
    """Forgets some contracts in this process. Gives the option that does the same for a command."""
    from opconform.executors.contract import registry

    plugin = Path(__file__).with_name("support") / "forget_contracts.py"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry, "_entries", registry.entries())
        runpy.run_path(str(plugin))
        yield f"--plugin={plugin}"


@pytest.fixture(scope="session")
def outside_files():
    """Finds files that are not ours to ship. docs/installing.md says which, and OPCONFORM_TEST_DATA where they lie."""

    def find(pattern):
        folder = os.environ.get("OPCONFORM_TEST_DATA")
        found = sorted(Path(folder).glob(pattern)) if folder else []
        if not found:
            pytest.skip(f"OPCONFORM_TEST_DATA names no folder with {pattern}")
        return found

    return find
