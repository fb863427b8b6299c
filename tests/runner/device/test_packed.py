"""A small call's tensors share a block. The device here is a dict of byte arrays, and a kernel is a function."""

import contextlib
import ctypes
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opconform.runner.device.arena import Arena
from opconform.runner.device.pool import Pool
from opconform.runner.device.protocol import Buffer, Request, Stop
from opconform.runner.device.trial import Trial

SLOT = 1 << 16
tensors = st.lists(
    st.tuples(st.sampled_from(["input", "output", "updated", "overwritten"]), st.integers(0, 9000)),
    min_size=1,
    max_size=5,
)


class Device:
    def __init__(self, kernel, packs_tensors=True, room=1 << 30):
        self.kernel, self.packs_tensors, self.room = kernel, packs_tensors, room
        self.blocks, self.calls, self.launches = {}, Counter(), []

    def allocate(self, nbytes):
        self.calls["allocate"] += 1
        if nbytes + sum(map(len, self.blocks.values())) > self.room:
            raise Stop("out_of_memory", "full")
        self.blocks[self.calls["allocate"]] = bytearray(nbytes)
        return self.calls["allocate"]

    def free(self, block):
        self.calls["free"] += 1
        del self.blocks[block]

    def write(self, block, offset, host, nbytes):
        self.calls["copy"] += 1
        memoryview(self.blocks[block])[offset : offset + nbytes] = ctypes.string_at(host, nbytes)

    def read(self, block, offset, host, nbytes):
        self.calls["copy"] += 1
        assert offset + nbytes <= len(self.blocks[block])
        ctypes.memmove(host, bytes(self.blocks[block][offset : offset + nbytes]), nbytes)

    def fill(self, block, offset, byte, nbytes):
        memoryview(self.blocks[block])[offset : offset + nbytes] = bytes([byte]) * nbytes

    def call(self, request, places, workspace, reply):
        self.launches.append(places)
        self.kernel(self, request.buffers, places, workspace)


def write_outputs(device, buffers, places, _workspace=None):
    for buffer, place in zip(buffers, places, strict=True):
        if buffer.role != "input":
            device.fill(*place, 7, buffer.nbytes)


def run(pool, described):
    """The reply, and what came back into the arena."""
    buffers = [
        Buffer(f"t{number}", role, nbytes, *(SLOT * (3 * number + part) for part in range(3)), "", 0, (), (), 0, (), 2)
        for number, (role, nbytes) in enumerate(described)
    ]
    with contextlib.closing(Arena()) as arena:
        arena.reserve(3 * SLOT * len(buffers))
        for number, buffer in enumerate(buffers):
            arena.memory[buffer.source : buffer.source + buffer.nbytes] = bytes([number + 1]) * buffer.nbytes
        return Trial(pool, arena, Request("op", [], buffers, 2, arena.size)).run(), arena.memory[:]


@given(tensors)
def test_tensors_are_aligned_and_move_and_each_input_ends_with_an_allocation(described):
    def kernel(device, buffers, places, _workspace):
        for number, (buffer, (block, offset)) in enumerate(zip(buffers, places, strict=True)):
            assert offset % 512 == 0 and offset >= 1024
            if len(device.launches) == 2:
                old_block, old_offset = device.launches[0][number]
                assert (old_block, old_offset) != (block, offset)
            if len(device.launches) == 2 and buffer.role == "updated" and buffer.nbytes:
                assert 1056 <= len(device.blocks[block]) - offset - buffer.nbytes < 1056 + 32
            if len(device.launches) == 2 and buffer.role == "input" and buffer.nbytes:
                assert 0 <= len(device.blocks[block]) - offset - buffer.nbytes < 32
                left_behind = device.blocks[old_block][old_offset : old_offset + buffer.nbytes]
                assert left_behind != bytes([number + 1]) * buffer.nbytes or buffer.nbytes == 1
        write_outputs(device, buffers, places)

    reply, _ = run(Pool(Device(kernel)), described)
    assert (reply.stage, reply.launched, reply.damage, reply.differing) == ("done", 2, [], set())


@given(tensors, st.integers(1, 2), st.booleans(), st.data())
def test_a_stray_byte_is_told_just_as_with_an_allocation_for_each_tensor(described, launch, refuses, data):
    number = data.draw(st.integers(0, len(described) - 1))
    role, nbytes = described[number]
    is_tight = role == "input" and launch == 2 and nbytes
    at = data.draw(st.integers(-1024, nbytes + (-nbytes % 32 if is_tight else 1056) - 1))

    def kernel(device, buffers, places, _workspace):
        if not refuses:
            write_outputs(device, buffers, places)
        if len(device.launches) == launch:
            device.blocks[places[number].block][places[number].offset + at] ^= 0x10
        if refuses:
            raise Stop("refused", "no")

    (packed, arena), (apart, other_arena) = (run(Pool(Device(kernel, packs)), described) for packs in (True, False))
    assert packed == apart and (refuses or arena == other_arena)
    assert packed.damage or packed.differing or (refuses and launch == 2)


@given(tensors, st.integers(1, 2), st.data())
def test_no_byte_of_any_block_goes_unchecked(described, launch, data):
    def kernel(device, buffers, places, workspace):
        write_outputs(device, buffers, places)
        scratch = workspace(100)
        if len(device.launches) == launch:
            block = data.draw(st.sampled_from([place.block for place in (*places, scratch)]))
            at = data.draw(st.integers(0, len(device.blocks[block]) - 1))
            is_scratch = block == scratch.block and 0 <= at - scratch.offset < 100
            device.blocks[block][0 if is_scratch else at] ^= 1

    reply, _ = run(Pool(Device(kernel)), described)
    assert reply.damage or reply.differing


@pytest.mark.parametrize(("inputs", "copies"), [(0, 4), (1, 4), (3, 8)])
def test_a_call_like_an_earlier_one_needs_only_copies(inputs, copies):
    pool = Pool(Device(write_outputs))
    run(pool, [("input", 100)] * inputs + [("output", 200)])
    pool.backend.calls.clear()
    run(pool, [("input", 100 + 512)] * inputs + [("output", 700)])
    assert pool.backend.calls == {"copy": copies}
    pool.empty()
    assert not pool.backend.blocks


def test_blocks_that_are_kept_give_way_when_the_card_is_full():
    pool = Pool(Device(write_outputs, room=70_000))
    assert [run(pool, [("output", nbytes)])[0].stage for nbytes in (10, 60_000, 10)] == ["done"] * 3
