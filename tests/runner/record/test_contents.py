"""What steers addresses is kept exactly, and weights never leave the machine unless they are asked for."""

import json
import math
import struct
from pathlib import Path

import numpy as np
import pytest

from opconform.runner import cli

EXACT = {"values", "file"}


def test_indices_are_read_when_the_stream_has_made_them_and_from_one_launch(record):
    recorded = record("""
        rows = tensor("i", [-5] * 3)
        run("Count", 3, rows)
        run("Take", tensor("f", noise(4)), rows, tensor("f", [0] * 3))
        run("Take", tensor("f", noise(4)), tensor("i", [0, 0, 1]), tensor("f", [0] * 3))
    """)
    take = recorded.case("aclnnTake")
    assert (take["launches"], take["args"]["rows"]["values"]) == (2, [1, 2, 3])


@pytest.mark.parametrize(
    ("shape", "strides", "offset"),
    [
        ([300, 200], [200, 1], 0),
        ([200, 300], [1, 200], 0),
        ([3, 100, 70], [100, 600, 1], 7),
        ([4, 9000], [0, 3], 1),
        ([50, 2, 40], [-80, 1, 2], 50_000),
        ([500, 100], [3, 1], 0),
        ([3, 1, 2], [1, 77, 5], 2),
    ],
)
def test_indices_are_exact_in_any_layout(record, shape, strides, offset):
    recorded = record(f'look(view("q", upload("q", range(60_000)), {shape}, {strides}, {offset}, [60_000]))')
    expected = np.ndarray(shape, "q", np.arange(60_000), 8 * offset, [8 * stride for stride in strides])
    found = recorded.exactly(recorded.case("aclnnLook")["args"]["x"])
    np.testing.assert_array_equal(np.broadcast_to(found, shape), expected)


@pytest.mark.parametrize(
    ("name", "kind", "values", "is_exact"),
    [
        ("x", "?", "[index % 3 == 0 for index in range(N)]", True),
        ("x", "B", "[index % 3 == 0 for index in range(N)]", True),
        ("x", "e", "[-math.inf if index % 3 else 0 for index in range(N)]", True),
        ("x", "i", "[2**31 - 1 if index % 3 else index for index in range(N)]", True),
        ("x", "h", "[index % 999 for index in range(N)]", True),
        ("mask", "B", "[index % 256 for index in range(N)]", True),
        ("x", "f", "noise(N)", False),
        ("x", "f", "[0] * (N - 2) + [0.5, 0.25]", False),
        ("x", "b", "[int(100 * value) for value in noise(N)]", False),
        ("x", "b", "[1 if value > 0 else -1 for value in noise(N)]", False),
        ("x", "i", "[int(2e9 * value) for value in noise(N)]", False),
        ("weight", "i", "[int(8 * value) for value in noise(N)]", False),
        ("y", "q", "[0] * (N - 50) + [int(2e18 * value) for value in noise(50)]", False),
        ("y", "?", "[index % 3 == 0 for index in range(N)]", True),
    ],
)
def test_what_is_kept_exactly(record, name, kind, values, is_exact):
    recorded = record(f'N = 20_000; look({name}=tensor("{kind}", {values}))')
    (tensor,) = filter(None, recorded.case("aclnnLook")["args"].values())
    assert bool(EXACT & tensor.keys()) == is_exact
    assert (recorded.folder / "data").exists() == is_exact


def test_statistics_describe_the_weights_and_give_none_away(record):
    recorded = record('look(tensor("d", [3 + value for value in noise(100_000)] + [math.nan, -math.inf, -1e4]))')
    tensor = recorded.case("aclnnLook")["args"]["x"]
    assert tensor["normal"] == pytest.approx([3, math.sqrt(0.5)], abs=0.02)
    assert tensor["range"] == [2, 4]
    assert [path.name for path in recorded.folder.iterdir()] == ["aclnnLook.json"]


def test_keep_data_keeps_floats_packed_types_and_whole_blocked_storages(record):
    program = """
        look(
            tensor("f", noise(30_000)),
            weight=view(29, upload("B", [0x21, 0x8F]), [2, 2]),
            mask=view("e", upload("e", range(256)), [3, 5], storage=[1, 1, 16, 16], format=29),
            others=members("TensorList", [tensor("f", noise(30_000)), tensor("f", [0.1, math.nan])]),
        )
    """
    recorded = record(program, "--keep-data")
    args = recorded.case("aclnnLook")["args"]
    weights = struct.pack("30000f", *(math.sin(index + 1) for index in range(30_000)))
    assert recorded.exactly(args["x"]).tobytes() == weights
    assert args["others"][0]["file"] == args["x"]["file"]
    assert args["others"][1]["values"] == [float(np.float32(0.1)), "nan"]
    assert args["weight"]["values"] == [[1, 2], [-1, -8]]
    assert recorded.exactly(args["attenMask"]).tolist() == list(range(256))


def test_written_tensors_are_those_that_a_launch_changed_whatever_the_header_says(record):
    recorded = record("""
        run("Take", tensor("f", noise(4)), tensor("i", [1, 2]), tensor("f", [0, 0]))
        run("Put", tensor("f", noise(200_000)), tensor("i", [123_457]), tensor("f", [9]))
        run("Put", tensor("f", [9, 9]), tensor("i", [1]), tensor("f", [9]))
        run("Count", 100, tensor("i", [-7] * 100))
        run("Count", 2, tensor("i", [-7] * 100))
    """)
    assert recorded.case("aclnnTake")["writes"] == ["y"]
    assert [case["writes"] for case in recorded.cases("aclnnPut")] == [["cache"], ["cache"]]
    outputs = {case["args"]["count"]: case["args"]["out"] for case in recorded.cases("aclnnCount")}
    assert outputs[100] == {"dtype": "int32", "shape": [100]}, "with no data it is poisoned"
    assert outputs[2]["fill"] == 0


def test_an_input_that_is_named_as_an_output_keeps_its_statistics(record):
    recorded = record('run("Accrue", tensor("f", noise(90)), tensor("f", noise(90)), False, tensor("f", [0] * 90))')
    args = recorded.case("aclnnAccrue")["args"]
    assert args["output"] == args["gradOutput"]
    assert args["out"] == {"dtype": "float32", "shape": [90]}


def test_a_cache_of_zeros_gets_the_statistics_of_what_is_written_into_it(record):
    recorded = record('run("Put", tensor("f", [0] * 90), tensor("i", [1, 5, 7]), tensor("f", noise(3)))')
    args = recorded.case("aclnnPut")["args"]
    assert args["cache"] == args["values"] | {"shape": [90]}


def test_views_of_one_storage_may_both_be_written_and_an_input_under_an_output_is_not(record):
    recorded = record("""
        fused = upload("f", noise(8))
        run("Swap", view("f", fused, [4], [2], 0, [8]), view("f", fused, [4], [2], 1, [8]))
        run("Take", view("f", fused, [8]), tensor("i", [7]), view("f", fused, [1]))
    """)
    assert recorded.case("aclnnSwap")["writes"] == ["q", "k"]
    assert recorded.case("aclnnTake")["writes"] == ["y"]


def test_an_operator_that_was_never_seen_to_write_may_write_any_tensor(record):
    recorded = record('run("Put", tensor("f", [9, 9]), tensor("i", [1]), tensor("f", [9]))')
    assert recorded.case("aclnnPut")["writes"] == ["cache", "rows", "values"]


def test_a_graph_capture_is_not_disturbed(record):
    recorded = record("""
        LIBRARY.aclmdlRICaptureBegin(None, 0)
        for count in (1, 2):
            look(tensor("i", [1, 2, 3][:count + 1]))
        look(tensor("f", noise(5)))
        LIBRARY.aclmdlRICaptureEnd(None, None)
        look(tensor("i", [4, 5]))
    """)
    read_later, floats = recorded.cases("aclnnLook")
    assert (read_later["launches"], read_later["args"]["x"]["values"]) == (2, [4, 5])
    assert "made up" in floats["note"]
    why = '"x" may steer addresses and was not read, as in a graph capture'
    assert recorded.left_out("aclnnLook") == {why: {"calls": 1, "launches": 1}}


def test_a_fault_that_the_stream_reported_to_the_recorder_still_reaches_the_program(record):
    recorded = record('run("Fail", None, 4); look(); print(wait(), wait())')
    assert recorded.printed == "507035 0\n"
    assert "did not end well" in recorded.case("aclnnFail")["note"]


def test_operators_that_nobody_has_seen_replay_clean_and_a_fault_in_one_blocks(
    record, build_install, install, opconform
):
    record("""
        table, rows = tensor("f", noise(1000)), tensor("i", [0] * 900)
        run("Count", 900, rows)
        run("Count", 2, tensor("i", [0] * 40))
        y = tensor("f", [math.nan] * 900)
        run("Take", table, rows, y)
        run("Put", table, rows, y)
        run("Axpy", y, ctypes.c_float(0.5), tensor("f", noise(900)), library=CUSTOM)
        run("Axpy", y, ctypes.c_float(0.5), y, library=CUSTOM)
        for kind in "fi":
            run("Accrue", tensor("f", noise(9)), tensor("f", noise(9)), kind == "i", tensor(kind, range(9)))
        LIBRARY.HcclAllReduce()
    """)
    for out, root in (("before", install), ("after", build_install("-DFAULTY"))):
        run = opconform("run", "recording", out=out, env={"ASCEND_HOME_PATH": root})
        verdicts = [result["verdict"] for result in run.results.values() if result["op"] != "HcclAllReduce"]
        assert (run.code, verdicts) == (0, ["unjudged"] * 8), run.output
    assert cli.main(["diff", "before", "after", "--out=diff"]) == 1
    cases = json.loads(Path("diff/diff.json").read_text())["cases"]
    blocking = sorted((case["op"], case["class"]) for case in cases if case["blocks"])
    assert blocking == [("aclnnAccrue", "diverged"), ("aclnnAccrue", "diverged"), ("aclnnTake", "diverged")]
