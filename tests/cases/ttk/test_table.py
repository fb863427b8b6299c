"""TTK's files as spreadsheets and editors save them."""

import csv
import io
import zipfile

import pytest
from msgspec import structs

from opconform.cases.errors import CaseFileError
from opconform.cases.loader import load_cases
from opconform.cases.other_tools import OtherFiles
from opconform.cases.selection import Selection
from opconform.cases.source import Candidate, OtherFormatError
from opconform.cases.ttk.source import TtkSource

HEADER = ["testcase_name", "api_name", "tensor_view_shapes", "tensor_dtypes", "attributes", "is_enabled", "remark"]
ROWS = [
    ["first", "aclnnSoftmax", "((2, 3), (2, 3))", "('float16',)", "{'dim': -1}", "True", "两行\n说明"],
    ["第二", "aclnnSoftmax", "((4,), (4,))", "('fp32', 'fp32')", "{'dim': 0}", "True", ""],
    ["off", "aclnnSoftmax", "((4,), (4,))", "('fp32',)", "{'dim': 0}", "False", ""],
]
GOOD = 'good,aclnnExp,"((2,), (2,))",float32\n'
SHORT_HEADER = "testcase_name,api_name,tensor_view_shapes,tensor_dtypes\n"


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return text.getvalue()


def loaded(tmp_path, content, named=False):
    path = tmp_path / "cases.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_cases(path, Selection(), named)


def meaning(cases):
    return [(case.name, case.obstacle, case.ttk and structs.replace(case.ttk, cells={})) for case in cases]


CLEAN = written([HEADER, *ROWS])
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "gbk": CLEAN.encode("gbk"),
    "unicode text": written([HEADER, *ROWS], delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "semicolons": "sep=;\n" + written([HEADER, *ROWS], delimiter=";"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "capital truths": CLEAN.replace("True", "TRUE").replace("False", "FALSE"),
    "all quoted": written([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "empty rows and columns": written([[*row, "", ""] for row in (HEADER, ROWS[0], [""] * 7, *ROWS[1:], [""] * 7)]),
    "title": "Softmax cases,,,\n\n" + CLEAN,
    "headings and a total": written([HEADER, ["Small shapes"], *ROWS, ["Total", "", "", "", "", "3"]]),
    "header again": written([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "spaces": written([[f" {cell} " for cell in row] for row in (HEADER, *ROWS)]),
    "columns in another order": written([row[::-1] for row in (HEADER, *ROWS)]),
    "full-width punctuation": CLEAN.replace("(4,)", "（4，）").replace("'dim':", "‘dim’："),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_saved_file_means_what_the_clean_one_does(tmp_path, form):
    clean = loaded(tmp_path, CLEAN)
    assert [(case.name, case.obstacle is None) for case in clean] == [("first", True), ("第二", True), ("off", False)]
    assert meaning(loaded(tmp_path, SAVED[form])) == meaning(clean)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('bad,aclnnExp,"((2,), (2,)),float32', "a double quote is not closed"),
        ("bad,aclnnExp,((2,), (2,)),float32", "in double quotes"),
        ('bad,aclnnExp,"((2,), (,))",float32', "tensor_view_shapes: "),
        ('bad,aclnnExp,"((2,), (2,))",flaot32', 'Did you mean "float32"?'),
        ('bad,aclnnExp,"((2,), (2,))",', "gives it no dtype"),
        ('"bad,aclnnExp,""((2,), (2,))"",float32"', "the row is one cell"),
        ('bad,,"((2,), (2,))",float32', "api_name is empty"),
    ],
)
def test_a_bad_row_costs_only_itself(tmp_path, row, cause):
    bad, good = loaded(tmp_path, f"{SHORT_HEADER}{row}\n{GOOD}")
    assert "cases.csv: case bad" in bad.fault and "line 2: " in bad.fault and cause in bad.fault
    assert (good.name, good.obstacle) == ("good", None)


def test_every_row_gets_a_name_that_other_rows_leave_alone(tmp_path):
    unnamed = ',aclnnExp,"((3,), (3,))",float32\n'
    first, again, last = (case.name for case in loaded(tmp_path, SHORT_HEADER + GOOD + GOOD + unnamed))
    assert (first, again) == ("good", "good~2")
    assert [case.name for case in loaded(tmp_path, SHORT_HEADER + unnamed)] == [last]


def test_a_name_may_begin_as_a_comment_does(tmp_path):
    rows = ["# small shapes, and then large ones\n", GOOD.replace("good", "#1"), GOOD.replace("good", "#NAME?")]
    assert [case.name for case in loaded(tmp_path, SHORT_HEADER + "".join(rows))] == ["#1", "#NAME?"]


@pytest.mark.parametrize("part", ["xl/sharedStrings.xml", "xl/worksheets/sheet2.xml"])
def test_a_workbook_is_named_for_what_it_is(tmp_path, part):
    for name, columns in {"cases.xlsx": HEADER, "budget.xlsx": ["item", "price"]}.items():
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as book:
            book.writestr(part, "".join(f"<t>{column}</t>" for column in columns))
    (tmp_path / "~$cases.xlsx").write_text("the lock of an open workbook")
    others = OtherFiles()
    assert [load_cases(path, Selection(), False, others) for path in tmp_path.iterdir()] == [None] * 3
    (note,) = others.notes()
    assert f"{tmp_path / 'cases.xlsx'} is a TTK workbook" in note
    with pytest.raises(CaseFileError, match="as CSV"):
        load_cases(tmp_path / "cases.xlsx", Selection())


def test_a_misspelt_column_is_not_passed_over(tmp_path):
    with pytest.raises(CaseFileError, match='Did you mean "tensor_view_strides"'):
        loaded(tmp_path, SHORT_HEADER.replace("\n", ",tensor_view_stride\n") + GOOD)


@pytest.mark.parametrize(
    "content",
    [
        "id,op,verdict\nmul/0,aclnnMul,pass\n",
        "größe;wert\n1;2\n".encode("latin-1"),
        bytes(range(256)),
        "",
        SHORT_HEADER.replace("\n", ",precision_status\n") + GOOD,
    ],
)
def test_another_csv_in_a_folder_is_left_alone(tmp_path, content):
    assert loaded(tmp_path, content) is None


@pytest.mark.parametrize(
    ("content", "mode"),
    [
        ('testcase_name,op_name,input_shapes,input_dtypes\none,exp,"((2,),)",float32\n', "kernel mode"),
        (SHORT_HEADER + GOOD.replace("aclnnExp", "torch.exp"), "e2e mode"),
    ],
)
def test_the_other_modes_are_named(tmp_path, content, mode):
    (tmp_path / "other.csv").write_text(content)
    file, source = Candidate(tmp_path / "other.csv", named=False), TtkSource()
    assert source.claims(file)
    with pytest.raises(OtherFormatError, match=mode):
        source.cases(file, Selection())
