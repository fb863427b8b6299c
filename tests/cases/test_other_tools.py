import json

import pytest

from opconform.cases.errors import CaseFileError
from opconform.cases.loader import load_cases
from opconform.cases.other_tools import OtherFiles
from opconform.cases.selection import Selection

TENSOR = {"type": "torch.Tensor", "dtype": "torch.float16", "shape": [2]}
DUMP = {"task": "tensor", "level": "L1", "dump_data_dir": "/d", "data": {"Torch.abs.0.forward": {"output": [TENSOR]}}}
OPERAND = {"format": ["ND"], "type": ["float16"], "shape": [2]}
MSOPST = [{"case_name": "Test_Abs_001", "op": "Abs", "input_desc": [OPERAND], "output_desc": [OPERAND]}]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json.dumps(DUMP, indent=1).encode(), "msprobe.*opconform record"),
        (json.dumps(DUMP, sort_keys=True).encode(), "msprobe"),
        (json.dumps(DUMP).encode()[:-20], "msprobe"),
        (json.dumps(MSOPST).encode("utf-16"), "msopst"),
    ],
    ids=["dump", "sorted", "cut short", "msopst"],
)
def test_a_file_is_named_for_what_it_is(tmp_path, content, words):
    path, others = tmp_path / "any.json", OtherFiles()
    path.write_bytes(content)
    with pytest.raises(CaseFileError, match=f"any.json: this is a .*{words}"):
        load_cases(path, Selection())
    assert load_cases(path, Selection(), named=False, others=others) is None
    (note,) = others.notes()
    assert str(path) in note and words.split(".")[0] in note


def test_the_files_of_a_dump_share_one_note(tmp_path):
    others = OtherFiles()
    for name, content in {"dump.json": DUMP, "stack.json": {"0": []}, "construct.json": {}, "other.json": {}}.items():
        (tmp_path / name).write_text(json.dumps(content))
        assert load_cases(tmp_path / name, Selection(), named=False, others=others) is None
    (note,) = others.notes()
    assert "each of 3 files" in note
