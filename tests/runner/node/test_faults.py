"""Kernels that crash or hang, cards that are sick, and memory that runs out."""

import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import tracemalloc

import pytest

from opconform.cases.loader import load_cases
from opconform.runner.node import host
from opconform.runner.node.device_process import DeviceProcess
from opconform.runner.options import Settings
from opconform.runner.pipeline.worker import open_worker

SEGFAULT, ABORT, HANG, EXCEPTION = 1013, 1019, 1021, 1031
TRIGGERS = "--sim-fault=segfault,abort,hang,device-exception"
SIGNS = {
    SEGFAULT: ("crash", "SIGSEGV", "simulated segfault"),
    ABORT: ("crash", "SIGABRT", "simulated abort"),
    HANG: ("timeout", "no answer within 6 s"),
    EXCEPTION: ("crash", "507035", "CANN says: EZ9999"),
}


def test_50_faults_among_1000_cases_cost_only_themselves_with_one_worker_and_with_four(jobs, fills):
    sizes = [*range(1, 951), *[SEGFAULT, ABORT, EXCEPTION] * 16, HANG, HANG]
    random.Random(0).shuffle(sizes)
    file, stats, nights = fills(sizes), jobs.folder / "stats", []
    for workers, cards in (("-n0", {0}), ("-nauto", {0, 1, 2, 3})):
        node = {"OPCONFORM_SIM_DEVICES": 8, "ASCEND_RT_VISIBLE_DEVICES": "1,2,5,7", "OPCONFORM_SIM_STATS": stats}
        code, output = jobs.call(file, TRIGGERS, "--timeout=6", workers, env=node)
        results = jobs.results()
        assert (code, len(results), jobs.info()["complete"], jobs.info()["notes"]) == (1, 1000, True, []), output
        for position, size in enumerate(sizes):
            result, (verdict, *signs) = results[f"fills/{position}-{size}"], SIGNS.get(size, ["pass"])
            assert result["verdict"] == verdict, result
            assert all(sign in result["findings"][0]["message"] for sign in signs), result
        assert {result["card"] for result in results.values()} == cards
        nights.append({name: (result["verdict"], result["digests"]) for name, result in results.items()})
        (jobs.folder / "night").rename(jobs.folder / workers)
    assert nights[0] == nights[1]
    ends = [json.loads(line) for line in stats.read_text().splitlines()]
    assert sum(end["launches"] for end in ends) and not any(end["leaked"] or end["double_freed"] for end in ends)
    jobs.wait_for(lambda: not jobs.alive())


def test_a_sick_card_is_left_out_and_the_run_says_so(jobs, fills):
    node = {"OPCONFORM_SIM_DEVICES": 6, "ASCEND_RT_VISIBLE_DEVICES": "2,5", "OPCONFORM_SIM_SICK": 2}
    code, output = jobs.call(fills([1, 2, 3]), env=node)
    assert (code, [result["card"] for result in jobs.results().values()]) == (0, [1, 1, 1])
    (note,) = jobs.info()["notes"]
    assert "card 0 (device 2) was left out" in note and "507054" in note and note in output


def test_with_no_healthy_card_the_node_is_blamed(jobs, fills):
    code, output = jobs.call(fills([1, 2, 3]), env={"OPCONFORM_SIM_SICK": 0})
    assert (code, jobs.results(), jobs.info()["complete"]) == (4, {}, False)
    assert "no card passes a trivial check" in output


@pytest.mark.parametrize(
    ("cards", "faulty", "label"), [("1", "0", "always"), ("2", "0,1", "always"), ("2", "0", "only_on_card")]
)
def test_retries_label_a_failure_and_never_clear_it(monkeypatch, run_cases, pads, cards, faulty, label):
    monkeypatch.setenv("OPCONFORM_SIM_DEVICES", cards)
    monkeypatch.setenv("OPCONFORM_SIM_FAULT_CARDS", faulty)
    (result,) = run_cases(pads, sim_fault=("tail-unwritten",), retries=1, smallest=1).values()
    assert (result.verdict, result.retry, result.card) == ("fail", label, 0)


@pytest.fixture
def worker_and_case(tmp_path, fills):
    settings = Settings(root=tmp_path, simulate=True, no_cache=True, retries=1)
    with open_worker(settings) as worker:
        yield worker, load_cases(fills([5]), settings.selection())[0]


def strike_during_next_call(worker, number):
    pid = worker.cards.process().pid
    os.kill(pid, signal.SIGSTOP)

    def strike():
        os.kill(pid, number)
        os.kill(pid, signal.SIGCONT)

    threading.Timer(0.3, strike).start()


def test_a_crash_that_does_not_come_again_is_still_a_crash(worker_and_case):
    worker, case = worker_and_case
    assert worker.run(case, "first", "").verdict == "pass"
    strike_during_next_call(worker, signal.SIGSEGV)
    result = worker.run(case, "second", "")
    assert (result.verdict, result.retry, result.signal) == ("crash", "sometimes", "SIGSEGV")


def test_the_out_of_memory_killer_and_a_death_between_calls_are_not_blamed_on_the_operator(worker_and_case):
    worker, case = worker_and_case
    strike_during_next_call(worker, signal.SIGKILL)
    assert worker.run(case, "killed", "").verdict == "pass"
    idle = worker.cards.process().pid
    os.kill(idle, signal.SIGSEGV)
    os.waitid(os.P_PID, idle, os.WEXITED | os.WNOWAIT)
    assert worker.run(case, "after", "").verdict == "pass"


def test_a_lack_of_memory_skips_the_case_and_allocates_nothing(monkeypatch, run_cases, fills):
    monkeypatch.setenv("OPCONFORM_SIM_MEMORY", str(1 << 20))
    tracemalloc.start()
    results = run_cases(fills([1 << 19, 1 << 45, 8]))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    found = [(result.verdict, *(finding.kind for finding in result.findings)) for result in results.values()]
    assert found == [("skip", "out_of_memory"), ("skip", "too_large"), ("pass",)]
    assert peak < 256 << 20


def test_the_default_timeout_grows_with_the_case(monkeypatch, run_cases, fills):
    allowed, receive = [], DeviceProcess.receive
    monkeypatch.setattr(DeviceProcess, "receive", lambda self, limit: allowed.append(limit) or receive(self, limit))
    run_cases(fills([1, 5_000_000]))
    assert allowed == [60, 62]


HOLDER = """
import sys
from opconform.runner.node import host
host.available_memory = lambda: 10 << 30
with host.memory_for(6 << 30, 2):
    print(flush=True)
    sys.stdin.read()
"""


def test_a_case_that_claims_memory_twice_does_not_wait_for_itself(monkeypatch, tmp_path):
    """An ATK case claims for its inputs, and again once it knows its outputs."""
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(host, "available_memory", lambda: 10 << 30)
    monkeypatch.setattr(host.time, "sleep", lambda _: pytest.fail("it waits"))
    with host.memory_for(6 << 30, 1), host.memory_for(6 << 30, 1):
        with pytest.raises(host.NoMemoryError, match="are free"), host.memory_for(12 << 30, 1):
            pass
        with pytest.raises(host.NoMemoryError, match="other cases"), host.memory_for(6 << 30, 1, waits=False):
            pass


def test_large_cases_wait_for_each_other_even_if_one_is_killed(monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(host, "available_memory", lambda: 10 << 30)
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        holder.stdout.readline()
        with host.memory_for(2 << 30, 2):
            assert holder.poll() is None
        killed = threading.Event()
        threading.Timer(0.5, lambda: (killed.set(), holder.kill())).start()
        with host.memory_for(6 << 30, 2):
            assert killed.is_set()
