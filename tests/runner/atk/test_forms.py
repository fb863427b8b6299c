"""What executors get for the less usual forms of a case file, and what a run makes of a bad case."""

import json

from atk_suites import attr, case, golden, outcome, run_suite, tensor, write_suite

from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

OWN_DTYPE = """
from atk.case_generator.generator.data_types import DATATYPE_REGISTRY
from atk.case_generator.generator.data_types.data_base import BaseDataType
from atk.case_generator.utils.enums import TorchDtype

@DATATYPE_REGISTRY.register("slots_int32")
class Slots(BaseDataType):
    def gen_data(self):
        return torch.randperm(self.config.shape[0], dtype=TorchDtype["INT32"].value)
"""


def test_executors_get_these_values(tmp_path):
    executor = OWN_DTYPE + golden("slots", "assert sorted(x.tolist()) == list(range(50))", "return x")
    executor += golden("default", "assert x == [None]", "return 1") + golden("none", "assert x is None", "return 1")
    executor += golden("whole", "assert x == self.case_config.inputs[0][0].range_values == [4, 1, 2]", "return 1")
    slots = case("Demo", [tensor(dtype="slots_int32", shape=[50])], api_type="slots")
    cases = [
        slots | {"default_seed": 1},
        slots | {"default_seed": 1},
        slots | {"default_seed": 2},
        case("Demo", [[attr("a", "int", "default", "attrs")]], api_type="default"),
        case("Demo", [[attr("a", "int", ["None"], "attrs")]], api_type="none"),
        case("Demo", [[attr("a", "int", [4, 1, 2], "attrs")]], api_type="whole"),
        case("Demo", [attr("", "int", [4, 1, 2])], "torch.ones"),
        case("Demo", [tensor()], dist_api_type="collective"),
    ]
    with open_worker(Settings(tmp_path, backend="none")) as worker:
        *results, drawn, collective = run_suite(worker, write_suite(tmp_path, cases, executor))
    assert [outcome(result) for result in results] == [("pass",)] * 6
    assert results[0].digests.inputs == results[1].digests.inputs != results[2].digests.inputs
    assert [warning.kind for warning in drawn.warnings] == ["ambiguous"]
    assert outcome(collective) == ("skip", "not_supported")


def test_the_rest_of_a_file_runs_but_cannot_approve_an_upgrade(opconform, tmp_path):
    def pad(dtype):
        return case("ReplicationPad1d", [tensor("", dtype, [2, 3, 5]), [attr("", "int", [2, 1], "attrs")]], "")

    path = write_suite(tmp_path / "suite", [pad("fp32"), pad("fp33"), pad("fp16")])
    dump = {"task": "statistics", "level": "L1", "dump_data_dir": None, "data": {}}
    (tmp_path / "suite/dump.json").write_text(json.dumps(dump))
    done = opconform("run", "suite", out="old")
    results = [json.loads(line) for line in (tmp_path / "old/results.jsonl").read_text().splitlines()]
    assert done.code == 4 and [result["verdict"] for result in results] == ["pass", "error", "pass"]
    assert results[1]["findings"][0]["message"].startswith(f'{path}: case 1: input 1: unknown dtype "fp33"')
    assert "msprobe" in done.output and "opconform record" in done.output
    compared = opconform("diff", "old", "old")
    assert compared.code == 4 and "fp33" in compared.output
