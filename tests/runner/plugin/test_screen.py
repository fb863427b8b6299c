"""What a run prints, and what its JUnit file says."""

import json
from xml.etree import ElementTree

from opconform.cases.discovery import SHIPPED
from opconform.executors.contract.registry import operators

EXECUTOR = """
import torch
from opconform.executors import FLOAT32, Support, define
define("aclnn{}(const aclTensor* self, aclTensor* out)", golden={}, dtypes=[Support([FLOAT32])])
"""


def sizes(count):
    args = {"self": {"dtype": "float32", "shape": ["$n"]}}
    return [{"id": "n", "matrix": {"n": list(range(1, count + 1))}, "args": args}]


def test_repeated_failures_are_printed_once_unless_all_are_asked_for(jobs, case_file):
    (jobs.folder / "mine.py").write_text(
        EXECUTOR.format("Exp", "lambda x: x + 100") + EXECUTOR.format("Tanh", "lambda x: {}['no such key']")
    )
    words = (case_file("Exp", sizes(30), "exp.json"), case_file("Tanh", sizes(20), "tanh.json"), "--plugin=mine.py")
    code, output = jobs.call(*words, "--junitxml=junit.xml")
    assert code == 1 and "50 failed" in output and len(output.splitlines()) < 60, output
    assert output.count("no such key") == 1 and "count: 20 cases say the same" in output
    assert ElementTree.parse(jobs.folder / "junit.xml").find("testsuite").get("failures") == "50"
    assert jobs.call(*words, "-v", "--out=all")[1].count("rerun: ") == 50


def test_a_great_many_kinds_of_failure_still_fit_a_few_screens(jobs, case_file):
    """Fifty operators accept a call that each case wants refused."""
    first_cases = {file.stem: json.loads(file.read_text())["cases"][0] for file in sorted(SHIPPED.glob("aclnn*.json"))}
    plain = [(op, case["args"]) for op, case in first_cases.items() if "matrix" not in case]
    plain = [(op, args) for op, args in plain if "A2" in operators()[op].products]
    for op, args in plain[:50]:
        case_file(op, [{"id": "to-refuse", "args": args, "expect": {"status": "refused"}}], f"many/{op}.json")
    code, output = jobs.call("many")
    brief = output.partition("further failures")[2].partition("= opconform =")[0]
    assert (code, output.count("rerun: "), brief.count("/to-refuse")) == (1, 10, 20), output
    assert "and 20 more, which -v shows" in brief


def test_an_operator_that_the_simulator_lacks_is_named_with_what_to_do(jobs, case_file):
    (jobs.folder / "mine.py").write_text(EXECUTOR.format("NotSimulated", "torch.abs"))
    code, output = jobs.call(case_file("NotSimulated", sizes(2)), "--plugin=mine.py")
    assert code == 5 and "nothing was tested. The simulator lacks aclnnNotSimulated." in output, output
    assert "`opconform check`" in output and "`--backend torch`" in output


def test_the_terminal_and_junit_say_what_was_tested_and_what_an_override_excused(jobs, case_file):
    (jobs.folder / "mine.py").write_text(EXECUTOR.format("Exp", "lambda x: torch.exp(x) + 100 * (len(x) == 1)"))
    file = case_file("Exp", sizes(3), overrides=[{"ignore": "values", "reason": "until Monday"}])
    code, output = jobs.call(file, "--plugin=mine.py", "--junitxml=junit.xml")
    split = "2 with values compared, 1 accepted only by an override"
    excuse = 'The override "until Monday" accepted 1 case of aclnnExp with wrong values'
    assert code == 0 and split in output and excuse in output, output
    suite = ElementTree.parse(jobs.folder / "junit.xml").find("testsuite")
    said = {one.get("name"): one.get("value") for one in suite.find("properties")}
    assert [said[name] for name in ("cann", "soc", "simulated", "checked")] == ["9.1.0", "Ascend910B3", "true", split]
    assert [one.get("value") for one in suite.findall("testcase//property[@name='excused_by']")] == ["until Monday"]


def test_a_narrowed_run_calls_no_other_known_failure_stale(jobs, fills):
    (jobs.folder / "known-failures.toml").write_text('[[known]]\nop = "Exp"\nkind = "values"\nreason = "r"')
    for narrowing in ("--op=InplaceFillScalar", "-kfills"):
        code, output = jobs.call(fills([1]), narrowing, f"--out=run{narrowing}")
        assert code == 0 and "Stale" not in output, output


def test_a_run_of_some_files_leaves_the_other_files_known_failures_alone(jobs, fills):
    entries = [f'[[known]]\nop = "{op}"\nkind = "values"\nreason = "of {op}"\n' for op in ("Exp", "InplaceFillScalar")]
    (jobs.folder / "known-failures.toml").write_text("".join(entries))
    files = [fills([1], "a.json"), fills([2], "b.json")]
    assert "Stale" not in jobs.call(files[0], "--out=one")[1]
    whole = jobs.call(*files, "--out=both")[1]
    assert 'Stale known failure "of InplaceFillScalar"' in whole and "of Exp" not in whole


def test_the_faults_are_listed_and_nothing_runs(jobs):
    code, output = jobs.call("--sim-fault", "list", "--op=ReplicationPad1d")
    assert code == 0 and "replication-row-pitch" in output and "exp-high" not in output
    assert not (jobs.folder / "night").exists()
