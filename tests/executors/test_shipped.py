"""The shipped cases of the core operators, through the commands."""

import json

from opconform.cases.discovery import SHIPPED
from opconform.simulator.faults.model import CORE

FILES = [SHIPPED / f"{op}.json" for op in CORE]


def test_the_ci_tier_passes_and_leaks_nothing(opconform, tmp_path):
    stats = tmp_path / "stats.jsonl"
    run = opconform("run", *FILES, env={"OPCONFORM_SIM_STATS": stats}, timeout=900)
    assert run.code == 0, run.output[-3000:]
    assert "SIMULATED" in run.output
    assert (run.info["simulated"], run.info["complete"], run.info["planned"]) == (True, True, len(run.results))
    (counted,) = map(json.loads, stats.read_text().splitlines())
    assert (counted["leaked"], counted["double_freed"]) == ({}, {})
    assert counted["launches"] > 20_000


def test_huaweis_cases_pass_or_are_too_large(opconform, outside_files):
    run = opconform("run", *outside_files("atk-cases"), "--max-case-bytes=2M")
    assert (run.code, len(run.results)) == (0, 1047)
    assert {finding["kind"] for result in run.results.values() for finding in result["findings"]} == {"too_large"}
    assert run.results["atk_aclnnClampMaxTensor/0"]["verdict"] == "pass"


def test_the_faults_that_need_the_rarest_cases_are_caught(opconform, tmp_path):
    """The whole score takes minutes, and is a benchmark: `opconform mutants`."""
    names = ["replication-tile-overread", "replication-16-bit-rows", "foreach-surplus-core", "foreach-full-table"]
    names += ["fill-cache-scalar-type", "clamp-one-element", "pad-hifloat8-no-kernel"]
    run = opconform("mutants", *FILES, *(f"--fault={name}" for name in names), "--no-cache", "--out=score")
    assert run.code == 0, run.output
    outcomes = json.loads((tmp_path / "score/mutants.json").read_text())
    assert {outcome["fault"]: outcome["result"] for outcome in outcomes} == dict.fromkeys(names, "caught")


def test_mutants_reports_a_miss(opconform, case_file):
    aligned = {"self": {"dtype": "float32", "shape": [2, 13]}, "padding": [1, 2]}
    run = opconform(
        "mutants",
        case_file("aclnnReplicationPad1d", [{"id": "c", "args": aligned}]),
        "--fault=tail-unwritten",
        "--no-cache",
    )
    assert (run.code, "MISSED" in run.output, "0 of 1" in run.output) == (1, True, True)


def test_list_shows_every_operator_and_its_coverage(opconform):
    rows = {row["op"]: row for row in json.loads(opconform("list", "--json").output)}
    assert rows.keys() == {file.stem for file in SHIPPED.glob("aclnn*.json")}
    missing = {
        op: part["missing"] for op, row in rows.items() for part in [row["coverage"]["dtypes"]] if part["missing"]
    }
    # These have no golden, so only their first phase is asked.
    assert missing == {
        "aclnnCast": ["float4_e2m1", "float4_e1m2"],
        "aclnnAddcdiv": ["int64"],
        "aclnnInplaceAddcdiv": ["int64"],
        "aclnnConvolution": ["hifloat8", "float8_e4m3fn"],
        "aclnnConvolutionBackward": ["hifloat8", "float8_e4m3fn"],
        "aclnnGroupedMatmulV5": ["int4"],
        "aclnnGroupedMatmulWeightNz": ["int4"],
        "aclnnPowTensorTensor": ["bool"],
    }
    assert all(len(rows[op]["coverage"]["rules"]["missing"]) <= 1 for op in CORE)
