"""What a call with a contract claims of the memory budget."""

import pytest

from opconform.runner.pipeline.trial import Trial


def half(*shape):
    return {"dtype": "float16", "shape": list(shape)}


ROWS = {"x": half(256, 512), "dstType": 2, "offsetOut": None}
EXPERTS = {"smoothScalesOptional": half(4, 512), "groupIndexOptional": {"dtype": "int32", "shape": [4]}}


@pytest.mark.parametrize(
    ("op", "in_slabs", "whole"),
    [
        ("aclnnDynamicQuantV2", ROWS, ROWS | EXPERTS),
        ("aclnnSwiGlu", {"x": half(256, 512), "dim": -1}, {"x": half(256, 512), "dim": 0}),
        ("aclnnSwiGlu", {"x": half(256, 1, 512), "dim": 2}, {"x": half(1, 256, 512), "dim": 1}),
    ],
)
def test_a_call_whose_golden_has_one_slab_claims_more(run_cases, case_file, monkeypatch, op, in_slabs, whole):
    claims = []
    monkeypatch.setattr(Trial, "claim_memory", lambda trial, nbytes: claims.append(nbytes))
    results = run_cases(case_file(op, [{"id": "in-slabs", "args": in_slabs}, {"id": "whole", "args": whole}]))
    assert [result.verdict for result in results.values()] == ["pass", "pass"]
    assert claims[1] > 3 * claims[0]
