"""project/ is a user's repository as release 0.1 left it. write_fixtures.py made it, and no later code may."""

import shutil
from pathlib import Path

import pytest

from opconform.runner import cli

collect_ignore = ["project", "interface.json"]


@pytest.fixture
def project(tmp_path, monkeypatch, own_registry):
    """A copy, as the working folder. Its runs name paths under /home/ci, as if they came from another machine."""
    shutil.copytree(Path(__file__).with_name("project"), tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command(project, capsys):
    """Runs a command other than `run` and `check` in this process, expects an exit code, and gives the output."""

    def call(*words, code=0):
        ended = cli.main(list(map(str, words)))
        output = "".join(capsys.readouterr())
        assert ended == code, output
        return output

    return call
