"""The `ci` tier catches each fault outside the core operators."""

import json
from pathlib import Path

import pytest

from opconform import simulator
from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.executors.contract.registry import entries
from opconform.reports.known import FAILED
from opconform.simulator.faults.model import CORE

# A search for these would take minutes, so each names its case. null marks one whose call no contract promises.
CATCHING = json.loads(Path(__file__).with_name("catching.json").read_text(encoding="utf-8"))
SHIPPED_OPS = {name for name, entry in entries().items() if entry.shipped}
FAULTS = [
    fault
    for fault in simulator.catalogue().values()
    if fault.tier == "ci" and not fault.legal and set(fault.ops) <= SHIPPED_OPS and not set(fault.ops) <= set(CORE)
]
# A fault that CANN itself has is a known failure.
CAUGHT = (*FAILED, "known")


def in_rounds(faults):
    """Groups that share a process, and no operator."""
    rounds = []
    for fault in faults:
        for group in rounds:
            is_same_target = (group[0].soc, group[0].cann) == (fault.soc, fault.cann)
            if is_same_target and not any(set(fault.ops) & set(other.ops) for other in group):
                group.append(fault)
                break
        else:
            rounds.append([fault])
    return [pytest.param(group, id=group[0].name) for group in rounds]


def switched_on(faults):
    return {"sim_soc": faults[0].soc, "sim_cann": faults[0].cann, "sim_fault": tuple(fault.name for fault in faults)}


@pytest.mark.parametrize("faults", in_rounds(fault for fault in FAULTS if fault.name not in CATCHING))
def test_a_shipped_case_catches_each_fault(faults, simulated, shipped_cases):
    def verdicts(worker, op):
        for tier in ("smoke", "ci"):
            for case_id, case in shipped_cases(op, tier).items():
                if "/refusal/" not in case_id:
                    yield worker.run(case, case_id, "").verdict

    with simulated(**switched_on(faults)) as worker:
        missed = [f.name for f in faults for op in f.ops if not any(v in CAUGHT for v in verdicts(worker, op))]
    assert missed == []


@pytest.mark.parametrize("faults", in_rounds(fault for fault in FAULTS if CATCHING.get(fault.name)))
def test_its_named_case_catches_a_fault_and_passes_without_it(faults, simulated):
    cases = {}
    for case_id in (CATCHING[fault.name] for fault in faults):
        op, name = case_id.split("/", 1)
        found = load_cases(SHIPPED / f"{op}.json", Selection("ci", names=frozenset([name])))
        (cases[case_id],) = (case for case in found if case.name == name)

    def verdicts(**options):
        with simulated(**options) as worker:
            return {case_id: worker.run(case, case_id, "").verdict for case_id, case in cases.items()}

    assert [case_id for case_id, verdict in verdicts(**switched_on(faults)).items() if verdict not in CAUGHT] == []
    assert verdicts(**switched_on(faults) | {"sim_fault": ()}) == dict.fromkeys(cases, "pass")
