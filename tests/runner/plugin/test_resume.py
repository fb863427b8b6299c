"""Runs that are stopped, killed or out of disk, and runs in parts."""

import os
import random
import resource
import signal
from xml.etree import ElementTree

import pytest

from opconform.reports.runs import read_info, read_results

HANG = 1021


def outcomes(results):
    return {name: (result["verdict"], result["digests"]) for name, result in results.items()}


def test_each_case_ends_up_there_once_however_the_run_is_stopped(jobs, fills):
    file, chance, night = fills(range(1, 1201)), random.Random(0), jobs.folder / "night"
    assert jobs.call(file)[0] == 0
    undisturbed = outcomes(jobs.results())
    night.rename(jobs.folder / "undisturbed")

    def go_on(more_cases):
        done, process = jobs.text().count("\n"), jobs.run(file, "--resume")
        jobs.wait_for_results(process, done + more_cases)
        return process

    process = jobs.run(file)
    jobs.wait_for((night / "results.jsonl").exists)
    process.kill()
    process.join()
    for _ in range(4):
        process = go_on(chance.randrange(1, 40))
        process.kill()
        process.join()
        assert not read_info(night).complete
    os.truncate(night / "results.jsonl", (night / "results.jsonl").stat().st_size - chance.randrange(2, 200))

    process = go_on(5)
    os.killpg(process.pid, signal.SIGINT)
    code, output = jobs.finish(process)
    assert code == 2 and "UNFINISHED" in output

    code, output = jobs.call(file, "--resume", "--max-duration=0.001")
    assert code == 2 and "UNFINISHED" in output

    # From here on its files cannot grow, as on a full disk, and the write that meets the limit is torn.
    process = go_on(5)
    limit = (night / "results.jsonl").stat().st_size + 5000
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (limit, limit))
    code, output = jobs.finish(process)
    assert code == 4 and "cannot be written" in output and "--resume" in output
    assert not read_info(night).complete

    assert jobs.call(file, "--resume")[0] == 0
    assert outcomes(jobs.results()) == undisturbed and read_info(night).complete
    jobs.wait_for(lambda: not jobs.alive())


def test_ctrl_c_while_collecting_begins_no_run(jobs, fills):
    (jobs.folder / "ctrl_c.py").write_text("import opconform\nraise KeyboardInterrupt\n")
    assert jobs.call(fills([1]), "--plugin=ctrl_c.py")[0] == 2
    assert not (jobs.folder / "night").exists()


def test_a_disk_that_is_full_from_the_first_result(jobs, fills):
    (jobs.folder / "night").mkdir()
    (jobs.folder / "night/results.jsonl").symlink_to("/dev/full")
    code, output = jobs.call(fills([1, 2]), "--junitxml=/dev/full")
    assert code == 4 and output.count("No space left on device") == 2
    (jobs.folder / "night/results.jsonl").unlink()
    code, output = jobs.call(fills([1, 2]), "--resume", "--junitxml=/dev/full", "-v")
    assert code == 4 and "/dev/full cannot be written" in output and "generated xml" not in output
    assert (jobs.call(fills([1, 2]), "--resume")[0], len(jobs.results())) == (0, 2)


def test_a_run_is_never_overwritten_nor_continued_as_another(jobs, fills):
    file = fills([1, 2, 3])
    assert jobs.call(file, "--max-duration=0.001")[0] == 2
    before = (jobs.text(), jobs.info())
    for words, cause in {
        (): "already holds a run",
        ("--resume", "--seed=1"): "the seed (0 against 1)",
        ("--resume", "--sim-cann=9.0"): "CANN (9.1.0 against 9.0.0)",
        ("--resume", "-k", "not 2-3"): "the selection of cases",
    }.items():
        code, output = jobs.call(file, *words)
        assert (code, cause in output, (jobs.text(), jobs.info())) == (4, True, before), output
    assert jobs.call(file, "--resume")[0] == 0
    finished = (jobs.text(), jobs.info())
    assert jobs.call(file, "--resume")[0] == 0
    assert (jobs.text(), jobs.info()) == finished


def test_a_run_is_not_resumed_once_what_decided_its_verdicts_has_changed(jobs, fills):
    file = fills([1, 2, 3])
    assert jobs.call(file, "--max-duration=0.001")[0] == 2
    before = (jobs.text(), jobs.info())
    override = '[[tool.opconform.overrides]]\nignore = "values"\nreason = "r"'
    for name, text, cause in [
        ("pyproject.toml", override, "the overrides"),
        ("known-failures.toml", '[[known]]\nop = "*"\nkind = "values"\nreason = "r"', "the known failures"),
        ("fills.json", file.read_text().replace("float32", "float16"), "the contents of the case files (fills)"),
    ]:
        (jobs.folder / name).write_text(text)
        code, output = jobs.call(file, "--resume")
        assert (code, f"they differ in {cause}" in output, (jobs.text(), jobs.info())) == (4, True, before), output
        (jobs.folder / name).unlink()
    moved = fills([1, 2, 3], "elsewhere/fills.json")
    assert (jobs.call(moved, "--resume")[0], len(jobs.results())) == (0, 3)


def test_junit_after_a_resume_holds_the_earlier_cases_too(jobs, fills):
    words = (fills([1, 1033, 2]), "--sim-fault=launch-error", "--junitxml=junit.xml")
    assert (jobs.call(*words, "-x")[0], len(jobs.results())) == (1, 2)
    assert jobs.call(*words, "--resume")[0] == 1
    suite = ElementTree.parse(jobs.folder / "junit.xml").find("testsuite")
    assert (suite.get("tests"), suite.get("failures")) == ("3", "1")
    assert len({case.get("classname") for case in suite.iter("testcase")}) == 1


@pytest.mark.parametrize(("workers", "send"), [("-n0", os.killpg), ("-n1", os.kill), ("-n1", os.killpg)])
def test_sigterm_ends_a_run_as_ctrl_c_does(jobs, fills, workers, send):
    process = jobs.run(fills([1, HANG, 2]), "--sim-fault=hang", "--timeout=1h", workers, "--junitxml=junit.xml")
    jobs.wait_for_results(process, 1)
    send(process.pid, signal.SIGTERM)
    os.kill(process.pid, signal.SIGTERM)  # as `timeout` does
    code, output = jobs.finish(process)
    assert (code, list(jobs.results()), jobs.info()["notes"]) == (2, ["fills/0-1"], []), output
    assert "UNFINISHED" in output and "--resume" in output
    suite = ElementTree.parse(jobs.folder / "junit.xml").find("testsuite")
    assert (suite.get("failures"), suite.find("*/property[@name='complete']").get("value")) == ("0", "false")
    jobs.wait_for(lambda: not jobs.alive())


@pytest.mark.parametrize("workers", ["-n0", "-n1"])
def test_a_hung_run_keeps_its_folder_and_leaves_no_process_when_killed(jobs, fills, workers):
    words = (fills([1, HANG, 2]), "--sim-fault=hang", "--timeout=1h")
    process = jobs.run(*words, workers)
    jobs.wait_for_results(process, 1)
    code, output = jobs.call(*words, "--resume")
    assert code == 4 and "another run is writing" in output
    assert jobs.alive()
    process.kill()
    jobs.wait_for(lambda: not jobs.alive())


def test_ctrl_c_ends_a_worker_whose_kernel_hangs_and_blames_no_case(jobs, fills):
    process = jobs.run(fills([1, HANG, 2]), "--sim-fault=hang", "--timeout=1h", "-n1")
    jobs.wait_for_results(process, 1)
    os.killpg(process.pid, signal.SIGINT)
    assert (jobs.finish(process)[0], list(jobs.results())) == (2, ["fills/0-1"])
    jobs.wait_for(lambda: not jobs.alive())


def test_shards_merge_into_the_whole_run(jobs, fills):
    file = fills(range(1, 21))
    for out, *words in (
        ["whole"],
        ["one", "--shard=1/2"],
        ["two", "--shard=2/2"],
        ["other", "--shard=2/2", "--seed=1"],
    ):
        assert jobs.call(file, *words, f"--out={out}")[0] == 0

    def merge(*shards):
        return jobs.finish(jobs.start("opconform", "merge", *shards, "--out=night"))

    for shards, cause in {("one",): "Shard 2/2 is missing", ("one", "other"): "different seeds"}.items():
        code, output = merge(*shards)
        assert code == 4 and cause in output
    assert merge("one", "two")[0] == 0
    merged, whole = ({r.id: r.digests for r in read_results(jobs.folder / name)} for name in ("night", "whole"))
    assert merged == whole and len(jobs.results()) == 20 and jobs.info()["complete"]
