import json
import math
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.common.text import read_text, suggest
from opconform.reports.frames import load_run, load_runs
from opconform.reports.results import Metrics
from opconform.reports.runs import RunError, read_info, read_results

from .builders import command, failing, passing, run_info, write_run


def test_a_run_reads_back_as_written(tmp_path):
    results = [passing("一"), failing("b", pattern="shifted")]
    run = write_run(tmp_path / "run", results, shard=(1, 2))
    assert list(read_results(run)) == results
    assert read_info(run) == run_info(shard=(1, 2))
    assert sorted(path.name for path in run.iterdir()) == ["results.jsonl", "run.json"]


def test_the_smallest_files_and_unknown_keys_open_everywhere(tmp_path):
    info = {"format": 1, "backend": "aclnn", "simulated": False, "soc": None, "cann": None, "complete": True, "x": 1}
    (tmp_path / "run.json").write_text(json.dumps(info))
    lines = [{"id": v, "file": "f", "op": "o", "verdict": v, "findings": [], "x": 1} for v in ("pass", "fail", "skip")]
    (tmp_path / "results.jsonl").write_text("\r\n".join(map(json.dumps, lines)))
    assert load_run(tmp_path)["verdict"].tolist() == ["fail", "pass", "skip"]
    assert command("report", tmp_path) == 0
    assert command("diff", tmp_path, tmp_path, "--out", tmp_path / "diff") == 0


def test_a_line_torn_anywhere_is_left_out(tmp_path):
    run = write_run(tmp_path / "run", [passing("a"), failing("边界")])
    data = (run / "results.jsonl").read_bytes()
    for end in range(data.index(b"\n"), len(data) - 1):
        (run / "results.jsonl").write_bytes(data[:end])
        assert [result.id for result in read_results(run)] == ["a"]


@pytest.mark.parametrize("line", [b'{"id": "b"', b'{"id": "b"}', b"\xff\xfe", b"[]", b'{"x":' + b"[" * 100_000])
def test_a_damaged_line_is_named(tmp_path, line):
    run = write_run(tmp_path / "run", [passing()])
    good = (run / "results.jsonl").read_bytes()
    (run / "results.jsonl").write_bytes(good + line + b"\n" + good)
    with pytest.raises(RunError, match=r"results\.jsonl, line 2, is damaged"):
        list(read_results(run))


def test_what_is_not_a_run_is_explained(tmp_path):
    run = write_run(tmp_path / "runs" / "monday", [passing(), passing()])
    for path, words in {
        tmp_path / "no": "does not exist",
        run.parent: "such as .*monday",
        run / "run.json": "a file",
    }.items():
        with pytest.raises(RunError, match=words):
            read_info(path)
    with pytest.raises(RunError, match="two results for case a"):
        load_run(run)
    (run / "results.jsonl").unlink()
    with pytest.raises(RunError, match="is missing"):
        load_run(run)
    for text, words in {'{"format": 2}': "Upgrade opconform", "": "damaged", "[]": "damaged"}.items():
        (run / "run.json").write_text(text)
        with pytest.raises(RunError, match=words):
            read_info(run)


def test_an_infinite_error_survives_json(tmp_path):
    run = write_run(tmp_path / "run", [failing(metrics=Metrics(max_abs=math.inf))])
    assert load_run(run)["max_abs"].tolist() == [math.inf]
    assert command("report", run) == 0


def test_frames_have_one_row_a_case_and_the_oldest_run_first(tmp_path):
    late = write_run(tmp_path / "1", [failing("b"), passing("a", used=0.25)], started="2026-03-02T01:00:00+00:00")
    early = write_run(tmp_path / "2", [passing("a")], started="2026-03-02T08:00:00+08:00", cann="8.5.0")
    frame = load_run(str(late))
    assert frame.attrs["run"]["cann"] == "9.0.0"
    assert frame["allowance_used"].iloc[0] == 0.25
    assert frame[["id", "category", "message"]].iloc[1].tolist() == ["b", "values", "3 of 8 elements differ"]
    both = load_runs([late, early])
    assert both["cann"].tolist() == ["8.5.0", "9.0.0", "9.0.0"]
    assert both["started"].dt.hour.tolist() == [0, 1, 1]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "gbk"])
def test_text_is_read_in_any_common_encoding(tmp_path, encoding):
    (tmp_path / "f").write_bytes('reason = "尾块未写，一"\r\n'.encode(encoding))
    assert read_text(tmp_path / "f", 100) == 'reason = "尾块未写，一"\n'


@settings(derandomize=True, max_examples=100, deadline=None)
@given(data=st.binary(max_size=24))
def test_any_bytes_give_text_or_a_cause(tmp_path_factory, data):
    path = tmp_path_factory.getbasetemp() / "bytes"
    path.write_bytes(data)
    try:
        assert not set(read_text(path, 16)) & {"\0", "\r"}
    except ValueError as error:
        assert str(error).startswith("is larger" if len(data) > 16 else "is not text")


def test_suggestions():
    assert suggest("REASN", ["op", "reason"]) == ' Did you mean "reason"?'
    assert suggest("colour", ["op", "reason"]) == ""


def test_the_runner_pays_for_no_pandas_and_reports_for_no_torch():
    program = """
import sys
from opconform.reports import known, runs
from opconform.reports.commands import diff, known, merge, report
assert "pandas" not in sys.modules
from opconform.reports import diff_output, report
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
