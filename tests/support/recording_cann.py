"""Builds a CANN install from prototypes. It shares nothing with the simulator, and writes down every argument."""

import contextlib
import json
import os
import subprocess
from pathlib import Path

import pytest

from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

RECORDED_ELEMENTS = 4096
_TAIL = "uint64_t* workspaceSize, aclOpExecutor** executor"


def _operator(name, parameters, body, log):
    """The body runs in the first phase, which is all one to a caller that launches every call that it plans."""
    puts = []
    for c_type, parameter in parameters:
        bare = c_type.replace("const ", "")
        if bare == "char*":
            puts.append(f'put_value(log_, "char*", {parameter}, {parameter} ? strlen({parameter}) : 0);')
        elif bare.endswith("*"):
            puts.append(f"put_object(log_, {parameter});")
        else:
            puts.append(f'put_value(log_, "{bare}", &{parameter}, sizeof {parameter});')
    written = 'fputs(", ", log_);'.join(puts)
    return f"""
{_declaration(name, parameters)} {{
    FILE *log_ = fopen({json.dumps(str(log))}, "a");
    fputs("[", log_); {written} fputs("]\\n", log_);
    fclose(log_);
    static aclOpExecutor own_;
    *workspaceSize = 0, *executor = &own_;
    {body}
    return 0;
}}
aclnnStatus {name}(void *workspace, uint64_t size, aclOpExecutor *executor, void *stream) {{ return 0; }}
"""


def _declaration(name, parameters):
    return f"aclnnStatus {name}GetWorkspaceSize({', '.join(map(' '.join, parameters))}, {_TAIL})"


class RecordingCann:
    """`operators` gives each name its parameters, as pairs of type and name, and a body in C."""

    def __init__(self, root, operators, without_header=()):
        self.root, self._log = Path(root), Path(root, "calls.jsonl")
        libraries, headers = self.root / "lib64", self.root / "include/aclnnop"
        libraries.mkdir(parents=True)
        headers.mkdir(parents=True)
        source = Path(__file__).with_suffix(".c").read_text()
        source += "".join(_operator(name, *operator, self._log) for name, operator in operators.items())
        command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-w", "-xc", "-", "-o", libraries / "libascendcl.so"]
        subprocess.run(command, input=source, text=True, check=True)
        for name in ("libnnopbase.so", "libopapi.so"):
            (libraries / name).symlink_to("libascendcl.so")
        for name, (parameters, _) in operators.items():
            if name not in without_header:
                (headers / f"{name}.h").write_text(f"ACLNN_API {_declaration(name, parameters)};\n")

    def take_calls(self):
        """The arguments of each call since the last look."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        self._log.unlink(missing_ok=True)
        return list(map(json.loads, lines))


@contextlib.contextmanager
def worker_on(root, operators, without_header=()):
    """Gives the install and a worker that runs on it."""
    cann = RecordingCann(root / "cann", operators, without_header)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ASCEND_HOME_PATH", str(cann.root))
        with open_worker(Settings(root, no_cache=True)) as worker:
            # These operators keep nothing from one case to the next, so they need no fresh process after a failure.
            patch.setattr(worker.cards, "stop", lambda: None)
            yield cann, worker
            patch.undo()
