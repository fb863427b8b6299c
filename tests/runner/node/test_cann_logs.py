"""CANN's logs: kept with the failure that they led up to, bounded, and left alone where the user has placed them."""

import contextlib
from pathlib import Path

import pytest

from opconform.runner.node import cann_logs
from opconform.runner.node.cann_logs import CannLogs, LogKeeper, log_folder


@pytest.fixture
def logs():
    with contextlib.closing(CannLogs()) as logs:
        yield logs


def text_in(folder):
    return "".join(path.read_text() for path in folder.rglob("*.log"))


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_each_failure_keeps_its_own_log_in_the_run_directory(jobs, fills, tmp_path, workers):
    (tmp_path / "tmp").mkdir()
    faults = "--sim-fault=segfault,device-exception"
    code, output = jobs.call(fills([1031, 5, 1013]), faults, workers, env={"TMPDIR": tmp_path / "tmp"})
    exception, passed, crash = (log_folder(tmp_path / "night", case_id) for case_id in jobs.results())
    assert code == 1, output
    assert "[ERROR]" in text_in(exception / "debug/plog") and "segfault" not in text_in(exception)
    assert "simulated segfault" in text_in(crash) and not passed.exists()
    assert not list((tmp_path / "tmp").glob("opconform-logs-*"))


@pytest.mark.parametrize("variable", ["ASCEND_PROCESS_LOG_PATH", "ASCEND_WORK_PATH"])
def test_the_users_own_place_is_respected(monkeypatch, run_cases, fills, tmp_path, variable):
    monkeypatch.setenv(variable, str(tmp_path / "mine"))
    run_cases(fills([1013]), sim_fault=("segfault",))
    assert "simulated segfault" in text_in(tmp_path / "mine")


def test_a_long_log_keeps_its_end_and_a_large_dump_is_dropped(logs):
    folder = Path(logs.redirect({})["ASCEND_PROCESS_LOG_PATH"])
    (folder / "debug").mkdir()
    for name in ("debug/plog.log", "dump.bin", *(f"a{number}.txt" for number in range(9))):
        (folder / name).write_bytes(b"-" * (1 << 20) + b"the end")
    files = logs.take()
    assert files["debug/plog.log"].endswith(b"the end") and "dump.bin" not in files
    assert (sum(map(len, files.values())), logs.take()) == (1 << 20, {})


def test_a_run_keeps_no_more_than_its_limit_however_often_it_is_resumed(tmp_path, monkeypatch):
    monkeypatch.setattr(cann_logs, "_RUN_BYTES", 25)
    for case_id in ("a/b", "a-b", "../均值"):
        LogKeeper(tmp_path).keep({"debug/plog.log": b"0123456789"}, case_id)
    assert [text_in(log_folder(tmp_path, case_id)) for case_id in ("a/b", "a-b", "../均值")] == [
        *["0123456789"] * 2,
        "",
    ]


def test_wrong_values_do_not_take_the_log_of_a_crash_in_the_next_case(jobs, case_file, tmp_path):
    tensors = [{"dtype": "int32", "shape": [size]} for size in (64, 1013)]
    cases = [{"id": str(number), "args": {"selfRef": one, "value": 3}} for number, one in enumerate(tensors)]
    jobs.call(case_file("aclnnInplaceFillScalar", cases), "--sim-fault=fill-exact-repeats,segfault")
    assert [result["verdict"] for result in jobs.results().values()] == ["fail", "crash"]
    wrong, crash = (log_folder(tmp_path / "night", case_id) for case_id in jobs.results())
    assert "segfault" not in text_in(wrong) and "simulated segfault" in text_in(crash)
