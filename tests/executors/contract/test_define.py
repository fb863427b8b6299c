"""`define` refuses a mistake and says what was meant. A type checker sees the same fields."""

import dataclasses
import importlib.util
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import opconform
from opconform import executors
from opconform.common.errors import UsageError
from opconform.executors import (
    FLOAT32,
    Alternative,
    Computed,
    Contract,
    Named,
    Rule,
    Support,
    Unspecified,
    define,
    promoted,
)
from opconform.executors.contract import registry
from opconform.executors.contract.operator import Operator

pytestmark = pytest.mark.usefixtures("own_registry")

PROTOTYPE = "aclnnMine(const aclTensor* self, const aclScalar* value, const aclIntArray* dims, aclTensor* out)"
VALID = {"golden": torch.add, "dtypes": [Support([FLOAT32])]}


def never(c):
    return False


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"precison": "exact"}, 'unknown field "precison". Did you mean "precision"'),
        ({"precision": "exakt"}, 'precision: "exakt" is no precision. Did you mean "exact"'),
        ({"products": ("a2",)}, 'products: "a2" is no product. Did you mean "A2"'),
        ({"products": ()}, "one or more products"),
        ({"flushes": ("310p",)}, 'flushes: .*Did you mean "310P"'),
        ({"dtypes": [Support([FLOAT32], on=("Ascend910B",))]}, 'dtypes: on: .*Choose from "A2"'),
        ({"dtypes": [FLOAT32]}, r"such as Support\(\[FLOAT32\]\)"),
        ({"dtypes": [Support(["float32"])]}, "a dtype such as FLOAT32"),
        ({"dtypes": []}, "dtypes: there is none"),
        ({"rules": [Rule("mine", never, "refuse")]}, 'rules: "mine": "refuse" is no outcome. Did you mean "refused"'),
        ({"rules": [Rule("mine", never, on=("A22",))]}, 'rules: "mine": on: .*Did you mean "A2"'),
        ({"rules": [Rule("mine", never, status="161002")]}, "a status such as 161002"),
        ({"rules": [Rule("rank", "disputed")]}, "'disputed' is not a function"),
        ({"rules": [Rule("output shpe", status=None)]}, 'Did you mean "output shape"'),
        ({"rules": [Rule("mine", never, since="9.0")]}, r"since: '9.0' is not a release such as \(9, 0\)"),
        ({"rules": [Rule("mine", never, until=(9, 1, 0))]}, "until: .* is not a release"),
        ({"rules": [Rule("mine", never, since=(9, 1), until=(8, 5))]}, "swap"),
        ({"rules": [Rule("mine", lambda c: c.vlaue.value < 0)]}, 'rules: "mine": .*Did you mean "value"'),
        ({"alternatives": [Alternative(torch.sub, on=("kirin",))]}, 'alternatives: on: .*Did you mean "Kirin"'),
        ({"alternatives": [Alternative(converts={"vlaue": never})]}, 'alternatives: converts: .*Did you mean "value"'),
        ({"unspecified": [Unspecified(never, since=9.1)]}, "unspecified: since: 9.1 is not a release"),
        ({"unspecified": [never]}, "is not an Unspecified"),
        ({"lead": "sellf"}, 'lead: .*Did you mean "self"'),
        ({"lead": "value"}, 'lead: "value" is no tensor parameter'),
        ({"outputs": ("outt",)}, 'outputs: .*Did you mean "out"'),
        ({"outputs": "out"}, r"""'out' is not a sequence such as \("out",\)"""),
        ({"optional": ("dim",)}, 'optional: .*Did you mean "dims"'),
        ({"mixes": {"outt": [FLOAT32]}}, 'mixes: .*Did you mean "out"'),
        ({"fixed": {"out": FLOAT32}}, "fixed: .* is not a sequence"),
        ({"converts": {"self": never}}, 'converts: "self" is no scalar parameter'),
        ({"lengths": {"dim": 2}}, 'lengths: .*Did you mean "dims"'),
        ({"may_alias": {"ot": "self"}}, 'may_alias: "ot" is no output. .*"out"'),
        ({"may_alias": {"out": "slef"}}, 'may_alias: "slef" is no input tensor. .*"self"'),
        ({"data": {"sellf": Named("positive")}}, 'data: .*Did you mean "self"'),
        ({"data": {"self": never}}, 'data: "self": it gave False, and not data such as'),
        ({"data": {"self": lambda c: c.slef}}, 'data: "self": .*Did you mean "self"'),
        ({"data": {"value": lambda c: Named("positive")}}, 'data: .*"value" is no input tensor'),
        ({"data": {"self": Computed(torch.exp, "out")}}, "data: .* is computed from 'out', which is neither"),
        ({"usual_data": {"self": Named("postive")}}, 'usual_data: .*Did you mean "positive"'),
        ({"forms": {"a": lambda s: {"dim": [0]} if len(s) == 1 else None}}, 'forms: "a": .*Did you mean "dims"'),
        ({"compute": lambda c: promoted(c, "vlaue")}, 'compute: .*Did you mean "value"'),
        ({"shape": lambda c: c.sellf.shape}, 'shape: .*Did you mean "self"'),
        ({"shape": lambda c: c.self.size}, "shape: 132 is not a shape"),
        ({"dtype": lambda c: "float32"}, "dtype: 'float32' is not a dtype"),
        ({"compute": lambda c: torch.float32}, "compute: torch.float32 is not a dtype"),
        ({"independent": lambda c: None}, "independent: None is not a number"),
        ({"forms": {"a": lambda s: {"self": 7}}}, 'forms: "a": "self": 7 is not a shape'),
        ({"forms": {"a": lambda s: {"dims": 0}}}, 'forms: "a": "dims": 0 is not a list'),
        ({"ranks": (8, 1)}, "the lowest and the highest rank"),
        ({"deterministic": "no"}, "True or False"),
        ({"golden": None}, "golden: None is not a function"),
    ],
)
def test_a_mistake_is_refused_with_advice(fields, words):
    with pytest.raises(ValueError, match=f"^aclnnMine: .*{words}"):
        define(PROTOTYPE, **VALID | fields)
    assert "aclnnMine" not in registry.entries()


def test_a_required_field_is_named():
    with pytest.raises(ValueError, match='"dtypes" is missing'):
        define(PROTOTYPE, golden=torch.add)


def test_products_may_be_a_list_or_lack_their_comma():
    op = define(PROTOTYPE, **VALID, products="310P", flushes=["910"], rules=[Rule("mine", never, on=["A2"])])
    assert (op.products, op.flushes, op.rules[0].on) == (("310P",), ("910",), ("A2",))


def test_shared_parts_add_their_rules_and_yield_their_other_fields():
    shared = Contract(**VALID, precision="exact", rules=[Rule("theirs", never)])
    op = define(PROTOTYPE, shared, precision="moves", rules=[Rule("mine", never)])
    assert (op.golden, op.precision, [rule.name for rule in op.rules]) == (torch.add, "moves", ["theirs", "mine"])
    assert [rule.name for rule in shared["rules"]] == ["theirs"]


def test_a_user_replaces_a_shipped_operator():
    op = define("aclnnExp(const aclTensor* self, aclTensor* out)", **VALID)
    assert (registry.find_operator("exp"), registry.entries()["aclnnExp"].shipped) == (op, False)


def test_a_second_shipped_statement_is_refused_each_time(tmp_path, monkeypatch):
    (tmp_path / "twice.py").write_text(
        "from . import FLOAT32, Support, define\n"
        "for name in ('aclnnOnce', 'aclnnExp'):\n"
        "    define(name + '(aclTensor* selfRef)', golden=abs, dtypes=[Support([FLOAT32])])\n"
    )
    monkeypatch.setattr(registry, "_SHIPPED", tmp_path)
    monkeypatch.setattr(executors, "__path__", [*executors.__path__, str(tmp_path)])
    for _ in range(2):
        with pytest.raises(UsageError, match=r"twice\.py: line 3: aclnnExp is stated already, in .*functions\.py"):
            registry._load_shipped.__wrapped__()


def test_the_command_names_the_file_and_exits_with_4(opconform, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from opconform.executors import FLOAT32, Support, define\n"
        f'define("{PROTOTYPE}", golden=abs, dtypes=[Support([FLOAT32])], precision="exakt")\n'
    )
    done = opconform("list", "--plugin=mine.py")
    assert (done.code, "Traceback" in done.output) == (4, False)
    assert re.search(r'mine\.py: line 2: .*aclnnMine: precision: .*Did you mean "exact"', done.output)


def test_every_field_of_an_operator_is_typed_for_define():
    fields = {field.name: field.type for field in dataclasses.fields(Operator)}
    assert Contract.__annotations__ == {name: fields[name] for name in fields.keys() - {"declaration", "aliases"}}


TYPED = """\
from opconform.executors import FLOAT32, Contract, Rule, Support, define
shared: Contract = {"golden": abs, "dtypes": [Support([FLOAT32])]}
define("f()", shared, precision="exact", rules=[Rule("odd", lambda c: c.lead.rank % 2, "disputed")])
define("f()", shared, precison="exact")
define("f()", shared, precision="exakt")
define("f()", shared, rules=[Rule("odd", None, "refuse")])
misspelt: Contract = {"romy": True}
"""


@pytest.mark.skipif(importlib.util.find_spec("mypy") is None, reason="mypy is not installed")
def test_mypy_rejects_a_wrong_field(tmp_path):
    """On a copy of the packages that `define` needs. Following torch and NumPy would take a minute."""
    for name in ("common", "golden", "executors"):
        (source,) = importlib.import_module(f"{opconform.__name__}.{name}").__path__
        shutil.copytree(source, tmp_path / "opconform" / name, ignore=shutil.ignore_patterns("__pycache__"))
    (tmp_path / "opconform/__init__.py").touch()
    (tmp_path / "mine.py").write_text(TYPED)
    options = ["--no-site-packages", "--follow-imports=silent", f"--cache-dir={os.devnull}"]
    done = subprocess.run([sys.executable, "-m", "mypy", *options, "mine.py"], cwd=tmp_path, capture_output=True)
    assert set(re.findall(rb"mine.py:(\d+): error", done.stdout)) == {b"4", b"5", b"6", b"7"}, done.stdout
    assert b'did you mean "precision"' in done.stdout


def test_the_shipped_executors_use_only_what_users_can():
    """Beyond that, a module may share with the others of its family."""
    sources = {entry.source for entry in registry.entries().values() if entry.shipped}
    folder = Path(executors.__file__).parent
    families = {file for source in sources if source.parent != folder for file in source.parent.glob("*.py")}
    for file in sources | families:
        to_the_package = "." * len(file.relative_to(folder).parts)
        pattern = r"^\s*from (\.[\w.]*|opconform\S*) import (\([^)]*\)|.*)"
        for module, names in re.findall(pattern, file.read_text(encoding="utf-8"), re.MULTILINE):
            if module == to_the_package:
                assert set(re.findall(r"\w+", names)) <= set(executors.__all__), file
            else:
                assert file in families and re.fullmatch(r"\.\w*", module), (file, module)
