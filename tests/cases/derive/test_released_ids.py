"""The ids of version 0.1.0 name the same calls and inputs, in the same tiers. That version wrote the fixture."""

import json
from pathlib import Path

import pytest
from released_ids import group_digests, input_digest, settings_of

from opconform.cases.derive import derived_cases
from opconform.cases.derive.baseline import Baseline, Frame
from opconform.cases.derive.budget import shares_of
from opconform.cases.derive.lock import SHIPPED_LOCK, baselines_of, read_lock
from opconform.cases.derive.tiers import tier_cases
from opconform.cases.selection import TIERS
from opconform.executors.contract.registry import entries

RELEASED = json.loads(Path(__file__).with_name("released_ids.json").read_text(encoding="utf-8"))
ADVICE = """Released cases of {name} have changed. Each group has its count and a digest of its ids and calls.
A contract may gain dtypes, forms, mixes and rules, and a rule may change its outcome. Cases change when a form or a
rule's test is edited or renamed, or when cases/derive/ chooses otherwise: add a new form, rule or group instead.
To see which cases, compare the output of `python tests/support/released_ids.py {name}` before and after."""


def without_additions(cases, op, tier, extent, companions):
    first = baselines_of(op)[0]
    if first == Baseline.of(op):
        return cases
    tiers = TIERS[: TIERS.index(tier) + 1]
    restored = first.restore(op)
    shares = shares_of(restored, extent)
    own = {f"derived/{d.name}" for each in tiers for d in tier_cases(restored, each, shares, companions)}
    return [case for case in cases if case.name in own]


@pytest.mark.parametrize("name", RELEASED)
def test_released_ids_name_the_same_calls_and_inputs(name):
    settings, released = settings_of(name), RELEASED[name]
    cases = {case.name: case for case in derived_cases(*settings)}
    groups = group_digests(without_additions(cases.values(), *settings))
    assert {group: groups.get(group) for group in released["groups"]} == released["groups"], ADVICE.format(name=name)
    assert {case_id: input_digest(cases[case_id]) for case_id in released["inputs"]} == released["inputs"]


def test_the_lock_file_has_every_shipped_contract():
    recorded = read_lock(SHIPPED_LOCK)
    for op in (entry.op for entry in entries().values() if entry.shipped):
        ended = [baseline for baseline in recorded[op.name] if not baseline.is_within(op)]
        assert not ended, f"{op.name} lost something that it had, and so ids. Put it back, and add a rule against it."
        assert Frame.of(op) in [baseline.frame for baseline in recorded[op.name]], "run scripts/lock_contracts.py"
