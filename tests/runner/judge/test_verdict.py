import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.common.backends import ACLNN, TORCH
from opconform.executors.contract.overrides import Override
from opconform.reports.counts import excused_findings
from opconform.reports.results import ERROR_KINDS, FAILURE_KINDS, SKIP_KINDS, Finding, Metrics, Result
from opconform.runner.device.protocol import Reply
from opconform.runner.judge.verdict import conclude

IGNORABLE = [kind for kind in FAILURE_KINDS if kind not in ("crash", "timeout")]
RAN, REFUSED = Reply("done", 0, launched=2), Reply("refused", 161002)


def concluded(kinds, ignored=(), reply=RAN, backend=ACLNN, **fields):
    fields = {"expected": "values", "metrics": Metrics(elements=1), **fields}
    result = Result("id", "file", "op", "error", [Finding(kind, kind) for kind in kinds], **fields)
    conclude(result, [Override(f"why {kind}", ignore=kind) for kind in ignored], reply, backend)
    return result


@given(st.lists(st.sampled_from([*FAILURE_KINDS, *ERROR_KINDS, *SKIP_KINDS]), max_size=4), st.data())
def test_the_order_of_findings_does_not_matter(kinds, data):
    result = concluded(kinds)
    assert concluded(data.draw(st.permutations(kinds))).verdict == result.verdict
    assert (result.verdict == "pass") == (not kinds)
    assert concluded([finding.kind for finding in result.findings[:1]]).verdict == result.verdict


@pytest.mark.parametrize(
    ("kinds", "verdict", "kept"),
    [
        (["too_large", "out_of_bounds"], "fail", ["out_of_bounds"]),
        (["golden", "never_written"], "fail", ["never_written", "golden"]),
        (["values", "crash"], "crash", ["crash", "values"]),
        (["not_supported", "case"], "error", ["case"]),
    ],
)
def test_the_gravest_finding_decides(kinds, verdict, kept):
    result = concluded(kinds)
    assert (result.verdict, [finding.kind for finding in result.findings]) == (verdict, kept)


@given(st.sets(st.sampled_from(IGNORABLE), min_size=1))
def test_what_an_override_accepts_is_kept_with_its_reason(kinds):
    result = concluded(kinds, ignored=kinds)
    assert result.verdict == "pass"
    assert {finding.excused_by for finding in excused_findings(result)} == {f"why {kind}" for kind in kinds}


@pytest.mark.parametrize(
    ("reply", "backend", "expected", "verdict"),
    [
        (REFUSED, ACLNN, "refusal", "pass"),
        (REFUSED, ACLNN, "values", "skip"),
        (REFUSED, TORCH, "disputed", "skip"),
        (Reply("refused", 161002, launched=1), ACLNN, "disputed", "skip"),
        (Reply("done", 0), ACLNN, "refusal", "skip"),
        (Reply("out_of_memory"), ACLNN, "values", "skip"),
    ],
)
def test_ignoring_the_status_passes_only_a_refusal_that_was_allowed(reply, backend, expected, verdict):
    assert concluded(["status"], ["status"], reply, backend, expected=expected, metrics=None).verdict == verdict


@pytest.mark.parametrize("reply", [None, RAN, REFUSED])
def test_no_findings_and_no_values_is_the_harness_at_fault(reply):
    assert concluded([], reply=reply, metrics=None).verdict == "error"
