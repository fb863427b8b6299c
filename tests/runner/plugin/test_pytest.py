"""The plugin under plain pytest, and the command from anywhere."""

import json
import os
import shlex
from pathlib import Path
from xml.etree import ElementTree

import pytest

from opconform.reports.runs import read_info, read_results

CLONE = Path(__file__).parents[3]
SEGFAULT = 1013


@pytest.fixture
def repository(tmp_path, fills):
    """A user's own, with Python tests on both sides of the cases."""
    (tmp_path / "conftest.py").write_text('pytest_plugins = ["opconform.runner.plugin"]\n')
    (tmp_path / "pytest.ini").write_text("[pytest]\n")
    fills([1, SEGFAULT, 3], "cases/fills.json")
    for path in ("cases/a_test.py", "tests/test_later.py"):
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).write_text("def test_python(tmp_path):\n    assert tmp_path.exists()\n")
    (tmp_path / "tests/data.json").write_text('{"unrelated": true}')


@pytest.fixture
def call_pytest(jobs):
    def call(*words, env=None, cwd=None):
        words = ("--no-cache", f"--basetemp={jobs.folder / '.temp'}", "-p", "no:hypothesispytest", *words)
        return jobs.finish(jobs.start("pytest", *words, *([] if env else ["--simulate"]), env=env, cwd=cwd))

    return call


def test_cases_run_beside_python_tests_and_the_failed_ones_again(jobs, repository, call_pytest):
    code, output = call_pytest("--sim-fault=segfault", "--junitxml=junit.xml")
    assert code == 1 and "1 failed, 4 passed" in output, output
    assert "running.py" not in output and "rerun: opconform run" in output
    suite = ElementTree.parse(jobs.folder / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures"), len(suite.findall("testcase"))) == ("5", "1", 5)
    (failed,) = (case for case in suite if case.find("failure") is not None)
    assert failed.get("name") == "fills/1-1013" and "SIGSEGV" in failed.find("failure").text
    (run,) = (jobs.folder / "runs").iterdir()
    assert read_info(run).complete

    code, output = call_pytest("cases/fills.json", "--lf", "--out=night")
    assert (code, list(jobs.results()), jobs.info()["complete"]) == (0, ["fills/1-1013"], True), output


def test_collecting_and_python_tests_need_no_cann(jobs, repository, call_pytest):
    broken = {"ASCEND_HOME_PATH": jobs.folder}
    code, output = call_pytest("--collect-only", "-q", env=broken)
    assert code == 0 and "cases/fills.json::fills/0-1" in output and "5 tests collected" in output
    for words in (["-k", "test_python"], ["--ignore=cases/fills.json"]):
        code, output = call_pytest(*words, env=broken)
        assert code == 0 and "2 passed" in output, output
    assert call_pytest("cases", env=broken)[0] == 4
    assert not (jobs.folder / "runs").exists()


def test_x_stops_every_worker(jobs, repository, fills, call_pytest):
    fills([SEGFAULT, *range(2000, 6000)], "cases/fills.json")
    # This mode hands each worker its half at once.
    workers = ("-n2", "--dist=worksteal")
    code, output = call_pytest("cases", *workers, "-x", "--sim-fault=segfault", "--out=night", "--junitxml=junit.xml")
    assert (code, jobs.info()["complete"]) == (1, False), output
    assert ElementTree.parse(jobs.folder / "junit.xml").find("testsuite").get("failures") == "1"
    assert "UNFINISHED" in output and len(jobs.results()) < 1900


@pytest.mark.parametrize("paths", [[], ["cases"]])
def test_pytest_in_a_clone_runs_the_shipped_cases(jobs, call_pytest, paths):
    selection = ("--op=ReplicationPad1d", "--tier=smoke", "--smallest=3", "-p", "no:cacheprovider")
    code, output = call_pytest(*paths, *selection, f"--out={jobs.folder / 'night'}", cwd=CLONE)
    assert (code, len(jobs.results())) == (0, 3), output


def test_the_command_ignores_the_pytest_set_up_around_it_and_tells_paths_from_values(jobs):
    (jobs.folder / "conftest.py").write_text("raise SystemExit")
    (jobs.folder / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option\n")
    (jobs.folder / "known-answer").mkdir()
    code, output = jobs.call("--op", "InplaceFillScalar", "-k", "known-answer", env={"PYTEST_ADDOPTS": "--nor-this"})
    assert (code, list(jobs.results())) == (0, ["aclnnInplaceFillScalar/known-answer"]), output


def test_the_rerun_command_runs_exactly_the_failed_case(jobs, case_file):
    def case(name, size):
        args = {"selfRef": {"dtype": "float32", "shape": [size]}, "value": {"range": [0, 9]}}
        return {"id": name, "tier": "nightly", "args": args}

    name = "填充 it's $HOME::[1]"
    for file in ("用例 a/x.json", "用例 a/x/x.json"):
        case_file("aclnnInplaceFillScalar", [case(name, SEGFAULT if "x/x" in file else 2), case(f"{name}2", 2)], file)
    assert jobs.call("用例 a", "--tier=nightly", "--seed=7", "--sim-fault=segfault")[0] == 1
    (failed,) = (result for result in jobs.results().values() if result["verdict"] != "pass")
    (elsewhere := jobs.folder / "elsewhere").mkdir()
    assert jobs.finish(jobs.start(*shlex.split(failed["rerun"]), "--no-cache", cwd=elsewhere))[0] == 1
    (again,) = read_results(next((elsewhere / "runs").iterdir()))
    assert (again.id, again.verdict, again.digests.inputs) == (failed["id"], "crash", failed["digests"]["inputs"])


@pytest.mark.parametrize("workers", ["-n0", "-n2"])
def test_each_broken_file_gets_one_message_and_the_others_run(jobs, fills, workers):
    good = fills([1, 2], "cases/good.json")
    # A name as a GBK system writes it.
    good.with_name(os.fsdecode("用例.json".encode("gbk"))).write_text(good.read_text())
    broken = {
        "cut.json": good.read_text()[:50],
        "op.json": good.read_text().replace("FillScalar", "FillScaler"),
        "dtype.json": good.read_text().replace("float32", "flaot32"),
        "empty.json": "",
    }
    for name, text in broken.items():
        good.with_name(name).write_text(text)
    code, output = jobs.call("cases", workers)
    assert (code, [result["verdict"] for result in jobs.results().values()]) == (4, ["pass"] * 4), output
    assert [output.count(name) for name in broken] == [1] * 4 and len(jobs.info()["load_errors"]) == 4


def test_bad_usage_exits_4_and_leaves_the_folder_free(jobs, fills):
    (jobs.folder / "bad.json").write_text(json.dumps({"format": 1, "op": "Nothing"}))
    (jobs.folder / "notes.txt").touch()
    (jobs.folder / "nothing").mkdir()
    for words, cause in {
        ("absent.json",): "no such file",
        ("notes.txt",): "must end in .json",
        ("nothing",): "there is no case file",
        ("bad.json",): 'unknown operator "Nothing"',
        (fills([1]), "--op=ReplicatoinPad1d"): 'Did you mean "aclnnReplicationPad1d"',
        (fills([1]), "-k", "a and and"): "Wrong expression",
        (fills([1]), "--no-such-option"): "unrecognized arguments",
    }.items():
        code, output = jobs.call(*words)
        assert (code, cause in output, (jobs.folder / "night").exists()) == (4, True, False), output


def test_a_path_may_hold_brackets(jobs, repository, fills, call_pytest):
    fills([1, 2], "set[1]/a[b].json")
    assert (jobs.call("set[1]/a[b].json::a[b]/1-2")[0], list(jobs.results())) == (0, ["a[b]/1-2"])
    code, output = call_pytest("set[1]", "tests")
    assert code == 0 and "3 passed" in output, output


def test_workers_run_in_a_folder_whose_name_is_not_in_the_locales_encoding(jobs, fills):
    file = fills([1, SEGFAULT], os.fsdecode("用例/填充.json".encode("gbk")))
    words = ("--simulate", "--no-cache", "--sim-fault=segfault", f"--out={jobs.folder / 'night'}", "--junitxml=j.xml")
    code, output = jobs.finish(jobs.start("opconform", "run", file, "-n1", *words, cwd=file.parent))
    assert (code, [result["verdict"] for result in jobs.results().values()]) == (1, ["pass", "crash"]), output


def test_cases_run_in_the_order_in_which_they_are_named(jobs, fills):
    files = fills([1, 2], "a/x.json"), fills([1, 2], "b/y.json")
    wanted = ["b/y/1-2", "x/1-2", "y/0-1"]
    code, output = jobs.call(*files, *(f"--case={case_id}" for case_id in [*wanted, "b/x/0-1"]))
    assert (code, list(jobs.results())) == (0, wanted) and 'no case "b/x/0-1"' in output


def test_a_file_that_is_named_twice_runs_once(jobs, fills):
    assert (jobs.call(fills([1]), fills([1]), "--keep-duplicates")[0], len(jobs.results())) == (0, 1)


def test_a_run_that_skips_everything_exits_5(jobs, fills):
    code, output = jobs.call(fills([100, 200]), "--max-case-bytes=64")
    assert code == 5 and "Every case was skipped" in output and "is over --max-case-bytes" in output
    assert jobs.call(fills([1]), "-k", "nothing", "--out=other")[0] == 5


def test_no_file_in_the_working_folder_stands_in_for_a_module(opconform, fills, tmp_path):
    for name in ("random", "select", "copy", "signal"):
        (tmp_path / f"{name}.py").write_text("raise SystemExit('shadowed')")
    # The path is as CANN's set_env.sh leaves it.
    run = opconform("run", fills([1]), "-n1", env={"PYTHONPATH": "/nowhere:"})
    assert run.code == 0 and len(run.results) == 1, run.output
