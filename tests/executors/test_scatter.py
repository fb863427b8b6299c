"""Where indices repeat, each right result is accepted, and no other."""

import pytest

from opconform.executors import Writes, scattering
from opconform.golden.tensors import torch

NAN = float("nan")


@pytest.mark.parametrize(
    ("out", "right"),
    [
        ([7, 1, NAN, -0.0], [True] * 4),
        ([8, 1, NAN, -0.0], [True] * 4),
        ([15, 7, 2, 0.0], [False] * 4),
        ([0, 1, 8, -0.0], [False, True, False, True]),
    ],
)
def test_a_place_holds_one_of_its_own_writers_values(out, right):
    writes = Writes(torch.tensor([0, 1, 2, -0.0]), [torch.tensor([0, 2, -4])], torch.tensor([7, NAN, 8]))
    [some_writer_won] = scattering("out", lambda: writes, replaces=lambda c: True)["properties"]
    assert some_writer_won.holds(None, torch.tensor(out)).tolist() == right


def test_many_terms_of_one_sign_may_be_added_in_float16_in_any_order(run_cases, case_file):
    halves = {"dtype": "float16", "range": [0.5, 1]}
    index = {"dtype": "int64", "shape": [3000]}
    args = {"self": {**halves, "shape": [30]}, "dim": 0, "index": index, "src": {**halves, "shape": [3000]}}
    path = case_file("aclnnScatterAdd", [{"id": "crowded", "args": args}])
    assert run_cases(path, sim_fault=("scatter-any-order",))["crowded"].verdict == "pass"
    assert run_cases(path, sim_fault=("scatter-add-lost-update",))["crowded"].verdict == "fail"
