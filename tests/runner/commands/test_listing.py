import argparse
import json

import pytest
from atk_suites import attr, case, golden, tensor, write_suite

from opconform.common.errors import UsageError
from opconform.runner.commands import listing

X = {"dtype": "float32", "shape": [4]}
PROTOTYPE = (
    "aclnnStatus aclnn{}GetWorkspaceSize(const aclTensor* self, aclTensor* out, "
    "uint64_t* workspaceSize, aclOpExecutor** executor)"
)


def listed(*words):
    parser = argparse.ArgumentParser()
    listing.add_arguments(parser)
    return listing.main(parser.parse_args(list(map(str, words))))


@pytest.fixture
def suite(tmp_path):
    for name in ("Exp", "Mine"):
        recorded = {"id": "a", "launches": 40, "args": {"self": X, "out": X}, "writes": ["out"]}
        content = {"format": 1, "op": f"aclnn{name}", "prototype": PROTOTYPE.format(name), "cases": [recorded]}
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    late = {"id": "a", "tier": "nightly", "args": {"self": X}}
    (tmp_path / "late.json").write_text(json.dumps({"format": 1, "op": "aclnnSqrt", "cases": [late]}))
    pad = case("ReplicationPad1d", [tensor(shape=[2, 3, 5]), [attr("pad", "int", 2, "attr_tuple")]])
    write_suite(tmp_path, [pad, case("Other", [tensor()]), case("Other", [tensor()], dist_api_type="x")], stem="plain")
    unnamed = [case("", [tensor()], f"fused_{number}", api_type="fused") for number in range(3)]
    write_suite(tmp_path / "own", unnamed, golden("fused", "return x"))
    return tmp_path


def test_a_folder_is_described_and_not_the_shipped_suite(suite, capsys):
    assert listed(suite, "--json") == 0
    printed = capsys.readouterr()
    rows = {row["op"]: row for row in json.loads(printed.out)}
    assert {op: (row["cases"], row["goldens"], row["launches"]) for op, row in rows.items()} == {
        "aclnnExp": (1, {"contract": 1}, 40),
        "aclnnMine": (1, {"none": 1}, 40),
        "aclnnOther": (2, {"torch": 1, "skipped": 1}, None),
        "aclnnReplicationPad1d": (1, {"contract": 1}, None),
        "fused": (3, {"suite": 3}, None),
    }
    assert rows["aclnnExp"]["coverage"]["dtypes"]["covered"] == ["float32"]
    assert "late.json" in printed.err and "--tier nightly" in printed.err


def test_so_is_a_ttk_file(tmp_path, capsys):
    lines = [f"{op},{op},\"((5,), (5,))\",\"('float16', 'float16')\"" for op in ("aclnnExp", "aclnnOdd")]
    (tmp_path / "rows.csv").write_text("\n".join(["testcase_name,api_name,tensor_view_shapes,tensor_dtypes", *lines]))
    assert listed(tmp_path, "--json") == 0
    goldens = {row["op"]: row["goldens"] for row in json.loads(capsys.readouterr().out)}
    assert goldens == {"aclnnExp": {"contract": 1}, "aclnnOdd": {"none": 1}}


def test_op_takes_operators_with_no_contract_or_no_case(suite, capsys):
    assert listed(suite, "--op=mine", "--op=Add") == 0
    out = capsys.readouterr().out
    assert [line.split()[0] for line in out.splitlines()[1:3]] == ["aclnnMine", "aclnnAdd"]
    assert "aclnnMine has no contract" in out and "1 case in 1 file, for 2 operators, 1 with a contract" in out
    with pytest.raises(UsageError, match="--op: unknown operator"):
        listed(suite, "--op=Nowhere")


def test_a_broken_file_does_not_hide_the_others(suite, capsys):
    (suite / "broken.json").write_text('{"format": 1, "op": ')
    with pytest.raises(UsageError, match=r"broken\.json: line 1"):
        listed(suite)
    assert "8 cases in 4 files, for 5 operators" in capsys.readouterr().out


def test_a_folder_with_no_suite_says_so(tmp_path):
    with pytest.raises(UsageError, match="there is no case file"):
        listed(tmp_path)


@pytest.fixture
def custom_package(tmp_path, monkeypatch):
    (tmp_path / "op_api/include").mkdir(parents=True)
    declarations = [f"{PROTOTYPE.format(name)};\n" for name in ("Exp", "MyTanh", "Odd")]
    (tmp_path / "op_api/include/aclnn_mine.h").write_text("".join(declarations))
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", str(tmp_path))


def test_the_installs_operators_with_no_contract_are_named(custom_package, capsys):
    assert listed("--no-contract", "--json") == 0
    families = {row["op"]: row["family"] for row in json.loads(capsys.readouterr().out)}
    assert (families["aclnnMyTanh"], families["aclnnOdd"], "aclnnExp" in families) == ("unary", "unclassified", False)
    assert listed("--no-contract") == 0
    out = capsys.readouterr().out
    assert f"no contract for {len(families)} of the" in out and "  unclassified: aclnnOdd" in out


def test_the_shipped_suite_is_listed_though_cann_is_broken(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    monkeypatch.setattr("opconform.cases.native.load.selected_cases", lambda *_: [])  # all of them take seconds
    assert listed() == 0
    out = capsys.readouterr().out
    assert "aclnnExp" in out and "could not be listed" in out and str(tmp_path) in out
