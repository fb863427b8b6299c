"""Installs other than our simulator: a stand-in in C, in CANN's layouts, whole and broken."""

import contextlib
import platform
import shutil
from pathlib import Path

import pytest

from opconform.reports.identity import differences
from opconform.runner.commands.doctor import pairing_line
from opconform.runner.device.install import is_stub
from opconform.runner.device.protocol import NodeError
from opconform.runner.node.card import cards_for
from opconform.runner.node.choose import choose_node
from opconform.runner.options import Settings

PAD = "aclnnReplicationPad1d"


def verdicts(results):
    return {result.verdict for result in results.values()}


def test_an_install_with_only_the_required_functions_is_tested_and_not_marked_simulated(
    stand_ins, jobs, pads, fills, case_file
):
    root = stand_ins.modern()
    small = {"dtype": "float32", "shape": [2, 3]}
    refusals = [
        {"id": "null", "args": {"self": small, "padding": None, "out": small}, "expect": {"status": 161001}},
        {"id": "accepted", "args": {"self": small, "padding": [1, 1]}, "expect": {"status": "refused"}},
    ]
    files = (pads, fills([4]), case_file(PAD, refusals, "refusals.json"))
    code, output = jobs.call(*files, env={"ASCEND_HOME_PATH": root, "SOC": "Ascend999"})
    info, results = jobs.info(), jobs.results()
    others = {name: result["verdict"] for name, result in results.items() if result["verdict"] != "pass"}
    assert (code, len(results), others) == (1, 7, {"fills/0-4": "skip", "refusals/accepted": "fail"})
    assert (info["simulated"], info["soc"], info["cann"]) == (False, "Ascend999", None)
    assert Path(info["libraries"][PAD]).samefile(root / "lib64/libopapi_math.so")
    assert "SIMULATED" not in output
    assert "The SoC Ascend999 is unknown" in output and "CANN (no version) is unknown" in output


def test_an_install_that_neither_counts_nor_names_its_devices_has_one(stand_ins, cann, run_cases, pads):
    stand_ins.place("bare_runtime", cann / "lib64/libacl_rt.so")
    assert verdicts(run_cases(pads, simulate=False)) == {"pass"}


def test_the_layout_of_8_1(stand_ins, monkeypatch, run_cases, pads, describe_run):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(stand_ins.of_8_1()))
    assert verdicts(run_cases(pads, simulate=False)) == {"pass"}
    info = describe_run()
    assert (info.cann, info.simulated) == ("8.1.RC1", False)
    assert any("CANN 8.1.RC1 is unknown" in note for note in info.notes)


def test_a_known_release_and_soc_need_no_note(cann, describe_run):
    info = describe_run()
    assert (info.cann, info.product, info.notes) == ("9.0.0", "A2", [])


def test_installs_without_a_version_are_told_apart(stand_ins, monkeypatch, describe_run):
    infos = []
    for name in ("one", "other"):
        monkeypatch.setenv("ASCEND_HOME_PATH", str(stand_ins.modern(name)))
        infos.append(describe_run())
    assert "the CANN install" in str(differences(*infos, same_shard=True))


@pytest.mark.parametrize(
    ("variable", "priority", "verdict"),
    [
        ([], "wrong,right", "fail"),
        ([], "absent, right, wrong", "pass"),
        (["wrong", "right"], "right", "fail"),
        (["absent", "right"], "wrong", "pass"),
    ],
)
def test_custom_packages_come_first_and_in_order(
    cann, stand_ins, monkeypatch, run_cases, pads, variable, priority, verdict
):
    vendors = cann / "opp/vendors"
    stand_ins.place("custom", vendors / "right/op_api/lib/libcust_opapi.so")
    stand_ins.place("wrong_custom", vendors / "wrong/op_api/lib/libcust_opapi.so")
    stand_ins.write(vendors / "config.ini", f"load_priority={priority}\n")
    monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", ":".join(str(vendors / name) for name in variable))
    assert verdicts(run_cases(pads, simulate=False)) == {verdict}


def empty_folder(cann, stand_ins):
    shutil.rmtree(cann)
    cann.mkdir()
    return {}, [str(cann), "not a usable CANN install"]


def only_stubs(cann, stand_ins):
    (cann / "lib64/libacl_rt.so").unlink()
    return {}, ["link-only stub", str(stand_ins.place("stub", cann / "devlib/libacl_rt.so"))]


def linked_to_stub(cann, stand_ins):
    stub = stand_ins.place("stub", cann / f"devlib/linux/{platform.machine()}/libacl_rt.so")
    (cann / "lib64/libacl_rt.so").unlink()
    (cann / "lib64/libacl_rt.so").symlink_to(stub)
    return {}, [f"{stub} is a link-only stub"]


def two_installs(cann, stand_ins):
    earlier = stand_ins.modern("earlier", "8.5.0")
    return {"LD_LIBRARY_PATH": earlier / "lib64"}, ["different CANN installs", f"{cann} (", f"{earlier} ("]


def no_driver(cann, stand_ins):
    (cann / "lib64/libacl_rt_impl.so").unlink()
    return {}, ["libacl_rt_impl.so", "Is the driver installed"]


def no_operators(cann, stand_ins):
    (cann / "lib64/libopapi_math.so").unlink()
    return {}, ["no operator library"]


def damaged_package(cann, stand_ins):
    stand_ins.write(cann / "vendor/op_api/lib/libcust_opapi.so", "cut short")
    return {"ASCEND_CUSTOM_OPP_PATH": cann / "vendor"}, ["libcust_opapi.so cannot be loaded"]


def no_cards(cann, stand_ins):
    return {"CARDS": 0}, ["finds no NPU"]


@pytest.mark.parametrize(
    "damage",
    [empty_folder, only_stubs, linked_to_stub, two_installs, no_driver, no_operators, damaged_package, no_cards],
)
def test_a_broken_install_is_explained_by_a_run_and_by_the_doctor(
    cann, stand_ins, monkeypatch, describe_run, doctor, damage
):
    variables, expected = damage(cann, stand_ins)
    for name, value in variables.items():
        monkeypatch.setenv(name, str(value))
    with pytest.raises(NodeError) as refusal:
        describe_run()
    code, output = doctor()
    assert code == 4
    for words in expected:
        assert words in str(refusal.value) and words in output


@pytest.mark.parametrize(
    ("damage", "workers"), [(empty_folder, "-n0"), (empty_folder, "-n2"), (two_installs, "-n1"), (only_stubs, "-nauto")]
)
def test_a_broken_install_gets_one_message_and_exit_4(cann, stand_ins, jobs, pads, damage, workers):
    variables, expected = damage(cann, stand_ins)
    code, output = jobs.call(pads, workers, env={"ASCEND_HOME_PATH": cann, **variables})
    assert (code, output.count("ERROR"), output.count(expected[0])) == (4, 1, 1), output
    assert not (jobs.folder / "night").exists()


def test_an_install_may_lie_in_a_folder_called_stub():
    assert not is_stub(Path("/opt/stub/lib64/libascendcl.so"))
    assert is_stub(Path("/opt/cann/lib64/stub/libascendcl.so"))


@pytest.mark.parametrize("sickness", ["CLOSED_CARDS", "DEADLY_CARDS"])
def test_a_card_that_cannot_be_opened_is_left_out(cann, monkeypatch, run_cases, pads, sickness):
    monkeypatch.setenv("CARDS", "2")
    monkeypatch.setenv(sickness, "0")
    assert {(result.verdict, result.card) for result in run_cases(pads, simulate=False).values()} == {("pass", 1)}


def test_the_only_operator_of_an_install_cannot_make_its_card_look_sick(cann, monkeypatch, run_cases, pads):
    monkeypatch.setenv("CRASH", "1")
    assert verdicts(run_cases(pads, simulate=False, smallest=1)) == {"crash"}


@pytest.mark.parametrize(("wrong", "outcome"), [("0", ("pass", 1)), ("0,1", ("fail", 0))])
def test_wrong_values_are_blamed_on_a_card_only_if_another_does_better(
    cann, stand_ins, monkeypatch, run_cases, pads, wrong, outcome
):
    stand_ins.place("second_operator", cann / "lib64/libopapi_nn.so")
    monkeypatch.setenv("CARDS", "2")
    monkeypatch.setenv("WRONG_CARDS", wrong)
    assert {(result.verdict, result.card) for result in run_cases(pads, simulate=False).values()} == {outcome}


def test_an_upgrade_in_the_middle_of_a_run_stops_it(cann, stand_ins):
    settings = Settings()
    with contextlib.closing(cards_for(settings, choose_node(settings))) as cards:
        assert cards.hello().cann == "9.0.0"
        stand_ins.write(cann / "share/info/runtime/version.info", "Version=9.1.0\n")
        cards.stop()
        with pytest.raises(NodeError, match=r"CANN was 9\.0\.0, and is now 9\.1\.0"):
            cards.process()


def test_the_doctor_checks_each_card(cann, monkeypatch, doctor):
    monkeypatch.setenv("CARDS", "4")
    code, output = doctor()
    assert (code, output.count("gives the right values")) == (0, 4), output
    assert "The node is healthy" in output and "9.0.0" in output

    for name, value in {"WRONG_CARDS": 1, "CLOSED_CARDS": 2, "DEADLY_CARDS": 3}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "0,3,5,7")
    code, output = doctor()
    problems = [line for line in output.splitlines() if line.startswith("PROBLEM")]
    assert code == 4
    expected = [("card 1 (device 3)", "wrong values"), ("card 2 (device 5)", "507033"), ("card 3", "SIGSEGV")]
    for line, (card, cause) in zip(problems, expected, strict=True):
        assert card in line and cause in line
    assert "npu-smi" in output


def test_the_doctor_sees_missing_and_foreign_kernels_and_stubs_on_the_path(cann, stand_ins, monkeypatch, doctor):
    monkeypatch.setenv("NO_KERNELS", "1")
    monkeypatch.setenv("ASCEND_OPP_PATH", str(stand_ins.modern("earlier") / "opp"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_ins.place("stub", cann / "devlib/libacl_rt.so").parent))
    code, output = doctor()
    assert code == 4
    for words in ("561112", "the kernels come from another install", "holds link-only stubs"):
        assert words in output


def test_the_doctor_on_the_simulator(monkeypatch, doctor):
    code, output = doctor("--simulate", "--sim-soc=950", "--sim-cann=9.0")
    assert code == 0 and "SIMULATED" in output and "Ascend950" in output and "No NPU was checked" in output
    monkeypatch.setenv("OPCONFORM_SIM_SICK", "0")
    code, output = doctor("--simulate")
    assert code == 4 and "507054" in output


@pytest.mark.parametrize(
    ("torch", "torch_npu", "needed", "level"),
    [
        ("2.7.1+cpu", "2.7.1.post2", True, "ok"),
        ("2.9.0", "2.9.0rc1", True, "ok"),
        ("2.9.0", None, False, "ok"),
        ("2.9.0", None, True, "PROBLEM"),
        ("2.9.0", "2.7.1", False, "warning"),
        ("2.7.0", "2.7.1", True, "PROBLEM"),
    ],
)
def test_the_pairing_of_torch_and_torch_npu(torch, torch_npu, needed, level):
    assert pairing_line(torch, torch_npu, needed).level == level
