"""The torch_npu back end on a node with faults, and with a user's settings that would hide them."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

FILL = "aclnnInplaceFillScalar"
FAULTS = "launch-error,device-exception,fill-over-gaps,fill-whole-storage"
HOSTILE = {
    "ASCEND_LAUNCH_BLOCKING": 0,
    "TASK_QUEUE_ENABLE": 2,
    "ACL_OP_INIT_MODE": 0,
    "TORCH_NPU_FALLBACK_CPU_DISABLE": 0,
    "PYTORCH_NPU_ALLOC_CONF": "expandable_segments:True",
}


def fill(*shape, dtype="float32", **more):
    return {"selfRef": {"dtype": dtype, "shape": list(shape), **more}, "value": 3}


@pytest.fixture(scope="module")
def vendor(tmp_path_factory):
    library = tmp_path_factory.mktemp("vendor") / "op_api/lib/libcust_opapi.so"
    library.parent.mkdir(parents=True)
    source = Path(__file__).with_name("idle_vendor.c")
    subprocess.run([os.environ.get("CC", "cc"), "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.fixture(scope="module")
def npu(open_bench, vendor):
    env = HOSTILE | {"ASCEND_CUSTOM_OPP_PATH": vendor.parents[2], "OPCONFORM_SIM_HIDE": "aclnnInplaceClampMaxTensor"}
    with open_bench("torch_npu", env, sim_fault=(FAULTS,)) as bench:
        yield bench


def test_a_missing_symbol_is_not_exercised(npu):
    x = {"dtype": "float32", "shape": [4]}
    result = npu.run("aclnnInplaceClampMaxTensor", {"selfRef": x, "max": x})
    assert (result.verdict, result.findings[0].kind) == ("skip", "not_exercised")
    assert "no library of this install has it: torch_npu turned to" in result.findings[0].message


def test_a_vendors_operator_is_judged_and_named(npu, vendor):
    result = npu.run("aclnnConstantPadNd", {"self": {"dtype": "float32", "shape": [9]}, "pad": [0, 0], "value": 0})
    assert (result.verdict, result.findings[0].kind) == ("fail", "never_written")
    assert npu.worker.info.libraries["aclnnConstantPadNd"] == str(vendor)


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_as_root_another_users_package_is_passed_over_and_not_named(open_bench, vendor, tmp_path):
    theirs = shutil.copytree(vendor.parents[2], tmp_path / "theirs")
    os.chown(theirs / "op_api/lib/libcust_opapi.so", 1234, 1234)
    with open_bench("torch_npu", {"ASCEND_CUSTOM_OPP_PATH": theirs}) as npu:
        result = npu.run("aclnnConstantPadNd", {"self": {"dtype": "float32", "shape": [9]}, "pad": [0, 0], "value": 0})
        info = npu.worker.info
    # The package writes nothing, so a pass shows that torch_npu did not use it.
    assert (result.verdict, Path(info.libraries["aclnnConstantPadNd"]).name) == ("pass", "libopapi_math.so")
    assert any(f"{theirs}/op_api/lib/libcust_opapi.so belongs to another user" in note for note in info.notes)


def test_strides_and_offsets_reach_the_operator(npu):
    assert npu.run(FILL, fill(3, 7, dtype="int8")).verdict == "pass"
    for args in (fill(3, 7, dtype="int8", layout="gaps"), fill(3, 7, layout="offset")):
        assert "gaps_written" in [finding.pattern for finding in npu.run(FILL, args).findings]


def test_a_wrongly_accepted_call_fails_and_is_not_launched(open_bench, tmp_path):
    with open_bench("torch_npu", {"OPCONFORM_SIM_STATS": tmp_path / "stats"}, sim_fault=("fill-rank-9",)) as npu:
        assert npu.run(FILL, fill(2)).verdict == "pass"
        result = npu.run(FILL, fill(*[1] * 8, 2), "per-contract")
    assert (result.verdict, result.findings[0].pattern) == ("fail", "wrongly_accepted")
    assert json.loads((tmp_path / "stats").read_text())["launches"] == 2


@pytest.mark.parametrize(("size", "status"), [(1033, 361001), (1031, 507035)])
def test_a_late_error_costs_one_case(npu, size, status):
    """With the queue that the user asked for, the error would come later, and no later call would be launched."""
    broken, following = npu.run(FILL, fill(size)), npu.run(FILL, fill(size + 1))
    assert (broken.verdict, broken.status) == ("crash", status)
    assert following.verdict == "pass"
