"""Which of an install's libraries supplies an operator. The legacy stand-in gives wrong values."""

import os
import subprocess
from pathlib import Path

import jinja2
import pytest

from opconform.runner import triage
from opconform.runner.device.install import Install

IN_ORDER = ["math", "nn", "cv", "transformer", "oam", "brand_new", "zebra", "legacy"]


@pytest.fixture
def pad(run_cases, pads):
    def run():
        (result,) = run_cases(pads, simulate=False, smallest=1).values()
        return result

    return run


def test_the_run_and_a_bug_reports_program_search_in_canns_order(cann):
    for name in ("libopapi.so", *(f"libopapi_{repository}.so" for repository in IN_ORDER)):
        (cann / "lib64" / name).touch()
    install, expected = Install(cann, {}), [*(f"libopapi_{repository}.so" for repository in IN_ORDER), "libopapi.so"]
    assert [path.name for path in (*install.repository_libraries(), *install.older_libraries())] == expected
    script = jinja2.Template(Path(triage.__file__).with_name("templates").joinpath("build.sh.j2").read_text())
    words = subprocess.check_output(
        ["sh", "-c", script.render(operators=["aclnnAbs"])], env=os.environ | {"CXX": "echo"}
    )
    assert [Path(word).name for word in words.decode().split() if "libopapi" in word] == expected


@pytest.mark.parametrize("right", ["math", "nn", "zebra"])
def test_the_legacy_library_comes_last_even_where_the_first_one_links_it(cann, stand_ins, pad, doctor, right):
    stand_ins.place("wrong_legacy", cann / "lib64/libopapi_legacy.so")
    stand_ins.place("needs_legacy", cann / "lib64/libopapi_math.so")
    stand_ins.place("operator", cann / f"lib64/libopapi_{right}.so")
    assert pad().verdict == "pass"
    code, output = doctor()
    assert code == 0 and f"libopapi_{right}.so and libopapi_legacy.so both define aclnnReplicationPad1d" in output


@pytest.mark.parametrize("name", ["libopapi_legacy.so", "libopapi.so", "libaclnn_math.so"])
def test_an_operator_that_only_an_older_library_has_is_tested(cann, stand_ins, pad, name):
    stand_ins.place("second_operator", cann / "lib64/libopapi_math.so")
    stand_ins.place("custom", cann / "lib64" / name)
    assert pad().verdict == "pass"


def test_a_library_that_does_not_load_costs_the_others_nothing(cann, stand_ins, pad, describe_run):
    stand_ins.write(cann / "lib64/libopapi_cv.so", "cut short")
    assert pad().verdict == "pass"
    (note,) = describe_run().notes
    assert "libopapi_cv.so cannot be loaded" in note


def test_an_operator_whose_library_does_not_load_is_an_error_and_has_no_stand_in(cann, stand_ins, pad):
    own = cann / "lib64/libopapi_math.so"
    own.write_bytes(b"\0" + own.read_bytes()[1:])
    stand_ins.place("custom", cann / "lib64/libopapi_legacy.so")
    result = pad()
    assert result.verdict == "error" and "libopapi_math.so cannot be loaded" in result.findings[0].message


def test_a_node_none_of_whose_libraries_loads_is_broken(cann, stand_ins, doctor):
    stand_ins.write(cann / "lib64/libopapi_math.so", "cut short")
    code, output = doctor()
    assert code == 4 and "libopapi_math.so cannot be loaded" in output
