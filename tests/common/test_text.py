import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases.discovery import SHIPPED
from opconform.common.text import read_text, suggest

OPERATORS = [file.stem for file in SHIPPED.glob("aclnn*.json")]
WITH_MARK = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]
WITHOUT_MARK = ["utf-8", "gb18030", "utf-16-le", "utf-16-be"]
FRAMES = ['{"id":"%s"}', 'reason = "%s"\n', "# %s\nformat = 1\n", json.dumps([{"shape": [2, 3]}] * 300) + " // %s"]
WORDS = [
    "边界",
    "一",
    "联通",
    "精度问题，待修复",
    "😀",
    "±1e-5",
    "µ",
    "é",
    "ａｂ",
    "“x”",
    "𠮷",
    "→",
    "Ошибка",
    "coding: latin-1",
]
NOTES = st.lists(
    st.sampled_from(WORDS) | st.characters(exclude_categories=["Cs"], exclude_characters="\0\r"), max_size=8
).map("".join)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("text") / "file"

    def text_of(data):
        path.write_bytes(data)
        return read_text(path, 1 << 20)

    return text_of


def is_utf8(data):
    return data.decode(errors="ignore").encode() == data


@settings(max_examples=300)
@given(frame=st.sampled_from(FRAMES), note=NOTES)
def test_text_comes_back_from_every_accepted_encoding(read, frame, note):
    text = frame % note
    for encoding in WITH_MARK:
        assert read(f"\ufeff{text}".encode(encoding)) == text
    for encoding in WITHOUT_MARK:
        data = text.encode(encoding)
        # Bytes that are valid in both are UTF-8.
        assert read(data) == (data.decode() if encoding == "gb18030" and is_utf8(data) else text)


@pytest.mark.parametrize("text", ["", "1", "[]", "{}\n"])
@pytest.mark.parametrize("encoding", [*WITHOUT_MARK, "utf-8-sig", "utf-16", "utf-32"])
def test_the_shortest_files(read, text, encoding):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", WITHOUT_MARK)
def test_a_file_that_is_nearly_all_chinese(read, encoding):
    text = f'reason = "{"测试用例" * 2000}"\n'
    assert read(text.encode(encoding)) == text


def test_line_ends_become_one_kind(read):
    assert read(b"a\r\nb\rc\n") == "a\nb\nc\n"


@pytest.mark.parametrize("data", ['{"note": "café"}'.encode("latin-1"), b"\x7fELF\2\1\1" + bytes(9), bytes(64)])
def test_other_bytes_are_refused(read, data):
    with pytest.raises(ValueError, match="is not text"):
        read(data)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("aclnnReplicatoinPad1d", "aclnnReplicationPad1d"),
        ("aclnnreplicatonpad2d", "aclnnReplicationPad2d"),
        ("constant_pad_nd", "aclnnConstantPadNd"),
        ("aclnnConstantPad", "aclnnConstantPadNd"),
        ("aclnnSotfmax", "aclnnSoftmax"),
        ("ACLNNGELUU", "aclnnGelu"),
        ("aclnnMlu", "aclnnMul"),
    ],
)
def test_a_slip_gets_its_suggestion(typed, meant):
    assert suggest(typed, OPERATORS) == f' Did you mean "{meant}"?'


@pytest.mark.parametrize("typed", ["Linspace", "InplaceSin", "ForeachSqrt", "Abs", "Topk", "IndexSelect", "Ge", ""])
def test_shared_words_make_nothing_close(typed):
    choices = ["aclnnInplaceOne", "aclnnForeachAddList", "aclnnAdds", "aclnnTanh", "aclnnMaskedSelect", "aclnnLe"]
    assert suggest(f"aclnn{typed}", choices) == ""


def test_that_holds_for_any_names():
    assert suggest("pads/derived/smoke/rank", ["pads/derived/smoke/null"]) == ""
    assert suggest("pads/derived/smoke/nlul", ["pads/derived/smoke/null"]) != ""
    assert suggest("shpae", ["shape", "dtype"]) == ' Did you mean "shape"?'
    assert suggest("reprot", ["repro", "report"]) == ' Did you mean "report"?'
    assert suggest("stride", ["shape", "dtype"]) == ""
