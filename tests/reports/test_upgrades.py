"""Real runs on the simulator, made by the CI recipes, through to the decision."""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from opconform import simulator
from opconform.reports.runs import read_info
from opconform.runner.cli import command_parser

from .builders import command

RECIPES = Path(__file__).parents[2] / "examples" / "ci"
OPCONFORM = Path(sys.executable).with_name("opconform")
PAD, FOREACH, REPLICATE = "aclnnConstantPadNd", "aclnnForeachAddScalarList", "aclnnReplicationPad1d"
SELECTION = [f"--op={op}" for op in (PAD, FOREACH, REPLICATE)] + ["--tier=smoke", "-n0", "--no-cache"]
SELECTION += ["-k", "derived/dtype or Foreach and known"]
# The recipes forbid the simulator, so the `opconform` that they find checks for that option and drops it.
WRAPPER = f"""#!/bin/bash
[[ $1 != run || $2 == --no-simulate ]] || exit 99
[[ $1 != run ]] || set -- run "${{@:3}}"
exec {shlex.quote(str(OPCONFORM))} "$@"
"""


def set_env(cann):
    return Path(simulator.environment(soc="A2", cann=cann)["ASCEND_HOME_PATH"], "set_env.sh")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a node")
    (folder / "opconform").write_text(WRAPPER)
    (folder / "opconform").chmod(0o755)
    return folder


def call(node, *words, code):
    clean = {name: value for name, value in os.environ.items() if not name.startswith(("ASCEND", "LD_LIBRARY_PATH"))}
    clean["PATH"] = f"{node}:{clean['PATH']}"
    done = subprocess.run(words, cwd=node, env=clean, capture_output=True, text=True, check=False)
    assert done.returncode == code, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def baseline(node):
    """The run on CANN 9.0 that the upgrade recipe leaves."""
    output = call(node, "bash", RECIPES / "upgrade.sh", set_env("8.5"), set_env("9.0"), "upgrade", *SELECTION, code=0)
    assert "Approved on" in output
    return node / "upgrade" / "new"


def changes(old, new, code):
    assert command("diff", old, new, "--out", new / "diff") == code
    cases = json.loads((new / "diff" / "diff.json").read_text(encoding="utf-8"))["cases"]
    assert {case["op"] for case in cases} == {PAD, FOREACH, REPLICATE}
    return {(case["op"], case["class"]) for case in cases if case["class"] != "identical"}


def run_with_faults(node, name, *faults, code):
    options = [f"--sim-fault={fault}" for fault in faults]
    call(node, OPCONFORM, "run", "--simulate", "--sim-cann=9.0", *options, *SELECTION, f"--out={name}", code=code)
    return node / name


def test_the_upgrade_recipe_uses_each_install(node, baseline):
    assert [read_info(node / "upgrade" / side).cann for side in ("old", "new")] == ["8.5.0", "9.0.0"]


def test_the_nightly_recipe_keeps_its_history_and_takes_a_new_seed(node, baseline):
    (node / "history").mkdir()
    (node / "history" / "2000-01-01").symlink_to(baseline)
    call(node, "bash", RECIPES / "nightly.sh", set_env("9.1"), "history", "night", *SELECTION, "--random=2", code=0)
    assert "Trends over 2 runs" in (node / "night" / "index.html").read_text(encoding="utf-8")
    assert (node / "night" / "junit.xml").exists()
    tonight = read_info(max((node / "history").iterdir()))
    assert (tonight.seed > 0, tonight.options["recheck"]) == (True, ["history/2000-01-01"])
    assert "lost coverage" not in (node / "night" / "summary.md").read_text(encoding="utf-8").lower()


@pytest.mark.parametrize(
    "words", [("nightly.sh", "nowhere.sh", "h", "o"), ("upgrade.sh", "nowhere.sh", "nowhere.sh", "o"), ("upgrade.sh",)]
)
def test_a_recipe_without_its_cann_gives_no_verdict(node, words):
    call(node, "bash", RECIPES / words[0], *words[1:], code=4)


def test_a_harmless_drift_is_changed_and_the_rest_is_identical(node, baseline):
    assert changes(baseline, run_with_faults(node, "drift", "drift", code=0), 0) == {(FOREACH, "changed")}


def test_faults_block_and_name_only_their_operators(node, baseline, capsys):
    faulty = run_with_faults(node, "faulty", "dropped-dtype", "tail-unwritten", code=1)
    assert changes(baseline, faulty, 1) == {(PAD, "newly_failing"), (REPLICATE, "newly_failing")}
    assert FOREACH not in capsys.readouterr().out


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml", "Jenkinsfile", "crontab"])
def test_pipelines_use_real_options_and_forbid_the_simulator(name):
    text = (RECIPES / name).read_text(encoding="utf-8")
    if name.endswith(".yml"):
        jobs = yaml.safe_load(text)
        assert {"nightly", "upgrade"} <= jobs.get("jobs", jobs).keys()
    calls = re.findall(r"opconform (run|report) ([^\n']*)", text)
    calls += [
        ("run", f"--no-simulate {extra}") for extra in re.findall(r"ci/nightly\.sh \S+ \S+ \S+ (--[^\n'>]*)", text)
    ]
    assert calls
    for verb, words in calls:
        _, passed_to_pytest = command_parser(verb).parse_known_args(shlex.split(words))
        assert {word for word in passed_to_pytest if word.startswith("-")} <= {"-n", "--junitxml=out/junit.xml"}
        assert verb == "report" or "--no-simulate" in words
