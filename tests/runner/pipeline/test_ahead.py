"""Beginning the next case early, or using more cores, changes no result."""

import time

import msgspec
import pytest

from opconform.cases.loader import load_cases
from opconform.common.cores import use_threads
from opconform.runner.node import host
from opconform.runner.node.declared import selection_for
from opconform.runner.node.device_process import DeviceProcess
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

WRONG, SEGFAULT, EXCEPTION = 64, 1013, 1031
FAULTS = ("fill-exact-repeats", "segfault", "device-exception")


def fill(size, **more):
    return {"args": {"selfRef": {"dtype": "int32", "shape": [size]}, "value": 3}, **more}


def numbered(cases):
    return [{"id": str(number), **case} for number, case in enumerate(cases)]


@pytest.fixture
def run(tmp_path):
    def run(path, announce=lambda cases, number: cases[number + 1 : number + 2], threads=1, timed=False, **options):
        settings = Settings(root=tmp_path, simulate=True, no_cache=True, **options)
        with open_worker(settings) as worker:
            use_threads(threads)
            cases = [(case, case.name, path.name) for case in load_cases(path, selection_for(settings))]
            results = [worker.run(*case, *announce(cases, number)) for number, case in enumerate(cases)]
        return results if timed else [msgspec.structs.replace(result, times={}) for result in results]

    yield run
    use_threads(1)


@pytest.fixture
def sent(monkeypatch):
    """The arena and the size of each request."""
    requests, send = [], DeviceProcess.send

    def note(self, request):
        requests.append((request.arena, request.buffers[0].shape[0]))
        send(self, request)

    monkeypatch.setattr(DeviceProcess, "send", note)
    return requests


def nothing(cases, number):
    return []


def test_faults_fall_on_the_same_cases_and_no_call_is_made_twice(run, case_file, sent):
    refused = {"args": {"selfRef": {"dtype": "int32", "shape": [2] * 9}, "value": 3}, "expect": {"status": "refused"}}
    cases = [fill(1), fill(2), fill(WRONG), fill(3), refused, fill(4), fill(WRONG), fill(SEGFAULT), fill(5), fill(6)]
    file = case_file("aclnnInplaceFillScalar", numbered(cases))
    in_turn, calls = run(file, nothing, sim_fault=FAULTS), list(sent)
    sent.clear()
    assert run(file, sim_fault=FAULTS) == in_turn
    assert [result.verdict for result in in_turn[5:9]] == ["pass", "fail", "crash", "pass"]
    assert [size for _, size in sent] == [size for _, size in calls]
    assert [arena for arena, _ in sent[:4]] == [0, 1, 0, 1]


def test_a_retry_does_not_cost_the_next_case_its_result(run, case_file):
    file = case_file("aclnnInplaceFillScalar", numbered([fill(WRONG), fill(EXCEPTION), fill(5)]))
    found = [(result.verdict, result.retry) for result in run(file, sim_fault=FAULTS, retries=1)]
    assert found == [("fail", "always"), ("crash", "always"), ("pass", None)]


def test_a_case_that_was_announced_and_does_not_come_harms_no_other(run, case_file):
    file = case_file("aclnnInplaceFillScalar", numbered([fill(1), fill(2), fill(SEGFAULT)]))
    results = run(file, lambda cases, number: cases[-1:] if number == 0 else [], sim_fault=FAULTS)
    assert [result.verdict for result in results] == ["pass", "pass", "crash"]


def test_a_case_that_does_not_fit_beside_the_one_before_it_waits_for_its_turn(run, case_file, sent, monkeypatch):
    monkeypatch.setattr(host, "_SMALL", 1000)
    monkeypatch.setattr(host, "available_memory", lambda: 200_000)
    file = case_file("aclnnInplaceFillScalar", numbered([fill(10_001), fill(10_002), fill(3)]))
    assert [result.verdict for result in run(file)] == ["pass"] * 3
    assert sent == [(0, 10_001), (0, 10_002), (1, 3)]


def test_waiting_for_the_next_call_counts_towards_its_own_case(run, case_file, monkeypatch):
    clock, wait, waited = time.perf_counter, DeviceProcess.wait, []
    monkeypatch.setattr(time, "perf_counter", lambda: clock() + sum(waited))
    monkeypatch.setattr(DeviceProcess, "wait", lambda self, limit: waited.append(1000) or wait(self, limit))
    file = case_file("aclnnInplaceFillScalar", numbered([fill(WRONG), fill(5)]))
    wrong, slow = run(file, timed=True, sim_fault=FAULTS)
    assert wrong.times["total"] < 1000 <= slow.times["device"] <= slow.times["total"]


def test_inputs_goldens_and_figures_do_not_depend_on_the_cores(run, case_file):
    def tensor(dtype):
        return {"dtype": dtype, "shape": [3, 370_001]}

    cases = [{"args": {"self": tensor(d), "other": tensor(d), "alpha": 2}} for d in ("float16", "float32", "int8")]
    file = case_file("aclnnAdd", numbered(cases))
    alone = run(file, nothing)
    assert run(file, threads=3) == alone and [result.verdict for result in alone] == ["pass"] * 3
    assert alone[0].metrics.max_abs > 0
