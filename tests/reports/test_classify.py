import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.reports.classify import CLASSES, Classifier
from opconform.reports.gates import DEFAULT_GATES

from .builders import crashed, failing, passing, refused, without_verdict, wrongly_refused

RACE = ["values", "not_deterministic"]
ACCEPTED = failing(kinds=["status"], expected="refusal", outputs=None)
KNOWN = failing(verdict="known")

# Old, new, the class, whether it blocks by default, and what else is to blame.
TRANSITIONS = {
    "same bits": (passing(), passing(), "identical", False, None),
    "same bits, tighter tolerance": (passing(used=0.1), passing(used=0.9), "identical", False, None),
    "same refusal": (refused(), refused(), "identical", False, None),
    "skipped twice": (without_verdict(), without_verdict(), "identical", False, None),
    "drift": (passing(used=0.3), passing(outputs="x", used=0.5), "changed", False, None),
    "noise near zero": (passing(used=0.0), passing(outputs="x", used=0.005), "changed", False, None),
    "lost digits": (passing(used=0.0001), passing(outputs="x", used=0.02), "less_accurate", False, None),
    "coarser": (passing(used=0.25), passing(outputs="x", used=0.5), "less_accurate", False, None),
    "other inputs": (passing(used=0.1), passing(outputs="x", inputs="x", used=0.9), "changed", False, "inputs"),
    "wrong values": (passing(), failing(), "newly_failing", True, None),
    "wrong values on other inputs": (passing(), failing(inputs="x"), "newly_failing", True, None),
    "crash": (passing(), crashed(), "newly_failing", True, None),
    "timeout": (passing(), crashed(verdict="timeout"), "newly_failing", True, None),
    "became known": (passing(), KNOWN, "newly_failing", True, None),
    "dropped dtype": (passing(), wrongly_refused(), "newly_failing", True, None),
    "lost validation": (refused(), ACCEPTED, "newly_failing", True, None),
    "new dtype is wrong": (without_verdict(), failing(), "newly_failing", True, None),
    "known twice": (KNOWN, KNOWN, "still_failing", False, None),
    "entry expired": (KNOWN, failing(), "still_failing", False, None),
    "known, another kind": (KNOWN, failing(kinds=["never_written"]), "newly_failing", True, None),
    "known, another symptom": (KNOWN, failing(pattern="shifted", outputs="x"), "newly_failing", True, None),
    "known, now crashes": (KNOWN, crashed(), "newly_failing", True, None),
    "fails twice": (failing(), failing(outputs="x", kinds=["never_written"]), "still_failing", False, None),
    "failed, now crashes": (failing(), crashed(), "newly_failing", True, None),
    "failed, now refused": (failing(), wrongly_refused(), "newly_failing", True, None),
    "crashed, now fails": (crashed(), failing(), "still_failing", False, None),
    "fixed": (failing(), passing(), "fixed", False, None),
    "known is fixed": (KNOWN, passing(), "fixed", False, None),
    "validation added": (ACCEPTED, refused(), "fixed", False, None),
    "disputed, now refused": (passing(expected="disputed"), refused(expected="disputed"), "status_changed", True, None),
    "wrong, now legally refused": (failing(), refused(expected="disputed"), "status_changed", True, None),
    "now supported": (refused(), passing(), "status_changed", False, None),
    "now refused with no status": (passing(), refused(status=None, expected="disputed"), "status_changed", True, None),
    "torch now raises": (passing(status=None), refused(status=None), "status_changed", True, None),
    "was refused with no status": (refused(status=None), passing(), "status_changed", False, None),
    "another refusal": (refused(), refused(status=561002), "status_changed", False, None),
    "gone": (passing(), None, "missing", True, None),
    "now skipped": (passing(), without_verdict(), "missing", True, None),
    "now an error": (passing(), without_verdict(verdict="error"), "missing", True, None),
    "failure gone": (failing(), None, "missing", False, None),
    "added": (None, passing(), "new", False, None),
    "added and wrong": (None, failing(), "new", True, None),
    "no longer skipped": (without_verdict(), passing(), "new", False, None),
    "golden": (passing(), failing(outputs="o", golden="x"), "newly_failing", False, "golden"),
    "tolerance": (passing(), failing(outputs="o"), "newly_failing", False, "tolerance"),
    "looser tolerance": (failing(outputs="o"), passing(), "fixed", False, "tolerance"),
    "contract": (refused(), wrongly_refused(), "newly_failing", False, "contract"),
    "overrun, same outputs": (passing(), failing(outputs="o", kinds=["out_of_bounds"]), "newly_failing", True, None),
    "race, same first launch": (passing(), failing(outputs="o", varies=True), "newly_failing", True, None),
    "no digests": (passing(inputs=None, outputs=None), failing(inputs=None, outputs=None), "newly_failing", True, None),
}


def outcome(old_run, old, new):
    change = Classifier(old_run).classify(old, new)
    return change.name, bool(set(change.gates) & set(DEFAULT_GATES)), change.cause


@pytest.mark.parametrize("name", TRANSITIONS)
def test_transition(name):
    old, new, *expected = TRANSITIONS[name]
    assert outcome([old] if old else [], old, new) == tuple(expected)


@pytest.mark.parametrize(
    ("witness", "new", "cause"),
    [
        (passing("b", varies=True), passing(outputs="x"), "varies"),
        (passing("b", varies=True), failing(kinds=["not_deterministic"]), "varies"),
        (passing("b", varies=True), failing(varies=True), None),
        (passing("b", varies=True, op="aclnnSub"), passing(outputs="x"), None),
        (failing("b", kinds=RACE), failing(kinds=RACE, dtype="int8"), "varies"),
        (failing("b", kinds=RACE), failing(), "varies"),
        (failing("b", kinds=RACE), failing(dtype="int8"), None),
        (failing("b", kinds=RACE), failing(kinds=[*RACE, "out_of_bounds"]), None),
        (failing("b", kinds=RACE), crashed(), None),
    ],
)
def test_an_operator_that_varied_is_excused_for_that_alone(witness, new, cause):
    _, blocks, found = outcome([witness, passing()], passing(), new)
    assert found == cause
    assert blocks == (cause is None and new.verdict != "pass")


RESULTS = st.sampled_from([result for row in TRANSITIONS.values() for result in row[:2] if result])


@settings(derandomize=True, max_examples=300, deadline=None)
@given(old=RESULTS, new=RESULTS)
def test_a_lost_pass_blocks_or_has_a_cause_and_no_change_never_blocks(old, new):
    name, blocks, cause = outcome([old], old, new)
    assert name in CLASSES
    if old.verdict == "pass" != new.verdict:
        assert blocks != bool(cause)
    assert outcome([old], old, old) in (("identical", False, None), ("still_failing", False, None))
