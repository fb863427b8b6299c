import json

import pytest

from opconform.reports.results import Metrics
from opconform.reports.runs import RunError
from opconform.runner import cli

from .builders import command, excused, failing, not_launched, passing, refused, without_verdict, write_run


@pytest.fixture
def diff(tmp_path):
    def run(old, new, *options, old_info=None, **new_info):
        write_run(tmp_path / "old", old, **old_info or {})
        write_run(tmp_path / "new", new, **{"cann": "9.1.0"} | new_info)
        code = command("diff", tmp_path / "old", tmp_path / "new", "--out", tmp_path / "out", *options)
        return code, json.loads((tmp_path / "out" / "diff.json").read_text(encoding="utf-8"))

    return run


def test_a_regression_blocks_and_names_only_its_operator(diff, tmp_path, capsys):
    others = [passing("s", op="aclnnSub"), without_verdict("m", op="aclnnMul")]
    code, document = diff([passing("a"), *others], [failing("a"), *others])
    assert (code, document["blocked"], document["headline"]) == (1, True, "Blocked by 1 case in 1 operator")
    assert {name: count for name, count in document["counts"].items() if count} == {"newly_failing": 1, "identical": 2}
    assert len(document["counts"]) == 10
    assert document["cases"][0].items() >= {"id": "a", "op": "aclnnAdd", "class": "newly_failing"}.items()
    for text in (capsys.readouterr().out, (tmp_path / "out" / "summary.md").read_text(encoding="utf-8")):
        assert "aclnnAdd" in text
        assert "aclnnSub" not in text
        assert "No case ran in both runs for aclnnMul" in text
        assert "Not tested in the new run: 1 not supported" in text


@pytest.mark.parametrize(
    ("new", "fail_on", "code"),
    [
        (passing(outputs="x", used=0.1), "default", 0),
        (passing(outputs="x", used=0.1), "changed", 1),
        (passing(outputs="x", used=0.1), "less_accurate", 0),
        (passing(outputs="x", used=0.9), "default, less-accurate", 1),
        (passing(outputs="x", used=0.9), "changed", 1),
        (failing(), "changed", 1),
        (failing(), "slower", 1),
        (passing(outputs="x", golden="x"), "changed", 1),
        (failing(), "none", 0),
        (refused(), "newly_failing", 0),
        (refused(), "refused", 1),
    ],
)
def test_fail_on(diff, new, fail_on, code):
    assert diff([passing(used=0.1), passing("b")], [new, passing("b")], "--fail-on", fail_on)[0] == code


def test_a_looser_gate_says_what_it_let_through(diff):
    _, document = diff([passing()], [failing()], "--fail-on", "none")
    assert document["warnings"] == ["--fail-on lets through 1 case that would block by default."]


def test_a_misspelt_gate(diff):
    with pytest.raises(RunError, match='Did you mean "changed"'):
        diff([passing()], [passing()], "--fail-on", "chnaged")


@pytest.mark.parametrize(
    ("new", "info", "words"),
    [
        ([passing()], {"complete": False}, "unfinished"),
        ([passing()], {"planned": 2}, "unfinished"),
        ([passing()], {"seed": 7}, r"different seeds \(0 and 7\)"),
        ([passing()], {"simulated": True}, "new is simulated and .*old is not"),
        ([passing()], {"backend": "none"}, "no operator runs"),
        ([passing()], {"load_errors": ["pad.json is not JSON"]}, "1 file that did not load.*pad.json"),
        ([passing(), without_verdict("e", "error", op="aclnnExp")], {}, "Errors leave aclnnExp untested"),
        ([passing("other")], {}, "no case in common"),
        ([], {}, "no case in common"),
    ],
)
def test_runs_that_cannot_decide_also_withdraw_an_earlier_approval(diff, tmp_path, new, info, words):
    earlier = write_run(tmp_path / "earlier", [passing()])
    assert command("diff", earlier, earlier, "--out", tmp_path / "out") == 0
    with pytest.raises(RunError, match=words):
        diff([passing()], new, **info)
    assert not list((tmp_path / "out").iterdir())


def test_two_runs_of_skips_approve_nothing(diff):
    with pytest.raises(RunError, match="that ran in both"):
        diff([without_verdict()], [without_verdict()])


@pytest.mark.parametrize(
    "result",
    [
        refused(),
        not_launched(),
        passing(metrics=Metrics(elements=0)),
        passing(checks=["status"], overrides=["values are ignored"]),
    ],
)
def test_an_approval_needs_values(diff, result):
    with pytest.raises(RunError, match="No case had its values compared"):
        diff([result], [result])


def test_refusals_do_not_stand_in_for_an_operator_whose_golden_raises(diff):
    run = [passing(), refused("r", op="aclnnExp"), without_verdict("e", "error", "golden", op="aclnnExp")]
    with pytest.raises(RunError, match=r"Errors leave aclnnExp untested.*in e: no bfloat16"):
        diff(run, run)


def test_an_error_beside_tested_cases_is_only_a_warning(diff):
    run = [passing(), without_verdict("e", "error", "golden")]
    code, document = diff(run, run)
    assert (code, document["warnings"][0][:35]) == (0, "The new run could not judge 1 case:")


def test_a_regression_blocks_whatever_else_was_not_tested(diff):
    error = without_verdict("e", "error", "golden", op="aclnnExp")
    assert diff([passing(), error], [failing(), error])[0] == 1


def test_a_baseline_that_did_not_load_whole_decides_nothing(diff):
    with pytest.raises(RunError, match="old lacks the cases of 1 file"):
        diff([passing()], [passing()], old_info={"load_errors": ["broken"]})


@pytest.mark.parametrize(
    "words",
    [
        "run run --out out --fail-on chnaged",
        "run run --fial-on changed --out=out",
        "run run --fail-on --out out",
        "run --out out",
        "run run run --out out",
        "run nowhere --out out",
    ],
)
def test_every_exit_4_withdraws_an_earlier_approval(tmp_path, monkeypatch, words):
    def exit_code(line):
        try:
            return cli.main(["diff", *line.split()])
        except SystemExit as stop:
            return stop.code

    monkeypatch.chdir(tmp_path)
    write_run(tmp_path / "run", [passing()])
    assert exit_code("run run --out out") == exit_code("--out out --help") == 0
    (tmp_path / "out" / "notes.txt").touch()
    assert len(list((tmp_path / "out").iterdir())) == 4
    assert exit_code(words) == 4
    assert [path.name for path in (tmp_path / "out").iterdir()] == ["notes.txt"]


def test_a_page_that_cannot_be_written_leaves_no_approval(diff, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out" / "index.html").symlink_to(tmp_path / "no" / "folder")
    with pytest.raises(RunError, match="Cannot write"):
        diff([passing()], [passing()])
    assert not list((tmp_path / "out").iterdir())


def test_what_never_ran_is_not_claimed(diff, tmp_path, capsys):
    hidden = [without_verdict(f"n{n}", op="aclnnRmsNorm") for n in range(3)]
    ran = [passing("a"), refused("b"), not_launched("c")]
    code, document = diff([*ran, *hidden, without_verdict("gone")], ran + hidden)
    assert (code, document["headline"]) == (0, "Approved on 3 cases")
    assert (document["counts"]["identical"], document["counts"]["missing"]) == (6, 1)
    assert {name: n for name, n in document["shown_counts"].items() if n} == {"identical": 3, "not_tested": 4}
    assert [case["id"] for case in document["cases"] if case["compared"]] == ["a", "b", "c"]
    assert [case["id"] for case in document["cases"] if case["values_compared"]] == ["a"]
    assert (document["operators_covered"], document["operators_not_covered"]) == (["aclnnAdd"], ["aclnnRmsNorm"])
    terminal, summary = capsys.readouterr().out, (tmp_path / "out" / "summary.md").read_text(encoding="utf-8")
    split = "1 with values compared, 1 refused as allowed, 1 accepted and never launched"
    assert all(f"3 cases of 1 operator ran in both: {split}" in text for text in (terminal, summary))
    assert "3 identical, 4 not tested" in terminal
    untested = summary.partition("## What was not tested")[2]
    assert "| Skipped in both runs: not supported | aclnnRmsNorm | 3 |" in untested
    assert "| Absent from the new run | aclnnAdd | 1 |" in untested


def test_faults_that_are_let_through_are_named_with_who_accepted_them(diff):
    shipped = {"case": "s", "kind": "values", "reason": "tiling", "source": "ops-nn", "shipped": True}
    run = [
        failing("k", verdict="known", known="ticket"),
        failing("s", op="aclnnSub", verdict="known", known="tiling (shipped with opconform; source: ops-nn)"),
        excused("o", op="aclnnMul"),
    ]
    code, document = diff(run, run, known_failures=[shipped])
    assert code == 0
    assert document["accepted"] == [
        "Accepted by your own known-failure entries: the faults of 1 case in aclnnAdd.",
        "Accepted by your own overrides: the faults of 1 case in aclnnMul.",
        "Accepted by shipped entries, as defects of CANN: the faults of 1 case in aclnnSub.",
    ]


def test_runs_with_other_executors_say_so(diff):
    _, document = diff(
        [passing()], [passing()], old_info={"identity": {"executor:E": "1"}}, identity={"executor:E": "2"}
    )
    assert "more than the install: the executors, or what they import (E)" in document["warnings"][0]


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ({"launch": 0.1}, {"launch": 0.3}, 1),
        ({"launch": 0.3}, {"launch": 0.1}, 0),
        ({"launch": 0.1}, {"launch": 0.19}, 0),
        ({"launch": 1e-4}, {"launch": 1e-3}, 0),
        ({"launch": 0.1, "kernel": 0.05}, {"launch": 0.9, "kernel": 0.05}, 0),
        ({"launch": 0.9, "kernel": 0.05}, {"launch": 0.9, "kernel": 0.5}, 1),
        ({"launch": 0.3, "kernel": 0.05}, {"launch": 0.3}, 0),
    ],
)
def test_slower_blocks_by_the_best_clock_of_both_runs(diff, capsys, old, new, code):
    found, document = diff([passing(times=old)], [passing(times=new)], "--fail-on", "default,slower")
    assert (found, document["cases"][0]["class"]) == (code, "identical")
    assert ("BLOCKS identical: aclnnAdd, 1 case: much slower" in capsys.readouterr().out) == bool(code)


def test_slower_needs_timings(diff):
    with pytest.raises(RunError, match="No case was timed"):
        diff([passing()], [passing()], "--fail-on", "slower")


def test_the_headline_says_when_nothing_real_was_compared(diff):
    _, document = diff([passing()], [passing()], old_info={"simulated": True}, simulated=True, cann="9.0.0")
    assert document["headline"] == "Approved on 1 case (both runs are simulated, and both are on the same CANN)"


def test_what_else_differs_is_shown(diff, tmp_path):
    old = {
        "install": "/9.0",
        "libraries": {"A": "/9.0/a.so", "B": "/9.0/a.so"},
        "prototypes": {"A": "f(int a)", "B": "g(int  *b)"},
    }
    code, document = diff(
        [passing("a"), passing("b")],
        [passing("a", inputs="x", outputs="x"), failing("b", outputs="o", golden="x")],
        old_info=old,
        soc="Ascend910_9391",
        backend="torch_npu",
        install="/9.1",
        libraries={"A": "/9.1/a.so", "B": "/vendor/custom.so"},
        prototypes={"A": "f(long a)", "B": "g(int* b)"},
    )
    assert code == 0
    assert [row["what"] for row in document["environment"]] == ["CANN", "SoC", "Back end", "Install", "Library of B"]
    assert document["prototypes"] == [{"op": "A", "old": "f(int a)", "new": "f(long a)"}]
    assert [case["inputs_differ"] for case in document["cases"]] == [True, False]
    page = (tmp_path / "out" / "index.html").read_text(encoding="utf-8")
    for words in ("SoC differs", "back end differs", "inputs differ in 1 case", "The golden changed", "f(long a)"):
        assert words in page


def test_large_changes_in_workspace_and_time_stand_out_from_noise(diff):
    def run(workspace, slowed, spike, long):
        return [
            passing("big", op="Grew", workspace=workspace),
            passing("small", op="Tiny", workspace=workspace // 1000),
            *(passing(f"s{n}", op="Slower", times={"launch": slowed}) for n in range(6)),
            *(passing(f"n{n}", op="Noisy", times={"launch": 5e-5 if n else spike}) for n in range(6)),
            passing("long", op="Long", times={"launch": long}, cached=True),
        ]

    code, document = diff(run(1 << 20, 5e-5, 5e-5, 0.5), run(1 << 24, 2e-4, 5e-4, 0.1))
    assert code == 0
    assert document["workspace"] == [{"op": "Grew", "grew": True, "cases": 1, "id": "big", "old": 2**20, "new": 2**24}]
    times = [(row["op"], row["grew"], row["cases"]) for row in document["device_time"]]
    assert times == [("Long", False, 1), ("Slower", True, 6)]


def test_known_failures_that_pass_on_the_new_release_can_go(diff):
    entries = [{"case": case, "cann": "9.0", "kind": "values", "reason": f"bug {case}"} for case in "abc"]
    old = [failing(case, verdict="known", known=f"bug {case}") for case in "abcd"]
    new = [passing("a"), failing("b"), without_verdict("c"), passing("d")]
    code, document = diff(old, new, old_info={"known_failures": entries})
    assert code == 1  # since c is no longer tried
    assert document["removable_known_failures"] == ['"bug a" (a): its 1 case passed.', '"bug d": 1 case passed.']
