import json

import pytest

from opconform.executors import FLOAT32, Mode, Rule, Support, Tensor, define, define_in_place
from opconform.golden.tensors import torch
from opconform.runner import cli

PROTOTYPE = "aclnnTril(const aclTensor* self, int64_t diagonal, aclTensor* out)"
MATRIX = {"dtype": "float32", "shape": [4, 6]}


def lower_triangle(modes):
    """Its golden, its shape and a rule know only the main diagonal."""
    return define(
        PROTOTYPE,
        golden=lambda x, diagonal: torch.tril(x),
        dtypes=[Support([FLOAT32])],
        precision="moves",
        shape=lambda c: {0: c.self.shape}[c.diagonal],
        rules=[Rule("near", lambda c: abs(c.diagonal) > 99), Rule("unaware", lambda c: {0: False}[c.diagonal])],
        forms={"main": lambda shape: {"diagonal": 0}},
        modes=modes,
    )


@pytest.fixture
def op(own_registry):
    return lower_triangle([Mode("diagonal", (0,)), Mode("batches", of=lambda c: c.self.rank > 2)])


def case(name, diagonal, **more):
    return {"id": name, "args": {"self": MATRIX, "diagonal": diagonal, "out": MATRIX}, **more}


@pytest.mark.parametrize("stated", [{}, {"prototype": PROTOTYPE}], ids=["written", "recorded"])
def test_a_call_in_another_mode_is_launched_and_unjudged(op, stated, case_file, run_cases):
    results = run_cases(case_file(op.name, [case("main", 0), case("above", 2)], **stated))
    assert results["main"].verdict == "pass"
    above = results["above"]
    assert (above.verdict, above.expected, above.warnings) == ("unjudged", "values", [])
    assert above.findings[0].message.endswith("its contract does not judge calls with diagonal 2")
    assert "out_of_bounds" in above.checks and [kept.written for kept in above.kept] == [24]


def test_rules_hold_in_every_mode_and_an_answer_needs_a_golden(op, case_file, run_cases):
    answer = {"out": [[0] * 6] * 4}
    results = run_cases(case_file(op.name, [case("far", 100), case("answered", 1, expect=answer)]))
    assert [result.verdict for result in results.values()] == ["error", "error"]
    assert 'breaks the rule "near"' in results["far"].findings[0].message
    assert "diagonal 1" in results["answered"].findings[0].message


def test_every_mode_that_is_not_judged_is_named_also_for_a_twin(op):
    twin = define_in_place(op, dtypes=op.dtypes)
    why = twin.why_unjudged(twin.call({"selfRef": Tensor(FLOAT32, (2, 3, 4)), "diagonal": -1}))
    assert why.endswith("calls with diagonal -1 and batches")


def test_list_shows_the_modes(op, case_file, capsys):
    assert cli.main(["list", str(case_file(op.name, [case("main", 0)])), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)[0]["modes"] == ["diagonal 0", "no batches"]


@pytest.mark.parametrize(
    ("mode", "words"),
    [(Mode("diagonl"), 'Did you mean "diagonal"'), (Mode("x", of=lambda c: c.slf), "slf"), (Mode("x", "BSH"), "BSH")],
)
def test_a_mistake_in_a_mode_is_refused(own_registry, mode, words):
    with pytest.raises(ValueError, match=words):
        lower_triangle([mode])
