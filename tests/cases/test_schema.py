import json

import jsonschema
import pytest

from opconform.cases.discovery import SHIPPED
from opconform.cases.native.keys import json_schema

FILE = SHIPPED / "schema/case-file.schema.json"
VALIDATOR = jsonschema.Draft202012Validator(json.loads(FILE.read_text()))


def test_the_shipped_schema_is_that_of_the_loader():
    VALIDATOR.check_schema(VALIDATOR.schema)
    assert json_schema() == VALIDATOR.schema, f"run: python -m opconform.cases.native.keys > {FILE}"


def test_the_shipped_files_and_the_samples_are_valid(samples):
    files = [path for path in SHIPPED.rglob("*.json") if path != FILE]
    assert files
    documents = {path.name: json.loads(path.read_text(encoding="utf-8")) for path in files}
    documents |= {name: samples(name) for name in ("ours", "lists")}
    assert [(name, error.message) for name in documents for error in VALIDATOR.iter_errors(documents[name])] == []


@pytest.mark.parametrize(
    ("old", "new"), [('"shape"', '"shpae"'), ("[4]", "[-4]"), ("smoke", "daily"), ('"op"', '"name"')]
)
def test_it_finds_mistakes(samples, old, new):
    assert not VALIDATOR.is_valid(json.loads(json.dumps(samples("ours")).replace(old, new)))
