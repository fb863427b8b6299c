"""Run directories, known failures and case files of release 0.1 open whole."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from opconform import load_run, load_runs
from opconform.reports.known import load_known
from opconform.reports.runs import read_info, read_results

RUNS = ("healthy", "faulty", "part-1", "part-2", "unfinished", "goldens")
FAILURES = {"atk_pad/7", "edges/tail", "edges/sequence", "exp/half", "fill/crash"}
AS_RELEASED = ("cases", "--plugin=plugins", "--seed=3")


def written(run):
    return [json.loads(line) for line in Path("runs", run, "results.jsonl").read_text(encoding="utf-8").splitlines()]


def fault_options():
    return [f"--sim-fault={name}" for name in read_info(Path("runs/faulty")).sim_faults]


def classes(folder):
    return {case["id"]: case["class"] for case in json.loads(Path(folder, "diff.json").read_text("utf-8"))["cases"]}


def holds(read, document):
    """Whether every value of the document is in what was read from it."""
    if isinstance(document, dict):
        parts = {key: read[key] if isinstance(read, dict) else getattr(read, key) for key in document}
        return all(holds(parts[key], value) for key, value in document.items())
    if isinstance(document, list):
        return len(read) == len(document) and all(map(holds, read, document))
    return read == document


@pytest.mark.parametrize("run", RUNS)
def test_every_key_of_a_run_is_read(project, run):
    folder, lines = Path("runs", run), written(run)
    assert holds(read_info(folder), json.loads((folder / "run.json").read_text("utf-8")))
    assert holds(list(read_results(folder)), lines)
    frame = load_run(folder)
    assert dict(zip(frame.id, frame.verdict, strict=True)) == {line["id"]: line["verdict"] for line in lines}
    assert frame.attrs["run"]["host"] == "ci-node"


def test_runs_load_together(project):
    frame = load_runs([f"runs/{run}" for run in RUNS])
    assert len(frame) == sum(len(written(run)) for run in RUNS)
    assert set(frame.verdict) == {"pass", "fail", "crash", "skip", "known"}
    assert set(frame.known.dropna()) - {""} == {"Ticket 4712"}
    assert frame[frame.verdict == "crash"].rerun.str.contains("--case=fill/crash").all()


@pytest.mark.parametrize(
    "runs", [["faulty"], ["unfinished"], ["goldens"], ["part-1"], ["healthy", "faulty"]], ids="+".join
)
def test_a_report_has_every_case(command, runs):
    command("report", *(f"runs/{run}" for run in runs), "--out=report")
    files = {"index.html", "summary.md", "results.xlsx", "results.csv", "precision.csv", "precision.md"}
    assert files <= {file.name for file in Path("report").iterdir()}
    with Path("report/results.csv").open(encoding="utf-8-sig") as table:
        rows = {row["id"]: row["verdict"] for row in csv.DictReader(table)}
    assert rows == {line["id"]: line["verdict"] for line in written(runs[-1])}


def test_a_report_lists_overrides_and_known_failures(command):
    command("report", "runs/faulty")
    page = Path("runs/faulty/report/index.html").read_text("utf-8")
    for reason in ("Our allocator leaves room", "Only this file is lenient", "Ticket 4712"):
        assert reason in page


def test_released_runs_compare(command):
    command("diff", "runs/healthy", "runs/healthy", "--out=same")
    assert set(classes("same").values()) == {"identical"}
    command("diff", "runs/healthy", "runs/faulty", "--out=worse", code=1)
    assert {name for name, kind in classes("worse").items() if kind == "newly_failing"} >= FAILURES
    assert "unfinished" in command("diff", "runs/healthy", "runs/unfinished", code=4)


def test_a_run_of_today_is_identical(command, opconform):
    today = opconform("run", *AS_RELEASED)
    assert today.code == 0, today.output
    command("diff", "runs/healthy", today.folder, "--fail-on=default,changed,new", "--out=upgrade")
    assert classes("upgrade") == {line["id"]: "identical" for line in written("healthy")}
    for line in written("healthy"):
        assert today.results[line["id"]]["digests"].get("inputs") == line["digests"].get("inputs"), line["id"]


def test_failures_overrides_and_known_failures_are_the_same_today(command, opconform):
    today = opconform("run", *AS_RELEASED, "shrunk.json", *fault_options())
    assert today.code == 1, today.output
    verdicts = {name: result["verdict"] for name, result in today.results.items()}
    assert verdicts == {line["id"]: line["verdict"] for line in written("faulty")} | {"shrunk/shrunk": "fail"}
    command("diff", "runs/faulty", today.folder, "--out=upgrade", code=1)
    found = classes("upgrade")
    assert found.pop("shrunk/shrunk") == "new"
    assert found == {name: "still_failing" if name in (*FAILURES, "pad/refused") else "identical" for name in found}
    cases = json.loads(Path("upgrade/diff.json").read_text("utf-8"))["cases"]
    assert [case["id"] for case in cases if case["blocks"]] == ["shrunk/shrunk"]


def test_shards_merge(command):
    assert "2/2" in command("merge", "runs/part-1", "--out=whole", code=4)
    command("merge", "runs/part-1", "runs/part-2", "--out=whole")
    merged = {result.id: result.verdict for result in read_results(Path("whole"))}
    assert merged == {line["id"]: line["verdict"] for line in written("faulty")}
    assert read_info(Path("whole")).complete
    command("diff", "runs/faulty", "whole")


def test_known_failures_are_drafted_from_a_run_and_added_to_its_file(command):
    before = Path("known-failures.toml").read_text()
    command("known", "runs/faulty", "--reason=Ticket 4713", "--out=known-failures.toml")
    assert Path("known-failures.toml").read_text().startswith(before)
    known = load_known(Path("known-failures.toml")).for_run(read_info(Path("runs/faulty")))
    failed = [result for result in read_results(Path("runs/faulty")) if result.id in FAILURES]
    assert {result.id: known.apply(result).known for result in failed} == dict.fromkeys(FAILURES, "Ticket 4713")


def test_a_sequence_shrinks(command):
    command("shrink", "runs/faulty", "edges/sequence", "--out=small.json")
    (case,) = json.loads(Path("small.json").read_text())["cases"]
    assert (case["args"]["padding"], case["then"]) == ([1, 1], [{"args": {"padding": [2, 0]}}])


@pytest.mark.parametrize(
    ("case_id", "finding"), [("fill/crash", "SIGSEGV"), ("pad/refused", "161002"), ("atk_pad/7", "never written")]
)
def test_a_failure_becomes_a_bug_report(command, case_id, finding):
    command("repro", "runs/faulty", case_id, "--out=report", "--no-check")
    assert finding in Path("report/README.md").read_text()
    assert Path("report/repro.cpp").is_file()


def test_a_run_that_lies_apart_from_its_project_finds_its_cases_and_plugins(
    command, project, monkeypatch, tmp_path_factory
):
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    shutil.move("runs/faulty", elsewhere)
    for file in (elsewhere / "faulty").iterdir():
        file.write_text(file.read_text("utf-8").replace("/home/ci/project", str(project)), "utf-8")
    monkeypatch.chdir(elsewhere)
    output = command("shrink", "faulty", "exp/half", "--out=small.json")
    assert "from: 8 elements" in output
    assert f"--plugin={project / 'plugins'}" in output
