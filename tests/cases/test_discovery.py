"""A file that looks meant as a case file runs, or is named. Other files raise no alarm."""

import json
import os
import shutil

import pytest
from atk_suites import attr, case, tensor

from opconform.cases.discovery import SHIPPED, find_case_files
from opconform.cases.selection import Selection
from opconform.cases.suite import load_suite
from opconform.common.errors import UsageError

OP = "aclnnReplicationPad1d"
CASE = {"id": "a", "args": {"self": {"dtype": "float16", "shape": [8, 33]}, "padding": [1, 2]}}
OURS = {"format": 1, "op": OP, "cases": [CASE]}
ATK = case("ReplicationPad1d", [tensor(shape=[2, 3, 5]), [attr("pad", "int", 2, "attr_tuple")]], id=0)
TEXT = json.dumps(OURS)


def write(path, content=OURS):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def ids_in(*paths):
    return [full_id for _, full_id, _ in load_suite(paths, Selection())]


def complaint(folder):
    with pytest.raises(UsageError) as raised:
        ids_in(folder)
    return str(raised.value)


MEANT = {
    "capitals": {key.title(): value for key, value in OURS.items()},
    "upper case throughout": TEXT.upper(),
    "spaces in keys": {f" {key} ": value for key, value in OURS.items()},
    "full-width keys": {"ｆｏｒｍａｔ": 1, "ｏｐ": OP, "ｃａｓｅｓ": []},
    "every key misspelt": {"fromat": 1, "opp": OP, "csaes": [CASE]},
    "operator": {"operator": OP, "cases": [CASE]},
    "only the operator": {"op": OP},
    "no operator": {"format": "1", "cases": []},
    "a key of run.json": OURS | {"backend": "aclnn"},
    "a key of diff.json": {"format": 1, "op": "Add", "derive": True, "counts": 3},
    "a key of run.json, and no operator": {"format": 1, "backend": "aclnn", "cases": [CASE]},
    "in a list": [OURS],
    "derived, in a list": [{"op": OP, "derive": True}],
    "in an object": {"suite": {"pad": OURS}},
    "only the cases": [CASE],
    "one case": CASE,
    "as a string": json.dumps(TEXT),
    "two in a row": TEXT + "\n" + TEXT,
    "cut short": TEXT[:12],
    "no brace": TEXT[1:],
    "bare keys": TEXT.replace('"format"', "format").replace('"op"', "op").replace('"cases"', "cases"),
    "single quotes": repr(OURS),
    "curly quotes": TEXT.replace('"', "”"),
    "empty": "",
    "not text": TEXT.replace('"a"', '"é!"').encode("latin-1"),
    "an id twice": OURS | {"cases": [CASE, CASE]},
    "ATK, after a null": [None, ATK],
    "ATK, after a heading": [{"version": 2}, "cases", ATK],
    "ATK, in a list": [[ATK]],
    "ATK, in an object": {"cases": [ATK]},
    "ATK, one case": ATK,
    "ATK, capitals": [{key.title(): value for key, value in ATK.items()}],
    "ATK, no inputs": [{"id": 0, "aclnn_name": OP}],
    "ATK, cut short": json.dumps([ATK])[:-9],
    "ATK, an id twice": [ATK, ATK],
}


@pytest.mark.parametrize("kind", MEANT)
def test_a_file_with_a_mistake_is_named(tmp_path, kind):
    assert complaint(write(tmp_path / "odd.json", MEANT[kind]).parent).startswith(f"{tmp_path}/odd.json: ")


def test_an_atk_file_with_no_case_is_named(tmp_path):
    assert "atk_aclnnAdd.json: there are no cases" in complaint(write(tmp_path / "atk_aclnnAdd.json", []).parent)


@pytest.mark.parametrize("content", [OURS, [ATK], f"// 注释\n{TEXT}".encode("utf-16")], ids=["ours", "atk", "utf-16"])
@pytest.mark.parametrize(
    "name", ["a.json5", "a.json.txt", "a.jsonl", "a.josn", "a.jsn", "a.txt", "a", "a.json ", "a。json", ".a.json"]
)
def test_a_case_file_under_a_wrong_name_is_named(tmp_path, name, content):
    assert complaint(write(tmp_path / name, content).parent).startswith(f"{tmp_path}/{name}: this looks like a case")


def test_so_is_one_in_yaml(tmp_path):
    assert "must end in .json" in complaint(write(tmp_path / "a.yaml", f"format: 1\nop: {OP}\nderive: true").parent)


OTHERS = {
    "package.json": {"name": "x", "version": "1.0.0", "scripts": {"test": "jest"}, "format": "module"},
    "tsconfig.json": '{"compilerOptions": {"strict": true} "files": []}',
    "launch.json": {"configurations": [{"args": ["--op", OP]}]},
    "trace.json": {"traceEvents": [{"id": 1, "name": OP, "args": {"Input Dims": [[2]], "op": OP}}]},
    "binary.json": {"op_type": "Add", "op_list": [{"inputs": [{"dtype": "float16", "format": "ND", "shape": [-2]}]}]},
    "empty.json": [],
    "schema.json": (SHIPPED / "schema/case-file.schema.json").read_text(),
    "run.json": {"format": 1, "backend": "aclnn", "cases": {"a.json": "0f"}, "overrides": [{"op": OP, "reason": "x"}]},
    "diff.json": {"format": 1, "counts": {}, "cases": [{"id": "a/a", "op": OP, "class": "broken"}]},
    "mutants.json": [{"fault": "x", "op": OP, "cases": 3, "result": "caught"}],
    "results.jsonl": json.dumps({"id": "a/a", "op": OP, "verdict": "pass"}) + "\n{}\n",
    "log.txt": f"ERROR: expected an object such as {TEXT}",
    "design.yaml": f"aclnn_name: {OP}\napi_type: function\ninputs:\n- ranges: [0, 1]\n",
    "._a.json": b"\0\5\x16\7",
    **dict.fromkeys(["a.json~", "a.json.bak", "a.json.orig", ".a.json.swp", "a.json.disabled"], OURS),
    **dict.fromkeys([".git/a.json", "node_modules/a.json", "README.md"], OURS),
}


def test_other_files_raise_no_alarm(tmp_path):
    for name, content in OTHERS.items():
        write(tmp_path / name, content)
    (tmp_path / "libfoo.so.1").symlink_to("gone")
    (tmp_path / ".#a.json").symlink_to("user@host.1234")
    write(tmp_path / "a.JSON")
    assert ids_in(tmp_path) == ["a/a"]


def test_the_command_names_what_it_drops_and_passes_over_its_own_files(opconform, tmp_path):
    write(tmp_path / "good.json")
    assert opconform("run", ".", out="runs/old").code == 0
    shutil.copytree(tmp_path / "runs/old", tmp_path / "runs/new")
    opconform("diff", "runs/old", "runs/new", "--out=runs/diff")
    assert (tmp_path / "runs/diff/diff.json").is_file()
    write(tmp_path / "capitals.json", MEANT["capitals"])
    write(tmp_path / "a.json5")
    write(tmp_path / ".elsewhere/far.json")
    (tmp_path / "linked").symlink_to(".elsewhere")
    run = opconform("run", ".")
    assert (run.code, set(run.results)) == (4, {"good/a", "far/a"}), run.output
    named = [os.path.split(error.split(":")[0])[1] for error in run.info["load_errors"]]
    assert sorted(named) == ["a.json5", "capitals.json"]


@pytest.mark.parametrize("name", ["a.json", "more", "cases-9.1"])
def test_a_link_to_nothing_is_named(tmp_path, name):
    (tmp_path / name).symlink_to("/unmounted/share")
    assert f"{name}: the link to /unmounted/share cannot be followed" in complaint(tmp_path)


def test_a_pipe_is_named_and_never_read(tmp_path):
    os.mkfifo(tmp_path / "a.json")
    os.mkfifo(tmp_path / "commands")
    assert complaint(tmp_path) == f"{tmp_path}/a.json: it is not an ordinary file"


def test_a_folder_that_cannot_be_read_is_named(tmp_path, monkeypatch):
    """Permissions do not bind root, as whom tests often run."""
    closed, scandir = write(tmp_path / "closed/a.json").parent, os.scandir

    def refusing(folder):
        if folder == closed:
            raise PermissionError(13, "Permission denied")
        return scandir(folder)

    monkeypatch.setattr(os, "scandir", refusing)
    assert complaint(tmp_path) == f"{closed}: the folder cannot be read: Permission denied"


def test_linked_folders_are_followed_once(tmp_path):
    cases = write(tmp_path / "cases/own/near.json").parents[1]
    write(tmp_path / "shared/deep/far.json")
    write(tmp_path / "outside.json")
    links = {"cases/a": "own", "cases/b": "../shared/deep", "cases/c": "../shared", "cases/up": "..", "cases/self": "."}
    for link, target in (links | {"shared/back": "../cases"}).items():
        (tmp_path / link).symlink_to(target)
    assert find_case_files([cases]).prefixes == {cases / "own/near.json": "near", cases / "b/far.json": "far"}
    assert ids_in(cases) == ["near/a", "far/a"]


def test_a_linked_folder_changes_no_id_of_the_others(tmp_path):
    cases = write(tmp_path / "cases/x/y/pad.json").parents[2]
    write(tmp_path / "shared/pad.json")
    (cases / "linked").symlink_to("../shared")
    assert ids_in(cases) == ["pad/a", "linked/pad/a"]


def test_an_id_that_two_files_give_is_named(tmp_path):
    write(tmp_path / "x.json", OURS | {"cases": [CASE | {"id": "y/a"}]})
    write(tmp_path / "x/y.json")
    write(tmp_path / "z/y.json")
    assert f'"x/y/a" is in {tmp_path}/x.json too' in complaint(tmp_path)
