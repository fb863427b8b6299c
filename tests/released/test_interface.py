"""What release 0.1 documented is still there, and a user's executors of that time run under their ids."""

import importlib
import inspect
import json
import lzma
import pkgutil
from pathlib import Path

import pytest

from opconform import load_runs, simulator
from opconform.runner import cli

RELEASED = json.loads(Path(__file__).with_name("interface.json").read_text())
OWN_CASES = json.loads(lzma.decompress(Path(__file__).with_name("own-cases.json.xz").read_bytes()))


@pytest.mark.parametrize("name", RELEASED["commands"])
def test_a_command_has_its_flags_and_their_choices(name):
    today = {flag: action for action in cli.command_parser(name)._actions for flag in action.option_strings}
    for flag, choices in RELEASED["commands"][name].items():
        assert flag in today
        assert today[flag].choices is None or set(choices) <= set(today[flag].choices), flag


@pytest.mark.parametrize("name", RELEASED["names"])
def test_a_public_name_takes_its_parameters(name):
    thing = pkgutil.resolve_name(name)
    # The executors in project/ give `define` each of its fields.
    if name in RELEASED["parameters"] and name != "opconform.executors.define":
        released, today = RELEASED["parameters"][name], inspect.signature(thing).parameters
        assert [parameter for parameter in today if parameter in released] == released
        assert all(today[added].default is not inspect.Parameter.empty for added in today.keys() - released)
    module, _, own = name.rpartition(".")
    assert own in importlib.import_module(module).__all__


def test_the_executors_in_the_project_use_every_field_and_name(project):
    text = Path("executors/ours.py").read_text()
    _, *fields = RELEASED["parameters"]["opconform.executors.define"]
    assert [field for field in fields if f"    {field}=" not in text] == []
    names = [name.split(".")[2] for name in RELEASED["names"] if name.startswith("opconform.executors.")]
    assert [name for name in names if f"    {name},\n" not in text] == []


def test_the_simulator_has_its_faults():
    catalogue = simulator.catalogue()
    assert set(RELEASED["faults"]) <= set(catalogue)
    fields = ("ops", "description", "fault_class", "legal", "soc", "cann", "tier", "pattern")
    assert all(hasattr(catalogue["hang"], field) for field in fields)


def test_frames_and_diff_json_have_their_keys(command):
    assert set(RELEASED["columns"]) <= set(load_runs(["runs/healthy"]).columns)
    command("diff", "runs/healthy", "runs/faulty", "--out=upgrade", code=1)
    today, released = json.loads(Path("upgrade/diff.json").read_text("utf-8")), RELEASED["diff.json"]
    assert set(released["top"]) <= set(today)
    assert set(released["counts"]) <= set(today["counts"])
    assert set(released["cases"]) <= set(today["cases"][0])


def test_diff_takes_each_value_of_fail_on(command):
    blocking = "newly_failing,refused,missing,status_changed,less_accurate,changed,still_failing,new,default"
    command("diff", "runs/healthy", "runs/faulty", f"--fail-on={blocking}", code=1)
    command("diff", "runs/healthy", "runs/faulty", "--fail-on=none")


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["cases/edges.json", "--max-duration=0.001"], 2),
        (["cases/absent.json"], 4),
        (["cases/edges.json", "--case=edges/only-on-950"], 5),
    ],
)
def test_the_exit_codes_of_a_run(project, opconform, words, code):
    run = opconform("run", *words)
    assert run.code == code, run.output


def test_the_exit_codes_of_triage(command):
    command("shrink", "runs/faulty", "edges/tail", "--sim-fault=drift", "--out=small.json", code=1)
    command("repro", "runs/faulty", "edges/by-hand", "--out=report", code=4)
    command("mutants", "cases/fill.json", "--fault=fill-rank-0", "--no-cache", code=1)


def test_the_executors_give_the_same_cases_and_verdicts(project, opconform):
    run = opconform("run", "own", "--backend=torch", "--tier=smoke")
    assert run.code == 0, run.output
    today = {name: [result["verdict"], result["digests"].get("inputs")] for name, result in run.results.items()}
    # Release 0.1 launched this one, for which CANN may use the addresses of an earlier call.
    overlong = "Negations/derived/small/int16/6x7/257-members"
    due = OWN_CASES["smoke"] | {overlong: ["skip", OWN_CASES["smoke"][overlong][1]]}
    assert {name: today.get(name) for name in due} == due


def test_the_executors_keep_their_ids_in_every_tier(project, opconform):
    listed = opconform("check", "own/Leaky.json", "own/Pad.json", "--tier=nightly", "--collect-only", "--verbosity=-1")
    today = {line.split("::")[1] for line in listed.output.splitlines() if "::" in line}
    assert len(OWN_CASES["nightly"]) > 5000
    assert set(OWN_CASES["nightly"]) - today == set()


def test_the_starter_runs_once_its_golden_is_written(project, opconform):
    executor = Path("starter/executors/aclnn_sqrt.py")
    executor.write_text(executor.read_text().replace("raise NotImplementedError(", "return self.sqrt()  # "))
    run = opconform("run", "starter/cases", "--case=aclnnSqrt/known-answer")
    assert run.code == 0, run.output
    assert Path(run.info["executors"]["aclnnSqrt"]).name == executor.name
