import contextlib
import json
import multiprocessing
import os
import platform
import shutil
import signal
import subprocess
import time
import uuid
from pathlib import Path

import pytest

SOURCE = Path(__file__).with_name("stand_in.c")
ARCH = platform.machine()


@pytest.fixture(scope="session")
def libraries(tmp_path_factory):
    folder = tmp_path_factory.mktemp("libraries")

    def build(name, soname, *flags):
        command = [os.environ.get("CC", "cc"), "-shared", "-fPIC", "-w", f"-Wl,-soname,{soname},--no-as-needed"]
        subprocess.run([*command, SOURCE, "-o", folder / name, *flags], check=True)

    build("impl", "libacl_rt_impl.so")
    build("runtime", "libacl_rt.so", "-DRUNTIME", folder / "impl")
    build("old_runtime", "libascendcl.so", "-DRUNTIME")
    build("bare_runtime", "libacl_rt.so", "-DRUNTIME", "-DBARE")
    build("timed_runtime", "libacl_rt.so", "-DRUNTIME", "-DTIMED")
    build("meta", "libnnopbase.so", "-DMETA")
    build("operator", "libopapi_math.so", "-DOPERATOR")
    build("second_operator", "libopapi_nn.so", "-DSECOND_OPERATOR")
    build("custom", "libcust_opapi.so", "-DOPERATOR")
    build("wrong_custom", "libcust_opapi.so", "-DOPERATOR", "-DBIAS=1")
    build("wrong_legacy", "libopapi_legacy.so", "-DOPERATOR", "-DBIAS=1")
    build("needs_legacy", "libopapi_math.so", "-DSECOND_OPERATOR", folder / "wrong_legacy")
    build("stub", "libacl_rt.so", "-DSTUB")
    return folder


class StandIns:
    """Lays the stand-in's libraries out as CANN's installers would."""

    def __init__(self, libraries, folder):
        self.libraries, self.folder = libraries, folder

    def place(self, library, path):
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(self.libraries / library, path)
        return path

    def write(self, path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)

    def modern(self, name="cann", version=None):
        root = self.folder / name
        names = {"runtime": "acl_rt", "impl": "acl_rt_impl", "meta": "nnopbase", "operator": "opapi_math"}
        for library, stem in names.items():
            self.place(library, root / f"{ARCH}-linux/lib64/lib{stem}.so")
        (root / "lib64").symlink_to(f"{ARCH}-linux/lib64")
        (root / "opp").mkdir()
        if version:
            self.write(root / "share/info/runtime/version.info", f"Version={version}\n")
        return root

    def of_8_1(self):
        release, latest = self.folder / "ascend-toolkit/8.1.RC1", self.folder / "ascend-toolkit/latest"
        (latest / f"{ARCH}-linux/lib64").mkdir(parents=True)
        for library, path in {
            "old_runtime": "runtime/lib64/libascendcl.so",
            "meta": "runtime/lib64/libnnopbase.so",
            "operator": f"opp/built-in/op_impl/ai_core/tbe/op_api/lib/linux/{ARCH}/libopapi.so",
        }.items():
            (latest / f"{ARCH}-linux/lib64" / Path(path).name).symlink_to(self.place(library, release / path))
        self.write(release / "runtime/version.info", "Version=7.7.0.1.238\nversion_dir=8.1.RC1\n")
        (latest / "lib64").symlink_to(f"{ARCH}-linux/lib64")
        for package in ("runtime", "opp"):
            (latest / package).symlink_to(release / package)
        return latest


@pytest.fixture
def stand_ins(libraries, tmp_path):
    return StandIns(libraries, tmp_path / "Ascend")


@pytest.fixture
def cann(stand_ins, monkeypatch):
    root = stand_ins.modern(version="9.0.0")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(root))
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    return root


@pytest.fixture
def doctor(capsys):
    from opconform.runner.cli import main

    def call(*words):
        return main(["doctor", *words]), capsys.readouterr().out

    return call


@pytest.fixture
def pads(case_file):
    """Cases that the stand-in can run."""
    tensor = {"dtype": "float32", "shape": [3, "$n"], "layout": "$layout"}
    matrix = {"n": [1, 37], "layout": ["contiguous", "gaps"]}
    cases = [{"id": "pad", "matrix": matrix, "args": {"self": tensor, "padding": [2, 3]}}]
    return case_file("aclnnReplicationPad1d", cases, "pads.json")


@pytest.fixture
def fills(case_file):
    """One case for each size, named by its position and size. The simulator's triggers fire at certain sizes."""

    def write(sizes, name="fills.json"):
        cases = [
            {"id": f"{position}-{size}", "args": {"selfRef": {"dtype": "float32", "shape": [size]}, "value": position}}
            for position, size in enumerate(sizes)
        ]
        return case_file("aclnnInplaceFillScalar", cases, name)

    return write


# Forked from a process that has imported torch, which would otherwise be most of each job's cost.
FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["opconform.runner.pipeline.worker", "opconform.cases.loader", "pytest"])
JOB = """
import os, runpy, signal, sys
os.setsid()
os.chdir(folder)
os.environ.clear()
os.environ.update(environment)
signal.signal(signal.SIGINT, signal.default_int_handler)
for descriptor in (1, 2):
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), descriptor)
sys.stdout.reconfigure(line_buffering=True)
sys.argv = words
runpy.run_module(words[0], run_name="__main__", alter_sys=True)
"""


class Jobs:
    """Commands in the background. Each of their descendants carries a mark, so none can outlive a test unseen."""

    def __init__(self, folder):
        self.folder, self.mark, self.logs = folder, uuid.uuid4().hex, {}

    def environment(self, more=None):
        # Without bytecode, compiling would be half the cost of each fresh process.
        unwanted = ("PYTEST_", "PYTHONDONTWRITEBYTECODE")
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(unwanted)}
        return inherited | {name: str(value) for name, value in (more or {}).items()} | {"JOB_MARK": self.mark}

    def start(self, *words, env=None, cwd=None):
        """As `python -m` would."""
        log = self.folder / f"job{len(self.logs)}.log"
        log.touch()
        job = {"words": list(map(str, words)), "folder": cwd or self.folder, "environment": self.environment(env)}
        process = FORKS.Process(target=exec, args=(JOB, job | {"log": log}))
        process.start()
        self.logs[process] = log
        return process

    def run(self, *words, env=None):
        simulate = [] if "ASCEND_HOME_PATH" in (env or {}) else ["--simulate"]
        return self.start("opconform", "run", *simulate, "--no-cache", "--out=night", *words, env=env)

    def finish(self, process):
        """The exit code and the output, in which there is never a traceback."""
        process.join(600)
        output = self.logs[process].read_text(errors="replace")
        assert "Traceback" not in output and "INTERNALERROR" not in output, output
        return process.exitcode, output

    def call(self, *words, env=None):
        return self.finish(self.run(*words, env=env))

    def wait_for(self, condition):
        end = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < end
            time.sleep(0.005)

    def wait_for_results(self, process, count):
        self.wait_for(lambda: self.text().count("\n") >= count or not process.is_alive())
        assert process.is_alive(), self.finish(process)

    def text(self):
        path = self.folder / "night/results.jsonl"
        return path.read_text() if path.exists() else ""

    def results(self):
        """By id, which no two may share."""
        lines = [json.loads(line) for line in self.text().splitlines()]
        by_id = {result["id"]: result for result in lines}
        assert len(by_id) == len(lines)
        return by_id

    def info(self):
        return json.loads((self.folder / "night/run.json").read_text())

    def alive(self):
        """The parent of each process."""
        found = {}
        for folder in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                if self.mark.encode() in (folder / "environ").read_bytes():
                    found[int(folder.name)] = int((folder / "stat").read_text().rpartition(")")[2].split()[1])
        return found

    def children(self, parent):
        return [pid for pid, its_parent in self.alive().items() if its_parent == parent]


@pytest.fixture
def jobs(tmp_path):
    jobs = Jobs(tmp_path)
    yield jobs
    for process in jobs.logs:
        process.kill()
        process.join()
    for pid in jobs.alive():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


@pytest.fixture
def describe_run(tmp_path):
    """The run.json that a run with these options would begin with."""

    def describe(**options):
        from opconform.runner.options import Settings
        from opconform.runner.pipeline.worker import open_worker

        with open_worker(Settings(root=tmp_path, no_cache=True, **options)) as worker:
            return worker.info

    return describe
