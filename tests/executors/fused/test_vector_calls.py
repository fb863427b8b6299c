import importlib.util
import json

import pytest

from opconform.cases.discovery import SHIPPED
from opconform.cases.loader import load_cases
from opconform.executors.contract import reference
from opconform.reports.counts import basis_of


def half(*shape):
    return {"dtype": "float16", "shape": list(shape)}


def whole(values):
    return {"dtype": "int32", "values": values}


def changed(op, **args):
    """A case that is the operator's first known answer, with other arguments."""
    first = json.loads((SHIPPED / f"{op}.json").read_text())["cases"][0]
    return {"args": first["args"] | args}


@pytest.fixture(scope="module")
def run_changed(simulated, tmp_path_factory):
    path = tmp_path_factory.mktemp("changed") / "cases.json"
    with simulated() as worker:

        def run(op, **args):
            path.write_text(json.dumps({"format": 1, "op": op, "cases": [{"id": "one", **changed(op, **args)}]}))
            (case,) = load_cases(path, worker.settings.selection())
            return worker.run(case, case.name, path.name)

        yield run


MATRIX, PACKED_SCALES = {"dtype": "float32", "shape": [4, 4]}, {"dtype": "int64", "shape": [4], "fill": 0x3F800000}
WITHOUT_RSTD = {"x1": half(2, 16), "x2": half(2, 16), "gamma": half(1, 16), "rstdOut": None}
HEADS_FIRST = {"keyCacheRef": half(2, 1, 2, 2), "valueCacheRef": half(2, 1, 2, 1), "scatterModeOptional": "NHSD"}


@pytest.mark.parametrize(
    ("op", "args", "mode"),
    [
        ("aclnnAddRmsNorm", WITHOUT_RSTD, "no rstdOut"),
        ("aclnnRotaryPositionEmbeddingV2", {"rotate": MATRIX}, "rotate"),
        ("aclnnTransposeBatchMatMul", {"scale": PACKED_SCALES, "out": {"dtype": "int8"}}, "scale"),
        ("aclnnScatterPaKvCache", HEADS_FIRST, 'scatterModeOptional "NHSD"'),
    ],
)
def test_another_mode_is_unjudged(run_changed, op, args, mode):
    result = run_changed(op, **args)
    assert (result.verdict, result.findings[0].message.rpartition("calls with ")[2]) == ("unjudged", mode)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"seqLens": whole([3, 2])}, "asks for 5 tokens"),
        ({"seqLens": whole([3, -1])}, "negative"),
        ({"seqOffsetOptional": whole([2, 0])}, "reaches past the 4 tokens"),
        ({"seqLens": whole([1, 2, 4]), "isSeqLensCumsum": True}, "start with 0"),
        ({"blockTables": whole([[3, 0], [1, 1]])}, "blockTables"),
    ],
)
def test_a_gather_that_would_leave_its_tensors_is_never_launched(run_changed, args, words):
    result = run_changed("aclnnGatherPaKvCache", **args)
    assert (result.verdict, result.status) == ("error", None)
    assert words in result.findings[0].message


def test_a_contested_slot_may_hold_either_token(run_changed):
    assert run_changed("aclnnScatterPaKvCache", slotMapping=whole([2, 2, 1])).verdict == "pass"


@pytest.mark.parametrize("backend", ["aclnn", "torch_npu"])
def test_what_needs_the_950_or_an_install_without_the_later_version(backend, simulated, shipped_cases, monkeypatch):
    if backend == "torch_npu" and importlib.util.find_spec("torch_npu") is None:
        pytest.skip("torch_npu is not installed")
    monkeypatch.setenv("OPCONFORM_SIM_HIDE", "aclnnRotaryPositionEmbeddingV2")
    with simulated(backend=backend, sim_soc="950") as worker:
        for op in ("aclnnDynamicMxQuantV2", "aclnnRotaryPositionEmbedding"):
            written = {key: case for key, case in shipped_cases(op).items() if "/derived/" not in key}
            if backend == "torch_npu":
                written.pop("aclnnDynamicMxQuantV2/known-answer-round", None)  # torch has no float4_e2m1
            assert {basis_of(worker.run(case, key, "")) for key, case in written.items()} == {"values"}


@pytest.mark.parametrize(("order", "x1"), [([0, 1, 2], half(2, 5, 16)), ([1, 0, 2], half(5, 2, 16))])
def test_a_transposed_product_is_right_in_slabs_of_tokens(run_changed, monkeypatch, order, x1):
    monkeypatch.setattr(reference, "_SLAB_OF_ROWS", 64)
    result = run_changed("aclnnTransposeBatchMatMul", x1=x1, x2=half(2, 16, 16), permX1=order, batchSplitFactor=1)
    assert basis_of(result) == "values"
    assert result.verdict == "pass"
