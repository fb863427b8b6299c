"""The device's own clock and its own time limit, both of which an install may lack."""

import json

import pytest


@pytest.fixture
def timed_pad(cann, stand_ins, monkeypatch, run_cases, pads):
    stand_ins.place("timed_runtime", cann / "lib64/libacl_rt.so")

    def run(**variables):
        for name, value in {"MILLISECONDS": "250", **variables}.items():
            monkeypatch.setenv(name, value)
        (result,) = run_cases(pads, simulate=False, smallest=1).values()
        return result.verdict, result.times.get("kernel")

    return run


def test_the_shorter_launch_counts(timed_pad):
    assert timed_pad() == ("pass", 0.25)


@pytest.mark.parametrize("function", ["aclrtCreateEvent", "aclrtRecordEvent", "aclrtEventElapsedTime"])
def test_events_that_fail_cost_only_the_time(timed_pad, function):
    assert timed_pad(FAILING=function) == ("pass", None)


@pytest.mark.parametrize("milliseconds", ["nan", "inf", "-1"])
def test_a_time_that_cannot_be_is_left_out(timed_pad, milliseconds):
    assert timed_pad(MILLISECONDS=milliseconds) == ("pass", None)


def test_the_devices_time_limit_is_raised_where_it_can_be(timed_pad):
    assert timed_pad(SLOW="1")[0] == "pass"
    assert timed_pad(SLOW="1", FAILING="aclrtSetOpExecuteTimeOut")[0] == "timeout"


def test_the_simulator_times_its_kernels_and_no_event_is_left(monkeypatch, run_cases, fills, tmp_path):
    monkeypatch.setenv("OPCONFORM_SIM_STATS", str(tmp_path / "stats"))
    (result,) = run_cases(fills([1000])).values()
    stats = json.loads((tmp_path / "stats").read_text())
    assert 0 < result.times["kernel"] <= stats["kernel_seconds"] / 2 + 1e-6
    assert (stats["leaked"], stats["double_freed"]) == ({}, {})
