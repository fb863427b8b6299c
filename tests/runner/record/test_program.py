"""The program runs as it would have, with its threads, children, signals and crashes; and the command's own errors."""

import json
import os
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest


def test_threads_may_launch_what_another_planned(record):
    recorded = record("""
        from concurrent.futures import ThreadPoolExecutor
        pool = upload("f", noise(8))
        def work(length):
            for _ in range(300):
                look(view("f", pool, [length]))
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(work, [1, 2, 2, 2]))
            executors = [plan("Fail", tensor("i", [how, 0]), how) for how in range(10, 60)]
            list(threads.map(lambda executor: launch("Fail", executor), executors))
    """)
    assert [case["launches"] for case in recorded.cases("aclnnLook")] == [900, 300]
    assert sorted(case["args"]["rows"]["values"][0] for case in recorded.cases("aclnnFail")) == list(range(10, 60))


def test_children_are_recorded_however_they_are_started(record, install):
    recorded = record(f"""
        import subprocess
        linked = "{install}/linked"
        look()
        if os.fork() == 0:
            look()
            os._exit(0)
        os.wait()
        together = [subprocess.Popen([linked]) for _ in range(4)]
        assert not any(child.wait() for child in together)
        subprocess.run([linked], env={{}}, check=True)
        subprocess.run(["env", "-i", linked], check=True)
        subprocess.run(["bash", "-c", f"export LD_PRELOAD=libm.so.6; {{linked}}; exec {{linked}}"], check=True)
        os.waitpid(os.posix_spawn(linked, [linked], {{}}), 0)
        os.system(linked)
    """)
    assert recorded.case("aclnnLook")["launches"] == 2
    assert recorded.case("aclnnTake")["launches"] == 10
    assert "last" not in recorded.said


@pytest.mark.parametrize("preload", [None, "libm.so.6"])
def test_the_program_keeps_its_environment_arguments_and_files(record, monkeypatch, preload):
    if preload:
        monkeypatch.setenv("LD_PRELOAD", preload)
    Path("show.py").write_text(
        "import ctypes, json, os, sys\n"
        "getenv = ctypes.CDLL(None).getenv\n"
        "getenv.restype = ctypes.c_char_p\n"
        "os.write(int(sys.argv[1]), b'inherited')\n"
        "print(json.dumps([sys.argv[2:], (getenv(b'LD_PRELOAD') or b'').decode(), dict(os.environ)]))"
    )
    with Path("log").open("w") as log:
        os.set_inheritable(log.fileno(), True)
        recorded = record([sys.executable, "-S", "show.py", log.fileno(), "--out", "--", "a b"])
    words, seen, variables = json.loads(recorded.printed)
    assert (words, seen, Path("log").read_text()) == (["--out", "--", "a b"], preload or "", "inherited")
    changed = {name for name in {*variables, *os.environ} if variables.get(name) != os.environ.get(name)}
    assert changed - {"LC_CTYPE"} == {"LD_PRELOAD", "OPCONFORM_RECORD_SPOOL"}
    assert not Path(variables["OPCONFORM_RECORD_SPOOL"]).exists()


@pytest.mark.parametrize(
    ("ending", "code", "how", "launches"),
    [
        ('run("Fail", rows, 2)', -signal.SIGSEGV, 2, 0),
        ('run("Fail", rows, 3); wait()', -signal.SIGSEGV, 3, 1),
        ('run("Fail", rows, 0); os.kill(os.getpid(), 9)', -signal.SIGKILL, 0, 1),
        ('run("Fail", rows, 4); sys.exit(7)', 7, 4, 1),
        ('plan("Fail", rows, 1); sys.exit(1)', 1, 1, 0),
    ],
)
def test_after_a_crash_the_recording_is_kept_and_the_last_call_is_marked(record, ending, code, how, launches):
    program = f"""
        rows = tensor("i", [5, 6])
        for how in range(10, 30):
            run("Fail", rows, how)
        look()
        {ending}
    """
    recorded = record(program, "--max-calls=2", exits=code)
    (last,) = [case for case in recorded.cases("aclnnFail") if case.get("last")]
    assert (last["args"]["how"], last["launches"]) == (how, launches)
    assert last.get("expect") == ({"status": 161002} if how == 1 else None)
    assert "last" not in recorded.case("aclnnLook")
    assert f'aclnnFail/{last["id"]}, which is marked "last"' in recorded.said


def test_a_child_that_crashes_has_its_own_last_call_with_its_indices(record):
    recorded = record("""
        if os.fork() == 0:
            run("Fail", tensor("i", [5, 6]), 3)
            wait()
        os.wait()
        look()
    """)
    last = recorded.case("aclnnFail")
    assert (last["last"], last["args"]["rows"]["values"]) == (True, [5, 6])
    assert "last" not in recorded.case("aclnnLook")


def test_a_signal_goes_to_the_program_and_the_recording_is_still_written(start_recording):
    process = start_recording("""
        import signal, time
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(42))
        look()
        open("ready", "w").close()
        time.sleep(100)
    """)
    while not Path("ready").exists() and process.is_alive():
        time.sleep(0.01)
    os.kill(process.pid, signal.SIGTERM)
    process.join(60)
    assert process.exitcode == 42
    assert [path.name for path in Path("recording").iterdir()] == ["aclnnLook.json"]


def test_a_program_with_no_calls_says_so_and_leaves_nothing(record):
    recorded = record(["sh", "-c", "exit 3"], exits=3)
    assert "Nothing was recorded" in recorded.said
    assert not recorded.folder.exists()


def test_an_earlier_recording_is_neither_mixed_nor_destroyed(record):
    Path("recording").mkdir()
    earlier = record("look()").text()
    for out in ("recording", "recording/aclnnLook.json"):
        again = record('print("ran")', out=out, exits=4)
        assert (again.printed, "is not an empty folder" in again.said) == ("", True)
    assert {path.name: path.read_text() for path in Path("recording").iterdir()} == earlier


@pytest.mark.parametrize(
    ("command", "options", "message"),
    [
        ([], [], "name the program"),
        (["./absent"], [], '"./absent" cannot be run: No such file'),
        (["true"], ["--max-calls=0"], "from 1 up"),
        (["true"], ["--cache-dir=/dev/null/cache"], "cannot be built in /dev/null/cache"),
        (["true"], ["--sim-fault=drift"], "the --sim options shape the simulator"),
    ],
)
def test_bad_usage(record, command, options, message):
    recorded = record(command, *options, exits=4)
    assert message in recorded.said
    assert not recorded.folder.exists()


def test_a_compiler_is_needed_only_the_first_time(record, install, monkeypatch):
    record([install / "linked"], out="first")
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setenv("PATH", "/nowhere")
    assert record([install / "linked"], out="second").cases("aclnnTake")
    uncached = record([install / "linked"], "--cache-dir=empty", exits=4)
    assert (uncached.printed, "needs a C compiler" in uncached.said) == ("", True)


def test_an_install_with_no_headers_is_named(record, install, monkeypatch):
    shutil.copytree(install / "lib64", "bare/lib64")
    monkeypatch.setenv("ASCEND_HOME_PATH", str(Path("bare").absolute()))
    assert "bare has no operator headers" in record(["true"], exits=4).said
