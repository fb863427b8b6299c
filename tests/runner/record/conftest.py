import json
import multiprocessing
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from opconform.runner import cli
from opconform.runner.commands import record as imported_before_the_fork  # noqa: F401

STAND_IN = Path(__file__).with_name("stand_in")


@dataclass
class Recorded:
    code: int
    printed: str
    said: str
    folder: Path

    def file(self, op):
        return json.loads((self.folder / f"{op}.json").read_text(encoding="utf-8"))

    def cases(self, op):
        return self.file(op).get("cases", [])

    def case(self, op):
        (case,) = self.cases(op)
        return case

    def left_out(self, op):
        return {entry.pop("why"): entry for entry in self.file(op).get("left_out", [])}

    def exactly(self, tensor):
        return np.load(self.folder / tensor["file"]) if "file" in tensor else np.array(tensor["values"])

    def text(self):
        return {path.name: path.read_text() for path in self.folder.glob("*.json")}


@pytest.fixture(scope="session")
def build_install(tmp_path_factory):
    def build(*flags, **variables):
        root = tmp_path_factory.mktemp("cann")
        subprocess.run(["sh", STAND_IN / "build.sh", root, *flags], env=os.environ | variables, check=True)
        return root

    return build


@pytest.fixture(scope="session")
def install(build_install):
    return build_install()


@pytest.fixture(scope="session")
def library_cache(tmp_path_factory):
    # LD_PRELOAD cannot hold a space.
    return tmp_path_factory.mktemp("my cache")


@pytest.fixture
def start_recording(install, library_cache, tmp_path, monkeypatch):
    """Starts the command in a forked process, which spares the imports. A text is a program in caller.py's terms."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ASCEND_HOME_PATH", str(install))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")

    def start(program, *options, out="recording"):
        if isinstance(program, str):
            opening = f"import sys; sys.path.append({str(STAND_IN)!r})\nfrom caller import *\n"
            Path("program.py").write_text(opening + textwrap.dedent(program))
            program = [sys.executable, "-S", "program.py"]
        words = ["record", f"--out={out}", f"--cache-dir={library_cache}", *options, "--", *map(str, program)]
        process = multiprocessing.get_context("fork").Process(target=lambda: sys.exit(cli.main(words)))
        process.start()
        return process

    return start


@pytest.fixture
def record(start_recording, tmp_path, capfd):
    def call(program, *options, out="recording", exits=0):
        process = start_recording(program, *options, out=out)
        process.join(120)
        recorded = Recorded(process.exitcode, *capfd.readouterr(), tmp_path / out)
        assert recorded.code == exits, recorded.said
        return recorded

    return call
