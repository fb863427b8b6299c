import json

import pytest

from opconform.reports.runs import RunError

from .builders import command, failing, passing, refused, without_verdict, write_run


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
    assert len(document["counts"]) == 9
    assert document["cases"][0].items() >= {"id": "a", "op": "aclnnAdd", "class": "newly_failing"}.items()
    for text in (capsys.readouterr().out, (tmp_path / "out" / "summary.md").read_text(encoding="utf-8")):
        assert "aclnnAdd" in text
        assert "aclnnSub" not in text
        assert "aclnnMul" not in text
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
        (failing(), "none", 0),
        (refused(), "newly_failing", 0),
        (refused(), "refused", 1),
    ],
)
def test_fail_on(diff, new, fail_on, code):
    assert diff([passing(used=0.1)], [new], "--fail-on", fail_on)[0] == code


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
    assert code == 0
    assert document["removable_known_failures"] == ['"bug a" (a): its 1 case passed.', '"bug d": 1 case passed.']
