import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec import structs

from opconform.cases.derive import derived_cases
from opconform.cases.derive.recipe import base_recipe, build
from opconform.cases.json_text import parse
from opconform.cases.loader import load_cases
from opconform.cases.model import Step
from opconform.cases.native.load import load_native
from opconform.cases.native.write import case_text
from opconform.cases.selection import Selection
from opconform.executors.contract.call import Tensor
from opconform.executors.contract.registry import operators
from opconform.golden.data import Choice, Given, encode_exactly
from opconform.golden.dtypes import FLOAT32
from opconform.golden.layout import strided
from opconform.golden.targets import Target
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import Worker, open_worker
from opconform.runner.triage import shrinker
from opconform.runner.triage.edits import cut
from opconform.runner.triage.knobs import ladder


def written():
    (case,) = json.loads(Path("small.json").read_text(encoding="utf-8"))["cases"]
    assert "matrix" not in case
    return case


def size(argument):
    return sum(int(np.prod(one["shape"])) * one.get("count", 1) for one in np.atleast_1d(argument))


@pytest.fixture(scope="module")
def workers(faults, tmp_path_factory):
    """With default options: one with the faults, and one without."""
    plain = Settings(tmp_path_factory.mktemp("root"), simulate=True, no_cache=True)
    with open_worker(replace(plain, sim_fault=faults)) as faulty, open_worker(plain) as sound:
        yield faulty, sound


# The least is that of the first argument, and follows from the faults' triggers. The rows must fill whole blocks, or
# another fault shows first.
@pytest.mark.parametrize(
    ("case_id", "kind", "pattern", "least"),
    [
        ("replication/ODD", "never_written", "never_written", 4),
        ("replication/rows", "values", None, 65_568),
        ("atk/7", "never_written", "never_written", 4),
        ("clamp/strided", "values", "read_as_dense", 2),
        ("clamp/nan", "values", "only_special_values", 1),
        ("foreach/long", "values", None, 33),
        ("foreach/in-place", "values", None, 513),
        ("replication/accepted", "status", "wrongly_accepted", 2),
        ("fill/fault", "crash", "device_fault", 4),
    ],
)
def test_the_written_case_is_small_and_fails_alike(triage, workers, case_id, kind, pattern, least):
    code, output = triage("shrink", case_id, "--out", "small.json")
    assert code == 0, output
    assert size(next(iter(written()["args"].values()))) <= 2 * least
    (case,) = load_cases(Path("small.json"), Selection())
    result, without_faults = (worker.run(case, "", "") for worker in workers)
    assert (result.findings[0].kind, pattern and result.findings[0].pattern) == (kind, pattern)
    assert without_faults.verdict == "pass"


def test_a_sequence_keeps_only_the_calls_that_matter(triage):
    assert triage("shrink", "cached", "--out", "small.json")[0] == 0
    case = written()
    assert [case["args"]["padding"], *(later["args"]["padding"] for later in case["then"])] == [[1, 0], [0, 1]]


@pytest.mark.parametrize("is_traced", [True, False], ids=["traced by the run", "not traced"])
def test_a_failure_after_another_case_becomes_a_sequence(triage, failed_run, is_traced):
    shutil.copytree(failed_run, "run")
    results, after = Path("run/results.jsonl"), '"after":["replication/twin"],'
    assert after in results.read_text("utf-8")
    if not is_traced:
        results.write_text(results.read_text("utf-8").replace(after, ""), "utf-8")
    code, output = triage("shrink", "after-twin", "--out", "small.json", "--time-limit=0.1", run="run")
    assert code == 0 and "after 1 earlier case in one process: replication/twin" in output, output
    case = written()
    assert [case["args"]["padding"], *(later["args"]["padding"] for later in case["then"])] == [[2, 0], [0, 2]]


def test_calls_of_several_operators_are_read_back():
    ops = [operators()[name] for name in ("aclnnInplaceFillScalar", "aclnnConstantPadNd", "aclnnInplaceFillScalar")]
    steps = [Step(op, build(op, base_recipe(op))) for op in ops]
    (loaded,) = load_native(parse(case_text("one", steps)), Selection())
    assert [(step.op, step.call.args) for step in loaded.steps(Target())] == [(s.op, s.call.args) for s in steps]


def test_a_hang_is_kept_and_the_time_limit_ends_the_search(triage, monkeypatch):
    run_job, first_calls = Worker.run_job, []

    def watched(worker, job):
        if not worker.has_used_process:
            first_calls.append((job.case.op, job.settings.timeout))
        return run_job(worker, job)

    monkeypatch.setattr(Worker, "run_job", watched)
    monkeypatch.setattr(shrinker, "_TRIAL_SECONDS", 0.5)
    code, output = triage("shrink", "fill/hang", "--out", "small.json", "--timeout=1", "--time-limit=0.1")
    assert code == 0, output
    assert "timeout: " in output and "cut short" in output
    assert written()["args"]["selfRef"]["shape"] == [1021]
    # What CANN loads at a process's first call must not pass for the hang, so that call never has a trial's timeout.
    assert ("aclnnConstantPadNd", 1) in first_calls
    assert {timeout for _, timeout in first_calls} == {1}


def test_a_failure_that_is_gone_is_explained(triage):
    code, output = triage("shrink", "clamp/nan", "--out", "small.json", "--sim-fault=hang")
    assert code == 1
    assert "now:  it passes" in output and "Changed since the run: the simulator's faults" in output
    assert not Path("small.json").exists()


@pytest.mark.parametrize("command", ["shrink", "repro"])
@pytest.mark.parametrize(
    ("case_id", "out", "words"),
    [
        ("clamp/nam", "new.json", 'Did you mean "clamp/nan"?'),
        ("replication/fine", "new.json", 'is "pass", not a fault of the operator'),
        ("clamp/nan", "mine.json", "never overwritten"),
        ("clamp/nan", "mine.json/new.json", "is not a folder"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_lost(triage, command, case_id, out, words):
    Path("mine.json").write_text("mine")
    code, output = triage(command, case_id, "--out", out)
    assert code == 4 and words in output
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("mine.json", "mine")]


def test_a_moved_run_finds_its_cases_beside_it(triage, failed_run):
    shutil.copytree(failed_run, "moved/run")
    for file in (Path("moved/run/run.json"), Path("moved/run/results.jsonl")):
        file.write_text(file.read_text("utf-8").replace(str(failed_run.parent), "/gone"), "utf-8")
    code, output = triage("shrink", "pad/refused", "--out", "small.json", run="moved/run")
    assert code == 4 and "/gone/cases/pad.json of pad/refused is gone" in output
    shutil.copytree(failed_run.parent / "cases", "moved/cases")
    assert triage("shrink", "pad/refused", "--out", "small.json", run="moved/run")[0] == 0


def as_sent(step):
    """A C float, and a tensor's choice of values, are rounded on the way to the operator."""
    args = dict(step.call.args)
    for name, value in args.items():
        if step.op.parameters[name].c_type == "float":
            args[name] = np.float32(value)
        elif isinstance(value, Tensor) and isinstance(value.data, Choice):
            args[name] = structs.replace(value, data=encode_exactly(value.data.values, value.dtype).tobytes())
    return repr(args), step.status


def test_any_operators_calls_are_read_back_as_they_were_written():
    for op in operators().values():
        for case in derived_cases(op, "smoke")[::7]:
            steps = case.steps(Target())
            (loaded,) = load_native(parse(case_text("one", steps)), Selection())
            assert list(map(as_sent, loaded.steps(Target()))) == list(map(as_sent, steps)), (op.name, case.name)


@given(st.lists(st.tuples(st.integers(1, 5), st.integers(0, 3)), min_size=1, max_size=4), st.data())
def test_a_cut_keeps_values_and_leaves_a_view_that_fits(dims, data):
    shape, strides, reach = tuple(extent for extent, _ in dims), [0] * len(dims), 1
    for dim in data.draw(st.permutations(range(len(dims)))):
        strides[dim] = reach + dims[dim][1]
        reach = strides[dim] * shape[dim]
    values = np.arange(np.prod(shape), dtype=np.uint32)
    whole = Tensor(FLOAT32, shape, Given(values), strided(shape, tuple(strides), 3))
    kept = data.draw(st.integers(1, shape[0]))
    part = cut(whole, 0, kept, from_end=True)
    assert part.data.bits.tolist() == values.reshape(shape)[-kept:].reshape(-1).tolist()
    assert part.layout.span(part.shape) == (3, part.layout.size - 1)
    assert not part.layout.overlaps(part.shape) and part.layout.size <= whole.layout.size


def test_the_ladder_keeps_remainders_and_divisors():
    assert {24_576, 3} <= set(ladder(24_576 * 35)) and 7 in ladder(1024 * 977 + 7)
    assert ladder(1) == []
