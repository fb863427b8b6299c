import pytest

from opconform.common.errors import UsageError
from opconform.common.versions import VersionRange
from opconform.reports.known import CANN_DEFECTS, KnownFailures, load_known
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
        ({"kind": "crash", "signal": "sigsegv"}, crashed(signal="SIGSEGV"), "known"),
        ({"kind": "crash", "signal": "SIGSEGV"}, crashed(signal="SIGABRT"), "crash"),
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


NARROWED = [
    {"options": {"op": ["Sub"]}},
    {"options": {"case": ["a"]}},
    {"options": {"keyword": "a"}},
    {"options": {"tier": "smoke"}},
    {"options": {"smallest": 1}},
    {"options": {"ignore": ["cases/add.json"]}},
    {"options": {"paths": ["cases/sub.json"], "some_files": True}},
    {"shard": (1, 2)},
    {"complete": False},
    {"load_errors": ["add.json is not JSON"]},
]


@pytest.mark.parametrize("narrowed", NARROWED, ids=str)
def test_a_narrowed_run_speaks_only_of_the_cases_that_it_ran(narrowed):
    info = run_info(**narrowed)
    for results in ([], [passing("a")], [crashed("a")]):
        assert known().stale(results, run_info())
        assert known().stale(results, info) == known(case="a*").stale(results, info) == []
    assert "its 1 case passed" in known(case="a").stale([passing("a")], info)[0]
    assert ": a passed, and can leave" in known(case=["a", "b"]).stale([passing("a")], info)[0]


def test_a_run_of_one_operator_speaks_for_that_operator():
    info = run_info(options={"op": ["add"]})
    assert known().stale([passing()], info)
    assert not known(op=["Add", "Sub"]).stale([passing()], info)
    assert not known().stale([passing("a"), without_verdict("b", verdict="error")], info)


def test_a_derived_case_that_did_not_run_is_in_a_higher_tier():
    entry = known(case="aclnnAdd/derived/huge")
    assert not entry.stale([passing()], run_info())
    assert entry.stale([passing()], run_info(options={"tier": "nightly"}))


DEFECT = """[[known]]
op = "Add"
case = "a"
product = "Kirin"
cann = "9.0"
kind = "never_written"
pattern = "list_members"
reason = "Tiling stops at 50."
source = "ops-nn, tiling.h"
"""


@pytest.fixture(autouse=True)
def one_defect(tmp_path, monkeypatch):
    """In place of the real ones, on a product that no other test uses."""
    (tmp_path / "defects.toml").write_text(DEFECT)
    monkeypatch.setattr("opconform.reports.known.CANN_DEFECTS", tmp_path / "defects.toml")


def test_a_shipped_defect_covers_its_symptom_on_its_product_and_release():
    defect = failing(kinds=["never_written"], pattern="list_members")
    shipped = KnownFailures().for_run(run_info(product="Kirin", backend="torch_npu"))
    assert shipped.apply(defect).known == "Tiling stops at 50. (shipped with opconform; source: ops-nn, tiling.h)"
    assert shipped.as_written()[0].items() >= {"shipped": True, "source": "ops-nn, tiling.h"}.items()
    for other in (failing(kinds=["never_written"]), failing(kinds=["never_written", "values"], pattern="list_members")):
        assert shipped.apply(other).verdict == "fail"
    for elsewhere in ({"product": "A3"}, {"cann": "9.1.0"}, {"backend": "torch"}, {"backend": "none"}):
        assert not KnownFailures().for_run(run_info(**{"product": "Kirin"} | elsewhere)).entries
    assert not KnownFailures(with_shipped=False).for_run(run_info(product="Kirin")).entries


def test_a_shipped_defect_is_never_stale():
    recorded = KnownFailures.from_written(KnownFailures().for_run(run_info(product="Kirin")).as_written())
    assert recorded.entries
    for results in ([], [passing()], [crashed()], [failing(kinds=["never_written"], pattern="list_members")]):
        assert recorded.stale(results, run_info()) == []


def test_the_real_defects_each_name_a_source_and_are_narrow():
    for entry in load_known(CANN_DEFECTS).entries:
        assert {"source", "product", "cann", "op", "kind"} <= entry.written.keys(), str(entry)
        # A changed input has no patterns, and is one symptom already.
        if entry.written["kind"] != "input_modified":
            assert {"case", "pattern"} <= entry.written.keys(), str(entry)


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
        (ENTRY + "shipped = true", 'unknown key "shipped"'),
        (ENTRY + "case = ['a', 1.5]", '"case" must be a string'),
        (ENTRY + "case = []", "not empty"),
        (ENTRY + "case = 2026-01-01", "must be a string"),
        (ENTRY + 'product = "910B"', "Choose from .*A3"),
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
    with pytest.raises(UsageError, match=rf"k\.toml.*{words}"):
        load_known(tmp_path / "k.toml")


def test_a_draft_accepts_the_failures_of_its_run_and_nothing_else(tmp_path, capsys):
    failures = [failing(text + "\x7f", message=text) for text in HOSTILE] + [crashed("c"), wrongly_refused("r")]
    run = write_run(tmp_path / "run", [*failures, passing("p")])
    assert command("known", run) == 0
    (tmp_path / "k.toml").write_text(capsys.readouterr().out, encoding="utf-8")
    drafted = load_known(tmp_path / "k.toml")
    assert [drafted.apply(result).verdict for result in read_results(run)] == ["known"] * len(failures) + ["pass"]
    assert drafted.apply(failing("p")).verdict == drafted.apply(wrongly_refused("r", status=1)).verdict == "fail"
    assert drafted.apply(failing(failures[0].id, pattern="shifted")).verdict == "fail"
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
