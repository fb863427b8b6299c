import json

import pytest

from opconform.cases.errors import CaseFileError
from opconform.cases.loader import load_cases
from opconform.cases.selection import Selection
from opconform.executors import FLOAT32, Indices, Rule, Support, crossed_forms, define
from opconform.golden.tensors import torch
from opconform.runner.plugin.repeats import Likeness, group_failures

pytestmark = pytest.mark.usefixtures("own_registry")
VALID = {"golden": torch.exp, "dtypes": [Support([FLOAT32])]}


def file_of(tmp_path, op="aclnnExp", **keys):
    path = tmp_path / "cases.json"
    path.write_text(json.dumps({"format": 1, "op": op, **keys}))
    return path


def broken(value):
    raise KeyError(value)


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"forms": {}}, "none of its `forms` suits"),
        ({"forms": {"a": lambda shape: {}}}, '`forms` gives "dim" no value'),
        ({"forms": crossed_forms({"a": lambda s: broken(s)}, dim=[0])}, '"a" in `forms` of aclnnMine raised KeyError'),
        ({"shape": lambda c: (int("x"),)}, "`shape` of aclnnMine raised ValueError: .*\nraised in .*test_blame.py"),
        ({"rules": [Rule("mine", lambda c: broken(c))]}, '"mine" in `rules` of aclnnMine raised KeyError'),
        ({"rules": [Rule("mine", lambda c: True)]}, 'breaks "mine"'),
        ({"data": {"self": lambda c: Indices(c.self.shape[9])}}, '"self" in `data` of aclnnMine raised IndexError'),
    ],
)
def test_a_mistake_that_shows_when_cases_are_built_is_one_error(tmp_path, monkeypatch, fields, words):
    monkeypatch.setattr("opconform.executors.contract.registry._module_being_loaded", lambda: tmp_path / "mine.py")
    contract = {**VALID, "forms": {"a": lambda shape: {"dim": 0}}, **fields}
    define("aclnnMine(const aclTensor* self, int64_t dim, aclTensor* out)", **contract)
    with pytest.raises(CaseFileError, match=words):
        load_cases(file_of(tmp_path, "aclnnMine", derive=True), Selection(tier="smoke"))


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"golden": lambda x: broken(x.shape)}, "the golden raised KeyError"),
        ({"through": lambda c: broken(c.self.shape)}, "`through` of aclnnExp raised KeyError"),
        ({"usual_data": {"self": lambda c: broken(c.self.shape)}}, '"self" in `usual_data` raised KeyError'),
    ],
)
def test_a_mistake_that_shows_when_cases_run_is_one_failure(tmp_path, run_cases, fields, words):
    define("aclnnExp(const aclTensor* self, aclTensor* out)", **VALID | fields)
    cases = [{"id": f"n{n}", "args": {"self": {"dtype": "float32", "shape": [n]}}} for n in (1, 2)]
    results = run_cases(file_of(tmp_path, cases=cases))
    assert all(one.verdict == "error" and one.findings[0].message.startswith(words) for one in results.values())
    assert group_failures({name: Likeness.of(one) for name, one in results.items()}, room=10) == [["n1", "n2"]]
