"""The runtime is as strict as hardware, and its helper process is tidy."""

import contextlib
import ctypes as c
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from sim_harness import SIZE, Killed, P, S, T, in_child, int64s, simulated, zeros

FILL = "InplaceFillScalar"


def planned_fill(cann, pointer, count=4, value=1.0):
    handles = cann.tensor(T(np.float32(0), (count,), storage_shape=(count,)), pointer), cann.scalar(S(value))
    status, _, executor = cann.plan(FILL, *handles)
    assert status == 0
    return executor, *handles


def helpers():
    children = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(path.read_text().rpartition(") ")[2].split()[1]) == os.getpid():
                children.append(int(path.parent.name))
    return children


def test_device_memory_cannot_be_read_from_the_host():
    with pytest.raises(Killed, match=str(int(signal.SIGSEGV))):
        in_child(lambda cann: c.string_at(cann.malloc(64), 1))


@pytest.mark.parametrize(("soc", "release", "usable", "empty_copy"), [("A2", "9.0", 96, 107000), ("950", "9.1", 64, 0)])
def test_memory_rules(soc, release, usable, empty_copy):
    def check(cann):
        rt, host, free, total = cann.rt, c.create_string_buffer(128), SIZE(), SIZE()
        pointer = cann.malloc(33)
        assert pointer.value % 64 == 0
        assert len(set(cann.download(pointer, usable))) > 32
        assert rt.aclrtMemcpy(host, SIZE(128), pointer, SIZE(usable + 1), 2) == 107000
        assert rt.aclrtMemcpy(host, SIZE(8), pointer, SIZE(9), 2) == 107000
        assert rt.aclrtMemcpy(host, SIZE(8), pointer, SIZE(8), 1) == 107000
        assert rt.aclrtMemcpy(host, SIZE(8), pointer, SIZE(0), 2) == empty_copy
        assert rt.aclrtMemset(pointer, SIZE(33), 7, SIZE(33)) == 0
        assert cann.download(pointer, 33) == b"\7" * 33
        assert rt.aclrtGetMemInfo(1, c.byref(free), c.byref(total)) == 0
        assert (total.value, free.value) == (4096, 4096 - usable)
        assert rt.aclrtMalloc(c.byref(P()), SIZE(4096), 0) == 207001
        assert rt.aclrtMalloc(c.byref(P()), SIZE(2**64 - 1), 0) == 207001
        assert rt.aclrtMalloc(c.byref(P()), SIZE(0), 0) == rt.aclrtFree(None) == 100000
        assert (rt.aclrtFree(pointer), rt.aclrtFree(pointer)) == (0, 107000)
        assert cann.malloc(8).value == pointer.value
        assert "out of device memory" in cann.message()
        assert rt.aclGetRecentErrMsg() is None

    in_child(check, soc, release, env={"OPCONFORM_SIM_MEMORY": "4096"})


@simulated()
def test_work_runs_only_at_a_synchronisation(cann):
    rt, pointer, elapsed, events = cann.rt, cann.upload(bytes(16)), c.c_float(), [P(), P()]
    assert [rt.aclrtCreateEvent(c.byref(event)) for event in events] == [0, 0]
    executor, tensor, scalar = planned_fill(cann, pointer)
    rt.aclrtRecordEvent(events[0], cann.stream)
    assert cann.launch(FILL, executor) == 0
    rt.aclrtRecordEvent(events[1], cann.stream)
    assert cann.lib.aclDestroyTensor(tensor) == cann.lib.aclDestroyScalar(scalar) == 0
    assert cann.download(pointer, 16) == bytes(16)
    assert rt.aclrtEventElapsedTime(c.byref(elapsed), *events) != 0
    assert rt.aclrtSynchronizeStream(cann.stream) == 0
    assert cann.download(pointer, 16) == np.ones(4, "f4").tobytes()
    assert rt.aclrtEventElapsedTime(c.byref(elapsed), *events) == 0
    assert elapsed.value > 0


@simulated()
def test_a_kernel_outside_its_allocation_poisons_the_context(cann):
    host = np.zeros(4, "f4")
    for case in ("freed", "too small", "host"):
        pointer, other = cann.malloc(16), cann.malloc(16)
        target = P(host.ctypes.data) if case == "host" else pointer
        assert cann.launch(FILL, planned_fill(cann, target, 100 if case == "too small" else 4)[0]) == 0
        if case == "freed":
            cann.rt.aclrtFree(pointer)
        assert cann.rt.aclrtSynchronizeStream(cann.stream) == 507035
        assert cann.launch(FILL, planned_fill(cann, other)[0]) == 507035
        assert cann.rt.aclrtMemset(other, SIZE(1), 0, SIZE(1)) == 507035
        assert cann.rt.aclrtResetDevice(0) == cann.rt.aclrtSetDevice(0) == 0


@simulated()
def test_descriptors_and_executors(cann):
    lib, pointer = cann.lib, cann.malloc(64)
    assert cann.dims("aclGetViewStrides", cann.tensor(zeros(2, 0, 4), None)) == (0, 4, 1)
    odd, dtype = cann.tensor(T(np.float32(0), (-1,) * 26, code=99, format=99), None), c.c_int()
    assert (lib.aclGetDataType(odd, c.byref(dtype)), dtype.value) == (0, -1)
    assert cann.plan(FILL, odd, cann.scalar(S(1)))[0] == 161002
    assert lib.aclCreateTensor(None, SIZE(1), 0, None, c.c_int64(0), 2, int64s([1]), SIZE(1), None) is None
    accepted = [code for code in range(50) if cann.scalar(S(0, "c16", code))]
    assert accepted == [*range(5), *range(6, 13), 16, 17, 27, *range(34, 42)]
    size = c.c_uint64(9)
    assert (lib.aclGetIntArraySize(P(lib.aclCreateIntArray(None, SIZE(3))), c.byref(size)), size.value) == (0, 0)
    assert (lib.aclDestroyTensor(None), lib.aclDestroyAclOpExecutor(None)) == (0, 561103)

    executor, tensor, scalar = planned_fill(cann, pointer)
    assert lib.aclnnInplaceFillScalarGetWorkspaceSize(tensor, scalar, None, c.byref(P())) == 161001
    assert cann.launch(FILL, None) == 161001
    assert cann.launch(FILL, executor, None, 8) == 161001
    assert cann.launch(FILL, executor) == 561103, "a failed launch consumes the executor too"
    executor = cann.plan(FILL, tensor, scalar)[2]
    assert lib.aclSetAclOpExecutorRepeatable(executor) == 0
    assert cann.launch(FILL, executor) == cann.launch(FILL, executor) == 0
    assert cann.launch("ConstantPadNd", executor) == 561000
    lib.aclDestroyTensor(tensor)
    assert cann.launch(FILL, executor) == cann.plan(FILL, tensor, scalar)[0] == 561000
    assert lib.aclDestroyAclOpExecutor(executor) == 0


def test_leaks_and_second_frees_are_counted(tmp_path):
    def tidy(cann):
        assert cann.call("ForeachAddScalarList", [zeros(2)], [S(1.0)], [zeros(2)]).status == 0

    def untidy(cann):
        _, tensor, _ = planned_fill(cann, cann.malloc(16))
        cann.lib.aclDestroyTensorList(P(cann.lib.aclCreateTensorList((P * 1)(tensor), SIZE(1))))
        assert cann.lib.aclDestroyTensor(tensor) != 0, "the list owned it"

    for function in (tidy, untidy):
        in_child(function, env={"OPCONFORM_SIM_STATS": str(tmp_path / "stats")})
    first, second = map(json.loads, (tmp_path / "stats").read_text().splitlines())
    assert (first["leaked"], first["double_freed"], first["launches"]) == ({}, {}, 1)
    assert first["kernel_seconds"] > 0
    assert second["leaked"] == {"scalar": 1, "executor": 1, "device_memory": 1}
    assert second["double_freed"] == {"tensor": 1}


@pytest.mark.parametrize(("visible", "count"), [("1,3", 2), ("0,1 ,2", 2), ("0,9,2", 1), ("2,1", 0), ("", 0)])
def test_visible_devices(visible, count):
    def check(cann):
        found = c.c_uint32(99)
        assert cann.rt.aclrtGetDeviceCount(c.byref(found)) == (0 if count else 207004)
        assert found.value == count
        assert cann.rt.aclrtSetDevice(count) == 107001

    in_child(check, start=False, env={"OPCONFORM_SIM_DEVICES": "4", "ASCEND_RT_VISIBLE_DEVICES": visible})


@simulated(
    faults=["dropped-dtype"],
    env={
        "OPCONFORM_SIM_DEVICES": "8",
        "ASCEND_RT_VISIBLE_DEVICES": "2,5,7",
        "OPCONFORM_SIM_SICK": "5",
        "OPCONFORM_SIM_FAULT_CARDS": "0,7",
    },
)
def test_sickness_and_faults_go_by_physical_card(cann):
    first_stream, statuses = P(cann.stream.value), []
    for device in range(3):
        assert cann.rt.aclrtSetDevice(device) == cann.rt.aclrtCreateStream(c.byref(cann.stream)) == 0
        statuses.append(cann.call("ConstantPadNd", zeros(1, dtype="i2"), [1, 0], S(1), zeros(2, dtype="i2")).status)
    assert statuses == [0, 507054, 161002]
    assert cann.rt.aclrtSynchronizeStream(first_stream) == 107003


@simulated()
def test_threads_each_need_a_device_and_may_then_call_at_once(cann):
    def fills(number):
        assert cann.rt.aclrtSetDevice(0) == 0
        for _ in range(20):
            assert cann.call(FILL, out := zeros(3), S(number)).status == 0
            assert out.values.tolist() == [number] * 3

    with ThreadPoolExecutor(4) as pool:
        assert pool.submit(cann.rt.aclrtMalloc, c.byref(P()), SIZE(8), 0).result() == 107002
        list(pool.map(fills, range(4)))


@simulated()
def test_the_overflow_mode_holds_for_streams_made_afterwards(cann):
    def overflow():
        cann.call("ForeachAddScalarList", [out := T(np.float16([6e4]))], [S(6e4)], [out])
        return out.values[0]

    assert cann.rt.aclrtSetDeviceSatMode(0) == 0
    assert overflow() == np.inf
    cann.rt.aclrtCreateStream(c.byref(cann.stream))
    assert overflow() == 65504


@simulated(start=False)
def test_the_helper_has_only_its_own_descriptors_and_its_death_is_a_status(cann):
    os.set_inheritable(os.pipe()[1], True)
    assert cann.start().call(FILL, zeros(1), S(1)).status == 0
    (helper,) = helpers()
    files = {int(path.name): str(path.readlink()) for path in Path(f"/proc/{helper}/fd").iterdir()}
    assert files[0] == files[1] == "/dev/null"
    assert all(name.startswith(("socket:", "/memfd:opconform")) for number, name in files.items() if number > 2)
    assert "torch" not in Path(f"/proc/{helper}/maps").read_text()
    os.kill(helper, signal.SIGKILL)
    assert cann.call(FILL, zeros(1), S(1)).status == 507901


def test_the_helper_ends_with_a_killed_caller_even_in_a_kernel(tmp_path):
    def die(cann):
        endless = cann.tensor(
            T(np.zeros(8192, "f4"), (1024,) * 5, (1,) * 5, storage_shape=(8192,)), cann.malloc(4 * 8192)
        )
        _, size, executor = cann.plan(FILL, endless, cann.scalar(S(1)))
        assert cann.launch(FILL, executor, cann.malloc(size), size) == 0
        (tmp_path / "pid").write_text(str(helpers()[0]))
        ThreadPoolExecutor().submit(lambda: (time.sleep(0.1), os.kill(os.getpid(), signal.SIGKILL)))
        cann.rt.aclrtSynchronizeStream(cann.stream)

    def running():
        try:
            return Path(f"/proc/{(tmp_path / 'pid').read_text()}/stat").read_text().rpartition(") ")[2][0] != "Z"
        except (FileNotFoundError, ProcessLookupError):
            return False

    with pytest.raises(Killed):
        in_child(die)
    deadline = time.monotonic() + 10
    while running():
        assert time.monotonic() < deadline
        time.sleep(0.01)
