"""The ways in which a caller launches a call again, on other addresses, without another phase 1."""

import ctypes as c

import numpy as np
from sim_harness import SIZE, P, int64s, simulated, zeros


def negated(cann, executor, out):
    assert cann.launch("Neg", executor) == cann.rt.aclrtSynchronizeStream(cann.stream) == 0
    return np.frombuffer(cann.download(out, 8), "f4").tolist()


def buffers(cann, *values):
    return cann.upload(np.float32(values).tobytes()), cann.upload(bytes(8))


def ask_the_cache(cann, key, addresses):
    """As torch_npu does before each call."""
    cann.lib.PTAGetExecCache.restype = P
    cann.lib.InitPTACacheThreadLocal()
    for address in addresses:
        cann.lib.AddTensorAddrToCachedList(address)
    cann.lib.SetPTAHashKey(c.c_uint64(key))
    return cann.lib.PTAGetExecCache(c.c_uint64(key), c.byref(c.c_uint64()))


@simulated()
def test_torch_npus_cache_serves_a_launched_call_with_no_descriptors(cann):
    first, second = buffers(cann, 1, 2), buffers(cann, 3, 4)
    for key in (0, 77):
        assert ask_the_cache(cann, key, first) is None
        handles = [cann.tensor(zeros(2), address) for address in first]
        assert negated(cann, cann.plan("Neg", *handles)[2], first[1]) == [-1, -2]
        assert [cann.lib.aclDestroyTensor(handle) for handle in handles] == [0, 0]
    assert negated(cann, P(ask_the_cache(cann, 77, second)), second[1]) == [-3, -4]
    assert ask_the_cache(cann, 0, second) is None
    assert ask_the_cache(cann, 78, second) is None


@simulated()
def test_a_repeatable_executor_follows_new_addresses(cann):
    first, second = buffers(cann, 1, 2), buffers(cann, 3, 4)
    x, out = (cann.tensor(zeros(2), address) for address in first)
    executor = cann.plan("Neg", x, out)[2]
    assert cann.lib.aclSetAclOpExecutorRepeatable(executor) == 0
    assert negated(cann, executor, first[1]) == [-1, -2]
    assert cann.lib.aclSetInputTensorAddr(executor, SIZE(0), x, second[0]) == 0
    assert cann.lib.aclSetTensorAddr(executor, SIZE(1), out, second[1]) == 0
    assert negated(cann, executor, second[1]) == [-3, -4]
    assert cann.lib.aclSetTensorAddr(None, SIZE(1), out, second[1]) == 561103


@simulated()
def test_a_descriptor_can_be_given_another_view(cann):
    data, out = buffers(cann, 1, 2, 3, 4)
    x = cann.tensor(zeros(7, dtype="int8"), data)
    view = (int64s([2]), SIZE(1), 0, int64s([2]), c.c_int64(1), 2, int64s([4]), SIZE(1))
    assert cann.lib.aclInitTensor(x, *view, None) == 0
    _, size, executor = cann.plan("Neg", x, cann.tensor(zeros(2), out))
    assert cann.launch("Neg", executor, cann.malloc(size), size) == cann.rt.aclrtSynchronizeStream(cann.stream) == 0
    assert np.frombuffer(cann.download(out, 8), "f4").tolist() == [-2, -4]
