"""FRACTAL_NZ on its whole way: from a word in a case file to CANN, and on to a bug report."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from opconform import simulator
from opconform.cases.model import Step
from opconform.cases.native.arguments import read_call
from opconform.cases.native.write import case_text
from opconform.executors.contract.registry import find_operator
from opconform.runner import cli
from opconform.runner.device.arena import Arena
from opconform.runner.staging import Staged
from opconform.simulator.fractals import fractals

CAST = "aclnnNpuFormatCast"
PROTOTYPE = f"{CAST}(const aclTensor* srcTensor, aclTensor* dstTensor)"
BATCH = {"dtype": "int8", "shape": [3, 20, 70]}


@pytest.mark.parametrize("word", [{"layout": "nz"}, {"format": "NZ"}])
def test_one_word_gives_cann_the_matrix_and_the_real_storage(word):
    op = find_operator(CAST)
    with closing(Arena()) as arena:
        staged = Staged(arena, op, read_call(op, {"srcTensor": BATCH | word}, ""), "")
        source, target = staged.buffers
        stored = staged.bytes_at(source.source, source.nbytes).copy()
        matrix = staged.inputs["srcTensor", None].copy()
        del staged
    assert (source.format, source.shape, source.strides) == (29, (3, 20, 70), (1400, 70, 1))
    assert source.storage == (3, 3, 2, 16, 32)
    assert (stored == fractals(matrix, 32).reshape(-1)).all()
    assert (target.format, target.storage) == (2, (3, 20, 70))


@pytest.mark.parametrize(
    "words", [{"layout": "nz"}, {"layout": "nz", "format": "ND"}, {"format": "NZ", "layout": "contiguous"}]
)
def test_storage_and_tag_are_written_as_they_were_read(words):
    op = find_operator(CAST)
    call = read_call(op, {"srcTensor": BATCH | words}, "")
    [case] = json.loads(case_text("again", [Step(op, call)]))["cases"]
    assert read_call(op, case["args"], "").args == call.args


def test_an_operator_that_knows_no_fractals_keeps_the_tag_and_does_not_judge_the_storage(run_cases, case_file):
    square = {"dtype": "float16", "shape": [32, 32]}
    cases = [
        {"id": "tag", "args": {"selfRef": square | {"format": "FRACTAL_NZ"}, "value": 1}},
        {"id": "storage", "args": {"selfRef": square | {"layout": "nz"}, "value": 1}},
    ]
    results = run_cases(case_file("aclnnInplaceFillScalar", cases))
    assert (results["tag"].verdict, results["storage"].verdict) == ("pass", "unjudged")
    assert "float16[32, 32] FRACTAL_NZ" in results["tag"].shapes


def test_a_recorded_storage_is_read_as_its_matrix(run_cases, case_file, tmp_path):
    np.save(tmp_path / "weight.npy", fractals(np.arange(20 * 70).astype(np.int8).reshape(20, 70), 32).reshape(-1))
    plain = {"dtype": "int8", "shape": [20, 70]}

    def recorded(name, storage, **data):
        source = plain | data | {"format": "FRACTAL_NZ", "layout": {"strides": [70, 1], "storage": storage}}
        return {"id": name, "writes": ["dstTensor"], "args": {"srcTensor": source, "dstTensor": plain}}

    cases = [recorded("exact", [3, 2, 16, 32], file="weight.npy"), recorded("other", [6, 2, 16, 32])]
    same = {"id": "written", "args": {"srcTensor": plain | {"layout": "nz", "file": "matrix.npy"}}}
    np.save(tmp_path / "matrix.npy", np.arange(20 * 70).astype(np.int8))
    results = run_cases(case_file(CAST, cases, prototype=PROTOTYPE)) | run_cases(case_file(CAST, [same], "same.json"))
    assert [result.verdict for result in results.values()] == ["pass", "unjudged", "pass"]
    assert results["exact"].digests.inputs == results["written"].digests.inputs


@pytest.mark.skipif(not shutil.which("g++"), reason="there is no C++ compiler")
def test_a_wrong_output_in_fractals_is_shrunk_and_reproduced(opconform, case_file, tmp_path, monkeypatch):
    fault = "format-cast-last-strip"
    path = case_file(CAST, [{"id": "experts", "args": {"srcTensor": BATCH, "dstTensor": {"layout": "nz"}}}])
    outcome = opconform("run", path, "--sim-fault", fault)
    [case_id] = outcome.results
    monkeypatch.chdir(tmp_path)
    assert cli.main(["shrink", str(outcome.folder), case_id, "--out", "small.json"]) == 0
    [small] = json.loads((tmp_path / "small.json").read_text())["cases"]
    assert small["args"]["srcTensor"]["shape"] == [1, 1, 33]
    assert small["args"]["dstTensor"] == {"layout": "nz"}

    def status(*command, faults=()):
        environment = {"PATH": os.environ["PATH"], **simulator.environment(faults=faults)}
        return subprocess.run(command, env=environment, timeout=300).returncode

    assert cli.main(["repro", str(outcome.folder), case_id, "--out", "report", "--no-check"]) == 0
    assert status("sh", "report/build.sh") == 0
    programs = [["report/repro"]]
    if importlib.util.find_spec("torch_npu"):
        programs.append([sys.executable, "report/repro.py"])
    for program in programs:
        assert (status(*program, faults=[fault]), status(*program)) == (1, 0)
