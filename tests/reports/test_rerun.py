import shlex
import subprocess

import pytest
from msgspec.structs import replace

from opconform.cases.discovery import SHIPPED
from opconform.reports.rerun import rerun_command

from .builders import HOSTILE, failing, passing, run_info


def command(file, case_id="aclnnAdd/a", after=(), **info):
    return rerun_command(run_info(**info), replace(passing(case_id, after=list(after)), file=str(file)))


@pytest.mark.parametrize(
    ("file", "info"),
    [
        (SHIPPED / "aclnnAdd.json", {}),
        ("cases/aclnnAdd.json", {"folder": str(SHIPPED.parent)}),
        ("/gone/lib/python3.10/site-packages/opconform/cases/aclnnAdd.json", {}),
        ("cases/aclnnAdd.json", {"folder": "/gone/checkout", "options": {"paths": []}}),
    ],
)
def test_a_shipped_case_needs_no_path(file, info):
    assert command(file, **info) == "opconform run --op=aclnnAdd --case=aclnnAdd/a"
    assert command(file, "cases/aclnnAdd/a", **info) == "opconform run --op=aclnnAdd --case=aclnnAdd/a"


def test_a_users_file_with_a_shipped_name_is_still_theirs():
    assert command("cases/aclnnAdd.json", folder="/mine") == "opconform run /mine/cases/aclnnAdd.json --case=aclnnAdd/a"
    assert command("-x.json", "-x/a") == "opconform run ./-x.json --case=-x/a"


def test_the_options_that_shape_a_verdict_are_repeated_and_no_others():
    options = {"tier": "nightly", "sim_fault": ["a", "b"], "plugin": ["mine", "/opt/p.py"], "timeout": 5.0}
    options |= {"out": "x", "shard": [1, 2], "op": ["Add"], "standard": "ulp"}
    info = {"folder": "/w", "options": options, "seed": 7}
    shared = "--timeout=5.0 --plugin=/w/mine --plugin=/opt/p.py"
    assert command("f.json", "f/a", backend="torch_npu", simulated=True, **info) == (
        "opconform run /w/f.json --case=f/a --tier=nightly --seed=7 --backend=torch_npu --simulate "
        f"--sim-fault=a --sim-fault=b --standard=ulp {shared}"
    )
    assert command("f.json", "f/a", backend="none", **info) == (
        f"opconform check /w/f.json --case=f/a --tier=nightly --seed=7 {shared}"
    )


def test_the_simulator_is_chosen_as_it_was():
    assert "simulate" not in command("f.json", simulated=True, environment={"ASCEND_HOME_PATH": "/sim"})
    assert command("f.json", options={"simulate": False}).endswith(" --no-simulate")


def test_earlier_cases_that_a_failure_needs_come_along():
    assert command(SHIPPED / "aclnnAdd.json", after=["aclnnExp/b"]) == (
        "opconform run --op=aclnnExp --op=aclnnAdd --case=aclnnExp/b --case=aclnnAdd/a"
    )
    info = {"folder": "/w", "options": {"paths": ["one", "two"]}}
    assert command("one/f.json", "f/a", ["f/b"], **info) == "opconform run /w/one/f.json --case=f/b --case=f/a"
    assert command("one/f.json", "f/a", ["g/b"], **info) == "opconform run /w/one /w/two --case=g/b --case=f/a"


def test_a_run_without_a_folder_keeps_the_whole_paths_that_it_wrote():
    assert rerun_command(run_info(), failing(rerun="opconform run /w/cases.json")) == "opconform run /w/cases.json"


def test_a_run_without_a_folder_does_not_name_the_checkout_that_it_was_made_in():
    result = replace(failing("aclnnAdd/a", rerun="opconform run /ci/cases/aclnnAdd.json"), file="cases/aclnnAdd.json")
    assert rerun_command(run_info(), result) == "opconform run cases/aclnnAdd.json --case=aclnnAdd/a"


def test_a_shell_reads_any_id_back():
    ids = [text.replace("\0", "") for text in (*HOSTILE, "$(exit 1) `exit 1` !! *")]
    line = command("a b.json", ids[-1], ids[:-1], options={"paths": ["a b.json"]})
    printed = subprocess.check_output(["sh", "-c", line.replace("opconform run", r"printf '%s\0'", 1)])
    assert printed.decode().split("\0")[:-1] == shlex.split(line)[2:] == ["a b.json", *(f"--case={i}" for i in ids)]
