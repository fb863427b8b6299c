"""aclnnTransMatmulWeight, whose result needs more memory than its tensor has."""

import json

import pytest

from opconform.executors import FLOAT16, Support, Tensor, define
from opconform.executors.contract.registry import find_operator
from opconform.runner.device.arena import Arena
from opconform.runner.staging import Staged


def test_cann_is_told_of_the_matrix_and_given_room_for_its_fractals():
    op, arena = find_operator("aclnnTransMatmulWeight"), Arena()
    [buffer] = Staged(arena, op, op.call({"mmWeightRef": Tensor(FLOAT16, (17, 33))}), "").buffers
    arena.close()
    assert (buffer.shape, buffer.storage, buffer.nbytes) == ((17, 33), (17, 33), 32 * 48 * 2)


def test_values_are_judged_in_their_fractals_and_only_where_their_place_is_known(run_cases, tmp_path):
    weights = {
        "right": {"dtype": "float16", "shape": [17, 33]},
        "wrong": {"dtype": "int8", "shape": [17, 33]},
        "offset": {"dtype": "float16", "shape": [16, 16], "layout": "offset"},
    }
    cases = [{"id": name, "args": {"mmWeightRef": weight}} for name, weight in weights.items()]
    path = tmp_path / "weights.json"
    path.write_text(json.dumps({"format": 1, "op": "aclnnTransMatmulWeight", "cases": cases}))
    results = run_cases(path, sim_fault=("weight-int8-half-blocks",))
    assert [results[name].verdict for name in weights] == ["pass", "fail", "skip"]


@pytest.mark.usefixtures("own_registry")
def test_only_a_tensor_written_in_place_can_be_reformatted():
    with pytest.raises(ValueError, match="reformats: "):
        define("aclnnOwn(const aclTensor* x, aclTensor* out)", golden=abs, dtypes=[Support([FLOAT16])], reformats=True)
