"""What an editor accepts by the shipped schema, and what the loader accepts, are the same."""

import json

import jsonschema
import pytest

from opconform.cases.discovery import SHIPPED
from opconform.cases.errors import CaseFileError

FILE = SHIPPED / "schema/case-file.schema.json"
VALIDATOR = jsonschema.Draft202012Validator(json.loads(FILE.read_text()))
OTHER_VALUES = [None, True, -1, 0.5, "word", [3, 4], {}]
# Which names these take depends on the operator, or is the user's choice.
OPEN_OBJECTS = ("args", "expect", "matrix")


def loads(load, document):
    try:
        return bool(load(document))
    except CaseFileError:
        return False


def places(node, path=()):
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key, (*path, key)
        if isinstance(node[key], dict | list):
            yield from places(node[key], (*path, key))


def test_the_shipped_files_are_valid():
    VALIDATOR.check_schema(VALIDATOR.schema)
    documents = {path.name: json.loads(path.read_text(encoding="utf-8")) for path in SHIPPED.glob("*.json")}
    assert documents
    assert [(name, error.message) for name in documents for error in VALIDATOR.iter_errors(documents[name])] == []


@pytest.mark.parametrize("sample", ["ours", "lists"])
def test_the_schema_refuses_no_edit_that_the_loader_takes(samples, load, sample):
    document, refused = samples(sample), []
    assert loads(load, document) and VALIDATOR.is_valid(document)
    for node, key, path in places(document):
        kept = node[key]
        for node[key] in OTHER_VALUES:
            if loads(load, document) and not VALIDATOR.is_valid(document):
                refused.append((path, node[key]))
        node[key] = kept
    assert not refused, str(refused)


@pytest.mark.parametrize("sample", ["ours", "lists"])
def test_both_refuse_an_unknown_key_and_the_schema_asks_for_no_needless_one(samples, load, sample):
    document = samples(sample)
    for node, key, path in places(document):
        if not isinstance(node, dict) or "matrix" in path[:-1] or set(path[-2:-1]) & set(OPEN_OBJECTS):
            continue
        node["unheard_of"] = node[key]
        assert not loads(load, document) and not VALIDATOR.is_valid(document), path
        del node["unheard_of"]
        kept = node.pop(key)
        assert VALIDATOR.is_valid(document) or not loads(load, document), path
        node[key] = kept


@pytest.mark.parametrize(
    ("old", "new"),
    [("[4]", "[-4]"), ("smoke", "daily"), ("tiny", "small"), ("gaps", "holes"), ('"format": 1', '"format": 2')],
)
def test_both_refuse_a_wrong_value(samples, load, old, new):
    document = json.loads(json.dumps(samples("ours")).replace(old, new))
    assert not loads(load, document) and not VALIDATOR.is_valid(document)


def test_the_loader_knows_every_key_of_the_schema_and_no_other(samples, load):
    """Its message for an unknown key lists those that it knows."""
    schema, document = VALIDATOR.schema, samples("ours")
    case, its_schema = document["cases"][0], schema["properties"]["cases"]["items"]
    _, tensor, scalar = schema["$defs"]["argument"]["anyOf"]
    for node, stated in [
        (document, schema),
        (document["overrides"][0], schema["$defs"]["Override"]),
        (case, its_schema),
        (case["then"][0], its_schema["properties"]["then"]["items"]),
        (case["args"]["self"], tensor),
        (case["then"][0]["args"]["value"], scalar),
    ]:
        node["unheard_of"] = 1
        with pytest.raises(CaseFileError) as raised:
            load(document)
        del node["unheard_of"]
        assert str(raised.value).partition("The keys are ")[2] == ", ".join(stated["properties"]) + "."
