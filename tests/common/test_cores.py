import os
import threading
import time

import pytest

from opconform.common import cores
from opconform.common.cores import in_order, usable_cores, use_threads


@pytest.fixture(autouse=True)
def _one_thread_afterwards():
    yield
    use_threads(1)


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_outcomes_keep_their_order_also_when_nested(threads):
    use_threads(threads)

    def triangle(number):
        time.sleep(number % 3 / 1000)
        return sum(in_order(int, range(number + 1)))

    assert list(in_order(triangle, range(30))) == [number * (number + 1) // 2 for number in range(30)]


def test_items_are_worked_on_at_once_by_prepared_threads():
    prepared, meeting = set(), threading.Barrier(3, timeout=30)
    use_threads(3, lambda: prepared.add(threading.get_ident()))

    def meet(_):
        meeting.wait()
        return threading.get_ident()

    assert set(in_order(meet, range(3))) == prepared
    assert len(prepared) == 3


def test_the_first_error_in_order_is_raised_and_no_work_outlives_it():
    use_threads(4)
    begun, ended = [], []

    def work(number):
        begun.append(number)
        time.sleep(0.02 if number in (2, 5) else 0)
        ended.append(number)
        if number in (2, 3):
            raise ValueError(number)

    with pytest.raises(ValueError, match="2"):
        list(in_order(work, range(1000)))
    assert sorted(begun) == sorted(ended)
    assert len(begun) < 20


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, 24),
        ({"cpu.max": "max 100000\n"}, 24),
        ({"cpu.max": "350000 100000\n"}, 3),
        ({"cpu.max": "50000 100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 24),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_a_containers_quota_limits_the_cores(tmp_path, monkeypatch, files, expected):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(cores, "_CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(24)))
    assert usable_cores() == expected
