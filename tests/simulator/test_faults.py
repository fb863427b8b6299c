"""Every fault changes what a caller sees, on its trigger and not on an ordinary call."""

import functools
import os
import signal
from pathlib import Path

import numpy as np
import pytest
import sim_witnesses as w
from sim_harness import Killed, P, S, T, in_child, simulated
from sim_witnesses import WITNESSES

from opconform.simulator import catalogue
from opconform.simulator.faults.model import CORE, PATTERNS

CATALOGUE = catalogue()
CRASHES = {
    "segfault": signal.SIGSEGV,
    "abort": signal.SIGABRT,
    "replication-empty-batch": signal.SIGABRT,
    "pad-null-value": signal.SIGSEGV,
    "foreach-null-scalars": signal.SIGABRT,
}
HANGS = ["hang", "inplace-clamp-barrier-hang"]
NIGHTLY = ["fill-32-bit-count", "pad-32-bit-offset", "clamp-32-bit-broadcast"]


def observe(cann, calls):
    """The outcome of the last call, and its tensors."""
    for call in calls:
        outcome = cann.call(*call, timeout=20)
    if outcome.sync in (507035, 507018):
        assert cann.rt.aclrtResetDevice(0) == cann.rt.aclrtSetDevice(0) == 0
    assert "bug in the simulator" not in outcome.message, outcome.message
    arguments = [each for argument in call for each in (argument if isinstance(argument, list) else [argument])]
    return outcome, [argument for argument in arguments if isinstance(argument, T)]


def contents(tensors):
    return [(tensor.storage.tobytes(), tensor.around) for tensor in tensors]


def ordinary_calls(cann):
    x, bound = functools.partial(w.T, np.float32([[1, 2, 3, 4, 5, 6, 7, 8]])), w.T(np.full((1, 8), 5, "f4"))
    calls = [w.replicate(x(), 4, 4), w.pad(x(), 4, 4), w.fill(x()), w.add(x()), w.clamp(x(), bound)]
    return [
        (seen[0], contents(seen[1])) for seen in (observe(cann, [call]) for call in [*calls, w.inplace(x(), bound)])
    ]


@functools.cache
def healthy(soc):
    names = [name for name in WITNESSES if CATALOGUE[name].soc == soc]
    return in_child(
        lambda cann: {None: ordinary_calls(cann)} | {name: observe(cann, WITNESSES[name]()) for name in names},
        soc or "A2",
    )


@functools.cache
def groups():
    """Faults that share a process, to save starting one for each. No two of a group touch the same operator."""
    found = []
    faults = [CATALOGUE[name] for name in WITNESSES if name not in CRASHES]
    # Those that need bfloat16 stay together, since loading it can be slow.
    for fault in sorted(faults, key=lambda fault: "bfloat16" not in fault.description):
        for group in found:
            if all(
                other.soc == fault.soc and not set(other.ops) & set(fault.ops) and not other.legal
                and not {other.name, fault.name} <= set(HANGS)
                for other in group
            ) and not fault.legal:  # fmt: skip
                group.append(fault)
                break
        else:
            found.append([fault])
    # A hang ends the use of its process, so it comes last.
    return [tuple(sorted((fault.name for fault in group), key=HANGS.__contains__)) for group in found]


@functools.cache
def _faulty(group):
    return in_child(
        lambda cann: {None: ordinary_calls(cann)} | {name: observe(cann, WITNESSES[name]()) for name in group},
        CATALOGUE[group[0]].soc or "A2",
        faults=group,
    )


def faulty(name):
    return _faulty(next(group for group in groups() if name in group))


def test_the_catalogue_covers_every_class_and_operator():
    scored = [fault for fault in CATALOGUE.values() if not fault.legal and fault.tier in ("ci", "nightly")]
    assert {fault.fault_class for fault in scored} >= {f"F{number:02}" for number in range(1, 36)}
    assert all(sum(op in fault.ops for fault in scored) >= 10 for op in CORE)
    assert {fault.pattern for fault in scored} == {None, *PATTERNS}
    own = {name for name, fault in CATALOGUE.items() if set(fault.ops) <= set(CORE) and fault.tier != "defect"}
    assert own <= {*WITNESSES, *NIGHTLY}


@pytest.mark.parametrize("name", [name for name in WITNESSES if name not in CRASHES])
def test_a_fault_shows_on_its_trigger_alone(name):
    fault = CATALOGUE[name]
    (right_outcome, right), (outcome, tensors) = healthy(fault.soc)[name], faulty(name)[name]
    assert (outcome, contents(tensors)) != (right_outcome, contents(right))
    if fault.pattern and not right_outcome.status:
        assert outcome.status == 0
        assert any(a.values.tobytes() != b.values.tobytes() for a, b in zip(tensors, right, strict=True))
    if not fault.legal:
        assert faulty(name)[None] == healthy(fault.soc)[None]


@pytest.mark.parametrize(("name", "number"), CRASHES.items())
def test_a_crash_ends_the_caller(name, number):
    assert healthy(None)[name][0].status in (0, 161001)
    with pytest.raises(Killed) as killed:
        in_child(lambda cann: observe(cann, WITNESSES[name]()), faults=[name])
    assert killed.value.args == (number,)


def test_named_faults_give_their_statuses():
    assert faulty("dropped-dtype")["dropped-dtype"][0].plan == 161002
    assert faulty("launch-error")["launch-error"][0].launch == 361001
    assert faulty("device-exception")["device-exception"][0].sync == 507035
    assert [faulty(name)[name][0].sync for name in HANGS] == [507046, 507046]


def test_quirks_stay_within_what_is_legal():
    def out(name):
        return healthy(None)[name][1][-1], faulty(name)[name][1][-1]

    right, moved = (tensor.values for tensor in out("drift"))
    assert (right.view("i4") - moved.view("i4")).tolist() == [1, 0, 0] * 3
    right, moved = (tensor.values for tensor in out("coarser"))
    assert 0.4 < np.abs(moved / right - 1).max() * 2**10 < 0.6
    right, other = out("zero-tie")
    assert (np.signbit(right.values) != np.signbit(other.values)).tolist() == [True, True, False, False]
    right, other = out("block-stores")
    assert [i - 512 for i in range(1024) if right.around[i] != other.around[i]] == list(range(20))
    assert np.isnan(out("nan-payload")[1].values).all()
    assert [tensor.values[0] for tensor in out("half-scalar")] == [0.5, 0]
    assert out("saturation")[1].values[0] == 65504


@pytest.mark.skipif(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE") < 6 << 30, reason="needs 6 GB of memory")
@simulated(faults=NIGHTLY)
def test_faults_past_two_to_the_31_and_the_return_of_huge_blocks(cann):
    size = 2**31 + 2**26
    pointer, small = cann.malloc(size), cann.upload(b"\1")
    out, one = (cann.tensor(T(np.int8(0), (n,), storage_shape=(n,)), at) for n, at in ((size, pointer), (1, small)))
    last = P(pointer.value + size - 1)

    def run(op, *handles):
        status, workspace, executor = cann.plan(op, *handles)
        assert (status, workspace, cann.launch(op, executor)) == (0, 0, 0)
        return cann.rt.aclrtSynchronizeStream(cann.stream)

    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    pads = cann.convert([size - 1, 0], {})[0]
    assert run("ConstantPadNd", one, pads, cann.scalar(S(7)), out) == 0
    assert cann.download(last, 1) == b"\7", "not the input's 1"
    assert run("InplaceFillScalar", out, cann.scalar(S(9))) == 0
    assert cann.download(P(pointer.value + 2**31 - 1), 2) == b"\x09\7"
    assert run("ClampMaxTensor", out, one, out) == 507035
    before = resident()
    assert cann.rt.aclrtFree(pointer) == 0
    assert before - resident() >= 2**25
