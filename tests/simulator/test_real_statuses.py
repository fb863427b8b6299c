"""The simulator and the contracts, against the statuses that CANN 9.1's own host code gave for the smoke tier on A2."""

import csv

import pytest

from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.executors.contract.expectation import expect
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

DEFECTS = {
    "aclnnForeachAddListV2/derived/refusal/out-one-fewer",
    "aclnnForeachAddScalarList/long-list-with-as-many-scalars-as-the-limit",
}


@pytest.fixture(scope="module")
def recorded(outside_files):
    """Each row that is no defect of CANN, with its case."""
    (path,) = outside_files("reference/real-statuses.csv")
    with path.open(encoding="utf-8") as file:
        rows = {row["id"]: row for row in csv.DictReader(file) if row["id"] not in DEFECTS}
    files = {SHIPPED / f"{case_id.partition('/')[0]}.json" for case_id in rows}
    cases = {f"{file.stem}/{case.name}": case for file in files for case in load_cases(file, Selection("smoke"))}
    return [(row, cases[case_id]) for case_id, row in rows.items()]


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with open_worker(Settings(tmp_path_factory.mktemp("root"), simulate=True, no_cache=True)) as opened:
        yield opened


def test_the_simulator_gives_each_status_that_real_code_gave(recorded, worker):
    real = {row["id"]: int(row["status"]) for row, _ in recorded if row["source"] == "real_code"}
    simulated = {row["id"]: worker.run(case, row["id"], "").status for row, case in recorded if row["id"] in real}
    assert len(real) > 4000
    assert {case_id: status for case_id, status in simulated.items() if status != real[case_id]} == {}


def test_no_recorded_status_would_fail_its_case(recorded, worker):
    def is_allowed(status, case):
        step = case.steps(worker.target)[0]
        due = expect(step.op, step.call, worker.target)
        if due.outcome == "refused":
            return status != 0 and status in (due.statuses or [status])
        return status == 0 or due.outcome != "values"

    assert [row["id"] for row, case in recorded if not is_allowed(int(row["status"]), case)] == []
