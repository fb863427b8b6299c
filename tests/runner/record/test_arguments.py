"""A call is written down exactly, once, however the program reaches CANN."""

import json
import os
import shutil
import subprocess

import pytest

from opconform.runner.device.install import Install
from opconform.runner.record.hooks import Catalogue
from opconform.runner.record.library import compile_library
from opconform.runner.record.recording import write_recording
from opconform.runner.record.spool import Limits, Spool

LINKED_PRINTS = f"0.5 1.5 2.5 3.5 4.5 5.5 6.5 7.5 8.5 9.5 -3 200 -70000 {2**64 - 1} {-(2**63)} 1 27 BSND\n"
LINKED_PRINTS += "1.25 5, and no V2\n"
LINKED_PASSES = {
    **{f"f{number}": number + 0.5 for number in range(10)},
    **{"i0": -3, "i1": 200, "i2": -70000, "i3": 2**64 - 1, "i4": -(2**63)},
    **{"flag": True, "dtype": "bfloat16", "text": "BSND", "ints": [-1, 2]},
    **dict.fromkeys(["x", "floats", "bools", "scalars", "missingOptional"]),
    "scalar": {"dtype": "float64", "value": 0.1},
}


def test_a_linked_program_behaves_as_before_and_every_register_is_read(record, install):
    recorded = record([install / "linked"])
    assert recorded.printed == subprocess.check_output(install / "linked", text=True) == LINKED_PRINTS
    assert recorded.case("aclnnEverything")["args"] == LINKED_PASSES
    assert "Recorded 3 distinct calls of 3 operators in recording. They stand for 3 of 3 launches." in recorded.said


def test_a_plug_in_that_alone_links_cann_is_recorded_too(record, install):
    recorded = record([install / "opening", install / "linked.so"])
    assert recorded.printed == LINKED_PRINTS
    assert recorded.case("aclnnTake")["args"]["rows"]["values"] == [1, 2, 3, 4]


def test_the_same_on_aarch64(build_install, tmp_path):
    compiler, emulator = shutil.which("aarch64-linux-gnu-gcc"), shutil.which("qemu-aarch64")
    if not compiler or not emulator:
        pytest.skip("it needs Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user")
    root = build_install(CC=compiler)
    catalogue = Catalogue.of(Install(root, {}))
    library = compile_library([compiler, "-Wall", "-Werror"], catalogue.source_text(), tmp_path)
    spool = Spool(tmp_path, Limits())
    for program in ([root / "linked"], [root / "opening", root / "linked.so"]):
        command = [emulator, "-L", "/usr/aarch64-linux-gnu", "-E", f"LD_PRELOAD={library}", *program]
        printed = subprocess.check_output(command, env=os.environ | {"OPCONFORM_RECORD_SPOOL": tmp_path}, text=True)
        assert printed == LINKED_PRINTS
    write_recording(spool, catalogue, tmp_path, "", has_failed=False)
    (everything,) = json.loads((tmp_path / "aclnnEverything.json").read_text())["cases"]
    (take,) = json.loads((tmp_path / "aclnnTake.json").read_text())["cases"]
    assert (everything["args"], everything["launches"]) == (LINKED_PASSES, 2)
    assert take["args"]["rows"]["values"] == [1, 2, 3, 4]


def test_arrays_lists_and_numbers_that_json_lacks(record):
    recorded = record("""
        from ctypes import c_double, c_float
        scalars = members("ScalarList", [scalar("q", 2**63 - 1), scalar("e", -math.inf), scalar("?", True)])
        arrays = sequence("IntArray", "q", []), sequence("FloatArray", "f", [0.25, math.nan, 3])
        reals = [c_double(0)] * 6
        run("Everything", None, c_float(math.inf), c_double(-0.0), 0, 0, 0, 0, -1, *reals, 0, "模式".encode(),
            c_float(0), 0, c_double(0), make("Scalar", packed("d", [1, -2]), 17), *arrays,
            sequence("BoolArray", "?", [True, False]), scalars, None)
    """)
    args = recorded.case("aclnnEverything")["args"]
    assert (args["f0"], repr(args["f1"]), args["dtype"], args["text"]) == ("inf", "-0.0", -1, "模式")
    assert (args["ints"], args["floats"], args["bools"]) == ([], [0.25, "nan", 3], [True, False])
    assert args["scalar"] == {"dtype": "complex128", "value": "1-2j"}
    assert [(scalar["dtype"], scalar["value"]) for scalar in args["scalars"]] == [
        ("int64", 2**63 - 1),
        ("float16", "-inf"),
        ("bool", True),
    ]


def test_strides_offsets_formats_and_storage_shapes(record):
    recorded = record("""
        ones = lambda: upload("e", [1] * 512)
        look(others=members("TensorList", [
            view("e", ones(), [3, 4], [1, 6], offset=5, storage=[2, 20], format=47),
            view("e", ones(), [16, 20], storage=[2, 1, 16, 16], format=29),
            view("e", ones(), [2, 2], storage=[4], format=99),
            view("e", ones(), [], storage=[1]),
            view("e", 0, [0, 3]),
            None,
        ]))
    """)
    strided, blocked, unnamed, single, empty, null = recorded.case("aclnnLook")["args"]["others"]
    layout = {"strides": [1, 6], "offset": 5, "storage": [2, 20]}
    assert strided == {"dtype": "float16", "shape": [3, 4], "format": "NCL", "layout": layout, "fill": 1}
    assert (blocked["format"], blocked["layout"]["storage"]) == ("FRACTAL_NZ", [2, 1, 16, 16])
    assert (unnamed["format"], unnamed["layout"]["storage"]) == (99, [4])
    assert (single["shape"], single["layout"]) == ([], "flat")
    assert (empty, null) == ({"dtype": "float16", "shape": [0, 3]}, None)


def test_shared_memory_makes_another_call_and_an_address_does_not(record):
    recorded = record("""
        for _ in range(3):
            pool = upload("f", noise(24))
            x = view("f", pool, [8])
            look(x, y=view("f", pool + 32, [8]))
        for _ in range(2):
            look(x, y=view("f", pool + 12, [8]))
        look(x, y=x)
    """)
    apart, overlapping, same = recorded.cases("aclnnLook")
    assert [case["launches"] for case in (apart, overlapping, same)] == [3, 2, 1]
    assert "memory" not in apart["args"]["x"]
    assert [overlapping["args"][name]["memory"] for name in "xy"] == [
        {"name": "shared-1", "at": 0},
        {"name": "shared-1", "at": 12},
    ]
    assert same["args"]["y"] == "x"


def test_an_id_follows_from_the_call_and_not_from_its_data_or_its_turn(record):
    first = record('look(tensor("f", [1, 2])); look(tensor("f", noise(3)))', out="first")
    second = record('look(tensor("f", [7, 8, 9]))', out="second")
    assert second.case("aclnnLook")["id"] == first.cases("aclnnLook")[1]["id"] == "float32-3-6f8f32078c"


def test_a_custom_package_is_recorded_and_each_library_keeps_its_own_function(record):
    recorded = record("""
        x, y, rows = upload("f", [1, 2]), upload("f", [10, 30]), upload("i", [0, 0])
        run("Axpy", view("f", x, [2]), ctypes.c_float(2), view("f", y, [2]), library=CUSTOM)
        print(download("f", y, 2))
        for library in (LIBRARY, CUSTOM):
            run("Shorten", view("i", rows, [2]), library=library)
            print(download("i", rows, 2))
        print(hasattr(LIBRARY, "aclnnAxpy"), hasattr(LIBRARY, "aclnnTakeV2"), hasattr(ctypes.CDLL(None), "aclnnTake"))
    """)
    assert recorded.printed.splitlines() == ["[12.0, 34.0]", "[0, 0]", "[1, 2]", "False False False"]
    assert recorded.case("aclnnAxpy")["args"]["a"] == 2
    assert recorded.case("aclnnShorten")["launches"] == 2
    assert not (recorded.folder / "aclnnCount.json").exists(), "what an operator calls is part of it"


def test_a_repeatable_executor_counts_each_launch_and_follows_new_addresses(record):
    recorded = record("""
        table, rows = upload("f", noise(4)), tensor("i", [0, 0])
        y = tensor("f", [0, 0])
        executor = plan("Take", view("f", table, [4]), rows, y)
        LIBRARY.aclSetAclOpExecutorRepeatable(executor)
        LIBRARY.aclSetTensorAddr(executor, c_uint64(1), rows, c_void_p(upload("i", [3, 1])))
        for _ in range(5):
            launch("Take", executor)
        LIBRARY.aclSetTensorAddr(executor, c_uint64(2), y, c_void_p(table + 8))
        launch("Take", executor)
        LIBRARY.aclDestroyAclOpExecutor(executor)
        LIBRARY.aclDestroyAclOpExecutor(plan("Count", 1, rows))
    """)
    apart, inside = recorded.cases("aclnnTake")
    assert (apart["launches"], apart["args"]["rows"]["values"]) == (5, [3, 1])
    assert (inside["launches"], inside["args"]["y"]["memory"]["at"]) == (1, 8)
    assert not (recorded.folder / "aclnnCount.json").exists(), "it was never launched"


def test_a_shape_that_a_launch_rewrote_is_the_one_passed_on(record):
    recorded = record("""
        for _ in range(2):
            rows = tensor("i", [5, 6, 7])
            run("Shorten", rows)
            look(rows)
    """)
    assert recorded.case("aclnnShorten")["args"]["out"]["shape"] == [3]
    assert recorded.case("aclnnLook")["args"]["x"]["shape"] == [1]


def test_what_cannot_be_replayed_is_listed_with_its_launches(record):
    recorded = record("""
        for _ in range(3):
            run("Fused", b"group_name_0")
            run("Undeclared", 1)
            LIBRARY.HcclAllReduce()
            assert plan("Fail", None, 1) is None
        look(view(13, upload("q", [0]), [1]))
        look(view("f", upload("f", [1, 2]), [2], [-1]))
        look(c_void_p(1234))
    """)
    collective = {"it is a collective, which needs the other ranks": {"launches": 3}}
    assert recorded.left_out("aclnnFused") == recorded.left_out("HcclAllReduce") == collective
    assert recorded.left_out("aclnnFail") == {"CANN refused it with the status 161002": {"calls": 1, "launches": 0}}
    assert "3 launches of aclnnUndeclared: no header" in recorded.said
    for cause in ("the aclDataType 13", "a case file cannot state it", "not made by one of the aclCreate functions"):
        assert any(cause in why for why in recorded.left_out("aclnnLook"))
    assert "They stand for 0 of 12 launches" in recorded.said
