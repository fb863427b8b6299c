import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from opconform.reports.classify import CLASSES, Classifier
from opconform.reports.gates import DEFAULT_GATES
from opconform.reports.results import FAILURE_KINDS, ErrorMap, Finding, Metrics

from .builders import (
    crashed,
    excused,
    failing,
    not_launched,
    passing,
    refused,
    run_info,
    without_verdict,
    wrongly_refused,
)

RACE = ["values", "not_deterministic"]
ACCEPTED = failing(kinds=["status"], expected="refusal", outputs=None)
KNOWN = failing(verdict="known")
RELEASED_NOT_LAUNCHED = passing(outputs=None, expected="disputed", warnings=[Finding("not_launched", "accepted")])
VACUOUS, UNSPECIFIED = Finding("vacuous", "zero would pass"), Finding("unspecified", "3 elements differ")
OVERRUN = Finding("out_of_bounds", "within the slack", "past_end")
CHECKS = ["status", "out_of_bounds", "values"]


def wrong(mismatches, error=1.0, used=None, **fields):
    metrics = Metrics(elements=999, mismatches=mismatches, max_abs=error, allowance_used=used)
    return failing(metrics=metrics, **{"outputs": f"{mismatches} {error}"} | fields)


def wrong_in(cells):
    return wrong(2, outputs=cells, findings=[Finding("values", "", "other", ErrorMap(1, 4, [cells]))])


def sized(kind, extent):
    return failing(findings=[Finding(kind, "", extent=extent)], outputs="o" if kind != "values" else str(extent))


def in_tensors(kind, *names):
    return failing(findings=[Finding(kind, "", extent=8, tensors=list(names))], outputs=str(names))


def close(error, used, **fields):
    return passing(metrics=Metrics(elements=8, max_abs=error, allowance_used=used), outputs=str(error), **fields)


# Old, new, the class, whether it blocks by default, and what else is to blame.
TRANSITIONS = {
    "same bits": (passing(), passing(), "identical", False, None),
    "same bits, tighter tolerance": (passing(used=0.1), passing(used=0.9), "identical", False, None),
    "same refusal": (refused(), refused(), "identical", False, None),
    "skipped twice": (without_verdict(), without_verdict(), "identical", False, None),
    "drift": (passing(used=0.3), passing(outputs="x", used=0.5), "changed", False, None),
    "noise near zero": (passing(used=0.0), passing(outputs="x", used=0.005), "changed", False, None),
    "into the slack": (passing(checks=CHECKS), passing(checks=CHECKS, warnings=[OVERRUN]), "changed", False, None),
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
    "fails twice": (failing(), failing(outputs="x"), "still_failing", False, None),
    "failed, now crashes": (failing(), crashed(), "newly_failing", True, None),
    "failed, now refused": (failing(), wrongly_refused(), "newly_failing", True, None),
    "crashed, now fails": (crashed(), failing(), "newly_failing", True, None),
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
    "failure gone": (failing(), None, "missing", True, None),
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
    "another shape, same bits": (passing(), failing(outputs="o", pattern="shape"), "newly_failing", True, None),
    "a refusal's words": (refused(), wrongly_refused(pattern="other_message"), "newly_failing", True, None),
    # An old failure covers its own symptom, at its own size.
    "another kind": (failing(), failing(outputs="x", kinds=["never_written"]), "newly_failing", True, None),
    "another pattern": (KNOWN, failing(verdict="known", pattern="shifted", outputs="x"), "newly_failing", True, None),
    "same bits, other words": (failing(pattern="other"), failing(pattern="shifted"), "still_failing", False, None),
    "one more wrong": (wrong(8, verdict="known"), wrong(9, verdict="known"), "newly_failing", True, None),
    "fewer wrong": (wrong(9), wrong(8), "still_failing", False, None),
    "much larger error": (wrong(8, 1, 5), wrong(8, 2, 10), "newly_failing", True, None),
    "about the same error": (wrong(8, 1, 5), wrong(8, 1.2, 6), "still_failing", False, None),
    "NaN twice, the rest drifts": (wrong(8, 0.001, 0.1), wrong(8, 0.004, 0.4), "still_failing", False, None),
    "tighter, same bits": (wrong(8, outputs="o"), wrong(80, outputs="o"), "still_failing", False, None),
    "moved": (wrong_in("..99"), wrong_in(".99."), "newly_failing", True, None),
    "shrank": (wrong_in("..99"), wrong_in("...9"), "still_failing", False, None),
    "a second overrun": (
        failing(kinds=["out_of_bounds"]),
        failing(kinds=["out_of_bounds"] * 2),
        "newly_failing",
        True,
        None,
    ),
    "a longer overrun": (sized("out_of_bounds", 64), sized("out_of_bounds", 65), "newly_failing", True, None),
    "a shorter overrun": (sized("out_of_bounds", 64), sized("out_of_bounds", 8), "still_failing", False, None),
    "an overrun of no known size": (
        sized("out_of_bounds", None),
        sized("out_of_bounds", 8),
        "still_failing",
        False,
        None,
    ),
    "more wrong than the metrics say": (sized("values", 3), sized("values", 4), "newly_failing", True, None),
    "more vary": (sized("not_deterministic", 8), sized("not_deterministic", 800), "newly_failing", True, None),
    "another wrong status": (wrongly_refused(), wrongly_refused(status=561103), "newly_failing", True, None),
    "another signal": (crashed(signal="SIGSEGV"), crashed(signal="SIGBUS"), "newly_failing", True, None),
    "an earlier call": (failing(step=9), failing(step=2, outputs="x"), "newly_failing", True, None),
    "failure now skipped": (KNOWN, without_verdict(), "missing", True, None),
    "failure now an error": (failing(), without_verdict(verdict="error"), "missing", True, None),
    "failure on inputs that are gone": (failing(), passing(inputs="x"), "missing", True, None),
    "failure no longer launched": (failing(expected="disputed"), not_launched(), "missing", True, None),
    # So does a race.
    "other member": (in_tensors("values", "y[1]"), in_tensors("values", "y[2]"), "newly_failing", True, None),
    "fewer members": (in_tensors("values", "y[1]", "y[2]"), in_tensors("values", "y[2]"), "still_failing", False, None),
    "other input": (in_tensors("input_modified", "x"), in_tensors("input_modified", "y"), "newly_failing", True, None),
    "same race": (wrong(8, kinds=RACE), wrong(16, 3, kinds=RACE, pattern="stale"), "still_failing", False, None),
    "race hits the first launch": (wrong(0, 0, kinds=RACE[1:]), wrong(8, kinds=RACE), "still_failing", False, None),
    "varying bits turn wrong": (
        wrong(0, 0, 0.1, kinds=RACE[1:]),
        wrong(8, 1, 9, kinds=RACE),
        "newly_failing",
        True,
        None,
    ),
    "race spreads": (wrong(8, kinds=RACE), wrong(500, kinds=RACE), "newly_failing", True, None),
    "race turns steady": (wrong(8, kinds=RACE), wrong(16), "newly_failing", True, None),
    "varied, other bits": (passing(varies=True), passing(outputs="x"), "changed", False, "varies"),
    "varied, now forbidden": (passing(varies=True), failing(kinds=RACE[1:]), "newly_failing", False, "varies"),
    "varied, now wrong": (passing(varies=True), failing(varies=True), "newly_failing", True, None),
    "varied, now coarse": (
        passing(varies=True, used=0.1),
        passing(outputs="x", used=0.9),
        "less_accurate",
        False,
        None,
    ),
    "begins to vary": (passing(), passing(varies=True), "changed", False, None),
    # And an override.
    "newly excused": (passing(), excused(), "newly_failing", True, None),
    "excused twice": (excused(), excused(), "identical", False, None),
    "more excused": (excused(), excused(outputs="x", metrics=Metrics(8, 8)), "newly_failing", True, None),
    "another kind excused": (excused(), excused(kind="never_written"), "newly_failing", True, None),
    "old failure excused": (failing(outputs="x"), excused(), "fixed", False, "override"),
    "override removed": (excused(), failing(), "newly_failing", False, "tolerance"),
    "excused fault mended": (excused(), passing(), "fixed", False, None),
    # A pass may rest on less than it did.
    "check dropped": (passing(checks=CHECKS), passing(checks=CHECKS[::2]), "missing", True, None),
    "check added": (passing(checks=CHECKS[::2]), passing(checks=CHECKS), "identical", False, None),
    "now vacuous": (passing(), passing(inputs="x", outputs="x", warnings=[VACUOUS]), "missing", True, None),
    "same bits, now called vacuous": (passing(), passing(warnings=[VACUOUS]), "identical", False, None),
    "now empty": (passing(), passing(inputs="x", outputs="x", metrics=Metrics()), "missing", True, None),
    "fewer elements": (passing(), passing(outputs="x", metrics=Metrics(4)), "missing", True, None),
    "no longer launched": (passing(), not_launched(), "missing", True, None),
    "never launched, by either release": (RELEASED_NOT_LAUNCHED, not_launched(), "identical", False, None),
    "never launched, now an error": (not_launched(), without_verdict(verdict="error"), "missing", True, None),
    "refused, now not launched": (refused(), not_launched(), "status_changed", False, None),
    "false alarm corrected": (ACCEPTED, not_launched(), "fixed", False, "contract"),
}


def outcome(old, new, old_info=(), **new_info):
    change = Classifier(run_info(**dict(old_info)), run_info(**new_info)).classify(old, new)
    return change.name, bool(set(change.gates) & set(DEFAULT_GATES)), change.cause


def blocks(old, new, **infos):
    return outcome(old, new, **infos)[1]


@pytest.mark.parametrize("name", TRANSITIONS)
def test_transition(name):
    old, new, *expected = TRANSITIONS[name]
    assert outcome(old, new) == tuple(expected)


IDENTITY = {"opconform": "1", "executor:aclnnAdd": "1", "executor:aclnnSub": "1"}


@pytest.mark.parametrize(
    "new",
    [close(0.002, 0.2, golden="x"), close(0.5, 0.1), close(0.002, 0.2, warnings=[UNSPECIFIED])],
    ids=["golden", "tolerance", "unspecified"],
)
def test_other_bits_under_an_edited_executor_are_not_approved(new):
    old, recorded = close(0.001, 0.1), {"identity": IDENTITY}
    assert blocks(old, new, old_info=recorded, identity=IDENTITY | {"executor:aclnnAdd": "2"})
    assert blocks(old, new, old_info=recorded, identity=IDENTITY | {"opconform": "2"})
    assert blocks(old, new, identity=IDENTITY)
    assert not blocks(old, new, old_info=recorded, identity=IDENTITY | {"executor:aclnnSub": "2"})


def test_an_exact_result_may_change_its_bits_only_under_the_same_executor():
    old, new, recorded = passing(), passing(outputs="x"), {"identity": IDENTITY}
    assert blocks(old, new, old_info=recorded, identity=IDENTITY | {"executor:aclnnAdd": "2"})
    assert not blocks(old, new, old_info=recorded, identity=IDENTITY | {"opconform": "2"})


def test_a_looser_standard_hides_nothing_and_a_drift_under_it_is_no_alarm():
    same = {"old_info": {"identity": IDENTITY}, "identity": IDENTITY}
    outside_ours = passing(outputs="x", metrics=Metrics(8, 2, max_abs=0.1, allowance_used=10))
    assert blocks(close(0.001, 0.1), outside_ours, standard="loose", **same)
    assert not blocks(close(0.001, 0.1), close(0.003, 0.3), standard="loose", **same)


def test_another_torch_or_back_end_is_no_alarm():
    assert not blocks(passing(), passing(outputs="x", golden="x"), versions={"torch": "2.9"})
    assert not blocks(passing(checks=CHECKS), passing(checks=CHECKS[::2]), backend="torch_npu")


RESULTS = st.sampled_from([result for row in TRANSITIONS.values() for result in row[:2] if result])


@settings(max_examples=500)
@given(old=RESULTS, new=RESULTS)
def test_a_lost_pass_blocks_or_has_a_cause_and_no_change_never_blocks(old, new):
    name, is_blocked, cause = outcome(old, new)
    assert name in CLASSES
    if old.verdict == "pass" != new.verdict and old.digests.outputs and not old.overrides:
        assert is_blocked != bool(cause)
    assert outcome(old, old) in (("identical", False, None), ("still_failing", False, None))


def dressed(faults, mismatches, dress):
    """One outcome of the operator, under each verdict that a project's files can give it."""
    findings = [Finding(kind, "wrong", pattern) for kind, pattern in faults]
    result = wrong(mismatches, findings=findings, outputs=f"{sorted(faults)} {mismatches}")
    if not faults:
        return replace(result, verdict="pass")
    if dress == "override":
        return replace(result, verdict="pass", findings=[], warnings=[replace(f, excused_by="why") for f in findings])
    return replace(result, verdict=dress)


FAULTS = st.sets(st.tuples(st.sampled_from(FAILURE_KINDS[:2] + FAILURE_KINDS[3:5]), st.sampled_from("pq")), max_size=3)
DRESSES = st.sampled_from(["fail", "known", "override"])


@settings(max_examples=500)
@given(was=FAULTS, now=FAULTS, before=st.integers(1, 3), after=st.integers(1, 3), dresses=st.tuples(DRESSES, DRESSES))
def test_it_blocks_just_when_the_operator_got_worse_however_the_faults_are_excused(was, now, before, after, dresses):
    old, new = dressed(was, before if was else 0, dresses[0]), dressed(now, after if now else 0, dresses[1])
    assert blocks(old, new) == bool(now - was or (now and after > before))


def test_a_failure_excuses_no_change_that_would_block_a_pass():
    def overrunning(used):
        return failing(kinds=["out_of_bounds"], outputs=str(used), metrics=Metrics(elements=8, allowance_used=used))

    classifier = Classifier(run_info(), run_info())
    gates = [classifier.classify(overrunning(0.2), overrunning(used)).gates for used in (0.2, 0.21, 0.9)]
    assert gates == [("still_failing",), ("still_failing", "changed"), ("still_failing", "less_accurate")]


@pytest.mark.parametrize(("status", "pattern"), [(0, "wrongly_accepted"), (161002, "wrongly_refused")])
def test_a_later_call_is_not_excused_by_the_status_of_the_first(status, pattern):
    old = replace(passing(), status=status)
    new = replace(old, verdict="fail", findings=[Finding("status", "", pattern)], step=2)
    assert "newly_failing" in Classifier(run_info(), run_info()).classify(old, new).gates
