import pytest

from opconform.common.versions import VersionRange
from opconform.reports.known import KnownFailures, load_known
from opconform.reports.runs import RunError, read_results

from .builders import HOSTILE, command, crashed, failing, passing, run_info, without_verdict, write_run, wrongly_refused


def known(**entry):
    failures = KnownFailures.from_written([{"op": "aclnnAdd", "kind": "values", "reason": "why"} | entry])
    assert failures.entries
    return failures


@pytest.mark.parametrize(
    ("entry", "result", "verdict"),
    [
        ({}, failing(), "known"),
        ({"op": "add"}, failing(), "known"),
        ({}, failing(op="aclnnAddcmul"), "fail"),
        ({"op": "Add*"}, failing(op="aclnnAddcmul"), "known"),
        ({}, failing(kinds=["values", "out_of_bounds"]), "fail"),
        ({"kind": ["values", "out of bounds"]}, failing(kinds=["values", "out_of_bounds"]), "known"),
        ({}, failing(findings=[]), "fail"),
        ({}, crashed(), "crash"),
        ({"kind": "crash"}, crashed(), "known"),
        ({}, passing(), "pass"),
        ({}, failing(verdict="error"), "error"),
        ({"case": "tail[f16]*"}, failing("tail[f16]/7"), "known"),
        ({"case": "tail[f16]*"}, failing("tailf/7"), "fail"),
        ({"case": "tail"}, failing("tail/7"), "fail"),
        ({"dtype": "float32"}, failing(), "fail"),
        ({"dtype": "float*"}, failing(), "known"),
        ({"pattern": "shifted*"}, failing(pattern="shifted by one"), "known"),
        ({"pattern": "shifted*"}, failing(), "fail"),
        ({"kind": "status", "status": 161002}, wrongly_refused(), "known"),
        ({"kind": "status", "status": 161002}, wrongly_refused(status=561103), "fail"),
    ],
)
def test_only_a_failure_as_described_is_known(entry, result, verdict):
    judged = known(**entry).apply(result)
    assert (judged.verdict, judged.known) == (verdict, "why" if verdict == "known" else None)
    assert judged.findings == result.findings


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("9.0", ["9.0.0", "9.0.1", "9.0.0-beta.1"], ["9.1.0", "8.5.0", "", "unknown"]),
        (">=8.1, <9.1", ["8.1.RC1", "8.5.0", "9.0.9"], ["8.0.0", "9.1.0", "9.1.0.alpha001"]),
        ("<=9.0", ["9.0.1"], ["9.1.0", "10.0.0"]),
        (">9.9", ["9.10.0"], ["9.9.3"]),
        (">=8.0.RC2", ["8.0.RC2", "8.0.RC3.alpha003", "8.0.0"], ["8.0.RC1"]),
        ("9.0.0-beta.1", ["9.0.0-beta.1"], ["9.0.0", "9.0.0-beta.2"]),
        ("9.*, !=9.0.0", ["9.0.1"], ["9.0", "9.0.0"]),
    ],
)
def test_cann_ranges(text, inside, outside):
    assert [version for version in inside + outside if version in VersionRange(text)] == inside


def test_entries_apply_to_their_product_and_release():
    failures = known(product=["a2", 950], cann="<9.1")
    assert failures.for_run(run_info(product="950")).as_written() == failures.as_written()
    for other in ({"product": "A3"}, {"product": None}, {"cann": "9.1.0"}, {"cann": None}):
        assert failures.for_run(run_info(**other)).apply(failing()).verdict == "fail"


def test_stale_entries():
    assert known().stale([known().apply(failing("a")), passing("b")]) == []
    assert known().stale([passing()]) == ['Stale known failure "why" (aclnnAdd): its 1 case passed.']
    assert "matched no case" in known().stale([without_verdict(), failing(op="aclnnSub")])[0]
    assert "1 failed in another way" in known().stale([crashed()])[0]
    assert ": b passed, and can leave" in known(case=["a", "b"]).stale([failing("a"), passing("b")])[0]


ENTRY = '[[known]]\nop = "Add"\nkind = "values"\nreason = "尾块"\n'


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_a_file_saved_on_windows_loads(tmp_path, encoding):
    (tmp_path / "k.toml").write_text("format = 1\n" + ENTRY, encoding=encoding, newline="\r\n")
    assert load_known(tmp_path / "k.toml").apply(failing()).known == "尾块"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (ENTRY + ENTRY + 'prodcut = "A2"', 'entry 2: unknown key "prodcut". Did you mean "product"'),
        (ENTRY.replace('"values"', '"value"'), 'Did you mean "values"'),
        (ENTRY.replace("尾块", " "), '"reason" is missing'),
        (ENTRY.replace('kind = "values"', ""), '"kind" is missing'),
        (ENTRY.replace('op = "Add"', ""), '"op", "case" or both'),
        (ENTRY + "case = []", "not empty"),
        (ENTRY + "case = 2026-01-01", "must be a string"),
        (ENTRY + 'product = "910B"', "Choose from 950, A3"),
        (ENTRY + "cann = 9.10", "in quotes"),
        (ENTRY + 'cann = "~9"', "not a CANN version"),
        (ENTRY + 'status = "bad"', "must be a number"),
        (ENTRY + 'case = ["a"，"b"]', "line 5.*full-width"),
        (ENTRY.replace("[[known]]", "[known]"), "double brackets"),
        (ENTRY.replace("known", "knwon"), 'Did you mean "known"'),
        ("format = 2", "reads format 1"),
        ("x = " + "[" * 5000, "not valid TOML"),
    ],
)
def test_a_broken_file_is_explained(tmp_path, text, words):
    (tmp_path / "k.toml").write_text(text, encoding="utf-8")
    with pytest.raises(RunError, match=rf"k\.toml.*{words}"):
        load_known(tmp_path / "k.toml")


def test_a_draft_accepts_the_failures_of_its_run_and_nothing_else(tmp_path, capsys):
    failures = [failing(text + "\x7f", message=text) for text in HOSTILE] + [crashed("c"), wrongly_refused("r")]
    run = write_run(tmp_path / "run", [*failures, passing("p")])
    assert command("known", run) == 0
    (tmp_path / "k.toml").write_text(capsys.readouterr().out, encoding="utf-8")
    drafted = load_known(tmp_path / "k.toml")
    assert [drafted.apply(result).verdict for result in read_results(run)] == ["known"] * len(failures) + ["pass"]
    assert drafted.apply(failing("p")).verdict == drafted.apply(wrongly_refused("r", status=1)).verdict == "fail"
    assert len(drafted.for_run(run_info()).entries) == 3
    assert not drafted.for_run(run_info(cann="9.1.0")).entries


def test_drafting_into_a_file_keeps_it_and_adds_each_failure_once(tmp_path):
    run = write_run(tmp_path / "run", [failing("a"), failing("b", op="aclnnSub"), failing("c", op="aclnnMul")])
    file = tmp_path / "k.toml"
    file.write_text("# 注释\n" + ENTRY, encoding="gbk")
    for _ in range(2):
        assert command("known", run, "--out", file, "--op", "sub", "--op", "Add", "--reason", "ticket 7") == 0
    assert file.read_text(encoding="utf-8").startswith("# 注释\n" + ENTRY)
    assert [(entry["op"], entry["reason"]) for entry in load_known(file).as_written()[1:]] == [("aclnnSub", "ticket 7")]
    with pytest.raises(RunError, match='Did you mean "aclnnSub"'):
        command("known", run, "--op", "aclnnSbu")
    file.write_text("known = []")
    with pytest.raises(RunError, match="cannot be added"):
        command("known", run, "--out", file)
    assert file.read_text() == "known = []"
