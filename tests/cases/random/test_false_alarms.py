"""Calls that random cases found to fail on the healthy simulator, made smaller."""

import pytest

from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import find_cases
from opconform.cases.selection import Selection
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

FOUND = [
    ("aclnnEmbeddingDenseBackward", "bfloat16/8x2x500/by-frequency+1/grad-assorted"),
]


@pytest.fixture(scope="module")
def worker(tmp_path_factory):
    with open_worker(Settings(root=tmp_path_factory.mktemp("root"), simulate=True, no_cache=True)) as worker:
        yield worker


@pytest.mark.parametrize(("op", "choices"), FOUND)
def test_it_passes_on_its_values(worker, op, choices):
    case_id = f"{op}/random/seed0-0/{choices}"
    [case] = find_cases(SHIPPED / f"{op}.json", [case_id], Selection())
    result = worker.run(case, case_id, "")
    assert (result.verdict, result.findings) == ("pass", []) and result.metrics.elements
