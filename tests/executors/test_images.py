"""Convolutions, pooling and batch normalisation: their own formulas against torch's, and what differs by product."""

import random

import pytest
import torch
from torch.nn import functional

from opconform.executors.contract.registry import find_operator
from opconform.reports.counts import basis_of

BATCH_NORM = {"input": {"dtype": "float32", "values": [[1], [5]]}, "training": True, "momentum": 0.1, "eps": 0}
POOL = {"kernelSize": [3], "stride": [2], "padding": [1], "dilation": [1], "ceilMode": False}
IMAGE = {"dtype": "float32", "shape": [2, 3, 9, 8]}


@pytest.fixture(autouse=True)
def one_thread():
    """Threads only slow such small tensors down."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


def windows(count=60):
    chance = random.Random(0)
    torch.manual_seed(0)
    for _ in range(count):
        size = [chance.randint(1, 5) for _ in "hw"]
        x = torch.randn(2, 3, *(side + chance.randint(0, 9) for side in size), dtype=torch.float64)
        stride, padding = [chance.randint(1, 5) for _ in "hw"], [chance.randint(0, side // 2) for side in size]
        yield x, size, stride, padding, chance.random() < 0.5


def golden(name, *arguments):
    return find_operator(name).golden(*arguments)


def test_the_pooling_goldens_are_torchs_for_any_window():
    for x, size, stride, padding, ceil in windows():
        maxima = functional.max_pool2d(x, size, stride, padding, ceil_mode=ceil)
        assert golden("MaxPool", x, size, stride, 0, padding, [], ceil).equal(maxima)
        for counts_pads in (False, True):
            averages = functional.avg_pool2d(x, size, stride, padding, ceil, counts_pads)
            assert golden("AvgPool2d", x, size, stride, padding, ceil, counts_pads, 0, 0).allclose(averages)
        columns = functional.unfold(x, size, 1, padding, stride)
        assert golden("Im2col", x, size, [1, 1], padding, stride).equal(columns)


def test_the_mask_leads_the_gradient_where_autograd_does():
    for x, size, stride, padding, ceil in windows(40):
        if size == [1, 1]:
            continue
        settings = (size, stride, padding, [1], ceil)
        pooled, mask = golden("MaxPool2dWithMask", x, *settings)
        grad = torch.randn_like(pooled)
        [due] = torch.autograd.grad(torch.max_pool2d(x.requires_grad_(), *settings), x, grad)
        assert golden("MaxPool2dWithMaskBackward", grad, x, mask, *settings).allclose(due)


@pytest.mark.parametrize(("soc", "right", "wrong"), [("A2", 4, 0.5), ("950", 0.5, 4)])
def test_save_invstd_has_one_meaning_on_each_product(run_cases, case_file, soc, right, wrong):
    cases = [{"id": str(due), "args": BATCH_NORM, "expect": {"saveInvstd": [due]}} for due in (right, wrong)]
    results = run_cases(case_file("aclnnBatchNorm", cases), sim_soc=soc)
    assert [result.verdict for result in results.values()] == ["pass", "error"]


@pytest.mark.parametrize(
    ("soc", "faults", "verdict", "basis"),
    [
        ("A2", ("max-pool-padded-places",), "fail", None),
        ("A2", (), "pass", "values"),
        ("910", (), "pass", "unspecified"),
    ],
)
def test_the_mask_is_judged_only_where_its_layout_is_published(run_cases, case_file, soc, faults, verdict, basis):
    path = case_file("aclnnMaxPool2dWithMask", [{"id": "c", "args": {"self": IMAGE, **POOL}}])
    result = run_cases(path, sim_soc=soc, sim_fault=faults)["c"]
    assert result.verdict == verdict
    assert verdict == "fail" or basis_of(result) == basis


def test_a_tensor_has_the_format_of_its_rank_unless_its_case_gives_another(run_cases, case_file):
    cases = [
        {"id": name, "args": {"self": IMAGE | own, "outputSize": [3, 4]}, "expect": {"status": "per-contract"}}
        for name, own in {"usual": {}, "last": {"format": "NHWC"}, "nd": {"format": "ND"}}.items()
    ]
    results = run_cases(case_file("aclnnUpsampleNearest2d", cases))
    assert [basis_of(result) for result in results.values()] == ["values", "values", "refusal"]
