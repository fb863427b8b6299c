"""What every child process can rely on."""

import os
import signal
import subprocess
import sys

import pytest

from opconform.runner.node.child import Child, describe_end

ECHO = """
import os, random

def main(connection):
    connection.send(random.__file__)
    print(connection.recv(), flush=True)
    os.abort()
"""


def test_a_child_ignores_the_working_folder_and_leaves_its_last_words(tmp_path, monkeypatch):
    (tmp_path / "path").mkdir()
    (tmp_path / "path/echo.py").write_text(ECHO)
    (tmp_path / "random.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    # As CANN's set_env.sh leaves it.
    child = Child("echo", {**os.environ, "PYTHONPATH": f"{tmp_path / 'path'}:"})
    try:
        assert str(tmp_path) not in child.connection.recv()
        child.connection.send("x" * 5000 + "farewell")
        assert describe_end(child.exit_code(60)) == "died of SIGABRT"
        assert child.last_words().endswith("xfarewell") and len(child.last_words()) < 2100
    finally:
        child.kill()


@pytest.mark.parametrize(
    ("code", "words"),
    [(3, "status 3"), (-signal.SIGKILL, "SIGKILL from outside"), (-40, "died of signal 40"), (None, "broke off")],
)
def test_each_end_has_words(code, words):
    assert words in describe_end(code)


def test_the_aclnn_device_process_needs_only_the_standard_library():
    code = """
import sys
before = set(sys.modules)
import opconform.runner.node.child, opconform.runner.device.main, opconform.runner.device.aclnn
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names - {"__mp_main__"})
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["opconform"]
