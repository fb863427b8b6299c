import os
import sys

import pytest

from opconform.common.errors import UsageError
from opconform.common.files import import_file, read_python, read_toml


@pytest.fixture(autouse=True)
def _own_modules():
    yield
    for name in ("users_file", "users_neighbour"):
        sys.modules.pop(name, None)


def test_a_file_imports_its_neighbours_and_leaves_the_path_as_it_was(tmp_path):
    (tmp_path / "users_neighbour.py").write_text("VALUE = 3")
    (tmp_path / "own.py").write_text("from users_neighbour import VALUE")
    before = list(sys.path)
    assert import_file(tmp_path / "own.py", "users_file").VALUE == 3
    assert sys.path == before


def test_an_edit_shows_though_the_size_and_the_time_are_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    file = tmp_path / "own.py"
    for value in (1, 2):
        file.write_text(f"VALUE = {value}")
        os.utime(file, (1_700_000_000, 1_700_000_000))
        assert value == import_file(file, "users_file").VALUE


def test_source_with_comments_in_gbk_can_be_searched(tmp_path):
    (tmp_path / "own.py").write_bytes("# 测试\nimport atk\n".encode("gbk"))
    assert "\nimport atk\n" in read_python(tmp_path / "own.py")


def test_only_python_is_imported(tmp_path):
    with pytest.raises(UsageError, match=r"own\.txt: an executor must be a \.py file"):
        import_file(tmp_path / "own.txt", "users_file")


def test_toml_is_read_as_windows_saves_it(tmp_path):
    (tmp_path / "a.toml").write_bytes('reason = "精度"\r\n'.encode("utf-16"))
    assert read_toml(tmp_path / "a.toml") == {"reason": "精度"}


def test_bad_toml_names_the_file_the_line_and_the_cause(tmp_path):
    (tmp_path / "a.toml").write_text("format = 1\nreason = “slow”\n", encoding="utf-8")
    with pytest.raises(UsageError, match=r"a\.toml is not valid TOML: .*line 2.*reason = “slow”.*full-width"):
        read_toml(tmp_path / "a.toml")
