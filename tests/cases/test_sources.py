"""A new kind of case file is one module and one entry in the list."""

import pytest

from opconform.cases.discovery import find_case_files
from opconform.cases.errors import CaseFileError
from opconform.cases.loader import find_cases, load_cases
from opconform.cases.selection import Selection
from opconform.cases.sources import SOURCES
from opconform.cases.suite import load_suite

TOY = """
from opconform.cases.source import Source
from opconform.cases.sources import SOURCES


class Pads(Source):
    description = "lines of a name and a width"
    endings = (".pads",)

    def claims(self, file):
        return file.text.startswith("pads")

    def cases(self, file, selection):
        from opconform.cases.model import Case, Step
        from opconform.executors.contract.call import Tensor
        from opconform.executors.contract.registry import find_operator
        from opconform.golden.dtypes import FLOAT16

        op = find_operator("aclnnReplicationPad1d")

        def case(name, width):
            call = op.call({"self": Tensor(FLOAT16, (8, int(width))), "padding": [1, 2]})
            return Case(name, op.name, None, lambda target: [Step(op, call)])

        return [case(*line.split()) for line in file.text.splitlines()[1:]]


SOURCES.append(Pads())
"""
PAD = {"id": "a", "args": {"self": {"dtype": "float32", "shape": [2, 3]}, "padding": [1, 2]}}


@pytest.fixture
def toy(tmp_path):
    (tmp_path / "rows.pads").write_bytes("pads\r\neven 32\r\n奇数 33\r\n".encode("utf-16"))
    (tmp_path / "other.pads").write_text("something else")
    exec(TOY, {})
    yield tmp_path / "rows.pads"
    SOURCES.pop()


def test_its_cases_run_through_the_command(toy, opconform, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(TOY)
    run = opconform("run", ".", "--sim-fault=replication-row-pitch", env={"PYTHONPATH": tmp_path})
    verdicts = {name: result["verdict"] for name, result in run.results.items()}
    assert (run.code, verdicts) == (1, {"rows/even": "pass", "rows/奇数": "fail"}), run.output


def test_its_cases_are_listed_and_found_again(toy):
    assert [full_id for _, full_id, _ in load_suite([toy.parent], Selection())] == ["rows/even", "rows/奇数"]
    assert [case.name for case in find_cases(toy, ["a/rows/奇数", "rows/even"], Selection())] == ["奇数", "even"]


def test_it_changes_no_id_of_the_earlier_kinds(toy, case_file):
    ours = case_file("ReplicationPad1d", [PAD], "rows.json")
    prefixes = find_case_files([toy.parent]).prefixes
    assert (prefixes[ours], prefixes[toy]) == ("rows", "rows.pads")
    assert find_cases(toy, ["rows.pads/even"], Selection())[0].name == "even"


@pytest.mark.parametrize(
    ("text", "words"),
    [("pads\na wide", "'wide'"), ("pads\na 3\na 4", '"a" is given twice'), ("other", "a name and a width")],
)
def test_its_faults_name_the_file(toy, text, words):
    toy.write_text(text)
    with pytest.raises(CaseFileError, match=f"rows.pads: .*{words}"):
        load_cases(toy, Selection())
